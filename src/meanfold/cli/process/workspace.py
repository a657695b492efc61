"""What one run may use: a scratch folder, a DuckDB database, memory and threads."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from meanfold.cli.process.terminal import Refusal

COLUMNS_AT_ONCE = 250
"""In one query on a wide table. DuckDB sets memory aside for each expression, however few rows."""

_Result = TypeVar("_Result")
_UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"]


def quoted(name: str) -> str:
    """A column name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A text in SQL."""
    return "'" + text.replace("'", "''") + "'"


def in_threads(function: Callable[[Any], _Result], items: Iterable[Any]) -> Iterator[_Result]:
    """Like `map`, on all cores, with only a few items in memory at once."""
    remaining, threads = iter(items), pa.cpu_count()
    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(function, item) for item in itertools.islice(remaining, threads)]
        for item in remaining:
            running.append(pool.submit(function, item))
            yield running.pop(0).result()
        yield from (future.result() for future in running)


class Workspace:
    """A connection and a folder that last as long as the command."""

    def __init__(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.db, self._folder, self._numbers = db, folder, itertools.count()
        size, unit = db.sql("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
        self.memory = int(float(size) * 1024 ** _UNITS.index(unit))
        self.part_bytes = self.memory // 8
        self.block_bytes = min(self.memory // (32 * pa.cpu_count()), 4 << 20)

    def new_file(self) -> Path:
        return self._folder / f"scratch_{next(self._numbers)}"

    def store(self, parts: Iterable[duckdb.DuckDBPyRelation | pa.Table]) -> str:
        """Keep rows as a table, whose ``rowid`` counts them in order from 0."""
        table = self.new_file().name
        for at, part in enumerate(parts):
            rows = self.db.from_arrow(part) if isinstance(part, pa.Table) else part
            (rows.insert_into if at else rows.create)(table)
        return table

    def fetch(self, table: str, start: int, count: int, select: str = "*") -> pa.Table:
        rows = f"rowid >= {start} AND rowid < {start + count}"
        return self.db.sql(f"SELECT {select} FROM {table} WHERE {rows}").to_arrow_table()


@contextmanager
def workspace(memory_limit: str | None) -> Iterator[Workspace]:
    with (
        tempfile.TemporaryDirectory(prefix="meanfold-") as folder,
        closing(duckdb.connect(config={"autoinstall_known_extensions": False})) as db,
    ):
        db.execute(f"SET temp_directory = {literal(str(Path(folder, 'spill')))}")
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if memory_limit is not None:
            try:
                db.execute(f"SET memory_limit = {literal(memory_limit)}")
            except duckdb.Error as error:
                raise Refusal(
                    f"--memory-limit takes a size such as 500MB or 4GB, not {memory_limit!r}."
                ) from error
        yield Workspace(db, Path(folder))
