"""Training the keys whose output is a sum of effects: `Joint` and `Tokens`.

Their effects are fitted all together, so the evidence of a fold cannot be subtracted. Each model is
fitted to all rows, which settles its alphas, and then again to the visible rows of every split.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.errors import ParameterError
from meanfold.evidence.sums import Evidence
from meanfold.keys import EFFECT, Coded, Key, Path
from meanfold.keys.key import CodeMember
from meanfold.keys.tokens import Vocabulary
from meanfold.levels import Dictionary, Levels
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import TrainingRows
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage, Sigmoid, Smoothing, blend
from meanfold.smoothing.estimates import LevelTable
from meanfold.state.base import Table
from meanfold.state.shrinkage import settle_smoothing
from meanfold.targets.labels import Labels

Shares: TypeAlias = Iterable[tuple[Floats | Integers, Integers]]
"""For each split, how many times each row's weight counts in it, and the rows that it tests."""


class ScoreModel(Protocol):
    """What the trainer asks of a model that has been fitted to all rows."""

    def table(self, part: int) -> Table:
        """Return the levels of one of the key's parts, with their effects among the summaries."""

    def shrinkages(self, part: int) -> tuple[Shrinkage, ...]:
        """Return the smoothing of one of the key's parts, for each target column."""

    def out_of_split(self, shares: Shares) -> Floats:
        """Return the score of each row from a fit without its split, by target column and row."""


def fit_score_model(
    plan: EncoderPlan, key: Key, rows: TrainingRows, code_member: CodeMember
) -> ScoreModel:
    """Fit the model that suits a key to all rows."""
    first = key.parts[0]
    if isinstance(first, Vocabulary):
        return Ridge(plan, first, rows)
    coded = [part.code(rows.frame, code_member) for part in key.parts]
    return Backfit(plan, key, rows.labels, coded)


# Joint keys: additive crossed random effects, by backfitting

Smoothings: TypeAlias = tuple[Smoothing, ...]
"""The smoothing of one part, for each target."""

_ROUNDS_ESTIMATING = 6
"""The alphas are estimated anew in so many rounds, and then held so that the effects converge."""
_MOST_BACKFIT_ROUNDS = 30
_BACKFIT_TOLERANCE = 1e-4
"""Rounds end when they move the scores by less than this share of the target's spread."""


@dataclass
class _Part:
    """One member of a `Joint` key during one fit."""

    codes: Integers
    """The level of each row of the fit."""
    weights: Floats
    """The weight of each level."""
    effects: Floats
    """The effects so far, by target column and level."""

    def sums(self, by_row: Floats) -> Floats:
        """Add up numbers by target column and row to numbers by target column and level."""
        return np.array([np.bincount(self.codes, column, len(self.weights)) for column in by_row])

    def undone(self, sums: Floats) -> Floats:
        """Turn the sums of the residuals into what they would be without this part's effects."""
        return np.asarray(sums + self.effects * self.weights)


class _Backfitting:
    """One fit of the effects. The parts take turns to explain what the others leave over."""

    def __init__(
        self, plan: EncoderPlan, labels: Labels, columns: Floats, coded: Sequence[Coded]
    ) -> None:
        """``columns`` are the labels by target column, and ``coded`` has the rows of each part."""
        self._plan = plan
        self._labels = labels
        self.mean = labels.totals.means + plan.offsets
        self._residuals = np.array(columns, order="C")
        self._residuals -= self.mean[:, None]
        self.parts = []
        for levels, codes, _ in coded:
            weights = np.bincount(codes, labels.weight, len(levels)).astype(float)
            self.parts.append(_Part(codes, weights, np.zeros((plan.width, len(levels)))))

    def run(self, smoothings: list[Smoothings], estimated: Sequence[Path] = ()) -> None:
        """Update the effects until they settle, with the ``smoothings`` of each part.

        If ``estimated`` gives the paths of the parts, the first rounds settle ``smoothings`` too.
        """
        negligible = _BACKFIT_TOLERANCE**2 * self._weighted(self._residuals**2).sum(axis=1)
        coarse_first = np.argsort([len(part.weights) for part in self.parts], kind="stable")
        for round_number in range(_MOST_BACKFIT_ROUNDS):
            moved = np.zeros(self._plan.width)
            for number in coarse_first:
                part = self.parts[number]
                sums = part.sums(self._weighted(self._residuals))
                if estimated and round_number < _ROUNDS_ESTIMATING:
                    levels = partial(self._left_over, part, sums)
                    totals = self._labels.totals
                    smoothings[number] = settle_smoothing(
                        self._plan, estimated[number], totals, levels
                    )
                moved += self._update(part, sums, smoothings[number])
            if (moved <= negligible).all():
                break

    def _left_over(self, part: _Part, sums: Floats) -> LevelTable:
        """Return the evidence of a part's levels about what the other parts leave unexplained."""
        totals = part.undone(sums)
        squares = part.sums(self._weighted(self._residuals) * self._residuals)
        squares += part.effects * (sums + totals)
        rows = self._labels.count_rows(part.codes, len(part.weights))
        return LevelTable.of(Evidence(part.weights, totals, squares, rows))

    def _update(self, part: _Part, sums: Floats, smoothings: Smoothings) -> Floats:
        """Fit one part's effects anew. Return how far the scores moved, as a sum of squares."""
        by_column = zip(part.undone(sums), self._plan.targets.owners, strict=True)
        effects = np.array(
            [
                blend(total, part.weights, 0.0, smoothings[target], ARRAYS)
                for total, target in by_column
            ]
        )
        step = effects - part.effects
        part.effects = effects
        self._residuals -= step.take(part.codes, axis=1, mode="wrap")
        return np.asarray((step * step * part.weights).sum(axis=1))

    def _weighted(self, by_row: Floats) -> Floats:
        return by_row if self._labels.weight is None else by_row * self._labels.weight


