"""Out of fold and leave one out: a row sees its level's evidence less that of its own fold."""

from collections.abc import Sequence
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.engines.lazy.inputs import Training
from meanfold.engines.lazy.native import SIZE, Lazy, Relation
from meanfold.engines.lazy.parts import (
    ROW_WEIGHT,
    WEIGHT,
    Parts,
    columns,
    constants,
    label_column,
    less,
    part_names,
    pooled,
    prefixed,
    tally,
    to_evidence,
)
from meanfold.engines.lazy.source import Source, is_fraction
from meanfold.engines.lazy.viewer import Sight, Viewer, look_up
from meanfold.keys import Key
from meanfold.schemes import Folds
from meanfold.schemes.dealing import PRIME, fold_of_id
from meanfold.schemes.scheme import require_groups_apart
from meanfold.values import kind_of

_FOLD, _GROUP = "fold", "own_group"
_WIDEST = 64
"""The most sums that a table holds side by side for the folds of a level."""


class OthersViewer(Viewer):
    """A row sees every other row. It also gathers the tables of a plain ``fit``."""

    def __init__(self, training: Training) -> None:
        self.training, self.rows, self.engine = training, training.rows, training.source.engine
        self.members, targets = training.members, training.plan.targets
        self.names = part_names(targets)
        self.context = [ROW_WEIGHT, *map(label_column, range(len(targets.each)))]
        self.tables: dict[str, Relation] = {}
        self.everything = to_evidence(self.engine.fetch(self._everything()), targets)
        self.overall = constants(self.everything)

    def _everything(self) -> Lazy:
        parts = self.training.to_tally()
        return self.rows.select(**parts).select(nw.col(*parts).sum())

    def gather(self, key: Key) -> Relation:
        """The evidence of each level over all rows."""
        self.tables[key.name] = self.engine.keep(self._tally(key))
        return self.tables[key.name]

    def _tally(self, key: Key, *by: str) -> Lazy:
        on, entries = self.members.on(key), self.members.entries(key, self.rows)
        return tally(entries, [*on, *by], self.training.to_tally(key))

    def look(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, Sight]:
        on = self.members.on(key)
        frame, total = look_up(self.engine, frame, self.tables[key.name], on, self.names, prefix)
        return frame, Sight([less(total, self.training.own(key))])


