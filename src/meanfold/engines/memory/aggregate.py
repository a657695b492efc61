"""Fitting an `Aggregator` in memory and, in the same pass, giving rows their past.

A key either counts rows or sums the numbers of its column. Without `Past` it does so by level. With
it, it does so by cell, which is one level at one time, and the cells are its history.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.sorting import run_starts
from meanfold.data.threads import run_all, thread_count
from meanfold.data.values import Kind, to_mask
from meanfold.engines.memory.apply import transform
from meanfold.engines.memory.members import Shared
from meanfold.engines.memory.result import Result
from meanfold.engines.memory.stretches import Stretches, by_group
from meanfold.evidence.extremes import as_summary, extremes_of
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import AggregatedKey, Key, Member, Path
from meanfold.levels import Dictionary, Levels
from meanfold.plan.aggregates import AggregatePlan, read_amounts
from meanfold.schemes.history import Cells, History, Moments, stamp, tally_in_order
from meanfold.schemes.newest import NewestTimes
from meanfold.schemes.timeline import Timeline
from meanfold.state.aggregates import as_lookups
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets

When: TypeAlias = tuple[Moments, Kind]
"""When rows happened, and the kind of their time column."""


def fit(
    plan: AggregatePlan,
    frame: Frame,
    when: When | None = None,
    counted: Mapping[Key, Mask] | None = None,
    *,
    read_member: Callable[[Member], pa.Array] | None = None,
    exact_times: np.ndarray | None = None,
) -> Fitted:
    """Gather the evidence of some rows.

    ``when`` gives their times, if those have been read already. ``counted`` says which rows count
    for each key as the user gave it, if not all do. ``read_member`` gives the values of a member,
    if they are not to be derived from the frame, and ``exact_times`` likewise those under periods.
    """
    fitter = _Fitter(plan, frame, when, counted or {}, read_member, exact_times=exact_times)
    return fitter.run(stretches=None)


def fit_transform(plan: AggregatePlan, frame: Frame) -> tuple[Fitted, Any]:
    """Fit, and give each row what it sees while its level, or its cell under `Past`, is at hand."""
    if not plan.past:
        fitted = _Fitter(plan, frame, None, {}, None, keep_codes=True).run(stretches=None)
        return fitted, transform(as_lookups(fitted).served, frame, "auto")
    result = Result(plan, frame)
    fitter = _Fitter(plan, frame, when=None, counted={}, read_member=None)
    assert fitter.timeline
    assert fitter.moments
    fitted = fitter.run(Stretches(plan, fitter.timeline, fitter.moments, result))
    return fitted, result.to_native()


class _Grouping(NamedTuple):
    """The rows by the levels of some members."""

    levels: Levels
    codes: Integers
    cells: Cells | None
    """The rows by level and time, if there is a `Past`."""


class _Fitter:
    """One fit. The keys that stem from one key of the user's are a task for a thread."""

    def __init__(
        self,
        plan: AggregatePlan,
        frame: Frame,
        when: When | None,
        counted: Mapping[Key, Mask],
        read_member: Callable[[Member], pa.Array] | None,
        *,
        keep_codes: bool = False,
        exact_times: np.ndarray | None = None,
    ) -> None:
        self._plan = plan
        self._frame = frame
        self._counted = {group: rows for group, rows in counted.items() if not rows.all()}
        self._read_member = read = read_member or (lambda member: member.read(frame))
        crosses = {key.members for key in plan.keys}
        members = [(member,) for cross in crosses for member in cross]

        def code(member: Member) -> tuple[Dictionary, Integers]:
            if read_member or member.is_derived:
                return Dictionary.of(read(member))
            return Dictionary.of_column(frame, str(member.column), keep=keep_codes)

        self._code_member = Shared(code, members)
        self.moments: Moments | None = None
        self.timeline: Timeline | None = None
        if plan.past:
            self.moments, kind = when or plan.past.moments(frame)
            plan.past.require_durations_for(kind)
            by_time = _of_counts(_count_in_order(self.moments.ordered))
            self.timeline = Timeline.of(plan.past.timing, kind, self.moments.times, by_time)
            if self.timeline.timing.periods:
                if exact_times is None:
                    exact_times = self.timeline.timing.read_exact(frame).ticks
                self.timeline = self.timeline.changed(newest=NewestTimes.of_rows(exact_times))

    def run(self, stretches: Stretches | None) -> Fitted:
        plan, frame = self._plan, self._frame
        tasks = [partial(self._fit_group, keys, stretches) for keys in by_group(plan)]
        tables: dict[Path, Table] = {}
        for of_group in run_all(tasks, thread_count("auto", frame.n_rows)):
            tables |= of_group
        # All rows together are only counted, as each key has a column of its own. But evidence
        # adds, and is saved, only if it has the same summaries everywhere.
        blanks = {statistic.name: np.zeros((1, 1)) for statistic in plan.summarised(*plan.keys)}
        overall = replace(_of_counts(np.array([float(frame.n_rows)])), summaries=blanks)
        return Fitted(
            plan,
            Totals(overall, "repeats"),
            tables,
            shrinkages=dict.fromkeys(tables, ()),
            timeline=self.timeline,
            library=frame.library,
            named=frame.library != "numpy",
        )

    def _fit_group(
        self, keys: list[AggregatedKey], stretches: Stretches | None
    ) -> dict[Path, Table]:
        grouping_by = cache(self._grouping)  # All keys but those of `nunique` share one.
        tables = {key.path: self._table(key, partial(grouping_by, key.members)) for key in keys}
        if stretches is not None:
            plain = [key for key in keys if not key.distinct]
            stretches.write(keys, tables, grouping_by(plain[0].members).cells if plain else None)
        return tables

    def _grouping(self, members: tuple[Member, ...]) -> _Grouping:
        levels, codes, _ = Key(members).code(self._frame, self._code_member)
        return _Grouping(levels, codes, self.moments.cells(codes) if self.moments else None)

    def _table(self, key: AggregatedKey, grouping: Callable[[], _Grouping]) -> Table:
        counted = self._counted.get(key.group)
        if key.of is None:
            return self._table_of_counts(grouping(), counted)
        if not key.distinct:
            return self._table_of_sums(key, grouping(), _amounts(self._frame, key.of, counted))
        has_value = to_mask(self._read_member(key.members[-1]).is_valid())
        counted = has_value if counted is None else counted & has_value
        if self.moments:
            return self._table_of_counts(grouping(), counted)
        pairs, counts = Levels.counted(list(map(self._code_member, key.members)), counted)
        return Table(pairs, _of_counts(counts.astype(float)))

    def _table_of_counts(self, grouping: _Grouping, counted: Mask | None) -> Table:
        levels, codes, cells = grouping
        if cells is None:
            counts = np.bincount(codes, counted, len(levels))
            return Table(levels, _of_counts(counts.astype(float)))
        if counted is None:
            by_cell = _of_counts(_count_in_order(cells.ordered))
        else:
            by_cell = _of_counts(np.bincount(cells.of_row, counted, len(cells.stamps)))
        return Table(levels, _by_level(by_cell, cells, len(levels)), self._history(cells, by_cell))

    def _table_of_sums(self, key: AggregatedKey, grouping: _Grouping, amounts: Labels) -> Table:
        levels, codes, cells = grouping
        if self._plan.has_spread(key):
            amounts = amounts.anchored_in(codes, len(levels))
        history = None
        if cells is None:
            by_level = amounts.tally(codes, len(levels)).map(lambda sums: sums.astype(float))
        else:
            by_cell = _sum_in_order(amounts, cells)
            by_level = _by_level(by_cell, cells, len(levels))
            history = self._history(cells, self._with_extremes(key, by_cell, amounts, cells.of_row))
        return Table(levels, self._with_extremes(key, by_level, amounts, codes), history)

    def _history(self, cells: Cells, by_cell: Evidence) -> History:
        assert self.moments
        return History(cells.stamps, by_cell, self.moments.times)

    def _with_extremes(self, key: Key, sums: Evidence, amounts: Labels, sets: Integers) -> Evidence:
        """Add ``min`` and ``max``, if the key has them, where row ``i`` is in set ``sets[i]``."""
        summaries = {}
        values = amounts.values[0]
        if amounts.weight is not None and self._plan.summarised(key):
            values = np.where(amounts.weight, values, np.nan)
        for statistic in self._plan.summarised(key):
            extremes = extremes_of(statistic.combine(), values[None], sets, len(sums.weight))
            summaries[statistic.name] = as_summary(extremes)
        return replace(sums, summaries=summaries)


