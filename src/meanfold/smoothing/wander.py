"""The part of a level's effect that wanders in time, for ``smooth="auto"`` under `Past`.

An effect that comes and goes cancels over the whole history, so the plain estimate of alpha takes
it for noise. Under a window or a half-life it is worth trusting, and this module measures it.

Time is cut into stretches, and neighbouring stretches are paired. Where a level lies on the same
side of its overall mean in both stretches of a pair, its recent labels tell something that its
whole history does not. Each engine cuts its own history, and sums `pair_terms` over the pairs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from meanfold.data.arithmetic import ARRAYS, Operand
from meanfold.evidence.sums import Evidence, Totals
from meanfold.smoothing.blend import LARGEST_ALPHA

MOST_LEVELS = 1000
"""So many of the largest levels stand for all. Any that tie with the last of them count too."""

LEAD = 2.0**-20
"""Stretches start this share of their length early, so that no round time lies on an edge."""

_STANDARD_ERRORS = 3
"""A wandering effect counts only if it is larger than so many of its standard errors."""

_FEWEST_PAIRS = 10
"""Fewer pairs than this cannot tell their own standard error."""

Pairs: TypeAlias = Callable[[float], Mapping[str, float]]
"""Takes a length of stretch, and returns the sums of `pair_terms` over all pairs of that length.
The result is empty if no level has rows in both stretches of a pair."""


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


def largest_wander(pairs: Pairs, lengths: Sequence[float], target: int) -> Wander | None:
    """Return the largest moving effect that is beyond doubt at any of the windows' ``lengths``."""
    wanders = [_wander(pairs, length, target) for length in lengths]
    return max((wander for wander in wanders if wander is not None), default=None)


def _wander(pairs: Pairs, length: float, target: int) -> Wander | None:
    # A row comes half a window after the middle of its window, so the stretches are that long.
    sums = pairs(length / 2)
    if not sums:  # The times are too coarse for such short stretches.
        sums = pairs(length)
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
