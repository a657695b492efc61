"""The levels of a categorical column, merged into a few bins."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.display import OTHER
from meanfold.data.objects import as_column
from meanfold.data.values import to_floats, to_mask
from meanfold.keys.member import TYPES, Member
from meanfold.levels import Dictionary

if TYPE_CHECKING:
    from narwhals.stable.v2 import Expr

    from meanfold.engines.lazy.members import LazyColumn
    from meanfold.export.onnx.codes import OnnxColumn
    from meanfold.export.onnx.graph import Tensor
    from meanfold.export.sql.dialects import Sql
    from meanfold.export.sql.matching import SqlColumn


@dataclass(frozen=True)
class MergedLevels(Member):
    """What `OptimalBins` makes of categories. Values that it does not list share one more bin."""

    groups: tuple[tuple[str | float, ...], ...] = ()
    name: str | None = field(default=None, kw_only=True)
    reads: str = field(default="text", kw_only=True)  # type: ignore[misc]

    suffix, kind = "bin", "merged levels"

    @property
    def label(self) -> str:
        return self.name or super().label

    @cached_property
    def listed(self) -> Dictionary:
        values = list(chain.from_iterable(self.groups))
        return Dictionary(pa.array(values, None if values else TYPES[self.reads]))

    @cached_property
    def bins(self) -> Integers:
        """The bin of each listed value, and last that of any other."""
        return np.repeat(np.arange(len(self.groups) + 1), [*map(len, self.groups), 1])

    def values(self, column: pa.Array) -> pa.Array:
        codes = self.listed.find(column, str(self.column))
        return pa.array(self.bins[codes], pa.int64(), mask=to_mask(column.is_null()))

    @cached_property
    def _spellings(self) -> tuple[pa.Array, Integers]:
        """`listed` and `bins`, with each float also in the form that a 32-bit column gives it."""
        twins, codes = self.listed.twins
        if not len(twins):
            return self.listed.values, self.bins
        values = pa.concat_arrays([self.listed.values, pa.array(twins)])
        return values, np.concatenate([self.bins[:-1], self.bins[codes], self.bins[-1:]])

    def expression(self, column: "LazyColumn") -> "Expr":
        values, bins = self._spellings
        if not self.can_read(column.type):  # then the column is empty
            return column.group(pa.nulls(0, column.type), bins[-1:])
        return column.group(values, bins)

    def sql(self, column: "SqlColumn") -> "Sql":
        return column.group(str(self.column), *self._spellings)

    def onnx(self, column: "OnnxColumn") -> "Tensor":
        return column.group(str(self.column), self.listed.values, self.bins)

    def for_one_row(self) -> Callable[[Any], Any]:
        known = dict(zip(self.listed.positions, self.bins.tolist(), strict=False))

        def bin_of(value: Any) -> Any:
            if type(value) in (str, int) and value in known:
                return known[value]
            return self.derive(as_column(value))[0].as_py()

        return bin_of

    def is_unlisted(self, levels: pa.Array) -> Mask:
        return np.isin(to_floats(levels), len(self.groups))

    def shown(self, levels: pa.Array) -> pa.Array:
        names = [", ".join(map(str, group)) for group in self.groups]
        return pa.array([*names, OTHER]).take(levels.cast(pa.int64()))
