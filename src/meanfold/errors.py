"""The errors and warnings of meanfold, and the helpers that word them.

Every refusal is a `MeanfoldError`, and every warning is a `MeanfoldWarning`. Each is made from two
templates, a problem and a remedy, and from the fields that fill them::

    raise DataError("The column {column!r} is empty.", "Leave it out of `keys`.", column=name)

Code that must tell one refusal from another goes by its class and its fields, never by its text.
The command line shows the same messages, with its options in the place of the parameters and public
names that stand in backticks.
"""

import difflib
import inspect
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn


class Message(Exception):
    """The base of errors and warnings, which keeps the parts that their text is made of.

    Parameters
    ----------
    problem : str
        What is wrong, as a template for ``str.format``. Backticks mark a parameter or a public
        name, which the command line replaces with its option.
    remedy : str, optional
        What to do about it, as a template of the same kind. Without a remedy, ``problem`` is plain
        text, as in any other exception.
    **fields : any
        The values for the templates. Users' text goes here, never in an f-string, because it may
        hold braces or backticks.

    Examples
    --------
    >>> from meanfold.errors import Message
    >>> Message("{column!r} is empty.", "Leave it out of `keys`.", column="city").worded(str.upper)
    "'city' is empty. Leave it out of KEYS."
    """

    def __init__(self, problem: str = "", remedy: str | None = None, /, **fields: Any) -> None:
        self._problem_template = problem
        self._remedy_template = remedy
        self.fields = fields
        self.parameter: str | None = fields.get("parameter")
        self.column: str | None = fields.get("column")
        self.problem = problem if remedy is None else self._filled(problem, str)
        self.remedy = None if remedy is None else self._filled(remedy, str)
        super().__init__(self.worded(str))

    def worded(self, translate: Callable[[str], str], remedy: str | None = None) -> str:
        """Return the message, with each marked term put through the function ``translate``.

        A template in ``remedy`` takes the place of the message's remedy.
        """
        if self._remedy_template is None:
            return self.problem
        template = f"{self._problem_template} {remedy or self._remedy_template}"
        return self._filled(template, translate)

    def _filled(self, template: str, translate: Callable[[str], str]) -> str:
        # The template is split before it is filled, so that a backtick in a field marks nothing.
        pieces = [piece.format(**self.fields) for piece in template.split("`")]
        pieces[1::2] = map(translate, pieces[1::2])
        return "".join(pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the finished message, so that it can always leave a worker process."""
        fields = {name: _picklable(value) for name, value in self.fields.items()}
        return _unpickled, (type(self), self.args), vars(self) | {"fields": fields}


def _picklable(value: object) -> object:
    """Return the value, or its ``repr`` if it cannot be pickled, as a lambda cannot."""
    try:
        pickle.dumps(value)
    except Exception:  # A user's object may fail in any way.
        return repr(value)
    return value


def _unpickled(message_class: type[Message], args: tuple[object, ...]) -> Message:
    """Make a message without ``__init__``, whose templates were filled before it was pickled."""
    message = message_class.__new__(message_class)
    message.args = args
    return message


class MeanfoldError(Message, ValueError):
    """The base of every refusal: a ``ValueError`` that says what is wrong and what to do next.

    Any other exception comes from the system, from your own code, or from a bug in meanfold.

    Attributes
    ----------
    problem : str
        What is wrong.
    remedy : str
        What to do about it.
    parameter : str or None
        The parameter that it concerns, if any.
    column : str or None
        The column that it concerns, if any.
    fields : dict
        The values that the message names, such as a count of rows.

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
    """A `MeanfoldError` and a ``TypeError``, for an argument that is the wrong kind of object.

    Examples
    --------
    >>> import meanfold as mf
    >>> mf.TargetEncoder().fit([["Oslo"], ["Rome"]], [0, 1]).merge("Lima")
    Traceback (most recent call last):
    meanfold.errors.WrongTypeError: ...
    """


class UnsupportedError(MeanfoldError, NotImplementedError):
    """A `MeanfoldError` and a ``NotImplementedError``, for a class of yours that lacks a method.

    Examples
    --------
    >>> import meanfold as mf
    >>> from meanfold.extend import Statistic
    >>> class Unfinished(Statistic):
    ...     pass
    >>> mf.TargetEncoder(stats=Unfinished("guess")).fit_transform([["Oslo"]] * 10, [0, 1] * 5)
    Traceback (most recent call last):
    meanfold.errors.UnsupportedError: Unfinished needs an estimate method...
    """


class FileError(MeanfoldError):
    """A `MeanfoldError` for a file that cannot be used, such as a damaged saved encoder.

    A file that is absent, or that the system will not open, gives an ``OSError`` instead.

    Examples
    --------
    >>> import meanfold as mf
    >>> mf.load(mf.__file__)
    Traceback (most recent call last):
    meanfold.errors.FileError: ...
    """


class InstallError(MeanfoldError, ImportError):
    """A `MeanfoldError` and an ``ImportError``, for a package that is missing or too old.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> encoder = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [0, 1])
    >>> try:
    ...     model = encoder.to_onnx()
    ... except mf.InstallError as error:
    ...     print(error.remedy)
    """


class MeanfoldWarning(Message, UserWarning):
    """The base of every warning: a ``UserWarning`` with the attributes of `MeanfoldError`.

    Examples
    --------
    >>> import warnings, meanfold as mf
    >>> with warnings.catch_warnings(action="ignore", category=mf.MeanfoldWarning):
    ...     encoder = mf.TargetEncoder().fit([["Oslo"], ["Rome"]], ["yes", "yes"])  # one class
    """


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

    The usual causes are another letter case, and dates that are used as a key. It also tells of
    numbers or dates as text that become NaN because they are not written as at fit.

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
            "The encoder uses the class {name!r}, which is not meanfold's.",
            "Import the module that defines it before loading. If there is none, the file is "
            "corrupt.",
            name=name,
        )


