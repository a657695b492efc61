"""Tallying what the rows see under a scheme of a few splits.

Where each row sees all folds but its own, `FoldTally` sums every fold and level in one pass, and
what a fold sees is the total less its own part. Otherwise `gather_by_splits` tallies each train
part afresh. Quantiles never subtract, so `LevelTally` reads them for each split.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.evidence.extremes import as_summary, extremes_of, extremes_of_others
from meanfold.evidence.sorted_labels import SortedLabels
from meanfold.evidence.sums import Evidence
from meanfold.levels import grid_cells, number_combinations
from meanfold.schemes.scheme import Entries, KeyEvidence, VisibleCells, VisibleEvidence
from meanfold.statistics import Statistic
from meanfold.statistics.encodings import Extreme
from meanfold.targets.labels import Labels

_GRID_CELLS_AN_ENTRY = 3
"""With more cells than this for each entry, a grid of all folds and levels is mostly empty."""
_SMALL_GRID = 10_000
"""So many cells cost nothing, however few the entries are."""


class LevelTally:
    """Tallies evidence by level, summaries such as quantiles included, for any choice of rows."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._joins = _joins_of_extremes(entries.summarised)
        self._readers = {
            s.name: s.summarise for s in entries.summarised if s.name not in self._joins
        }
        if self._readers:
            ranked = entries.labels if entries.ranked is None else entries.ranked
            self._sorted = SortedLabels(ranked.rankings, entries.codes, entries.n_levels)

    @classmethod
    def of_all(cls, labels: Labels, summarised: Sequence[Statistic]) -> "LevelTally":
        """A tally of all rows as one level."""
        return cls(_as_one_level(labels, summarised))

    def tally(self, times: Floats | Integers | None = None) -> Evidence:
        """The evidence of each level if each row counts so many ``times``; by default, once."""
        entries = self.entries
        labels = entries.labels
        if times is not None:
            labels = replace(labels, weight=labels.weights() * entries.spread(times))
        evidence = labels.tally(entries.codes, entries.n_levels)
        extremes = _extremes(self._joins, labels, entries.codes, entries.n_levels)
        summaries = {name: as_summary(values) for name, values in extremes.items()}
        return replace(evidence, summaries=summaries | self.quantiles(times))

    def quantiles(self, times: Floats | Integers | Mask | None = None) -> dict[str, Floats]:
        """Those summaries of that evidence which are read from the sorted labels."""
        if not self._readers:
            return {}
        labels = self.entries.labels
        weight = np.ones(len(labels), bool) if times is None else self.entries.spread(times)
        if labels.weight is not None or weight.dtype != bool:
            weight = labels.weights() * weight
        return self._sorted.summaries(self._readers, weight, repeats=labels.repeats)


def _as_one_level(labels: Labels, summarised: Sequence[Statistic]) -> Entries:
    return Entries(np.zeros(len(labels), np.intp), 1, labels, summarised=summarised)


def _joins_of_extremes(summarised: Sequence[Statistic]) -> dict[str, np.ufunc]:
    return {each.name: each.combine() for each in summarised if isinstance(each, Extreme)}


def _extremes(
    joins: dict[str, np.ufunc], labels: Labels, sets: Integers, size: int
) -> dict[str, Floats]:
    """Each extreme of the labels in each set, by name. It is NaN for a set without weight."""
    if not joins:
        return {}
    values = labels.columns()
    if labels.weight is not None:
        values[:, labels.weight == 0] = np.nan
    return {name: extremes_of(better, values, sets, size) for name, better in joins.items()}


