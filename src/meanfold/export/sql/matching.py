"""How a row finds its level: what is read from its column, and what that is compared with."""

import ipaddress
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.values import MIXED, describe, float32_twins, is_text, to_floats, to_mask
from meanfold.errors import MeanfoldError
from meanfold.export.sql import dates
from meanfold.export.sql.dialects import (
    LONG_INTEGER,
    Dialect,
    Postgres,
    Spark,
    Sql,
    SQLite,
    call,
    case,
    integer,
    is_null,
)
from meanfold.keys import Member

_BRANCHES = 16
"""The most in one CASE. More bins are found by halving."""

_TYPED = r"(?i)^\s*(true|false|[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)\s*$"
"""Text that a loader may store as a number or a boolean."""
_PLAIN_INTEGER = r"^(0|-?[1-9]\d*)$"


@dataclass(frozen=True)
class Match:
    """A row has a level if ``read`` of its column equals the level's entry in ``levels``."""

    column: str
    levels: pa.Array
    """In a type that the dialect can write. Null matches null."""
    read: Callable[[Sql], Sql]


@dataclass(frozen=True)
class SqlColumn:
    """A column in a query, as `Member.sql` gets it."""

    value: Sql
    dialect: Dialect

    @property
    def text(self) -> Sql:
        return self.dialect.as_text(self.value.copy())

    def of_seconds(self, formula: Callable[[Sql], Sql], *, zoned: bool | None = None) -> Sql:
        """A formula of the whole seconds since 1970 of a date, typed or as ISO text."""
        result = formula(dates.seconds(self.value, self.dialect, zoned=zoned))
        for division in list(result.find_all(exp.Div)):  # or the quotient would be a decimal
            division.set("this", self.dialect.cast(division.this, pa.float64()))
        return result

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Sql:
        """The number of edges below the value, unless it is special."""
        dialect = self.dialect

        def compared(edge: float, how: type[exp.Binary] = exp.LTE) -> Sql:
            value = self.value.copy()
            value = value if _is_single(pa.array([edge]))[0] else dialect.as_fetched(value)
            return how(this=dialect.cast(value, pa.float64()), expression=dialect.number(edge))

        def search(edges: Sequence[float], first: int) -> Sql:
            if len(edges) > _BRANCHES:
                half = len(edges) // 2
                below = search(edges[:half], first)
                return case(
                    [(compared(edges[half]), below)], search(edges[half + 1 :], first + half + 1)
                )
            branches = [(compared(edge), integer(first + i)) for i, edge in enumerate(edges)]
            return case(branches, integer(first + len(edges))) if edges else integer(first)

        apart = [(compared(value, exp.EQ), integer(bin)) for value, bin in special.items()]
        is_number = is_null(dialect.as_double(self.value.copy())).not_()
        return case([*apart, (is_number, search(edges, 0))])

    def group(self, name: str, values: pa.Array, groups: Integers) -> Sql:
        """The group of each of some values. The last entry of ``groups`` is for any other."""
        match, branches = _matches(name, values, self.dialect)[-1], []
        for group in range(groups[-1]):
            listed = self.dialect.literals(match.levels.take(np.flatnonzero(groups == group)))
            is_listed = exp.In(this=match.read(self.value.copy()), expressions=listed)
            branches.append((is_listed, integer(group)))
        read = match.read(self.value.copy()) if len(values) else self.value
        return case([*branches, (is_null(read).not_(), integer(int(groups[-1])))])


