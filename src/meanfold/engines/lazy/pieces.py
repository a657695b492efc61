"""Columns cut into pieces that are summed apart.

A window is the difference of two running sums. Summed whole, a large value that has left the window
would cost the values within it their digits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import Engine, Lazy
from meanfold.engines.lazy.table import count_of

Pieces: TypeAlias = dict[str, list[str]]
"""For each column, the columns that add up to it."""

_FINEST_GRID = 2.0**-1000
_BAND = 2.0**12
"""The values of one band differ by at most this factor, unless that takes too many bands."""
_MOST_BANDS = 24


class _Sizes(NamedTuple):
    """Of the absolute values of a column that are not 0. All are 0 if there is none."""

    n_values: float
    n_fractions: float
    total: float
    smallest: float
    largest: float


def uncut(names: Sequence[str]) -> Pieces:
    return {name: [name] for name in names}


def names_of(pieces: Pieces) -> list[str]:
    return [piece for column in pieces.values() for piece in column]


def on_grids(engine: Engine, cells: Lazy, names: Sequence[str]) -> tuple[Lazy, Pieces]:
    """Cut by digits. Each piece lies on a grid so coarse that its running sum is exact."""
    grids = {name: _grids(sizes) for name, sizes in _sizes(engine, cells, names).items()}
    pieces = {name: [f"{name}_{n}" for n in range(len(grids[name]))] for name in names}
    for depth in range(max(map(len, grids.values()))):
        step: dict[str, nw.Expr] = {}
        for name in (name for name in names if depth < len(grids[name])):
            grid = grids[name][depth]
            piece = (nw.col(name) / grid + 0.5).floor().cast(nw.Float64) * grid
            step |= {pieces[name][depth]: piece, name: nw.col(name) - piece}
        cells = cells.with_columns(**step)
    return cells, {name: pieces[name] or [name] for name in names}


def _grids(sizes: _Sizes) -> list[float]:
    """From coarse to fine, down to the smallest value's last digits. Whole numbers need none."""
    if not sizes.n_fractions and sizes.total < 2**53:
        return []
    grids = [_exact_grid(sizes.total)]
    while grids[-1] > max(sizes.smallest * 2**-48, _FINEST_GRID):
        grids.append(_exact_grid(sizes.n_values * grids[-1]))
    return grids


def _exact_grid(total: float) -> float:
    """A power of two whose multiples add exactly up to a total."""
    return max(math.ldexp(1.0, math.frexp(total)[1] - 51), _FINEST_GRID)


def in_bands(engine: Engine, cells: Lazy, names: Sequence[str]) -> tuple[Lazy, Pieces]:
    """Cut by size, for sums that fade and so are never exact. A value is in one piece alone."""
    pieces, bands = uncut(names), {}
    for name, sizes in _sizes(engine, cells, names).items():
        if sizes.largest <= sizes.smallest * _BAND:
            continue
        low, high = math.log(sizes.smallest), math.log(sizes.largest)
        n_bands = min(math.ceil((high - low) / math.log(_BAND)), _MOST_BANDS)
        inner = [math.exp(low + (high - low) * n / n_bands) for n in range(1, n_bands)]
        edges = [0.0, *inner, sizes.largest * 2]
        pieces[name] = [f"{name}_{n}" for n in range(n_bands)]
        for n, piece in enumerate(pieces[name]):
            is_inside = nw.col(name).abs().is_between(edges[n], edges[n + 1], closed="left")
            bands[piece] = nw.when(is_inside).then(name).otherwise(0.0)
    return cells.with_columns(**bands) if bands else cells, pieces


def _sizes(engine: Engine, cells: Lazy, names: Sequence[str]) -> dict[str, _Sizes]:
    asked: dict[str, nw.Expr] = {}
    for name in names:
        size = nw.col(name).abs()
        clipped = size.clip(None, 2.0**53)  # Spark's floor is an integer of 64 bits.
        asked |= {
            f"{name}_n_values": count_of(size > 0),
            f"{name}_n_fractions": count_of(clipped > clipped.floor()),
            f"{name}_total": size.sum(),
            f"{name}_smallest": nw.when(size > 0).then(size).min(),
            f"{name}_largest": size.max(),
        }
    [row] = engine.fetch(cells.select(**asked)).to_pylist()
    return {
        name: _Sizes(*(float(row[f"{name}_{field}"] or 0) for field in _Sizes._fields))
        for name in names
    }
