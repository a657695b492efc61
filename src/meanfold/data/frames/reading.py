"""Telling what kind of table a user gave, and refusing what is none."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from meanfold.data.frames.frame import Frame
from meanfold.data.frames.of_arrow import ArrowFrame, PolarsFrame
from meanfold.data.frames.of_numpy import ArrayFrame
from meanfold.data.frames.of_pandas import PandasFrame
from meanfold.data.vectors import ARROW_VECTORS, is_of
from meanfold.errors import DataError, WrongTypeError


def read_frame(X: Any) -> Frame:
    """Wrap a pandas, polars or PyArrow table, or what NumPy reads. A vector is one column."""
    if is_of(X, "pandas", "Series") or is_of(X, "polars", "Series"):
        X = X.to_frame()
    elif isinstance(X, ARROW_VECTORS):
        X = pa.table({"x0": X})
    if is_of(X, "pandas", "DataFrame"):
        return PandasFrame(X, X.columns.tolist())
    if is_of(X, "polars", "DataFrame"):
        return PolarsFrame(X, X.columns)
    if isinstance(X, pa.Table | pa.RecordBatch):
        return ArrowFrame(X, X.column_names)
    if sparse.issparse(X):
        raise WrongTypeError(
            "X is a sparse matrix, but keys need dense data.", "Use X.toarray().", parameter="X"
        )
    if isinstance(X, str | PathLike):
        raise DataError(
            "X must be a table, not the name of a file.",
            "Read the file first, as with pandas.read_csv.",
            parameter="X",
        )
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        raise DataError(
            "X must be a table, not {given}.",
            "Make a table of it, as with pandas.DataFrame(X). To encode one new row that is a "
            "dict, use `transform_one`.",
            parameter="X",
            given="a dict" if isinstance(X, Mapping) else "a list of dicts",
        )
    # A list is read as objects, or NumPy would turn the numbers beside text into text.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim == 1 and _is_one_column(X, array):
        array = array.reshape(-1, 1)
    if array.ndim != 2:
        raise DataError(
            "X must be a table, but this {type} has {dimensions} dimension(s).",
            "Reshape your data: frame[['city']] or array.reshape(-1, 1) for a single column.",
            parameter="X",
            type=type(X).__name__,
            dimensions=array.ndim,
        )
    return ArrayFrame(array)


def _is_one_column(X: Any, array: np.ndarray) -> bool:
    """Whether a vector is meant as a column.

    An array of floats is more likely one row of measurements, and lists in a list are uneven rows.
    """
    if isinstance(X, list | tuple):
        return not any(issubclass(type_, list | tuple | dict) for type_ in set(map(type, X)))
    return array.dtype.kind != "f"


def is_lazy(X: Any) -> bool:
    """Whether a table lives in an engine: polars lazy, DuckDB or Spark."""
    return (
        is_of(X, "polars", "LazyFrame")
        or type(X).__name__ == "DuckDBPyRelation"
        or type(X).__module__.startswith("pyspark.sql")
    )
