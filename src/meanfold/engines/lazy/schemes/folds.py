"""Out of fold: a row sees its level's evidence less that of its own fold."""

from collections.abc import Sequence
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy.backends import SIZE, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    WEIGHT,
    VisibleSums,
    as_columns,
    look_up_sums,
    minus,
    prefixed,
    roll_up,
    tally,
)
from meanfold.engines.lazy.schemes.leave_one_out import LazyLeaveOneOut
from meanfold.engines.lazy.schemes.scheme import LazyScheme
from meanfold.engines.lazy.table import LazyTable, is_fraction
from meanfold.engines.lazy.training import LazyTraining
from meanfold.errors import MeanfoldError, warn_of_nested_keys
from meanfold.keys import Key, partitions_among
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Folds
from meanfold.schemes.fold_assignment import PRIME, fold_of_id
from meanfold.schemes.scheme import require_groups_apart
from meanfold.state.fitted import Fitted

FOLD = "fold"


def with_fold(source: LazyTable, rows: Lazy, folds: Folds, seed: int) -> Lazy:
    """Numbers and times fall as `deal_by_value` deals them; other values, by the engine's hash."""
    name, engine = folds.columns[0], source.engine
    rows, value = rows.with_columns(source.value(name).alias(FOLD)), nw.col(FOLD)
    if folds.by is None:
        return rows
    kind = source.value_type(name)
    if kind_of(kind).is_datetime:
        rows = engine.with_native(rows, {"id": engine.epoch(FOLD, kind, "us")})
    elif kind in (pa.int64(), pa.bool_()):
        rows = rows.with_columns(id=value)
    elif kind_of(kind) == Kind.NUMBER and kind != pa.float64():  # too long for 64 bits
        rows = engine.with_native(rows, {"id": engine.col(FOLD) % PRIME})
    else:
        rows = engine.with_native(rows, {"id": engine.hash(FOLD)})
    identifier: nw.Expr = nw.when(~value.is_null()).then(nw.col("id").cast(nw.Int64))
    if kind == pa.float64():
        whole = nw.when(~is_fraction(value) & (value.abs() < 2.0**63)).then(value)
        identifier = nw.coalesce(whole.cast(nw.Int64), identifier)
    rows = rows.with_columns(id=identifier.fill_null(0))
    # Natively, as narwhals would take each remainder twice to mend a sign that is already right.
    rows = engine.with_native(rows, {FOLD: fold_of_id(engine.col("id"), folds.n_folds, seed)})
    return rows.with_columns(nw.col(FOLD).cast(nw.Int8)) if folds.n_folds <= 128 else rows


_GROUP = "own_group"
_FOLDS_COMPARED = 32


