"""Keys with a member that is chosen from the labels, and so is chosen again in every split."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys import Coded, Key, Member, Plain
from meanfold.keys.member import ValueEvidence
from meanfold.levels import Dictionary, blocks
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.refitting import LevelTally
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
)
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.state.base import Table
from meanfold.state.small_levels import fewest_rows_shown, hides_levels
from meanfold.targets.labels import Labels

_FACTORS = 1.2 ** np.arange(40, -60, -1)
"""By which an estimated alpha may be multiplied, from the most cautious down."""


Coder: TypeAlias = Callable[[Member], tuple[Dictionary, Integers]]


class _Chosen(NamedTuple):
    """A member as each view of the labels chose it."""

    members: list[Member]
    views: list[ValueEvidence]
    codes: Integers
    """The place of each row among the views' values."""

    def bins(self, choice: int) -> tuple[Dictionary, Integers]:
        """The levels of one choice, and the level of each value."""
        return Dictionary.of(self.members[choice].derive(self.views[choice].values))


class Split:
    """The labels that some rows may see. ``times`` is how often each row's weight counts."""

    def __init__(self, labels: Labels, times: Floats | Integers, test: Integers) -> None:
        self.times, self.test = times, test
        self.labels = replace(labels, weight=labels.weights() * times)
        self._hidden = None
        if labels.weight is None and times.dtype.kind == "i" and times.max() == 1:
            self._hidden = (rows := np.flatnonzero(times == 0)), labels.take(rows)

    def tally(self, codes: Integers, whole: Evidence) -> Evidence:
        """Taking the hidden rows from the whole is faster, and exact for whole counts."""
        if self._hidden is None:
            return self.labels.tally(codes, len(whole.weight))
        rows, labels = self._hidden
        return whole - labels.tally(codes.take(rows), len(whole.weight))


def splits_of(scheme: BoundScheme) -> list[Split]:
    """Those that see anything."""
    splits = (Split(scheme.labels, times, test) for times, test in scheme.shares())
    return [split for split in splits if split.labels.weights().any()]


