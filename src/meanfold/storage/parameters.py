"""Parameters, keys, schemes and statistics as JSON, and back.

JSON's own values stand for themselves. Any other value is an object with a ``type``: either a plain
one such as ``{"type": "tuple", "value": [1, 2]}``, or a class and its arguments, such as
``{"type": "Folds", ...}``. A name in a file only ever selects a registered `Saveable` class or one
of a few splitters of scikit-learn, so loading runs no code from the file.
"""

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np

from meanfold.data.registry import CUSTOM, Saveable
from meanfold.errors import FileError, UnknownClassError, WrongTypeError
from meanfold.schemes import Cv, scheme_of
from meanfold.schemes.times import ticks

_WRITTEN_AS_LISTS = ("members", "bins", "reduce", "window", "lags")
"""The fields whose tuples are written as plain lists, and read as tuples again."""

_SPLITTERS = (
    "GroupKFold",
    "KFold",
    "LeaveOneGroupOut",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "TimeSeriesSplit",
)
"""The splitters of scikit-learn that a file can hold, by name."""


@dataclass(frozen=True, repr=False)
class UnsavedSplitter(Saveable):
    """The ``cv`` of a loaded encoder whose splitter was code, or row numbers of its training set.

    Any other scheme in its place could leak what that splitter kept apart, so this one refuses.
    """

    was: str
    """A description of the splitter, for the message."""

    def __repr__(self) -> str:
        return f"UnsavedSplitter({self.was!r})"

    def split(self, *_: object, **__: object) -> NoReturn:
        raise FileError(
            "This encoder was fitted with `cv={was}`, which a saved file cannot hold.",
            "Give it again with `set_params(cv=...)` before `fit_transform`.",
            parameter="cv",
            was=self.was,
        )


def to_json(value: object) -> Any:
    """Return ``value`` as something that ``json.dumps`` takes and `from_json` turns back."""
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
        return _object_to_json(value.saved_name(), arguments)
    if isinstance(value, Mapping):
        return {"type": "dict", "value": [to_json(list(pair)) for pair in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        items = [to_json(item) for item in value]
        return {"type": "tuple", "value": items} if isinstance(value, tuple) else items
    if callable(value) or is_dataclass(value):
        raise WrongTypeError(
            "{value!r} cannot be saved: its class is not a Saveable dataclass.",
            "Use plain values, or a dataclass that is based on one from `meanfold.extend`.",
            value=value,
        )
    # What is left is a column's label, such as a date. Columns are matched by their text.
    return str(value)


def cv_to_json(cv: Cv) -> Any:
    """Return the ``cv`` parameter as JSON, or an `UnsavedSplitter` if a file cannot hold it."""
    scheme = scheme_of(cv)
    cv = getattr(scheme, "splitter", cv)
    cv_class = type(cv)
    if cv_class.__name__ in _SPLITTERS and cv_class is _splitter(cv_class.__name__):
        arguments = {name: getattr(cv, name) for name in inspect.signature(cv_class).parameters}
        if all(value is None or np.isscalar(value) for value in arguments.values()):
            return _object_to_json(cv_class.__name__, arguments)
    if isinstance(cv, numbers.Integral | Saveable):
        return to_json(cv)
    if hasattr(cv, "split"):
        # Only the class is named, as a splitter may print a memory address, a path or row numbers.
        return to_json(UnsavedSplitter(f"{cv_class.__name__}(...)"))
    return to_json(UnsavedSplitter(repr(scheme)))


def from_json(value: Any) -> Any:
    """Return the value that `to_json` or `cv_to_json` wrote as ``value``."""
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    arguments = {name: from_json(field) for name, field in value.items()}
    type_name = arguments.pop("type")
    if type_name in _PLAIN_TYPES:
        return _PLAIN_TYPES[type_name](arguments["value"])
    return _object_from_json(type_name, arguments)


def _object_to_json(class_name: str, arguments: Mapping[str, object]) -> dict[str, Any]:
    written: dict[str, Any] = {"type": class_name}
    for name, value in arguments.items():
        if name in _WRITTEN_AS_LISTS and isinstance(value, tuple):
            value = list(value)
        written[name] = to_json(value)
    return written


def _object_from_json(class_name: str, arguments: dict[str, Any]) -> object:
    saved_class = _class_named(class_name)
    for name in _WRITTEN_AS_LISTS:
        if isinstance(arguments.get(name), list):
            arguments[name] = tuple(arguments[name])
    starred = inspect.getfullargspec(saved_class).varargs  # It is "members" in Cross(*members).
    positional = arguments.pop(starred) if starred else ()
    return saved_class(*positional, **arguments)


def _class_named(name: str) -> type:
    classes = Saveable.by_name
    if name in classes:
        return classes[name]
    if name in _SPLITTERS:
        return _splitter(name)
    if CUSTOM + name in classes:  # Version 2 wrote the name of a user's class without the prefix.
        return classes[CUSTOM + name]
    raise UnknownClassError(name.removeprefix(CUSTOM))


def _splitter(name: str) -> type:
    from sklearn import model_selection  # It is slow to import, and most files hold no splitter.

    splitter: type = getattr(model_selection, name)
    return splitter


def _require_loadable(user_class: type[Saveable], arguments: Mapping[str, object]) -> None:
    """Refuse an object of a user's class that would be loaded as something else."""
    registered = Saveable.by_name[user_class.saved_name()]
    if registered.__module__ != user_class.__module__:
        raise WrongTypeError(
            "{name} cannot be saved: {module} has a class of that name.",
            "Rename one.",
            name=user_class.__name__,
            module=registered.__module__,
        )
    for field, value in arguments.items():
        loaded = from_json(to_json(value))
        is_restored = loaded == value or repr(loaded) == repr(value)  # NaN does not equal itself.
        if field == "type" or not is_restored:
            raise WrongTypeError(
                "{name} cannot be saved with its field {field!r}.",
                "A field must hold numbers, text or tuples of those, and must not be named 'type'.",
                name=user_class.__name__,
                field=field,
            )


def _duration(nanoseconds: int) -> timedelta | np.timedelta64:
    """Return a ``timedelta``, or NumPy's duration if it is not whole microseconds."""
    microseconds, rest = divmod(nanoseconds, 1000)
    return np.timedelta64(nanoseconds, "ns") if rest else timedelta(microseconds=microseconds)


_PLAIN_TYPES: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "duration": _duration,
    "float": float,
    "tuple": tuple,
}
"""For each ``type`` that is not a class with arguments, the function that reads its ``value``."""
