"""A user's lazy frame, and how its columns are read."""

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
from meanfold.errors import DataError, WrongTypeError, listed, require_distinct_columns

_DIGITS_OF_INT64 = 18
"""Every whole number with so many digits fits in 64 bits."""

LONG_INTEGER = pa.decimal128(38)
"""The type of whole numbers that may be too long for 64 bits."""

_CASTS: dict[pa.DataType, DType] = {
    pa.string(): nw.String(),
    pa.int64(): nw.Int64(),
    pa.float64(): nw.Float64(),
    LONG_INTEGER: nw.Decimal(38, 0),
}
"""The narwhals type of each plain type to which a column is cast."""

_ITEM_CASTS: dict[pa.DataType, DType] = {**_CASTS, pa.bool_(): nw.Boolean()}


class LazyTable:
    """A user's lazy frame, with its columns renamed ``c0``, ``c1`` and so on.

    Every engine accepts those names, and they cannot clash with the columns that meanfold adds.
    The methods take the user's names, and `to_native` brings them back. The class is the
    `meanfold.keys.Columns` of an engine: it answers from the schema wherever it can, and else by a
    small query.

    ``fitted_names`` name the columns by position, for an encoder that was fitted without names.
    """

    def __init__(self, native: Native, *, fitted_names: Sequence[str] | None = None) -> None:
        if not hasattr(native, "filter"):
            raise WrongTypeError(
                "X must be a table, not {type}.",
                "Pass a LazyFrame, a relation or a DataFrame.",
                parameter="X",
                type=type(native).__name__,
            )
        self.native = native
        self.engine = engine_of(native)
        self.names = _checked_names(self.engine.names(native), fitted_names)
        self.private = {name: f"c{index}" for index, name in enumerate(self.names)}
        """The column of `frame` for each of the user's names."""
        frame: Lazy = nw.from_native(self.engine.renamed(native, list(self.private.values())))
        # Text is read from copies without a collation, so that what passes through is unchanged.
        exact = self.engine.exact_text(frame)
        self._exact = {column: f"exact_{column}" for column in exact}
        if exact:
            copies = {self._exact[column]: text for column, text in exact.items()}
            frame = self.engine.with_native(frame, copies)
        self.frame = frame
        self._types: dict[str, pa.DataType] = {}

    # Columns as expressions

    def type(self, name: str) -> pa.DataType:
        """Return the type that a column has in the user's frame."""
        if name not in self._types:
            self._types[name] = self.engine.type_of(self.frame, self.private[name])
        return self._types[name]

    def value_type(self, name: str) -> pa.DataType:
        """Return the type that `value` gives a column."""
        return plain_type(self.type(name))

    def column(self, name: str) -> str:
        """Return the column of `frame` that `value` reads."""
        private = self.private[name]
        return self._exact.get(private, private)

    def value(self, name: str) -> nw.Expr:
        """Read a column in canonical form: in its widest type, and null where it is missing."""
        column = nw.col(self.column(name))
        plain = self.value_type(name)
        if plain != pa.float64():
            return _cast(column, plain)
        if pa.types.is_decimal(self.type(name)):
            # By way of text a decimal becomes the nearest float, which a direct cast may miss.
            column = column.cast(nw.String)
        return column.cast(nw.Float64).fill_nan(None)

    def number(self, name: str) -> nw.Expr:
        """Read a column as floats."""
        return self.value(name).cast(nw.Float64)

    # What `meanfold.keys.Columns` asks

    def kind(self, name: str) -> Kind:
        arrow_type = self.type(name)
        if pa.types.is_interval(arrow_type):
            return Kind.INTERVAL
        if pa.types.is_dictionary(arrow_type):
            return Kind.CATEGORICAL
        return kind_of(arrow_type)

    def has_fractions(self, name: str) -> bool:
        if self.value_type(name) != pa.float64():
            return False
        return self.engine.has_row_where(self.frame, is_fraction(self.value(name)))

    def holds_object_codes(self, name: str) -> bool:
        return False  # Only pandas has columns of objects.

    def holds_float32(self, name: str) -> bool:
        if self.type(name) != pa.float32():
            return False
        [sample] = self.first_rows([name], SAMPLE)
        return were_float32(sample)

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]:
        rows = self.frame.select(self.private[name] for name in names).head(count)
        return [canonical(column) for column in self.engine.fetch(rows).columns]

    def example(self, name: str) -> pa.Array:
        """Fetch one value of a column, if it has any, on which the checks of memory can run."""
        first = self.frame.select(self.private[name]).drop_nulls().head(1)
        return canonical(self.engine.fetch(first)[0])

    def has_values(self, name: str) -> bool:
        """Return whether any value is present. An empty column is never refused for its type."""
        return len(self.example(name)) > 0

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
        values = self.frame.select(value=self.number(name)).filter(nw.col("value").is_finite())
        if without:
            values = values.filter(~nw.col("value").is_in(without))
        return ordered.quantiles(self.engine, values, shares)

    # The result

    def require_distinct(self, names: Sequence[str]) -> None:
        """Refuse names for the result's columns that the engine could not tell apart."""
        compared = list(names)
        reason = ""
        if self.engine.ignores_case:
            compared = [name.lower() for name in names]
            reason = f" ({self.engine.name} ignores case)"
        counts = Counter(compared)
        clashing = [name for name, form in zip(names, compared, strict=True) if counts[form] > 1]
        if clashing:
            raise DataError(
                "The names of the result's columns clash{reason}: {names}.",
                "Rename the column of X.",
                column=clashing[0],
                reason=reason,
                names=listed(clashing),
            )

    def to_native(self, frame: Lazy, columns: Mapping[str, nw.Expr]) -> Native:
        """Select columns under any names, and return them as a frame of the user's library."""
        values = [value.alias(f"out{index}") for index, value in enumerate(columns.values())]
        return self.engine.renamed(frame.select(values).to_native(), list(columns))


