"""Column values in one canonical Arrow form, and the rules by which two values are the same.

Whatever library a column comes from, it is converted to one of these types: text, int64, uint64,
float64, boolean, a temporal type, null, `MIXED`, or a list or dictionary of those. Every sort of
missing value becomes null.
"""

import json
import numbers
from binascii import hexlify
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import Any, NoReturn
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.errors import DataError

SAMPLE = 1000
"""How many first rows are read to judge a column whose type does not tell enough."""

EXACT_IN_FLOAT = 2**53
"""Below this size, float64 tells every whole number from the next."""

MIXED = pa.large_binary()
"""The type for objects of several types, each spelled in UTF-8 so that ``1`` and ``"1"`` differ.

Text stands in quotes, a number bare, and any other object between ``<`` and ``>``.
"""

_TEXT_IDS = frozenset(type_.id for type_ in (pa.string(), pa.large_string(), pa.string_view()))
_TO_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_UUID_TEXT = np.dtype(
    {"names": [*"abcde"], "formats": ["V8", "V4", "V4", "V4", "V12"], "offsets": [0, 9, 14, 19, 24]}
)
"""Where the five groups of digits stand in the text of a UUID. Dashes fill the gaps."""
_EXACT_IN_FLOAT32 = 2**24
"""Below this, float32 holds every whole number."""
_MIN_DIGITS_SAVED = 3
"""A float32 that prints this many digits shorter than its float64 has two forms."""


class Kind(StrEnum):
    """What sort of values a column holds. Values of different kinds are never the same level."""

    TEXT = "text"
    NUMBER = "number"
    DATETIME = "datetime"
    ZONED_DATETIME = "zoned datetime"
    DURATION = "duration"
    TIME_OF_DAY = "time of day"
    LIST = "list"
    MIXED = "mixed"
    MISSING = "missing"
    """The column holds nothing but missing values."""
    CATEGORICAL = "categorical"
    """The column was declared as categories. A table tells this, while `kind_of` never does."""
    INTERVAL = "interval"
    """Spans of months and days on a lazy engine, which have no fixed length."""
    COMPLEX = "complex"
    """Complex numbers, which have no Arrow type and can only pass through."""

    @property
    def is_datetime(self) -> bool:
        """Whether these are dates or datetimes, with or without a zone."""
        return self in (Kind.DATETIME, Kind.ZONED_DATETIME)


def kind_of(type_: pa.DataType) -> Kind:
    """Return the kind of the values that an Arrow type holds. Booleans count as numbers."""
    type_ = value_type(type_)
    if is_text(type_):
        return Kind.TEXT
    if pa.types.is_integer(type_) or pa.types.is_floating(type_):
        return Kind.NUMBER
    if pa.types.is_boolean(type_) or pa.types.is_decimal(type_):
        return Kind.NUMBER
    if pa.types.is_timestamp(type_) and type_.tz:
        return Kind.ZONED_DATETIME
    if pa.types.is_timestamp(type_) or pa.types.is_date(type_):
        return Kind.DATETIME
    if pa.types.is_duration(type_):
        return Kind.DURATION
    if pa.types.is_time(type_):
        return Kind.TIME_OF_DAY
    if pa.types.is_null(type_):
        return Kind.MISSING
    if is_list(type_):
        return Kind.LIST
    return Kind.MIXED


def is_text(type_: pa.DataType) -> bool:
    return type_.id in _TEXT_IDS


