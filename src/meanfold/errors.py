"""The warnings that meanfold gives, and wording that its errors share."""

import difflib
from collections.abc import Iterable


class LeakageWarning(UserWarning):
    """Rows are being encoded with statistics that contain their own labels.

    Examples
    --------
    >>> import warnings, meanfold as mf
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", mf.LeakageWarning)  # stop instead of warning
    """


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
