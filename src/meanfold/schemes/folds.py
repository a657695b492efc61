"""`Folds`: a row sees the rows of the other folds.

`meanfold.schemes.tallies` gathers what each fold sees. The functions at the end deal rows into
folds: by the values of a column, at random, or by group.
"""

import numbers
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Operand
from meanfold.data.sorting import sort_with_order
from meanfold.data.threads import Once
from meanfold.data.values import MIXED, is_text, to_mask
from meanfold.errors import DataError, LeakageWarning, ParameterError, advise
from meanfold.evidence.sums import Evidence
from meanfold.keys import Column, Naming
from meanfold.levels import Dictionary, count_pairs, grid_cells
from meanfold.levels.hashing import text_buffers
from meanfold.schemes.leave_one_out import without_own_row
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
from meanfold.schemes.tallies import FoldTally, gather_by_splits
from meanfold.targets.labels import Labels

PRIME = 2147483647
"""The modulus of `fold_of_id`. The square of a number below it still fits into 64 bits."""

_TEXT_MULTIPLIER = 0x9E3779B97F4A7C15
"""The base of the polynomial by which text is hashed: 2**64 over the golden ratio, which is odd."""


_MOST_SAFE_FOLDS = 50
"""More folds come so close to leave-one-out that a tree can read the labels off the values."""

_MOST_FOLDS_KEPT = 10
"""For more folds, each key deals the counted observations again, which saves memory."""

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
            raise ParameterError(
                "`Folds` takes by= or column=, not both.", "Leave one out.", parameter="cv"
            )
        object.__setattr__(self, "n_folds", int(self.n_folds))

    def __repr__(self) -> str:
        if self.column is not None:
            return f"Folds(column={self.column!r})"
        if self.by is not None:
            return f"Folds({self.n_folds}, by={self.by!r})"
        return f"Folds({self.n_folds})"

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
        by = None if self.by is None else name_of(self.by)
        column = None if self.column is None else name_of(self.column)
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
        """Refuse a ``by`` column whose values were all dealt to one fold."""
        if n_used_folds < 2:
            raise DataError(
                "`cv={scheme!r}`: the few values of {column!r} all fall in one fold, so no row "
                "could see any other.",
                "Use Folds(column={column!r}), a fold for each value.",
                parameter="cv",
                column=self.by,
                scheme=self,
            )

    def bind(self, rows: TrainingRows) -> BoundScheme:
        if self.is_dealt:
            return self._bind_at_random(rows)
        dictionary, codes = Dictionary.of(rows.frame.column(self.columns[0]))
        self.require_several(len(dictionary))
        if self.by is None:
            bound = _BoundFolds(rows, codes, len(dictionary), groups=rows.groups)
        else:
            folds = deal_by_value(dictionary, self.n_folds, rows.seed).take(codes)
            if folds.min() == folds.max():
                self.require_separation(n_used_folds=1)
            bound = _BoundFolds(rows, folds, self.n_folds, groups=codes)
        if rows.groups is not None:
            n_groups = int(rows.groups.max()) + 1
            require_groups_apart(~is_nested(rows.groups, n_groups, bound.folds), self)
        return bound

    def _bind_at_random(self, rows: TrainingRows) -> BoundScheme:
        rng = np.random.default_rng(rows.seed)
        classes = _first_classes(rows.labels)
        if rows.groups is not None:
            folds = deal_groups(rows.groups, classes, self.n_folds, rng).take(rows.groups)
            return _BoundFolds(rows, folds, self.n_folds, groups=rows.groups)
        folds = deal_rows(len(rows.labels), classes, self.n_folds, rng)
        if rows.labels.weights_are == "counts":
            return _BoundCounts(rows, folds, self.n_folds)
        return _BoundFolds(rows, folds, self.n_folds, groups=None)


