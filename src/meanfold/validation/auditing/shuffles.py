"""Tests with shuffled labels, where the only thing left to find is a row's own label.

Each test is a yes-or-no question about one output and one label column in one shuffle, which an
honest encoding answers with yes at most half the time. Shuffles are independent, so the count of
yeses has a binomial tail, whatever the target's distribution and however few the rows or levels.

The three questions are:

- Does the output rise with the row's own label, where an in-sample value would?
- Does the output fall with the row's own label, where an in-sample value would?
- Among the rows of a level, does the output tell more of their labels than folds would?
"""

import math

import numpy as np
from scipy import sparse, stats

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.validation.auditing.probe import correlations, deviations, label_columns
from meanfold.validation.labelled_rows import LabelledRows

_N_QUESTIONS = 3

_TESTED_CLASSES = 2
"""A leak shows in every class, so the most frequent two are enough."""

_SPARE_SHUFFLES = 6
"""With this many shuffles beyond the fewest, a test is still significant after one "no"."""

_LEAST_SHARE = 0.25
"""The share of the in-sample correlation with the label that training values must reach.

Any share at all would not do: stratified folds lean by a rounding error of steady sign.
"""

_NEAR_BEST = 0.7
"""An output is made of a label column if it follows it this closely, relative to the best pair."""

_FOLDS_ALLOWED = 20
"""Out-of-fold values differ within a level too, and tend to leave-one-out as folds get many."""

_SPARE_FREEDOM = 3
"""Extra degrees of freedom, as a handful of rows can all fall into different folds by chance."""

_SMALLEST_LEVEL = 3
"""In a level of two rows, any two different values tell the labels apart."""

_ROUNDING_OF_SQUARES = 1e-24
"""A sum of squared deviations below this share of the sum of squares is rounding error."""


def tested_columns(data: LabelledRows) -> Floats:
    """The label columns that the tests ask about, each less its mean."""
    columns = label_columns(data, data, most_classes=_TESTED_CLASSES)
    for target, values in zip(data.labels.targets.each, data.labels.values, strict=True):
        if target.kind == "multiclass" and not isinstance(target.classes[0], str):
            # Some encoders average such classes as if they were amounts.
            columns.append(np.array(target.classes, float)[values][None])
    return deviations(np.concatenate(columns))


def count_tests(n_outputs: int, data: LabelledRows) -> int:
    """The number of tests that an audit runs on this many outputs."""
    return _N_QUESTIONS * n_outputs * len(tested_columns(data))


def shuffles_needed(n_tests: int, false_alarms: float) -> int:
    """How many shuffles let one of so many tests be significant. Each yes halves a p-value."""
    return math.ceil(math.log2(n_tests / false_alarms)) + _SPARE_SHUFFLES


class _Votes:
    """The answers to one question so far, by output and label column."""

    def __init__(self) -> None:
        self._n_yes: Integers | int = 0
        self._n_asked: Integers | int = 0

    def add(self, is_yes: Mask, is_asked: Mask | bool = True) -> None:
        self._n_yes = self._n_yes + is_yes.astype(int)
        self._n_asked = self._n_asked + np.asarray(is_asked, int)

    def p_values(self) -> Floats:
        """The chance of at least so many yeses from a fair coin."""
        return np.asarray(stats.binom.sf(self._n_yes - 1, self._n_asked, 0.5))


