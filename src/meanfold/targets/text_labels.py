"""Text that is read as classes, although it holds amounts or free text."""

import re
from collections.abc import Sequence

from meanfold.errors import DataError, listed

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


def require_text_of_classes(name: str, classes: Sequence[str], n_rows: int) -> None:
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
    number = _NUMBER.fullmatch(text)
    if number is None:
        return False
    if number["currency"] or number["sign"] or not _WHOLE.fullmatch(number["digits"]):
        return True
    is_code = len(number["digits"]) > 1 and number["digits"].startswith("0")
    return among_many and not is_code
