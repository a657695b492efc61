"""Times in nanoseconds, which DuckDB would cut, as the text that it gives to coarser ones."""

import pyarrow as pa
import pyarrow.compute as pc

_HOUR = 3600 * 10**9
_NESTED = pa.StructType, pa.MapType, pa.ListType, pa.LargeListType, pa.FixedSizeListType


def with_nanoseconds_as_text(cells: pa.Array) -> pa.Array:
    """Also those inside lists, maps and records. All else stays as it is."""
    type_ = cells.type
    if getattr(type_, "unit", None) == "ns":
        return _spelled(cells)
    if not isinstance(type_, _NESTED) or "[ns" not in str(type_):
        return cells
    if pa.types.is_struct(type_):
        fields = list(map(with_nanoseconds_as_text, cells.flatten()))
        return pa.StructArray.from_arrays(fields, [own.name for own in type_], mask=cells.is_null())
    items = with_nanoseconds_as_text(cells.values)
    if pa.types.is_map(type_):  # from buffers, older Arrow aborts unless nulls were counted
        offsets = pa.array(cells.offsets.to_numpy())  # a slice is refused beside a mask
        return pa.MapArray.from_arrays(offsets, *items.flatten(), mask=cells.is_null())
    if pa.types.is_large_list(type_):
        type_ = pa.large_list(items.type)
    else:
        type_ = pa.list_(items.type, getattr(type_, "list_size", -1))
    own = cells.buffers()[: type_.num_buffers]
    return pa.Array.from_buffers(type_, len(cells), own, offset=cells.offset, children=[items])


def _spelled(cells: pa.Array) -> pa.Array:
    ticks = cells.view(pa.int64())
    if pa.types.is_timestamp(cells.type):
        zone = "+00" if cells.type.tz else ""
        return pc.binary_join_element_wise(_short(ticks.view(pa.timestamp("ns"))), zone, "")
    hours = pc.divide(pc.abs(ticks), _HOUR)
    rest = pc.subtract(pc.abs(ticks), pc.multiply(hours, _HOUR)).view(pa.time64("ns"))
    return pc.binary_join_element_wise(
        pc.if_else(pc.less(ticks, 0), "-", ""),
        pc.utf8_lpad(hours.cast(pa.string()), 2, "0"),
        pc.utf8_slice_codeunits(_short(rest), 2),
        "",
    )


def _short(times: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(pc.ascii_rtrim(times.cast(pa.string()), "0"), ".")
