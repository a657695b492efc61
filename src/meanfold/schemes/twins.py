"""Telling copied rows, as oversampling and the bootstrap make them, from rows that just repeat.

Rows with the same value in every column are *twins*, and form a *record*. Twins with the same
label are *identical*, and form a *set*. *Near twins* differ in one column.

Values stand here as *marks*: a random number for each distinct value, so that a sum of marks
stands for a combination of values.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, dot
from meanfold.levels import Dictionary
from meanfold.levels.hashing import scrambled

_LEAST_ROWS = 0.01
"""The share of rows with a twin below which a model has little to memorise."""

_LEAST_EXCESS = 0.1
"""The share of identical rows that chance must leave unexplained."""

_LEAST_Z = 4.0
"""The standard errors by which an excess must lie above 0."""

_MOST_CLASSES = 100
"""Labels with so many distinct values are treated as amounts, which form a single class."""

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

_NEARLY_ALL = 0.9
"""The share of rows that counts as nearly all, which leaves room for a few natural repeats."""

_HARDLY_ANY_REPEATS = 0.95
"""In a class with this share of single rows among its sets, rows hardly ever repeat by nature."""

_AS_MANY_LEVELS = 0.99
"""A key with this many levels for each record tells the records apart by itself."""


def marks_of(values: pa.Array, seed: int) -> Integers:
    """The mark of each value. Columns whose marks are added up need different seeds."""
    dictionary, codes = Dictionary.of(values)
    return np.random.default_rng(seed).integers(2**63, size=len(dictionary)).take(codes)


def marks_of_codes(codes: Integers, seed: int) -> Integers:
    """Marks for some rows of a coded column, at no cost for the values that those rows lack."""
    words = codes.astype(np.uint64) + np.uint64((seed + 1) << 32)
    return scrambled(scrambled(words)).view(np.int64)


def codes_of(marks: Integers) -> Integers:
    """Number the distinct marks from 0, and return the number of each row."""
    return Dictionary.of(pa.array(marks))[1]


def _n_others(marks: Integers) -> Integers:
    """For each row, the number of other rows with its mark."""
    return _n_sharing(codes_of(marks))


def _n_sharing(codes: Integers) -> Integers:
    """For each row, the number of other rows with its code."""
    return np.bincount(codes).take(codes) - 1


def classes_of(labels: pa.Array) -> Integers:
    """A code for each row's label, or 0 for all if the labels are too many to be classes."""
    return _as_classes(Dictionary.of(labels)[1])


def _as_classes(labels: Integers) -> Integers:
    labels = labels.astype(np.intp)  # Otherwise each bincount would convert them.
    return labels if labels.max() < _MOST_CLASSES else np.zeros_like(labels)


def times_repeated(sets: Integers, classes: Integers) -> Integers:
    """For each row, the greatest common divisor of the sizes of the sets in its class.

    It is 1 for a class with so few sets that they could share a divisor by chance.
    """
    return _common_divisors(_n_others(sets) + 1, classes).take(classes)


def _common_divisors(sizes: Integers, classes: Integers) -> Integers:
    """That divisor for each class, given the size of each row's set."""
    divisors = np.zeros(classes.max() + 1, sizes.dtype)
    np.gcd.at(divisors, classes, sizes)
    n_sets = np.bincount(classes, 1 / sizes)
    return np.where(n_sets >= _FEWEST_SETS, divisors, 1)


