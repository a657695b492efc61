"""The labels and weights of rows in memory, and their sums by any grouping."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from meanfold.arithmetic import Floats, Integers, Mask
from meanfold.evidence import Evidence
from meanfold.levels import BLOCK, blocks
from meanfold.target import (
    Target,
    Targets,
)


@dataclass(frozen=True)
class Labels:
    """For each target, a number per row: the label itself, its class, or 1 if it is positive."""

    targets: Targets
    values: tuple[np.ndarray, ...]
    weight: Floats | None = None
    """None where every row weighs 1. A row whose label is not known weighs 0."""
    whole_weights: bool = True

    def __len__(self) -> int:
        return len(self.values[0])

    def take(self, rows: Integers | slice) -> "Labels":
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, values=tuple(each[rows] for each in self.values), weight=weight)

    def only(self, counted: Mask) -> "Labels":
        """The same rows, where those not ``counted`` are no evidence."""
        return replace(self, weight=self.weights() * counted)

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    def columns(self) -> Floats:
        """The target's k columns, not centred."""
        parts = [
            values == np.arange(target.width)[:, None] if target.kind == "multiclass" else [values]
            for target, values in zip(self.targets.each, self.values, strict=True)
        ]
        return np.concatenate(parts, dtype=float)

    def each(self) -> Evidence:
        """The evidence of every row by itself."""
        centred = self.columns() - np.array(self.targets.centers)[:, None]
        total = centred if self.weight is None else centred * self.weight
        return Evidence(
            self.weights(), total, None if self.targets.all_classes else total * centred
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
                sums = [part.sum(keepdims=True) for part in _powers(values, target, weight)]
            totals.append(sums[0])
            squares.append(sums[1])
        return Evidence(
            np.array([len(self) if weight is None else weight.sum()], float),
            np.concatenate(totals, dtype=float)[:, None],
            None if self.targets.all_classes else np.concatenate(squares, dtype=float)[:, None],
            None if weight is None else np.array([np.count_nonzero(weight)], float),
        )

    def weights_tell_classes(self) -> bool:
        """Whether these are class weights: one for each class, and not all the same."""
        weight = self.weight
        if weight is None or weight.min() == weight.max():
            return False
        for target, classes in zip(self.targets.each, self.values, strict=True):
            if target.kind != "continuous":
                of_class = np.zeros(target.width + 1)
                of_class[classes] = weight
                if (of_class[classes] == weight).all():
                    return True
        return False

    def count_rows(self, sets: Integers, size: int) -> Floats | None:
        """The `Evidence.rows` of each set."""
        if self.weight is None:
            return None
        return np.bincount(sets, self.weight > 0, size).astype(float)

    def tally(self, sets: Integers, size: int) -> Evidence:
        """The evidence of ``size`` sets, where row ``i`` is in set ``sets[i]``."""
        step = max(BLOCK, 2 * size * len(self.targets.owners))
        if len(sets) > 2 * step:
            # Few sets are cheap to add up, and a block of rows at a time needs no fresh memory.
            parts = (self.take(rows).tally(sets[rows], size) for rows in blocks(len(sets), step))
            return reduce(operator.add, parts)
        weight: Any = None
        totals, squares = [], []
        for target, values in zip(self.targets.each, self.values, strict=True):
            if target.kind == "continuous":
                powers = _powers(values, target, self.weight)
                total, square = (np.bincount(sets, part, size)[None] for part in powers)
            else:
                # One pass counts every class, and their sum is the weight.
                classes = 2 if target.kind == "binary" else target.width
                index: Integers = values.astype(np.int32 if size <= BLOCK else np.intp)
                index *= size
                index += sets
                counts = np.bincount(index, self.weight, classes * size).reshape(classes, size)
                del index
                if target.kind == "binary":
                    counts[0] += counts[1]
                    weight, total = counts[0], counts[1:]
                else:
                    weight, total = counts.sum(axis=0), counts
                square = total
            totals.append(total)
            squares.append(square)
        if weight is None:
            weight = np.bincount(sets, self.weight, size)
        plain = self.targets.all_classes
        return Evidence(weight, _stack(totals), None if plain else _stack(squares))


def _powers(values: np.ndarray, target: Target, weight: Floats | None) -> tuple[Floats, Floats]:
    centred = values - target.center if target.center else values
    weighted = centred if weight is None else centred * weight
    return weighted, weighted * centred


def _stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
