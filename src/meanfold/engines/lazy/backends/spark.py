"""PySpark ``DataFrame``."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod, reduce
from operator import and_
from typing import Any

import pyarrow as pa
import pyspark
from narwhals.dependencies import is_pyspark_connect_dataframe
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    SIZE,
    WHITESPACE,
    Engine,
    Lazy,
    Native,
    SizedFrame,
    wrap,
)

HOT = 100_000
"""So many rows of a level are not left to one task of a join."""

TASK_ROWS = 1_000_000
"""One task sorts so many in a few seconds."""

_BROADCAST_VALUES = 12_000_000
"""The most that one call broadcasts in whole tables, so that a driver of 1 GB can hold them."""

_MOST_PARTITIONS = 1_000_000


class Spark(Engine):
    name = "Spark"
    adding_row_id = "X.withColumn('row_id', F.monotonically_increasing_id()).localCheckpoint()"

    def __init__(self, frame: Native) -> None:
        self.session = frame.sparkSession
        self._is_remote = is_pyspark_connect_dataframe(frame)
        # Spark 4 does, and so do some vendors' builds of 3.5.
        self._speaks_arrow = hasattr(type(frame), "toArrow")
        require_version("Encoding on Spark", "pyspark", pyspark.__version__, "3.5")
        if self._is_remote and not self._speaks_arrow:  # nor can it checkpoint
            require_version("Spark Connect", "pyspark", pyspark.__version__, "4.0")
        self._may_broadcast, self.task_rows = _BROADCAST_VALUES, TASK_ROWS

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        return native.toDF(*names)

    def holds(self, frame: Lazy) -> bool:
        return getattr(frame.to_native(), "sparkSession", None) is self.session

    def keep(self, frame: Lazy) -> SizedFrame:
        # Unlike a cache, a checkpoint is never recomputed from files that may have changed. Spark
        # removes it once no frame refers to it.
        native = frame.to_native()
        if self._is_remote:
            durable = self.session.conf.get("spark.checkpoint.dir", None)
        else:
            durable = self.session.sparkContext.getCheckpointDir()
        kept = native.checkpoint() if durable else native.localCheckpoint()
        return SizedFrame(wrap(kept), kept.count())

    def upload(self, table: pa.Table) -> SizedFrame:
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        rows = table
        if not (self._speaks_arrow and len(table)):  # no Spark reads an empty Arrow table
            rows = list(zip(*table.to_pydict().values(), strict=True))
        return SizedFrame(wrap(self.session.createDataFrame(rows, schema)), len(table))

    def _to_arrow(self, native: Native) -> pa.Table:
        if self._speaks_arrow:
            return native.toArrow()
        if batches := native._collect_as_arrow():
            return pa.Table.from_batches(batches)
        return pa.schema((f.name, _arrow_type(f.dataType)) for f in native.schema).empty_table()

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        return _arrow_type(frame.to_native().schema[column].dataType)

    def boundary(self, frame: Lazy) -> Lazy:
        # Spark compiles a chain of steps into one method, which soon grows too long for the JVM
        # to optimise. This coalesce merges no partitions and moves no rows, but ends the method.
        return wrap(frame.to_native().coalesce(_MOST_PARTITIONS))

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        left, right = self.boundary(rows).to_native(), table.frame.to_native()
        theirs = {f"their_{name}": name for name in on}
        keys = [f"{name} AS {their}" for their, name in theirs.items()]
        columns = [*keys, *(f"{old} AS {new}" for old, new in into.items())]
        same = reduce(
            and_, (F.col(name).eqNullSafe(F.col(their)) for their, name in theirs.items())
        )
        if table.length is not None and table.length * len(columns) <= self._may_broadcast:
            self._may_broadcast -= table.length * len(columns)
            found = left.join(F.broadcast(right.selectExpr(*columns)), same, "left")
            return wrap(found.drop(*theirs))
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
        return wrap(found.selectExpr(*left.columns, *either))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        lists = self.col(column)
        if sep is not None:
            lists = F.split(lists, re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", sep))  # it takes a regex
        if pa.types.is_floating(kind):
            lists = F.filter(lists, lambda item: ~F.isnan(item))
        elif kind == pa.string():
            blanks, empty = F.lit(WHITESPACE), F.lit("")
            lists = F.transform(lists, lambda item: F.nullif(F.btrim(item, blanks), empty))
        return self.add(frame, {column: F.explode_outer(F.array_distinct(F.array_compact(lists)))})

    def block_edges(self, frame: Lazy, column: str, blocks: int) -> list[float]:
        shares = [step / blocks for step in range(1, blocks)]
        return sorted(frame.to_native().approxQuantile(column, shares, 0.25 / blocks))

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        return wrap(frame.to_native().withColumns(dict(columns)))

    def col(self, name: str) -> Native:
        return F.col(name)

    def computed(self, column: str, formula: Callable[[Any], Any]) -> Native:
        return F.expr(str(formula(_Arithmetic(column))))

    def hash(self, column: str) -> Native:
        return F.xxhash64(column)

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        micros = f"unix_micros({column})"
        if not getattr(kind, "tz", None):  # timestampdiff would bring in the session's time zone
            since = f"CAST({column} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
            micros = f"CAST(CAST({since} AS DECIMAL(20, 6)) * 1000000 AS BIGINT)"
        return F.expr(micros) * (1000 if unit == "ns" else 1)

    def date_or_null(self, column: str) -> Native:
        return F.expr(f"try_cast({column} AS DATE)")

    def or_fail(self, column: str, reason: str) -> Native:
        return F.expr(f"coalesce({column}, if({reason} IS NULL, NULL, raise_error({reason})))")

    def pick(self, values: Sequence[float], position: str) -> Native:
        listed = ",".join(map(repr, values))
        return F.expr(f"CAST(split('{listed}', ',') AS ARRAY<DOUBLE>)[{position}]")

    def row_number(self) -> Native:
        return F.monotonically_increasing_id()


class _Arithmetic:
    """Spark SQL under Python's operators, as a ``Column`` has no ``//``."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def __str__(self) -> str:
        return self._sql

    def _apply(self, operator: str, other: object) -> "_Arithmetic":
        suffix = "D" if isinstance(other, float) else ""  # or it would be a decimal
        return _Arithmetic(f"({self} {operator} {other}{suffix})")

    __add__, __sub__ = partialmethod(_apply, "+"), partialmethod(_apply, "-")
    __mul__, __truediv__ = partialmethod(_apply, "*"), partialmethod(_apply, "/")
    __floordiv__, __mod__ = partialmethod(_apply, "DIV"), partialmethod(_apply, "%")


def _arrow_type(kind: T.DataType) -> pa.DataType:
    """pyspark's own function differs by version, and fails on types that only pass through."""
    if isinstance(kind, T.TimestampType):
        return pa.timestamp("us", "UTC")
    if isinstance(kind, T.ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if kind.simpleString().startswith("interval") and not isinstance(kind, T.DayTimeIntervalType):
        return pa.month_day_nano_interval()
    if isinstance(kind, T.StructType | T.MapType | T.UserDefinedType):
        return pa.struct([])
    return to_arrow_type(kind)
