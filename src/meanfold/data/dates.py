"""Reading dates, typed or written as ISO 8601 text, as whole seconds since 1970."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.values import Kind, decoded, is_text, kind_of
from meanfold.errors import DataError

_HOUR = "([01][0-9]|2[0-3])"
_SIXTY = "[0-5][0-9]"
_TIME = f"{_HOUR}:{_SIXTY}(:{_SIXTY}([.][0-9]+)?)?"
_ZONE = f"Z|[+-]{_HOUR}(:?{_SIXTY})?"

ISO = re.compile(f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_TIME}({_ZONE})?)?$")
"""A date, which may be followed by a time of day, and that by a zone or an offset."""
ZONED = re.compile(f":.*({_ZONE})$")
"""The zone or the offset at the end of a text that matches `ISO`."""

_GIVE_ISO = "Give dates such as '2024-03-31' or '2024-03-31 14:05', or convert the column's type."


def seconds_of(column: pa.Array, name: str) -> pa.Array:
    """Return each date as seconds since 1970, rounded down. Times with a zone count in UTC.

    Empty text is missing, and any other text that is no date is refused under the column's name.
    """
    if is_text(column.type):
        distinct = column.dictionary_encode()
        return _seconds_of_text(distinct.dictionary, name).take(distinct.indices)
    unit = "s" if pa.types.is_date(column.type) else column.type.unit
    rounded = pc.floor_temporal(column.cast(pa.timestamp(unit)), unit="second")
    return rounded.cast(pa.timestamp("s")).cast(pa.int64())


def _seconds_of_text(texts: pa.Array, name: str) -> pa.Array:
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    others = texts.filter(pc.invert(pc.match_substring_regex(texts, ISO.pattern)))
    if len(others):
        raise DataError(
            "Column {column!r} holds {example!r}, not an ISO date.",
            _GIVE_ISO,
            column=name,
            example=others[0].as_py(),
        )
    # Arrow reads text with a zone or text without, but not both at once. So the fractions of
    # seconds go, a date gets a time of day, and a time without a zone is marked as UTC.
    texts = pc.replace_substring_regex(texts, r"\.\d+", "")
    texts = pc.replace_substring_regex(texts, r"^(.{10})$", r"\1T00:00")
    texts = pc.replace_substring_regex(texts, r"^(.{11}[\d:]+)$", r"\1Z")
    try:
        return texts.cast(pa.timestamp("s", "UTC")).cast(pa.int64())
    except pa.ArrowInvalid as error:
        raise DataError(
            "Column {column!r} holds a date that does not exist ({cause}).",
            _GIVE_ISO,
            column=name,
            cause=str(error),
        ) from None


def zones_in(column: pa.Array) -> set[bool]:
    """Return a set with True if some dates have a zone or offset, and False if some have none."""
    kind = kind_of(column.type)
    if kind != Kind.TEXT:
        has_values = column.null_count < len(column)
        return {kind == Kind.ZONED_DATETIME} if has_values else set()
    texts = decoded(column.unique())
    is_zoned = pc.match_substring_regex(texts.filter(pc.not_equal(texts, "")), ZONED.pattern)
    return set(is_zoned.unique().to_pylist())


def require_zone(column: pa.Array, name: str, *, zoned: bool | None) -> None:
    """Refuse dates unless they have a zone just as those of the fit had. None allows either."""
    if zoned is not None and zones_in(column) - {zoned}:
        raise DataError(
            "Column {column!r} held times {then} a time zone at fit but holds times {now} one "
            "now, so their hours and days would not match.",
            "Convert it to what it was.",
            column=name,
            then="with" if zoned else "without",
            now="without" if zoned else "with",
        )


def holds_dates(column: pa.Array) -> bool:
    """Whether a column is typed as dates, or is text with ISO dates and nothing else."""
    if kind_of(column.type) != Kind.TEXT:
        return kind_of(column.type).is_datetime
    try:
        return bool(seconds_of(decoded(column), "").null_count < len(column))
    except DataError:
        return False
