"""Tables in memory, whether of pandas, polars, PyArrow or NumPy.

`read_frame` wraps a user's table in a `Frame`. Its columns are read as canonical Arrow values, each
when it is first needed, and `Frame.with_columns` gives the result in the user's library again.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, partial
from importlib import import_module
from itertools import groupby, pairwise
from os import PathLike
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats, Integers, quantiles_of
from meanfold.data.dates import zones_in
from meanfold.data.threads import Once
from meanfold.data.values import (
    SAMPLE,
    Kind,
    canonical,
    decoded,
    has_fractions,
    kind_of,
    to_floats,
    were_float32,
)
from meanfold.data.vectors import (
    ARROW_VECTORS,
    is_categorical,
    is_complex,
    is_number_type,
    is_of,
    is_unknown_to_arrow,
    read_vector,
)
from meanfold.data.versions import has_modules
from meanfold.errors import (
    DataError,
    ParameterError,
    WrongTypeError,
    require_distinct_columns,
)

_EXACT_IN_FLOAT = 2**53
"""Up to this, float64 holds every whole number."""

T = TypeVar("T")


class Frame:
    """A table as a user gave it. Columns go by text names; `labels` are the user's own."""

    library: str
    """The name of the library that the table is from."""

    def __init__(self, native: Any, labels: Sequence[Hashable]) -> None:
        self.native = native
        self.labels = list(labels)
        self.n_rows = len(native)
        self._vectors: dict[int, Any] = {}
        self.rename([str(label) for label in labels])

    def rename(self, names: Sequence[str]) -> None:
        """Call the columns by other names from here on. The user's table is not changed."""
        self.names = list(names)
        self.position = {name: index for index, name in enumerate(names)}
        self._columns: dict[str, pa.Array] = {}
        self.coded: dict[str, tuple[Any, Integers]] = {}
        """The columns that a check before the fit has hashed: see `Dictionary.of_column`."""
        self.as_written: dict[str, pa.Array] = {}
        """The cells of the columns for which `read_as` has put other values."""
        self._converted: dict[tuple[str, Hashable], Once[Any]] = {}
        self._categorical: set[str] = set()
        require_distinct_columns(names)

    @property
    def has_text_labels(self) -> bool:
        return all(isinstance(label, str) for label in self.labels)

    def column(self, name: str) -> pa.Array:
        """Return a column as canonical values."""
        if name not in self._columns:
            vector = self._vector(name)
            if is_categorical(vector):
                self._categorical.add(name)
            if is_complex(vector):
                raise DataError(
                    "Complex data not supported: column {column!r} can only pass through.",
                    "Leave it out of `keys`, or convert it to text.",
                    column=name,
                )
            self._columns[name] = read_vector(vector)
        return self._columns[name]

    def read_as(self, name: str, values: pa.Array) -> None:
        """Give these values for a column from here on. The user's table is not changed."""
        self.as_written[name] = self.column(name)
        self._columns[name] = values
        self._categorical.discard(name)

    def converted(self, name: str, reader: Hashable, convert: Callable[[pa.Array], T]) -> T:
        """Return what ``convert`` makes of a column. It runs once for all equal ``reader``s."""
        once = Once(partial(convert, self.column(name)))
        return cast(T, self._converted.setdefault((name, reader), once)())

    def times(self, name: str) -> pa.Array:
        """Return a column of times as `column` does, but pandas' periods as their starts."""
        if self.frequency(name) is None:
            return self.column(name)
        return read_vector(self._vector(name).dt.start_time)

    def frequency(self, name: str) -> str | None:
        """Return the frequency of a column of pandas' periods, such as ``M``, and else None."""
        dtype = str(getattr(self._vector(name), "dtype", "")) if self.library == "pandas" else ""
        return dtype.removeprefix("period[")[:-1] if dtype.startswith("period[") else None

    def kind(self, name: str) -> Kind:
        """Tell what sort of values a column holds."""
        if self.has_number_type(name):
            return Kind.NUMBER
        if name not in self._columns and is_complex(self._vector(name)):
            return Kind.COMPLEX
        type_ = self.column(name).type
        return Kind.CATEGORICAL if name in self._categorical else kind_of(type_)

    def has_number_type(self, name: str) -> bool:
        """Whether a column has a type of integers, floats or booleans.

        That converts nothing, so columns that only pass through cost no memory.
        """
        return False

    def has_fractions(self, name: str) -> bool:
        first_rows = np.arange(min(self.n_rows, SAMPLE))
        if self.has_number_type(name) and has_fractions(self.rows_of(name, first_rows)):
            return True
        return has_fractions(self.column(name))

    def holds_objects(self, name: str) -> bool:
        """Whether a column has pandas' dtype ``object``."""
        return False

    def holds_object_codes(self, name: str) -> bool:
        """Whether a column of numbers has pandas' dtype ``object`` and holds codes, not amounts.

        Codes are whole and no decimals, and most rows share theirs with another row.
        """
        return False

    def holds_float32(self, name: str) -> bool:
        """Whether a column's numbers are, or once were, float32."""
        return were_float32(self.column(name)[:SAMPLE])

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]:
        return [self.column(name)[:count] for name in names]

    def example(self, name: str) -> pa.Array:
        """Return enough of a column for the checks of its values, which in memory is all of it."""
        return self.column(name)

    def distinct(self, name: str, limit: int) -> pa.Array:
        """Return up to ``limit`` of a column's distinct values, without the missing one."""
        return decoded(self.column(name).unique()).drop_null()[:limit]

    def zones(self, name: str) -> set[bool]:
        return zones_in(self.column(name))

    def quantiles(
        self, name: str, shares: Sequence[float], without: Sequence[float]
    ) -> tuple[Floats, Floats]:
        """Return the quantiles of a column's numbers, and its two largest distinct numbers.

        Numbers that are not finite, and those listed in ``without``, do not count.
        """
        values = to_floats(self.column(name))
        ordered = np.sort(values[np.isfinite(values) & ~np.isin(values, without)])
        if not len(ordered):
            return ordered, ordered
        first_of_largest = int(np.searchsorted(ordered, ordered[-1]))
        two_largest = ordered[max(first_of_largest - 1, 0) : first_of_largest + 1]
        return quantiles_of(shares, len(ordered), ordered.take), two_largest

    def rows_of(self, name: str, rows: Integers) -> pa.Array:
        """Return some rows of a column, without converting the rest."""
        return read_vector(self._vector(name).take(rows))

    def numbers_at(self, names: Sequence[str], rows: Integers) -> Floats:
        """Return a few rows of columns with a number type, as floats with a row for each column."""
        return np.array([to_floats(self.rows_of(name, rows)) for name in names])

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        """Return a table of the user's library with the columns that ``order`` names.

        Those among ``names`` get a row of ``values`` each. The others pass through as they came.
        """
        raise NotImplementedError

    def _vector(self, name: str) -> Any:
        """Return a column as the user's library holds it."""
        index = self.position[name]
        if index not in self._vectors:
            self._vectors[index] = self.native[self.labels[index]]
        return self._vectors[index]


