"""The scratch DuckDB database that holds the files of one run, and quoting for its SQL."""

import glob
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from meanfold.cli.process.signals import interrupting
from meanfold.cli.process.terminal import Refusal, progress


def quoted(name: str) -> str:
    """A column name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A text in SQL."""
    return "'" + text.replace("'", "''") + "'"


def exact_path(path: Path) -> str:
    """A path in SQL that DuckDB takes neither for a pattern nor for an address."""
    return literal(glob.escape(str(path.absolute())))


class Workspace:
    """A connection and a folder that last as long as the command."""

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.db = db
        self.folder = folder
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"scratch_{next(self._numbers)}"

    def store(self, query: str) -> str:
        """Keep a query's rows as a table, whose ``rowid`` counts them in order from 0."""
        table = self.new_name()
        self.db.execute(f"CREATE TABLE {table} AS {query}")
        return table

    @contextmanager
    def visiting(self, rows: pa.Table) -> Iterator[str]:
        """Let SQL see an Arrow table for a while, under the name that is returned."""
        name = self.new_name()
        self.db.register(name, rows)
        try:
            yield name
        finally:
            self.db.unregister(name)

    def floats_table(self, width: int) -> str:
        """An empty table with the columns ``e0``, ``e1``, ..."""
        columns = ", ".join(f"NULL::DOUBLE AS e{at}" for at in range(width))
        return self.store(f"SELECT {columns} LIMIT 0")

    def append(self, table: str, rows: pa.Table) -> None:
        """Add rows, matching columns by position."""
        with self.visiting(rows.rename_columns(self.db.table(table).columns)) as view:
            self.db.execute(f"INSERT INTO {table} FROM {view}")

    def first(self, query: str) -> tuple[Any, ...]:
        """The first row of a query; empty if there is none."""
        rows = self.db.execute(f"{query} LIMIT 1").fetchall()
        return rows[0] if rows else ()

    def memory(self) -> int:
        """The bytes that the run may use."""
        return int(self.first("SELECT parse_formatted_bytes(current_setting('memory_limit'))")[0])

    def step(self, title: str) -> AbstractContextManager[None]:
        return progress(title, self.db.query_progress)


@contextmanager
def workspace(memory_limit: str | None) -> Iterator[Workspace]:
    with (
        tempfile.TemporaryDirectory(prefix="meanfold-") as folder,
        closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as db,
    ):
        db.execute(f"SET temp_directory = {literal(str(Path(folder, 'spill')))}")
        db.execute("SET TimeZone = 'UTC'")
        db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        if memory_limit is not None:
            try:
                db.execute(f"SET memory_limit = {literal(memory_limit)}")
            except duckdb.Error as error:
                raise Refusal(
                    f"--memory-limit takes a size such as 500MB or 4GB, not {memory_limit!r}."
                ) from error
        with interrupting(db.interrupt):
            yield Workspace(db, Path(folder))
