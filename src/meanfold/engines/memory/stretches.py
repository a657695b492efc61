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
from meanfold.keys.aggregated import AggregatedKey
from meanfold.levels import Levels, blocks
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Measure
from meanfold.schemes.history import Cells, History, Moments, stamp, unstamp
from meanfold.schemes.past import Horizon
from meanfold.schemes.times import in_seconds
from meanfold.state.aggregates import history_of, owners, plan_of, sums_of
from meanfold.state.fitted import Fitted
from meanfold.statistics.aggregates import SINCE_LAST


def transform(fitted: Fitted, frame: Frame, moments: Moments) -> Any:
    """Each row sees the state's history as of its own time."""
    assert fitted.timeline
    fitted.require_untrimmed_for(moments.times[0].item())
    threads = thread_count("auto", frame.n_rows)
    result, horizon = Result(fitted.plan, frame, threads), Horizon(fitted.timeline, moments.times)
    write = Stretches(fitted, result, moments, horizon, {}).write
    run_all([partial(write, keys) for keys in by_group(plan_of(fitted))], threads)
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
        known, positions = dict(self.known), dict[tuple[int, int], list[Integers]]()
        for key in keys:
            levels, history = self.fitted.tables[key.path].levels, history_of(self.fitted, key)
            if key.distinct:
                levels, places = owners(levels)
            if levels not in known:
                known[levels] = self.moments.cells(key.group.find(self.result.frame, levels).codes)
            cells = known[levels]
            if (shared := (id(levels), id(history.stamps))) not in positions and not key.distinct:
                bounds = (self.horizon.stop, *self.horizon.starts)
                positions[shared] = [_positions(history, cells.stamps, ranks) for ranks in bounds]
            for window, ranks in enumerate(self.horizon.starts):
                if key.distinct:
                    values = [_distinct(history, places, cells.stamps, ranks, self.horizon.stop)]
                else:
                    stop, *starts = positions[shared]
                    values = self._values(key, cells.stamps, starts[window], stop)
                for statistic, own in zip(self.fitted.plan.statistics(key), values, strict=True):
                    self.result.write(key, Measure(statistic, 0, window), own, cells.of_row)

    def _values(
        self, key: AggregatedKey, stamps: Integers, start: Integers, stop: Integers
    ) -> list[Floats]:
        """For each of the key's statistics, by cell."""
        fitted, horizon, history = self.fitted, self.horizon, history_of(self.fitted, key)
        statistics, sums = plan_of(fitted).aggregates(key), sums_of(fitted, key)
        summaries = {
            s.name: _extremes(s.combine(), history.evidence.summaries[s.name][0], start, stop)
            for s in fitted.plan.summarised(key)
        }
        if SINCE_LAST in statistics:
            assert fitted.timeline
            gap = self.moments.times[unstamp(stamps)[1]]
            if len(history.stamps):
                gap = gap - history.times[unstamp(history.stamps[stop - 1])[1]]
            summaries[SINCE_LAST.name] = in_seconds(gap, fitted.timeline.family)
        values: list[Floats] = [np.empty(len(stamps)) for _ in statistics]
        for block in blocks(len(stamps)):
            if horizon.half_life is None:
                level = sums.between(start[block], stop[block])
            else:
                now = horizon.now[unstamp(stamps[block])[1]]
                level = sums.decayed_between(start[block], stop[block], now, horizon.half_life)
            level = replace(level, summaries={name: own[block] for name, own in summaries.items()})
            for statistic, into in zip(statistics, values, strict=True):
                into[block] = statistic.of(level, ARRAYS)
        return values


def _positions(history: History, stamps: Integers, ranks: Integers | None) -> Integers:
    """For each stamp, the first cell of its level at or after the rank of its moment."""
    found = np.empty(len(stamps), np.intp)
    for block in blocks(len(stamps)):
        levels, moments = unstamp(stamps[block])
        first = np.zeros(1, np.int32) if ranks is None else ranks.take(moments)
        found[block] = history.position(levels, first)
    return found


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
