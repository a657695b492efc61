"""The fitted state: plain levels and evidence, apart from the estimator that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.errors import DataError
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key, Path
from meanfold.levels import Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History
from meanfold.schemes.past import Past, Timeline
from meanfold.schemes.times import shown_time, ticks
from meanfold.smoothing.blend import Shrinkage
from meanfold.smoothing.estimates import LevelTable
from meanfold.state.pairs import with_pairs


@dataclass(frozen=True)
class Table:
    """What the training rows say about each level of a key."""

    levels: Levels
    evidence: Evidence
    """Over all rows. A level may have none, if its rows have no weight or no label."""
    history: History | None = None
    """Where the state has a timeline, the same evidence by moment."""
    pool: Evidence | None = None
    """Where small levels were taken out, their evidence as one set. Unseen levels get it."""

    @property
    def with_pool(self) -> Evidence:
        return Evidence.joined([self.evidence, self.pool]) if self.pool else self.evidence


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
    trimmed: float | None = None
    """The time before which the history was folded, so that no window may start earlier."""
    origins: tuple[str, ...] = ()
    """Checksums of the fits from which it was changed in place. See `meanfold.refresh.origins`."""
    holds_earlier_rows: bool = False
    """Whether an `Aggregator` takes every new row up to the end of its history for one that it
    holds. Only one that was saved in format 2 does, to keep its numbers."""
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

    def window_start(self, now: float) -> float:
        """Where the longest of the windows that end at a time begins. One of all time has none."""
        assert self.timeline
        return now - max((ticks(w) for w in self.timeline.past.windows if w is not None), default=0)

    def require_untrimmed_for(self, time: float) -> None:
        """Refuse a row of this time if its windows would start in the folded history."""
        if self.timeline and self.trimmed is not None:
            self.require_untrimmed(self.window_start(time - ticks(self.timeline.past.delay)))

    def require_untrimmed(self, start: float) -> None:
        if self.timeline and self.trimmed is not None and start < self.trimmed:
            raise DataError(
                "These rows need the history from {start} on, but it was trimmed before {limit}.",
                "Leave out the early rows, or use a copy from before the trim.",
                column=self.timeline.past.time_column,
                start=shown_time(start, self.timeline.family),
                limit=shown_time(self.trimmed, self.timeline.family),
            )

    def with_stale_of(self, other: Past) -> "Fitted":
        """The same history under another rule for the rows after its end."""
        assert self.timeline
        past = replace(self.timeline.past, stale=other.stale)
        plan = replace(self.plan, options=replace(self.plan.options, scheme=past))
        timeline = Timeline(past, self.timeline.history, self.timeline.family)
        return replace(self, plan=plan, timeline=timeline)


def levels_with_weight(plan: Plan, tables: Mapping[Path, Table], key: Key) -> LevelTable:
    table, above = tables[key.path], plan.above(key)
    parents = None
    if above is not None:
        parent = tables[above.path]
        parents = parent.evidence.take(parent.levels.above(table.levels))
    return with_pairs(LevelTable.of(table.with_pool, parents), plan, table.evidence, table.history)
