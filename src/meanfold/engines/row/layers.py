"""A state as single rows read it: a long history and, after small refreshes, a short tail.

Adding a few rows to a long history would copy all of it. So they are kept in a state of their own
(see `meanfold.refresh.tail`), and a row adds up what it sees in each of the two *layers*. What is
prepared for the long one lasts from one refresh to the next.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.engines.row.blocks import Blocks, as_python_numbers
from meanfold.engines.row.program import CodeFinder, level_finder
from meanfold.keys import AggregatedKey, Key, Path
from meanfold.levels import Levels
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.timeline import Timeline
from meanfold.state.aggregates import owners, sums_in
from meanfold.state.fitted import Fitted
from meanfold.statistics.statistic import Statistic


class Runs:
    """The cells of one table, in which what a row sees of its level is a run."""

    def __init__(self, history: History, n_levels: int, stamps: Integers | None = None) -> None:
        """``stamps`` stand in for those of the history, if the cells were put in another order."""
        stamps = history.stamps if stamps is None else stamps
        self.history = history
        self.stamps = as_python_numbers(stamps)
        firsts = stamp(np.arange(n_levels + 2), np.zeros(1, np.intp))
        self.first_of_level = as_python_numbers(np.searchsorted(stamps, firsts))
        """Where the cells of each level begin, then those of an unseen one, and last the end."""


class KeyRuns(Runs):
    """The cells of a key, by the ``levels`` of the columns that a row gives."""

    def __init__(self, fitted: Fitted, key: Key) -> None:
        table = fitted.tables[key.path]
        self.levels, self.group = table.levels, key
        self.pair_of_cell: Integers | None = None
        """Under ``nunique``, the level and the value of each cell, as a level of the table."""
        self._whole = history = table.as_history()
        self._extremes: dict[str, Blocks] = {}
        stamps = None
        if isinstance(key, AggregatedKey):
            self.group = key.group
            if key.distinct:
                self.levels, level_of_pair = owners(table.levels)
                pairs, ranks = unstamp(history.stamps)
                stamps = stamp(level_of_pair[pairs], ranks)
                order = np.argsort(stamps)
                stamps, self.pair_of_cell = stamps[order], pairs[order]
            else:
                history = sums_in(table, AggregatePlan.of(fitted), key)
        super().__init__(history, len(self.levels), stamps)

    def extremes(self, statistic: Statistic) -> Blocks:
        """Return the blocks of ``min`` or of ``max``."""
        if statistic.name not in self._extremes:
            [values] = self._whole.evidence.summaries[statistic.name]
            self._extremes[statistic.name] = Blocks.of_array(values, statistic.combine())
        return self._extremes[statistic.name]


class Layer:
    """One state, with all that is prepared for reading it row by row. Each is made on first use."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._runs: dict[Path, KeyRuns] = {}
        self._finders: dict[Levels, CodeFinder] = {}

    def runs(self, key: Key) -> KeyRuns:
        if key.path not in self._runs:
            # If two threads race, both get the same, as levels are told apart by identity.
            self._runs.setdefault(key.path, KeyRuns(self.fitted, key))
        return self._runs[key.path]

    def finder(self, key: Key) -> CodeFinder:
        """Return the function that finds a row's level among those of a key's `runs`."""
        runs = self.runs(key)
        return self.finder_among(runs.group, runs.levels)

    def finder_among(self, key: Key, levels: Levels) -> CodeFinder:
        if levels not in self._finders:
            self._finders[levels] = level_finder(key, levels)
        return self._finders[levels]

    @cached_property
    def overall(self) -> Runs:
        """The cells of all rows, as those of the level 0."""
        assert self.fitted.timeline
        return Runs(self.fitted.timeline.history, 1)

    @cached_property
    def times(self) -> Sequence[Any]:
        """The time for which each rank stands. Without `Past`, all rows are at the time 0."""
        timeline = self.fitted.timeline
        return as_python_numbers(timeline.history.times) if timeline else (0,)


class Layers:
    """A state, and perhaps a tail that ``join`` would add to it."""

    def __init__(
        self, base: Layer, tail: Fitted | None, join: Callable[[Fitted, Fitted], Fitted]
    ) -> None:
        self.base = base
        self.tail = tail
        self.each = [base] if tail is None else [base, Layer(tail)]
        self.join = join
        self._whole = base.fitted if tail is None else None

    @cached_property
    def timeline(self) -> Timeline | None:
        """A timeline with the rules and the end of the whole, but the history of one layer."""
        timeline = self.base.fitted.timeline
        later = self.tail.timeline if self.tail else None
        if timeline is None or later is None:
            return timeline
        ends_later = (later.end > timeline.end).any()
        history = later.history if ends_later else None
        return timeline.changed(history=history, newest=timeline.newest_with(later))

    def whole(self) -> Fitted:
        """Return all layers as one state, which is kept. Two threads may race to make it."""
        if self._whole is None:
            assert self.tail
            self._whole = self.join(self.base.fitted, self.tail)
        return self._whole
