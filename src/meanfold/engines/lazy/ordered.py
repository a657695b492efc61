"""Passes in sorted order: bins, running sums and as-of look-ups.

A window gives each of its partitions to one task. On a cluster, a level too long for that is cut
into blocks, and each block opens with a row that stands for all before it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, quantiles_of
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import columns, tally

_FEW_EDGES = 32
_MOST_BLOCKS = 4096
_SAMPLED = 100
"""Rows of the sample for each block."""
_BLOCK = "block"


def with_bin(
    engine: Engine, frame: Lazy, name: str, value: nw.Expr, edges: Sequence[float]
) -> Lazy:
    """Add the number of edges below each value; null for a missing one."""
    frame, number = frame.with_columns(number=value.cast(nw.Float64)), nw.col("number")
    if len(edges) <= _FEW_EDGES:
        passed = [(number > edge).cast(nw.Int64) for edge in edges or [math.inf]]
        return frame.with_columns(sum(passed[1:], passed[0]).alias(name)).drop("number")
    # A binary search, in which the column holds the position of the edge to compare with.
    depth = len(edges).bit_length()
    padded = [*edges, *[math.inf] * (2**depth - 1 - len(edges))]
    frame = frame.with_columns(nw.lit(2 ** (depth - 1) - 1, nw.Int64).alias(name))
    for step in (2**power for power in reversed(range(depth))):
        frame = engine.with_native(frame, {"edge": engine.pick(padded, name)})
        move = (number > nw.col("edge")).cast(nw.Int64) * step - step // 2
        frame = frame.with_columns(nw.col(name) + move).drop("edge")
    return frame.drop("number")


@dataclass(frozen=True)
class Blocks:
    """The long levels, and the edges at which their order is cut."""

    engine: Engine
    on: Sequence[str]
    long: SizedFrame
    edges: Sequence[float]

    @classmethod
    def of(cls, engine: Engine, rows: SizedFrame, on: Sequence[str], order: str) -> "Blocks | None":
        """From a sample of the rows to sort; None if each level can be left to one task."""
        most = max(engine.task_rows, (rows.length or 0) / _MOST_BLOCKS)
        if (rows.length or 0) <= most:
            return None
        step = math.ceil(most / _SAMPLED)
        drawn = engine.with_native(rows.frame.select(*on, order), {"draw": engine.row_number()})
        drawn = engine.with_native(drawn, {"draw": engine.hash("draw")})
        long = engine.keep(drawn.filter(nw.col("draw") % step == 0))
        sample = long.frame
        if on:
            sizes = tally(sample, on, {}).with_columns(nw.col(SIZE) * step)
            long = engine.keep(sizes.filter(nw.col(SIZE) > most))
            sample = engine.look_up(sample, long, on, {SIZE: "long"}).drop_nulls("long")
        if not long.length:
            return None
        n_blocks = math.ceil(engine.fetch_integer(sample, nw.len()) * step / most)
        return cls(engine, on, long, engine.block_edges(sample, order, max(n_blocks, 2)))

    @property
    def are_even(self) -> bool:
        """Not if one value fills a block or more."""
        return len(set(self.edges)) == len(self.edges)

    def added_to(self, frame: Lazy, order: str) -> Lazy:
        """Add each row's block; null in a short level."""
        frame = with_bin(self.engine, frame, _BLOCK, nw.col(order), self.edges)
        if not self.on:
            return frame
        frame = self.engine.look_up(frame, self.long, self.on, {SIZE: "long"})
        return frame.with_columns(nw.when(nw.col("long") > 0).then(_BLOCK)).drop("long")

    def each(self) -> Lazy:
        """A row for every block of every long level."""
        numbers = self.engine.upload(pa.table({_BLOCK: np.arange(len(self.edges) + 1)})).frame
        return self.long.frame.select(*self.on).join(numbers, how="cross") if self.on else numbers


def running_sums(
    table: Lazy, by: Sequence[str], order: str, names: Sequence[str], blocks: Blocks | None
) -> Lazy:
    """Replace columns by their sums so far. No two rows have the same ``by`` and ``order``."""
    if not blocks:
        return over(table, nw.col(*names).cum_sum(), by, order)
    table = blocks.added_to(table, order)
    ends = tally(table.drop_nulls(_BLOCK), [*by, _BLOCK], columns(names))
    ends = running_sums(ends, by, _BLOCK, names, None)
    both = nw.concat([table, over(ends, nw.col(*names).shift(1), by, _BLOCK)], how="diagonal")
    return running_sums(both, [*by, _BLOCK], order, names, None).drop_nulls(order).drop(_BLOCK)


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
    """Give each row the sums of the table's rows strictly before it, in one sort of both.

    Unless ``summed``, it gets the columns of the last of those, or nulls.
    """
    table, helpers = table.select(*by, order, *names), ["known"]
    if blocks:
        rows, table = blocks.added_to(rows, order), blocks.added_to(table, order)
        long, within = table.drop_nulls(_BLOCK), [*by, _BLOCK]
        is_last = nw.col(order) == nw.col(order).max().over(*within)
        ends = tally(long, within, columns(names)) if summed else long.filter(is_last)
        openings = as_of(blocks.each(), ends, by, _BLOCK, names, None, summed=summed)
        table, by = nw.concat([table, openings], how="diagonal"), within
        helpers.append(_BLOCK)
    # Nulls sort first: an opening before its block, and a row before the table's of the same order.
    both = nw.concat([rows, table.with_columns(known=nw.lit(True))], how="diagonal")
    values = nw.col(*names)
    values = values.fill_null(0.0).cum_sum() if summed else values.fill_null(strategy="forward")
    return over(both, values, by, order, "known").filter(nw.col("known").is_null()).drop(helpers)


def over(frame: Lazy, columns: nw.Expr, by: Sequence[str], *order: str) -> Lazy:
    """Replace columns by a window function of them."""
    if by:
        return frame.with_columns(columns.over(*by, order_by=order))
    # Spark would warn of one partition, though such a frame has no more rows than a block. It
    # sees through a plain constant.
    whole = frame.with_columns(whole=nw.col(order[0]).cast(nw.Float64) < -math.inf)
    return over(whole, columns, ["whole"], *order).drop("whole")


def quantiles(engine: Engine, values: Lazy, shares: Sequence[float]) -> tuple[Floats, Floats]:
    """The exact quantiles of the column ``value``, and its two largest distinct numbers.

    Only the few values around each quantile are fetched. The shares are evenly spaced.
    """
    value, rank, count = nw.col("value"), nw.col("rank"), nw.col("count")
    counts = engine.keep(tally(values, ["value"], {"count": nw.lit(1.0)}))
    if not counts.length:
        return np.empty(0), np.empty(0)
    n_values = engine.fetch_integer(counts.frame, count.sum())
    blocks = Blocks.of(engine, counts, [], "value")
    ranked = running_sums(counts.frame.with_columns(rank=count), [], "value", ["rank"], blocks)
    step = max(n_values - 1, 1) / (len(shares) + 1)
    near = ((rank + 1) / step).floor() > ((rank - count - 2) / step).floor()
    around = engine.fetch(ranked.filter(near).select(value, rank)).sort_by("value")
    known, ranks = (to_floats(column.combine_chunks()) for column in around.columns)
    top = engine.fetch(counts.frame.sort("value", descending=True).head(2), ["value"])[0]
    found = quantiles_of(shares, n_values, lambda at: known[ranks.searchsorted(at, side="right")])
    return found, np.sort(top.to_numpy())
