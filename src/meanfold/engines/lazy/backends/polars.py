"""polars ``LazyFrame``."""

from collections.abc import Mapping, Sequence

import polars as pl
import pyarrow as pa

from meanfold.data.versions import require_version
from meanfold.engines.lazy.backends.engine import (
    WHITESPACE,
    Engine,
    Lazy,
    Native,
    SizedFrame,
    wrap,
)


class Polars(Engine):
    name, library, ignores_case = "polars", "polars", False
    adding_row_id = "X.with_row_index('row_id'), right after the scan"

    def __init__(self) -> None:
        require_version("Encoding a LazyFrame", "polars", pl.__version__, "1.36")

    def names(self, native: Native) -> list[str]:
        return list(native.collect_schema())

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        return native.select(pl.nth(i).alias(name) for i, name in enumerate(names))

    def holds(self, frame: Lazy) -> bool:
        return frame.implementation.is_polars()

    def keep(self, frame: Lazy) -> SizedFrame:
        # One at a time: collect_all would share the scan, but hold the rows in memory to do so.
        table = frame.to_native().collect(engine="streaming")
        return SizedFrame(wrap(table.lazy()), len(table))

    def upload(self, table: pa.Table) -> SizedFrame:
        return SizedFrame(wrap(pl.DataFrame(table).lazy()), len(table))

    def _to_arrow(self, native: Native) -> pa.Table:
        return native.collect(engine="streaming").to_arrow()

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        kind = frame.to_native().collect_schema()[column]
        if kind in (pl.Int128, pl.UInt128):  # not in Arrow
            return pa.decimal128(38)
        return pl.Series(dtype=kind).to_arrow().type

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        right = table.frame.to_native().select(*on, **{new: old for old, new in into.items()})
        return wrap(rows.to_native().join(right, on, "left", nulls_equal=True))

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        lists, item = self.col(column), pl.element()
        if sep is not None:
            lists = lists.str.split(sep)
        if pa.types.is_floating(kind):
            lists = lists.list.eval(item.fill_nan(None))
        elif kind == pa.string():
            lists = lists.list.eval(item.str.strip_chars(WHITESPACE).replace("", None))
        distinct = frame.to_native().with_columns(lists.list.drop_nulls().list.unique())
        return wrap(distinct.explode(column, empty_as_null=True))

    def col(self, name: str) -> Native:
        return pl.col(name)

    def hash(self, column: str) -> Native:
        return self.col(column).hash().reinterpret(signed=True)

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        return self.col(column).dt.epoch(unit)

    def date_or_null(self, column: str) -> Native:
        return self.col(column).str.to_date("%Y-%m-%d", strict=False)

    def or_fail(self, column: str, reason: str) -> Native:
        # No expression raises, but a cast that fails quotes its input.
        failure = pl.when(self.col(column).is_null()).then(self.col(reason)).cast(pl.Int8)
        return pl.when(failure.is_null()).then(self.col(column))

    def pick(self, values: Sequence[float], position: str) -> Native:
        return pl.lit(list(values)).list.get(self.col(position))

    def row_number(self) -> Native:
        return pl.int_range(pl.len())