class Backfit:
    """The `ScoreModel` of a `Joint` key."""

    def __init__(self, plan: EncoderPlan, key: Key, labels: Labels, coded: Sequence[Coded]) -> None:
        """``coded`` has the level of every row, for each part of the key."""
        self._plan = plan
        self._labels = labels
        self._paths = [part.path for part in key.parts]
        self._coded = [Coded(levels, codes.astype(np.intp)) for levels, codes, _ in coded]
        self._columns = labels.columns()
        self._smoothings: list[Smoothings] = [() for _ in coded]
        whole = _Backfitting(plan, labels, self._columns, self._coded)
        whole.run(self._smoothings, estimated=self._paths)
        self._mean = whole.mean
        self._effects = [part.effects for part in whole.parts]

    def table(self, part: int) -> Table:
        levels, codes, _ = self._coded[part]
        evidence = self._labels.tally(codes, len(levels)).map(lambda sums: sums.astype(float))
        rows = self._labels.count_rows(codes, len(levels))
        return Table(levels, replace(evidence, rows=rows, summaries={EFFECT: self._effects[part]}))

    def shrinkages(self, part: int) -> tuple[Shrinkage, ...]:
        by_target = self._smoothings[part]
        return tuple(Shrinkage(by_target[target]) for target in self._plan.targets.owners)

    def out_of_split(self, shares: Shares) -> Floats:
        unseen = self._plan.options.unseen
        scores = np.empty_like(self._columns)
        scores[:] = self._mean[:, None] if unseen is None else unseen
        for times, test in shares:
            train = np.flatnonzero(times)
            labels = self._labels.take(train)
            if (times[train] != 1).any():
                labels = replace(labels, weight=labels.weights() * times[train])
            if labels.weights().any():
                scores[:, test] = self._scores(self._refit(train, labels), test)
        return scores

    def _refit(self, rows: Integers, labels: Labels) -> _Backfitting:
        coded = [Coded(levels, codes[rows]) for levels, codes, _ in self._coded]
        fit = _Backfitting(self._plan, labels, self._columns[:, rows], coded)
        fit.run(self._smoothings)
        return fit

    def _scores(self, fit: _Backfitting, rows: Integers) -> Floats:
        """Scores start from the centre if any alpha is estimated, and else from the fit's mean."""
        plan = self._plan
        is_centred = [
            any(plan.given_smoothing(path, target) is None for path in self._paths)
            for target in plan.targets.owners
        ]
        scores = np.where(is_centred, self._mean, fit.mean)[:, None]
        weight_seen = np.zeros(len(rows))
        for part, coded in zip(fit.parts, self._coded, strict=True):
            codes = coded.codes[rows]
            scores = scores + part.effects.take(codes, axis=1)
            weight_seen += part.weights[codes]
        unseen = plan.options.unseen
        return scores if unseen is None else np.where(weight_seen > 0, scores, unseen)


# Tokens keys: an effect for each token, by ridge regression

_RIDGE_ALPHAS = (64.0, 16.0, 4.0, 1.0, 0.25)
"""The penalties that are tried, in observations, from the most cautious down."""
_HELD_OUT = 4
"""One row in so many judges the alphas."""
_MOST_RIDGE_ROUNDS = 40
_RIDGE_TOLERANCE = 0.01
"""The solver stops once its residual is this share of what it began with."""


