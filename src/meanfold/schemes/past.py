"""`Past`: a row sees only the labels that were known when it happened.

This file holds the parameters, and the evidence that they give training rows and new rows in
memory. What the parameters mean in numbers is in `meanfold.schemes.timing`, and what a fit keeps
about time is in `meanfold.schemes.timeline`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.values import Kind
from meanfold.errors import ParameterError
from meanfold.keys import Column, Naming
from meanfold.schemes.grid import tally_cells
from meanfold.schemes.history import History, Moments, stamp, tally_in_order, unstamp
from meanfold.schemes.periods import Period, Periods
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
)
from meanfold.schemes.timeline import Horizon, Timeline
from meanfold.schemes.times import (
    Duration,
    Ticks,
    is_calendar,
    ticks,
    window_label,
)
from meanfold.schemes.timing import Stale, Stretch, Timing
from meanfold.schemes.zones import zone_named
from meanfold.targets.labels import Labels


@dataclass(frozen=True)
class Past(Scheme):
    """A row sees only labels that were known at its time, as it would in production.

    A row at time ``t`` sees the rows with ``t - delay - window <= time < t - delay``, in
    `transform` too. Rows need not be sorted, and rows of one time never see each other. The prior
    is the mean of all rows before ``t - delay``. A missing label means "not known yet": the row is
    encoded, but does not count toward other rows' statistics.

    Durations are numbers for a numeric time, and else a ``timedelta`` or text such as ``"7d"``.
    With ``period`` or ``lags``, they are whole numbers of periods.

    Parameters
    ----------
    time : str or int
        The column of numbers, dates, datetimes, ISO 8601 text or pandas periods.
    period : str, optional
        Cuts times down to the ``"hour"``, ``"day"``, ``"week"`` (from Monday), ``"month"``,
        ``"quarter"`` or ``"year"`` of the calendar, so that rows of one period never see each
        other. A pandas ``Period`` column brings its own.
    lags : int or list of int, optional
        Lag ``k`` sees exactly the period ``k`` before the row's own, and its outputs end in
        ``_lag<k>``. A numeric time needs no ``period``. Without a ``window``, only lags come out.
        Lags neither fade nor freeze: an encoder refuses a row whose lag lies after its last label,
        unless ``stale="literal"``.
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
        none to lags or under a given ``smooth``. A number is in standard deviations of the target,
        and 0 gives exact training values. `transform` is always exact.
    zone : str, optional
        The time zone in which a ``period`` begins, such as ``"Europe/Oslo"`` or ``"+05:30"``. By
        default, it is the zone that the column has at the first fit. New rows may have any zone.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"day": [1, 1, 2, 3], "user": "ann", "amount": [2.0, 4.0, 8.0, 1.0]})
    >>> yesterday = mf.TargetEncoder(stats="sum", cv=mf.Past("day", window=1))
    >>> yesterday.fit_transform(sales, "amount")["user"].tolist()
    [0.0, 0.0, 6.0, 8.0]
    >>> sales["date"] = ["2023-12-05", "2023-12-31", "2024-01-31", "2024-02-01"]
    >>> months = mf.Past("date", period="month", lags=[1, 2])
    >>> mf.TargetEncoder("user", stats="sum", cv=months).fit_transform(sales, "amount").tail(2)
       day  user_lag1  user_lag2        date
    2    2        6.0        0.0  2024-01-31
    3    3        8.0        6.0  2024-02-01
    """

    time: Column
    _: KW_ONLY
    period: Period | None = None
    lags: int | Sequence[int] | None = None
    window: Duration | Sequence[Duration | None] | None = None
    delay: Duration = 0
    known: Column | None = None
    half_life: Duration | None = None
    stale: Stale = "freeze"
    blur: float | Literal["auto"] = "auto"
    zone: str | None = None

    takes_missing_labels = True

    def __post_init__(self) -> None:
        for name in ("window", "lags"):
            if isinstance(given := getattr(self, name), list | range | np.ndarray):
                object.__setattr__(self, name, tuple(given))
        self._require_valid_periods()
        self._require_valid_lags()
        timing = self.timing
        if not self.windows or timing.delay < 0 or min(timing.lengths, default=1) <= 0:
            raise ParameterError(
                "`cv={scheme!r}`: `window` and `half_life` must be above 0, and `delay` 0 or more.",
                "Correct the duration.",
                parameter="cv",
                scheme=self,
            )
        if self.known is not None and timing.delay:
            raise ParameterError(
                "`known` and `delay` both say when a label becomes known.",
                "Leave out `delay`, or add it to the column.",
                parameter="cv",
            )
        is_amount = isinstance(self.blur, Real) and 0 <= self.blur < np.inf
        if self.blur != "auto" and not is_amount:
            raise ParameterError(
                "`cv={scheme!r}`: `blur` must be 'auto' or a number of 0 or more.",
                "Leave it out, or give 0 for exact training values.",
                parameter="cv",
                scheme=self,
            )
        if self.stale not in get_args(Stale):
            raise ParameterError(
                "`stale` must be 'freeze', 'literal' or 'error', not {stale!r}.",
                "Give one of those.",
                parameter="cv",
                stale=self.stale,
            )

    def _require_valid_periods(self) -> None:
        if self.period is not None and self.period not in get_args(Period):
            raise ParameterError(
                "`period` must be 'hour', 'day', 'week', 'month', 'quarter' or 'year', not "
                "{period!r}.",
                "Give one of those.",
                parameter="cv",
                period=self.period,
            )
        if self.zone is not None:
            if self.period is None or not isinstance(self.zone, str):
                raise ParameterError(
                    "`zone` is the name of the time zone in which a `period` begins.",
                    "Give it as text and with `period`, or leave it out.",
                    parameter="cv",
                )
            zone_named(self.zone)
        for name, span in self.durations if self._periods else ():
            if not _is_whole(span):
                raise ParameterError(
                    "With `period` or `lags`, durations are whole numbers of periods, so "
                    "`{name}={span!r}` is none.",
                    "Give a number such as 3.",
                    parameter="cv",
                    name=name,
                    span=span,
                )

    def _require_valid_lags(self) -> None:
        if self.lags is None:
            return
        lags = self._lags
        are_counts = all(_is_whole(lag) and lag >= 1 for lag in lags)
        if not lags or not are_counts or len(set(lags)) < len(lags):
            raise ParameterError(
                "`lags` must be a whole number of 1 or more, or a list of different ones, not "
                "{lags!r}.",
                "Lag 1 is the period before the row's own.",
                parameter="cv",
                lags=self.lags,
            )
        if min(lags) <= ticks(self.delay):
            raise ParameterError(
                "With `delay={delay}`, the labels of lag {lag} are not known yet.",
                "Give `lags` of {least} or more.",
                parameter="cv",
                delay=self.delay,
                lag=min(lags),
                least=ticks(self.delay) + 1,
            )
        if self.known is not None:
            raise ParameterError(
                "`lags` go by the period in which a row happened, but `known` counts its label in "
                "the period in which it arrived.",
                "Use `delay` in place of `known`, or `window` in place of `lags`.",
                parameter="cv",
            )
        if self.half_life is not None and self.window is None:
            raise ParameterError(
                "`lags` do not fade, so `half_life` has no effect without a `window`.",
                "Leave it out, or give a `window`. [None] stands for all history.",
                parameter="cv",
            )

    def __repr__(self) -> str:
        arguments = [repr(self.time)]
        for field in fields(self)[1:]:
            value = getattr(self, field.name)
            if value != field.default:
                arguments.append(f"{field.name}={value!r}")
        return f"Past({', '.join(arguments)})"

    @property
    def timing(self) -> Timing:
        return Timing(
            self.time_column,
            self.label_time_column,
            self._stretches(),
            delay=ticks(self.delay),
            half_life=_optional_ticks(self.half_life),
            stale=self.stale,
            periods=self._periods,
        )

    @property
    def _periods(self) -> Periods | None:
        if self.period is None and self.lags is None:
            return None
        return Periods(self.period, self.zone)

    def _stretches(self) -> tuple[Stretch, ...]:
        """The lags, and then the windows. A lone window does not show in the names of outputs."""
        if self.lags is None and not isinstance(self.window, tuple):
            return (Stretch(start=_optional_ticks(self.windows[0])),)
        stretches = []
        for lag in map(int, self._lags):
            start = lag - ticks(self.delay)
            stretches.append(Stretch(f"lag{lag}", start, start - 1, lag))
        if self.window is not None:
            stretches += [Stretch(window_label(w), _optional_ticks(w)) for w in self.windows]
        return tuple(stretches)

    @property
    def _lags(self) -> tuple[Any, ...]:
        """The parameter ``lags`` as a tuple."""
        if self.lags is None:
            return ()
        return self.lags if isinstance(self.lags, tuple) else (self.lags,)

    @property
    def windows(self) -> tuple[Duration | None, ...]:
        """The parameter ``window`` as a tuple."""
        return self.window if isinstance(self.window, tuple) else (self.window,)

    @property
    def durations(self) -> list[tuple[str, Duration]]:
        """The durations that are given and not 0, each after the name of its parameter."""
        spans = [("window", window) for window in self.windows]
        spans += [("delay", self.delay), ("half_life", self.half_life)]
        return [(name, span) for name, span in spans if span is not None and ticks(span)]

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

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> None:
        return None

    def can_become(self, other: object) -> bool:
        return isinstance(other, Past) and self == replace(other, stale=self.stale, blur=self.blur)

    def is_fit_of(self, other: object) -> bool:
        """Whether this is ``other``, with the period and the zone that a fit has settled."""
        if not isinstance(other, Past):
            return False
        return self == replace(
            other, period=other.period or self.period, zone=other.zone or self.zone
        )

    def for_chunk(self, *, labelled: bool) -> Self:
        return replace(self, stale="literal", known=self.known if labelled else None)

    def resolve(self, name_of: Naming) -> Self:
        known = None if self.known is None else name_of(self.known)
        return replace(self, time=name_of(self.time), known=known)

    def require_durations_for(self, kind: Kind) -> None:
        """Refuse numbers as durations of datetimes, and the reverse."""
        is_numeric = kind == Kind.NUMBER
        if self.period is not None:
            if is_numeric:
                raise ParameterError(
                    "The time column {column!r} holds numbers, but `period` needs dates.",
                    "Convert it to dates or, if it counts the periods, leave out `period`.",
                    parameter="cv",
                    column=self.time,
                )
            return
        if self.lags is not None and not is_numeric:
            raise ParameterError(
                "The time column {column!r} holds {kind} values, so `lags` need a `period`.",
                "Give one, such as `period='day'` or `period='month'`.",
                parameter="cv",
                column=self.time,
                kind=kind,
            )
        for _, span in self.durations:
            if is_calendar(span) == is_numeric:
                raise ParameterError(
                    "The time column {column!r} holds {kind} values, so a duration must be "
                    "{wanted}, not {duration!r}.",
                    "Correct the duration."
                    + ("" if is_numeric else " To count days or months, give `period`."),
                    parameter="cv",
                    column=self.time,
                    kind=kind,
                    wanted="a number" if is_numeric else "a timedelta or text such as '7d'",
                    duration=span,
                )

    def moments(self, frame: Frame) -> tuple[Moments, Kind]:
        """When the rows happened, and the kind of their time column."""
        times = self.timing.read(frame)
        return Moments.of(times.ticks), times.kind

    def bind(self, rows: TrainingRows) -> "BoundPast":
        moments, kind = self.moments(rows.frame)
        self.require_durations_for(kind)
        label_moments = None
        if self.known is not None:
            labelled = rows.labels.weights() > 0
            label_moments = Moments.of(self.timing.read_label_times(rows.frame, labelled))
        return BoundPast(self.timing, kind, rows.labels, moments, label_moments)


def _optional_ticks(duration: Duration | None) -> Ticks | None:
    return None if duration is None else ticks(duration)


def _is_whole(number: object) -> bool:
    if not isinstance(number, Real) or isinstance(number, bool | np.timedelta64):
        return False
    return float(number).is_integer()


class BoundPast(BoundScheme):
    """Training rows that see earlier ones, under `Past` and under `Expanding`."""

    timeline: Timeline

    def __init__(
        self,
        timing: Timing,
        kind: Kind,
        labels: Labels,
        moments: Moments,
        label_moments: Moments | None = None,
    ) -> None:
        """The rows happened at ``moments``. Their labels count from ``label_moments``, if given."""
        self._moments = moments
        self._label_moments = label_moments
        counted = label_moments or moments
        by_moment = tally_in_order(labels, counted.order, counted.ordered)
        self.timeline = Timeline.of(timing, kind, counted.times, by_moment)
        self.timeline.require_no_stray_time()
        self._past = VisiblePast(Horizon(self.timeline, moments.times))

    def require_encodable(self) -> None:
        self.timeline.require_lags_for(self._moments.times[-1].item())

    def gather(self, entries: Entries) -> KeyEvidence:
        counted = self._label_moments or self._moments
        stamps, of_entry, by_cell = tally_cells(entries, counted)
        history = History(stamps, by_cell, counted.times)
        total = by_cell.added_up(unstamp(stamps)[0], entries.n_levels)
        if self._label_moments is not None:
            stamps, of_entry, *_ = self._moments.spread(entries.rows).cells(entries.codes)
        windows = self._past.windows(history, stamps, of_entry)
        return KeyEvidence(total, windows, history=history)


class VisiblePast:
    """The evidence that an encoder's rows see from a horizon: their level's, and the prior's."""

    def __init__(self, horizon: Horizon) -> None:
        self._horizon = horizon
        self._overall = horizon.overall()

    def windows(
        self, history: History, stamps: Integers, cells: Integers | None
    ) -> list[VisibleCells]:
        """What the cells with these ``stamps`` see of a key's history, in each window.

        The ranks of the stamps count the moments of the horizon. ``cells`` holds the cell of each
        entry, or is None where every entry is a cell.
        """

        def see(window: int, block: slice) -> VisibleEvidence:
            seen = self._horizon.seen_cells(history, stamps, block, window)
            overall = self._overall.take(seen.moments).map(_as_floats)
            return VisibleEvidence(self._horizon.sums(history, seen, window), overall)

        windows = range(len(self._horizon.bounds))
        return [VisibleCells((len(stamps),), cells, partial(see, window)) for window in windows]

    def of_levels(self, history: History, n_levels: int) -> list[VisibleCells]:
        """What the first moment of the horizon sees of each level, in each window."""
        return self.windows(history, stamp(np.arange(n_levels), np.zeros(1, np.intp)), None)


def visible_at_end(timeline: Timeline, history: History, n_levels: int) -> list[VisibleCells]:
    """What a row after the end of history sees of each level, in each window, frozen there."""
    return VisiblePast(Horizon(timeline, None)).of_levels(history, n_levels)


def _as_floats(counts: np.ndarray) -> Floats:
    return counts.astype(float, copy=False)
