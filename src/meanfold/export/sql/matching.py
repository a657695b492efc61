"""How a row finds its level in SQL: what is read from its column, and what that is compared with.

The export knows the type that a column had at fit, but not the one that it has in the database. So
each comparison must either find the level that ``transform`` would find, or stop the query.
"""

import ipaddress
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.dates import ISO_READER, DateReader
from meanfold.data.spelled.expressions import amounts
from meanfold.data.spelled.numbers import DecimalMark
from meanfold.data.values import (
    EXACT_IN_FLOAT,
    MIXED,
    describe,
    float32_twins,
    is_text,
    to_floats,
    to_mask,
)
from meanfold.errors import DataError
from meanfold.export.sql import dates
from meanfold.export.sql.dialects import LONG_INTEGER, Dialect, Postgres, Spark, SQLite
from meanfold.export.sql.syntax import Sql, call, case, integer, is_null, listed
from meanfold.export.sql.text import SqlText
from meanfold.keys import Member

_MOST_BRANCHES = 16
"""The most edges that one ``CASE`` tries in turn. Among more, a bin is found by halving."""

_LOOKS_TYPED = r"(?i)^\s*(true|false|[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*$"
"""Text that a loader may store as a number or a boolean."""

_YES_OR_NO = "(?i)^(yes|no|t|f)$"  # DuckDB reads these as booleans too.
_PLAIN_INTEGER = r"^(0|-?[1-9]\d*)$"
"""Text that an engine would spell in the same way again, had it been stored as an integer."""


@dataclass(frozen=True)
class Match:
    """One comparison: a row has a level if ``read`` of its column equals that level's entry."""

    column: str
    levels: pa.Array
    """An entry for each level, in a type that the dialect can write. Null matches null."""
    read: Callable[[Sql], Sql]


@dataclass(frozen=True)
class QueryColumn:
    """The `meanfold.keys.columns.SqlColumn` that `Member.sql` receives."""

    name: str
    value: Sql
    dialect: Dialect

    @property
    def text(self) -> Sql:
        return self.dialect.as_text(self.value.copy())

    def as_numbers(self, decimal: DecimalMark | None, unit: str | None) -> Self:
        dialect = self.dialect
        numbers = dialect.as_amount(self.value.copy())
        if unit is not None:
            read = amounts(SqlText(self.name, dialect), self.text, decimal or "point", unit)
            numbers = case([(dialect.is_text(self.value), read)], numbers)
        return replace(self, value=numbers)

    def of_seconds(
        self,
        formula: Callable[[Sql], Sql],
        *,
        zoned: bool | None = None,
        reader: DateReader = ISO_READER,
    ) -> Sql:
        result = formula(dates.seconds(self.value, self.dialect, zoned=zoned, reader=reader))
        # Without the cast, some engines would make a decimal of a quotient.
        for division in list(result.find_all(exp.Div)):
            division.set("this", self.dialect.cast(division.this, pa.float64()))
        return result

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Sql:
        branches = [
            (self._compared(exp.EQ, value), integer(number)) for value, number in special.items()
        ]
        is_number = is_null(self.dialect.as_double(self.value.copy())).not_()
        return case([*branches, (is_number, self._interval(edges, first=0))])

    def _interval(self, edges: Sequence[float], first: int) -> Sql:
        """The number of the value's interval, where the one below all ``edges`` is ``first``."""
        if not edges:
            return integer(first)
        if len(edges) <= _MOST_BRANCHES:
            branches = [
                (self._compared(exp.LTE, edge), integer(number))
                for number, edge in enumerate(edges, first)
            ]
            return case(branches, integer(first + len(edges)))
        half = len(edges) // 2
        below = self._interval(edges[:half], first)
        above = self._interval(edges[half + 1 :], first + half + 1)
        return case([(self._compared(exp.LTE, edges[half]), below)], above)

    def _compared(self, comparison: type[exp.Binary], number: float) -> Sql:
        value = self.value.copy()
        if not _fits_float32(pa.array([number]))[0]:
            value = self.dialect.as_fetched(value)
        double = self.dialect.cast(value, pa.float64())
        return comparison(this=double, expression=self.dialect.number(number))

    def group(self, values: pa.Array, groups: Integers) -> Sql:
        # Long integers have two comparisons, and the last is exact.
        match = _value_matches(self.name, values, self.dialect)[-1]
        other = int(groups[-1])
        branches: list[tuple[Sql, Sql]] = []
        for group in range(other):
            literals = self.dialect.literals(match.levels.take(np.flatnonzero(groups == group)))
            is_listed = exp.In(this=match.read(self.value.copy()), expressions=[listed(literals)])
            branches.append((is_listed, integer(group)))
        value = match.read(self.value.copy()) if len(values) else self.value
        return case([*branches, (is_null(value).not_(), integer(other))])


