"""Column values in one canonical Arrow form, and the rules by which two values are the same.

Canonical types: text, int64, uint64, float64, boolean, the temporal types, null, lists and
dictionaries of those, and `MIXED`. Every kind of missing value is null.
"""

import json
import numbers
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import Any, NoReturn
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Mask
from meanfold.errors import MeanfoldError

SAMPLE = 1000
"""The first rows, by which a column is judged where its type does not tell."""

MIXED = pa.large_binary()
"""Objects of several types, each spelled in UTF-8 so that ``1`` and ``"1"`` differ.

Text stands in quotes, a number bare, and any other object between ``<`` and ``>``.
"""
_TO_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def canonical(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Canonical values from any Arrow column."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks == 1:
            return canonical(array.chunk(0))
        return canonical(array.cast(_large(kind)).combine_chunks())
    if pa.types.is_dictionary(kind):
        if len(array.dictionary) > len(array):
            return canonical(array.dictionary.take(array.indices))
        return pa.DictionaryArray.from_arrays(
            array.indices, canonical(array.dictionary), safe=False
        )
    if is_text(kind):
        return array.cast(pa.large_string()) if pa.types.is_string_view(kind) else array
    if pa.types.is_integer(kind):
        return array if kind in (pa.int64(), pa.uint64()) else array.cast(pa.int64())
    if pa.types.is_floating(kind):
        array = array.cast(pa.float64())
        nan = pc.is_nan(array)
        return pc.if_else(nan, None, array) if nan.true_count else array
    if pa.types.is_decimal(kind):
        return _from_decimals(array)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        with suppress(pa.ArrowInvalid):  # bytes that are text, as older files and NumPy hold it
            return array.cast(pa.large_string())
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        offsets = np.append(0, np.cumsum(array.value_lengths().fill_null(0).to_numpy()))
        return pa.LargeListArray.from_arrays(offsets, array.flatten())
    if is_list(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return array
    return array if kind_of(kind) != "mixed" else from_spelled(array.to_pylist())


def _large(kind: pa.DataType) -> pa.DataType:
    """The like type that can hold more than 2 GB."""
    if is_list(kind):
        return pa.large_list(_large(kind.value_type))
    if pa.types.is_binary(kind):
        return pa.large_binary()
    return pa.large_string() if is_text(kind) else kind


def _from_decimals(array: pa.Array) -> pa.Array:
    try:
        return array.cast(pa.int64())
    except pa.ArrowInvalid:
        # Ids too long for 64 bits must not merge in a float.
        whole = array.type.scale <= 0
        return spell_all(array.to_pylist()) if whole else array.cast(pa.string()).cast("float64")


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ == "NAType":
        return True
    return not isinstance(value, np.ndarray) and bool(value != value)


def spell(value: Any) -> bytes | None:
    """One object as a `MIXED` value."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):  # as in a column of bytes that are all text
            value = value.decode()
    if isinstance(value, str | UUID):
        return f'"{value}"'.encode()
    if isinstance(value, tuple):
        return f"<({_TO_JSON(_plain(value))[1:-1]})>".encode()
    if is_missing(value):
        return None
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        number: Any = value
        whole = abs(number) != np.inf and number == int(number)
        return repr(int(number) if whole else float(number)).encode()
    if type(value).__name__ == "Interval":  # pandas makes the bounds floats beside a missing value
        low, high = ((spell(bound) or b"").decode() for bound in (value.left, value.right))
        value = f"{'(['[value.closed_left]}{low}, {high}{')]'[value.closed_right]}"
    return f"<{value}>".encode()


def _plain(value: Any) -> Any:
    """A tuple, or a part of one, in the types of JSON."""
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    return value if type(value) in (str, int) else _unspell(spell(value))


def _unspell(spelled: bytes | None) -> Any:
    """Text, a number or a tuple's parts again; any other object as its text."""
    if spelled is None:
        return None
    text = spelled.decode()
    if text.startswith("<(") and text.endswith(")>"):
        with suppress(json.JSONDecodeError):  # another object that prints in brackets
            return json.loads(f"[{text[2:-2]}]")
    if text[0] in '"<':
        return text[1:-1]
    return int(text) if text.lstrip("-").isdigit() else float(text)


def spell_all(objects: Iterable[Any]) -> pa.Array:
    return pa.array([spell(value) for value in objects], MIXED)


def unspell_all(array: pa.Array) -> list[Any]:
    return [_unspell(spelled) for spelled in array.to_pylist()]


def from_spelled(objects: Iterable[Any]) -> pa.Array:
    """Objects for which Arrow has no canonical type: text if they all count as text."""
    spelled = spell_all(objects)
    return bare(spelled) if spellings_in(spelled).keys() == {"text"} else spelled


def bare(spelled: pa.Array) -> pa.Array:
    """`MIXED` values as text, without the marks that tell their types."""
    text = spelled.cast(pa.large_string())
    return pc.replace_substring_regex(text, '(?s)^["<](.*)[">]$', r"\1")


def spellings_in(spelled: pa.Array) -> dict[str, int]:
    """Which of text, numbers and other objects are among `MIXED` values, and where first."""
    text, other = pc.starts_with(spelled, '"'), pc.starts_with(spelled, "<")
    flags = {"text": text, "number": pc.invert(pc.or_(text, other)), "object": other}
    return {name: pc.index(flag, True).as_py() for name, flag in flags.items() if flag.true_count}


def float32_twins(numbers: Floats) -> Floats:
    """The other form of each number that has two, and the number itself for the rest.

    The float32 that prints as 0.1 is 0.10000000149011612 as a float64, and either may arrive.
    """
    twins = numbers.copy()
    at = np.flatnonzero(np.floor(numbers) < numbers)
    if not len(at):
        return twins
    single = pa.array(numbers[at].astype(np.float32))
    wide = single.cast(pa.float64())
    short = single.cast(pa.string()).cast(pa.float64())
    # 1000000.25 prints as 1000000.2 in float32, but both are numbers that people write.
    digits = [pc.utf8_length(form.cast(pa.string())).to_numpy() for form in (wide, short)]
    has_two = digits[0] - digits[1] >= 3
    for one, other in ((wide, short), (short, wide)):
        found = has_two & (numbers[at] == one.to_numpy())
        twins[at[found]] = other.to_numpy()[found]
    return twins


def were_float32(sample: pa.Array) -> bool:
    """Whether numbers are all of that type, and some of them have two forms."""
    numbers = to_floats(sample)
    known = numbers[np.abs(numbers) < 2**24]
    return bool((known.astype(np.float32) == known).all() and (float32_twins(known) != known).any())


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if isinstance(kind, pa.DictionaryType) else kind


def decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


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
    """Nothing but missing values."""
    CATEGORICAL = "categorical"
    """Declared as categories. Only a table tells this: `kind_of` looks at the values."""
    INTERVAL = "interval"
    """Spans of months and days on a lazy engine, which have no fixed length."""
    COMPLEX = "complex"
    """Complex numbers, which have no Arrow type and can only pass through."""

    @property
    def is_datetime(self) -> bool:
        """Whether these are dates or datetimes, with or without a zone."""
        return self in (Kind.DATETIME, Kind.ZONED_DATETIME)


def kind_of(type_: pa.DataType) -> Kind:
    """The kind of the values that an Arrow type holds. Booleans count as numbers."""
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


def describe(kind: pa.DataType) -> str:
    """A type in words, for messages."""
    kind = value_type(kind)
    if kind_of(kind) != "number":
        return f"{kind_of(kind)} values"
    if pa.types.is_boolean(kind):
        return "booleans"
    return "integers" if pa.types.is_integer(kind) else "floats"


def require_comparable(name: str, fitted: pa.DataType, given: pa.DataType) -> None:
    """Refuse a column none of whose values could be a fitted level."""
    families = {kind_of(fitted), kind_of(given)}
    if len(families) > 1 and ("list" in families or not families & {"mixed", "missing"}):
        refuse_type(name, fitted, given)


def refuse_type(name: str, fitted: pa.DataType, given: pa.DataType) -> NoReturn:
    raise MeanfoldError(
        f"Column {name!r} held {describe(fitted)} at fit but holds {describe(given)} now, so "
        "no level would match. Convert it to the type that it had at fit."
    )


def refuse_objects(name: str, fitted: pa.DataType, spelled: pa.Array) -> NoReturn:
    """Refuse `MIXED` values that are of another type than the levels."""
    family, first = next(iter(spellings_in(spelled).items()))
    raise MeanfoldError(
        f"Column {name!r} held {describe(fitted)} at fit but holds mixed values now: the {family} "
        f"{bare(spelled)[first].as_py()} would match no level. Convert it to the type that it had "
        "at fit."
    )


def spelled_as(kind: pa.DataType) -> str:
    """Under which of `spellings_in` the values of a type are spelled."""
    return family if (family := kind_of(kind)) in ("text", "number") else "object"


def as_mixed(array: pa.Array) -> pa.Array:
    return array if array.type == MIXED else spell_all(array.to_pylist())


def conform(array: pa.Array, kind: pa.DataType) -> tuple[pa.Array, Mask | None]:
    """Cast within a family, and tell which values the other type cannot hold exactly."""
    if array.type == kind or (is_text(array.type) and is_text(kind)):
        return array, None
    cast = array.cast(kind, safe=False)
    changed = pc.not_equal(cast.cast(array.type, safe=False), array)
    if pa.uint64() in (kind, array.type) and pa.int64() in (kind, array.type):
        changed = pc.less(cast if kind == pa.int64() else array, 0)  # these wrap both ways
    return cast, to_mask(changed)


def to_mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def to_floats(array: pa.Array) -> np.ndarray:
    """Numbers as float64, NaN where missing."""
    floats = decoded(array).cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))
