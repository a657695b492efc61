"""An input file as parts of Arrow rows, and its columns.

A `FileColumn` is a stored column with a list of conversions, which run on one part at a time, so a
file need not fit in memory. Every row keeps its place in the file, so that a refusal can name the
line of a bad cell::

    column.map(pc.is_inf).forbid("{cell}, but a label must be finite.", "Correct it.")
"""

import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold import Days, Number
from meanfold.cli.files.formats import FileFormat
from meanfold.cli.options import STANDARD, ReadOptions
from meanfold.cli.values.spelling import as_csv_text
from meanfold.cli.workspace import Workspace
from meanfold.data.spelled.cells import TEXT
from meanfold.data.spelled.kinds import CellKind, SpellingCounts
from meanfold.data.spelled.numbers import DecimalMark
from meanfold.errors import DataError, FileError, choices

PLACE = "place"
"""The stored column of numbers from which `InputFile.place_of` names the line of a row."""

_DIGEST_ROWS = 256
_LONGEST_SHOWN_CELL = 60

_SMALL_TABLE_CELLS = 2_000_000
_MOST_CELLS_PER_VALUE = 100


def stored_name(position: int) -> str:
    """Return the name under which the parts hold the file's column at this position."""
    return f"c{position}"


def original_name(stored_as: str) -> str:
    """Return the name under which the parts hold the cells of a stored column as they came.

    JSON and workbooks give each cell a type of its own, which is kept there to be written back.
    """
    return f"original_{stored_as}"


def tidy_name(name: str) -> str:
    """Return a column's name with single spaces, and with accents in their usual Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    """Return the form in which two spellings of a column's name are equal."""
    return tidy_name(name).casefold()


def is_nearly_empty(n_cells: int, n_values: int, limit: int = _SMALL_TABLE_CELLS) -> bool:
    """Tell whether a table of over ``limit`` cells is hardly filled.

    Empty cells cost as much as any, so a small file could otherwise take all the memory.
    """
    return n_cells > limit and n_cells > _MOST_CELLS_PER_VALUE * n_values


@dataclass
class ReadSettings:
    """How the training file was read, which settles a later file that fits several readings.

    The settings are saved in the encoder's notes, so the names of the fields must stay. The dicts
    go by the `folded` name of a column.
    """

    columns: list[str] = field(default_factory=list)
    """The names of the training file's columns, in their order."""
    digest: int | None = None
    """The `InputFile.digest` of the training file, or None for an encoder from Python."""
    spaces: str | None = None
    """The value of --spaces."""
    na: str | None = "keep"
    """The value of --na that held. An encoder whose notes lack it has kept such words as levels."""
    na_words: dict[str, str] = field(default_factory=dict)
    """For each key in which words such as ``NA`` were read as missing, the first such word."""
    kinds: dict[str, CellKind] = field(default_factory=dict)
    """The kind of each column that passed through."""
    marks: dict[str, DecimalMark] = field(default_factory=dict)
    """The decimal mark of each column of numbers that had one."""
    date_formats: dict[str, str] = field(default_factory=dict)
    """The format of each column of dates."""
    first_years: dict[str, int] = field(default_factory=dict)
    """Where years had two digits, the first of the hundred years that they stand for."""


