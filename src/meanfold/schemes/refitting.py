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
