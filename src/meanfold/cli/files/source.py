"""An input file as batches of Arrow rows, its columns, and the way back from a row to its line."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.formats import Format
from meanfold.cli.options import STANDARD, Reading
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace
from meanfold.cli.values.spelling import TEXT, as_text
from meanfold.errors import choices

PLACE = "place"
"""A batch has ``c<n>`` for the n-th column, and this number for `Source.place`. Where cells have
types of their own, ``original_c<n>`` keeps them so, to be written back as they came."""


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    """The form in which two spellings of a column name are equal."""
    return tidy_name(name).casefold()


@dataclass
class ReadSettings:
    """How the training file was read. They settle a later file that fits several readings.

    They are saved with the encoder. The dicts go by the `folded` name of a column.
    """

    columns: list[str] = field(default_factory=list)
    digest: int | None = None
    spaces: str | None = None
    na: str | None = "keep"
    """As --na. Notes that lack it are those of an encoder whose levels include such words."""
    na_words: dict[str, str] = field(default_factory=dict)
    """For each key in which such words were read as missing, the first of them."""
    kinds: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    first_years: dict[str, int] = field(default_factory=dict)
    """Where years had two digits, the first of the hundred years that they stand for."""


@dataclass(eq=False)
class Source:
    """A file. Its rows are one part in memory or, if it is large, many parts on disk."""

    path: Path
    plain: Path
    """Where its content lies unpacked."""
    format: Format
    reading: Reading
    work: Workspace
    wanted: Sequence[str]
    """Names of columns that tell its header from a title."""
    settings: ReadSettings
    labels: Sequence[str]
    """The training file's columns that new rows may lack."""

    place: Callable[[int], str] = "line {}".format
    separator: str | None = None
    """Between the fields of a CSV file, or the records of a JSON array."""
    untyped: Collection[str] = ()
    """The columns for whose text the format has no other type."""
    columns: list["Column"] = field(default_factory=list)
    rows: int = 0
    kept: list[pa.RecordBatch | Path] = field(default_factory=list)
    profiles: dict[str, Counter[str]] = field(default_factory=dict)

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD else str(self.path)

    def parts(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with the number of its first row."""
        start = 0
        for part in self.kept:
            if isinstance(part, Path):
                part = pa.ipc.open_file(pa.memory_map(str(part))).get_batch(0)
            # A slice costs a step for each column, and this runs for each column.
            yield (
                start,
                part if start + len(part) <= self.rows else part[: max(self.rows - start, 0)],
            )
            start += len(part)

    @cached_property
    def by_name(self) -> dict[str, "Column"]:
        return {folded(column.name): column for column in self.columns}

    def find(self, name: str) -> "Column | None":
        return self.by_name.get(folded(name))

    def column(self, name: str, purpose: str = "which the encoder reads") -> "Column":
        """The column of this name, in any case; ``purpose`` says who asks for it."""
        if found := self.find(name):
            return found
        message = f"{self} has no column {name!r} ({purpose}). "
        message += choices(name, (column.name for column in self.columns))
        other = {"delimited": "--sep", "workbook": "--sheet"}.get(self.format.family)
        is_mistyped = get_close_matches(folded(name), self.by_name, 1)
        if other and self.reading.has_header and not is_mistyped:
            message += f" If that is not the header, give --no-header, --skip or {other}."
        raise Refusal(message)

    def digest(self) -> int:
        """A checksum of rows spread over the file, to recognise it again."""
        every, rows = max(self.rows // 256, 1), list[Any]()
        for start, part in self.parts():
            some = part.take(np.arange(-start % every, len(part), every))
            rows += zip(*(as_text(c.of(some)).to_pylist() for c in self.columns), strict=True)
        return zlib.crc32(ascii((self.rows, rows)).encode())


class Found(NamedTuple):
    """The first of some ``rows``: its ``cell`` as written, and both as the start of a sentence."""

    rows: int
    cell: str
    text: str


@dataclass(frozen=True)
class Column:
    """A column, or a reading of it. Nothing is computed until rows are asked for."""

    source: Source
    name: str
    stored: str
    type: pa.DataType
    """Of the cells as they are stored."""
    untyped: bool
    steps: tuple[Callable[[pa.Array], pa.Array], ...] = ()

    @property
    def is_text(self) -> bool:
        return bool(self.type == TEXT)

    def map(self, function: Callable[..., pa.Array], *arguments: Any) -> "Column":
        return replace(self, steps=(*self.steps, lambda cells: function(cells, *arguments)))

    def of(self, part: pa.RecordBatch) -> pa.Array:
        cells = part[self.stored]
        for step in self.steps:
            cells = step(cells)
        return cells

    def parts(self) -> Iterator[pa.Array]:
        return (self.of(part) for _, part in self.source.parts())

    def head(self, count: int) -> pa.Array:
        return self.of(next(self.source.parts())[1].select([self.stored])[:count])

    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The values in the order of their first appearance, and the number of rows of each."""
        values, rows = self.head(0), np.zeros(0, int)
        for cells in self.parts():
            coded = pa.concat_arrays([values, cells]).dictionary_encode("encode")
            values = coded.dictionary
            rows = np.bincount(coded.indices, np.append(rows, np.ones(len(cells))))
        return values, rows

    def first(self) -> Found | None:
        """The first row for which the reading is true."""
        count, row = 0, None
        for _, part in self.source.parts():
            count += (hits := self.of(part)).true_count
            if count and row is None:
                row = part.slice(pc.index(hits, True).as_py(), 1)
        if row is None:
            return None
        cell = as_text(row[self.stored])[0].as_py() or ""
        shown = repr(cell if len(cell) <= 60 else cell[:57] + "...") if cell else "empty"
        where = f"{self.source}, {self.source.place(row[PLACE][0].as_py())}"
        others = f" (the first of {count:,} such rows)" if count > 1 else ""
        return Found(count, cell, f"{where}{others}: {self.name!r} is {shown}")

    def forbid(self, problem: str) -> None:
        """Refuse the file if the reading is true for any row; ``problem`` ends the sentence."""
        if found := self.first():
            raise Refusal(f"{found.text}, {problem}")
