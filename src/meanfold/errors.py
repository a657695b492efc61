"""Errors and warnings, and the messages that the engines share."""

import difflib
import inspect
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn


class Message(Exception):
    """A problem and its remedy, kept apart from their values so that they can be worded anew.

    Both are templates for `str.format` over ``fields``, so users' text goes in a field, never in
    an f-string. Backticks mark the terms of the Python interface, for which the command has its
    own. A problem without a remedy is plain text.
    """

    def __init__(self, problem: str = "", remedy: str | None = None, /, **fields: Any) -> None:
        self.templates, self.fields = (problem, remedy), fields
        self.parameter: str | None = fields.get("parameter")
        self.column: str | None = fields.get("column")
        self.remedy = remedy and self._filled(remedy, str)
        super().__init__(self.worded(str))

    def worded(self, translate: Callable[[str], str]) -> str:
        """The message, with each marked term put through ``translate``."""
        problem, remedy = self.templates
        return problem if remedy is None else self._filled(f"{problem} {remedy}", translate)

    def _filled(self, template: str, translate: Callable[[str], str]) -> str:
        pieces = [piece.format(**self.fields) for piece in template.split("`")]
        pieces[1::2] = map(translate, pieces[1::2])
        return "".join(pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.fields), self.templates, vars(self)


class MeanfoldError(Message, ValueError):
    """A refusal with a ``remedy``, and the ``parameter`` and ``column`` that it concerns, or None.

    Examples
    --------
    >>> import meanfold as mf
    >>> try:
    ...     mf.TargetEncoder(noise=-1).fit([["Oslo"], ["Rome"]], [0, 1])
    ... except mf.MeanfoldError as error:
    ...     print(error.parameter)
    noise
    """


class ParameterError(MeanfoldError):
    """A parameter has a value that is not allowed, or that does not go with another.

    Examples
    --------
    >>> import meanfold as mf
    >>> issubclass(mf.ParameterError, ValueError)
    True
    """


class DataError(MeanfoldError):
    """The rows cannot be encoded as the parameters ask.

    Examples
    --------
    >>> import meanfold as mf
    >>> issubclass(mf.DataError, ValueError)
    True
    """


class MeanfoldWarning(Message, UserWarning):
    """A warning with the fields of `MeanfoldError`."""


class LeakageWarning(MeanfoldWarning):
    """Rows are being encoded with statistics that contain their own labels.

    Examples
    --------
    >>> import warnings, meanfold as mf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", mf.LeakageWarning)  # stop instead of warning
    """


class UnseenWarning(MeanfoldWarning):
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


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code, however deep inside the library this is."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("meanfold", "sklearn.utils")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def advise(
    problem: str, remedy: str, category: type[MeanfoldWarning] = MeanfoldWarning, **fields: object
) -> None:
    """Warn with the templates and fields of a `Message`."""
    warn(category(problem, remedy, **fields))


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
    raise DataError(
        "The key {key!r} has {count:,} value(s) not seen at fit, such as {example!r}, and "
        "`unseen='error'`.",
        "Refit with them, or use `unseen='prior'`, a number or NaN.",
        parameter="unseen",
        key=key,
        count=count,
        example=example[0] if len(example) == 1 else tuple(example),
    )


def warn_of_nested_keys(names: list[str]) -> None:
    if names:
        warn(
            f"Every level of {listed(names)} lies within one group, so out of fold it has no "
            "evidence and its training values are only the prior. Take it out of keys, or do not "
            "group by it if new rows will come from known groups.",
        )
