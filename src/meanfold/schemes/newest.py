"""The exact times of an `Aggregator`'s newest rows, which a history of periods does not hold.

The last period may still be running. So a row that is later than the last one is a new event,
although the history holds its level and period. That last time is not enough, since ``retract``
may take its row out, and all times would make the state as large as the rows. So the newest are
kept, with the number of rows at each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.schemes.periods import Periods
from meanfold.schemes.times import Ticks, later_of

MOST_TIMES = 10_000
"""So many distinct times are kept."""


class LastTime(NamedTuple):
    """A time after which the history has no row."""

    time: Ticks
    is_exact: bool
    """Whether the last row has just that time. If not, it is only known to be in that period."""


@dataclass(frozen=True)
class NewestTimes:
    """The times of all rows after a ``floor``."""

    times: np.ndarray
    """The distinct times, in ascending order."""
    counts: Integers
    """The number of rows at each."""
    floor: Ticks | None = None
    """Rows up to this time are not listed. It is None if all rows are."""

    @classmethod
    def of_rows(cls, times: np.ndarray) -> "NewestTimes":
        """Keep the newest times, given the time of each row."""
        return cls.of_counts(*np.unique(times, return_counts=True))

    @classmethod
    def of_counts(
        cls, times: np.ndarray, counts: Integers, floor: Ticks | None = None
    ) -> "NewestTimes":
        """Keep the newest of some distinct and sorted times, as far as they are after a floor."""
        if len(times) > MOST_TIMES:
            floor = later_of(floor, times[-MOST_TIMES - 1].item())
        is_kept = np.ones(len(times), bool) if floor is None else times > floor
        return cls(times[is_kept], counts[is_kept], floor)

    def __add__(self, other: "NewestTimes") -> "NewestTimes":
        times, places = np.unique(np.concatenate([self.times, other.times]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        has_rows = counts != 0
        return self.of_counts(times[has_rows], counts[has_rows], later_of(self.floor, other.floor))

    def __sub__(self, other: "NewestTimes") -> "NewestTimes":
        """Take rows out. A count is negative where ``other`` has rows that were never added."""
        return self + replace(other, counts=-other.counts)

    def ending_in(self, period: int, periods: Periods) -> "NewestTimes":
        """Lower the floor to the end of the last period with rows, so that later ones are kept."""
        if self.floor is None:
            return self
        return replace(self, floor=periods.at_most(self.floor, period))

    def last(self, observed: Ticks | None = None) -> LastTime:
        """The time of the last row, also counting an ``observed`` one."""
        time = later_of(*self.times[-1:].tolist(), self.floor, observed)
        assert time is not None
        return LastTime(time, is_exact=self.floor is None or time > self.floor)
