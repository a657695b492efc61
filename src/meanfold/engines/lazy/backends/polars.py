"""The backend for a polars ``LazyFrame``. `Engine` says what each method does."""

from collections.abc import Mapping, Sequence

import polars as pl
import pyarrow as pa

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    Engine,
    EpochUnit,
    Lazy,
    SizedFrame,
    wrap,
)
from meanfold.keys.items import WHITESPACE


class PolarsEngine(Engine):
    """polars has no connection: a kept table is a ``DataFrame`` in this process."""

    name = "polars"
    library = "polars"
    ignores_case = False
    adding_row_id = "X.with_row_index('row_id'), right after the scan"

    def __init__(self) -> None:
        require_version("Encoding a LazyFrame", "polars", pl.__version__, "1.36")

    def names(self, native: pl.LazyFrame) -> list[str]:
        return list(native.collect_schema())

    def renamed(self, native: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
        return native.select(pl.nth(index).alias(name) for index, name in enumerate(names))

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        dtype = frame.to_native().collect_schema()[column]
        if dtype in (pl.Int128, pl.UInt128):  # Arrow has no integers of 128 bits.
            return pa.decimal128(38)
        return pl.Series(dtype=dtype).to_arrow().type

    def holds(self, frame: Lazy) -> bool:
        return frame.implementation.is_polars()

    def keep(self, frame: Lazy, length: int | None = None) -> SizedFrame:
        # Tables are collected one at a time. collect_all would share the scan between them, but
        # would hold the rows in memory to do so.
        table = frame.to_native().collect(engine="streaming")
        return SizedFrame(wrap(table.lazy()), len(table))

    def upload(self, table: pa.Table) -> SizedFrame:
        return SizedFrame(wrap(pl.DataFrame(table).lazy()), len(table))

    def _to_arrow(self, native: pl.LazyFrame) -> pa.Table:
        return native.collect(engine="streaming").to_arrow()

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        right = table.frame.to_native().select(*on, **{new: old for old, new in into.items()})
        return wrap(rows.to_native().join(right, on, "left", nulls_equal=True))

    def items(self, frame: Lazy, column: str, sep: str | None, item_type: pa.DataType) -> Lazy:
        lists = pl.col(column)
        if sep is not None:
            lists = lists.str.split(sep)
        if pa.types.is_floating(item_type):
            lists = lists.list.eval(pl.element().fill_nan(None))
        elif item_type == pa.string():
            lists = lists.list.eval(pl.element().str.strip_chars(WHITESPACE).replace("", None))
        distinct = frame.to_native().with_columns(lists.list.drop_nulls().list.unique())
        return wrap(distinct.explode(column, empty_as_null=True))

    def col(self, name: str) -> pl.Expr:
        return pl.col(name)

    def as_byte(self, number: pl.Expr) -> pl.Expr:
        return number.cast(pl.Int8)

    def hash(self, column: str) -> pl.Expr:
        return pl.col(column).hash().reinterpret(signed=True)

    def epoch(self, column: str, arrow_type: pa.DataType, unit: EpochUnit) -> pl.Expr:
        return pl.col(column).dt.epoch(unit)

    def date_or_null(self, column: str) -> pl.Expr:
        return pl.col(column).str.to_date("%Y-%m-%d", strict=False)

    def or_fail(self, column: str, reason: str) -> pl.Expr:
        # polars has no expression that raises, but a cast that fails quotes its input.
        failure = pl.when(pl.col(column).is_null()).then(pl.col(reason)).cast(pl.Int8)
        return pl.when(failure.is_null()).then(pl.col(column))

    def pick(self, values: Sequence[float], position: str) -> pl.Expr:
        return pl.lit(list(values)).list.get(pl.col(position))

    def row_number(self) -> pl.Expr:
        return pl.int_range(pl.len())
