"""Telling copied rows, as oversampling and the bootstrap make them, from rows that just repeat.

Rows with the same value in every column are *twins*, and form a *record*. Twins with the same
label are *identical*. *Near twins* differ in one column.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame
from meanfold.levels import Dictionary
from meanfold.targets.labels import Labels

_LEAST_ROWS = 0.01
"""The share of rows with a twin below which a model has little to memorise."""
_LEAST_EXCESS = 0.1
"""The share of identical rows that chance must leave unexplained."""
_LEAST_Z = 4.0
_LARGEST_SET = 1000
_UNKNOWN_ODDS = 10.0
"""How many times more than any two rows twins may agree by nature, if there are no near twins."""


def copied_records(frame: Frame, columns: Iterable[str], labels: Labels) -> Integers | None:
    """The number of each row's record, if rows were not drawn one by one; else None."""
    scalars = [name for name in columns if frame.family(name) not in ("list", "mixed", "complex")]
    if not scalars:
        return None
    targets = [pa.array(labelled.astype(float)) for labelled in labels.values]
    arrays = [*map(frame.column, scalars), *targets]
    marks = [_marks(values, seed) for seed, values in enumerate(arrays)]
    repeats = _Repeats(marks[: len(scalars)], np.sum(marks[len(scalars) :], axis=0))
    if np.mean(repeats.twins > 0) < _LEAST_ROWS:
        return None
    if labels.has_uneven_weights and labels.repeats and repeats.are_merged():
        return repeats.records
    has_classes = labels.targets.each[0].kind != "continuous"
    classes = labels.values[0].astype(int) if has_classes else np.zeros(len(labels), int)
    drawn = repeats.could_be_drawn(classes)
    copied = repeats.are_multiples(classes) or (drawn and repeats.are_too_many())
    return repeats.records if copied else None


class _Repeats:
    """For each row, how many others are its twins, and how many of those agree in label."""

    def __init__(self, columns: list[Integers], label: Integers) -> None:
        self._columns = [marks for marks in columns if (marks != marks[0]).any()]
        self._record, self._label = np.sum(columns, axis=0), label
        self.records = _codes(self._record)
        self.twins, self._identical = _others(self._record), _others(self._record + label)
        self._disagreeing = self.twins - self._identical
        agreeing = _others(label).mean()
        self._odds = agreeing / max(len(label) - 1 - agreeing, 1e-9)
        """That any two rows have the same label."""

    def are_merged(self) -> bool:
        """Whether identical rows were made one, with their number as its weight.

        Twins then always disagree, which new rows will not do.
        """
        return not self._identical.any() and self._odds * self._disagreeing.sum() > _LEAST_Z**2

    def are_multiples(self, classes: Integers) -> bool:
        """Whether too many sets of identical rows in a class have one size, as if repeated.

        Rows drawn one by one, from any distribution, make the sizes a mixture of Poisson counts.
        With f(k) sets of size k, k! f(k) is then log-convex.
        """
        if np.bincount(self.twins)[1:].max() > 0.9 * len(self.twins):
            return False  # as in a planned experiment, which has each record equally often
        size = np.arange(1, _LARGEST_SET + 1)[:, None]
        rows = np.zeros((_LARGEST_SET, classes.max() + 1))
        small = self._identical < _LARGEST_SET
        np.add.at(rows, (self._identical[small], classes[small]), 1)
        sets = rows / size
        most = np.sqrt((sets[:-2] + 1) * (sets[2:] + 1) * size[2:] / size[1:-1])
        # The root of a count has a standard error of a half, and so has that of the bound.
        return bool((np.sqrt(sets[1:-1]) - np.sqrt(most) > _LEAST_Z * np.sqrt(0.5)).any())

    def could_be_drawn(self, classes: Integers) -> bool:
        """Drawing rows again makes mostly pairs, until most rows of a class have a copy.

        Large sets among single rows are the data's own, such as bookings for a party, and new rows
        will join them.
        """
        repeated = self._identical > 0
        in_pairs = 2 * np.sum(self._identical == 1) > repeated.sum()
        return bool(in_pairs or (2 * np.bincount(classes, repeated) > np.bincount(classes)).any())

    def are_too_many(self) -> bool:
        """Whether twins stand out from the near twins of every column, in two ways.

        Copying makes twins more common than the column's frequencies would, and also more alike in
        label. Columns that go together do only the first, and an interaction only the second.
        """
        if len(self._columns) < 2:
            return False
        doubt = _UNKNOWN_ODDS
        for column in self._columns:
            rest = self._record - column
            alike = _others(rest)
            weight = 1 / np.maximum(alike, 1)  # or a few large records would decide
            near, near_agreeing = alike - self.twins, _others(rest + self._label) - self._identical
            differs = 1 - _others(column) / (len(column) - 1)
            same_odds = weight @ (alike * (1 - differs)) / (weight @ (alike * differs))
            if not self._is_notable(self.twins - same_odds * near, weight):
                return False
            if near_disagreeing := weight @ (near - near_agreeing):
                odds, doubt = weight @ near_agreeing / near_disagreeing, 1.0
                if not self._is_notable(self._identical - odds * self._disagreeing, weight):
                    return False
        excess = self._identical - doubt * self._odds * self._disagreeing
        return self._is_notable(excess, 1 / np.maximum(self.twins, 1))

    def _is_notable(self, excess: Floats | Integers, weight: Floats) -> bool:
        """``excess`` estimates, for each row, the identical ones that chance does not explain."""
        by_record = np.bincount(self.records, weight * excess)
        least = _LEAST_EXCESS * (weight @ self._identical)
        return bool(by_record.sum() > max(least, _LEAST_Z * np.linalg.norm(by_record)))


def _marks(values: pa.Array, seed: int) -> Integers:
    """A random number for each distinct value. Their sum over columns stands for a combination."""
    dictionary, codes = Dictionary.of(values)
    return np.random.default_rng(seed).integers(2**63, size=len(dictionary)).take(codes)


def _codes(marks: Integers) -> Integers:
    return Dictionary.of(pa.array(marks))[1]


def _others(marks: Integers) -> Integers:
    """For each row, the number of other rows with its mark."""
    codes = _codes(marks)
    return np.bincount(codes).take(codes) - 1
