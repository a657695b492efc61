"""Dates in SQL, read as `meanfold.data.dates` reads them, whatever the session's settings.

Each engine's own parser guesses at other formats and rounds fractions of a second. So it only gets
text that was checked to be ISO 8601, and cut to the second. SQLite has neither a type for dates nor
regular expressions, so it takes the second half of this module.
"""

import pyarrow as pa
from sqlglot import exp

from meanfold.data.dates import ISO, DateReader
from meanfold.data.spelled.expressions import as_iso, date_pattern
from meanfold.export.sql.dialects import Dialect, DuckDB, Postgres, Spark, SQLite
from meanfold.export.sql.syntax import Sql, call, case, integer, is_null, joined
from meanfold.export.sql.text import SqlText

_NAIVE = pa.timestamp("us")
_ZONED = pa.timestamp("us", "UTC")

# These are the lengths of 2024-03-31, of 2024-03-31 14:05 and of 2024-03-31 14:05:59.
_TO_THE_DAY = 10
_TO_THE_MINUTE = 16
_TO_THE_SECOND = 19

_SPARK_COMPLETIONS = (
    ("^(.{10})$", "$1 00:00"),  # A date gets a time.
    ("^(.{16})([Z+-]|$)", "$1:00$2"),  # A time gets its seconds.
    ("^(.{11}[0-9:.]+)$", "$1Z"),  # A time without a zone is in UTC, not in the session's zone.
)
"""The replacements, in order, that make any ISO text into the one form that Spark is given."""


def seconds(column: Sql, dialect: Dialect, *, zoned: bool | None, reader: DateReader) -> Sql:
    """The whole seconds since 1970. A time without a zone is UTC, and what is no date fails.

    ``zoned`` says whether the dates must have a zone or must have none, and None allows both.
    """
    text = call("NULLIF", dialect.date_as_text(column.copy()), dialect.text(""))
    parsed = _seconds_or_null(column, text, dialect)
    # A reader that coerces refuses only a date with the wrong zone.
    is_refused = is_null(parsed if reader.coerces else text).not_()
    if zoned is None:
        wanted = "such as 2024-03-31 14:05"
    else:
        wanted = f"{'with' if zoned else 'without'} a time zone, as at fit"
        has_zone = _spells_a_zone(text, dialect).or_(dialect.is_zoned(column))
        parsed = case([(has_zone if zoned else has_zone.not_(), parsed)])
    problem = f"the column {column.name} holds what is not an ISO date {wanted}."
    if reader.format:
        problem = f"the column {column.name} holds what is not a date like {reader.format}."
    failure = dialect.refuse(column, problem)
    result = call("COALESCE", parsed, case([(is_refused, failure)]))
    if reader.format:
        ops = SqlText(column.name, dialect)
        in_format = _seconds_of_utc(as_iso(ops, text, reader.format, reader.first_year), dialect)
        if zoned:  # Text in such a format has no zone.
            in_format = failure.copy()
        elif not reader.coerces:
            in_format = call("COALESCE", in_format, failure.copy())
        result = case([(ops.fits(text, date_pattern(reader.format)), in_format)], result)
    return dialect.cast(result, pa.int64())


def _seconds_of_utc(text: Sql, dialect: Dialect) -> Sql:
    """The seconds of text such as ``2024-03-31 14:05:00``. Only PostgreSQL fails on a bad day."""
    if isinstance(dialect, Postgres):
        return call("DATE_PART", dialect.text("epoch"), dialect.cast(text, _NAIVE))
    if isinstance(dialect, Spark):
        return call("UNIX_SECONDS", dialect.try_cast(joined([text, dialect.text("Z")]), _ZONED))
    return call("EPOCH", dialect.try_cast(text, _NAIVE))


def zoned_as_at_fit(column: Sql, dialect: Dialect, *, was_zoned: bool) -> Sql:
    """A column of times, which fails if it has gained or lost a zone since the fit."""
    held = "with" if was_zoned else "without"
    problem = f"the column {column.name} held times {held} a zone at fit. Give them so."
    # The CASE gives the failure the column's type, which it would not have alone.
    failure = case([(is_null(dialect.refuse(column, problem)), column.copy())])
    if isinstance(dialect, SQLite):
        has_zone = _spells_a_zone(column, dialect)
    else:
        has_zone = dialect.is_zoned(column)
    is_as_at_fit = has_zone if was_zoned else has_zone.not_()
    return case([(is_as_at_fit.or_(is_null(column)), column.copy())], failure)


