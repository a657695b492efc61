"""What ``min_count`` means: which levels are small, and what stands in for them.

A `Fitted` keeps every level, so that a refresh can make a small one large. In its `Served` form a
small level is simply unseen, so no table or export can list it. The small levels of a key usually
form a pool, whose evidence every unseen level gets.

The rest of the package asks this module. `shown_tables` makes the served tables. The memory engine
trains with `as_served` and `evidence_of_every_level`, and a lazy one with
`meanfold.engines.lazy.train`.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Coded, Key, Path
from meanfold.plan.outputs import Plan
from meanfold.schemes.scheme import Entries
from meanfold.schemes.tallies import LevelTally
from meanfold.state.base import Table
from meanfold.targets.labels import Labels


def hides_levels(plan: Plan) -> bool:
    """Say whether any level can be too small to be shown."""
    return plan.options.min_count > 1


def fewest_rows_shown(plan: Plan) -> int:
    """Return the limit for a member that lists values or cuts bins by itself, as `OptimalBins`."""
    return plan.options.min_count


def is_small(plan: Plan, key: Key, totals: Totals, table: Table) -> Mask:
    """Say which levels of a table have too few rows, or stand for values that have."""
    has_too_few_rows = totals.sizes(table.evidence) < plan.options.min_count
    return has_too_few_rows | holds_small_values(plan, key, table)


def holds_small_values(plan: Plan, key: Key, table: Table) -> Mask:
    """Say in which levels a member has gathered its small values. They are small at any size."""
    holds = np.zeros(len(table.levels), bool)
    if hides_levels(plan):
        for member, values in zip(key.members, table.levels.columns(), strict=True):
            holds |= member.gathers_small_values(values)
    return holds


def is_unseen_without_a_row(plan: Plan, sizes: Floats) -> Mask:
    """Say which levels of these sizes would be absent or hidden if they had one row fewer."""
    return sizes <= plan.options.min_count


def _forms_pool(plan: Plan, key: Key, totals: Totals, table: Table, small: Mask) -> bool:
    """Say whether the ``small`` levels form a pool. If they do not, they have no evidence.

    There is no pool where an unseen level has a meaning of its own (an item, a child in a
    hierarchy, or a number for ``unseen``), nor where even the pool would be small.
    """
    if not key.pools_small_levels or plan.options.unseen is not None:
        return False
    return bool(totals.sizes(table.evidence)[small].sum() >= plan.options.min_count)


def shown_tables(plan: Plan, totals: Totals, tables: Mapping[Path, Table]) -> Mapping[Path, Table]:
    """Return the tables without their small levels."""
    if not hides_levels(plan):
        return tables  # They may be in an engine, and must not be fetched.
    return {key.path: shown_table(plan, key, totals, tables[key.path]) for key in plan.keys}


def shown_table(plan: Plan, key: Key, totals: Totals, table: Table) -> Table:
    """Return the table of one key without its small levels, and with their pool."""
    if not hides_levels(plan):
        return table
    small = is_small(plan, key, totals, table)
    is_hidden = small & ~key.is_blank(table.levels)
    pool = None
    if _forms_pool(plan, key, totals, table, small):
        pool = _as_one_set(plan, table.evidence.take(np.flatnonzero(is_hidden)))
    shown = np.flatnonzero(~is_hidden)
    return Table(table.levels.take(shown), table.evidence.take(shown), pool=pool)


def _as_one_set(plan: Plan, levels: Evidence) -> Evidence:
    if levels.anchored is not None:
        # Squares that are measured from a different anchor in each level do not add.
        shift = ARRAYS.ratio(levels.total**2 - levels.anchored**2, levels.weight)
        levels = replace(levels, squares=levels.squares + shift, anchored=levels.total)
    return levels.united(np.zeros_like(levels.weight, np.intp), 1, plan.summary_joins)


def as_served(
    plan: Plan, key: Key, totals: Totals, coded: Coded, labels: Labels
) -> tuple[Integers, Labels]:
    """Return codes and labels under which training rows meet small levels as new rows will.

    Where there is a pool, all its entries get the code of the first small level. Where there is
    none, the entries of small levels lose their labels.
    """
    codes, n_levels = coded.codes, len(coded.levels)
    evidence = replace(labels.tally(codes, n_levels), rows=labels.count_rows(codes, n_levels))
    table = Table(coded.levels, evidence)
    small = is_small(plan, key, totals, table)
    if _forms_pool(plan, key, totals, table, small):
        return np.where(small[codes], small.argmax(), codes), labels
    return codes, labels.only(~small[codes])


def evidence_of_every_level(entries: Entries, served: Entries, as_pooled: Evidence) -> Evidence:
    """Return the evidence that a `Fitted` keeps, in which the small levels are apart.

    ``entries`` have their true levels and ``served`` those of `as_served`, whose evidence is
    ``as_pooled``. Quantiles cannot be pooled later, so each small level keeps those of its pool.
    """
    evidence = LevelTally(entries).tally()
    stand_in = np.arange(entries.n_levels)
    stand_in[entries.codes] = served.codes
    summaries = dict(evidence.summaries)
    for statistic in entries.summarised:
        if statistic.combines == "refits":
            summaries[statistic.name] = as_pooled.summaries[statistic.name][:, stand_in]
    return replace(evidence, summaries=summaries)
