"""The base class of all statistics, and the `Context` that their formulas are given.

A formula uses only operators and ``context.ops``, so the same lines run on NumPy arrays and on the
expressions of a lazy engine. `meanfold.state.evaluation` makes the context and calls the formulas.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Operand
from meanfold.data.registry import Saveable
from meanfold.errors import UnsupportedError
from meanfold.evidence.sorted_labels import Runs
from meanfold.evidence.sums import Combines, Evidence
from meanfold.smoothing.blend import Shrinkage, blend


@dataclass(frozen=True, slots=True)
class Context:
    """What a `Statistic` is given besides the evidence of a level. meanfold makes it for you."""

    ops: Arithmetic
    """The functions ``where``, ``clip``, ``log``, ``exp`` and ``ratio``, for any engine."""
    shrinkage: Shrinkage
    """How the key is smoothed for this column of the target."""
    overall: Evidence
    """The `Evidence` of all rows that may be seen, of which there is at least one."""
    offset: float = 0.0
    """What was taken off the target before summing, so that large amounts keep their digits."""
    scale: Operand = 1.0
    """The factor that puts a training row's totals on the scale of a new row's: the weight of all
    rows over that of the visible ones, or 1 if the scheme does not rescale."""
    mean: Operand = None
    """The level's smoothed mean, less ``offset``, if the statistic sets ``builds_on_mean``."""
    is_from_centre: bool = False
    """Whether the level's labels are recent ones, which ``"auto"`` measures from the centre."""

    @property
    def visible_mean(self) -> Operand:
        """The mean, less ``offset``, of all labels that may be seen."""
        return self.overall.total / self.overall.weight

    @property
    def prior_mean(self) -> Operand:
        """The mean, less ``offset``, toward which levels are pulled."""
        centres = self.shrinkage.centres
        return centres["mean"] - self.offset if centres else self.visible_mean

    def blend(self, amount: Operand, level: Evidence, prior: Operand) -> Operand:
        """Return ``amount`` over the weight of a ``level``, smoothed toward ``prior``."""
        return blend(amount, level.weight, prior, self.shrinkage.smoothing, self.ops)


def smoothed_mean(level: Evidence, parent: Operand | None, context: Context) -> Operand:
    """Return a level's mean, smoothed toward the estimate of its ``parent`` or else the prior.

    Under ``"auto"``, the visible labels are first moved so that their mean is the centre. Recent
    labels are not moved, as the mean of all history says nothing of where they should lie.
    """
    prior = context.prior_mean
    total = level.total
    if context.shrinkage.centres and not context.is_from_centre:
        total = total + level.weight * (prior - context.visible_mean)
    return context.blend(total, level, prior if parent is None else parent)


@dataclass(frozen=True)
class Statistic(Saveable):
    """The base of your own statistics. An instance can stand in ``stats``.

    A subclass defines ``estimate``, and perhaps ``prior`` and ``report``: three steps, so that a
    hierarchy can chain the middle one. Write them with operators and ``context.ops``, and they run
    on every engine.

    Parameters
    ----------
    name : str
        What the statistic is called in the names of the outputs.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> from meanfold.extend import Statistic
    >>> class Lift(Statistic):
    ...     needs_classes = builds_on_mean = True
    ...     def estimate(self, level, prior, context):
    ...         return context.mean
    ...     def report(self, estimate, prior, context):
    ...         return estimate / prior
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "sold": [1, 0]})
    >>> encoder = mf.TargetEncoder(stats=[Lift("lift")], smooth=0).fit(train, "sold")
    >>> encoder.transform_one({"city": "Oslo"})
    {'city_lift': 2.0}
    """

    name: str

    combines: ClassVar[Combines] = "subtracts"
    """How its evidence combines. A statistic that is not made of sums must define `summarise`."""
    uses_labels: ClassVar[bool] = True
    """Whether it depends on the target. A count does not, and so has one output for any target."""
    needs_classes: ClassVar[bool] = False
    """Whether it is refused for a continuous target."""
    builds_on_mean: ClassVar[bool] = False
    """Whether it reads `Context.mean`, which is otherwise not computed."""
    is_total: ClassVar[bool] = False
    """Whether it grows with the number of rows, and so is 0, not the prior, without evidence."""
    is_about_spread: ClassVar[bool] = False
    """Whether it reads `Evidence.scatter` or `Shrinkage.spread`."""
    has_centre: ClassVar[bool] = False
    """Whether ``"auto"`` keeps its summary of all training rows in `Shrinkage.centres`."""

    def summarise(self, runs: Runs) -> Floats:
        """Return, for each level, what `Evidence.summaries` holds under this statistic's name."""
        raise NotImplementedError

    def combine(self) -> np.ufunc:
        """Return the function that joins two summaries and skips NaN, if the statistic "adds"."""
        raise NotImplementedError

    def prior(self, context: Context) -> Operand:
        """Return the estimate for a level without evidence, from the `Context` in ``context``."""
        return context.prior_mean

    def estimate(self, level: Evidence, prior: Operand, context: Context) -> Operand:
        """Return the estimate for a level.

        Parameters
        ----------
        level : Evidence
            The sums of the level's labels that the row may see.
        prior : number, array or expression
            What ``prior`` returned or, in a `Hierarchy`, the estimate for the level's parent.
        context : Context
            What else a formula may need.
        """
        raise UnsupportedError(
            "{name} needs an estimate method.",
            "Define it in your class.",
            parameter="stats",
            name=type(self).__name__,
        )

    def report(self, estimate: Operand, prior: Operand, context: Context) -> Operand:
        """Return the output for an ``estimate``, given the overall ``prior`` and a ``context``.

        By default it is the estimate itself. For an amount, add ``context.offset`` back here.
        """
        return estimate

    def evaluate(
        self,
        level: Evidence,
        context: Context,
        unseen: float | None = None,
        parent: Operand | None = None,
    ) -> tuple[Operand, Operand]:
        """Run the three steps, and return the estimate and the encoded value.

        A level without evidence is encoded as ``unseen``, if that is a number. In a hierarchy,
        ``parent`` is the estimate for the level above.
        """
        prior = self.prior(context)
        estimate = self.estimate(level, prior if parent is None else parent, context)
        value = self.report(estimate, prior, context)
        if unseen is not None and self.uses_labels:
            value = context.ops.where(level.weight > 0, value, unseen)
        return estimate, value
