"""Evidence by level and moment, and its sums over any stretch of time."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.sorting import number_runs, run_starts, sort_with_order
from meanfold.evidence.running import FadingSums, running_sums
from meanfold.evidence.sums import Evidence
from meanfold.levels import blocks
from meanfold.schemes.times import position
from meanfold.targets.labels import Labels

OLDEST = 900.0
"""Half-lives after which a level's labels fade no further, so that their mean stays defined."""

STEP = 1 << 15
"""Rows at a time, as fresh memory costs more than arithmetic."""


@dataclass(frozen=True)
class Moments:
    """When rows happened."""

    times: np.ndarray
    """The distinct times, in order."""
    order: Integers
    """The rows in order of time."""
    ordered: Integers
    """The rank of each of those: the position of its time among the distinct ones."""

    @classmethod
    def of(cls, times: np.ndarray) -> "Moments":
        ordered, order = _sort_times(times)
        new = run_starts(ordered)
        return cls(ordered[new], order, number_runs(new))

    @cached_property
    def rank(self) -> Integers:
        """By row."""
        return self.ordered.take(self._places)

    @cached_property
    def _places(self) -> Integers:
        """Where each row is in the order of time."""
        places = np.empty(len(self.order), np.int32)
        places[self.order] = np.arange(len(places), dtype=np.int32)
        return places

    @cached_property
    def _in_order(self) -> Integers:
        """Rank and row as one integer, in order of time, so that one look-up fetches both."""
        return stamp(self.ordered, self.order)

    def spread(self, rows: Integers | None) -> "Moments":
        """The moments of entries, given their rows."""
        if rows is None:
            return self
        ordered, order = sort_with_order(self.rank.take(rows))
        return Moments(self.times, order, ordered)

    def cells(self, codes: Integers) -> "Cells":
        """A cell for each distinct (level, moment) of the rows."""
        stamps, size = stamp(codes, self._places), 0
        stamps.sort()
        of_row, rows, ordered = (np.empty(len(codes), np.int32) for _ in range(3))
        for block in blocks(len(codes), STEP):
            levels, places = unstamp(stamps[block])
            ranks, own_rows = unstamp(self._in_order.take(places))
            own = stamp(levels, ranks)
            new = run_starts(own)
            new[0] = not size or own[0] != stamps[size - 1]
            rows[block], ordered[block] = own_rows, np.cumsum(new, dtype=np.int32) + (size - 1)
            of_row[own_rows] = ordered[block]
            first, size = size, int(ordered[block.stop - 1]) + 1
            stamps[first:size] = own[new]  # over what has been read
        stamps.resize(size, refcheck=False)
        return Cells(stamps, of_row, rows, ordered)


class Cells(NamedTuple):
    stamps: Integers
    """Sorted."""
    of_row: Integers
    rows: Integers
    """The rows in the order of their cells."""
    ordered: Integers
    """The cell of each of those."""


def tally_in_order(labels: Labels, rows: Integers, cells: Integers) -> Evidence:
    """The evidence of cells, given the rows in their order and the cell of each of those."""

    size = int(cells[-1]) + 1 if len(cells) else 0

    def room(part: np.ndarray) -> np.ndarray:
        return np.zeros((*part.shape[:-1], size), np.int32 if part.dtype.kind == "i" else float)

    whole = labels.take(rows[:1]).tally(cells[:1], 1).map(room)
    for block in blocks(len(rows), STEP):
        first, stop = int(cells[block.start]), int(cells[block.stop - 1]) + 1
        own = labels.take(rows[block].astype(np.intp)).tally(cells[block] - first, stop - first)
        whole.block(slice(first, stop)).map(operator.iadd, own)
    return whole


def _sort_times(times: np.ndarray) -> tuple[np.ndarray, Integers]:
    """The times in order, and the rows in that order."""
    if (times[1:] >= times[:-1]).all():
        return times, np.arange(len(times))
    first, last = times.min().item(), times.max().item()
    if times.dtype.kind == "i" and last - first < 1 << 63:
        unit = max(int(np.gcd.reduce(times[:1000] - first)), 1)  # whole seconds or days, as a rule
        ticks = times - first
        ticks //= unit
        is_exact = all((ticks[at] * unit + first == times[at]).all() for at in blocks(len(times)))
        if is_exact and (last - first) // unit < 1 << 31:
            ticks, order = sort_with_order(ticks)
            ticks *= unit
            ticks += first
            return ticks, order
    order = np.argsort(times)
    return times.take(order), order


def stamp(levels: Integers, ranks: Integers) -> Integers:
    """One integer that sorts by level, then by moment."""
    stamps: Integers = np.left_shift(levels, 32, dtype=np.int64)
    stamps |= ranks
    return stamps


def unstamp(stamps: Integers) -> tuple[Integers, Integers]:
    return stamps >> 32, stamps & 0xFFFFFFFF


class History:
    """The evidence of each level at each moment at which it has any."""

    def __init__(self, stamps: Integers, evidence: Evidence, times: np.ndarray) -> None:
        """``stamps`` are sorted and distinct, and their ranks index ``times``."""
        if not (known := evidence.weight > 0).all():
            stamps, evidence = stamps[known], evidence.take(np.flatnonzero(known))
        self.stamps, self.evidence, self.times = stamps, evidence, times
        self._decayed: dict[float, Evidence] = {}

    def position(self, levels: Integers, ranks: Integers) -> Integers:
        """How many cells come before each (level, rank). Sorted questions are much the fastest."""
        return position(self.stamps, stamp(levels, ranks))

    def before(self, stop: Integers | slice) -> Evidence:
        """The sum of all cells up to ``stop``."""
        return self._running.map(lambda parts: reduce(operator.add, (p[..., stop] for p in parts)))

    def between(self, start: Integers, stop: Integers) -> Evidence:
        """The sum of the cells from ``start`` up to ``stop``."""
        return self._running.map(
            lambda parts: sum((p.take(stop, -1) - p.take(start, -1) for p in parts), start=0.0)
        )

    def decayed_between(
        self, start: Integers, stop: Integers, now: np.ndarray, half_life: float
    ) -> Evidence:
        """The same within one level, each cell halved for every half-life before ``now``."""
        if not len(self.stamps):
            return self.between(start, stop)
        if half_life not in self._decayed:
            carry = np.exp2(-np.diff(self._time, prepend=self._time[0]).clip(0) / half_life)
            carry[self._opens_level] = 0
            self._decayed[half_life] = self.evidence.map(
                lambda part: FadingSums(part, self._time, half_life, carry)
            )
        last, before = np.maximum(stop - 1, 0), np.maximum(start - 1, 0)
        filled = stop > start
        latest = self._time.take(last)
        expired = np.exp2(-(latest - self._time.take(before)).clip(0) / half_life)
        expired *= filled & ~self._opens_level.take(start, mode="clip")
        fade = np.exp2(-((now - latest) / half_life).clip(0, OLDEST)) * filled
        return self._decayed[half_life].map(lambda sums: sums.between(start, stop, expired) * fade)

    @cached_property
    def _running(self) -> Evidence:
        return self.evidence.map(running_sums)

    @cached_property
    def _time(self) -> np.ndarray:
        return self.times.take(unstamp(self.stamps)[1])

    @cached_property
    def _opens_level(self) -> Mask:
        return run_starts(unstamp(self.stamps)[0])
