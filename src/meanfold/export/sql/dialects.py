"""Where the four SQL engines differ: in names, literals, types, comparing text and failing.

sqlglot translates syntax, but not meaning. A query must give the numbers of ``transform`` whatever
the settings of the session, and each method here is one of the places where that takes care.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from meanfold.errors import DataError, ParameterError, choices
from meanfold.export.sql.syntax import Sql, call, case, collated, integer, is_null, joined, pasted

LONG_INTEGER = pa.decimal128(20, 0)
"""The type for unsigned 64-bit integers, which only DuckDB has as such."""

_TYPE_NAMES = {
    pa.large_string(): "TEXT",
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    LONG_INTEGER: "DECIMAL(20, 0)",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.binary(): "BLOB",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}
"""DuckDB's name for each type that the export writes. sqlglot translates it for the others."""

_UNSAFE_IN_TEXT = r"[\x00-\x1f\x7f-\x9f\\]|\$(?=\{)"
"""The characters that a literal spells by their code.

A file or a terminal may change control characters, the meaning of a backslash is a setting of the
server, and Spark replaces ``${name}`` even inside quotes.
"""

_MAY_NEED_ESCAPING = r"[\p{Cc}\\']|\$\{"
"""For Arrow, a pattern that finds every text which some dialect does not write as it stands."""


