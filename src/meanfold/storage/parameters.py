"""Parameter values as JSON. A name in a file only ever selects from the tables in this module."""

import inspect
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
from sklearn import model_selection

from meanfold.keys import Bins, Cross, Hierarchy, Items, Joint
from meanfold.schemes import Expanding, Folds, LeaveOneOut, Past, Splitter, scheme_of
from meanfold.schemes.times import ticks
from meanfold.smoothing.blend import Sigmoid


@dataclass(frozen=True, repr=False)
class UnsavedSplitter:
    """The ``cv`` of a loaded encoder whose splitter was code, or row numbers of its training set.

    Any other scheme in its place could leak what that one kept apart, so this one refuses.
    """

    was: str

    def __repr__(self) -> str:
        return f"UnsavedSplitter({self.was!r})"

    def split(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"This encoder was fitted with cv={self.was}, which a saved file cannot hold. Give "
            "it again with set_params(cv=...) before fit_transform."
        )


_OWN = (Bins, Cross, Hierarchy, Items, Joint, Expanding, Folds, LeaveOneOut, Past, Sigmoid)
_SPLITTERS = (
    model_selection.GroupKFold,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.TimeSeriesSplit,
)
_CLASSES = {each.__name__: each for each in (*_OWN, *_SPLITTERS, UnsavedSplitter)}


def cv_to_json(cv: Any) -> Any:
    scheme = scheme_of(cv)
    if isinstance(scheme, Splitter):
        cv = scheme.splitter
        if type(cv) in _SPLITTERS:
            arguments = {name: getattr(cv, name) for name in inspect.signature(type(cv)).parameters}
            if all(each is None or np.isscalar(each) for each in arguments.values()):
                return _call(cv, arguments)
    if isinstance(cv, (numbers.Integral, UnsavedSplitter, *_OWN)):
        return to_json(cv)
    # Only its class: a splitter may print a memory address, a path or row numbers.
    was = f"{type(cv).__name__}(...)" if hasattr(cv, "split") else repr(scheme)
    return to_json(UnsavedSplitter(was))


def to_json(value: Any) -> Any:
    """JSON's own values stand for themselves; any other is an object with a ``type``."""
    if isinstance(value, timedelta | np.timedelta64):
        return {"type": "duration", "value": ticks(value)}
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, numbers.Real | Decimal):
        number = float(value)
        return number if math.isfinite(number) else {"type": "float", "value": str(number)}
    if isinstance(value, (UnsavedSplitter, *_OWN)):
        return _call(value, {field.name: getattr(value, field.name) for field in fields(value)})
    if isinstance(value, Mapping):
        return {"type": "dict", "value": [to_json(list(pair)) for pair in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = [to_json(each) for each in value]
        return {"type": "tuple", "value": items} if isinstance(value, tuple) else items
    return str(value)  # a column's label, such as a date: columns are matched by their text


def _call(value: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    name = next(name for name, each in _CLASSES.items() if isinstance(value, each))
    return {"type": name} | {
        field: to_json(list(each) if isinstance(each, tuple) else each)
        for field, each in arguments.items()
    }


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(each) for each in value]
    if not isinstance(value, dict):
        return value
    arguments = {name: from_json(each) for name, each in value.items()}
    name = arguments.pop("type")
    if name in _CONTAINERS:
        return _CONTAINERS[name](arguments["value"])
    return _CLASSES[name](*arguments.pop("members", ()), **arguments)


def _duration(nanoseconds: int) -> timedelta | np.timedelta64:
    microseconds, rest = divmod(nanoseconds, 1000)
    return np.timedelta64(nanoseconds, "ns") if rest else timedelta(microseconds=microseconds)


_CONTAINERS: dict[str, Any] = {"dict": dict, "duration": _duration, "float": float, "tuple": tuple}
