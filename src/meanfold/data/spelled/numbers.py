"""Numbers as text: plain ones such as ``1.234,5``, and amounts such as ``($40)`` or ``45,000 kms``.

A column has one decimal mark and one *unit*, which `mark_of` and `units_of` find. A unit is
dropped and never converted, so ``8.9%`` is 8.9. Only durations, whose unit is `SECONDS`, are put on
one scale.
"""

import re
from collections import Counter
from functools import cache, partial
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.spelled.cells import holds_any
from meanfold.data.spelled.durations import match_duration, read_duration
from meanfold.data.spelled.shapes import Alike, Shapes, plain, thousands_marks

DecimalMark = Literal["point", "comma"]

MARKS: dict[DecimalMark, str] = {"point": ".", "comma": ","}

NEARLY_ALL = 0.95
"""The share of cells that makes a column dates or amounts. The rest may be slips of the pen."""

SECONDS = "second"
"""The unit of durations and times of day."""

LAKHS = r"\d\d?(?:,\d\d)+,\d{3}(?:\.\d+)?"
"""The pattern of numbers that are grouped as in India: 4,25,000."""

_MULTIPLES = {"k", "m", "mm", "mn", "b", "bn", "t", "l", "cr"}
_MULTIPLES |= {"thousand", "million", "billion", "lakh", "lac", "crore"}
"""Units that may multiply a number. Beside ``1.2k``, a bare ``900`` is on another scale."""

_SYMBOL = "[$\xa2-\xa5\u0e3f\u20a0-\u20c0]"
_CURRENCY = rf"[a-z]{{0,2}}{_SYMBOL}|rs\.?|kr\.?|usd|eur|gbp|chf|jpy|cny|inr|cad|aud"
_LETTER = "a-z\xb0\xb2\xb3\xb5\xc0-\u1fff\u3040-\ud7af"
_WORD = rf"[{_LETTER}]\.?(?:[{_LETTER}/]\.?){{0,11}}"
_UNIT = rf"[%\u2030]|[a-z]{{0,2}}{_SYMBOL}|{_WORD}(?: {_WORD})?"


def unsigned_pattern(mark: DecimalMark) -> str:
    """Return the pattern of digits with this decimal mark, with or without thousands set apart."""
    point = r"\." if mark == "point" else ","
    separators = thousands_marks(MARKS[mark])
    grouped = [rf"[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+" for separator in separators]
    whole = "|".join([*grouped, r"\d+"])
    return rf"(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?"


def number_pattern(mark: DecimalMark) -> str:
    """Return the pattern of plain numbers with this decimal mark."""
    return rf"(?i)[+-]?({unsigned_pattern(mark)}|inf(inity)?)"


NUMBER = f"{number_pattern('point')}|{number_pattern('comma')}"
"""The pattern of plain numbers with either decimal mark."""


def parse_numbers(cells: pa.Array, mark: DecimalMark, arrow_type: pa.DataType) -> pa.Array:
    """Convert cells that are known to fit the `number_pattern` of this mark to any type."""
    thousands = "," if mark == "point" else "."
    for character in (thousands, " ", "'", "+"):
        if holds_any(cells, character):
            cells = pc.replace_substring(cells, character, "")
    if mark == "comma":
        cells = pc.replace_substring(cells, ",", ".")
    return cells.cast(arrow_type)


# Amounts


class _Amount(NamedTuple):
    """The parts of a number that may have a sign and a unit."""

    digits: tuple[int, int] | None
    """Where its digits are. There are none in the ``$ -`` that accountants write for 0."""
    sign: int
    unit: str


def digits_pattern(mark: DecimalMark) -> str:
    """Return the pattern of the digits of an amount."""
    return unsigned_pattern(mark) + (f"|{LAKHS}" if mark == "point" else "")


@cache
def _amount_pattern(mark: DecimalMark) -> re.Pattern[str]:
    digits = digits_pattern(mark)
    return re.compile(
        rf" *([-+(]?) *(?:({_CURRENCY}) *([-+(]?) *)?(?:({digits})(-(?= |$))?|-)"
        rf" *(\)?) *({_UNIT})? *(\)?) *",
        re.ASCII | re.IGNORECASE,
    )


def _amount(text: str, mark: DecimalMark) -> _Amount | None:
    match = _amount_pattern(mark).fullmatch(plain(text))
    if match is None:
        return None
    first, currency, second, digits, dash, third, unit, fourth = match.groups("")
    signs = first + second + dash + third + fourth
    if signs not in ("", "+", "-", "()") or not (digits or currency):
        return None
    if dash and digits.endswith(MARKS[mark]):  # In "499,-" it stands for no cents.
        signs = ""
    sign = -1 if signs in ("-", "()") else 1
    return _Amount(match.span(4) if digits else None, sign, standard_unit(f"{currency} {unit}"))


