"""Encoding new rows on an engine."""

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Lazy, Native, SizedFrame
from meanfold.engines.lazy.encode import encode, result
from meanfold.engines.lazy.evidence_columns import roll_up, tally
from meanfold.engines.lazy.lookups import Joins
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes.past import LazyPast, require_on_timeline, with_time
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import refuse_unseen
from meanfold.keys import Key, Path, summed_by
from meanfold.plan.outputs import Plan
from meanfold.state.base import State
from meanfold.state.drift import RowCounts
from meanfold.state.served import Served, build


def transform(served: Served, X: Native) -> Native:
    plan, source = served.plan, read_new_rows(served, X)
    members = Members(plan, source)
    rows, uploads = members.added_to(source.frame), Uploads(served, members)
    past = plan.past
    if past:
        rows, clock = with_time(source, rows, past)
        require_on_timeline(served, source.engine, rows, clock)
        bound = LazyPast(served, members, rows, clock, uploads.history)
        if past.stale == "error":
            past.timing.require_fresh(source.engine.fetch_integer(rows, count_of(bound.is_stale)))
        for part in plan.parts if plan.options.refuse_unseen else ():
            _require_seen(members, rows, part, uploads.levels(part))
        return encode(served, members, bound)
    joins, outputs = Joins(uploads, rows), dict[str, nw.Expr]()
    for part in plan.parts:
        table = joins.table(part)
        if plan.options.refuse_unseen:
            _require_seen(members, rows, part, table)
    for key in plan.keys:
        outputs |= build(served, key, joins)
    return result(plan, members, source.engine.boundary(joins.frame), outputs)


def read_new_rows(state: State, X: Native) -> LazyTable:
    source = LazyTable(X, fitted_names=None if state.named else state.plan.columns)
    if state.named:
        state.plan.require_columns(source.names)
    state.plan.require("lazy transform")
    require_result_names(state.plan, source)
    return source


def require_result_names(plan: Plan, source: LazyTable) -> None:
    labels = [name for name in plan.label_columns if name in source.names]
    source.require_distinct([*plan.order, *dict.fromkeys(labels)])


def _require_seen(members: Members, rows: Lazy, key: Key, table: SizedFrame) -> None:
    engine, on = members.engine, members.on(key)
    entries = members.entries(key, rows)
    levels = tally(members.without_blanks(key, entries), on, {})
    unseen = engine.look_up(levels, table, on, {SIZE: "seen"}).filter(nw.col("seen").is_null())
    if count := engine.fetch_integer(unseen, nw.col(SIZE).sum()):
        [example] = engine.fetch(unseen.head(1), on).to_pylist()
        refuse_unseen(key.name, count, list(example.values()))


def level_counts(served: Served, X: Native) -> dict[Path, RowCounts]:
    """How many new rows each level has, for each part of a key."""
    served.plan.require("lazy transform")
    members, counts = Members(served.plan, read_new_rows(served, X)), {}
    rows, engine = members.added_to(members.source.frame), members.engine
    for part in served.plan.parts:
        on, size = members.on(part), len(served.tables[part.path].levels)
        entries = members.entries(part, rows)
        if (summed := summed_by(part)) is not None and summed in members.source.names:
            entries = entries.filter(~members.source.value(summed).is_null())
        levels = tally(members.without_blanks(part, entries), on, {})
        known = Uploads(served, members).by_level(part, {"code": np.arange(size, dtype=float)})
        coded = engine.look_up(levels, known, on, {"code": "code"})
        is_missing = nw.any_horizontal(*(nw.col(name).is_null() for name in on), ignore_nulls=False)
        coded = coded.with_columns(missing=is_missing.cast(nw.Int64))
        found = engine.fetch(roll_up(coded, ["code", "missing"], []))
        codes, missing, sizes = (
            to_floats(found[name].combine_chunks()) for name in ("code", "missing", SIZE)
        )
        places = np.nan_to_num(codes, nan=size).astype(int)
        by_level = np.bincount(places, sizes, size + 1).astype(float)
        counts[part.path] = RowCounts(by_level, float((sizes * missing)[places == size].sum()))
    return counts