def _first_classes(labels: Labels) -> Integers | None:
    """The class of each row in the first target that has classes, by which folds are stratified."""
    for target, values in zip(labels.targets.each, labels.values, strict=True):
        if target.kind != "continuous":
            return values
    return None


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
    """Training rows of which each has its fold."""

    def __init__(
        self, rows: TrainingRows, folds: Integers, n_folds: int, *, groups: Integers | None
    ) -> None:
        self.labels = rows.labels
        self.groups = groups
        self.folds = folds
        self.n_folds = n_folds
        self.seed = rows.seed
        self._tally = FoldTally(rows.labels, folds, n_folds)

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        self._require_few_folds()
        for fold in range(self.n_folds):
            tested = self.folds == fold
            yield np.flatnonzero(~tested), np.flatnonzero(tested)

    def _require_few_folds(self) -> None:
        if self.n_folds > MAX_REFITS:
            raise ParameterError(
                "Quantiles, min, max, Joint, Tokens and OptimalBins are computed afresh in every "
                "fold, so their limit is {limit} folds, not {count:,}.",
                "Use fewer; for ids or groups, `Folds(5, by=...)`.",
                parameter="cv",
                limit=MAX_REFITS,
                count=self.n_folds,
            )

    def gather(self, entries: Entries) -> KeyEvidence:
        if entries.summarised:
            self._require_few_folds()
        gathered = self._tally.gather(entries)
        if entries.counted and self._rows_are_alike:
            # A count holds no labels, so it may see the row's own fold too, and is then less noisy.
            return replace(gathered, count=self._other_rows(entries, gathered.total))
        return gathered

    def _other_rows(self, entries: Entries, total: Evidence) -> VisibleCells:
        """What statistics without labels see. Without weights, a level's rows all see the same."""
        overall = self.labels.overall
        if entries.labels.weight is not None:
            return without_own_row(entries, total, overall)
        others = Evidence(np.maximum(total.weight - 1.0, 0), np.zeros(total.total.shape))
        return VisibleCells(
            (entries.n_levels,),
            entries.codes,
            lambda at: VisibleEvidence(others.block(at), overall),
        )

    @cached_property
    def _rows_are_alike(self) -> bool:
        """Whether leaving out a row tells neither its weight nor its group's size."""
        grouped = self.groups is not None and np.bincount(self.groups).max() > 1
        return not grouped and not self.labels.has_uneven_weights


class _BoundCounts(_BoundFolds):
    """Rows whose weights count observations, which are dealt to the folds one by one.

    A row gets what one of its observations would: that one lies in the row's fold, and the others
    fall anywhere.
    """

    def __init__(self, rows: TrainingRows, folds: Integers, n_folds: int) -> None:
        super().__init__(rows, folds, n_folds, groups=None)
        self._deal = deal = partial(_deal_counts, rows.labels.weights(), folds, n_folds, rows.seed)
        self._kept = Once(lambda: list(deal()))

    def gather(self, entries: Entries) -> KeyEvidence:
        return gather_by_splits(entries, self.labels, self.shares())

    def shares(self) -> Iterator[tuple[Floats, Integers]]:
        return iter(self._kept()) if self.n_folds <= _MOST_FOLDS_KEPT else self._deal()


def _deal_counts(
    weight: Floats, folds: Integers, n_folds: int, seed: int
) -> Iterator[tuple[Floats, Integers]]:
    """For each fold, the share of each row's observations that lie outside it, and its rows."""
    rng = np.random.default_rng([seed, 0, 2])  # a stream apart from that of the folds
    observations = np.maximum(weight, 1)
    undealt = (observations - 1).astype(np.int64)
    for fold in range(n_folds):
        folds_left = n_folds - fold
        dealt = rng.binomial(undealt, 1 / folds_left) if folds_left > 1 else undealt
        is_tested = folds == fold
        yield 1 - (dealt + is_tested) / observations, np.flatnonzero(is_tested)
        undealt -= dealt


def fold_of_id(identifier: Operand, n_folds: int, seed: int) -> Operand:
    """The fold of a 64-bit integer: the same on every engine, as no step overflows."""
    return fold_of_seeded(seeded(identifier, seed), n_folds)


def seeded(identifier: Operand, seed: int) -> Operand:
    """The first half of `fold_of_id`. An engine keeps it as a column, as it is read four times."""
    positive = identifier % PRIME + PRIME  # SQL's remainder keeps the sign
    return (positive * 1103515245 + (12345 + seed % PRIME)) % PRIME


def fold_of_seeded(mixed: Operand, n_folds: int) -> Operand:
    """The second half of `fold_of_id`."""
    mixed = (mixed * mixed + 1013904223) % PRIME
    mixed = (mixed * mixed + 1664525) % PRIME
    return mixed % n_folds


def deal_by_value(dictionary: Dictionary, n_folds: int, seed: int) -> Integers:
    """The fold of each value of a dictionary, from the value alone. A missing one counts as 0."""
    values = dictionary.values.drop_null()
    identifiers = np.zeros(len(dictionary), np.int64)
    if len(values):
        identifiers[to_mask(dictionary.values.is_valid())] = _identifiers(values)
    return np.asarray(fold_of_id(identifiers, n_folds, seed))


