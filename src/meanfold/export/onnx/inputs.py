"""Columns as tensors, which have one type each and no null."""

import json
import re

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import holds_dates, require_zone, seconds_of
from meanfold.data.frames import read_frame
from meanfold.data.values import (
    Kind,
    conform,
    decoded,
    describe,
    is_text,
    kind_of,
    require_comparable,
)
from meanfold.errors import DataError, MeanfoldError, choices, listed
from meanfold.export.onnx.graph import NODE_MARK

MISSING_TEXT = "__missing__"
"""What stands for a missing value in a text input."""

MISSING_INTEGER = -(2**63)
"""The same in an int64 input; it is NumPy's ``NaT`` too. In a float input it is NaN."""

_TIMES = {"datetime": pa.timestamp("us"), "zoned datetime": pa.timestamp("us", "UTC")}


def dtype_for(name: str, kind: pa.DataType) -> np.dtype:
    """The type of the input for a column whose levels have the given type."""
    family = kind_of(kind)
    if family in (Kind.TEXT, Kind.MISSING):
        return np.dtype(object)
    if family != Kind.NUMBER and family not in _TIMES:
        raise MeanfoldError(
            f"Column {name!r} cannot be exported to ONNX: it holds {describe(kind)}, and a tensor "
            "holds text, numbers or datetimes. Convert it to one of those, and fit again."
        )
    if pa.types.is_floating(kind):
        return np.dtype(np.float64)
    return np.dtype(np.uint64 if kind == pa.uint64() else np.int64)


def as_numbers(name: str, values: pa.Array) -> pa.Array:
    """Booleans as 0 and 1, and datetimes as microseconds since 1970."""
    if pa.types.is_boolean(values.type):
        return values.cast(pa.int64())
    if (kind := _TIMES.get(kind_of(values.type))) is None:
        return values
    try:
        return values.cast(kind).cast(pa.int64())
    except pa.ArrowInvalid:
        raise MeanfoldError(
            f"Column {name!r} holds times finer than the microseconds of an ONNX input. Round it."
        ) from None


def filled(name: str, values: pa.Array, dtype: np.dtype) -> np.ndarray:
    """Values that the tensor's type can hold, with the stand-in where they are missing."""
    if dtype.kind == "f":
        return np.asarray(values.to_numpy(zero_copy_only=False), dtype)
    stand_ins = {"object": MISSING_TEXT, "int64": MISSING_INTEGER, "uint64": 2**63}
    if dtype.name in stand_ins:
        stand_in = pa.scalar(stand_ins[dtype.name], values.type)
        if pc.equal(values, stand_in).true_count:
            raise MeanfoldError(
                f"Column {name!r} holds {stand_in.as_py()!r}, which stands for a missing value in "
                "an ONNX input. Replace it."
            )
        values = values.fill_null(stand_in)
    elif values.null_count:
        raise MeanfoldError(
            f"Column {name!r} has missing values, which an input of type {dtype} cannot hold. "
            "Export with an int64 or double input."
        )
    return np.asarray(values.to_numpy(zero_copy_only=False), dtype)


def feed(model: onnx.ModelProto, X: object) -> dict[str, np.ndarray]:
    """Return the table ``X`` as the inputs of an ONNX ``model``, with stand-ins for missing values.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> from meanfold.export.onnx import feed
    >>> model = mf.TargetEncoder().fit(pd.DataFrame({"city": ["Oslo", "Rome"]}), [0, 1]).to_onnx()
    >>> feed(model, pd.DataFrame({"city": ["Oslo", None]}))["city"].tolist()
    [['Oslo'], ['__missing__']]
    """
    frame, tensors = read_frame(X), {}
    spell = _as_skl2onnx_spells if model.producer_name == "skl2onnx" else str
    spelled: dict[str, list[str]] = {}
    for name in frame.names:
        spelled.setdefault(spell(name), []).append(name)
    round_the_encoder = _read_by_other_steps(model.graph)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    zoned = json.loads(properties.get("zoned", "{}"))
    for declared in model.graph.input:
        name = _column_for(declared.name, spelled)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        column = decoded(frame.column(name))
        if name in zoned and holds_dates(column):
            require_zone(column, name, zoned=zoned[name])
        values = _typed(name, column, dtype)
        if dtype.kind in "iu" and values.null_count and declared.name in round_the_encoder:
            raise DataError(
                "Column {column!r} has missing values, but goes round the encoder as integers, so "
                "the model would compute with their stand-in.",
                "Export with a float input for it, or fill them in.",
                column=name,
            )
        tensors[declared.name] = filled(name, values, dtype).reshape(-1, 1)
    return tensors


def _read_by_other_steps(graph: onnx.GraphProto) -> set[str]:
    """The values that reach an output without passing an encoder's node."""
    names = {output.name for output in graph.output}
    for node in reversed(graph.node):  # a node comes after those that it reads
        if NODE_MARK not in node.name and not names.isdisjoint(node.output):
            names.update(node.input)
    return names


def _as_skl2onnx_spells(name: str) -> str:
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def _column_for(name: str, spelled: dict[str, list[str]]) -> str:
    if name not in spelled:
        raise MeanfoldError(f"X lacks the model's input {name!r}. {choices(name, spelled)}")
    if len(spelled[name]) > 1:
        raise MeanfoldError(
            f"skl2onnx spells the columns {listed(spelled[name])} alike, as {name!r}. Rename one."
        )
    return spelled[name][0]


def _typed(name: str, values: pa.Array, dtype: np.dtype) -> pa.Array:
    kind = pa.large_string() if dtype.kind == "O" else pa.from_numpy_dtype(dtype)
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if dtype == np.int64 and is_text(values.type) and holds_dates(values):
        return pc.multiply(seconds_of(values, name), 10**6)
    dtype_for(name, values.type)
    if not is_text(kind):
        values = as_numbers(name, values)
    require_comparable(name, kind, values.type)
    typed, inexact = conform(values, kind)
    if dtype.kind != "f" and inexact is not None and inexact.any():
        raise MeanfoldError(
            f"Column {name!r} holds {values[int(inexact.argmax())].as_py()!r}, which the model's "
            f"input of type {dtype} cannot hold. Convert the column to the type that it had at fit."
        )
    return typed
