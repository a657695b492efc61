"""A history on an engine as running sums, so that a window is the difference of two look-ups.

Summed whole, a large value that has left the window would cost the values within it their digits.
So each column is first cut into pieces that are summed apart: by digits where the sums can be
exact, and by size where they fade with a half-life.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple, TypeAlias

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import TIME, SumColumns, prefixed, roll_up
from meanfold.engines.lazy.ordered import Blocks, over, running_sums
from meanfold.engines.lazy.table import count_of, is_fraction
from meanfold.schemes.history import OLDEST

Pieces: TypeAlias = dict[str, list[str]]
"""For each column of evidence, the columns that add up to it."""

_ERA = "era"

_LATEST = "latest"
"""The column that says up to which time a fading sum has faded."""

_ERA_HALF_LIVES = 256
"""Within so many half-lives, weights can be scaled to one origin without overflow."""

_LONGEST_ERA = 2**56
"""An era of integer times is no longer than this, so that its start fits in 64 bits."""

_FADED_TO_ZERO = 1100.0
"""After so many half-lives a float is 0. Ages are cut off there, to keep the power in range."""

_ROUNDING = 1e-12
"""Where less than this share of a fading sum is left in a window, the window has none of it."""

_FINEST_GRID = 2.0**-1000
"""A finer grid would come too close to the smallest float."""

_SHARE_RESOLVED = 2.0**-48
"""The finest grid resolves this share of a column's smallest value, so nearly all of its digits."""

_BAND = 2.0**12
"""The values of one band differ by at most this factor, unless that takes too many bands."""

_MOST_BANDS = 24


@dataclass(frozen=True)
class LazyHistorySums:
    """A key's history in the form in which rows read it."""

    table: SizedFrame
    """A row for each level and time."""
    pieces: Pieces

    @property
    def columns(self) -> list[str]:
        """The columns of the table that a row reads at each edge of a window."""
        return _names_of(self.pieces)

    def between(self, stop: SumColumns, start: SumColumns | None = None) -> SumColumns:
        """Express a window's evidence, from the `columns` as a row read them at its two edges.

        A window of all history has no ``start``.
        """
        return {
            name: reduce(add, [self._difference(piece, stop, start) for piece in pieces])
            for name, pieces in self.pieces.items()
        }

    def _difference(self, piece: str, stop: SumColumns, start: SumColumns | None) -> nw.Expr:
        at_stop: nw.Expr = stop[piece].fill_null(0.0)
        return at_stop if start is None else at_stop - start[piece].fill_null(0.0)


@dataclass(frozen=True)
class LazyFadingSums(LazyHistorySums):
    """Sums in which evidence fades with a half-life."""

    half_life: float
    cutoff: nw.Expr
    """The time of each row from which ages are counted."""

    @property
    def columns(self) -> list[str]:
        return [*super().columns, _LATEST]

    def between(self, stop: SumColumns, start: SumColumns | None = None) -> SumColumns:
        fade = _fade(self.cutoff - stop[_LATEST], self.half_life, oldest=OLDEST)
        as_of_latest = super().between(stop, start)
        return {name: (total * fade).fill_null(0.0) for name, total in as_of_latest.items()}

    def _difference(self, piece: str, stop: SumColumns, start: SumColumns | None) -> nw.Expr:
        at_stop: nw.Expr = stop[piece]
        if start is None:
            return at_stop
        fade = _fade(stop[_LATEST] - start[_LATEST], self.half_life)
        left = at_stop - (start[piece] * fade).fill_null(0.0)
        return nw.when(left.abs() > at_stop.abs() * _ROUNDING).then(left).otherwise(0.0)


def uncut(names: Sequence[str]) -> Pieces:
    """Leave each column in one piece."""
    return {name: [name] for name in names}


def _names_of(pieces: Pieces) -> list[str]:
    return [piece for column in pieces.values() for piece in column]


def accumulate(
    engine: Engine, cells: Lazy, on: Sequence[str], pieces: Pieces, blocks: Blocks | None
) -> SizedFrame:
    """Compute, at each time of a level, the sum of its evidence so far."""
    names = _names_of(pieces)
    return engine.keep(running_sums(cells.select(*on, TIME, *names), on, TIME, names, blocks))


def accumulate_fading(
    engine: Engine,
    cells: SizedFrame,
    on: Sequence[str],
    pieces: Pieces,
    blocks: Blocks | None,
    *,
    half_life: float,
    is_float: bool,
) -> SizedFrame:
    """Compute, at each time of a level, the sum of its evidence so far as it has faded by then.

    Time is cut into eras. Within one, evidence is scaled to the era's start and simply added. The
    era before is carried over, and anything older has faded beyond a float's digits.
    """
    names = _names_of(pieces)
    time, era = nw.col(TIME), nw.col(_ERA)
    fade_in_era = _fade(time - era, half_life)
    era_start = _era_start(half_life, is_float=is_float)
    scaled = cells.frame.select(*on, TIME, SIZE, *names, era_start.alias(_ERA))
    scaled = scaled.with_columns(nw.col(name) / fade_in_era for name in names)

    carried = roll_up(scaled, [*on, _ERA], names).with_columns(previous=era)
    carried = over(carried, nw.col("previous", *names).shift(1), on, _ERA)
    fade_between_eras = _fade(era - nw.col("previous"), half_life)
    carried = carried.with_columns(nw.col(name) * fade_between_eras for name in names)

    older = prefixed("older", names)
    sums = running_sums(scaled, [*on, _ERA], TIME, names, blocks)
    sums = engine.look_up(sums, SizedFrame(carried, cells.length), [*on, _ERA], older)
    faded = {
        name: (nw.col(name) + nw.col(older[name]).fill_null(0.0)) * fade_in_era for name in names
    }
    return engine.keep(sums.select(*on, TIME, time.alias(_LATEST), SIZE, **faded))


