"""``smooth="auto"`` under a window or a half-life: the part of a level's effect that moves in time.

Time is cut into stretches, and those are paired. Where a level lies on the same side of its own
mean in both stretches of a pair, its recent labels tell something that its whole history does not.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from meanfold.data.arithmetic import ARRAYS, Operand
from meanfold.evidence.sums import Evidence, Totals
from meanfold.smoothing.blend import LARGEST_ALPHA

MOST_LEVELS = 1000
"""The largest levels stand for all. Any that tie with the last of them count too."""

LEAD = 2.0**-20
"""Stretches start this share of their length early, so that no round time lies on an edge."""

_STANDARD_ERRORS = 3
_FEWEST_PAIRS = 10
"""Fewer cannot tell their own standard error."""

Pairs: TypeAlias = Callable[[float], Mapping[str, float]]
"""For a length of stretch, the sums of `pair_terms`; none where no level fills a pair."""


def fewest_rows(first: float, last: float, length: float) -> float:
    """What a level needs to take part: a row for each pair between two times."""
    return (last - first) / (2 * length)


def pair_terms(
    sides: Sequence[Callable[[int], Evidence]], spans: Sequence[slice]
) -> dict[str, Operand]:
    """``sides`` give, by target column, the evidence of two stretches and that of their level."""
    early_weight, late_weight = sides[0](0).weight, sides[1](0).weight
    size = (early_weight * late_weight) ** 0.5
    terms = {"size": size, "pairs": 0.0 * size + 1.0}
    for target, span in enumerate(spans):
        product: Operand = 0.0
        gap: Operand = 0.0
        for column in range(span.start, span.stop):
            early, late, level = (side(column) for side in sides)
            mean = level.total / level.weight
            early_mean, late_mean = early.total / early.weight, late.total / late.weight
            product += size * (early_mean - mean) * (late_mean - mean)
            gap += (early_mean - late_mean) ** 2 / (1 / early_weight + 1 / late_weight)
        terms[f"product{target}"], terms[f"squared_product{target}"] = product, product**2
        terms[f"gap{target}"], terms[f"squared_gap{target}"] = gap, gap**2
    return terms


class Drift(NamedTuple):
    """What the pairs say of a moving effect."""

    variance: float
    """The variance of the moving effect."""
    gap: float
    """The noise of a label of weight 1, judged by how far the stretches of a pair lie apart."""


def largest_drift(pairs: Pairs, lengths: Sequence[float], target: int) -> Drift | None:
    """Of the moving effects that are beyond doubt, the one with the largest variance."""
    drifts = []
    for length in lengths:
        # A row follows its window's middle by half of it, unless times are too coarse for that.
        sums = pairs(length / 2) or pairs(length)
        if sums and sums["pairs"] >= _FEWEST_PAIRS:
            # Without drift, a gap is at least as large as a product. With a strong drift, the
            # products would pass for their own error, and only the gaps show the noise.
            error = math.sqrt(min(sums[f"squared_product{target}"], sums[f"squared_gap{target}"]))
            if (product := sums[f"product{target}"]) > _STANDARD_ERRORS * error:
                drifts.append(Drift(product / sums["size"], sums[f"gap{target}"] / sums["pairs"]))
    return max(drifts, default=None)


def with_drift(
    alpha: float, drift: Drift, within: float | None, totals: Totals, span: slice
) -> float:
    """The alpha for a lasting effect and a moving one together.

    ``alpha`` is that of the lasting effect alone. It took all variance ``within`` levels for noise.
    """
    overall = totals.evidence
    variance = float((overall.scatter(ARRAYS)[span] / overall.weight).sum())
    if not 0 < variance < drift.variance * LARGEST_ALPHA:
        return alpha
    within = variance if within is None else within
    noise = within * share_of_noise(drift, within, totals)
    effects = within * totals.unit / alpha + drift.variance
    return max(noise / effects, 1 / LARGEST_ALPHA) * totals.unit


def share_of_noise(drift: Drift | None, within: float | None, totals: Totals) -> float:
    """How much of the variance ``within`` levels is not the moving effect."""
    if drift is None or not within:
        return 1.0
    # The drift is measured on large levels, and may exceed what all levels have within them.
    return min(max(within - drift.variance, drift.gap / totals.unit) / within, 1.0)
