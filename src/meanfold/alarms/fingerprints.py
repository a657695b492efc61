"""Samples of rows, and a 32-bit fingerprint of a row that is the same in every frame library."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, read_vector
from meanfold.data.values import MIXED, Kind, decoded, kind_of, to_floats
from meanfold.levels.hashing import Words
from meanfold.levels.words import value_words
from meanfold.plan.planning import EncoderPlan

Fingerprints: TypeAlias = NDArray[np.uint32]

_MOST_COLUMNS = 16
"""Of those that keys read, and again of those that pass through."""
_TEXT_END = 24
"""Long text is known by this many bytes at each end."""
_ODD = np.uint64(0x9E3779B97F4A7C15)


def draw_rows(n_rows: int, size: float, seed: int) -> Integers:
    """At most ``size`` positions, at random and in order. Even steps would miss adjacent twins."""
    if size >= n_rows:
        return np.arange(n_rows)
    ends = _random_ends(int(size) + 1, seed)
    skipped: Integers = (ends[:-1] * ((n_rows - int(size)) / ends[-1])).astype(np.intp)
    return skipped + np.arange(int(size))


@lru_cache(8)
def _random_ends(count: int, seed: int) -> Floats:
    """Every call of ``transform`` asks for the same few."""
    return np.random.default_rng(seed).standard_exponential(count).cumsum()


class RowPrints(NamedTuple):
    """Two fingerprints of each of some rows."""

    of_keys: Fingerprints
    """Made of the columns that keys read."""
    whole: Fingerprints
    """Made of the `other_columns` too, which tell rows of equal keys apart."""


def other_columns(plan: EncoderPlan) -> Sequence[str]:
    """The columns that go into a whole fingerprint, though no key reads them."""
    left_out = {*plan.sources, *plan.optional}
    return _spread([name for name in plan.columns if name not in left_out])


def fingerprints(plan: EncoderPlan, frame: Frame, rows: Integers) -> RowPrints:
    """The fingerprints of the rows at these positions."""
    mixed = np.zeros(len(rows), np.uint64)
    for name in _spread(plan.sources):
        mixed = _mix(mixed + _hash(frame.column(name).take(rows)))
    of_keys = mixed.astype(np.uint32)
    for name in (name for name in other_columns(plan) if name in frame.position):
        with suppress(ValueError, OverflowError, NotImplementedError):  # it may be unreadable
            mixed = _mix(mixed + _hash(frame.rows_of(name, rows)))
    return RowPrints(of_keys, mixed.astype(np.uint32))


def _spread(names: Sequence[str]) -> Sequence[str]:
    return names[:: len(names) // (_MOST_COLUMNS + 1) + 1]


def _mix(words: Words) -> Words:
    """Scramble each word. Zero stays zero."""
    words = (words ^ (words >> np.uint64(32))) * _ODD
    return words ^ (words >> np.uint64(32))


def _hash(values: pa.Array) -> Words:
    """A word for each value, whatever its width or unit. A missing value is 0."""
    values = decoded(values)
    family = kind_of(values.type)
    if family in (Kind.TEXT, Kind.MIXED):
        return _hash_text(values)
    if family == Kind.LIST:
        words = np.zeros(len(values), np.uint64)
        items = _mix(_hash(read_vector(values.flatten())))
        np.add.at(words, np.repeat(np.arange(len(values)), _lengths(values)), items)
        return words
    if family.endswith("datetime"):
        values = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    elif family in (Kind.DURATION, Kind.TIME_OF_DAY):
        unit = pa.duration("us") if family == Kind.DURATION else pa.time64("us")
        values = values.cast(unit, safe=False).cast(pa.int64())
    numbers = to_floats(values) + 0.0  # turns -0.0 into 0.0
    words = ~numbers.view(np.uint64)
    if values.null_count:
        words[np.isnan(numbers)] = 0
    return np.asarray(words)


def _lengths(lists: pa.Array) -> Integers:
    return np.asarray(pc.list_value_length(lists).fill_null(0))


def _hash_text(values: pa.Array) -> Words:
    text = (values.fill_null("") if values.null_count else values).cast(MIXED)
    source = value_words(text) or value_words(
        pc.binary_replace_slice(text, _TEXT_END, -_TEXT_END, "")
    )
    assert source is not None
    mixed = np.zeros(len(text), np.uint64)
    # From the last word, and inverted, so that the padding up to the longest text counts for 0.
    for word in ~source.read(slice(0, len(text))).T[::-1]:
        mixed = _mix(mixed + word)
    return mixed
