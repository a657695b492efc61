"""Putting evidence about continuous targets on one centre, so that it adds."""

from dataclasses import replace

import numpy as np

from meanfold.arithmetic import ARRAYS, Floats
from meanfold.evidence import Evidence
from meanfold.fitted import Fitted
from meanfold.statistics import Context, statistic_named
from meanfold.target import Targets


def joint_targets(first: Fitted, second: Fitted) -> Targets:
    """The first fit's targets, centred to suit the rows of both.

    Keeping the first centre would not do: a first chunk of outliers would cost every later label
    its digits.
    """
    targets = first.plan.targets
    if targets.all_classes or not second.overall.weight[0]:
        return targets
    weights = np.concatenate([first.overall.weight, second.overall.weight])
    shares, means = weights / weights.sum(), np.array([first.means, second.means])
    variances = np.array([_variance(each.overall)[:, 0] for each in (first, second)])
    mean = shares @ means
    spread = np.sqrt(shares @ (variances + (means - mean) ** 2))
    pairs = zip(targets.each, second.plan.targets.each, targets.spans, strict=True)
    return Targets(
        tuple(
            replace(own, center=_center(own.center, other.center, mean[at.start], spread[at.start]))
            if own.kind == "continuous"
            else own
            for own, other, at in pairs
        )
    )


def _center(one: float, other: float, mean: float, spread: float) -> float:
    if one == other:
        return one
    for center in (one, other):
        if abs(center - mean) <= spread / 3:  # as when nine labels in ten lie at it
            return center
    return float(mean) if abs(mean) > 20 * spread else 0.0


def recentered(evidence: Evidence, old: Targets, new: Targets) -> Evidence:
    if old.centers == new.centers:
        return evidence
    shift = np.subtract(old.centers, new.centers)[:, None]
    total = evidence.total + shift * evidence.weight
    # By way of the variance, so that a level whose labels are all equal keeps none.
    squares = _variance(evidence) * evidence.weight + total * ARRAYS.ratio(total, evidence.weight)
    return replace(evidence, total=total, squares=np.where(shift, squares, evidence.squares))


def _variance(evidence: Evidence) -> Floats:
    return np.asarray(statistic_named("var").estimate(evidence, 0.0, Context(ARRAYS)))
