"""`Past` on an engine: each row reads its level's history as of its own time.

Training rows and new rows go the same way. For each edge of a window, a row gets a *bound*: the
time before which it sees labels. An as-of join then gives it the history up to that bound, and
`meanfold.engines.lazy.windows` turns the answers for two edges into the evidence between them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy import windows
from meanfold.engines.lazy.backends import Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    TIME,
    WEIGHT,
    VisibleSums,
    columns_under,
    prefixed,
    roll_up,
    sum_names,
    tally,
    to_constants,
)
from meanfold.engines.lazy.members import ITEM, Members
from meanfold.engines.lazy.ordered import Blocks, as_of
from meanfold.engines.lazy.scheme import LazyScheme
from meanfold.engines.lazy.stored import Uploads
from meanfold.engines.lazy.table import count_of
from meanfold.engines.lazy.timeline import (
    TimedRows,
    fit_history,
    upload_histories,
    upload_timeline,
)
from meanfold.engines.lazy.training import LazyTraining
from meanfold.errors import ParameterError
from meanfold.keys import Key, Path
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import Ticks, earlier
from meanfold.schemes.timing import Timing
from meanfold.state.base import State
from meanfold.state.fitted import Fitted

_BOUND = "bound"

_INT64 = np.iinfo(np.int64)

_ROWS_WORTH_GROUPING = 4
"""On a cluster, grouping the rows before an as-of join pays only from so many rows a cell."""


@dataclass(frozen=True)
class LazyHorizon:
    """How far each of some rows may look into a history, as expressions of their time."""

    rows: TimedRows
    timing: Timing
    end: np.ndarray
    """The last labelled time, as an array of one. All times are compared in its type."""

    @classmethod
    def of(cls, timeline: Timeline, rows: TimedRows) -> "LazyHorizon":
        """Place rows on a timeline. Times are floats if any time or duration is."""
        timing, end = timeline.timing, timeline.end
        has_fractions = any(isinstance(length, float) for length in (timing.delay, *timing.edges))
        if rows.is_float or has_fractions:
            end = end.astype(float)
        return cls(rows, timing, end)

    def without_end(self) -> "LazyHorizon":
        """Return the horizon for a history to which later evidence may have been added."""
        # An integer end leaves room for a bound just after it.
        end = np.finfo(float).max if self.is_float else _INT64.max - 1
        return replace(self, end=np.array([end]))

    @property
    def is_float(self) -> bool:
        return self.end.dtype.kind == "f"

    @property
    def time(self) -> nw.Expr:
        """The column `TIME`, of the rows or of a history, in the type that both share."""
        return nw.col(TIME).cast(nw.Float64 if self.is_float else nw.Int64)

    @property
    def cutoff(self) -> nw.Expr:
        """The time from which each row looks back: its own less the delay."""
        return self._earlier(self.time, self.timing.delay)

    @property
    def frozen_cutoff(self) -> nw.Expr:
        """The `cutoff`, which under ``stale="freeze"`` stops at `Timeline.last_cutoff`."""
        if self.timing.stale == "freeze":
            return self.cutoff.clip(None, self._last_cutoff)
        return self.cutoff

    @property
    def is_stale(self) -> nw.Expr:
        """Whether each row's cut-off lies after `Timeline.last_cutoff`."""
        return self.cutoff > self._last_cutoff

    @property
    def _last_cutoff(self) -> Ticks:
        last: Ticks = self.timing.last_cutoff(self.end).item()
        return last

    def bound(self, edge: Ticks, *, freezes: bool = True) -> nw.Expr:
        """Express the time before which a label is more than ``edge`` older than the cut-off."""
        # All bounds after the end see the same, so they are made one, and are answered once.
        bound = self._earlier(self.cutoff, edge).clip(None, self._just_after(self.end))
        if not freezes or self.timing.stale != "freeze":
            return bound
        frozen = self._just_after(earlier(self.end, edge))
        return nw.when(self.is_stale).then(frozen).otherwise(bound)

    def require_fresh(self, engine: Engine) -> None:
        """Under ``stale="error"``, refuse rows whose cut-off lies after the last label."""
        if self.timing.stale == "error":
            self.timing.require_fresh(
                engine.fetch_integer(self.rows.frame, count_of(self.is_stale))
            )

    def require_lags(self, engine: Engine, timeline: Timeline) -> None:
        """Refuse rows of which a lag lies after the last label."""
        if self.timing.refuses_late_lags and self.rows.n_rows:
            timeline.require_lags_for(engine.fetch_integer(self.rows.frame, self.time.max()))

    def _earlier(self, time: nw.Expr, length: Ticks) -> nw.Expr:
        """Subtract a length. Integers stop at the smallest one, as they do in `earlier`."""
        if self.is_float:
            return time - float(length)
        if not length:
            return time
        length = min(length, _INT64.max)
        return time.clip(_INT64.min + length) - length

    def _just_after(self, time: np.ndarray) -> Ticks:
        following = np.nextafter(time, np.inf) if self.is_float else time + 1
        ticks: Ticks = following.item()
        return ticks


