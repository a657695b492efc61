"""What is typical within a key's levels, for ``var``, ``std`` and quantiles under ``"auto"``.

Variances are taken to vary between levels as in Smyth (2004), "Linear models and empirical Bayes
methods for assessing differential expression in microarray experiments": the more their logarithms
differ beyond chance, the less a level is pulled toward the others.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from meanfold.data.arithmetic import ARRAYS, Floats
from meanfold.evidence.sums import Totals
from meanfold.smoothing.blend import Spread
from meanfold.smoothing.estimates import LevelTable, Sums

_LARGEST_SPREAD_ALPHA = 5.0
"""The limit of `Spread.alpha`, in observations. Levels whose labels are all equal have no logarithm
of their variance, so the estimate misses them, yet their variance of 0 must show."""

_ALPHAS = np.geomspace(1e4, 0.01, 1000)
"""The grid on which the trigamma function is inverted. That function rises along it."""

_ROUNDING = 1e-24
"""A variance below this share of the squared mean is what rounding leaves of equal labels."""


def estimate_spread(
    levels: LevelTable, totals: Totals, column: int, quantiles: Mapping[str, float], offset: float
) -> Spread:
    """Return how one target column typically varies within the levels.

    ``quantiles`` has the share of each quantile that needs a score, by its name. ``offset`` is what
    was taken off the column before it was summed.
    """
    spread = _spread_within(levels, totals, column, quantiles, offset)
    if spread is None:  # No level has two observations, as with unique ids, so all rows stand in.
        spread = _spread_within(LevelTable.of(totals.evidence), totals, column, quantiles, offset)
    if spread is None:
        return Spread(totals.unit, 0.0, totals.unit, dict.fromkeys(quantiles, 0.0))
    overall = float(totals.evidence.scatter(ARRAYS)[column, 0] / totals.evidence.weight[0])
    return replace(spread, share=min(spread.variance / (overall or 1), 1.0))


def _spread_within(
    levels: LevelTable, totals: Totals, column: int, quantiles: Mapping[str, float], offset: float
) -> Spread | None:
    """Return the spread without its ``share``, or None if no level has two observations."""
    terms = _terms(levels, totals, column, quantiles, offset)
    groups = levels.by_size(terms["size"], terms)
    if not groups["freedom"].sum():
        return None
    alpha, typical_variance = _fit_logarithms(groups)
    mean_variance = float(groups["scatter"].sum() / groups["freedom"].sum())
    varied_freedom = groups["varied_freedom"].sum() or 1
    sizes = np.maximum(groups["size"] / groups["levels"], 2)
    scores = {
        name: float(groups[name] @ _widening(share, sizes) / varied_freedom)
        for name, share in quantiles.items()
    }
    return Spread(alpha * totals.unit, min(typical_variance, mean_variance), totals.unit, scores)


def _terms(
    levels: LevelTable, totals: Totals, column: int, quantiles: Mapping[str, float], offset: float
) -> Sums:
    """Return what each level adds to the sums that the estimate needs."""
    ops, level = levels.ops, levels.columns[column]
    size = level.weight if totals.repeats else level.row_count
    mean = level.total / level.weight
    scatter = level.scatter(ops)
    freedom = level.weight * (1 - 1 / size)
    variance = ops.ratio(scatter, freedom)
    varies = (size > 1) & (variance > _ROUNDING * mean * mean)
    varied = ops.where(varies, 1.0, 0.0)
    variance = ops.where(varies, variance, 1.0)  # The logarithm of 1 adds nothing.
    logarithm = ops.log(variance)
    terms = {
        "size": size,
        "freedom": freedom,
        "scatter": scatter * varied,
        "varied": varied,
        "log": logarithm,
        "log_squared": logarithm * logarithm,
        "varied_freedom": freedom * varied,
    }
    for name in quantiles:
        above_mean = level.summaries[name] - offset - mean
        terms[name] = freedom * varied * above_mean / variance**0.5
    return terms


def _fit_logarithms(groups: Mapping[str, Floats]) -> tuple[float, float]:
    """Return the alpha, in observations, and the typical variance, by the method of moments."""
    used = {name: sums[groups["varied"] > 0] for name, sums in groups.items()}
    varied = used["varied"]
    n_levels = varied.sum()
    if n_levels < 2:
        return _LARGEST_SPREAD_ALPHA, np.inf
    half_freedom = (used["size"] / used["levels"] - 1) / 2
    # The logarithm of a variance of few labels is too low on average, by this much.
    bias = special.digamma(half_freedom) - np.log(half_freedom)
    mean = (used["log"].sum() - bias @ varied) / n_levels
    squares = used["log_squared"].sum() - 2 * bias @ used["log"] + bias**2 @ varied
    by_chance = special.polygamma(1, half_freedom) @ varied / n_levels
    beyond_chance = (squares - n_levels * mean**2) / (n_levels - 1) - by_chance
    alpha = float(np.interp(beyond_chance, special.polygamma(1, _ALPHAS / 2), _ALPHAS))
    typical_variance = np.exp(mean + special.digamma(alpha / 2) - np.log(alpha / 2))
    return min(alpha, _LARGEST_SPREAD_ALPHA), float(typical_variance)


def _widening(share: float, sizes: Floats) -> Floats:
    """Return how much further out a true quantile lies than that of so few normal labels.

    The expected place of a sample's quantile is the approximation of Blom (1958). The last factor
    makes up for the bias of a sample's standard deviation.
    """
    expected = special.ndtri((share * (sizes - 1) + 0.625) / (sizes + 0.25))
    return np.asarray(special.ndtri(share) / expected * (1 - 1 / (4 * sizes - 3)))