@dataclass(eq=False)
class InputFile:
    """A file that has been read. Its rows are one part in memory, or else many parts on disk."""

    path: Path
    """The path that the user gave."""
    plain: Path
    """A file that holds the content unpacked."""
    format: FileFormat
    reading: ReadOptions
    work: Workspace
    settings: ReadSettings
    wanted: Sequence[str]
    """The names of columns that must be there, which tell the header from a title."""
    labels: Sequence[str]
    """The columns of the training file that new rows may lack."""

    # `read_file` fills in the fields below.
    place_of: Callable[[int], str] = str
    """A function that names a row, as in ``line 7``, given its number in the column `PLACE`."""
    separator: str | None = None
    """What stands between the fields of a CSV file, or between the records of a JSON array."""
    columns: list["FileColumn"] = field(default_factory=list)
    n_rows: int = 0
    stored_parts: list[pa.RecordBatch | Path] = field(default_factory=list)
    """The parts, or the scratch files that hold them. Rows beyond `n_rows` are left out."""

    spellings: dict[str, SpellingCounts] = field(default_factory=dict)
    """The answers of `spellings_of` so far, by the stored name of the column."""

    guesses: dict[str, Days | Number | None] = field(default_factory=dict)
    """In the same way, the answers of `guessed_key`."""

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD else str(self.path)

    def parts(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield the number of each part's first row, and the part. There is at least one."""
        start = 0
        for part in self.stored_parts:
            if isinstance(part, Path):
                part = pa.ipc.open_file(pa.memory_map(str(part))).get_batch(0)
            # A slice costs a step for each column, so it is made only where it is needed.
            if start + len(part) > self.n_rows:
                yield start, part[: max(self.n_rows - start, 0)]
            else:
                yield start, part
            start += len(part)

    @cached_property
    def by_name(self) -> dict[str, "FileColumn"]:
        """The columns by their `folded` name."""
        return {folded(column.name): column for column in self.columns}

    def find(self, name: str) -> "FileColumn | None":
        """Return the column of this name, in any letter case, or None."""
        return self.by_name.get(folded(name))

    def column(self, name: str, purpose: str = "which the encoder reads") -> "FileColumn":
        """Return the column of this name. If there is none, the refusal tells its ``purpose``."""
        if column := self.find(name):
            return column
        remedy = "{choices}"
        is_mistyped = bool(get_close_matches(folded(name), self.by_name, 1))
        if self.format.is_grid and self.reading.has_header and not is_mistyped:
            remedy += " If that is not the header, give --no-header, --skip or {option}."
        raise DataError(
            "{file} has no column {column!r} ({purpose}).",
            remedy,
            file=str(self),
            column=name,
            purpose=purpose,
            choices=choices(name, (column.name for column in self.columns)),
            option="--sheet" if self.format.family == "workbook" else "--sep",
        )

    def digest(self) -> int:
        """Return a checksum of rows spread over the file, by which it is recognised again."""
        stride = max(self.n_rows // _DIGEST_ROWS, 1)
        rows: list[tuple[str | None, ...]] = []
        for start, part in self.parts():
            sample = part.take(np.arange(-start % stride, len(part), stride))
            texts = [as_csv_text(column.of(sample)).to_pylist() for column in self.columns]
            rows += zip(*texts, strict=True)
        return zlib.crc32(ascii((self.n_rows, rows)).encode())

    def require_rows(self) -> None:
        """Refuse the file if it has no rows."""
        if not self.n_rows:
            raise DataError(
                "{file} has a header but no rows.", "Give a file with rows.", file=str(self)
            )

    def empty_error(self) -> FileError:
        """Return the refusal of a file that has not even a header."""
        if self.reading.skip and self.format.is_grid:
            return FileError("{file} is empty below --skip.", "Skip fewer lines.", file=str(self))
        return FileError("{file} is empty.", "Give a file with rows.", file=str(self))


class FileContent(NamedTuple):
    """What the reader of a format returns."""

    names: Sequence[str]
    """The names of the columns, as they are written."""
    blocks: Iterable[pa.Table]
    """The rows, by `stored_name`. If they lack the column `PLACE`, they are numbered from 0."""
    place_of: Callable[[int], str]
    """The function for `InputFile.place_of`."""
    separator: str | None = None
    """The value for `InputFile.separator`."""
    untyped: Collection[str] = ()
    """The columns that are text only because the format has no other type for them."""


class Hit(NamedTuple):
    """The first of the rows that pass a test."""

    n_rows: int
    """How many rows pass the test."""
    cell: str
    """The cell of the first such row, as it is written."""
    description: str
    """The start of a sentence about that cell, such as ``in.csv, line 7: 'age' is 'ten'``."""


@dataclass(frozen=True)
class FileColumn:
    """A column of a file, with any conversions. Nothing is computed until rows are asked for."""

    file: InputFile
    name: str
    stored_as: str
    """The name under which the file's parts hold the cells."""
    type: pa.DataType
    """The type of the cells as they are stored, before any conversion."""
    is_untyped: bool
    """Whether the cells are text only because the format has no other type for them."""
    conversions: tuple[Callable[[pa.Array], pa.Array], ...] = ()

    @property
    def is_text(self) -> bool:
        """Whether the stored cells are text."""
        return bool(self.type == TEXT)

    def map(self, function: Callable[..., pa.Array], *arguments: object) -> "FileColumn":
        """Return the column with one more conversion: ``function(cells, *arguments)``."""
        conversions = (*self.conversions, lambda cells: function(cells, *arguments))
        return replace(self, conversions=conversions)

    def as_it_came(self) -> "FileColumn":
        """Return the cells of a JSON file or a workbook, each in the type that it was given."""
        return replace(self, stored_as=original_name(self.stored_as))

    def of(self, part: pa.RecordBatch) -> pa.Array:
        """Return the converted cells of some rows of the file."""
        cells = part[self.stored_as]
        for convert in self.conversions:
            cells = convert(cells)
        return cells

    def parts(self) -> Iterator[pa.Array]:
        """Yield the converted cells of each part."""
        return (self.of(part) for _, part in self.file.parts())

    def head(self, count: int) -> pa.Array:
        """Return up to ``count`` converted cells from the start of the first part."""
        _, part = next(self.file.parts())
        return self.of(part.select([self.stored_as])[:count])

    def at(self, rows: np.ndarray | None) -> pa.Array:
        """Return the converted cells at some row numbers, which are sorted, or at all for None."""
        pieces = []
        for start, part in self.file.parts():
            if rows is not None:
                first, stop = np.searchsorted(rows, [start, start + len(part)])
                part = part.select([self.stored_as]).take(rows[first:stop] - start)
            pieces.append(self.of(part))
        return pa.concat_arrays(pieces)

    def result_type(self) -> pa.DataType:
        """Return the type of the converted cells."""
        return self.head(0).type

    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """Return the values in the order of their first appearance, and the rows of each."""
        values = self.head(0)
        n_rows = np.zeros(0, int)
        for cells in self.parts():
            # The values so far come first, so they keep their codes, and weigh as their rows.
            coded = pa.concat_arrays([values, cells]).dictionary_encode("encode")
            values = coded.dictionary
            n_rows = np.bincount(coded.indices, np.append(n_rows, np.ones(len(cells))))
        return values, n_rows

    def first_hit(self) -> Hit | None:
        """Return the first row for which the conversions, which end in a test, give true."""
        n_rows = 0
        first_row = None
        for _, part in self.file.parts():
            is_hit = self.of(part)
            n_rows += is_hit.true_count
            if n_rows and first_row is None:
                first_row = part.slice(pc.index(is_hit, True).as_py(), 1)
        if first_row is None:
            return None
        cell = as_csv_text(first_row[self.stored_as])[0].as_py() or ""
        where = f"{self.file}, {self.file.place_of(first_row[PLACE][0].as_py())}"
        if n_rows > 1:
            where += f" (the first of {n_rows:,} such rows)"
        return Hit(n_rows, cell, f"{where}: {self.name!r} is {_quoted_cell(cell)}")

    def forbid(self, problem: str, remedy: str, **fields: object) -> None:
        """Raise a `DataError` if the conversions, which end in a test, give true for any row.

        Beside ``fields``, the templates get ``column``, and the `Hit.description` as ``cell``.
        """
        if hit := self.first_hit():
            raise DataError(problem, remedy, column=self.name, cell=hit.description, **fields)


def _quoted_cell(cell: str) -> str:
    if not cell:
        return "empty"
    if len(cell) > _LONGEST_SHOWN_CELL:
        cell = cell[: _LONGEST_SHOWN_CELL - len("...")] + "..."
    return repr(cell)
