"""``smooth="auto"``: the variance ratio of a one-way random-effects model.

A label is ``mean + level effect + noise``, and alpha is the variance of the noise over that of the
effects. With ``h = n * alpha / (n + alpha)`` for a level of weight ``n`` and mean ``d``, minus
twice the restricted log likelihood (Patterson and Thompson, 1971) is, up to a constant,

    (N - 1) * log(within + sum(h * (d - mean)**2)) + sum(log(1 + n / alpha)) + log(sum(h))

It depends on a level only through ``n``, ``d`` and ``d**2``, so levels of one size are pooled.
"""

from dataclasses import dataclass

import numpy as np

from meanfold.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.evidence import Evidence

# Alpha is sought from 1e-6 to 1e6 rows: first over this grid, then within one step of it.
_GRID = np.linspace(np.log(1e-6), np.log(1e6), 41)
_ZOOM = np.linspace(0, _GRID[1] - _GRID[0], 25)
_POOLS_PER_LOG = 64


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


def observation_weight(overall: Evidence, whole_weights: bool) -> float:
    """Whole weights are repeated rows. Others are precisions, and a row is one observation."""
    return 1.0 if whole_weights else float(overall.weight.sum() / overall.row_count.sum())


def size_pool(weight: Operand, unit: float, ops: Arithmetic) -> Operand:
    """A number whose floor is the pool of a level. Sizes in one pool differ by under 1.6%."""
    return ops.log(weight / unit) * _POOLS_PER_LOG + 0.5


def deviation_from_parent(level: Evidence, parent: Evidence) -> Operand:
    """How far a level's mean is from its parent's, for a level that has siblings.

    The parent's mean contains the level's own rows, which the divisor makes up for.
    """
    gap = level.total / level.weight - parent.total / parent.weight
    return gap / (1 - level.weight / parent.weight) ** 0.5


def pool_levels(
    evidence: Evidence, unit: float, whole_weights: bool, parent: Evidence | None = None
) -> SizePools:
    """Pool a table in memory. ``parent`` holds the evidence of each level's parent."""
    usable = evidence.weight > 0
    if parent is not None:
        usable &= evidence.weight < parent.weight * (1 - 1e-9)
    if not usable.all():
        chosen = np.flatnonzero(usable)
        evidence, parent = evidence.take(chosen), parent and parent.take(chosen)
    weight = evidence.weight
    means = evidence.total / weight
    deviations = means if parent is None else deviation_from_parent(evidence, parent)
    pools = np.floor(size_pool(weight, unit, ARRAYS)).astype(np.intp)
    pools -= pools.min(initial=0)
    levels = np.bincount(pools)
    used = levels.nonzero()[0]
    observations = weight if whole_weights else evidence.row_count
    return SizePools(
        levels=levels[used].astype(float),
        weight=np.bincount(pools, weight)[used].astype(float),
        deviation=np.array([np.bincount(pools, each)[used] for each in deviations]),
        squared=np.array([np.bincount(pools, each * each)[used] for each in deviations]),
        within=(evidence.sum_of_squares - evidence.total * means).sum(axis=1),
        freedom=float(observations.sum()) - len(weight),
        unit=unit,
    )


def estimate_alpha(pools: SizePools, columns: slice) -> float:
    """The one alpha that suits the given target columns best."""
    strongest = float(np.exp(_GRID[-1])) * pools.unit
    if pools.levels.sum() < 2 or pools.freedom <= 0:
        return strongest
    slope = _Slope(pools, columns)
    if slope.is_flat:
        return strongest
    # Integrating the slope finds the lowest of several minima; its root then places that one
    # as a smooth function of the evidence, so that engines and chunked fits agree closely.
    coarse = slope(_GRID)
    height = np.concatenate([[0.0], np.cumsum(coarse[1:] + coarse[:-1])])
    best = int(height.argmin())
    step = best if coarse[best] < 0 else best - 1
    if not 0 <= step < len(_GRID) - 1:
        return float(np.exp(_GRID[best])) * pools.unit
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
