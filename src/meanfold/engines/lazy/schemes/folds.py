"""Out of fold: a row sees its level's evidence less that of its own fold."""

from collections.abc import Sequence
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import SIZE, Lazy, Relation
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    WEIGHT,
    SumColumns,
    columns,
    less,
    look_up,
    pooled,
    prefixed,
    tally,
)
from meanfold.engines.lazy.inputs import Training
from meanfold.engines.lazy.schemes.fold_assignment import FOLD, with_fold
from meanfold.engines.lazy.schemes.leave_one_out import BoundLeaveOneOut
from meanfold.engines.lazy.schemes.scheme import BoundScheme, VisibleCells
from meanfold.errors import warn_of_nested_keys
from meanfold.keys import Key
from meanfold.schemes import Folds
from meanfold.schemes.scheme import require_groups_apart
from meanfold.state.fitted import Fitted

_GROUP = "own_group"
_WIDEST = 64
"""The most sums that a table holds side by side for the folds of a level."""


class BoundFolds(BoundLeaveOneOut, scheme=Folds):
    """A row sees the other folds.

    A few folds lie side by side in one table of levels, which takes one grouping and one join.
    Otherwise there is a second table, with a row for each level and fold.
    """

    def __init__(self, training: Training, folds: Folds) -> None:
        source, plan = training.source, training.plan
        self.group = training.groups if folds.by is None else str(folds.by)
        rows = with_fold(source, training.rows, folds, plan.options.seed)
        if self.group is not None:
            rows = rows.with_columns(source.value(self.group).alias(_GROUP))
        by_fold = source.engine.keep(tally(rows, [FOLD], training.to_tally()))
        super().__init__(training, rows, by_fold.frame)
        self._check(folds, by_fold.length or 0)
        self._folds, self._first_read = folds, by_fold.frame
        self.cells: dict[str, Relation] = {}
        narrow = folds.by is not None and folds.n_folds * len(self.names) <= _WIDEST
        self.side_by_side = range(folds.n_folds if narrow else 0)
        self.context = [FOLD]
        if any(map(self._counts_all_others, plan.keys)):
            self.context.append(ROW_WEIGHT)

        whole, others = self.overall, less(self.overall, columns(self.names))
        visible = {
            name: nw.when(others[WEIGHT] > 0).then(others[name]).otherwise(whole[name])
            for name in self.names
        }
        # A prior is the same for evidence scaled to weight 1, which saves every row a division.
        shares = {name: visible[name] / visible[WEIGHT] for name in self.names if name != WEIGHT}
        table = by_fold.frame.select(FOLD, SIZE, scale=whole[WEIGHT] / visible[WEIGHT], **shares)
        self._by_fold = Relation(table, by_fold.length)
        self._visible = prefixed("visible", ["scale", *shares])
        self.overall = {WEIGHT: 1.0} | {name: nw.col(self._visible[name]) for name in shares}
        self.scale = nw.col(self._visible["scale"])

    @classmethod
    def train(cls, training: Training) -> tuple[Fitted, BoundScheme]:
        plan = training.plan
        assert isinstance(plan.scheme, Folds)
        bound = cls(training, plan.scheme)
        fitted = bound.fitted()
        bound.require_same_folds()
        warn_of_nested_keys([key.name for key in plan.keys if bound.is_nested(key)])
        return fitted, bound

    def _check(self, folds: Folds, n_used: int) -> None:
        source, groups = self.training.source, self.training.groups
        if folds.by is None:
            folds.require_several(n_used)
        elif n_used == 1:
            folds.require_several(self._n_groups())
            folds.require_separation(n_used)
        if groups is not None and groups != folds.by:
            pairs = self.rows.select(FOLD, given=source.value(groups))
            require_groups_apart(self._straddles(pairs, ["given"], FOLD), folds)

    def _n_groups(self) -> int:
        return self.engine.number(tally(self.rows, [_GROUP], {}), nw.len())

    def _straddles(self, rows: Lazy, inner: Sequence[str], outer: str) -> bool:
        """Whether any rows that agree in the inner columns differ in the outer one."""
        return self.engine.any(tally(tally(rows, [*inner, outer], {}), inner, {}), nw.col(SIZE) > 1)

    @cached_property
    def _has_groups(self) -> bool:
        """Whether a group is more than a row, as it is not where ``by`` is a row id."""
        return self.group is not None and self._n_groups() < self.training.n_rows

    def _counts_all_others(self, key: Key) -> bool:
        """Only where leaving out a row tells neither its weight nor its group's size."""
        training = self.training
        return training.plan.is_counted(key) and not (training.uneven_weights or self._has_groups)

    def gather(self, key: Key) -> Relation:
        on, sums = self.members.on(key), self.training.to_tally(key)
        if not self.side_by_side:
            cells = self.cells[key.name] = self.engine.keep(self._tally(key, FOLD))
            self.tables[key.name] = self.engine.keep(pooled(cells.frame, on, sums))
            return self.tables[key.name]
        by_fold = {
            f"{name}_{fold}": nw.when(nw.col(FOLD) == fold).then(nw.col(name)).otherwise(0.0)
            for name in self.names
            for fold in self.side_by_side
        }
        entries = self.training.entries(key, self.rows).select(*on, FOLD, **sums)
        rest = columns(name for name in sums if name not in self.names)
        kept = self.engine.keep(tally(entries, on, by_fold | rest))
        totals = {name: sum(self._across(name)[1:], self._across(name)[0]) for name in self.names}
        self.tables[key.name] = Relation(kept.frame.with_columns(**totals), kept.length)
        return self.tables[key.name]

    def _across(self, name: str) -> list[nw.Expr]:
        return [nw.col(f"{name}_{fold}") for fold in self.side_by_side]

    def require_same_folds(self) -> None:
        """Refuse rows that change folds between reads, as they would see their own labels.

        The sums by fold of the first read are compared with those in a key's gathered table.
        """
        plan = self.training.plan
        names = [name for name in self.names if name == WEIGHT or name.startswith("total")]
        whole = self.everything
        largest = np.append(whole.weight, np.sqrt(whole.weight * whole.sum_of_squares))

        def last_folds(by_fold: Lazy) -> np.ndarray:
            # An ascending sort would follow DuckDB's setting default_order.
            last = by_fold.sort(FOLD, descending=True).head(_WIDEST // 2)
            return np.column_stack(self.engine.fetch(last, names).columns)[::-1]

        key = next((key for key in plan.keys if key.has_one_level_a_row), None)
        if key is None:
            again = last_folds(tally(self.rows, [FOLD], self.training.own()))
        elif not self.side_by_side:
            again = last_folds(pooled(self.cells[key.name].frame, [FOLD], names))
        else:
            sums = (column.sum() for name in names for column in self._across(name))
            fetched = self.engine.fetch(self.tables[key.name].frame.select(sums))
            again = np.column_stack(fetched.columns).reshape(len(names), -1).T
        first, again = (read[read[:, 0] > 0] for read in (last_folds(self._first_read), again))
        if first.shape != again.shape or (abs(first - again) > 1e-9 * largest).any():
            raise ValueError(
                f"The rows of X, or their values of {self._folds.columns[0]!r}, changed between "
                "two reads, so rows would see their own labels. That happens with random values, "
                "samples, and row numbers given after a join, a grouping or a removal of "
                "duplicates. Write X out with that column, and encode what was written."
            )

    def is_nested(self, key: Key) -> bool:
        """Whether each level lies within one group. The rows are read only if the tables allow."""
        table = self.tables[key.name]
        if self.group is None or table.length == self.training.n_rows:  # then groups are no cause
            return False
        if self.side_by_side:
            spread = self.engine.any(
                table.frame, nw.max_horizontal(self._across(WEIGHT)) < nw.col(WEIGHT)
            )
        else:
            spread = self.cells[key.name].length != table.length
        entries = self.members.entries(key, self.rows)
        return not spread and not self._straddles(entries, self.members.on(key), _GROUP)

    def begin(self, frame: Lazy) -> Lazy:
        return self.engine.look_up(frame, self._by_fold, [FOLD], self._visible)

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleCells]:
        if self.side_by_side:
            frame, total, others = self._join_across(frame, key, prefix)
        else:
            on, table, cells = self.members.on(key), self.tables[key.name], self.cells[key.name]
            frame, whole = look_up(self.engine, frame, table, on, self.names, prefix)
            frame, own = look_up(self.engine, frame, cells, [*on, FOLD], self.names, f"{prefix}f")
            total, others = whole[WEIGHT], less(whole, own)
        if not self._counts_all_others(key):
            return frame, VisibleCells([others])
        return frame, VisibleCells(
            [others], {**others, WEIGHT: total - self.training.own(key)[WEIGHT]}
        )

    def _join_across(self, frame: Lazy, key: Key, prefix: str) -> tuple[Lazy, nw.Expr, SumColumns]:
        """The level's weight, and its evidence outside the row's fold."""
        wide = [f"{name}_{fold}" for name in self.names for fold in self.side_by_side]
        on, table = self.members.on(key), self.tables[key.name]
        frame = self.engine.look_up(frame, table, on, dict(zip(wide, wide, strict=True)))
        into, picked = prefixed(prefix, self.names), {}
        for name, new in into.items():
            seen = (
                nw.when(nw.col(FOLD) != fold).then(column)
                for fold, column in enumerate(self._across(name))
            )
            picked[new] = nw.sum_horizontal(seen)
        picked[f"{prefix}_all"] = nw.sum_horizontal(self._across(WEIGHT))
        # Picked at once, so that later joins do not carry every fold along.
        frame = frame.with_columns(**picked).drop(wide)
        return frame, nw.col(f"{prefix}_all"), {name: nw.col(new) for name, new in into.items()}