def matches(member: Member, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """The comparisons that together tell a member's levels apart. Usually there is one."""
    name = str(member.column)
    if not member.is_derived:
        return _value_matches(name, levels, dialect)
    # Ask the member for the type, as levels that are all missing have none.
    levels = levels.cast(member.derive(pa.nulls(0)).type)

    def derived(column: Sql) -> Sql:
        return member.sql(QueryColumn(name, column, dialect))

    if is_text(levels.type):
        texts = levels.cast(pa.large_string())
        return [Match(name, texts, lambda column: dialect.as_text(derived(column)))]
    return [Match(name, levels, derived)]


def _value_matches(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """The comparisons for levels that are the values of a column as they stand."""
    if levels.null_count == len(levels):
        return [_match_missing(name, levels, dialect)]
    if is_text(levels.type):
        return [_match_texts(name, levels.cast(pa.large_string()), dialect)]
    if pa.types.is_floating(levels.type):
        return [_match_floats(name, levels, dialect)]
    if pa.types.is_boolean(levels.type):
        return [Match(name, levels, lambda column: column)]
    if pa.types.is_integer(levels.type):
        return _match_integers(name, levels, dialect)
    if pa.types.is_timestamp(levels.type) or pa.types.is_date(levels.type):
        return [_match_times(name, levels, dialect)]
    if levels.type != MIXED:
        raise _refusal(name, describe(levels.type), dialect)
    if isinstance(dialect, Postgres):
        addresses = _as_addresses(levels)
        if addresses is not None:
            return [Match(name, addresses, dialect.as_text)]
    return _match_mixed(name, levels, dialect)


def _refusal(column: str, held: str, dialect: Dialect) -> DataError:
    return DataError(
        "Column {column!r} cannot be exported to {title}: it holds {held}.",
        "Convert it to text or integers, and fit again.",
        column=column,
        title=dialect.title,
        held=held,
    )


def _match_missing(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    """A column that was empty at fit has no known type, so only whether it is missing is read."""

    def is_missing(column: Sql) -> Sql:
        prints_as_nan = call("LOWER", dialect.as_text(column.copy())).eq("nan")
        is_nan = prints_as_nan.and_(dialect.is_text(column).not_())
        return case([(is_null(column).or_(is_nan), integer(1))], integer(0))

    return Match(name, pa.repeat(1, len(levels)), is_missing)


def _match_texts(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    """Compare a column as text.

    If some levels look like numbers or booleans, the query checks that the column is text. Had a
    loader typed the column, then ``007``, ``1.50`` and ``yes`` would all be unseen.
    """
    as_text = dialect.as_text
    misspelled = dialect.misspelled_as_bytes
    if misspelled and pc.match_substring_regex(levels, misspelled).true_count:
        as_text = dialect.as_decoded_text  # A fit takes bytes as text, so the column may hold them.
    look_typed = levels.filter(pc.match_substring_regex(levels, _LOOKS_TYPED))
    if not len(look_typed) and not pc.match_substring_regex(levels, _YES_OR_NO).true_count:
        return Match(name, levels, as_text)
    are_integers = pc.all(pc.match_substring_regex(look_typed, _PLAIN_INTEGER)).as_py()
    problem = f"the column {name} held text at fit. Give it as text, spelled as then."

    def read(column: Sql) -> Sql:
        text = as_text(column.copy())
        is_safe = is_null(column).or_(dialect.is_text(column))
        if are_integers:  # Every engine spells an integer alike, so a column of those is safe too.
            is_safe = is_safe.or_(dialect.strip(text.copy(), "-0123456789").eq(""))
        failure = dialect.refuse(column, problem)
        return case([(is_safe, text)], dialect.cast(failure, pa.large_string()))

    return Match(name, levels, read)


def _fits_float32(numbers: pa.Array) -> Mask:
    """Which numbers 32 bits hold. Only those can have come from such a column bit for bit."""
    return to_mask(pc.equal(numbers.cast(pa.float32()).cast(pa.float64()), numbers))


def _match_floats(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    """Levels that no 32-bit column holds are compared with the column as a driver fetches it."""
    numbers = levels.drop_null()
    twins = pa.array(float32_twins(to_floats(numbers)))
    if (_fits_float32(numbers) | _fits_float32(twins)).all():
        return Match(name, levels, dialect.as_double)
    return Match(name, levels, lambda column: dialect.as_double(dialect.as_fetched(column)))


def _match_integers(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    largest = max(map(abs, pc.min_max(levels).as_py().values()))
    fits_int64 = levels.type == pa.int64() or largest < 2**63
    if not fits_int64 and isinstance(dialect, SQLite):
        raise _refusal(name, "integers of more than 63 bits", dialect)
    levels = levels.cast(pa.int64() if fits_int64 else LONG_INTEGER)

    def read(column: Sql) -> Sql:
        # The column is not cast, which would round a float to a level or a long id to its
        # neighbour. Only NaN is made missing.
        return case([(is_null(dialect.as_double(column.copy())), exp.Null())], column)

    match = Match(name, levels, read)
    if largest < EXACT_IN_FLOAT or isinstance(dialect, SQLite):
        return [match]
    # The other engines compare a float column with ids as doubles, so a row could match several.
    return [match, Match(name, levels, lambda column: dialect.cast(read(column), LONG_INTEGER))]


def _match_times(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    was_zoned = pa.types.is_timestamp(levels.type) and bool(levels.type.tz)

    def checked(column: Sql) -> Sql:
        return dates.zoned_as_at_fit(column, dialect, was_zoned=was_zoned)

    def checked_text(column: Sql) -> Sql:
        return case([(is_null(checked(column)).not_(), dates.sqlite_moment(column, dialect))])

    def cast(type_: pa.DataType, unit: str) -> pa.Array:
        try:
            return levels.cast(type_)
        except pa.ArrowInvalid:
            raise _refusal(name, f"times finer than a {unit}", dialect) from None

    if isinstance(dialect, SQLite):  # It has no type for times, so they are compared as text.
        texts = cast(pa.timestamp("ms"), "millisecond").cast(pa.large_string())
        return Match(name, texts, checked_text)
    if pa.types.is_date(levels.type):
        times = cast(pa.date32(), "microsecond")
    else:
        times = cast(pa.timestamp("us", "UTC" if was_zoned else None), "microsecond")
    if isinstance(dialect, Spark) and not was_zoned:
        # toPandas gives times without their zone, in that of the session, so either type is right.
        return Match(name, times, lambda column: column)
    return Match(name, times, checked)


def _as_addresses(levels: pa.Array) -> pa.Array | None:
    """The objects that psycopg makes of ``inet`` and ``cidr``, as PostgreSQL prints them.

    The result is None if any level is something else.
    """

    def printed(level: bytes) -> str:
        host, slash, bits = level.decode().removeprefix("<").removesuffix(">").partition("/")
        address = ipaddress.ip_address(host)
        version = socket.AF_INET if address.version == 4 else socket.AF_INET6
        return socket.inet_ntop(version, address.packed) + slash + bits

    try:
        texts = [None if level is None else printed(level) for level in levels.to_pylist()]
    except ValueError:  # ip_address was given what is no address.
        return None
    return pa.array(texts, pa.large_string())


def _match_mixed(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """Among levels such as ``1`` and ``"1"``, the type of the SQL value says which it can be.

    `MIXED` values spell text in double quotes, numbers bare, and other objects in angle brackets.
    """
    spelled = levels.cast(pa.large_string())
    if pc.starts_with(spelled, "<").true_count:
        raise _refusal(name, "objects that are neither text nor numbers", dialect)
    is_quoted = pc.starts_with(spelled, '"')
    texts = pc.if_else(is_quoted, pc.utf8_slice_codeunits(spelled, 1, -1), None)
    digits = pc.if_else(is_quoted, None, spelled)
    numbers = digits.cast(pa.float64())
    is_long = pc.greater_equal(pc.abs(numbers), float(EXACT_IN_FLOAT))
    long_integers = digits.filter(pc.and_(pc.is_finite(numbers), is_long)).to_pylist()
    if any(int(number) != float(number) for number in long_integers):
        raise _refusal(name, "mixed values, with integers too long for a double", dialect)

    def read_text(column: Sql) -> Sql:
        return dialect.as_text(case([(dialect.is_text(column), column)]))

    def read_number(column: Sql) -> Sql:
        # PostgreSQL checks a cast even where no row takes it, and has none from a uuid or an enum.
        value = dialect.as_text(column.copy()) if isinstance(dialect, Postgres) else column
        return case([(dialect.is_text(column), exp.Null())], dialect.as_double(value))

    return [Match(name, texts, read_text), Match(name, numbers, read_number)]
