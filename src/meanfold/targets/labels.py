"""The labels and weights of rows in memory, and their sums by any grouping."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.threads import shared_map
from meanfold.evidence.sums import Evidence, Meaning, Totals
from meanfold.levels import BLOCK, add_pairs, blocks, count_pairs
from meanfold.targets.target import Targets


@dataclass(frozen=True)
class Labels:
    """For each target, a number per row: the label itself, its class, or 1 if it is positive."""

    targets: Targets
    values: tuple[np.ndarray, ...]
    weight: Floats | None = None
    """None where every row weighs 1. A row whose label is not known weighs 0."""
    weights_are: Meaning = "repeats"
    anchored: tuple[np.ndarray, ...] | None = None
    """Where set, the values less the anchor of each row's level: see `Evidence.anchored`."""

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def repeats(self) -> bool:
        return self.weights_are != "precisions"

    def take(self, rows: Integers | slice) -> "Labels":
        weight = None if self.weight is None else self.weight[rows]
        anchored = self.anchored and tuple(near[rows] for near in self.anchored)
        values = tuple(values[rows] for values in self.values)
        return replace(self, values=values, weight=weight, anchored=anchored)

    def anchored_in(self, sets: Integers, size: int) -> "Labels":
        """Each amount measured from the point of its set's range that is nearest the offset."""
        if self.targets.all_classes:
            return self
        counted = slice(None) if self.weight is None else self.weight > 0
        anchored = []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "continuous":
                values = values - anchors(values[counted], sets[counted], size, target.offset)[sets]
            anchored.append(values)
        return replace(self, anchored=tuple(anchored))

    def only(self, counted: Mask) -> "Labels":
        """The same rows, where those not ``counted`` are no evidence."""
        return replace(self, weight=self.weights() * counted)

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    def columns(self) -> Floats:
        """The target's k columns, with their offsets."""
        parts = [
            values == np.arange(target.width)[:, None] if target.kind == "multiclass" else [values]
            for target, values in zip(self.targets.each, self.values, strict=True)
        ]
        return np.concatenate(parts, dtype=float)

    def each(self) -> Evidence:
        """The evidence of every row by itself."""
        weight = self.weights()
        shifted = self.columns() - np.array(self.targets.offsets)[:, None]
        total = shifted if self.weight is None else shifted * weight
        if self.anchored is None:
            return Evidence(weight, total, None if self.targets.all_classes else total * shifted)
        near = replace(self, values=self.anchored).columns()
        return Evidence(weight, total, near * weight * near, anchored=near * weight)

    @cached_property
    def totals(self) -> Totals:
        squared = self.overall_by(np.square) if self.has_uneven_weights else None
        return Totals(self.overall, self.weights_are, squared)

    def overall_by(self, function: Callable[[Floats], Floats]) -> Evidence:
        """The evidence of all rows under a function of their weights."""
        return replace(replace(self, weight=function(self.weights())).overall, rows=None)

    @cached_property
    def has_uneven_weights(self) -> bool:
        """Whether the rows that count differ in weight."""
        weight = self.weight
        return weight is not None and bool(
            weight.max() > weight.min(where=weight > 0, initial=np.inf)
        )

    @cached_property
    def overall(self) -> Evidence:
        """The evidence of all rows, as one set."""
        weight, totals, squares = self.weight, [], []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "multiclass":
                sums = [np.bincount(values, weight, target.width)] * 2
            elif target.kind == "binary" and weight is None:
                sums = [np.array([np.count_nonzero(values)])] * 2
            else:
                sums = [part.sum(keepdims=True) for part in _powers(values, target.offset, weight)]
            totals.append(sums[0])
            squares.append(sums[1])
        return Evidence(
            np.array([len(self) if weight is None else weight.sum()], float),
            np.concatenate(totals, dtype=float)[:, None],
            None if self.targets.all_classes else np.concatenate(squares, dtype=float)[:, None],
            None if weight is None else np.array([np.count_nonzero(weight)], float),
        )

    def count_rows(self, sets: Integers, size: int) -> Floats | None:
        """The `Evidence.rows` of each set."""
        if self.weight is None:
            return None
        return np.bincount(sets, self.weight > 0, size).astype(float)

    def tally(self, sets: Integers, size: int, *, narrow: bool = False) -> Evidence:
        """The evidence of ``size`` sets, where row ``i`` is in set ``sets[i]``.

        If ``narrow``, counts may be in 32 bits, so that they add but must not be multiplied.
        """
        only_counts = self.weight is None and self.targets.all_classes
        step = max(BLOCK, 2 * size * len(self.targets.owners))
        if len(sets) > 2 * step and not only_counts:
            # Few sets are cheap to add up, and a block of rows at a time needs no fresh memory.
            parts = shared_map(
                lambda at: self.take(at).tally(sets[at], size), blocks(len(sets), step)
            )
            return reduce(operator.add, parts)
        if not self.targets.all_classes:
            sets = sets.astype(np.intp, copy=False)  # or each bincount would
        weight: np.ndarray | None = None
        totals, squares, anchored = [], [], []
        for number, (target, values) in enumerate(zip(self.targets.each, self.values, strict=True)):
            if target.kind == "continuous":
                powers = _powers(values, target.offset, self.weight)
                total = near = np.bincount(sets, powers[0], size)[None]
                if self.anchored is not None:
                    powers = _powers(self.anchored[number], 0.0, self.weight)
                    near = np.bincount(sets, powers[0], size)[None]
                square = np.bincount(sets, powers[1], size)[None]
            else:
                # One pass counts every class, and their sum is the weight.
                shape = (2 if target.kind == "binary" else target.width, size)
                if self.weight is not None:
                    counts = add_pairs(values, sets, shape, self.weight)
                else:
                    counts = count_pairs(values, sets, shape)
                    counts = counts if narrow else counts.astype(np.int64, copy=False)
                if target.kind == "binary":
                    counts[0] += counts[1]
                    weight, total = counts[0], counts[1:]
                else:
                    weight, total = counts.sum(axis=0), counts
                square = near = total
            totals.append(total)
            squares.append(square)
            anchored.append(near)
        if weight is None:
            weight = np.bincount(sets, self.weight, size)
        return Evidence(
            weight,
            _stack(totals),
            None if self.targets.all_classes else _stack(squares),
            anchored=None if self.anchored is None else _stack(anchored),
        )


def anchors(values: Floats, sets: Integers, size: int, offset: float = 0.0) -> Floats:
    """For each set, the point between its least and greatest value that is nearest the offset."""
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, sets, values)
    np.maximum.at(high, sets, values)
    return np.where(low > high, offset, np.clip(offset, low, high))


def _powers(values: np.ndarray, offset: float, weight: Floats | None) -> tuple[Floats, Floats]:
    shifted = values - offset if offset else values
    weighted = shifted if weight is None else shifted * weight
    return weighted, weighted * shifted


def _stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