def _seconds_or_null(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    """The seconds of a ``column``, which is also given as ``text``. What is no date is null."""
    if isinstance(dialect, DuckDB):
        return _seconds_in_duckdb(column, text, dialect)
    if isinstance(dialect, Postgres):
        return _seconds_in_postgres(column, text, dialect)
    if isinstance(dialect, Spark):
        return _seconds_in_spark(column, text, dialect)
    return _seconds_in_sqlite(column, dialect)


def _seconds_in_duckdb(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    def parsed_as(type_: pa.DataType) -> Sql:
        return call("EPOCH", dialect.try_cast(_without_fraction(text, dialect), type_))

    from_text = case([(_spells_a_zone(text, dialect), parsed_as(_ZONED))], parsed_as(_NAIVE))
    # A column with a zone prints in the session's zone and calendar, so it is not read as text.
    in_utc = call("MAKE_TIMESTAMP", call("EPOCH_US", dialect.cast(column.copy(), _ZONED)))
    from_zoned = call("EPOCH", call("DATE_TRUNC", dialect.text("second"), in_utc))
    return case([(dialect.is_zoned(column), from_zoned), (_is_iso(text, dialect), from_text)])


def _seconds_in_postgres(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    def parsed_as(type_: pa.DataType) -> Sql:
        moment = dialect.cast(_without_fraction(text, dialect), type_)
        return call("DATE_PART", dialect.text("epoch"), moment)

    from_text = case([(_spells_a_zone(text, dialect), parsed_as(_ZONED))], parsed_as(_NAIVE))
    # A typed time is trusted, since an old one can print with seconds in its offset, unlike ISO.
    is_typed = dialect.is_zoned(column).and_(text.like("%infinity").not_())
    return case([(is_typed.or_(_is_iso(text, dialect)), from_text)])


def _seconds_in_spark(column: Sql, text: Sql, dialect: Dialect) -> Sql:
    complete = text.copy()
    for pattern, completion in _SPARK_COMPLETIONS:
        complete = call("REGEXP_REPLACE", complete, dialect.text(pattern), dialect.text(completion))
    from_text = dialect.try_cast(_without_fraction(complete, dialect), _ZONED)
    # A column with a zone prints in the session's zone and without it, so it is not read as text.
    from_zoned = dialect.try_cast(column.copy(), _ZONED)
    moment = case([(dialect.is_zoned(column), from_zoned), (_is_iso(text, dialect), from_text)])
    return call("UNIX_SECONDS", moment)


def _is_iso(text: Sql, dialect: Dialect) -> Sql:
    return exp.RegexpLike(this=text.copy(), expression=dialect.text(ISO.pattern))


def _spells_a_zone(text: Sql, dialect: Dialect) -> Sql:
    """Whether ISO text has a Z or an offset after its time."""
    if isinstance(dialect, SQLite):
        return _glob(text, "*:*[Z+-]*", dialect)
    return exp.RegexpLike(this=text.copy(), expression=dialect.text(":.*[Z+-]"))


def _without_fraction(text: Sql, dialect: Dialect) -> Sql:
    return call("REGEXP_REPLACE", text.copy(), dialect.text("[.][0-9]+"), dialect.text(""))


def _seconds_in_sqlite(column: Sql, dialect: Dialect) -> Sql:
    local, zone = _split_at_zone(column, dialect)
    whole = call("SUBSTR", local.copy(), integer(1), integer(_TO_THE_SECOND))
    fraction = call("SUBSTR", local, integer(_TO_THE_SECOND + 1))
    has_only_digits = exp.and_(
        _glob(fraction, ".?*", dialect), _glob(fraction, ".*[^0-9]*", dialect).not_()
    )
    is_iso = exp.and_(_is_local_time(whole, dialect), fraction.eq("").or_(has_only_digits))
    # Most text has no fraction and no zone, and is read several times as fast without the split.
    is_simple = _is_local_time(column, dialect)
    moment = case([(is_simple, column.copy()), (is_iso, joined([whole, zone]))])
    return call("STRFTIME", dialect.text("%s"), moment)


def _is_local_time(text: Sql, dialect: Dialect) -> Sql:
    """Whether text is a valid time in SQLite, which it is if it prints as it was written."""
    # Only with a modifier does SQLite print 30 February as the day in March that it takes it for.
    printed = call("DATETIME", text.copy(), dialect.text("+0 seconds"))
    written = call("REPLACE", text.copy(), dialect.text("T"), dialect.text(" "))
    has_whole_fields = call("LENGTH", text.copy()).isin(_TO_THE_DAY, _TO_THE_MINUTE, _TO_THE_SECOND)
    return exp.and_(has_whole_fields, call("INSTR", printed, written).eq(1))


def sqlite_moment(column: Sql, dialect: Dialect) -> Sql:
    """ISO text in UTC and to the millisecond, so that equal times are equal texts in SQLite.

    A finer time stays as it is, so that rounding does not make it match a level.
    """
    moment = joined(_split_at_zone(column, dialect))
    respelled = call("STRFTIME", dialect.text("%Y-%m-%d %H:%M:%f"), moment)
    # One of these matches if any of the fourth to the ninth decimals is not 0.
    patterns = [f"*.[0-9][0-9][0-9]{'0' * zeros}[1-9]*" for zeros in range(6)]
    is_finer = exp.or_(*(_glob(column, pattern, dialect) for pattern in patterns))
    return case([(is_finer, column.copy())], call("COALESCE", respelled, column))


def _split_at_zone(column: Sql, dialect: Dialect) -> tuple[Sql, Sql]:
    """The local time of ISO text, and its zone as ``+02:00``, the only offset that SQLite reads."""
    after_date = call("SUBSTR", column.copy(), integer(_TO_THE_DAY + 1))
    zone = call("LTRIM", after_date, dialect.text("T 0123456789:."))
    local_length = call("LENGTH", column.copy()) - call("LENGTH", zone.copy())
    local = call("SUBSTR", column.copy(), integer(1), local_length)
    lacks_colon = call("LENGTH", zone.copy()).isin(len("+02"), len("+0200"))
    hours = call("SUBSTR", zone.copy(), integer(1), integer(3))
    minutes = call("SUBSTR", joined([zone.copy(), dialect.text("00")]), integer(4), integer(2))
    return local, case([(lacks_colon, joined([hours, dialect.text(":"), minutes]))], zone)


def _glob(text: Sql, pattern: str, dialect: Dialect) -> Sql:
    return exp.Glob(this=text.copy(), expression=dialect.text(pattern))
