"""Where the four engines differ: in literals, types, comparing text and raising an error."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pyarrow as pa
from sqlglot import exp

from meanfold.errors import DataError, MeanfoldError, choices

Sql = exp.Expr

_SPELLED_BY_CODE = r"[\x00-\x1f\x7f-\x9f\\]|\$(?=\{)"
"""What a file or terminal may change, the backslash, whose meaning is a server setting, and the
start of ``${name}``, which Spark replaces even inside quotes."""


def call(name: str, *arguments: Sql) -> Sql:
    """A function by its name in the engine, which sqlglot must not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    return exp.Case(ifs=[exp.If(this=when, true=to) for when, to in branches], default=otherwise)


def is_null(value: Sql) -> Sql:
    return exp.Paren(this=exp.Is(this=value.copy(), expression=exp.Null()))


def integer(value: int) -> Sql:
    return exp.Literal(this=str(value), is_string=False)


class Dialect:
    """What most engines do. A subclass states what its engine does otherwise."""

    name: ClassVar[str]
    """As sqlglot spells it."""
    title: ClassVar[str]
    quote: ClassVar[str] = '"'
    most_joins: ClassVar[float] = math.inf
    most_columns: ClassVar[float] = math.inf
    """Of a result."""
    most_table_columns: ClassVar[float] = math.inf
    number_format: ClassVar[str] = ""
    """By default the shortest digits that identify a double."""
    has_lists: ClassVar[bool] = True
    has_float32: ClassVar[bool] = True
    trim: ClassVar[str] = "BTRIM"
    spelled_by_code: ClassVar[re.Pattern[str]] = re.compile(f"({_SPELLED_BY_CODE})")
    zoned_type: ClassVar[str | None] = None
    """What `type_of` calls a column of times with a zone, if the engine has such a type."""
    text_types: ClassVar[tuple[str, ...]]
    """Patterns for ``LIKE`` that fit what `type_of` calls a text column."""

    def write(self, statement: Sql) -> str:
        return statement.sql(self.name, copy=False)

    def lay_out(self, query: exp.Select) -> str:
        """A line for each column and each join. sqlglot's own layout takes one for each bracket."""
        columns = ",\n".join(f"  {self.write(column)}" for column in query.expressions)
        clauses = [
            self.write(clause).strip() for clause in (query.args["from_"], *query.args["joins"])
        ]
        return "\n".join(["SELECT", columns, *clauses])

    def require_width(self, what: str, columns: int, most: float) -> None:
        if columns > most:
            raise DataError(
                "{what} would have {columns:,} columns, but {title} allows at most {most:,}.",
                "Use fewer keys, statistics or classes, or another dialect.",
                parameter="dialect",
                what=what,
                columns=columns,
                title=self.title,
                most=most,
            )

    def fold(self, name: str) -> bytes:
        """What is left of a name when the engine compares it with another."""
        return name.encode().lower()

    def data_type(self, kind: pa.DataType) -> exp.DataType:
        return exp.DataType.build(_TYPES[kind], dialect="duckdb")

    def cast(self, value: Sql, kind: pa.DataType) -> Sql:
        return exp.Cast(this=value, to=self.data_type(kind))

    def literals(self, values: pa.Array) -> list[Sql]:
        """A literal for each value. Dates and times are text, which still needs a cast."""
        write: Callable[[Any], Sql] = integer
        if pa.types.is_temporal(values.type):
            values = values.cast(pa.large_string())
        if values.type == pa.large_string():
            write = self.text
        elif values.type == pa.float64():
            write = self.number
        elif values.type == pa.bool_():
            write = exp.convert
        return [exp.Null() if value is None else write(value) for value in values.to_pylist()]

    def number(self, value: float) -> Sql:
        """A literal that gives the double back. Without an exponent it would be a decimal."""
        if not math.isfinite(value):
            return self._not_finite(value)
        digits = format(value, self.number_format)
        return exp.Literal(this=digits if "e" in digits else digits + "e0", is_string=False)

    def _not_finite(self, value: float) -> Sql:
        word = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return self.cast(self.text(word), pa.float64())

    def text(self, value: str) -> Sql:
        if not self.spelled_by_code.search(value):
            return exp.Literal(this=value, is_string=True)
        return joined(
            [
                exp.Chr(expressions=[integer(ord(piece))]) if i % 2 else exp.Literal.string(piece)
                for i, piece in enumerate(self.spelled_by_code.split(value))
                if piece
            ]
        )

    def as_text(self, value: Sql) -> Sql:
        """Text that compares byte for byte. If case were ignored, a row could match two levels."""
        return self.cast(value, pa.large_string())

    def as_double(self, value: Sql) -> Sql:
        """A double in which NaN is missing. These engines hold that NaN equals itself."""
        return call("NULLIF", self.cast(value, pa.float64()), self.number(math.nan))

    def as_fetched(self, value: Sql) -> Sql:
        """A number as the engine's drivers hand it to Python."""
        return value

    def as_amount(self, value: Sql) -> Sql:
        """A number or a boolean as a double to compute with. NaN is missing."""
        return self.as_double(value)

    def date_as_text(self, value: Sql) -> Sql:
        """Text as it is, and a date or a time without a zone as ISO 8601 text."""
        return self.as_text(value)

    def type_of(self, value: Sql) -> Sql:
        return call("TYPEOF", value)

    def is_text(self, value: Sql) -> Sql:
        likes = [self.type_of(value.copy()).like(pattern) for pattern in self.text_types]
        return exp.Paren(this=exp.or_(*likes, copy=False))

    def is_zoned(self, value: Sql) -> Sql:
        if self.zoned_type is None:
            return exp.false()
        return self.type_of(value.copy()).eq(self.zoned_type)

    def same(self, value: Sql, level: Sql, kind: pa.DataType) -> Sql:
        """Equality under which missing equals missing, in a form that the engine can hash."""
        return exp.NullSafeEQ(this=value, expression=level)

    def fail(self, message: str, missing: Sql) -> Sql:
        """Stops the query for a row that evaluates it. ``missing`` is a column that is null."""
        raise NotImplementedError

    def refuse(self, value: Sql, problem: str) -> Sql:
        """`fail` for what is wrong with a value."""
        text = self.cast(value.copy(), pa.large_string())
        return self.fail(f"meanfold: {problem}", call("NULLIF", text, text.copy()))

    def split(self, value: Sql, separator: str) -> Sql:
        raise NotImplementedError

    def explode(self, values: Sql) -> Sql:
        return call("UNNEST", values)

    def strip(self, value: Sql, characters: str) -> Sql:
        return call(self.trim, value, self.text(characters))


