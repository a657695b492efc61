"""What every statistic has in common. Its formulas serve arrays and lazy expressions alike."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Operand
from meanfold.data.registry import Saveable
from meanfold.evidence.sorted_labels import Runs
from meanfold.evidence.sums import Combines, Evidence
from meanfold.smoothing.blend import Shrinkage, blend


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
class Statistic(Saveable):
    """What is made of the evidence that a row may see. An instance can stand in ``stats``.

    A subclass defines `estimate`, and perhaps `prior` and `report`: three steps, so that a
    hierarchy can chain the middle one. Written with operators and ``context.ops``, they run on
    every engine.

    Examples
    --------
    >>> import meanfold as mf
    >>> from meanfold.extend import Statistic
    >>> class Lift(Statistic):
    ...     builds_on_mean = True
    ...     def estimate(self, level, prior, context):
    ...         return context.mean
    ...     def report(self, estimate, prior, context):
    ...         return estimate / prior
    >>> encoder = mf.TargetEncoder(stats=Lift("lift"), smooth=0).fit([["a"], ["b"]], [1, 0])
    >>> encoder.transform([["a"]])
    array([[2.]])
    """

    name: str

    combines: ClassVar[Combines] = "subtracts"
    """It subtracts if it is made of sums. Any other needs `summarise`."""
    uses_labels: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    builds_on_mean: ClassVar[bool] = False
    """Whether it reads `Context.mean`."""
    is_total: ClassVar[bool] = False
    """Whether it grows with the number of rows, and so is 0, not the prior, without evidence."""
    is_about_spread: ClassVar[bool] = False
    """Whether it reads `Evidence.scatter` or `Shrinkage.spread`."""
    has_centre: ClassVar[bool] = False
    """Whether ``"auto"`` keeps its summary of all training rows in `Shrinkage.centres`."""

    def summarise(self, runs: Runs) -> Floats:
        """For each level, the entry of `Evidence.summaries` under this statistic's name."""
        raise NotImplementedError

    def combine(self) -> np.ufunc:
        """If it adds, the function that joins two summaries and skips NaN."""
        raise NotImplementedError

    def prior(self, context: Context) -> Operand:
        """The estimate for a level without evidence."""
        return context.prior_mean

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        """The estimate for a level, given the prior or the estimate for its parent."""
        raise NotImplementedError(f"{type(self).__name__} needs an estimate method.")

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
