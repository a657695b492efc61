"""The labels of each level in sort order, from which quantiles are read.

Quantiles do not subtract, so each fold needs its own. The labels are sorted by value once, and by
level once for each key. A fold then picks the rows that it may see, which takes one pass over them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask, interpolate
from meanfold.data.sorting import stable_order

_PAST_THE_MIDDLE = 0.500001
"""Where in a copy of a row we look, so that rounding cannot decide between two rows."""


class Ranking(NamedTuple):
    """The rows in ascending order of one target column, and their labels in that order."""

    rows: Integers
    labels: Floats

    @classmethod
    def of(cls, labels: Floats) -> Self:
        rows = np.argsort(labels)
        return cls(rows, labels.take(rows))


class SortedLabels:
    """The labels of each target column, sorted by level and, within a level, by value."""

    def __init__(self, rankings: Sequence[Ranking], codes: Integers, n_levels: int) -> None:
        self._columns: list[tuple[Integers, Floats]] = []
        for rows, labels in rankings:
            if n_levels > 1:
                ranks = stable_order(codes.take(rows))
                rows, labels = rows.take(ranks), labels.take(ranks)
            self._columns.append((rows, labels))
        self._n_levels = n_levels
        self._bounds = np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=n_levels))])

    def summaries(
        self,
        functions: Mapping[str, Callable[["Runs"], Floats]],
        weight: Floats | Mask,
        *,
        repeats: bool,
    ) -> dict[str, Floats]:
        """Return what each function makes of the rows with weight, by target column and level.

        ``repeats`` says whether weights are numbers of rows. A level without weight gets 0.
        """
        shape = len(self._columns), self._n_levels
        summaries: dict[str, Floats] = {name: np.zeros(shape) for name in functions}
        for column, (rows, labels) in enumerate(self._columns):
            sorted_weight = weight.take(rows)
            kept = np.flatnonzero(sorted_weight)
            bounds = np.searchsorted(kept, self._bounds)
            levels = np.flatnonzero(bounds[1:] > bounds[:-1])
            copies = None if weight.dtype == bool else np.asarray(sorted_weight.take(kept), float)
            runs = Runs(labels, kept, copies, bounds.take(levels), repeats=repeats)
            for name, summarise in functions.items():
                summaries[name][column, levels] = summarise(runs)
        return summaries


class Runs:
    """The sorted labels of several levels, in one run for each level.

    A run is read as if each row stood there in as many copies as its weight says, or else once.
    """

    def __init__(
        self,
        labels: Floats,
        kept: Integers,
        weight: Floats | None,
        starts: Integers,
        *,
        repeats: bool,
    ) -> None:
        """The rows are the places ``kept`` among the ``labels``, and ``starts`` counts in them."""
        n_rows = np.diff(starts, append=len(kept))
        self._labels = labels
        self._kept = kept
        self._last_row = starts + n_rows - 1
        self._copies_through_row = None
        self._copies_before_run, self._n_copies = starts, n_rows
        if weight is None:
            return
        if not repeats and len(starts):
            # Fractional weights have no natural unit, so the run's average row is the unit.
            per_unit = ARRAYS.ratio(n_rows, np.add.reduceat(weight, starts))
            weight = weight * np.repeat(per_unit, n_rows)
        through_row = self._copies_through_row = np.cumsum(weight)
        self._copies_before_run = np.rint(through_row[starts] - weight[starts])
        self._n_copies = np.rint(through_row[self._last_row]) - self._copies_before_run

    def quantile(self, share: float) -> Floats:
        """Return each run's quantile."""
        position = share * (self._n_copies - 1)
        below = np.floor(position)
        low, high = self._label_of_copy(below), self._label_of_copy(below + 1)
        return np.asarray(interpolate(low, high, position - below))

    def _label_of_copy(self, number: Floats) -> Floats:
        """Return the label of one copy in each run, where a run's copies are numbered from 0."""
        copy = self._copies_before_run + number
        if self._copies_through_row is None:
            row = copy.astype(np.intp)
        else:
            row = np.searchsorted(self._copies_through_row, copy + _PAST_THE_MIDDLE)
        return self._labels.take(self._kept.take(np.minimum(row, self._last_row)))
