"""`Folds` on an engine: a row sees its level's evidence less that of its own fold.

The rows are grouped into cells, one for each level and fold. All rows of a cell usually see the
same, so the statistics can be computed once for each cell, and the rows look them up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    WEIGHT,
    SumColumns,
    VisibleSums,
    as_columns,
    look_up_sums,
    minus,
    prefixed,
    sum_names,
    tally,
    to_constants,
)
from meanfold.engines.lazy.scheme import LazyScheme
from meanfold.engines.lazy.settle import fitted_from
from meanfold.engines.lazy.table import LazyTable, is_fraction
from meanfold.engines.lazy.training import LazyTraining
from meanfold.errors import DataError, warn_of_nested_keys
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Folds
from meanfold.schemes.folds import PRIME, fold_of_seeded, seeded
from meanfold.schemes.scheme import require_groups_apart
from meanfold.state.fitted import Fitted

_FOLD = "fold"
_GROUP = "row_group"

_FOLDS_IN_A_BYTE = 128

_FOLDS_COMPARED = 32
"""Two reads of the rows are compared in at most so many folds, to fetch little."""

_ROUNDING = 1e-9
"""Two reads may differ by this share of the largest possible sum, as engines add in any order."""


@dataclass(frozen=True)
class _Dealt:
    """The training rows, dealt to folds."""

    rows: Lazy
    """The rows with their fold."""
    group: nw.Expr | None
    """The group of each row, if rows have groups."""
    cells: Mapping[Path, SizedFrame]
    """The evidence of each key, by level and fold."""
    by_fold: SizedFrame
    """The evidence of each fold."""
    overall: Evidence

    @property
    def grouped_rows(self) -> Lazy:
        assert self.group is not None
        return self.rows.with_columns(self.group.alias(_GROUP))


def fit_folds(training: LazyTraining) -> tuple[Fitted, LazyScheme]:
    """Fit, and bind `Folds` to the training rows."""
    plan = EncoderPlan.of(training)
    folds = plan.scheme
    assert isinstance(folds, Folds)
    dealt = _deal(training, folds)
    _require_usable_folds(training, folds, dealt)
    levels = training.roll_up_keys(dealt.cells)
    fitted = fitted_from(training, dealt.overall, levels)
    _require_same_folds(training, folds, dealt)
    nested = [
        key.name
        for key in plan.keys
        if _is_nested(training, dealt, key, levels[key.path], dealt.cells[key.path])
    ]
    warn_of_nested_keys(nested)
    return fitted, LazyFolds(training, dealt, levels)


class LazyFolds(LazyScheme):
    """A row sees the rows of the other folds."""

    def __init__(
        self, training: LazyTraining, dealt: _Dealt, levels: Mapping[Path, SizedFrame]
    ) -> None:
        self._training = training
        self._levels = levels
        self._cells = dealt.cells
        self._names = sum_names(training.plan)
        self._counted_keys = _keys_that_count_all_others(training, dealt)
        self.rows = dealt.rows
        self.context = [_FOLD]
        if self._counted_keys and training.is_weighted:
            self.context.append(ROW_WEIGHT)  # A row without weight is not taken off its count.

        # A prior is the same for evidence that is scaled to weight 1, which saves rows a division.
        whole = to_constants(training.plan, dealt.overall)
        visible = _other_folds(whole)
        shares = {name: visible[name] / visible[WEIGHT] for name in visible if name != WEIGHT}
        scale = whole[WEIGHT] / visible[WEIGHT]
        priors = dealt.by_fold.frame.select(_FOLD, SIZE, scale=scale, **shares)
        self._priors = SizedFrame(priors, dealt.by_fold.length)
        self._prior_columns = prefixed("visible", ["scale", *shares])
        self.overall = {WEIGHT: 1.0} | {name: nw.col(self._prior_columns[name]) for name in shares}
        self.scale = nw.col(self._prior_columns["scale"])

    @property
    def cells_see_alike(self) -> bool:
        """Whether a row's level and fold are all that decides what it sees."""
        return self.context == [_FOLD] and self._training.members.is_level_enough

    def with_overall(self, frame: Lazy) -> Lazy:
        if self._counted_keys and not self._training.is_weighted:
            frame = frame.with_columns(nw.lit(1.0).alias(ROW_WEIGHT))  # Cells lack the column.
        return self._training.engine.look_up(frame, self._priors, [_FOLD], self._prior_columns)

    def with_visible(self, frame: Lazy, key: Key, *, entries: Lazy) -> tuple[Lazy, VisibleSums]:
        members = self._training.members
        frame, level_sums = self._with_level_sums(frame, key)
        frame, cell_sums = look_up_sums(
            members.engine,
            frame,
            self._cells[key.path],
            [*members.on(key), _FOLD],
            self._names,
            f"{members.prefix(key)}_fold",
        )
        return frame, self._visible(key, level_sums, cell_sums)

    def visible_to_cells(self, hierarchy: Sequence[Key]) -> tuple[SizedFrame, list[VisibleSums]]:
        """Return the cells of a hierarchy's last key, and what they see of each of its keys."""
        *upper_keys, last_key = hierarchy
        cells = self._cells[last_key.path]
        frame = self.with_overall(cells.frame)
        visible = []
        for key in upper_keys:
            frame, sums = self.with_visible(frame, key, entries=cells.frame)
            visible.append(sums)
        # The cells hold their own sums already, which saves a join.
        frame, level_sums = self._with_level_sums(frame, last_key)
        visible.append(self._visible(last_key, level_sums, as_columns(self._names)))
        return SizedFrame(frame, cells.length), visible

    def _with_level_sums(self, frame: Lazy, key: Key) -> tuple[Lazy, SumColumns]:
        members = self._training.members
        levels = self._levels[key.path]
        return look_up_sums(
            members.engine, frame, levels, members.on(key), self._names, members.prefix(key)
        )

    def _visible(self, key: Key, level_sums: SumColumns, cell_sums: SumColumns) -> VisibleSums:
        other_folds = minus(level_sums, cell_sums)
        if key not in self._counted_keys:
            return VisibleSums([other_folds])
        other_rows = level_sums[WEIGHT] - self._training.entry_sums(key)[WEIGHT]
        return VisibleSums([other_folds], for_count={**other_folds, WEIGHT: other_rows})


