"""Dates in SQL, read as `meanfold.data.dates` reads them, whatever the session's settings.

Each engine's own parser guesses at other formats and rounds fractions of a second. So it only gets
text that was checked to be ISO 8601, and cut to the second.
"""

import pyarrow as pa
from sqlglot import exp

from meanfold.data.dates import ISO
from meanfold.export.sql.dialects import (
    Dialect,
    DuckDB,
    Postgres,
    Spark,
    Sql,
    SQLite,
    call,
    case,
    integer,
    is_null,
    joined,
)

_NAIVE, _ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")


def seconds(column: Sql, dialect: Dialect, *, zoned: bool | None) -> Sql:
    """The whole seconds since 1970. A time without a zone is UTC, and what is no date fails.

    ``zoned`` says whether the dates must have a zone, or must have none.
    """
    text = call("NULLIF", dialect.date_as_text(column.copy()), dialect.text(""))
    if isinstance(dialect, DuckDB):
        parsed = _in_duckdb(column, text, dialect)
    elif isinstance(dialect, Postgres):
        parsed = _in_postgres(column, text, dialect)
    elif isinstance(dialect, Spark):
        parsed = _in_spark(column, text, dialect)
    else:
        parsed = _in_sqlite(column, dialect)
    wanted = "such as 2024-03-31 14:05"
    if zoned is not None:
        wanted = f"{'with' if zoned else 'without'} a time zone, as at fit"
        has_zone = _has_zone(text, dialect).or_(dialect.is_zoned(column))
        parsed = case([(has_zone if zoned else has_zone.not_(), parsed)])
    problem = f"the column {column.name} holds what is not an ISO date {wanted}."
    failure = case([(is_null(text).not_(), dialect.refuse(column, problem))])
    return dialect.cast(call("COALESCE", parsed, failure), pa.int64())


def zoned_as_at_fit(column: Sql, dialect: Dialect, *, was_zoned: bool) -> Sql:
    """A column of times, which fails if it has gained or lost a zone since the fit."""
    held = "with" if was_zoned else "without"
    problem = f"the column {column.name} held times {held} a zone at fit. Give them so."
    # This has the column's type, which a failure alone would not.
    failure = case([(is_null(dialect.refuse(column, problem)), column.copy())])
    is_text = isinstance(dialect, SQLite)
    has_zone = _has_zone(column, dialect) if is_text else dialect.is_zoned(column)
    is_as_at_fit = has_zone if was_zoned else has_zone.not_()
    return case([(is_as_at_fit.or_(is_null(column)), column.copy())], failure)


