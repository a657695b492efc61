"""The whole result of a fit, as plain data apart from the estimator that made it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.past import Past
from meanfold.state.base import State
from meanfold.state.served import Served
from meanfold.state.small_levels import shown_tables

LONG_HISTORY = 50_000
"""From this `Fitted.size` on, a pass over a history costs more than the fixed work of a call."""


@dataclass(frozen=True)
class Fitted(State):
    """The state that is saved and refreshed. It holds every level, however small."""

    settled_weight: float | None = None
    """The weight of all rows when a model was trained on the outputs, if one may have been. A
    refresh then keeps the shrinkages."""
    origins: tuple[str, ...] = ()
    """Checksums of the fits from which it was changed in place. See `meanfold.refresh.matching`."""
    fixed_keys: tuple[str, ...] = ()
    """The names of the keys to which no rows are added, and from which none are taken."""

    @cached_property
    def served(self) -> Served:
        """The state that is applied, shown and exported. This is the only way to get one."""
        shared = {field.name: getattr(self, field.name) for field in fields(State)}
        shared["tables"] = shown_tables(self.plan, self.totals, self.tables)
        return Served(**shared)

    @cached_property
    def size(self) -> int:
        """The number of levels, and of cells of their histories, in all tables together."""
        histories = [table.history for table in self.tables.values() if table.history]
        n_levels = sum(len(table.levels) for table in self.tables.values())
        return n_levels + sum(len(history.stamps) for history in histories)

    @property
    def has_long_history(self) -> bool:
        return self.timeline is not None and self.size >= LONG_HISTORY

    def settle(self) -> "Fitted":
        """Return the state with a note that a model may have been trained on its outputs."""
        return replace(self, settled_weight=float(self.overall.weight[0]))

    def with_stale_of(self, other: Past) -> "Fitted":
        """Return the state under another rule for the rows after the end of its history."""
        plan = EncoderPlan.of(self)
        assert plan.past
        assert self.timeline
        past = replace(plan.past, stale=other.stale)
        plan = replace(plan, options=replace(plan.options, scheme=past))
        return replace(self, plan=plan, timeline=self.timeline.changed(timing=past.timing))
