"""A file after reading: a table in the workspace, and the way back from a row to its line."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from meanfold.cli.files.formats import Format
from meanfold.cli.files.header import folded
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace
from meanfold.errors import choices


@dataclass(frozen=True)
class Column:
    name: str
    """The header, without stray spaces. Empty only until the file is tidied."""
    stored: str
    """Its private name in the table."""
    type: str = "VARCHAR"
    """The DuckDB type of `value`."""
    untyped: bool = False
    """The format has no types, so that text may spell numbers."""
    unpacked: str | None = None
    """SQL for the value, where it is stored as JSON."""

    @property
    def value(self) -> str:
        return self.unpacked or self.stored

    @property
    def is_text(self) -> bool:
        return self.type == "VARCHAR"

    @property
    def is_list(self) -> bool:
        return self.type.endswith("]")

    @property
    def is_nested(self) -> bool:
        return self.type.startswith(("STRUCT", "MAP", "JSON", "UNION", "VARIANT"))


@dataclass(frozen=True)
class Loaded:
    """What the reader of a format returns."""

    table: str
    columns: list[Column]
    place: Callable[[int], str]
    """Where the table's n-th record stands in the file, such as ``line 7``."""
    separator: str | None = None


@dataclass(frozen=True, kw_only=True)
class Source(Loaded):
    """The ``rowid`` of its table numbers the data rows from 0, whatever stands between them."""

    path: Path
    format: Format
    reading: Reading
    work: Workspace
    rows: int

    def find(self, name: str) -> Column | None:
        return next((c for c in self.columns if folded(c.name) == folded(name)), None)

    def column(self, name: str, purpose: str) -> Column:
        """The column of this name, in any case; ``purpose`` says who asks for it."""
        if found := self.find(name):
            return found
        message = f"{self.path} has no column {name!r} ({purpose}). "
        message += choices(name, (column.name for column in self.columns))
        if self.format.family == "delimited":
            message += " If that is not the header, give --skip or --sep."
        elif self.format.family == "workbook":
            message += " If that is not the header, give --skip or --sheet."
        raise Refusal(message)

    def digest(self) -> int:
        """A checksum of rows spread over the file, to recognise it again."""
        cells = ", ".join(f"CAST({column.value} AS VARCHAR)" for column in self.columns)
        spread = f"rowid % {max(self.rows // 256, 1)} = 0"
        rows = self.work.db.execute(f"SELECT {cells} FROM {self.table} WHERE {spread}").fetchall()
        return zlib.crc32(ascii((self.rows, rows)).encode())

    def type_of(self, value: str) -> str:
        """The DuckDB type of an SQL expression."""
        return str(self.work.db.sql(f"SELECT {value} FROM {self.table}").types[0])

    def has(self, condition: str) -> bool:
        """Whether any row meets an SQL condition."""
        return bool(self.work.first(f"SELECT 1 FROM {self.table} WHERE {condition}"))

    def first(self, column: Column, condition: str) -> tuple[str, str] | None:
        """The place and the cell of the first row that meets an SQL condition."""
        found = self.work.first(
            f"SELECT rowid, CAST({column.value} AS VARCHAR) FROM {self.table} "
            f"WHERE {condition} ORDER BY rowid"
        )
        if not found:
            return None
        cell = (found[1] or "").strip()
        shown = repr(cell if len(cell) <= 60 else cell[:57] + "...") if cell else "empty"
        return f"{self.path}, {self.place(found[0])}", shown

    def forbid(self, column: Column, condition: str, problem: str) -> None:
        """Refuse the file if a row meets the condition; ``problem`` ends the sentence."""
        if found := self.first(column, condition):
            (count,) = self.work.first(f"SELECT count(*) FROM {self.table} WHERE {condition}")
            others = f" (the first of {count:,} such rows)" if count > 1 else ""
            raise Refusal(f"{found[0]}{others}: {column.name!r} is {found[1]}, {problem}")
