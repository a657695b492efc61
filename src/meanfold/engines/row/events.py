"""Serving an `Aggregator` row by row: its fitted history, and the events observed since.

Adding one event to the fitted arrays would copy them, so `observe` only appends it to a list. A
single row is answered from both: from a run of the fitted cells, and from an index of the events.
Whatever needs whole tables, such as ``save``, asks `EventServer.with_events` to add the events.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import NUMBERS, Integers
from meanfold.data.objects import from_objects
from meanfold.data.threads import turn_at
from meanfold.engines.memory import aggregate
from meanfold.engines.row.event_values import LevelReader, plain_value, read_amount
from meanfold.engines.row.program import Row, level_finder
from meanfold.engines.row.server import RowsFrame, Server, is_one_row
from meanfold.errors import WrongTypeError
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey, Key, Member
from meanfold.levels import Levels
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.options import Jobs
from meanfold.schemes.history import OLDEST, Moments, stamp, unstamp
from meanfold.schemes.times import Ticks
from meanfold.schemes.timing import Stretch
from meanfold.state.aggregates import as_lookups, owners, sums_in
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST

_Entry: TypeAlias = tuple[Hashable, Any]
"""An event's level of one key, and the value that it adds there. The value None adds nothing."""
_EventsByLevel: TypeAlias = dict[Hashable, tuple[list[Ticks], list[Any]]]
"""The times and the values of each level's events, in order of time, for one key."""

# Without `Past`, all rows and events count as being at one time, and a row is asked for after it.
_TIME_OF_ALL_EVENTS = 0
_TIME_AFTER_ALL_EVENTS = 1

_NOTHING_SEEN = Evidence(0.0, 0.0, summaries={"min": 0.0, "max": 0.0, SINCE_LAST.name: 0.0})


class Event(NamedTuple):
    """An event that was checked and typed."""

    time: Ticks
    levels: list[Any]
    """The event's value of each member of the keys."""
    amounts: dict[str, float]
    """The event's number in each column that is summed up."""
    entries: list[_Entry]
    """What the event adds to each key."""


@dataclass
class _Index:
    """The first ``n_events`` events, for each key by level."""

    n_events: int
    by_key: list[_EventsByLevel]

    def add(self, event: Event) -> None:
        for by_level, (level, value) in zip(self.by_key, event.entries, strict=True):
            if value is not None:
                times, values = by_level.setdefault(level, ([], []))
                position = bisect_right(times, event.time)
                times.insert(position, event.time)
                values.insert(position, value)
        self.n_events += 1


class WithEvents(NamedTuple):
    """The fitted state with the first ``n_events`` events added."""

    n_events: int
    whole: Fitted
    lookups: Fitted
    """That state as `as_lookups` gives it."""


