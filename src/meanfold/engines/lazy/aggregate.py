"""``fit`` and ``transform`` of an `Aggregator` on an engine.

Its tables are grouped, stored and read as an encoder's are. What differs is that each key sums up
a column of its own, and that under ``past`` new rows may be events, which later rows then see.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw

from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy import apply
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, Native, SizedFrame
from meanfold.engines.lazy.encode import encode_new_rows
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    TIME,
    WEIGHT,
    as_columns,
    column_evidence,
    label_column,
    roll_up,
    sum_names,
    tally,
)
from meanfold.engines.lazy.formulas import EXPRESSIONS
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.past import LazyHorizon, LazyPast
from meanfold.engines.lazy.settle import fit_levels
from meanfold.engines.lazy.stored import Uploads
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.engines.lazy.timeline import (
    EXACT_TIME,
    fit_history,
    timed_new_rows,
    upload_histories,
    with_exact_times,
)
from meanfold.engines.lazy.training import LazyTraining, anchor_table
from meanfold.evidence.sums import anchor_of, anchored_at
from meanfold.keys import AggregatedKey, Key, Path, summed_by
from meanfold.plan.aggregates import (
    LARGEST_AMOUNT,
    AggregatePlan,
    plan_aggregates,
    require_amounts,
    require_no_target,
)
from meanfold.plan.reading import require_not_empty
from meanfold.schemes.newest import MOST_TIMES, NewestTimes
from meanfold.schemes.timeline import Timeline
from meanfold.state.fitted import Fitted

_IS_LATER = "is_later"

_AMOUNT = label_column(0)
"""The column that holds, in the entries of a key, the amount which that key sums up."""


def fit(params: Mapping[str, Any], X: Native, y: object) -> Fitted:
    """Fit an aggregator with the given parameters on a lazy frame."""
    source = LazyTable(X)
    plan = plan_aggregates(params, source)
    plan.require("lazy fit")
    require_no_target(plan, params["of"], y, None)
    events = _read_events(plan, source, plan.of_an_event)
    require_not_empty(events.n_rows, len(source.names))
    source.engine.n_training_rows = events.n_rows
    if plan.past is None:
        return fit_levels(events)
    fitted, _ = fit_history(events)
    if plan.past.timing.periods:
        assert fitted.timeline
        exact = with_exact_times(source, source.frame, plan.past.timing)
        # One more is fetched than is kept, to tell from which time on all are known.
        newest = tally(exact, [EXACT_TIME]).top_k(MOST_TIMES + 1, by=EXACT_TIME)
        table = source.engine.fetch(newest).sort_by(EXACT_TIME)
        times, counts = table[EXACT_TIME].to_numpy(), table[SIZE].to_numpy()
        fitted.timeline.newest = NewestTimes.of_counts(times, counts)
    return fitted


def transform(fitted: Fitted, X: Native) -> Native:
    """Return a query that gives new rows their aggregates."""
    source = apply.read_new_rows(fitted, X)
    if fitted.timeline is not None:
        return _by_level_and_time(fitted, fitted.timeline, source)
    _require_numbers(source, [output.column for output in fitted.plan.relative_outputs.values()])
    return apply.transform(fitted.served, X)


def _by_level_and_time(fitted: Fitted, timeline: Timeline, source: LazyTable) -> Native:
    plan = AggregatePlan.of(fitted)
    events = _read_events(plan, source, plan.needed)
    members = events.members
    horizon = LazyHorizon.of(timeline, timed_new_rows(source, events.rows, timeline))
    histories = upload_histories(Uploads(fitted.served, members))
    if plan.new_rows == "events":
        new_events = _NewEvents(events, horizon, timeline, histories)
        histories = {key.path: new_events.added_to_history(key) for key in plan.keys}
    past = LazyPast(fitted, members, horizon.without_end(), histories, by_time=None)
    return encode_new_rows(fitted, members, past)


def _read_events(plan: AggregatePlan, source: LazyTable, needed: Sequence[str]) -> LazyTraining:
    """Count the rows, and check in the same pass those ``needed`` columns that are summed up."""
    summed = dict.fromkeys(key.of for key in plan.keys if key.of and not key.distinct)
    names = [name for name in summed if name in needed]
    _require_numbers(source, names)
    too_large = {
        f"too_large{index}": count_of(source.number(name).abs() > LARGEST_AMOUNT)
        for index, name in enumerate(names)
    }
    answer = source.engine.fetch_row(source.frame.select(rows=nw.len(), **too_large))
    for name, column in zip(names, too_large, strict=True):
        require_amounts(name, Kind.NUMBER, answer[column])

    members = _AggregatedMembers(plan, source)
    rows = members.added_to(source.frame, **{ROW_WEIGHT: nw.lit(1.0).cast(nw.Float64)})
    return _Events(plan, members, rows, answer["rows"])


def _require_numbers(source: LazyTable, names: Iterable[str]) -> None:
    for name in names:
        kind = kind_of(source.type(name))
        if kind != Kind.NUMBER and source.has_values(name):
            require_amounts(name, kind)


class _Events(LazyTraining):
    """An aggregator's rows. They have no label: only the entries of some keys hold an amount."""

    @property
    def weight_and_labels(self) -> list[str]:
        return [ROW_WEIGHT]

    def weighted_sums(self, key: Key | None, weight: nw.Expr) -> dict[str, nw.Expr]:
        if isinstance(key, AggregatedKey) and key.of is not None and not key.distinct:
            return super().weighted_sums(key, weight)
        # These rows are only counted. All tables of a plan have the same sums, so the rest are 0.
        return dict.fromkeys(sum_names(self.plan), weight * 0.0) | {WEIGHT: weight}


