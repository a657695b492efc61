"""``min_count``: what stands in for the levels that have too few rows.

The state keeps every level, so that a refresh can make a small one large. Whatever applies it reads
`served`, where a small level is simply unseen, and so no export can list it.
"""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Integers, Mask
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.state.fitted import Fitted, Table


def large_levels(plan: Plan, key: Key, totals: Totals, table: Table) -> tuple[Mask, bool]:
    """Which levels have enough rows, and whether the others form a pool.

    They do not where an unseen level has a meaning of its own (an item, a child in a
    hierarchy, or a number for ``unseen``), nor where even the pool would be small. Then they have
    no evidence.
    """
    sizes, least = totals.sizes(table.evidence), plan.options.min_count
    is_large = (sizes >= least) & ~of_small_values(plan, key, table)
    may_pool = key.pools_small_levels and plan.options.unseen is None
    return is_large, bool(may_pool and sizes[~is_large].sum() >= least)


def of_small_values(plan: Plan, key: Key, table: Table) -> Mask:
    """The levels in which a member has gathered its small values. They are small at any size."""
    found = np.zeros(len(table.levels), bool)
    if plan.options.min_count > 1:
        for member, values in zip(key.members, table.levels.columns(), strict=True):
            found |= member.is_unlisted(values)
    return found


def served(fitted: Fitted) -> Fitted:
    """The state without its small levels."""
    plan = fitted.plan
    if plan.options.min_count == 1:
        return fitted
    if () not in fitted.cache:
        tables = {
            key.path: served_table(plan, key, fitted.totals, fitted.tables[key.path])
            for key in plan.keys
        }
        plan = replace(plan, options=replace(plan.options, min_count=1))
        fitted.cache[()] = replace(fitted, plan=plan, tables=tables)
    found: Fitted = fitted.cache[()]
    return found


def served_table(plan: Plan, key: Key, totals: Totals, table: Table) -> Table:
    if plan.options.min_count == 1:
        return table
    kept, pools = large_levels(plan, key, totals, table)
    kept = kept | key.is_blank(table.levels)
    large, small = np.flatnonzero(kept), table.evidence.take(np.flatnonzero(~kept))
    pool = (
        pooled(plan, _unanchored(small), np.zeros_like(small.weight, np.intp), 1) if pools else None
    )
    return Table(table.levels.take(large), table.evidence.take(large), pool=pool)


def pooled(plan: Plan, sets: Evidence, into: Integers, size: int) -> Evidence:
    """`Evidence.pooled`, with the summaries joined as their statistics say.

    One that does not add is only joined over small levels, which all hold that of their pool.
    """
    combine = {s.name: s.combine() for s in plan.summarised(*plan.keys) if s.combines == "adds"}
    summaries = {}
    for name, values in sets.summaries.items():
        joined = np.full((len(values), size), np.nan)
        for column, own in zip(joined, np.where(sets.weight > 0, values, np.nan), strict=True):
            combine.get(name, np.fmax).at(column, into, own)
        summaries[name] = np.where(np.isnan(joined), 0.0, joined)
    return replace(replace(sets, summaries={}).pooled(into, size), summaries=summaries)


def _unanchored(levels: Evidence) -> Evidence:
    """Squares that are measured from a point of each level's own do not add."""
    if levels.anchored is None:
        return levels
    moved = ARRAYS.ratio(levels.total**2 - levels.anchored**2, levels.weight)
    return replace(levels, squares=levels.squares + moved, anchored=levels.total)
