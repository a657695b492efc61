"""A result as the kind of table that ``set_output`` asks for."""

from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.frames import read_frame, read_vector
from meanfold.data.values import decoded
from meanfold.errors import ParameterError


def as_container(result: Any, library: str, names: list[str]) -> Any:
    """A table in memory as one of pandas or polars. ``names`` are those of a whole result."""
    if library not in ("pandas", "polars"):
        raise ParameterError(
            "The output of transform cannot be {library!r}.",
            "Choose 'default', 'pandas' or 'polars' in set_output.",
            library=library,
        )
    frame, make = read_frame(result), import_module(library).DataFrame
    if frame.library == "numpy" and library == "pandas":
        result = make(result, copy=False)
        result = result.infer_objects() if frame.native.dtype == object else result
    elif frame.library == "numpy":
        result = make(dict(zip(names, map(_for_polars, result.T), strict=True)))
    elif frame.library != library:
        result = result.to_pandas() if library == "pandas" else make(result)
    # New rows may lack a column that only training reads.
    result.columns = names if len(names) == len(frame.names) else frame.names
    return result


def _for_polars(column: np.ndarray) -> np.ndarray | pa.Array:
    return decoded(read_vector(column)) if column.dtype == object else column
