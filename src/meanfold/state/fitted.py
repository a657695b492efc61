"""The fitted state: plain levels and evidence, apart from the estimator that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key, Path
from meanfold.levels import Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History
from meanfold.schemes.past import Past, Timeline
from meanfold.smoothing.blend import Shrinkage
from meanfold.smoothing.pooling import LevelTable


@dataclass(frozen=True)
class Table:
    """What the training rows say about each level of a key."""

    levels: Levels
    evidence: Evidence
    """Over all rows. A level may have none, if its rows have no weight or no label."""
    history: History | None = None
    """Where the state has a timeline, the same evidence by moment."""


@dataclass(frozen=True)
class Fitted:
    """All that ``transform``, saving and export need."""

    plan: Plan
    totals: Totals
    tables: Mapping[Path, Table]
    """For each of `Plan.parts`. After a fit on an engine, a table is fetched when asked for."""
    shrinkages: Mapping[Path, tuple[Shrinkage, ...]]
    """For each of those, by target column."""
    timeline: Timeline | None = None
    library: str = "pyarrow"
    """Whose frames ``table`` returns."""
    named: bool = True
    """Whether the columns had labels. If not, they are matched by position."""
    settled_weight: float | None = None
    """The weight of all rows when a model was trained on the outputs, if one may have been. A
    refresh then keeps the shrinkages."""
    cache: dict[Path, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The look-ups that were computed so far."""

    @property
    def overall(self) -> Evidence:
        return self.totals.evidence

    @property
    def means(self) -> Floats:
        """The training mean of each target column."""
        return np.asarray(self.totals.means + self.plan.targets.offsets)

    def settle(self) -> "Fitted":
        return replace(self, settled_weight=float(self.overall.weight[0]))

    def with_stale_of(self, other: Past) -> "Fitted":
        """The same history under another rule for the rows after its end."""
        assert self.timeline
        past = replace(self.timeline.past, stale=other.stale)
        plan = replace(self.plan, options=replace(self.plan.options, scheme=past))
        timeline = Timeline(past, self.timeline.history, self.timeline.family)
        return replace(self, plan=plan, timeline=timeline)


def levels_with_weight(plan: Plan, tables: Mapping[Path, Table], key: Key) -> LevelTable:
    table, above = tables[key.path], plan.above(key)
    if above is None:
        return LevelTable.of(table.evidence)
    parent = tables[above.path]
    return LevelTable.of(table.evidence, parent.evidence.take(parent.levels.above(table.levels)))
