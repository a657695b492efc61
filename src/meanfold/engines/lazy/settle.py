"""From the tables of a lazy fit to its state, by settling how each key is smoothed.

``smooth="auto"`` is estimated by the code that memory uses, through a `LevelTable` whose columns
are expressions. The engine adds the levels up by size, and only those few sums are fetched.
"""

from collections.abc import Mapping
from functools import cache, partial

import narwhals.stable.v2 as nw

from meanfold.data.arithmetic import Floats
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROWS,
    TIME,
    WEIGHT,
    as_columns,
    column_evidence,
    columns_under,
    floats_in,
    look_up_sums,
    prefixed,
    sum_names,
    tally,
)
from meanfold.engines.lazy.formulas import EXPRESSIONS
from meanfold.engines.lazy.stored import StoredKey, StoredTables
from meanfold.engines.lazy.training import LazyTraining
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.timeline import Timeline
from meanfold.smoothing.blend import Shrinkage
from meanfold.smoothing.estimates import (
    LEAD,
    MOST_LEVELS,
    LevelTable,
    Sums,
    fewest_rows,
    pair_terms,
)
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import settle_shrinkage


def fit_levels(training: LazyTraining) -> Fitted:
    """Make the plain fit: the evidence of each level over all rows, without a history."""
    return fitted_from(training, training.overall(), training.tally_keys(training.rows))


def fitted_from(
    training: LazyTraining,
    overall: Evidence,
    levels: Mapping[Path, SizedFrame],
    *,
    histories: Mapping[Path, SizedFrame] | None = None,
    timeline: Timeline | None = None,
) -> Fitted:
    """Return the state of a fit whose tables stay in the engine.

    ``levels`` has each key's evidence by level. Under `Past`, ``histories`` has it by time too.
    """
    plan, members, engine = training.plan, training.members, training.engine
    stored = {}
    for key in plan.keys:
        history = histories[key.path] if histories else None
        stored[key.path] = StoredKey(members.on(key), members.types(key), levels[key.path], history)
    totals = training.totals(overall)
    shrinkages: dict[Path, tuple[Shrinkage, ...]] = {key.path: () for key in plan.keys}
    if isinstance(plan, EncoderPlan):  # An aggregator is not smoothed.
        for key in plan.keys:
            level_table = partial(_level_table, training, stored, key)
            shrinkages[key.path] = settle_shrinkage(plan, key, totals, level_table)
    tables = StoredTables(plan, engine, stored, timeline, is_weighted=training.is_weighted)
    return Fitted(plan, totals, tables, shrinkages, timeline, engine.library)


def _level_table(training: LazyTraining, stored: Mapping[Path, StoredKey], key: Key) -> LevelTable:
    """Present the levels of a key that have weight to the estimates of smoothing."""
    engine, plan = training.engine, EncoderPlan.of(training)
    tables = stored[key.path]
    names = sum_names(plan)
    levels = tables.levels.frame
    if training.is_weighted or key in training.members.list_keys:  # A blank item weighs nothing.
        levels = levels.filter(nw.col(WEIGHT) > 0)
    sums = as_columns(names)
    if training.is_weighted:
        sums[ROWS] = nw.col(ROWS)
    evidence = [column_evidence(sums, column) for column in range(plan.width)]

    parents = None
    if above := plan.above(key):
        parent = stored[above.path]
        levels, parent_sums = look_up_sums(
            engine, levels, parent.levels, parent.on, names, "parent"
        )
        parents = [column_evidence(parent_sums, column) for column in range(plan.width)]

    pairs = None
    if tables.history is not None:
        pairs = cache(partial(_sum_pairs, engine, plan, tables, tables.history.frame))
    return LevelTable(EXPRESSIONS, evidence, parents, partial(_add_up, engine, levels), pairs)


def _add_up(engine: Engine, levels: Lazy, number: nw.Expr, sums: Sums) -> dict[str, Floats]:
    """Add up expressions over the levels that share the floor of a number: `LevelTable.add_up`."""
    columns = prefixed("sum", sums)
    summands = {columns[name]: summand for name, summand in sums.items()}
    pools = tally(levels.with_columns(pool=number.floor()), ["pool"], summands)
    fetched = engine.fetch(pools).sort_by("pool")
    return {
        name: floats_in(fetched, column) for name, column in {"levels": SIZE, **columns}.items()
    }


def _sum_pairs(
    engine: Engine, plan: EncoderPlan, tables: StoredKey, history: Lazy, length: float, apart: int
) -> dict[str, float]:
    """Cut a history into pairs of stretches of a length, and add up their `pair_terms`.

    The result is empty if no level has evidence in both stretches of any pair.
    """
    time = nw.col(TIME)
    span = engine.fetch_row(history.select(first=time.min(), last=time.max()))
    if span["first"] is None:
        return {}
    levels = _largest_levels(
        engine, tables.levels, fewest_rows(span["first"], span["last"], length)
    )
    if levels is None:
        return {}

    names = [WEIGHT, *(f"total{column}" for column in range(plan.width))]
    early, late = prefixed("early", names), prefixed("late", names)
    stretch = ((time - span["first"]).cast(nw.Float64) / float(length) + LEAD).floor()
    # Runs of `apart` stretches are early and late in turn, and an early one names its pair.
    side = (stretch / apart).floor() % 2
    summands = {}
    for name in names:
        summands[early[name]] = nw.col(name) * (side == 0).cast(nw.Float64)
        summands[late[name]] = nw.col(name) * (side == 1).cast(nw.Float64)
    pairs = tally(history.with_columns(pair=stretch - side * apart), [*tables.on, "pair"], summands)
    pairs, level_sums = look_up_sums(engine, pairs, levels, tables.on, names, "level")

    sides = [columns_under(early), columns_under(late), level_sums]
    terms = pair_terms([partial(column_evidence, side) for side in sides], plan.targets.spans)
    filled = pairs.filter(*(side[WEIGHT] > 0 for side in sides))
    sums = engine.fetch_row(filled.select(**terms).select(nw.all().sum()))
    return sums if sums["size"] else {}


def _largest_levels(engine: Engine, levels: SizedFrame, least_rows: float) -> SizedFrame | None:
    """Choose the `MOST_LEVELS` largest levels of at least so many rows, if there are any."""
    rows = ROWS if ROWS in levels.frame.collect_schema() else WEIGHT
    sizes = engine.fetch(levels.frame.select(rows).top_k(MOST_LEVELS, by=rows))[rows].to_pylist()
    if max(sizes) < least_rows:
        return None
    is_chosen = nw.col(rows) >= max(min(sizes), least_rows)
    return SizedFrame(levels.frame.filter(is_chosen), levels.length)
