"""Statistics that grow with the number of rows."""

from meanfold.data.arithmetic import Operand
from meanfold.evidence.sums import Evidence
from meanfold.statistics.statistic import Context, Statistic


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