def _checked_names(names: list[str], fitted_names: Sequence[str] | None) -> list[str]:
    """Return the names by which the columns go: their own, unless the fit had none."""
    require_distinct_columns(names)
    if fitted_names is None:
        return names
    if len(names) != len(fitted_names):
        raise DataError(
            "X has {count} columns, but the encoder was fitted on {expected} without names, which "
            "are matched by position: {names}.",
            "Give it the same columns, in the same order.",
            count=len(names),
            expected=len(fitted_names),
            names=listed(fitted_names),
        )
    return list(fitted_names)


def plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the one type to which all similar types are cast, such as int64 for every integer."""
    arrow_type = value_type(arrow_type)
    if is_text(arrow_type) or pa.types.is_null(arrow_type):
        return pa.string()
    if pa.types.is_decimal(arrow_type) and arrow_type.scale <= 0:
        return pa.int64() if arrow_type.precision <= _DIGITS_OF_INT64 else LONG_INTEGER
    if pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return pa.float64()
    if is_list(arrow_type):
        return pa.list_(plain_type(arrow_type.value_type))
    if pa.types.is_integer(arrow_type) and arrow_type != pa.uint64():
        return pa.int64()
    return arrow_type


def _cast(column: nw.Expr, plain: pa.DataType) -> nw.Expr:
    """Cast a column to its `plain_type`. Booleans and times are plain as they are."""
    if is_list(plain) and plain.value_type in _ITEM_CASTS:
        return column.cast(nw.List(_ITEM_CASTS[plain.value_type]))
    if plain in _CASTS:
        return column.cast(_CASTS[plain])
    return column


def is_fraction(number: nw.Expr) -> nw.Expr:
    """Test whether a float is not a whole number."""
    # Spark's floor gives a 64-bit integer, which could overflow. Such large floats are whole.
    clipped = number.clip(-(2.0**53), 2.0**53)
    return clipped.floor() != clipped


def count_of(condition: nw.Expr) -> nw.Expr:
    """Count the rows that meet a condition. Over no rows, some engines give null."""
    return condition.cast(nw.Int64).sum().cast(nw.Int64)
