"""The backend for a PySpark ``DataFrame``. `Engine` says what each method does."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod, reduce
from operator import and_

import pyarrow as pa
import pyspark
from narwhals.dependencies import is_pyspark_connect_dataframe
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from meanfold.data.arithmetic import Operand
from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    SIZE,
    Engine,
    EpochUnit,
    Lazy,
    Native,
    SizedFrame,
    wrap,
)
from meanfold.keys.items import WHITESPACE

HOT = 100_000
"""A level with at least so many rows is hot: a join does not leave its rows to one task."""

TASK_ROWS = 1_000_000
"""One task sorts so many rows in a few seconds."""

_BROADCAST_VALUES = 12_000_000
"""The most values that one call broadcasts in whole tables. A driver of 1 GB can hold them."""

_MOST_PARTITIONS = 1_000_000
"""No frame has more partitions than this, so a coalesce to so many merges none."""

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")


class SparkEngine(Engine):
    """The session of a ``DataFrame``, local or through Spark Connect. Tables are checkpoints."""

    name = "Spark"
    adding_row_id = "X.withColumn('row_id', F.monotonically_increasing_id()).localCheckpoint()"

    def __init__(self, frame: DataFrame) -> None:
        self.session = frame.sparkSession
        self.task_rows = TASK_ROWS
        self._broadcast_budget = _BROADCAST_VALUES
        self._is_remote = is_pyspark_connect_dataframe(frame)
        # Spark 4 exchanges Arrow tables, and so do some vendors' builds of 3.5.
        self._speaks_arrow = hasattr(type(frame), "toArrow")
        require_version("Encoding on Spark", "pyspark", pyspark.__version__, "3.5")
        if self._is_remote and not self._speaks_arrow:  # Such a client cannot checkpoint either.
            require_version("Spark Connect", "pyspark", pyspark.__version__, "4.0")

    def renamed(self, native: DataFrame, names: Sequence[str]) -> DataFrame:
        return native.toDF(*names)

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        return _arrow_type(frame.to_native().schema[column].dataType)

    def holds(self, frame: Lazy) -> bool:
        return getattr(frame.to_native(), "sparkSession", None) is self.session

    def keep(self, frame: Lazy, length: int | None = None) -> SizedFrame:
        # Unlike a cache, a checkpoint is never recomputed from files that may have changed. Spark
        # removes it once no frame refers to it.
        native = frame.to_native()
        kept = native.checkpoint() if self._checkpoint_folder() else native.localCheckpoint()
        return SizedFrame(wrap(kept), length or kept.count())

    def _checkpoint_folder(self) -> str | None:
        if self._is_remote:
            return self.session.conf.get("spark.checkpoint.dir", None)
        return self.session.sparkContext.getCheckpointDir()

    def upload(self, table: pa.Table) -> SizedFrame:
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        if self._speaks_arrow and len(table):  # No version of Spark reads an empty Arrow table.
            rows = table
        else:
            rows = list(zip(*table.to_pydict().values(), strict=True))
        return SizedFrame(wrap(self.session.createDataFrame(rows, schema)), len(table))

    def _to_arrow(self, native: Native) -> pa.Table:
        if self._speaks_arrow:
            return native.toArrow()
        if batches := native._collect_as_arrow():
            return pa.Table.from_batches(batches)
        fields = [(field.name, _arrow_type(field.dataType)) for field in native.schema]
        return pa.schema(fields).empty_table()

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        left = self.boundary(rows).to_native()
        right = table.frame.to_native()
        if table.length is not None:
            n_values = table.length * (len(on) + len(into))
            if n_values <= self._broadcast_budget:
                self._broadcast_budget -= n_values
                return wrap(_broadcast_join(left, right, on, _aliased(into)))
        return wrap(_salted_join(left, right, on, into))

    def items(self, frame: Lazy, column: str, sep: str | None, item_type: pa.DataType) -> Lazy:
        lists = F.col(column)
        if sep is not None:
            lists = F.split(lists, _PUNCTUATION.sub(r"\\\1", sep))  # split takes a regex.
        if pa.types.is_floating(item_type):
            lists = F.filter(lists, lambda item: ~F.isnan(item))
        elif item_type == pa.string():
            blanks = F.lit(WHITESPACE)
            lists = F.transform(lists, lambda item: F.nullif(F.btrim(item, blanks), F.lit("")))
        distinct = F.array_distinct(F.array_compact(lists))
        return self.with_native(frame, {column: F.explode_outer(distinct)})

    def boundary(self, frame: Lazy) -> Lazy:
        # Spark compiles a chain of steps into one method, which soon grows too long for the JVM
        # to optimise. This coalesce merges no partitions and moves no rows, but ends the method.
        return wrap(frame.to_native().coalesce(_MOST_PARTITIONS))

    def block_edges(self, frame: Lazy, column: str, n_blocks: int) -> list[float]:
        shares = [step / n_blocks for step in range(1, n_blocks)]
        quarter_of_a_block = 0.25 / n_blocks
        return sorted(frame.to_native().approxQuantile(column, shares, quarter_of_a_block))

    def with_native(self, frame: Lazy, columns: Mapping[str, Column]) -> Lazy:
        return wrap(frame.to_native().withColumns(dict(columns)))

    def col(self, name: str) -> Column:
        return F.col(name)

    def computed(self, column: str, formula: Callable[[Operand], Operand]) -> Column:
        return F.expr(str(formula(_SqlNumber(column))))

    def as_byte(self, number: Column) -> Column:
        return number.cast("byte")

    def hash(self, column: str) -> Column:
        return F.xxhash64(column)

    def epoch(self, column: str, arrow_type: pa.DataType, unit: EpochUnit) -> Column:
        if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
            micros = F.expr(f"unix_micros({column})")
        else:  # timestampdiff would bring in the session's time zone.
            since = f"CAST({column} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
            micros = F.expr(f"CAST(CAST({since} AS DECIMAL(20, 6)) * 1000000 AS BIGINT)")
        return micros * 1000 if unit == "ns" else micros

    def date_or_null(self, column: str) -> Column:
        return F.expr(f"try_cast({column} AS DATE)")

    def or_fail(self, column: str, reason: str) -> Column:
        return F.expr(f"coalesce({column}, if({reason} IS NULL, NULL, raise_error({reason})))")

    def pick(self, values: Sequence[float], position: str) -> Column:
        text = ",".join(map(repr, values))
        return F.expr(f"CAST(split('{text}', ',') AS ARRAY<DOUBLE>)[{position}]")

    def row_number(self) -> Column:
        return F.monotonically_increasing_id()


def _broadcast_join(
    rows: DataFrame, table: DataFrame, on: Sequence[str], values: Sequence[str]
) -> DataFrame:
    """Left-join the SQL expressions ``values`` of a table that is sent whole to every task."""
    their_keys = _their_keys(on)
    right = F.broadcast(table.selectExpr(*_aliased(their_keys), *values))
    return rows.join(right, _keys_match(on), "left").drop(*their_keys.values())


def _salted_join(
    rows: DataFrame, table: DataFrame, on: Sequence[str], into: Mapping[str, str]
) -> DataFrame:
    """Left-join a table that is too large to broadcast.

    A plain shuffle would send all rows of a hot level to one task. So those rows are answered from
    a broadcast of the hot levels, and then salted so that they spread out and match nothing.
    """
    hot_names = {old: f"hot_{new}" for old, new in into.items()}
    hot_levels = table.where(f"{SIZE} >= {HOT}")
    salted = _broadcast_join(rows, hot_levels, on, ["true AS is_hot", *_aliased(hot_names)])
    salted = salted.selectExpr("*", "if(is_hot, spark_partition_id() + 1, 0) AS salt")
    right = table.selectExpr(
        *_aliased(_their_keys(on)), *_aliased(into), f"if({SIZE} >= {HOT}, -1, 0) AS their_salt"
    )
    joined = salted.join(right, _keys_match(on) & (F.col("salt") == F.col("their_salt")), "left")
    values = [f"coalesce({hot_names[old]}, {new}) AS {new}" for old, new in into.items()]
    return joined.selectExpr(*rows.columns, *values)


def _their_keys(on: Sequence[str]) -> dict[str, str]:
    """Name the table's side of each column that a join matches on."""
    return {name: f"their_{name}" for name in on}


