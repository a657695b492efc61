"""Evidence: the sums from which every statistic is made."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Arithmetic, Floats, Integers, Operand

Meaning: TypeAlias = Literal["precisions", "counts", "presumed repeats", "repeats"]
"""What weights are. A row of precision w is one observation, and any other stands for w. Those of
counts are known to be separate observations, so folds deal them one by one. Repeats stay together,
and are presumed where nothing shows whether the weights are numbers of rows."""

Combines: TypeAlias = Literal["subtracts", "adds", "refits"]
"""What follows from the evidence of two sets of rows: that of their difference and their union,
only that of their union, or neither."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """The weight, sum and sum of squares of the target, for each of many sets of rows.

    A `Statistic` gets it for one column of the target, with an entry for each level. Elsewhere in
    memory, ``total``, ``squares`` and ``summaries`` have a first axis over the target's columns.
    """

    weight: Operand
    """The number of rows or, with weights, the sum of those."""
    total: Operand
    """The weighted sum of the target less its offset."""
    squares: Operand | None = None
    """The same of its square. None where all columns are 0/1, so that it equals ``total``."""
    rows: Operand | None = None
    """The number of rows that have weight. None where it equals ``weight`` or is not needed."""
    summaries: Mapping[str, Operand] = field(default_factory=dict)
    """By name, what is not a sum, such as a quantile. It is 0 for an empty set."""
    anchored: Operand | None = None
    """Where set, the weighted sum of the target less an anchor near the level's labels, from
    which ``squares`` is measured too. A level far from the others then keeps its digits."""

    @property
    def anchored_total(self) -> Operand:
        return self.total if self.anchored is None else self.anchored

    @property
    def sum_of_squares(self) -> Operand:
        """The weighted sum of squares. For a variance, use ``scatter``."""
        return self.total if self.squares is None else self.squares

    @property
    def row_count(self) -> Operand:
        return self.weight if self.rows is None else self.rows

    def scatter(self, ops: Arithmetic) -> Operand:
        """The weighted sum of squares about the mean, by ``ops``. Mere rounding gives 0."""
        squares, total = self.sum_of_squares, self.anchored_total
        scatter = squares - total * ops.ratio(total, self.weight)
        return ops.where((scatter > 1e-13 * squares) & (squares > 0), scatter, 0.0)

    def map(self, function: Callable[..., Operand], *others: "Evidence") -> "Evidence":
        """Apply a function to each part, together with the same part of the others."""
        every = (self, *others)
        plain = all(one.squares is None for one in every)
        unanchored = all(one.anchored is None for one in every)
        return Evidence(
            function(*(one.weight for one in every)),
            function(*(one.total for one in every)),
            None if plain else function(*(one.sum_of_squares for one in every)),
            None if self.rows is None else function(*(one.row_count for one in every)),
            {name: function(*(one.summaries[name] for one in every)) for name in self.summaries},
            None if unanchored else function(*(one.anchored_total for one in every)),
        )

    @staticmethod
    def joined(blocks: "Sequence[Evidence]") -> "Evidence":
        """The sets of several, one after the other."""
        return blocks[0].map(lambda *parts: np.concatenate(parts, axis=-1), *blocks[1:])

    def __add__(self, other: "Evidence") -> "Evidence":
        return self.map(operator.add, other)

    def __sub__(self, other: "Evidence") -> "Evidence":
        return self.map(operator.sub, other)

    def column(self, index: int) -> "Evidence":
        """The evidence about one column of the target."""
        return Evidence(
            self.weight,
            self.total[index],
            None if self.squares is None else self.squares[index],
            self.rows,
            {name: values[index] for name, values in self.summaries.items()},
            None if self.anchored is None else self.anchored[index],
        )

    def take(self, sets: Integers) -> "Evidence":
        return self.map(lambda part: part.take(sets, axis=-1))

    def block(self, sets: slice) -> "Evidence":
        return self.map(lambda part: part[..., sets])

    def added_up(self, into: Integers, size: int) -> "Evidence":
        """Add the sets up: set ``i`` goes into set ``into[i]`` of ``size``."""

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
            join = joins.get(name, np.fmax)
            present = np.where(self.weight > 0, values, np.nan)
            joined = np.full((len(values), size), np.nan)
            for column in range(len(values)):
                join.at(joined[column], into, present[column])
            summaries[name] = np.where(np.isnan(joined), 0.0, joined)
        sums = replace(self, summaries={}).added_up(into, size)
        return replace(sums, summaries=summaries)

    def or_else(self, fallback: "Evidence") -> "Evidence":
        """Put the fallback in the place of every empty set."""
        empty = self.weight <= 0
        if not empty.any():
            return self
        return self.map(lambda own, other: np.where(empty, other, own), fallback)


@dataclass(frozen=True)
class Totals:
    """All training rows as one set, and what their weights mean."""

    evidence: Evidence
    weights_are: Meaning
    squared: Evidence | None = None
    """The evidence if each weight were squared; None where all rows weigh the same."""

    @property
    def repeats(self) -> bool:
        return self.weights_are != "precisions"

    @property
    def is_unweighted(self) -> bool:
        """Whether every row weighs 1, so that the meaning of other weights is still open."""
        return self.repeats and bool(self.evidence.weight[0] == self.evidence.row_count[0])

    def sizes(self, sets: Evidence) -> Floats:
        """The rows of each set. Weights count as rows only if they are known to be repeats."""
        are_rows = self.weights_are in ("counts", "repeats")
        return np.asarray(sets.weight if are_rows else sets.row_count)

    @property
    def row_weight(self) -> float:
        return float(self.evidence.weight.sum() / self.evidence.row_count.sum())

    @property
    def squared_evidence(self) -> Evidence:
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
        """By target column, less the target's offset."""
        return np.asarray(self.evidence.total[:, 0] / self.evidence.weight)


def anchor_of(sets: Evidence, ops: Arithmetic) -> Operand:
    """It is only as exact as the set's sums, so take it from the smallest sets at hand."""
    return ops.ratio(sets.total - sets.anchored_total, sets.weight)


def anchored_at(sets: Evidence, anchor: Operand, ops: Arithmetic) -> Evidence:
    shift = anchor_of(sets, ops) - anchor
    anchored = sets.anchored_total + shift * sets.weight
    squares = sets.squares + shift * (anchored + sets.anchored_total)
    return replace(sets, anchored=anchored, squares=squares)
