"""Errors and warnings, and the messages that the engines share."""

import difflib
import inspect
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn


class Message(Exception):
    """The base of errors and warnings that a program can word anew, as the command does.

    Parameters
    ----------
    problem : str
        What is wrong. With a remedy, both are templates for ``str.format``, in which backticks
        mark the terms of the Python interface. Without one it is plain text.
    remedy : str, optional
        What to do about it.
    **fields : any
        The values for the templates. Users' text goes here, never in an f-string.

    Examples
    --------
    >>> from meanfold.errors import Message
    >>> Message("{column!r} is empty.", "Leave it out of `keys`.", column="city").worded(str.upper)
    "'city' is empty. Leave it out of KEYS."
    """

    def __init__(self, problem: str = "", remedy: str | None = None, /, **fields: Any) -> None:
        self.templates, self.fields = (problem, remedy), fields
        self.parameter: str | None = fields.get("parameter")
        self.column: str | None = fields.get("column")
        self.remedy = remedy and self._filled(remedy, str)
        super().__init__(self.worded(str))

    def worded(self, translate: Callable[[str], str]) -> str:
        """Return the message, with each marked term put through the function ``translate``."""
        problem, remedy = self.templates
        return problem if remedy is None else self._filled(f"{problem} {remedy}", translate)

    def _filled(self, template: str, translate: Callable[[str], str]) -> str:
        pieces = [piece.format(**self.fields) for piece in template.split("`")]
        pieces[1::2] = map(translate, pieces[1::2])
        return "".join(pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.fields), self.templates, vars(self)


class MeanfoldError(Message, ValueError):
    """The base of every refusal: a ``ValueError`` that says what is wrong and what to do next.

    Any other exception comes from the system, from your own code, or from a bug in meanfold.

    Attributes
    ----------
    remedy : str or None
        What to do about it.
    parameter : str or None
        The parameter that it concerns, if any.
    column : str or None
        The column that it concerns, if any.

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
    """A `MeanfoldError` for a value that is not allowed, or does not go with another parameter.

    Examples
    --------
    >>> import meanfold as mf
    >>> mf.Past("day", window=0)
    Traceback (most recent call last):
    meanfold.errors.ParameterError: ... window and half_life must be above 0, ...
    """


class DataError(MeanfoldError):
    """A `MeanfoldError` for rows that cannot be encoded as the parameters ask.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> encoder = mf.TargetEncoder(unseen="error").fit(pd.DataFrame({"city": ["Oslo"]}), [4.5])
    >>> encoder.transform_one({"city": "Lima"})
    Traceback (most recent call last):
    meanfold.errors.DataError: The key 'city' has 1 value(s) not seen at fit, such as 'Lima', ...
    """


class WrongTypeError(MeanfoldError, TypeError):
    """A `MeanfoldError` and a ``TypeError``, for an argument that is the wrong kind of object."""


class UnsupportedError(MeanfoldError, NotImplementedError):
    """A `MeanfoldError` and a ``NotImplementedError``, for a class of yours that lacks a method."""


class FileError(MeanfoldError):
    """A `MeanfoldError` for a saved encoder that cannot be read or written."""


class InstallError(MeanfoldError, ImportError):
    """A `MeanfoldError` and an ``ImportError``, for a package that is missing or too old."""


class MeanfoldWarning(Message, UserWarning):
    """A warning with the fields of `MeanfoldError`."""


class LeakageWarning(MeanfoldWarning):
    """A ``UserWarning`` that rows are being encoded with statistics that hold their own labels.

    `transform` gives it for training rows, and a fit gives it for more than 50 folds.

    Examples
    --------
    >>> import warnings, pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"user": range(100), "sold": [1, 0] * 50})
    >>> with warnings.catch_warnings(action="error", category=mf.LeakageWarning):
    ...     mf.TargetEncoder("user").fit(train, "sold").transform(train)  # not fit_transform
    Traceback (most recent call last):
    meanfold.errors.LeakageWarning: ...
    """


class UnseenWarning(MeanfoldWarning):
    """A ``UserWarning`` from `transform` that far more levels are new than the fit predicts.

    The usual causes are another letter case, and dates that are used as a key.

    Examples
    --------
    >>> import warnings, pandas as pd, meanfold as mf
    >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"] * 50}), [1, 0] * 50)
    >>> with warnings.catch_warnings(action="error", category=mf.UnseenWarning):
    ...     encoder.transform(pd.DataFrame({"city": ["OSLO"] * 100}))
    Traceback (most recent call last):
    meanfold.errors.UnseenWarning: ...
    """


class UnknownClassError(FileError):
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
    """Quote ``names`` for a message. Those after the first ``most`` are only counted.

    Examples
    --------
    >>> from meanfold.errors import listed
    >>> listed(["city", "age", "shop"], most=2)
    "'city', 'age' and 1 more"
    """
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def choices(wanted: object, available: Iterable[str]) -> str:
    """End a message about the unknown name ``wanted``, with the names that are ``available``.

    Examples
    --------
    >>> from meanfold.errors import choices
    >>> choices("cty", ["city", "age"])
    "Did you mean 'city'? Available: 'city', 'age'."
    """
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
