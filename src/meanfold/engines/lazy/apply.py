"""Applying a fitted state to new rows on an engine: ``transform``, and the counts for ``drift``.

Without a timeline, a row's outputs depend on its levels alone. So they are computed once for each
level, and each look-up of `meanfold.state.served` is a join. With a timeline, `past` takes over.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.engines.lazy.backends import SIZE, Lazy, Native, SizedFrame
from meanfold.engines.lazy.encode import (
    Outputs,
    encode_new_rows,
    require_result_names,
    result,
    with_summaries,
)
from meanfold.engines.lazy.evidence_columns import (
    VisibleSums,
    as_columns,
    floats_in,
    look_up_sums,
    roll_up,
    sum_names,
    tally,
    to_constants,
)
from meanfold.engines.lazy.formulas import Steps, evaluate_hierarchy
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.past import LazyHorizon, bind_past
from meanfold.engines.lazy.stored import Uploads
from meanfold.engines.lazy.table import LazyTable
from meanfold.engines.lazy.timeline import timed_new_rows
from meanfold.errors import refuse_unseen
from meanfold.keys import Key, Path, summed_by
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Output
from meanfold.schemes.timeline import Timeline
from meanfold.state.base import State, Table
from meanfold.state.drift import RowCounts
from meanfold.state.served import Served, Slot, build


def transform(served: Served, X: Native) -> Native:
    """Return a query that encodes new rows."""
    members = Members(served.plan, read_new_rows(served, X))
    rows = members.added_to(members.source.frame)
    uploads = Uploads(served, members)
    if served.timeline is None:
        return _by_level(uploads, rows)
    return _by_level_and_time(uploads, rows, served.timeline)


def read_new_rows(state: State, X: Native) -> LazyTable:
    """Match the columns of new rows with those of the fit, and refuse what an engine cannot do."""
    plan = state.plan
    if state.named:
        source = LazyTable(X)
        plan.require_columns(source.names)
    else:
        source = LazyTable(X, fitted_names=plan.columns)
    plan.require("lazy transform")
    require_result_names(plan, source)
    return source


def _by_level(uploads: Uploads, rows: Lazy) -> Native:
    served, members = uploads.served, uploads.members
    plan = served.plan
    # All tables are made before the first look-up. `Engine.keep` says why.
    tables = _ValueTables(uploads).of_all_parts()
    if plan.options.refuse_unseen:
        for part in plan.parts:
            _require_seen(members, rows, part, tables[part.path].table)
    joins = _Joins(served, members, tables, rows)
    outputs: Outputs = {}
    for key in plan.keys:
        outputs |= build(served, key, joins)
    return result(plan, members, members.engine.boundary(joins.frame), outputs)


def _by_level_and_time(uploads: Uploads, rows: Lazy, timeline: Timeline) -> Native:
    served, members = uploads.served, uploads.members
    horizon = LazyHorizon.of(timeline, timed_new_rows(members.source, rows, timeline))
    horizon.require_fresh(members.engine)
    if served.plan.options.refuse_unseen:
        for part in served.plan.parts:
            _require_seen(members, horizon.rows.frame, part, uploads.levels(part))
    return encode_new_rows(served, members, bind_past(uploads, horizon))


def _require_seen(members: Members, rows: Lazy, key: Key, known_levels: SizedFrame) -> None:
    engine = members.engine
    on = members.on(key)
    levels = tally(members.without_blanks(key, members.entries(key, rows)), on)
    levels = engine.look_up(levels, known_levels, on, {SIZE: "seen"})
    unseen = levels.filter(nw.col("seen").is_null())
    if count := engine.fetch_integer(unseen, nw.col(SIZE).sum()):
        example = engine.fetch_row(unseen.head(1).select(*on))
        refuse_unseen(key.name, count, list(example.values()))


class _Values(NamedTuple):
    """The look-up of one part of a key, in the engine."""

    table: SizedFrame
    """The values of each level."""
    columns: dict[Slot, str]
    """The column of the table that holds each value."""
    unseen: dict[Slot, float]
    """The values of a level that the table lacks."""


class _ValueTables:
    """Makes the `_Values` of each part: in the engine if its evidence is there, else in memory."""

    def __init__(self, uploads: Uploads) -> None:
        self._uploads = uploads
        self._served = uploads.served
        self._plan = uploads.served.plan

    def of_all_parts(self) -> dict[Path, _Values]:
        parts = enumerate(self._plan.parts)
        return {part.path: self._of_part(part, f"part{number}") for number, part in parts}

    def _of_part(self, part: Key, prefix: str) -> _Values:
        stored = self._uploads.in_place(part)
        served = self._served if stored is None else self._without_levels
        values = served.lookup(part).values
        columns = {slot: f"{prefix}_{index}" for index, slot in enumerate(values)}
        if stored is None:
            table = self._uploads.by_level(part, {columns[slot]: values[slot] for slot in values})
        else:
            table = self._computed(part, stored.levels, columns)
        return _Values(table, columns, unseen={slot: float(values[slot][-1]) for slot in values})

    def _computed(self, key: Key, evidence: SizedFrame, columns: Mapping[Slot, str]) -> SizedFrame:
        """Compute the values of each level from evidence that stays in the engine."""
        plan, members = self._plan, self._uploads.members
        names = sum_names(plan)
        frame = evidence.frame
        hierarchy = [key]
        visible = [VisibleSums([as_columns(names)])]
        while above := plan.above(hierarchy[0]):
            table = self._uploads.levels(above)
            frame, sums = look_up_sums(
                members.engine, frame, table, members.on(above), names, members.prefix(above)
            )
            hierarchy.insert(0, above)
            visible.insert(0, VisibleSums([sums]))
        steps = Steps()
        overall = to_constants(plan, self._served.overall)
        *_, values = evaluate_hierarchy(self._served, hierarchy, visible, steps, overall=overall)
        named = {columns[measure]: value for measure, value in values.items()}
        table_frame = steps.added_to(frame).select(*members.on(key), SIZE, **named)
        return SizedFrame(table_frame, evidence.length)

    @cached_property
    def _without_levels(self) -> Served:
        """The state with empty tables, which gives the values of unseen levels and fetches none."""
        tables = {}
        for key in self._plan.keys:
            no_values = [Dictionary.of(pa.nulls(0, pa.int64())) for _ in key.members]
            levels, codes = Levels.of(no_values)
            tables[key.path] = Table(levels, self._served.overall.take(codes))
        return replace(self._served, tables=tables)


class _Joins:
    """The `meanfold.state.served.Builder` of an engine.

    Each method joins what it needs to ``frame``, and returns expressions over that frame.
    """

    def __init__(
        self, served: Served, members: Members, values: Mapping[Path, _Values], rows: Lazy
    ) -> None:
        self.frame = rows
        self._rows = rows
        self._plan = served.plan
        self._members = members
        self._values = values
        self._joined: set[Path] = set()

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> nw.Expr:
        for part in parts:
            if part.path not in self._joined:
                self._joined.add(part.path)
                self.frame = self._join(self.frame, part)
        return self._first_of(parts, slot)

    def total(self, start: float, terms: Sequence[nw.Expr]) -> nw.Expr:
        return nw.sum_horizontal(terms) + start

    def if_positive(self, test: nw.Expr, then: nw.Expr, otherwise: float) -> nw.Expr:
        return nw.when(test > 0).then(then).otherwise(otherwise)

    def summaries(self, key: Key, outputs: Sequence[Output]) -> list[nw.Expr]:
        on = [self._members.list_of(key)]
        items = self._join(self._members.entries(key, tally(self._rows, on)), key)
        values = {output.measure: self._first_of([key], output.measure) for output in outputs}
        self.frame, summaries = with_summaries(
            self._members.engine, self._plan, key, self.frame, items, values=values, on=on
        )
        return [summaries[output.name] for output in outputs]

    def _join(self, frame: Lazy, part: Key) -> Lazy:
        values = self._values[part.path]
        into = {name: name for name in values.columns.values()}
        return self._members.engine.look_up(frame, values.table, self._members.on(part), into)

    def _first_of(self, parts: Sequence[Key], slot: Slot) -> nw.Expr:
        columns = [self._values[part.path].columns[slot] for part in parts]
        return nw.coalesce(*columns, nw.lit(self._values[parts[-1].path].unseen[slot]))


def level_counts(served: Served, X: Native) -> dict[Path, RowCounts]:
    """Count the new rows of each level, for each part of a key. Only the counts are fetched."""
    served.plan.require("lazy transform")
    members = Members(served.plan, read_new_rows(served, X))
    rows = members.added_to(members.source.frame)
    uploads = Uploads(served, members)
    return {part.path: _count_levels(uploads, rows, part) for part in served.plan.parts}


def _count_levels(uploads: Uploads, rows: Lazy, part: Key) -> RowCounts:
    members, engine = uploads.members, uploads.engine
    on = members.on(part)
    entries = members.without_blanks(part, members.entries(part, rows))
    summed = summed_by(part)
    if summed is not None and summed in members.source.names:
        entries = entries.filter(~members.source.value(summed).is_null())

    n_levels = len(uploads.served.tables[part.path].levels)
    known_levels = uploads.by_level(part, {"code": np.arange(n_levels, dtype=float)})
    levels = engine.look_up(tally(entries, on), known_levels, on, {"code": "code"})
    is_missing = nw.any_horizontal(*(nw.col(name).is_null() for name in on), ignore_nulls=False)
    levels = levels.with_columns(missing=is_missing.cast(nw.Int64))
    counts = engine.fetch(roll_up(levels, ["code", "missing"], []))

    # An unseen level gets the code after the last.
    codes = np.nan_to_num(floats_in(counts, "code"), nan=n_levels).astype(int)
    sizes = floats_in(counts, SIZE)
    n_unseen_missing = (sizes * floats_in(counts, "missing"))[codes == n_levels].sum()
    by_level = np.bincount(codes, sizes, minlength=n_levels + 1).astype(float)
    return RowCounts(by_level, float(n_unseen_missing))
