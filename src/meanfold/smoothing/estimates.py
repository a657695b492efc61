"""``smooth="auto"``: the variance ratio of a one-way random-effects model.

A label is ``mean + level effect + noise``, and alpha is the variance of the noise over that of the
effects. With ``h = n * alpha / (n + alpha)`` for a level of weight ``n`` and mean ``d``, minus
twice the restricted log likelihood (Patterson and Thompson, 1971) is, up to a constant,

    (N - 1) * log(within + sum(h * (d - mean)**2)) + sum(log(1 + n / alpha)) + log(sum(h))

It depends on a level only through ``n``, ``d`` and ``d**2``, so levels of one size are pooled.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.data.threads import shared_map
from meanfold.evidence.sums import Evidence
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT, Spread
from meanfold.smoothing.wander import Pairs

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


_POOLS_PER_LOG = 64

Sums: TypeAlias = Mapping[str, Operand]


@dataclass(frozen=True)
class LevelTable:
    """The levels that have weight, as arrays or as the columns of a table in an engine."""

    ops: Arithmetic
    columns: Sequence[Evidence]
    """By target column."""
    parents: Sequence[Evidence] | None
    """In a hierarchy, the same for the level above each."""
    add_up: Callable[[Operand, Sums], dict[str, Floats]]
    """Sums by the floor of a number, in its order, with the number of levels under ``levels``."""
    pairs: Pairs | None = None
    """Where the levels have a history."""

    @classmethod
    def of(cls, evidence: Evidence, parents: Evidence | None = None) -> "LevelTable":
        """For a table in memory."""
        if not (usable := evidence.weight > 0).all():
            chosen = np.flatnonzero(usable)
            evidence, parents = evidence.take(chosen), parents and parents.take(chosen)
        columns = range(len(evidence.total))
        above = parents and [parents.column(column) for column in columns]
        return cls(ARRAYS, [evidence.column(column) for column in columns], above or None, _add_up)

    def pooled(self, size: Operand, sums: Sums) -> dict[str, Floats]:
        """Sums over the levels of each size. Sizes in one pool differ by under 1.6%."""
        return self.add_up(self.ops.log(size) * _POOLS_PER_LOG + 0.5, sums)


def _add_up(number: Floats, sums: Sums) -> dict[str, Floats]:
    pools = np.floor(number).astype(np.intp)
    pools -= pools.min(initial=0)
    levels = np.bincount(pools)
    used = levels.nonzero()[0]
    found = shared_map(
        lambda terms: np.bincount(pools, terms)[used].astype(float), [*sums.values()]
    )
    return {"levels": levels[used].astype(float), **dict(zip(sums, found, strict=True))}


_MOST_ALPHA = 5.0
"""In observations. Levels whose labels are all equal have no logarithm, yet must tell."""
_ALPHAS = np.geomspace(1e4, 0.01, 1000)


def estimate_spread(
    table: LevelTable,
    column: int,
    quantiles: Mapping[str, float],
    *,
    offset: float,
    unit: float,
    repeats: bool,
) -> Spread | None:
    """None if no level has two observations. ``repeats`` says that weights count those."""
    ops, level = table.ops, table.columns[column]
    size = level.weight if repeats else level.row_count
    mean, scatter = level.total / level.weight, level.scatter(ops)
    freedom = level.weight * (1 - 1 / size)
    variance = ops.ratio(scatter, freedom)
    varies = (size > 1) & (variance > 1e-24 * mean * mean)  # by more than rounding
    counted, variance = ops.where(varies, 1.0, 0.0), ops.where(varies, variance, 1.0)
    logarithm = ops.log(variance)
    sums = {"size": size, "freedom": freedom, "scatter": scatter * counted, "varied": counted}
    sums |= {"log": logarithm, "log_squared": logarithm * logarithm, "told": freedom * counted}
    for name in quantiles:
        sums[name] = freedom * counted * (level.summaries[name] - offset - mean) / variance**0.5
    pools = table.pooled(size, sums)
    if not pools["freedom"].sum():
        return None
    alpha, typical = _fit_logarithms(pools)
    pooled = float(pools["scatter"].sum() / pools["freedom"].sum())
    told, sizes = pools["told"].sum() or 1, np.maximum(pools["size"] / pools["levels"], 2)
    scores = {
        name: float(pools[name] @ _widening(share, sizes) / told)
        for name, share in quantiles.items()
    }
    return Spread(alpha * unit, min(typical, pooled), unit, scores)


def _fit_logarithms(pools: dict[str, Floats]) -> tuple[float, float]:
    """The alpha, in observations, and the typical variance."""
    used = {name: sums[pools["varied"] > 0] for name, sums in pools.items()}
    varied, count = used["varied"], used["varied"].sum()
    if count < 2:
        return _MOST_ALPHA, np.inf
    half = (used["size"] / used["levels"] - 1) / 2
    bias = special.digamma(half) - np.log(half)
    mean = (used["log"].sum() - bias @ varied) / count
    squares = used["log_squared"].sum() - 2 * bias @ used["log"] + bias**2 @ varied
    by_chance = special.polygamma(1, half) @ varied / count
    excess = (squares - count * mean**2) / (count - 1) - by_chance
    alpha = float(np.interp(excess, special.polygamma(1, _ALPHAS / 2), _ALPHAS))
    typical = np.exp(mean + special.digamma(alpha / 2) - np.log(alpha / 2))
    return min(alpha, _MOST_ALPHA), float(typical)


def _widening(share: float, sizes: Floats) -> Floats:
    """How much further out a quantile lies than that of so few normal labels (Blom, 1958)."""
    expected = special.ndtri((share * (sizes - 1) + 0.625) / (sizes + 0.25))
    return np.asarray(special.ndtri(share) / expected * (1 - 1 / (4 * sizes - 3)))
