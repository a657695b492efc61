"""The frame of a pandas table, whose result keeps its index and its labels."""

import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames.frame import Frame
from meanfold.data.values import SAMPLE, mostly_repeat
from meanfold.data.vectors import is_number_type


class PandasFrame(Frame):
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
        return not len(present) or mostly_repeat(present)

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