class SignTests:
    """The answers for one key, over the shuffles so far.

    ``levels`` holds the level of each row, and ``weight`` the weights that the encoder was given.
    """

    def __init__(self, levels: Integers, weight: Floats | None) -> None:
        self._within_levels = _WithinLevels(levels, weight)
        self._rises = _Votes()
        self._falls = _Votes()
        self._tells_apart = _Votes()
        self._in_sample_sum: Floats = np.zeros((1, 1))
        """The sum of the in-sample correlations, by output and label column."""

    def add(self, training: Floats, in_sample: Floats, labels: Floats) -> None:
        """Record one shuffle: the key's training and in-sample values, and the `tested_columns`."""
        training = deviations(training)
        of_training = correlations(training, labels)
        of_in_sample = correlations(deviations(in_sample), labels)
        self._in_sample_sum = self._in_sample_sum + of_in_sample
        # Out-of-fold values lean slightly away from the row's label, which must not count. So
        # the direction of a leak is taken from values that are known to contain the label.
        follows = of_training * np.sign(of_in_sample) > _LEAST_SHARE * np.abs(of_in_sample)
        # Where all levels happen to have the same mean, even a leak has nothing to show.
        could_show = of_in_sample != 0
        self._rises.add(follows & (of_in_sample > 0), could_show)
        self._falls.add(follows & (of_in_sample < 0), could_show)
        self._tells_apart.add(self._within_levels.tells_apart(training, labels))

    @property
    def own_label(self) -> float:
        """The smallest p-value of "values follow the row's label no more than by chance"."""
        # An output is judged only against the label column that it is made of. The output for one
        # class may lean either way against another class.
        strength = np.abs(self._in_sample_sum)
        is_made_of = strength >= _NEAR_BEST * strength.max()
        p_values = np.minimum(self._rises.p_values(), self._falls.p_values())
        return float(p_values[is_made_of].min())

    @property
    def within_level(self) -> float:
        """The smallest p-value of "within a level, values tell no more than folds would"."""
        return float(self._tells_apart.p_values().min())


class _WithinLevels:
    """Measures how much of the labels an output explains among the rows of each level.

    Folds cut a level into cells, and the rows of a cell share a value. Cutting n exchangeable
    labels into c cells explains (c - 1) / (n - 1) of their variance, on average. So n - 1 times the
    share that an honest output explains is at most about c - 1. Leave-one-out explains it all.
    """

    def __init__(self, levels: Integers, weight: Floats | None) -> None:
        self._rows = np.flatnonzero(np.bincount(levels)[levels] >= _SMALLEST_LEVEL)
        n_rows = len(self._rows)
        self._codes = np.unique(levels[self._rows], return_inverse=True)[1]
        self._sizes = np.bincount(self._codes)
        self._weight = np.ones(n_rows) if weight is None else weight[self._rows]
        # A product with this matrix sums the rows of each level.
        self._sum_by_level = sparse.csr_array(
            (np.ones(n_rows), (self._codes, np.arange(n_rows))), (len(self._sizes), n_rows)
        )
        # This is the expected number of folds that the rows of each level fall into.
        self._n_cells = _FOLDS_ALLOWED * (1 - (1 - 1 / _FOLDS_ALLOWED) ** self._sizes)

    def tells_apart(self, outputs: Floats, labels: Floats) -> Mask:
        """For each output and label column, whether it explains more than folds would."""
        answers = np.zeros((len(outputs), len(labels)), bool)
        if not len(self._rows):
            return answers
        unweighted = np.ones(len(self._rows))
        values, value_squares = self._deviations(outputs.T[self._rows], unweighted)
        residuals, label_squares = self._deviations(labels.T[self._rows], self._weight)
        for column in range(len(labels)):
            # The share that is explained is the squared correlation, by level and output.
            products = self._sum_by_level @ (values * residuals[:, column, None])
            bound = value_squares * label_squares[:, column, None]
            explained = np.divide(products**2, bound, out=np.zeros_like(bound), where=bound > 0)
            has_mixed_labels = label_squares[:, column] > 0
            allowed = (self._n_cells - 1) @ has_mixed_labels + _SPARE_FREEDOM
            answers[:, column] = (self._sizes - 1) @ explained > allowed
        return answers

    def _deviations(self, values: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Weighted deviations from the level's mean, and their sum of squares in each level.

        ``values`` and the deviations are by row and column.
        """
        weighted = values * weight[:, None]
        means = (self._sum_by_level @ weighted) / (self._sum_by_level @ weight)[:, None]
        from_mean = weighted - means[self._codes] * weight[:, None]
        squares = self._sum_by_level @ from_mean**2
        squares[squares <= _ROUNDING_OF_SQUARES * (self._sum_by_level @ weighted**2)] = 0
        return from_mean, squares