class Dialect:
    """What most engines do. A subclass states what its engine does otherwise."""

    name: ClassVar[str]
    """The name by which users and sqlglot know the dialect."""
    title: ClassVar[str]
    """What messages call the engine."""
    quote: ClassVar[str] = '"'
    """The mark around a quoted name."""
    unsafe_in_names: ClassVar[tuple[str, ...]] = ("\0",)
    """What a name cannot hold, even in quotes."""
    most_joins: ClassVar[float] = math.inf
    most_columns: ClassVar[float] = math.inf
    """The most columns that the result of a query may have."""
    most_table_columns: ClassVar[float] = math.inf
    number_format: ClassVar[str] = ""
    """How a double is written. The default is the shortest digits that identify it."""
    has_lists: ClassVar[bool] = True
    has_float32: ClassVar[bool] = True
    misspelled_as_bytes: ClassVar[str | None] = None
    """For Arrow, a pattern of the texts that `as_text` does not give back from their bytes."""
    trim: ClassVar[str] = "BTRIM"
    """The function that takes given characters off both ends of a text."""
    unsafe_in_text: ClassVar[re.Pattern[str]] = re.compile(f"({_UNSAFE_IN_TEXT})")
    """A pattern with one group, for the characters that `text` spells by their code."""
    zoned_type: ClassVar[str | None] = None
    """What `type_of` calls a column of times with a zone, if the engine has such a type."""
    text_types: ClassVar[tuple[str, ...]]
    """Patterns for ``LIKE`` that fit what `type_of` calls a text column."""

    # Statements.

    def write(self, statement: Sql) -> str:
        return statement.sql(self.name, copy=False)

    def lay_out(self, query: exp.Select) -> str:
        """Write a line for each column and each join. sqlglot would take one for each bracket."""
        columns = ",\n".join(f"  {self.write(column)}" for column in query.expressions)
        clauses = [query.args["from_"], *query.args["joins"]]
        return "\n".join(["SELECT", columns, *(self.write(clause).strip() for clause in clauses)])

    def require_width(self, what: str, columns: int, most: float) -> None:
        """Refuse a table or a result, described by ``what``, that has too many columns."""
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

    # Users' names of columns and tables.

    def identifier(self, name: str) -> exp.Identifier:
        """A user's name, in quotes."""
        if not name or any(unsafe in name for unsafe in self.unsafe_in_names):
            raise DataError(
                "The name {name!r} cannot be written in {title}: a name must not be empty or hold "
                "NUL or, in Spark, the '${{' that starts a variable.",
                "Rename it.",
                name=name,
                title=self.title,
            )
        return exp.Identifier(this=name, quoted=True)

    def table_parts(self, name: str) -> list[str]:
        """The parts of ``catalog.schema.table``. A part with a dot in it is quoted as in SQL."""
        try:
            parts = next(csv.reader([name], delimiter=".", quotechar=self.quote, strict=True))
        except csv.Error:
            parts = []
        if not 1 <= len(parts) <= 3 or "" in parts:
            raise ParameterError(
                "{name!r} is not the name of a table or view, such as 'events' or 'sales.events'.",
                "Put a part that holds a dot between {quote} marks.",
                name=name,
                quote=self.quote,
            )
        return parts

    def table(self, name: str) -> exp.Table:
        """A user's table or view, which may be qualified by a schema and a catalog."""
        parts = [self.identifier(part) for part in reversed(self.table_parts(name))]
        return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))

    def compared_form(self, name: str) -> bytes:
        """What is left of a name when the engine compares it. Most ignore the case of ASCII."""
        return name.encode().lower()

    def require_distinct(self, names: Iterable[str]) -> None:
        """Refuse names that the engine would take for one."""
        first_names: dict[bytes, str] = {}
        for name in names:
            first = first_names.setdefault(self.compared_form(name), name)
            if first == name:
                continue
            raise DataError(
                "{first!r} and {name!r} are one name in {title}, which {cause}.",
                "Rename one of them, or the column or class that it is named after.",
                first=first,
                name=name,
                title=self.title,
                cause="ignores case" if first.lower() == name.lower() else "cuts names at 63 bytes",
            )

    # Literals.

    def literals(self, values: pa.Array) -> pa.Array:
        """Each value as it is written in SQL. Dates and times are text, which still needs a cast.

        A sqlglot node for each value would be far too slow, so only the values that need care get
        one: texts with something to escape, and numbers that are not finite.
        """
        if pa.types.is_temporal(values.type):
            values = values.cast(pa.large_string())
        if values.type == pa.large_string():
            needs_care = pc.match_substring_regex(values, _MAY_NEED_ESCAPING)
            written = self._with_nodes(pasted("'", values, "'"), values, needs_care, self.text)
        elif values.type == pa.float64():
            coded = values.dictionary_encode()  # Many levels have the same number.
            numbers = coded.dictionary
            needs_care = pc.invert(pc.is_finite(numbers))
            written = self._with_nodes(self._digits(numbers), numbers, needs_care, self.number)
            written = written.take(coded.indices)
        else:
            written = pc.ascii_upper(values.cast(pa.large_string()))  # integers, TRUE and FALSE
        return written.fill_null("NULL")

    def _with_nodes(
        self, written: pa.Array, values: pa.Array, where: pa.Array, node: Callable[[Any], Sql]
    ) -> pa.Array:
        """Let sqlglot write the ``node`` of some ``values``, in place of what is ``written``."""
        generator = sqlglot.Dialect.get_or_raise(self.name).generator()
        nodes = map(node, values.filter(where).to_pylist())
        by_sqlglot = pa.array([generator.generate(n, copy=False) for n in nodes], written.type)
        return pc.replace_with_mask(written, where, by_sqlglot)

    def number(self, value: float) -> Sql:
        """A literal that gives the double back."""
        if not math.isfinite(value):
            return self._not_finite(value)
        [digits] = self._digits(pa.array([value])).to_pylist()
        return exp.Literal(this=digits, is_string=False)

    def _digits(self, numbers: pa.Array) -> pa.Array:
        """Finite numbers as text. Each has an exponent, or it would be a decimal."""
        formatted = map(format, numbers.to_numpy().tolist(), repeat(self.number_format))
        digits = pa.array(list(formatted), pa.large_string())
        return pc.if_else(pc.match_substring(digits, "e"), digits, pasted(digits, "e0"))

    def _not_finite(self, value: float) -> Sql:
        if math.isnan(value):
            return self.cast(self.text("NaN"), pa.float64())
        return self.cast(self.text("Infinity" if value > 0 else "-Infinity"), pa.float64())

    def text(self, value: str) -> Sql:
        """A text, in which each unsafe character is spelled by its code."""
        if not self.unsafe_in_text.search(value):
            return exp.Literal(this=value, is_string=True)
        pieces: list[Sql] = []
        for index, piece in enumerate(self.unsafe_in_text.split(value)):
            if index % 2 == 1:  # Splitting by a group keeps what it matched, at the odd places.
                pieces.append(exp.Chr(expressions=[integer(ord(piece))]))
            elif piece:
                pieces.append(exp.Literal.string(piece))
        return joined(pieces)

    # Types.

    def data_type(self, type_: pa.DataType) -> exp.DataType:
        return exp.DataType.build(_TYPE_NAMES[type_], dialect="duckdb")

    def cast(self, value: Sql, type_: pa.DataType) -> Sql:
        return exp.Cast(this=value, to=self.data_type(type_))

    def try_cast(self, value: Sql, type_: pa.DataType) -> Sql:
        """A cast that gives null where it fails. Only DuckDB and Spark have one."""
        return exp.TryCast(this=value, to=self.data_type(type_))

    def as_text(self, value: Sql) -> Sql:
        """Text that compares byte for byte. If case were ignored, a row could match two levels."""
        return self.cast(value, pa.large_string())

    def as_decoded_text(self, value: Sql) -> Sql:
        """`as_text`, which also reads a column of bytes as UTF-8."""
        return self.as_text(value)

    def as_double(self, value: Sql) -> Sql:
        """A double in which NaN is missing. ``NULLIF`` finds it, since in SQL NaN equals itself."""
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
        """The name of a value's type, which the export cannot know before the query runs."""
        return call("TYPEOF", value)

    def is_text(self, value: Sql) -> Sql:
        likes = [self.type_of(value.copy()).like(pattern) for pattern in self.text_types]
        return exp.Paren(this=exp.or_(*likes, copy=False))

    def is_zoned(self, value: Sql) -> Sql:
        """Whether a value has the engine's type for times with a zone."""
        if self.zoned_type is None:
            return exp.false()
        return self.type_of(value.copy()).eq(self.zoned_type)

    # Operations.

    def same(self, value: Sql, level: Sql, type_: pa.DataType) -> Sql:
        """Equality under which missing equals missing, in a form that the engine can hash."""
        return exp.NullSafeEQ(this=value, expression=level)

    def fail(self, message: str, null: Sql) -> Sql:
        """An expression that stops the query with a message, for any row that evaluates it.

        ``null`` is an expression of the row that is null there. Some engines need one, so that they
        do not evaluate the failure in advance.
        """
        raise NotImplementedError

    def refuse(self, value: Sql, problem: str) -> Sql:
        """An expression that stops the query because of a ``problem`` with a row's ``value``."""
        text = self.cast(value.copy(), pa.large_string())
        return self.fail(f"meanfold: {problem}", call("NULLIF", text, text.copy()))

    def _refuse_text(self, column: Sql) -> Sql:
        problem = f"a column of numbers holds text. Store numbers or NULL in {column.name}."
        return self.refuse(column, problem)

    def split(self, text: Sql, separator: str) -> Sql:
        """The list of the pieces of a text. Only an engine that `has_lists` can make one."""
        raise NotImplementedError

    def explode(self, values: Sql) -> Sql:
        """A column that repeats its row for each element of a list."""
        return call("UNNEST", values)

    def strip(self, text: Sql, characters: str) -> Sql:
        return call(self.trim, text, self.text(characters))


