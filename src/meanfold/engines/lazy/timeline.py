"""Time on an engine: reading time columns, fitting a history, and moving it to new rows.

Times are checked by the refusals of memory, and become the same numbers as there. A history is a
table of evidence by level and time. `meanfold.engines.lazy.past` lets rows read it.
"""

from dataclasses import dataclass
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.dates import ISO, ZONED
from meanfold.data.values import Kind, canonical, kind_of
from meanfold.engines.lazy.backends import Engine, Lazy, SizedFrame
from meanfold.engines.lazy.dates import DAY_LENGTH, with_seconds
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    TIME,
    WEIGHT,
    sum_names,
    to_evidence,
    to_sums,
)
from meanfold.engines.lazy.settle import fitted_from
from meanfold.engines.lazy.stored import Uploads, upload_sums
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.engines.lazy.training import LazyTraining
from meanfold.keys import Path
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, unstamp
from meanfold.schemes.periods import LARGEST, Periods
from meanfold.schemes.timeline import Timeline, TimeRuns
from meanfold.schemes.times import (
    parsed_times,
    read_times,
    require_label_times,
    require_labels_follow_rows,
    require_same_kind,
    require_times,
)
from meanfold.schemes.timing import Timing
from meanfold.state.fitted import Fitted

EXACT_TIME = "exact_time"

_LABEL_TIME = "label_time"

_RUNS_IN_REACH = 100
"""Times are fetched in runs so much shorter than a window that gaps within a run do not matter."""

_MOST_RUNS = 20_000
"""Runs are made longer rather than exceed this number."""


# Reading times


@dataclass(frozen=True)
class TimedRows:
    """Rows whose checked times are in the column `TIME`, as the numbers that memory would give."""

    frame: Lazy
    n_rows: int
    kind: Kind
    """What the user's column holds: numbers, or datetimes with or without a zone."""
    is_float: bool
    """Whether the times are floats, and not 64-bit integers."""


@dataclass(frozen=True)
class _TimeSurvey:
    """What one pass over a time column found."""

    kind: Kind
    n_rows: int
    n_missing: int


def timed_rows(source: LazyTable, rows: Lazy, timing: Timing) -> TimedRows:
    """Check a time column in one pass, and add it to the rows."""
    name = timing.column
    survey = _survey(source, source.frame, name)
    require_times(name, survey.kind, survey.n_missing)
    frame = _with_ticks(source, rows, name, timing.periods, into=TIME)
    is_float = _is_float(source, name) and timing.periods is None
    return TimedRows(frame, survey.n_rows, survey.kind, is_float)


def with_exact_times(source: LazyTable, rows: Lazy, timing: Timing) -> Lazy:
    """Add the checked times as they are before they are cut down to periods, as `EXACT_TIME`."""
    return _with_ticks(source, rows, timing.column, None, into=EXACT_TIME)


def timed_new_rows(source: LazyTable, rows: Lazy, timeline: Timeline) -> TimedRows:
    """Add the times of new rows, unless they are of another kind or too early for the history."""
    timed = timed_rows(source, rows, timeline.timing)
    if not timed.n_rows:  # Text without rows cannot show whether it has a zone.
        return timed
    timeline.require_kind(timed.kind)
    if timeline.trimmed_before is not None:
        earliest = source.engine.fetch_row(timed.frame.select(nw.col(TIME).min()))[TIME]
        timeline.require_untrimmed_for(earliest)
    return timed


def _is_float(source: LazyTable, name: str) -> bool:
    return bool(source.value_type(name) == pa.float64())


def _survey(source: LazyTable, rows: Lazy, name: str) -> _TimeSurvey:
    """Refuse times that cannot be read, and count the missing ones."""
    if source.value_type(name) == pa.string():
        return _survey_text(source, rows, name)
    time = source.value(name)
    kind = kind_of(source.value_type(name))
    is_valid = time.is_finite().fill_null(False) if _is_float(source, name) else ~time.is_null()
    extremes = {}
    if kind == Kind.NUMBER or kind.is_datetime:
        extremes = {"first": time.min(), "last": time.max()}
    answer = source.engine.fetch(
        rows.select(rows=nw.len(), missing=count_of(~is_valid), **extremes)
    )
    n_missing = answer["missing"][0].as_py() or 0
    if not n_missing:
        for extreme in extremes:
            read_times(canonical(answer[extreme].drop_null()), name)  # This refuses an overflow.
    return _TimeSurvey(kind, answer["rows"][0].as_py(), n_missing)