def _other_folds(whole: Mapping[str, float]) -> dict[str, nw.Expr]:
    """Express, for a table by fold, the evidence of the other folds or, without any, of all."""
    others = minus(whole, as_columns(whole))
    has_others = nw.when(others[WEIGHT] > 0)
    return {name: has_others.then(others[name]).otherwise(whole[name]) for name in whole}


def _keys_that_count_all_others(training: LazyTraining, dealt: _Dealt) -> list[Key]:
    """List the keys whose ``count`` sees all other rows, and not only those of the other folds.

    That is safe only where leaving out a row tells neither its weight nor the size of its group.
    """
    plan = EncoderPlan.of(training)
    counted = [key for key in plan.keys if plan.is_counted(key)]
    if not counted or training.has_uneven_weights:
        return []
    # Where ``by`` is a row id, a group is no more than a row.
    if dealt.group is not None and _n_groups(training.engine, dealt) < training.n_rows:
        return []
    return counted


# Dealing the rows


def _deal(training: LazyTraining, folds: Folds) -> _Dealt:
    source = training.source
    rows = _with_fold(source, training.rows, folds, EncoderPlan.of(training).options.seed)
    group_name = training.groups if folds.by is None else str(folds.by)
    group = None if group_name is None else source.value(group_name)
    cells = training.tally_keys(rows, also_by=[_FOLD])
    by_fold = training.engine.keep(training.tally_all(rows, _FOLD, cells, training.plan.keys[:1]))
    return _Dealt(rows, group, cells, by_fold, training.overall_in(by_fold))


def _with_fold(source: LazyTable, rows: Lazy, folds: Folds, seed: int) -> Lazy:
    """Add each row's fold: the value of ``column``, or one that is drawn from that of ``by``."""
    engine = source.engine
    [name] = folds.columns
    if folds.by is None:
        return rows.with_columns(source.value(name).alias(_FOLD))
    rows = _with_id(source, rows, name)
    # In narwhals, each remainder would be taken twice, to mend a sign that is already right.
    rows = engine.with_native(rows, {"id": seeded(engine.col("id"), seed)})
    fold = fold_of_seeded(engine.col("id"), folds.n_folds)
    if folds.n_folds <= _FOLDS_IN_A_BYTE:
        fold = engine.as_byte(fold)
    return engine.with_native(rows, {_FOLD: fold})


