"""`Joint` keys: additive crossed random effects, by backfitting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys import EFFECT, Coded, Key
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.blend import Shrinkage, Smoothing, blend
from meanfold.smoothing.estimates import LevelTable
from meanfold.state.base import Table
from meanfold.state.shrinkage import settle_smoothing
from meanfold.targets.labels import Labels

_ROUNDS_ESTIMATING = 6
_MOST_ROUNDS = 30
_TOLERANCE = 1e-4
"""Rounds end when they move the scores by less than this share of the target's spread."""


@dataclass(frozen=True)
class _Model:
    mean: Floats
    effects: Sequence[Floats]
    """For each part, by target column and level."""
    weights: Sequence[Floats]


class Backfit:
    """The fit to all rows, which settles the alphas, and refits to parts of them."""

    def __init__(
        self, plan: EncoderPlan, key: Key, labels: Labels, members: Sequence[Coded]
    ) -> None:
        self.plan, self.labels = plan, labels
        self.paths = [part.path for part in key.parts]
        self.levels = [member.levels for member in members]
        self.codes = [member.codes.astype(np.intp) for member in members]
        self.columns = labels.columns()
        self.smoothings: list[tuple[Smoothing, ...]] = [() for _ in members]
        self.model = self._fit(slice(None), labels, estimating=True)

    def table(self, part: int) -> Table:
        levels, codes = self.levels[part], self.codes[part]
        evidence = self.labels.tally(codes, len(levels)).map(lambda sums: sums.astype(float))
        rows, effects = self.labels.count_rows(codes, len(levels)), self.model.effects[part]
        return Table(levels, replace(evidence, rows=rows, summaries={EFFECT: effects}))

    def shrinkages(self, part: int) -> tuple[Shrinkage, ...]:
        return tuple(Shrinkage(self.smoothings[part][owner]) for owner in self.plan.targets.owners)

    def out_of_split(self, shares: Iterable[tuple[Floats | Integers, Integers]]) -> Floats:
        unseen = self.plan.options.unseen
        scores = np.empty_like(self.columns)
        scores[:] = self.model.mean[:, None] if unseen is None else unseen
        centred = [
            any(self.plan.given_smoothing(path, owner) is None for path in self.paths)
            for owner in self.plan.targets.owners
        ]
        for times, test in shares:
            train = np.flatnonzero(times)
            labels = self.labels.take(train)
            if (times[train] != 1).any():
                labels = replace(labels, weight=labels.weights() * times[train])
            if labels.weights().any():
                model = self._fit(train, labels)
                own = np.where(centred, self.model.mean, model.mean)[:, None]
                weight = np.zeros(len(test))
                for part, codes in enumerate(self.codes):
                    own = own + model.effects[part].take(codes[test], axis=1)
                    weight += model.weights[part][codes[test]]
                scores[:, test] = own if unseen is None else np.where(weight > 0, own, unseen)
        return scores

    def _fit(self, rows: Integers | slice, labels: Labels, *, estimating: bool = False) -> _Model:
        codes = [member[rows] for member in self.codes]
        weight = labels.weight
        residual = np.array(self.columns[:, rows], order="C")
        mean = labels.totals.means + self.plan.offsets
        residual -= mean[:, None]
        settled = _TOLERANCE**2 * (residual**2 * (1 if weight is None else weight)).sum(axis=1)
        sizes = [len(levels) for levels in self.levels]
        weights = [
            np.bincount(c, weight, n).astype(float) for c, n in zip(codes, sizes, strict=True)
        ]
        effects = [np.zeros((len(residual), size)) for size in sizes]
        for round_number in range(_MOST_ROUNDS):
            moved = np.zeros(len(residual))
            adjusting = estimating and round_number < _ROUNDS_ESTIMATING
            for member in np.argsort(sizes, kind="stable"):  # coarse keys first
                own, old, level_weight = codes[member], effects[member], weights[member]
                weighted = residual if weight is None else residual * weight
                sums = np.array([np.bincount(own, column, sizes[member]) for column in weighted])
                total = sums + old * level_weight  # of the residuals without this member's effects
                if adjusting:
                    products = weighted * residual
                    squares = np.array(
                        [np.bincount(own, column, sizes[member]) for column in products]
                    )
                    squares += old * (sums + total)
                    counted = labels.count_rows(own, sizes[member])
                    leftover = partial(
                        LevelTable.of, Evidence(level_weight, total, squares, counted)
                    )
                    self.smoothings[member] = settle_smoothing(
                        self.plan, self.paths[member], labels.totals, leftover
                    )
                new = np.array(
                    [
                        blend(amount, level_weight, 0.0, self._smoothing(member, column), ARRAYS)
                        for column, amount in enumerate(total)
                    ]
                )
                step = new - old
                residual -= step.take(own, axis=1, mode="wrap")
                moved += (step * step * level_weight).sum(axis=1)
                effects[member] = new
            if (moved <= settled).all():
                break
        return _Model(mean, effects, weights)

    def _smoothing(self, member: int, column: int) -> Smoothing:
        return self.smoothings[member][self.plan.targets.owners[column]]
