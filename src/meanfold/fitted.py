"""The fitted state: plain levels and evidence, apart from the estimator that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from meanfold.arithmetic import Floats, Integers
from meanfold.evaluation import evaluate
from meanfold.evidence import Evidence
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.plan import Measure, Plan
from meanfold.reml import estimate_alpha, observation_weight, pool_levels
from meanfold.schemes.history import History, stamp
from meanfold.schemes.past import Horizon, Timeline
from meanfold.schemes.scheme import Seen, Sight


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


@dataclass(frozen=True)
class Effects:
    """One part of a `Joint` key."""

    levels: Levels
    weight: Floats
    effects: Floats
    """By target column and level. A score is the training mean plus the effects of its parts."""
    alphas: tuple[float, ...]
    """By target; empty unless they were estimated."""


@dataclass(frozen=True)
class Fitted:
    """All that ``transform``, saving and export need."""

    plan: Plan
    overall: Evidence
    """Of all training rows, as one set."""
    whole_weights: bool
    tables: Mapping[str, Table]
    """By key, except `Joint` keys. After a fit on an engine, a table is fetched when asked for."""
    alphas: Mapping[str, tuple[float, ...]]
    """By key of ``tables``, then by target; empty unless they were estimated."""
    joints: Mapping[str, tuple[Effects, ...]] = field(default_factory=dict)
    timeline: Timeline | None = None
    """Under `Past`."""
    library: str = "pyarrow"
    """Whose frames ``table`` returns."""
    named: bool = True
    """Whether the columns had labels. If not, they are matched by position."""
    _encoded: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def means(self) -> Floats:
        """The training mean of each target column."""
        return np.asarray(
            self.overall.total[:, 0] / self.overall.weight + self.plan.targets.centers
        )

    @property
    def unit(self) -> float:
        """The weight of one observation."""
        return observation_weight(self.overall, self.whole_weights)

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
            has_child = plan.has_child(key)
            estimates, values = {}, {}
            for window, sight in enumerate(self._sights(table)):
                measures = [each for each in plan.measures[key.name] if each.window == window]
                for measure, estimate, value in evaluate(
                    plan,
                    self.alphas[key.name],
                    sight,
                    measures,
                    parents,
                    keep_estimates=has_child,
                    unit=self.unit,
                ):
                    estimates[measure], values[measure] = estimate, value
            self._encoded[key.name] = estimates, values
        return self._encoded[key.name]  # type: ignore[no-any-return]

    def _sights(self, table: Table) -> list[Sight]:
        size = len(table.levels) + 1
        if self.plan.past and self.timeline and table.history:
            stamps = stamp(np.arange(size), np.zeros(1, np.intp))
            return Horizon(self.plan.past, self.timeline, None).sights(table.history, stamps, None)
        padded = table.evidence.map(lambda part: np.insert(part, size - 1, 0, axis=-1))
        return [Sight((size,), None, lambda block: Seen(padded.block(block), self.overall))]


def estimate_alphas(
    plan: Plan, overall: Evidence, whole_weights: bool, table: Table, parent: Table | None
) -> tuple[float, ...]:
    """The alpha of a key for each target, if smoothing is ``"auto"``."""
    if plan.options.smooth != "auto":
        return ()
    above = None if parent is None or table.parents is None else parent.evidence.take(table.parents)
    unit = observation_weight(overall, whole_weights)
    pools = pool_levels(table.evidence, unit, whole_weights, above)
    return tuple(estimate_alpha(pools, span) for span in plan.targets.spans)
