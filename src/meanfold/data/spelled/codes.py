"""Codes: text that would pass for numbers, but names things, as zip codes and phone numbers do."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.spelled.cells import fits
from meanfold.data.spelled.numbers import NEARLY_ALL
from meanfold.data.spelled.shapes import Shapes
from meanfold.data.values import mostly_repeat

CODE = r"[+-]?(0\d+([.,]\d+)?|\d{19,})|\+\d{7,}"
"""The pattern of what a number would not keep: leading zeros, too many digits, a phone's plus."""

IN_GROUPS = r"\+?\d{1,3}([ .]\d{3}){2,}"
"""The pattern of millions, which phone numbers and IP addresses may have too."""

_PHONE = r"\+\d{1,3}([ .]\d{3}){2,}|\d{3}( \d{3}){2}"
_BYTE = r"(25[0-5]|2[0-4]\d|[01]?\d?\d)"
_IP_ADDRESS = rf"{_BYTE}(\.{_BYTE}){{3}}"

_LETTERED = r"[A-Z]\d+(\.\d+)?"
"""The pattern of codes that stand among bare ones, as the diagnosis V57 does beside 428."""

_MOST_SLIPS = 3
"""So many different cells of that pattern may be slips of the pen."""

_WIDTH_OF_CODES = 5
"""Bare digits that all have one width, of at least this, are codes such as zip codes."""

_ROUND = r".*(0|9[59])"
"""The pattern of prices as people set them: 12500, 12995, 12999."""


def holds_codes(texts: pa.Array) -> bool:
    """Tell whether trimmed cells, of which none is null and most spell numbers, are codes."""
    shapes = Shapes(texts).counts()
    return (
        any(re.fullmatch(CODE, shape) for shape in shapes)
        or _are_addresses(texts, shapes)
        or _are_bare_codes(texts, shapes)
        or _are_partly_lettered(texts, shapes)
    )


def _are_partly_lettered(texts: pa.Array, shapes: Counter[str]) -> bool:
    if not any(re.fullmatch(_LETTERED, shape) for shape in shapes):
        return False
    lettered = texts.filter(fits(texts, _LETTERED))
    return len(lettered.unique()) > _MOST_SLIPS and mostly_repeat(texts)


def _are_addresses(texts: pa.Array, shapes: Counter[str]) -> bool:
    """Whether the cells that would be read as millions are phone numbers or IP addresses."""
    n_in_groups = sum(n for shape, n in shapes.items() if re.fullmatch(IN_GROUPS, shape))
    if n_in_groups <= shapes.total() / 2:
        return False
    in_groups = texts.filter(fits(texts, IN_GROUPS))
    # Of amounts that are as large, many are round.
    addresses = fits(in_groups, f"{_PHONE}|{_IP_ADDRESS}").true_count
    is_round = pc.ends_with(in_groups, "000").true_count > n_in_groups / 2
    return bool(addresses >= NEARLY_ALL * n_in_groups and not is_round)


def _are_bare_codes(texts: pa.Array, shapes: Counter[str]) -> bool:
    n_whole = sum(n for shape, n in shapes.items() if shape.removeprefix("-").isdigit())
    if n_whole == len(texts) and mostly_repeat(texts):
        return True  # No reader of files leaves these as text, so somebody meant them as levels.
    widths: Counter[int] = Counter()
    for shape, n_cells in shapes.items():
        if shape.isdigit() and len(shape) >= _WIDTH_OF_CODES:
            widths[len(shape)] += n_cells
    n_of_width = max(widths.values(), default=0)
    if n_of_width in (0, len(texts)):
        return n_of_width > 0
    # Amounts may be text only for a stray cell. But they seldom repeat, unless they are round.
    numbered = texts.filter(pc.match_substring_regex(texts, "[1-9]"))
    if n_of_width < NEARLY_ALL * len(numbered):
        return False
    return fits(numbered, _ROUND).true_count < len(numbered) / 3 and mostly_repeat(numbered)
