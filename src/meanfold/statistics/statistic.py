"""Statistics: what is made of the evidence that a row may see.

The formulas serve arrays and lazy expressions alike. To add a statistic, subclass `Statistic` and
list it in ``_NAMED``.
"""

import re
from dataclasses import dataclass
from typing import ClassVar

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.errors import choices
from meanfold.evidence.sums import Evidence
from meanfold.smoothing.blend import Shrinkage, Spread, blend

_PURE = 2.0**-40
"""A rate this close to 0 or 1 is taken to be 0 or 1, as sums of weights carry rounding."""


@dataclass(frozen=True, slots=True)
class Context:
    """What a formula needs besides the evidence of one target column."""

    ops: Arithmetic
    shrinkage: Shrinkage
    overall: Evidence
    """Of all visible rows, of which there is at least one."""
    offset: float = 0.0
    """What was taken off the target before summing."""
    scale: Operand = 1.0
    """All weight over visible weight, where sums of training rows and new rows share a scale."""
    mean: Operand = None
    """The level's smoothed mean, for a statistic that `Statistic.builds_on_mean`."""

    @property
    def visible_mean(self) -> Operand:
        return self.overall.total / self.overall.weight

    @property
    def prior_mean(self) -> Operand:
        centres = self.shrinkage.centres
        return centres["mean"] - self.offset if centres else self.visible_mean

    def blend(self, amount: Operand, level: Evidence, prior: Operand) -> Operand:
        return blend(amount, level.weight, prior, self.shrinkage.smoothing, self.ops)


def smoothed_mean(level: Evidence, parent: Operand | None, context: Context) -> Operand:
    """Under ``"auto"``, the visible labels are first moved so that their mean is the centre."""
    prior, total = context.prior_mean, level.total
    if context.shrinkage.centres:
        total = total + level.weight * (prior - context.visible_mean)
    return context.blend(total, level, prior if parent is None else parent)


@dataclass(frozen=True)
class Statistic:
    """A statistic in three steps, so that a hierarchy can chain the middle one."""

    name: str

    uses_labels: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    may_build_on_mean: ClassVar[bool] = False
    is_total: ClassVar[bool] = False
    """Whether it grows with the number of rows, and so is 0, not the prior, without evidence."""

    @property
    def quantile(self) -> float | None:
        """Where among the sorted labels it lies; None for a statistic made of sums."""
        return None

    @property
    def is_about_spread(self) -> bool:
        return False

    def builds_on_mean(self, shrinkage: Shrinkage) -> bool:
        """Whether it reads `Context.mean`."""
        return False

    def prior(self, context: Context) -> Operand:
        """The estimate for a level without evidence."""
        return context.prior_mean

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        """The estimate for a level, given the prior or the estimate for its parent."""
        raise NotImplementedError

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        """The estimate on the scale of the output."""
        return estimate

    def evaluate(
        self,
        level: Evidence,
        context: Context,
        unseen: float | None = None,
        parent: Operand | None = None,
    ) -> tuple[Operand, Operand]:
        """The estimate, for the level's children, and the encoded value."""
        prior = self.prior(context)
        estimate = self.estimate(level, prior if parent is None else parent, context)
        value = self.report(estimate, prior, context)
        if unseen is not None and self.uses_labels:
            value = context.ops.where(level.weight > 0, value, unseen)
        return estimate, value


class Mean(Statistic):
    may_build_on_mean = True

    def builds_on_mean(self, shrinkage: Shrinkage) -> bool:
        return True

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.mean

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate + context.offset if context.offset else estimate


class LogOdds(Statistic):
    may_build_on_mean = True
    needs_classes = True

    def builds_on_mean(self, shrinkage: Shrinkage) -> bool:
        return bool(shrinkage.centres)

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        rate = context.mean if context.shrinkage.centres else smoothed_mean(level, prior, context)
        stand_in = blend(rate * level.weight, level.weight, prior, 1.0, context.ops)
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


class Variance(Statistic):
    @property
    def is_about_spread(self) -> bool:
        return True

    def prior(self, context: Context) -> Operand:
        if spread := context.shrinkage.spread:
            return spread.variance
        return context.overall.scatter(context.ops) / context.overall.weight

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops = context.ops
        if spread := context.shrinkage.spread:
            # A parent's variance holds the differences between its children.
            return ops.where(level.weight > 0, _within_variance(level, spread, ops), prior)
        return context.blend(level.scatter(ops), level, prior)


class StandardDeviation(Variance):
    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        return estimate**0.5


def _within_variance(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    freedom = _freedom(level, spread, ops)
    return blend(level.scatter(ops), freedom, spread.variance, spread.alpha, ops)


def _freedom(level: Evidence, spread: Spread, ops: Arithmetic) -> Operand:
    """The weight that speaks of spread: one observation alone shows none."""
    return ops.where(level.weight > spread.unit, level.weight - spread.unit, 0.0)


@dataclass(frozen=True)
class Quantile(Statistic):
    share: float

    may_build_on_mean = True

    @property
    def quantile(self) -> float:
        return self.share

    @property
    def is_about_spread(self) -> bool:
        return self.share != 0.5

    def builds_on_mean(self, shrinkage: Shrinkage) -> bool:
        return self.is_about_spread and shrinkage.spread is not None

    def prior(self, context: Context) -> Operand:
        shrinkage = context.shrinkage
        if self.is_about_spread and (spread := shrinkage.spread):
            return self._around(context.prior_mean, spread.variance, spread, context)
        return shrinkage.centres.get(self.name, context.overall.order[self.name])

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        ops, spread = context.ops, context.shrinkage.spread
        own = level.order[self.name]
        if spread is None or not self.is_about_spread:
            return context.blend((own + self._drift(context)) * level.weight, level, prior)
        # No wider than is typical, or one outlier would drag its level's low quantiles down.
        variance = ops.clip(_within_variance(level, spread, ops), 0.0, spread.variance)
        typical = self._around(context.mean, variance, spread, context)
        freedom = _freedom(level, spread, ops)
        shrunk = blend(own * freedom, freedom, typical, spread.alpha, ops)
        return ops.where(level.weight > 0, shrunk, prior)

    def _around(
        self, mean: Operand, variance: Operand, spread: Spread, context: Context
    ) -> Operand:
        return mean + context.offset + spread.scores[self.name] * variance**0.5

    def _drift(self, context: Context) -> Operand:
        """How far the visible median lies below the centre, up to twice as far as the mean does.

        Among few distinct labels, a median jumps although the labels hardly moved.
        """
        centres, where = context.shrinkage.centres, context.ops.where
        if not centres:
            return 0.0
        own = centres[self.name] - context.overall.order[self.name]
        most = 2 * ((context.prior_mean - context.visible_mean) ** 2) ** 0.5
        return where(own > most, most, where(own + most < 0, -1.0 * most, own))


class Extreme(Quantile):
    may_build_on_mean = False

    @property
    def is_about_spread(self) -> bool:
        return False

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        return context.ops.where(level.weight > 0, level.order[self.name], prior)

    def prior(self, context: Context) -> Operand:
        return context.overall.order[self.name]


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


MEAN = _NAMED["mean"]
