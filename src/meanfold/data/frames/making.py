"""Making a table in the library that a user works with, or has asked for."""

from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.frames.reading import read_frame
from meanfold.data.values import decoded
from meanfold.data.vectors import read_vector
from meanfold.data.versions import has_modules
from meanfold.errors import ParameterError


def make_frame(columns: dict[str, Any] | pa.Table, library: str) -> Any:
    """Make a table for people to read, in the given library if it has tables and is installed."""
    table = pa.table(columns)
    if library == "polars" and has_modules("polars"):
        return nw.from_arrow(table, backend="polars").to_native()
    if library in ("pandas", "numpy") and has_modules("pandas"):
        return table.to_pandas(integer_object_nulls=True)
    return table


def as_container(result: Any, library: str, names: list[str]) -> Any:
    """Convert a result to the pandas or polars table that ``set_output`` asks for.

    ``names`` are those of ``get_feature_names_out``.
    """
    if library not in ("pandas", "polars"):
        raise ParameterError(
            "The output of transform cannot be {library!r}.",
            "Choose 'default', 'pandas' or 'polars' in set_output.",
            library=library,
        )
    frame = read_frame(result)
    make = import_module(library).DataFrame
    if frame.library == "numpy" and library == "pandas":
        result = make(result, copy=False)
        if frame.native.dtype == object:
            result = result.infer_objects()
    elif frame.library == "numpy":
        result = make(dict(zip(names, map(_for_polars, result.T), strict=True)))
    elif frame.library != library:
        result = result.to_pandas() if library == "pandas" else make(result)
    # New rows may lack a column that only training reads.
    result.columns = names if len(names) == len(frame.names) else frame.names
    return result


def _for_polars(column: np.ndarray) -> np.ndarray | pa.Array:
    return decoded(read_vector(column)) if column.dtype == object else column
