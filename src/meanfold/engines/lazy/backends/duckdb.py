"""DuckDB relations."""

import secrets
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from itertools import count
from mmap import ACCESS_READ, mmap
from typing import ClassVar

import duckdb
import pyarrow as pa

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    WHITESPACE,
    Engine,
    Lazy,
    Native,
    Reader,
    SizedFrame,
    wrap,
)
from meanfold.errors import DataError, MeanfoldError

_EXACT = ' COLLATE "binary"'

_BYTES_IN_MEMORY = 2**23
"""A larger copy of a table goes to disk."""
_BATCH = 2**17
_JOINS_PLANNED_TOGETHER = 23
"""DuckDB's search for the best order of a chain of joins takes a minute for some hundreds."""


class DuckDB(Engine):
    """A relation does not show its connection, so statements go through ``relation.query``."""

    name = "DuckDB"
    adding_row_id = "X.project('*, row_number() OVER () AS row_id'), right after the scan"
    most_windows = 24  # It plans for long before that, and 32 exceed its depth of expressions.
    _unused: ClassVar[dict[str, Native]] = {}
    """Tables that are yet to be dropped, as their connection was busy."""

    def __init__(self, relation: Native) -> None:
        require_version("Encoding on DuckDB", "duckdb", duckdb.__version__, "2.0")
        # What a statement returns is on the same connection, yet free of the relation's sources.
        self._anchor = relation.query("meanfold_rows", "DROP TABLE IF EXISTS temp.meanfold_none")
        self._joins = count(1)
        self._arrow_types: dict[str, pa.DataType] = {}
        for name, anchor in list(self._unused.items()):
            if self._can_join(anchor):
                self._drop(self._unused.pop(name), name)

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        quoted = (name.replace('"', '""') for name in names)
        return native.project(", ".join(f'#{i + 1} AS "{name}"' for i, name in enumerate(quoted)))

    def exact_text(self, frame: Lazy) -> dict[str, Native]:
        native = frame.to_native()
        return {
            name: duckdb.SQLExpression(name + _EXACT)
            for name, kind in zip(native.columns, native.types, strict=True)
            if kind.id == "varchar"
        }

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        native = frame.to_native()
        kind = str(native.types[native.columns.index(column)])
        if kind not in self._arrow_types:  # it takes a query
            arrow_type = super().type_of(frame, column)
            if "extension<arrow." in str(arrow_type):  # also within a list
                self._require_plain_arrow(kind)
            self._arrow_types[kind] = arrow_type
        return self._arrow_types[kind]

    def _require_plain_arrow(self, kind: str) -> None:
        setting = "SELECT current_setting('arrow_lossless_conversion')"
        if self._anchor.query("meanfold_rows", setting).fetchall() == [(True,)]:
            raise DataError(
                "X has a column of type {kind}, which this DuckDB connection hands to Python in a "
                "form that the encoder cannot read.",
                "Run SET arrow_lossless_conversion = false first.",
                kind=kind,
            )

    def holds(self, frame: Lazy) -> bool:
        return frame.implementation.is_duckdb() and self._can_join(frame.to_native())

    def _can_join(self, relation: Native) -> bool:
        """Not if it is on another connection, or if a rollback took its table."""
        try:
            self._anchor.set_alias("own").cross(relation)
        except (duckdb.InvalidInputException, duckdb.ConnectionException, duckdb.CatalogException):
            return False
        return True

    def keep(self, frame: Lazy) -> SizedFrame:
        name = f"meanfold_{secrets.token_hex(8)}"
        statement = f"CREATE TEMPORARY TABLE {name} AS FROM meanfold_rows"
        [(length,)] = frame.to_native().query("meanfold_rows", statement).fetchall()
        # DuckDB holds on to a Python table for as long as any query that names it is alive.
        token = pa.table({"name": [name]})
        weakref.finalize(token, self._drop, self._anchor, name).atexit = False
        return SizedFrame(
            wrap(self._scan(token).query("meanfold_token", f"FROM temp.{name}")), length
        )

    def _drop(self, anchor: Native, name: str) -> None:
        try:
            anchor.query("meanfold_rows", f"DROP TABLE IF EXISTS temp.{name}")
        except duckdb.ConnectionException:
            pass  # closed, and its temporary tables with it
        except duckdb.Error:
            self._unused[name] = anchor

    def upload(self, table: pa.Table) -> SizedFrame:
        frame = wrap(self._scan(table))
        exact = self.exact_text(frame)
        return SizedFrame(self.add(frame, exact) if exact else frame, len(table))

    def _scan(self, meanfold_arrow_table: pa.Table) -> Native:
        try:
            return self._anchor.query("meanfold_rows", "FROM meanfold_arrow_table")  # by its name
        except duckdb.CatalogException as error:
            raise MeanfoldError(
                "This DuckDB connection may not read tables from Python, which the encoder needs. "
                "Use one with enable_external_access and python_enable_replacements on, as they "
                "are by default, or encode with the query that to_sql gives."
            ) from error

    def _to_arrow(self, native: Native) -> pa.Table:
        return native.to_arrow_table()

    def reader(self, table: SizedFrame) -> Reader:
        # Later the connection may be busy, rolled back or closed, so a copy is streamed out now.
        batches = table.frame.to_native().to_arrow_reader(_BATCH)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
            with batches, pa.ipc.new_stream(file, batches.schema, options=options) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            is_on_disk = file.tell() > _BYTES_IN_MEMORY
            file.seek(0)
            # Unlike a file, a mapping has no position that threads and forked processes share.
            stream = mmap(file.fileno(), 0, access=ACCESS_READ) if is_on_disk else file.read()

        def read(columns: Sequence[str]) -> pa.Table:
            return pa.ipc.open_stream(pa.py_buffer(stream)).read_all().select(list(columns))

        return read

    def before_grouping(self, frame: Lazy) -> Lazy:
        # To move sums below a join, the optimiser writes each step of a formula into the next,
        # which grows exponentially. It does not look past a union, even one with no rows.
        nothing = self._anchor.query("meanfold_rows", "SELECT 0 AS no_rows LIMIT 0")
        return wrap(frame.to_native().union_by_name(nothing))

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        # DuckDB binds a whole query at every step, so the long side takes as few as can be.
        columns = [*(f"{name} AS their_{name}" for name in on), *map(" AS ".join, into.items())]
        right = table.frame.to_native().project(", ".join(columns)).set_alias("looked_up")
        same = " AND ".join(f"{name} IS NOT DISTINCT FROM their_{name}" for name in on)
        theirs = ", ".join(f"their_{name}" for name in on)
        joined = rows.to_native().join(right, same, "left")
        if next(self._joins) % _JOINS_PLANNED_TOGETHER == 0:  # a union with no rows ends a chain
            joined = joined.union_by_name(right.limit(0))
        return wrap(joined.project(f"* EXCLUDE ({theirs})"))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        text = duckdb.ConstantExpression
        lists = column if sep is None else f"string_split({column}, {text(sep)})"
        if pa.types.is_floating(kind):
            lists = f"list_filter({lists}, lambda item: NOT isnan(item))"
        elif kind == pa.string():
            stripped = f"nullif(trim(item, {text(WHITESPACE)}), ''){_EXACT}"
            lists = f"list_transform({lists}, lambda item: {stripped})"
        distinct = frame.to_native().project(f"* REPLACE (list_distinct({lists}) AS {column})")
        items = f"unnest(CASE WHEN len({column}) > 0 THEN {column} ELSE [NULL] END)"
        items += _EXACT * (kind == pa.string())
        return wrap(distinct.project(f"* REPLACE ({items} AS {column})"))

    def col(self, name: str) -> Native:
        return duckdb.ColumnExpression(name)

    def hash(self, column: str) -> Native:
        return duckdb.SQLExpression(f"(hash({column}) >> 1)::BIGINT")

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        return duckdb.SQLExpression(f"epoch_{unit}({column})")

    def date_or_null(self, column: str) -> Native:
        return duckdb.SQLExpression(f"TRY_CAST({column} AS DATE)")

    def or_fail(self, column: str, reason: str) -> Native:
        return duckdb.SQLExpression(f"coalesce({column}, error({reason}))")  # error(NULL) is NULL

    def pick(self, values: Sequence[float], position: str) -> Native:
        return duckdb.SQLExpression(f"('{list(values)}'::DOUBLE[])[{position} + 1]")

    def row_number(self) -> Native:
        return duckdb.SQLExpression("row_number() OVER () - 1")