def _identifiers(values: pa.Array) -> Integers:
    """A 64-bit integer for each value. Equal values get the same one, whatever their type."""
    if is_text(values.type) or values.type == MIXED:
        return _hashes_of_text(values)
    numbers = values.to_numpy(zero_copy_only=False)
    if numbers.dtype.kind == "f":  # A whole number counts as an integer, and any other by its bits.
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        integers = np.where(is_whole, numbers, 0).astype(np.int64)
        return np.where(is_whole, integers, numbers.view(np.int64))
    if numbers.dtype.kind in "mM":  # Times and durations count in microseconds.
        return np.asarray(numbers.astype(f"{numbers.dtype.kind}8[us]").view(np.int64))
    if numbers.dtype.kind == "O":  # NumPy has no type for these, such as decimals.
        return _hashes_of_text(values.cast(pa.string()))
    if numbers.dtype.kind == "u":  # The largest would wrap around.
        numbers = numbers % PRIME
    return np.asarray(numbers.astype(np.int64))


def _hashes_of_text(texts: pa.Array) -> Integers:
    """A polynomial in the bytes of each text, from one running sum over all bytes."""
    offsets, data = text_buffers(texts)
    lengths = np.diff(offsets)
    powers = np.cumprod(np.full(lengths.max() + 1, _TEXT_MULTIPLIER, np.uint64))
    place_in_text = np.arange(offsets[0], offsets[-1]) - np.repeat(offsets[:-1], lengths)
    running = np.cumsum(powers[place_in_text] * data[offsets[0] : offsets[-1]])
    at_edges = np.append(np.uint64(0), running)[offsets - offsets[0]]
    return np.asarray(np.diff(at_edges).view(np.int64))


def deal_rows(
    n_rows: int, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """The fold of each row, at random. The folds are of equal size overall and in each class.

    Shuffling millions of rows would cost as much as encoding them. Instead every row draws a fold,
    and the few rows too many in a fold, picked at random, move to folds that have too few.
    """
    folds = rng.integers(0, n_folds, n_rows, np.uint16)
    if classes is None:
        classes = np.zeros(n_rows, np.int8)
    shape = (int(classes.max()) + 1, n_folds)
    drawn = count_pairs(classes, folds, shape)
    # Classes are dealt one after the other around the folds, so the remainders even out too.
    ends = np.concatenate([[0], np.cumsum(drawn.sum(axis=1))])
    due = np.diff((ends[:, None] + rng.permutation(n_folds)) // n_folds, axis=0)
    # From here on, a cell is one class in one fold.
    surplus = (drawn - due).ravel()
    too_many = np.maximum(surplus, 0)
    too_few = too_many - surplus
    # A sample of this share of the rows nearly always holds enough of every overfull cell.
    share = ((2 * too_many + 20) / np.maximum(drawn.ravel(), 1))[too_many > 0].max(initial=0)
    while True:
        picked = rng.choice(n_rows, min(int(share * n_rows), n_rows), replace=False)
        cells, order = sort_with_order(grid_cells(classes[picked], folds[picked], shape))
        place_in_cell = np.arange(len(cells)) - np.searchsorted(cells, cells)
        moves = place_in_cell < too_many[cells]
        if moves.sum() == too_many.sum():
            break
        share *= 4
    # The moving rows and the free places are both in order of class, so each row keeps its class.
    folds[picked[order[moves]]] = np.repeat(np.arange(len(surplus)), too_few) % n_folds
    return folds


def deal_groups(
    groups: Integers, classes: Integers | None, n_folds: int, rng: np.random.Generator
) -> Integers:
    """The fold of each group, given the group of each row.

    Groups are dealt class by class and from the largest, along the folds and back again, so that
    the folds come out alike in size and in their classes.
    """
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise DataError(
            "`groups` has a single value, so no row could see any other.",
            "Give at least two groups.",
            parameter="groups",
        )
    group_class = np.zeros(len(sizes), np.intp)
    if classes is not None:
        # The class of a random row of each group: its only class, or one drawn by their shares.
        shuffled = rng.permutation(len(groups))
        group_class[groups[shuffled]] = classes[shuffled]
    # Sizes are compared roughly, so that the seed matters even where they all differ.
    rough_sizes = sizes * rng.uniform(0.8, 1.25, len(sizes))
    turn = np.empty(len(sizes), np.intp)
    turn[np.lexsort((-rough_sizes, group_class))] = np.arange(len(sizes)) % (2 * n_folds)
    return np.minimum(turn, 2 * n_folds - 1 - turn)
