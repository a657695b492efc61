"""Serving an `Aggregator`: its fitted history, and the events observed since."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import NUMBERS
from meanfold.data.objects import from_objects
from meanfold.data.threads import turn_at
from meanfold.engines.memory import aggregate
from meanfold.engines.row.event_values import LevelReader, plain_value, read_amount
from meanfold.engines.row.program import Row, level_finder
from meanfold.engines.row.server import RowsFrame, Server, read_time
from meanfold.errors import WrongTypeError
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey, Key, Member
from meanfold.levels import Levels
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import OLDEST, Moments, stamp, unstamp
from meanfold.schemes.times import in_seconds
from meanfold.schemes.timing import Stretch
from meanfold.state.aggregates import as_lookups, history_of, owners, sums_of
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST

_ByLevel: TypeAlias = dict[Hashable, tuple[list[float], list[Any]]]
"""For one key, the times and values of each level's events, in order of time."""


class _Event(NamedTuple):
    """An event that was checked and typed."""

    time: float
    levels: list[Any]
    """Its value of each member of the keys."""
    amounts: dict[str, float]
    entries: list[tuple[Hashable, Any]]
    """For each key, `_Log.read`."""


@dataclass
class _Index:
    """The first ``n_events`` events, for each key by level."""

    n_events: int
    by_key: list[_ByLevel]


class WithEvents(NamedTuple):
    """The fitted state with the first ``n_events`` events added."""

    n_events: int
    whole: Fitted
    lookups: Fitted