def _survey_text(source: LazyTable, rows: Lazy, name: str) -> _TimeSurvey:
    """Parse one text for each day, with a zone and without, which shows every fault there is."""
    value = source.value(name)
    text = nw.when(value != "").then(value)
    iso = nw.when(text.str.contains(ISO.pattern)).then(text)
    by_day = rows.select(
        text=text, day=iso.str.slice(0, DAY_LENGTH), zoned=iso.str.contains(ZONED.pattern)
    ).group_by("day", "zoned")
    days = source.engine.fetch(
        by_day.agg(example=nw.col("text").min(), n_rows=nw.len(), n_texts=nw.col("text").count())
    )
    examples = parsed_times(canonical(days["example"].cast(pa.large_string())), name)
    n_rows = int(days["n_rows"].to_numpy().sum())
    n_texts = int(days["n_texts"].to_numpy().sum())
    return _TimeSurvey(kind_of(examples.type), n_rows, n_missing=n_rows - n_texts)


def _with_ticks(
    source: LazyTable, rows: Lazy, name: str, periods: Periods | None, *, into: str
) -> Lazy:
    """Add a checked time column as numbers: periods, or else for dates nanoseconds since 1970."""
    if periods is not None:
        return _with_periods(source, rows, name, periods, into=into)
    engine = source.engine
    value_type = source.value_type(name)
    if value_type == pa.string():
        rows = with_seconds(source, rows, name, into)
        decimals = source.value(name).str.replace_all("^[^.]*[.]?|[Z+-].*", "")
        nanoseconds = nw.concat_str(decimals, nw.lit("0" * 9)).str.slice(0, 9).cast(nw.Int64)
        return rows.with_columns((nw.col(into) * 10**9 + nanoseconds).alias(into))
    if kind_of(value_type) != Kind.NUMBER:
        return engine.with_native(
            rows, {into: engine.epoch(source.private[name], value_type, "ns")}
        )
    dtype = nw.Float64 if _is_float(source, name) else nw.Int64
    return rows.with_columns(source.value(name).cast(dtype).alias(into))


def _with_periods(source: LazyTable, rows: Lazy, name: str, periods: Periods, *, into: str) -> Lazy:
    """Add what `Periods.of_column` gives. A column of the wrong kind is refused afterwards."""
    engine = source.engine
    if kind_of(source.value_type(name)) == Kind.NUMBER:
        time = source.value(name)
        if _is_float(source, name):
            time = time.clip(-LARGEST, LARGEST).floor()
        return rows.with_columns(time.cast(nw.Int64).alias(into))
    rows = with_seconds(source, rows, name, into)
    if periods.unit is None:
        return rows
    if periods.zone is not None:
        seconds = nw.col(into)
        span = engine.fetch_row(rows.select(first=seconds.min(), last=seconds.max()))
        changes, shifts = periods.shifts_between(span["first"] or 0, span["last"] or 0)
        rows = rows.with_columns((seconds + _shift_at(seconds, changes, shifts)).alias(into))
    return engine.with_native(rows, {into: engine.computed(into, periods.of_seconds)})


def _shift_at(seconds: nw.Expr, changes: list[int], shifts: list[int]) -> nw.Expr:
    """Pick each row's shift by halving, so that a century of changes makes no deep expression."""
    if len(set(shifts)) == 1:
        return nw.lit(shifts[0], nw.Int64)
    middle = len(changes) // 2
    before = _shift_at(seconds, changes[:middle], shifts[: middle + 1])
    after = _shift_at(seconds, changes[middle + 1 :], shifts[middle + 1 :])
    return nw.when(seconds < changes[middle]).then(before).otherwise(after)


# Fitting a history


def fit_history(training: LazyTraining) -> tuple[Fitted, TimedRows]:
    """Fit the evidence by level and time. Return the state, and the rows with their own times."""
    plan, engine = training.plan, training.engine
    past = plan.past
    assert past is not None
    timed = timed_rows(training.source, training.rows, past.timing)
    past.require_durations_for(timed.kind)
    rows = timed.frame
    if past.known is not None:
        rows = _at_label_times(training.source, timed, past.timing)

    cells = training.tally_keys(rows, also_by=[TIME])
    by_time = engine.keep(training.tally_all(rows, TIME, cells, plan.keys))
    levels = training.roll_up_keys(cells)
    histories = {path: _with_weight(table) for path, table in cells.items()}
    timeline = StoredTimeline(past.timing, timed.kind, _with_weight(by_time), engine, plan)
    timeline.require_no_stray_time()
    overall = training.overall_in(by_time)
    return fitted_from(training, overall, levels, histories=histories, timeline=timeline), timed