class LazyFolds(LazyLeaveOneOut, scheme=Folds):
    """A row sees the other folds. Rows are grouped into cells, one for each level and fold."""

    def __init__(self, training: LazyTraining, folds: Folds) -> None:
        source, plan = training.source, EncoderPlan.of(training)
        self.group = training.groups if folds.by is None else str(folds.by)
        rows = with_fold(source, training.rows, folds, plan.options.seed)
        if self.group is not None:
            rows = rows.with_columns(source.value(self.group).alias(_GROUP))
        by_fold = source.engine.keep(tally(rows, [FOLD], training.to_tally()))
        super().__init__(training, rows, by_fold.frame)
        self._check(folds, by_fold.length or 0)
        self._folds, self._first_read = folds, by_fold.frame
        self.cells: dict[str, SizedFrame] = {}
        self.context = [FOLD]
        self._counts = any(map(self._counts_all_others, plan.keys))
        if self._counts and training.weighted:
            self.context.append(ROW_WEIGHT)  # a row without weight is not taken off its count
        self.has_cells = self.context == [FOLD] and training.members.is_level_enough

        whole, others = self.overall, minus(self.overall, as_columns(self.names))
        visible = {
            name: nw.when(others[WEIGHT] > 0).then(others[name]).otherwise(whole[name])
            for name in self.names
        }
        # A prior is the same for evidence scaled to weight 1, which saves every row a division.
        shares = {name: visible[name] / visible[WEIGHT] for name in self.names if name != WEIGHT}
        table = by_fold.frame.select(FOLD, SIZE, scale=whole[WEIGHT] / visible[WEIGHT], **shares)
        self._by_fold = SizedFrame(table, by_fold.length)
        self._visible = prefixed("visible", ["scale", *shares])
        self.overall = {WEIGHT: 1.0} | {name: nw.col(self._visible[name]) for name in shares}
        self.scale = nw.col(self._visible["scale"])

    @classmethod
    def train(cls, training: LazyTraining) -> tuple[Fitted, LazyScheme]:
        plan = EncoderPlan.of(training)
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
        return self.engine.fetch_integer(tally(self.rows, [_GROUP], {}), nw.len())

    def _straddles(self, rows: Lazy, inner: Sequence[str], outer: str) -> bool:
        """Whether any rows that agree in the inner columns differ in the outer one."""
        return self.engine.has_row_where(
            tally(tally(rows, [*inner, outer], {}), inner, {}), nw.col(SIZE) > 1
        )

    @cached_property
    def _has_groups(self) -> bool:
        """Whether a group is more than a row, as it is not where ``by`` is a row id."""
        return self.group is not None and self._n_groups() < self.training.n_rows

    def _counts_all_others(self, key: Key) -> bool:
        """Only where leaving out a row tells neither its weight nor its group's size."""
        training = self.training
        is_counted = EncoderPlan.of(training).is_counted(key)
        return is_counted and not (training.uneven_weights or self._has_groups)

    def gather(self) -> dict[str, SizedFrame]:
        self.cells, tables = self._tallies(FOLD), {}
        for key in self.training.plan.keys:
            levels = roll_up(self.cells_of(key), self.members.on(key), self.training.to_tally(key))
            tables[key.name] = self.engine.keep(levels)
        return tables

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
            last = by_fold.sort(FOLD, descending=True).head(_FOLDS_COMPARED)
            return np.column_stack(self.engine.fetch(last, names).columns)[::-1]

        key = next(iter(partitions_among(plan.keys)), None)
        if key is None:
            again = last_folds(tally(self.rows, [FOLD], self.training.own()))
        else:
            again = last_folds(roll_up(self.cells_of(key), [FOLD], names))
        first, again = (read[read[:, 0] > 0] for read in (last_folds(self._first_read), again))
        if first.shape != again.shape or (abs(first - again) > 1e-9 * largest).any():
            raise MeanfoldError(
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
        spread = self.cells[key.name].length != table.length
        entries = self.members.entries(key, self.rows)
        return not spread and not self._straddles(entries, self.members.on(key), _GROUP)

    def begin(self, frame: Lazy) -> Lazy:
        if self._counts and not self.training.weighted:  # cells do not have the column
            frame = frame.with_columns(nw.lit(1.0).alias(ROW_WEIGHT))
        return self.engine.look_up(frame, self._by_fold, [FOLD], self._visible)

    def cells_of(self, key: Key) -> Lazy:
        return self.cells[key.name].frame

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleSums]:
        on, table, cells = self.members.on(key), self.tables[key.name], self.cells[key.name]
        frame, whole = look_up_sums(self.engine, frame, table, on, self.names, prefix)
        own = as_columns(self.names)
        if entries is not cells.frame:  # the key's own cells hold their sums already
            frame, own = look_up_sums(
                self.engine, frame, cells, [*on, FOLD], self.names, f"{prefix}f"
            )
        others = minus(whole, own)
        if not self._counts_all_others(key):
            return frame, VisibleSums([others])
        weight = self.training.own(key)[WEIGHT]
        return frame, VisibleSums([others], {**others, WEIGHT: whole[WEIGHT] - weight})
