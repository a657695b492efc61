"""The statistics of an encoder: those made of sums, and those read from sorted labels.

Sums subtract, so means, log odds, totals and variances work under every scheme and on every engine.
`information_value` scores a whole key from the same sums. All formulas are written out in
``docs/reference/formulas.md``.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Operand
from meanfold.evidence.sorted_labels import Runs
from meanfold.evidence.sums import Combines, Evidence, Totals
from meanfold.smoothing.blend import Spread, blend
from meanfold.statistics.statistic import Context, Statistic, smoothed_mean

_PURE = 2.0**-40
"""A rate this close to 0 or 1 is taken to be 0 or 1, as sums of weights carry rounding."""

_KEPT_SHARE = 0.25
"""The least that a rate under ``"auto"`` keeps of a level's positives, and of its negatives."""

_NO_SHARE = 1e-12
"""A share of a class that is no larger than this is what rounding leaves of nothing."""


class Mean(Statistic):
    """``"mean"``: the mean of a level's labels, smoothed toward the prior."""

    builds_on_mean = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.mean

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate + context.offset if context.offset else estimate


class LogOdds(Statistic):
    """``"woe100"``: 100 times the log odds of a level's smoothed rate."""

    builds_on_mean = True
    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        if context.shrinkage.centres:
            rate = _mean_away_from_edges(level, context)
        else:
            rate = smoothed_mean(level, prior, context)
        # A rate of 0 or 1 has infinite log odds, so it is smoothed by one row instead.
        stand_in = blend(level.total, level.weight, prior, 1.0, context.ops)
        return context.ops.where((rate < _PURE) | (rate > 1 - _PURE), stand_in, rate)

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return 100 * _logit(estimate, context.ops)


class WeightOfEvidence(LogOdds):
    """``"woe"``: the log odds of a level's smoothed rate, less the log odds of the prior."""

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return _logit(estimate, context.ops) - _logit(prior, context.ops)


def _mean_away_from_edges(level: Evidence, context: Context) -> Operand:
    """Return the smoothed rate, kept away from 0 and 1, where log odds explode.

    ``"auto"`` moves the visible labels to the centre, which can take a rate very close to an edge.
    """
    where, mean = context.ops.where, context.mean
    least = context.blend(level.total, level, 0.0) * _KEPT_SHARE
    most = 1 - context.blend(level.weight - level.total, level, 0.0) * _KEPT_SHARE
    return context.ops.named(where(mean < least, least, where(mean > most, most, mean)))


def _logit(rate: Operand, ops: Arithmetic) -> Operand:
    rate = ops.clip(rate, _PURE, 1 - _PURE)  # A rate is this pure only if the prior is too.
    return ops.log(rate / (1 - rate))


class _Total(Statistic):
    """The base of the statistics that grow with the number of rows, and are not smoothed."""

    is_total = True

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate * context.scale


class Sum(_Total):
    """``"sum"``: the sum of a level's labels."""

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.total + level.weight * context.offset


class Difference(_Total):
    """``"diff"``: a level's positives less its negatives."""

    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return 2 * level.total - level.weight


class Count(_Total):
    """``"count"``: the weight of a level's rows."""

    uses_labels = False

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.weight


class Variance(Statistic):
    """``"var"``: the variance of a level's labels.

    A given alpha smooths it toward the variance of all labels. ``"auto"`` smooths it toward the
    variance that is typical within a level, which `Shrinkage.spread` holds.
    """

    is_about_spread = True

    def prior(self, context: Context) -> Operand:
        spread = context.shrinkage.spread
        if spread is None:
            return context.overall.scatter(context.ops) / context.overall.weight
        return spread.variance

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops, spread = context.ops, context.shrinkage.spread
        if spread is None:
            return context.blend(level.scatter(ops), level, prior)
        # Only an empty level takes its parent's variance, as that holds the differences between
        # the parent's children too.
        return ops.where(level.weight > 0, smoothed_variance(level, spread, ops), prior)


class StandardDeviation(Variance):
    """``"std"``: the root of ``"var"``."""

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate**0.5


def smoothed_variance(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    """Return a level's variance, smoothed toward the one that is typical within levels."""
    freedom = freedom_of(level, spread, ops)
    return blend(level.scatter(ops), freedom, spread.variance, spread.alpha, ops)


def freedom_of(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    """Return a level's weight less one observation, since one alone shows no spread."""
    return ops.where(level.weight > spread.unit, level.weight - spread.unit, 0.0)


def information_value(weight: Floats, positives: Floats, totals: Totals) -> Floats:
    """Return what each level adds to the information value of its key.

    That is ``(p - q) * log(p / q)``, where ``p`` is the level's share of all positives, and ``q``
    is its share of all negatives.
    """
    overall = totals.evidence
    all_positives = float(overall.total[0, 0])
    all_negatives = float(overall.weight[0] - overall.total[0, 0])
    if min(all_positives, all_negatives) <= _NO_SHARE * max(all_positives, all_negatives):
        return np.zeros(weight.shape)
    of_positives = positives / all_positives
    of_negatives = (weight - positives) / all_negatives
    half_an_observation = totals.unit / 2
    p = _never_empty(of_positives, of_negatives, half_an_observation / all_positives)
    q = _never_empty(of_negatives, of_positives, half_an_observation / all_negatives)
    return np.asarray((p - q) * np.log(p / q))


def _never_empty(share: Floats, other_share: Floats, stand_in: float) -> Floats:
    """Give a level that lacks a class the share ``stand_in`` of it, or it would add infinity.

    The level gets no more than its share of the other class.
    """
    return np.where(share > _NO_SHARE, share, np.clip(other_share, _NO_SHARE, stand_in))


# The statistics that are read from a level's sorted labels: extremes, the median and quantiles
#
# Each reads its raw value from `Evidence.summaries`, where `summarise` has put it.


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
