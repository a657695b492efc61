"""The events of one level in order of time, and what a row sees in a run of them."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from meanfold.engines.row.blocks import SHORT, Blocks
from meanfold.schemes.times import Ticks

Weighed: TypeAlias = tuple[Ticks, float, float, float, float, float]
"""Some events: their last time, an anchor, and then their ``weight``, ``total``, ``anchored`` and
``squares`` as in `Evidence`, faded to that time."""

_NOTHING: Weighed = (0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Tally(NamedTuple):
    """How often each value occurs in one window of one level."""

    since: Ticks
    until: Ticks
    cells: list[Sequence[int]]
    """The start and the stop of the run of each layer that lies in the window."""
    counts: Counter[Hashable]


class LevelEvents:
    """The times of a level's events, and the value that each adds to one key."""

    __slots__ = ("_blocks", "tallies", "times", "values")

    def __init__(self) -> None:
        self.times: list[Ticks] = []
        self.values: list[Any] = []
        self.tallies: dict[int, Tally] = {}
        """Under ``nunique``, the values that the level's last row saw in each long window."""
        self._blocks: dict[object, Blocks] = {}

    def add(self, time: Ticks, value: Any) -> None:
        position = bisect_right(self.times, time)
        if position < len(self.times):
            for blocks in self._blocks.values():
                blocks.forget_from(position)
        self.times.insert(position, time)
        self.values.insert(position, value)
        for tally in self.tallies.values():
            if tally.since <= time < tally.until:
                tally.counts[value] += 1

    def place_of(self, time: Ticks) -> int:
        """Return the number of events before a time."""
        return bisect_left(self.times, time)

    def holds(self, time: Ticks) -> bool:
        position = self.place_of(time)
        return position < len(self.times) and self.times[position] == time

    def covering(self, start: int, stop: int, join: Callable[[Sequence[Any]], Any]) -> list[Any]:
        """Return a few numbers of which ``join`` makes what it would of the values of a run."""
        if stop - start <= SHORT:
            return self.values[start:stop]
        if join not in self._blocks:
            self._blocks[join] = Blocks(self.values, join)
        return self._blocks[join].covering(start, stop)

    def weighed(self, start: int, stop: int, half_life: Ticks | None) -> Weighed:
        """Return the sums of a run, for a key that reads squares or has a half-life."""
        if stop == start:
            return _NOTHING
        if stop - start <= SHORT:
            return _joined(half_life, self[start:stop])
        if half_life not in self._blocks:
            self._blocks[half_life] = Blocks(self, partial(_joined, half_life))
        return _joined(half_life, self._blocks[half_life].covering(start, stop))

    def __getitem__(self, run: slice) -> list[Weighed]:
        """Return each event of a run, weighed by itself."""
        events = zip(self.times[run], self.values[run], strict=True)
        return [(time, value, 1.0, value, 0.0, 0.0) for time, value in events]


NO_EVENTS = LevelEvents()
"""Stands for every level without events. Nothing is ever added to it."""


def _joined(half_life: Ticks | None, parts: Sequence[Weighed]) -> Weighed:
    """Add up some events, as of the last of them and measured from its anchor."""
    last, anchor = max(parts)[:2]
    weight = total = anchored = squares = 0.0
    for time, its_anchor, its_weight, its_total, its_anchored, its_squares in parts:
        fade = math.exp2((time - last) / half_life) if half_life else 1.0
        shift = its_anchor - anchor
        moved = its_anchored + shift * its_weight
        weight += fade * its_weight
        total += fade * its_total
        anchored += fade * moved
        squares += fade * (its_squares + shift * (moved + its_anchored))
    return last, anchor, weight, total, anchored, squares
