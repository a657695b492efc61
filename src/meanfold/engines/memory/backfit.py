"""`Joint` keys: additive crossed random effects, by backfitting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.plan.outputs import Plan
from meanfold.smoothing.blend import Smoothing, blend
from meanfold.smoothing.pooling import LevelTable
from meanfold.state.fitted import Effects
from meanfold.state.shrinkage import settle_smoothing
from meanfold.targets.labels import Labels

_ROUNDS_ESTIMATING = 6
_MOST_ROUNDS = 30
_TOLERANCE = 1e-4
"""Rounds end when they move the scores by less than this share of the target's spread."""


@dataclass(frozen=True)
class Model:
    """A score is the mean plus one effect for each member."""

    mean: Floats
    effects: Sequence[Floats]
    weights: Sequence[Floats]

    def score(self, codes: Sequence[Integers], unseen: float | None) -> Floats:
        """By target column and row. A code past the last level is an unseen one."""
        scores = np.repeat(self.mean[:, None], len(codes[0]), axis=1)
        for effects, member in zip(self.effects, codes, strict=True):
            scores += effects.take(member, axis=1, mode="clip") * (member < effects.shape[1])
        if unseen is not None:
            pairs = zip(self.weights, codes, strict=True)
            known = [(w.take(member, mode="clip") > 0) & (member < len(w)) for w, member in pairs]
            scores[:, ~np.any(known, axis=0)] = unseen
        return scores


class Backfit:
    """The fit to all rows, which settles the alphas, and refits to parts of them."""

    def __init__(
        self, plan: Plan, key: Key, labels: Labels, members: Sequence[tuple[Levels, Integers]]
    ) -> None:
        self.plan, self.labels = plan, labels
        self.paths = [[key.name, part.name] for part in key.parts]
        self.levels = [levels for levels, _ in members]
        self.codes = [codes.astype(np.intp) for _, codes in members]
        self.columns = labels.columns()
        self.smoothings: list[tuple[Smoothing, ...]] = [() for _ in members]
        self.model = self._fit(slice(None), labels, estimating=True)

    def effects(self) -> tuple[Effects, ...]:
        parts = (self.levels, self.model.weights, self.model.effects, self.smoothings)
        return tuple(Effects(*each) for each in zip(*parts, strict=True))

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
                model = replace(model, mean=np.where(centred, self.model.mean, model.mean))
                scores[:, test] = model.score([c[test] for c in self.codes], unseen)
        return scores

    def _fit(self, rows: Integers | slice, labels: Labels, *, estimating: bool = False) -> Model:
        codes = [member[rows] for member in self.codes]
        weight = labels.weight
        residual = np.array(self.columns[:, rows], order="C")
        mean = labels.totals.means + self.plan.targets.offsets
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
                sums = np.array([np.bincount(own, each, sizes[member]) for each in weighted])
                total = sums + old * level_weight  # of the residuals without this member's effects
                if adjusting:
                    products = weighted * residual
                    squares = np.array([np.bincount(own, each, sizes[member]) for each in products])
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
                        blend(each, level_weight, 0.0, self._smoothing(member, column), ARRAYS)
                        for column, each in enumerate(total)
                    ]
                )
                step = new - old
                residual -= step.take(own, axis=1, mode="wrap")
                moved += (step * step * level_weight).sum(axis=1)
                effects[member] = new
            if (moved <= settled).all():
                break
        return Model(mean, effects, weights)

    def _smoothing(self, member: int, column: int) -> Smoothing:
        return self.smoothings[member][self.plan.targets.owners[column]]
