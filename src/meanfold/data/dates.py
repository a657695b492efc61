"""Dates, typed or as ISO 8601 text, as whole seconds since 1970. A zone is turned into UTC."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.values import Kind, decoded, is_text, kind_of
from meanfold.errors import DataError, MeanfoldError

_HOUR, _SIXTY = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_TIME, _ZONE = f"{_HOUR}:{_SIXTY}(:{_SIXTY}([.][0-9]+)?)?", f"Z|[+-]{_HOUR}(:?{_SIXTY})?"
ISO = re.compile(f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_TIME}({_ZONE})?)?$")
ZONED = re.compile(f":.*({_ZONE})$")
"""It finds the zone or the offset in `ISO` text."""


def seconds_of(column: pa.Array, name: str) -> pa.Array:
    """Rounded down. Empty text is missing, and any other text that is no date is refused."""
    if not is_text(column.type):
        moments = column.cast(
            pa.timestamp("s" if pa.types.is_date(column.type) else column.type.unit)
        )
        return pc.floor_temporal(moments, unit="second").cast(pa.timestamp("s")).cast(pa.int64())
    distinct = column.dictionary_encode()
    texts = pc.if_else(pc.equal(distinct.dictionary, ""), None, distinct.dictionary)
    remedy = "Give dates such as '2024-03-31' or '2024-03-31 14:05', or convert the column's type."
    if len(others := texts.filter(pc.invert(pc.match_substring_regex(texts, ISO.pattern)))):
        raise MeanfoldError(
            f"Column {name!r} holds {others[0].as_py()!r}, not an ISO date. {remedy}"
        )
    # Arrow reads text with a zone or text without, but not both at once.
    for pattern, full in (
        (r"\.\d+", ""),
        (r"^(.{10})$", r"\1T00:00"),
        (r"^(.{11}[\d:]+)$", r"\1Z"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, full)
    try:
        return texts.cast(pa.timestamp("s", "UTC")).cast(pa.int64()).take(distinct.indices)
    except pa.ArrowInvalid as error:
        raise MeanfoldError(
            f"Column {name!r} holds a date that does not exist ({error}). {remedy}"
        ) from None


def zones_in(column: pa.Array) -> set[bool]:
    """True if some dates of a column have a zone or an offset, and False if some have none."""
    if kind_of(column.type) != Kind.TEXT:
        has_values = column.null_count < len(column)
        return {kind_of(column.type) == Kind.ZONED_DATETIME} if has_values else set()
    texts = decoded(column.unique())
    is_zoned = pc.match_substring_regex(texts.filter(pc.not_equal(texts, "")), ZONED.pattern)
    return set(is_zoned.unique().to_pylist())


def require_zone(column: pa.Array, name: str, *, zoned: bool | None) -> None:
    """Refuse dates that differ from those of the fit in having a zone. None allows both kinds."""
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
    """Whether it is typed as dates, or is text of which all that is not missing is ISO dates."""
    if kind_of(column.type) != Kind.TEXT:
        return kind_of(column.type).is_datetime
    try:
        return bool(seconds_of(decoded(column), "").null_count < len(column))
    except ValueError:
        return False
