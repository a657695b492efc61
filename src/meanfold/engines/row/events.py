"""Serving an `Aggregator`: its fitted history, and the events observed since."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from operator import mul
from threading import RLock
from typing import Any

import numpy as np

from meanfold.data.arithmetic import NUMBERS
from meanfold.data.objects import as_column
from meanfold.engines.memory import aggregate
from meanfold.engines.row.finders import Row, level_finder
from meanfold.engines.row.server import RowsFrame, Server, read_time
from meanfold.errors import DataError
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key
from meanfold.keys.aggregated import AggregatedKey
from meanfold.levels import Levels
from meanfold.plan.aggregates import read_amounts
from meanfold.schemes.history import OLDEST, Moments, stamp, unstamp
from meanfold.schemes.times import in_seconds, ticks
from meanfold.state.aggregates import as_lookups, history_of, owners, plan_of, sums_of
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST


class EventServer(Server):
    """Events are only ever appended, and the fitted state is not changed."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(as_lookups(fitted))
        self._whole, self._plan, self.lock = fitted, plan_of(fitted), RLock()
        self._events: list[tuple[float, dict[str, Any]]] = []
        read = {name for key in self._plan.keys for name in key.group.columns}
        read |= {relation.column for relation in self._plan.related.values()}
        read |= set(self._plan.scheme.columns)
        self._columns = tuple(name for name in self._plan.needed if name in read)

    def encode(self, row: Row, n_jobs: Any) -> dict[str, float]:
        row = self._by_name(row, self._columns)
        if self._plan.past or self._events:
            time, values = self._time(row), dict[str, float]()
            self._whole.require_untrimmed_for(time)
            with self.lock:
                for log in self._logs:
                    values |= log.values(row, time if self._plan.past else 1)
        else:
            values = super().encode(row, n_jobs)
        for name, (column, operation) in self._plan.related.items():
            values[name] = operation(_amount(row, column), values[name])
        return values

    def observe(self, row: Row) -> None:
        if hasattr(row, "columns") or not hasattr(row, "items"):
            raise TypeError("observe takes one row as a dict. For a table, use partial_fit.")
        row = self._by_name(row, self._plan.needed)
        row = {name: _storable(row[name], name) for name in self._plan.needed}
        time = self._time(row)
        with self.lock:
            entries = [log.read(row) for log in self._logs]  # it may refuse, so it goes first
            for log, (level, value) in zip(self._logs, entries, strict=True):
                log.add(level, time, value)
            self._events.append((time, row))

    def fit_events(self, start: int) -> tuple[Fitted | None, int]:
        """The state of the events from a position on, and the number of all events."""
        if not (events := self._events[start:]):
            return None, start
        times, rows = zip(*events, strict=True)
        timeline = self._whole.timeline
        when = (Moments.of(np.array(times)), timeline.family) if timeline else None
        frame = RowsFrame(rows, self._plan.needed)
        return aggregate.fit(self._plan, frame, when), start + len(events)

    @cached_property
    def _logs(self) -> list["_Log"]:
        return [_Log(self._whole, key) for key in self._plan.keys]

    def _time(self, row: Row) -> float:
        if not (timeline := self._whole.timeline):
            return 0
        time, family = read_time(row[timeline.past.time_column], timeline.past.time_column)
        timeline.past.require_family(timeline.family, family)
        return time


class _Log:
    """One key's cells of the fit and, by level, the times and values of its later events."""

    def __init__(self, fitted: Fitted, key: AggregatedKey) -> None:
        self._fitted, self._key, plan = fitted, key, plan_of(fitted)
        self._statistics, past = plan.aggregates(key), plan.past
        self._outputs = [output.name for output in plan.outputs[key.name]]
        self._delay = ticks(past.delay) if past else 0
        self._windows = [
            math.inf if w is None else ticks(w) for w in (past.windows if past else [None])
        ]
        self._half_life = ticks(past.half_life) if past and past.half_life else None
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
        self._recent: dict[Hashable, tuple[list[float], list[Any]]] = {}

    def read(self, row: Row) -> tuple[Hashable, Any]:
        """A row's level, and what it adds to it: None for nothing."""
        of, value = self._key.of, 0.0
        if of is not None and self._key.distinct:
            return self._level(row), None if _plain(row[of]) is None else self._pair(row)
        if of is not None:
            value = _amount(row, of)
        return self._level(row), None if math.isnan(value) else value

    def add(self, level: Hashable, time: float, value: Any) -> None:
        if value is not None:
            times, values = self._recent.setdefault(level, ([], []))
            times.insert(at := bisect_right(times, time), time)
            values.insert(at, value)

    def values(self, row: Row, time: float) -> dict[str, float]:
        level, now = self._level(row), time - self._delay
        first = (level if isinstance(level, int) else self._size) << 32
        times, values = self._recent.get(level, ((), ()))

        def before(bound: float) -> tuple[int, int]:
            cell = bisect_left(self._stamps, first + bisect_left(self._times, bound))
            return cell, bisect_left(times, bound)

        (stop, last), seen = before(now), []
        for window in self._windows:
            start, since = before(now - window)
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
        if self._fitted.plan.has_spread(self._key):
            anchor = (old.total - old.anchored_total) / old.weight if old.weight else values[0]
            near = np.subtract(values, anchor)
            new = replace(new, squares=near**2 @ weights, anchored=near @ weights)
        summaries = {}
        for statistic in self._statistics:
            if statistic == SINCE_LAST and self._fitted.timeline:
                gap = time - max(latest)
                summaries[statistic.name] = in_seconds(gap, self._fitted.timeline.family)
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
        return tuple(_plain(derive(row[n]) if derive else row[n]) for n, derive in self._members)


def _plain(value: Any) -> Hashable:
    """A value in a form that equals any other of the same level. Missing is None."""
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if type(value) not in (str, int, float, type(None)):
        value = as_column(value)[0].as_py()
    return value if value == value else None


def _storable(value: Any, name: str) -> Any:
    """Events become columns later, when one that did not fit would stop every `save`."""
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            problem = "Column {column!r} holds text that is not valid Unicode."
            raise DataError(problem, "Replace its lone surrogates.", column=name) from None
    return _plain(value) if isinstance(value, Decimal) else value


def _amount(row: Row, name: str) -> float:
    value = row[name]
    if value is None:
        return math.nan
    if isinstance(value, int | float | np.integer | np.floating) and not math.isinf(value):
        return float(value)
    return float(read_amounts(as_column(value), name)[0])


def _number(part: np.ndarray) -> float:
    return part.item() if part.size else 0.0
