"""The smoothed mean, and its log odds."""

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Operand
from meanfold.evidence.sums import Evidence, Totals
from meanfold.smoothing.blend import Spread, blend
from meanfold.statistics.statistic import Context, Statistic, smoothed_mean

_PURE = 2.0**-40
"""A rate this close to 0 or 1 is taken to be 0 or 1, as sums of weights carry rounding."""


class Mean(Statistic):
    builds_on_mean = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.mean

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate + context.offset if context.offset else estimate


class LogOdds(Statistic):
    builds_on_mean = True
    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        rate = (
            self._moved(level, context)
            if context.shrinkage.centres
            else smoothed_mean(level, prior, context)
        )
        stand_in = blend(level.total, level.weight, prior, 1.0, context.ops)
        return context.ops.where((rate < _PURE) | (rate > 1 - _PURE), stand_in, rate)

    def _moved(self, level: Evidence, context: Context) -> Operand:
        """Measured from the centre, a rate can come close to 0 or 1, where log odds explode."""
        where, mean = context.ops.where, context.mean
        least = context.blend(level.total, level, 0.0) / 4
        most = 1 - context.blend(level.weight - level.total, level, 0.0) / 4
        return context.ops.named(where(mean < least, least, where(mean > most, most, mean)))

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return 100 * _logit(estimate, context.ops)


class WeightOfEvidence(LogOdds):
    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return _logit(estimate, context.ops) - _logit(prior, context.ops)


def _logit(rate: Operand, ops: Arithmetic) -> Operand:
    rate = ops.clip(rate, _PURE, 1 - _PURE)  # reached only when the prior is pure too
    return ops.log(rate / (1 - rate))


class _Total(Statistic):
    is_total = True

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate * context.scale


class Sum(_Total):
    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.total + level.weight * context.offset


class Difference(_Total):
    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return 2 * level.total - level.weight


class Count(_Total):
    uses_labels = False

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.weight


class Variance(Statistic):
    is_about_spread = True

    def prior(self, context: Context) -> Operand:
        if spread := context.shrinkage.spread:
            return spread.variance
        return context.overall.scatter(context.ops) / context.overall.weight

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops = context.ops
        if spread := context.shrinkage.spread:
            # A parent's variance holds the differences between its children.
            return ops.where(level.weight > 0, within_variance(level, spread, ops), prior)
        return context.blend(level.scatter(ops), level, prior)


class StandardDeviation(Variance):
    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate**0.5


def within_variance(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    freedom = freedom_of(level, spread, ops)
    return blend(level.scatter(ops), freedom, spread.variance, spread.alpha, ops)


def freedom_of(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    """The weight that speaks of spread: one observation alone shows none."""
    return ops.where(level.weight > spread.unit, level.weight - spread.unit, 0.0)


_ROUNDING = 1e-12


def information_value(weight: Floats, positives: Floats, totals: Totals) -> Floats:
    """What each level adds: ``(p - q) * log(p / q)``, for its shares of the two classes.

    A level that lacks a class would add infinity, so it is given half an observation of it.
    """
    overall = totals.evidence
    classes = float(overall.total[0, 0]), float(overall.weight[0] - overall.total[0, 0])
    if min(classes) <= _ROUNDING * max(classes):
        return np.zeros(weight.shape)
    own = positives / classes[0], (weight - positives) / classes[1]
    p, q = (
        np.where(share > _ROUNDING, share, np.clip(other, _ROUNDING, totals.unit / 2 / whole))
        for share, other, whole in zip(own, own[::-1], classes, strict=True)
    )
    return np.asarray((p - q) * np.log(p / q))