class Choices:
    """A key as all rows choose it, which is ``key``, and as each split does."""

    def __init__(
        self,
        plan: EncoderPlan,
        key: Key,
        rows: TrainingRows,
        splits: list[Split],
        coded: Coder,
        entries_of: Callable[[Key, Coded], Entries],
    ) -> None:
        self._plan, self._given, self._splits = plan, key, splits
        self._frame, self._labels, self._coded = rows.frame, rows.labels, cache(coded)
        self._chosen = {m: self._choose(m) for m in key.members if m.reads_labels}
        self.key = self._key(0)
        self._level, self._overall, self._cells = self._held_out(entries_of)

    def _key(self, choice: int) -> Key:
        chosen = {given: own.members[choice] for given, own in self._chosen.items()}
        return self._given.with_members(lambda member: chosen.get(member, member))

    def _choose(self, member: Member) -> _Chosen:
        dictionary, codes = self._coded(Plain(member.column))
        order = pc.sort_indices(dictionary.values).to_numpy().astype(np.intp)
        values, rank = dictionary.values.take(order), np.empty_like(order)
        rank[order] = np.arange(len(order))
        codes, labels = rank.take(codes), self._labels
        whole = labels.tally(codes, len(values))
        sizes = labels.totals.sizes(replace(whole, rows=labels.count_rows(codes, len(values))))
        seen = [(split.tally(codes, whole), split.labels.totals) for split in self._splits]
        least = fewest_rows_shown(self._plan)
        views = [
            ValueEvidence(values, *own, sizes, least) for own in [(whole, labels.totals), *seen]
        ]
        return _Chosen(member.chosen(self._frame, views), views, codes)

    def code(self, choice: int = 0) -> Coded:
        """The level of every row by the choice of all rows or, from 1, by that of a split."""

        def coded(member: Member) -> tuple[Dictionary, Integers]:
            if not member.reads_labels:
                return self._coded(member)
            bins, by_value = self._chosen[member].bins(choice)
            return bins, by_value.take(self._chosen[member].codes)

        return self._given.code(self._frame, coded)

    @property
    def visible(self) -> VisibleCells:
        def see(block: slice) -> VisibleEvidence:
            own, everything = self._overall.block(block), self._overall.weight[:1]
            return VisibleEvidence(self._level.block(block), own, everything / own.weight)

        return VisibleCells(self._level.weight.shape, self._cells, see)

    def _held_out(
        self, entries_of: Callable[[Key, Coded], Entries]
    ) -> tuple[Evidence, Evidence, Integers]:
        """What each cell sees of its level and overall, and the cell of each row.

        There is a cell for each level of each split, after one for the rows that no split tests.
        """
        summarised = self._plan.summarised(self.key)
        as_one = LevelTally.of_all(self._labels, summarised)
        everything = as_one.tally()
        cells, size = np.zeros(len(self._labels), np.intp), 1
        seen, overall = [everything.map(np.zeros_like)], [everything]
        for choice, split in enumerate(self._splits, 1):
            levels, tested = self._seen(choice, split, entries_of)
            cells[split.test] = size + tested
            size += len(levels.weight)
            own = as_one.tally(split.times) if summarised else split.labels.overall
            seen.append(levels)
            overall.append(own.take(np.zeros(len(levels.weight), np.intp)))
        return Evidence.joined(seen), Evidence.joined(overall), cells

    def _seen(
        self, choice: int, split: Split, entries_of: Callable[[Key, Coded], Entries]
    ) -> tuple[Evidence, Integers]:
        """A split's evidence by level, and the level of each row that it tests."""
        plan, key = self._plan, self._given
        is_plain = len(key.members) == 1 and not hides_levels(plan)
        if not is_plain or plan.summarised(key) or plan.has_spread(key):
            entries = entries_of(self._key(choice), self.code(choice))
            return LevelTally(entries).tally(split.times), entries.codes[split.test]
        chosen = self._chosen[key.members[0]]  # its sums by value only need adding up
        bins, by_value = chosen.bins(choice)
        evidence = chosen.views[choice].evidence.added_up(by_value, len(bins))
        return evidence, by_value.take(chosen.codes.take(split.test))

    def tempered(self, estimated: Shrinkage, table: Table) -> Shrinkage:
        """Bins that were chosen for their differences overstate them, and so does their alpha.

        It is raised to the one that predicts held-out rows best. Bins of different sizes shrink
        by different shares, so an alpha that would break their trend is passed over.
        """
        if estimated.smoothing == NO_EFFECT or not isinstance(estimated.smoothing, float):
            return estimated
        level, visible, cells, labels = self._level, self._overall, self._cells, self._labels
        alphas = np.append(NO_EFFECT, estimated.smoothing * _FACTORS)
        tested, prior = labels.tally(cells, len(level.weight)), visible.total[0] / visible.weight
        surplus, found = (side.total[0] - side.weight * prior for side in (level, tested))
        loss = np.zeros(len(alphas))
        for at in blocks(len(surplus), 4096):
            effect = surplus[at] / (level.weight[at] + alphas.clip(estimated.smoothing)[:, None])
            loss += (effect * (tested.weight[at] * effect - 2 * found[at])).sum(axis=1)
        loss[~self._keeps_trend(alphas, table)] = np.inf
        return replace(estimated, smoothing=float(alphas[loss.argmin()]))

    def _keeps_trend(self, alphas: Floats, table: Table) -> np.ndarray:
        [given, *others] = self._given.members
        if others or not given.has_trend:
            return np.ones(len(alphas), bool)
        low, _ = self.key.members[0].bounds(table.levels.columns()[0])
        ordered = np.argsort(low)[: np.count_nonzero(~np.isnan(low))]
        bins = table.evidence.take(ordered)
        surplus = bins.total[0] - bins.weight * self._labels.totals.means[0]
        steps = np.diff(surplus / (bins.weight + alphas[:, None]))
        return np.asarray((steps * np.diff(ARRAYS.ratio(surplus, bins.weight)) >= 0).all(axis=1))
