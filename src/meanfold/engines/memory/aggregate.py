"""Fitting an `Aggregator` in memory and, in the same pass, giving rows their past."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.sorting import run_starts
from meanfold.data.threads import run_all, thread_count
from meanfold.data.values import Kind, to_mask
from meanfold.engines.memory.members import Shared
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.stretches import Stretches, by_group
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey, Key, Member, Path
from meanfold.levels import Dictionary, Levels
from meanfold.plan.aggregates import AggregatePlan, read_amounts
from meanfold.schemes.history import Cells, History, Moments, tally_in_order
from meanfold.schemes.timeline import Horizon, Timeline
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets

When = tuple[Moments, Kind]
"""When rows happened, and the kind of their time column."""


def fit(
    plan: AggregatePlan,
    frame: Frame,
    when: When | None = None,
    counted: Mapping[Key, Mask] | None = None,
    result: Result | None = None,
    read: Callable[[Member], pa.Array] | None = None,
) -> Fitted:
    """With a timeline, ``result`` is filled with what each row sees.

    ``counted`` says which rows count for each key as the user gave it, if not all do. ``read``
    gives the values of a member, if they are not to be derived from the frame.
    """
    read = read or (lambda member: member.read(frame))
    rows = Labels(Targets((Target("value", "continuous"),)), (np.zeros(frame.n_rows),))
    moments = timeline = None
    if plan.past:
        moments, kind = when or plan.past.moments(frame)
        plan.past.require_durations_for(kind)
        by_time = _by_cell(rows, moments.order, moments.ordered, summed=False)
        timeline = Timeline.of(plan.past.timing, kind, moments.times, by_time)
    unused = {statistic.name: np.zeros((1, 1)) for statistic in plan.summarised(*plan.keys)}
    totals = replace(rows.totals, evidence=replace(rows.overall, rows=None, summaries=unused))
    tables: dict[Path, Table] = {}
    shrinkages = {key.path: () for key in plan.keys}
    fitted = Fitted(
        plan, totals, tables, shrinkages, timeline, frame.library, frame.library != "numpy"
    )
    horizon = Horizon(timeline, timeline.history.times) if timeline and result else None
    members = ((member,) for own in {key.members for key in plan.keys} for member in own)
    coded = Shared(lambda member: Dictionary.of(read(member)), members)

    def train(keys: list[AggregatedKey]) -> None:
        @cache
        def grouped(members: tuple[Member, ...]) -> tuple[Levels, Integers, Cells | None]:
            levels, codes, _ = Key(members).code(frame, coded)
            return levels, codes, moments.cells(codes) if moments else None

        known = {}
        for key in keys:
            levels, codes, cells = grouped(key.members)
            labels = rows
            if counted is not None and not counted[key.group].all():
                labels = rows.only(counted[key.group])
            if key.distinct:
                labels = labels.only(to_mask(read(key.members[-1]).is_valid()))
            else:
                labels = _labels(key, frame, labels)
            if plan.has_spread(key):
                labels = labels.anchored_in(codes, len(levels))
            if moments and cells:
                summed = key.of is not None and not key.distinct
                own = _by_cell(labels, cells.rows, cells.ordered, summed=summed)
                firsts = np.searchsorted(cells.stamps, np.arange(len(levels)) << 32)
                whole = own.map(partial(np.add.reduceat, indices=firsts, axis=-1))
                own = _with_extremes(plan, key, own, labels, cells.of_row)
                history, known[levels] = History(cells.stamps, own, moments.times), cells
            else:
                whole, history = labels.tally(codes, len(levels)), None
            whole = _with_extremes(
                plan, key, whole.map(lambda part: part.astype(float)), labels, codes
            )
            tables[key.path] = Table(levels, whole, history)
        if result and horizon and moments:
            Stretches(fitted, result, moments, horizon, known).write(keys)

    run_all([partial(train, keys) for keys in by_group(plan)], thread_count("auto", frame.n_rows))
    return fitted


def _labels(key: AggregatedKey, frame: Frame, rows: Labels) -> Labels:
    """The rows with a column's numbers for their labels. Those that lack a value do not count."""
    if key.of is None:
        return rows
    amounts = read_amounts(frame.column(key.of), key.of)
    if (missing := np.isnan(amounts)).any():
        rows, amounts = rows.only(~missing), np.where(missing, 0.0, amounts)
    return replace(rows, values=(amounts,))


def _by_cell(labels: Labels, rows: Integers, cells: Integers, *, summed: bool) -> Evidence:
    """`tally_in_order`. As a rule a cell is one row, which is taken as it is."""
    if labels.weight is not None or labels.anchored is not None:
        return tally_in_order(labels, rows, cells)
    is_first = run_starts(cells)
    tied, size = np.flatnonzero(~is_first), int(cells[-1]) + 1
    weight, total, squares = np.ones(size, np.int32), np.zeros(size), np.zeros(size)
    np.add.at(weight, cells[tied], np.int32(1))
    if summed:
        total, others = labels.values[0][rows[is_first]], labels.values[0][rows[tied]]
        squares = total * total
        np.add.at(total, cells[tied], others)
        np.add.at(squares, cells[tied], others * others)
    return Evidence(weight, total[None], squares[None])


def _with_extremes(
    plan: AggregatePlan, key: Key, sums: Evidence, labels: Labels, sets: Integers
) -> Evidence:
    summaries = {}
    for statistic in plan.summarised(key):
        found = np.full(len(sums.weight), np.nan)
        statistic.combine().at(found, sets, np.where(labels.weights(), labels.values[0], np.nan))
        summaries[statistic.name] = np.nan_to_num(found)[None]
    return replace(sums, summaries=summaries)
