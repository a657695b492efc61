"""The backend for a DuckDB relation. `Engine` says what each method does."""

import secrets
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from mmap import ACCESS_READ, mmap
from typing import ClassVar

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyRelation, Expression, SQLExpression

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    Engine,
    EpochUnit,
    Lazy,
    Native,
    SizedFrame,
    TableReader,
    wrap,
)
from meanfold.errors import DataError
from meanfold.keys.items import WHITESPACE

_EXACT = ' COLLATE "binary"'
"""The suffix that makes a text compare byte for byte, whatever collation its column has."""

_BYTES_IN_MEMORY = 2**23
"""The copy of a fitted table goes to disk if it is larger than this."""

_VALUES_HELD = 2**22
"""A fit holds about so many values as plain results, which cannot spill to disk."""

_BATCH = 2**17
"""The rows of a fitted table that are copied at a time."""

_JOINS_PLANNED_TOGETHER = 23
"""The longest chain of joins. DuckDB takes a minute to find the best order of some hundreds."""

_USUAL_TYPES: dict[str, pa.DataType] = {
    "VARCHAR": pa.string(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
}
"""The Arrow types that are known without a query."""


class DuckDBEngine(Engine):
    """The connection of a relation. Kept tables that may be large are temporary tables there.

    A relation does not show its connection, so statements go through ``relation.query``.
    """

    name = "DuckDB"
    first_group = r"\1"
    adding_row_id = "X.project('*, row_number() OVER () AS row_id'), right after the scan"
    most_windows = 24  # Planning is slow by then, and 32 exceed DuckDB's depth of expressions.

    _undropped: ClassVar[dict[str, DuckDBPyRelation]] = {}
    """The tables that could not be dropped, as their connection was busy, with that connection."""

    def __init__(self, relation: DuckDBPyRelation) -> None:
        require_version("Encoding on DuckDB", "duckdb", duckdb.__version__, "2.0")
        # An empty result is on the same connection, yet free of the relation's sources.
        self._connection = relation.project("0 AS no_rows").limit(0).materialize()
        self._n_joins = 0
        self._n_values_held = 0
        self._arrow_types = dict(_USUAL_TYPES)
        for name, connection in list(self._undropped.items()):
            if self._can_join(connection):
                self._drop(self._undropped.pop(name), name)

    def renamed(self, native: DuckDBPyRelation, names: Sequence[str]) -> DuckDBPyRelation:
        columns = [f"#{position} AS {_quoted(name)}" for position, name in enumerate(names, 1)]
        return native.project(", ".join(columns))

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        native = frame.to_native()
        sql_type = str(native.types[native.columns.index(column)])
        if sql_type not in self._arrow_types:  # Finding the Arrow type takes a query.
            arrow_type = super().type_of(frame, column)
            if "extension<arrow." in str(arrow_type):  # The text also shows one within a list.
                self._require_plain_arrow(sql_type)
            self._arrow_types[sql_type] = arrow_type
        return self._arrow_types[sql_type]

    def _require_plain_arrow(self, sql_type: str) -> None:
        setting = _run(self._connection, "SELECT current_setting('arrow_lossless_conversion')")
        if setting.fetchall() == [(True,)]:
            raise DataError(
                "X has a column of type {type}, which this DuckDB connection hands to Python in a "
                "form that the encoder cannot read.",
                "Run SET arrow_lossless_conversion = false first.",
                type=sql_type,
            )

    def exact_text(self, frame: Lazy) -> dict[str, Expression]:
        native = frame.to_native()
        return {
            name: SQLExpression(name + _EXACT)
            for name, sql_type in zip(native.columns, native.types, strict=True)
            if sql_type.id == "varchar"
        }

    def holds(self, frame: Lazy) -> bool:
        return frame.implementation.is_duckdb() and self._can_join(frame.to_native())

    def _can_join(self, relation: DuckDBPyRelation) -> bool:
        """Return False if a relation is on another connection, or a rollback took its table."""
        try:
            self._connection.set_alias("meanfold_probe").cross(relation)
        except (duckdb.InvalidInputException, duckdb.ConnectionException, duckdb.CatalogException):
            return False
        return True

    def keep(self, frame: Lazy, length: int | None = None) -> SizedFrame:
        native = frame.to_native()
        width = len(native.columns)
        if self._n_values_held + self.n_training_rows * width > _VALUES_HELD:
            return self._temporary_table(native)
        # A temporary table takes a dozen statements, and then every relation is checked again.
        held = native.materialize()
        length = length or len(held)
        self._n_values_held += length * width
        return SizedFrame(wrap(held), length)

    def _temporary_table(self, relation: DuckDBPyRelation) -> SizedFrame:
        name = f"meanfold_{secrets.token_hex(8)}"
        created = _run(relation, f"CREATE TEMPORARY TABLE {name} AS FROM meanfold_rows")
        [(length,)] = created.fetchall()
        # DuckDB holds on to a Python table for as long as any query that names it is alive. So
        # the kept table is read by way of a token, and is dropped when the token is released.
        token = pa.table({"name": [name]})
        weakref.finalize(token, self._drop, self._connection, name).atexit = False
        kept = self._scan(token).query("meanfold_token", f"FROM temp.{name}")
        return SizedFrame(wrap(kept), length)

    def _drop(self, connection: DuckDBPyRelation, name: str) -> None:
        try:
            _run(connection, f"DROP TABLE IF EXISTS temp.{name}")
        except duckdb.ConnectionException:
            pass  # The connection was closed, and its temporary tables went with it.
        except duckdb.Error:
            self._undropped[name] = connection

    def upload(self, table: pa.Table) -> SizedFrame:
        frame = wrap(self._scan(table))
        if exact := self.exact_text(frame):
            frame = self.with_native(frame, exact)
        return SizedFrame(frame, len(table))

    def _scan(self, meanfold_arrow_table: pa.Table) -> Native:
        """Read an Arrow table, which DuckDB finds by its name among this method's variables."""
        try:
            return self._connection.query("meanfold_rows", "FROM meanfold_arrow_table")
        except duckdb.CatalogException as error:
            raise DataError(
                "This DuckDB connection may not read tables from Python, which the encoder needs.",
                "Use one with enable_external_access and python_enable_replacements on, as they "
                "are by default, or encode with the query that `to_sql` gives.",
            ) from error

    def _to_arrow(self, native: DuckDBPyRelation) -> pa.Table:
        return native.to_arrow_table()

    def reader(self, table: SizedFrame) -> TableReader:
        # By the time of reading, the connection may be busy, rolled back or closed.
        copy = _compressed_copy(table.frame.to_native())

        def read(columns: Sequence[str]) -> pa.Table:
            return pa.ipc.open_stream(pa.py_buffer(copy)).read_all().select(list(columns))

        return read

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        # DuckDB binds every step as it is added, so this takes as few as can be.
        left, right = rows.to_native(), table.frame.to_native()
        if right.alias.lower() == left.alias.lower():
            right = right.set_alias(f"{left.alias}_looked_up")
        ours, theirs = _quoted(left.alias), _quoted(right.alias)
        matches = " AND ".join(f"{ours}.{name} IS NOT DISTINCT FROM {theirs}.{name}" for name in on)
        values = ", ".join(f"{theirs}.{old} AS {new}" for old, new in into.items())
        joined = left.join(right, matches, "left").project(f"{ours}.*, {values}")
        self._n_joins += 1
        if self._n_joins % _JOINS_PLANNED_TOGETHER == 0:  # A union with no rows ends the chain.
            joined = joined.union_by_name(right.project(values).limit(0))
        return wrap(joined)

    def items(self, frame: Lazy, column: str, sep: str | None, item_type: pa.DataType) -> Lazy:
        lists = column
        item = f"unnest(CASE WHEN len({column}) > 0 THEN {column} ELSE [NULL] END)"
        if sep is not None:
            lists = f"string_split({column}, {duckdb.ConstantExpression(sep)})"
        if pa.types.is_floating(item_type):
            lists = f"list_filter({lists}, lambda item: NOT isnan(item))"
        elif item_type == pa.string():
            stripped = f"nullif(trim(item, {duckdb.ConstantExpression(WHITESPACE)}), ''){_EXACT}"
            lists = f"list_transform({lists}, lambda item: {stripped})"
            item += _EXACT
        distinct = frame.to_native().project(f"* REPLACE (list_distinct({lists}) AS {column})")
        return wrap(distinct.project(f"* REPLACE ({item} AS {column})"))

    def before_grouping(self, frame: Lazy) -> Lazy:
        # To move sums below a join, the optimiser writes each step of a formula into the next,
        # which grows exponentially. It does not look past a union, even one with no rows.
        return wrap(frame.to_native().union_by_name(self._connection.limit(0)))

    def col(self, name: str) -> Expression:
        return duckdb.ColumnExpression(name)

    def as_byte(self, number: Expression) -> Expression:
        return number.cast("TINYINT")

    def hash(self, column: str) -> Expression:
        return SQLExpression(f"(hash({column}) >> 1)::BIGINT")

    def epoch(self, column: str, arrow_type: pa.DataType, unit: EpochUnit) -> Expression:
        return SQLExpression(f"epoch_{unit}({column})")

    def date_or_null(self, column: str) -> Expression:
        return SQLExpression(f"TRY_CAST({column} AS DATE)")

    def or_fail(self, column: str, reason: str) -> Expression:
        return SQLExpression(f"coalesce({column}, error({reason}))")  # error(NULL) gives NULL.

    def pick(self, values: Sequence[float], position: str) -> Expression:
        return SQLExpression(f"('{list(values)}'::DOUBLE[])[{position} + 1]")

    def row_number(self) -> Expression:
        return SQLExpression("row_number() OVER () - 1")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _run(relation: DuckDBPyRelation, statement: str) -> Native:
    """Run a statement on a relation's connection, where the relation is ``meanfold_rows``."""
    return relation.query("meanfold_rows", statement)


def _compressed_copy(relation: DuckDBPyRelation) -> bytes | mmap:
    """Stream a relation out as Arrow: into memory if it is small, and else into a mapped file."""
    batches = relation.to_arrow_reader(_BATCH)
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        with batches, pa.ipc.new_stream(file, batches.schema, options=options) as writer:
            for batch in batches:
                writer.write_batch(batch)
        is_on_disk = file.tell() > _BYTES_IN_MEMORY
        file.seek(0)
        if is_on_disk:
            # Unlike a file, a mapping has no position that threads and forked processes share.
            return mmap(file.fileno(), 0, access=ACCESS_READ)
        return file.read()
