"""Evidence by level and moment, and its sums over any stretch of time.

A *moment* is one of the distinct times of some rows, and its *rank* is its position among them. A
*cell* is one level at one moment, and its *stamp* is a single integer that sorts by level and then
by rank. A `History` holds cells in that order, so whatever a row sees of its level is a run of
neighbouring cells: two binary searches find the run, and two running sums give its evidence.
"""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.sorting import number_runs, run_starts, sort_with_order
from meanfold.evidence.running import FadingSums, running_sums
from meanfold.evidence.sums import Evidence
from meanfold.levels import blocks
from meanfold.targets.labels import Labels

OLDEST = 900.0
"""Half-lives after which a level's labels fade no further, so that their mean stays defined."""

STEP = 1 << 15
"""The rows that are worked on at a time, as fresh memory costs more than arithmetic."""

PLACES_PER_CELL = 8
"""A grid of levels and moments pays if it has at most so many places for each that is used."""

_WORTH_MERGING = 1000
"""For fewer values, a binary search for each is faster than setting up a merge."""

_TIMES_FOR_UNIT = 1000
"""So many times are looked at to guess a unit that divides all, such as a second or a day."""


def stamp(levels: Integers, ranks: Integers) -> Integers:
    """One integer for each level and rank, which sorts by level and then by rank."""
    stamps: Integers = np.left_shift(levels, 32, dtype=np.int64)
    stamps |= ranks
    return stamps


def unstamp(stamps: Integers) -> tuple[Integers, Integers]:
    """The levels and the ranks that `stamp` has packed."""
    return stamps >> 32, rank_of(stamps)


def rank_of(stamps: Integers) -> Integers:
    """The ranks alone."""
    return stamps & 0xFFFFFFFF


class Cells(NamedTuple):
    """Some rows, grouped by level and moment."""

    stamps: Integers
    """The stamp of each cell, in ascending order."""
    of_row: Integers
    """The cell of each row."""
    rows: Integers
    """The rows in the order of their cells."""
    ordered: Integers
    """The cell of each of `rows`."""


@dataclass(frozen=True)
class Moments:
    """When some rows happened."""

    times: np.ndarray
    """The distinct times, in ascending order."""
    order: Integers
    """The rows in order of time."""
    ordered: Integers
    """The rank of each row of `order`: the position of its time in `times`."""

    @classmethod
    def of(cls, times: np.ndarray) -> "Moments":
        """The moments of rows, given the time of each."""
        sorted_times, order = _sort_times(times)
        is_new = run_starts(sorted_times)
        return cls(sorted_times[is_new], order, number_runs(is_new))

    @cached_property
    def rank(self) -> Integers:
        """The rank of each row, in the order of the table."""
        return self.ordered.take(self._places)

    @cached_property
    def _places(self) -> Integers:
        """Where each row is in the order of time."""
        places = np.empty(len(self.order), np.int32)
        places[self.order] = np.arange(len(places), dtype=np.int32)
        return places

    @cached_property
    def _ranks_and_rows(self) -> Integers:
        """Rank and row as one integer, in order of time, so that one look-up fetches both."""
        return stamp(self.ordered, self.order)

    def spread(self, rows: Integers | None) -> "Moments":
        """The moments of a key's entries, given the row of each. None means one entry a row."""
        if rows is None:
            return self
        ordered, order = sort_with_order(self.rank.take(rows))
        return Moments(self.times, order, ordered)

    def cells(self, codes: Integers) -> Cells:
        """Group the rows by level and moment, given the level of each."""
        # The array first holds a level and a place in time for each row. To save memory, the
        # stamps of the cells are then written over the part of it that has been read.
        stamps = stamp(codes, self._places)
        stamps.sort()
        of_row, rows, ordered = (np.empty(len(codes), np.int32) for _ in range(3))
        n_cells = 0
        for block in blocks(len(codes), STEP):
            levels, places = unstamp(stamps[block])
            ranks, block_rows = unstamp(self._ranks_and_rows.take(places))
            block_stamps = stamp(levels, ranks)
            is_new = run_starts(block_stamps)
            if n_cells:  # The last cell of the block before may go on here.
                is_new[0] = block_stamps[0] != stamps[n_cells - 1]
            rows[block] = block_rows
            ordered[block] = np.cumsum(is_new, dtype=np.int32) + (n_cells - 1)
            of_row[block_rows] = ordered[block]
            n_earlier = n_cells
            n_cells = int(ordered[block.stop - 1]) + 1
            stamps[n_earlier:n_cells] = block_stamps[is_new]
        stamps.resize(n_cells, refcheck=False)
        return Cells(stamps, of_row, rows, ordered)


