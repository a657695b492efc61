"""An `Aggregator` on an engine: an encoder's tables, with each key's own column for the labels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy import apply
from meanfold.engines.lazy.backends import SIZE, Lazy, Native, SizedFrame
from meanfold.engines.lazy.encode import encode
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    TIME,
    WEIGHT,
    column_evidence,
    label_column,
    tally,
    to_constants,
)
from meanfold.engines.lazy.formulas import EXPRESSIONS
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes import LazyLeaveOneOut
from meanfold.engines.lazy.schemes.past import LazyPast, require_on_timeline, with_time
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.engines.lazy.training import LazyTraining
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import MeanfoldError
from meanfold.evidence.sums import anchor_of, anchored_at
from meanfold.keys import AggregatedKey, Key
from meanfold.plan.aggregates import (
    LARGEST_AMOUNT,
    AggregatePlan,
    plan_aggregates,
    require_amounts,
    require_no_target,
)
from meanfold.state.fitted import Fitted

_LABEL = label_column(0)


def fit(params: Mapping[str, Any], X: Native, y: Any) -> Fitted:
    source = LazyTable(X)
    plan = plan_aggregates(params, source)
    plan.require("lazy fit")
    require_no_target(plan, params["of"], y, None)
    training = _read(plan, source, plan.of_an_event)
    if not training.n_rows:
        raise MeanfoldError("X has no rows: 0 sample(s), while a minimum of 1 is required.")
    return LazyPast.fit(training) if plan.past else LazyLeaveOneOut(training).fitted()


def transform(fitted: Fitted, X: Native) -> Native:
    source = apply.read_new_rows(fitted, X)
    if not fitted.plan.past:
        _require_numbers(
            source, (relation.column for relation in fitted.plan.relative_outputs.values())
        )
        return apply.transform(fitted.served, X)
    training = _read(AggregatePlan.of(fitted), source, fitted.plan.needed)
    return encode(fitted, training.members, _WithNewEvents(fitted, training))


def _require_numbers(source: LazyTable, names: Iterable[str]) -> None:
    for name in names:
        if (family := kind_of(source.type(name))) != Kind.NUMBER and len(source.example(name)):
            require_amounts(name, family)


def _read(plan: AggregatePlan, source: LazyTable, columns: Sequence[str]) -> LazyTraining:
    """``columns`` are those whose amounts will be read."""
    summed = list(dict.fromkeys(key.of for key in plan.keys if key.of and not key.distinct))
    summed = [name for name in summed if name in columns]
    _require_numbers(source, summed)
    asked = {
        f"of{number}": count_of(source.number(name).abs() > LARGEST_AMOUNT)
        for number, name in enumerate(summed)
    }
    [found] = source.engine.fetch(source.frame.select(rows=nw.len(), **asked)).to_pylist()
    for name, count in zip(summed, asked, strict=True):
        require_amounts(name, Kind.NUMBER, found[count])
    members = _Members(plan, source)
    constant = {_LABEL: 0.0, ROW_WEIGHT: 1.0}
    rows = members.added_to(source.frame).with_columns(
        nw.lit(value).cast(nw.Float64).alias(name) for name, value in constant.items()
    )
    return LazyTraining(plan, members, rows, found["rows"], False, False, "repeats", None)


class _Members(Members):
    def read_by(self, key: Key) -> list[str]:
        of = cast(AggregatedKey, key).of
        return super().read_by(key) + ([] if of is None else [self.source.column(of)])

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        key = cast(AggregatedKey, key)
        if key.of is None:
            return rows
        own = {ROW_WEIGHT: (~self.source.value(key.of).is_null()).cast(nw.Float64)}
        if not key.distinct:
            own[_LABEL] = self.source.number(key.of).fill_null(0.0)
        return rows.with_columns(**own)


class _WithNewEvents(LazyPast):
    """The history and, unless they are queries, the new rows whose level and time it lacks."""

    def __init__(self, fitted: Fitted, training: LazyTraining) -> None:
        assert fitted.timeline
        assert fitted.plan.past
        self._plan, self._training, members = AggregatePlan.of(fitted), training, training.members
        rows, clock = with_time(training.source, training.rows, fitted.plan.past)
        require_on_timeline(fitted, training.source.engine, rows, clock)
        super().__init__(
            fitted, members, rows, clock, cache(Uploads(fitted.served, members).history)
        )
        self._held_until = self.end.item() if fitted.timeline.holds_earlier_rows else None
        self.end = np.array([np.finfo(float).max if self.is_float else 2**63 - 2])
        self.overall = to_constants(fitted.plan, fitted.overall)  # there is no prior

    def begin(self, frame: Lazy) -> Lazy:
        return frame

    def _history_of(self, key: Key) -> SizedFrame:
        if self._plan.new_rows == "queries":
            return self._history(key)
        on = self.members.on(key)
        columns: list[str | nw.Expr] = [*on, self._time(), nw.col(SIZE).cast(nw.Int64), *self.names]
        sides = self._history(key).frame, self._new_cells(cast(AggregatedKey, key))
        cells = self.engine.keep(nw.concat([side.select(*columns) for side in sides]))
        return self._on_one_anchor(cells, on) if self._plan.has_spread(key) else cells

    def _new_cells(self, key: AggregatedKey) -> Lazy:
        by, training = [*self.members.on(key), TIME], self._training
        entries = training.entries(key, self.rows.with_columns(self._time()))
        cells = tally(entries, by, training.own(key)).filter(nw.col(WEIGHT) > 0)
        if self._held_until is not None:
            return cells.filter(nw.col(TIME) > self._held_until)
        # A key that counts rows has every cell. The others lack those whose values were missing.
        group = [other for other in self._plan.keys if other.group == key.group]
        histories = map(self._history, [other for other in group if other.of is None] or group)
        held = nw.concat([history.frame.select(*by[:-1], self._time()) for history in histories])
        cells = self.engine.look_up(cells, SizedFrame(tally(held, by, {})), by, {SIZE: "held"})
        return cells.filter(nw.col("held").is_null())

    def _on_one_anchor(self, cells: SizedFrame, on: Sequence[str]) -> SizedFrame:
        """Old and new cells are measured from different points. Move them to the nearest to 0."""
        evidence = column_evidence({name: nw.col(name) for name in self.names}, 0)
        point = nw.col("point")
        frame = cells.frame.with_columns(point=anchor_of(evidence, EXPRESSIONS))
        ranges = frame.group_by(*on).agg(
            nw.len().cast(nw.Int64).alias(SIZE), low=point.min(), high=point.max()
        )
        nearest = nw.col("low").clip(0.0) + nw.col("high").clip(None, 0.0)
        anchors = self.engine.keep(ranges.select(*on, SIZE, anchor=nearest))
        frame = self.engine.look_up(frame, anchors, on, {"anchor": "anchor"})
        moved = anchored_at(evidence, nw.col("anchor"), EXPRESSIONS)
        frame = frame.with_columns(anchored0=moved.anchored_total, squares0=moved.sum_of_squares)
        return self.engine.keep(frame.drop("point", "anchor"))