class EventServer(Server):
    """An event counts from the moment that it is appended to the list. All else follows from it."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(as_lookups(fitted))
        self._whole, self._plan = fitted, AggregatePlan.of(fitted)
        self._events: list[_Event] = []
        self._index: _Index | None = None
        self._with_events = WithEvents(0, fitted, self.fitted)
        self._columns = self._plan.of_a_query
        self._summed = {key.of for key in self._plan.keys if key.of and not key.distinct}

    def encode(self, row: Row, n_jobs: Any) -> dict[str, float]:
        row = self._by_name(row, self._columns)
        if self._plan.past or self._events:
            time, values = self._time(row), dict[str, float]()
            if self._whole.timeline:
                self._whole.timeline.require_untrimmed_for(time)
            with turn_at(self):
                for log, recent in zip(self._logs, self._indexed(), strict=True):
                    values |= log.values(row, time if self._plan.past else 1, recent)
        else:
            values = super().encode(row, n_jobs)
        for name, (column, operation) in self._plan.relative_outputs.items():
            values[name] = operation(read_amount(row, column), values[name])
        return values

    def observe(self, row: Row) -> None:
        if hasattr(row, "columns") or not hasattr(row, "items"):
            raise WrongTypeError("observe takes one row as a dict. For a table, use partial_fit.")
        row, readers = self._by_name(row, self._plan.of_an_event), self._readers.values()
        levels = [reader.read(row) for reader in readers]
        amounts = {name: read_amount(row, name) for name in self._summed}
        event = _Event(self._time(row), levels, amounts, [log.read(row) for log in self._logs])
        with turn_at(self):
            for reader, level in zip(readers, levels, strict=True):
                reader.accept(level)
            self._events.append(event)
            self._indexed()

    def with_events(self, add: Callable[[Fitted, Fitted], Fitted]) -> WithEvents:
        """The state with all events so far. Each is added only once, unless two threads race."""
        known = self._with_events
        if events := self._events[known.n_events :]:
            whole = add(known.whole, self._fit(events))
            known = WithEvents(known.n_events + len(events), whole, as_lookups(whole))
            self._with_events = known
        return known

    def _fit(self, events: Sequence[_Event]) -> Fitted:
        times, levels, amounts, _ = zip(*events, strict=True)
        by_member = dict(zip(self._readers, zip(*levels, strict=True), strict=True))

        def read(member: Member) -> pa.Array:
            return from_objects(list(by_member[member]))

        timeline = self._whole.timeline
        when = (Moments.of(np.array(times)), timeline.kind) if timeline else None
        return aggregate.fit(self._plan, RowsFrame(amounts, [*self._summed]), when, read=read)

    def _indexed(self) -> list[_ByLevel]:
        """Bring the index up to date. If that is interrupted, the next call builds it anew."""
        if self._index and self._index.n_events == len(self._events):
            return self._index.by_key
        index, self._index = self._index or _Index(0, [{} for _ in self._logs]), None
        for event in self._events[index.n_events :]:
            for by_level, (level, value) in zip(index.by_key, event.entries, strict=True):
                if value is not None:
                    times, values = by_level.setdefault(level, ([], []))
                    times.insert(at := bisect_right(times, event.time), event.time)
                    values.insert(at, value)
            index.n_events += 1
        self._index = index
        return index.by_key

    @cached_property
    def _readers(self) -> dict[Member, LevelReader]:
        readers = {}
        for key in self._plan.keys:
            dictionaries = self._whole.tables[key.path].levels.members
            for member, dictionary in zip(key.members, dictionaries, strict=True):
                readers[member] = LevelReader(member, dictionary.values.type)
        return readers

    @cached_property
    def _logs(self) -> list["_Log"]:
        return [_Log(self._whole, key) for key in self._plan.keys]

    def _time(self, row: Row) -> float:
        if not (timeline := self._whole.timeline):
            return 0
        time, kind = read_time(row[timeline.timing.column], timeline.timing.column)
        timeline.require_kind(kind)
        return time


class _Log:
    """One key's cells of the fit, laid out for single rows."""

    def __init__(self, fitted: Fitted, key: AggregatedKey) -> None:
        self._fitted, self._key, plan = fitted, key, AggregatePlan.of(fitted)
        self._statistics, past = plan.aggregates(key), plan.past
        self._outputs = [output.name for output in plan.outputs[key.name]]
        self._reads_squares = plan.reads_squares(key)
        timing = past.timing if past else None
        self._delay = timing.delay if timing else 0
        self._stretches = timing.stretches if timing else (Stretch(),)
        self._half_life = timing.half_life if timing else None
        self._history, levels = history_of(fitted, key), fitted.tables[key.path].levels
        stamps = self._history.stamps
        if key.distinct:  # the cells of pairs, in the order of the group's level and the time
            self._pair = _Identity(key, levels)
            (levels, places), (pairs, moments) = owners(levels), unstamp(stamps)
            order = np.argsort(stamps := stamp(places[pairs], moments))
            stamps, self._pairs = stamps[order], pairs[order]
        self._level, self._size = _Identity(key.group, levels), len(levels)
        self._stamps: Any = np.ascontiguousarray(stamps).data  # whose items are Python numbers
        self._times: Any = np.ascontiguousarray(self._history.times).data

    def read(self, row: Row) -> tuple[Hashable, Any]:
        """A row's level, and what it adds to it: None for nothing."""
        of, value = self._key.of, 0.0
        if of is not None and self._key.distinct:
            return self._level(row), None if plain_value(row[of]) is None else self._pair(row)
        if of is not None:
            value = read_amount(row, of)
        return self._level(row), None if math.isnan(value) else value

    def values(self, row: Row, time: float, recent: _ByLevel) -> dict[str, float]:
        level, now = self._level(row), time - self._delay
        first = (level if isinstance(level, int) else self._size) << 32
        times, values = recent.get(level, ((), ()))

        def before(bound: float) -> tuple[int, int]:
            cell = bisect_left(self._stamps, first + bisect_left(self._times, bound))
            return cell, bisect_left(times, bound)

        at_cutoff, seen = before(now), []
        for stretch in self._stretches:
            start, since = before(-math.inf if stretch.start is None else now - stretch.start)
            stop, last = before(now - stretch.end) if stretch.end else at_cutoff
            if self._key.distinct:
                count = len({*self._pairs[start:stop].tolist(), *values[since:last]})
                seen.append(Evidence(count, count))
            else:
                seen.append(self._seen(start, stop, times[since:last], values[since:last], time))
        computed = (s.of(evidence, NUMBERS) for s in self._statistics for evidence in seen)
        return dict(zip(self._outputs, map(float, computed), strict=True))

    def _seen(
        self, start: int, stop: int, times: Sequence[float], values: Sequence[float], time: float
    ) -> Evidence:
        """The evidence of some cells and some events together."""
        old, latest, weights = Evidence(0.0, 0.0), [*times[-1:]], [1.0] * len(values)
        if stop > start:
            latest.append(self._times[self._stamps[stop - 1] & 0xFFFFFFFF])
        if not latest:
            return Evidence(0.0, 0.0, summaries=dict.fromkeys(("min", "max", "since_last"), 0.0))
        sums, bounds = sums_of(self._fitted, self._key), (np.array([start]), np.array([stop]))
        if half_life := self._half_life:
            now = min(time - self._delay, max(latest) + int(OLDEST * half_life) + 1)
            weights = [2.0 ** ((own - now) / half_life) for own in times]
            old = sums.decayed_between(*bounds, np.array([now]), half_life).map(_number)
        elif stop > start:
            old = sums.between(*bounds).map(_number)
        new = Evidence(sum(weights), sum(map(mul, weights, values)))
        if self._reads_squares:
            anchor = (old.total - old.anchored_total) / old.weight if old.weight else values[0]
            near = [value - anchor for value in values]
            weighted = list(map(mul, weights, near))
            new = replace(new, squares=sum(map(mul, weighted, near)), anchored=sum(weighted))
        summaries = {}
        for statistic in self._statistics:
            if statistic == SINCE_LAST and self._fitted.timeline:
                gap = time - max(latest)
                summaries[statistic.name] = in_seconds(gap, self._fitted.timeline.kind)
            elif statistic.combines == "adds":
                cells = self._history.evidence.summaries[statistic.name][0, start:stop]
                summaries[statistic.name] = statistic.combine().reduce(np.append(cells, values))
        return replace(old + new, summaries=summaries)


class _Identity:
    """A row's level as its code or, if it is unseen, as its values."""

    def __init__(self, key: Key, levels: Levels) -> None:
        self._find, self._unseen = level_finder(key, levels), len(levels)
        self._members = [(str(member.column), member.for_one_row()) for member in key.members]

    def __call__(self, row: Row) -> Hashable:
        if (code := self._find(row)) < self._unseen:
            return code
        values = (derive(row[name]) if derive else row[name] for name, derive in self._members)
        return tuple(map(plain_value, values))


def _number(part: np.ndarray) -> float:
    return part.item() if part.size else 0.0
