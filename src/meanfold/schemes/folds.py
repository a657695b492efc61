"""Out of fold: a row sees the rows of the other folds."""

import numbers
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.errors import DataError, LeakageWarning, MeanfoldError, ParameterError, advise
from meanfold.keys import Column, Naming
from meanfold.levels import Dictionary, grid_cells, number_combinations
from meanfold.schemes.fold_assignment import deal_by_value, deal_groups, deal_rows, fold_of_id
from meanfold.schemes.leave_one_out import without_own_row
from meanfold.schemes.refitting import gather_by_splits
from meanfold.schemes.scheme import (
    BoundScheme,
    Entries,
    KeyEvidence,
    Scheme,
    TrainingRows,
    VisibleCells,
    VisibleEvidence,
    is_nested,
    require_groups_apart,
)

_MOST_SAFE_FOLDS = 50

MAX_REFITS = 100
"""The most folds for what is computed afresh in each: quantiles and `Joint`."""


@dataclass(frozen=True)
class Folds(Scheme):
    """A training row sees the rows of the other folds. ``cv=5`` is short for ``Folds(5)``.

    Folds are drawn at random, and stratified for classes. With ``groups=`` passed to
    `fit_transform`, each group stays in one fold. Without, so do the copies of a row that
    oversampling leaves. A lazy frame needs ``by`` or ``column``.

    Parameters
    ----------
    n_folds : int, default=5
        The number of folds. More than 50 come close to `LeaveOneOut`, and give a `LeakageWarning`.
    by : str or int, optional
        A column from whose value, and the seed, the fold is derived. Rows with one value share a
        fold, and integers give the same folds on every engine.
    column : str or int, optional
        A column that already holds the folds. A row sees those with another value in it.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": "Oslo", "fold": [1, 1, 2, 2], "sold": [1, 1, 1, 0]})
    >>> encoder = mf.TargetEncoder(cv=mf.Folds(column="fold"), smooth=0)
    >>> encoder.fit_transform(train, "sold")["city"].tolist()
    [0.5, 0.5, 1.0, 1.0]
    """

    n_folds: int = 5
    _: KW_ONLY
    by: Column | None = None
    column: Column | None = None

    has_splits = True

    def __post_init__(self) -> None:
        if not isinstance(self.n_folds, numbers.Integral) or not 2 <= self.n_folds <= 10_000:
            raise ParameterError(
                "The number of folds must be a whole number from 2 to 10,000, not {count!r}.",
                "For one fold a row, use `LeaveOneOut()`.",
                parameter="cv",
                count=self.n_folds,
            )
        if self.by is not None and self.column is not None:
            raise MeanfoldError("Folds takes by= or column=, not both.")
        object.__setattr__(self, "n_folds", int(self.n_folds))

    def __repr__(self) -> str:
        if self.column is not None:
            return f"Folds(column={self.column!r})"
        return f"Folds({self.n_folds}{'' if self.by is None else f', by={self.by!r}'})"

    @property
    def group_column(self) -> str | None:
        return None if self.by is None else str(self.by)

    @property
    def fold_column(self) -> str | None:
        return None if self.column is None else str(self.column)

    @property
    def is_random(self) -> bool:
        return self.column is None

    @property
    def is_dealt(self) -> bool:
        return not self.columns

    def fold_of(self, ids: Integers, random_state: int = 0) -> Integers:
        """Return the folds that ``by`` gives whole-number ``ids`` under a ``random_state``.

        Examples
        --------
        >>> import meanfold as mf
        >>> mf.Folds(2).fold_of([1, 2, 3, 1])
        array([0, 1, 0, 0])
        """
        return np.asarray(fold_of_id(np.asarray(ids, np.int64), self.n_folds, random_state))

    def resolve(self, name_of: Naming) -> Self:
        if self.column is None:
            _warn_if_many(self, self.n_folds)
        by, column = (None if name is None else name_of(name) for name in (self.by, self.column))
        return replace(self, by=by, column=column)

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> str | None:
        if self.columns:
            return None
        if groups is not None:
            return (
                f"To keep each group in one fold, use cv=mf.Folds({self.n_folds}, by={groups!r})."
            )
        return (
            f"Derive the folds from a row id: cv=mf.Folds({self.n_folds}, by='row_id'). The id "
            f"must be the same each time that X is read. If X has none, add one with "
            f"{adding_row_id}."
        )

    def require_several(self, n_values: int) -> None:
        """Refuse a ``by`` or ``column`` column that cannot separate any rows."""
        if n_values < 2:
            raise DataError(
                "`cv={scheme!r}`: column {column!r} has a single value, so no row could see any "
                "other.",
                "Use a column with at least two.",
                parameter="cv",
                column=self.columns[0],
                scheme=self,
            )
        if self.column is not None:
            _warn_if_many(self, n_values)

    def require_separation(self, n_used_folds: int) -> None:
        if n_used_folds < 2:
            raise MeanfoldError(
                f"cv={self!r}: the few values of {self.by!r} all fall in one fold, so no row "
                f"could see any other. Use Folds(column={self.by!r}), a fold for each value."
            )

    def bind(self, rows: TrainingRows) -> BoundScheme:
        groups = rows.groups
        if not self.columns:
            counts = rows.labels.weights_are == "counts" and groups is None
            bound = _BoundCounts if counts else _BoundFolds
            return bound(rows, self._draw(rows), self.n_folds, groups)
        dictionary, codes = Dictionary.of(rows.frame.column(self.columns[0]))
        self.require_several(len(dictionary))
        folds, n_folds = codes, len(dictionary)
        if self.by is not None:
            folds = deal_by_value(dictionary, self.n_folds, rows.seed).take(codes)
            n_folds = self.n_folds
            self.require_separation(1 + int(folds.min() < folds.max()))
        if groups is not None:
            require_groups_apart(~is_nested(groups, int(groups.max()) + 1, folds), self)
        return _BoundFolds(rows, folds, n_folds, groups if self.by is None else codes)

    def _draw(self, rows: TrainingRows) -> Integers:
        labels, rng = rows.labels, np.random.default_rng(rows.seed)
        pairs = zip(labels.targets.each, labels.values, strict=True)
        classes = next((values for target, values in pairs if target.kind != "continuous"), None)
        if rows.groups is None:
            return deal_rows(len(labels), classes, self.n_folds, rng)
        return deal_groups(rows.groups, classes, self.n_folds, rng).take(rows.groups)


