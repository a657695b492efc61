"""Reading the values of one target: what kind it is, and its labels as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import Kind, decoded, describe, kind_of, to_floats
from meanfold.errors import DataError, advise, listed
from meanfold.levels import Dictionary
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


# Telling from its values whether a target is binary, multi-class or continuous
#
# This is what ``target_type="auto"`` does. Where the values could mean either classes or amounts,
# it warns or refuses, and asks for ``target_type``.


MOST_GUESSED = 100
"""Numbers with more distinct values than this are always taken for amounts."""
_MOST_GUESSED_CLASSES = 20
"""Whole numbers with more distinct values than this are never taken for classes."""
_THIN_TOP = 0.05
"""If the top third of the values has less than this share of the rows, they look like counts."""
_FEW_CLASSES = 5
"""So many classes are plausible in any number of rows, as in a small example."""
_FEW_NUMBERS = 20
"""Up to so many texts such as ``3`` or ``36 months`` are the names of classes."""

_CURRENCY = r"(?:[A-Z]{0,2}[$¢£¥₹₩₽₺€])"
_CURRENCY_CODE = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|BRL|MXN"
    r"|ZAR|KRW|AED|Rs\.?|kr\.?"
)
"""Before a number, these count as a unit does after it. Other letters name things: ``ICD 10.5``."""
_NUMBER = re.compile(
    rf"(?:[(\s+\-\u2212]*(?:{_CURRENCY_CODE}))?"
    rf"[(\s+\-\u2212]*(?P<currency>{_CURRENCY}[(\s+\-\u2212]*)?"
    r"(?P<digits>(?:\d|[.,](?=\d))(?:[\d.,']|\s(?=\d))*)(?:[eE][+-]?\d+)?"
    rf"(?:\s?(?P<sign>%|{_CURRENCY})|\s?[^\W\d]{{1,8}})?[)\s]*"
)
"""A number as people write it, with a currency, a percent sign or a unit."""
_WHOLE = re.compile(r"\d+(?:\.0)?")


def guess_kind(
    name: str, values: Sequence[Any], n_rows: int, *, numeric: bool, counts: Sequence[int] = ()
) -> TargetKind:
    """Return the kind of the target ``name``, which has labels in ``n_rows`` rows.

    ``values`` are its sorted distinct values or, past `MAX_CLASSES`, any so many plus one.
    ``numeric`` is false for text, categorical and boolean targets. ``counts`` are the rows of each
    value, by which a guess may turn out doubtful.
    """
    if numeric:
        return _kind_of_numbers(name, values, n_rows, counts)
    if isinstance(values[0], str) and len(values) <= MAX_CLASSES:
        _require_text_of_classes(name, values, n_rows)
    return "binary" if len(values) <= 2 else "multiclass"


def _kind_of_numbers(
    name: str, values: Sequence[float], n_rows: int, counts: Sequence[int]
) -> TargetKind:
    n_values = len(values)
    if n_values > MOST_GUESSED or any(value != int(value) for value in values):
        return "continuous"
    if n_values == 2 or set(values) <= {0, 1}:
        return "binary"

    look_like_codes = values[0] in (0, 1) and values[-1] - values[0] == n_values - 1
    if n_values > _MOST_GUESSED_CLASSES and look_like_codes:
        raise DataError(
            "The target {column!r} holds every whole number from {low:g} to {high:g}, which may "
            "be class labels or amounts.",
            "Set `target_type='multiclass'` or `target_type='continuous'`.",
            parameter="target_type",
            column=name,
            low=values[0],
            high=values[-1],
        )
    if not 3 <= n_values <= _MOST_GUESSED_CLASSES or n_rows < 2 * n_values:
        return "continuous"
    if not isinstance(values[0], int) and not look_like_codes:
        return "continuous"

    doubt = _sign_of_amounts(values, counts)
    if doubt is not None:
        advise(
            "The target {column!r} is read as {count} classes, a column for each, but its values "
            "({values}) {doubt}.",
            "Set `target_type='continuous'` for their mean, or `target_type='multiclass'` if they "
            "are classes.",
            column=name,
            count=n_values,
            values=listed(values, 5),
            doubt=doubt,
        )
    return "multiclass"


def _sign_of_amounts(values: Sequence[float], counts: Sequence[int]) -> str | None:
    """Say why a few whole numbers may not be the codes of classes, if there is a reason."""
    if values[-1] - values[0] >= len(values):
        return "have gaps, as amounts do"
    top_third = counts[-max(len(values) // 3, 2) :]
    if len(values) > 3 and sum(top_third) < _THIN_TOP * sum(counts):
        return "thin out toward the top, as counts do"
    return None


def _require_text_of_classes(name: str, classes: Sequence[str], n_rows: int) -> None:
    """Refuse a text target whose distinct values are unlikely to be meant as classes."""
    are_many = len(classes) > _FEW_NUMBERS
    amounts = [text for text in classes if _is_amount(text, among_many=are_many)]
    if len(amounts) > len(classes) / 2:
        raise DataError(
            "The target {column!r} is text that reads as amounts, such as {examples}, so each "
            "amount would be a class.",
            "Convert it to numbers or, if these are classes, set `target_type={kind!r}`.",
            parameter="target_type",
            column=name,
            examples=listed(amounts[:3]),
            kind="multiclass" if len(classes) > 2 else "binary",
        )
    if len(classes) > max(n_rows / 2, _FEW_CLASSES):
        raise DataError(
            "The target {column!r} has {count:,} different texts in {rows:,} rows, too many to be "
            "classes.",
            "Check that it is the right column or, if these are classes, set "
            "`target_type='multiclass'`.",
            parameter="target_type",
            column=name,
            count=len(classes),
            rows=n_rows,
        )


def _is_amount(text: str, *, among_many: bool) -> bool:
    """Whether a text reads as an amount. A plain whole number does only ``among_many`` others."""
    number = _NUMBER.fullmatch(text)
    if number is None:
        return False
    if number["currency"] or number["sign"] or not _WHOLE.fullmatch(number["digits"]):
        return True
    has_leading_zero = len(number["digits"]) > 1 and number["digits"].startswith("0")
    return among_many and not has_leading_zero