class DuckDB(Dialect):
    name = "duckdb"
    title = "DuckDB"
    text_types = ("VARCHAR%", "ENUM%", "UUID")
    zoned_type = "TIMESTAMP WITH TIME ZONE"
    misspelled_as_bytes = r"""[^ -~]|['"\\]"""
    trim = "TRIM"

    def as_text(self, value: Sql) -> Sql:
        return collated(super().as_text(value), "binary")

    def as_decoded_text(self, value: Sql) -> Sql:
        text = self.cast(value.copy(), pa.large_string())
        decoded = call("DECODE", self.cast(text.copy(), pa.binary()))
        return collated(case([(self.type_of(value).eq("BLOB"), decoded)], text), "binary")

    def fail(self, message: str, null: Sql) -> Sql:
        return call("ERROR", self.text(message))

    def split(self, text: Sql, separator: str) -> Sql:
        return call("STRING_SPLIT", text, self.text(separator))


class Postgres(Dialect):
    name = "postgres"
    title = "PostgreSQL"
    most_columns = 1664
    most_table_columns = 1600
    zoned_type = "timestamp with time zone"
    misspelled_as_bytes = "^"  # It spells all bytes in hexadecimal.

    def compared_form(self, name: str) -> bytes:
        # A quoted name keeps its case, but is cut to the whole characters in its first 63 bytes.
        return name.encode()[:63].decode(errors="ignore").encode()

    def as_text(self, value: Sql) -> Sql:
        # Drivers get what CONCAT gives. A cast strips a char(n), and adds /32 to an inet.
        return collated(case([(is_null(value).not_(), call("CONCAT", value))]), "C")

    def as_decoded_text(self, value: Sql) -> Sql:
        # Not every type has a cast to bytes, but text has.
        as_bytes = self.cast(self.cast(value.copy(), pa.large_string()), pa.binary())
        decoded = call("CONVERT_FROM", as_bytes, self.text("UTF8"))
        is_bytes = self.type_of(value.copy()).eq("bytea")
        return case([(is_bytes, decoded)], self.as_text(value))

    def as_fetched(self, value: Sql) -> Sql:
        # Drivers read a real from its digits, as 0.2. A cast makes 0.20000000298 of it.
        from_digits = self.cast(self.cast(value.copy(), pa.large_string()), pa.float64())
        is_real = self.type_of(value.copy()).eq("real")
        return case([(is_real, from_digits)], self.cast(value, pa.float64()))

    def as_amount(self, value: Sql) -> Sql:
        # Drivers read the digits, and there is no cast from a boolean to a double.
        text = self.cast(value.copy(), pa.large_string())
        digit = case([(text.eq("true"), self.text("1")), (text.eq("false"), self.text("0"))])
        return self.as_double(case([(self.type_of(value).eq("boolean"), digit)], text))

    def date_as_text(self, value: Sql) -> Sql:
        # A cast would follow the setting DateStyle, where JSON always has ISO 8601.
        as_json = self.cast(call("TO_JSON", value), pa.large_string())
        return collated(self.strip(as_json, '"'), "C")

    def type_of(self, value: Sql) -> Sql:
        without_domain = call("COALESCE", value, exp.Null())
        return self.cast(call("PG_TYPEOF", without_domain), pa.large_string())

    def is_text(self, value: Sql) -> Sql:
        # Enums and the types of extensions have names of their own, so the numbers are listed.
        integers = ("boolean", "smallint", "integer", "bigint")
        fractions = ("numeric", "real", "double precision")
        return exp.Paren(this=self.type_of(value.copy()).isin(*integers, *fractions).not_())

    def same(self, value: Sql, level: Sql, type_: pa.DataType) -> Sql:
        # IS NOT DISTINCT FROM would compare every row with every level.
        filler = self.cast(self.text("epoch" if pa.types.is_temporal(type_) else "0"), type_)
        filled_value = call("COALESCE", value.copy(), filler.copy())
        filled_level = call("COALESCE", level.copy(), filler)
        return exp.and_(
            is_null(value).eq(is_null(level)), filled_value.eq(filled_level), copy=False
        )

    def fail(self, message: str, null: Sql) -> Sql:
        # Plain SQL cannot raise an error here, but a cast that fails quotes its text.
        return self.cast(call("CONCAT", self.text(message), null), pa.float64())

    def split(self, text: Sql, separator: str) -> Sql:
        return call("STRING_TO_ARRAY", text, self.text(separator))


