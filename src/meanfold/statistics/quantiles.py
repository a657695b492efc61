"""The statistics that are read from a level's sorted labels: extremes, the median and quantiles.

Each reads its raw value from `Evidence.summaries`, where `summarise` has put it. The formulas are
written out in ``docs/reference/formulas.md``.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Floats, Operand
from meanfold.evidence.sorted_labels import Runs
from meanfold.evidence.sums import Combines, Evidence
from meanfold.smoothing.blend import blend
from meanfold.statistics.moments import freedom_of, smoothed_variance
from meanfold.statistics.statistic import Context, Statistic

_MOST_MOVE = 3
"""A quantile is moved to its centre by at most so many times as much as the mean is. Among few
distinct labels, a quantile jumps from fold to fold although the labels hardly differ."""


@dataclass(frozen=True)
class OrderStatistic(Statistic):
    """The base of the statistics that are a quantile of a level's labels."""

    share: float
    """The share of the labels that lies below the statistic."""

    combines: ClassVar[Combines] = "refits"

    def summarise(self, runs: Runs) -> Floats:
        return runs.quantile(self.share)

    def prior(self, context: Context) -> Operand:
        return context.overall.summaries[self.name]


class Extreme(OrderStatistic):
    """``"min"`` and ``"max"``, whose shares are 0 and 1. They are not smoothed."""

    combines = "adds"

    def combine(self) -> np.ufunc:
        return np.fmin if self.share == 0 else np.fmax

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.ops.where(level.weight > 0, level.summaries[self.name], prior)


class _Smoothed(OrderStatistic):
    """The base of the quantiles that are smoothed.

    Under ``"auto"`` each has a centre, which is its value over all training rows. What a row sees
    is moved toward that centre, so that the prior does not differ from fold to fold.
    """

    has_centre = True

    def prior(self, context: Context) -> Operand:
        return context.shrinkage.centres.get(self.name, super().prior(context))

    def _move_to_centre(self, context: Context) -> Operand:
        """Return how far the quantile of all visible rows lies below its centre, within limits."""
        centres, where = context.shrinkage.centres, context.ops.where
        if not centres:
            return 0.0
        move = centres[self.name] - context.overall.summaries[self.name]
        move_of_mean = context.prior_mean - context.visible_mean
        # An operand has no absolute value, and `clip` takes only constant limits.
        most = _MOST_MOVE * (move_of_mean**2) ** 0.5
        return where(move > most, most, where(move + most < 0, -1.0 * most, move))


class Median(_Smoothed):
    """``"median"``, which is smoothed as the mean is."""

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        median = level.summaries[self.name] + self._move_to_centre(context)
        return context.blend(median * level.weight, level, prior)


class Quantile(_Smoothed):
    """``"q1"`` to ``"q99"``, other than the median.

    A given alpha smooths it toward the quantile of all labels. ``"auto"`` smooths it toward the
    place where that quantile typically lies in a level of this mean and variance.
    """

    is_about_spread = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops, spread = context.ops, context.shrinkage.spread
        quantile = level.summaries[self.name]
        if spread is None:
            return context.blend(quantile * level.weight, level, prior)
        # Only the share of a move that is within levels counts. The rest comes from the mix of
        # levels among the visible rows.
        move = spread.share * self._move_to_centre(context)
        move_of_mean = spread.share * (context.prior_mean - context.visible_mean)
        # A level counts as no wider than is typical, or one outlier would drag its low quantiles
        # down.
        variance = ops.clip(smoothed_variance(level, spread, ops), 0.0, spread.variance)
        above_mean = context.offset + move_of_mean + spread.scores[self.name] * variance**0.5
        # The less is known of where the level lies, the more the quantile of all rows stands in.
        typical = context.blend(level.total + above_mean * level.weight, level, prior)
        freedom = freedom_of(level, spread, ops)
        return blend((quantile + move) * freedom, freedom, typical, spread.alpha, ops)
