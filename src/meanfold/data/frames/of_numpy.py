"""The frame of a NumPy array, whose columns have one type and no names."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames.frame import Frame
from meanfold.data.values import EXACT_IN_FLOAT, Kind, to_floats
from meanfold.data.vectors import is_number_type, read_vector


class ArrayFrame(Frame):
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
            return max(-int(low), int(high)) <= EXACT_IN_FLOAT
        return all(self.has_number_type(name) or self._fits_a_float(name) for name in names)

    def _fits_a_float(self, name: str) -> bool:
        column = self.column(name)
        if pa.types.is_integer(column.type) and column.null_count < len(column):
            return all(abs(end) <= EXACT_IN_FLOAT for end in pc.min_max(column).as_py().values())
        return self.kind(name) in (Kind.NUMBER, Kind.MISSING)


def _ranges(positions: Sequence[int]) -> list[tuple[int, int]]:
    """Return the start and stop of each run of consecutive positions."""
    breaks = [at for at, (one, next_) in enumerate(pairwise(positions), 1) if next_ != one + 1]
    bounds = pairwise([0, *breaks, len(positions)])
    return [(positions[first], positions[after - 1] + 1) for first, after in bounds]