def _sort_times(times: np.ndarray) -> tuple[np.ndarray, Integers]:
    """The times in ascending order, and the rows in that order."""
    if (times[1:] >= times[:-1]).all():
        return times, np.arange(len(times))
    first, last = times.min().item(), times.max().item()
    if times.dtype.kind == "i" and last - first < 1 << 63:
        # Most times are whole seconds or days. Counted in that unit they fit into 31 bits, which
        # `sort_with_order` sorts several times faster than ``argsort`` does.
        unit = max(int(np.gcd.reduce(times[:_TIMES_FOR_UNIT] - first)), 1)
        units = times - first
        units //= unit
        is_exact = all((units[at] * unit + first == times[at]).all() for at in blocks(len(times)))
        if is_exact and (last - first) // unit < 1 << 31:
            sorted_times, order = sort_with_order(units)
            sorted_times *= unit
            sorted_times += first
            return sorted_times, order
    order = np.argsort(times)
    return times.take(order), order


def tally_in_order(labels: Labels, rows: Integers, cells: Integers) -> Evidence:
    """The evidence of each cell, given the rows in the order of their cells, and those cells."""
    n_cells = int(cells[-1]) + 1 if len(cells) else 0

    def zeros_by_cell(part: np.ndarray) -> np.ndarray:
        return np.zeros((*part.shape[:-1], n_cells), np.int32 if part.dtype.kind == "i" else float)

    # The tally of one row shows which parts the evidence has.
    evidence = labels.take(rows[:1]).tally(cells[:1], 1).map(zeros_by_cell)
    for block in blocks(len(rows), STEP):
        first, stop = int(cells[block.start]), int(cells[block.stop - 1]) + 1
        block_labels = labels.take(rows[block].astype(np.intp))
        sums = block_labels.tally(cells[block] - first, stop - first)
        evidence.block(slice(first, stop)).map(operator.iadd, sums)
    return evidence