def _in_duckdb(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    # A column with a zone prints in the session's zone and calendar, so it is not read as text.
    in_utc = call("MAKE_TIMESTAMP", call("EPOCH_US", dialect.cast(column.copy(), _ZONED)))
    typed = call("EPOCH", call("DATE_TRUNC", dialect.text("second"), in_utc))
    with_zone, without = (
        call("EPOCH", exp.TryCast(this=_whole_seconds(text, dialect), to=dialect.data_type(kind)))
        for kind in (_ZONED, _NAIVE)
    )
    parsed = case([(_has_zone(text, dialect), with_zone)], without)
    return case([(dialect.is_zoned(column), typed), (_is_iso(text, dialect), parsed)])


def _in_postgres(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    with_zone, without = (
        call("DATE_PART", dialect.text("epoch"), dialect.cast(_whole_seconds(text, dialect), kind))
        for kind in (_ZONED, _NAIVE)
    )
    parsed = case([(_has_zone(text, dialect), with_zone)], without)
    # An old time can print with seconds in its offset, which ISO text does not have.
    is_typed = dialect.is_zoned(column).and_(text.like("%infinity").not_())
    return case([(is_typed.or_(_is_iso(text, dialect)), parsed)])


def _in_spark(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    full = text.copy()
    for pattern, completed in (
        ("^(.{10})$", "$1 00:00"),
        ("^(.{16})([Z+-]|$)", "$1:00$2"),
        ("^(.{11}[0-9:.]+)$", "$1Z"),
    ):
        full = call("REGEXP_REPLACE", full, dialect.text(pattern), dialect.text(completed))
    # A column with a zone prints in the session's zone and without it, so it is not read as text.
    typed, parsed = (
        exp.TryCast(this=value, to=dialect.data_type(_ZONED))
        for value in (column.copy(), _whole_seconds(full, dialect))
    )
    moment = case([(dialect.is_zoned(column), typed), (_is_iso(text, dialect), parsed)])
    return call("UNIX_SECONDS", moment)


def _is_iso(text: Sql, dialect: Dialect) -> Sql:
    return exp.RegexpLike(this=text.copy(), expression=dialect.text(ISO.pattern))


def _has_zone(text: Sql, dialect: Dialect) -> Sql:
    if isinstance(dialect, SQLite):
        return _glob(text, "*:*[Z+-]*", dialect)
    return exp.RegexpLike(this=text.copy(), expression=dialect.text(":.*[Z+-]"))


def _whole_seconds(text: Sql, dialect: Dialect) -> Sql:
    return call("REGEXP_REPLACE", text.copy(), dialect.text("[.][0-9]+"), dialect.text(""))


def _in_sqlite(column: Sql, dialect: Dialect) -> Sql:
    local, zone = _split_at_zone(column, dialect)
    whole = call("SUBSTR", local.copy(), integer(1), integer(19))
    fraction = call("SUBSTR", local, integer(20))
    has_only_digits = exp.and_(
        _glob(fraction, ".?*", dialect), _glob(fraction, ".*[^0-9]*", dialect).not_()
    )
    is_iso = exp.and_(_is_local_time(whole, dialect), fraction.eq("").or_(has_only_digits))
    # Most text has no fraction and no zone, and is read several times as fast without the split.
    moment = case(
        [(_is_local_time(column, dialect), column.copy()), (is_iso, joined([whole, zone]))]
    )
    return call("STRFTIME", dialect.text("%s"), moment)


def _is_local_time(text: Sql, dialect: Dialect) -> Sql:
    """SQLite has no regular expressions, so a time is valid if it prints as it was written."""
    # Only with a modifier does SQLite print 30 February as the day that it counts it as.
    printed = call("DATETIME", text.copy(), dialect.text("+0 seconds"))
    written = call("REPLACE", text.copy(), dialect.text("T"), dialect.text(" "))
    has_whole_fields = call("LENGTH", text.copy()).isin(10, 16, 19)
    return exp.and_(has_whole_fields, call("INSTR", printed, written).eq(1))


def sqlite_moment(column: Sql, dialect: Dialect) -> Sql:
    """ISO text in one spelling, in UTC. What is finer than a millisecond stays as it is."""
    moment = joined(list(_split_at_zone(column, dialect)))
    spelled = call("STRFTIME", dialect.text("%Y-%m-%d %H:%M:%f"), moment)
    patterns = (f"*.[0-9][0-9][0-9]{'0' * zeros}[1-9]*" for zeros in range(6))
    is_finer = exp.or_(*(_glob(column, pattern, dialect) for pattern in patterns))
    return case([(is_finer, column.copy())], call("COALESCE", spelled, column))


def _split_at_zone(column: Sql, dialect: Dialect) -> tuple[Sql, Sql]:
    """The local time of ISO text, and its zone as ``+02:00``, the only offset that SQLite reads."""
    zone = call("LTRIM", call("SUBSTR", column.copy(), integer(11)), dialect.text("T 0123456789:."))
    length = call("LENGTH", column.copy()) - call("LENGTH", zone.copy())
    hours = call("SUBSTR", zone.copy(), integer(1), integer(3))
    minutes = call("SUBSTR", joined([zone.copy(), dialect.text("00")]), integer(4), integer(2))
    lacks_colon = call("LENGTH", zone.copy()).isin(3, 5)
    full = case([(lacks_colon, joined([hours, dialect.text(":"), minutes]))], zone)
    return call("SUBSTR", column.copy(), integer(1), length), full


def _glob(text: Sql, pattern: str, dialect: Dialect) -> Sql:
    return exp.Glob(this=text.copy(), expression=dialect.text(pattern))