class _AggregatedMembers(Members):
    """Members whose entries hold the key's own amount, and weigh 0 where that is missing."""

    def read_by(self, key: Key) -> list[str]:
        summed = summed_by(key)
        if summed is None:
            return super().read_by(key)
        return [*super().read_by(key), self.source.column(summed)]

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        assert isinstance(key, AggregatedKey)
        if key.of is None:
            return rows
        columns = {ROW_WEIGHT: (~self.source.value(key.of).is_null()).cast(nw.Float64)}
        if not key.distinct:
            columns[_AMOUNT] = self.source.number(key.of).fill_null(0.0)
        return rows.with_columns(**columns)


class _NewEvents:
    """The new rows whose level and time a fitted history lacks. The others it holds already."""

    def __init__(
        self,
        events: LazyTraining,
        horizon: LazyHorizon,
        timeline: Timeline,
        histories: Mapping[Path, SizedFrame],
    ) -> None:
        self._events = events
        self._plan = AggregatePlan.of(events)
        self._horizon = horizon
        self._timeline = timeline
        self._histories = histories
        self._rows = self._marked_rows()

    def added_to_history(self, key: AggregatedKey) -> SizedFrame:
        """Compute a key's history together with the new events. The fitted one is not changed."""
        engine = self._events.engine
        on = self._events.members.on(key)
        names = sum_names(self._plan)
        size = nw.col(SIZE).cast(nw.Int64)
        sides = [self._histories[key.path].frame, self._new_cells(key)]
        both = nw.concat([side.select(*on, self._horizon.time, size, *names) for side in sides])
        cells = engine.keep(both)
        if self._plan.has_spread(key):
            cells = _on_one_anchor(engine, cells.frame, on, names)
        if self._timeline.newest is not None:  # The last period can have a cell on each side.
            cells = engine.keep(roll_up(cells.frame, [*on, TIME], names))
        return cells

    def _new_cells(self, key: AggregatedKey) -> Lazy:
        events, time = self._events, self._horizon.time
        on = events.members.on(key)
        by = [*on, TIME]
        entries = events.entries(key, self._rows.with_columns(time))
        cells = tally(entries, [*by, _IS_LATER], events.entry_sums(key)).filter(nw.col(WEIGHT) > 0)
        if self._timeline.holds_earlier_rows:
            return cells.filter(nw.col(TIME) > self._horizon.end.item())
        showing = self._plan.keys_with_all_cells(key.group)
        histories = [self._histories[other.path].frame for other in showing]
        held = tally(nw.concat([history.select(*on, time) for history in histories]), by)
        cells = events.engine.look_up(cells, SizedFrame(held), by, {SIZE: "held"})
        return cells.filter(nw.col("held").is_null() | nw.col(_IS_LATER))

    def _marked_rows(self) -> Lazy:
        """Mark the new rows that `Timeline.are_later` would, which are surely not held."""
        rows, timeline = self._horizon.rows.frame, self._timeline
        if timeline.newest is None:
            return rows.with_columns(nw.col(TIME).is_null().alias(_IS_LATER))  # No time is missing.
        last = timeline.newest.last()
        rows = with_exact_times(self._events.source, rows, timeline.timing)
        rows = rows.with_columns((nw.col(EXACT_TIME) > last.time).alias(_IS_LATER))
        if not last.is_exact:
            until_last = nw.when(~nw.col(_IS_LATER)).then(nw.col(TIME))
            periods = rows.select(TIME, until_last=until_last).select(nw.all().max())
            latest = self._events.engine.fetch_row(periods)
            timeline.require_told_apart(last, latest["until_last"], latest[TIME])
        return rows


def _on_one_anchor(
    engine: Engine, cells: Lazy, on: Sequence[str], names: Sequence[str]
) -> SizedFrame:
    """Measure the squares of a level's old and new cells from one point, so that they add."""
    evidence = column_evidence(as_columns(names), 0)
    cells = cells.with_columns(cell_anchor=anchor_of(evidence, EXPRESSIONS))
    anchors = anchor_table(engine, cells, on, {"anchor": "cell_anchor"})
    cells = engine.look_up(cells, anchors, on, {"anchor": "anchor"})
    moved = anchored_at(evidence, nw.col("anchor"), EXPRESSIONS)
    cells = cells.with_columns(anchored0=moved.anchored_total, squares0=moved.sum_of_squares)
    return engine.keep(cells.drop("cell_anchor", "anchor"))