class History:
    """The evidence of each level at each moment at which it has any.

    Attributes
    ----------
    stamps : array of int
        The stamp of each cell, distinct and in ascending order.
    evidence : Evidence
        The sums of each cell. Cells without weight are left out when the history is made.
    times : array
        The time for which each rank stands.
    """

    def __init__(self, stamps: Integers, evidence: Evidence, times: np.ndarray) -> None:
        has_weight = evidence.weight > 0
        if not has_weight.all():
            stamps = stamps[has_weight]
            evidence = evidence.take(np.flatnonzero(has_weight))
        self.stamps = stamps
        self.evidence = evidence
        self.times = times
        self._fading_by_half_life: dict[float, Evidence] = {}

    def position(self, levels: Integers, ranks: Integers) -> Integers:
        """How many cells come before each (level, rank). Sorted questions are much the fastest."""
        if len(levels) < _WORTH_MERGING or self._positions is None:
            return position(self.stamps, stamp(levels, ranks))
        # A level after the last one that has cells is clipped to the end.
        return self._positions.take(
            np.multiply(levels, len(self.times), dtype=np.intp) + ranks, mode="clip"
        )

    @cached_property
    def _positions(self) -> Integers | None:
        """The `position` of every level and rank, unless that grid would be mostly empty."""
        n_places = int(self.stamps[-1:].sum() >> 32) * len(self.times) + len(self.times)
        if n_places > PLACES_PER_CELL * len(self.stamps):
            return None
        levels, ranks = unstamp(self.stamps)
        positions = np.zeros(n_places + 1, np.int32)
        positions[1:][levels * len(self.times) + ranks] = 1
        return np.cumsum(positions, out=positions)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The first and the last time at which any level has a cell."""
        ranks = self.stamps.astype(np.int32)  # The low half of a stamp is its rank.
        first, last = self.times[[ranks.min(), ranks.max()]].tolist()
        return first, last

    def single(self, start: Integers, stop: Integers) -> Evidence:
        """What `between` gives runs of at most one cell, without any running sum."""
        if not len(self.stamps):
            return self.between(start, stop)
        has_cell = (stop - start).astype(float)
        cells = start.astype(np.intp, copy=False)
        return self.evidence.map(lambda part: part.take(cells, -1, mode="clip") * has_cell)

    def before(self, stop: Integers | slice) -> Evidence:
        """The sum of all cells up to each ``stop``."""

        def added(pieces: list[np.ndarray]) -> np.ndarray:
            return reduce(operator.add, (piece[..., stop] for piece in pieces))

        return self.running.map(added)

    def between(self, start: Integers, stop: Integers) -> Evidence:
        """The sum of the cells from each ``start`` up to its ``stop``."""

        def difference(pieces: list[np.ndarray]) -> np.ndarray | float:
            return sum((piece.take(stop, -1) - piece.take(start, -1) for piece in pieces), 0.0)

        return self.running.map(difference)

    def decayed_between(
        self, start: Integers, stop: Integers, cutoffs: np.ndarray, half_life: float
    ) -> Evidence:
        """Like `between`, but each cell is halved for every half-life before the cut-off.

        The cells from a ``start`` up to its ``stop`` must be of one level.
        """
        if not len(self.stamps):
            return self.between(start, stop)
        has_cells = stop > start
        latest = self._cell_times.take(np.maximum(stop - 1, 0))
        before_start = self._cell_times.take(np.maximum(start - 1, 0))
        # This share of the level's sum before the start is still in its sum at the last cell.
        expired = np.exp2(-(latest - before_start).clip(0) / half_life)
        expired *= has_cells & ~self._opens_level.take(start, mode="clip")
        fade = np.exp2(-((cutoffs - latest) / half_life).clip(0, OLDEST)) * has_cells
        return self.fading(half_life).map(lambda sums: sums.between(start, stop, expired) * fade)

    def fading(self, half_life: float) -> Evidence:
        """The `FadingSums` of each part of the evidence, which start anew with each level."""
        if half_life not in self._fading_by_half_life:
            times = self._cell_times
            carry = np.exp2(-np.diff(times, prepend=times[0]).clip(0) / half_life)
            carry[self._opens_level] = 0
            self._fading_by_half_life[half_life] = self.evidence.map(
                lambda part: FadingSums(part, times, half_life, carry)
            )
        return self._fading_by_half_life[half_life]

    @cached_property
    def running(self) -> Evidence:
        """The running sums of each part of the evidence, in pieces that lose no digits."""
        return self.evidence.map(running_sums)

    @cached_property
    def _cell_times(self) -> np.ndarray:
        return self.times.take(unstamp(self.stamps)[1])

    @cached_property
    def _opens_level(self) -> Mask:
        """Whether each cell is the first of its level."""
        return run_starts(unstamp(self.stamps)[0])


def position(
    known: np.ndarray, values: np.ndarray, side: Literal["left", "right"] = "left"
) -> np.ndarray:
    """What ``np.searchsorted`` gives, but faster for the times and stamps of a history."""
    if known.dtype.kind == "i" and values.dtype.kind == "f" and (np.abs(values) < 2**53).all():
        # NumPy would turn the whole integer history into floats on every call.
        rounded = np.ceil(values) if side == "left" else np.floor(values)
        values = rounded.astype(np.int64)
    if side == "right" or len(values) < _WORTH_MERGING:
        return np.searchsorted(known, values, side)
    return np.concatenate([_merge_into(known, values[block]) for block in blocks(len(values))])


def look_up(known: np.ndarray, values: np.ndarray) -> tuple[Integers, Mask]:
    """The `position` of some values among sorted ones, and whether they are there."""
    places = position(known, values)
    if not len(known):
        return places, np.zeros(len(values), bool)
    return places, known.take(places, mode="clip") == values


def _merge_into(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The `position` of many values. If they are in order, merging beats a search for each."""
    low, high = np.searchsorted(known, [values.min(), values.max()])
    if np.array_equal(known[low : high + 1], values):  # as for training rows without a delay
        return np.arange(low, high + 1)
    is_sparse = high - low > 2 * len(values)
    if is_sparse or (values[1:] < values[:-1]).any():
        return np.asarray(np.searchsorted(known[low:high], values) + low)
    order = np.argsort(np.concatenate([values, known[low:high]]), kind="stable")
    return np.flatnonzero(order < len(values)) - np.arange(-low, len(values) - low)
