"""Telling from its values whether a target is binary, multi-class or continuous.

This is what ``target_type="auto"`` does. Where the values could mean either classes or amounts, it
warns or refuses, and asks for ``target_type``.
"""

import re
from collections.abc import Sequence
from typing import Any

from meanfold.errors import DataError, advise, listed
from meanfold.targets.target import MAX_CLASSES, TargetKind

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
