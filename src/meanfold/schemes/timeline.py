"""What a fit under `Past` knows about time, and which part of that a row may see.

A `Timeline` is the history of all rows, with the rules by which new rows are placed on it and
refused. A `Horizon` turns the stretches of its `Timing` into ranks on that timeline, for the times
of some rows in memory. The file ends with the test for stray times, which only a timeline makes.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column
from meanfold.data.values import Kind
from meanfold.errors import DataError, LateLagError, MeanfoldError, ParameterError, StrayGapError
from meanfold.evidence.sums import Evidence
from meanfold.schemes.history import History, Moments, position, unstamp
from meanfold.schemes.newest import MOST_TIMES, LastTime, NewestTimes
from meanfold.schemes.times import (
    SECOND,
    Ticks,
    earlier,
    frequency_of,
    later_of,
    read_times,
    shown_time,
)
from meanfold.schemes.timing import Stretch, Timing
from meanfold.schemes.zones import offset_on_clocks

_Lengths = TypeVar("_Lengths", float, np.ndarray)

_FADED = 4
"""The half-lives after which labels count for little beside new ones."""
_LARGEST_STRAY_SHARE = 0.2
"""Stray labels are at most this share of all labels."""
_TIMES_FEWER = 20
"""Stray labels are so many times fewer than their gap would have held at the earlier pace."""
_TIMES_LONGER = 10
"""The gap before stray labels is so many times longer than any earlier gap."""
_SHORT_HISTORY = 20
"""Fewer times than this say little about how long gaps usually are."""
_TIMES_LONGER_IF_SHORT = 100
"""What takes the place of `_TIMES_LONGER` after a short history."""


class TimeRuns(NamedTuple):
    """The labelled times in order, cut into runs. In memory, each time is a run by itself."""

    first: np.ndarray
    last: np.ndarray
    weight: Floats
    n_times: np.ndarray


class Timeline:
    """The history of all rows as one level. The histories of the keys share its times.

    Attributes
    ----------
    timing : Timing
        Which labels a row sees, given its time.
    kind : Kind
        What the time column held at fit: numbers, or datetimes with or without a zone.
    trimmed_before : number or None
        The time before which ``trim`` has folded the history. No window may start earlier.
    holds_earlier_rows : bool
        Whether an `Aggregator` takes every new row up to the end of its history for one that it
        already holds. Only one that was saved in format 2 does, to keep its numbers.
    newest : NewestTimes or None
        The exact times of an `Aggregator`'s newest rows, under periods.
    """

    trimmed_before: Ticks | None = None
    holds_earlier_rows = False
    newest: NewestTimes | None = None

    def __init__(
        self,
        timing: Timing,
        kind: Kind,
        history: History,
        *,
        trimmed_before: Ticks | None = None,
        holds_earlier_rows: bool = False,
        newest: NewestTimes | None = None,
    ) -> None:
        self.timing = timing
        self.kind = kind
        self._history = history
        self.trimmed_before = trimmed_before
        self.holds_earlier_rows = holds_earlier_rows
        self.newest = newest

    @classmethod
    def of(cls, timing: Timing, kind: Kind, times: np.ndarray, evidence: Evidence) -> "Timeline":
        """The timeline of a fit, given its distinct times and the evidence of all rows at each."""
        return cls(timing, kind, History(np.arange(len(times)), evidence, times))

    @property
    def history(self) -> History:
        """The evidence of all rows by moment. After a fit on an engine, asking fetches it."""
        return self._history

    @property
    def end(self) -> np.ndarray:
        """The last labelled time, as an array of one, which keeps the type of the times."""
        return self.history.times[self.history.stamps[-1:]]

    @property
    def last_cutoff(self) -> np.ndarray:
        """The latest cut-off that is not stale, as an array of one. Frozen rows look from it."""
        return self.timing.last_cutoff(self.end)

    def shown(self, time: Ticks) -> str:
        """A time of this history as a message shows it."""
        periods = self.timing.periods
        return shown_time(time, self.kind) if periods is None else periods.shown(int(time))

    def elapsed(self, length: _Lengths) -> _Lengths:
        """A difference of times in seconds. A difference of numbers or periods keeps its unit."""
        keeps_unit = self.kind == Kind.NUMBER or self.timing.periods is not None
        elapsed: _Lengths = length / (1 if keeps_unit else SECOND)
        return elapsed

    def changed(
        self,
        *,
        timing: Timing | None = None,
        history: History | None = None,
        trimmed_before: Ticks | None = None,
        newest: NewestTimes | None = None,
    ) -> "Timeline":
        """A copy with the given parts replaced. Of two trims, the later one holds."""
        return Timeline(
            timing or self.timing,
            self.kind,
            history or self.history,
            trimmed_before=later_of(self.trimmed_before, trimmed_before),
            holds_earlier_rows=self.holds_earlier_rows,
            newest=newest or self.newest,
        )

    def newest_with(self, other: "Timeline") -> NewestTimes | None:
        """The `newest` times among the rows of both."""
        return self.newest + other.newest if self.newest and other.newest else None

    def are_later(self, frame: Frame, moments: Moments, observed: Ticks | None = None) -> Mask:
        """Whether each row is after the last of `newest`, and after an ``observed`` exact time."""
        if self.newest is None:
            return np.zeros(frame.n_rows, bool)
        last = self.newest.last(observed)
        is_later = np.asarray(self.timing.read_exact(frame).ticks > last.time)
        if not last.is_exact and not is_later.all():
            periods = moments.times[moments.rank]
            self.require_told_apart(last, periods[~is_later].max().item(), periods.max().item())
        return is_later

    def require_told_apart(self, last: LastTime, until_last: int | None, of_all: int) -> None:
        """Refuse rows that may be old or new, as ``last`` is not exact, if others would see them.

        ``until_last`` is the latest period among the rows up to ``last``, and ``of_all`` among all.
        """
        assert self.timing.periods
        period = self.timing.periods.of_value(last.time)
        if until_last == period and of_all > period:
            raise DataError(
                "`retract` took out the rows of the newest {count:,} times or more, so the time of "
                "the last remaining row is not known. Rows whose {column!r} is in {period} may "
                "thus be old or new, and later rows would count them only if they are new.",
                "Transform them apart from later rows, and give those that are new to "
                "`partial_fit` in between. Or fit again on the remaining rows.",
                column=self.timing.column,
                count=MOST_TIMES,
                period=self.shown(period),
            )

    def read_argument(self, value: Any, name: str) -> pa.Array:
        """The time that a parameter such as ``at`` gives, as a column of one row of this kind.

        Where periods have a zone, a time without one is read on that zone's clocks.
        """
        zone = None
        if self.timing.periods:
            self.timing.periods.require_fine_enough(frequency_of(value), name)
            zone = self.timing.periods.zone
        with suppress(pa.ArrowException, MeanfoldError):  # It is refused below.
            column = as_column(getattr(value, "start_time", value))  # A pandas period has a start.
            times = read_times(column, self.timing.column)
            if times.kind == self.kind:
                return column
            if zone is not None and times.kind == Kind.DATETIME:
                shown = times.ticks.item()
                in_utc = shown - offset_on_clocks(zone, shown // SECOND) * SECOND
                return pa.array([in_utc], pa.timestamp("ns", "UTC"))
        raise ParameterError(
            "`{parameter}` must be one {kind}, as the times in {column!r} are, not {value!r}.",
            "Give a number for a numeric time. Otherwise give a date, a datetime or text such as "
            "'2024-03-01', with a time zone only if the column has one.",
            parameter=name,
            kind=self.kind,
            column=self.timing.column,
            value=value,
        )

    def read(self, frame: Frame) -> Moments:
        """When some new rows happened. Rows that this history cannot serve are refused."""
        times = self.timing.read(frame)
        self.require_kind(times.kind)
        moments = Moments.of(times.ticks)
        self.require_untrimmed_for(moments.times[0].item())
        return moments

    def require_kind(self, kind: Kind) -> None:
        """Refuse times of another kind than those of the fit, as they cannot be compared."""
        if kind != self.kind:
            raise DataError(
                "The time column {column!r} held {fitted} values at fit but holds {kind} values "
                "now.",
                "Convert it to what it was, with or without a time zone.",
                column=self.timing.column,
                fitted=self.kind,
                kind=kind,
            )

    def require_lags_for(self, time: Ticks) -> None:
        """Refuse a row of this time if one of its lags lies after the last label.

        That lag would be empty, as it never was in training. ``stale="literal"`` accepts that.
        """
        if not self.timing.refuses_late_lags:
            return
        lags, end = self.timing.lags, self.end.item()
        horizon = int(time) - end
        if min(lags) < horizon:
            raise LateLagError(
                "The labels end at {end}, but {column!r} goes on to {time}, {horizon:,} periods "
                "later, where lag {lag} would be empty.",
                "For that horizon, fit with `lags` of {horizon} or more and `delay={delay}`. Or "
                "add newer labels or, if those periods truly had no rows, use stale='literal'.",
                parameter="cv",
                column=self.timing.column,
                end=self.shown(end),
                time=self.shown(time),
                horizon=horizon,
                lag=min(lags),
                delay=horizon - 1,
            )

    def require_labels_for(self, times: np.ndarray) -> None:
        """Refuse an encoder's rows of these times if the labels end too early for them."""
        self.require_lags_for(times.max().item())
        if self.timing.stale == "error":
            is_stale = earlier(times, self.timing.delay) > self.last_cutoff
            self.timing.require_fresh(int(is_stale.sum()))

    def require_untrimmed_for(self, time: Ticks) -> None:
        """Refuse a row of this time if one of its windows would start in the folded history."""
        if self.trimmed_before is not None:
            self.require_untrimmed_from(time - self.timing.delay - self.timing.reach)

    def require_untrimmed_from(self, start: Ticks) -> None:
        """Refuse work that needs each moment from ``start`` on, if some of them were folded."""
        if self.trimmed_before is not None and start < self.trimmed_before:
            raise DataError(
                "These rows need the history from {start} on, but it was trimmed before {limit}.",
                "Leave out the early rows, or use a copy from before the trim.",
                column=self.timing.column,
                start=self.shown(start),
                limit=self.shown(self.trimmed_before),
            )

    def require_no_stray_time(self, *, grown_from: "Timeline | None" = None) -> None:
        """Refuse a few labels long after all others, as a mistyped year leaves them.

        Frozen windows would hold only those few. A gap that ``grown_from`` already had is accepted.
        """
        reach = self._reach_when_frozen
        if reach is None:
            return
        is_trimmed = self.trimmed_before is not None
        gap = _stray_gap(self.runs(reach), reach, is_trimmed=is_trimmed)
        if gap is None:
            return
        if grown_from and gap == _stray_gap(grown_from.runs(reach), reach, is_trimmed=is_trimmed):
            return
        raise StrayGapError(
            "The time column {column!r} has a few labelled rows from {late} on, long after all "
            "others, which end at {usual}. Frozen windows would hold only those few.",
            "Correct or drop them or, if the gap is real, use stale='literal'.",
            column=self.timing.label_column,
            late=self.shown(gap.after),
            usual=self.shown(gap.before),
        )

    def may_stray_with(self, other: "Timeline") -> bool:
        """Whether both together may have a gap that `require_no_stray_time` would look at."""
        reach = self._reach_when_frozen
        if reach is None:
            return False
        first = self.history.times[self.history.stamps[:1]]
        times = other.runs(reach).first
        before = np.append(times[times < first], first)
        after = np.append(self.end, times[times > self.end])
        return max(self._longest_gap, _longest_gap(before), _longest_gap(after)) > reach

    @property
    def _reach_when_frozen(self) -> float | None:
        """How far back frozen windows see, or None if none freezes."""
        if self.timing.stale != "freeze" or not self.timing.lengths:
            return None
        return self.timing.reach or _FADED * (self.timing.half_life or 0)

    @cached_property
    def _longest_gap(self) -> float:
        return _longest_gap(self.history.times.take(self.history.stamps))

    def runs(self, reach: float) -> TimeRuns:
        """The labelled times. An engine may join those that are far closer than ``reach``."""
        times = self.history.times.take(self.history.stamps)
        return TimeRuns(times, times, self.history.evidence.weight, np.broadcast_to(1, len(times)))


