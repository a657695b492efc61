"""Telling copied rows, as oversampling and the bootstrap make them, from rows that just repeat.

Rows with the same value in every column are *twins*, and form a *record*. Twins with the same
label are *identical*, and form a *set*. *Near twins* differ in one column.

Values stand here as *marks*: a random number for each distinct value, so that a sum of marks
stands for a combination of values.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.levels import Dictionary

_LEAST_ROWS = 0.01
"""The share of rows with a twin below which a model has little to memorise."""

_LEAST_EXCESS = 0.1
"""The share of identical rows that chance must leave unexplained."""

_LEAST_Z = 4.0
_MOST_CLASSES = 100
_FEWEST_SETS = 20
"""So many sets do not all have an even size by chance."""

_UNKNOWN_ODDS = 10.0
"""How many times more than any two rows the natural twins of a table may agree in label."""

_SELDOM = 0.01
"""The odds that two rows have the same label, below which equal labels point to copies."""

_MOST_UNEVEN = 0.55
"""The mean distance of a row's log set size from its class's. A bootstrap gives 0.42."""

_LARGEST_PLAIN_SET = 3.5
"""Copying usually leaves at least one class whose typical set is no larger."""


def marks_of(values: pa.Array, seed: int) -> Integers:
    dictionary, codes = Dictionary.of(values)
    return np.random.default_rng(seed).integers(2**63, size=len(dictionary)).take(codes)


def codes_of(marks: Integers) -> Integers:
    return Dictionary.of(pa.array(marks))[1]


def others_of(marks: Integers) -> Integers:
    """For each row, the number of other rows with its mark."""
    codes = codes_of(marks)
    return np.bincount(codes).take(codes) - 1


def classes_of(label: Integers) -> Integers:
    """A code for each row's label, or 0 for all if the labels are too many to be classes."""
    codes = codes_of(label)
    return codes if codes.max() < _MOST_CLASSES else np.zeros_like(codes)


def times_repeated(sets: Integers, classes: Integers) -> Integers:
    """By row, the number of which the size of every set in its class is a multiple."""
    sizes = others_of(sets) + 1
    divisors = np.zeros(classes.max() + 1, sizes.dtype)
    np.gcd.at(divisors, classes, sizes)
    n_sets = np.bincount(classes, 1 / sizes)
    return np.where(n_sets >= _FEWEST_SETS, divisors, 1).take(classes)


