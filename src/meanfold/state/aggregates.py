"""The views of an `Aggregator`'s tables that the engines read.

Without `Past`, `as_lookups` turns every statistic into a look-up. With it, the engines read
windows from `history_of` and `sums_in`.
"""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys import AggregatedKey
from meanfold.levels import Levels, number_combinations
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import History
from meanfold.state.base import State, Table
from meanfold.state.fitted import Fitted


def owners(pairs: Levels) -> tuple[Levels, Integers]:
    """Return the levels of the key that owns some ``pairs``, and the level of each pair.

    The table of ``nunique`` has a row for each pair of a level and a value, and the value is its
    last member.
    """
    members, codes = pairs.members[:-1], pairs.codes[:-1]
    if len(members) == 1:
        return Levels(members, ()), codes[0]
    if not len(pairs):
        return Levels(members, codes), codes[0]
    level_of_pair, combinations = number_combinations(codes, [len(member) for member in members])
    return Levels(members, combinations), level_of_pair


def as_lookups(fitted: Fitted) -> Fitted:
    """Return a state in which ``nunique`` is a plain value for each level, as the others are.

    With `Past` it depends on a row's time, so the state is returned as it is.
    """
    return fitted if fitted.plan.past else with_distinct_counts(fitted)


def with_distinct_counts(fitted: Fitted) -> Fitted:
    """Return a state whose keys of ``nunique`` have the user's levels, in place of pairs."""
    plan = AggregatePlan.of(fitted)
    if not any(key.distinct for key in plan.keys):
        return fitted
    keys = list(plan.keys)
    tables = dict(fitted.tables)
    for index, key in enumerate(plan.keys):
        if key.distinct:
            tables[key.path] = _distinct_counts(tables[key.path])
            keys[index] = replace(key, members=key.group.members, distinct=False, alias=key.name)
    return replace(fitted, plan=replace(plan, keys=tuple(keys)), tables=tables)


def _distinct_counts(pairs: Table) -> Table:
    """Return a table in which each level weighs as much as it has distinct values."""
    levels, level_of_pair = owners(pairs.levels)
    count = np.bincount(level_of_pair, pairs.evidence.weight > 0, len(levels)).astype(float)
    return Table(levels, Evidence(count, count[None], count[None]))


def history_of(state: State, key: AggregatedKey) -> History:
    """Return a key's history. Without `Past`, all rows are at the time 0."""
    return state.tables[key.path].as_history()


def sums_in(table: Table, plan: AggregatePlan, key: AggregatedKey) -> History:
    """Return the history in a key's table with only the sums that its statistics read."""
    if plan.reads_squares(key):
        return table.history_of_sums("squares")
    return table.history_of_sums("total" if key.of else "weight")
