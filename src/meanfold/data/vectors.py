"""Single columns of pandas, polars, PyArrow or NumPy: what they hold, and their Arrow values."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.objects import from_objects
from meanfold.data.sorting import number_by_first_row
from meanfold.data.values import canonical

ARROW_VECTORS = (pa.Array, pa.ChunkedArray)
_MANY_ROWS = 20_000
"""For fewer rows, polars itself converts a categorical column faster."""
_MOST_CODES_PER_ROW = 16
"""With more codes than this for each row, a table of them all costs more than hashing."""


def read_vector(vector: Any) -> pa.Array:
    """Convert one column of any library, or a list, to canonical values."""
    if isinstance(vector, ARROW_VECTORS):
        return canonical(vector)
    if is_of(vector, "polars", "Series"):
        if is_unknown_to_arrow(vector.dtype):
            return from_objects(vector.to_list())
        if type(vector.dtype).__name__ == "Categorical":
            return _read_polars_categorical(vector)
        return canonical(vector.to_arrow())
    if is_of(vector, "pandas", "Series"):
        return _read_pandas_series(vector)
    return from_objects(vector if isinstance(vector, list) else np.asarray(vector))


def _read_polars_categorical(series: Any) -> pa.Array:
    """List the categories as they first occur, as ``to_arrow`` does, but without hashing rows.

    All columns of polars share one set of codes, of which these rows may hold very few.
    """
    n_rows, physical = len(series), series.to_physical()
    if n_rows < _MANY_ROWS or (n_codes := (physical.max() or 0) + 1) > _MOST_CODES_PER_ROW * n_rows:
        return canonical(series.to_arrow())
    first_rows, codes = number_by_first_row(physical.fill_null(n_codes).to_numpy(), n_codes)
    categories = canonical(series[first_rows].cast(str).to_arrow())
    indices = pa.array(codes, mask=codes == len(categories) if series.null_count() else None)
    return pa.DictionaryArray.from_arrays(indices, categories, safe=False)


def _read_pandas_series(series: Any) -> pa.Array:
    dtype = series.dtype
    if type(dtype).__name__ == "CategoricalDtype":
        if len(dtype.categories) > len(series):
            series = series.cat.remove_unused_categories()  # Arrow would convert all of them.
        if series.dtype.categories.dtype == object:
            codes = series.array.codes
            categories = from_objects(series.dtype.categories.to_numpy())
            return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0)
    if isinstance(dtype, np.dtype) or type(dtype).__name__ == "SparseDtype":
        return from_objects(series.to_numpy())
    return from_objects(series.array)


def is_categorical(vector: Any) -> bool:
    """Whether a column of any library was declared as categories."""
    if isinstance(vector, ARROW_VECTORS):
        return isinstance(vector.type, pa.DictionaryType)
    dtype = getattr(vector, "dtype", None)
    if isinstance(getattr(dtype, "pyarrow_dtype", None), pa.DictionaryType):
        return True
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def is_of(value: object, library: str, class_name: str) -> bool:
    """Tell whether a value has a class of a library, without importing that."""
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def is_number_type(dtype: Any) -> bool:
    """Whether a type of NumPy or pandas holds numbers, and none that are too wide for Arrow."""
    return dtype.kind in "iufb" and getattr(dtype, "itemsize", 0) <= 8


def is_unknown_to_arrow(polars_type: Any) -> bool:
    return type(polars_type).__name__ in ("Object", "Int128", "UInt128")


def is_complex(vector: Any) -> bool:
    return getattr(getattr(vector, "dtype", None), "kind", None) == "c"
