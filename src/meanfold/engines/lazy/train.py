"""Fitting on an engine and, lazily, encoding the training rows by the scheme."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.engines.lazy.apply import require_result_names
from meanfold.engines.lazy.backends import Lazy, Native, Relation
from meanfold.engines.lazy.encode import Result
from meanfold.engines.lazy.evidence_columns import WEIGHT, pooled, tally, to_evidence
from meanfold.engines.lazy.inputs import Training, read_training
from meanfold.engines.lazy.pooling import level_table
from meanfold.engines.lazy.refusals import require_additive, require_unordered
from meanfold.engines.lazy.schemes.folds import BoundFolds
from meanfold.engines.lazy.schemes.leave_one_out import BoundLeaveOneOut
from meanfold.engines.lazy.schemes.past import TIME, BoundPast, Clock, with_time
from meanfold.engines.lazy.schemes.scheme import BoundScheme
from meanfold.engines.lazy.stored import Stored, StoredTables, StoredTimeline
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import warn_of_nested_keys
from meanfold.evidence.sums import Evidence
from meanfold.plan.options import Options
from meanfold.plan.planning import require_count_hides_labels
from meanfold.plan.weights import warn_of_split_counts
from meanfold.schemes import Folds, Past
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import settle_shrinkage


def fit(params: Mapping[str, Any], X: Native, y: Any, sample_weight: Any, groups: Any) -> Fitted:
    training = read_training(params, Options.of(params), X, y, sample_weight, groups)
    require_additive(training.plan)
    if past := training.plan.past:
        return _fit_history(training, past)[0]
    return _fit_totals(training, BoundLeaveOneOut(training))


def fit_transform(
    params: Mapping[str, Any], X: Native, y: Any, sample_weight: Any, groups: Any
) -> tuple[Fitted, Native]:
    options = Options.of(params)
    require_unordered(options.scheme, X, groups)
    training = read_training(params, options, X, y, sample_weight, groups)
    plan, members = training.plan, training.members
    require_additive(plan)
    require_result_names(plan, training.source)
    bound: BoundScheme
    if plan.past:
        fitted, rows, clock = _fit_history(training, plan.past)
        bound = BoundPast(fitted, members, rows, clock, Uploads(fitted, members).history)
    elif isinstance(scheme := plan.options.scheme, Folds):
        bound = BoundFolds(training, scheme)
        fitted, rows = _fit_totals(training, bound), bound.rows
        bound.require_same_folds()
        warn_of_nested_keys([key.name for key in plan.keys if bound.is_nested(key)])
    else:
        bound = BoundLeaveOneOut(training)
        fitted, rows = _fit_totals(training, bound), bound.rows
    require_count_hides_labels(plan, fitted.totals, training.unweighted)
    if training.weights_are == "counts" and not training.groups:
        warn_of_split_counts(plan)
    result = Result(fitted, members, bound, rows, noise=options.noise)
    for family in plan.families:
        result.encode(family)
    return replace(fitted, settled=True), result.to_native()


def _fit_totals(training: Training, bound: BoundLeaveOneOut) -> Fitted:
    members = training.members
    stored = {
        key.name: Stored(members.on(key), members.types(key), bound.gather(key))
        for key in training.plan.keys
    }
    return _fitted(training, bound.everything, stored)


def _fit_history(training: Training, past: Past) -> tuple[Fitted, Lazy, Clock]:
    members, engine, targets = training.members, training.source.engine, training.plan.targets
    rows, clock = with_time(training.source, training.rows, past)
    past.require_durations_for(clock.family)
    if pa.types.is_date(training.source.type(str(past.time))):
        past.require_whole_day()

    def labelled(cells: Relation) -> Relation:
        return Relation(cells.frame.filter(nw.col(WEIGHT) > 0), cells.length)

    parts = training.to_tally()
    moments = engine.keep(tally(rows, [TIME], parts))
    overall = to_evidence(engine.fetch(pooled(moments.frame, [], parts)), targets)
    stored = {}
    for key in training.plan.keys:
        on, entries = members.on(key), training.entries(key, rows)
        cells = engine.keep(tally(entries, [*on, TIME], training.to_tally(key)))
        totals = engine.keep(pooled(cells.frame, on, parts))
        stored[key.name] = Stored(on, members.types(key), totals, labelled(cells))
    timeline = StoredTimeline(engine, labelled(moments), training.plan, clock.family)
    timeline.require_no_stray_time(past)
    return _fitted(training, overall, stored, timeline), rows, clock


def _fitted(
    training: Training,
    overall: Evidence,
    stored: Mapping[str, Stored],
    timeline: StoredTimeline | None = None,
) -> Fitted:
    plan, engine, totals = training.plan, training.source.engine, training.totals(overall)
    shrinkages = {}
    for key in plan.keys:
        own, parent = stored[key.name], None if key.parent is None else stored[key.parent].totals
        levels = partial(level_table, training, own.totals, parent, own.on)
        shrinkages[key.name] = settle_shrinkage(plan, key, totals, levels)
    tables = StoredTables(plan, engine, stored, timeline, weighted=training.weighted)
    return Fitted(
        plan,
        totals,
        tables,
        shrinkages,
        timeline=timeline,
        library=engine.library,
        settled=timeline is not None,
    )
