"""Encoding new rows on an engine."""

from collections.abc import Sequence
from typing import NoReturn

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import SIZE, Lazy, Native, Relation
from meanfold.engines.lazy.encode import Result
from meanfold.engines.lazy.evidence_columns import WEIGHT, constants, tally
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes.past import BoundPast, with_time
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells, look_up
from meanfold.engines.lazy.source import Source, count_of
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import listed, refuse_unseen
from meanfold.keys import Key, Path
from meanfold.plan.outputs import Output, Plan
from meanfold.plan.planning import require_columns
from meanfold.state.fitted import Fitted
from meanfold.state.lookups import Slot, build, lookup_of


def transform(fitted: Fitted, X: Native) -> Native:
    plan, source = fitted.plan, _read_new_rows(fitted, X)
    plan.require("lazy transform")
    require_result_names(plan, source)
    members = Members(plan, source)
    rows, uploads = members.added_to(source.frame), Uploads(fitted, members)
    bound: BoundScheme = _AllTrainingRows(uploads)
    if fitted.timeline:
        past = fitted.timeline.past
        rows, clock = with_time(source, rows, past)
        past.require_family(fitted.timeline.family, clock.family)
        bound = BoundPast(fitted, members, rows, clock, uploads.history)
        if past.stale == "error":
            past.require_fresh(source.engine.number(rows, count_of(bound.is_stale)))
    result = Result(fitted, members, bound, rows)
    for family in plan.families:
        if plan.options.refuse_unseen:
            for part in (part for key in family for part in key.parts):
                _require_seen(members, rows, part, uploads.totals(part))
        if family[0].combines == "refits":
            result.outputs |= build(fitted, family[0], _Joins(result, uploads))
        else:  # from the evidence, which may never have left the engine
            result.encode(family)
    return result.to_native()


def _read_new_rows(fitted: Fitted, X: Native) -> Source:
    source, columns = Source(X), fitted.plan.columns
    if fitted.named:
        require_columns(fitted.plan, source.names)
    elif len(source.names) == len(columns):
        source.rename(columns)
    else:
        raise ValueError(
            f"X has {len(source.names)} columns, but the encoder was fitted on {len(columns)} "
            f"without names, which are matched by position: {listed(columns)}."
        )
    return source


def require_result_names(plan: Plan, source: Source) -> None:
    labels = [name for name in plan.label_columns if name in source.names]
    source.require_distinct([*plan.order, *dict.fromkeys(labels)])


class _AllTrainingRows(BoundScheme):
    """A new row sees all training rows."""

    def __init__(self, uploads: Uploads) -> None:
        self.uploads, self.overall = uploads, constants(uploads.fitted.plan, uploads.fitted.overall)

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleCells]:
        members, table = self.uploads.members, self.uploads.totals(key)
        names = [name for name in table.frame.collect_schema() if name in self.overall]
        frame, parts = look_up(members.engine, frame, table, members.on(key), names, prefix)
        return frame, VisibleCells([parts])


class _Joins:
    """The `meanfold.state.lookups.Builder` for scores, whose tables are always in memory."""

    def __init__(self, result: Result, uploads: Uploads) -> None:
        self._result, self._uploads = result, uploads
        self._joined: dict[Path, dict[Slot, nw.Expr]] = {}

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> nw.Expr:
        unseen = float(lookup_of(self._uploads.fitted, parts[-1]).values[slot][-1])
        return nw.coalesce(*(self._join(part)[slot] for part in parts), nw.lit(unseen))

    def total(self, start: float, terms: Sequence[nw.Expr]) -> nw.Expr:
        return nw.sum_horizontal(terms) + start

    def if_positive(self, test: nw.Expr, then: nw.Expr, otherwise: float) -> nw.Expr:
        return nw.when(test > 0).then(then).otherwise(otherwise)

    def summaries(self, key: Key, outputs: Sequence[Output]) -> NoReturn:
        raise NotImplementedError

    def _join(self, part: Key) -> dict[Slot, nw.Expr]:
        if part.path not in self._joined:
            fitted, members, result = self._uploads.fitted, self._uploads.members, self._result
            lookup, number = lookup_of(fitted, part), fitted.plan.parts.index(part)
            names = {slot: f"part{number}_{index}" for index, slot in enumerate(lookup.values)}
            columns = {name: lookup.values[slot] for slot, name in names.items()}
            columns[WEIGHT] = fitted.tables[part.path].evidence.weight
            table = self._uploads.by_level(part, lookup.levels, columns)
            into = {name: name for name in names.values()}
            result.frame = members.engine.look_up(result.frame, table, members.on(part), into)
            self._joined[part.path] = {slot: nw.col(name) for slot, name in names.items()}
        return self._joined[part.path]


def _require_seen(members: Members, rows: Lazy, key: Key, table: Relation) -> None:
    engine, on = members.engine, members.on(key)
    entries = members.entries(key, rows)
    levels = tally(entries if key.has_one_level_a_row else entries.drop_nulls(on), on, {})
    unseen = engine.look_up(levels, table, on, {WEIGHT: "seen"}).filter(nw.col("seen").is_null())
    if count := engine.number(unseen, nw.col(SIZE).sum()):
        [example] = engine.fetch(unseen.head(1), on).to_pylist()
        refuse_unseen(key.name, count, list(example.values()))
