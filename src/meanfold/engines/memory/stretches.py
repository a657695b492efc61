"""An `Aggregator`'s statistics over the stretch of history that each row sees.

A key's history is sorted by level and time, so what a row sees in a window is one run of its cells.
Sums over a run come from running sums, extremes from two overlapping blocks, and distinct values
from counting when each enters and leaves the window. Rows of one level and time share a cell, and
everything is computed once for it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.threads import run_all, thread_count
from meanfold.engines.memory.result import Result
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey, Path
from meanfold.levels import Levels, blocks
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Measure
from meanfold.schemes.history import STEP, Cells, History, Moments, stamp, unstamp
from meanfold.schemes.timeline import Bounds, Horizon, SeenCells, Timeline
from meanfold.state.aggregates import owners, sums_in
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST

_CLOSE_TOGETHER = 4
"""Runs lie close together if they span at most so many cells of the history for each run."""


def transform(fitted: Fitted, frame: Frame, moments: Moments) -> Any:
    """Give each row, which happened at its moment, what it sees of the fitted history."""
    assert fitted.timeline
    fitted.timeline.require_untrimmed_for(moments.times[0].item())
    plan = AggregatePlan.of(fitted)
    result = Result(plan, frame)
    stretches = Stretches(plan, fitted.timeline, moments, result)
    tasks = [partial(stretches.write, keys, fitted.tables) for keys in by_group(plan)]
    run_all(tasks, thread_count("auto", frame.n_rows))
    return result.to_native()


def by_group(plan: AggregatePlan) -> list[list[AggregatedKey]]:
    """Return the plan's keys, with those together that stem from one key of the user's."""
    return [list(keys) for _, keys in groupby(plan.keys, lambda key: key.group)]


class Stretches:
    """Writes to a result what its rows, which happened at some moments, see of a timeline."""

    def __init__(
        self, plan: AggregatePlan, timeline: Timeline, moments: Moments, result: Result
    ) -> None:
        self._plan = plan
        self._moments = moments
        self._result = result
        self._horizon = Horizon(timeline, moments.times)

    def write(
        self, keys: list[AggregatedKey], tables: Mapping[Path, Table], cells: Cells | None = None
    ) -> None:
        """Write the outputs of the keys of one group.

        A fit has already sorted the rows into the ``cells`` of all keys but those of ``nunique``.
        """
        # Keys that share their levels are written together, so that the rows are found only once.
        by_levels: dict[Levels, dict[AggregatedKey, Table]] = {}
        for key in keys:
            table = tables[key.path]
            if key.distinct:
                self._write_distinct(key, table)
            else:
                by_levels.setdefault(table.levels, {})[key] = table
        for levels, sharing in by_levels.items():
            cells_of_rows = cells or self._find_cells(keys[0], levels)
            for window in range(len(self._horizon.bounds)):
                self._write_window(sharing, cells_of_rows, window)

    def _find_cells(self, key: AggregatedKey, levels: Levels) -> Cells:
        """Sort the rows into cells, by the ``levels`` of a key's group and by time."""
        return self._moments.cells(key.group.find(self._result.frame, levels).codes)

    def _write_distinct(self, key: AggregatedKey, table: Table) -> None:
        levels, level_of_pair = owners(table.levels)
        cells = self._find_cells(key, levels)
        windows = zip(self._plan.measures[key.name], self._horizon.bounds, strict=True)
        for measure, bounds in windows:
            counts = _count_distinct(table.as_history(), level_of_pair, cells.stamps, bounds)
            self._result.write(key, measure, counts, cells.of_row)

    def _write_window(self, tables: dict[AggregatedKey, Table], cells: Cells, window: int) -> None:
        """Write one window of some keys, a block of rows at a time in the order of their cells."""
        plan = self._plan
        sums = {key: sums_in(table, plan, key) for key, table in tables.items()}
        extremes = {
            key: _extremes(plan, key, table, self._horizon, cells.stamps, window)
            for key, table in tables.items()
        }
        for block in blocks(len(cells.rows), STEP):
            rows = cells.rows[block].astype(np.intp)
            at = slice(int(cells.ordered[block.start]), int(cells.ordered[block.stop - 1]) + 1)
            cell_of_row = np.subtract(cells.ordered[block], at.start, dtype=np.intp)
            searched: History | None = None
            for key, history in sums.items():
                if searched is None or not _have_same_cells(searched, history):
                    searched = history
                    seen = self._horizon.seen_cells(history, cells.stamps, at, window)
                summaries = {name: by_cell[at] for name, by_cell in extremes[key].items()}
                if SINCE_LAST in plan.statistics(key):
                    summaries[SINCE_LAST.name] = _since_last(
                        history, seen, self._moments, self._horizon
                    )
                evidence = replace(self._sums(history, seen, window), summaries=summaries)
                for statistic in plan.aggregates(key):
                    [output] = plan.outputs_of(key, Measure(statistic, window=window))
                    values = statistic.of(evidence, ARRAYS)
                    self._result.column(output.name)[rows] = values.take(cell_of_row)

    def _sums(self, history: History, seen: SeenCells, window: int) -> Evidence:
        """Return the sums of the runs that are seen."""
        span = slice(int(seen.start.min()), int(seen.stop.max()))
        are_close = span.stop - span.start <= _CLOSE_TOGETHER * len(seen.start)
        timing = self._horizon.timeline.timing
        is_lag = timing.stretches[window].lag is not None
        if is_lag or timing.half_life is not None or not are_close:
            return self._horizon.sums(history, seen, window)
        # Running sums over only that part of the history stay in the cache.
        part = History(history.stamps[span], history.evidence.block(span), history.times)
        return part.between(seen.start - span.start, seen.stop - span.start)


