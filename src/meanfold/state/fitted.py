"""The fitted state: plain levels and evidence, apart from the estimator that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure, Plan
from meanfold.schemes.history import History, stamp
from meanfold.schemes.past import Horizon, Stale, Timeline
from meanfold.schemes.scheme import VisibleCells, VisibleEvidence
from meanfold.smoothing.blend import Shrinkage, Smoothing
from meanfold.smoothing.pooling import LevelTable
from meanfold.state.evaluation import evaluate_cells


@dataclass(frozen=True)
class Table:
    """What the training rows say about each level of a key."""

    levels: Levels
    evidence: Evidence
    """Over all rows. A level may have none, if its rows have no weight or no label."""
    parents: Integers | None = None
    """In a hierarchy, the level above each."""
    history: History | None = None
    """Under `Past`, the same evidence by moment."""

    def with_weight(self, parent: "Table | None") -> LevelTable:
        if parent is None or self.parents is None:
            return LevelTable.of(self.evidence)
        return LevelTable.of(self.evidence, parent.evidence.take(self.parents))


@dataclass(frozen=True)
class Effects:
    """One part of a `Joint` key."""

    levels: Levels
    weight: Floats
    effects: Floats
    """By target column and level. A score is the training mean plus the effects of its parts."""
    smoothings: tuple[Smoothing, ...]
    """By target."""


@dataclass(frozen=True)
class Fitted:
    """All that ``transform``, saving and export need."""

    plan: Plan
    totals: Totals
    tables: Mapping[str, Table]
    """By key, except `Joint` keys. After a fit on an engine, a table is fetched when asked for."""
    shrinkages: Mapping[str, tuple[Shrinkage, ...]]
    """By key of ``tables``, then by target column."""
    joints: Mapping[str, tuple[Effects, ...]] = field(default_factory=dict)
    timeline: Timeline | None = None
    """Under `Past`."""
    library: str = "pyarrow"
    """Whose frames ``table`` returns."""
    named: bool = True
    """Whether the columns had labels. If not, they are matched by position."""
    settled: bool = False
    """Whether a model may rest on the outputs, so that a refresh keeps the shrinkages."""
    _encoded: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def overall(self) -> Evidence:
        return self.totals.evidence

    @property
    def repeats(self) -> bool:
        return self.totals.repeats

    @property
    def means(self) -> Floats:
        """The training mean of each target column."""
        return np.asarray(self.totals.means + self.plan.targets.offsets)

    def with_stale(self, stale: Stale) -> "Fitted":
        """The same history under another rule for the rows after its end."""
        assert self.plan.past
        options = replace(self.plan.options, scheme=replace(self.plan.past, stale=stale))
        return replace(self, plan=replace(self.plan, options=options))

    def values(self, key: Key) -> Mapping[Measure, Floats]:
        """The encoding of each level and, last, of an unseen one. Under `Past`, at history's end.

        In a hierarchy, an unseen level takes its parent's value instead wherever `inherits`.
        """
        return self._encode(key)[1]

    def inherits(self, key: Key, measure: Measure) -> bool:
        """Whether an unseen level of the key has the value of its parent."""
        blended = not measure.statistic.is_total
        return key.parent is not None and blended and self.plan.options.unseen is None

    def _encode(self, key: Key) -> tuple[dict[Measure, Floats], dict[Measure, Floats]]:
        if key.name not in self._encoded:
            plan, table = self.plan, self.tables[key.name]
            parents = {}
            if key.parent is not None and table.parents is not None:
                rows = np.append(table.parents, -1)
                parents = {
                    m: each[rows] for m, each in self._encode(plan.key[key.parent])[0].items()
                }
            estimates: dict[Measure, Floats] = {}
            values: dict[Measure, Floats] = {}
            for window, visible in enumerate(self._visible(table)):
                found = evaluate_cells(
                    plan,
                    self.shrinkages[key.name],
                    visible,
                    [each for each in plan.measures[key.name] if each.window == window],
                    parents,
                    keep_estimates=plan.has_child(key),
                )
                estimates, values = estimates | found[0], values | found[1]
            self._encoded[key.name] = estimates, values
        return self._encoded[key.name]  # type: ignore[no-any-return]

    def _visible(self, table: Table) -> list[VisibleCells]:
        size = len(table.levels) + 1
        if self.plan.past and self.timeline and table.history:
            stamps = stamp(np.arange(size), np.zeros(1, np.intp))
            return Horizon(self.plan.past, self.timeline, None).windows(table.history, stamps, None)
        padded = table.evidence.map(lambda part: np.insert(part, size - 1, 0, axis=-1))
        return [
            VisibleCells(
                (size,), None, lambda block: VisibleEvidence(padded.block(block), self.overall)
            )
        ]
