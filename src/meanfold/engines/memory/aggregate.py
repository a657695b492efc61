"""Fitting an `Aggregator` in memory and, in the same pass, giving rows their past."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.threads import run_all, thread_count
from meanfold.data.values import to_mask
from meanfold.engines.memory.members import Shared
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.stretches import Stretches, by_group
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Member, Path
from meanfold.keys.aggregated import AggregatedKey
from meanfold.levels import Dictionary, Levels
from meanfold.plan.aggregates import AggregatePlan, read_amounts
from meanfold.schemes.history import Cells, History, Moments
from meanfold.schemes.past import Horizon, Timeline
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.fitted import Fitted, Table
from meanfold.targets.labels import Labels

When = tuple[Moments, str]
"""When rows happened, and the family of their time column."""


def fit(
    plan: AggregatePlan,
    frame: Frame,
    when: When | None = None,
    counted: Mask | None = None,
    result: Result | None = None,
) -> Fitted:
    """Of the ``counted`` rows. With a timeline, ``result`` is filled with what each row sees."""
    rows = Labels(plan.targets, (np.zeros(frame.n_rows),))
    rows = rows if counted is None else rows.only(counted)
    moments = timeline = None
    if plan.past:
        moments, family = when or plan.past.moments(frame)
        plan.past.require_durations_for(family)
        if not when and pa.types.is_date(frame.column(plan.past.time_column).type):
            plan.past.require_whole_day()
        timeline = Timeline.of(plan.past, moments, rows, family)
    unused = {statistic.name: np.zeros((1, 1)) for statistic in plan.summarised(*plan.keys)}
    totals = replace(rows.totals, evidence=replace(rows.overall, rows=None, summaries=unused))
    tables: dict[Path, Table] = {}
    shrinkages = {key.path: (Shrinkage(0.0),) for key in plan.keys}
    fitted = Fitted(
        plan, totals, tables, shrinkages, timeline, frame.library, frame.library != "numpy"
    )
    horizon = Horizon(timeline, timeline.history.times) if timeline and result else None
    members = ((member,) for own in {key.members for key in plan.keys} for member in own)
    coded = Shared(lambda member: Dictionary.of(member.read(frame)), members)

    def train(keys: list[AggregatedKey]) -> None:
        @cache
        def grouped(members: tuple[Member, ...]) -> tuple[Levels, Integers, Cells | None]:
            levels, codes, _ = Key(members).code(frame, coded)
            return levels, codes, moments.cells(codes) if moments else None

        known = {}
        for key in keys:
            levels, codes, cells = grouped(key.members)
            labels = _labels(key, frame, rows)
            if plan.has_spread(key):
                labels = labels.anchored_in(codes, len(levels))
            history = None
            if moments and cells:
                own = _tally(plan, key, labels.take(cells.rows), cells.ordered, len(cells.stamps))
                history, known[levels] = History(cells.stamps, own, moments.times), cells
            tables[key.path] = Table(levels, _tally(plan, key, labels, codes, len(levels)), history)
        if result and horizon and moments:
            Stretches(fitted, result, moments, horizon, known).write(keys)

    run_all([partial(train, keys) for keys in by_group(plan)], thread_count("auto", frame.n_rows))
    return fitted


def _labels(key: AggregatedKey, frame: Frame, rows: Labels) -> Labels:
    """The rows with a column's numbers for their labels. Those that lack a value do not count."""
    if key.of is None:
        return rows
    if key.distinct:
        return rows.only(to_mask(frame.column(key.of).is_valid()))
    amounts = read_amounts(frame.column(key.of), key.of)
    if (missing := np.isnan(amounts)).any():
        rows, amounts = rows.only(~missing), np.where(missing, 0.0, amounts)
    return replace(rows, values=(amounts,))


def _tally(plan: AggregatePlan, key: Key, labels: Labels, sets: Integers, size: int) -> Evidence:
    summaries = {}
    for statistic in plan.summarised(key):
        found, counted = np.full(size, np.nan), labels.weights() > 0
        statistic.combine().at(found, sets[counted], labels.values[0][counted])
        summaries[statistic.name] = np.nan_to_num(found)[None]
    sums = labels.tally(sets, size).map(lambda part: part.astype(float, copy=False))
    return replace(sums, summaries=summaries)
