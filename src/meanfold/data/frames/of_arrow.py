"""The frames of PyArrow and of polars, whose columns lie in memory as Arrow has them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames.frame import Frame
from meanfold.data.values import Kind, canonical, kind_of
from meanfold.data.vectors import is_unknown_to_arrow, read_vector


class ArrowFrame(Frame):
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


class PolarsFrame(Frame):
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