class EventServer(Server):
    """A `Server` that also observes events.

    An event counts from the moment that it is appended to the list. All else is derived from the
    list, so an interrupt can lose no event that was accepted.
    """

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(as_lookups(fitted))
        self._whole = fitted
        self._plan = AggregatePlan.of(fitted)
        self._columns = self._plan.of_a_query
        self._summed = {key.of for key in self._plan.keys if key.of and not key.distinct}
        self._events: list[Event] = []
        self._index: _Index | None = None
        self._with_events = WithEvents(0, fitted, self.fitted)

    def encode(self, row: Row, n_jobs: Jobs) -> dict[str, float]:
        row = self._by_name(row, self._columns)
        timeline = self._whole.timeline
        if timeline:
            time = self._time_of(row)
            timeline.require_untrimmed_for(time)
            values = self._values_at(row, time)
        elif self._events:
            values = self._values_at(row, _TIME_AFTER_ALL_EVENTS)
        else:
            values = super().encode(row, n_jobs)
        for name, (column, operation) in self._plan.relative_outputs.items():
            values[name] = operation(read_amount(row, column), values[name])
        return values

    def _values_at(self, row: Row, time: Ticks) -> dict[str, float]:
        values: dict[str, float] = {}
        with turn_at(self):
            for key, events in zip(self._keys, self._indexed_events(), strict=True):
                values |= key.values(row, time, events)
        return values

    def observe(self, row: Row) -> None:
        """Add an event. All that can refuse it comes before any change."""
        self.accept(self.checked(row))

    def checked(self, row: Row) -> Event:
        """Return a row as an event, or refuse it. This changes nothing."""
        if not is_one_row(row):
            problem = "observe takes one row as a dict."
            raise WrongTypeError(problem, "For a table, use partial_fit.")
        row = self._by_name(row, self._plan.of_an_event)
        levels = [reader.read(row) for reader in self._readers.values()]
        amounts = {name: read_amount(row, name) for name in self._summed}
        return Event(self._time_of(row), levels, amounts, [key.entry(row) for key in self._keys])

    def accept(self, event: Event) -> None:
        """Add an event that `checked` has returned."""
        with turn_at(self):
            for reader, level in zip(self._readers.values(), event.levels, strict=True):
                reader.accept(level)
            self._events.append(event)
            self._indexed_events()

    @property
    def n_events(self) -> int:
        """The number of events that were accepted."""
        return len(self._events)

    def with_events(
        self, add: Callable[[Fitted, Fitted], Fitted], n_events: int | None = None
    ) -> WithEvents:
        """Return the state with all events, or the first ``n_events``, which ``add`` joins to it.

        The result is kept, so an event is added only once, unless two threads race to do it.
        """
        state = self._with_events
        if n_events is not None and n_events < state.n_events:  # Another thread is further on.
            state = WithEvents(0, self._whole, self.fitted)
        new_events = self._events[state.n_events : n_events]
        if new_events:
            whole = add(state.whole, self._fit(new_events))
            state = WithEvents(state.n_events + len(new_events), whole, as_lookups(whole))
            self._with_events = state
        return state

    def _fit(self, events: Sequence[Event]) -> Fitted:
        """Fit the plan to some events alone."""
        times, levels, amounts, _ = zip(*events, strict=True)
        by_member = dict(zip(self._readers, zip(*levels, strict=True), strict=True))

        def read_member(member: Member) -> pa.Array:
            return from_objects(list(by_member[member]))

        timeline = self._whole.timeline
        when = (Moments.of(np.array(times)), timeline.kind) if timeline else None
        frame = RowsFrame(amounts, list(self._summed))
        return aggregate.fit(self._plan, frame, when, read_member=read_member)

    def _indexed_events(self) -> list[_EventsByLevel]:
        """Bring the index up to date with the list, and return the events of each key."""
        index = self._index
        if index is None:
            index = _Index(0, [{} for _ in self._keys])
        elif index.n_events == len(self._events):
            return index.by_key
        self._index = None  # If the update is interrupted, the next call builds the index anew.
        for event in self._events[index.n_events :]:
            index.add(event)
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
    def _keys(self) -> list["_KeyServer"]:
        return [
            _DistinctServer(self._whole, key) if key.distinct else _SumServer(self._whole, key)
            for key in self._plan.keys
        ]

    def _time_of(self, row: Row) -> Ticks:
        timeline = self._whole.timeline
        if timeline is None:
            return _TIME_OF_ALL_EVENTS
        time, kind = timeline.timing.read_one(row[timeline.timing.column])
        timeline.require_kind(kind)
        return time


class _KeyServer(ABC):
    """Finds what a row sees of one key: a run of the fitted cells, and a run of the events."""

    def __init__(
        self, fitted: Fitted, key: AggregatedKey, levels: Levels, stamps: Integers
    ) -> None:
        """``levels`` are those of the key's group, and ``stamps`` the sorted cells of those."""
        plan = AggregatePlan.of(fitted)
        self._of = key.of
        self._statistics = plan.aggregates(key)
        self._output_names = [output.name for output in plan.outputs[key.name]]
        timing = fitted.timeline.timing if fitted.timeline else None
        self._delay = timing.delay if timing else 0
        self._stretches = timing.stretches if timing else (Stretch(),)
        self._level_of = _level_identifier(key.group, levels)
        self._n_levels = len(levels)
        self._stamps = _as_python_numbers(stamps)
        self._times = _as_python_numbers(fitted.tables[key.path].as_history().times)

    @abstractmethod
    def entry(self, row: Row) -> _Entry:
        """Return what a row adds to the key as an event."""

    @abstractmethod
    def _evidence(
        self,
        start: int,
        stop: int,
        times: Sequence[Ticks],
        values: Sequence[Any],
        time: Ticks,
        window: int,
    ) -> Evidence:
        """Return what a row at a ``time`` sees in the cells ``start:stop`` and in some events."""

    def values(self, row: Row, time: Ticks, events: _EventsByLevel) -> dict[str, float]:
        """Return the key's outputs for a row at a time, by name."""
        level = self._level_of(row)
        code = level if isinstance(level, int) else self._n_levels
        first_stamp = code << 32  # This is `stamp` for the rank 0, without NumPy.
        times, values = events.get(level, ((), ()))

        def first_from(bound: float) -> tuple[int, int]:
            """Return the level's first cell, and its first event, at or after a time."""
            cell = bisect_left(self._stamps, first_stamp + bisect_left(self._times, bound))
            return cell, bisect_left(times, bound)

        cutoff = time - self._delay
        at_cutoff = first_from(cutoff)
        by_window = []
        for window, stretch in enumerate(self._stretches):
            start, since = first_from(
                -math.inf if stretch.start is None else cutoff - stretch.start
            )
            stop, until = first_from(cutoff - stretch.end) if stretch.end else at_cutoff
            seen = self._evidence(
                start, stop, times[since:until], values[since:until], time, window
            )
            by_window.append(seen)
        outputs = [float(stat.of(seen, NUMBERS)) for stat in self._statistics for seen in by_window]
        return dict(zip(self._output_names, outputs, strict=True))


