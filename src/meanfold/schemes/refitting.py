"""Evidence gathered afresh for each split, where it cannot be had by subtraction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.evidence.sorted_labels import SortedLabels
from meanfold.evidence.sums import Evidence
from meanfold.schemes.scheme import Entries, KeyEvidence, VisibleCells, VisibleEvidence
from meanfold.statistics import Statistic
from meanfold.targets.labels import Labels


class LevelTally:
    """Evidence by level, summaries included, for any choice of rows."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._summaries = {stat.name: stat.summarise for stat in entries.summarised}
        if self._summaries:
            self._sorted = SortedLabels(entries.labels.columns(), entries.codes, entries.n_levels)

    @classmethod
    def of_all(cls, labels: Labels, summarised: Sequence[Statistic]) -> "LevelTally":
        """For all rows as one level."""
        return cls(Entries(np.zeros(len(labels), np.intp), 1, labels, summarised=summarised))

    def tally(self, times: Floats | Integers | None = None) -> Evidence:
        """The evidence if each row is counted so many times; by default, once."""
        entries, labels = self.entries, self.entries.labels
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
    """Tally each train part afresh, as it need not be the rest of the rows."""
    by_level, by_split = LevelTally(entries), LevelTally.of_all(labels, entries.summarised)
    total, everything = by_level.tally(), by_split.tally()
    # Split 0 is that of the entries which no split tests. They see nothing.
    split_of, place = np.zeros((2, len(entries.codes)), np.intp)
    seen, overall, n_seen = [everything.map(np.zeros_like)], [everything], 1
    for times, test in shares:
        is_tested = np.zeros(len(labels), bool)
        is_tested[test] = True
        tested = np.flatnonzero(entries.spread(is_tested))
        split_of[tested], place[tested] = len(seen), n_seen + np.arange(len(tested))
        seen.append(by_level.tally(times).take(entries.codes[tested]))
        overall.append(by_split.tally(times).or_else(everything))
        n_seen += len(tested)
    by_entry, visible = Evidence.joined(seen), Evidence.joined(overall)

    def see(block: slice) -> VisibleEvidence:
        own = visible.take(split_of[block])
        return VisibleEvidence(by_entry.take(place[block]), own, everything.weight / own.weight)

    return KeyEvidence(total, [VisibleCells((len(entries.codes),), None, see)])
