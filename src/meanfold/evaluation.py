"""From what cells see to their encoded values, for arrays in memory."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from meanfold.arithmetic import ARRAYS, Floats
from meanfold.levels import blocks
from meanfold.plan import Measure, Plan
from meanfold.schemes.scheme import Sight
from meanfold.smoothing import SPREAD_ALPHA, Smoothing
from meanfold.statistics import Context

_CELLS_AT_A_TIME = 1 << 17


def smoothing_for(plan: Plan, alphas: Sequence[float], measure: Measure, unit: float) -> Smoothing:
    """The smoothing of one measure of a key, whose estimated alphas, by target, are given.

    ``unit`` is the weight of one observation.
    """
    if plan.options.smooth != "auto":
        return plan.options.smooth
    if measure.statistic.is_about_spread:
        return SPREAD_ALPHA * unit
    return alphas[plan.targets.owners[measure.column]]


def evaluate(
    plan: Plan,
    alphas: Sequence[float],
    sight: Sight,
    measures: Sequence[Measure],
    parents: Mapping[Measure, Floats],
    *,
    keep_estimates: bool,
    unit: float,
) -> Iterator[tuple[Measure, Floats, Floats]]:
    """Each measure's estimates (only if they are to be kept) and values, by flat cell.

    ``parents`` holds the estimates for the parent of each cell's level.
    """
    values = {measure: np.empty(sight.shape) for measure in measures}
    estimates = {measure: np.empty(sight.shape if keep_estimates else 0) for measure in measures}
    step = max(_CELLS_AT_A_TIME // math.prod(sight.shape[:-1]), 1)
    for block in blocks(sight.shape[-1], step):
        level, overall, scale = sight.see(block)
        for measure in measures:
            column, parent = measure.column, parents.get(measure)
            smoothing = smoothing_for(plan, alphas, measure, unit)
            estimate, values[measure][..., block] = measure.statistic.evaluate(
                level.column(column),
                overall.column(column),
                Context(ARRAYS, smoothing, plan.targets.centers[column], scale),
                plan.options.unseen,
                None if parent is None else parent.reshape(sight.shape)[..., block],
            )
            if keep_estimates:
                estimates[measure][..., block] = estimate
    for measure in measures:
        yield measure, estimates[measure].ravel(), values[measure].ravel()
