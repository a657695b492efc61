"""The labels and weights of rows in memory, and their sums by any grouping."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.arithmetic import Floats, Integers, Mask
from meanfold.errors import listed
from meanfold.evidence import Evidence
from meanfold.levels import BLOCK, Dictionary, blocks
from meanfold.target import (
    MOST_GUESSED,
    Target,
    Targets,
    class_target,
    guess_kind,
    require_few_classes,
    require_labels,
)
from meanfold.values import decoded, describe, kind_of, to_floats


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
        if len(sets) > BLOCK and size * len(self.targets.owners) <= BLOCK // 2:
            # Few sets are cheap to add up, and a block of rows at a time stays in cache.
            parts = (self.take(rows).tally(sets[rows], size) for rows in blocks(len(sets)))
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
                index = np.multiply(values, size, dtype=np.intp)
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


@dataclass(frozen=True)
class TargetColumn:
    """One target as the user gave it."""

    name: str
    values: pa.Array
    categorical: bool

    def read(self, kind: str, pos_label: Any, *, allow_missing: bool) -> tuple[Target, np.ndarray]:
        """Decide what the target is, and turn it into numbers."""
        family = self._check(allow_missing)
        numeric = family == "number" and not self.categorical and self.values.type != pa.bool_()
        if kind == "auto" and numeric and len(self.values[:2000].unique()) > MOST_GUESSED + 1:
            kind = "continuous"  # settled without hashing every label
        if kind != "continuous":
            dictionary, codes = Dictionary.of(self.values)
            distinct = dictionary.values.drop_null()
            if kind == "auto":
                n_rows = len(self.values) - self.values.null_count
                some = sorted(distinct[: MOST_GUESSED + 1].to_pylist())
                kind = guess_kind(self.name, some, n_rows, numeric=numeric)
            if kind != "continuous":
                require_few_classes(self.name, len(distinct))
                wanted: Any = kind
                target = class_target(self.name, wanted, sorted(distinct.to_pylist()), pos_label)
                return target, self._classes(target, distinct, codes)
        amounts = self._amounts()
        target = Target(self.name, "continuous", center=_center(amounts))
        return target, self._filled(amounts, target)

    def read_as(self, target: Target, *, allow_missing: bool) -> np.ndarray:
        """Turn the labels into numbers for a target that is already settled."""
        self._check(allow_missing)
        if target.kind == "continuous":
            return self._filled(self._amounts(), target)
        dictionary, codes = Dictionary.of(self.values)
        return self._classes(target, dictionary.values.drop_null(), codes)

    def _check(self, allow_missing: bool) -> str:
        values = self.values
        infinite = pc.is_inf(values).true_count if pa.types.is_floating(values.type) else 0
        require_labels(self.name, values.null_count, infinite, len(values), allow=allow_missing)
        if (family := kind_of(values.type)) not in ("number", "text"):
            raise ValueError(
                f"Unknown label type: the target {self.name!r} holds {describe(values.type)}. "
                "Convert it to numbers only or to text only."
            )
        return family

    def _amounts(self) -> Floats:
        if kind_of(self.values.type) != "number":
            raise ValueError(
                f"The target {self.name!r} holds text, which cannot be continuous. Convert it to "
                "numbers, or set target_type='multiclass'."
            )
        return to_floats(decoded(self.values))

    def _filled(self, amounts: Floats, target: Target) -> Floats:
        return np.nan_to_num(amounts, nan=target.center) if self.values.null_count else amounts

    def _classes(self, target: Target, distinct: pa.Array, codes: Integers) -> Integers:
        position = {label: index for index, label in enumerate(target.classes)}
        labels = distinct.to_pylist()
        if unknown := [label for label in labels if label not in position]:
            raise ValueError(
                f"The target {self.name!r} has the class(es) {listed(unknown)}, but its classes "
                f"are fixed as {listed(target.classes)}. State them all with classes= in the "
                "first partial_fit or, if the labels are amounts, set target_type='continuous'."
            )
        numbers = np.array([position[label] for label in labels] + [0], np.int16)
        if target.kind == "binary":
            numbers = (numbers == target.positive).astype(np.int8)
        if (numbers[:-1] == np.arange(len(labels))).all() and not self.values.null_count:
            return codes.astype(numbers.dtype)
        return numbers.take(codes, mode="wrap")


def _center(amounts: Floats) -> float:
    """A typical label if the labels lie far from 0 for their spread; else 0, which adds exactly."""
    sample = amounts[:: max(len(amounts) // 1000, 1)]
    if np.isnan(sample).any():
        sample = amounts[~np.isnan(amounts)]
    ordered = np.sort(sample)
    low, middle, high = (ordered[len(ordered) * tenth // 10] for tenth in (1, 5, 9))
    return float(middle) if abs(middle) > 8 * (high - low) else 0.0
