"""`Frame`, which reads the columns of a table as canonical values, each when it is first needed."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, quantiles_of
from meanfold.data.dates import zones_in
from meanfold.data.threads import Once
from meanfold.data.values import (
    SAMPLE,
    Kind,
    decoded,
    has_fractions,
    kind_of,
    to_floats,
    were_float32,
)
from meanfold.data.vectors import is_categorical, is_complex, read_vector
from meanfold.errors import DataError, require_distinct_columns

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
        """Do `put`, for numbers that a result shows in place of the column."""
        self.as_written[name] = self.column(name)
        self.put(name, values)

    def put(self, name: str, values: pa.Array) -> None:
        """Give these values for a column from here on. The user's table is not changed."""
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