class _Edge(NamedTuple):
    """A place at which rows read a history."""

    history: SizedFrame
    bound: nw.Expr
    into: Mapping[str, str]
    """The columns to read, and their names in the rows."""
    summed: bool
    """Whether the cells before the bound are added up. Otherwise they are running sums already."""


def fit_past(training: LazyTraining) -> tuple[Fitted, LazyScheme]:
    """Fit, and bind `Past` to the training rows."""
    fitted, rows = fit_history(training)
    assert fitted.timeline is not None
    horizon = LazyHorizon.of(fitted.timeline, rows)
    return fitted, bind_past(Uploads(fitted.served, training.members), horizon)


def bind_past(uploads: Uploads, horizon: LazyHorizon) -> "LazyPast":
    """Bind an encoder's fitted history to the rows of a horizon."""
    served = uploads.served
    assert served.timeline is not None
    horizon.require_lags(uploads.engine, served.timeline)
    by_time = upload_timeline(uploads, served.timeline)
    return LazyPast(served, uploads.members, horizon, upload_histories(uploads), by_time=by_time)


class LazyPast(LazyScheme):
    """A row sees the evidence that its horizon allows.

    ``histories`` has each key's evidence by level and time. ``by_time`` has that of all rows, from
    which each row gets its prior. An `Aggregator` needs no prior, and gives None.
    """

    context = (TIME,)

    def __init__(
        self,
        state: State,
        members: Members,
        horizon: LazyHorizon,
        histories: Mapping[Path, SizedFrame],
        *,
        by_time: SizedFrame | None,
    ) -> None:
        plan = state.plan
        _require_few_windows(members.engine, len(horizon.timing.stretches))
        self.rows = horizon.rows.frame
        self._members = members
        self._engine = members.engine
        self._horizon = horizon
        self._by_time = by_time
        self._names = sum_names(plan)
        self._whole = to_constants(plan, state.overall)
        self._prior_columns = prefixed("before", self._names)
        self.overall = self._whole if by_time is None else columns_under(self._prior_columns)
        # All tables are made before the first look-up. `Engine.keep` says why.
        are_counts = state.totals.repeats and not plan.has_squares
        timing = horizon.timing
        half_lives = dict.fromkeys(map(timing.half_life_in, range(len(timing.stretches))))
        self._sums = {
            (key.path, half_life): self._prepare(
                histories[key.path], members.on(key), half_life, are_counts=are_counts
            )
            for key, half_life in product(plan.keys, half_lives)
        }

    def with_overall(self, frame: Lazy) -> Lazy:
        if self._by_time is None:
            return frame
        into = self._prior_columns
        edge = _Edge(self._by_time, self._horizon.bound(0), into, summed=True)
        frame = self._with_history(frame, self.rows, [], [edge])
        # A row with nothing before it takes its prior from all rows.
        has_past = nw.when(nw.col(into[WEIGHT]) > 0)
        return frame.with_columns(
            has_past.then(column).otherwise(self._whole[name]) for name, column in into.items()
        )

    def with_visible(self, frame: Lazy, key: Key, *, entries: Lazy) -> tuple[Lazy, VisibleSums]:
        timing = self._horizon.timing
        on = self._members.on(key)
        # Stretches share the look-up of an edge, unless only one of them freezes or fades.
        edges: dict[tuple[Ticks, bool, Ticks | None], _Edge] = {}
        visible = []
        for window, stretch in enumerate(timing.stretches):
            half_life = timing.half_life_in(window)
            sums = self._sums[key.path, half_life]
            freezes = stretch.lag is None and timing.stale == "freeze"
            sides = []
            for age in stretch.edges:
                if (age, freezes, half_life) not in edges:
                    edges[age, freezes, half_life] = _Edge(
                        sums.table,
                        self._horizon.bound(age, freezes=freezes),
                        prefixed(f"{self._members.prefix(key)}_edge{len(edges)}", sums.columns),
                        summed=not timing.lengths,
                    )
                sides.append(columns_under(edges[age, freezes, half_life].into))
            visible.append(sums.between(*sides))
        return self._with_history(frame, entries, on, list(edges.values())), VisibleSums(visible)

    def _prepare(
        self, history: SizedFrame, on: Sequence[str], half_life: Ticks | None, *, are_counts: bool
    ) -> windows.LazyHistorySums:
        """Turn a key's history into the table that rows read. Counts add exactly without a cut."""
        engine, horizon, timing = self._engine, self._horizon, self._horizon.timing
        pieces = windows.uncut(self._names)
        if not timing.lengths:  # No label is ever forgotten, so the as-of join can do the adding.
            return windows.LazyHistorySums(history, pieces)

        cells = history.frame.with_columns(horizon.time)
        if horizon.is_float:  # Long integers that differ can be one float.
            cells = roll_up(cells, [*on, TIME], self._names)
        blocks = Blocks.of(engine, history, on, TIME)
        if half_life is None:
            if not are_counts:
                cells, pieces = windows.cut_by_digits(engine, cells, self._names)
            return windows.LazyHistorySums(
                windows.accumulate(engine, cells, on, pieces, blocks), pieces
            )

        if timing.reach:
            cells, pieces = windows.cut_by_size(engine, cells, self._names)
        table = windows.accumulate_fading(
            engine,
            SizedFrame(cells, history.length),
            on,
            pieces,
            blocks,
            half_life=half_life,
            is_float=horizon.is_float,
        )
        return windows.LazyFadingSums(table, pieces, half_life, horizon.frozen_cutoff)

    def _with_history(
        self, frame: Lazy, entries: Lazy, on: Sequence[str], edges: Sequence[_Edge]
    ) -> Lazy:
        """Join to each row its level's history as of each edge.

        A cluster takes the edges one at a time, as each has its own blocks. Where answering the
        rows in groups would save few of them and add two shuffles, they are sorted themselves.
        """
        engine, n_rows = self._engine, self._horizon.rows.n_rows
        if engine.task_rows == math.inf:
            return self._with_answers(frame, entries, on, edges, blocks=None)
        for edge in edges:
            bound = edge.bound.alias(_BOUND)
            n_cells = edge.history.length or 0
            grouping_saves_little = n_rows < _ROWS_WORTH_GROUPING * n_cells
            blocks = None
            if grouping_saves_little or n_cells > engine.task_rows:
                cells = edge.history.frame.select(*on, self._horizon.time.alias(_BOUND))
                to_sort = nw.concat([entries.select(*on, bound), cells])
                blocks = Blocks.of(engine, SizedFrame(to_sort, n_cells + n_rows), on, _BOUND)
            if grouping_saves_little and (blocks is None or blocks.are_even):
                frame = self._as_of(frame.with_columns(bound), on, _BOUND, edge, blocks)
                frame = frame.drop(_BOUND)
            else:
                frame = self._with_answers(frame, entries, on, [edge], blocks)
        return frame

    def _with_answers(
        self,
        frame: Lazy,
        entries: Lazy,
        on: Sequence[str],
        edges: Sequence[_Edge],
        blocks: Blocks | None,
    ) -> Lazy:
        """Answer each distinct level and set of bounds once, and let the rows look that up."""
        engine, n_rows = self._engine, self._horizon.rows.n_rows
        bounds = {f"{_BOUND}{index}": edge.bound for index, edge in enumerate(edges)}
        by = [*on, *bounds]
        answered = tally(entries.select(*on, **bounds), by)
        for bound, edge in zip(bounds, edges, strict=True):
            answered = self._as_of(answered, on, bound, edge, blocks)
        if (edges[0].history.length or 0) + n_rows > engine.task_rows:
            answers = engine.keep(answered)  # Once counted, they may prove few enough to broadcast.
        elif ITEM in on:
            answers = SizedFrame(answered)  # There can be more items than rows.
        else:
            answers = SizedFrame(answered, n_rows)
        into = {name: name for edge in edges for name in edge.into.values()}
        return engine.look_up(frame.with_columns(**bounds), answers, by, into).drop(*bounds)

    def _as_of(
        self, rows: Lazy, on: Sequence[str], bound: str, edge: _Edge, blocks: Blocks | None
    ) -> Lazy:
        values = {new: nw.col(old) for old, new in edge.into.items()}
        cells = edge.history.frame.select(*on, self._horizon.time.alias(bound), **values)
        return as_of(rows, cells, on, bound, list(values), blocks, summed=edge.summed)


def _require_few_windows(engine: Engine, n_windows: int) -> None:
    if n_windows > engine.most_windows:
        raise ParameterError(
            "Past has {count:,} windows, but {engine} takes at most {most}.",
            "Use fewer, or collect the rows: in memory there is no limit.",
            count=n_windows,
            engine=engine.name,
            most=engine.most_windows,
        )
