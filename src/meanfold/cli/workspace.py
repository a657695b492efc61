"""What one run of a command may use: a scratch folder, a DuckDB database, memory and threads."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from meanfold.cli.values.spelling import text_in_sql
from meanfold.errors import ParameterError

COLUMNS_AT_ONCE = 250
"""The most columns in one query. DuckDB sets memory aside for each, however few the rows are."""

_MOST_BLOCK_BYTES = 4 << 20
_UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workspace:
    """A database and a scratch folder that last as long as the command.

    Attributes
    ----------
    db : duckdb.DuckDBPyConnection
        The database, which spills into the folder.
    memory : int
        The bytes of memory to plan for, which --memory-limit sets.
    part_bytes : int
        The size of one part of an input file. A file with several parts keeps them on disk.
    block_bytes : int
        How much text one thread reads or writes at a time.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.db = db
        self._folder = folder
        self._file_numbers = itertools.count()
        size, unit = db.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
        self.memory = int(float(size) * 1024 ** _UNITS.index(unit))
        # Rows are copied several times on their way, so each piece gets a small share of memory.
        self.part_bytes = self.memory // 8
        self.block_bytes = min(self.memory // (32 * pa.cpu_count()), _MOST_BLOCK_BYTES)

    def new_file(self) -> Path:
        """Return an unused path in the scratch folder."""
        return self._folder / f"scratch_{next(self._file_numbers)}"

    def store(self, parts: Iterable[duckdb.DuckDBPyRelation | pa.Table]) -> str:
        """Keep rows as a table, whose ``rowid`` counts them in order from 0. Return its name."""
        table = self.new_file().name
        for at, part in enumerate(parts):
            rows = self.db.from_arrow(part) if isinstance(part, pa.Table) else part
            if at == 0:
                rows.create(table)
            else:
                rows.insert_into(table)
        return table

    def fetch(self, table: str, start: int, count: int, select: str = "*") -> pa.Table:
        """Return ``count`` rows of a stored table, from the row number ``start`` on."""
        rows = f"rowid >= {start} AND rowid < {start + count}"
        return self.db.sql(f"SELECT {select} FROM {table} WHERE {rows}").to_arrow_table()


@contextmanager
def open_workspace(memory_limit: str | None) -> Iterator[Workspace]:
    """Give a workspace for the block, and delete its files afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix="meanfold-") as folder,
        closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as db,
    ):
        db.execute(f"SET temp_directory = {text_in_sql(str(Path(folder, 'spill')))}")
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if memory_limit is not None:
            try:
                db.execute(f"SET memory_limit = {text_in_sql(memory_limit)}")
            except duckdb.Error as error:
                raise ParameterError(
                    "--memory-limit takes a size such as 500MB or 4GB, not {size!r}.",
                    "Correct it.",
                    parameter="memory_limit",
                    size=memory_limit,
                ) from error
        yield Workspace(db, Path(folder))


def in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Work like `map`, but on all cores, and with only a few items in memory at once."""
    remaining = iter(items)
    n_threads = pa.cpu_count()
    with ThreadPoolExecutor(n_threads) as pool:
        running = [pool.submit(function, item) for item in itertools.islice(remaining, n_threads)]
        for item in remaining:
            running.append(pool.submit(function, item))
            yield running.pop(0).result()
        yield from (future.result() for future in running)
