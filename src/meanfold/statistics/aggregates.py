"""The statistics of `Aggregator`. None is smoothed, and missing values are no evidence."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.evidence.sums import Evidence
from meanfold.statistics.statistic import Context, Statistic


@dataclass(frozen=True)
class Aggregate(Statistic):
    reads: ClassVar[str] = "numbers"
    """Of a column, its "numbers" or its "values" of any kind; or else only the "rows"."""
    is_of_sums: ClassVar[bool] = True
    """Whether, over a stretch of time, it follows from the sums alone."""
    reads_squares: ClassVar[bool] = False
    """Whether it needs the sum of squares, which is otherwise not summed over windows."""
    relates: ClassVar[Callable[[Operand, Operand], Operand] | None] = None
    """If the output depends on the row's own value, how it follows from that and the level's."""

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return ops.where(level.weight > 0, self.if_seen(level, ops), math.nan)

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.summaries[self.name]

    def prior(self, context: Context) -> Operand:
        return math.nan

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return self.of(level, context.ops)


class RowCount(Aggregate):
    reads = "rows"

    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.weight


class DistinctCount(RowCount):
    """In the evidence that it is given, each distinct value weighs 1."""

    reads, is_of_sums = "values", False


class SinceLast(Aggregate):
    reads, is_of_sums = "rows", False


class ColumnSum(Aggregate):
    def of(self, level: Evidence, ops: Arithmetic) -> Operand:
        return level.total


class ColumnMean(Aggregate):
    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        return ops.ratio(level.total, level.weight)


class DistanceFromMean(ColumnMean):
    relates = operator.sub


class RatioToMean(ColumnMean):
    relates, reads_squares = operator.truediv, True

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        # As floats, 19.99 + 5.01 - 25 is not 0, but it is far smaller than they are.
        mean = super().if_seen(level, ops)
        rounding = 1e-13 * ops.ratio(level.scatter(ops), level.weight) ** 0.5
        return ops.where((mean > rounding) | (mean + rounding < 0), mean, math.nan)


class ColumnSpread(Aggregate):
    is_about_spread = reads_squares = True

    def if_seen(self, level: Evidence, ops: Arithmetic) -> Operand:
        return ops.ratio(level.scatter(ops), level.weight) ** 0.5


class ColumnExtreme(Aggregate):
    combines, is_of_sums = "adds", False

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
