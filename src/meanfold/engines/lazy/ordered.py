"""Queries that need an order: bins, running sums, as-of joins and quantiles.

A window function gives each of its partitions to one task. On a cluster, a level that is too long
for one task is therefore cut into `Blocks`, and each block opens with a row that stands for all
rows before it. On a single machine there are no blocks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, quantiles_of
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import as_columns, floats_in, tally

_FEW_EDGES = 32
"""A value is compared with each of so many edges. Among more, its bin is found by bisection."""

_MOST_BLOCKS = 4096
"""Blocks are made longer than `Engine.task_rows` rather than exceed this number."""

_SAMPLED_PER_BLOCK = 100
"""The rows that a sample needs of each block, to find the long levels and the edges."""

_BLOCK = "block"
_IN_TABLE = "in_table"


def with_bin(
    engine: Engine, frame: Lazy, name: str, value: nw.Expr, edges: Sequence[float]
) -> Lazy:
    """Add the column ``name``: the number of edges below each value, or null for a missing one."""
    frame = frame.with_columns(number=value.cast(nw.Float64))
    number = nw.col("number")
    if len(edges) <= _FEW_EDGES:
        # Without edges, a comparison with infinity gives the bin 0 and keeps the nulls.
        passed = [(number > edge).cast(nw.Int64) for edge in edges or [math.inf]]
        return frame.with_columns(sum(passed[1:], passed[0]).alias(name)).drop("number")
    # During the bisection, the column holds the position of the next edge to compare with.
    depth = len(edges).bit_length()
    padded = [*edges, *[math.inf] * (2**depth - 1 - len(edges))]
    frame = frame.with_columns(nw.lit(2 ** (depth - 1) - 1, nw.Int64).alias(name))
    for power in reversed(range(depth)):
        step = 2**power
        frame = engine.with_native(frame, {"edge": engine.pick(padded, name)})
        move = (number > nw.col("edge")).cast(nw.Int64) * step - step // 2
        frame = frame.with_columns(nw.col(name) + move).drop("edge")
    return frame.drop("number")


@dataclass(frozen=True)
class Blocks:
    """How a sort on a cluster is cut up, so that no task gets all rows of a long level."""

    engine: Engine
    on: Sequence[str]
    """The columns that hold the level. Without any, the whole frame is one long level."""
    long_levels: SizedFrame
    """The levels that are too long for one task. It is read only if there are columns `on`."""
    edges: Sequence[float]
    """The values of the sort column at which every long level is cut."""

    @classmethod
    def of(cls, engine: Engine, rows: SizedFrame, on: Sequence[str], order: str) -> "Blocks | None":
        """Choose blocks from a sample of the rows, or None if every level fits in one task."""
        n_rows = rows.length or 0
        block_rows = max(engine.task_rows, n_rows / _MOST_BLOCKS)
        if n_rows <= block_rows:
            return None
        one_in = math.ceil(block_rows / _SAMPLED_PER_BLOCK)
        long_levels = _sample(engine, rows.frame.select(*on, order), one_in)
        sample = long_levels.frame
        if on:
            sizes = tally(sample, on).with_columns(nw.col(SIZE) * one_in)
            long_levels = engine.keep(sizes.filter(nw.col(SIZE) > block_rows))
            sample = engine.look_up(sample, long_levels, on, {SIZE: "long"}).drop_nulls("long")
        if not long_levels.length:
            return None
        n_blocks = math.ceil(engine.fetch_integer(sample, nw.len()) * one_in / block_rows)
        return cls(engine, on, long_levels, engine.block_edges(sample, order, max(n_blocks, 2)))

    @property
    def are_even(self) -> bool:
        """Whether the blocks are about equally long. They are not if one value fills a block."""
        return len(set(self.edges)) == len(self.edges)

    def added_to(self, frame: Lazy, order: str) -> Lazy:
        """Add the number of each row's block, which is null in a short level."""
        frame = with_bin(self.engine, frame, _BLOCK, nw.col(order), self.edges)
        if not self.on:
            return frame
        frame = self.engine.look_up(frame, self.long_levels, self.on, {SIZE: "long"})
        return frame.with_columns(nw.when(nw.col("long") > 0).then(_BLOCK)).drop("long")

    def as_rows(self) -> Lazy:
        """Return a frame with a row for every block of every long level."""
        numbers = self.engine.upload(pa.table({_BLOCK: np.arange(len(self.edges) + 1)})).frame
        if not self.on:
            return numbers
        return self.long_levels.frame.select(*self.on).join(numbers, how="cross")


def _sample(engine: Engine, frame: Lazy, one_in: int) -> SizedFrame:
    """Keep about one in so many rows, chosen by a hash of their numbers."""
    frame = engine.with_native(frame, {"draw": engine.row_number()})
    frame = engine.with_native(frame, {"draw": engine.hash("draw")})
    return engine.keep(frame.filter(nw.col("draw") % one_in == 0))


