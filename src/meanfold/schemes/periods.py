"""Calendar periods as whole numbers: the hour, day, week, month, quarter or year of a time.

Neighbouring periods have neighbouring numbers, and the one that holds the start of 1970 has 0.
Once times are these numbers, a history of months is like any history of whole numbers.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from meanfold.data.arithmetic import Integers, Operand
from meanfold.errors import DataError
from meanfold.keys import Calendar
from meanfold.schemes.times import SECOND, Ticks
from meanfold.schemes.zones import offset_at, offsets_between

Period: TypeAlias = Literal["hour", "day", "week", "month", "quarter", "year"]

OF_PANDAS: dict[str, Period] = {
    "h": "hour",
    "D": "day",
    "W-SUN": "week",
    "M": "month",
    "Q-DEC": "quarter",
    "Y-DEC": "year",
}
"""The period for each frequency of a pandas ``Period`` that follows the calendar."""

_SHORTEST_FIRST = get_args(Period)
_HOUR = 3600
_DAY = 24 * _HOUR
_MONDAY_TO_1970 = 3
"""1970 began on a Thursday, so many days into its ISO week."""
_LONG_AGO = 10**6 * 7 * _DAY
"""Whole weeks that keep seconds positive, as engines differ in how they divide negative ones."""
_FIRST_SECOND = -(2**63) // SECOND
"""No time is earlier, as its ticks would not fit into 64 bits."""
LARGEST = 2.0**62
"""Numeric times are cut off here, so that their periods fit into 64 bits."""

_year = Calendar("time", "year").of_seconds
_month = Calendar("time", "month").of_seconds


def is_shorter(one: Period, other: Period) -> bool:
    return _SHORTEST_FIRST.index(one) < _SHORTEST_FIRST.index(other)


def _steps(seconds: Operand, length: int) -> Operand:
    return (seconds + _LONG_AGO) // length - _LONG_AGO // length


_NUMBER_OF: dict[Period, Callable[[Operand], Operand]] = {
    "hour": lambda seconds: _steps(seconds, _HOUR),
    "day": lambda seconds: _steps(seconds, _DAY),
    "week": lambda seconds: _steps(seconds + _MONDAY_TO_1970 * _DAY, 7 * _DAY),
    "month": lambda seconds: (_year(seconds) - 1970) * 12 + _month(seconds) - 1,
    "quarter": lambda seconds: (_year(seconds) - 1970) * 4 + (_month(seconds) - 1) // 3,
    "year": lambda seconds: _year(seconds) - 1970,
}


@dataclass(frozen=True)
class Periods:
    """How times are cut down to whole periods."""

    unit: Period | None
    """None stands for a numeric time, whose periods are its whole numbers."""
    zone: str | None = None
    """The zone whose clocks say when a period begins, if the times have one."""

    def require_fine_enough(self, frequency: str | None, name: str) -> None:
        """Refuse pandas periods of a frequency that the first fit would not have taken.

        They are read as their first moment, which must stand for the whole of each.
        """
        if frequency is None or self.unit is None:
            return
        own = OF_PANDAS.get(frequency)
        if own is None or is_shorter(self.unit, own):
            raise DataError(
                "{column!r} holds pandas periods of {frequency!r}, but times are counted in "
                "{unit}s. Only periods of the calendar that are no longer can be read.",
                "Give dates or periods of one {unit}. If the first moment of each is meant, take "
                "its start_time.",
                column=name,
                frequency=frequency,
                unit=self.unit,
            )

    def of_column(self, times: np.ndarray) -> Integers:
        """The period of each of some times, given as ticks."""
        if self.unit is None:
            if times.dtype.kind == "f":
                times = np.floor(times).clip(-LARGEST, LARGEST).astype(np.int64)
            return times
        if not len(times):
            return times
        seconds = times // SECOND
        if self.zone is not None:
            changes, shifts = self.shifts_between(int(seconds.min()), int(seconds.max()))
            seconds += np.take(shifts, np.searchsorted(changes, seconds, "right"))
        if self.unit == "hour":
            return np.asarray(self.of_seconds(seconds))
        # The calendar is worked out once for each day, not for each row.
        days = np.floor_divide(seconds, _DAY, out=seconds)
        first, last = days.min(), days.max()
        if last - first >= len(days):
            return np.asarray(self.of_seconds(days * _DAY))
        days -= first
        return np.asarray(self.of_seconds(np.arange(first, last + 1) * _DAY).take(days))

    def of_value(self, time: Ticks) -> int:
        """What `of_column` gives one time, without NumPy."""
        if self.unit is None:
            if isinstance(time, float):
                return int(max(-LARGEST, min(time // 1, LARGEST)))
            return time
        second = int(time) // SECOND
        if self.zone is not None:
            second += self._shift(offset_at(self.zone, second))
        return int(self.of_seconds(second))

    def at_most(self, time: Ticks, number: int) -> Ticks:
        """A time or, if it lies after the period with that number, the period's last instant."""
        if self.of_value(time) <= number:
            return time
        if self.unit is None:
            return math.nextafter(number + 1, -math.inf) if isinstance(time, float) else number
        seconds = range(_FIRST_SECOND, int(time) // SECOND + 1)
        n_until_end = bisect_right(seconds, number, key=lambda at: self.of_value(at * SECOND))
        return seconds[n_until_end] * SECOND - 1

    def of_seconds(self, seconds: Operand) -> Operand:
        """The period of seconds since 1970 to which their zone's shift has been added."""
        assert self.unit is not None
        return _NUMBER_OF[self.unit](seconds)

    def shifts_between(self, first: int, last: int) -> tuple[list[int], list[int]]:
        """When the zone's clocks change between two seconds, and the shifts around those times."""
        changes, offsets = offsets_between(self.zone or "UTC", first, last)
        return changes, [self._shift(offset) for offset in offsets]

    def _shift(self, offset: int) -> int:
        """Hours take only the minutes of an offset, so that no hour is skipped or repeated."""
        return offset % _HOUR if self.unit == "hour" else offset

    def shown(self, number: int) -> str:
        """A period as a message shows it."""
        match self.unit:
            case None:
                return str(number)
            case "hour":
                offset = offset_at(self.zone or "UTC", number * _HOUR)
                return str(np.datetime64(number + offset // _HOUR, "h").astype("M8[m]"))
            case "day":
                return str(np.datetime64(number, "D"))
            case "week":
                return f"the week of {np.datetime64(number * 7 - _MONDAY_TO_1970, 'D')}"
            case "month":
                return str(np.datetime64(number, "M"))
            case "quarter":
                return f"{1970 + number // 4}Q{number % 4 + 1}"
            case "year":
                return str(1970 + number)

    def count_in(self, length: Ticks) -> int:
        """About how many periods a duration holds, given in ticks, and at least one."""
        return max(int(self.of_seconds(int(length) // SECOND)), 1)
