"""Any (train, test) splits: a row sees the train part of the split that tests it.

A train part need not be the rest of the rows, and a row need not be tested at all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfold.data.arithmetic import Integers, Mask
from meanfold.errors import ParameterError
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    require_groups_apart,
)
from meanfold.schemes.tallies import FoldTally, gather_by_splits
from meanfold.targets.labels import Labels


@dataclass(frozen=True)
class Splitter(Scheme):
    """The scheme that stands for a scikit-learn splitter, or a list of (train, test) rows."""

    splitter: Any

    has_splits = True

    def __repr__(self) -> str:
        return repr(self.splitter) if hasattr(self.splitter, "split") else "[(train, test), ...]"

    def bind(self, rows: TrainingRows) -> BoundScheme:
        n_rows = len(rows.labels)
        is_tested = np.zeros(n_rows, bool)
        splits = []
        trains_on_the_rest = True
        for pair in self._pairs(rows):
            if np.isscalar(pair):
                raise ParameterError(
                    "`cv` is a list of single values, not of (train, test) rows.",
                    "If they are the rows' folds, put them in a column of X and use "
                    "cv=Folds(column='fold').",
                    parameter="cv",
                )
            train, test = (self._row_numbers(part, n_rows) for part in pair)
            self._require_untested(test, is_tested)
            is_trained = np.zeros(n_rows, bool)
            is_trained[train] = True
            self._require_apart(is_trained, test, rows.groups)
            is_tested[test] = True
            trains_on_the_rest &= np.count_nonzero(is_trained) == len(train) == n_rows - len(test)
            splits.append((train, test))
        if not splits:
            raise ParameterError(
                "`cv` has no splits.",
                "If it is a generator, it is used up: pass the splitter itself, or a list.",
                parameter="cv",
            )
        tests_each_row_once = is_tested.all() and sum(len(test) for _, test in splits) == n_rows
        are_folds = trains_on_the_rest and tests_each_row_once
        return _BoundSplits(rows, splits, _as_folds(rows.labels, splits) if are_folds else None)

    def _pairs(self, rows: TrainingRows) -> Iterable[Any]:
        """The (train, test) pairs as the user's splitter or list gives them, unchecked."""
        pairs: Iterable[Any] = self.splitter
        if hasattr(self.splitter, "split"):
            groups = {} if rows.groups is None else {"groups": rows.groups}
            pairs = self.splitter.split(rows.frame.native, _as_splitters_see(rows.labels), **groups)
        return pairs

    def _row_numbers(self, part: ArrayLike, n_rows: int) -> Integers:
        """Read one part of a split, which is a mask or a list of positions."""
        rows = np.asarray(part)
        if rows.dtype == bool and rows.shape == (n_rows,):
            return np.flatnonzero(rows)
        if rows.size and not (rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < n_rows):
            raise ParameterError(
                "`cv={scheme!r}` must give row numbers from 0 to {last:,}.",
                "Give positions in this X, not index labels or rows of a larger table.",
                parameter="cv",
                scheme=self,
                last=n_rows - 1,
            )
        return rows.astype(np.intp, copy=False)

    def _require_untested(self, test: Integers, is_tested: Mask) -> None:
        twice = test[is_tested[test]]
        if len(twice):
            raise ParameterError(
                "`cv={scheme!r}` tests row {row} twice, but a row can have only one encoding.",
                "Use splits whose test parts do not overlap, such as KFold; to average over "
                "repeats, see `average_models`.",
                parameter="cv",
                scheme=self,
                row=int(twice[0]),
            )

    def _require_apart(self, is_trained: Mask, test: Integers, groups: Integers | None) -> None:
        in_both = test[is_trained[test]]
        if len(in_both):
            raise ParameterError(
                "`cv={scheme!r}` has row {row} in both parts of a split, so it would see its own "
                "label.",
                "Keep the train and test parts apart.",
                parameter="cv",
                scheme=self,
                row=int(in_both[0]),
            )
        if groups is not None:
            require_groups_apart(np.isin(groups[test], groups[is_trained]), self)


def _as_splitters_see(labels: Labels) -> np.ndarray:
    """The first target, with classes in their sort order as scikit-learn's encoder passes them."""
    target, values = labels.targets.each[0], labels.values[0]
    return 1 - values if target.kind == "binary" and not target.positive else values


def _as_folds(labels: Labels, splits: list[tuple[Integers, Integers]]) -> FoldTally:
    folds = np.empty(len(labels), np.int32)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    return FoldTally(labels, folds, len(splits))


class _BoundSplits(BoundScheme):
    """``folds`` tallies the splits if they are folds in all but name, as those of KFold are."""

    def __init__(
        self, rows: TrainingRows, splits: list[tuple[Integers, Integers]], folds: FoldTally | None
    ) -> None:
        self.labels = rows.labels
        self.groups = rows.groups
        self._splits = splits
        self._folds = folds

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        return iter(self._splits)

    def gather(self, entries: Entries) -> KeyEvidence:
        if self._folds is not None:
            return self._folds.gather(entries)
        return gather_by_splits(entries, self.labels, self.shares())
