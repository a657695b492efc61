"""Leave one out: a row sees its level's evidence less its own."""

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    VisibleSums,
    label_column,
    label_columns,
    look_up_sums,
    minus,
    sum_names,
    tally,
    to_constants,
    to_evidence,
)
from meanfold.engines.lazy.schemes.scheme import LazyScheme
from meanfold.engines.lazy.stored import StoredKey
from meanfold.engines.lazy.training import LazyTraining
from meanfold.keys import Key
from meanfold.schemes import LeaveOneOut
from meanfold.state.fitted import Fitted

_KEYS_AT_A_TIME = 12
_MOST_ROWS_COPIED = 2_000_000


class LazyLeaveOneOut(LazyScheme, scheme=LeaveOneOut):
    """A row sees every other row. It also gathers the tables of a plain ``fit``."""

    def __init__(
        self, training: LazyTraining, rows: Lazy | None = None, tallied: Lazy | None = None
    ) -> None:
        """``rows`` may have further columns, and ``tallied`` is any tally of them at hand."""
        self.training, self.members = training, training.members
        self.engine = training.source.engine
        self.rows = training.rows if rows is None else rows
        sums = training.to_tally()
        self.names = sum_names(training.plan)
        self._labels = [ROW_WEIGHT, *label_columns(training.plan)]
        self.context = self._labels
        self.tables: dict[str, SizedFrame] = {}
        summands = self.rows.select(label_column(0), **sums) if tallied is None else tallied
        self.everything = to_evidence(
            self.engine.fetch(summands.select(nw.col(*sums).sum())), training.plan
        )
        self.overall = to_constants(training.plan, self.everything)

    @classmethod
    def train(cls, training: LazyTraining) -> tuple[Fitted, LazyScheme]:
        bound = cls(training)
        return bound.fitted(), bound

    def fitted(self) -> Fitted:
        members, keys = self.members, self.training.plan.keys
        self.tables = self.gather()
        stored = {
            k.path: StoredKey(members.on(k), members.types(k), self.tables[k.name]) for k in keys
        }
        return self.training.fitted(self.everything, stored)

    def gather(self) -> dict[str, SizedFrame]:
        """By key, the evidence of each level over all rows."""
        return self._tallies()

    def _tallies(self, *by: str) -> dict[str, SizedFrame]:
        training, members, keys = self.training, self.members, self.training.plan.keys
        found: dict[str, SizedFrame] = {}
        for start in range(0, len(keys), _KEYS_AT_A_TIME):
            batch, rows = keys[start : start + _KEYS_AT_A_TIME], self.rows
            if len(keys) > _KEYS_AT_A_TIME and training.n_rows <= _MOST_ROWS_COPIED:
                # Planning a query takes as long as its rows are wide, so keys read a narrow copy.
                read = dict.fromkeys(name for key in batch for name in members.read_by(key))
                rows = self.engine.keep(rows.select(*read, *self._labels, *by)).frame
            for key in batch:
                entries, on = training.entries(key, rows), [*members.on(key), *by]
                found[key.name] = self.engine.keep(tally(entries, on, training.to_tally(key)))
        return found

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleSums]:
        on = self.members.on(key)
        frame, total = look_up_sums(
            self.engine, frame, self.tables[key.name], on, self.names, prefix
        )
        frame = self.training.with_anchors(key, frame)
        return frame, VisibleSums([minus(total, self.training.own(key))])
