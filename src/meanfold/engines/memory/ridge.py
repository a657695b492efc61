"""`Tokens` keys: an effect for each token, by ridge regression."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.errors import ParameterError
from meanfold.evidence.sums import Evidence
from meanfold.keys import EFFECT
from meanfold.keys.tokens import Vocabulary
from meanfold.levels import Dictionary, Levels
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.scheme import TrainingRows
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage, Sigmoid
from meanfold.state.base import Table

_ALPHAS = (64.0, 16.0, 4.0, 1.0, 0.25)
_HELD_OUT = 4
"""One row in so many judges the alphas."""
_MOST_ROUNDS = 40
_TOLERANCE = 0.01


class Ridge:
    """The fit to all rows, which settles the alphas, and refits to parts of them."""

    def __init__(self, plan: EncoderPlan, part: Vocabulary, rows: TrainingRows) -> None:
        self.plan, self.labels = plan, rows.labels
        self.texts, self.codes = part.texts(rows.frame)
        part.require_few_effects(len(self.texts.tokens), plan.width)
        self.mean = self.labels.totals.means + plan.offsets
        held_out = np.random.default_rng([rows.seed, 2]).integers(_HELD_OUT, size=len(self.codes))
        given = [plan.given_smoothing(part.path, owner) for owner in range(len(plan.targets.each))]
        if any(isinstance(smoothing, Sigmoid) for smoothing in given):
            raise ParameterError(
                "The Tokens key {key!r} takes `smooth` as a ridge penalty, which cannot be a "
                "Sigmoid.",
                "Give a number or 'auto'. A dict for `smooth` can name the other keys alone.",
                parameter="smooth",
                key=part.path[0],
            )
        self.is_centred = [not isinstance(given[owner], float) for owner in plan.targets.owners]
        self.alphas = [
            alpha if isinstance(alpha, float) else self._best_alpha(span, held_out == 0)
            for alpha, span in zip(given, plan.targets.spans, strict=True)
        ]

    def table(self, part: int) -> Table:
        by_text, texts = self._tally(1), self.texts
        evidence = by_text.map(lambda sums: sums @ texts.words @ texts.parts)
        evidence = replace(evidence, summaries={EFFECT: self._effects(by_text).T})
        return Table(Levels([Dictionary(texts.tokens)]), evidence)

    def shrinkages(self, part: int) -> tuple[Shrinkage, ...]:
        return tuple(Shrinkage(self.alphas[owner]) for owner in self.plan.targets.owners)

    def out_of_split(self, shares: Iterable[tuple[Floats | Integers, Integers]]) -> Floats:
        unseen, texts = self.plan.options.unseen, self.texts
        scores = np.empty((len(self.codes), len(self.mean)))
        scores[:] = self.mean if unseen is None else unseen
        for times, test in shares:
            if (seen := self._tally(times)).weight.any():
                own = self._start(seen) + texts.scores(self._effects(seen))
                if unseen is not None:
                    own[texts.scores(texts.by_token(seen.weight[:, None]))[:, 0] == 0] = unseen
                scores[test] = own[self.codes[test]]
        return scores.T

    def _start(self, seen: Evidence) -> Floats:
        """The centre if alphas are estimated, and else the mean of the visible rows."""
        own = seen.total.sum(axis=1) / seen.weight.sum() + self.plan.offsets
        return np.where(self.is_centred, self.mean, own)

    def _tally(self, times: Floats | Integers | Mask | int) -> Evidence:
        """By text, where each row's weight counts so many times."""
        labels = replace(self.labels, weight=self.labels.weights() * times)
        return labels.tally(self.codes, self.texts.words.shape[0])

    def _best_alpha(self, span: slice, held_out: Mask) -> float:
        """Alpha falls for as long as that helps the rows that were held out."""
        seen, judged = self._tally(~held_out), self._tally(held_out)
        best, most = NO_EFFECT, 0.0
        if not seen.weight.any():
            return best
        residual = _residual(judged, span, seen)
        for alpha in np.multiply(_ALPHAS, self.labels.totals.unit).tolist():
            scores = self.texts.scores(self._solve(seen, span, alpha))
            gain = np.vdot(scores, 2 * residual - scores * judged.weight[:, None])
            if gain <= most:
                break
            best, most = alpha, float(gain)
        return best

    def _effects(self, seen: Evidence) -> Floats:
        """By token and target column."""
        pairs = zip(self.plan.targets.spans, self.alphas, strict=True)
        return np.hstack([self._solve(seen, span, alpha) for span, alpha in pairs])

    def _solve(self, seen: Evidence, span: slice, alpha: float) -> Floats:
        """Conjugate gradients from zero. Classes are one system, so their effects sum to zero."""
        texts, weight = self.texts, seen.weight[:, None]
        wanted = texts.by_token(_residual(seen, span, seen))
        if alpha == NO_EFFECT or not wanted.any():
            return np.zeros_like(wanted)

        def times(flat: Floats) -> Floats:
            effects = flat.reshape(wanted.shape)
            return np.ravel(texts.by_token(texts.scores(effects) * weight) + alpha * effects)

        system = LinearOperator((wanted.size, wanted.size), times, dtype=float)
        effects, _ = cg(system, wanted.ravel(), rtol=_TOLERANCE, maxiter=_MOST_ROUNDS)
        return np.reshape(effects, wanted.shape)


def _residual(by_text: Evidence, span: slice, seen: Evidence) -> Floats:
    """By text and target column, the sum of the labels less the mean of what is ``seen``."""
    mean = seen.total[span].sum(axis=1) / seen.weight.sum()
    return np.asarray(by_text.total[span].T - by_text.weight[:, None] * mean)
