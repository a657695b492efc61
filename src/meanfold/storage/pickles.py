"""The state of an estimator in a pickle: plain values, and the bytes of its saved file."""

import io
from dataclasses import fields, is_dataclass
from typing import Any

from meanfold.data.registry import Saveable
from meanfold.storage.archive import VERSION
from meanfold.storage.parameters import from_json, to_json
from meanfold.storage.saved import Saved, read_from, write_to

_MARK = "meanfold"


def to_state(attributes: dict[str, Any], saved: Saved | None) -> dict[str, Any]:
    """``attributes`` are the parameters as they are now, and whatever else the file lacks."""
    file, classes = io.BytesIO(), dict[type, None]()
    if saved is not None:
        write_to(file, saved)
        _packed(saved.params, classes)
    packed = _packed(attributes, classes)
    # Users' own classes come first, so that unpickling imports them.
    return {
        "version": VERSION,
        "classes": [*classes],
        "attributes": packed,
        "file": file.getvalue(),
    }


def from_state(state: dict[str, Any]) -> tuple[dict[str, Any], Saved | None]:
    if "version" not in state:
        raise ValueError(
            "This pickle is from meanfold 0.1.0. Open it with that release, call save, and read "
            "that file with meanfold.load."
        )
    if state["version"] > VERSION:
        raise ValueError("This pickle is from a newer meanfold. Upgrade meanfold to load it.")
    saved = read_from(io.BytesIO(state["file"]), "The pickled encoder") if state["file"] else None
    return _unpacked(state["attributes"]), saved


def _packed(value: Any, classes: dict[type, None]) -> Any:
    """Keys, schemes and statistics as JSON. All else, such as a splitter, is left to pickle."""
    if isinstance(value, Saveable) and is_dataclass(value):
        if not value.is_built_in():
            classes[type(value)] = None
        _packed([getattr(value, field.name) for field in fields(value)], classes)
        return {_MARK: to_json(value)}
    if type(value) is dict:
        return {name: _packed(item, classes) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_packed(item, classes) for item in value)
    return value


def _unpacked(value: Any) -> Any:
    if type(value) is dict:
        if list(value) == [_MARK] and isinstance(value[_MARK], dict):
            return from_json(value[_MARK])
        return {name: _unpacked(item) for name, item in value.items()}
    return type(value)(map(_unpacked, value)) if type(value) in (list, tuple) else value
