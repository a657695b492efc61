"""Folding old history into one record a level."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.objects import as_column
from meanfold.data.sorting import number_runs, run_starts
from meanfold.data.values import Kind, kind_of
from meanfold.errors import ParameterError
from meanfold.plan.outputs import Plan
from meanfold.refresh.pruning import without_idle_times
from meanfold.schemes.history import History, unstamp
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import read_times, shown_time, ticks
from meanfold.state.fitted import Fitted

_DAYS_PAST_THE_END = "180d"
_WINDOWS_PAST_THE_END = 20
"""Numbers have no unit, so they go by the longest window, or by the history if that is longer."""


def trim(fitted: Fitted, before: Any) -> Fitted:
    if not (timeline := fitted.timeline):
        raise ParameterError("There is no history to trim.", "Only a fit under Past keeps one.")
    limit = _read_time(before, timeline.kind)
    _require_near(timeline, limit)
    # The windows at the end of history stay whole, as later rows may be frozen there.
    cut = min(limit, timeline.end.item() - timeline.timing.reach)
    half_life = timeline.timing.half_life
    tables = {
        path: replace(t, history=t.history and _folded(fitted.plan, t.history, cut, half_life))
        for path, t in fitted.tables.items()
    }
    # The prior never fades. Its first moment stays, to tell how long the history is.
    overall = _folded(fitted.plan, timeline.history, cut, None, spared=1)
    return without_idle_times(
        replace(
            fitted,
            tables=tables,
            timeline=timeline.changed(history=overall, trimmed_before=limit),
        )
    )


def _read_time(before: Any, family: str) -> float:
    column = as_column(before)
    try:
        if isinstance(before, str) and family != Kind.NUMBER:
            column = column.cast(pa.timestamp("ns", None if family == Kind.DATETIME else "UTC"))
        if kind_of(column.type) == family:
            time: float = read_times(column, "before").ticks.item()
            return time
    except ValueError:
        pass
    raise ParameterError(
        "`before` must be a {family}, as the times of the fit are, not {value!r}.",
        "Correct it.",
        parameter="before",
        family=family,
        value=before,
    )


def _require_near(timeline: Timeline, limit: float) -> None:
    """A mistyped year would shut out all rows for good, and a time past the end folds no more."""
    first, end = timeline.history.times[0].item(), timeline.end.item()
    margin = ticks(_DAYS_PAST_THE_END)
    if timeline.kind == Kind.NUMBER:
        margin = max(end - first, _WINDOWS_PAST_THE_END * max(timeline.timing.lengths, default=1))
    if limit - end > margin:
        raise ParameterError(
            "`before` is {limit}, far past the end of the history at {end}. All rows before it "
            "would be refused for good.",
            "Correct it. The end of the history folds just as much.",
            parameter="before",
            limit=shown_time(limit, timeline.kind),
            end=shown_time(end, timeline.kind),
        )


def _folded(
    plan: Plan, history: History, cut: float, half_life: float | None, spared: int = 0
) -> History:
    """A level's cells before the cut become one at the time of the last, faded to that time."""
    levels, moments = unstamp(history.stamps)
    times, evidence = history.times[moments], history.evidence
    opens = run_starts(levels) | (times >= cut)
    opens[: spared + 1] = True
    into, last = number_runs(opens), np.flatnonzero(np.roll(opens, -1))
    if half_life is not None:
        fade = np.exp2((times - times[last][into]) / half_life)
        evidence = evidence.map(lambda part: part * fade)
    return History(
        history.stamps[last], evidence.united(into, len(last), plan.summary_joins), history.times
    )
