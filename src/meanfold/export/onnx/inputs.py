"""Columns as ONNX tensors, which have one type each and no null.

The export puts the fitted levels through these functions, and `feed` puts new rows through them,
so that both agree on the stand-ins for missing values and on how times are written.
"""

import json
import re
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.dates import DateReader, holds_dates, require_zone, require_zones, seconds_of
from meanfold.data.frames import read_frame
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.data.values import (
    Kind,
    conform,
    decoded,
    describe,
    is_text,
    kind_of,
    require_comparable,
)
from meanfold.errors import DataError, choices, listed
from meanfold.export.onnx.graph import FLOAT64, INT64, NODE_MARK
from meanfold.keys import Number

MISSING_TEXT = "__missing__"
"""What stands for a missing value in a text input."""

MISSING_INTEGER = -(2**63)
"""What stands for a missing value in an int64 input, as NumPy's ``NaT`` does. Floats have NaN."""

MICROSECONDS_IN_SECOND = 10**6

_STAND_INS = {"object": MISSING_TEXT, "int64": MISSING_INTEGER, "uint64": 2**63}
"""The stand-in by the name of the tensor's type. The two integers have the same bits."""


def holds_text(dtype: np.dtype) -> bool:
    """Whether a tensor of this type is one of strings, which NumPy keeps as objects."""
    return dtype.kind == "O"


def dtype_for(name: str, column_type: pa.DataType) -> np.dtype:
    """The type of the input for a column. A column that no tensor can hold is refused."""
    kind = kind_of(column_type)
    if kind in (Kind.TEXT, Kind.MISSING):
        return np.dtype(object)
    if kind != Kind.NUMBER and not kind.is_datetime:
        raise DataError(
            "Column {column!r} cannot be exported to ONNX: it holds {held}, and a tensor holds "
            "text, numbers or datetimes.",
            "Convert it to one of those, and fit again.",
            column=name,
            held=describe(column_type),
        )
    if pa.types.is_floating(column_type):
        return FLOAT64
    return np.dtype(np.uint64) if column_type == pa.uint64() else INT64


def as_numbers(name: str, values: pa.Array) -> pa.Array:
    """Booleans as 0 and 1, datetimes as microseconds since 1970, and other values as they are."""
    if pa.types.is_boolean(values.type):
        return values.cast(pa.int64())
    kind = kind_of(values.type)
    if not kind.is_datetime:
        return values
    zone = "UTC" if kind == Kind.ZONED_DATETIME else None
    try:
        return values.cast(pa.timestamp("us", zone)).cast(pa.int64())
    except pa.ArrowInvalid:
        raise DataError(
            "Column {column!r} holds times finer than the microseconds of an ONNX input.",
            "Round it.",
            column=name,
        ) from None


