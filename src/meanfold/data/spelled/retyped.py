"""Columns that were text at fit, and that a reader of files may give another type in new rows.

A reader types each batch by its own cells. So where ``5+`` made the numbers of rooms text in the
training rows, a single row holds an integer.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.spelled.cells import TEXT, fits, trimmed
from meanfold.data.spelled.numbers import NUMBER
from meanfold.data.values import MIXED, as_mixed, bare, decoded
from meanfold.errors import DataError

DOTTED = r"[+-]?[1-9]\d{0,2}\.\d{3}"
"""The pattern of thousands such as 12.500, which a reader of files takes for fractions."""

_AS_PRINTED = r"0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,8})\.\d{0,4}[1-9]"
"""The pattern of text that comes back the same from the float that it spells."""

_MOST_DIGITS = 15
"""A float keeps whole numbers of this many digits."""

_BOOLEANS = {"True": "False", "TRUE": "FALSE", "true": "false"}


@dataclass(frozen=True)
class TextAtFit:
    """What a search noted about such columns, to undo or refuse a reader's typing."""

    spellings: tuple[tuple[str, str], ...] = ()
    """Each column whose text can be restored, with its `spelling_of_one`."""
    dotted: tuple[str, ...] = ()
    """The columns that had `DOTTED` thousands."""

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Self:
        """Read what `to_json` wrote. Entries that are lacking name no column."""
        spellings, dotted = entries.get("spellings", {}), entries.get("dotted_columns", ())
        return cls(tuple(spellings.items()), tuple(dotted))

    def to_json(self) -> dict[str, Any]:
        return {"spellings": self._ones, "dotted_columns": self.dotted}

    @cached_property
    def _ones(self) -> dict[str, str]:
        return dict(self.spellings)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return (*self._ones, *self.dotted)

    def restore(self, name: str, cells: pa.Array) -> pa.Array:
        """Return a column of new rows as the keys must read it."""
        if name in self.dotted:
            _require_thousands_kept(cells, name)
        return _respelled(cells, self._ones[name]) if name in self._ones else cells


def spelling_of_one(levels: pa.Array) -> str | None:
    """Return how levels of text write a 1: as ``1``, with zeros as ``00001``, or as ``True``.

    A reader of files gives such a column as numbers or booleans whenever a batch has no other
    cell. The result is None if no level is one, or if not all of those could be restored.
    """
    numbers = levels.filter(fits(trimmed(levels), NUMBER))
    if not len(numbers):
        words = set(levels.filter(fits(trimmed(levels), "(?i)true|false")).to_pylist())
        spellings = (true for true, false in _BOOLEANS.items() if words <= {true, false})
        return next(spellings, None) if words else None
    if not fits(numbers, _AS_PRINTED).false_count:
        return "1"
    width = len(numbers[0].as_py())
    has_one_width = width <= _MOST_DIGITS and not fits(numbers, rf"\d{{{width}}}").false_count
    return "1".zfill(width) if has_one_width else None


def _respelled(cells: pa.Array, one: str) -> pa.Array:
    """Return cells that a reader has typed as the text that they were, by `spelling_of_one`.

    Cells of any other type stay as they are.
    """
    cells = decoded(cells)
    if one in _BOOLEANS:
        is_boolean = pa.types.is_boolean(cells.type)
        return pc.if_else(cells, one, _BOOLEANS[one]).cast(TEXT) if is_boolean else cells
    if not (pa.types.is_integer(cells.type) or cells.type in (pa.float64(), MIXED)):
        return cells
    coded = cells.dictionary_encode()
    texts = bare(as_mixed(coded.dictionary))
    padded = pc.utf8_lpad(texts, width=len(one), padding="0")
    return pc.if_else(fits(texts, r"\d+"), padded, texts).take(coded.indices)


def _require_thousands_kept(cells: pa.Array, name: str) -> None:
    """Refuse floats that may all be misread, in a column that had cells such as 12.500 at fit."""
    if not pa.types.is_floating(cells.type):
        return
    largest = pc.max(pc.abs(cells)).as_py()
    if largest is not None and 1 <= largest < 1000:
        raise DataError(
            "Column {column!r} held text with a point between thousands at fit, but holds floats "
            "now, so {value} may stand for {thousands}.",
            "Read it as text, as with dtype=str, or give whole numbers as integers.",
            column=name,
            value=largest,
            thousands=round(largest * 1000),
        )
