"""Statistics that grow with the number of rows."""

from meanfold.data.arithmetic import Operand
from meanfold.evidence.sums import Evidence
from meanfold.statistics.statistic import Context, Statistic


class Sum(Statistic):
    is_total = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.total + level.weight * context.offset

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate * context.scale


class Difference(Sum):
    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return 2 * level.total - level.weight


class Count(Sum):
    uses_labels = False

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.weight
