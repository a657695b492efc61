"""Parameter values as JSON. A name in a file only ever selects a class that is registered."""

import inspect
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from sklearn import model_selection

from meanfold.data.registry import CUSTOM, Saveable
from meanfold.errors import FileError, UnknownClassError, WrongTypeError
from meanfold.schemes import Cv, scheme_of
from meanfold.schemes.times import ticks


@dataclass(frozen=True, repr=False)
class UnsavedSplitter(Saveable):
    """The ``cv`` of a loaded encoder whose splitter was code, or row numbers of its training set.

    Any other scheme in its place could leak what that one kept apart, so this one refuses.
    """

    was: str

    def __repr__(self) -> str:
        return f"UnsavedSplitter({self.was!r})"

    def split(self, *_: object, **__: object) -> NoReturn:
        raise FileError(
            f"This encoder was fitted with cv={self.was}, which a saved file cannot hold. Give "
            "it again with set_params(cv=...) before fit_transform."
        )


_LISTS = ("members", "bins", "reduce", "window")
"""Fields whose tuples are written as plain lists."""
_SPLITTERS = (
    model_selection.GroupKFold,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.TimeSeriesSplit,
)


def cv_to_json(cv: Cv) -> Any:
    scheme = scheme_of(cv)
    cv = getattr(scheme, "splitter", cv)
    if type(cv) in _SPLITTERS:
        arguments = {name: getattr(cv, name) for name in inspect.signature(type(cv)).parameters}
        if all(value is None or np.isscalar(value) for value in arguments.values()):
            return _as_call(cv, arguments)
    if isinstance(cv, numbers.Integral | Saveable):
        return to_json(cv)
    # Only its class: a splitter may print a memory address, a path or row numbers.
    was = f"{type(cv).__name__}(...)" if hasattr(cv, "split") else repr(scheme)
    return to_json(UnsavedSplitter(was))


def to_json(value: object) -> Any:
    """JSON's own values stand for themselves; any other is an object with a ``type``."""
    if isinstance(value, timedelta | np.timedelta64):
        return {"type": "duration", "value": ticks(value)}
    if isinstance(value, type) and issubclass(value, float | np.floating):
        return np.dtype(value).name
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, numbers.Real | Decimal):
        number = float(value)
        return number if math.isfinite(number) else {"type": "float", "value": str(number)}
    if isinstance(value, Saveable) and is_dataclass(value):
        arguments = {field.name: getattr(value, field.name) for field in fields(value)}
        if not value.is_built_in():
            _require_loadable(type(value), arguments)
        return _as_call(value, arguments)
    if isinstance(value, Mapping):
        return {"type": "dict", "value": [to_json(list(pair)) for pair in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = [to_json(item) for item in value]
        return {"type": "tuple", "value": items} if isinstance(value, tuple) else items
    if callable(value) or is_dataclass(value):
        raise WrongTypeError(f"{value!r} cannot be saved: its class is not a Saveable dataclass.")
    return str(value)  # a column's label, such as a date: columns are matched by their text


def _require_loadable(kind: type[Saveable], arguments: Mapping[str, object]) -> None:
    """Refuse an object of a user's class that would be loaded as something else."""
    name = kind.__name__
    if (other := Saveable.by_name[kind.saved_name()].__module__) != kind.__module__:
        raise WrongTypeError(
            f"{name} cannot be saved: {other} has a class of that name. Rename one."
        )
    for field, value in arguments.items():
        loaded = from_json(to_json(value))
        if field == "type" or (loaded != value and repr(loaded) != repr(value)):  # NaN != NaN
            raise WrongTypeError(
                f"{name} cannot be saved with its field {field!r}. A field must hold numbers, "
                "text or tuples of those, and must not be named 'type'."
            )


def _as_call(value: object, arguments: Mapping[str, object]) -> dict[str, Any]:
    kind = value.saved_name() if isinstance(value, Saveable) else type(value).__name__
    return {"type": kind} | {
        name: to_json(list(field) if name in _LISTS and isinstance(field, tuple) else field)
        for name, field in arguments.items()
    }


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    arguments = {name: from_json(field) for name, field in value.items()}
    name = arguments.pop("type")
    if name in _CONTAINERS:
        return _CONTAINERS[name](arguments["value"])
    kinds = {splitter.__name__: splitter for splitter in _SPLITTERS} | Saveable.by_name
    # Files and pickles of version 2 name a user's class without the prefix.
    kind = kinds.get(name) or kinds.get(CUSTOM + name)
    if kind is None:
        raise UnknownClassError(name.removeprefix(CUSTOM))
    arguments |= {n: tuple(arguments[n]) for n in _LISTS if isinstance(arguments.get(n), list)}
    starred = inspect.getfullargspec(kind).varargs  # as in Cross(*members)
    return kind(*(arguments.pop(starred) if starred else ()), **arguments)


def _duration(nanoseconds: int) -> timedelta | np.timedelta64:
    microseconds, rest = divmod(nanoseconds, 1000)
    return np.timedelta64(nanoseconds, "ns") if rest else timedelta(microseconds=microseconds)


_CONTAINERS: dict[str, Any] = {"dict": dict, "duration": _duration, "float": float, "tuple": tuple}
