"""Passes in sorted order: bins, running sums and as-of look-ups.

A window gives each of its partitions to one task. Where ``edges`` are given, the order is therefore
cut into blocks there: each block is a partition, and a second, short pass carries between them.
"""

import math
from collections.abc import Sequence

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.data.arithmetic import Floats, quantiles_of
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, Relation
from meanfold.engines.lazy.evidence_columns import pooled, prefixed, tally

_FEW_EDGES = 32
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
        frame = engine.add(frame, {"edge": engine.pick(padded, name)})
        move = (number > nw.col("edge")).cast(nw.Int64) * step - step // 2
        frame = frame.with_columns(nw.col(name) + move).drop("edge")
    return frame.drop("number")


def running_sums(
    engine: Engine,
    table: Lazy,
    by: Sequence[str],
    order: str,
    names: Sequence[str],
    edges: Sequence[float],
) -> Lazy:
    """Replace columns by their sums so far. No two rows have the same ``by`` and ``order``."""
    if not edges:
        return over(table, nw.col(*names).cum_sum(), by, order)
    table = with_bin(engine, table, _BLOCK, nw.col(order), edges)
    blocks = pooled(table, [*by, _BLOCK], names)
    blocks = over(blocks, nw.col(*names).shift(1), by, _BLOCK)
    blocks = blocks.with_columns(nw.col(*names).fill_null(0.0))
    before = running_sums(engine, blocks, by, _BLOCK, names, [])
    within = running_sums(engine, table, [*by, _BLOCK], order, names, [])
    carried = prefixed("carried", names)
    joined = engine.look_up(within, Relation(before), [*by, _BLOCK], carried)
    sums = joined.with_columns(nw.col(name) + nw.col(carried[name]) for name in names)
    return sums.drop(_BLOCK, *carried.values())


def as_of(
    engine: Engine,
    questions: Lazy,
    table: Lazy,
    by: Sequence[str],
    order: str,
    names: Sequence[str],
    edges: Sequence[float],
) -> Lazy:
    """Give each question the columns of the table's last row strictly before it, or nulls.

    The questions have the columns ``by``, ``order`` and `SIZE`.
    """
    table = table.select(*by, order, *names)
    if edges:
        table = with_bin(engine, table, _BLOCK, nw.col(order), edges)
        questions = with_bin(engine, questions, _BLOCK, nw.col(order), edges)
        last = table.filter(nw.col(order) == nw.col(order).max().over(*by, _BLOCK))
        blocks = pooled(questions, [*by, _BLOCK], [])
        openings = as_of(engine, blocks, last, by, _BLOCK, [order, *names], [])
        openings = openings.drop_nulls(order).select(table.collect_schema().names())
        table, by = nw.concat([table, openings]), [*by, _BLOCK]
    # Only questions have a size, and they come first among rows of the same order.
    both = nw.concat([questions, table], how="diagonal").with_columns(known=nw.col(SIZE).is_null())
    filled = over(both, nw.col(*names).fill_null(strategy="forward"), by, order, "known")
    return filled.filter(~nw.col("known")).drop("known")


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
    n_values = engine.number(counts.frame, count.sum())
    edges = engine.block_edges(counts, "value")
    ranked = running_sums(
        engine, counts.frame.with_columns(rank=count), [], "value", ["rank"], edges
    )
    step = max(n_values - 1, 1) / (len(shares) + 1)
    near = ((rank + 1) / step).floor() > ((rank - count - 2) / step).floor()
    around = engine.fetch(ranked.filter(near).select(value, rank)).sort_by("value")
    known, ranks = (to_floats(column.combine_chunks()) for column in around.columns)
    top = engine.fetch(counts.frame.sort("value", descending=True).head(2), ["value"])[0]
    found = quantiles_of(shares, n_values, lambda at: known[ranks.searchsorted(at, side="right")])
    return found, np.sort(top.to_numpy())
