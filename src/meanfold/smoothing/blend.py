"""The formula that smooths a level toward its prior, and the settings that it takes.

`blend` is the formula. Its strength is an alpha or a `Sigmoid`. A fit keeps that strength, and
whatever else ``smooth="auto"`` has estimated, in a `Shrinkage` for each key and target column.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.data.registry import Saveable
from meanfold.errors import ParameterError

NO_EFFECT = math.inf
"""The alpha of a key that has no detectable effect: every level gets exactly its prior."""

LARGEST_ALPHA = 1e6
"""The largest alpha that is estimated, in observations. A key that reaches it has no effect."""

_LARGEST_EXPONENT = 300.0
"""The limit of a sigmoid's exponent, which keeps its product with any weight finite."""


@dataclass(frozen=True)
class Sigmoid(Saveable):
    """A value for ``smooth`` under which trust in a level grows along an S-shaped curve.

    A level of weight ``n`` is trusted by ``1 / (1 + exp(-(n - midpoint) / width))``, as in
    Micci-Barreca (2001).

    Parameters
    ----------
    midpoint : float, default=20.0
        The weight at which a level and its prior count equally (``min_samples_leaf`` in
        category_encoders).
    width : float, default=10.0
        How gradually trust grows around the midpoint (``smoothing`` in category_encoders).

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Oslo", "Rome", "Rome"], "sold": [1, 1, 0, 0]})
    >>> mf.TargetEncoder(smooth=mf.Sigmoid(2, 1)).fit(train, "sold").transform_one({"city": "Oslo"})
    {'city': 0.75}
    """

    midpoint: float = 20.0
    width: float = 10.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.midpoint) and 0 < self.width < math.inf):
            raise ParameterError(
                "{sigmoid} needs a finite midpoint and a width above 0.",
                "Correct them.",
                parameter="smooth",
                sigmoid=repr(self),
            )


Smoothing: TypeAlias = float | Sigmoid
"""The strength of smoothing: an alpha, which is the weight of the prior, or a curve."""


@dataclass(frozen=True)
class Spread:
    """How labels typically vary within the levels of a key."""

    alpha: float
    """The weight that the typical variance has against a level's variance."""
    variance: float
    """The variance that is typical within a level."""
    unit: float
    """The weight of one observation, which a level spends on its own mean."""
    scores: Mapping[str, float]
    """How many standard deviations above its level's mean each quantile typically lies, by name."""
    share: float = 1.0
    """The typical variance as a share of the variance of all labels."""


@dataclass(frozen=True)
class Shrinkage:
    """How the levels of one key are smoothed for one target column.

    With only ``smoothing`` the formulas are the textbook's. ``"auto"`` adds the rest: constants of
    the training rows, which stand in for a prior that would move from fold to fold.
    """

    smoothing: Smoothing
    centres: Mapping[str, float] = field(default_factory=dict)
    """The mean and the quantiles of all training rows, by name. It is empty if alpha is given."""
    spread: Spread | None = None
    """What is typical within levels. Only a key with a statistic about spread has it."""
    within: float | None = None
    """The variance within levels, less any effect that wanders in time, which sizes the blur of
    `Past`. It is None if alpha is given or the levels are tiny. Files hold it under any scheme."""
    kept: Mapping[str, float] = field(default_factory=dict)
    """The statistics that a refresh has left as they were fitted, each with what an unseen level
    gets. See `meanfold.refresh.kept`."""


def blend(
    amount: Operand, weight: Operand, prior: Operand, smoothing: Smoothing, ops: Arithmetic
) -> Operand:
    """Return ``trust * amount / weight + (1 - trust) * prior``. Without weight, the trust is 0.

    Any trust can be written as ``weight / (weight + alpha)``, so one form serves every rule.
    """
    if smoothing == NO_EFFECT:
        return prior + 0.0 * weight  # The result has an entry for each level.
    alpha: Operand = smoothing
    # Where there is no weight, any alpha above 0 gives the prior and avoids 0 / 0.
    if isinstance(smoothing, Sigmoid):
        exponent = (smoothing.midpoint - weight) / smoothing.width
        odds = ops.exp(ops.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        alpha = ops.where(weight > 0, weight * odds, 1.0)
    elif smoothing == 0:
        alpha = ops.where(weight > 0, 0.0, 1.0)
    return (amount + alpha * prior) / (weight + alpha)
