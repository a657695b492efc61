"""An `Aggregator`'s outputs for rows one by one, from its layers and from lists of events."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Mask, Operand
from meanfold.data.frames import Frame
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.stretches import by_group
from meanfold.engines.row.blocks import as_python_numbers
from meanfold.engines.row.distinct import DistinctCounter
from meanfold.engines.row.event_values import plain_value, read_amount
from meanfold.engines.row.held import events_among
from meanfold.engines.row.layers import Layer, Layers
from meanfold.engines.row.level_events import NO_EVENTS, LevelEvents
from meanfold.engines.row.program import CodeFinder, Row
from meanfold.engines.row.windows import NEVER, Seen, Windows
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey, Coded, Key
from meanfold.levels import Levels
from meanfold.plan.aggregates import AggregatePlan, read_amounts
from meanfold.schemes.times import Ticks
from meanfold.statistics.aggregates import SINCE_LAST

Entry: TypeAlias = tuple[Hashable, Any]
"""An event's level of one key, and the value that it adds there. The value None adds nothing."""
EventsByLevel: TypeAlias = dict[Hashable, LevelEvents]
"""The events of one key. A level is its code in the first layer or, if unseen, its values."""

_Source: TypeAlias = Literal["observed", "passing"]
"""Events were observed, or are the rows of the table at hand, which pass and are not kept."""

_BEST = {"min": min, "max": max}


class _Rows(NamedTuple):
    """The rows of a small table, as Python values."""

    frame: Frame
    times: list[Ticks]
    in_order: list[int]
    """The numbers of the rows, in order of time."""
    codes: dict[Levels, list[int]]
    levels: dict[str, list[Hashable]]
    """Each row's level as in `EventsByLevel`, by the name of the key."""


def add_entry(events: EventsByLevel, time: Ticks, level: Hashable, value: Any) -> None:
    if value is not None:
        if level not in events:
            events[level] = LevelEvents()
        events[level].add(time, value)