class _ArrowFrame(Frame):
    library = "pyarrow"

    def has_number_type(self, name: str) -> bool:
        type_ = self._vector(name).type
        return kind_of(type_) == Kind.NUMBER and bool(pa.types.is_primitive(type_))

    def rows_of(self, name: str, rows: Integers) -> pa.Array:
        vector = self._vector(name)
        if pa.types.is_string_view(vector.type):
            return self.column(name).take(rows)  # Arrow cannot take rows from views.
        return canonical(vector.take(rows))

    def numbers_at(self, names: Sequence[str], rows: Integers) -> Floats:
        table = self.native.select([self.position[name] for name in names])
        # Slices are joined, as `take` would first join all chunks of each column.
        few = pa.concat_tables([pa.table(table.slice(row, 1)) for row in rows]).combine_chunks()
        return np.array([np.asarray(column) for column in few.columns], float)

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        new = dict(zip(names, values, strict=True))
        columns = [pa.array(new[name]) if name in new else self._vector(name) for name in order]
        return pa.Table.from_arrays(columns, list(order))


class _PolarsFrame(Frame):
    library = "polars"

    def has_number_type(self, name: str) -> bool:
        dtype = self._vector(name).dtype
        is_number = dtype.is_float() or dtype.is_integer() or type(dtype).__name__ == "Boolean"
        return is_number and not is_unknown_to_arrow(dtype)

    def rows_of(self, name: str, rows: Integers) -> pa.Array:
        return read_vector(self._vector(name)[rows])

    def numbers_at(self, names: Sequence[str], rows: Integers) -> Floats:
        few = sys.modules["polars"].DataFrame([self._vector(name) for name in names])[rows]
        return np.asarray(few.to_numpy().T, float)

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        polars = sys.modules["polars"]
        new = dict(zip(names, values, strict=True))
        columns = [
            polars.Series(name, new[name]) if name in new else self._vector(name).alias(name)
            for name in order
        ]
        return polars.DataFrame(columns)


