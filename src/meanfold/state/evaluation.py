"""From the evidence that a row may see to its encoded values.

`evaluate` runs the statistics of one key, on arrays or on the expressions of an engine.
`evaluate_cells` drives it in memory, in blocks that stay in the cache. A cell is a set of rows that
all see the same evidence, such as the rows of one level in one fold.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.data.threads import for_each
from meanfold.evidence.sums import Evidence
from meanfold.levels import blocks
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import VisibleCells
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.statistics.aggregates import Aggregate
from meanfold.statistics.statistic import Context, smoothed_mean

_CELLS_AT_A_TIME = 1 << 17
"""A block of so many cells keeps the temporary arrays of a formula in the processor's cache."""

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
    """Return the estimates and the encoded values of some measures, which are of one window.

    ``level`` and ``overall`` take a target column, and give what is visible of the level and of all
    rows. In a hierarchy, the estimates of one key are the ``parents`` of the next.
    """
    estimates: ByMeasure = {}
    values: ByMeasure = {}
    if not isinstance(plan, EncoderPlan):  # An Aggregator smooths nothing, and has no hierarchy.
        for measure in measures:
            values[measure] = cast(Aggregate, measure.statistic).of(level(measure.column), ops)
        return estimates, values

    def context_of(measure: Measure) -> Context:
        return Context(
            ops,
            shrinkages[measure.column],
            overall(measure.column),
            offset=plan.offsets[measure.column],
            scale=scale,
            is_from_centre=plan.is_from_centre(measure),
        )

    means = {}
    for mean in plan.means_under(m for m in measures if m.statistic.builds_on_mean):
        means[mean.column] = smoothed_mean(level(mean.column), parents.get(mean), context_of(mean))
    for columns in plan.targets.spans:
        if columns.start in means and plan.is_rate(columns.start):
            means |= _valid_rates(means, range(columns.start, columns.stop), shrinkages, ops)
    for measure in measures:
        context = replace(context_of(measure), mean=means.get(measure.column))
        estimates[measure], values[measure] = measure.statistic.evaluate(
            level(measure.column), context, plan.options.unseen, parents.get(measure)
        )
    return estimates, values


def _valid_rates(
    means: Mapping[int, Operand], classes: range, shrinkages: Sequence[Shrinkage], ops: Arithmetic
) -> dict[int, Operand]:
    """Return the rates of one target's classes within 0 and 1 and, if several, with a sum of 1.

    They can leave those bounds only where ``"auto"`` has moved the visible labels to the centre.
    """
    shrinkage = shrinkages[classes.start]
    if not shrinkage.centres or shrinkage.smoothing == NO_EFFECT:
        return {column: means[column] for column in classes}
    rates = {column: ops.clip(means[column], 0.0, 1.0) for column in classes}
    if len(classes) == 1:
        return rates
    whole = ops.named(_sum(list(rates.values())))
    # The sum is 0 in cells that no row reads, where a parent's estimates are left at 0.
    return {column: ops.ratio(rate, whole) for column, rate in rates.items()}


def _sum(operands: Sequence[Operand]) -> Operand:
    """Add the operands up by halves, because engines limit the depth of an expression."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return _sum(operands[:half]) + _sum(operands[half:])


def evaluate_cells(
    plan: Plan,
    shrinkages: Sequence[Shrinkage],
    visible: VisibleCells,
    measures: Sequence[Measure],
    parents: Mapping[Measure, Floats],
    *,
    keep_estimates: bool = False,
) -> tuple[dict[Measure, Floats], dict[Measure, Floats]]:
    """Return what `evaluate` gives for every cell in memory, as flat arrays.

    ``parents`` has the estimates for each cell's parent. The key's own estimates are returned only
    under ``keep_estimates``, as only a child needs them.
    """
    values = {measure: np.empty(visible.shape) for measure in measures}
    estimates = {measure: np.empty(visible.shape) for measure in measures if keep_estimates}
    parents = {measure: cells.reshape(visible.shape) for measure, cells in parents.items()}

    def fill(block: slice) -> None:
        level, overall, scale = visible.see(block)
        block_estimates, block_values = evaluate(
            plan,
            shrinkages,
            measures,
            level=level.column,
            overall=overall.column,
            scale=scale,
            parents={measure: cells[..., block] for measure, cells in parents.items()},
            ops=ARRAYS,
        )
        for measure, cells in estimates.items():
            cells[..., block] = block_estimates[measure]
        for measure, cells in values.items():
            cells[..., block] = block_values[measure]

    block_size = max(_CELLS_AT_A_TIME // math.prod(visible.shape[:-1]), 1)
    for_each(fill, blocks(visible.shape[-1], block_size))
    return (
        {measure: cells.ravel() for measure, cells in estimates.items()},
        {measure: cells.ravel() for measure, cells in values.items()},
    )