def seen_by_levels(
    plan: AggregatePlan,
    key: AggregatedKey,
    table: Table,
    levels: Integers,
    moment: Moments,
    horizon: Horizon,
    window: int,
) -> Evidence:
    """Return what rows of some ``levels`` see in a window, if all happened at one ``moment``."""
    stamps = stamp(levels, np.zeros(1, np.intp))
    if key.distinct:
        _, level_of_pair = owners(table.levels)
        counts = _count_distinct(table.as_history(), level_of_pair, stamps, horizon.bounds[window])
        return Evidence(counts, counts[None])
    history = sums_in(table, plan, key)
    seen = horizon.seen_cells(history, stamps, slice(0, len(stamps)), window)
    summaries = _extremes(plan, key, table, horizon, stamps, window)
    if SINCE_LAST in plan.statistics(key):
        summaries[SINCE_LAST.name] = _since_last(history, seen, moment, horizon)
    sums = replace(horizon.sums(history, seen, window), summaries=summaries)
    # In a table, all but the weight has an axis for the columns, of which there is one.
    return replace(sums.map(lambda part: part[None]), weight=sums.weight)


def _since_last(history: History, seen: SeenCells, moments: Moments, horizon: Horizon) -> Floats:
    """Return the time since the end of each run. For an empty run it is never read."""
    gap = moments.times[seen.moments]
    if len(history.stamps):
        _, last_ranks = unstamp(history.stamps[seen.stop - 1])
        gap = gap - history.times[last_ranks]
    return horizon.timeline.elapsed(gap)


def _extremes(
    plan: AggregatePlan,
    key: AggregatedKey,
    table: Table,
    horizon: Horizon,
    stamps: Integers,
    window: int,
) -> dict[str, Floats]:
    """Return the ``min`` and the ``max`` that each cell sees, if the key has them, by name."""
    statistics = plan.summarised(key)
    if not statistics:
        return {}
    history = table.as_history()
    seen = horizon.seen_cells(history, stamps, slice(0, len(stamps)), window)
    of_cells = history.evidence.summaries
    return {
        stat.name: _extreme_of_runs(stat.combine(), of_cells[stat.name][0], seen)
        for stat in statistics
    }


def _have_same_cells(one: History, other: History) -> bool:
    """Tell whether a search in one history answers for the other too."""
    return one.stamps is other.stamps or np.array_equal(one.stamps, other.stamps)


def _extreme_of_runs(better: np.ufunc, values: Floats, seen: SeenCells) -> Floats:
    """Return the best value of each run, or 0 for an empty one.

    Two blocks whose length is a power of two cover any run, one from each end. Round by round,
    ``values[i]`` becomes the best of a block from ``i`` on that is twice as long.
    """
    start, stop = seen.start, seen.stop
    extremes = np.zeros(len(start))
    power_of_run = np.frexp(stop - start)[1] - 1  # This is log2 of its length, rounded down.
    for power in range(power_of_run.max() + 1):
        length = 1 << power
        runs = np.flatnonzero(power_of_run == power)
        extremes[runs] = better(values[start[runs]], values[stop[runs] - length])
        values = better(values[:-length], values[length:])
    return extremes


def _count_distinct(
    pairs: History, level_of_pair: Integers, stamps: Integers, bounds: Bounds
) -> Floats:
    """Count the distinct values that each of some cells of rows, given by ``stamps``, sees.

    ``pairs`` is the history of each pair of a level and a value. An occurrence of a pair counts
    from the first moment that sees it, until the pair occurs again or it leaves the window. So the
    count of a cell is the number of occurrences that have entered, less those that have left.
    """
    pair_codes, ranks = unstamp(pairs.stamps)
    all_ranks = np.arange(len(pairs.times))
    enters = np.searchsorted(bounds.stop, all_ranks, "right")[ranks]
    occurs_again = np.diff(pair_codes, append=-1) == 0
    never = len(bounds.stop)
    leaves = np.where(occurs_again, np.roll(enters, -1), never)
    if bounds.start is not None:
        expires = np.searchsorted(bounds.start, all_ranks, "right")[ranks]
        leaves = np.minimum(leaves, expires)
    levels = level_of_pair[pair_codes]

    def count_up_to_each_cell(moments: Integers) -> Integers:
        # This counts the earlier levels too, but those cancel out in the difference.
        return np.searchsorted(np.sort(stamp(levels, moments)), stamps, "right")

    return (count_up_to_each_cell(enters) - count_up_to_each_cell(leaves)).astype(float)
