"""Point in time: a row sees labels that were known when it happened."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Literal, Self, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, kind_of
from meanfold.errors import MeanfoldError, ParameterError, StaleRowsError, StrayGapError
from meanfold.evidence.sums import Evidence
from meanfold.keys.key import Column, Naming
from meanfold.schemes.history import History, Moments, tally_in_order, unstamp
from meanfold.schemes.label_times import read_label_times
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
)
from meanfold.schemes.stray_times import Gap, TimeRuns, stray_gap
from meanfold.schemes.times import (
    Duration,
    earlier,
    is_calendar,
    label,
    parsed_times,
    position,
    read_times,
    shown_time,
    ticks,
)
from meanfold.targets.labels import Labels

_FADED = 4
"""The half-lives after which labels count for little beside new ones."""

Stale: TypeAlias = Literal["freeze", "literal", "error"]


@dataclass(frozen=True)
class Past(Scheme):
    """A row sees only labels that were known at its time, as it would in production.

    A row at time ``t`` sees the rows with ``t - delay - window <= time < t - delay``, in
    `transform` too. Rows need not be sorted, and rows of one time never see each other. The prior
    is the mean of all rows before ``t - delay``. A missing label means "not known yet": the row is
    encoded, but does not count toward other rows' statistics.

    Durations are numbers for a numeric time, and else a ``timedelta`` or text such as ``"7d"``.

    Parameters
    ----------
    time : str or int
        The column of numbers, dates, datetimes or ISO 8601 text.
    window : duration or list of durations, optional
        How far back to look; by default, all the way. A list gives outputs for each.
    delay : duration, default=0
        How long it takes for a label to become known.
    known : str or int, optional
        In place of ``delay``, a column with the time at which each label became known. A row then
        sees those with ``t - window <= known < t``. It may be missing where the label is. New rows
        need not have it, and results leave it out.
    half_life : duration, optional
        The age at which a label counts half. Ages are counted from ``t - delay``.
    stale : {"freeze", "literal", "error"}, default="freeze"
        What a row gets whose ``t - delay`` is after the last labelled time ``T``, where a window
        would run empty. ``"freeze"`` gives it ``T - window < time <= T``, with ages counted from
        ``T``. ``"literal"`` keeps the plain rule, and ``"error"`` refuses the row at `transform`.
    blur : "auto" or float, default="auto"
        `fit_transform` adds normal noise to means, so that trees cannot tell the time by their last
        digits. ``"auto"`` adds 0.05 of the smallest deviation within levels that any key has, and
        none under a given ``smooth``. A number is in standard deviations of the target, and 0
        gives exact training values. `transform` is always exact.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"day": [1, 1, 2, 3], "user": "ann", "amount": [2.0, 4.0, 8.0, 1.0]})
    >>> yesterday = mf.TargetEncoder(stats="sum", cv=mf.Past("day", window=1))
    >>> yesterday.fit_transform(sales, "amount")["user"].tolist()
    [0.0, 0.0, 6.0, 8.0]
    """

    time: Column
    _: KW_ONLY
    window: Duration | Sequence[Duration | None] | None = None
    delay: Duration = 0
    known: Column | None = None
    half_life: Duration | None = None
    stale: Stale = "freeze"
    blur: float | Literal["auto"] = "auto"

    takes_missing_labels = True

    def __post_init__(self) -> None:
        if isinstance(self.window, list):
            object.__setattr__(self, "window", tuple(self.window))
        if not self.windows or ticks(self.delay) < 0 or min(self.lengths, default=1) <= 0:
            raise ParameterError(
                "`cv={scheme!r}`: `window` and `half_life` must be above 0, and `delay` 0 or more.",
                "Correct the duration.",
                parameter="cv",
                scheme=self,
            )
        if self.known is not None and ticks(self.delay):
            raise ParameterError(
                "`known` and `delay` both say when a label becomes known.",
                "Leave out `delay`, or add it to the column.",
                parameter="cv",
            )
        if self.blur != "auto" and not (isinstance(self.blur, Real) and 0 <= self.blur < np.inf):
            raise ParameterError(
                "`cv={scheme!r}`: `blur` must be 'auto' or a number of 0 or more.",
                "Leave it out, or give 0 for exact training values.",
                parameter="cv",
                scheme=self,
            )
        if self.stale not in ("freeze", "literal", "error"):
            raise MeanfoldError(
                f"stale must be 'freeze', 'literal' or 'error', not {self.stale!r}."
            )

    def __repr__(self) -> str:
        given = (f for f in fields(self)[1:] if getattr(self, f.name) != f.default)
        options = [f"{field.name}={getattr(self, field.name)!r}" for field in given]
        return f"Past({', '.join([repr(self.time), *options])})"

    @property
    def windows(self) -> tuple[Duration | None, ...]:
        return self.window if isinstance(self.window, tuple) else (self.window,)

    @property
    def lengths(self) -> list[float]:
        return [ticks(span) for span in (*self.windows, self.half_life) if span is not None]

    @property
    def window_labels(self) -> tuple[str | None, ...]:
        return tuple(map(label, self.windows)) if isinstance(self.window, tuple) else (None,)

    @property
    def time_column(self) -> str:
        return str(self.time)

    @property
    def label_time_column(self) -> str:
        """The column from whose times labels count."""
        return str(self.time if self.known is None else self.known)

    @property
    def known_column(self) -> str | None:
        return None if self.label_time_column == self.time_column else self.label_time_column

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.time_column, self.label_time_column]))

    @property
    def timing(self) -> tuple[object, ...]:
        durations = (*self.windows, self.delay, self.half_life)
        lengths = (None if span is None else ticks(span) for span in durations)
        return self.time, self.known, self.stale, *lengths

    def forgets(self, window: int) -> bool:
        return self.half_life is not None or self.windows[window] is not None

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> None:
        return None

    def can_become(self, other: object) -> bool:
        return isinstance(other, Past) and self == replace(other, stale=self.stale, blur=self.blur)

    def for_chunk(self, *, labelled: bool) -> Self:
        return replace(self, stale="literal", known=self.known if labelled else None)

    def resolve(self, name_of: Naming) -> Self:
        known = None if self.known is None else name_of(self.known)
        return replace(self, time=name_of(self.time), known=known)

    def require_durations_for(self, family: str) -> None:
        """Refuse numbers as durations of datetimes, and the reverse."""
        for span in (*self.windows, self.delay, self.half_life):
            if span is not None and ticks(span) and is_calendar(span) == (family == Kind.NUMBER):
                wanted = "a number" if family == Kind.NUMBER else "a timedelta or text such as '7d'"
                raise MeanfoldError(
                    f"The time column {self.time!r} holds {family} values, so a duration must be "
                    f"{wanted}, not {span!r}."
                )

    def require_family(self, fitted: str, given: str) -> None:
        if fitted != given:
            raise MeanfoldError(
                f"The time column {self.time!r} held {fitted} values at fit but holds {given} "
                "values now. Convert it to what it was, with or without a time zone."
            )

    def require_fresh(self, n_stale: int) -> None:
        if n_stale and self.stale == "error":
            raise StaleRowsError(
                "In {count:,} row(s), {column!r} less the delay is after the last labelled time, "
                "and stale='error'.",
                "Add newer history with partial_fit, or use stale='freeze' or 'literal'.",
                parameter="cv",
                column=self.time,
                count=n_stale,
            )

    def moments(self, frame: Frame) -> tuple[Moments, str]:
        """When the rows happened, and the family of their time column."""
        column = parsed_times(frame.column(str(self.time)), str(self.time))
        return Moments.of(read_times(column, str(self.time))), kind_of(column.type)

    def bind(self, rows: TrainingRows) -> "BoundPast":
        moments, family = self.moments(rows.frame)
        self.require_durations_for(family)
        known = moments
        if self.known is not None:
            labelled = rows.labels.weights() > 0
            times = read_label_times(rows.frame, self.time_column, str(self.known), labelled)
            known = Moments.of(times)
        timeline = Timeline.of(self, known, rows.labels, family)
        timeline.require_no_stray_time()
        return BoundPast(timeline, moments, known)


class Timeline:
    """The history of all rows as one level. The histories of keys share its times."""

    def __init__(self, past: Past, history: History, family: str) -> None:
        """``family`` is that of the time column: "number", "datetime" or "zoned datetime"."""
        self.past, self._history, self.family = past, history, family

    @classmethod
    def of(cls, past: Past, moments: Moments, labels: Labels, family: str) -> "Timeline":
        evidence = tally_in_order(labels, moments.order, moments.ordered)
        return cls(past, History(np.arange(len(moments.times)), evidence, moments.times), family)

    @property
    def history(self) -> History:
        return self._history

    @property
    def end(self) -> np.ndarray:
        """The last labelled time, as an array of one."""
        return self.history.times[self.history.stamps[-1:]]

    def runs(self, reach: float) -> TimeRuns:
        """The labelled times. An engine may join those that are far closer than ``reach``."""
        times = self.history.times.take(self.history.stamps)
        return TimeRuns(times, times, self.history.evidence.weight, np.broadcast_to(1, len(times)))

    def stray_gap(self, *, is_trimmed: bool = False) -> Gap | None:
        """The gap before a few late labels, if frozen windows would hold only those."""
        past = self.past
        if past.stale != "freeze" or not past.lengths:
            return None
        windows = [ticks(window) for window in past.windows if window is not None]
        reach = max(windows) if windows else _FADED * ticks(past.half_life or 0)
        return stray_gap(self.runs(reach), reach, is_trimmed=is_trimmed)

    def require_no_stray_time(
        self, *, grown_from: "Timeline | None" = None, is_trimmed: bool = False
    ) -> None:
        """Refuse a `stray_gap`, unless the timeline that this one has grown from had it too."""
        gap = self.stray_gap(is_trimmed=is_trimmed)
        if gap is None:
            return
        if grown_from is not None and gap == grown_from.stray_gap(is_trimmed=is_trimmed):
            return
        raise StrayGapError(
            "The time column {column!r} has a few labelled rows from {late} on, long after all "
            "others, which end at {usual}. Frozen windows would hold only those few.",
            "Correct or drop them or, if the gap is real, use stale='literal'.",
            column=self.past.label_time_column,
            late=shown_time(gap.after, self.family),
            usual=shown_time(gap.before, self.family),
        )


class Horizon:
    """The stretch of a timeline that is visible from each of some sorted times."""

    def __init__(self, timeline: Timeline, times: np.ndarray | None) -> None:
        """Without ``times``, there is one: the end of history, frozen."""
        past, known, end = timeline.past, timeline.history.times, timeline.end
        self.half_life = None if past.half_life is None else ticks(past.half_life)
        self.now = end if times is None else earlier(times, ticks(past.delay))
        self.is_stale = self.now > end if times is not None else np.ones(1, bool)
        frozen = np.flatnonzero(self.is_stale & (past.stale == "freeze" or times is None))
        if len(frozen):
            self.now = np.minimum(self.now, end)

        def ranks(length: int | float) -> Integers:
            found = position(known, earlier(self.now, length)).astype(np.int32)
            found[frozen] = position(known, earlier(end, length), "right")
            return found

        self.stop = ranks(0)
        self.starts = [None if span is None else ranks(ticks(span)) for span in past.windows]
        labelled = timeline.history.stamps
        self._is_own = self.now is known and len(labelled) == len(known)
        stop = slice(-1) if self._is_own else position(labelled, self.stop)
        everything = timeline.history.before(slice(-1, None))
        self.overall: Evidence = timeline.history.before(stop).or_else(everything)

    def windows(
        self, history: History, stamps: Integers, cells: Integers | None
    ) -> list[VisibleCells]:
        """What each cell sees of a history, where a stamp's rank counts the horizon's times."""

        def visible(starts: Integers | None) -> VisibleCells:
            def see(block: slice) -> VisibleEvidence:
                levels, moments = unstamp(stamps[block])
                if self._is_own and stamps is history.stamps:  # each cell sees those before it
                    stop = np.arange(block.start, block.stop)
                else:
                    stop = history.position(levels, self.stop.take(moments))
                first = np.zeros(1, np.int32) if starts is None else starts.take(moments)
                start = history.position(levels, first)
                if self.half_life is None:
                    level = history.between(start, stop)
                else:
                    now = self.now.take(moments)
                    level = history.decayed_between(start, stop, now, self.half_life)
                return VisibleEvidence(level, self.overall.take(moments).map(_as_floats))

            return VisibleCells((len(stamps),), cells, see)

        return [visible(starts) for starts in self.starts]


def _as_floats(counts: np.ndarray) -> Floats:
    return counts.astype(float, copy=False)


class BoundPast(BoundScheme):
    def __init__(self, timeline: Timeline, moments: Moments, known: Moments) -> None:
        """Rows happened at ``moments``, and their labels count from ``known``."""
        self.timeline, self.moments, self.known = timeline, moments, known
        self.horizon = Horizon(timeline, moments.times)

    def gather(self, entries: Entries) -> KeyEvidence:
        stamps, cells, rows, ordered = self.known.spread(entries.rows).cells(entries.codes)
        history = History(stamps, tally_in_order(entries.labels, rows, ordered), self.known.times)
        if self.known is not self.moments:
            stamps, cells, *_ = self.moments.spread(entries.rows).cells(entries.codes)
        total = entries.labels.tally(entries.codes, entries.n_levels)
        return KeyEvidence(total, self.horizon.windows(history, stamps, cells), history=history)