class _DistinctServer(_KeyServer):
    """Serves ``nunique``. The key's own levels are pairs of a group's level and a value."""

    def __init__(self, fitted: Fitted, key: AggregatedKey) -> None:
        table = fitted.tables[key.path]
        levels, level_of_pair = owners(table.levels)
        pairs, ranks = unstamp(table.as_history().stamps)
        stamps = stamp(level_of_pair[pairs], ranks)
        order = np.argsort(stamps)
        super().__init__(fitted, key, levels, stamps[order])
        self._pair_of_cell = pairs[order]
        self._pair_of = _level_identifier(key, table.levels)

    def entry(self, row: Row) -> _Entry:
        has_value = plain_value(row[self._of]) is not None
        return self._level_of(row), self._pair_of(row) if has_value else None

    def _evidence(
        self,
        start: int,
        stop: int,
        times: Sequence[Ticks],
        values: Sequence[Any],
        time: Ticks,
        window: int,
    ) -> Evidence:
        count = len({*self._pair_of_cell[start:stop].tolist(), *values})
        return Evidence(count, count)


class _SumServer(_KeyServer):
    """Serves a key that counts rows or sums a column."""

    def __init__(self, fitted: Fitted, key: AggregatedKey) -> None:
        plan = AggregatePlan.of(fitted)
        table = fitted.tables[key.path]
        self._history = table.as_history()
        super().__init__(fitted, key, table.levels, self._history.stamps)
        self._sums = sums_in(table, plan, key)
        self._reads_squares = plan.reads_squares(key)
        self._extremes = plan.summarised(key)
        self._has_since_last = SINCE_LAST in self._statistics
        self._timeline = fitted.timeline

    def entry(self, row: Row) -> _Entry:
        amount = 0.0 if self._of is None else read_amount(row, self._of)
        return self._level_of(row), None if math.isnan(amount) else amount

    def _evidence(
        self,
        start: int,
        stop: int,
        times: Sequence[Ticks],
        values: Sequence[Any],
        time: Ticks,
        window: int,
    ) -> Evidence:
        last_times = list(times[-1:])
        if stop > start:
            last_rank = self._stamps[stop - 1] & 0xFFFFFFFF  # This is `unstamp`, without NumPy.
            last_times.append(self._times[last_rank])
        if not last_times:
            return _NOTHING_SEEN
        latest = max(last_times)
        summaries = {}
        if self._has_since_last and self._timeline:
            summaries[SINCE_LAST.name] = self._timeline.elapsed(time - latest)
        for statistic in self._extremes:
            of_cells = self._history.evidence.summaries[statistic.name][0, start:stop]
            summaries[statistic.name] = statistic.combine().reduce(np.append(of_cells, values))

        run = np.array([start]), np.array([stop])
        if half_life := self._timeline and self._timeline.timing.half_life_in(window):
            # Fading stops long after the latest row, so that a mean stays defined.
            cutoff = min(time - self._delay, latest + int(OLDEST * half_life) + 1)
            weights = [2.0 ** ((event_time - cutoff) / half_life) for event_time in times]
            cells = self._sums.decayed_between(*run, np.array([cutoff]), half_life).map(_as_number)
        else:
            weights = [1.0] * len(values)
            cells = self._sums.between(*run).map(_as_number) if stop > start else Evidence(0.0, 0.0)
        return replace(cells + self._of_events(values, weights, cells), summaries=summaries)

    def _of_events(
        self, values: Sequence[float], weights: list[float], cells: Evidence
    ) -> Evidence:
        """Sum some events, with their squares measured from the same anchor as the cells'."""
        weight, total = sum(weights), sum(map(mul, weights, values))
        if not self._reads_squares:
            return Evidence(weight, total)
        anchor = (cells.total - cells.anchored_total) / cells.weight if cells.weight else values[0]
        distances = [value - anchor for value in values]
        weighted = list(map(mul, weights, distances))
        return Evidence(weight, total, sum(map(mul, weighted, distances)), anchored=sum(weighted))


def _level_identifier(key: Key, levels: Levels) -> Callable[[Row], Hashable]:
    """Return the function that gives a row's level as its code or, if unseen, as its values."""
    find = level_finder(key, levels)
    n_levels = len(levels)
    members = [(str(member.column), member.for_one_row()) for member in key.members]

    def identify(row: Row) -> Hashable:
        code = find(row)
        if code < n_levels:
            return code
        values = (derive(row[name]) if derive else row[name] for name, derive in members)
        return tuple(map(plain_value, values))

    return identify


def _as_python_numbers(numbers: np.ndarray) -> Sequence[Any]:
    """Return a view whose items are Python numbers, which `bisect` compares fast and exactly."""
    return cast(Sequence[Any], np.ascontiguousarray(numbers).data)


def _as_number(sums: np.ndarray) -> float:
    """Return the sum of one run. A key that only counts has an empty array for its total."""
    return sums.item() if sums.size else 0.0
