"""Reading dates, typed or written as text, as whole seconds since 1970."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.spelled.dates import (
    MICROSECONDS,
    NO_MOMENT,
    PERIOD,
    STRICT_ISO,
    USUAL_FIRST_YEAR,
    first_match,
    is_zoned,
    pattern_of,
    read_moment,
    read_moments,
)
from meanfold.data.spelled.durations import TICKS_PER_SECOND
from meanfold.data.spelled.shapes import One
from meanfold.data.values import SAMPLE, Kind, bare, decoded, kind_of, to_mask
from meanfold.errors import DataError

_HOUR = "([01][0-9]|2[0-3])"
_SIXTY = "[0-5][0-9]"
_TIME = f"{_HOUR}:{_SIXTY}(:{_SIXTY}([.][0-9]+)?)?"
_ZONE = f"Z|[+-]{_HOUR}(:?{_SIXTY})?"

ISO = re.compile(f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_TIME}({_ZONE})?)?$")
"""A date, which may be followed by a time of day, and that by a zone or an offset."""
ZONED = re.compile(f":.*({_ZONE})$")
"""The zone or the offset at the end of a text that matches `ISO`."""

_GIVE_ISO = (
    "Give dates such as '2024-03-31' or '2024-03-31 14:05', or convert the column's type. `Days` "
    "and `Calendar` also take a format."
)
_GIVE_FORMAT = "Correct it or the format, or let it be missing with errors='coerce'."


class Dates(NamedTuple):
    """A column of dates, once it has been read."""

    seconds: pa.Array
    """The seconds since 1970, rounded down. Times with a zone count in UTC."""
    zones: set[bool]
    """True is in it if some dates have a zone or an offset, and False if some have none."""


@dataclass(frozen=True)
class DateReader:
    """How the text in a column of dates is read. The fields are those of `meanfold.Days`."""

    format: str | None = None
    first_year: int = USUAL_FIRST_YEAR
    coerces: bool = False

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        """What text may look like. A typed date that has been through JSON or CSV is ISO text."""
        return [STRICT_ISO] if self.format is None else [pattern_of(self.format), STRICT_ISO]

    def read(self, column: pa.Array, name: str) -> Dates:
        """Read typed dates, text, or objects such as periods. Empty text is missing."""
        kind = kind_of(column.type)
        if kind == Kind.TEXT:
            moments, zones = read_moments(column, self.patterns, self.first_year)
        elif kind == Kind.MIXED:
            moments, zones = self._read_objects(decoded(column))
        else:
            return Dates(_typed_seconds(decoded(column)), zones_in(column))
        is_missing = moments == NO_MOMENT
        n_missing = np.count_nonzero(is_missing)
        if not self.coerces and n_missing > column.null_count:
            unread = decoded(column.filter(is_missing))
            self._refuse_any(bare(unread) if kind == Kind.MIXED else unread, name)
        moments //= MICROSECONDS
        return Dates(pa.array(moments, mask=is_missing if n_missing else None), zones)

    def _read_objects(self, column: pa.Array) -> tuple[Integers, set[bool]]:
        coded = column.dictionary_encode()
        is_object = pc.starts_with(coded.dictionary, "<")
        texts = bare(coded.dictionary)
        of_objects, zones = read_moments(pc.if_else(is_object, texts, None), [PERIOD])
        others = pc.if_else(is_object, None, texts)
        of_others, more_zones = read_moments(others, self.patterns, self.first_year)
        moments = np.append(np.maximum(of_objects, of_others), NO_MOMENT)
        return moments.take(coded.indices.fill_null(len(texts)).to_numpy()), zones | more_zones

    def _refuse_any(self, unread: pa.Array, name: str) -> None:
        unread = unread.filter(pc.not_equal(unread, ""))
        if not len(unread):
            return
        example = unread[0].as_py()
        if first_match(example, self.patterns) and (self.format or ISO.fullmatch(example)):
            problem = "Column {column!r} holds a date that does not exist ({example!r})."
        elif self.format:
            problem = "Column {column!r} holds {example!r}, not a date like {format}."
        else:
            problem = "Column {column!r} holds {example!r}, not an ISO date."
        remedy = _GIVE_FORMAT if self.format else _GIVE_ISO
        raise DataError(problem, remedy, column=name, example=example, format=self.format)

    def read_one(self, text: str) -> tuple[int, bool] | None:
        """Return the seconds of one text and whether it has a zone, or None if it is no date."""
        cell = One(text)
        match = first_match(cell.text, self.patterns)
        moment = read_moment(cell, match, self.first_year) if match else NO_MOMENT
        if match is None or moment == NO_MOMENT:
            return None
        return moment // MICROSECONDS, is_zoned(match)


ISO_READER = DateReader()
"""The reader that takes ISO text, and refuses any other."""


def seconds_of(column: pa.Array, name: str) -> pa.Array:
    """Return the `Dates.seconds` of typed dates or ISO text, and refuse any other text."""
    return ISO_READER.read(column, name).seconds


def _typed_seconds(column: pa.Array) -> pa.Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    ticks = column.view(pa.int64())
    is_missing = to_mask(ticks.is_null()) if ticks.null_count else None
    seconds = ticks.fill_null(0).to_numpy() // TICKS_PER_SECOND[column.type.unit]
    return pa.array(seconds, mask=is_missing)


def zones_in(column: pa.Array) -> set[bool]:
    """Return the `Dates.zones` of typed dates or ISO text."""
    kind = kind_of(column.type)
    if kind == Kind.TEXT:
        return read_moments(column, [STRICT_ISO])[1]
    return {kind == Kind.ZONED_DATETIME} if column.null_count < len(column) else set()


def require_zone(column: pa.Array, name: str, *, zoned: bool | None) -> None:
    """Refuse dates unless they have a zone just as those of the fit had. None allows either."""
    if zoned is not None:
        require_zones(zones_in(column), name, zoned=zoned)


def require_zones(zones: set[bool], name: str, *, zoned: bool | None) -> None:
    """Do as `require_zone`, given the `Dates.zones` of a column."""
    if zoned is not None and zones - {zoned}:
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
        seconds_of(column[:SAMPLE], "")  # Other text, which has many shapes, fails early.
        return bool(seconds_of(decoded(column), "").null_count < len(column))
    except DataError:
        return False
