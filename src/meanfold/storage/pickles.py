"""The state of an estimator in a pickle: its plain attributes, and the bytes of its saved file.

A pickle names no class of meanfold but the estimator's own. So inner classes may be moved and
renamed, and an old pickle opens by the same migrations as an old file. The estimators call
`to_state` and `from_state` from ``__getstate__`` and ``__setstate__``, which skops uses too.
"""

import io
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import pyarrow as pa

from meanfold.data.frames import make_frame, read_frame
from meanfold.data.registry import Saveable
from meanfold.errors import FileError
from meanfold.storage.archive import VERSION, arrow_file
from meanfold.storage.migration import with_user_classes_marked
from meanfold.storage.parameters import from_json, to_json
from meanfold.storage.saved import Saved, read_from, write_to

_MARK = "__meanfold_object__"
"""The only key of a dict that stands for a key, a scheme or a statistic. Its value is JSON."""


def to_state(attributes: dict[str, Any], saved: Saved | None) -> dict[str, Any]:
    """Return the state that is pickled.

    ``saved`` is the fit, if the estimator holds one. ``attributes`` are all that a file would lack:
    the parameters as they are at present, and whatever the user or scikit-learn has set.
    """
    file = io.BytesIO()
    user_classes = list(_user_classes_in(attributes))
    if saved is not None:
        write_to(file, saved)
        user_classes += _user_classes_in(saved.params)
    if "report_" in attributes:
        attributes = attributes | {"report_": _packed_frame(attributes["report_"])}
    return {
        "version": VERSION,
        # Nothing reads this. Unpickling it imports the classes' modules, which registers them.
        "classes": list(dict.fromkeys(user_classes)),
        "attributes": _packed(attributes),
        "file": file.getvalue(),
    }


def from_state(state: dict[str, Any]) -> tuple[dict[str, Any], Saved | None]:
    """Return the attributes and the fit that `to_state` was given."""
    if "version" not in state:
        raise FileError(
            "This pickle is from meanfold 0.1.0.",
            "Open it with that release, call `save`, and read that file with `meanfold.load`.",
        )
    if state["version"] > VERSION:
        raise FileError("This pickle is from a newer meanfold.", "Upgrade meanfold to load it.")
    saved = None
    if state["file"]:
        saved = read_from(io.BytesIO(state["file"]), "The pickled encoder")
    attributes = _unpacked(state["attributes"], state["version"])
    if "report_" in attributes:
        attributes["report_"] = _unpacked_frame(*attributes["report_"])
    return attributes, saved


def _user_classes_in(value: object) -> Iterator[type]:
    """Yield the class of each key or statistic within ``value`` that is not meanfold's."""
    if isinstance(value, Saveable) and is_dataclass(value):
        if not value.is_built_in():
            yield type(value)
        yield from _user_classes_in(vars(value))
    elif isinstance(value, dict):
        yield from _user_classes_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _user_classes_in(item)


def _packed(value: Any) -> Any:
    """Turn keys, schemes and statistics into JSON. All else, such as a splitter, is pickled."""
    if isinstance(value, Saveable) and is_dataclass(value):
        return {_MARK: to_json(value)}
    # Subclasses of dict, list and tuple are left alone, since they may be built in another way.
    if type(value) is dict:
        return {name: _packed(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_packed, value))
    return value


def _unpacked(value: Any, version: int) -> Any:
    if type(value) is dict:
        if _MARK in value:
            written = value[_MARK]
            return from_json(with_user_classes_marked(written) if version <= 2 else written)
        return {name: _unpacked(item, version) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_unpacked(item, version) for item in value)
    return value


def _packed_frame(frame: object) -> tuple[str, bytes]:
    """Return the name of a frame's library and its Arrow bytes, as skops cannot hold a frame."""
    table = pa.table(frame).replace_schema_metadata()
    return read_frame(frame).library, arrow_file(table).to_pybytes()


def _unpacked_frame(library: str, arrow_bytes: bytes) -> Any:
    return make_frame(pa.ipc.open_file(arrow_bytes).read_all(), library)