class Twins:
    """For each row, how many others are its twins, and how many of those are identical."""

    def __init__(self, columns: list[Integers], label: Integers, keys: list[Integers]) -> None:
        """All arguments are marks. ``keys`` are those of the ``columns`` that are encoded."""
        self._keys = keys
        self._columns = [marks for marks in columns if (marks != marks[0]).any()]
        self._record = np.sum(columns, axis=0)
        self._label = label
        labels = codes_of(label)
        self._classes = _as_classes(labels)
        self._class_sizes = np.bincount(self._classes)
        self._record_codes = codes_of(self._record).astype(np.intp)
        self._twins = _n_sharing(self._record_codes)
        self._identical = _n_others(self._record + label)
        self._disagreeing = self._twins - self._identical
        # These are the odds that any two rows have the same label.
        agreeing = _n_sharing(labels).mean()
        self._odds = agreeing / max(len(label) - 1 - agreeing, 1e-9)

    @property
    def are_few(self) -> bool:
        """Whether so few rows have a twin that it does not matter why."""
        return bool(np.mean(self._twins > 0) < _LEAST_ROWS)

    @property
    def labels_seldom_tie(self) -> bool:
        """Whether two rows hardly ever have the same label by chance, as with most amounts."""
        return bool(self._odds < _SELDOM)

    def are_merged(self) -> bool:
        """Whether identical rows were made one, with their number as its weight.

        Twins then always disagree, which new rows will not do.
        """
        identical_by_chance = self._odds * self._disagreeing.sum()
        return not self._identical.any() and bool(identical_by_chance > _LEAST_Z**2)

    def are_multiples(self) -> bool:
        """Whether all rows of a class were repeated equally often."""
        if np.bincount(self._twins).max() > _NEARLY_ALL * len(self._twins):
            return False  # A planned experiment has each record equally often, and is no copy.
        return bool((_common_divisors(self._identical + 1, self._classes) > 1).any())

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
        single_share = np.bincount(self._classes, self._identical == 0) / n_sets
        unevenness = self._mean_by_class(self._unevenness)
        # The class with the most sets was not oversampled, so it shows what is natural.
        plain = n_sets.argmax()
        if single_share[plain] <= 0.5:
            return False
        enough_sets: float = _FEWEST_SETS
        if single_share[plain] >= _HARDLY_ANY_REPEATS:
            enough_sets /= 4  # Then a few sets without a single row are already too many.
        lacks_singles = (n_sets >= enough_sets) & (single_share < single_share[plain] / 4)
        is_even = unevenness <= max(_MOST_UNEVEN, unevenness[plain])
        return bool((lacks_singles & is_even).any())

    def _have_sizes_of_copies(self) -> bool:
        """Whether the sets of a class are much the same in size, as copying leaves them.

        Copying treats all rows of a class alike. Sets of very unequal sizes are natural, such as
        the bookings of a party or the sales of a product, and new rows will join them.
        """
        if self._unevenness.mean() > _MOST_UNEVEN:
            return False
        # Drawing rows again makes nearly all pairs at first, and larger sets only as rows run out.
        repeated = self._identical > 0
        in_pairs = np.sum(self._identical == 1) / max(repeated.sum(), 1)
        begins_with_pairs = in_pairs + self._mean_by_class(repeated).max() > _NEARLY_ALL
        return bool(begins_with_pairs) and not self._may_be_levels()

    def _may_be_levels(self) -> bool:
        """Whether the records are just the large levels of a key, each with a label of its own."""
        typical_size = np.exp(self._mean_by_class(np.log1p(self._identical)).min())
        if typical_size <= _LARGEST_PLAIN_SET:
            return False
        n_records = self._record_codes.max() + 1
        return any(codes_of(key).max() + 1 > _AS_MANY_LEVELS * n_records for key in self._keys)

    @cached_property
    def _unevenness(self) -> Floats:
        """For each row, how far the log size of its set is from what is typical in its class."""
        log_size = np.log1p(self._identical)
        return np.asarray(np.abs(log_size - self._mean_by_class(log_size).take(self._classes)))

    def _mean_by_class(self, values: np.ndarray) -> Floats:
        return np.asarray(np.bincount(self._classes, values) / self._class_sizes)

    def _are_too_many(self) -> bool:
        """Whether twins stand out from the near twins of every column, in two ways.

        Copying makes twins more common than the column's frequencies would, and also more alike in
        label. Columns that go together do only the first, and an interaction only the second.
        """
        if len(self._columns) < 2:
            return self._tie_within_levels()
        disagreeing_by_chance = []
        for column in self._columns:
            by_chance = self._disagreeing_by_chance(column)
            if by_chance is None:
                return False
            disagreeing_by_chance.append(by_chance)
        # Copies never disagree. Twins that do, beyond chance, show that rows repeat by nature, and
        # natural twins may well agree in label more often than any two rows.
        weight = 1 / np.maximum(self._twins, 1)
        disagreeing = dot(weight, self._disagreeing)
        natural_share = 0.0
        if disagreeing:
            least_by_chance = min(dot(weight, counts) for counts in disagreeing_by_chance)
            natural_share = max(1 - least_by_chance / disagreeing, 0.0)
        odds = self._odds * (1 + (_UNKNOWN_ODDS - 1) * natural_share)
        return self._is_notable(self._identical - odds * self._disagreeing, weight)

    def _disagreeing_by_chance(self, column: Integers) -> Floats | None:
        """How many disagreeing twins each row would have, to judge by its near twins in a column.

        It is None if the twins do not stand out from those near twins, in number and in label.
        """
        other_columns = self._record - column
        alike = _n_others(other_columns)  # twins and near twins together
        weight = 1 / np.maximum(alike, 1)  # Otherwise a few large records would decide.
        near = alike - self._twins
        near_agreeing = _n_others(other_columns + self._label) - self._identical
        near_disagreeing = near - near_agreeing
        chance_to_differ = 1 - _n_others(column) / (len(column) - 1)
        weighted = weight * alike
        odds_of_same_value = dot(weighted, 1 - chance_to_differ) / dot(weighted, chance_to_differ)
        if not self._is_notable(self._twins - odds_of_same_value * near, weight):
            return None
        if near_disagreeing.any():
            odds_of_same_label = dot(weight, near_agreeing) / dot(weight, near_disagreeing)
            excess = self._identical - odds_of_same_label * self._disagreeing
            if not self._is_notable(excess, weight):
                return None
        return np.asarray(odds_of_same_value * near_disagreeing)

    def _tie_within_levels(self) -> bool:
        """Whether labels differ within the levels of the only column, and yet often tie."""
        if not self.labels_seldom_tie or self._disagreeing.sum() < self._identical.sum() / 10:
            return False
        excess = self._identical - _UNKNOWN_ODDS * self._odds * self._disagreeing
        return self._is_notable(excess, 1 / np.maximum(self._twins, 1))

    def _is_notable(self, excess: Floats | Integers, weight: Floats) -> bool:
        """Whether an excess is both a real share of the identical rows, and beyond chance.

        ``excess`` estimates, for each row, how many identical ones chance does not explain.
        """
        by_record = np.bincount(self._record_codes, weight * excess)
        least = _LEAST_EXCESS * dot(weight, self._identical)
        standard_error = np.sqrt(dot(by_record, by_record))
        return bool(by_record.sum() > max(least, _LEAST_Z * standard_error))