def matches(member: Member, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """The comparisons that together tell a member's levels apart. Usually there is one."""
    name = str(member.column)
    if not member.is_derived:
        return _matches(name, levels, dialect)
    levels = levels.cast(member.derive(pa.nulls(0)).type)  # even if all are missing

    def read(column: Sql) -> Sql:
        derived = member.sql(SqlColumn(column, dialect))
        return dialect.as_text(derived) if is_text(levels.type) else derived

    return [Match(name, levels.cast(pa.large_string()) if is_text(levels.type) else levels, read)]


def _matches(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """For a column's own values, whose type in the database may not be what it was at fit."""
    match, kind = partial(Match, name), levels.type
    if levels.null_count == len(levels):
        return [match(pa.repeat(1, len(levels)), partial(_is_missing, dialect))]
    if is_text(kind):
        return [_texts(name, levels.cast(pa.large_string()), dialect)]
    if pa.types.is_floating(kind):
        return [_floats(name, levels, dialect)]
    if pa.types.is_boolean(kind):
        return [match(levels, lambda value: value)]
    if pa.types.is_integer(kind):
        return _integers(name, levels, dialect)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return [_moments(name, levels, dialect)]
    if kind == MIXED:
        if isinstance(dialect, Postgres) and (addresses := _addresses(levels)):
            return [match(addresses, dialect.as_text)]
        return _text_or_numbers(name, levels, dialect)
    raise _refusal(name, describe(kind), dialect)


def _refusal(column: str, what: str, dialect: Dialect) -> MeanfoldError:
    return MeanfoldError(
        f"Column {column!r} cannot be exported to {dialect.title}: it holds {what}. Convert it to "
        "text or integers, and fit again."
    )


def _texts(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    """Stored as numbers or booleans, ``007``, ``1.50`` and ``True`` would all be unseen."""
    typed = levels.filter(pc.match_substring_regex(levels, _TYPED))
    if not len(typed):
        return Match(name, levels, dialect.as_text)
    are_integers = pc.match_substring_regex(typed, _PLAIN_INTEGER).false_count == 0
    problem = f"the column {name} held text at fit. Give it as text, spelled as then."

    def read(column: Sql) -> Sql:
        text = dialect.as_text(column.copy())
        is_safe = is_null(column).or_(dialect.is_text(column))
        if are_integers:  # which every engine spells alike
            is_safe = is_safe.or_(dialect.strip(text.copy(), "-0123456789").eq(""))
        failure = dialect.refuse(column, problem)
        return case([(is_safe, text)], dialect.cast(failure, pa.large_string()))

    return Match(name, levels, read)


def _is_single(numbers: pa.Array) -> Mask:
    """Which of them 32 bits hold. Only those can have come from such a column bit for bit."""
    return to_mask(pc.equal(numbers.cast(pa.float32()).cast(pa.float64()), numbers))


def _floats(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    known = levels.drop_null()
    if (_is_single(known) | _is_single(pa.array(float32_twins(to_floats(known))))).all():
        return Match(name, levels, dialect.as_double)
    return Match(name, levels, lambda column: dialect.as_double(dialect.as_fetched(column)))


def _is_missing(dialect: Dialect, column: Sql) -> Sql:
    """For a column of no known type, as it was empty at fit."""
    is_nan = call("LOWER", dialect.as_text(column.copy())).eq("nan")
    missing = is_null(column).or_(is_nan.and_(dialect.is_text(column).not_()))
    return case([(missing, integer(1))], integer(0))


def _integers(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    largest = max(map(abs, pc.min_max(levels).as_py().values()))
    fits = levels.type == pa.int64() or largest < 2**63
    if not fits and isinstance(dialect, SQLite):
        raise _refusal(name, "integers of more than 63 bits", dialect)
    levels = levels.cast(pa.int64() if fits else LONG_INTEGER)

    def read(column: Sql) -> Sql:
        """Not cast, which would round a float to a level or a long id to its neighbour."""
        return case([(is_null(dialect.as_double(column.copy())), exp.Null())], column)

    found = [Match(name, levels, read)]
    if largest >= 2**53 and not isinstance(dialect, SQLite):
        # Compared as doubles, one row of a float column would match several such ids.
        found.append(Match(name, levels, lambda column: dialect.cast(read(column), LONG_INTEGER)))
    return found


def _moments(name: str, levels: pa.Array, dialect: Dialect) -> Match:
    as_text = isinstance(dialect, SQLite)
    was_zoned = bool(getattr(levels.type, "tz", None))
    zone = "UTC" if was_zoned and not as_text else None
    kind = pa.timestamp("ms" if as_text else "us", zone)
    try:
        levels = levels.cast(pa.date32() if pa.types.is_date(levels.type) and not as_text else kind)
    except pa.ArrowInvalid:
        unit = "millisecond" if as_text else "microsecond"
        raise _refusal(name, f"times finer than a {unit}", dialect) from None

    def read(column: Sql) -> Sql:
        if isinstance(dialect, Spark) and not was_zoned:
            return column  # toPandas gives times without their zone, in that of the session
        checked = dates.zoned_as_at_fit(column, dialect, was_zoned=was_zoned)
        if as_text:
            return case([(is_null(checked).not_(), dates.sqlite_moment(column, dialect))])
        return checked

    return Match(name, levels.cast(pa.large_string()) if as_text else levels, read)


def _addresses(levels: pa.Array) -> pa.Array | None:
    """What psycopg makes of ``inet`` and ``cidr``, as PostgreSQL prints it. None for all else."""

    def printed(level: bytes) -> str:
        host, slash, bits = level.decode().removeprefix("<").removesuffix(">").partition("/")
        address = ipaddress.ip_address(host)
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        return socket.inet_ntop(family, address.packed) + slash + bits

    try:
        return pa.array([raw and printed(raw) for raw in levels.to_pylist()], pa.large_string())
    except ValueError:
        return None


def _text_or_numbers(name: str, levels: pa.Array, dialect: Dialect) -> list[Match]:
    """Levels such as ``1`` and ``"1"``: the type of the SQL value says which it can be."""
    spelled = levels.cast(pa.large_string())
    if pc.starts_with(spelled, "<").true_count:
        raise _refusal(name, "objects that are neither text nor numbers", dialect)
    quoted = pc.starts_with(spelled, '"')
    texts = pc.if_else(quoted, pc.utf8_slice_codeunits(spelled, 1, -1), None)
    digits = pc.if_else(quoted, None, spelled)
    numbers = digits.cast(pa.float64())
    long = digits.filter(pc.and_(pc.is_finite(numbers), pc.greater_equal(pc.abs(numbers), 2.0**53)))
    if any(int(number) != float(number) for number in long.to_pylist()):
        raise _refusal(name, "mixed values, with integers too long for a double", dialect)

    def text(column: Sql) -> Sql:
        return dialect.as_text(case([(dialect.is_text(column), column)]))

    def number(column: Sql) -> Sql:
        # PostgreSQL checks a cast even where no row takes it, and has none from a uuid or an enum.
        value = dialect.as_text(column.copy()) if isinstance(dialect, Postgres) else column
        return case([(dialect.is_text(column), exp.Null())], dialect.as_double(value))

    return [Match(name, texts, text), Match(name, numbers, number)]