class AggregateProgram:
    """The outputs as a function of a time, the codes of levels, and the events of each key.

    Callers take turns, as reading events prepares them for the next row.
    """

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._plan = plan = AggregatePlan.of(layers.base.fitted)
        self._names = [output.name for key in plan.keys for output in plan.outputs[key.name]]
        self._searches = {
            layer.runs(key).levels: (layer, key) for key in plan.keys for layer in layers.each
        }
        """The levels among which a row is looked up. Keys of one group may share theirs."""
        self._functions: dict[tuple[_Source, ...], Callable[..., list[float]]] = {}

    # Single rows

    def run(self, row: Row, time: Ticks, events: list[EventsByLevel] | None) -> dict[str, float]:
        """Return the outputs of a row, given the events of each key if there are any."""
        codes = [find(row) for find in self._finders]
        if events is None:
            return dict(zip(self._names, self._function()(time, *codes), strict=True))
        of_levels = [
            by_level.get(identify(codes[at], row), NO_EVENTS)
            for by_level, (at, identify) in zip(events, self._identifiers, strict=True)
        ]
        values = self._function("observed")(time, *codes, *of_levels)
        return dict(zip(self._names, values, strict=True))

    def entries(self, row: Row) -> list[Entry]:
        """Return what a row adds to each key as an event."""
        finders, entries = self._finders, []
        for key, (at, identify) in zip(self._plan.keys, self._identifiers, strict=True):
            value: Any = 0.0
            if key.distinct:
                has_value = plain_value(row[key.of]) is not None
                value = self._pair_finders[key.name](row) if has_value else None
            elif key.of is not None:
                value = _none_for_nan(read_amount(row, key.of))
            entries.append((identify(finders[at](row), row), value))
        return entries

    @cached_property
    def _finders(self) -> list[CodeFinder]:
        return [layer.finder(key) for layer, key in self._searches.values()]

    @cached_property
    def _identifiers(self) -> list[tuple[int, Callable[[int, Row], Hashable]]]:
        """For each key, which code is that of the first layer, and what makes a level of it."""
        searches, base = list(self._searches), self._layers.base
        levels = [(key.group, base.runs(key).levels) for key in self._plan.keys]
        return [(searches.index(known), _identifier(group, known)) for group, known in levels]

    @cached_property
    def _pair_finders(self) -> dict[str, Callable[[Row], Hashable]]:
        def pair_finder(key: Key) -> Callable[[Row], Hashable]:
            base = self._layers.base
            pairs = base.fitted.tables[key.path].levels
            find, identify = base.finder_among(key, pairs), _identifier(key, pairs)
            return lambda row: identify(find(row), row)

        return {key.name: pair_finder(key) for key in self._plan.keys if key.distinct}

    # A table of a few rows

    def transform(
        self, frame: Frame, observed: list[EventsByLevel] | None, latest: Ticks | None
    ) -> Any:
        """Give rows what they see of the history, of any ``observed`` events and of each other.

        ``latest`` is the exact time of the last observed event, under periods.
        """
        plan, timeline, base = self._plan, self._layers.timeline, self._layers.base
        assert timeline
        moments = timeline.read(frame)
        found = {
            levels: key.group.find(frame, levels) for levels, (_, key) in self._searches.items()
        }
        rows = _Rows(
            frame,
            times=moments.times[moments.rank].tolist(),
            in_order=moments.order.tolist(),
            codes={levels: coded.codes.tolist() for levels, coded in found.items()},
            levels={
                key.name: _identities(key.group, found[base.runs(key).levels], frame)
                for key in plan.keys
            },
        )
        events: dict[_Source, dict[str, list[LevelEvents]]] = {}
        if observed is not None:
            events["observed"] = self._events_of(rows, observed)
        if plan.new_rows == "events" and len(moments.times) > 1:
            is_later = timeline.are_later(frame, moments, latest)
            is_event = events_among(
                frame, moments, is_later, self._layers.each, events.get("observed", {})
            )
            events["passing"] = self._events_of(rows, self._as_events(rows, is_event))

        of_events = [of_rows for by_key in events.values() for of_rows in by_key.values()]
        arguments = list(zip(rows.times, *rows.codes.values(), *of_events, strict=True))
        function, result = self._function(*events), Result(plan, frame)
        # In order of time, the tallies of distinct values move least.
        by_output = np.array([function(*arguments[row]) for row in rows.in_order]).T
        for name, outputs in zip(self._names, by_output, strict=True):
            result.column(name)[moments.order] = outputs
        return result.to_native()

    def _events_of(self, rows: _Rows, events: list[EventsByLevel]) -> dict[str, list[LevelEvents]]:
        """Return the events of each row's level, by the name of the key."""
        return {
            key.name: [by_level.get(level, NO_EVENTS) for level in rows.levels[key.name]]
            for key, by_level in zip(self._plan.keys, events, strict=True)
        }

    def _as_events(self, rows: _Rows, is_event: dict[Key, Mask]) -> list[EventsByLevel]:
        """Return, for each key, the rows that count as events and that another row may see."""
        events: list[EventsByLevel] = []
        for keys in by_group(self._plan):
            levels = rows.levels[keys[0].name]
            # A level's last row is seen by none. As a rule, that is most rows of a key.
            last_rows = set({levels[row]: row for row in rows.in_order}.values())
            counts = is_event[keys[0].group].tolist()
            new_rows = [row for row in rows.in_order if counts[row] and row not in last_rows]
            for key in keys:
                events.append({})
                levels, values = rows.levels[key.name], self._values_of(key, rows.frame)
                for row in new_rows:
                    add_entry(events[-1], rows.times[row], levels[row], values[row])
        return events

    def _values_of(self, key: AggregatedKey, frame: Frame) -> list[Any]:
        """Return the value that each row adds to a key as an event."""
        if key.of is None:
            return [0.0] * frame.n_rows
        if not key.distinct:
            return list(map(_none_for_nan, read_amounts(frame.column(key.of), key.of).tolist()))
        coded = key.find(frame, self._layers.base.fitted.tables[key.path].levels)
        has_value = key.members[-1].read(frame).is_valid().to_pylist()
        pairs = zip(_identities(key, coded, frame), has_value, strict=True)
        return [pair if is_valid else None for pair, is_valid in pairs]

    # The function

    def _function(self, *sources: _Source) -> Callable[..., list[float]]:
        """Return the function that takes the events of each key from each of some sources."""
        if sources not in self._functions:
            self._functions[sources] = self._recorded(sources)
        return self._functions[sources]

    def _recorded(self, sources: Sequence[_Source]) -> Callable[..., list[float]]:
        plan, windows = self._plan, Windows(self._layers.timeline)
        argument = windows.recorder.argument
        codes = {levels: argument() for levels in self._searches}
        events = {source: {key.name: argument() for key in plan.keys} for source in sources}
        results = []
        for key in plan.keys:
            its_codes = [codes[layer.runs(key).levels] for layer in self._layers.each]
            its_events = {source: by_key[key.name] for source, by_key in events.items()}
            seen = [
                self._evidence(windows, window, key, its_codes, its_events)
                for window in range(len(windows.stretches))
            ]
            for statistic in plan.aggregates(key):
                results += [statistic.of(each, windows.recorder.ops) for each in seen]
        return windows.recorder.function(results)

    def _evidence(
        self,
        windows: Windows,
        window: int,
        key: AggregatedKey,
        codes: list[Operand],
        events: dict[_Source, Operand],
    ) -> Evidence:
        """Return what a row sees of a key in one window."""
        recorder, stretch = windows.recorder, windows.stretches[window]
        runs = [
            windows.run(layer, layer.runs(key), code, stretch)
            for layer, code in zip(self._layers.each, codes, strict=True)
        ]
        bounds = list(windows.bounds(stretch))
        if key.distinct:
            cells = [[run.start, run.stop] for run in runs]
            lists = [events.get(source, NO_EVENTS) for source in ("observed", "passing")]
            counter = self._counters[key.name]
            count = recorder.call(counter.count, window, bounds, codes, cells, *lists)
            return Evidence(count, count)

        half_life = windows.half_life(window)
        spans = []
        for of_level in events.values():
            places = [recorder.call(LevelEvents.place_of, of_level, time) for time in bounds]
            spans.append([of_level, *places])
        parts = [windows.seen(run, 0, half_life) for run in runs]
        parts += [self._seen_events(windows, key, span, half_life) for span in spans]
        summaries = {}
        if self._layers.timeline:
            gap = windows.time - windows.last_of(parts)
            summaries[SINCE_LAST.name] = self._layers.timeline.elapsed(gap)
        for statistic in self._plan.summarised(key):
            best = _BEST[statistic.name]
            candidates = [recorder.call(LevelEvents.covering, *span, best) for span in spans]
            for run in runs:
                covering = run.layer.runs(key).extremes(statistic).covering
                candidates.append(recorder.call(covering, run.start, run.stop))
            summaries[statistic.name] = recorder.call(_best_of, best, *candidates)
        return replace(windows.added(parts, half_life), summaries=summaries)

    def _seen_events(
        self, windows: Windows, key: AggregatedKey, span: list[Operand], half_life: Ticks | None
    ) -> Seen:
        """Return what a row sees in a span, which is some `LevelEvents` with a start and a stop."""
        recorder = windows.recorder
        latest = recorder.call(_last_time, *span)
        weighed = recorder.call(LevelEvents.weighed, *span, half_life)
        weight, total, anchored, squares = (recorder.item(weighed, at) for at in range(2, 6))
        if half_life is None:
            weight = span[2] - span[1]
        sums = Evidence(weight, total)
        if self._plan.reads_squares(key):
            sums = Evidence(weight, total, squares, anchored=anchored)
        return Seen(sums, latest, recorder.call(LevelEvents.covering, *span, math.fsum))

    @cached_property
    def _counters(self) -> dict[str, DistinctCounter]:
        layers = self._layers.each
        return {
            key.name: DistinctCounter([self._pairs_of_cells(layer, key) for layer in layers])
            for key in self._plan.keys
            if key.distinct
        }

    def _pairs_of_cells(self, layer: Layer, key: AggregatedKey) -> Sequence[Hashable]:
        """Return the level and the value of each cell of ``nunique``, as an event would give it."""
        codes = layer.runs(key).pair_of_cell
        assert codes is not None
        if layer is self._layers.base:
            return as_python_numbers(codes)
        known = self._layers.base.fitted.tables[key.path].levels
        columns = layer.fitted.tables[key.path].levels.columns()
        members = zip(known.members, columns, key.columns, strict=True)
        pairs = known.find([member.find(column, name) for member, column, name in members]).tolist()
        for at in [at for at, code in enumerate(pairs) if code == len(known)]:
            pairs[at] = tuple(plain_value(column[at].as_py()) for column in columns)
        return [pairs[code] for code in codes.tolist()]


