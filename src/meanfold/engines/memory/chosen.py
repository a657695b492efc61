"""Training a key with a member that is chosen from the labels, such as `OptimalBins`.

Bins that were cut with a row's label in view would leak it. So the member is chosen once from all
rows, for new rows, and once more in every split, for the rows that the split holds out. These
choices are numbered: 0 is that of all rows, and the splits count from 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.evidence.sums import Evidence
from meanfold.keys import Coded, Key, Member, Plain
from meanfold.keys.member import ValueEvidence
from meanfold.levels import Dictionary, blocks
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
)
from meanfold.schemes.tallies import LevelTally
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.state.base import Table
from meanfold.state.small_levels import fewest_rows_shown, hides_levels
from meanfold.targets.labels import Labels

_ALPHA_FACTORS = 1.2 ** np.arange(40, -60, -1)
"""The factors by which an estimated alpha may be multiplied, from the most cautious down."""
_CELLS_AT_A_TIME = 4096
"""Each cell is tried with every alpha, so blocks keep that product small."""

MemberCoder: TypeAlias = Callable[[Member], tuple[Dictionary, Integers]]
"""Returns a member's distinct values, and the position of each row's value among them."""
EntriesMaker: TypeAlias = Callable[[Key, Coded], Entries]


class Split:
    """The labels that the ``test`` rows may see. Each row's weight counts so many ``times``."""

    def __init__(self, labels: Labels, times: Floats | Integers, test: Integers) -> None:
        self.times = times
        self.test = test
        self.labels = replace(labels, weight=labels.weights() * times)
        self._hidden: tuple[Integers, Labels] | None = None
        if labels.weight is None and times.dtype.kind == "i" and times.max() == 1:
            hidden_rows = np.flatnonzero(times == 0)
            self._hidden = hidden_rows, labels.take(hidden_rows)

    def tally(self, codes: Integers, whole: Evidence) -> Evidence:
        """Return the visible part of each level's evidence, given the ``whole`` of it."""
        n_levels = len(whole.weight)
        if self._hidden is None:
            return self.labels.tally(codes, n_levels)
        # Taking the hidden rows from the whole is faster, and is exact for whole counts.
        rows, labels = self._hidden
        return whole - labels.tally(codes.take(rows), n_levels)


def splits_of(scheme: BoundScheme) -> list[Split]:
    """Return those splits of a scheme in which any label is visible."""
    splits = (Split(scheme.labels, times, test) for times, test in scheme.shares())
    return [split for split in splits if split.labels.weights().any()]


@dataclass(frozen=True)
class HeldOut:
    """What the held-out rows see.

    There is a cell for each level of each split. Cell 0 is for the rows that no split tests.
    """

    level: Evidence
    """What each cell sees of its level."""
    overall: Evidence
    """What each cell sees of all levels together."""
    cells: Integers
    """The cell of each row."""

    def visible(self) -> VisibleCells:
        all_weight = self.overall.weight[:1]

        def see(block: slice) -> VisibleEvidence:
            overall = self.overall.block(block)
            return VisibleEvidence(self.level.block(block), overall, all_weight / overall.weight)

        return VisibleCells(self.level.weight.shape, self.cells, see)

    def losses(self, labels: Labels, alphas: Floats) -> Floats:
        """Return, for each alpha, the squared error of the held-out rows less that of the prior."""
        level = self.level
        tested = labels.tally(self.cells, len(level.weight))
        prior = self.overall.total[0] / self.overall.weight
        seen_surplus = level.total[0] - level.weight * prior
        tested_surplus = tested.total[0] - tested.weight * prior
        losses = np.zeros(len(alphas))
        for at in blocks(len(prior), _CELLS_AT_A_TIME):
            effect = seen_surplus[at] / (level.weight[at] + alphas[:, None])
            losses += (effect * (tested.weight[at] * effect - 2 * tested_surplus[at])).sum(axis=1)
        return losses


class _ChosenMember(NamedTuple):
    """One member in all its choices."""

    by_choice: list[Member]
    views: list[ValueEvidence]
    """What each choice saw of the column's distinct values."""
    codes: Integers
    """The position of each row among those values."""

    def bins(self, choice: int) -> tuple[Dictionary, Integers]:
        """Return the levels of one choice, and the level of each distinct value."""
        return Dictionary.of(self.by_choice[choice].derive(self.views[choice].values))


