"""Putting two fits' evidence about continuous targets on one scale, so that it adds.

To keep their digits, labels are summed less an *offset* for the whole target and, where spreads are
needed, less an *anchor* for each level. Each fit chooses these from its own rows. Before two fits
are added or subtracted, both are moved to common ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence, Totals, anchor_of, anchored_at
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.history import History
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.targets.labels import anchors
from meanfold.targets.target import Targets

_FAR_FROM_ZERO = 20
"""Labels get an offset if their mean is so many standard deviations from 0. For normal labels this
is the rule of a fit, which goes by deciles. Those are not known for the rows of two fits."""

_NEAR_THE_MEAN = 3
"""An offset still suits within a standard deviation over this number, as it does when nine labels
in ten lie exactly at it."""


def joint_plan(first: Fitted, second: Fitted) -> Plan:
    """The first fit's plan, with offsets that suit the rows of both.

    Keeping the first offset would not do: a first chunk of outliers would cost every later label
    its digits.
    """
    plan = first.plan
    if not isinstance(plan, EncoderPlan) or not plan.has_squares or not second.overall.weight[0]:
        return plan
    means, deviations = _means_and_deviations(first, second)
    others = EncoderPlan.of(second).targets.each
    targets = []
    for target, other, span in zip(plan.targets.each, others, plan.targets.spans, strict=True):
        if target.kind == "continuous" and target.offset != other.offset:
            candidates = [target.offset, other.offset]
            offset = _suitable_offset(candidates, means[span.start], deviations[span.start])
            targets.append(replace(target, offset=offset))
        else:
            targets.append(target)
    return replace(plan, targets=Targets(tuple(targets)))


def _means_and_deviations(first: Fitted, second: Fitted) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each target column, over the rows of both fits."""
    weights = np.concatenate([first.overall.weight, second.overall.weight])
    shares = weights / weights.sum()
    means = np.array([first.means, second.means])
    variances = np.array(
        [side.overall.scatter(ARRAYS)[:, 0] / side.overall.weight for side in (first, second)]
    )
    mean = shares @ means
    return mean, np.sqrt(shares @ (variances + (means - mean) ** 2))


def _suitable_offset(candidates: Sequence[float], mean: float, deviation: float) -> float:
    """An offset in use is preferred, because the sums that are already on it stay exact."""
    for offset in candidates:
        if abs(offset - mean) <= deviation / _NEAR_THE_MEAN:
            return offset
    return float(mean) if abs(mean) > _FAR_FROM_ZERO * deviation else 0.0


def rebased(evidence: Evidence, old: Plan, new: Plan) -> Evidence:
    """Move evidence from the offsets of one plan to those of another."""
    if old.offsets == new.offsets:
        return evidence
    shift = np.subtract(old.offsets, new.offsets)[:, None]
    total = evidence.total + shift * evidence.weight
    if evidence.anchored is not None:  # The anchors move with the labels, so the squares stay.
        return replace(evidence, total=total)
    # Going by way of the scatter leaves none to a level whose labels are all equal.
    squares = evidence.scatter(ARRAYS) + total * ARRAYS.ratio(total, evidence.weight)
    return replace(evidence, total=total, squares=np.where(shift, squares, evidence.squares))


def on_offsets_of(plan: Plan, fitted: Fitted) -> Fitted:
    """A state with a history under another plan, with all its evidence `rebased`."""

    def moved(evidence: Evidence) -> Evidence:
        return rebased(evidence, fitted.plan, plan)

    def moved_cells(history: History) -> History:
        return History(history.stamps, moved(history.evidence), history.times)

    assert fitted.timeline
    totals = fitted.totals
    return replace(
        fitted,
        plan=plan,
        totals=Totals(moved(totals.evidence), totals.weights_are, moved(totals.squared_evidence)),
        timeline=fitted.timeline.changed(history=moved_cells(fitted.timeline.history)),
        tables={
            path: Table(table.levels, moved(table.evidence), moved_cells(table.as_history()))
            for path, table in fitted.tables.items()
        },
    )


def common_anchors(
    sides: Sequence[Evidence], levels: Sequence[Integers], n_levels: int
) -> Floats | None:
    """One anchor for each level, or None if the evidence has no anchors.

    ``levels`` holds, for each side, the level to which each of its sets belongs.
    """
    if all(side.anchored is None for side in sides):
        return None
    by_set = np.hstack([anchor_of(side, ARRAYS) for side in sides])
    has_weight = np.concatenate([side.weight for side in sides]) > 0
    of_set = np.concatenate(levels)[has_weight]
    return np.array([anchors(column[has_weight], of_set, n_levels) for column in by_set])


def reanchored(
    sides: Sequence[Evidence], levels: Sequence[Integers], common: Floats | None
) -> list[Evidence]:
    """Move the sets of each side to the `common_anchors` of their levels."""
    if common is None:
        return list(sides)
    return [
        anchored_at(side, common[:, of_set], ARRAYS)
        for side, of_set in zip(sides, levels, strict=True)
    ]