class Twins:
    """For each row, how many others are its twins, and how many of those are identical."""

    def __init__(self, columns: list[Integers], label: Integers, keys: list[Integers]) -> None:
        """All are marks. ``keys`` are those of the ``columns`` that are encoded."""
        self._keys = keys
        self._columns = [marks for marks in columns if (marks != marks[0]).any()]
        self._record, self._label = np.sum(columns, axis=0), label
        self._classes = classes_of(label)
        self._twins, self._identical = others_of(self._record), others_of(self._record + label)
        self._disagreeing = self._twins - self._identical
        agreeing = others_of(label).mean()
        self._odds = agreeing / max(len(label) - 1 - agreeing, 1e-9)
        """That any two rows have the same label."""

    @property
    def are_few(self) -> bool:
        return bool(np.mean(self._twins > 0) < _LEAST_ROWS)

    @property
    def labels_seldom_tie(self) -> bool:
        return bool(self._odds < _SELDOM)

    def are_merged(self) -> bool:
        """Whether identical rows were made one, with their number as its weight.

        Twins then always disagree, which new rows will not do.
        """
        return not self._identical.any() and self._odds * self._disagreeing.sum() > _LEAST_Z**2

    def are_multiples(self) -> bool:
        """Whether all rows of a class were repeated equally often."""
        if np.bincount(self._twins).max() > 0.9 * len(self._twins):
            return False  # as in a planned experiment, which has each record equally often
        return bool((times_repeated(self._record + self._label, self._classes) > 1).any())

    def are_drawn_again(self) -> bool:
        """Whether rows were drawn again at random, or some of them were loaded twice."""
        if self._has_oversampled_class():
            return True
        return self._have_sizes_of_copies() and self._are_too_many()

    def _has_oversampled_class(self) -> bool:
        """Whether a class has fewer sets than another, yet almost no single rows where that has.

        This shows oversampling even in a table whose rows repeat by nature too.
        """
        n_sets = np.bincount(self._classes, 1 / (self._identical + 1))
        single = np.bincount(self._classes, self._identical == 0) / n_sets
        unevenness, widest = self._mean_by_class(self._unevenness), n_sets.argmax()
        # Where nearly all other rows are single, a few sets without one are already too many.
        enough_sets = _FEWEST_SETS if single[widest] < 0.95 else _FEWEST_SETS / 4
        lacks_singles = (n_sets >= enough_sets) & (single < single[widest] / 4)
        is_even = unevenness <= max(_MOST_UNEVEN, unevenness[widest])
        return bool(single[widest] > 0.5 and (lacks_singles & is_even).any())

    def _have_sizes_of_copies(self) -> bool:
        """Copying treats all rows of a class alike, so their sets come out much the same in size.

        Sets of very unequal sizes are the data's own, such as the bookings of a party or the sales
        of a product, and new rows will join them.
        """
        if self._unevenness.mean() > _MOST_UNEVEN:
            return False
        if self._may_be_levels():
            return False
        # Drawing rows again makes nearly all pairs at first, and larger sets only as rows run out.
        repeated = self._identical > 0
        in_pairs = np.sum(self._identical == 1) / max(repeated.sum(), 1)
        return bool(in_pairs + self._mean_by_class(repeated).max() > 0.9)

    def _may_be_levels(self) -> bool:
        """Whether the records are just the large levels of a key, each with a label of its own."""
        typical_size = np.exp(self._mean_by_class(np.log1p(self._identical)).min())
        n_records = codes_of(self._record).max() + 1
        are_levels = any(codes_of(key).max() + 1 > 0.99 * n_records for key in self._keys)
        return bool(are_levels and typical_size > _LARGEST_PLAIN_SET)

    @cached_property
    def _unevenness(self) -> Floats:
        """By row, how far the log size of its set is from what is typical in its class."""
        log_size = np.log1p(self._identical)
        return np.asarray(np.abs(log_size - self._mean_by_class(log_size).take(self._classes)))

    def _mean_by_class(self, values: np.ndarray) -> Floats:
        return np.asarray(np.bincount(self._classes, values) / np.bincount(self._classes))

    def _are_too_many(self) -> bool:
        """Whether twins stand out from the near twins of every column, in two ways.

        Copying makes twins more common than the column's frequencies would, and also more alike in
        label. Columns that go together do only the first, and an interaction only the second.
        """
        if len(self._columns) < 2:
            return self._tie_within_levels()
        by_chance = []
        for column in self._columns:
            rest = self._record - column
            alike = others_of(rest)
            weight = 1 / np.maximum(alike, 1)  # or a few large records would decide
            near = alike - self._twins
            near_agreeing = others_of(rest + self._label) - self._identical
            near_disagreeing = near - near_agreeing
            differs = 1 - others_of(column) / (len(column) - 1)
            same_odds = weight @ (alike * (1 - differs)) / (weight @ (alike * differs))
            if not self._is_notable(self._twins - same_odds * near, weight):
                return False
            if near_disagreeing.any():
                odds = (weight @ near_agreeing) / (weight @ near_disagreeing)
                if not self._is_notable(self._identical - odds * self._disagreeing, weight):
                    return False
            by_chance.append(same_odds * near_disagreeing)
        # Copies never disagree. Twins that do, beyond chance, show that rows repeat by nature.
        weight = 1 / np.maximum(self._twins, 1)
        disagreeing = weight @ self._disagreeing
        natural = 1 - min(weight @ each for each in by_chance) / disagreeing if disagreeing else 0
        odds = self._odds * (1 + (_UNKNOWN_ODDS - 1) * max(natural, 0))
        return self._is_notable(self._identical - odds * self._disagreeing, weight)

    def _tie_within_levels(self) -> bool:
        """With one column, only labels tell: they differ within its levels, yet often tie."""
        if not self.labels_seldom_tie or self._disagreeing.sum() < self._identical.sum() / 10:
            return False
        excess = self._identical - _UNKNOWN_ODDS * self._odds * self._disagreeing
        return self._is_notable(excess, 1 / np.maximum(self._twins, 1))

    def _is_notable(self, excess: Floats | Integers, weight: Floats) -> bool:
        """``excess`` estimates, for each row, the identical ones that chance does not explain."""
        by_record = np.bincount(codes_of(self._record), weight * excess)
        least = _LEAST_EXCESS * (weight @ self._identical)
        return bool(by_record.sum() > max(least, _LEAST_Z * np.linalg.norm(by_record)))
