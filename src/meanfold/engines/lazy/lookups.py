"""The look-up model on an engine: each look-up is a join with a table of values by level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import SIZE, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    VisibleSums,
    as_columns,
    look_up_sums,
    sum_names,
    tally,
    to_constants,
)
from meanfold.engines.lazy.formulas import Steps, evaluate_hierarchy
from meanfold.engines.lazy.items import with_summaries
from meanfold.engines.lazy.stored import without_levels
from meanfold.engines.lazy.upload import Uploads
from meanfold.keys import Key, Path
from meanfold.plan.outputs import Output
from meanfold.state.served import Served, Slot


class _Values(NamedTuple):
    table: SizedFrame
    names: dict[Slot, str]
    unseen: dict[Slot, float]


class Joins:
    """The `meanfold.state.served.Builder` whose expressions read the columns of ``frame``."""

    def __init__(self, uploads: Uploads, rows: Lazy) -> None:
        self.frame = self._rows = rows
        self._uploads, self._served, self._members = uploads, uploads.served, uploads.members
        self._engine, self._plan = uploads.engine, uploads.served.plan
        self._tables: dict[Path, _Values] = {}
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
        items = self._join(self._members.entries(key, tally(self._rows, on, {})), key)
        values = {output.measure: self._first_of([key], output.measure) for output in outputs}
        self.frame, summaries = with_summaries(
            self._engine, self._plan, key, self.frame, items=items, values=values, on=on
        )
        return [summaries[output.name] for output in outputs]

    def table(self, part: Key) -> SizedFrame:
        """The values of each level."""
        if part.path not in self._tables:
            stored, number = self._uploads.in_place(part), self._plan.parts.index(part)
            served = self._without_levels if stored else self._served
            lookup = served.lookup(part)
            names = {slot: f"part{number}_{index}" for index, slot in enumerate(lookup.values)}
            if stored:
                table = self._computed(part, stored.totals, names)
            else:
                table = self._uploads.by_level(part, {names[s]: lookup.values[s] for s in names})
            unseen = {slot: float(values[-1]) for slot, values in lookup.values.items()}
            self._tables[part.path] = _Values(table, names, unseen)
        return self._tables[part.path].table

    def _join(self, frame: Lazy, part: Key) -> Lazy:
        table = self.table(part)
        into = {name: name for name in self._tables[part.path].names.values()}
        return self._engine.look_up(frame, table, self._members.on(part), into)

    def _first_of(self, parts: Sequence[Key], slot: Slot) -> nw.Expr:
        tables = [self._tables[part.path] for part in parts]
        seen = (table.names[slot] for table in tables)
        return nw.coalesce(*seen, nw.lit(tables[-1].unseen[slot]))

    def _computed(self, key: Key, totals: SizedFrame, names: Mapping[Slot, str]) -> SizedFrame:
        """From evidence that is in the engine, and stays there."""
        plan, on, sums = self._plan, self._members.on, sum_names(self._plan)
        levels, line, visible = totals.frame, [key], [VisibleSums([as_columns(sums)])]
        while above := plan.above(line[0]):
            table, prefix = self._uploads.levels(above), f"above{len(line)}"
            levels, found = look_up_sums(self._engine, levels, table, on(above), sums, prefix)
            line, visible = [above, *line], [VisibleSums([found]), *visible]
        steps, overall = Steps(), to_constants(plan, self._served.overall)
        values = evaluate_hierarchy(self._served, line, visible, steps, overall=overall)[-1]
        named = {names[measure]: value for measure, value in values.items()}
        return SizedFrame(steps.added_to(levels).select(*on(key), SIZE, **named), totals.length)

    @cached_property
    def _without_levels(self) -> Served:
        """Its look-ups give the values of unseen levels, with no table fetched."""
        tables = {key.path: without_levels(key, self._served.overall) for key in self._plan.keys}
        return replace(self._served, tables=tables)