# The remedies of the classes below name something that the command line lacks. It knows them by
# their class, and gives a remedy of its own (see cli/messages.py).


class NeedsFoldsError(ParameterError):
    """A key or a statistic is fitted again in each fold, but the scheme has no folds.

    If the key is chosen from the labels, the field ``member`` holds the part that is so chosen.
    """


class TimedExportError(ParameterError):
    """Values that depend on the time of a row can only be exported for one moment, ``at``."""


class QueryTooLargeError(DataError):
    """A SQL query would spell out too many levels, which belong in look-up tables."""


class StaleRowsError(DataError):
    """New rows lie after the end of the history, and ``stale="error"``."""


class LateLagError(DataError):
    """A row's lag lies after the last label, so it would be empty as it never was in training."""


class StrayGapError(DataError):
    """A few labels lie long after all others, so frozen windows would hold only those few."""


class SpelledDatesError(DataError):
    """The times are whole numbers such as 20240131. The field ``format`` reads them as dates."""


class OneClassWarning(MeanfoldWarning):
    """The target has a single class."""


class SplitCountsWarning(LeakageWarning):
    """The rows are counts, and the scheme parts the labels of one level instead of its rows."""


class NestedKeysWarning(MeanfoldWarning):
    """Every level of a key lies within one group, so out of fold the key has no evidence."""


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code, however deep inside the library this is."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("meanfold", "sklearn.utils")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def advise(
    problem: str, remedy: str, category: type[MeanfoldWarning] = MeanfoldWarning, **fields: object
) -> None:
    """Warn with a `Message` of the class ``category``, made from these templates and fields."""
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
    return f"{hint}Available: {listed(available, 20) or 'none'}."


# The messages below are shared by the engines.


def require_distinct_columns(names: Sequence[str]) -> None:
    """Refuse a table in which several columns have one name."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(
            "`X` has several columns named {names}.",
            "Rename or drop one.",
            column=repeated[0],
            names=listed(repeated),
        )


def refuse_missing_columns(
    problem: str, missing: Sequence[str], available: Iterable[str]
) -> NoReturn:
    """Refuse rows that lack some columns. The template ``problem`` has the field ``missing``."""
    raise DataError(
        problem,
        "{hint}",
        column=missing[0],
        missing=listed(missing),
        hint=choices(missing[0], available),
    )


def refuse_weights_of(held: str, column: str | None = None) -> NoReturn:
    """Refuse weights that are not numbers. ``held`` says what they are instead, such as text."""
    raise DataError(
        "`sample_weight` must be numbers, but holds {held}.",
        "Convert it to numbers.",
        parameter="sample_weight",
        column=column,
        held=held,
    )


def refuse_unseen(key: str, count: int, example: Sequence[object]) -> NoReturn:
    """Refuse ``count`` unseen levels of a key. ``example`` holds the values of one such level."""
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
    """Warn of the keys ``names``, if there are any, whose every level lies within one group."""
    if names:
        advise(
            "Every level of {keys} lies within one group, so out of fold it has no evidence and "
            "its training values are only the prior.",
            "Take it out of `keys`, or do not group by it if new rows will come from known groups.",
            NestedKeysWarning,
            parameter="keys",
            keys=listed(names),
        )