class _PandasFrame(Frame):
    library = "pandas"

    @cached_property
    def _dtypes(self) -> list[Any]:
        return list(self.native.dtypes)

    def has_number_type(self, name: str) -> bool:
        return is_number_type(self._dtypes[self.position[name]])

    def numbers_at(self, names: Sequence[str], rows: Integers) -> Floats:
        few = self.native.take(rows).take([self.position[name] for name in names], axis=1)
        return np.asarray(few.to_numpy(float, na_value=np.nan).T)

    def holds_objects(self, name: str) -> bool:
        return bool(self._dtypes[self.position[name]] == np.dtype(object))

    def holds_object_codes(self, name: str) -> bool:
        if not self.holds_objects(name) or self.has_fractions(name):
            return False
        if sys.modules["pandas"].api.types.infer_dtype(self._vector(name)) == "decimal":
            return False
        present = self.column(name).drop_null()
        if not len(present):
            return True
        n_unique_rows = pc.equal(pc.value_counts(present).field("counts"), 1).true_count
        return bool(n_unique_rows < len(present) / 2)

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        pandas = sys.modules["pandas"]
        index = self.native.index
        result = pandas.DataFrame(values.T, index, _text_index(names), copy=False)
        new = set(names)
        kept = [name for name in order if name not in new]
        if kept:
            result = pandas.concat([result, *self._passed(kept)], axis=1, ignore_index=True)
            joined = [*names, *kept]
            if joined != list(order):
                places = {name: place for place, name in enumerate(joined)}
                result = result.take([places[name] for name in order], axis=1)
            result.columns = _text_index(order)
        if self.native.columns.nlevels > 1:
            labels = [self._nested_label(name) for name in order]
            result.columns = pandas.MultiIndex.from_tuples(labels, names=self.native.columns.names)
        # Labels that are not text survive unless they would stand beside new, textual ones.
        elif not self.has_text_labels and all(name in self.position for name in order):
            result.columns = [self.labels[self.position[name]] for name in order]
        return result

    def _passed(self, names: Sequence[str]) -> list[Any]:
        """Return frames that hold the named columns, in order.

        pandas holds columns of one type together, and would copy all floats to leave one out of
        their middle, such as the target. So a long table is cut there.
        """
        positions = [self.position[name] for name in names]
        cuts = []
        if self.n_rows > SAMPLE:
            for at, (one, next_) in enumerate(pairwise(positions), 1):
                if any(dtype.kind == "f" for dtype in self._dtypes[one + 1 : next_]):
                    cuts.append(at)
        parts = pairwise([0, *cuts, len(positions)])
        return [self.native.take(positions[start:stop], axis=1) for start, stop in parts]

    def _nested_label(self, name: str) -> Any:
        """Under a MultiIndex, an output's label is its column's, with the last part extended."""
        if name in self.position:
            return self.labels[self.position[name]]
        for column, (*above, last) in zip(self.names, self.native.columns, strict=True):
            if name.startswith(column):
                return (*above, f"{last}{name.removeprefix(column)}")
        return (name, *[""] * (self.native.columns.nlevels - 1))


def _text_index(names: Sequence[str]) -> Any:
    """Return a pandas index of names. Making one takes longer than encoding a row."""
    return _shared_index(tuple(names)).copy(deep=True)


