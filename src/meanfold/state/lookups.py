"""The fitted state as every export needs it: tables from levels to numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure
from meanfold.state.fitted import Fitted

HAS_EVIDENCE = "has evidence"
"""A column of a `Joint` part: 1 for a level with evidence, else 0."""


@dataclass(frozen=True)
class Lookup:
    """The numbers of one key, or of one part of a `Joint` key."""

    key: Key
    levels: Levels
    values: Mapping[Measure | str, Floats]
    """Each by level and, last, for an unseen one."""


def require_no_history(fitted: Fitted, road: str) -> None:
    if fitted.plan.past:
        raise ValueError(
            f"cv={fitted.plan.past!r} cannot be exported to {road}: a row's value depends on its "
            "time as well as its level. Use transform, which also runs inside DuckDB and Spark, "
            "or transform_one."
        )


def lookups_of(fitted: Fitted, key: Key) -> list[Lookup]:
    """One for each part of a `Joint` key; for any other key, one."""
    if not key.joint:
        values: dict[Measure | str, Floats] = dict(fitted.values(key).items())
        return [Lookup(key, fitted.tables[key.name].levels, values)]
    lookups = []
    for part, own in zip(key.parts, fitted.joints[key.name], strict=True):
        values = {m: np.append(own.effects[m.column], 0.0) for m in fitted.plan.measures[key.name]}
        if fitted.plan.options.unseen is not None:
            values[HAS_EVIDENCE] = np.append(own.weight > 0, 0.0)
        lookups.append(Lookup(part, own.levels, values))
    return lookups
