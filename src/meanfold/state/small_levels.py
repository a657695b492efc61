"""``min_count``: what stands in for the levels that have too few rows.

The state keeps every level, so that a refresh can make a small one large. Whatever applies it reads
`served`, where a small level is simply unseen, and so no export can list it.
"""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Mask
from meanfold.data.values import to_mask
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.state.fitted import Fitted, Table


def large_levels(plan: Plan, key: Key, totals: Totals, evidence: Evidence) -> tuple[Mask, bool]:
    """Which levels have enough rows, and whether the others form a pool.

    They do not where an unseen level has a meaning of its own (an item, or a child in a
    hierarchy), nor where even the pool would be small. Then they have no evidence.
    """
    sizes, least = totals.sizes(evidence), plan.options.min_count
    is_large = sizes >= least
    pools = key.has_one_level_a_row and key.parent is None and sizes[~is_large].sum() >= least
    return is_large, bool(pools)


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
    kept, pools = large_levels(plan, key, totals, table.evidence)
    if not key.has_one_level_a_row:  # the blank stands for no item
        kept = kept | to_mask(table.levels.columns()[0].is_null())
    large, small = np.flatnonzero(kept), table.evidence.take(np.flatnonzero(~kept))
    pool = _unanchored(small).pooled(np.zeros(len(small.weight), np.intp), 1) if pools else None
    return Table(table.levels.take(large), table.evidence.take(large), pool=pool)


def _unanchored(levels: Evidence) -> Evidence:
    """Squares that are measured from a point of each level's own do not add."""
    if levels.anchored is None:
        return levels
    moved = ARRAYS.ratio(levels.total**2 - levels.anchored**2, levels.weight)
    return replace(levels, squares=levels.squares + moved, anchored=levels.total)
