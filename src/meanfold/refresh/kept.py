"""What ``partial_fit`` leaves as it was fitted: `Joint`, `Tokens` and quantiles.

These are fitted from all rows at once, so they cannot take more. Where a model rests on them, they
keep their values while the other outputs are refreshed. A score keeps its tables, and the mean from
which it starts. A quantile shares its table with sums that go on changing, so its summary becomes
the value that each level is given. `Shrinkage.kept` marks both.
"""

from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.keys import Key, ScoreKey
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure
from meanfold.plan.planning import EncoderPlan
from meanfold.refresh.offsets import rebased
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.state.served import Served, with_fallbacks
from meanfold.statistics import MEAN


def without_scores(fitted: Fitted) -> Fitted:
    """The part of a state to which rows can be added."""
    keys = tuple(key for key in fitted.plan.keys if not isinstance(key, ScoreKey))
    if len(keys) == len(fitted.plan.keys):
        return fitted
    return replace(fitted, plan=replace(fitted.plan, keys=keys))


def with_kept_outputs(refreshed: Fitted, before: Fitted) -> Fitted:
    """Give the scores and quantiles of ``before`` to the ``refreshed`` rest of that state."""
    plan = replace(refreshed.plan, keys=before.plan.keys)
    tables, shrinkages = dict(refreshed.tables), dict(refreshed.shrinkages)
    for key in plan.keys:
        if isinstance(key, ScoreKey):
            for part in key.parts:
                table = before.tables[part.path]
                evidence = rebased(table.evidence, before.plan, plan)
                tables[part.path] = replace(table, evidence=evidence)
                shrinkages[part.path] = _with_start_of_score(before, part)
        elif any(statistic.combines == "refits" for statistic in plan.statistics(key)):
            kept = _with_quantiles(before.served, key, tables[key.path])
            tables[key.path], shrinkages[key.path] = kept
    return replace(refreshed, plan=plan, tables=tables, shrinkages=shrinkages)


def _with_start_of_score(before: Fitted, part: Key) -> tuple[Shrinkage, ...]:
    is_estimated = EncoderPlan.of(before).estimates_smoothing
    shrinkages = []
    for shrinkage, mean in zip(before.shrinkages[part.path], before.means, strict=True):
        start = shrinkage.kept or {MEAN.name: float(mean)}
        shrinkages.append(replace(shrinkage, kept=start, centres=start if is_estimated else {}))
    return tuple(shrinkages)


def _with_quantiles(before: Served, key: Key, table: Table) -> tuple[Table, tuple[Shrinkage, ...]]:
    """A key's refreshed table, and its shrinkages, with the quantiles that it gave ``before``."""
    summaries = {name: values.copy() for name, values in table.evidence.summaries.items()}
    shrinkages = list(before.shrinkages[key.path])
    for measure in before.plan.measures[key.name]:
        if measure.statistic.combines != "refits":
            continue
        name, column = measure.statistic.name, measure.column
        summaries[name][column] = _values_of(before, key, measure, table.levels)
        of_unseen = float(before.lookup(key).values[measure][-1])
        kept = {**shrinkages[column].kept, name: of_unseen}
        shrinkages[column] = replace(shrinkages[column], kept=kept)
    return replace(table, evidence=replace(table.evidence, summaries=summaries)), tuple(shrinkages)


def _values_of(served: Served, key: Key, measure: Measure, levels: Levels) -> Floats:
    """What a state gives the rows of each of some levels, which it may never have seen."""
    *lower, top = with_fallbacks(served, key, measure)
    values = np.full(len(levels), served.lookup(top).values[measure][-1])
    for part in (top, *reversed(lower)):
        lookup = served.lookup(part)
        # A parent has only the first of the key's members.
        members = zip(lookup.levels.members, levels.columns(), part.columns, strict=False)
        codes = lookup.levels.find([known.find(own, name) for known, own, name in members])
        values = np.where(codes < len(lookup.levels), lookup.values[measure].take(codes), values)
    return values
