"""Quantiles and extremes, which are summaries of sorted labels and not sums."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Floats, Operand
from meanfold.evidence.sorted_labels import Runs
from meanfold.evidence.sums import Combines, Evidence
from meanfold.smoothing.blend import blend
from meanfold.statistics.moments import freedom_of, within_variance
from meanfold.statistics.statistic import Context, Statistic


@dataclass(frozen=True)
class OrderStatistic(Statistic):
    share: float

    combines: ClassVar[Combines] = "refits"

    def summarise(self, runs: Runs) -> Floats:
        return runs.quantile(self.share)

    def prior(self, context: Context) -> Operand:
        return context.overall.summaries[self.name]


class Extreme(OrderStatistic):
    combines = "adds"

    def combine(self) -> np.ufunc:
        return np.fmax if self.share else np.fmin

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.ops.where(level.weight > 0, level.summaries[self.name], prior)


class _Smoothed(OrderStatistic):
    has_centre = True

    def prior(self, context: Context) -> Operand:
        return context.shrinkage.centres.get(self.name, super().prior(context))

    def _drift(self, context: Context) -> Operand:
        """How far the visible quantile lies below its centre, up to three times the mean's way.

        Among few distinct labels, a quantile jumps although the labels hardly moved.
        """
        centres, where = context.shrinkage.centres, context.ops.where
        if not centres:
            return 0.0
        own = centres[self.name] - context.overall.summaries[self.name]
        most = 3 * ((context.prior_mean - context.visible_mean) ** 2) ** 0.5
        return where(own > most, most, where(own + most < 0, -1.0 * most, own))


class Median(_Smoothed):
    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        own = level.summaries[self.name] + self._drift(context)
        return context.blend(own * level.weight, level, prior)


class Quantile(_Smoothed):
    is_about_spread = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops, spread, own = context.ops, context.shrinkage.spread, level.summaries[self.name]
        if spread is None:
            return context.blend(own * level.weight, level, prior)
        # Only as far as it is not the mix of levels that moved the visible quantile.
        drift = spread.share * self._drift(context)
        # No wider than is typical, or one outlier would drag its level's low quantiles down.
        variance = ops.clip(within_variance(level, spread, ops), 0.0, spread.variance)
        moved = spread.share * (context.prior_mean - context.visible_mean)
        distance = context.offset + moved + spread.scores[self.name] * variance**0.5
        # The less is known of where the level lies, the more the quantile of all rows stands in.
        typical = context.blend(level.total + distance * level.weight, level, prior)
        freedom = freedom_of(level, spread, ops)
        return blend((own + drift) * freedom, freedom, typical, spread.alpha, ops)
