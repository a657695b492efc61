"""Dates on an engine, typed or as ISO 8601 text, read as `meanfold.data.dates` reads them.

Calendar keys and the time column of `Past` both start from `with_seconds`. The rows are not read
here, so a value that is no date stops the user's query, with a message that names the column.
"""

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.data.arithmetic import Operand
from meanfold.data.dates import ISO, ISO_READER, ZONED, DateReader, require_zone
from meanfold.data.spelled.expressions import as_iso, date_pattern
from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy.backends import Engine, EpochUnit, Lazy
from meanfold.engines.lazy.table import LazyTable
from meanfold.engines.lazy.text import LazyText
from meanfold.errors import DataError

_MOMENT = "date_moment"
"""A working column, which holds first a typed date and then its seconds since 1970."""

_REASON = "date_reason"
"""A working column with the message to give if a date cannot be read. Missing dates have none."""

DAY_LENGTH = len("2024-03-31")

_TICKS_PER_SECOND: dict[EpochUnit, int] = {"us": 10**6, "ns": 10**9}


def with_seconds(
    source: LazyTable,
    frame: Lazy,
    name: str,
    into: str,
    *,
    zoned: bool | None = None,
    reader: DateReader = ISO_READER,
) -> Lazy:
    """Add the column ``into``: the whole seconds since 1970 of the user's column ``name``.

    The dates must have a time zone if ``zoned`` is True, and must have none if it is False.
    """
    value_type = source.value_type(name)
    if value_type == pa.string():
        frame = _with_iso_text(source, frame, name, into, zoned=zoned, reader=reader)
        return _from_text(source.engine, frame, into)
    kind = kind_of(value_type)
    if kind == Kind.MIXED and source.has_values(name):
        raise DataError(
            "Column {column!r} holds values of type {type}, which an engine cannot read as dates.",
            "Cast it to dates or text.",
            column=name,
            type=value_type,
        )
    if not kind.is_datetime:  # Such a column has been refused, unless it is empty.
        return frame.with_columns(nw.lit(None, nw.Int64).alias(into))
    if zoned is not None and zoned != (kind == Kind.ZONED_DATETIME):
        require_zone(source.example(name), name, zoned=zoned)  # An empty column passes.
    return _from_typed(source, frame, name, into)


def _from_typed(source: LazyTable, frame: Lazy, name: str, into: str) -> Lazy:
    value = source.value(name)
    problem = f"meanfold: the column {name!r} holds an infinite date. Make it null or a real date."
    reason = nw.when(~value.is_null()).then(nw.lit(problem))
    frame = frame.with_columns(value.alias(_MOMENT), reason.alias(_REASON))
    frame = _moment_in_seconds(source.engine, frame, source.value_type(name))
    return frame.with_columns(nw.col(_MOMENT).alias(into)).drop(_MOMENT, _REASON)


def _from_text(engine: Engine, frame: Lazy, into: str) -> Lazy:
    """Let the engine read only the day, and work out the clock and the zone from their digits."""
    iso = nw.col(into)
    frame = frame.with_columns(iso.str.slice(0, DAY_LENGTH).alias(_MOMENT))
    frame = engine.with_native(frame, {_MOMENT: engine.date_or_null(_MOMENT)})
    frame = _moment_in_seconds(engine, frame, pa.date32())
    clock = iso.str.slice(DAY_LENGTH).str.replace_all("[.Z+-].*", "")
    zone = iso.str.replace_all(r"^.{10}[T ]?[0-9:.]*", "")
    offset = _seconds_in(zone) * nw.when(zone.str.starts_with("-")).then(-1).otherwise(1)
    seconds = (nw.col(_MOMENT) + _seconds_in(clock) - offset).cast(nw.Int64)
    return frame.with_columns(seconds.alias(into)).drop(_MOMENT, _REASON)


def _with_iso_text(
    source: LazyTable, frame: Lazy, name: str, into: str, *, zoned: bool | None, reader: DateReader
) -> Lazy:
    """Add the text where it has the form of a date, and the message for where it has not."""
    value = source.value(name)
    text = nw.when(value != "").then(value)
    iso: nw.Expr = text
    wanted = "ISO dates"
    if reader.format:
        ops = LazyText(source.engine, frame)
        fits = text.str.contains(date_pattern(reader.format))
        respelled = as_iso(ops, ops.where(fits, text), reader.format, reader.first_year)
        frame = ops.frame_with(ops.where(fits, respelled, text), into)
        iso, wanted = nw.col(into), f"dates like {reader.format}"
    is_date = is_valid = iso.str.contains(ISO.pattern)
    if zoned is not None:
        is_valid = is_date & (iso.str.contains(ZONED.pattern) == zoned)
        wanted += f" {'with' if zoned else 'without'} a time zone, as at fit"
    elif not reader.format:
        wanted += " such as 2024-03-31 14:05"
    reason = nw.concat_str(
        nw.lit(f"meanfold: the column {name!r} needs {wanted}, but holds "), text
    )
    if reader.coerces:  # Only a date with the wrong zone is refused.
        reason = nw.when(is_date & ~is_valid).then(reason)
    return frame.with_columns(nw.when(is_valid).then(iso).alias(into), reason.alias(_REASON))


def _moment_in_seconds(engine: Engine, frame: Lazy, arrow_type: pa.DataType) -> Lazy:
    """Turn the typed moments into whole seconds, and fail where a row with a value gets none."""
    unit: EpochUnit = "us"
    if pa.types.is_timestamp(arrow_type) and arrow_type.unit == "ns":
        unit = "ns"
    per_second = _TICKS_PER_SECOND[unit]

    def rounded_down(ticks: Operand) -> Operand:
        # Engines differ on the sign of a remainder before 1970, so it is made positive first.
        remainder = (ticks % per_second + per_second) % per_second
        return (ticks - remainder) // per_second

    frame = engine.with_native(frame, {_MOMENT: engine.epoch(_MOMENT, arrow_type, unit)})
    frame = engine.with_native(frame, {_MOMENT: engine.computed(_MOMENT, rounded_down)})
    return engine.with_native(frame, {_MOMENT: engine.or_fail(_MOMENT, _REASON)})


def _seconds_in(clock: nw.Expr) -> nw.Expr:
    """Count the seconds in text such as ``14:05`` or ``+0200``. An empty text has 0."""
    digits = nw.concat_str(clock.str.replace_all("[^0-9]", ""), nw.lit("000000"))
    hours, minutes, seconds = (digits.str.slice(start, 2).cast(nw.Int64) for start in (0, 2, 4))
    return hours * 3600 + minutes * 60 + seconds
