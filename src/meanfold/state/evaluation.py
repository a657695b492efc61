"""From what cells see to their encoded values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.data.threads import for_each
from meanfold.evidence.sums import Evidence
from meanfold.levels import blocks
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import VisibleCells
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.statistics.aggregates import Aggregate
from meanfold.statistics.statistic import Context, smoothed_mean

_CELLS_AT_A_TIME = 1 << 17

ByMeasure: TypeAlias = dict[Measure, Operand]


def evaluate(
    plan: Plan,
    shrinkages: Sequence[Shrinkage],
    measures: Sequence[Measure],
    *,
    level: Callable[[int], Evidence],
    overall: Callable[[int], Evidence],
    scale: Operand,
    parents: Mapping[Measure, Operand],
    ops: Arithmetic,
) -> tuple[ByMeasure, ByMeasure]:
    """The estimates, for the children in a hierarchy, and the values of measures of one window.

    ``level`` and ``overall`` give what is visible of a target column, as arrays or expressions.
    """
    if isinstance(plan, AggregatePlan):  # Nothing is smoothed, and no key has a child.
        return {}, {m: cast(Aggregate, m.statistic).of(level(m.column), ops) for m in measures}
    assert isinstance(plan, EncoderPlan)

    def context(measure: Measure) -> Context:
        return Context(
            ops,
            shrinkages[measure.column],
            overall(measure.column),
            offset=plan.offsets[measure.column],
            scale=scale,
            is_from_centre=plan.is_from_centre(measure),
        )

    def is_moved_rate(column: int) -> bool:
        own, target = shrinkages[column], plan.targets.each[plan.targets.owners[column]]
        return target.kind != "continuous" and bool(own.centres) and own.smoothing != NO_EFFECT

    building = [m for m in measures if m.statistic.builds_on_mean]
    means = {}
    for measure in plan.means_under(building):
        column = measure.column
        means[column] = smoothed_mean(level(column), parents.get(measure), context(measure))
        if is_moved_rate(column):  # measured from the centre, a rate can leave [0, 1]
            means[column] = ops.clip(means[column], 0.0, 1.0)
    for span in plan.targets.spans:
        classes = range(span.start, span.stop)
        if len(classes) > 1 and span.start in means and is_moved_rate(span.start):
            whole = ops.named(_sum([means[column] for column in classes]))
            # The sum is 0 in cells that no row reads, where a parent's estimates are left at 0.
            means |= {column: ops.ratio(means[column], whole) for column in classes}
    estimates, values = {}, {}
    for measure in measures:
        own = replace(context(measure), mean=means.get(measure.column))
        estimates[measure], values[measure] = measure.statistic.evaluate(
            level(measure.column), own, plan.options.unseen, parents.get(measure)
        )
    return estimates, values


def _sum(operands: Sequence[Operand]) -> Operand:
    """By halves, as engines limit the depth of an expression."""
    half = len(operands) // 2
    return _sum(operands[:half]) + _sum(operands[half:]) if half else operands[0]


def evaluate_cells(
    plan: Plan,
    shrinkages: Sequence[Shrinkage],
    visible: VisibleCells,
    measures: Sequence[Measure],
    parents: Mapping[Measure, Floats],
    *,
    keep_estimates: bool = False,
) -> tuple[dict[Measure, Floats], dict[Measure, Floats]]:
    """`evaluate` in memory, by flat cell. ``parents`` has the estimates for each cell's parent."""
    values = {measure: np.empty(visible.shape) for measure in measures}
    estimates = {measure: np.empty(visible.shape) for measure in measures if keep_estimates}
    step = max(_CELLS_AT_A_TIME // math.prod(visible.shape[:-1]), 1)

    def fill(block: slice) -> None:
        level, overall, scale = visible.see(block)
        found = evaluate(
            plan,
            shrinkages,
            measures,
            level=level.column,
            overall=overall.column,
            scale=scale,
            parents={m: above.reshape(visible.shape)[..., block] for m, above in parents.items()},
            ops=ARRAYS,
        )
        for into, part in zip((estimates, values), found, strict=True):
            for measure in into:
                into[measure][..., block] = part[measure]

    for_each(fill, blocks(visible.shape[-1], step))
    return (
        {measure: cells.ravel() for measure, cells in estimates.items()},
        {measure: cells.ravel() for measure, cells in values.items()},
    )
