"""Putting evidence about continuous targets on one offset and anchor, so that it adds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence, anchor_of, anchored_at
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.targets.labels import anchors
from meanfold.targets.target import Targets


def joint_plan(first: Fitted, second: Fitted) -> Plan:
    """The first fit's plan, with offsets that suit the rows of both.

    Keeping the first offset would not do: a first chunk of outliers would cost every later label
    its digits.
    """
    plan = first.plan
    if not isinstance(plan, EncoderPlan) or not plan.has_squares or not second.overall.weight[0]:
        return plan
    targets = plan.targets
    weights = np.concatenate([first.overall.weight, second.overall.weight])
    shares, means = weights / weights.sum(), np.array([first.means, second.means])
    variances = np.array(
        [side.overall.scatter(ARRAYS)[:, 0] / side.overall.weight for side in (first, second)]
    )
    mean = shares @ means
    spread = np.sqrt(shares @ (variances + (means - mean) ** 2))
    pairs = zip(targets.each, EncoderPlan.of(second).targets.each, targets.spans, strict=True)
    joint = Targets(
        tuple(
            replace(own, offset=_offset(own.offset, other.offset, mean[at.start], spread[at.start]))
            if own.kind == "continuous"
            else own
            for own, other, at in pairs
        )
    )
    return replace(plan, targets=joint)


def _offset(one: float, other: float, mean: float, spread: float) -> float:
    if one == other:
        return one
    for offset in (one, other):
        if abs(offset - mean) <= spread / 3:  # as when nine labels in ten lie at it
            return offset
    return float(mean) if abs(mean) > 20 * spread else 0.0


def rebased(evidence: Evidence, old: Plan, new: Plan) -> Evidence:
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
) -> Floats | None:
    """One anchor for each of ``size`` levels. Set ``i`` of a side is of ``places[side][i]``."""
    if all(side.anchored is None for side in sides):
        return None
    by_set = np.hstack([anchor_of(side, ARRAYS) for side in sides])
    counted = np.concatenate([side.weight for side in sides]) > 0
    levels = np.concatenate(places)[counted]
    return np.array([anchors(column[counted], levels, size) for column in by_set])


def reanchored(sets: Evidence, common: Floats | None, levels: Integers) -> Evidence:
    return sets if common is None else anchored_at(sets, common[:, levels], ARRAYS)
