"""Any (train, test) splits: a row sees the train part of the split that tests it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfold.data.arithmetic import Integers
from meanfold.errors import MeanfoldError
from meanfold.schemes.refitting import gather_by_splits
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    require_groups_apart,
)
from meanfold.targets.labels import Labels


@dataclass(frozen=True)
class Splitter(Scheme):
    """A scikit-learn splitter, or a list of (train, test) row numbers."""

    splitter: Any

    has_splits = True

    def __repr__(self) -> str:
        return repr(self.splitter) if hasattr(self.splitter, "split") else "[(train, test), ...]"

    def bind(self, rows: TrainingRows) -> BoundScheme:
        pairs, labels = self.splitter, rows.labels
        if hasattr(pairs, "split"):
            groups = {} if rows.groups is None else {"groups": rows.groups}
            pairs = pairs.split(rows.frame.native, _as_splitters_see(labels), **groups)
        tested = np.zeros(len(labels), bool)
        splits = []
        for pair in pairs:
            if np.isscalar(pair):
                raise MeanfoldError(
                    "cv is a list of single values, not of (train, test) rows. If they are the "
                    "rows' folds, put them in a column of X and use cv=Folds(column='fold')."
                )
            train, test = (self._rows(part, len(labels)) for part in pair)
            self._check(train, test, tested, rows.groups)
            splits.append((train, test))
        if not splits:
            raise MeanfoldError(
                "cv has no splits. If it is a generator, it is used up: pass the splitter itself, "
                "or a list."
            )
        return _BoundSplits(labels, splits, rows.groups)

    def _rows(self, part: ArrayLike, n_rows: int) -> Integers:
        rows = np.asarray(part)
        if rows.dtype == bool and rows.shape == (n_rows,):
            return np.flatnonzero(rows)
        if rows.size and not (rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < n_rows):
            raise MeanfoldError(
                f"cv={self!r} must give row numbers from 0 to {n_rows - 1:,}: positions in this X, "
                "not index labels or rows of a larger table."
            )
        return rows.astype(np.intp, copy=False)

    def _check(
        self, train: Integers, test: Integers, tested: np.ndarray, groups: Integers | None
    ) -> None:
        if (twice := tested[test]).any():
            raise MeanfoldError(
                f"cv={self!r} tests row {test[twice][0]} twice, but a row can have only one "
                "encoding. Use splits whose test parts do not overlap, such as KFold; to average "
                "over repeats, see average_models."
            )
        tested[test] = True
        if (both := np.isin(test, train, kind="table")).any():
            raise MeanfoldError(
                f"cv={self!r} has row {test[both][0]} in both parts of a split, so it would see "
                "its own label. Keep the train and test parts apart."
            )
        if groups is not None:
            require_groups_apart(np.isin(groups[test], groups[train]), self)


def _as_splitters_see(labels: Labels) -> np.ndarray:
    """The first target, with classes in their sort order as scikit-learn's encoder passes them."""
    target, values = labels.targets.each[0], labels.values[0]
    return 1 - values if target.kind == "binary" and not target.positive else values


class _BoundSplits(BoundScheme):
    def __init__(
        self, labels: Labels, splits: list[tuple[Integers, Integers]], groups: Integers | None
    ) -> None:
        self.labels, self._splits, self.groups = labels, splits, groups

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        return iter(self._splits)

    def gather(self, entries: Entries) -> KeyEvidence:
        return gather_by_splits(entries, self.labels, self.shares())
