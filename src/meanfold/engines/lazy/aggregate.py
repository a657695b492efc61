"""An `Aggregator` on an engine: an encoder's tables, with each key's own column for the labels."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.values import kind_of
from meanfold.engines.lazy import apply
from meanfold.engines.lazy.backends import SIZE, Lazy, Native, Relation
from meanfold.engines.lazy.encode import encode
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    TIME,
    WEIGHT,
    constants,
    label_column,
    pooled,
    tally,
)
from meanfold.engines.lazy.inputs import Training
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes import BoundLeaveOneOut
from meanfold.engines.lazy.schemes.past import (
    BoundPast,
    exact_grids,
    require_on_timeline,
    with_time,
)
from meanfold.engines.lazy.source import Source, count_of
from meanfold.engines.lazy.upload import Uploads
from meanfold.keys import Key
from meanfold.keys.aggregated import AggregatedKey
from meanfold.plan.aggregates import AggregatePlan, plan_aggregates, require_amounts
from meanfold.state.aggregates import plan_of
from meanfold.state.fitted import Fitted

_LABEL = label_column(0)


def fit(params: Mapping[str, Any], X: Native) -> Fitted:
    source = Source(X)
    plan = plan_aggregates(params, source)
    plan.require("lazy fit")
    training = _read(plan, source)
    if not training.n_rows:
        raise ValueError("X has no rows: 0 sample(s), while a minimum of 1 is required.")
    return BoundPast.fit(training) if plan.past else BoundLeaveOneOut(training).fitted()


def transform(fitted: Fitted, X: Native) -> Native:
    source = apply.read_new_rows(fitted, X)
    if not fitted.timeline:
        _require_numbers(source, (relation.column for relation in fitted.plan.related.values()))
        return apply.transform(fitted, X)
    training = _read(plan_of(fitted), source)
    return encode(fitted, training.members, _WithLaterRows(fitted, training))


def _require_numbers(source: Source, names: Iterable[str]) -> None:
    for name in names:
        if (family := kind_of(source.type(name))) != "number" and len(source.example(name)):
            require_amounts(name, family)


def _read(plan: AggregatePlan, source: Source) -> Training:
    summed = list(dict.fromkeys(key.of for key in plan.keys if key.of and not key.distinct))
    _require_numbers(source, summed)
    asked = {f"of{i}": count_of(source.number(n).abs() == np.inf) for i, n in enumerate(summed)}
    [found] = source.engine.fetch(source.frame.select(rows=nw.len(), **asked)).to_pylist()
    for name, count in zip(summed, asked, strict=True):
        require_amounts(name, "number", found[count])
    members = _Members(plan, source)
    constant = {_LABEL: 0.0, ROW_WEIGHT: 1.0}
    rows = members.added_to(source.frame).with_columns(
        nw.lit(value).cast(nw.Float64).alias(name) for name, value in constant.items()
    )
    return Training(plan, members, rows, found["rows"], False, False, "repeats", None)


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


class _WithLaterRows(BoundPast):
    """The history, and those of the new rows that are later than all of it."""

    def __init__(self, fitted: Fitted, training: Training) -> None:
        assert fitted.timeline
        past, self._training = fitted.timeline.past, training
        rows, clock = with_time(training.source, training.rows, past)
        require_on_timeline(fitted, training.source.engine, rows, clock)
        self._later = rows.filter(nw.col(TIME) > fitted.timeline.end.item())
        members = training.members
        super().__init__(fitted, members, rows, clock, Uploads(fitted, members).history)
        self.end = np.array([np.finfo(float).max if self.is_float else 2**63 - 2])
        self.overall = constants(fitted.plan, fitted.overall)  # there is no prior

    def begin(self, frame: Lazy) -> Lazy:
        return frame

    def _table(self, key: Key, history: Relation) -> tuple[Relation, list[str]]:
        history = self._extended(key, history.frame)
        sizes = history.frame.select(nw.col(*self.names).abs().sum().fill_null(0.0))
        self.grids = exact_grids(self.engine.fetch(sizes).to_pylist()[0])
        return super()._table(key, history)

    def _extended(self, key: Key, old: Lazy) -> Relation:
        on, training = self.members.on(key), self._training
        entries = training.entries(key, self._later)
        for anchor in training.anchor_names(key).values():  # a known level keeps its own
            point = (nw.col("total0") - nw.col("anchored0")) / nw.col(WEIGHT)
            points = Relation(pooled(old, on, self.names).with_columns(point=point))
            entries = self.engine.look_up(entries, points, on, {"point": "point"})
            entries = entries.with_columns(nw.coalesce("point", anchor).alias(anchor))
        new = tally(entries, [*on, TIME], training.own(key)).filter(nw.col(WEIGHT) > 0)
        columns: list[str | nw.Expr] = [*on, self._time(), nw.col(SIZE).cast(nw.Int64), *self.names]
        return self.engine.keep(nw.concat([side.select(*columns) for side in (old, new)]))