class Ridge:
    """The `ScoreModel` of a `Tokens` key. Rows with the same text are fitted as one."""

    def __init__(self, plan: EncoderPlan, part: Vocabulary, rows: TrainingRows) -> None:
        self._plan = plan
        self._labels = rows.labels
        self._texts, self._codes = part.texts(rows.frame)
        part.require_few_effects(len(self._texts.tokens), plan.width)
        self._mean = rows.labels.totals.means + plan.offsets
        stated = _stated_penalties(plan, part)
        self._is_centred = [stated[target] is None for target in plan.targets.owners]
        draws = np.random.default_rng([rows.seed, 2]).integers(_HELD_OUT, size=len(self._codes))
        self._alphas = [
            self._best_alpha(span, held_out=draws == 0) if alpha is None else alpha
            for alpha, span in zip(stated, plan.targets.spans, strict=True)
        ]

    def table(self, part: int) -> Table:
        texts = self._texts
        by_text = self._tally(1)
        by_token = by_text.map(lambda sums: sums @ texts.words @ texts.parts)
        evidence = replace(by_token, summaries={EFFECT: self._effects(by_text).T})
        return Table(Levels([Dictionary(texts.tokens)]), evidence)

    def shrinkages(self, part: int) -> tuple[Shrinkage, ...]:
        return tuple(Shrinkage(self._alphas[target]) for target in self._plan.targets.owners)

    def out_of_split(self, shares: Shares) -> Floats:
        unseen = self._plan.options.unseen
        scores = np.empty((len(self._codes), self._plan.width))
        scores[:] = self._mean if unseen is None else unseen
        for times, test in shares:
            seen = self._tally(times)
            if seen.weight.any():
                scores[test] = self._scores(seen)[self._codes[test]]
        return scores.T

    def _scores(self, seen: Evidence) -> Floats:
        """Return the scores by text and target column, from the evidence that is seen by text.

        They start from the centre if alpha is estimated, and else from the mean of what is seen.
        """
        texts, unseen = self._texts, self._plan.options.unseen
        seen_mean = seen.total.sum(axis=1) / seen.weight.sum() + self._plan.offsets
        start = np.where(self._is_centred, self._mean, seen_mean)
        scores: Floats = start + texts.scores(self._effects(seen))
        if unseen is not None:
            weight_of_tokens = texts.scores(texts.by_token(seen.weight[:, None]))[:, 0]
            scores[weight_of_tokens == 0] = unseen
        return scores

    def _tally(self, times: Floats | Integers | Mask | int) -> Evidence:
        """Return the evidence of each text, where each row's weight counts so many times."""
        labels = replace(self._labels, weight=self._labels.weights() * times)
        return labels.tally(self._codes, self._texts.words.shape[0])

    def _best_alpha(self, span: slice, *, held_out: Mask) -> float:
        """Lower one target's alpha for as long as that helps the rows that are held out."""
        seen, judged = self._tally(~held_out), self._tally(held_out)
        if not seen.weight.any():
            return NO_EFFECT
        residuals = _residuals(judged, span, seen)
        best_alpha, best_gain = NO_EFFECT, 0.0
        for observations in _RIDGE_ALPHAS:
            alpha = observations * self._labels.totals.unit
            scores = self._texts.scores(self._solve(seen, span, alpha))
            gain = float(np.vdot(scores, 2 * residuals - scores * judged.weight[:, None]))
            if gain <= best_gain:
                break
            best_alpha, best_gain = alpha, gain
        return best_alpha

    def _effects(self, seen: Evidence) -> Floats:
        """Return the effects by token and target column."""
        by_target = zip(self._plan.targets.spans, self._alphas, strict=True)
        return np.hstack([self._solve(seen, span, alpha) for span, alpha in by_target])

    def _solve(self, seen: Evidence, span: slice, alpha: float) -> Floats:
        """Return one target's effects, by conjugate gradients from zero.

        The classes of a target are solved as one system, so that their effects sum to zero.
        """
        texts = self._texts
        weight = seen.weight[:, None]
        right_side = texts.by_token(_residuals(seen, span, seen))
        if alpha == NO_EFFECT or not right_side.any():
            return np.zeros_like(right_side)

        def multiply(flat: Floats) -> Floats:
            effects = flat.reshape(right_side.shape)
            return np.ravel(texts.by_token(texts.scores(effects) * weight) + alpha * effects)

        system = LinearOperator((right_side.size, right_side.size), multiply, dtype=float)
        flat, _ = cg(system, right_side.ravel(), rtol=_RIDGE_TOLERANCE, maxiter=_MOST_RIDGE_ROUNDS)
        return np.reshape(flat, right_side.shape)


def _stated_penalties(plan: EncoderPlan, part: Vocabulary) -> list[float | None]:
    """Return the penalty that ``smooth`` gives for each target, or None to estimate it."""
    penalties = []
    for target in range(len(plan.targets.each)):
        smoothing = plan.given_smoothing(part.path, target)
        if isinstance(smoothing, Sigmoid):
            raise ParameterError(
                "The Tokens key {key!r} takes `smooth` as a ridge penalty, which cannot be a "
                "Sigmoid.",
                "Give a number or 'auto'. A dict for `smooth` can name the other keys alone.",
                parameter="smooth",
                key=part.path[0],
            )
        penalties.append(smoothing)
    return penalties


def _residuals(by_text: Evidence, span: slice, seen: Evidence) -> Floats:
    """Sum the labels less the mean of what is ``seen``, by text and column of one target."""
    mean = seen.total[span].sum(axis=1) / seen.weight.sum()
    return np.asarray(by_text.total[span].T - by_text.weight[:, None] * mean)
