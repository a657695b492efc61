"""Tests with shuffled labels, where the only thing left to find is a row's own label.

Each test is a yes-or-no question about one output in one shuffle, which an honest encoding
answers with yes at most half the time. Shuffles are independent, so the count of yeses has a
binomial tail, whatever the target's distribution and however few the rows or levels.
"""

import math

import numpy as np
from scipy import sparse, stats

from meanfold.data.arithmetic import Floats, Integers
from meanfold.validation.auditing.probe import label_columns
from meanfold.validation.encoded_rows import centred, leaning
from meanfold.validation.labelled_rows import LabelledRows

FOLDS_ALLOWED = 20
"""Out-of-fold values differ within a level too, and tend to leave-one-out as folds get many."""
_MARGIN = 3
"""Degrees of freedom. A handful of rows can all fall into different folds by chance."""
_QUESTIONS = 3
_LEAST_SHARE = 0.25
"""Of the in-sample correlation. Stratified folds lean by a rounding error of steady sign."""
_NEAR_BEST = 0.7


def tested_columns(data: LabelledRows) -> Floats:
    """The label columns that the tests use, by column and row."""
    columns = label_columns(data, data, most_classes=2)
    for target, values in zip(data.labels.targets.each, data.labels.values, strict=True):
        if target.kind == "multiclass" and not isinstance(target.classes[0], str):
            # Some encoders average such classes as if they were amounts.
            columns.append(np.array(target.classes, float)[values][None])
    return centred(np.concatenate(columns))


def count_tests(n_outputs: int, data: LabelledRows) -> int:
    return _QUESTIONS * n_outputs * len(tested_columns(data))


def shuffles_needed(n_tests: int, level: float) -> int:
    """Enough that a test can still be significant after one "no"."""
    return math.ceil(math.log2(n_tests / level)) + 6


class SignTests:
    """The answers for one key, over the shuffles so far."""

    def __init__(self, levels: Integers, weight: Floats | None) -> None:
        """``weight`` is what the encoder was told."""
        self._yes: Integers = np.zeros((_QUESTIONS, 1, 1), int)
        self._asked = self._yes
        self._known: Floats = np.zeros((1, 1))
        self._rows = np.flatnonzero(np.bincount(levels)[levels] >= 3)
        self._codes = np.unique(levels[self._rows], return_inverse=True)[1]
        self._sizes = np.bincount(self._codes)
        self._weight = np.ones(len(self._rows)) if weight is None else weight[self._rows]
        entries = np.ones(len(self._rows)), (self._codes, np.arange(len(self._rows)))
        self._by_level = sparse.csr_array(entries, (len(self._sizes), len(self._rows)))
        # Cutting n exchangeable labels into c cells explains (c - 1) / (n - 1) of their variance.
        self._cells = FOLDS_ALLOWED * (1 - (1 - 1 / FOLDS_ALLOWED) ** self._sizes)

    def add(self, training: Floats, in_sample: Floats, labels: Floats) -> None:
        """Record one shuffle. All three are by column and row, and ``labels`` is centred."""
        training = centred(training)
        # Out-of-fold values lean slightly away from the row's label, which must not count. So
        # the direction of a leak is taken from values that are known to contain the label.
        own, known = leaning(training, labels), leaning(centred(in_sample), labels)
        follows = own * np.sign(known) > _LEAST_SHARE * np.abs(known)
        answers = [follows & (known > 0), follows & (known < 0)]
        self._known = self._known + known
        self._yes = self._yes + np.array([*answers, self._tells_apart(training, labels)])
        # Where all levels happen to have the same mean, even a leak has nothing to show.
        self._asked = self._asked + np.array([known != 0, known != 0, np.ones_like(known, bool)])

    @property
    def own_label(self) -> float:
        """The smallest p-value of "values follow the row's label no more than by chance"."""
        # Only where an output is made of that label column. The output for one class may lean
        # either way against another class.
        strength = np.abs(self._known)
        return float(self._tails()[:2, strength >= _NEAR_BEST * strength.max()].min())

    @property
    def within_level(self) -> float:
        """The smallest p-value of "within a level, values tell no more than folds would"."""
        return float(self._tails()[2].min())

    def _tails(self) -> Floats:
        return np.asarray(stats.binom.sf(self._yes - 1, self._asked, 0.5))

    def _tells_apart(self, training: Floats, labels: Floats) -> np.ndarray:
        answers = np.zeros((len(training), len(labels)), bool)
        if not len(self._rows):
            return answers
        values, spread = self._within(training.T[self._rows], np.ones(len(self._rows)))
        residuals, variation = self._within(labels.T[self._rows], self._weight)
        for column in range(len(labels)):
            varies = variation[:, column] > 0
            product = self._by_level @ (values * residuals[:, column, None])
            both = spread * variation[:, column, None]
            explained = np.divide(product**2, both, out=np.zeros_like(both), where=both > 0)
            allowed = (self._cells - 1) @ varies + _MARGIN
            answers[:, column] = (self._sizes - 1) @ explained > allowed
        return answers

    def _within(self, values: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Weighted deviations from the level's mean, and their sum of squares by level."""
        weighted = values * weight[:, None]
        means = (self._by_level @ weighted) / (self._by_level @ weight)[:, None]
        deviations = weighted - means[self._codes] * weight[:, None]
        squares = self._by_level @ deviations**2
        squares[squares <= 1e-24 * (self._by_level @ weighted**2)] = 0  # only rounding error
        return deviations, squares
