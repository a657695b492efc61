"""Column values in one canonical Arrow form, and the rules by which two values are the same.

Canonical types: text, int64, uint64, float64, boolean, the temporal types, null, lists and
dictionaries of those, and `MIXED`. Every kind of missing value is null.
"""

import numbers
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.arithmetic import Mask

MIXED = pa.large_binary()
"""Objects of several types, each spelled in UTF-8 so that ``1`` and ``"1"`` differ."""


def canonical(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Canonical values from any Arrow column."""
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks == 1:
            return canonical(array.chunk(0))
        return canonical(
            (array.cast(pa.large_string()) if is_text(kind) else array).combine_chunks()
        )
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
    return array if kind_of(kind) != "mixed" else spell_all(array.to_pylist())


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
    if isinstance(value, str):
        return f'"{value}"'.encode()
    if is_missing(value):
        return None
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        number: Any = value
        whole = abs(number) != np.inf and number == int(number)
        return repr(int(number) if whole else float(number)).encode()
    if type(value).__name__ == "Interval":  # pandas makes the bounds floats beside a missing value
        low, high = ((spell(each) or b"").decode() for each in (value.left, value.right))
        value = f"{'(['[value.closed_left]}{low}, {high}{')]'[value.closed_right]}"
    return f"<{value}>".encode()


def spell_all(objects: Iterable[Any]) -> pa.Array:
    return pa.array([spell(value) for value in objects], MIXED)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if isinstance(kind, pa.DictionaryType) else kind


def decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def kind_of(kind: pa.DataType) -> str:
    """The family of a type. Values of different families are never the same level."""
    kind = value_type(kind)
    if is_text(kind):
        return "text"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "zoned datetime" if getattr(kind, "tz", None) else "datetime"
    for family, belongs in _FAMILIES:
        if belongs(kind):
            return family
    return "mixed"


_FAMILIES = (
    ("number", pa.types.is_integer),
    ("number", pa.types.is_floating),
    ("number", pa.types.is_boolean),
    ("number", pa.types.is_decimal),
    ("duration", pa.types.is_duration),
    ("time of day", pa.types.is_time),
    ("missing", pa.types.is_null),
    ("list", is_list),
)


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
    raise ValueError(
        f"Column {name!r} held {describe(fitted)} at fit but holds {describe(given)} now, so "
        "no level would match. Convert it to the type that it had at fit."
    )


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