class FoldViewer(OthersViewer):
    """A row sees the other folds.

    A few folds lie side by side in one table of levels, which takes one grouping and one join.
    Otherwise there is a second table, with a row for each level and fold.
    """

    def __init__(self, training: Training, folds: Folds) -> None:
        self.folds, self.group = folds, training.groups if folds.by is None else str(folds.by)
        self.cells: dict[str, Relation] = {}
        super().__init__(training)
        self._check()
        narrow = folds.n_folds * len(self.names) <= _WIDEST
        self.side_by_side = range(folds.n_folds if folds.by is not None and narrow else 0)
        self.context = [_FOLD]
        self._visible, whole = prefixed("visible", self.names), self.overall
        self.overall = {name: nw.col(new) for name, new in self._visible.items()}
        self.scale = whole[WEIGHT] / self.overall[WEIGHT]
        others = less(whole, columns(self.names))
        visible = {
            n: nw.when(others[WEIGHT] > 0).then(others[n]).otherwise(whole[n]) for n in whole
        }
        self.by_fold = Relation(self.by_fold.frame.with_columns(**visible), self.by_fold.length)
        if any(self._counts(key) for key in training.plan.keys):
            self.context.append(_GROUP if self._has_groups else ROW_WEIGHT)

    def _everything(self) -> Lazy:
        training, source = self.training, self.training.source
        self.rows = _with_fold(source, self.rows, self.folds, training.plan.options.seed)
        if self.group is not None:
            self.rows = self.rows.with_columns(source.value(self.group).alias(_GROUP))
        self.by_fold = self.engine.keep(tally(self.rows, [_FOLD], training.to_tally()))
        return pooled(self.by_fold.frame, [], training.to_tally())

    def _check(self) -> None:
        source, groups = self.training.source, self.training.groups
        if self.by_fold.length == 1:
            self.folds.require_several(self._n_distinct(source.value(self.folds.columns[0])))
        if groups is not None and groups != self.folds.by:
            pairs = self.rows.select(_FOLD, given=source.value(groups))
            require_groups_apart(np.array(self._straddles(pairs, ["given"], _FOLD)), self.folds)

    def _n_distinct(self, value: nw.Expr) -> int:
        distinct = tally(self.rows.select(value=value), ["value"], {})
        return self.engine.number(distinct, nw.len())

    def _straddles(self, rows: Lazy, inner: Sequence[str], outer: str) -> bool:
        """Whether any rows that agree in the inner columns differ in the outer one."""
        return self.engine.any(tally(tally(rows, [*inner, outer], {}), inner, {}), nw.col(SIZE) > 1)

    @cached_property
    def _has_groups(self) -> bool:
        """Whether a group is more than a row, as it is not where ``by`` is a row id."""
        return self.group is not None and self._n_distinct(nw.col(_GROUP)) < self.training.n_rows

    def _counts(self, key: Key) -> bool:
        return any(not each.statistic.uses_labels for each in self.training.plan.measures[key.name])

    def gather(self, key: Key) -> Relation:
        on, parts = self.members.on(key), self.training.to_tally(key)
        if not self.side_by_side:
            cells = self.cells[key.name] = self.engine.keep(self._tally(key, _FOLD))
            self.tables[key.name] = self.engine.keep(pooled(cells.frame, on, parts))
            return self.tables[key.name]
        by_fold = {
            f"{name}_{fold}": nw.when(nw.col(_FOLD) == fold).then(nw.col(name)).otherwise(0.0)
            for name in self.names
            for fold in self.side_by_side
        }
        entries = self.members.entries(key, self.rows).select(*on, _FOLD, **parts)
        rest = columns(name for name in parts if name not in self.names)
        kept = self.engine.keep(tally(entries, on, by_fold | rest))
        totals = {name: sum(self._by_fold(name)[1:], self._by_fold(name)[0]) for name in self.names}
        self.tables[key.name] = Relation(kept.frame.with_columns(**totals), kept.length)
        return self.tables[key.name]

    def _by_fold(self, name: str) -> list[nw.Expr]:
        return [nw.col(f"{name}_{fold}") for fold in self.side_by_side]

    def is_nested(self, key: Key) -> bool:
        """Whether each level lies within one group. The rows are read only if the tables allow."""
        table = self.tables[key.name]
        if self.group is None:
            return False
        if self.side_by_side:
            spread = self.engine.any(
                table.frame, nw.max_horizontal(self._by_fold(WEIGHT)) < nw.col(WEIGHT)
            )
        else:
            spread = self.cells[key.name].length != table.length
        entries = self.members.entries(key, self.rows)
        return not spread and not self._straddles(entries, self.members.on(key), _GROUP)

    def begin(self, frame: Lazy) -> Lazy:
        return self.engine.look_up(frame, self.by_fold, [_FOLD], self._visible)

    def look(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, Sight]:
        if self.side_by_side:
            frame, total, others = self._look_across(frame, key, prefix)
        else:
            on, table, cells = self.members.on(key), self.tables[key.name], self.cells[key.name]
            frame, whole = look_up(self.engine, frame, table, on, self.names, prefix)
            frame, own = look_up(self.engine, frame, cells, [*on, _FOLD], self.names, f"{prefix}f")
            total, others = whole[WEIGHT], less(whole, own)
        if not self._counts(key):
            return frame, Sight([others])
        weight = self.training.own(key)[WEIGHT]
        own = {WEIGHT: weight}
        if self._has_groups:
            on = [*self.members.on(key), _GROUP]
            pairs = self.engine.keep(tally(self.members.entries(key, self.rows), on, own))
            frame, own = look_up(self.engine, frame, pairs, on, [WEIGHT], f"{prefix}g")
        return frame, Sight([others], {**others, WEIGHT: total - own[WEIGHT]})

    def _look_across(self, frame: Lazy, key: Key, prefix: str) -> tuple[Lazy, nw.Expr, Parts]:
        """The level's weight, and its evidence outside the row's fold."""
        wide = [f"{name}_{fold}" for name in self.names for fold in self.side_by_side]
        on, table = self.members.on(key), self.tables[key.name]
        frame = self.engine.look_up(frame, table, on, dict(zip(wide, wide, strict=True)))
        into, picked = prefixed(prefix, self.names), {}
        for name, new in into.items():
            seen = (
                nw.when(nw.col(_FOLD) != fold).then(part)
                for fold, part in enumerate(self._by_fold(name))
            )
            picked[new] = nw.sum_horizontal(seen)
        picked[f"{prefix}_all"] = nw.sum_horizontal(self._by_fold(WEIGHT))
        # Picked at once, so that later joins do not carry every fold along.
        frame = frame.with_columns(**picked).drop(wide)
        return frame, nw.col(f"{prefix}_all"), {name: nw.col(new) for name, new in into.items()}


def _with_fold(source: Source, rows: Lazy, folds: Folds, seed: int) -> Lazy:
    name, engine = folds.columns[0], source.engine
    rows, value = rows.with_columns(source.value(name).alias(_FOLD)), nw.col(_FOLD)
    if folds.by is None:
        return rows
    kind = source.value_type(name)
    if kind_of(kind).endswith("datetime"):
        rows = engine.add(rows, {"id": engine.epoch(_FOLD, kind, "us")})
    elif kind in (pa.int64(), pa.bool_()):
        rows = rows.with_columns(id=value)
    elif kind_of(kind) == "number" and kind != pa.float64():  # too long for 64 bits
        rows = engine.add(rows, {"id": engine.col(_FOLD) % PRIME})
    else:
        rows = engine.add(rows, {"id": engine.hash(_FOLD)})
    identifier = nw.when(~value.is_null()).then(nw.col("id").cast(nw.Int64))
    if kind == pa.float64():
        whole = nw.when(~is_fraction(value) & (value.abs() < 2.0**63)).then(value)
        identifier = nw.coalesce(whole.cast(nw.Int64), identifier)
    rows = rows.with_columns(id=identifier.fill_null(0)).drop(_FOLD)
    # Natively, as narwhals would take each remainder twice to mend a sign that is already right.
    return engine.add(rows, {_FOLD: fold_of_id(engine.col("id"), folds.n_folds, seed)}).drop("id")
