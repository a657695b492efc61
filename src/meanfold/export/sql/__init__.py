"""A fitted encoder as SQL, for DuckDB, PostgreSQL, SQLite and Spark.

Each key becomes a look-up table (`tables`), which the query joins to the source (`query`). How a
row's column is compared with the levels is in `matching` and `dates`, and where the engines differ
is in `dialects`. Statements are built as sqlglot trees (`syntax`). Only long lists of literals are
pasted together, and there too sqlglot writes every text that has something to escape.
"""

import sqlglot

from meanfold.data.versions import require_version

# The check comes before the other imports, which would fail less clearly on an old sqlglot.
require_version("SQL export", "sqlglot", sqlglot.__version__, "30.18")  # type: ignore[attr-defined]
# ruff: noqa: E402

import pyarrow as pa

from meanfold.errors import QueryTooLargeError
from meanfold.export.sql.dialects import DIALECTS, Dialect, dialect_named
from meanfold.export.sql.query import Query, require_expressible
from meanfold.export.sql.tables import LookupTable, tables_of
from meanfold.keys import Path
from meanfold.state.served import Served

__all__ = ["DIALECTS", "MAX_INLINE_CELLS", "lookup_sql", "lookup_tables", "to_sql"]

MAX_INLINE_CELLS = 1_000_000
"""The most cells that one query may spell out: levels times their columns, over all keys."""


def to_sql(
    served: Served, source: str, dialect: str = "duckdb", *, lookup_prefix: str | None = None
) -> str:
    """A ``SELECT`` from the table or view ``source`` that equals ``transform``.

    The levels stand in the query or, with ``lookup_prefix``, in the tables that `lookup_sql` and
    `lookup_tables` give for that prefix.
    """
    engine = dialect_named(dialect)
    tables = _tables(served, engine, lookup_prefix)
    if lookup_prefix is None:
        _require_inline_size(tables)
    return engine.lay_out(Query(served, source, engine, tables).select())


def lookup_sql(served: Served, lookup_prefix: str, dialect: str = "duckdb") -> list[str]:
    """The statements that create and fill the tables which ``to_sql(lookup_prefix=...)`` joins."""
    engine = dialect_named(dialect)
    tables = _tables(served, engine, lookup_prefix).values()
    return [engine.write(statement) for table in tables for statement in table.statements()]


def lookup_tables(
    served: Served, lookup_prefix: str, dialect: str = "duckdb"
) -> dict[str, pa.Table]:
    """The tables which ``to_sql(lookup_prefix=...)`` joins, by name, for a bulk loader."""
    tables = _tables(served, dialect_named(dialect), lookup_prefix).values()
    return {table.name: table.rows for table in tables}


def _tables(served: Served, dialect: Dialect, prefix: str | None) -> dict[Path, LookupTable]:
    """The look-up tables of an encoder. They are refused if no query could use them."""
    served.require_export("SQL")
    require_expressible(served.plan, dialect)
    return tables_of(served, dialect, prefix)


def _require_inline_size(tables: dict[Path, LookupTable]) -> None:
    cells = {path: table.rows.num_rows * table.rows.num_columns for path, table in tables.items()}
    total = sum(cells.values())
    if total > MAX_INLINE_CELLS:
        largest = max(cells, key=lambda path: cells[path])
        raise QueryTooLargeError(
            "The query would spell out {total:,} levels and values, most of them for the key "
            "{key!r}, and the limit is {limit:,}.",
            "Pass lookup_prefix= to join tables instead; lookup_sql or lookup_tables gives them.",
            parameter="lookup_prefix",
            total=total,
            key=largest[0],
            limit=MAX_INLINE_CELLS,
        )