class FoldTally:
    """Tallies what rows see if each has a fold, and sees the rows of all other folds."""

    def __init__(self, labels: Labels, folds: Integers, n_folds: int) -> None:
        self._labels = labels
        self._folds = folds
        self._n_folds = n_folds
        by_fold = labels.tally(folds, n_folds)
        everything = by_fold.map(lambda part: part.sum(axis=-1, keepdims=True, dtype=float))
        outside = everything - by_fold
        self._sees_nothing = outside.weight <= 0
        # For each fold: all rows outside it, and the factor that scales their sums to the whole.
        self._overall = outside.or_else(everything)
        self._scale = everything.weight / self._overall.weight
        self._with_summaries: dict[tuple[Statistic, ...], Evidence] = {(): self._overall}

    def gather(self, entries: Entries) -> KeyEvidence:
        largest_grid = _GRID_CELLS_AN_ENTRY * len(entries.codes) + _SMALL_GRID
        if entries.summarised or entries.n_levels * self._n_folds > largest_grid:
            return self._gather_pairs(entries)
        return self._gather_grid(entries)

    def _gather_grid(self, entries: Entries) -> KeyEvidence:
        """Tally all folds in one pass, over a cell for every fold and level."""
        shape = (self._n_folds, entries.n_levels)
        cells = grid_cells(entries.spread(self._folds), entries.codes, shape)
        flat = entries.labels.tally(cells, shape[0] * shape[1], narrow=True)
        grid = flat.map(lambda part: part.reshape(*part.shape[:-1], *shape))
        total = grid.map(lambda part: part.sum(axis=-2, dtype=part.dtype).astype(float, copy=False))
        overall = self._overall.map(lambda part: part[..., None])
        scale = self._scale[:, None]

        def see(block: slice) -> VisibleEvidence:
            others = total.map(lambda whole, part: whole[..., None, block] - part[..., block], grid)
            return VisibleEvidence(others, overall, scale)

        return KeyEvidence(total, [VisibleCells(shape, cells, see)])

    def _gather_pairs(self, entries: Entries) -> KeyEvidence:
        """Tally only the pairs of a level and a fold that occur.

        That is for a grid that would be sparse, and for summaries, which cost more for each cell.
        """
        members = [entries.codes, entries.spread(self._folds)]
        cells, (levels, folds) = number_combinations(members, [entries.n_levels, self._n_folds])
        by_cell = entries.labels.tally(cells, len(levels))
        total = by_cell.added_up(levels, entries.n_levels)
        of_levels, summaries = self._summarise_pairs(entries, cells, levels, folds)
        overall = self._overall_for(tuple(entries.summarised))

        def see(block: slice) -> VisibleEvidence:
            others = total.take(levels[block]) - by_cell.block(block)
            of_block = {name: values[:, block] for name, values in summaries.items()}
            return VisibleEvidence(
                replace(others, summaries=of_block),
                overall.take(folds[block]),
                self._scale.take(folds[block]),
            )

        visible = VisibleCells((len(levels),), cells, see)
        return KeyEvidence(replace(total, summaries=of_levels), [visible])

    def _summarise_pairs(
        self, entries: Entries, cells: Integers, levels: Integers, folds: Integers
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The summaries of each level, and of each pair's level outside the pair's fold.

        ``cells`` has the pair of each entry, and ``levels`` and ``folds`` say what each pair is.
        """
        by_level = LevelTally(entries)
        of_levels = by_level.quantiles()
        outside: dict[str, Floats] = {
            name: np.empty((len(values), len(levels))) for name, values in of_levels.items()
        }
        for fold in range(self._n_folds if outside else 0):
            pairs = np.flatnonzero(folds == fold)
            for name, values in by_level.quantiles(self._folds != fold).items():
                outside[name][:, pairs] = values.take(levels.take(pairs), axis=1)
        joins = _joins_of_extremes(entries.summarised)
        for name, of_pairs in _extremes(joins, entries.labels, cells, len(levels)).items():
            arguments = joins[name], of_pairs, levels, entries.n_levels
            of_levels[name] = as_summary(extremes_of(*arguments))
            outside[name] = as_summary(extremes_of_others(*arguments))
        return of_levels, outside

    def _overall_for(self, summarised: tuple[Statistic, ...]) -> Evidence:
        """The rows outside each fold, with these summaries. Keys with the same ones share it."""
        if summarised not in self._with_summaries:
            entries, folds = _as_one_level(self._labels, summarised), np.arange(self._n_folds)
            whole, outside = self._summarise_pairs(entries, self._folds, 0 * folds, folds)
            summaries = {n: np.where(self._sees_nothing, whole[n], outside[n]) for n in whole}
            self._with_summaries[summarised] = replace(self._overall, summaries=summaries)
        return self._with_summaries[summarised]


def gather_by_splits(
    entries: Entries, labels: Labels, shares: Iterable[tuple[Floats | Integers, Integers]]
) -> KeyEvidence:
    """Tally each train part afresh, as it need not be the rest of the rows.

    ``labels`` are those of the rows, and ``shares`` is as `BoundScheme.shares` gives it.
    """
    by_level = LevelTally(entries)
    of_all_rows = LevelTally.of_all(labels, entries.summarised)
    total = by_level.tally()
    everything = of_all_rows.tally()
    # Both lists begin with what an entry gets that no split tests: nothing, and the plain prior.
    seen = [everything.map(np.zeros_like)]
    overalls = [everything]
    place_in_seen = np.zeros(len(entries.codes), np.intp)
    split_of_entry = np.zeros(len(entries.codes), np.intp)
    n_seen = 1
    for split, (times, test) in enumerate(shares, start=1):
        is_tested = np.zeros(len(labels), bool)
        is_tested[test] = True
        tested = np.flatnonzero(entries.spread(is_tested))
        split_of_entry[tested] = split
        place_in_seen[tested] = n_seen + np.arange(len(tested))
        n_seen += len(tested)
        seen.append(by_level.tally(times).take(entries.codes[tested]))
        overalls.append(of_all_rows.tally(times).or_else(everything))
    all_seen = Evidence.joined(seen)
    by_split = Evidence.joined(overalls)

    def see(block: slice) -> VisibleEvidence:
        level = all_seen.take(place_in_seen[block])
        overall = by_split.take(split_of_entry[block])
        return VisibleEvidence(level, overall, scale=everything.weight / overall.weight)

    return KeyEvidence(total, [VisibleCells((len(entries.codes),), None, see)])
