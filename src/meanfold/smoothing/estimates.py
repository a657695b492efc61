"""The alpha of ``smooth="auto"``, which is the variance ratio of a random-effects model.

A label is ``mean + level effect + noise``, and alpha is the variance of the noise over that of the
effects. With ``h = n * alpha / (n + alpha)`` for a level of weight ``n`` and mean ``d``, minus
twice the restricted log likelihood (Patterson and Thompson, 1971) is, up to a constant,

    (N - 1) * log(within + sum(h * (d - mean)**2)) + sum(log(1 + n / alpha)) + log(sum(h))

This depends on a level only through ``n``, ``d`` and ``d**2``, so levels of one size are added up
first. `LevelTable` does that wherever the levels are, and an engine returns only the `SizeGroups`.
`estimate_alpha` then finds the minimum in memory.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.data.threads import shared_map
from meanfold.evidence.sums import Evidence, Totals
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT

Sums: TypeAlias = Mapping[str, Operand]
"""What each level adds to some sums, by the name of the sum."""

Pairs: TypeAlias = Callable[[float, int], Mapping[str, float]]
"""Takes a length of stretch and how many stretches the two of a pair lie apart, and returns the
sums of `pair_terms` over all such pairs. The result is empty if no level has rows in both
stretches of a pair."""

_GROUPS_PER_LOG = 64
"""With so many groups for each unit of log size, sizes in a group differ by under 1.6%."""

_GRID = np.linspace(-np.log(LARGEST_ALPHA), np.log(LARGEST_ALPHA), 41)
"""The logarithms of alpha that are tried first."""

_ZOOM = np.linspace(0, _GRID[1] - _GRID[0], 25)
"""The finer points that are then tried within one step of the grid."""

_WHOLE_PARENT = 1 - 1e-9
"""A level with this share of its parent's weight has no siblings, but for rounding."""

_FLAT = 1e-12
"""A target column whose scatter is below this share of its sum of squares is a constant."""

_LEAST_WITHIN = 1e-15
"""This share of the sum of squares is added within levels, so that no residual is exactly 0."""

_TRUST_THAT_MATTERS = 0.2
"""Whole weights stay presumed repeats unless that adds this much trust to an average level."""


@dataclass(frozen=True)
class LevelTable:
    """The levels of a key that have weight, as arrays or as the columns of a table in an engine."""

    ops: Arithmetic
    columns: Sequence[Evidence]
    """The evidence of each level, for each target column."""
    parents: Sequence[Evidence] | None
    """The evidence of each level's parent, for each target column, if the key has a parent."""
    add_up: Callable[[Operand, Sums], dict[str, Floats]]
    """Groups the levels by the floor of a number, and returns the sums of each group in that
    number's order. It adds the count of each group's levels, under the name ``levels``."""
    pairs: Pairs | None = None
    """Reads pairs of stretches from the levels' history, if old labels expire or fade."""

    @classmethod
    def of(cls, evidence: Evidence, parents: Evidence | None = None) -> "LevelTable":
        """Return the table for levels in memory. ``parents`` has an entry for each level."""
        has_weight = evidence.weight > 0
        if not has_weight.all():
            kept = np.flatnonzero(has_weight)
            evidence = evidence.take(kept)
            if parents is not None:
                parents = parents.take(kept)
        above = None if parents is None else _by_column(parents)
        return cls(ARRAYS, _by_column(evidence), above, _add_up_arrays)

    def by_size(self, size: Operand, sums: Sums) -> dict[str, Floats]:
        """Return the ``sums`` over each group of levels that have nearly the same ``size``."""
        return self.add_up(self.ops.log(size) * _GROUPS_PER_LOG + 0.5, sums)


def _by_column(evidence: Evidence) -> list[Evidence]:
    return [evidence.column(column) for column in range(len(evidence.total))]