def with_stand_ins(name: str, values: pa.Array, dtype: np.dtype) -> np.ndarray:
    """Values of the tensor's type as a NumPy array, with the stand-in where they are missing."""
    if dtype.name in _STAND_INS:
        stand_in = pa.scalar(_STAND_INS[dtype.name], values.type)
        if pc.equal(values, stand_in).true_count:
            raise DataError(
                "Column {column!r} holds {value!r}, which stands for a missing value in an ONNX "
                "input.",
                "Replace it.",
                column=name,
                value=stand_in.as_py(),
            )
        values = values.fill_null(stand_in)
    elif dtype.kind != "f" and values.null_count:
        raise DataError(
            "Column {column!r} has missing values, which an input of type {dtype} cannot hold.",
            "Export with an int64 or double input.",
            column=name,
            dtype=str(dtype),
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
    frame = read_frame(X)
    columns_by_input = _columns_by_input(model, frame.names)
    bypassing = _bypassing_the_encoder(model.graph)
    properties = {entry.key: entry.value for entry in model.metadata_props}
    had_zone = json.loads(properties.get("zoned", "{}"))
    readings = json.loads(properties.get("read", "{}"))
    text = TextAtFit.from_json(json.loads(properties.get("text", "{}")))
    tensors = {}
    for declared in model.graph.input:
        name = _column_for(declared.name, columns_by_input)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        column = text.restore(name, decoded(frame.column(name)))
        if name in readings:
            column = _as_read(column, name, readings[name], zoned=had_zone.get(name))
        elif name in had_zone and holds_dates(column):
            require_zone(column, name, zoned=had_zone[name])
        values = _in_type_of_input(name, column, dtype)
        if dtype.kind in "iu" and values.null_count and declared.name in bypassing:
            raise DataError(
                "Column {column!r} has missing values, but goes round the encoder as integers, so "
                "the model would compute with their stand-in.",
                "Export with a float input for it, or fill them in.",
                column=name,
            )
        tensors[declared.name] = with_stand_ins(name, values, dtype).reshape(-1, 1)
    return tensors


def _as_read(
    column: pa.Array, name: str, reading: dict[str, Any], *, zoned: bool | None
) -> pa.Array:
    """A column as the numbers or the dates that the encoder's keys make of it."""
    if "unit" in reading:
        return Number(name, **reading).derive(column)
    if kind_of(column.type) not in (Kind.TEXT, Kind.MIXED) and not holds_dates(column):
        return column
    dates = DateReader(**reading).read(column, name)
    require_zones(dates.zones, name, zoned=zoned)
    return dates.seconds.cast(pa.timestamp("s"))


def _bypassing_the_encoder(graph: onnx.GraphProto) -> set[str]:
    """The names of the values that reach an output without passing a node of an encoder."""
    names = {output.name for output in graph.output}
    for node in reversed(graph.node):  # A node comes after those that it reads.
        if NODE_MARK not in node.name and not names.isdisjoint(node.output):
            names.update(node.input)
    return names


def _columns_by_input(model: onnx.ModelProto, names: list[str]) -> dict[str, list[str]]:
    """The columns under the names that their inputs would have in the model."""
    if model.producer_name != "skl2onnx":
        return {name: [name] for name in names}
    columns = defaultdict(list)
    for name in names:
        # skl2onnx puts an underscore before a leading digit, and in the place of punctuation.
        columns[re.sub(r"^(?=[0-9])|[^\w+]", "_", name)].append(name)
    return dict(columns)


def _column_for(input_name: str, columns_by_input: dict[str, list[str]]) -> str:
    if input_name not in columns_by_input:
        raise DataError(
            "X lacks the model's input {column!r}.",
            "{choices}",
            column=input_name,
            choices=choices(input_name, columns_by_input),
        )
    columns = columns_by_input[input_name]
    if len(columns) > 1:
        raise DataError(
            "skl2onnx spells the columns {columns} alike, as {name!r}.",
            "Rename one.",
            column=columns[0],
            columns=listed(columns),
            name=input_name,
        )
    return columns[0]


def _in_type_of_input(name: str, values: pa.Array, dtype: np.dtype) -> pa.Array:
    """A column in the Arrow type that matches its input. It is refused if a value would change."""
    input_type = pa.large_string() if holds_text(dtype) else pa.from_numpy_dtype(dtype)
    if values.null_count == len(values):
        return pa.nulls(len(values), input_type)
    if dtype == INT64 and is_text(values.type) and holds_dates(values):
        return pc.multiply(seconds_of(values, name), MICROSECONDS_IN_SECOND)
    dtype_for(name, values.type)  # This refuses values that no tensor holds.
    if not holds_text(dtype):
        values = as_numbers(name, values)
    require_comparable(name, input_type, values.type)
    typed, is_inexact = conform(values, input_type)
    if dtype.kind != "f" and is_inexact is not None and is_inexact.any():
        raise DataError(
            "Column {column!r} holds {value!r}, which the model's input of type {dtype} cannot "
            "hold.",
            "Convert the column to the type that it had at fit.",
            column=name,
            value=values[int(is_inexact.argmax())].as_py(),
            dtype=str(dtype),
        )
    return typed
