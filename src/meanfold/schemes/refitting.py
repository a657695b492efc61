"""Evidence gathered afresh for each split, where it cannot be had by subtraction."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.evidence.sorted_labels import SortedLabels
from meanfold.evidence.sums import Evidence
from meanfold.schemes.scheme import Entries, KeyEvidence, VisibleCells, VisibleEvidence
from meanfold.targets.labels import Labels


class LevelTally:
    """Evidence by level, order statistics included, for any choice of rows."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        if entries.quantiles:
            self._sorted = SortedLabels(entries.labels.columns(), entries.codes, entries.n_levels)

    @classmethod
    def of_all(cls, labels: Labels, quantiles: Mapping[str, float]) -> "LevelTally":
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
        order = self._sorted.quantiles(entries.quantiles, labels.weights(), labels.repeats)
        return replace(evidence, order=order)


def gather_by_splits(
    entries: Entries, labels: Labels, shares: Iterable[tuple[Floats | Integers, Integers]]
) -> KeyEvidence:
    """Tally each train part afresh, as it need not be the rest of the rows."""
    by_level, by_split = LevelTally(entries), LevelTally.of_all(labels, entries.quantiles)
    total, everything = by_level.tally(), by_split.tally()
    seen = total.map(lambda part: np.zeros((*part.shape[:-1], len(entries.codes))))
    overall = [everything]  # for rows that no split tests
    split_of_row = np.zeros(len(labels), np.intp)
    for times, test in shares:
        split_of_row[test] = len(overall)
        tested = np.flatnonzero(entries.spread(split_of_row) == len(overall))
        found = by_level.tally(times).take(entries.codes[tested])
        seen.map(lambda into, part, at=tested: into.__setitem__((..., at), part), found)
        overall.append(by_split.tally(times).or_else(everything))
    visible = everything.map(lambda *parts: np.concatenate(parts, axis=-1), *overall[1:])
    split_of_entry = entries.spread(split_of_row)

    def see(block: slice) -> VisibleEvidence:
        own = visible.take(split_of_entry[block])
        return VisibleEvidence(seen.block(block), own, everything.weight / own.weight)

    return KeyEvidence(total, [VisibleCells((len(entries.codes),), None, see)])
