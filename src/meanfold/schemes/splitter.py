"""Any (train, test) splits: a row sees the train part of the split that tests it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from meanfold.arithmetic import Floats, Integers
from meanfold.evidence import Evidence
from meanfold.labels import Labels
from meanfold.quantiles import SortedLabels
from meanfold.schemes.scheme import (
    Entries,
    Look,
    Scheme,
    Seen,
    Sight,
    TrainingRows,
    Viewer,
    require_groups_apart,
)


@dataclass(frozen=True)
class Splitter(Scheme):
    """A scikit-learn splitter, or a list of (train, test) row numbers."""

    splitter: Any

    has_splits = True

    def __repr__(self) -> str:
        return repr(self.splitter) if hasattr(self.splitter, "split") else "[(train, test), ...]"

    def bind(self, rows: TrainingRows) -> Viewer:
        pairs, labels = self.splitter, rows.labels
        if hasattr(pairs, "split"):
            groups = {} if rows.groups is None else {"groups": rows.groups}
            pairs = pairs.split(rows.frame.native, _as_splitters_see(labels), **groups)
        tested = np.zeros(len(labels), bool)
        splits = []
        for pair in pairs:
            train, test = (self._rows(part, len(labels)) for part in pair)
            self._check(train, test, tested, rows.groups)
            splits.append((train, test))
        if not splits:
            raise ValueError(
                "cv has no splits. If it is a generator, it is used up: pass the splitter itself, "
                "or a list."
            )
        return _SplitViewer(labels, splits, rows.groups)

    def _rows(self, part: Any, n_rows: int) -> Integers:
        rows = np.asarray(part)
        if rows.dtype == bool and rows.shape == (n_rows,):
            return np.flatnonzero(rows)
        if rows.size and not (rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < n_rows):
            raise ValueError(
                f"cv={self!r} must give row numbers from 0 to {n_rows - 1:,}: positions in this X, "
                "not index labels or rows of a larger table."
            )
        return rows.astype(np.intp, copy=False)

    def _check(
        self, train: Integers, test: Integers, tested: np.ndarray, groups: Integers | None
    ) -> None:
        if (twice := tested[test]).any():
            raise ValueError(
                f"cv={self!r} tests row {test[twice][0]} twice, but a row can have only one "
                "encoding. Use splits whose test parts do not overlap, such as KFold; to average "
                "over repeats, see average_models."
            )
        tested[test] = True
        if (both := np.isin(test, train, kind="table")).any():
            raise ValueError(
                f"cv={self!r} has row {test[both][0]} in both parts of a split, so it would see "
                "its own label. Keep the train and test parts apart."
            )
        if groups is not None:
            require_groups_apart(np.isin(groups[test], groups[train]), self)


def _as_splitters_see(labels: Labels) -> np.ndarray:
    """The first target, with classes in their sort order as scikit-learn's encoder passes them."""
    target, values = labels.targets.each[0], labels.values[0]
    return 1 - values if target.kind == "binary" and not target.positive else values


class _SplitViewer(Viewer):
    def __init__(
        self, labels: Labels, splits: list[tuple[Integers, Integers]], groups: Integers | None
    ) -> None:
        self.labels, self._splits, self.groups = labels, splits, groups

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        return iter(self._splits)

    def look(self, entries: Entries) -> Look:
        return look_by_splits(entries, self.labels, self._splits)


class Tallier:
    """Evidence by level, order statistics included, for any choice of rows."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        if entries.quantiles:
            self._sorted = SortedLabels(entries.labels.columns(), entries.codes, entries.n_levels)

    @classmethod
    def of_all(cls, labels: Labels, quantiles: Any) -> "Tallier":
        """For all rows as one level."""
        return cls(Entries(np.zeros(len(labels), np.intp), 1, labels, quantiles=quantiles))

    def tally(self, times: Floats | Integers | None = None) -> Evidence:
        """The evidence if each row is counted so many times; by default, once."""
        entries, labels = self.entries, self.entries.labels
        if times is not None:
            labels = replace(labels, weight=labels.weights() * entries.spread(times))
        evidence = labels.tally(entries.codes, entries.n_levels)
        if not entries.quantiles:
            return evidence
        order = self._sorted.quantiles(entries.quantiles, labels.weights(), labels.whole_weights)
        return replace(evidence, order=order)


def look_by_splits(
    entries: Entries, labels: Labels, splits: Iterable[tuple[Integers, Integers]]
) -> Look:
    """Tally each train part afresh, as it need not be the rest of the rows."""
    by_level, by_split = Tallier(entries), Tallier.of_all(labels, entries.quantiles)
    total, everything = by_level.tally(), by_split.tally()
    seen = total.map(lambda part: np.zeros((*part.shape[:-1], len(entries.codes))))
    overall = [everything]  # for rows that no split tests
    split_of_row = np.zeros(len(labels), np.intp)
    for train, test in splits:
        times = np.bincount(train, minlength=len(labels))
        split_of_row[test] = len(overall)
        tested = np.flatnonzero(entries.spread(split_of_row) == len(overall))
        found = by_level.tally(times).take(entries.codes[tested])
        seen.map(lambda into, part, at=tested: into.__setitem__((..., at), part), found)
        overall.append(by_split.tally(times).or_else(everything))
    visible = everything.map(lambda *parts: np.concatenate(parts, axis=-1), *overall[1:])
    split_of_entry = entries.spread(split_of_row)

    def see(block: slice) -> Seen:
        own = visible.take(split_of_entry[block])
        return Seen(seen.block(block), own, everything.weight / own.weight)

    return Look(total, [Sight((len(entries.codes),), None, see)])
