"""Recognising training rows among new ones, from a sample of their fingerprints.

Honest rows can equal training rows too, so only a fingerprint that is in the sample once is a
witness. Those that are in it twice tell how often honest rows meet a witness (Good-Turing).
"""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import bdtr, bdtrc, gammainccinv

from meanfold.alarms.fingerprints import Fingerprints, draw_rows, fingerprints, other_columns
from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.plan.planning import EncoderPlan

_BY_CHANCE = 1e-5
"""Honest rows meet enough witnesses at most this often, even if twins are as common as can be."""
_LEAST_SHARE = 0.2
"""Of the new rows or, if those are more, of the training rows."""
_FEWEST_MET = 4
_LOOKS = (20, 80, 320, 1280)
"""How many witnesses each look would meet in the training rows. Most calls end after the first."""
_TOO_FEW = 0.05
"""The looks end once half of the leak would so seldom meet so few."""
_FEWEST_IN_ORDER, _FEWEST_IN_ANY_ORDER = 4, 16
"""Fewer distinct rows than this can all come again by chance."""
_MORE_FOR_TWINS = 4
_MOST_COPIES = 1_000


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The fingerprints of a sample of the training rows."""

    n_rows: int = 0
    """How many rows the sample was drawn from."""
    prints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint32))
    """Sorted, with repeats."""
    copies: tuple[tuple[int, int], ...] = ()
    """Row counts and checksums of whole tables, which know even one whose every row repeats."""

    @classmethod
    def of(cls, in_order: Fingerprints, n_rows: int) -> "TrainingSample":
        """From the fingerprints of some of ``n_rows`` rows, in the order of those rows."""
        prints = np.sort(in_order)
        copies = tuple((n_rows, zlib.crc32(order.tobytes())) for order in _rare(in_order, prints))
        return cls(n_rows, prints, copies)

    @property
    def has_many_twins(self) -> bool:
        """Whether twins elsewhere in the table meet a witness more often than its own row does."""
        witnesses, twins = self._census
        return 2 * twins * self.n_rows > len(witnesses) * len(self.prints)

    def __add__(self, other: "TrainingSample") -> "TrainingSample":
        """A sample of the rows of both, in which each row has the same chance."""
        n_rows = self.n_rows + other.n_rows
        if not n_rows:
            return self
        rate, rng = _sample_size(n_rows) / n_rows, np.random.default_rng(n_rows)
        kept = [
            sample.prints[
                rng.random(len(sample.prints)) * len(sample.prints) < rate * sample.n_rows
            ]
            for sample in (self, other)
        ]
        copies = (self.copies + other.copies)[-_MOST_COPIES:]
        return TrainingSample(n_rows, np.sort(np.concatenate(kept)), copies)

    def without(self, gone: Fingerprints) -> "TrainingSample":
        """The sample after the rows with these fingerprints were taken out."""
        kept = self.prints[~np.isin(self.prints, gone)]
        return TrainingSample(max(self.n_rows - len(gone), 0), kept)

    def is_among(self, n_rows: int, read: Callable[[Integers], Fingerprints]) -> bool:
        """Whether far more of ``n_rows`` new rows are training rows than chance explains.

        ``read`` gives the fingerprints of the new rows at some positions.
        """
        witnesses, twins = self._census
        size, larger = len(witnesses), max(n_rows, self.n_rows)
        if size * n_rows <= _FEWEST_MET * larger:
            return False
        chance = self._chance(twins, n_rows)
        at_best = size * (chance + (1 - chance) * n_rows / larger)
        if n_rows < self.n_rows and not self._is_beyond_chance(at_best, n_rows):
            return False  # too few rows to tell, so they are not read
        for look in _LOOKS:
            rows = draw_rows(n_rows, look * larger / size, seed=look)
            prints = np.sort(read(rows))
            nearest = witnesses.searchsorted(prints).clip(max=size - 1)
            met = len(np.unique(prints[witnesses[nearest] == prints]))
            chance = self._chance(twins, len(rows))
            by_leak = (1 - chance) * len(rows) / larger  # what the whole leak would add to it
            is_many = met / size > chance + _LEAST_SHARE * by_leak
            if is_many and self._is_beyond_chance(met, len(rows)):
                return True
            if len(rows) == n_rows or bdtr(met, size, chance + by_leak / 2) < _TOO_FEW:
                break
        return False

    def _is_beyond_chance(self, met: float, n_rows: int) -> bool:
        witnesses, twins = self._census
        most_twins = gammainccinv(twins + 1, 1e-3)  # the upper end for a Poisson count
        chance = self._chance(most_twins, n_rows)
        return bool(bdtrc(math.ceil(met) - 1, len(witnesses), chance) < _BY_CHANCE)

    def _chance(self, twins: float, n_rows: int) -> float:
        """That a given witness is among so many honest rows."""
        return -math.expm1(-2 * twins / len(self._census[0]) * n_rows / len(self.prints))

    @cached_property
    def _census(self) -> tuple[Fingerprints, int]:
        """The fingerprints that occur once, and the number of those that occur twice."""
        starts = np.flatnonzero(np.diff(self.prints, prepend=-1))
        counts = np.diff(starts, append=len(self.prints))
        return self.prints[starts[counts == 1]], int(np.count_nonzero(counts == 2))


@dataclass(frozen=True, eq=False)
class KnownRows:
    """What an encoder remembers of its training rows."""

    whole: TrainingSample = field(default_factory=TrainingSample)
    by_keys: TrainingSample = field(default_factory=TrainingSample)
    """Tells fewer rows apart, but still holds when columns that no key reads are left out."""

    @classmethod
    def of(cls, plan: EncoderPlan, frame: Frame) -> "KnownRows":
        """Empty where ``transform`` cannot show a row its own label."""
        measures = (measure for own in plan.measures.values() for measure in own)
        if (
            plan.time_column is not None
            or not frame.n_rows
            or not any(m.statistic.uses_labels for m in measures)
        ):
            return cls()
        n_rows = frame.n_rows
        prints = fingerprints(plan, frame, draw_rows(n_rows, _sample_size(n_rows), seed=0))
        whole = by_keys = TrainingSample.of(prints.of_keys, n_rows)
        if other_columns(plan):
            whole = TrainingSample.of(prints.whole, n_rows)
        if len(whole.prints) < n_rows and whole.has_many_twins:  # A larger sample weeds them out.
            rows = draw_rows(n_rows, _MORE_FOR_TWINS * len(whole.prints), seed=0)
            whole = TrainingSample.of(fingerprints(plan, frame, rows).whole, n_rows)
        return cls(whole, by_keys)

    def __add__(self, other: "KnownRows") -> "KnownRows":
        return KnownRows(self.whole + other.whole, self.by_keys + other.by_keys)

    def without(self, plan: EncoderPlan, frame: Frame) -> "KnownRows":
        """What is left after some of the rows were taken out."""
        if not frame.n_rows or not (self.whole.n_rows or self.by_keys.n_rows):
            return self
        gone = fingerprints(plan, frame, np.arange(frame.n_rows))
        return KnownRows(self.whole.without(gone.whole), self.by_keys.without(gone.of_keys))

    def is_among(self, plan: EncoderPlan, frame: Frame) -> bool:
        """Whether a frame is a training table, or holds far more of its rows than by chance."""
        has_columns = all(name in frame.position for name in other_columns(plan))
        use_whole = has_columns and self.whole.n_rows >= self.by_keys.n_rows
        sample = self.whole if use_whole else self.by_keys

        def read(rows: Integers) -> Fingerprints:
            prints = fingerprints(plan, frame, rows)
            return prints.whole if use_whole else prints.of_keys

        if sample.is_among(frame.n_rows, read):
            return True
        checksums = {copy for copy in sample.copies if copy[0] == frame.n_rows}
        if not checksums:
            return False
        new = self.of(plan, frame)
        return not checksums.isdisjoint((new.whole if use_whole else new.by_keys).copies)


def _rare(in_order: Fingerprints, prints: Fingerprints) -> Iterator[Fingerprints]:
    """Of the rows in their own order and sorted, whichever honest rows would hardly repeat."""
    distinct, changes = 1 + np.count_nonzero(np.diff(prints)), np.count_nonzero(np.diff(in_order))
    varied = changes * math.log(distinct) > -math.log(_BY_CHANCE)
    if varied or distinct == len(prints) >= _FEWEST_IN_ORDER:
        yield in_order
    if distinct >= _FEWEST_IN_ANY_ORDER:
        yield prints


def _sample_size(n_rows: int) -> float:
    """Telling a row from its twins takes a sample that grows as the root of the rows."""
    return max(4096, 12 * math.sqrt(n_rows))
