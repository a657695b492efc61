"""Counting the distinct values in a window, without reading all of it for each row.

Distinct values do not add. But from one row of a level to the next, a window moves only a little.
So a long one is kept as a `Tally`, which takes in and gives up the values at its edges.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import TypeAlias

from meanfold.engines.row.level_events import NO_EVENTS, LevelEvents, Tally
from meanfold.schemes.times import Ticks

_WORTH_KEEPING = 100
"""A window with fewer values is read anew for each row."""

_Span: TypeAlias = Sequence[int]
"""The start and the stop of a run."""


class DistinctCounter:
    """Counts the values of one key. Callers take turns."""

    def __init__(self, values_by_layer: Sequence[Sequence[Hashable]]) -> None:
        """Each layer has a value for each cell, in the form in which events give theirs."""
        self._values_by_layer = values_by_layer
        self._tallies: dict[tuple[int, ...], dict[int, Tally]] = {}
        """The tallies of the levels without events, by their codes and then by window."""

    def count(
        self,
        window: int,
        bounds: Sequence[Ticks],
        codes: Sequence[int],
        cells: list[_Span],
        observed: LevelEvents,
        passing: LevelEvents,
    ) -> int:
        """Count the values between two times, in a run of each layer and among some events.

        The ``passing`` events are those of a table of rows, which no tally may keep.
        """
        since, until = bounds
        lists = [*self._values_by_layer, observed.values]
        spans = [*cells, _span(observed, since, until)]
        others = passing.values[slice(*_span(passing, since, until))]
        if sum([stop - start for start, stop in spans]) < _WORTH_KEEPING:
            return len({*_values_in(lists, spans), *others})
        tallies = observed.tallies
        if observed is NO_EVENTS:
            tallies = self._tallies.setdefault(tuple(codes), {})
        tally = tallies.pop(window, None)  # If it is interrupted, a tally is made anew.
        if tally is None:
            counts = Counter(_values_in(lists, spans))
        else:
            old_spans = [*tally.cells, _span(observed, tally.since, tally.until)]
            counts = _moved(tally.counts, lists, old_spans, spans)
        tallies[window] = Tally(since, until, cells, counts)
        return len(counts) + len({value for value in others if value not in counts})


def _span(events: LevelEvents, since: Ticks, until: Ticks) -> _Span:
    return bisect_left(events.times, since), bisect_left(events.times, until)


def _values_in(lists: Sequence[Sequence[Hashable]], spans: Sequence[_Span]) -> "chain[Hashable]":
    return chain(*[values[start:stop] for values, (start, stop) in zip(lists, spans, strict=True)])


def _moved(
    counts: Counter[Hashable],
    lists: Sequence[Sequence[Hashable]],
    old: Sequence[_Span],
    new: Sequence[_Span],
) -> Counter[Hashable]:
    """Turn the counts of the ``old`` run of each list into those of its ``new`` run."""
    entering: list[Hashable] = []
    leaving: list[Hashable] = []
    for values, (old_start, old_stop), (start, stop) in zip(lists, old, new, strict=True):
        if abs(start - old_start) + abs(stop - old_stop) > _WORTH_KEEPING + (stop - start) // 4:
            return Counter(_values_in(lists, new))
        entering += [*values[start:old_start], *values[old_stop:stop]]
        leaving += [*values[old_start:start], *values[stop:old_stop]]
    for value in entering:
        counts[value] += 1
    for value in leaving:
        counts[value] -= 1
        if not counts[value]:
            counts.pop(value)
    return counts
