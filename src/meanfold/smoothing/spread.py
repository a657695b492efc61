"""What is typical within a key's levels, for ``var``, ``std`` and quantiles under ``"auto"``.

Variances are taken to vary between levels as in Smyth (2004), "Linear models and empirical Bayes
methods for assessing differential expression in microarray experiments": the more their logarithms
differ beyond chance, the less a level is pulled toward the others.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from meanfold.data.arithmetic import Floats
from meanfold.smoothing.blend import Spread
from meanfold.smoothing.pooling import LevelTable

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
