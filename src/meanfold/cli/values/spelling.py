"""How people spell values, as functions of Arrow arrays. Clean cells pass without a copy."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.values.nanoseconds import with_nanoseconds_as_text

TEXT = pa.large_string()
MOST_DIGITS = 38
"""Of a decimal in DuckDB."""
MISSING = r"(?i)#?n/?a|<na>|nan|nat|null|none|nil|\\n|[-\x{2013}\x{2014}?.]+|#[a-z/0]+[!?]"
"""``NA`` and its kin. They are missing among numbers and dates. `na_words` has those of a key."""


def number_pattern(mark: str) -> str:
    """Numbers with this decimal mark, with or without thousands set apart."""
    point, groups = (r"\.", ", '") if mark == "point" else (",", ". '")
    whole = r"\d+" + "".join(rf"|[1-9]\d{{0,2}}([{group}]\d{{3}})+" for group in groups)
    return rf"(?i)[+-]?((({whole})({point}\d*)?|{point}\d+)(e[+-]?\d+)?|inf(inity)?)"


NUMBER = f"{number_pattern('point')}|{number_pattern('comma')}"


def usual_type(type_: pa.DataType) -> pa.DataType:
    """One type for all text, no categoricals, and no numbers that Arrow or DuckDB cannot use."""
    type_ = type_.value_type if pa.types.is_dictionary(type_) else type_
    if type_ == pa.float16():
        return pa.float32()
    if pa.types.is_decimal256(type_) and type_.precision <= MOST_DIGITS:
        return pa.decimal128(type_.precision, type_.scale)
    return TEXT if type_ in (pa.string(), pa.string_view()) else type_


def text_bytes(cells: pa.Array) -> memoryview:
    """All cells end to end, which can be searched far faster than one by one."""
    if not len(cells):
        return memoryview(b"")
    _, offsets, data = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return memoryview(data or b"")[start:stop]


def holds(cells: pa.Array, characters: str) -> bool:
    data = bytes(text_bytes(cells))
    return any(byte in data for byte in characters.encode())


def fits(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def misfits(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.invert(fits(cells, pattern))


def without(cells: pa.Array, unwanted: pa.Array) -> pa.Array:
    return pc.if_else(unwanted.fill_null(False), None, cells) if unwanted.true_count else cells


def joined(parts: Sequence[pa.Array | str], separator: str) -> pa.Array:
    texts = (pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, separator))
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def once_each(cells: pa.Array, function: Callable[..., pa.Array], *arguments: Any) -> pa.Array:
    """A costly function, computed once for each distinct cell."""
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return function(cells, *arguments)
    coded = cells.dictionary_encode()
    return function(coded.dictionary, *arguments).take(coded.indices)


@cache
def _calculator() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    return db.execute("SET GLOBAL TimeZone = 'UTC'")


def in_sql(cells: pa.Array, expression: str) -> pa.Array:
    """An expression of ``cell``, for what DuckDB spells and parses better than Arrow."""

    def compute(distinct: pa.Array) -> pa.Array:
        table = pa.table({"cell": with_nanoseconds_as_text(distinct)})
        with _calculator().cursor() as db:
            rows = db.from_arrow(table).select(expression).to_arrow_table()
        return rows[0].cast(usual_type(rows[0].type)).combine_chunks()

    return once_each(cells, compute)


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type, as a CSV file spells them."""
    type_ = cells.type
    if type_ == TEXT or pa.types.is_integer(type_) or type_ in (pa.string(), pa.null()):
        return cells.cast(TEXT)
    if pa.types.is_floating(type_) and (pc.max(pc.abs(cells)).as_py() or 0) < 1e10:
        return once_each(cells, _with_point)  # above that, Arrow writes exponents
    return in_sql(cells, f"CAST({'to_json(cell)' if type_.num_fields else 'cell'} AS VARCHAR)")


def _with_point(floats: pa.Array) -> pa.Array:
    text, is_whole = floats.cast(TEXT), pc.equal(pc.floor(floats), floats)
    return pc.if_else(is_whole, joined([text, "0"], "."), text) if is_whole.true_count else text


def as_level(cells: pa.Array) -> pa.Array:
    """`as_text`, where whole numbers have no fraction, as a person types them."""
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        return in_sql(cells, r"nullif(regexp_replace(CAST(cell AS VARCHAR), '\.0*$', ''), 'nan')")
    return as_text(cells)


def is_blank(cells: pa.Array) -> pa.Array:
    return pc.utf8_is_space(cells).fill_null(True) if cells.type == TEXT else cells.is_null()


def tidy(cells: pa.Array) -> pa.Array:
    """Text without the differences that nobody can see; null if nothing is left."""
    data = np.frombuffer(text_bytes(cells), np.uint8)
    if data.max(initial=0) > 127:
        cells = in_sql(cells, "nfc_normalize(translate(cell, chr(160) || chr(8239), '  '))")
    if data.max(initial=0) > 127 or data.min(initial=127) <= ord(" "):
        cells = pc.ascii_trim(cells, " \t\r\n")
    return without(cells, pc.equal(cells, ""))


def plain(cells: pa.Array) -> pa.Array:
    """`tidy` text without what depends on the program that wrote it: ``1.0`` and ``TRUE``."""
    if holds(cells := tidy(cells), ".,"):
        cells = pc.replace_substring_regex(cells, r"^(-?(0|[1-9]\d*))[.,]0$", r"\1")
    lower = pc.ascii_lower(cells)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"], TEXT)), lower, cells)


def to_number(cells: pa.Array, mark: str, type_: pa.DataType) -> pa.Array:
    """Cells that fit the `number_pattern` of this mark."""
    for character in ("," if mark == "point" else ".", " ", "'", "+"):
        if holds(cells, character):
            cells = pc.replace_substring(cells, character, "")
    return (pc.replace_substring(cells, ",", ".") if mark == "comma" else cells).cast(type_)


def is_lost(cells: pa.Array, function: Callable[..., pa.Array], *arguments: Any) -> pa.Array:
    """Which cells are there, but mean nothing to a function."""
    return pc.and_(cells.is_valid(), function(cells, *arguments).is_null())
