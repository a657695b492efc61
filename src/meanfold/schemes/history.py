"""Evidence by level and moment, and its sums over any stretch of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.sorting import number_runs, run_starts, stable_order
from meanfold.evidence.sums import Evidence
from meanfold.levels import blocks

OLDEST = 900.0
"""Half-lives after which a level's labels fade no further, so that their mean stays defined."""


@dataclass(frozen=True)
class Moments:
    """When rows happened."""

    times: np.ndarray
    """The distinct times, in order."""
    rank: Integers
    """The position of each row's time among them."""
    order: Integers
    """The rows in order of time."""

    @classmethod
    def of(cls, times: np.ndarray) -> "Moments":
        order = _order_by_time(times)
        ordered = times.take(order)
        new = run_starts(ordered)
        rank = np.empty(len(times), np.int32)
        rank[order] = number_runs(new)
        return cls(ordered[new], rank, order)

    @cached_property
    def _in_order(self) -> Integers:
        """Rank and row as one integer, in order of time, so that one look-up fetches both."""
        return stamp(self.rank.take(self.order), self.order)

    def spread(self, rows: Integers | None) -> "Moments":
        """The moments of entries, given their rows."""
        if rows is None:
            return self
        rank = self.rank.take(rows)
        return Moments(self.times, rank, stable_order(rank))

    def cells(self, codes: Integers) -> "Cells":
        """A cell for each distinct (level, moment) of the rows."""
        stamps, rows = np.empty(len(codes), np.int64), np.empty(len(codes), np.int32)
        for block in blocks(len(codes)):  # in blocks, as fresh memory costs more than arithmetic
            places = np.arange(block.start, block.stop)
            stamps[block] = stamp(codes.take(self.order[block]), places)
        stamps.sort()
        for block in blocks(len(codes)):
            levels, places = unstamp(stamps[block])
            ranks, rows[block] = unstamp(self._in_order.take(places))
            stamps[block] = stamp(levels, ranks)
        new = run_starts(stamps)
        ordered = number_runs(new)
        of_row = np.empty(len(codes), np.int32)
        of_row[rows] = ordered
        return Cells(stamps if new.all() else stamps[new], of_row, rows, ordered)


class Cells(NamedTuple):
    stamps: Integers
    """Sorted."""
    of_row: Integers
    rows: Integers
    """The rows in the order of their cells."""
    ordered: Integers
    """The cell of each of those."""


def _order_by_time(times: np.ndarray) -> Integers:
    if (times[1:] >= times[:-1]).all():
        return np.arange(len(times))
    if times.dtype.kind == "i" and int(times.max()) - int(times.min()) < 1 << 63:
        ticks = times - times.min()
        ticks //= max(int(np.gcd.reduce(ticks[:1000])), 1)  # whole seconds or days, as a rule
        if ticks.max() < 1 << 31:
            order = stable_order(ticks)
            if ((ordered := times.take(order))[1:] >= ordered[:-1]).all():
                return order
    return np.argsort(times)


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
        wanted = stamp(levels, ranks)
        low, high = np.searchsorted(self.stamps, [wanted.min(), wanted.max()])
        if np.array_equal(self.stamps[low : high + 1], wanted):  # training rows without a delay
            return np.arange(low, high + 1)
        return np.asarray(np.searchsorted(self.stamps[low:high], wanted) + low)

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
            self._decayed[half_life] = self.evidence.map(lambda part: _decaying_sums(part, carry))
        last, before = np.maximum(stop - 1, 0), np.maximum(start - 1, 0)
        filled = stop > start
        latest = self._time.take(last)
        expired = np.exp2(-(latest - self._time.take(before)).clip(0) / half_life)
        expired *= filled & ~self._opens_level.take(start, mode="clip")
        fade = np.exp2(-((now - latest) / half_life).clip(0, OLDEST)) * filled
        return self._decayed[half_life].map(
            lambda part: (part.take(last, axis=-1) - part.take(before, axis=-1) * expired) * fade
        )

    @cached_property
    def _running(self) -> Evidence:
        return self.evidence.map(_running_sums)

    @cached_property
    def _time(self) -> np.ndarray:
        return self.times.take(unstamp(self.stamps)[1])

    @cached_property
    def _opens_level(self) -> Mask:
        return run_starts(unstamp(self.stamps)[0])


def _running_sums(values: np.ndarray) -> list[Floats]:
    """Running sums from 0, in parts whose differences stay accurate however long the history.

    The first part is rounded to a grid on which addition is exact. The second is the remainder,
    so small that its rounding errors do not matter.
    """
    parts = [values]
    if values.dtype.kind == "f":
        _, exponent = np.frexp(np.abs(values).sum(axis=-1, keepdims=True))
        shift = np.ldexp(3.0, exponent)
        coarse = values + shift
        coarse -= shift
        parts = [coarse, rest] if (rest := values - coarse).any() else [coarse]
    sums = [np.zeros((*values.shape[:-1], values.shape[-1] + 1), values.dtype) for _ in parts]
    for part, into in zip(parts, sums, strict=True):
        np.cumsum(part, axis=-1, out=into[..., 1:])
    return sums


def _decaying_sums(values: np.ndarray, carry: Floats) -> Floats:
    """``sums[i] = values[i] + carry[i] * sums[i - 1]``, by solving it for pairs of steps.

    Factors only ever shrink, so no span of time overflows, and the work is linear.
    """
    sums = values.astype(float)
    if len(carry) > 1:
        pairs = values[..., 1::2] + carry[1::2] * values[..., :-1:2]
        sums[..., 1::2] = _decaying_sums(pairs, carry[1::2] * carry[:-1:2])
        sums[..., 2::2] += carry[2::2] * sums[..., 1:-1:2]
    return sums
