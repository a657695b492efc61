"""Plain tests and changes of text cells, as functions of Arrow arrays. Patterns are RE2's."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
"""The one type that all text is cast to."""

MISSING = r"(?i)#?n/?a|<na>|nan|nat|null|none|nil|\\n|[-\x{2013}\x{2014}?.]+|#[a-z/0]+[!?]"
"""The pattern of words that mean a missing number or date, such as ``NA``, ``-`` and ``#REF!``."""

_LAST_ASCII = 127


def text_bytes(cells: pa.Array) -> memoryview:
    """Return all `TEXT` cells end to end, which can be searched far faster than one by one."""
    if not len(cells):
        return memoryview(b"")
    _, offsets, data = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return memoryview(data or b"")[start:stop]


def holds_any(cells: pa.Array, characters: str) -> bool:
    """Tell whether any `TEXT` cell holds any of these ASCII characters."""
    data = bytes(text_bytes(cells))
    return any(byte in data for byte in characters.encode())


def fits(cells: pa.Array, pattern: str) -> pa.Array:
    """Tell for each cell whether the whole of it matches the pattern. A null stays null."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def misfits(cells: pa.Array, pattern: str) -> pa.Array:
    """Tell for each cell whether it fails to match the pattern. A null stays null."""
    return pc.invert(fits(cells, pattern))


def null_where(cells: pa.Array, unwanted: pa.Array) -> pa.Array:
    """Return the cells, with null wherever ``unwanted`` is true."""
    return pc.if_else(unwanted.fill_null(False), None, cells) if unwanted.true_count else cells


def without_missing(cells: pa.Array) -> pa.Array:
    """Make null the cells that spell a `MISSING` value."""
    return null_where(cells, fits(cells, MISSING))


def is_ascii(cells: pa.Array) -> bool:
    """Tell whether all `TEXT` cells hold only ASCII."""
    return bool(np.frombuffer(text_bytes(cells), np.uint8).max(initial=0) <= _LAST_ASCII)


def trimmed(cells: pa.Array) -> pa.Array:
    """Remove outer spaces, and make no-break spaces ordinary. An empty cell becomes null."""
    is_plain = is_ascii(cells)
    if not is_plain:
        for space in "\xa0\u202f":
            cells = pc.replace_substring(cells, space, " ")
    lowest = np.frombuffer(text_bytes(cells), np.uint8).min(initial=_LAST_ASCII)
    if lowest <= ord(" "):
        cells = pc.ascii_trim(cells, " \t\r\n")
    return null_where(cells, pc.equal(cells, ""))