def _last_time(events: LevelEvents, start: int, stop: int) -> Ticks:
    return events.times[stop - 1] if stop > start else NEVER


def _best_of(best: Callable[..., float], *candidates: list[float]) -> float:
    return best(chain(*candidates), default=0.0)


def _none_for_nan(amount: float) -> float | None:
    return None if math.isnan(amount) else amount


def _identifier(key: Key, levels: Levels) -> Callable[[int, Row], Hashable]:
    """Return the function that gives a row's level as its code or, if unseen, as its values."""
    n_levels = len(levels)
    members = [(str(member.column), member.for_one_row()) for member in key.members]

    def identify(code: int, row: Row) -> Hashable:
        if code < n_levels:
            return code
        values = (derive(row[name]) if derive else row[name] for name, derive in members)
        return tuple(map(plain_value, values))

    return identify


def _identities(key: Key, coded: Coded, frame: Frame) -> list[Hashable]:
    """Return what `_identifier` gives each row of a table."""
    levels: list[Hashable] = coded.codes.tolist()
    unseen = np.flatnonzero(coded.codes == len(coded.levels))
    if len(unseen):
        for row, values in zip(unseen, coded.values_at(unseen, key.members, frame), strict=True):
            levels[row] = tuple(map(plain_value, values))
    return levels