def _add_up_arrays(number: Floats, sums: Sums) -> dict[str, Floats]:
    groups = np.floor(number).astype(np.intp)
    groups -= groups.min(initial=0)
    n_levels = np.bincount(groups)
    used = n_levels.nonzero()[0]
    by_group = shared_map(
        lambda terms: np.bincount(groups, terms)[used].astype(float), list(sums.values())
    )
    return {"levels": n_levels[used].astype(float), **dict(zip(sums, by_group, strict=True))}


@dataclass(frozen=True)
class SizeGroups:
    """A key's evidence, added up over the levels of nearly one size. No group is empty.

    A level's deviation is its mean or, in a hierarchy, its distance from its parent's mean.
    """

    levels: Floats
    """The number of levels in each group."""
    weight: Floats
    """The weight of all levels in each group."""
    deviation: Floats
    """The sum of the levels' deviations, by target column and group."""
    squared: Floats
    """The sum of the levels' squared deviations, by target column and group."""
    within: Floats
    """The sum of squares within all levels, by target column."""
    freedom: float
    """The number of observations less the number of levels."""
    unit: float
    """The weight of one observation."""

    def variance_within(self, columns: slice) -> float | None:
        """Return the variance of an observation about its level's mean, summed over ``columns``.

        It is None if levels have under two rows on average, as a few repeated ids would decide it.
        """
        if self.freedom < max(self.levels.sum(), 1):
            return None
        return max(float(self.within[columns].sum()), 0.0) / self.freedom / self.unit


def groups_by_weight(table: LevelTable, totals: Totals) -> SizeGroups:
    """Group the levels by their weight. A heavy row is taken to be less noisy than a light one."""
    first = table.columns[0]
    terms = {
        "size": first.weight / totals.unit,
        "observations": first.weight if totals.repeats else first.row_count,
    }
    for column, level in enumerate(table.columns):
        terms |= _column_terms(column, _deviation(table, column), _scatter(level))
    return _grouped(table, terms, totals.unit)


def groups_by_rows(table: LevelTable, totals: Totals) -> SizeGroups:
    """Group the levels by their rows, as if rows weighed 1 and labels were weighted residuals.

    This believes nothing about the noise of heavy rows. `checked_against_rows` uses it.
    """
    n_rows, unit = table.columns[0].row_count, totals.row_weight
    terms = {"size": n_rows, "observations": n_rows}
    means = _means(table)
    for column, level in enumerate(table.columns):
        deviation = _deviation(table, column)
        if table.parents is None:
            deviation = deviation - means[column]
        all_squares = (_scatter(level) + level.weight * deviation**2) / unit
        mean_residual = deviation * level.weight / (unit * n_rows)
        within = all_squares * _inflation(totals, column) - n_rows * mean_residual**2
        terms |= _column_terms(column, mean_residual, within)
    return _grouped(table, terms, 1.0)


def _scatter(level: Evidence) -> Operand:
    """Return `Evidence.scatter` without its guards, which a sum over levels does not need."""
    return level.sum_of_squares - level.anchored_total**2 / level.weight


def _deviation(table: LevelTable, column: int) -> Operand:
    """Return each level's mean or, in a hierarchy, its distance from its parent's mean."""
    level = table.columns[column]
    mean = level.total / level.weight
    if table.parents is None:
        return mean
    parent = table.parents[column]
    # The parent's mean contains the level's own rows, which the divisor makes up for.
    share = level.weight / parent.weight * _has_siblings(table.ops, level, parent)
    return (mean - parent.total / parent.weight) / (1 - share) ** 0.5


def _has_siblings(ops: Arithmetic, level: Evidence, parent: Evidence) -> Operand:
    """Return 1 for a level that shares its parent with another, and otherwise 0."""
    return ops.where(level.weight / parent.weight < _WHOLE_PARENT, 1.0, 0.0)


def _column_terms(column: int, deviation: Operand, within: Operand) -> dict[str, Operand]:
    return {
        f"deviation{column}": deviation,
        f"squared{column}": deviation * deviation,
        f"within{column}": within,
    }


