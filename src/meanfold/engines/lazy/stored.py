"""Fitted tables that stay in the engine until something in memory asks for them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.arithmetic import Integers
from meanfold.engines.lazy.native import Engine, Relation
from meanfold.engines.lazy.parts import ROWS, part_names, to_evidence
from meanfold.engines.lazy.past import TIME
from meanfold.fitted import Table
from meanfold.keys import Key
from meanfold.levels import Dictionary, Levels
from meanfold.plan import Plan
from meanfold.schemes.history import History, stamp
from meanfold.schemes.past import Timeline
from meanfold.target import Targets
from meanfold.values import canonical


@dataclass(frozen=True)
class Stored:
    """The tables of one key."""

    on: Sequence[str]
    types: Sequence[pa.DataType]
    totals: Relation
    history: Relation | None = None


class StoredTimeline(Timeline):
    """The evidence of all rows by time, which can be as long as the rows themselves."""

    def __init__(self, engine: Engine, cells: Relation, targets: Targets, family: str) -> None:
        end = engine.fetch(cells.frame.select(nw.col(TIME).max()))[0].to_numpy()
        vars(self).update(family=family, cells=cells, _engine=engine, _targets=targets, _end=end)

    cells: Relation
    _engine: Engine
    _targets: Targets
    _end: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        return Timeline, (self.history, self.family)

    def __repr__(self) -> str:
        return f"<a timeline on {self._engine.name}>"

    @cached_property
    def history(self) -> History:
        table = self._engine.fetch(self.cells.frame, [TIME, *part_names(self._targets)]).sort_by(
            TIME
        )
        evidence = to_evidence(table, self._targets)
        return History(np.arange(len(table)), evidence, table[TIME].to_numpy())

    @property
    def end(self) -> np.ndarray:
        return self._end


class StoredTables(Mapping[str, Table]):
    """`Fitted.tables` after a fit on an engine. A copy or a pickle of it is a plain dict."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        stored: Mapping[str, Stored],
        timeline: Timeline | None,
        *,
        weighted: bool,
    ) -> None:
        self.stored = stored
        self._plan, self._engine, self._timeline = plan, engine, timeline
        self._counted = [ROWS] if weighted else []
        self._fetched: dict[str, Table] = {}

    def __getitem__(self, name: str) -> Table:
        if name not in self._fetched:
            self._fetched[name] = self._fetch(self.stored[name], self._plan.key[name])
        return self._fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _fetch(self, stored: Stored, key: Key) -> Table:
        targets = self._plan.targets
        columns = [*stored.on, *part_names(targets)]
        table = self._engine.fetch(stored.totals.frame, [*columns, *self._counted])
        values = [canonical(table[name]) for name in stored.on]
        if key.items:  # the blank is a level whether or not a row was empty
            blank = pa.nulls(1, values[0].type)
            dictionary, codes = Dictionary.of(pa.concat_arrays([values[0], blank]))
            levels, codes = Levels([dictionary]), codes[:-1]
        else:
            levels, codes = Levels.of([Dictionary.of(each) for each in values])
        fetched = Table(levels, to_evidence(table, targets).pooled(codes, len(levels)))
        if key.parent is not None:
            parents = _find(self[key.parent].levels, levels.columns()[:-1])
            fetched = replace(fetched, parents=parents.astype(np.int32))
        if stored.history is None or self._timeline is None:
            return fetched
        cells, times = (
            self._engine.fetch(stored.history.frame, [*columns, TIME]),
            self._timeline.history.times,
        )
        codes = _find(levels, [canonical(cells[name]) for name in stored.on])
        stamps = stamp(codes, np.searchsorted(times, cells[TIME].to_numpy()))
        order = np.argsort(stamps)
        history = History(stamps[order], to_evidence(cells, targets).take(order), times)
        return replace(fetched, history=history)


def _find(levels: Levels, values: Sequence[pa.Array]) -> Integers:
    pairs = zip(levels.members, values, strict=True)
    return levels.find([dictionary.find(each, "") for dictionary, each in pairs])