def standard_unit(unit: str) -> str:
    """Spell a unit without what does not change it: its case, full stops and the s of a plural."""
    words = unit.lower().replace(".", "").split()
    return " ".join(word.removesuffix("s") if _is_plural(word) else word for word in words)


def _is_plural(word: str) -> bool:
    return len(word) > 2 and word.isalpha()


def read_number(cells: Alike, mark: DecimalMark, unit: str) -> Any:
    """Return the numbers that cells spell, or None if they spell none or have another unit."""
    amount = _amount(cells.text, mark)
    if amount is None or not (amount.unit == unit or _is_bare(amount.unit, unit)):
        return read_duration(cells) if unit == SECONDS else None
    if amount.digits is None:
        return 0.0
    return amount.sign * cells.number(*amount.digits, MARKS[mark]) + 0.0  # No zero is negative.


def _is_bare(unit: str, unit_of_column: str) -> bool:
    """Whether a cell only leaves out its column's unit."""
    return not unit and unit_of_column not in _MULTIPLES


def placings_of(unit: str) -> list[tuple[str, str]]:
    """Return each way to write a unit: the text before the digits, and that after them.

    A full stop in either may be left out.
    """
    words = unit.split()
    endings = product(*[(word, f"{word}s") for word in words])
    placings = [("", "")] if _is_bare("", unit) else []
    for written in endings if words else ():
        for split, stop in product((0, 1), (".", "")):
            before = "".join(word + stop for word in written[:split])
            for dot in (".", ""):
                after = " ".join(dot.join(word) + dot for word in written[split:])
                amount = _amount(f"{before}1 {after}", "point")
                if (
                    amount
                    and amount.unit == unit
                    and amount.digits == (len(before), len(before) + 1)
                ):
                    placings.append((before, after))
                    break
    return list(dict.fromkeys(placings))


def read_numbers(cells: Shapes, mark: DecimalMark, unit: str) -> Floats:
    """Return the number in each cell of text, and NaN where `read_number` finds none."""
    return cells.read(partial(read_number, mark=mark, unit=unit), np.nan)


# Settling how a column is written


def likelier_mark(n_with_point: float, n_with_comma: float) -> DecimalMark | None:
    """Return the decimal mark under which more cells are numbers, or None if that tells nothing."""
    if n_with_point == n_with_comma:
        return None
    return "point" if n_with_point > n_with_comma else "comma"


def mark_of(shapes: Counter[str]) -> DecimalMark:
    """Return the decimal mark of cells, from their `Shapes.counts`. In doubt, it is the point."""
    counts = [sum(n for shape, n in shapes.items() if _amount(shape, mark)) for mark in MARKS]
    return likelier_mark(*counts) or ("comma" if _points_part_thousands(shapes) else "point")


def _points_part_thousands(shapes: Counter[str]) -> bool:
    """Whether numbers such as ``1.250`` stand beside ones such as ``950``."""
    amounts = {shape: _amount(shape, "comma") for shape in shapes}
    digits = {shape[slice(*one.digits)] for shape, one in amounts.items() if one and one.digits}
    return "111" in digits and any("." in number for number in digits)


def units_of(shapes: Counter[str], mark: DecimalMark) -> list[str]:
    """Return the unit of cells, and then any others that are too common to be slips of the pen.

    The unit of bare numbers is empty. The list is empty if no cell is a number.
    """
    units: Counter[str] = Counter()
    as_durations: Counter[str] = Counter()
    for shape, n_cells in shapes.items():
        amount = _amount(shape, mark)
        if match_duration(shape):
            as_durations[amount.unit if amount else SECONDS] += n_cells
        elif amount:
            units[amount.unit] += n_cells
    # "90 min" is an amount like any other, unless other spellings of time stand beside it.
    units.update({SECONDS: as_durations.total()} if len(as_durations) > 1 else as_durations)
    if not units:
        return []
    few = (1 - NEARLY_ALL) * units.total()
    n_bare = units.pop("", 0)
    if not units:
        return [""]
    [(unit, n_cells)] = units.most_common(1)
    if n_cells <= few < n_bare and unit[0].isalpha():
        unit = ""
    elif n_bare and not _is_bare("", unit):
        units[""] = n_bare
    others = Counter({other: n for other, n in units.items() if other != unit})
    if others.total() <= few:
        return [unit]
    return [unit, *(other for other, _ in others.most_common())]