def _grouped(table: LevelTable, terms: Sums, unit: float) -> SizeGroups:
    """Add the terms up by size. A level without siblings says nothing, and is left out."""
    if table.parents is None:
        sums = table.by_size(terms["size"], terms)
        n_levels = sums["levels"]
    else:
        has_siblings = _has_siblings(table.ops, table.columns[0], table.parents[0])
        kept = {name: term * has_siblings for name, term in terms.items()}
        sums = table.by_size(terms["size"], kept | {"levels_with_siblings": has_siblings})
        n_levels = sums["levels_with_siblings"]
    is_used = n_levels > 0

    def by_column(name: str) -> Floats:
        rows = [sums[f"{name}{column}"] for column in range(len(table.columns))]
        return np.array(rows)[:, is_used]

    return SizeGroups(
        levels=n_levels[is_used],
        weight=sums["size"][is_used] * unit,
        deviation=by_column("deviation"),
        squared=by_column("squared"),
        within=by_column("within").sum(axis=1),
        freedom=float(sums["observations"].sum() - n_levels.sum()),
        unit=unit,
    )


def _means(table: LevelTable) -> list[float]:
    """Return the mean of each target column over all levels."""
    weight = table.columns[0].weight
    totals = {f"total{column}": level.total for column, level in enumerate(table.columns)}
    sums = table.by_size(weight, {"weight": weight, **totals})
    return [float(sums[name].sum() / sums["weight"].sum()) for name in totals]


def _inflation(totals: Totals, column: int) -> float:
    """Return how many times noisier a weighted mean is than if the weights were precisions."""
    squared, mean = totals.squared_evidence.column(column), totals.means[column]
    about_mean = squared.sum_of_squares - 2 * mean * squared.total + mean * mean * squared.weight
    scatter = totals.evidence.column(column).scatter(ARRAYS)
    return float(ARRAYS.ratio(about_mean, scatter)[0]) / totals.row_weight


def estimate_alpha(groups: SizeGroups, columns: slice) -> float:
    """Return the one alpha that suits the given target columns best."""
    if groups.levels.sum() < 2 or groups.freedom <= 0:
        return NO_EFFECT
    slope = _Slope(groups, columns)
    if slope.is_flat:
        return NO_EFFECT
    # Integrating the slope finds the lowest of several minima. Its root then places that minimum
    # as a smooth function of the evidence, so that engines and chunked fits agree closely.
    slopes = slope(_GRID)
    heights = np.concatenate([[0.0], np.cumsum(slopes[1:] + slopes[:-1])])
    lowest = int(heights.argmin())
    before_root = lowest if slopes[lowest] < 0 else lowest - 1
    if before_root < 0:
        return groups.unit / LARGEST_ALPHA
    if before_root == len(_GRID) - 1:
        return NO_EFFECT
    points = _GRID[before_root] + _ZOOM
    root = np.interp(0.0, np.maximum.accumulate(slope(points)), points)
    return float(np.exp(root)) * groups.unit


def plain_alpha(evidence: Evidence, totals: Totals) -> float:
    """Return the alpha for one target's levels in memory, without parents or a history."""
    return estimate_alpha(groups_by_weight(LevelTable.of(evidence), totals), slice(None))


