"""The warnings that meanfold gives, and the messages that its engines share."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import NoReturn


class LeakageWarning(UserWarning):
    """Rows are being encoded with statistics that contain their own labels.

    Examples
    --------
    >>> import warnings, meanfold as mf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", mf.LeakageWarning)  # stop instead of warning
    """


class UnseenWarning(UserWarning):
    """Far more rows have a level not seen at fit than the training rows predict.

    Examples
    --------
    >>> import warnings, meanfold as mf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", mf.UnseenWarning)  # where new levels are expected
    """


class UnknownClassError(ValueError):
    """A saved encoder uses a key or a statistic whose class is not defined."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The encoder uses the class {name!r}, which is not meanfold's. Import the module that "
            "defines it before loading. If there is none, the file is corrupt."
        )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code, however deep inside the library this is."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("meanfold", "sklearn.utils")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def listed(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def choices(wanted: object, available: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest name, then all of them."""
    available = list(available)
    by_case = {name.strip().casefold(): name for name in available}
    near = difflib.get_close_matches(str(wanted).strip().casefold(), by_case, n=1)
    hint = f"Did you mean {by_case[near[0]]!r}? " if near else ""
    return f"{hint}Available: {listed(available, 20)}."


def refuse_unseen(key: str, count: int, example: Sequence[object]) -> NoReturn:
    shown = example[0] if len(example) == 1 else tuple(example)
    raise ValueError(
        f"The key {key!r} has {count:,} value(s) not seen at fit, such as {shown!r}, and "
        "unseen='error'. Refit with them, or use unseen='prior', a number or NaN."
    )


def warn_of_nested_keys(names: list[str]) -> None:
    if names:
        warn(
            f"Every level of {listed(names)} lies within one group, so out of fold it has no "
            "evidence and its training values are only the prior. Take it out of keys, or do not "
            "group by it if new rows will come from known groups.",
        )
