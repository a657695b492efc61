"""The variance and the standard deviation."""

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.evidence.sums import Evidence
from meanfold.smoothing.blend import Spread, blend
from meanfold.statistics.statistic import Context, Statistic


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
