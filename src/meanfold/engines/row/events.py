"""Serving an `Aggregator` row by row: its fitted history, and the events observed since.

Adding one event to the fitted arrays would copy them, so `observe` only appends it to a list. A
row is answered from both, by an `AggregateProgram` and an index of the events. Whatever needs whole
tables, such as ``save``, asks `EventServer.with_events` to add the events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame
from meanfold.data.objects import from_objects
from meanfold.data.threads import turn_at
from meanfold.engines.memory import aggregate
from meanfold.engines.row.aggregates import AggregateProgram, Entry, EventsByLevel, add_entry
from meanfold.engines.row.event_values import LevelReader, read_amount
from meanfold.engines.row.layers import Layers
from meanfold.engines.row.program import Row
from meanfold.engines.row.server import RowsFrame, Server, is_one_row
from meanfold.errors import WrongTypeError
from meanfold.keys import Member
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.options import Jobs
from meanfold.schemes.history import Moments
from meanfold.schemes.times import Ticks, later_of, read_time
from meanfold.state.aggregates import as_lookups
from meanfold.state.fitted import Fitted

# Without `Past`, all rows and events count as being at one time, and a row is asked for after it.
_TIME_OF_ALL_EVENTS = 0
_TIME_AFTER_ALL_EVENTS = 1

_FEW_ROWS = 150
"""So many rows take less time one by one than adding them to any long history."""


class Event(NamedTuple):
    """An event that was checked and typed."""

    time: Ticks
    levels: list[Any]
    """The event's value of each member of the keys."""
    amounts: dict[str, float]
    """The event's number in each column that is summed up."""
    entries: list[Entry]
    """What the event adds to each key."""
    exact_time: Ticks | None
    """Under periods, the time before it was cut down."""


@dataclass
class _Index:
    """The first ``n_events`` events, for each key by level."""

    n_events: int
    by_key: list[EventsByLevel]
    latest: Ticks | None = None
    """The last `Event.exact_time`."""

    def add(self, event: Event) -> None:
        for by_level, (level, value) in zip(self.by_key, event.entries, strict=True):
            add_entry(by_level, event.time, level, value)
        if event.exact_time is not None:
            self.latest = later_of(self.latest, event.exact_time)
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

    def __init__(self, layers: Layers) -> None:
        super().__init__(layers)
        self._plan = AggregatePlan.of(self.fitted)
        self._columns = self._plan.of_a_query
        self._column_set = set(self._columns)
        self._summed = {key.of for key in self._plan.keys if key.of and not key.distinct}
        self._events: list[Event] = []
        self._index: _Index | None = None
        self._with_events: WithEvents | None = None

    def encode(self, row: Row, n_jobs: Jobs) -> dict[str, float]:
        if type(row) is not dict or not row.keys() >= self._column_set:
            row = self._by_name(row, self._columns)
        if self._goes_by_time:
            time = self._time_of(row)
            self._timeline.require_untrimmed_for(time)
            values = self._values_at(row, time)
        elif self._events:
            values = self._values_at(row, _TIME_AFTER_ALL_EVENTS)
        else:
            values = super().encode(row, n_jobs)
        for name, (column, operation) in self._plan.relative_outputs.items():
            values[name] = operation(read_amount(row, column), values[name])
        return values

    def _values_at(self, row: Row, time: Ticks) -> dict[str, float]:
        with turn_at(self):
            return self._rows.run(row, time, self._indexed_events() if self._events else None)

    def takes_one_by_one(self, frame: Frame) -> bool:
        """Say whether `transform` is faster for a table than a pass over the history."""
        timeline = self.fitted.timeline
        if timeline is None or timeline.holds_earlier_rows or not frame.n_rows:
            return False
        if not self.fitted.has_long_history and self.n_events < _FEW_ROWS:
            return False
        are_few = frame.n_rows <= max(_FEW_ROWS, self._rows_worth_a_pass)
        return are_few and self._has_plain_columns(frame)

    def transform(self, frame: Frame) -> Any:
        """Give the rows of a small table their statistics."""
        with turn_at(self):
            events = self._indexed_events()
            assert self._index
            return self._rows.transform(frame, events if self._events else None, self._index.latest)

    def take_events_of(self, other: "EventServer", n_events: int) -> None:
        """Begin with the first events of another server of the same layers."""
        self._events = other._events[:n_events]
        for event in self._events:
            self._note_levels(event)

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
        time = self._time_of(row) if self._goes_by_time else _TIME_OF_ALL_EVENTS
        exact_time = None
        if self._goes_by_time and self._timeline.timing.periods:
            column = self._timeline.timing.column
            exact_time, _ = read_time(row[column], column)
        return Event(time, levels, amounts, self._rows.entries(row), exact_time)

    def accept(self, event: Event) -> None:
        """Add an event that `checked` has returned."""
        with turn_at(self):
            self._note_levels(event)
            self._events.append(event)
            self._indexed_events()

    def _note_levels(self, event: Event) -> None:
        for reader, level in zip(self._readers.values(), event.levels, strict=True):
            reader.accept(level)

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
        if state is None or (n_events is not None and n_events < state.n_events):
            state = self._without_events  # In the second case, another thread is further on.
        new_events = self._events[state.n_events : n_events]
        if new_events:
            whole = add(state.whole, self._fit(new_events))
            state = WithEvents(state.n_events + len(new_events), whole, as_lookups(whole))
            self._with_events = state
        return state

    @cached_property
    def _without_events(self) -> WithEvents:
        whole = self.layers.whole()
        return WithEvents(0, whole, as_lookups(whole))

    def _lookups(self) -> Fitted:
        return self._without_events.lookups

    def events_as_chunks(self) -> list[Fitted]:
        """Return the state of all events alone, if there are any."""
        return [self._fit(self._events)] if self._events else []

    def _fit(self, events: Sequence[Event]) -> Fitted:
        """Fit the plan to some events alone."""
        times, levels, amounts, _, exact_times = zip(*events, strict=True)
        by_member = dict(zip(self._readers, zip(*levels, strict=True), strict=True))

        def read_member(member: Member) -> pa.Array:
            return from_objects(list(by_member[member]))

        timeline = self.fitted.timeline
        when = (Moments.of(np.array(times)), timeline.kind) if timeline else None
        frame = RowsFrame(amounts, list(self._summed))
        exact = None if exact_times[0] is None else np.array(exact_times)
        return aggregate.fit(self._plan, frame, when, read_member=read_member, exact_times=exact)

    def _indexed_events(self) -> list[EventsByLevel]:
        """Bring the index up to date with the list, and return the events of each key."""
        index = self._index
        if index is None:
            index = _Index(0, [{} for _ in self._plan.keys])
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
            dictionaries = self.fitted.tables[key.path].levels.members
            for member, dictionary in zip(key.members, dictionaries, strict=True):
                readers[member] = LevelReader(member, dictionary.values.type)
        return readers

    @cached_property
    def _rows(self) -> AggregateProgram:
        return AggregateProgram(self.layers)