class SQLite(Dialect):
    name = "sqlite"
    title = "SQLite"
    most_joins = 63
    most_columns = 2000
    most_table_columns = 2000
    number_format = ".18g"  # Its parser rounds twice, and can miss from the shortest digits.
    has_lists = False
    has_float32 = False
    text_types = ("text",)
    trim = "TRIM"

    def _not_finite(self, value: float) -> Sql:
        # SQLite has no NaN, and reads a number that is too large as an infinity.
        if math.isnan(value):
            return exp.Null()
        return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)

    def as_text(self, value: Sql) -> Sql:
        # A bare cast has text affinity, for which SQLite will not index inline levels.
        return collated(joined([super().as_text(value), self.text("")]), "BINARY")

    def as_double(self, value: Sql) -> Sql:
        # A cast would make 0 of any text, such as the '' that an import leaves for no value.
        is_number = self.type_of(value.copy()).isin("integer", "real", "null")
        failure = self._refuse_text(value)
        return case([(is_number, self.cast(value, pa.float64()))], failure)

    def fail(self, message: str, null: Sql) -> Sql:
        # RAISE is for triggers only, but a bad JSON path is an error that quotes the path.
        return call("JSON_EXTRACT", self.text("{}"), call("COALESCE", null, self.text(message)))


class Spark(Dialect):
    name = "spark"
    title = "Spark SQL"
    quote = "`"
    unsafe_in_names = ("\0", "${")
    # Whether a quote can be escaped is a setting too.
    unsafe_in_text = re.compile(f"({_UNSAFE_IN_TEXT}|')")
    text_types = ("string%", "varchar%", "char%")
    zoned_type = "timestamp"

    def compared_form(self, name: str) -> bytes:
        return name.lower().encode()  # Spark ignores the case of all letters, not only of ASCII.

    def data_type(self, type_: pa.DataType) -> exp.DataType:
        if pa.types.is_timestamp(type_) and type_.tz:  # What a bare TIMESTAMP means is a setting.
            return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="TIMESTAMP_LTZ")
        return super().data_type(type_)

    def as_double(self, value: Sql) -> Sql:
        # With ANSI mode off, a cast would make a missing value of text that is no number.
        number = self.try_cast(value.copy(), pa.float64())
        failure = case([(is_null(value).not_(), self._refuse_text(value))])
        return call("NULLIF", call("COALESCE", number, failure), self.number(math.nan))

    def fail(self, message: str, null: Sql) -> Sql:
        return call("RAISE_ERROR", self.text(message))

    def split(self, text: Sql, separator: str) -> Sql:
        # SPLIT takes a Java regular expression, in which \x{3b} is the character with that code.
        pattern = "".join(rf"\x{{{ord(character):x}}}" for character in separator)
        return call("SPLIT", text, self.text(pattern))

    def explode(self, values: Sql) -> Sql:
        return call("EXPLODE", values)


DIALECTS = {dialect.name: dialect for dialect in (DuckDB(), Postgres(), SQLite(), Spark())}


def dialect_named(name: str) -> Dialect:
    """The dialect that the parameter ``dialect`` names."""
    if name not in DIALECTS:
        raise ParameterError(
            "There is no SQL dialect {name!r}.",
            "{choices}",
            parameter="dialect",
            name=name,
            choices=choices(name, DIALECTS),
        )
    return DIALECTS[name]