def over(frame: Lazy, function: nw.Expr, by: Sequence[str], *order: str) -> Lazy:
    """Replace columns by a window function of them, such as ``nw.col("a", "b").cum_sum()``."""
    if by:
        return frame.with_columns(function.over(*by, order_by=order))
    # Spark would warn of a window without partitions, though such a frame is no longer than a
    # block. It sees through a plain constant, so partition by a condition that is always false.
    frame = frame.with_columns(whole=nw.col(order[0]).cast(nw.Float64) < -math.inf)
    return over(frame, function, ["whole"], *order).drop("whole")


def running_sums(
    table: Lazy, by: Sequence[str], order: str, names: Sequence[str], blocks: Blocks | None
) -> Lazy:
    """Replace the named columns by their sums so far. No two rows share ``by`` and ``order``."""
    if blocks is None:
        return over(table, nw.col(*names).cum_sum(), by, order)
    table = blocks.added_to(table, order)
    by_block = [*by, _BLOCK]
    block_sums = tally(table.drop_nulls(_BLOCK), by_block, as_columns(names))
    block_ends = running_sums(block_sums, by, _BLOCK, names, blocks=None)
    # An opening holds the sums of all earlier blocks. Its ``order`` is null, which sorts first.
    openings = over(block_ends, nw.col(*names).shift(1), by, _BLOCK)
    opened = nw.concat([table, openings], how="diagonal")
    return running_sums(opened, by_block, order, names, blocks=None).drop_nulls(order).drop(_BLOCK)


def as_of(
    rows: Lazy,
    table: Lazy,
    by: Sequence[str],
    order: str,
    names: Sequence[str],
    blocks: Blocks | None,
    *,
    summed: bool,
) -> Lazy:
    """Give each row the named columns of the table's rows that come strictly before it.

    If ``summed``, a row gets their sums. Otherwise it gets the values of the last of them, or
    nulls if there is none. The table has no further columns. It is put together with the rows,
    and both are sorted once.
    """
    if blocks is None:
        return _carried_forward(rows, table, by, order, names, summed=summed)
    rows = blocks.added_to(rows, order)
    table = blocks.added_to(table, order)
    by_block = [*by, _BLOCK]
    in_blocks = table.drop_nulls(_BLOCK)
    if summed:
        block_ends = tally(in_blocks, by_block, as_columns(names))
    else:
        block_ends = in_blocks.filter(nw.col(order) == nw.col(order).max().over(*by_block))
    block_ends = block_ends.select(*by_block, *names)
    openings = as_of(blocks.as_rows(), block_ends, by, _BLOCK, names, blocks=None, summed=summed)
    opened = nw.concat([table, openings], how="diagonal")
    return _carried_forward(rows, opened, by_block, order, names, summed=summed).drop(_BLOCK)


def _carried_forward(
    rows: Lazy, table: Lazy, by: Sequence[str], order: str, names: Sequence[str], *, summed: bool
) -> Lazy:
    """Sort the rows among those of the table, and carry the table's values forward to them."""
    if summed:
        carried = nw.col(*names).fill_null(0.0).cum_sum()
    else:
        carried = nw.col(*names).fill_null(strategy="forward")
    # Nulls sort first. So an opening comes before its block, and a row before the table's rows of
    # the same ``order``.
    both = nw.concat([rows, table.with_columns(nw.lit(True).alias(_IN_TABLE))], how="diagonal")
    both = over(both, carried, by, order, _IN_TABLE)
    return both.filter(nw.col(_IN_TABLE).is_null()).drop(_IN_TABLE)


def quantiles(engine: Engine, values: Lazy, shares: Sequence[float]) -> tuple[Floats, Floats]:
    """Return the exact quantiles of the column ``value``, and its two largest distinct numbers.

    The shares must be evenly spaced. Only the few values around each quantile are fetched.
    """
    counts = engine.keep(tally(values, ["value"]))
    if not counts.length:
        return np.empty(0), np.empty(0)
    count = nw.col(SIZE).cast(nw.Float64)
    n_values = engine.fetch_integer(counts.frame, count.sum())
    blocks = Blocks.of(engine, counts, [], "value")
    ranked = running_sums(counts.frame.with_columns(rank=count), [], "value", ["rank"], blocks)

    # A value's copies have the ranks from rank - count + 1 to rank. It is fetched if those, with a
    # margin for the neighbours that are interpolated, contain a multiple of the spacing.
    rank = nw.col("rank")
    spacing = max(n_values - 1, 1) / (len(shares) + 1)
    is_near = ((rank + 1) / spacing).floor() > ((rank - count - 2) / spacing).floor()
    near = engine.fetch(ranked.filter(is_near), ["value", "rank"]).sort_by("value")

    def values_at(positions: Integers) -> Floats:
        rows = floats_in(near, "rank").searchsorted(positions, side="right")
        return floats_in(near, "value")[rows]

    largest = engine.fetch(counts.frame.sort("value", descending=True).head(2), ["value"])
    return quantiles_of(shares, n_values, values_at), np.sort(largest["value"].to_numpy())
