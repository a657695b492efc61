"""Evidence: the sums from which every statistic is made."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from meanfold.arithmetic import Integers, Operand


@dataclass(frozen=True, slots=True)
class Evidence:
    """Weight, sum and sum of squares of the target, for each of many sets of rows.

    In memory the last axis runs over the sets (levels, say), and ``total``, ``squares`` and the
    ``order`` values have a first axis over the target's columns. `column` drops that axis, which
    is the form that the formulas take.
    """

    weight: Operand
    total: Operand
    """The weighted sum of the target less its centre."""
    squares: Operand | None = None
    """The same of its square. None where all columns are 0/1, so that it equals ``total``."""
    rows: Operand | None = None
    """The number of rows that have weight. None where it equals ``weight`` or is not needed."""
    order: Mapping[str, Operand] = field(default_factory=dict)
    """Quantiles and extremes by statistic, 0 for an empty set. Unlike the rest, they do not add."""

    @property
    def sum_of_squares(self) -> Operand:
        return self.total if self.squares is None else self.squares

    @property
    def row_count(self) -> Operand:
        return self.weight if self.rows is None else self.rows

    def map(self, function: Callable[..., Operand], *others: "Evidence") -> "Evidence":
        """Apply a function to each part, together with the same part of the others."""
        every = (self, *others)
        plain = all(each.squares is None for each in every)
        return Evidence(
            function(*(each.weight for each in every)),
            function(*(each.total for each in every)),
            None if plain else function(*(each.sum_of_squares for each in every)),
            None if self.rows is None else function(*(each.row_count for each in every)),
            {name: function(*(each.order[name] for each in every)) for name in self.order},
        )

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
            order={name: values[index] for name, values in self.order.items()},
        )

    def take(self, sets: Integers) -> "Evidence":
        return self.map(lambda part: part.take(sets, axis=-1))

    def block(self, sets: slice) -> "Evidence":
        return self.map(lambda part: part[..., sets])

    def pooled(self, into: Integers, size: int) -> "Evidence":
        """Add the sets up: set ``i`` goes into set ``into[i]`` of ``size``."""

        def add(part: Operand) -> Operand:
            if part.ndim == 1:
                return np.bincount(into, part, size)
            return np.stack([add(column) for column in part])

        return self.map(add)

    def or_else(self, fallback: "Evidence") -> "Evidence":
        """Put the fallback in the place of every empty set."""
        empty = self.weight <= 0
        if not empty.any():
            return self
        return self.map(lambda own, other: np.where(empty, other, own), fallback)
