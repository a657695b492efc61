"""The smoothed mean, and its log odds."""

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.evidence.sums import Evidence
from meanfold.smoothing.blend import blend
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