class Choices:
    """A key as all rows choose it, and as each split does."""

    def __init__(
        self,
        plan: EncoderPlan,
        asked: Key,
        rows: TrainingRows,
        splits: list[Split],
        code_member: MemberCoder,
    ) -> None:
        self._plan = plan
        self._asked = asked
        self._frame = rows.frame
        self._labels = rows.labels
        self._splits = splits
        self._code_member = cache(code_member)
        self._chosen = {
            member: self._choose(member) for member in asked.members if member.reads_labels
        }

    def _choose(self, member: Member) -> _ChosenMember:
        dictionary, codes = self._code_member(Plain(member.column))
        order = pc.sort_indices(dictionary.values).to_numpy().astype(np.intp)
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        values, codes = dictionary.values.take(order), rank.take(codes)

        labels = self._labels
        whole = labels.tally(codes, len(values))
        sizes = labels.totals.sizes(replace(whole, rows=labels.count_rows(codes, len(values))))
        fewest = fewest_rows_shown(self._plan)
        views = [ValueEvidence(values, whole, labels.totals, sizes, fewest)]
        for split in self._splits:
            visible = split.tally(codes, whole)
            views.append(ValueEvidence(values, visible, split.labels.totals, sizes, fewest))
        return _ChosenMember(member.chosen(self._frame, views), views, codes)

    @property
    def key(self) -> Key:
        """The key as all rows chose it."""
        return self._key(0)

    def _key(self, choice: int) -> Key:
        members = {asked: chosen.by_choice[choice] for asked, chosen in self._chosen.items()}
        return self._asked.with_members(lambda member: members.get(member, member))

    def code(self, choice: int = 0) -> Coded:
        """Return the level of every row under one choice."""

        def code_member(member: Member) -> tuple[Dictionary, Integers]:
            if not member.reads_labels:
                return self._code_member(member)
            chosen = self._chosen[member]
            bins, bin_of_value = chosen.bins(choice)
            return bins, bin_of_value.take(chosen.codes)

        return self._asked.code(self._frame, code_member)

    def held_out(self, entries_of: EntriesMaker) -> HeldOut:
        """Gather what the rows that each split holds out see of that split's levels."""
        summarised = self._plan.summarised(self._asked)
        as_one_level = LevelTally.of_all(self._labels, summarised)
        everything = as_one_level.tally()
        level_parts = [everything.map(np.zeros_like)]
        overall_parts = [everything]
        cells = np.zeros(len(self._labels), np.intp)
        n_cells = 1
        for choice, split in enumerate(self._splits, 1):
            levels, tested_codes = self._seen_in_split(choice, split, entries_of)
            overall = as_one_level.tally(split.times) if summarised else split.labels.overall
            n_levels = len(levels.weight)
            level_parts.append(levels)
            overall_parts.append(overall.take(np.zeros(n_levels, np.intp)))
            cells[split.test] = n_cells + tested_codes
            n_cells += n_levels
        return HeldOut(Evidence.joined(level_parts), Evidence.joined(overall_parts), cells)

    def _seen_in_split(
        self, choice: int, split: Split, entries_of: EntriesMaker
    ) -> tuple[Evidence, Integers]:
        """Return a split's evidence by level, and the level of each row that it tests."""
        plan, key = self._plan, self._asked
        needs_rows = hides_levels(plan) or plan.summarised(key) or plan.has_spread(key)
        if needs_rows or len(key.members) > 1:
            entries = entries_of(self._key(choice), self.code(choice))
            return LevelTally(entries).tally(split.times), entries.codes[split.test]
        # The sums by distinct value are at hand, and only need adding up by bin.
        chosen = self._chosen[key.members[0]]
        bins, bin_of_value = chosen.bins(choice)
        evidence = chosen.views[choice].evidence.added_up(bin_of_value, len(bins))
        return evidence, bin_of_value.take(chosen.codes.take(split.test))

    def tempered(self, estimated: Shrinkage, table: Table, held_out: HeldOut) -> Shrinkage:
        """Raise an estimated alpha to the one that predicts the held-out rows best.

        Bins that were chosen for their differences overstate them, so the estimate is too low.
        Bins of different sizes shrink by different shares, so an alpha that would break their
        trend is passed over. A smaller alpha is taken only for that reason: it is judged as if it
        were the estimate, and so never wins on its loss.
        """
        alpha = estimated.smoothing
        if alpha == NO_EFFECT or not isinstance(alpha, float):
            return estimated
        alphas = np.append(NO_EFFECT, alpha * _ALPHA_FACTORS)
        losses = held_out.losses(self._labels, alphas.clip(alpha))
        losses[~self._keeps_trend(alphas, table)] = np.inf
        return replace(estimated, smoothing=float(alphas[losses.argmin()]))

    def _keeps_trend(self, alphas: Floats, table: Table) -> Mask:
        """Tell under which alphas each step from bin to bin has the direction of the raw rates."""
        members = self._asked.members
        if len(members) > 1 or not members[0].has_trend:
            return np.ones(len(alphas), bool)
        low, _ = self.key.members[0].bounds(table.levels.columns()[0])
        # The levels that are no interval have no lower bound, and sort last.
        in_order = np.argsort(low)[: np.count_nonzero(~np.isnan(low))]
        bins = table.evidence.take(in_order)
        surplus = bins.total[0] - bins.weight * self._labels.totals.means[0]
        raw_steps = np.diff(ARRAYS.ratio(surplus, bins.weight))
        smoothed_steps = np.diff(surplus / (bins.weight + alphas[:, None]))
        return np.asarray((smoothed_steps * raw_steps >= 0).all(axis=1))