def _amounts(frame: Frame, name: str, counted: Mask | None) -> Labels:
    """Read a column's numbers, to be summed as a continuous target's are. Missing ones weigh 0."""
    values = read_amounts(frame.column(name), name)
    is_missing = np.isnan(values)
    if is_missing.any():
        values = np.where(is_missing, 0.0, values)
        counted = ~is_missing if counted is None else counted & ~is_missing
    amounts = Labels(Targets((Target(name, "continuous"),)), (values,))
    return amounts if counted is None else amounts.only(counted)


def _of_counts(counts: Floats | Integers) -> Evidence:
    """Return the evidence of sets of rows in which nothing is summed."""
    shape = (1, len(counts))
    return Evidence(counts, total=np.zeros(shape), squares=np.zeros(shape))


def _count_in_order(ordered: Integers) -> Integers:
    """Count the rows of each cell, given the cells of the rows in ascending order.

    As a rule a cell has one row, so only the further ones are added.
    """
    counts = np.ones(int(ordered[-1]) + 1, np.int32)
    np.add.at(counts, ordered[1:][ordered[1:] == ordered[:-1]], np.int32(1))
    return counts


def _sum_in_order(amounts: Labels, cells: Cells) -> Evidence:
    """Sum the amounts of each cell. As a rule it has one row, which is taken as it is."""
    if amounts.weight is not None or amounts.anchored is not None:
        return tally_in_order(amounts, cells.rows, cells.ordered)
    [values] = amounts.values
    is_first = run_starts(cells.ordered)
    total = values[cells.rows[is_first]]
    squares = total * total
    further = np.flatnonzero(~is_first)
    further_values = values[cells.rows[further]]
    np.add.at(total, cells.ordered[further], further_values)
    np.add.at(squares, cells.ordered[further], further_values * further_values)
    return Evidence(_count_in_order(cells.ordered), total[None], squares[None])


def _by_level(by_cell: Evidence, cells: Cells, n_levels: int) -> Evidence:
    """Add up the cells of each level, which lie side by side. Every level has at least one."""
    first_cells = np.searchsorted(cells.stamps, stamp(np.arange(n_levels), np.zeros(1, np.intp)))
    return by_cell.map(lambda sums: np.add.reduceat(sums, first_cells, axis=-1).astype(float))