def is_list(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def value_type(type_: pa.DataType) -> pa.DataType:
    """Return the type of a dictionary's values, and any other type as it is."""
    return type_.value_type if isinstance(type_, pa.DictionaryType) else type_


def describe(type_: pa.DataType) -> str:
    """Say in words what a type holds, for messages."""
    type_ = value_type(type_)
    if kind_of(type_) != Kind.NUMBER:
        return f"{kind_of(type_)} values"
    if pa.types.is_boolean(type_):
        return "booleans"
    return "integers" if pa.types.is_integer(type_) else "floats"


# The canonical form


def canonical(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert any Arrow column to canonical values."""
    type_ = array.type
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks == 1:
            return canonical(array.chunk(0))
        return canonical(array.cast(_large(type_)).combine_chunks())
    if pa.types.is_dictionary(type_):
        if len(array.dictionary) > len(array):  # Converting the rows is then less work.
            return canonical(array.dictionary.take(array.indices))
        return pa.DictionaryArray.from_arrays(
            array.indices, canonical(array.dictionary), safe=False
        )
    if is_text(type_):
        return array.cast(pa.large_string()) if pa.types.is_string_view(type_) else array
    if pa.types.is_integer(type_):
        return array if type_ in (pa.int64(), pa.uint64()) else array.cast(pa.int64())
    if pa.types.is_floating(type_):
        array = array.cast(pa.float64())
        nan = pc.is_nan(array)
        return pc.if_else(nan, None, array) if nan.true_count else array
    if pa.types.is_decimal(type_):
        return _from_decimals(array)
    if pa.types.is_binary(type_) or pa.types.is_large_binary(type_):
        # Older files and NumPy hold text as bytes.
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.large_string())
    if isinstance(type_, pa.ListViewType | pa.LargeListViewType):
        offsets = np.append(0, np.cumsum(array.value_lengths().fill_null(0).to_numpy()))
        return pa.LargeListArray.from_arrays(offsets, array.flatten())
    if type_ == pa.uuid():
        return uuid_texts(array.storage)
    if kind_of(type_) == Kind.MIXED:
        return text_or_mixed(array.to_pylist())
    return array


def category_of_row(column: pa.DictionaryArray) -> Integers:
    """Return each row's category, where missing comes after the last one."""
    indices = column.indices
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(len(column.dictionary))
    return np.asarray(indices.to_numpy())


def _large(type_: pa.DataType) -> pa.DataType:
    """Return the variant of a type that can hold more than 2 GB."""
    if is_list(type_):
        return pa.large_list(_large(type_.value_type))
    if pa.types.is_binary(type_):
        return pa.large_binary()
    return pa.large_string() if is_text(type_) else type_


def _from_decimals(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.int64())
    except pa.ArrowInvalid:
        if array.type.scale <= 0:  # Ids that are too long for 64 bits must not merge in a float.
            return spell_all(array.to_pylist())
        return array.cast(pa.string()).cast(pa.float64())


def uuid_texts(ids: pa.FixedSizeBinaryArray) -> pa.Array:
    """Write ids of 16 bytes as ``str`` writes a ``UUID``."""
    if ids.null_count == len(ids):
        return pa.nulls(len(ids), MIXED)
    data = memoryview(ids.buffers()[1])[16 * ids.offset : 16 * (ids.offset + len(ids))]
    digits = np.frombuffer(hexlify(data), "V8, V4, V4, V4, V12")
    texts = np.full(len(ids) * _UUID_TEXT.itemsize, ord("-"), np.uint8)
    texts.view(_UUID_TEXT)[:] = digits
    offsets = np.arange(len(ids) + 1, dtype=np.int64) * _UUID_TEXT.itemsize
    text = pa.LargeStringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(texts))
    return pc.if_else(ids.is_valid(), text, None) if ids.null_count else text


def decoded(array: pa.Array) -> pa.Array:
    """Return a dictionary column as plain values, and any other column as it is."""
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def to_mask(flags: pa.Array) -> Mask:
    """Convert Arrow booleans to NumPy, where missing is False."""
    if flags.null_count:
        flags = flags.fill_null(False)
    return np.asarray(flags.to_numpy(zero_copy_only=False))


def to_floats(array: pa.Array) -> np.ndarray:
    """Convert numbers to NumPy's float64, where missing is NaN."""
    floats = decoded(array).cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def has_fractions(array: pa.Array) -> bool:
    """Whether a `canonical` array holds any number that is not whole."""
    if not pa.types.is_floating(array.type):
        return False
    return bool(pc.not_equal(pc.floor(array), array).true_count)


def mostly_repeat(array: pa.Array) -> bool:
    """Whether most rows share their value with another."""
    sizes = pc.value_counts(array).field("counts")
    return bool(pc.equal(sizes, 1).true_count < len(array) / 2)


def is_missing(value: Any) -> bool:
    """Whether a Python object is None, NaN, NaT or pandas' NA."""
    if value is None or type(value).__name__ == "NAType":
        return True
    # NaN and NaT differ from themselves.
    return not isinstance(value, np.ndarray) and bool(value != value)


# Mixed values


def spell(value: Any) -> bytes | None:
    """Write one object as a `MIXED` value."""
    if isinstance(value, bytes):
        # Bytes that are text count as text, as they do in a column of their own.
        with suppress(UnicodeDecodeError):
            value = value.decode()
    if isinstance(value, str | UUID):
        return f'"{value}"'.encode()
    if isinstance(value, tuple):
        return f"<({_TO_JSON(_plain(value))[1:-1]})>".encode()
    if is_missing(value):
        return None
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        number: Any = value
        is_whole = abs(number) != np.inf and number == int(number)
        return repr(int(number) if is_whole else float(number)).encode()
    if type(value).__name__ == "Interval":
        value = _interval_text(value)
    return f"<{value}>".encode()


def _interval_text(interval: Any) -> str:
    """Write an interval of pandas, which turns the bounds into floats beside a missing value."""
    low, high = ((spell(bound) or b"").decode() for bound in (interval.left, interval.right))
    opening = "[" if interval.closed_left else "("
    closing = "]" if interval.closed_right else ")"
    return f"{opening}{low}, {high}{closing}"


def _plain(value: Any) -> Any:
    """Convert a tuple, or a part of one, to the types of JSON."""
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return value if type(value) in (str, int) else _unspell(spell(value))


def _unspell(spelled: bytes | None) -> Any:
    """Read a `MIXED` value as text, a number or a tuple's parts. Other objects come as text."""
    if spelled is None:
        return None
    text = spelled.decode()
    if text.startswith("<(") and text.endswith(")>"):
        # If this fails, it was no tuple, but another object that prints in brackets.
        with suppress(json.JSONDecodeError):
            return json.loads(f"[{text[2:-2]}]")
    if text[0] in '"<':
        return text[1:-1]
    return int(text) if text.lstrip("-").isdigit() else float(text)


def spell_all(objects: Iterable[Any]) -> pa.Array:
    return pa.array([spell(value) for value in objects], MIXED)


def unspell_all(array: pa.Array) -> list[Any]:
    return [_unspell(spelled) for spelled in array.to_pylist()]


def as_mixed(array: pa.Array) -> pa.Array:
    return array if array.type == MIXED else spell_all(array.to_pylist())


def text_or_mixed(objects: Iterable[Any]) -> pa.Array:
    """Convert objects that Arrow has no type for: to text if all count as text, else to `MIXED`."""
    spelled = spell_all(objects)
    return bare(spelled) if spellings_in(spelled).keys() == {"text"} else spelled


def bare(spelled: pa.Array) -> pa.Array:
    """Return `MIXED` values as text, without the marks that tell their types."""
    text = spelled.cast(pa.large_string())
    return pc.replace_substring_regex(text, '(?s)^["<](.*)[">]$', r"\1")


def spellings_in(spelled: pa.Array) -> dict[str, int]:
    """Tell which of "text", "number" and "object" are among `MIXED` values, and where first."""
    is_quoted = pc.starts_with(spelled, '"')
    is_object = pc.starts_with(spelled, "<")
    is_number = pc.invert(pc.or_(is_quoted, is_object))
    flags = {"text": is_quoted, "number": is_number, "object": is_object}
    return {name: pc.index(flag, True).as_py() for name, flag in flags.items() if flag.true_count}


def spelled_as(type_: pa.DataType) -> str:
    """Tell whether the values of a type are spelled as "text", "number" or "object"."""
    kind = kind_of(type_)
    return kind.value if kind in (Kind.TEXT, Kind.NUMBER) else "object"


# Matching new values with fitted ones


def float32_twins(numbers: Floats) -> Floats:
    """Return the other form of each number that has two, and the number itself for the rest.

    The float32 that prints as 0.1 is 0.10000000149011612 as a float64, and either may arrive.
    """
    twins = numbers.copy()
    fractions = np.flatnonzero(np.floor(numbers) < numbers)
    if not len(fractions):
        return twins
    single = pa.array(numbers[fractions].astype(np.float32))
    long = single.cast(pa.float64())
    short = single.cast(pa.string()).cast(pa.float64())
    # 1000000.25 prints as 1000000.2 in float32, but both are numbers that people write.
    has_two = _printed_length(long) - _printed_length(short) >= _MIN_DIGITS_SAVED
    for form, other_form in ((long, short), (short, long)):
        has_this_form = has_two & (numbers[fractions] == form.to_numpy())
        twins[fractions[has_this_form]] = other_form.to_numpy()[has_this_form]
    return twins


def _printed_length(floats: pa.Array) -> np.ndarray:
    return np.asarray(pc.utf8_length(floats.cast(pa.string())).to_numpy())


def were_float32(sample: pa.Array) -> bool:
    """Whether numbers came from float32: all of them fit it, and some have two forms."""
    numbers = to_floats(sample)
    small = numbers[np.abs(numbers) < _EXACT_IN_FLOAT32]
    return bool((small.astype(np.float32) == small).all() and (float32_twins(small) != small).any())


def conform(array: pa.Array, type_: pa.DataType) -> tuple[pa.Array, Mask | None]:
    """Cast values to another type of their kind, and mark those that it cannot hold exactly."""
    if array.type == type_ or (is_text(array.type) and is_text(type_)):
        return array, None
    cast = array.cast(type_, safe=False)
    if {type_, array.type} == {pa.int64(), pa.uint64()}:
        # These wrap around both ways, so casting back would hide the change.
        signed = cast if type_ == pa.int64() else array
        return cast, to_mask(pc.less(signed, 0))
    return cast, to_mask(pc.not_equal(cast.cast(array.type, safe=False), array))


def require_comparable(name: str, fitted: pa.DataType, given: pa.DataType) -> None:
    """Refuse a column none of whose values could be a fitted level."""
    if fitted == given:
        return
    kinds = {kind_of(fitted), kind_of(given)}
    if len(kinds) == 1:
        return
    can_match = Kind.LIST not in kinds and (Kind.MIXED in kinds or Kind.MISSING in kinds)
    if not can_match:
        refuse_type(name, fitted, given)


def refuse_type(name: str, fitted: pa.DataType, given: pa.DataType) -> NoReturn:
    raise DataError(
        "Column {column!r} held {fitted} at fit but holds {given} now, so no level would match.",
        "Convert it to the type that it had at fit.",
        column=name,
        fitted=describe(fitted),
        given=describe(given),
    )


def refuse_objects(name: str, fitted: pa.DataType, spelled: pa.Array) -> NoReturn:
    """Refuse `MIXED` values that are of another type than the levels."""
    spelling, row = next(iter(spellings_in(spelled).items()))
    raise DataError(
        "Column {column!r} held {fitted} at fit but holds mixed values now: the {spelling} "
        "{example} would match no level.",
        "Convert it to the type that it had at fit.",
        column=name,
        fitted=describe(fitted),
        spelling=spelling,
        example=bare(spelled)[row].as_py(),
    )
