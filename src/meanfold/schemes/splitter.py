"""Any (train, test) splits: a row sees the train part of the split that tests it.

A train part need not be the rest of the rows, so `gather_by_splits` tallies each one afresh.
`Folds` does that too, for evidence that cannot be had by subtraction.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.errors import ParameterError
from meanfold.evidence.sorted_labels import SortedLabels
from meanfold.evidence.sums import Evidence
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
    require_groups_apart,
)
from meanfold.statistics import Statistic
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
            self._require_apart(train, test, rows.groups)
            is_tested[test] = True
            splits.append((train, test))
        if not splits:
            raise ParameterError(
                "`cv` has no splits.",
                "If it is a generator, it is used up: pass the splitter itself, or a list.",
                parameter="cv",
            )
        return _BoundSplits(rows.labels, splits, rows.groups)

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

    def _require_apart(self, train: Integers, test: Integers, groups: Integers | None) -> None:
        in_both = test[np.isin(test, train, kind="table")]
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
            require_groups_apart(np.isin(groups[test], groups[train]), self)


def _as_splitters_see(labels: Labels) -> np.ndarray:
    """The first target, with classes in their sort order as scikit-learn's encoder passes them."""
    target, values = labels.targets.each[0], labels.values[0]
    return 1 - values if target.kind == "binary" and not target.positive else values


class _BoundSplits(BoundScheme):
    def __init__(
        self, labels: Labels, splits: list[tuple[Integers, Integers]], groups: Integers | None
    ) -> None:
        self.labels = labels
        self.groups = groups
        self._splits = splits

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        return iter(self._splits)

    def gather(self, entries: Entries) -> KeyEvidence:
        return gather_by_splits(entries, self.labels, self.shares())


class LevelTally:
    """Tallies evidence by level, summaries such as quantiles included, for any choice of rows."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._summaries = {stat.name: stat.summarise for stat in entries.summarised}
        if self._summaries:
            self._sorted = SortedLabels(entries.labels.columns(), entries.codes, entries.n_levels)

    @classmethod
    def of_all(cls, labels: Labels, summarised: Sequence[Statistic]) -> "LevelTally":
        """A tally of all rows as one level."""
        return cls(Entries(np.zeros(len(labels), np.intp), 1, labels, summarised=summarised))

    def tally(self, times: Floats | Integers | None = None) -> Evidence:
        """The evidence of each level if each row counts so many ``times``; by default, once."""
        entries = self.entries
        labels = entries.labels
        if times is not None:
            labels = replace(labels, weight=labels.weights() * entries.spread(times))
        evidence = labels.tally(entries.codes, entries.n_levels)
        if not self._summaries:
            return evidence
        summaries = self._sorted.summaries(
            self._summaries, labels.weights(), repeats=labels.repeats
        )
        return replace(evidence, summaries=summaries)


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