class Bounds(NamedTuple):
    """One stretch as ranks on a timeline, for each moment of a `Horizon`."""

    start: Integers | None
    """The first rank that is seen. None stands for the beginning of history."""
    stop: Integers
    """The rank after the last one that is seen."""
    stops_at_itself: bool
    """Whether `stop` is 0, 1, 2 and so on, as for training rows without a delay."""


class SeenCells(NamedTuple):
    """The run of a history's cells that each of some cells of rows sees."""

    start: Integers
    stop: Integers
    moments: Integers
    """The moment of each cell of rows, among those of the `Horizon`."""


class Horizon:
    """The part of a timeline that is visible from each of some moments.

    Attributes
    ----------
    cutoffs : array
        The time from which each moment looks back: its own less the delay or, where that is
        frozen, `Timeline.last_cutoff`.
    is_stale : array of bool
        Whether each moment less the delay lies after `Timeline.last_cutoff`.
    bounds : list of Bounds
        The ranks that each moment sees, for each stretch of the timing.
    """

    def __init__(self, timeline: Timeline, times: np.ndarray | None) -> None:
        """``times`` are distinct and sorted. None stands for one moment, frozen at the end."""
        timing, last = timeline.timing, timeline.last_cutoff
        self.timeline = timeline
        if times is None:
            self.cutoffs = last
            self.is_stale = np.ones(1, bool)
        else:
            self.cutoffs = earlier(times, timing.delay)
            self.is_stale = self.cutoffs > last
        self._literal_cutoffs = self.cutoffs
        freezes = times is None or timing.stale == "freeze"
        self._frozen = np.flatnonzero(self.is_stale & freezes)
        if len(self._frozen):
            self.cutoffs = np.minimum(self.cutoffs, last)
        self._is_on_timeline = not len(self._frozen) and _are_equal(
            self.cutoffs, timeline.history.times
        )
        self._ranks: dict[tuple[Ticks, bool], Integers] = {}
        self.bounds = [self._bounds_of(stretch) for stretch in timing.stretches]

    @property
    def stands_still(self) -> bool:
        """Whether every moment is frozen in every window, so that all later ones see the same."""
        return len(self._frozen) == len(self.is_stale) and not self.timeline.timing.lags

    def _bounds_of(self, stretch: Stretch) -> Bounds:
        freezes = stretch.lag is None
        return Bounds(
            None if stretch.start is None else self._ranks_at(stretch.start, freezes=freezes),
            self._ranks_at(stretch.end, freezes=freezes),
            stops_at_itself=self._is_on_timeline and not stretch.end,
        )

    def _ranks_at(self, edge: Ticks, *, freezes: bool) -> Integers:
        """How many of the timeline's times lie more than ``edge`` before each cut-off."""
        freezes = freezes and len(self._frozen) > 0
        if (edge, freezes) in self._ranks:
            return self._ranks[edge, freezes]
        known, end = self.timeline.history.times, self.timeline.end
        if self._is_on_timeline and not edge:
            ranks = np.arange(len(known), dtype=np.int32)
        else:
            ranks = position(known, earlier(self._literal_cutoffs, edge)).astype(np.int32)
        if freezes:  # A frozen moment looks back from just after the last label, and so sees it.
            ranks[self._frozen] = position(known, earlier(end, edge), "right")
        self._ranks[edge, freezes] = ranks
        return ranks

    def overall(self) -> Evidence:
        """The evidence of all rows before each cut-off or, where there are none, of all rows."""
        history = self.timeline.history
        if self._is_on_timeline and len(history.stamps) == len(history.times):
            before = history.before(slice(-1))
        else:
            before = history.before(position(history.stamps, self._ranks_at(0, freezes=True)))
        return before.or_else(history.before(slice(-1, None)))

    def seen_cells(
        self, history: History, stamps: Integers, block: slice, window: int
    ) -> SeenCells:
        """Which cells of a key's history the cells ``stamps[block]`` see in one window.

        The ranks of ``stamps`` count the moments of this horizon.
        """
        bounds, asked = self.bounds[window], stamps[block]
        levels, moments = unstamp(asked)
        if bounds.stops_at_itself and _are_equal(asked, history.stamps[block]):
            stop = np.arange(block.start, block.stop)  # Each cell sees those before it.
        else:
            stop = history.position(levels, bounds.stop.take(moments))
        first = np.zeros(1, np.int32) if bounds.start is None else bounds.start.take(moments)
        return SeenCells(history.position(levels, first), stop, moments)

    def sums(self, history: History, seen: SeenCells, window: int) -> Evidence:
        """The evidence of the cells that are seen in a window, faded if it has a half-life."""
        timing = self.timeline.timing
        if timing.stretches[window].lag is not None:
            return history.single(seen.start, seen.stop)
        half_life = timing.half_life
        if half_life is None:
            return history.between(seen.start, seen.stop)
        cutoffs = self.cutoffs.take(seen.moments)
        return history.decayed_between(seen.start, seen.stop, cutoffs, half_life)


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two arrays agree in type too, as a long integer can equal a float that is not it."""
    return one.dtype == other.dtype and np.array_equal(one, other)


class _Gap(NamedTuple):
    """The labelled times on both sides of a stretch without labels."""

    before: Ticks
    after: Ticks


def _stray_gap(runs: TimeRuns, reach: float, *, is_trimmed: bool) -> _Gap | None:
    """The last gap that is longer than ``reach`` and than usual, and has few labels after it."""
    gaps = _distance(runs.last[:-1], runs.first[1:])
    if not len(gaps) or gaps.max() <= reach:
        return None
    if is_trimmed:  # The first gap spans the folded history.
        gaps[0] = 0
    # The usual gap is the longest earlier one. A run may hide a gap as long as itself.
    hidden = _distance(runs.first[:-1], runs.last[:-1])
    usual = np.maximum.accumulate(np.maximum(hidden, np.append(0, gaps[:-1])))
    usual[usual == 0] = reach
    is_short = np.cumsum(runs.n_times[:-1]) < _SHORT_HISTORY
    factor = np.where(is_short, _TIMES_LONGER_IF_SHORT, _TIMES_LONGER)
    is_long = (gaps > reach) & (gaps > usual * factor)

    weight = np.cumsum(runs.weight, dtype=float)
    early = weight[:-1]
    late = weight[-1] - early
    pace = early / (_distance(runs.first[:1], runs.last[:-1]) + usual)
    are_few = (late <= _LARGEST_STRAY_SHARE * weight[-1]) & (late * _TIMES_FEWER <= pace * gaps)

    places = np.flatnonzero(is_long & are_few)
    if not len(places):
        return None
    return _Gap(runs.last[places[-1]].item(), runs.first[places[-1] + 1].item())


def _longest_gap(times: np.ndarray) -> float:
    return float(_distance(times[:-1], times[1:]).max(initial=0))


def _distance(first: np.ndarray, last: np.ndarray) -> Floats:
    """``last - first``, although two times can be further apart than a signed integer holds."""
    distance = last - first
    if distance.dtype == np.int64:
        distance = distance.view(np.uint64)
    return np.asarray(distance, float)
