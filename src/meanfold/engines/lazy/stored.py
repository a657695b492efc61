"""Fitted tables that stay in the engine until something in memory asks for them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import Kind, canonical
from meanfold.engines.lazy.backends import Engine, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROWS,
    TIME,
    WEIGHT,
    is_anchored,
    sum_names,
    to_evidence,
)
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, stamp
from meanfold.schemes.timeline import Timeline, TimeRuns
from meanfold.schemes.timing import Timing
from meanfold.state.base import Table

_RUNS_IN_REACH, _MOST_RUNS = 100, 20_000
"""Times are fetched in runs so short that the gaps within them do not matter, but not too many."""


@dataclass(frozen=True)
class StoredKey:
    """The tables of one key."""

    on: Sequence[str]
    types: Sequence[pa.DataType]
    totals: SizedFrame
    history: SizedFrame | None = None


class StoredTimeline(Timeline):
    """The evidence of all rows by time, which can be as long as the rows themselves."""

    def __init__(
        self, timing: Timing, engine: Engine, cells: SizedFrame, plan: Plan, kind: Kind
    ) -> None:
        self.timing = timing
        self.kind = kind
        self.cells = cells
        self._engine, self._plan, self._read = engine, plan, engine.reader(cells)
        ends = engine.fetch(cells.frame.select(start=nw.col(TIME).min(), end=nw.col(TIME).max()))
        self._start, self._end = ends["start"][0].as_py(), ends["end"].to_numpy()

    def __repr__(self) -> str:
        return f"<a timeline on {self._engine.name}>"

    @cached_property
    def history(self) -> History:
        table = self._read([TIME, *sum_names(self._plan)]).sort_by(TIME)
        evidence = to_evidence(table, self._plan)
        return History(np.arange(len(table)), evidence, table[TIME].to_numpy())

    @property
    def end(self) -> np.ndarray:
        return np.asarray(self._end)

    def runs(self, reach: float) -> TimeRuns:
        time, start = nw.col(TIME), float(self._start)
        width = max(reach / _RUNS_IN_REACH, (self._end.item() - start) / _MOST_RUNS)
        numbered = self.cells.frame.with_columns(
            run=((time.cast(nw.Float64) - start) / width).floor()
        )
        runs = numbered.group_by("run").agg(
            first=time.min(), last=time.max(), weight=nw.col(WEIGHT).sum(), n_times=nw.len()
        )
        table = self._engine.fetch(runs).sort_by("first")
        return TimeRuns(*(table[name].to_numpy() for name in TimeRuns._fields))


class StoredTables(Mapping[Path, Table]):
    """`Fitted.tables` after a fit on an engine."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        stored: Mapping[Path, StoredKey],
        timeline: Timeline | None,
        *,
        weighted: bool,
    ) -> None:
        self.stored = stored
        self._plan, self._timeline = plan, timeline
        self._totals = {path: engine.reader(own.totals) for path, own in stored.items()}
        self._cells = {
            path: engine.reader(own.history) for path, own in stored.items() if own.history
        }
        self._counted = [ROWS] if weighted else []
        self._fetched: dict[Path, Table] = {}

    def __getitem__(self, path: Path) -> Table:
        if path not in self._fetched:
            self._fetched[path] = self._fetch(self.stored[path], self._plan.key[path[0]])
        return self._fetched[path]

    def __iter__(self) -> Iterator[Path]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def _fetch(self, stored: StoredKey, key: Key) -> Table:
        anchored = is_anchored(self._plan) and self._plan.has_spread(key)
        read = partial(to_evidence, plan=self._plan, anchored=anchored)
        columns = [*stored.on, *sum_names(self._plan)]
        table = self._totals[key.path]([*columns, *self._counted])
        values = [canonical(table[name]) for name in stored.on]
        levels, codes = key.levels_of(values)
        fetched = Table(levels, read(table).added_up(codes, len(levels)))
        if stored.history is None or self._timeline is None:
            return fetched
        cells = self._cells[key.path]([*columns, TIME])
        times = self._timeline.history.times
        codes = _find(levels, [canonical(cells[name]) for name in stored.on])
        stamps = stamp(codes, np.searchsorted(times, cells[TIME].to_numpy()))
        order = np.argsort(stamps)
        history = History(stamps[order], read(cells).take(order), times)
        return replace(fetched, history=history)


def without_levels(key: Key, overall: Evidence) -> Table:
    levels, codes = Levels.of([Dictionary.of(pa.nulls(0, pa.int64())) for _ in key.members])
    return Table(levels, overall.take(codes))


def _find(levels: Levels, values: Sequence[pa.Array]) -> Integers:
    pairs = zip(levels.members, values, strict=True)
    return levels.find([dictionary.find(column, "") for dictionary, column in pairs])
