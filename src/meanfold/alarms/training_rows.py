"""Recognising training rows among new ones, from a sample of their fingerprints.

Honest rows can equal training rows too, so only a fingerprint that is in the sample once is a
witness. Those that are in it twice tell how often honest rows meet a witness (Good-Turing).
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import bdtr, bdtrc, gammainccinv

from meanfold.alarms.fingerprints import Fingerprints, draw_rows, fingerprints
from meanfold.data.frames import Frame
from meanfold.plan.outputs import Plan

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
    """What an encoder remembers of its training rows."""

    n_rows: int = 0
    """How many rows the sample was drawn from."""
    prints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint32))
    """Sorted, with repeats."""
    copies: tuple[tuple[int, int], ...] = ()
    """Row counts and checksums of whole tables, which know even one whose every row repeats."""

    @classmethod
    def of(cls, plan: Plan, frame: Frame) -> "TrainingSample":
        """Empty where ``transform`` cannot show a row its own label."""
        measures = (measure for own in plan.measures.values() for measure in own)
        if (
            plan.scheme.time_column is not None
            or not frame.n_rows
            or not any(m.statistic.uses_labels for m in measures)
        ):
            return cls()
        sample = cls._drawn(plan, frame, _sample_size(frame.n_rows))
        witnesses, twins = sample._census
        # Where twins elsewhere in the table meet a witness more often than its own row does, a
        # larger sample weeds them out.
        if twins and 2 * twins * frame.n_rows > len(witnesses) * len(sample.prints):
            return cls._drawn(plan, frame, _MORE_FOR_TWINS * len(sample.prints))
        return sample

    @classmethod
    def _drawn(cls, plan: Plan, frame: Frame, size: float) -> "TrainingSample":
        rows = draw_rows(frame.n_rows, size, seed=0)
        in_order = fingerprints(plan, frame, rows)
        prints = np.sort(in_order)
        copies = tuple(
            (frame.n_rows, zlib.crc32(order.tobytes())) for order in _rare(in_order, prints)
        )
        return cls(frame.n_rows, prints, copies)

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

    def without(self, plan: Plan, frame: Frame) -> "TrainingSample":
        """The sample after some of its rows were taken out."""
        if not self.n_rows or not frame.n_rows:
            return self
        gone = np.isin(self.prints, fingerprints(plan, frame, np.arange(frame.n_rows)))
        return TrainingSample(max(self.n_rows - frame.n_rows, 0), self.prints[~gone])

    def is_among(self, plan: Plan, frame: Frame) -> bool:
        """Whether many of a frame's rows are training rows, far more than chance explains."""
        return self._meets_witnesses(plan, frame) or self._is_copy(plan, frame)

    def _is_copy(self, plan: Plan, frame: Frame) -> bool:
        alike = {copy for copy in self.copies if copy[0] == frame.n_rows}
        return bool(alike) and not alike.isdisjoint(self.of(plan, frame).copies)

    def _meets_witnesses(self, plan: Plan, frame: Frame) -> bool:
        witnesses, twins = self._census
        size, larger = len(witnesses), max(frame.n_rows, self.n_rows)
        if size * frame.n_rows <= _FEWEST_MET * larger:
            return False
        chance = self._chance(twins, frame.n_rows)
        at_best = size * (chance + (1 - chance) * frame.n_rows / larger)
        if frame.n_rows < self.n_rows and not self._is_beyond_chance(at_best, frame.n_rows):
            return False  # too few rows to tell, so they are not read
        for look in _LOOKS:
            rows = draw_rows(frame.n_rows, look * larger / size, seed=look)
            prints = np.sort(fingerprints(plan, frame, rows))
            nearest = witnesses.searchsorted(prints).clip(max=size - 1)
            met = len(np.unique(prints[witnesses[nearest] == prints]))
            chance = self._chance(twins, len(rows))
            by_leak = (1 - chance) * len(rows) / larger  # what the whole leak would add to it
            is_many = met / size > chance + _LEAST_SHARE * by_leak
            if is_many and self._is_beyond_chance(met, len(rows)):
                return True
            if len(rows) == frame.n_rows or bdtr(met, size, chance + by_leak / 2) < _TOO_FEW:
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
