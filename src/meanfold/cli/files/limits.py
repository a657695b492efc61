"""Limits that keep a small file from costing far more than its content is worth."""

from pathlib import Path

from meanfold.cli.process.terminal import Refusal

LINE_LIMIT = 2_000_000
"""The characters in one row of a CSV file. It also stops a stray quote from taking the rest."""

RECORD_LIMIT = 16 << 20
"""The bytes in one JSON record, as DuckDB sets it."""

FIELD_LIMIT = 10_000
"""More distinct fields than this in a JSON file are data, such as ids, used as names."""

SPARSE_JSON_LIMIT = 50_000_000
"""The cells of a nearly empty JSON table. Records that lack most fields are no slip there."""

_CELLS_PER_VALUE = 100
_SMALL_CONTENT, _PACKING_RATIO = 250_000_000, 500


def is_nearly_empty(cells: int, values: int, limit: int = 2_000_000) -> bool:
    """Whether a table of over ``limit`` cells is hardly filled. Empty cells cost as much as any."""
    return cells > limit and cells > _CELLS_PER_VALUE * values


def require_usual_packing(path: Path, packed: int, unpacked: int, remedy: str) -> None:
    """Refuse a file of ``packed`` bytes whose content would flood the disk or the memory."""
    if unpacked > _SMALL_CONTENT and unpacked > _PACKING_RATIO * packed:
        raise Refusal(
            f"{path} unpacks to over {_SMALL_CONTENT // 10**6} MB and over {_PACKING_RATIO} times "
            f"its size, which is the limit. {remedy}"
        )
