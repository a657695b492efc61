"""Statistics: what is made of the evidence that a row may see.

The formulas serve arrays and lazy expressions alike. To add a statistic, subclass `Statistic` and
list it in ``_NAMED``.
"""

import re
from dataclasses import dataclass
from typing import ClassVar

from meanfold.arithmetic import Arithmetic, Operand
from meanfold.errors import choices
from meanfold.evidence import Evidence
from meanfold.smoothing import Smoothing, blend

_PURE = 2.0**-40
"""A rate this close to 0 or 1 is taken to be 0 or 1, as sums of weights carry rounding."""


@dataclass(frozen=True, slots=True)
class Context:
    """What a formula needs besides the evidence of one target column."""

    ops: Arithmetic
    smoothing: Smoothing = 0.0
    center: float = 0.0
    """What was taken off the target before summing."""
    scale: Operand = 1.0
    """All weight over visible weight, where sums of training rows and new rows share a scale."""

    def blend(self, amount: Operand, level: Evidence, prior: Operand) -> Operand:
        return blend(amount, level.weight, prior, self.smoothing, self.ops)


@dataclass(frozen=True)
class Statistic:
    """A statistic in three steps, so that a hierarchy can chain the middle one."""

    name: str

    uses_labels: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    is_total: ClassVar[bool] = False
    """Whether it grows with the number of rows, and so is 0, not the prior, without evidence."""

    @property
    def quantile(self) -> float | None:
        """Where among the sorted labels it lies; None for a statistic made of sums."""
        return None

    @property
    def is_about_spread(self) -> bool:
        return False

    def prior(self, overall: Evidence, context: Context) -> Operand:
        """The estimate over all visible rows, of which there is at least one."""
        return overall.total / overall.weight

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        """The estimate for a level, given the prior or the estimate for its parent."""
        raise NotImplementedError

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        """The estimate on the scale of the output."""
        return estimate

    def evaluate(
        self,
        level: Evidence,
        overall: Evidence,
        context: Context,
        unseen: float | None = None,
        parent: Operand | None = None,
    ) -> tuple[Operand, Operand]:
        """The estimate, for the level's children, and the encoded value."""
        prior = self.prior(overall, context)
        estimate = self.estimate(level, prior if parent is None else parent, context)
        value = self.report(estimate, prior, context)
        if unseen is not None and self.uses_labels:
            value = context.ops.where(level.weight > 0, value, unseen)
        return estimate, value


class Mean(Statistic):
    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.blend(level.total, level, prior)

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate + context.center if context.center else estimate


class LogOdds(Mean):
    needs_classes = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        rate = super().estimate(level, prior, context)
        stand_in = blend(level.total, level.weight, prior, 1.0, context.ops)
        return context.ops.where((rate < _PURE) | (rate > 1 - _PURE), stand_in, rate)

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return 100 * _logit(estimate, context.ops)


class WeightOfEvidence(LogOdds):
    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return _logit(estimate, context.ops) - _logit(prior, context.ops)


def _logit(rate: Operand, ops: Arithmetic) -> Operand:
    rate = ops.clip(rate, _PURE, 1 - _PURE)  # reached only when the prior is pure too
    return ops.log(rate / (1 - rate))


class Sum(Statistic):
    is_total = True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return level.total + level.weight * context.center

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


class Variance(Statistic):
    @property
    def is_about_spread(self) -> bool:
        return True

    def prior(self, overall: Evidence, context: Context) -> Operand:
        return _scatter(overall, context.ops) / overall.weight

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.blend(_scatter(level, context.ops), level, prior)


class StandardDeviation(Variance):
    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate**0.5


def _scatter(evidence: Evidence, ops: Arithmetic) -> Operand:
    """The weighted sum of squares about the mean, with what is only rounding set to 0."""
    squares = evidence.sum_of_squares
    scatter = squares - evidence.total * ops.ratio(evidence.total, evidence.weight)
    return ops.where((scatter > 1e-13 * squares) & (squares > 0), scatter, 0.0)


@dataclass(frozen=True)
class Quantile(Statistic):
    share: float

    @property
    def quantile(self) -> float:
        return self.share

    @property
    def is_about_spread(self) -> bool:
        return self.share != 0.5

    def prior(self, overall: Evidence, context: Context) -> Operand:
        return overall.order[self.name]

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.blend(level.order[self.name] * level.weight, level, prior)


class Extreme(Quantile):
    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.ops.where(level.weight > 0, level.order[self.name], prior)


_NAMED = {
    statistic.name: statistic
    for statistic in (
        Mean("mean"),
        WeightOfEvidence("woe"),
        LogOdds("woe100"),
        Sum("sum"),
        Difference("diff"),
        Count("count"),
        Variance("var"),
        StandardDeviation("std"),
        Quantile("median", 0.5),
        Extreme("min", 0.0),
        Extreme("max", 1.0),
    )
}


def statistic_named(name: str) -> Statistic:
    """The statistic of a name in ``stats``."""
    if isinstance(name, str):
        if name in _NAMED:
            return _NAMED[name]
        if re.fullmatch(r"q\d\d?(\.\d+)?", name) and float(name[1:]) > 0:
            return Quantile(name, float(name[1:]) / 100)
    raise ValueError(
        f"Unknown statistic {name!r}. {choices(name, _NAMED)} A percentile is 'q1' to 'q99'."
    )