def _keys_match(on: Sequence[str]) -> Column:
    pairs = _their_keys(on).items()
    return reduce(and_, (F.col(ours).eqNullSafe(F.col(theirs)) for ours, theirs in pairs))


def _aliased(new_names: Mapping[str, str]) -> list[str]:
    return [f"{old} AS {new}" for old, new in new_names.items()]


class _SqlNumber:
    """An expression of Spark SQL under Python's operators. A ``Column`` has no ``//``."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def __str__(self) -> str:
        return self._sql

    def _apply(self, operator: str, other: object) -> "_SqlNumber":
        if isinstance(other, float):
            other = f"{other}D"  # Without the suffix, Spark would read a decimal.
        return _SqlNumber(f"({self} {operator} {other})")

    __add__ = partialmethod(_apply, "+")
    __sub__ = partialmethod(_apply, "-")
    __mul__ = partialmethod(_apply, "*")
    __truediv__ = partialmethod(_apply, "/")
    __floordiv__ = partialmethod(_apply, "DIV")
    __mod__ = partialmethod(_apply, "%")


def _arrow_type(spark_type: T.DataType) -> pa.DataType:
    """Translate a type. pyspark's function differs by version, and fails on nested types."""
    if isinstance(spark_type, T.TimestampType):
        return pa.timestamp("us", "UTC")
    if isinstance(spark_type, T.ArrayType):
        return pa.list_(_arrow_type(spark_type.elementType))
    is_interval = spark_type.simpleString().startswith("interval")
    if is_interval and not isinstance(spark_type, T.DayTimeIntervalType):
        return pa.month_day_nano_interval()
    if isinstance(spark_type, T.StructType | T.MapType | T.UserDefinedType):
        return pa.struct([])  # Such a column can only pass through, so its fields do not matter.
    return to_arrow_type(spark_type)
