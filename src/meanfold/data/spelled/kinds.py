"""What kind of values a column holds: numbers, dates, booleans or just text.

A typed column declares its kind. For a column of text, `count_spellings` counts the cells that fit
each of a few patterns, and `plain_kind` tells from those counts whether it has a type of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.spelled.cells import MISSING, TEXT, fits, trimmed
from meanfold.data.spelled.codes import CODE, IN_GROUPS
from meanfold.data.spelled.numbers import NUMBER, DecimalMark, likelier_mark, number_pattern
from meanfold.data.spelled.shapes import shapes_of

CellKind = Literal[
    "text", "list", "integer", "number", "amount", "date", "boolean", "empty", "other"
]
"""An ``amount`` is text that is nearly numbers: it has units, or a few stray words."""

NUMERIC_KINDS: tuple[CellKind, ...] = ("integer", "number")

# Both tables give the pattern for a field of SpellingCounts. The second is not needed for cells
# that are all numbers.
_NUMBER_PATTERNS = {
    "filled": "(?s).*",
    "integers": r"[+-]?\d{1,18}",
    "point_numbers": number_pattern("point"),
    "comma_numbers": number_pattern("comma"),
    "numbers": NUMBER,
    "marked": r"[+-]?[\d ']*[.,].*",
    "codes": CODE,
    "in_groups": IN_GROUPS,
}
_WORD_PATTERNS = {
    "missing": MISSING,
    "booleans": "(?i)true|false",
}


@dataclass(frozen=True)
class SpellingCounts:
    """How many cells of a text column have each spelling. A cell may count in several fields."""

    written: int = 0
    """The cells that are not null."""
    filled: int = 0
    """The cells that hold more than spaces."""
    missing: int = 0
    """The cells that spell a missing value, such as ``NA``."""
    integers: int = 0
    """The cells that are whole numbers, short enough for 64 bits."""
    point_numbers: int = 0
    """The cells that are numbers if the decimal mark is a point."""
    comma_numbers: int = 0
    """The cells that are numbers if the decimal mark is a comma."""
    numbers: int = 0
    """The cells that are numbers under either decimal mark."""
    marked: int = 0
    """The cells that begin like a number and have a point or a comma."""
    codes: int = 0
    """The cells that a number would not keep: leading zeros, too many digits, or a phone's plus."""
    in_groups: int = 0
    """The cells such as ``453 431 461``, whose shape does not tell a number from a code."""
    booleans: int = 0
    """The cells that spell true or false."""

    @property
    def known(self) -> int:
        """The cells that hold a value."""
        return self.filled - self.missing

    @property
    def likelier_mark(self) -> DecimalMark | None:
        """The decimal mark under which more cells are numbers, or None if that tells nothing."""
        return likelier_mark(self.point_numbers, self.comma_numbers)

    def numbers_with(self, mark: DecimalMark) -> int:
        """Return how many cells are numbers under this decimal mark."""
        return self.point_numbers if mark == "point" else self.comma_numbers


def count_spellings(batches: Iterable[Sequence[pa.Array]], n_columns: int) -> list[SpellingCounts]:
    """Count the spellings in each of some `TEXT` columns. A batch has one array for each column.

    Arrow compiles a pattern at each use, so it pays to give many short columns together.
    """
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(n_columns))
    for batch in batches:
        by_column = [_count_shapes(cells) for cells in batch]
        shapes, n_rows = pa.concat_arrays(by_column).flatten()
        column_of_shape = np.repeat(np.arange(n_columns), [len(counts) for counts in by_column])
        for spelling, is_match in _spellings_of(shapes).items():
            matching_rows = pc.if_else(is_match, n_rows, 0)
            totals[spelling] += np.bincount(column_of_shape, matching_rows, n_columns)
    return [
        SpellingCounts(**{spelling: int(counts[at]) for spelling, counts in totals.items()})
        for at in range(n_columns)
    ]


def _count_shapes(cells: pa.Array) -> pa.StructArray:
    """Count the cells by their shape. A few shapes stand for all the numbers of a column."""
    shapes = shapes_of(cells, keep_zeros=True)
    sizes = np.bincount(shapes.indices.drop_null().to_numpy(), minlength=len(shapes.dictionary))
    return pa.StructArray.from_arrays([shapes.dictionary, pa.array(sizes)], ["shape", "size"])


def _spellings_of(cells: pa.Array) -> dict[str, pa.Array]:
    """Tell for fields of `SpellingCounts` which of the cells count in them."""
    tidied = trimmed(cells)
    patterns = _NUMBER_PATTERNS
    if fits(tidied, NUMBER).false_count:
        patterns = patterns | _WORD_PATTERNS
    matches = {name: fits(tidied, pattern).fill_null(False) for name, pattern in patterns.items()}
    return {"written": cells.is_valid(), **matches}


def plain_kind(counts: SpellingCounts) -> CellKind | None:
    """Tell what all cells of a text column spell, or None if they are not plainly of one type."""
    known = counts.known
    if not known:
        return "text" if counts.filled else "empty"
    if counts.booleans == known:
        return "boolean"
    if known not in (counts.point_numbers, counts.comma_numbers):
        return None
    if counts.codes:
        return "text"
    return "integer" if counts.integers == known else "number"


def declared_kind(arrow_type: pa.DataType) -> CellKind:
    """Return the kind that an Arrow type declares. Records and nested lists are ``other``."""
    if isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return "other" if arrow_type.value_type.num_fields else "list"
    if arrow_type in (TEXT, pa.string(), pa.uuid()):
        return "text"
    if pa.types.is_integer(arrow_type):
        return "integer"
    if pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return "number"
    if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type):
        return "date"
    if arrow_type == pa.bool_():
        return "boolean"
    if arrow_type == pa.null():
        return "empty"
    return "other"
