"""A fitted encoder as SQL, for DuckDB, PostgreSQL, SQLite and Spark."""

import sqlglot

from meanfold.data.versions import require_version

require_version("SQL export", "sqlglot", sqlglot.__version__, "30.18")  # type: ignore[attr-defined]
# ruff: noqa: E402

import pyarrow as pa

from meanfold.errors import DataError
from meanfold.export.sql import names
from meanfold.export.sql.dialects import DIALECTS, Dialect, Sql, dialect_named
from meanfold.export.sql.query import Query
from meanfold.export.sql.tables import LookupTable, tables_of
from meanfold.keys import Path
from meanfold.state.fitted import Fitted

__all__ = ["DIALECTS", "MAX_INLINE_CELLS", "lookup_sql", "lookup_tables", "to_sql"]

MAX_INLINE_CELLS = 1_000_000
"""Levels times their columns, over all keys, that one query may spell out."""

_Tables = dict[Path, LookupTable]


def to_sql(
    fitted: Fitted, source: str, dialect: str = "duckdb", *, lookup_prefix: str | None = None
) -> str:
    """A ``SELECT`` from the table or view ``source`` that equals ``transform``.

    The levels stand in the query or, with ``lookup_prefix``, in the tables that `lookup_sql` and
    `lookup_tables` give for that prefix.
    """
    engine = dialect_named(dialect)
    tables = tables_of(fitted, engine)
    if lookup_prefix is None:
        _require_inline_size(tables)
        stored = {}
    else:
        stored = {table: name for name, table in _named(tables, lookup_prefix, engine).items()}

    def relation(table: LookupTable) -> Sql:
        return names.table(stored[table], engine) if stored else table.inline()

    return engine.lay_out(Query(fitted, source, engine, tables, relation).select())


def lookup_sql(fitted: Fitted, lookup_prefix: str, dialect: str = "duckdb") -> list[str]:
    """The statements that create and fill the tables which ``to_sql(lookup_prefix=...)`` joins."""
    engine = dialect_named(dialect)
    return [
        engine.write(statement)
        for name, table in _named(tables_of(fitted, engine), lookup_prefix, engine).items()
        for statement in table.statements(name)
    ]


def lookup_tables(
    fitted: Fitted, lookup_prefix: str, dialect: str = "duckdb"
) -> dict[str, pa.Table]:
    """The tables which ``to_sql(lookup_prefix=...)`` joins, by name, for a bulk loader."""
    engine = dialect_named(dialect)
    tables = _named(tables_of(fitted, engine), lookup_prefix, engine)
    return {name: table.rows for name, table in tables.items()}


def _named(tables: _Tables, prefix: str, dialect: Dialect) -> dict[str, LookupTable]:
    named = {f"{prefix}{table.number}": table for table in tables.values()}
    names.require_distinct((names.table_parts(name, dialect)[-1] for name in named), dialect)
    return named


def _require_inline_size(tables: _Tables) -> None:
    sizes = {path: table.rows.num_rows * table.rows.num_columns for path, table in tables.items()}
    if (total := sum(sizes.values())) > MAX_INLINE_CELLS:
        raise DataError(
            "The query would spell out {total:,} levels and values, most of them for the key "
            "{key!r}, and the limit is {limit:,}.",
            "`Pass lookup_prefix=` to join tables instead; `lookup_sql or lookup_tables` gives "
            "them.",
            parameter="lookup_prefix",
            total=total,
            key=max(sizes, key=sizes.__getitem__)[0],
            limit=MAX_INLINE_CELLS,
        )
