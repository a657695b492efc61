"""``smooth="auto"`` on an engine, which pools the levels by size and returns only the pools."""

from collections.abc import Sequence

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.arithmetic import Floats
from meanfold.engines.lazy.formulas import arithmetic
from meanfold.engines.lazy.inputs import Training
from meanfold.engines.lazy.native import SIZE, Relation
from meanfold.engines.lazy.parts import ROWS, WEIGHT, column_evidence, columns, part_names, tally
from meanfold.engines.lazy.viewer import look_up
from meanfold.evidence import Evidence
from meanfold.reml import (
    SizePools,
    deviation_from_parent,
    estimate_alpha,
    observation_weight,
    size_pool,
)
from meanfold.values import to_floats


def estimate_alphas(
    training: Training,
    overall: Evidence,
    table: Relation,
    parent: Relation | None,
    on: Sequence[str],
) -> tuple[float, ...]:
    """The alpha of a key for each target. ``on`` are the columns of its level."""
    if training.plan.options.smooth != "auto":
        return ()
    engine, targets = training.source.engine, training.plan.targets
    names, weight = part_names(targets), nw.col(WEIGHT)
    levels, above = table.frame.filter(weight > 0), None
    if parent is not None:
        levels, above = look_up(engine, levels, parent, on[:-1], names, "parent")
        levels = levels.filter(weight < above[WEIGHT] * (1 - 1e-9))
    sums = {WEIGHT: weight, "observations": weight if training.whole_weights else nw.col(ROWS)}
    for column in range(len(targets.owners)):
        level = column_evidence(columns(names), column)
        deviation = mean = level.total / weight
        if above is not None:
            deviation = deviation_from_parent(level, column_evidence(above, column))
        sums[f"deviation{column}"], sums[f"squared{column}"] = deviation, deviation * deviation
        sums[f"within{column}"] = level.sum_of_squares - level.total * mean
    unit = observation_weight(overall, training.whole_weights)
    levels = levels.with_columns(pool=size_pool(weight, unit, arithmetic()).floor())
    fetched = engine.fetch(tally(levels, ["pool"], sums)).sort_by("pool")

    def read(name: str) -> Floats:
        return to_floats(fetched[name].combine_chunks())

    def by_column(name: str) -> Floats:
        return np.stack([read(f"{name}{column}") for column in range(len(targets.owners))])

    pools = SizePools(
        levels=read(SIZE),
        weight=read(WEIGHT),
        deviation=by_column("deviation"),
        squared=by_column("squared"),
        within=by_column("within").sum(axis=1),
        freedom=float(read("observations").sum() - read(SIZE).sum()),
        unit=unit,
    )
    return tuple(estimate_alpha(pools, span) for span in targets.spans)
