"""``smooth="auto"`` on an engine, which pools the levels by size and returns only the pools."""

import narwhals.stable.v2 as nw

from meanfold.data.arithmetic import Floats
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Engine, Relation
from meanfold.engines.lazy.evidence_columns import (
    ROWS,
    WEIGHT,
    column_evidence,
    columns,
    look_up,
    sum_names,
    tally,
)
from meanfold.engines.lazy.formulas import arithmetic
from meanfold.engines.lazy.stored import Stored
from meanfold.plan.outputs import Plan
from meanfold.smoothing.pooling import LevelTable, Sums


def level_table(engine: Engine, plan: Plan, own: Stored, parent: Relation | None) -> LevelTable:
    table, on, names = own.totals, own.on, sum_names(plan)
    target_columns = range(len(plan.targets.owners))
    levels, parents = table.frame.filter(nw.col(WEIGHT) > 0), None
    if parent is not None:
        levels, above = look_up(engine, levels, parent, on[:-1], names, "parent")
        parents = [column_evidence(above, column) for column in target_columns]

    def add_up(number: nw.Expr, sums: Sums) -> dict[str, Floats]:
        private = {f"sum_{name}": summand for name, summand in sums.items()}
        pools = tally(levels.with_columns(pool=number.floor()), ["pool"], private)
        fetched = engine.fetch(pools).sort_by("pool")
        pairs = zip(["levels", *sums], [SIZE, *private], strict=True)
        return {name: to_floats(fetched[column].combine_chunks()) for name, column in pairs}

    own_sums = columns([*names, *[ROWS] * (ROWS in levels.collect_schema())])
    evidence = [column_evidence(own_sums, column) for column in target_columns]
    return LevelTable(arithmetic(), evidence, parents, add_up)
