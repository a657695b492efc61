"""``smooth="auto"`` on an engine, which pools the levels by size and returns only the pools."""

from functools import cache, partial

import narwhals.stable.v2 as nw

from meanfold.data.arithmetic import Floats
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Engine, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROWS,
    TIME,
    WEIGHT,
    as_columns,
    column_evidence,
    look_up_sums,
    prefixed,
    sum_names,
    tally,
)
from meanfold.engines.lazy.formulas import EXPRESSIONS
from meanfold.engines.lazy.stored import StoredKey
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.estimates import LevelTable, Sums
from meanfold.smoothing.wander import LEAD, MOST_LEVELS, fewest_rows, pair_terms


def level_table(
    engine: Engine, plan: EncoderPlan, own: StoredKey, parent: SizedFrame | None
) -> LevelTable:
    table, on, names = own.totals, own.on, sum_names(plan)
    target_columns = range(plan.width)
    levels, parents = table.frame.filter(nw.col(WEIGHT) > 0), None
    if parent is not None:
        levels, above = look_up_sums(engine, levels, parent, on[:-1], names, "parent")
        parents = [column_evidence(above, column) for column in target_columns]

    def add_up(number: nw.Expr, sums: Sums) -> dict[str, Floats]:
        private = {f"sum_{name}": summand for name, summand in sums.items()}
        pools = tally(levels.with_columns(pool=number.floor()), ["pool"], private)
        fetched = engine.fetch(pools).sort_by("pool")
        pairs = zip(["levels", *sums], [SIZE, *private], strict=True)
        return {name: to_floats(fetched[column].combine_chunks()) for name, column in pairs}

    own_sums = as_columns([*names, *[ROWS] * (ROWS in levels.collect_schema())])
    evidence = [column_evidence(own_sums, column) for column in target_columns]
    pairs = cache(partial(_sum_pairs, engine, plan, own)) if own.history else None
    return LevelTable(EXPRESSIONS, evidence, parents, add_up, pairs)


def _sum_pairs(
    engine: Engine, plan: EncoderPlan, own: StoredKey, length: float
) -> dict[str, float]:
    """As `meanfold.state.shrinkage` does in memory."""
    assert own.history
    cells, levels, time = own.history.frame, own.totals.frame, nw.col(TIME)
    rows = ROWS if ROWS in levels.collect_schema() else WEIGHT
    [ends] = engine.fetch(cells.select(first=time.min(), last=time.max())).to_pylist()
    if ends["first"] is None:
        return {}
    largest = engine.fetch(levels.select(rows).top_k(MOST_LEVELS, by=rows))[rows].to_pylist()
    least = max(min(largest), fewest_rows(ends["first"], ends["last"], length))
    if max(largest) < least:
        return {}
    stretch = ((time - ends["first"]).cast(nw.Float64) / float(length) + LEAD).floor()
    names = sum_names(plan)[: 1 + plan.width]  # the weight and the totals
    sides = [prefixed(side, names) for side in ("early", "late")]
    sums = {
        new: nw.col(name) * (stretch % 2 == number).cast(nw.Float64)
        for number, side in enumerate(sides)
        for name, new in side.items()
    }
    pairs = tally(cells.with_columns(pair=(stretch / 2).floor()), [*own.on, "pair"], sums)
    chosen = SizedFrame(levels.filter(nw.col(rows) >= least), own.totals.length)
    pairs, level = look_up_sums(engine, pairs, chosen, own.on, names, "level")
    every = [*({name: nw.col(new) for name, new in side.items()} for side in sides), level]
    terms = pair_terms([partial(column_evidence, side) for side in every], plan.targets.spans)
    filled = pairs.filter(*(side[WEIGHT] > 0 for side in every))
    found: dict[str, float]
    [found] = engine.fetch(filled.select(**terms).select(nw.all().sum())).to_pylist()
    return found if found["size"] else {}