def checked_against_rows(
    alpha: float, by_rows: SizeGroups, columns: slice, totals: Totals
) -> float:
    """Return ``alpha``, or a larger one if it mistakes the unevenness of weights for an effect.

    The estimate by weight takes heavy rows to be less noisy, which holds for exposures but not for
    survey or class weights. The estimate by rows needs no such belief but is less precise, and is
    too large by the weights' relative variance. So it counts only where it is larger by two
    standard errors and, against presumed repeats, where that changes much.
    """
    unit, unevenness = totals.row_weight, totals.unevenness
    doubt = 1 + 2 * np.sqrt(2 * (1 + unevenness) / by_rows.levels.sum())
    with_less_noise = replace(by_rows, within=by_rows.within / doubt)
    least_alpha = max((estimate_alpha(with_less_noise, columns) - unevenness) * unit, 0)
    mean_size = unit * by_rows.weight.sum() / by_rows.levels.sum()
    lost_trust = mean_size / (mean_size + alpha) - mean_size / (mean_size + least_alpha)
    tolerated = _TRUST_THAT_MATTERS if totals.repeats else 0
    if lost_trust <= tolerated:
        return alpha
    return (estimate_alpha(by_rows, columns) - unevenness) * unit


class _Slope:
    """The derivative by log alpha of the module's criterion, with a penalty on weak smoothing.

    The penalty is ``strength * log(1 + 1 / alpha)``. Among unique ids it outweighs a handful of
    duplicated rows, and it fades as levels gain rows. Constant target columns are left out.
    """

    def __init__(self, groups: SizeGroups, columns: slice) -> None:
        self._n_levels = groups.levels
        self._size = groups.weight / (groups.levels * groups.unit)
        deviation, squared = groups.deviation[columns], groups.squared[columns]
        within = np.maximum(groups.within[columns], 0) / groups.unit
        squares = within + squared @ self._size
        scatter = squares - (deviation @ self._size) ** 2 / (self._n_levels @ self._size)
        varies = scatter > _FLAT * squares
        self.is_flat = not varies.any()
        self._deviation = deviation[varies].T
        self._squared = squared[varies].T
        self._within = within[varies] + _LEAST_WITHIN * squares[varies]
        all_levels = float(self._n_levels.sum())
        self._observations = groups.freedom + all_levels
        self._strength = (2 + np.log(all_levels)) * all_levels / self._observations

    def __call__(self, log_alpha: Floats) -> Floats:
        """Return the slope at each point. A name that ends in ``growth`` is a derivative."""
        alpha = np.exp(log_alpha)[:, None]
        trust = self._size / (self._size + alpha)
        precision = trust * alpha  # This is h in the criterion.
        growth = precision * trust
        total = (precision @ self._n_levels)[:, None]
        total_growth = (growth @ self._n_levels)[:, None]
        mean = precision @ self._deviation / total
        residual = self._within + precision @ self._squared - mean * mean * total
        residual_growth = growth @ self._squared - 2 * mean * (growth @ self._deviation)
        residual_growth += mean * mean * total_growth
        # The criterion's first term is averaged over the target columns.
        over_columns = (residual_growth / residual).sum(axis=1)
        first_term = (self._observations - 1) * over_columns / residual.shape[1]
        second_term = -(trust @ self._n_levels)
        third_term_and_penalty = total_growth / total - self._strength / (1 + alpha)
        return np.asarray(first_term + second_term + third_term_and_penalty[:, 0])


# The part of a level's effect that wanders in time, under `Past`
#
# An effect that comes and goes cancels over the whole history, so the plain estimate of alpha takes
# it for noise. Under a window or a half-life it is worth trusting, so it is measured here.
#
# Time is cut into stretches, and neighbouring stretches are paired. Where a level lies on the same
# side of its overall mean in both stretches of a pair, its recent labels tell something that its
# whole history does not. A lag pairs the periods that lie so far apart, and so finds a season.
# Each engine cuts its own history, and sums `pair_terms` over the pairs.


MOST_LEVELS = 1000
"""So many of the largest levels stand for all. Any that tie with the last of them count too."""

LEAD = 2.0**-20
"""Stretches start this share of their length early, so that no round time lies on an edge."""

_STANDARD_ERRORS = 3
"""A wandering effect counts only if it is larger than so many of its standard errors."""

_FEWEST_PAIRS = 10
"""Fewer pairs than this cannot tell their own standard error."""


def fewest_rows(first: float, last: float, length: float) -> float:
    """Return how many rows a level needs to take part: one for each pair between two times."""
    return (last - first) / (2 * length)


