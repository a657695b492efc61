"""An `Aggregator`'s statistics over the stretch of history that each row sees."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.threads import run_all, thread_count
from meanfold.engines.memory.result import Result
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey
from meanfold.levels import Levels, blocks
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Measure
from meanfold.schemes.history import STEP, Cells, History, Moments, stamp, unstamp
from meanfold.schemes.timeline import Horizon, SeenCells
from meanfold.schemes.times import in_seconds
from meanfold.state.aggregates import history_of, owners, sums_of
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST


def transform(fitted: Fitted, frame: Frame, moments: Moments) -> Any:
    """Each row sees the state's history as of its own time."""
    assert fitted.timeline
    fitted.timeline.require_untrimmed_for(moments.times[0].item())
    threads = thread_count("auto", frame.n_rows)
    result, horizon = (
        Result(fitted.plan, frame),
        Horizon(fitted.timeline, moments.times),
    )
    write = Stretches(fitted, result, moments, horizon, {}).write
    run_all([partial(write, keys) for keys in by_group(AggregatePlan.of(fitted))], threads)
    return result.to_native()


def by_group(plan: AggregatePlan) -> list[list[AggregatedKey]]:
    return [list(keys) for _, keys in groupby(plan.keys, lambda key: key.group)]


@dataclass(frozen=True)
class Stretches:
    fitted: Fitted
    result: Result
    moments: Moments
    horizon: Horizon
    known: dict[Levels, Cells]
    """The cells of the rows, for levels among which they were found already."""

    def write(self, keys: list[AggregatedKey]) -> None:
        alike: dict[Levels, list[AggregatedKey]] = {}
        for key in keys:
            alike.setdefault(self.fitted.tables[key.path].levels, []).append(key)
        for levels, own in alike.items():
            group, places = owners(levels) if own[0].distinct else (levels, None)
            cells = self.known.get(group)
            cells = cells or self.moments.cells(own[0].group.find(self.result.frame, group).codes)
            for window, bounds in enumerate(self.horizon.bounds):
                if places is None:
                    self._write_window(own, cells, window)
                    continue
                [key] = own
                counts = _distinct(
                    history_of(self.fitted, key), places, cells.stamps, bounds.start, bounds.stop
                )
                measure = self.fitted.plan.measures[key.name][window]
                self.result.write(key, measure, counts, cells.of_row)

    def _write_window(self, keys: list[AggregatedKey], cells: Cells, window: int) -> None:
        """A block of rows at a time, in the order of their cells."""
        plan, extremes = self.fitted.plan, {}
        for key in (key for key in keys if plan.summarised(key)):
            history = history_of(self.fitted, key)
            seen = self.horizon.seen_cells(
                history, cells.stamps, slice(0, len(cells.stamps)), window
            )
            for statistic in plan.summarised(key):
                values = history.evidence.summaries[statistic.name][0]
                extremes[key.name, statistic.name] = _extremes(
                    statistic.combine(), values, seen.start, seen.stop
                )
        for block in blocks(len(cells.rows), STEP):
            at = slice(int(cells.ordered[block.start]), int(cells.ordered[block.stop - 1]) + 1)
            rows = cells.rows[block].astype(np.intp)
            of_row = np.subtract(cells.ordered[block], at.start, dtype=np.intp)
            searched: History | None = None
            for key in keys:
                sums = sums_of(self.fitted, key)
                if searched is None or not _have_same_cells(searched, sums):
                    searched = sums
                    seen = self.horizon.seen_cells(sums, cells.stamps, at, window)
                level = self._seen(key, sums, seen)
                own = {name: each[at] for (of, name), each in extremes.items() if of == key.name}
                level = replace(level, summaries={**level.summaries, **own})
                for statistic in AggregatePlan.of(self.fitted).aggregates(key):
                    [output] = plan.outputs_of(key, Measure(statistic, 0, window))
                    column = self.result.block[plan.encoded[output.name]]
                    column[rows] = statistic.of(level, ARRAYS).take(of_row)

    def _seen(self, key: AggregatedKey, sums: History, seen: SeenCells) -> Evidence:
        if self.horizon.half_life is None:
            level = _between(sums, seen.start, seen.stop)
        else:
            level = self.horizon.sums(sums, seen)
        if SINCE_LAST not in self.fitted.plan.statistics(key):
            return level
        gap = self.moments.times[seen.moments]
        if len(sums.stamps):
            gap = gap - sums.times[unstamp(sums.stamps[seen.stop - 1])[1]]
        since_last = in_seconds(gap, self.horizon.timeline.kind)
        return replace(level, summaries={SINCE_LAST.name: since_last})


def _have_same_cells(one: History, other: History) -> bool:
    """Whether a search in one history answers for the other. Shared stamps need no comparing."""
    return one.stamps is other.stamps or np.array_equal(one.stamps, other.stamps)


def _between(sums: History, start: Integers, stop: Integers) -> Evidence:
    """Stretches that lie close together are summed among themselves, which stays in the cache."""
    near = slice(int(start.min()), int(stop.max()))
    if near.stop - near.start > 4 * len(start):
        return sums.between(start, stop)
    part = History(sums.stamps[near], sums.evidence.block(near), sums.times)
    return part.between(start - near.start, stop - near.start)


def _extremes(better: np.ufunc, values: Floats, start: Integers, stop: Integers) -> Floats:
    """Of each stretch, from two that cover it and whose length is a power of two."""
    found, doublings = np.zeros(len(start)), np.frexp(stop - start)[1] - 1
    for power in range(doublings.max() + 1):
        length, at = 1 << power, np.flatnonzero(doublings == power)
        found[at] = better(values[start[at]], values[stop[at] - length])
        values = better(values[:-length], values[length:])
    return found


def _distinct(
    pairs: History, places: Integers, stamps: Integers, starts: Integers | None, stop: Integers
) -> Floats:
    """A value counts from when it is seen until it is seen again or leaves the window."""
    levels, ranks = unstamp(pairs.stamps)
    enters = np.searchsorted(stop, np.arange(len(pairs.times)), "right")[ranks]
    leaves = np.where(np.diff(levels, append=-1) == 0, np.roll(enters, -1), len(stop))
    if starts is not None:
        expires = np.searchsorted(starts, np.arange(len(pairs.times)), "right")[ranks]
        leaves = np.minimum(leaves, expires)
    entered, left = (
        np.searchsorted(np.sort(stamp(places[levels], moments)), stamps, "right")
        for moments in (enters, leaves)
    )
    return (entered - left).astype(float)
