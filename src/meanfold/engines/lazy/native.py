"""All that differs between polars, DuckDB and Spark. Everything else is written in narwhals."""

import contextlib
import re
import secrets
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, ClassVar, TypeAlias

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals.stable.v2 import dependencies

Lazy: TypeAlias = nw.LazyFrame[Any]
Native: TypeAlias = Any
"""A frame or an expression of the engine's own."""

SIZE = "size"
"""In a table that rows look up, about how many rows will match each entry."""

HOT = 100_000
"""So many rows are not left to one task of a cluster."""

_BROADCAST_VALUES = 8_000_000
_MOST_BLOCKS = 4096
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # as Arrow strips it


@dataclass(frozen=True)
class Relation:
    """A table in an engine, and at most how many rows it has, if that is known."""

    frame: Lazy
    length: int | None = None


class Engine:
    """One engine and, where it has them, one connection or session."""

    name: ClassVar[str]
    library: ClassVar[str] = "pyarrow"
    """Whose frames people are shown."""
    ignores_case: ClassVar[bool] = True
    adding_row_id: ClassVar[str]
    """For messages."""

    def names(self, native: Native) -> list[str]:
        return list(native.columns)

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        """The columns under new names, by position, whatever characters either has."""
        raise NotImplementedError

    def holds(self, frame: Lazy) -> bool:
        """Whether a frame can be joined with those of this connection."""
        raise NotImplementedError

    def keep(self, frame: Lazy) -> Relation:
        """Compute a table now. It no longer needs its sources, and goes with its last user."""
        raise NotImplementedError

    def upload(self, table: pa.Table) -> Relation:
        raise NotImplementedError

    def fetch(self, frame: Lazy, columns: Sequence[str] = ()) -> pa.Table:
        """Bring a table, or some of its columns, into Python. Nothing else does."""
        return self._to_arrow((frame.select(*columns) if columns else frame).to_native())

    def _to_arrow(self, native: Native) -> pa.Table:
        raise NotImplementedError

    def number(self, frame: Lazy, aggregate: nw.Expr) -> int:
        return int(self.fetch(frame.select(aggregate))[0][0].as_py())

    def any(self, frame: Lazy, condition: nw.Expr) -> bool:
        return bool(self.number(frame.filter(condition).head(1), nw.len()))

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        return self.fetch(frame.select(column).head(0)).schema.types[0]

    def look_up(
        self, rows: Lazy, table: Relation, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        """Add a table's columns under new names. Missing matches missing; no match gives null."""
        raise NotImplementedError

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        """A row for each distinct item in a column, or one with null if there is none."""
        raise NotImplementedError

    def block_edges(self, table: Relation, column: str) -> list[float]:
        """Where to cut a long sorted pass into blocks. One machine's cores share it unasked."""
        return []

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        """``with_columns`` for the native expressions that the methods below return."""
        raise NotImplementedError

    def col(self, name: str) -> Native:
        raise NotImplementedError

    def hash(self, column: str) -> Native:
        """A 64-bit integer, which differs from engine to engine."""
        raise NotImplementedError

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        """A date or datetime in ``"us"`` or ``"ns"`` since 1970."""
        raise NotImplementedError

    def pick(self, values: Sequence[float], position: str) -> Native:
        raise NotImplementedError

    def row_number(self) -> Native:
        raise NotImplementedError


def engine_of(native: Native) -> Engine:
    if dependencies.is_polars_lazyframe(native):
        return Polars()
    return DuckDB(native) if dependencies.is_duckdb_relation(native) else Spark(native)


def _lazy(native: Native) -> Lazy:
    frame: Lazy = nw.from_native(native)
    return frame


class Polars(Engine):
    name, library, ignores_case = "polars", "polars", False
    adding_row_id = "X.with_row_index('row_id'), right after the scan"

    def __init__(self) -> None:
        import polars

        self.pl = polars

    def names(self, native: Native) -> list[str]:
        return list(native.collect_schema())

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        return native.select(self.pl.nth(i).alias(name) for i, name in enumerate(names))

    def holds(self, frame: Lazy) -> bool:
        return frame.implementation.is_polars()

    def keep(self, frame: Lazy) -> Relation:
        table = frame.to_native().collect(engine="streaming")
        return Relation(_lazy(table.lazy()), len(table))

    def upload(self, table: pa.Table) -> Relation:
        return Relation(_lazy(self.pl.DataFrame(table).lazy()), len(table))

    def _to_arrow(self, native: Native) -> pa.Table:
        return native.collect(engine="streaming").to_arrow()

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        kind = frame.to_native().collect_schema()[column]
        if kind in (self.pl.Int128, self.pl.UInt128):  # not in Arrow
            return pa.decimal128(38)
        return self.pl.Series(dtype=kind).to_arrow().type

    def look_up(
        self, rows: Lazy, table: Relation, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        right = table.frame.to_native().select(*on, **{new: old for old, new in into.items()})
        return _lazy(rows.to_native().join(right, on, "left", nulls_equal=True))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        lists, item = self.col(column), self.pl.element()
        if sep is not None:
            lists = lists.str.split(sep)
        if pa.types.is_floating(kind):
            lists = lists.list.eval(item.fill_nan(None))
        elif kind == pa.string():
            lists = lists.list.eval(item.str.strip_chars(_WHITESPACE).replace("", None))
        distinct = frame.to_native().with_columns(lists.list.drop_nulls().list.unique())
        return _lazy(distinct.explode(column, empty_as_null=True))

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        return _lazy(frame.to_native().with_columns(**columns))

    def col(self, name: str) -> Native:
        return self.pl.col(name)

    def hash(self, column: str) -> Native:
        return self.col(column).hash().reinterpret(signed=True)

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        return self.col(column).dt.epoch(unit)

    def pick(self, values: Sequence[float], position: str) -> Native:
        return self.pl.lit(list(values)).list.get(self.col(position))

    def row_number(self) -> Native:
        return self.pl.int_range(self.pl.len())


class DuckDB(Engine):
    """A relation does not show its connection, so statements go through ``relation.query``."""

    name = "DuckDB"
    adding_row_id = "X.project('*, row_number() OVER () AS row_id'), right after the scan"
    _unused: ClassVar[list[tuple[Native, str]]] = []
    """Tables that are yet to be dropped, as their connection was busy."""

    def __init__(self, relation: Native) -> None:
        import duckdb

        self.duckdb = duckdb
        # What a statement returns is on the same connection, yet free of the relation's sources.
        self._anchor = relation.query("meanfold_rows", "DROP TABLE IF EXISTS temp.meanfold_none")
        self._drop_unused()

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        quoted = (name.replace('"', '""') for name in names)
        return native.project(", ".join(f'#{i + 1} AS "{name}"' for i, name in enumerate(quoted)))

    def holds(self, frame: Lazy) -> bool:
        with contextlib.suppress(
            self.duckdb.InvalidInputException, self.duckdb.ConnectionException
        ):
            return frame.implementation.is_duckdb() and bool(
                self._anchor.cross(frame.to_native().set_alias("other")).columns
            )
        return False

    def keep(self, frame: Lazy) -> Relation:
        name = f"meanfold_{secrets.token_hex(8)}"
        statement = f"CREATE TEMPORARY TABLE {name} AS FROM meanfold_rows"
        [(length,)] = frame.to_native().query("meanfold_rows", statement).fetchall()
        # DuckDB holds on to a Python table for as long as any query that names it is alive.
        token = pa.table({"name": [name]})
        weakref.finalize(token, self._drop_unused, (self._anchor, name)).atexit = False
        return Relation(
            _lazy(self._scan(token).query("meanfold_token", f"FROM temp.{name}")), length
        )

    def _drop_unused(self, *more: tuple[Native, str]) -> None:
        waiting = [*more, *self._unused]
        self._unused.clear()
        for anchor, name in waiting:
            try:
                anchor.query("meanfold_rows", f"DROP TABLE IF EXISTS temp.{name}")
            except self.duckdb.ConnectionException:
                pass  # closed, and its temporary tables with it
            except self.duckdb.Error:
                self._unused.append((anchor, name))

    def upload(self, table: pa.Table) -> Relation:
        return Relation(_lazy(self._scan(table)), len(table))

    def _scan(self, meanfold_arrow_table: pa.Table) -> Native:
        return self._anchor.query("meanfold_rows", "FROM meanfold_arrow_table")  # by its name

    def _to_arrow(self, native: Native) -> pa.Table:
        return native.to_arrow_table()

    def fetch(self, frame: Lazy, columns: Sequence[str] = ()) -> pa.Table:
        try:
            self._anchor.limit(0)
        except self.duckdb.ConnectionException as error:
            raise ValueError(
                "The encoder's tables were on a DuckDB connection that is now closed. Call save "
                "before closing it, or fit again."
            ) from error
        return super().fetch(frame, columns)

    def look_up(
        self, rows: Lazy, table: Relation, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        left, right = rows.to_native().set_alias("l"), table.frame.to_native().set_alias("r")
        condition = " AND ".join(f"l.{name} IS NOT DISTINCT FROM r.{name}" for name in on)
        added = (f"r.{old} AS {new}" for old, new in into.items())
        return _lazy(left.join(right, condition, "left").project(", ".join(["l.*", *added])))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        text = self.duckdb.ConstantExpression
        lists = column if sep is None else f"string_split({column}, {text(sep)})"
        if pa.types.is_floating(kind):
            lists = f"list_filter({lists}, lambda item: NOT isnan(item))"
        elif kind == pa.string():
            stripped = f"nullif(trim(item, {text(_WHITESPACE)}), '')"
            lists = f"list_transform({lists}, lambda item: {stripped})"
        distinct = frame.to_native().project(f"* REPLACE (list_distinct({lists}) AS {column})")
        items = f"unnest(CASE WHEN len({column}) > 0 THEN {column} ELSE [NULL] END)"
        return _lazy(distinct.project(f"* REPLACE ({items} AS {column})"))

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        return _lazy(frame.to_native().with_columns(**columns))

    def col(self, name: str) -> Native:
        return self.duckdb.ColumnExpression(name)

    def hash(self, column: str) -> Native:
        return self.duckdb.SQLExpression(f"(hash({column}) >> 1)::BIGINT")

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        return self.duckdb.SQLExpression(f"epoch_{unit}({column})")

    def pick(self, values: Sequence[float], position: str) -> Native:
        return self.duckdb.SQLExpression(f"('{list(values)}'::DOUBLE[])[{position} + 1]")

    def row_number(self) -> Native:
        return self.duckdb.SQLExpression("row_number() OVER () - 1")


class Spark(Engine):
    name = "Spark"
    adding_row_id = "X.withColumn('row_id', F.monotonically_increasing_id()).localCheckpoint()"

    def __init__(self, frame: Native) -> None:
        from pyspark.sql import functions

        self.F, self.session = functions, frame.sparkSession

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        return native.toDF(*names)

    def holds(self, frame: Lazy) -> bool:
        return getattr(frame.to_native(), "sparkSession", None) is self.session

    def keep(self, frame: Lazy) -> Relation:
        # Unlike a cache, a checkpoint is never recomputed from files that may have changed. Spark
        # removes it once no frame refers to it.
        native = frame.to_native()
        durable = self.session.conf.get("spark.checkpoint.dir", None)
        kept = native.checkpoint() if durable else native.localCheckpoint(eager=False)
        return Relation(_lazy(kept), kept.count())

    def upload(self, table: pa.Table) -> Relation:
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return Relation(_lazy(self.session.createDataFrame(table, schema)), len(table))

    def _to_arrow(self, native: Native) -> pa.Table:
        return native.toArrow()

    def look_up(
        self, rows: Lazy, table: Relation, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        F, left, right = self.F, rows.to_native(), table.frame.to_native()
        theirs = {f"their_{name}": name for name in on}
        keys = [f"{name} AS {their}" for their, name in theirs.items()]
        columns = [*keys, *(f"{old} AS {new}" for old, new in into.items())]
        same = reduce(
            and_, (F.col(name).eqNullSafe(F.col(their)) for their, name in theirs.items())
        )
        if table.length is not None and table.length * len(columns) <= _BROADCAST_VALUES:
            found = left.join(F.broadcast(right.selectExpr(*columns)), same, "left")
            return _lazy(found.drop(*theirs))
        # A shuffle would send all rows of a hot level to one task. They are answered from a
        # broadcast table instead, and then salted so that they spread out and match nothing.
        hot = right.where(f"{SIZE} >= {HOT}").selectExpr(
            *keys, "true AS is_hot", *(f"{old} AS hot_{new}" for old, new in into.items())
        )
        salted = left.join(F.broadcast(hot), same, "left").drop(*theirs)
        salted = salted.selectExpr("*", "if(is_hot, spark_partition_id() + 1, 0) AS salt")
        rest = right.selectExpr(*columns, f"if({SIZE} >= {HOT}, -1, 0) AS their_salt")
        found = salted.join(rest, same & (F.col("salt") == F.col("their_salt")), "left")
        either = (f"coalesce(hot_{new}, {new}) AS {new}" for new in into.values())
        return _lazy(found.selectExpr(*left.columns, *either))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        F, lists = self.F, self.col(column)
        if sep is not None:
            lists = F.split(lists, re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", sep))  # it takes a regex
        if pa.types.is_floating(kind):
            lists = F.filter(lists, lambda item: ~F.isnan(item))
        elif kind == pa.string():
            blanks, empty = F.lit(_WHITESPACE), F.lit("")
            lists = F.transform(lists, lambda item: F.nullif(F.btrim(item, blanks), empty))
        return self.add(frame, {column: F.explode_outer(F.array_distinct(F.array_compact(lists)))})

    def block_edges(self, table: Relation, column: str) -> list[float]:
        blocks = min((table.length or 0) // HOT + 1, _MOST_BLOCKS)
        if blocks == 1:
            return []
        shares = [step / blocks for step in range(1, blocks)]
        return sorted(set(table.frame.to_native().approxQuantile(column, shares, 0.25 / blocks)))

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        return _lazy(frame.to_native().withColumns(dict(columns)))

    def col(self, name: str) -> Native:
        return self.F.col(name)

    def hash(self, column: str) -> Native:
        return self.F.xxhash64(column)

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        micros = f"unix_micros({column})"
        if not getattr(kind, "tz", None):  # a cast would bring in the session's time zone
            start = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
            micros = f"timestampdiff(MICROSECOND, {start}, CAST({column} AS TIMESTAMP_NTZ))"
        return self.F.expr(micros) * (1000 if unit == "ns" else 1)

    def pick(self, values: Sequence[float], position: str) -> Native:
        listed = ",".join(map(repr, values))
        return self.F.expr(f"CAST(split('{listed}', ',') AS ARRAY<DOUBLE>)[{position}]")

    def row_number(self) -> Native:
        return self.F.monotonically_increasing_id()