def _with_id(source: LazyTable, rows: Lazy, name: str) -> Lazy:
    """Add the column ``id``: a 64-bit integer for each value of a column, and 0 for a missing one.

    Whole numbers and times get the id that they get in memory, and so fall into the same folds.
    Any other value gets the engine's hash.
    """
    engine, value_type = source.engine, source.value_type(name)
    if value_type in (pa.int64(), pa.bool_()):
        return rows.with_columns(id=source.value(name).cast(nw.Int64).fill_null(0))
    rows = rows.with_columns(source.value(name).alias(_GROUP))
    value = nw.col(_GROUP)
    kind = kind_of(value_type)
    if kind.is_datetime:
        number = engine.epoch(_GROUP, value_type, "us")
    elif kind == Kind.NUMBER and value_type != pa.float64():  # It may be too long for 64 bits.
        number = engine.col(_GROUP) % PRIME
    else:
        number = engine.hash(_GROUP)
    identifier: nw.Expr = nw.when(~value.is_null()).then(nw.col("id").cast(nw.Int64))
    if value_type == pa.float64():
        whole = nw.when(~is_fraction(value) & (value.abs() < 2.0**63)).then(value)
        identifier = nw.coalesce(whole.cast(nw.Int64), identifier)
    return engine.with_native(rows, {"id": number}).with_columns(id=identifier.fill_null(0))


# Checking the folds


def _require_usable_folds(training: LazyTraining, folds: Folds, dealt: _Dealt) -> None:
    """Refuse a single fold, and folds that part the rows of one of the user's ``groups``."""
    n_used = dealt.by_fold.length or 0
    if folds.by is None:
        folds.require_several(n_used)
    elif n_used == 1:
        folds.require_several(_n_groups(training.engine, dealt))
        folds.require_separation(n_used)
    if training.groups is not None and training.groups != folds.by:
        pairs = dealt.rows.select(_FOLD, user_group=training.source.value(training.groups))
        require_groups_apart(_straddles(training.engine, pairs, ["user_group"], _FOLD), folds)


def _require_same_folds(training: LazyTraining, folds: Folds, dealt: _Dealt) -> None:
    """Refuse rows that change folds between two reads, as they would see their own labels.

    The sums by fold of the first key's read are compared with those of the last key's. Keys in
    between may share a copy of the rows with either.
    """
    plan, engine = training.plan, training.engine
    names = [WEIGHT, *(f"total{column}" for column in range(plan.width))]
    last_other_key = plan.keys[1:][-1:]
    by_fold_again = training.tally_all(dealt.rows, _FOLD, dealt.cells, last_other_key)
    first = _sums_of_last_folds(engine, dealt.by_fold.frame, names)
    second = _sums_of_last_folds(engine, by_fold_again, names)
    overall = dealt.overall
    largest = np.append(overall.weight, np.sqrt(overall.weight * overall.sum_of_squares))
    if first.shape != second.shape or (abs(first - second) > _ROUNDING * largest).any():
        raise DataError(
            "The rows of X, or their values of {column!r}, changed between two reads, so rows "
            "would see their own labels. That happens with random values, samples, and row numbers "
            "given after a join, a grouping or a removal of duplicates.",
            "Write X out with that column, and encode what was written.",
            parameter="cv",
            column=folds.columns[0],
        )


def _sums_of_last_folds(engine: Engine, by_fold: Lazy, names: Sequence[str]) -> Floats:
    """Fetch a row of sums for each of the last folds that has weight, which is the first sum."""
    # An ascending sort would follow DuckDB's setting default_order.
    last_folds = by_fold.sort(_FOLD, descending=True).head(_FOLDS_COMPARED)
    sums = np.column_stack(engine.fetch(last_folds).select(names).columns)
    return np.asarray(sums[sums[:, 0] > 0])


def _is_nested(
    training: LazyTraining, dealt: _Dealt, key: Key, levels: SizedFrame, cells: SizedFrame
) -> bool:
    """Return whether each level of a key lies within one group.

    The rows are read only if the lengths of the key's tables leave that open.
    """
    if dealt.group is None:
        return False
    if levels.length == training.n_rows:  # Each level is a single row, so groups are not the cause.
        return False
    if cells.length != levels.length:  # Some level has rows in several folds.
        return False
    entries = training.members.entries(key, dealt.grouped_rows)
    return not _straddles(training.engine, entries, training.members.on(key), _GROUP)


def _n_groups(engine: Engine, dealt: _Dealt) -> int:
    return engine.fetch_integer(tally(dealt.grouped_rows, [_GROUP]), nw.len())


def _straddles(engine: Engine, rows: Lazy, inner: Sequence[str], outer: str) -> bool:
    """Return whether any rows that agree in the inner columns differ in the outer one."""
    n_outer_values = tally(tally(rows, [*inner, outer]), inner)
    return engine.has_row_where(n_outer_values, nw.col(SIZE) > 1)
