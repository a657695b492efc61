"""How the command spells values as text, on Arrow arrays. `meanfold.data.spelled` reads them.

Cells that need no change pass without a copy. What DuckDB spells or parses better than Arrow goes
through `in_sql`. Patterns are in the syntax of RE2, which both of them use.
"""

from collections.abc import Callable, Sequence
from functools import cache

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.spelled.cells import TEXT, holds_any, is_ascii, trimmed

MOST_DIGITS = 38
"""The most digits that a decimal can have in DuckDB."""

_FLOATS_WITHOUT_EXPONENT = 1e10
"""Arrow writes a float with an exponent from this size on."""

_NANOSECONDS_PER_HOUR = 3600 * 10**9
_NESTED_TYPES = pa.StructType, pa.MapType, pa.ListType, pa.LargeListType, pa.FixedSizeListType


def usual_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type in which cells of this type are kept.

    All text is `TEXT`, categoricals are decoded, and numbers have a width that Arrow's functions
    and DuckDB can use.
    """
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    if arrow_type in (pa.string(), pa.string_view()):
        return TEXT
    if arrow_type == pa.float16():
        return pa.float32()
    if pa.types.is_decimal256(arrow_type) and arrow_type.precision <= MOST_DIGITS:
        return pa.decimal128(arrow_type.precision, arrow_type.scale)
    return arrow_type


# Testing cells


def is_blank(cells: pa.Array) -> pa.Array:
    """Tell for each cell whether it is null or only spaces."""
    return pc.utf8_is_space(cells).fill_null(True) if cells.type == TEXT else cells.is_null()


def is_lost(cells: pa.Array, convert: Callable[..., pa.Array], *arguments: object) -> pa.Array:
    """Tell for each cell whether it has a value that ``convert`` cannot read, and so makes null."""
    return pc.and_(cells.is_valid(), convert(cells, *arguments).is_null())


# Computing with cells


def join_cells(parts: Sequence[pa.Array | str], separator: str) -> pa.Array:
    """Join arrays of text, and constant texts, row by row. A null counts as empty."""
    texts = [
        pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator)
    ]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def once_each(cells: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a costly function, which is then computed only once for each distinct cell."""
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return function(cells)  # Arrow cannot find the distinct cells of these types.
    coded = cells.dictionary_encode()
    return function(coded.dictionary).take(coded.indices)


def in_sql(cells: pa.Array, expression: str) -> pa.Array:
    """Compute a SQL expression in DuckDB, in which ``cell`` stands for each cell."""

    def compute(distinct: pa.Array) -> pa.Array:
        table = pa.table({"cell": _with_nanoseconds_as_text(distinct)})
        with _calculator().cursor() as db:
            results = db.from_arrow(table).select(expression).to_arrow_table()[0]
        return results.cast(usual_type(results.type)).combine_chunks()

    return once_each(cells, compute)