def _warn_if_many(folds: Folds, count: int) -> None:
    if count > _MOST_SAFE_FOLDS:
        advise(
            "`cv={scheme!r}` makes {count:,} folds. So many come close to leave-one-out, whose "
            "values tell a tree the labels.",
            "Use 5 to 20; for ids or groups, `Folds(5, by=...)`.",
            scheme=folds,
            count=count,
            category=LeakageWarning,
        )


class _BoundFolds(BoundScheme):
    def __init__(
        self, rows: TrainingRows, folds: Integers, n_folds: int, groups: Integers | None
    ) -> None:
        self.rows, self.folds, self.n_folds, self.groups = rows, folds, n_folds, groups
        self.labels = rows.labels
        by_fold = rows.labels.tally(folds, n_folds)
        everything = by_fold.map(lambda part: part.sum(axis=-1, keepdims=True, dtype=float))
        self.visible = (everything - by_fold).or_else(everything)
        self.scale = everything.weight / self.visible.weight

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        if self.n_folds > MAX_REFITS:
            raise ParameterError(
                "Quantiles, min, max and Joint are computed afresh in every fold, so their limit "
                "is {limit} folds, not {count:,}.",
                "Use fewer; for ids or groups, `Folds(5, by=...)`.",
                parameter="cv",
                limit=MAX_REFITS,
                count=self.n_folds,
            )
        for fold in range(self.n_folds):
            tested = self.folds == fold
            yield np.flatnonzero(~tested), np.flatnonzero(tested)

    def gather(self, entries: Entries) -> KeyEvidence:
        if entries.summarised:
            gathered = gather_by_splits(entries, self.labels, self.shares())
        elif entries.n_levels * self.n_folds <= 3 * len(entries.codes) + 10_000:
            gathered = self._gather_grid(entries)
        else:
            gathered = self._gather_pairs(entries)
        if entries.counted and self._rows_are_alike:
            count = without_own_row(entries, gathered.total, self.labels.overall)
            return replace(gathered, count=count)
        return gathered

    @cached_property
    def _rows_are_alike(self) -> bool:
        """Whether leaving out a row tells neither its weight nor its group's size."""
        grouped = self.groups is not None and np.bincount(self.groups).max() > 1
        return not grouped and not self.rows.labels.has_uneven_weights

    def _gather_grid(self, entries: Entries) -> KeyEvidence:
        """All folds in one pass, over a cell for every fold and level."""
        shape = (self.n_folds, entries.n_levels)
        cells = grid_cells(entries.spread(self.folds), entries.codes, shape)
        own = entries.labels.tally(cells, shape[0] * shape[1], narrow=True)
        own = own.map(lambda part: part.reshape(*part.shape[:-1], *shape))
        total = own.map(lambda part: part.sum(axis=-2, dtype=part.dtype).astype(float, copy=False))
        visible, scale = self.visible.map(lambda part: part[..., None]), self.scale[:, None]

        def see(block: slice) -> VisibleEvidence:
            others = total.map(lambda whole, part: whole[..., None, block] - part[..., block], own)
            return VisibleEvidence(others, visible, scale)

        return KeyEvidence(total, [VisibleCells(shape, cells, see)])

    def _gather_pairs(self, entries: Entries) -> KeyEvidence:
        """The same where most of that grid would be empty: a cell for each pair that occurs."""
        members = [entries.codes, entries.spread(self.folds)]
        cells, (levels, folds) = number_combinations(members, [entries.n_levels, self.n_folds])
        own = entries.labels.tally(cells, len(levels))
        total = own.added_up(levels, entries.n_levels)

        def see(block: slice) -> VisibleEvidence:
            others = total.take(levels[block]) - own.block(block)
            return VisibleEvidence(
                others, self.visible.take(folds[block]), self.scale.take(folds[block])
            )

        return KeyEvidence(total, [VisibleCells((len(levels),), cells, see)])


class _BoundCounts(_BoundFolds):
    """A counted row gets what one of its observations would, if those were dealt to the folds."""

    def gather(self, entries: Entries) -> KeyEvidence:
        return gather_by_splits(entries, self.labels, self.shares())

    def shares(self) -> Iterator[tuple[Floats, Integers]]:
        weight, rng = self.labels.weights(), np.random.default_rng([self.rows.seed, 0, 2])
        others = np.maximum(weight - 1, 0).astype(np.int64)
        for fold in range(self.n_folds):
            dealt, tested = rng.binomial(others, 1 / (self.n_folds - fold)), self.folds == fold
            others -= dealt
            yield 1 - (dealt + tested) / np.maximum(weight, 1), np.flatnonzero(tested)
