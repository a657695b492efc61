"""Putting evidence about continuous targets on one offset and anchor, so that it adds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence
from meanfold.state.fitted import Fitted
from meanfold.targets.labels import anchors
from meanfold.targets.target import Targets


def joint_targets(first: Fitted, second: Fitted) -> Targets:
    """The first fit's targets, with offsets that suit the rows of both.

    Keeping the first offset would not do: a first chunk of outliers would cost every later label
    its digits.
    """
    targets = first.plan.targets
    if targets.all_classes or not second.overall.weight[0]:
        return targets
    weights = np.concatenate([first.overall.weight, second.overall.weight])
    shares, means = weights / weights.sum(), np.array([first.means, second.means])
    variances = np.array(
        [side.overall.scatter(ARRAYS)[:, 0] / side.overall.weight for side in (first, second)]
    )
    mean = shares @ means
    spread = np.sqrt(shares @ (variances + (means - mean) ** 2))
    pairs = zip(targets.each, second.plan.targets.each, targets.spans, strict=True)
    return Targets(
        tuple(
            replace(own, offset=_offset(own.offset, other.offset, mean[at.start], spread[at.start]))
            if own.kind == "continuous"
            else own
            for own, other, at in pairs
        )
    )


def _offset(one: float, other: float, mean: float, spread: float) -> float:
    if one == other:
        return one
    for offset in (one, other):
        if abs(offset - mean) <= spread / 3:  # as when nine labels in ten lie at it
            return offset
    return float(mean) if abs(mean) > 20 * spread else 0.0


def rebased(evidence: Evidence, old: Targets, new: Targets) -> Evidence:
    if old.offsets == new.offsets:
        return evidence
    shift = np.subtract(old.offsets, new.offsets)[:, None]
    total = evidence.total + shift * evidence.weight
    if evidence.anchored is not None:  # anchors move with the labels
        return replace(evidence, total=total)
    # By way of the scatter, so that a level whose labels are all equal keeps none.
    squares = evidence.scatter(ARRAYS) + total * ARRAYS.ratio(total, evidence.weight)
    return replace(evidence, total=total, squares=np.where(shift, squares, evidence.squares))


def common_anchors(
    sides: Sequence[Evidence], places: Sequence[Integers], size: int
) -> list[Floats | None]:
    """For each side, how far the anchor of each set lies above that of the level that it joins."""
    if all(side.anchored is None for side in sides):
        return [None] * len(sides)
    own = [ARRAYS.ratio(side.total - side.anchored_total, side.weight) for side in sides]
    counted = np.concatenate([side.weight for side in sides]) > 0
    levels = np.concatenate(places)[counted]
    common = np.array([anchors(row[counted], levels, size) for row in np.hstack(own)])
    return [anchor - common[:, at] for anchor, at in zip(own, places, strict=True)]


def reanchored(evidence: Evidence, shift: Floats | None) -> Evidence:
    if shift is None:
        return evidence
    anchored = evidence.anchored_total + shift * evidence.weight
    squares = evidence.squares + shift * (anchored + evidence.anchored_total)
    return replace(evidence, anchored=anchored, squares=squares)
