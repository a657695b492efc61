"""In-memory tables: columns come in as canonical Arrow values, and the same kind goes out."""

import importlib.util
import sys
import zlib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.stable.v2 import dependencies
from scipy import sparse

from meanfold.arithmetic import Floats
from meanfold.errors import listed
from meanfold.values import canonical, from_objects, kind_of


class Frame:
    """A table as a user gave it. Columns go by text names; `labels` are the user's own."""

    library: ClassVar[str]

    def __init__(self, native: Any, labels: Sequence[Hashable]) -> None:
        self.native, self.labels, self.n_rows = native, list(labels), len(native)
        self.rename([str(label) for label in labels])

    def rename(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.position = {name: index for index, name in enumerate(names)}
        self._columns: dict[str, pa.Array] = {}
        if len(self.position) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"X has several columns named {listed(repeated)}. Rename or drop one.")

    @property
    def has_text_labels(self) -> bool:
        return all(isinstance(label, str) for label in self.labels)

    def column(self, name: str) -> pa.Array:
        if name not in self._columns:
            self._columns[name] = self._read(self.position[name])
        return self._columns[name]

    def family(self, name: str) -> str:
        """``"categorical"``, or else the family of the column's values (see `kind_of`)."""
        if self._is_categorical(self.position[name]):
            return "categorical"
        return kind_of(self.column(name).type)

    def has_fractions(self, name: str) -> bool:
        column = self.column(name)
        if not pa.types.is_floating(column.type):
            return False
        return bool(pc.not_equal(pc.floor(column), column).true_count)

    def digest(self, names: Sequence[str]) -> int:
        """A checksum of rows spread over the table, to recognise it again."""
        rows = np.arange(0, self.n_rows, max(self.n_rows // 256, 1))
        sample = [self.column(name).take(rows).to_pylist() for name in names]
        return zlib.crc32(repr(sample).encode(errors="replace"))

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        """The table of the columns in ``order``: new ``values`` for ``names``, else its own."""
        raise NotImplementedError

    def _read(self, index: int) -> pa.Array:
        raise NotImplementedError

    def _is_categorical(self, index: int) -> bool:
        return False


class _NarwhalsFrame(Frame):
    def __init__(self, native: Any, labels: Sequence[str]) -> None:
        super().__init__(native, labels)
        self._frame = nw.from_native(native, eager_only=True)

    def _read(self, index: int) -> pa.Array:
        return read_vector(self._frame.get_column(str(self.labels[index])).to_native())

    def _is_categorical(self, index: int) -> bool:
        return is_categorical(self._frame.get_column(str(self.labels[index])).to_native())

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        new = dict(zip(names, values, strict=True))
        columns = {
            name: new[name] if name in new else self.native[self.labels[self.position[name]]]
            for name in order
        }
        return nw.from_dict(columns, backend=self._frame.implementation).to_native()


class _PolarsFrame(_NarwhalsFrame):
    library = "polars"


class _ArrowFrame(_NarwhalsFrame):
    library = "pyarrow"


class _PandasFrame(Frame):
    library = "pandas"

    def _read(self, index: int) -> pa.Array:
        return read_vector(self.native[self.labels[index]])

    def _is_categorical(self, index: int) -> bool:
        return is_categorical(self.native[self.labels[index]])

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        pandas = sys.modules["pandas"]
        result = pandas.DataFrame(values.T, self.native.index, list(names), copy=False)
        new = set(names)
        if kept := [name for name in order if name not in new]:
            own = self.native.take([self.position[name] for name in kept], axis=1)
            result = pandas.concat([result, own.set_axis(kept, axis=1)], axis=1)
        if list(order) != [*names, *kept]:
            result = result[list(order)]
        # Labels that are not text survive unless they would stand beside new, textual ones.
        if not self.has_text_labels and all(name in self.position for name in order):
            result.columns = [self.labels[self.position[name]] for name in order]
        return result


class _ArrayFrame(Frame):
    library = "numpy"

    def __init__(self, native: np.ndarray) -> None:
        super().__init__(native, range(native.shape[1]))
        self.rename([f"x{index}" for index in range(native.shape[1])])

    def _read(self, index: int) -> pa.Array:
        return from_objects(self.native[:, index])

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        if list(order) == list(names):
            return values.T
        new = dict(zip(names, values, strict=True))
        kept = [name for name in order if name not in new]
        numeric = all(self._fits(name, values.dtype) for name in kept)
        result = np.empty((self.n_rows, len(order)), values.dtype if numeric else object, "F")
        for index, name in enumerate(order):
            if name in new:
                result[:, index] = new[name]
            elif numeric:
                result[:, index] = self.column(name).to_numpy(zero_copy_only=False)
            else:
                result[:, index] = self.native[:, self.position[name]]
        return result

    def _fits(self, name: str, dtype: np.dtype) -> bool:
        """Whether a column can pass through as floats; long integer ids cannot."""
        column = self.column(name)
        if pa.types.is_integer(column.type) and column.null_count < len(column):
            return all(abs(each) <= 2**53 for each in pc.min_max(column).as_py().values())
        return self.family(name) in ("number", "missing")


def read_frame(X: Any) -> Frame:
    """Wrap a pandas, polars or PyArrow table, or anything that NumPy reads as a 2-D array."""
    if dependencies.is_pandas_dataframe(X):
        return _PandasFrame(X, X.columns.tolist())
    if dependencies.is_polars_dataframe(X):
        return _PolarsFrame(X, X.columns)
    if isinstance(X, pa.Table | pa.RecordBatch):
        return _ArrowFrame(pa.table(X), X.column_names)
    if sparse.issparse(X):
        raise TypeError("X is a sparse matrix, but keys need dense data. Use X.toarray().")
    # As objects, because NumPy would turn the numbers in a list that also has text into text.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table, but this {type(X).__name__} has {array.ndim} dimension(s). "
            "Reshape your data: frame[['city']] or array.reshape(-1, 1) for a single column."
        )
    return _ArrayFrame(array)


def read_vector(vector: Any) -> pa.Array:
    """One column of any library, or a list, as canonical values."""
    if isinstance(vector, pa.Array | pa.ChunkedArray):
        return canonical(vector)
    if dependencies.is_polars_series(vector):
        if vector.dtype.is_object() or str(vector.dtype).endswith("Int128"):  # not in Arrow
            return from_objects(vector.to_list())
        return canonical(vector.to_arrow())
    if dependencies.is_pandas_series(vector):
        return from_objects(vector.to_numpy() if hasattr(vector, "sparse") else vector)
    return from_objects(vector if isinstance(vector, list) else np.asarray(vector))


def is_categorical(vector: Any) -> bool:
    if isinstance(vector, pa.Array | pa.ChunkedArray):
        return isinstance(vector.type, pa.DictionaryType)
    return str(getattr(vector, "dtype", "")).startswith(("category", "Categorical", "Enum", "dict"))


def is_lazy(X: Any) -> bool:
    """Whether a table lives in an engine: polars lazy, DuckDB or Spark."""
    return (
        dependencies.is_polars_lazyframe(X)
        or type(X).__name__ == "DuckDBPyRelation"
        or type(X).__module__.startswith("pyspark.sql")
    )


def make_frame(columns: Mapping[str, Any], library: str) -> Any:
    """A table for people to read, in the given library if it has tables and is installed."""
    table = pa.table(dict(columns))
    if library == "polars" and importlib.util.find_spec("polars"):
        return nw.from_arrow(table, backend="polars").to_native()
    if library in ("pandas", "numpy") and importlib.util.find_spec("pandas"):
        return table.to_pandas(integer_object_nulls=True)
    return table
