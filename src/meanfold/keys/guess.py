"""`guess_key`: whether a column that is not typed as numbers or dates holds them all the same.

The search and the command both go by this one rule.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.spelled import dates
from meanfold.data.spelled.cells import TEXT, fits, trimmed, without_missing
from meanfold.data.spelled.codes import holds_codes
from meanfold.data.spelled.numbers import NEARLY_ALL
from meanfold.data.values import SAMPLE, Kind, bare, decoded, kind_of
from meanfold.errors import DataError
from meanfold.keys.calendar import Days
from meanfold.keys.number import Number

FEW_LEVELS = 20
"""Up to this many values do as well as levels, so none of them is given up to read the rest."""

_MOST = 0.9
"""The share of cells that must be read, beside the markers, where there are many values."""

_MARKERS = 3
"""So many different words, such as ``unknown`` or ``0000-00-00``, may fill any number of cells."""

_WORDS = "[^1-9]*"


class Guess(NamedTuple):
    """What a column is read as."""

    key: Number | Days
    """The key that reads it, with its marks or its format settled."""
    n_unread: int
    """How many cells hold something, such as ``?``, that the key makes NaN."""


def guess_key(column: pa.Array, name: str) -> Guess | None:
    """Return the key that makes numbers of a canonical column, or None if it needs or has none.

    Durations and times of day get a `Number`, and typed dates and periods get `Days`. Text, also
    among numbers or other objects, gets either if nearly all of it can be read. It gets none if
    it holds codes, such as ``02134`` or ``A12``, or mixes units.

    ``Bins(key)`` and ``Exact(key)`` read a column as a `Number` does, and ``key.part_of("month")``
    as `Days` does. ``key.lacks(form)`` tells whether an engine or an export can.

    Raises a `DataError` for dates in which no cell tells the day from the month or the year.
    """
    kind = kind_of(column.type)
    if column.null_count == len(column):
        return None
    if kind in (Kind.DURATION, Kind.TIME_OF_DAY):
        return Guess(Number(name).settled_by(column), 0)
    if kind.is_datetime:
        return Guess(Days(name), 0)
    if kind not in (Kind.TEXT, Kind.MIXED):
        return None
    column = decoded(column)
    present = column.drop_null()
    # A sample rules out most columns of words, whose many shapes are slow to look at.
    sample = present.take(np.arange(0, len(present), max(len(present) // SAMPLE, 1)))
    for key_for in (_days_for, _number_for):
        key = key_for(column, name, sample)
        if key and (guess := _if_nearly_all_read(key, present)):
            return guess
    return None


def _as_text(column: pa.Array) -> pa.Array:
    return trimmed((bare(column) if kind_of(column.type) == Kind.MIXED else column).cast(TEXT))


def _are_most(flags: pa.Array) -> bool:
    """Whether a flag is set for a good third of a sample, whose markers may be nearly half."""
    return bool(flags.true_count > flags.false_count / 2)


def _days_for(column: pa.Array, name: str, sample: pa.Array) -> Days | None:
    if kind_of(column.type) == Kind.MIXED:
        is_period = pc.match_substring_regex(sample, r"^<\d{4}[-Q>]")
        if is_period.true_count:
            return Days(name, errors="coerce")
    known = without_missing(_as_text(sample))
    is_compact = fits(known, dates.COMPACT_DATE)
    if is_compact.true_count and not fits(known.filter(pc.invert(is_compact)), r"\d+").true_count:
        return Days(name, format=dates.COMPACT_FORMAT, errors="coerce")
    looks_like_date = fits(known, f"{dates.DATE_SHAPE}|{dates.PERIOD_SHAPE}|{dates.LONG_SHAPE}")
    if not _are_most(looks_like_date):
        return None
    iso = Days(name, errors="coerce")
    cells = _as_text(column.unique())
    failures = dates.rank_formats(
        known.filter(looks_like_date),
        [*dates.KNOWN_FORMATS, *dates.PERIOD_FORMATS, *dates.LONG_FORMATS],
        lambda date_format: dates.parse_dates(cells, date_format).null_count,
    )
    if not failures:
        return None
    best, *rivals = failures
    if iso.derive(column.unique()).null_count <= failures[best]:
        return iso
    for rival in rivals:
        if failures[rival] == failures[best]:
            _require_one_reading(cells, name, best, rival)
    first_year = dates.USUAL_FIRST_YEAR
    if dates.has_short_years(best):
        years = pc.year(dates.parse_dates(cells, best)).drop_null().unique().to_pylist()
        first_year = dates.century_around(dates.closest_years(years))
    return Days(name, format=best, first_year=first_year, errors="coerce")


def _require_one_reading(cells: pa.Array, name: str, best: str, rival: str) -> None:
    ambiguous = cells.filter(dates.is_ambiguous(cells, best, rival))
    if len(ambiguous):
        raise DataError(
            "Column {column!r} holds {example!r}, and no date in it tells the day from the month "
            "or the year.",
            "Convert it to dates, or list {one!r} or {other!r} in `keys`.",
            column=name,
            example=ambiguous[0].as_py(),
            one=Days(name, format=best),
            other=Days(name, format=rival),
        )


def _number_for(column: pa.Array, name: str, sample: pa.Array) -> Number | None:
    try:
        is_known = without_missing(_as_text(sample)).is_valid()
        numbers = Number(name).derive(sample.filter(is_known))
    except DataError:  # Rare units may be common in a sample, so the whole column decides.
        pass
    else:
        if len(numbers) and not _are_most(numbers.is_valid()):
            return None
    if holds_codes(_as_text(column).drop_null()):
        return None
    try:
        number = Number(name).settled_by(column)
    except DataError:
        return None
    # Numbers among objects have no spelling to settle.
    return Number(name, decimal=number.decimal or "point", unit=number.unit or "")


def _are_few_labels(number: Number, present: pa.Array, unknown: pa.Array) -> bool:
    """Whether a few values include one such as ``512 MB`` among sizes in GB, or the grade ``2-``.

    Bare numbers beside a slip are no such case. They may come typed in later rows, and would then
    match no level of text.
    """
    if len(present[:SAMPLE].unique()) > FEW_LEVELS or len(values := present.unique()) > FEW_LEVELS:
        return False
    loses_a_value = number.unit and fits(unknown, _WORDS).false_count
    return bool(loses_a_value or fits(_as_text(values), r"\d+-( .*)?").true_count)


def _if_nearly_all_read(key: Number | Days, present: pa.Array) -> Guess | None:
    values = key.derive(present)
    n_read = len(values) - values.null_count
    unread = _as_text(present.filter(values.is_null())).drop_null()
    unknown = without_missing(unread).drop_null()
    guess = Guess(key, len(unread))
    if isinstance(key, Number) and _are_few_labels(key, present, unknown):
        return None
    if n_read and n_read >= NEARLY_ALL * (n_read + len(unknown)):
        return guess
    # A few values and a word, as in 2, 4 and "more", are levels.
    if n_read < len(unknown) or len(values.unique()) <= FEW_LEVELS:
        return None
    words = pc.value_counts(unknown.filter(fits(unknown, _WORDS))).field("counts")
    n_markers = np.sort(words.to_numpy())[-_MARKERS:].sum()
    return guess if n_read >= _MOST * (n_read + len(unknown) - n_markers) else None
