"""The state of an estimator in a pickle: plain values, and the bytes of its saved file."""

import io
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import pyarrow as pa

from meanfold.data.frames import make_frame, read_frame
from meanfold.data.registry import Saveable
from meanfold.errors import FileError
from meanfold.storage.archive import VERSION, arrow_file
from meanfold.storage.parameters import from_json, to_json
from meanfold.storage.saved import Saved, read_from, write_to

_MARK = "__meanfold_object__"
"""The one key of a dict that stands for a key, a scheme or a statistic."""


def to_state(attributes: dict[str, Any], saved: Saved | None) -> dict[str, Any]:
    """``attributes`` are the parameters as they are now, and whatever else the file lacks."""
    file = io.BytesIO()
    if saved is not None:
        write_to(file, saved)
    # Naming users' own classes makes unpickling import their modules, which registers them.
    classes = _own_classes([attributes, saved.params if saved else None])
    if (report := attributes.get("report_")) is not None:  # skops cannot hold a frame
        table = arrow_file(pa.table(report).replace_schema_metadata()).to_pybytes()
        attributes = attributes | {"report_": (read_frame(report).library, table)}
    return {
        "version": VERSION,
        "classes": list(dict.fromkeys(classes)),
        "attributes": _packed(attributes),
        "file": file.getvalue(),
    }


def from_state(state: dict[str, Any]) -> tuple[dict[str, Any], Saved | None]:
    if "version" not in state:
        raise FileError(
            "This pickle is from meanfold 0.1.0. Open it with that release, call save, and read "
            "that file with meanfold.load."
        )
    if state["version"] > VERSION:
        raise FileError("This pickle is from a newer meanfold. Upgrade meanfold to load it.")
    saved = read_from(io.BytesIO(state["file"]), "The pickled encoder") if state["file"] else None
    attributes = _unpacked(state["attributes"])
    if "report_" in attributes:
        library, table = attributes["report_"]
        attributes["report_"] = make_frame(pa.ipc.open_file(table).read_all(), library)
    return attributes, saved


def _own_classes(value: object) -> Iterator[type]:
    if isinstance(value, Saveable) and is_dataclass(value):
        if not value.is_built_in():
            yield type(value)
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _own_classes(item)


def _packed(value: Any) -> Any:
    """Keys, schemes and statistics as JSON. All else, such as a splitter, is left to pickle."""
    if isinstance(value, Saveable) and is_dataclass(value):
        return {_MARK: to_json(value)}
    if type(value) is dict:
        return {name: _packed(item) for name, item in value.items()}
    return type(value)(map(_packed, value)) if type(value) in (list, tuple) else value


def _unpacked(value: Any) -> Any:
    if type(value) is dict:
        if _MARK in value:
            return from_json(value[_MARK])
        return {name: _unpacked(item) for name, item in value.items()}
    return type(value)(map(_unpacked, value)) if type(value) in (list, tuple) else value