def _with_weight(cells: SizedFrame) -> SizedFrame:
    return SizedFrame(cells.frame.filter(nw.col(WEIGHT) > 0), cells.length)


def _at_label_times(source: LazyTable, timed: TimedRows, timing: Timing) -> Lazy:
    """Move each labelled row to the time at which its label became known."""
    name = timing.label_column
    rows = timed.frame
    is_labelled = nw.col(ROW_WEIGHT) > 0
    survey = _survey(source, rows.filter(is_labelled), name)
    require_label_times(name, survey.n_missing)
    require_same_kind(timing.column, name, timed.kind, survey.kind)
    if source.value_type(name) == pa.string():  # A row without a label may hold any text.
        text = nw.when(is_labelled).then(source.value(name))
        rows = rows.with_columns(text.alias(source.column(name)))
    rows = _with_ticks(source, rows, name, timing.periods, into=_LABEL_TIME)

    is_float = timed.is_float or (_is_float(source, name) and timing.periods is None)
    dtype = nw.Float64 if is_float else nw.Int64
    row_time = nw.col(TIME).cast(dtype)
    label_time = nw.col(_LABEL_TIME).cast(dtype)
    n_early = source.engine.fetch_integer(rows.filter(is_labelled), count_of(label_time < row_time))
    require_labels_follow_rows(timing.column, name, n_early)
    return rows.with_columns(nw.when(is_labelled).then(label_time).otherwise(row_time).alias(TIME))


class StoredTimeline(Timeline):
    """A timeline that stays in the engine, as it can be as long as the rows themselves.

    ``cells`` has the evidence of all rows at each labelled time.
    """

    def __init__(
        self, timing: Timing, kind: Kind, cells: SizedFrame, engine: Engine, plan: Plan
    ) -> None:
        self.timing = timing
        self.kind = kind
        self.cells = cells
        self._engine = engine
        self._plan = plan
        self._read = engine.reader(cells)
        span = engine.fetch(cells.frame.select(start=nw.col(TIME).min(), end=nw.col(TIME).max()))
        self._start = span["start"][0].as_py()
        self._end = np.asarray(span["end"].to_numpy())

    def __repr__(self) -> str:
        return f"<a timeline on {self._engine.name}>"

    @cached_property
    def history(self) -> History:
        table = self._read([TIME, *sum_names(self._plan)]).sort_by(TIME)
        return History(
            np.arange(len(table)), to_evidence(table, self._plan), table[TIME].to_numpy()
        )

    @property
    def end(self) -> np.ndarray:
        return self._end

    def runs(self, reach: float) -> TimeRuns:
        time = nw.col(TIME)
        start = float(self._start)
        width = max(reach / _RUNS_IN_REACH, (self._end.item() - start) / _MOST_RUNS)
        run = ((time.cast(nw.Float64) - start) / width).floor()
        by_run = self.cells.frame.with_columns(run=run).group_by("run")
        runs = by_run.agg(
            first=time.min(), last=time.max(), weight=nw.col(WEIGHT).sum(), n_times=nw.len()
        )
        table = self._engine.fetch(runs).sort_by("first")
        return TimeRuns(*(table[name].to_numpy() for name in TimeRuns._fields))


# Bringing a history to new rows


def upload_timeline(uploads: Uploads, timeline: Timeline) -> SizedFrame:
    """Return the evidence of all rows by time, in the engine of the new rows."""
    if isinstance(timeline, StoredTimeline) and uploads.engine.holds(timeline.cells.frame):
        return timeline.cells
    return upload_sums(uploads.engine, _as_columns(uploads.served.plan, timeline.history))


def upload_histories(uploads: Uploads) -> dict[Path, SizedFrame]:
    """Return each key's evidence by level and time, in the engine of the new rows."""
    plan = uploads.served.plan
    histories = {}
    for key in plan.keys:
        stored = uploads.in_place(key)
        if stored is not None and stored.history is not None:
            histories[key.path] = stored.history
        else:
            history = uploads.served.tables[key.path].as_history()
            codes, _ = unstamp(history.stamps)
            histories[key.path] = uploads.by_level(key, _as_columns(plan, history), codes)
    return histories


def _as_columns(plan: Plan, history: History) -> dict[str, Floats]:
    _, ranks = unstamp(history.stamps)
    return {TIME: history.times[ranks], **to_sums(plan, history.evidence)}
