"""The statistics of an `Aggregator`, which sum up a column of X and not a target.

None is smoothed, so each is a function of its level's evidence alone: see `Aggregate.of`. Missing
values are no evidence.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.evidence.sums import Evidence
from meanfold.statistics.statistic import Statistic

_ROUNDING = 1e-13
"""A mean below this share of its values' standard deviation is what rounding leaves of 0."""


@dataclass(frozen=True)
class Aggregate(Statistic):
    """The base of an `Aggregator`'s statistics. A subclass overrides `of` or `if_seen`."""

    reads: ClassVar[Literal["numbers", "values", "rows"]] = "numbers"
    """What it reads: a column's "numbers", a column's "values" of any kind, or only the "rows"."""
    is_of_sums: ClassVar[bool] = True
    """Whether its value for a stretch of time follows from the sums of that stretch alone."""
    reads_squares: ClassVar[bool] = False
    """Whether it needs the sum of squares, which is otherwise not summed over windows."""
    relates: ClassVar[Callable[[Operand, Operand], Operand] | None] = None
    """If the output depends on a row's value, the function of that and of the level's value."""

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        """Return the value for each level. By default, a level without evidence gets NaN."""
        return ops.where(level.weight > 0, self.if_seen(level, ops), math.nan)

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        """Return the value for a level with evidence. By default, it is the level's summary."""
        return level.summaries[self.name]


class RowCount(Aggregate):
    """``"count"``: the number of rows."""

    reads = "rows"

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.weight


class DistinctCount(Aggregate):
    """``"nunique"``. In the evidence that it is given, each distinct value weighs 1."""

    reads = "values"
    is_of_sums = False

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.weight


class SinceLast(Aggregate):
    """``"since_last"``: the time since the level's last row, which the engine puts in a summary."""

    reads = "rows"
    is_of_sums = False


class ColumnSum(Aggregate):
    """``"sum"``, which is 0 for a level without evidence."""

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.total


class ColumnMean(Aggregate):
    """``"mean"``: the mean of the level's values."""

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        return ops.ratio(level.total, level.weight)


class DistanceFromMean(ColumnMean):
    """``"deviation"``: the row's value less the mean of its level."""

    relates = operator.sub


class RatioToMean(ColumnMean):
    """``"ratio"``: the row's value over the mean of its level, or NaN if that mean is 0."""

    relates = operator.truediv
    reads_squares = True

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        # As floats, 19.99 + 5.01 - 25 is not 0, but it is far smaller than they are.
        mean = super().if_seen(level, ops)
        rounding = _ROUNDING * ops.ratio(level.scatter(ops), level.weight) ** 0.5
        return ops.where((mean > rounding) | (mean + rounding < 0), mean, math.nan)


class ColumnSpread(Aggregate):
    """``"std"``: the standard deviation of the level's values, with their number as the divisor."""

    is_about_spread = True
    reads_squares = True

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        return ops.ratio(level.scatter(ops), level.weight) ** 0.5


class ColumnExtreme(Aggregate):
    """``"min"`` and ``"max"``."""

    combines = "adds"
    is_of_sums = False

    def combine(self) -> np.ufunc:
        return np.fmax if self.name == "max" else np.fmin


SINCE_LAST = SinceLast("since_last")
AGGREGATES = {
    statistic.name: statistic
    for statistic in (
        RowCount("count"),
        SINCE_LAST,
        ColumnSum("sum"),
        ColumnMean("mean"),
        ColumnSpread("std"),
        ColumnExtreme("min"),
        ColumnExtreme("max"),
        DistanceFromMean("deviation"),
        RatioToMean("ratio"),
        DistinctCount("nunique"),
    )
}
"""Each statistic by the name that asks for it in ``stats``."""