@lru_cache(64)
def _shared_index(names: tuple[str, ...]) -> Any:
    return sys.modules["pandas"].Index(list(names))


class _ArrayFrame(Frame):
    library = "numpy"

    def __init__(self, native: np.ndarray) -> None:
        super().__init__(native, range(native.shape[1]))
        self.rename([f"x{index}" for index in range(native.shape[1])])
        self._are_floats: dict[int, bool] = {}

    def has_number_type(self, name: str) -> bool:
        if self.native.dtype != object:
            return is_number_type(self.native.dtype)
        index, vector = self.position[name], self._vector(name)
        if index not in self._are_floats:
            # An array has a single type, so beside text its floats are objects.
            is_first = any(type(value) is float and value == value for value in vector[:1])
            self._are_floats[index] = is_first and set(map(type, vector)) == {float}
        return self._are_floats[index]

    def rows_of(self, name: str, rows: Integers) -> pa.Array:
        return read_vector(self._vector(name)[rows])  # `take` would first copy the whole column.

    def _vector(self, name: str) -> Any:
        return self.native[:, self.position[name]]

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        if list(order) == list(names):
            return values.T
        new = dict(zip(names, values, strict=True))
        kept = [name for name in order if name not in new]
        all_are_numbers = self._fit_floats(kept)
        floats = values.dtype if self.native.dtype == np.float32 else np.float64
        dtype = floats if all_are_numbers else object
        # The result lies in memory as X does, so that neighbouring columns are copied together.
        result = np.empty_like(self.native, dtype, shape=(self.n_rows, len(order)))
        places = {name: place for place, name in enumerate(order)}
        for name in names:
            result[:, places[name]] = new[name]
        copied = []
        for name in kept:
            if all_are_numbers and not self.has_number_type(name):
                result[:, places[name]] = to_floats(self.column(name))
            else:
                copied.append(name)
        for shift, run in groupby(copied, lambda name: places[name] - self.position[name]):
            positions = [self.position[name] for name in run]
            for start, stop in _ranges(positions):
                result[:, start + shift : stop + shift] = self.native[:, start:stop]
        return result

    def _fit_floats(self, names: Sequence[str]) -> bool:
        """Whether columns can pass through as floats, which long integer ids cannot."""
        array = self.native
        if array.dtype.kind in "iu" and array.size:
            positions = [self.position[name] for name in names]
            low, high = array.min(axis=0)[positions].min(), array.max(axis=0)[positions].max()
            return max(-int(low), int(high)) <= _EXACT_IN_FLOAT
        return all(self.has_number_type(name) or self._fits_a_float(name) for name in names)

    def _fits_a_float(self, name: str) -> bool:
        column = self.column(name)
        if pa.types.is_integer(column.type) and column.null_count < len(column):
            return all(abs(end) <= _EXACT_IN_FLOAT for end in pc.min_max(column).as_py().values())
        return self.kind(name) in (Kind.NUMBER, Kind.MISSING)


def _ranges(positions: Sequence[int]) -> list[tuple[int, int]]:
    """Return the start and stop of each run of consecutive positions."""
    breaks = [at for at, (one, next_) in enumerate(pairwise(positions), 1) if next_ != one + 1]
    bounds = pairwise([0, *breaks, len(positions)])
    return [(positions[first], positions[after - 1] + 1) for first, after in bounds]


def read_frame(X: Any) -> Frame:
    """Wrap a pandas, polars or PyArrow table, or what NumPy reads. A vector is one column."""
    if is_of(X, "pandas", "Series") or is_of(X, "polars", "Series"):
        X = X.to_frame()
    elif isinstance(X, ARROW_VECTORS):
        X = pa.table({"x0": X})
    if is_of(X, "pandas", "DataFrame"):
        return _PandasFrame(X, X.columns.tolist())
    if is_of(X, "polars", "DataFrame"):
        return _PolarsFrame(X, X.columns)
    if isinstance(X, pa.Table | pa.RecordBatch):
        return _ArrowFrame(X, X.column_names)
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
    return _ArrayFrame(array)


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