def text_in_sql(text: str) -> str:
    """Quote a text as a SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def name_in_sql(name: str) -> str:
    """Quote the name of a column for SQL."""
    return '"' + name.replace('"', '""') + '"'


@cache
def _calculator() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    return db.execute("SET GLOBAL TimeZone = 'UTC'")


# From text to values


def tidy(cells: pa.Array) -> pa.Array:
    """Remove the differences that nobody can see: outer spaces, and the Unicode form of accents.

    No-break spaces become ordinary ones. A cell of which nothing is left becomes null.
    """
    return trimmed(cells if is_ascii(cells) else in_sql(cells, "nfc_normalize(cell)"))


def standard_spelling(cells: pa.Array) -> pa.Array:
    """`tidy` the cells, and remove what depends on the program that wrote them.

    So ``1.0`` and ``1,0`` become ``1``, and ``TRUE`` becomes ``true``.
    """
    cells = tidy(cells)
    if holds_any(cells, ".,"):
        cells = pc.replace_substring_regex(cells, r"^(-?(0|[1-9]\d*))[.,]0$", r"\1")
    lower = pc.ascii_lower(cells)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"], TEXT)), lower, cells)


# From values to text


def as_csv_text(cells: pa.Array) -> pa.Array:
    """Spell cells of any type as a CSV file does. Lists and records become JSON."""
    arrow_type = cells.type
    if arrow_type in (TEXT, pa.string(), pa.null()) or pa.types.is_integer(arrow_type):
        return cells.cast(TEXT)
    if pa.types.is_floating(arrow_type):
        largest = pc.max(pc.abs(cells)).as_py() or 0
        if largest < _FLOATS_WITHOUT_EXPONENT:
            return once_each(cells, _floats_as_text)
    if arrow_type.num_fields:
        return in_sql(cells, "CAST(to_json(cell) AS VARCHAR)")
    return in_sql(cells, "CAST(cell AS VARCHAR)")


def as_level_text(cells: pa.Array) -> pa.Array:
    """Spell cells as `as_csv_text` does, but whole numbers as a person types them: ``7``."""
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        return in_sql(cells, r"nullif(regexp_replace(CAST(cell AS VARCHAR), '\.0*$', ''), 'nan')")
    return as_csv_text(cells)


def _floats_as_text(floats: pa.Array) -> pa.Array:
    """Spell floats. Whole ones end in ``.0``, so that they read back as floats."""
    text = floats.cast(TEXT)
    is_whole = pc.equal(pc.floor(floats), floats)
    if not is_whole.true_count:
        return text
    return pc.if_else(is_whole, join_cells([text, "0"], "."), text)


def _with_nanoseconds_as_text(cells: pa.Array) -> pa.Array:
    """Spell the times in nanoseconds, which DuckDB would cut, also inside lists and records."""
    arrow_type = cells.type
    if getattr(arrow_type, "unit", None) == "ns":
        return _nanoseconds_as_text(cells)
    if not isinstance(arrow_type, _NESTED_TYPES) or "[ns" not in str(arrow_type):
        return cells
    if pa.types.is_struct(arrow_type):
        fields = [_with_nanoseconds_as_text(field) for field in cells.flatten()]
        names = [field.name for field in arrow_type]
        return pa.StructArray.from_arrays(fields, names, mask=cells.is_null())
    items = _with_nanoseconds_as_text(cells.values)
    if pa.types.is_map(arrow_type):
        # Older Arrow aborts on a map that is made from buffers, unless its nulls were counted. The
        # offsets are copied because Arrow refuses a slice of them beside a mask.
        offsets = pa.array(cells.offsets.to_numpy())
        return pa.MapArray.from_arrays(offsets, *items.flatten(), mask=cells.is_null())
    if pa.types.is_large_list(arrow_type):
        list_type = pa.large_list(items.type)
    else:
        list_type = pa.list_(items.type, getattr(arrow_type, "list_size", -1))
    buffers = cells.buffers()[: list_type.num_buffers]
    return pa.Array.from_buffers(
        list_type, len(cells), buffers, offset=cells.offset, children=[items]
    )


def _nanoseconds_as_text(cells: pa.Array) -> pa.Array:
    """Spell moments, times of day or durations in the form that DuckDB gives to coarser ones."""
    ticks = cells.view(pa.int64())
    if pa.types.is_timestamp(cells.type):
        moments = _without_trailing_zeros(ticks.view(pa.timestamp("ns")))
        return pc.binary_join_element_wise(moments, "+00" if cells.type.tz else "", "")
    # A duration may be negative or exceed a day, so its sign and hours are spelled apart.
    hours = pc.divide(pc.abs(ticks), _NANOSECONDS_PER_HOUR)
    within_hour = pc.subtract(pc.abs(ticks), pc.multiply(hours, _NANOSECONDS_PER_HOUR))
    clock = _without_trailing_zeros(within_hour.view(pa.time64("ns")))
    return pc.binary_join_element_wise(
        pc.if_else(pc.less(ticks, 0), "-", ""),
        pc.utf8_lpad(hours.cast(pa.string()), 2, "0"),
        pc.utf8_slice_codeunits(clock, len("00")),
        "",
    )


def _without_trailing_zeros(times: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(times.cast(pa.string()), "0"), ".")