def pair_terms(
    sides: Sequence[Callable[[int], Evidence]], spans: Sequence[slice]
) -> dict[str, Operand]:
    """Return what each pair adds to the sums that `largest_wander` reads.

    The three ``sides`` give the evidence of the early stretch, of the late stretch and of their
    whole level, for a target column. ``spans`` has the columns of each target.
    """
    early_of, late_of, level_of = sides
    early_weight, late_weight = early_of(0).weight, late_of(0).weight
    size = (early_weight * late_weight) ** 0.5
    terms = {"size": size, "pairs": 0.0 * size + 1.0}  # The 1 must be a column, as `size` is.
    for target, span in enumerate(spans):
        product: Operand = 0.0
        gap: Operand = 0.0
        for column in range(span.start, span.stop):
            mean = _mean(level_of(column))
            early_mean = _mean(early_of(column))
            late_mean = _mean(late_of(column))
            product += size * (early_mean - mean) * (late_mean - mean)
            gap += (early_mean - late_mean) ** 2 / (1 / early_weight + 1 / late_weight)
        terms[f"product{target}"] = product
        terms[f"squared_product{target}"] = product**2
        terms[f"gap{target}"] = gap
        terms[f"squared_gap{target}"] = gap**2
    return terms


def _mean(evidence: Evidence) -> Operand:
    return evidence.total / evidence.weight


class Wander(NamedTuple):
    """What the pairs say of an effect that moves in time."""

    variance: float
    """The variance of the moving effect."""
    noise: float
    """The variance of a label of weight 1, judged by how far the stretches of a pair lie apart."""


def largest_wander(
    pairs: Pairs, lengths: Sequence[float], lags: Sequence[int], target: int
) -> Wander | None:
    """Return the largest moving effect that is beyond doubt in any window or at any lag."""
    # A row comes half a window after the middle of its window, so the stretches are that long,
    # unless the times are too coarse for them.
    sums = [pairs(length / 2, 1) or pairs(length, 1) for length in lengths]
    sums += [pairs(1, lag) for lag in lags]
    wanders = [_wander(of_pairs, target) for of_pairs in sums]
    return max((wander for wander in wanders if wander is not None), default=None)


def _wander(sums: Mapping[str, float], target: int) -> Wander | None:
    if not sums or sums["pairs"] < _FEWEST_PAIRS:
        return None
    # Without a moving effect, a gap is at least as large as a product. With a strong one, the
    # products would pass for their own error, and only the gaps show the noise.
    error = math.sqrt(min(sums[f"squared_product{target}"], sums[f"squared_gap{target}"]))
    product = sums[f"product{target}"]
    if product > _STANDARD_ERRORS * error:
        return Wander(product / sums["size"], sums[f"gap{target}"] / sums["pairs"])
    return None


def with_wander(
    alpha: float, wander: Wander, within: float | None, totals: Totals, span: slice
) -> float:
    """Return the alpha for a lasting effect and a moving one together.

    ``alpha`` is that of the lasting effect alone. It took all variance ``within`` levels for noise.
    """
    overall = totals.evidence
    variance = float((overall.scatter(ARRAYS)[span] / overall.weight).sum())
    if not 0 < variance < wander.variance * LARGEST_ALPHA:
        return alpha
    if within is None:
        within = variance
    noise = within * share_of_noise(wander, within, totals)
    effects = within * totals.unit / alpha + wander.variance
    return max(noise / effects, 1 / LARGEST_ALPHA) * totals.unit


def share_of_noise(wander: Wander | None, within: float | None, totals: Totals) -> float:
    """Return the share of the variance ``within`` levels that is not the moving effect."""
    if wander is None or not within:
        return 1.0
    # The effect is measured on large levels, and may exceed what all levels have within them.
    noise = max(within - wander.variance, wander.noise / totals.unit)
    return min(noise / within, 1.0)