def joined(pieces: list[Sql]) -> Sql:
    """Joined by halves, since engines limit the depth of an expression."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    return exp.Paren(this=exp.DPipe(this=joined(pieces[:half]), expression=joined(pieces[half:])))


LONG_INTEGER = pa.decimal128(20, 0)
"""For unsigned 64-bit integers, which only DuckDB has."""

_TYPES = {
    pa.large_string(): "TEXT",
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    LONG_INTEGER: "DECIMAL(20, 0)",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}


def _collated(value: Sql, collation: str) -> Sql:
    name = exp.to_identifier(collation, quoted=True)
    return exp.Paren(this=exp.Collate(this=value, expression=name))


def _holds_text(value: Sql) -> str:
    return f"a column of numbers holds text. Store numbers or NULL in {value.name}."


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"
    text_types = ("VARCHAR%", "ENUM%", "UUID")
    zoned_type = "TIMESTAMP WITH TIME ZONE"
    trim = "TRIM"

    def as_text(self, value: Sql) -> Sql:
        return _collated(super().as_text(value), "binary")

    def fail(self, message: str, missing: Sql) -> Sql:
        return call("ERROR", self.text(message))

    def split(self, value: Sql, separator: str) -> Sql:
        return call("STRING_SPLIT", value, self.text(separator))


class Postgres(Dialect):
    name, title = "postgres", "PostgreSQL"
    most_columns, most_table_columns = 1664, 1600
    zoned_type = "timestamp with time zone"

    def fold(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def as_text(self, value: Sql) -> Sql:
        # Drivers get what CONCAT gives. A cast strips a char(n), and adds /32 to an inet.
        return _collated(case([(is_null(value).not_(), call("CONCAT", value))]), "C")

    def as_fetched(self, value: Sql) -> Sql:
        # Drivers read a real from its digits, as 0.2. A cast makes 0.20000000298 of it.
        digits = self.cast(self.cast(value.copy(), pa.large_string()), pa.float64())
        is_real = self.type_of(value.copy()).eq("real")
        return case([(is_real, digits)], self.cast(value, pa.float64()))

    def as_amount(self, value: Sql) -> Sql:
        # Drivers read the digits, and there is no cast from a boolean to a double.
        text = self.cast(value.copy(), pa.large_string())
        digit = case([(text.eq("true"), self.text("1")), (text.eq("false"), self.text("0"))])
        return self.as_double(case([(self.type_of(value).eq("boolean"), digit)], text))

    def date_as_text(self, value: Sql) -> Sql:
        # A cast would follow the setting DateStyle, where JSON always has ISO 8601.
        as_json = self.cast(call("TO_JSON", value), pa.large_string())
        return _collated(self.strip(as_json, '"'), "C")

    def type_of(self, value: Sql) -> Sql:
        without_domain = call("COALESCE", value, exp.Null())
        return self.cast(call("PG_TYPEOF", without_domain), pa.large_string())

    def is_text(self, value: Sql) -> Sql:
        # Enums and the types of extensions have names of their own.
        numbers = (
            "boolean",
            "smallint",
            "integer",
            "bigint",
            "numeric",
            "real",
            "double precision",
        )
        return exp.Paren(this=self.type_of(value.copy()).isin(*numbers).not_())

    def same(self, value: Sql, level: Sql, kind: pa.DataType) -> Sql:
        # IS NOT DISTINCT FROM would compare every row with every level.
        filler = self.cast(self.text("epoch" if pa.types.is_temporal(kind) else "0"), kind)
        filled = [call("COALESCE", side.copy(), filler.copy()) for side in (value, level)]
        return exp.and_(is_null(value).eq(is_null(level)), filled[0].eq(filled[1]), copy=False)

    def fail(self, message: str, missing: Sql) -> Sql:
        # Only a failing cast raises. The column keeps the planner from trying it in advance.
        return self.cast(call("CONCAT", self.text(message), missing), pa.float64())

    def split(self, value: Sql, separator: str) -> Sql:
        return call("STRING_TO_ARRAY", value, self.text(separator))


class SQLite(Dialect):
    name, title = "sqlite", "SQLite"
    most_joins = 63
    most_columns = most_table_columns = 2000
    number_format = ".18g"  # its parser rounds twice, and can miss from the shortest digits
    has_lists = has_float32 = False
    text_types = ("text",)
    trim = "TRIM"

    def _not_finite(self, value: float) -> Sql:
        if math.isnan(value):
            return exp.Null()
        return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)

    def as_text(self, value: Sql) -> Sql:
        # A bare cast has text affinity, for which SQLite will not index inline levels.
        plain = exp.Paren(this=exp.DPipe(this=super().as_text(value), expression=self.text("")))
        return _collated(plain, "BINARY")

    def as_double(self, value: Sql) -> Sql:
        # A cast would make 0 of any text, such as the '' that an import leaves for no value.
        is_number = self.type_of(value.copy()).isin("integer", "real", "null")
        failure = self.refuse(value, _holds_text(value))
        return case([(is_number, self.cast(value, pa.float64()))], failure)

    def fail(self, message: str, missing: Sql) -> Sql:
        # RAISE is for triggers only, but a bad JSON path is an error that quotes the path.
        return call("JSON_EXTRACT", self.text("{}"), call("COALESCE", missing, self.text(message)))


class Spark(Dialect):
    name, title = "spark", "Spark SQL"
    quote = "`"
    text_types = ("string%", "varchar%", "char%")
    zoned_type = "timestamp"
    # Whether a quote can be escaped is a setting too.
    spelled_by_code = re.compile(f"({_SPELLED_BY_CODE}|')")

    def fold(self, name: str) -> bytes:
        return name.lower().encode()

    def data_type(self, kind: pa.DataType) -> exp.DataType:
        if getattr(kind, "tz", None):  # what a bare TIMESTAMP means is a setting
            return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="TIMESTAMP_LTZ")
        return super().data_type(kind)

    def as_double(self, value: Sql) -> Sql:
        # With ANSI mode off, a cast would make a missing value of text that is no number.
        number = exp.TryCast(this=value.copy(), to=self.data_type(pa.float64()))
        failure = case([(is_null(value).not_(), self.refuse(value, _holds_text(value)))])
        return call("NULLIF", call("COALESCE", number, failure), self.number(math.nan))

    def fail(self, message: str, missing: Sql) -> Sql:
        return call("RAISE_ERROR", self.text(message))

    def split(self, value: Sql, separator: str) -> Sql:
        pattern = "".join(
            rf"\x{{{ord(character):x}}}" for character in separator
        )  # Java's regex syntax
        return call("SPLIT", value, self.text(pattern))

    def explode(self, values: Sql) -> Sql:
        return call("EXPLODE", values)


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), SQLite(), Spark())}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise MeanfoldError(f"There is no SQL dialect {name!r}. {choices(name, DIALECTS)}")
    return DIALECTS[name]
