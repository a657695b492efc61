"""A user's lazy frame, under private column names that every engine accepts."""

from collections import Counter
from collections.abc import Mapping, Sequence

import narwhals.stable.v2 as nw
import pyarrow as pa
from narwhals.dtypes import DType

from meanfold.data.arithmetic import Floats
from meanfold.data.dates import ZONED, zones_in
from meanfold.data.values import (
    SAMPLE,
    Kind,
    canonical,
    is_list,
    is_text,
    kind_of,
    value_type,
    were_float32,
)
from meanfold.engines.lazy import ordered
from meanfold.engines.lazy.backends import Lazy, Native, engine_of
from meanfold.errors import MeanfoldError, WrongTypeError, listed

_LONG_INTEGER = pa.decimal128(38)
_CASTS: dict[pa.DataType, DType] = {
    pa.string(): nw.String(),
    pa.int64(): nw.Int64(),
    pa.float64(): nw.Float64(),
    _LONG_INTEGER: nw.Decimal(38, 0),
}


class LazyTable:
    """It answers what `meanfold.keys.Columns` asks, from the schema wherever it can."""

    def __init__(self, native: Native) -> None:
        if not hasattr(native, "filter"):
            raise WrongTypeError(f"X must be a table, not a {type(native).__name__}.")
        self.native = native
        self.engine = engine = engine_of(native)
        self.rename(engine.names(native))
        self.frame: Lazy = nw.from_native(engine.renamed(native, list(self.private.values())))
        exact = engine.exact_text(self.frame)  # as copies, so that what passes through is unchanged
        self._exact = {name: f"exact_{name}" for name in exact}
        if exact:
            self.frame = engine.with_native(
                self.frame, {self._exact[name]: exact[name] for name in exact}
            )
        self._types: dict[str, pa.DataType] = {}

    def rename(self, names: Sequence[str]) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise MeanfoldError(
                f"X has several columns named {listed(repeated)}. Rename or drop one."
            )
        self.names = list(names)
        self.private = {name: f"c{index}" for index, name in enumerate(names)}

    def type(self, name: str) -> pa.DataType:
        if name not in self._types:
            self._types[name] = self.engine.type_of(self.frame, self.private[name])
        return self._types[name]

    def kind(self, name: str) -> Kind:
        if pa.types.is_interval(kind := self.type(name)):
            return Kind.INTERVAL
        return Kind.CATEGORICAL if pa.types.is_dictionary(kind) else kind_of(kind)

    def has_fractions(self, name: str) -> bool:
        is_float = self.value_type(name) == pa.float64()
        return is_float and self.engine.has_row_where(self.frame, is_fraction(self.value(name)))

    def holds_object_codes(self, name: str) -> bool:
        return False

    def holds_float32(self, name: str) -> bool:
        return self.type(name) == pa.float32() and were_float32(self.first_rows([name], SAMPLE)[0])

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]:
        rows = self.frame.select(self.private[name] for name in names).head(count)
        return [canonical(column) for column in self.engine.fetch(rows).columns]

    def example(self, name: str) -> pa.Array:
        """A value of a column, if it has any, on which the checks of values in memory can run."""
        column = self.private[name]
        return canonical(self.engine.fetch(self.frame.select(column).drop_nulls().head(1))[0])

    def distinct(self, name: str, limit: int) -> pa.Array:
        values = self.frame.select(value=self.value(name)).drop_nulls().unique().head(limit)
        return canonical(self.engine.fetch(values)[0])

    def zones(self, name: str) -> set[bool]:
        if self.value_type(name) != pa.string():
            return zones_in(self.example(name))
        text = self.value(name)
        zoned = self.frame.filter(text != "").select(zoned=text.str.contains(ZONED.pattern))
        return set(self.engine.fetch(zoned.unique())["zoned"].to_pylist())

    def quantiles(
        self, name: str, shares: Sequence[float], without: Sequence[float]
    ) -> tuple[Floats, Floats]:
        finite = self.frame.select(value=self.number(name)).filter(nw.col("value").is_finite())
        finite = finite.filter(~nw.col("value").is_in(without)) if without else finite
        return ordered.quantiles(self.engine, finite, shares)

    def value_type(self, name: str) -> pa.DataType:
        """The type of `value`."""
        return plain_type(self.type(name))

    def column(self, name: str) -> str:
        """The column of the frame that `value` reads."""
        return self._exact.get(self.private[name], self.private[name])

    def value(self, name: str) -> nw.Expr:
        """A column in canonical form: its widest type, and null for every kind of missing."""
        column, kind = nw.col(self.column(name)), self.value_type(name)
        if kind == pa.float64():
            if pa.types.is_decimal(self.type(name)):
                column = column.cast(nw.String)  # the nearest float, which dividing may miss
            return column.cast(nw.Float64).fill_nan(None)
        return cast(column, kind)

    def number(self, name: str) -> nw.Expr:
        return self.value(name).cast(nw.Float64)

    def finish(self, frame: Lazy, columns: Mapping[str, nw.Expr]) -> Native:
        """The user's kind of frame, with the given columns."""
        chosen = frame.select(value.alias(f"out{i}") for i, value in enumerate(columns.values()))
        return self.engine.renamed(chosen.to_native(), list(columns))

    def require_distinct(self, names: Sequence[str]) -> None:
        """Refuse names of the result that the engine could not tell apart."""
        fold = str.lower if self.engine.ignores_case else str
        counts = Counter(map(fold, names))
        if clashing := [name for name in names if counts[fold(name)] > 1]:
            why = f" ({self.engine.name} ignores case)" if self.engine.ignores_case else ""
            raise MeanfoldError(
                f"The names of the result's columns clash{why}: {listed(clashing)}. Rename the "
                "column of X."
            )


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The one type to which an engine's similar types are cast."""
    kind = value_type(kind)
    if is_text(kind) or pa.types.is_null(kind):
        return pa.string()
    if pa.types.is_decimal(kind) and kind.scale <= 0:
        return pa.int64() if kind.precision <= 18 else _LONG_INTEGER
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return pa.float64()
    if is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else kind


def cast(column: nw.Expr, kind: pa.DataType) -> nw.Expr:
    """Cast to a `plain_type`. Booleans and times are plain as they are."""
    if is_list(kind):
        inner = (_CASTS | {pa.bool_(): nw.Boolean()}).get(kind.value_type)
        return column if inner is None else column.cast(nw.List(inner))
    return column.cast(_CASTS[kind]) if kind in _CASTS else column


def is_fraction(number: nw.Expr) -> nw.Expr:
    # Spark's floor is a 64-bit integer, and floats that large are whole anyway.
    small = number.clip(-(2.0**53), 2.0**53)
    return small.floor() != small


def count_of(condition: nw.Expr) -> nw.Expr:
    return condition.cast(nw.Int64).sum().cast(nw.Int64)
