"""Smoothing: how far a level's own evidence is trusted against its prior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from meanfold.data.arithmetic import Arithmetic, Operand
from meanfold.data.registry import Saveable
from meanfold.errors import MeanfoldError

NO_EFFECT = math.inf
"""The alpha of a key that has no detectable effect: every level gets exactly its prior."""

LARGEST_ALPHA = 1e6
"""In observations. A key that reaches it has no detectable effect."""

_LARGEST_EXPONENT = 300.0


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
            raise MeanfoldError(f"{self} needs a finite midpoint and a width above 0.")


Smoothing: TypeAlias = float | Sigmoid


@dataclass(frozen=True)
class Spread:
    """How labels typically vary within the levels of a key."""

    alpha: float
    variance: float
    unit: float
    """The weight of one observation, which a level spends on its own mean."""
    scores: Mapping[str, float]
    """How many deviations from its level's mean each quantile typically lies."""
    share: float = 1.0
    """Of the variance of all labels, how much is typical within a level."""


@dataclass(frozen=True)
class Shrinkage:
    """How the levels of one key are smoothed for one target column.

    With only ``smoothing`` the formulas are the textbook's. ``"auto"`` adds the rest: constants of
    the training rows, which stand in for a prior that would move from fold to fold.
    """

    smoothing: Smoothing
    centres: Mapping[str, float] = field(default_factory=dict)
    """The training mean, and each quantile that is asked for."""
    spread: Spread | None = None
    within: float | None = None
    """The variance within levels, less any drift. None if alpha is given or levels are tiny."""


def blend(
    amount: Operand, weight: Operand, prior: Operand, smoothing: Smoothing, ops: Arithmetic
) -> Operand:
    """``w * amount / weight + (1 - w) * prior`` for the trust ``w``, which is 0 without weight.

    Any trust can be written as ``weight / (weight + alpha)``, so one form serves every rule.
    """
    if smoothing == NO_EFFECT:
        return prior + 0.0 * weight
    alpha: Operand = smoothing
    if isinstance(smoothing, Sigmoid):
        exponent = (smoothing.midpoint - weight) / smoothing.width
        odds = ops.exp(ops.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        alpha = ops.where(weight > 0, weight * odds, 1.0)
    elif smoothing == 0:
        alpha = ops.where(weight > 0, 0.0, 1.0)
    return (amount + alpha * prior) / (weight + alpha)
