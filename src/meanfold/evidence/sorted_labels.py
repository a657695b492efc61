"""The labels of each level in sort order, from which quantiles and other summaries are read."""

from collections.abc import Callable, Mapping

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, interpolate
from meanfold.data.sorting import stable_order


class SortedLabels:
    """Labels sorted within each level once, so that any subset of rows is a linear pass."""

    def __init__(self, columns: Floats, codes: Integers, n_levels: int) -> None:
        self._orders = []
        for column in columns:
            by_value = np.argsort(column)
            order = by_value[stable_order(codes[by_value])]
            self._orders.append((order, column[order]))
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=n_levels))])

    def summaries(
        self, summaries: Mapping[str, Callable[["Runs"], Floats]], weight: Floats, repeats: bool
    ) -> dict[str, Floats]:
        """Each summary by target column and level, over the rows that have weight."""
        shape = len(self._orders), len(self._bounds) - 1
        found: dict[str, Floats] = {name: np.zeros(shape) for name in summaries}
        for column, (order, labels) in enumerate(self._orders):
            ordered = weight[order]
            kept = np.flatnonzero(ordered)
            bounds = np.searchsorted(kept, self._bounds)
            levels = np.flatnonzero(np.diff(bounds))
            runs = Runs(labels[kept], ordered[kept], bounds[levels], repeats)
            for name, summarise in summaries.items():
                found[name][column, levels] = summarise(runs)
        return found


class Runs:
    """Sorted runs of labels, each read as if a row stood there as often as its weight says."""

    def __init__(self, labels: Floats, weight: Floats, starts: Integers, whole: bool) -> None:
        self.labels, self.first = labels, starts
        rows = np.diff(starts, append=len(labels))
        self.last = starts + rows - 1
        if not whole and len(starts):
            # Fractional weights have no natural unit, so the run's average row is the unit.
            weight = weight * np.repeat(ARRAYS.ratio(rows, np.add.reduceat(weight, starts)), rows)
        self.ends = np.cumsum(weight)
        self.before = np.rint(self.ends[starts] - weight[starts])
        self.copies = np.rint(self.ends[self.last]) - self.before

    def quantile(self, share: float) -> Floats:
        if share in (0, 1):
            return self.labels[self.last if share else self.first]
        position = share * (self.copies - 1)
        below = np.floor(position)
        return np.asarray(interpolate(self._copy(below), self._copy(below + 1), position - below))

    def _copy(self, number: Floats) -> Floats:
        # Just past the middle of the copy, so that rounding cannot decide between two rows.
        row = np.searchsorted(self.ends, self.before + number + 0.500001)
        return self.labels[np.minimum(row, self.last)]