def _era_start(half_life: float, *, is_float: bool) -> nw.Expr:
    """Round each time down to its era, whose length is a power of two so that this is exact."""
    time = nw.col(TIME)
    length = 2.0 ** math.floor(math.log2(_ERA_HALF_LIVES * half_life))
    if is_float:
        return (time / length).floor().cast(nw.Float64) * length
    return time - time % int(min(max(length, 1), _LONGEST_ERA))


def _fade(age: nw.Expr, half_life: float, *, oldest: float = _FADED_TO_ZERO) -> nw.Expr:
    """Express the share of a weight that is left at an age. It stops at ``oldest`` half-lives."""
    return 0.5 ** (age.cast(nw.Float64) / float(half_life)).clip(0.0, oldest)


# Cutting columns into pieces


class _Magnitudes(NamedTuple):
    """A summary of the absolute values of a column, without its zeros. Without any, all is 0."""

    n_values: float
    n_fractions: float
    total: float
    smallest: float
    largest: float


def cut_by_digits(engine: Engine, cells: Lazy, names: Sequence[str]) -> tuple[Lazy, Pieces]:
    """Cut columns into pieces that each lie on a grid so coarse that their running sum is exact."""
    grids = {name: _grids(sizes) for name, sizes in _magnitudes(engine, cells, names).items()}
    pieces = uncut(names)
    for name in names:
        if grids[name]:
            pieces[name] = [f"{name}_{depth}" for depth in range(len(grids[name]))]
    # Each round takes the next piece off every column that has one more, and leaves the rest.
    for depth in range(max(map(len, grids.values()))):
        columns = {}
        for name in names:
            if depth < len(grids[name]):
                grid = grids[name][depth]
                piece = (nw.col(name) / grid + 0.5).floor().cast(nw.Float64) * grid
                columns[pieces[name][depth]] = piece
                columns[name] = nw.col(name) - piece
        cells = cells.with_columns(**columns)
    return cells, pieces


def _grids(sizes: _Magnitudes) -> list[float]:
    """List a column's grids from coarse to fine. Whole numbers that add exactly need none."""
    if not sizes.n_fractions and sizes.total < 2**53:
        return []
    grids = [_exact_grid(sizes.total)]
    while grids[-1] > max(sizes.smallest * _SHARE_RESOLVED, _FINEST_GRID):
        grids.append(_exact_grid(sizes.n_values * grids[-1]))
    return grids


def _exact_grid(total: float) -> float:
    """Return a power of two whose multiples add exactly up to a total, with two bits to spare."""
    _, exponent = math.frexp(total)
    return max(math.ldexp(1.0, exponent - 51), _FINEST_GRID)


def cut_by_size(engine: Engine, cells: Lazy, names: Sequence[str]) -> tuple[Lazy, Pieces]:
    """Cut columns into bands of values of like size. Each value goes whole into one band.

    This is for sums that fade, and so are never exact.
    """
    pieces = uncut(names)
    bands = {}
    for name, sizes in _magnitudes(engine, cells, names).items():
        if sizes.largest <= sizes.smallest * _BAND:
            continue
        edges = _band_edges(sizes)
        pieces[name] = [f"{name}_{band}" for band in range(len(edges) - 1)]
        for band, piece in enumerate(pieces[name]):
            is_inside = nw.col(name).abs().is_between(edges[band], edges[band + 1], closed="left")
            bands[piece] = nw.when(is_inside).then(name).otherwise(0.0)
    if bands:
        cells = cells.with_columns(**bands)
    return cells, pieces


def _band_edges(sizes: _Magnitudes) -> list[float]:
    low, high = math.log(sizes.smallest), math.log(sizes.largest)
    n_bands = min(math.ceil((high - low) / math.log(_BAND)), _MOST_BANDS)
    inner = [math.exp(low + (high - low) * band / n_bands) for band in range(1, n_bands)]
    return [0.0, *inner, sizes.largest * 2]


def _magnitudes(engine: Engine, cells: Lazy, names: Sequence[str]) -> dict[str, _Magnitudes]:
    aggregates: dict[str, nw.Expr] = {}
    for name in names:
        size = nw.col(name).abs()
        aggregates |= {
            f"{name}_n_values": count_of(size > 0),
            f"{name}_n_fractions": count_of(is_fraction(size)),
            f"{name}_total": size.sum(),
            f"{name}_smallest": nw.when(size > 0).then(size).min(),
            f"{name}_largest": size.max(),
        }
    answer = engine.fetch_row(cells.select(**aggregates))
    return {
        name: _Magnitudes(*(float(answer[f"{name}_{field}"] or 0) for field in _Magnitudes._fields))
        for name in names
    }
