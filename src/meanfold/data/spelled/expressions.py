"""Amounts and dates as text, read by the regular expressions of an engine.

The functions here give the numbers that `numbers` and `dates` give in memory. They are written once
for lazy frames and for SQL, which each supply the `TextOps`. Their patterns keep to the syntax that
RE2, Rust, Java and PostgreSQL share.
"""

import re
from collections.abc import Mapping
from typing import Protocol, TypeVar

from meanfold.data.spelled.dates import MONTHS, pattern_of
from meanfold.data.spelled.numbers import MARKS, DecimalMark, digits_pattern, placings_of
from meanfold.data.spelled.shapes import LOOKALIKES, thousands_marks

Value = TypeVar("Value")

_FIELDS = {"year", "short_year", "quarter", "month", "month_name", "day", "weekday_name"}
_FIELDS |= {"hour", "half", "minute", "second", "fraction"}
"""The fields of a date that `as_iso` reads or can do without."""


class TextOps(Protocol[Value]):
    """What an engine does with text. Each result is null where the text is."""

    def fits(self, text: Value, pattern: str) -> Value:
        """Whether the pattern is found in the text."""

    def replaced(self, text: Value, pattern: str, new: str) -> Value:
        """The text with ``new`` in the place of each match."""

    def group(self, text: Value, pattern: str) -> Value:
        """The one group of a pattern that fits the whole text. It is empty if it was left out."""

    def joined(self, *texts: Value | str) -> Value:
        """The texts one after the other."""

    def padded(self, digits: Value) -> Value:
        """Up to two digits, with zeros before them to make two."""

    def looked_up(self, text: Value, table: Mapping[str, str]) -> Value:
        """The entry for the text in lower case, or null."""

    def number(self, text: Value) -> Value:
        """The float that plain digits spell."""

    def where(self, condition: Value, then: Value, otherwise: Value | None = None) -> Value:
        """One of two values. The first may be computed for other rows too."""


def _any_of(characters: str) -> str:
    """The pattern of these characters, and of those that are read as one of them."""
    alike = [other for other, plain in LOOKALIKES.items() if plain in characters]
    return f"[{characters}{''.join(alike)}]"  # A minus must come first.


def _word(word: str) -> str:
    """The pattern of a word in any case. A full stop in it may be left out."""
    letters = {".": "[.]?", " ": _any_of(" ")}
    return "".join(letters.get(one, f"[{''.join(sorted({one, one.upper()[-1]}))}]") for one in word)


def amounts(ops: TextOps[Value], text: Value, mark: DecimalMark, unit: str) -> Value:
    """Return the number in each text as `numbers.read_number` does, for any unit but seconds."""
    space, sign, minus = _any_of(" "), _any_of("-+"), _any_of("-")
    gap = f"{space}*"
    digits = digits_pattern(mark).replace(r"\d", "[0-9]").replace("e", "[eE]")
    digits = digits.replace("[ ]", _any_of(" ")).replace("[']", _any_of("'")).replace("[+-]", sign)
    spellings, currencies = [], set()
    for before, after in placings_of(unit):
        currency, suffix = _word(before), _word(after)
        currencies.add(currency)
        number = f"(?:{digits}|{minus})" if before else f"(?:{digits})"
        opened = f"(?:[(]{gap}{currency}|{currency}{gap}[(]){gap}{number}{gap}"
        spellings += [
            f"(?:{sign}?{gap}{currency}|{currency}{gap}{sign}){gap}{number}{gap}{suffix}",
            f"{opened}(?:[)]{gap}{suffix}|{suffix}{gap}[)])",
            f"{currency}{gap}(?:{digits}){minus}{space + gap + suffix if after else ''}",
        ]
    known = ops.where(ops.fits(text, f"^{gap}(?:{'|'.join(spellings)}){gap}$"), text)
    # The longest currency comes first, as the full stop of "Rs.500" is no decimal mark.
    currency = "|".join(sorted(currencies, key=len, reverse=True)).rstrip("|") or "[$]"
    signs = f"{_any_of('-+( ')}*"
    bare = ops.replaced(known, f"^{signs}(?:{currency})?{signs}|[^0-9]+$", "")
    bare = ops.replaced(bare, _any_of(thousands_marks(MARKS[mark])), "")
    for written, plain in {"[,]": ".", minus: "-"}.items():
        bare = ops.replaced(bare, written, plain)
    minus_first = f"^[^0-9]*{_any_of('-(')}.*[1-9]"
    minus_last = f"[1-9](?:.*[0-9])?{minus}[^0-9]*$"
    is_negative = ops.fits(known, f"{minus_first}|{minus_last}")
    return ops.where(
        is_negative, ops.number(ops.joined("-0", bare)), ops.number(ops.joined("0", bare))
    )


def has_expression(date_format: str) -> bool:
    """Tell whether `as_iso` reads a format. It reads no zones, weeks or days of the year."""
    return pattern_of(date_format).groupindex.keys() <= _FIELDS


def date_pattern(date_format: str, group: str | None = None) -> str:
    """Return the pattern of a format for an engine, in which only one field is a group."""
    pattern = pattern_of(date_format).pattern.replace(r"\d", "[0-9]")
    pattern = re.sub(r"\(\?P<(\w+)>", lambda field: "(" if field[1] == group else "(?:", pattern)
    return f"(?i)^{pattern}$"


def as_iso(ops: TextOps[Value], text: Value, date_format: str, first_year: int) -> Value:
    """Respell text that fits its `date_pattern` as ``2024-03-31 14:05:00``, valid or not."""
    names = pattern_of(date_format).groupindex

    def field(name: str) -> Value:
        return ops.group(text, date_pattern(date_format, name))

    def padded(name: str, default: str) -> Value | str:
        return ops.padded(field(name)) if name in names else default

    if "short_year" in names:
        years = {f"{year % 100:02}": str(year) for year in range(first_year, first_year + 100)}
        year = ops.looked_up(ops.padded(field("short_year")), years)
    else:
        year = field("year")
    month = padded("month", "01")
    if "month_name" in names:
        months = {name[:end]: f"{at:02}" for at, name in enumerate(MONTHS, 1) for end in (3, None)}
        month = ops.looked_up(field("month_name"), months)
    if "quarter" in names:
        month = ops.looked_up(field("quarter"), {"1": "01", "2": "04", "3": "07", "4": "10"})
    hours = {f"{hour:02}": f"{hour:02}" for hour in range(24)}
    hours |= {f"{hour % 12 or 12:02}{'ap'[hour // 12]}": f"{hour:02}" for hour in range(24)}
    half = field("half") if "half" in names else ""
    hour = ops.looked_up(ops.joined(padded("hour", "00"), half), hours)
    day, minute, second = padded("day", "01"), padded("minute", "00"), padded("second", "00")
    return ops.joined(year, "-", month, "-", day, " ", hour, ":", minute, ":", second)
