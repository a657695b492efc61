"""Dates on an engine, typed or as ISO 8601 text, read as `meanfold.data.dates` reads them."""

from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.data.dates import ISO, ZONED, require_zone
from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy.backends import Engine, Lazy
from meanfold.engines.lazy.table import LazyTable

_MOMENT, _REASON = "date_moment", "date_reason"


def with_seconds(
    source: LazyTable, frame: Lazy, name: str, into: str, *, zoned: bool | None = None
) -> Lazy:
    """Add the whole seconds since 1970 of a column. What is no date stops the query.

    ``zoned`` says whether the dates must have a zone, or must have none.
    """
    engine, value, kind = source.engine, source.value(name), source.value_type(name)
    if kind == pa.string():
        return _from_text(engine, frame, name, nw.when(value != "").then(value), into, zoned)
    if kind_of(kind).is_datetime:
        if zoned is not None and zoned != (kind_of(kind) == Kind.ZONED_DATETIME):
            require_zone(source.example(name), name, zoned=zoned)  # An empty column passes.
        return _from_typed(engine, frame, name, value, kind, into)
    # A column of any other type has been refused, unless it is empty.
    return frame.with_columns(nw.lit(None, nw.Int64).alias(into))


def _from_typed(
    engine: Engine, frame: Lazy, name: str, value: nw.Expr, kind: pa.DataType, into: str
) -> Lazy:
    problem = f"meanfold: the column {name!r} holds an infinite date. Make it null or a real date."
    reason = nw.when(~value.is_null()).then(nw.lit(problem))
    frame = frame.with_columns(value.alias(_MOMENT), reason.alias(_REASON))
    frame = _in_seconds(engine, frame, kind)
    return frame.with_columns(nw.col(_MOMENT).alias(into)).drop(_MOMENT, _REASON)


def _from_text(
    engine: Engine, frame: Lazy, name: str, text: nw.Expr, into: str, zoned: bool | None
) -> Lazy:
    wanted, is_valid = "ISO dates such as 2024-03-31 14:05", text.str.contains(ISO.pattern)
    if zoned is not None:
        wanted = f"ISO dates {'with' if zoned else 'without'} a time zone, as at fit"
        is_valid = is_valid & (text.str.contains(ZONED.pattern) == zoned)
    problem = f"meanfold: the column {name!r} needs {wanted}, but holds "
    if_iso = nw.when(is_valid).then(text)
    reason = nw.concat_str(nw.lit(problem), text)
    frame = frame.with_columns(if_iso.alias(into), reason.alias(_REASON))
    iso = nw.col(into)
    frame = frame.with_columns(iso.str.slice(0, 10).alias(_MOMENT))
    frame = engine.with_native(frame, {_MOMENT: engine.date_or_null(_MOMENT)})
    frame = _in_seconds(engine, frame, pa.date32())
    zone = iso.str.replace_all(r"^.{10}[T ]?[0-9:.]*", "")
    offset = _seconds_in(zone) * nw.when(zone.str.starts_with("-")).then(-1).otherwise(1)
    clock = _seconds_in(iso.str.slice(10).str.replace_all("[.Z+-].*", ""))
    seconds = (nw.col(_MOMENT) + clock - offset).cast(nw.Int64)
    return frame.with_columns(seconds.alias(into)).drop(_MOMENT, _REASON)


def _in_seconds(engine: Engine, frame: Lazy, kind: pa.DataType) -> Lazy:
    """Turn the moments into whole seconds, and fail where a row with a value gets none."""
    unit, per_second = ("ns", 10**9) if getattr(kind, "unit", None) == "ns" else ("us", 10**6)

    def rounded_down(ticks: Any) -> Any:
        return (ticks - (ticks % per_second + per_second) % per_second) // per_second

    frame = engine.with_native(frame, {_MOMENT: engine.epoch(_MOMENT, kind, unit)})
    frame = engine.with_native(frame, {_MOMENT: engine.computed(_MOMENT, rounded_down)})
    return engine.with_native(frame, {_MOMENT: engine.or_fail(_MOMENT, _REASON)})


def _seconds_in(clock: nw.Expr) -> nw.Expr:
    """The seconds in text such as ``14:05`` or ``+0200``."""
    digits = nw.concat_str(clock.str.replace_all("[^0-9]", ""), nw.lit("000000"))
    hours, minutes, seconds = (digits.str.slice(at, 2).cast(nw.Int64) for at in (0, 2, 4))
    return hours * 3600 + minutes * 60 + seconds
