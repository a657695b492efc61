"""Reading one target in memory: what kind it is, and its labels as numbers."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import Kind, decoded, describe, kind_of, to_floats
from meanfold.errors import DataError, MeanfoldError, listed
from meanfold.levels import Dictionary
from meanfold.targets.target import (
    MAX_CLASSES,
    MOST_GUESSED,
    Target,
    TargetKind,
    class_target,
    guess_kind,
    require_few_classes,
    require_labels,
    warn_of_one_class,
)


@dataclass(frozen=True)
class TargetColumn:
    """One target as the user gave it."""

    name: str
    values: pa.Array
    categorical: bool

    def read(
        self, kind: str, pos_label: object, *, allow_missing: bool
    ) -> tuple[Target, np.ndarray]:
        """Decide what the target is, and turn it into numbers."""
        family = self._check(allow_missing)
        numeric = family == Kind.NUMBER and not self.categorical and self.values.type != pa.bool_()
        if kind == "auto" and numeric and len(self.values[:2000].unique()) > MOST_GUESSED + 1:
            kind = "continuous"  # settled without hashing every label
        if kind != "continuous":
            dictionary, codes = Dictionary.of(self.values)
            distinct = dictionary.values.drop_null()
            if kind == "auto":
                n_rows = len(self.values) - self.values.null_count
                some = distinct[: MAX_CLASSES + 1]
                order = pc.sort_indices(some).to_numpy()
                counts = np.bincount(codes)[order].tolist() if numeric and len(some) > 2 else []
                values = some.take(order).to_pylist()
                kind = guess_kind(self.name, values, n_rows, numeric=numeric, counts=counts)
            if kind != "continuous":
                require_few_classes(self.name, len(distinct))
                classes = sorted(distinct.to_pylist())
                target = class_target(self.name, cast(TargetKind, kind), classes, pos_label)
                if len(distinct) == 1:
                    warn_of_one_class(target, distinct[0].as_py())
                return target, self._classes(target, distinct, codes)
        amounts = self._amounts()
        target = Target(self.name, "continuous", offset=_offset(amounts))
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
        if (family := kind_of(values.type)) not in (Kind.NUMBER, Kind.TEXT):
            raise MeanfoldError(
                f"Unknown label type: the target {self.name!r} holds {describe(values.type)}. "
                "Convert it to numbers only or to text only."
            )
        return family

    def _amounts(self) -> Floats:
        if kind_of(self.values.type) != Kind.NUMBER:
            raise DataError(
                "The target {column!r} holds text, which cannot be continuous.",
                "Convert it to numbers, or set `target_type='multiclass'`.",
                parameter="target_type",
                column=self.name,
            )
        return to_floats(decoded(self.values))

    def _filled(self, amounts: Floats, target: Target) -> Floats:
        return np.nan_to_num(amounts, nan=target.offset) if self.values.null_count else amounts

    def _classes(self, target: Target, distinct: pa.Array, codes: Integers) -> Integers:
        position = {label: index for index, label in enumerate(target.classes)}
        labels = distinct.to_pylist()
        if unknown := [label for label in labels if label not in position]:
            raise MeanfoldError(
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


def _offset(amounts: Floats) -> float:
    """A typical label if the labels lie far from 0 for their spread; else 0, which adds exactly."""
    sample = amounts[:: max(len(amounts) // 1000, 1)]
    if np.isnan(sample).any():
        sample = amounts[~np.isnan(amounts)]
    ordered = np.sort(sample)
    low, middle, high = (ordered[len(ordered) * tenth // 10] for tenth in (1, 5, 9))
    return float(middle) if abs(middle) > 8 * (high - low) else 0.0
