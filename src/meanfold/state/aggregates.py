"""What the engines read of an `Aggregator`'s state, besides the tables themselves."""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys.aggregated import AggregatedKey
from meanfold.levels import Levels, number_combinations
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import History
from meanfold.state.base import State, Table
from meanfold.state.fitted import Fitted


def owners(pairs: Levels) -> tuple[Levels, Integers]:
    """The levels without their last member, and the place of each pair among them."""
    members, codes = pairs.members[:-1], pairs.codes[:-1]
    if len(members) == 1 or not len(pairs):
        return Levels(members, codes if len(members) > 1 else ()), codes[0]
    numbers, combinations = number_combinations(codes, [len(member) for member in members])
    return Levels(members, combinations), numbers


def as_lookups(fitted: Fitted) -> Fitted:
    """Without a timeline, a state in which ``nunique`` too is a value by level of its key."""
    plan = AggregatePlan.of(fitted)
    if plan.past or not any(key.distinct for key in plan.keys):
        return fitted
    keys, tables = list(plan.keys), dict(fitted.tables)
    for index, key in enumerate(plan.keys):
        if key.distinct:
            levels, places = owners(tables[key.path].levels)
            count = np.bincount(places, tables[key.path].evidence.weight > 0, len(levels))
            count = count.astype(float)
            tables[key.path] = Table(levels, Evidence(count, count[None], count[None]))
            keys[index] = replace(key, members=key.group.members, distinct=False, alias=key.name)
    return replace(fitted, plan=replace(plan, keys=tuple(keys)), tables=tables)


def history_of(state: State, key: AggregatedKey) -> History:
    """Return a key's history. Without a timeline, all rows are at the time 0."""
    return state.tables[key.path].as_history()


def sums_of(state: State, key: AggregatedKey) -> History:
    """Return a key's history with only the sums that its statistics read."""
    table = state.tables[key.path]
    if AggregatePlan.of(state).reads_squares(key):
        return table.history_of_sums("squares")
    return table.history_of_sums("total" if key.of else "weight")
