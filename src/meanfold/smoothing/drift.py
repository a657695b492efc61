"""``smooth="auto"`` under a window or a half-life: the part of a level's effect that moves in time.

Time is cut into stretches, and those are paired. Where a level lies on the same side of its own
mean in both stretches of a pair, its recent labels tell something that its whole history does not.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from meanfold.data.arithmetic import ARRAYS, Operand
from meanfold.evidence.sums import Evidence, Totals
from meanfold.smoothing.reml import LARGEST_ALPHA

MOST_LEVELS = 1000
"""The largest levels stand for all. Any that tie with the last of them count too."""

LEAD = 2.0**-20
"""Stretches start this share of their length early, so that no round time lies on an edge."""

_STANDARD_ERRORS = 3

Pairs: TypeAlias = Callable[[float], Mapping[str, float]]
"""For a length of stretch, the sums of `pair_terms`; none where no level fills a pair."""


def fewest_rows(first: float, last: float, length: float) -> float:
    """What a level needs to take part: a row for each pair between two times."""
    return (last - first) / (2 * length)


def pair_terms(
    sides: Sequence[Callable[[int], Evidence]], spans: Sequence[slice]
) -> dict[str, Operand]:
    """``sides`` give, by target column, the evidence of two stretches and that of their level."""
    size = (sides[0](0).weight * sides[1](0).weight) ** 0.5
    terms = {"size": size}
    for target, span in enumerate(spans):
        product: Operand = 0.0
        for column in range(span.start, span.stop):
            early, late, level = (side(column) for side in sides)
            mean = level.total / level.weight
            product += (early.total - early.weight * mean) * (late.total - late.weight * mean)
        terms[f"product{target}"], terms[f"squared{target}"] = product / size, (product / size) ** 2
    return terms


def with_drift(
    alpha: float, pairs: Pairs, lengths: Sequence[float], totals: Totals, target: int, span: slice
) -> float:
    """The alpha for a lasting effect and a moving one together, if the latter is beyond doubt."""
    overall = totals.evidence
    noise = float((overall.scatter(ARRAYS)[span] / overall.weight).sum()) * totals.unit
    variance = 0.0
    for length in lengths:
        # A row follows its window's middle by half of it, unless times are too coarse for that.
        if found := pairs(length / 2) or pairs(length):
            product, error = found[f"product{target}"], math.sqrt(found[f"squared{target}"])
            if product > _STANDARD_ERRORS * error:
                variance = max(variance, product / found["size"])
    if not 0 < noise < variance * LARGEST_ALPHA * totals.unit:
        return alpha
    return 1 / (1 / alpha + variance / noise)
