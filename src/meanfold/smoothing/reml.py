"""``smooth="auto"``: the variance ratio of a one-way random-effects model.

A label is ``mean + level effect + noise``, and alpha is the variance of the noise over that of the
effects. With ``h = n * alpha / (n + alpha)`` for a level of weight ``n`` and mean ``d``, minus
twice the restricted log likelihood (Patterson and Thompson, 1971) is, up to a constant,

    (N - 1) * log(within + sum(h * (d - mean)**2)) + sum(log(1 + n / alpha)) + log(sum(h))

It depends on a level only through ``n``, ``d`` and ``d**2``, so levels of one size are pooled.
"""

from dataclasses import dataclass

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.smoothing.blend import NO_EFFECT

LARGEST_ALPHA = 1e6
"""In observations. A key that reaches it has no detectable effect."""

# Alpha is sought first over this grid, then within one step of it.
_GRID = np.linspace(-np.log(LARGEST_ALPHA), np.log(LARGEST_ALPHA), 41)
_ZOOM = np.linspace(0, _GRID[1] - _GRID[0], 25)


@dataclass(frozen=True)
class SizePools:
    """A key's evidence, pooled over levels of (nearly) one size. Only levels with weight count."""

    levels: Floats
    """The number of levels in each pool; no pool is empty."""
    weight: Floats
    """Their summed weight."""
    deviation: Floats
    """The sum of their deviations, by target column and pool."""
    squared: Floats
    """The sum of their squared deviations."""
    within: Floats
    """The sum of squares within all levels, by target column."""
    freedom: float
    """The number of observations less the number of levels."""
    unit: float
    """The weight of one observation."""

    def variance_within(self, columns: slice) -> float | None:
        """The variance of one observation about its level's mean, summed over target columns.

        It is None where levels have under two rows on average, as a few repeated ids would decide.
        """
        if self.freedom < max(self.levels.sum(), 1):
            return None
        return max(float(self.within[columns].sum()), 0.0) / self.freedom / self.unit


def estimate_alpha(pools: SizePools, columns: slice) -> float:
    """The one alpha that suits the given target columns best."""
    if pools.levels.sum() < 2 or pools.freedom <= 0:
        return NO_EFFECT
    slope = _Slope(pools, columns)
    if slope.is_flat:
        return NO_EFFECT
    # Integrating the slope finds the lowest of several minima; its root then places that one
    # as a smooth function of the evidence, so that engines and chunked fits agree closely.
    coarse = slope(_GRID)
    height = np.concatenate([[0.0], np.cumsum(coarse[1:] + coarse[:-1])])
    best = int(height.argmin())
    step = best if coarse[best] < 0 else best - 1
    if not 0 <= step < len(_GRID) - 1:
        return NO_EFFECT if best else pools.unit / LARGEST_ALPHA
    points = _GRID[step] + _ZOOM
    root = np.interp(0.0, np.maximum.accumulate(slope(points)), points)
    return float(np.exp(root)) * pools.unit


class _Slope:
    """The derivative, by log alpha, of the penalised criterion."""

    def __init__(self, pools: SizePools, columns: slice) -> None:
        self.levels = pools.levels
        self.size = pools.weight / (pools.levels * pools.unit)
        deviation, squared = pools.deviation[columns], pools.squared[columns]
        within = np.maximum(pools.within[columns], 0) / pools.unit
        raw = within + squared @ self.size
        spread = raw - (deviation @ self.size) ** 2 / (self.levels @ self.size)
        varies = spread > 1e-12 * raw
        self.is_flat = not varies.any()
        self.deviation, self.squared = deviation[varies].T, squared[varies].T
        self.within = within[varies] + 1e-15 * raw[varies]
        count = float(self.levels.sum())
        self.observations = pools.freedom + count
        # The penalty is `strength * log(1 + 1 / alpha)`. Among unique ids it outweighs a handful
        # of duplicated rows; it fades as levels gain rows.
        self.strength = (2 + np.log(count)) * count / self.observations

    def __call__(self, log_alpha: Floats) -> Floats:
        alpha = np.exp(log_alpha)[:, None]
        trust = self.size / (self.size + alpha)
        precision = trust * alpha
        growth = precision * trust  # of the precision, by log alpha
        total, total_growth = (precision @ self.levels)[:, None], (growth @ self.levels)[:, None]
        mean = precision @ self.deviation / total
        residual = self.within + precision @ self.squared - mean * mean * total
        change = growth @ self.squared - 2 * mean * (growth @ self.deviation)
        change += mean * mean * total_growth
        fit = (self.observations - 1) * (change / residual).sum(axis=1) / residual.shape[1]
        rest = total_growth / total - self.strength / (1 + alpha)
        return np.asarray(fit - trust @ self.levels + rest[:, 0])
