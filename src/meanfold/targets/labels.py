"""The labels and weights of rows in memory, and their sums by any grouping."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.threads import shared_map
from meanfold.evidence.sorted_labels import Ranking
from meanfold.evidence.sums import Evidence, Meaning, Totals
from meanfold.levels import BLOCK, add_pairs, blocks, count_pairs
from meanfold.targets.target import Targets


@dataclass(frozen=True)
class Labels:
    """The labels and weights of some rows, which can be summed into `Evidence`."""

    targets: Targets
    values: tuple[np.ndarray, ...]
    """For each target, a number per row: the amount, the class, or 1 if the label is positive."""
    weight: Floats | None = None
    """Each row's weight, or None if all weigh 1. A row whose label is not known weighs 0."""
    weights_are: Meaning = "repeats"
    anchored: tuple[np.ndarray, ...] | None = None
    """The values less the anchor of each row's level, once `anchored_in` has set them."""

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def repeats(self) -> bool:
        """Whether a weight of n stands for n rows."""
        return self.weights_are != "precisions"

    def take(self, rows: Integers | slice) -> "Labels":
        weight = None if self.weight is None else self.weight[rows]
        anchored = None
        if self.anchored is not None:
            anchored = tuple(values[rows] for values in self.anchored)
        values = tuple(values[rows] for values in self.values)
        return replace(self, values=values, weight=weight, anchored=anchored)

    def anchored_in(self, sets: Integers, size: int) -> "Labels":
        """Also measure each amount from the anchor of its set, so that squares keep their digits.

        Row ``i`` is in the set ``sets[i]``, of ``size``. See `anchors` and `Evidence.anchored`.
        """
        if self.targets.all_classes:
            return self
        counted = slice(None) if self.weight is None else self.weight > 0
        anchored = []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "continuous":
                anchor_of_set = anchors(values[counted], sets[counted], size, target.offset)
                values = values - anchor_of_set[sets]
            anchored.append(values)
        return replace(self, anchored=tuple(anchored))

    def only(self, counted: Mask) -> "Labels":
        """Keep all rows, but give no weight to those that are not ``counted``."""
        return replace(self, weight=self.weights() * counted)

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    def columns(self) -> Floats:
        """Return the targets' columns of numbers, a row each, without taking off the offsets."""
        parts = []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "multiclass":
                parts.append(values == np.arange(target.width)[:, None])
            else:
                parts.append(values[None])
        return np.concatenate(parts, dtype=float)

    @cached_property
    def rankings(self) -> list[Ranking]:
        """The rows in order of value, for each of the `columns`."""
        return [Ranking.of(column) for column in self.columns()]

    def each(self) -> Evidence:
        """Return the evidence of every row by itself."""
        weight = self.weights()
        shifted = self.columns() - np.array(self.targets.offsets)[:, None]
        total = shifted if self.weight is None else shifted * weight
        if self.anchored is None:
            return Evidence(weight, total, None if self.targets.all_classes else total * shifted)
        anchored = replace(self, values=self.anchored).columns()
        return Evidence(weight, total, anchored * weight * anchored, anchored=anchored * weight)

    @cached_property
    def totals(self) -> Totals:
        squared = self.overall_by(np.square) if self.has_uneven_weights else None
        return Totals(self.overall, self.weights_are, squared)

    def overall_by(self, function: Callable[[Floats], Floats]) -> Evidence:
        """Return the evidence of all rows, with each weight put through a function."""
        reweighted = replace(self, weight=function(self.weights()))
        return replace(reweighted.overall, rows=None)

    @cached_property
    def has_uneven_weights(self) -> bool:
        """Whether the rows that count differ in weight."""
        if self.weight is None:
            return False
        lightest = self.weight.min(where=self.weight > 0, initial=np.inf)
        return bool(self.weight.max() > lightest)

    @cached_property
    def overall(self) -> Evidence:
        """The evidence of all rows, as one set."""
        weight = self.weight
        totals, squares = [], []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "multiclass":
                total = square = np.bincount(values, weight, target.width)
            elif target.kind == "binary" and weight is None:
                total = square = np.array([np.count_nonzero(values)])
            else:
                weighted, weighted_squares = _powers(values, target.offset, weight)
                total = weighted.sum(keepdims=True)
                square = weighted_squares.sum(keepdims=True)
            totals.append(total)
            squares.append(square)
        return Evidence(
            np.array([len(self) if weight is None else weight.sum()], float),
            np.concatenate(totals, dtype=float)[:, None],
            None if self.targets.all_classes else np.concatenate(squares, dtype=float)[:, None],
            None if weight is None else np.array([np.count_nonzero(weight)], float),
        )

    def count_rows(self, sets: Integers, size: int) -> Floats | None:
        """Count the rows with weight in each set. Without weights, the result is None."""
        if self.weight is None:
            return None
        return np.bincount(sets, self.weight > 0, size).astype(float)

    def tally(self, sets: Integers, size: int, *, narrow: bool = False) -> Evidence:
        """Return the evidence of ``size`` sets, where row ``i`` is in the set ``sets[i]``.

        If ``narrow``, counts may be in 32 bits, so that they add but must not be multiplied.
        """
        only_counts = self.weight is None and self.targets.all_classes
        step = max(BLOCK, 2 * size * len(self.targets.owners))
        if len(sets) > 2 * step and not only_counts:
            # Few sets are cheap to add up, and a block of rows at a time needs no fresh memory.
            parts = shared_map(
                lambda rows: self.take(rows).tally(sets[rows], size), blocks(len(sets), step)
            )
            return reduce(operator.add, parts)
        if not self.targets.all_classes:
            sets = sets.astype(np.intp, copy=False)  # Otherwise each bincount would convert them.

        weight = None
        totals, squares, anchored_totals = [], [], []
        for number, target in enumerate(self.targets.each):
            if target.kind == "continuous":
                total, square, anchored_total = self._sum_amounts(number, sets, size)
            else:
                weight, total = self._count_classes(number, sets, size, narrow=narrow)
                square = anchored_total = total  # A label of 0 or 1 is its own square.
            totals.append(total)
            squares.append(square)
            anchored_totals.append(anchored_total)
        if weight is None:
            weight = np.bincount(sets, self.weight, size)
        return Evidence(
            weight,
            _stack(totals),
            None if self.targets.all_classes else _stack(squares),
            anchored=None if self.anchored is None else _stack(anchored_totals),
        )

    def _sum_amounts(
        self, number: int, sets: Integers, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each set's total, squares and anchored total, of one continuous target."""
        offset = self.targets.each[number].offset
        weighted, weighted_squares = _powers(self.values[number], offset, self.weight)
        total = anchored_total = np.bincount(sets, weighted, size)[None]
        if self.anchored is not None:
            weighted, weighted_squares = _powers(self.anchored[number], 0.0, self.weight)
            anchored_total = np.bincount(sets, weighted, size)[None]
        return total, np.bincount(sets, weighted_squares, size)[None], anchored_total

    def _count_classes(
        self, number: int, sets: Integers, size: int, *, narrow: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each set's weight, and the weight of its classes, of one target of classes."""
        target = self.targets.each[number]
        shape = (2 if target.kind == "binary" else target.width, size)
        if self.weight is not None:
            counts = add_pairs(self.values[number], sets, shape, self.weight)
        else:
            counts = count_pairs(self.values[number], sets, shape)
            if not narrow:
                counts = counts.astype(np.int64, copy=False)
        if target.kind == "multiclass":
            return counts.sum(axis=0), counts
        counts[0] += counts[1]  # Only the positive class is kept, so the negatives' row is reused.
        return counts[0], counts[1:]


def anchors(values: Floats, sets: Integers, size: int, offset: float = 0.0) -> Floats:
    """Return each set's anchor: the point in the range of its values that is nearest the offset."""
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, sets, values)
    np.maximum.at(high, sets, values)
    is_empty = low > high
    return np.where(is_empty, offset, np.clip(offset, low, high))


def _powers(values: np.ndarray, offset: float, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return the values less the offset, and the squares of those, each times its weight."""
    shifted = values - offset if offset else values
    weighted = shifted if weight is None else shifted * weight
    return weighted, weighted * shifted


def _stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays, without copying a single one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
