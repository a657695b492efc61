"""The sums of labels from which every statistic is made.

`Evidence` describes many sets of rows at once, such as the levels of a key. It adds and subtracts,
so a fold is left out by subtraction, and a new chunk of rows is taken in by addition. `Totals` is
the evidence of all training rows, together with what their weights mean.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Integers, Operand
from meanfold.evidence.extremes import as_summary, extremes_of

Meaning: TypeAlias = Literal["precisions", "counts", "presumed repeats", "repeats"]
"""What the weights of the training rows mean.

- Under "precisions", a row is one observation, whatever its weight.
- Under "counts", a row of weight w is w separate observations, which folds deal one by one.
- Under "repeats", a row of weight w is w observations that stay together.
- "presumed repeats" are read as repeats, though nothing shows that they are numbers of rows.
"""

Combines: TypeAlias = Literal["subtracts", "adds", "refits"]
"""What can be computed from the evidence of two sets of rows, without the rows.

Evidence that "subtracts" gives that of their union and of their difference. Evidence that "adds"
gives only that of their union. Evidence that "refits" gives neither.
"""

_ROUNDING = 1e-13
"""A scatter below this share of the sum of squares is what rounding leaves of equal labels."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """The weight, sum and sum of squares of the target, for each of many sets of rows.

    A `Statistic` gets it for one column of the target, with an entry for each level. Elsewhere in
    memory, ``total``, ``squares`` and ``summaries`` have a first axis over the target's columns.
    """

    weight: Operand
    """The number of rows or, if they have weights, the sum of the weights."""
    total: Operand
    """The weighted sum of the target less its offset."""
    squares: Operand | None = None
    """The weighted sum of squares. It is None if all labels are 0 or 1, as it equals ``total``."""
    rows: Operand | None = None
    """The number of rows that have weight. It is None if it equals ``weight`` or is not needed."""
    summaries: Mapping[str, Operand] = field(default_factory=dict)
    """The numbers that are no sums, such as quantiles, by name. An empty set has 0."""
    anchored: Operand | None = None
    """The weighted sum of the target less an anchor, which is a point near the set's labels.

    If it is set, ``squares`` is measured from the anchor too. A level that lies far from the others
    then keeps the digits of its variance.
    """

    @property
    def anchored_total(self) -> Operand:
        """The sum that is measured from the same point as `sum_of_squares`."""
        return self.total if self.anchored is None else self.anchored

    @property
    def sum_of_squares(self) -> Operand:
        """The weighted sum of squares. For a variance, use ``scatter``."""
        return self.total if self.squares is None else self.squares

    @property
    def row_count(self) -> Operand:
        """The number of rows that have weight."""
        return self.weight if self.rows is None else self.rows

    def scatter(self, ops: Arithmetic) -> Operand:
        """Return the weighted sum of squares about the mean, computed with ``ops``.

        Labels that differ only by rounding give exactly 0.
        """
        squares = self.sum_of_squares
        total = self.anchored_total
        scatter = squares - total * ops.ratio(total, self.weight)
        return ops.where((scatter > _ROUNDING * squares) & (squares > 0), scatter, 0.0)

    def map(self, function: Callable[..., Operand], *others: "Evidence") -> "Evidence":
        """Apply a function to each field, together with the same field of the ``others``."""
        sides = (self, *others)
        weight = function(*[side.weight for side in sides])
        total = function(*[side.total for side in sides])
        squares = rows = anchored = None
        if any(side.squares is not None for side in sides):
            squares = function(*[side.sum_of_squares for side in sides])
        if self.rows is not None:
            rows = function(*[side.row_count for side in sides])
        summaries = {
            name: function(*[side.summaries[name] for side in sides]) for name in self.summaries
        }
        if any(side.anchored is not None for side in sides):
            anchored = function(*[side.anchored_total for side in sides])
        return Evidence(weight, total, squares, rows, summaries, anchored)

    @staticmethod
    def joined(blocks: "Sequence[Evidence]") -> "Evidence":
        """Return the sets of all ``blocks``, one block after the other."""
        return blocks[0].map(lambda *parts: np.concatenate(parts, axis=-1), *blocks[1:])

    def __add__(self, other: "Evidence") -> "Evidence":
        return self.map(operator.add, other)

    def __sub__(self, other: "Evidence") -> "Evidence":
        return self.map(operator.sub, other)

    def column(self, index: int) -> "Evidence":
        """Return the evidence about one column of the target."""
        return Evidence(
            self.weight,
            self.total[index],
            None if self.squares is None else self.squares[index],
            self.rows,
            {name: values[index] for name, values in self.summaries.items()},
            None if self.anchored is None else self.anchored[index],
        )

    def take(self, sets: Integers) -> "Evidence":
        """Return a copy of the sets at these positions."""
        return self.map(lambda part: part.take(sets, axis=-1))

    def block(self, sets: slice) -> "Evidence":
        """Return a view of a range of sets."""
        return self.map(lambda part: part[..., sets])

    def added_up(self, into: Integers, size: int) -> "Evidence":
        """Return ``size`` larger sets, where set ``i`` has been added to set ``into[i]``."""

        def add(part: Operand) -> Operand:
            if part.ndim == 1:
                return np.bincount(into, part, size)
            return np.stack([add(column) for column in part])

        return self.map(add)

    def united(self, into: Integers, size: int, joins: Mapping[str, np.ufunc]) -> "Evidence":
        """Add the sets up as `added_up` does, and join each summary by its function in ``joins``.

        A summary without a function must be equal in all the sets that are joined.
        """
        summaries = {}
        for name, values in self.summaries.items():
            present = np.where(self.weight > 0, values, np.nan)
            summaries[name] = as_summary(extremes_of(joins.get(name, np.fmax), present, into, size))
        sums = replace(self, summaries={}).added_up(into, size)
        return replace(sums, summaries=summaries)

    def or_else(self, fallback: "Evidence") -> "Evidence":
        """Return the evidence with ``fallback`` in the place of every empty set."""
        is_empty = self.weight <= 0
        if not is_empty.any():
            return self
        return self.map(lambda part, stand_in: np.where(is_empty, stand_in, part), fallback)


def anchor_of(sets: Evidence, ops: Arithmetic) -> Operand:
    """Return the point from which each set's ``anchored`` and ``squares`` are measured.

    The result is only as exact as the sums, so take it from the smallest sets at hand.
    """
    return ops.ratio(sets.total - sets.anchored_total, sets.weight)


def anchored_at(sets: Evidence, anchor: Operand, ops: Arithmetic) -> Evidence:
    """Return the same evidence, with ``anchored`` and ``squares`` measured from ``anchor``."""
    shift = anchor_of(sets, ops) - anchor
    anchored = sets.anchored_total + shift * sets.weight
    squares = sets.squares + shift * (anchored + sets.anchored_total)
    return replace(sets, anchored=anchored, squares=squares)


@dataclass(frozen=True)
class Totals:
    """All training rows as one set, and what their weights mean."""

    evidence: Evidence
    weights_are: Meaning
    squared: Evidence | None = None
    """The evidence if each weight were squared. It is None if all rows weigh the same."""

    @property
    def repeats(self) -> bool:
        """Whether a row of weight w stands for w observations."""
        return self.weights_are != "precisions"

    @property
    def is_unweighted(self) -> bool:
        """Whether every row weighs 1, so that the meaning of other weights is still open."""
        return self.repeats and bool(self.evidence.weight[0] == self.evidence.row_count[0])

    def sizes(self, sets: Evidence) -> Floats:
        """Return the rows of each set. Weights count only if they are known to be rows."""
        are_rows = self.weights_are in ("counts", "repeats")
        return np.asarray(sets.weight if are_rows else sets.row_count)

    @property
    def row_weight(self) -> float:
        """The mean weight of the rows that have any."""
        return float(self.evidence.weight.sum() / self.evidence.row_count.sum())

    @property
    def squared_evidence(self) -> Evidence:
        """The evidence if each weight were squared, also where all rows weigh the same."""
        if self.squared is not None:
            return self.squared
        factor = self.row_weight if self.evidence.weight.any() else 0.0
        return replace(self.evidence, rows=None, summaries={}).map(lambda part: part * factor)

    @property
    def unevenness(self) -> float:
        """The variance of the weights over their squared mean."""
        mean_square = float(self.squared_evidence.weight[0] / self.evidence.row_count[0])
        return max(mean_square / self.row_weight**2 - 1, 0.0)

    @property
    def unit(self) -> float:
        """The weight of one observation."""
        return 1.0 if self.repeats else self.row_weight

    @property
    def means(self) -> Floats:
        """The mean of each target column, less the column's offset."""
        return np.asarray(self.evidence.total[:, 0] / self.evidence.weight)
