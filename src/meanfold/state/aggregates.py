"""What the engines read of an `Aggregator`'s state, besides the tables themselves."""

from dataclasses import replace
from typing import cast

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.evidence.sums import Evidence
from meanfold.keys.aggregated import AggregatedKey
from meanfold.levels import Levels, number_combinations
from meanfold.plan.aggregates import AggregatePlan
from meanfold.schemes.history import History, stamp
from meanfold.state.fitted import Fitted, Table


def plan_of(fitted: Fitted) -> AggregatePlan:
    return cast(AggregatePlan, fitted.plan)


def owners(pairs: Levels) -> tuple[Levels, Integers]:
    """The levels without their last member, and the place of each pair among them."""
    members, codes = pairs.members[:-1], pairs.codes[:-1]
    if len(members) == 1 or not len(pairs):
        return Levels(members, codes if len(members) > 1 else ()), codes[0]
    numbers, combinations = number_combinations(codes, [len(member) for member in members])
    return Levels(members, combinations), numbers


def as_lookups(fitted: Fitted) -> Fitted:
    """Without a timeline, a state in which ``nunique`` too is a value by level of its key."""
    plan = plan_of(fitted)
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


def history_of(fitted: Fitted, key: AggregatedKey) -> History:
    """A key's history. Without a timeline, all rows are at the time 0."""
    table = fitted.tables[key.path]
    at_once = stamp(np.arange(len(table.levels)), np.zeros(1, np.intp))
    return table.history or History(at_once, table.evidence, np.zeros(1, np.int64))


def sums_of(fitted: Fitted, key: AggregatedKey) -> History:
    """The same with only the sums that the key's statistics read, without an axis of targets."""
    if (path := (*key.path, "sums")) not in fitted.cache:
        history = history_of(fitted, key)
        sums = replace(history.evidence.column(0), summaries={})
        if not plan_of(fitted).reads_squares(key):
            sums = Evidence(sums.weight, sums.total if key.of else history.evidence.total[:0])
        fitted.cache[path] = History(history.stamps, sums, history.times)
    return cast(History, fitted.cache[path])
