"""Smoothing: how far a level's own evidence is trusted against its prior."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from meanfold.arithmetic import Arithmetic, Operand

SPREAD_ALPHA = 5.0
"""Under ``"auto"``, the alpha of statistics about spread: the estimated one is about means."""

_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Sigmoid:
    """Trust a level of weight ``n`` by ``1 / (1 + exp(-(n - midpoint) / width))``.

    This is the rule of Micci-Barreca (2001). category_encoders calls the two numbers
    ``min_samples_leaf`` and ``smoothing``.

    Parameters
    ----------
    midpoint : float, default=20
        The weight at which a level and its prior count equally.
    width : float, default=10
        How gradually trust grows around the midpoint.

    Examples
    --------
    >>> import meanfold as mf
    >>> encoder = mf.TargetEncoder(smooth=mf.Sigmoid(2, 1))
    >>> encoder.fit([["a"], ["a"], ["b"], ["b"]], [1, 1, 0, 0]).transform([["a"]])
    array([[0.75]])
    """

    midpoint: float = 20.0
    width: float = 10.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.midpoint) and 0 < self.width < math.inf):
            raise ValueError(f"{self} needs a finite midpoint and a width above 0.")


Smoothing: TypeAlias = float | Sigmoid


def blend(
    amount: Operand, weight: Operand, prior: Operand, smoothing: Smoothing, ops: Arithmetic
) -> Operand:
    """``w * amount / weight + (1 - w) * prior`` for the trust ``w``, which is 0 without weight.

    Any trust can be written as ``weight / (weight + alpha)``, so one form serves every rule.
    """
    alpha: Operand = smoothing
    if isinstance(smoothing, Sigmoid):
        exponent = (smoothing.midpoint - weight) / smoothing.width
        odds = ops.exp(ops.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        alpha = ops.where(weight > 0, weight * odds, 1.0)
    elif smoothing == 0:
        alpha = ops.where(weight > 0, 0.0, 1.0)
    return (amount + alpha * prior) / (weight + alpha)
