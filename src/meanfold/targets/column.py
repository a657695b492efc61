"""Reading one target in memory: what kind it is, and its labels as numbers."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import Kind, decoded, describe, kind_of, to_floats
from meanfold.errors import DataError, listed
from meanfold.levels import Dictionary
from meanfold.targets.guessing import MOST_GUESSED, guess_kind
from meanfold.targets.target import (
    MAX_CLASSES,
    Target,
    TargetKind,
    class_target,
    require_few_classes,
    require_labels,
    warn_of_one_class,
)

_FIRST_ROWS = 2000
"""So many labels usually show that a target is continuous, without hashing all of them."""
_OFFSET_SAMPLE = 1000
"""The offset of a continuous target is judged on about so many evenly spaced labels."""
_FAR_FROM_ZERO = 8
"""Labels get an offset if their median is this many times their spread away from 0."""


@dataclass(frozen=True)
class TargetColumn:
    """One target as the user gave it."""

    name: str
    values: pa.Array
    categorical: bool
    """Whether the column was declared as categories, so that even its numbers are classes."""

    def read(
        self, kind: str, pos_label: object, *, allow_missing: bool
    ) -> tuple[Target, np.ndarray]:
        """Settle what the target is, given ``target_type`` as ``kind``, and return its numbers."""
        self._check(allow_missing=allow_missing)
        if kind == "continuous" or (kind == "auto" and self._is_plainly_continuous()):
            return self._read_amounts()
        dictionary, codes = Dictionary.of(self.values)
        distinct = dictionary.values.drop_null()
        if kind == "auto":
            kind = self._guess_kind(distinct, codes)
        if kind == "continuous":
            return self._read_amounts()

        require_few_classes(self.name, len(distinct))
        classes = sorted(distinct.to_pylist())
        target = class_target(self.name, cast(TargetKind, kind), classes, pos_label)
        if len(classes) == 1:
            warn_of_one_class(target, classes[0])
        return target, self._class_numbers(target, distinct, codes)

    def read_as(self, target: Target, *, allow_missing: bool) -> np.ndarray:
        """Turn the labels into numbers for a target that is already settled."""
        self._check(allow_missing=allow_missing)
        if target.kind == "continuous":
            return self._without_gaps(self._amounts(), target)
        dictionary, codes = Dictionary.of(self.values)
        return self._class_numbers(target, dictionary.values.drop_null(), codes)

    def _check(self, *, allow_missing: bool) -> None:
        values = self.values
        infinite = pc.is_inf(values).true_count if pa.types.is_floating(values.type) else 0
        require_labels(self.name, values.null_count, infinite, len(values), allow=allow_missing)
        if kind_of(values.type) not in (Kind.NUMBER, Kind.TEXT):
            raise DataError(
                "Unknown label type: the target {column!r} holds {held}.",
                "Convert it to numbers only or to text only.",
                column=self.name,
                held=describe(values.type),
            )

    @property
    def _is_numeric(self) -> bool:
        """Whether the labels could be amounts."""
        if self.categorical or self.values.type == pa.bool_():
            return False
        return kind_of(self.values.type) == Kind.NUMBER

    def _is_plainly_continuous(self) -> bool:
        # One of the distinct values may be the missing one.
        return self._is_numeric and len(self.values[:_FIRST_ROWS].unique()) > MOST_GUESSED + 1

    def _guess_kind(self, distinct: pa.Array, codes: Integers) -> TargetKind:
        some = distinct[: MAX_CLASSES + 1]
        order = pc.sort_indices(some).to_numpy()
        counts = []
        if self._is_numeric and len(some) > 2:
            counts = np.bincount(codes)[order].tolist()
        n_labels = len(self.values) - self.values.null_count
        values = some.take(order).to_pylist()
        return guess_kind(self.name, values, n_labels, numeric=self._is_numeric, counts=counts)

    def _read_amounts(self) -> tuple[Target, Floats]:
        amounts = self._amounts()
        target = Target(self.name, "continuous", offset=_offset(amounts))
        return target, self._without_gaps(amounts, target)

    def _amounts(self) -> Floats:
        if kind_of(self.values.type) != Kind.NUMBER:
            raise DataError(
                "The target {column!r} holds text, which cannot be continuous.",
                "Convert it to numbers, or set `target_type='multiclass'`.",
                parameter="target_type",
                column=self.name,
            )
        return to_floats(decoded(self.values))

    def _without_gaps(self, amounts: Floats, target: Target) -> Floats:
        """Fill in missing labels. Their rows weigh 0, but a NaN would still spoil the sums."""
        return np.nan_to_num(amounts, nan=target.offset) if self.values.null_count else amounts

    def _class_numbers(self, target: Target, distinct: pa.Array, codes: Integers) -> Integers:
        """Return each row's class as its position or, for a binary target, 1 if it is positive."""
        position = {label: index for index, label in enumerate(target.classes)}
        labels = distinct.to_pylist()
        unknown = [label for label in labels if label not in position]
        if unknown:
            raise DataError(
                "The target {column!r} has the class(es) {unknown}, but its classes are fixed as "
                "{classes}.",
                "State them all with classes= in the first partial_fit or, if the labels are "
                "amounts, set `target_type='continuous'`.",
                column=self.name,
                unknown=listed(unknown),
                classes=listed(target.classes),
            )
        # The code after the last label is that of a missing one, for which any class will do.
        number_of_code = np.array([position[label] for label in labels] + [0], np.int16)
        if target.kind == "binary":
            number_of_code = (number_of_code == target.positive).astype(np.int8)
        codes_are_the_numbers = (number_of_code[:-1] == np.arange(len(labels))).all()
        if codes_are_the_numbers and not self.values.null_count:
            return codes.astype(number_of_code.dtype)
        return number_of_code.take(codes, mode="wrap")


def _offset(amounts: Floats) -> float:
    """Return a typical label if the labels lie far from 0 for their spread, and else 0.

    Zero is preferred, because sums without an offset add up exactly across fits.
    """
    sample = amounts[:: max(len(amounts) // _OFFSET_SAMPLE, 1)]
    if np.isnan(sample).any():
        sample = amounts[~np.isnan(amounts)]
    ordered = np.sort(sample)
    low, median, high = (ordered[len(ordered) * tenth // 10] for tenth in (1, 5, 9))
    return float(median) if abs(median) > _FAR_FROM_ZERO * (high - low) else 0.0
