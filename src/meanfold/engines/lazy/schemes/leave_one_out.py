"""Leave one out: a row sees its level's evidence less its own."""

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import Lazy, Relation
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    constants,
    label_column,
    less,
    look_up,
    sum_names,
    tally,
    to_evidence,
)
from meanfold.engines.lazy.inputs import Training
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells
from meanfold.engines.lazy.stored import Stored
from meanfold.keys import Key
from meanfold.schemes import LeaveOneOut
from meanfold.state.fitted import Fitted


class BoundLeaveOneOut(BoundScheme, scheme=LeaveOneOut):
    """A row sees every other row. It also gathers the tables of a plain ``fit``."""

    def __init__(
        self, training: Training, rows: Lazy | None = None, tallied: Lazy | None = None
    ) -> None:
        """``rows`` may have further columns, and ``tallied`` is any tally of them at hand."""
        self.training, self.members = training, training.members
        self.engine = training.source.engine
        self.rows = training.rows if rows is None else rows
        targets, sums = training.plan.targets, training.to_tally()
        self.names = sum_names(training.plan)
        self.context = [ROW_WEIGHT, *map(label_column, range(len(targets.each)))]
        self.tables: dict[str, Relation] = {}
        summands = self.rows.select(label_column(0), **sums) if tallied is None else tallied
        self.everything = to_evidence(
            self.engine.fetch(summands.select(nw.col(*sums).sum())), targets
        )
        self.overall = constants(training.plan, self.everything)

    @classmethod
    def train(cls, training: Training) -> tuple[Fitted, BoundScheme]:
        bound = cls(training)
        return bound.fitted(), bound

    def fitted(self) -> Fitted:
        members, keys = self.members, self.training.plan.keys
        stored = {k.path: Stored(members.on(k), members.types(k), self.gather(k)) for k in keys}
        return self.training.fitted(self.everything, stored)

    def gather(self, key: Key) -> Relation:
        """The evidence of each level over all rows."""
        self.tables[key.name] = self.engine.keep(self._tally(key))
        return self.tables[key.name]

    def _tally(self, key: Key, *by: str) -> Lazy:
        on, entries = self.members.on(key), self.training.entries(key, self.rows)
        return tally(entries, [*on, *by], self.training.to_tally(key))

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleCells]:
        on = self.members.on(key)
        frame, total = look_up(self.engine, frame, self.tables[key.name], on, self.names, prefix)
        frame = self.training.with_anchors(key, frame)
        return frame, VisibleCells([less(total, self.training.own(key))])
