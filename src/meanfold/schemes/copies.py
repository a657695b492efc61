"""Finding the copies among a table's rows, at a cost that is small beside a fit.

Copies are what oversampling, a bootstrap or loading a table twice leaves. They must share a fold,
or a row would see its own label in its copy.

A large table first gets a glance at a few random rows. Only if those repeat too often is it tested,
on a part that holds whole sets of twins. `meanfold.schemes.twins` has the test and its words.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.sorting import random_rows
from meanfold.data.values import Kind, canonical, decoded, kind_of, to_mask
from meanfold.levels import Dictionary
from meanfold.schemes.scheme import MOST_ROWS_SHARED
from meanfold.schemes.twins import (
    Twins,
    classes_of,
    codes_of,
    marks_of,
    marks_of_codes,
    times_repeated,
)
from meanfold.targets.labels import Labels

_TESTED_ROWS = 10_000
"""A table of up to so many rows is tested whole, and of a larger one a fifth or so many."""

_GLANCE = 12
"""So many times the root of the number of rows hold 72 pairs of copies, if every row has one."""

_FEWEST_AT_A_GLANCE = 4000
"""A glance takes at least so many rows, as they cost next to nothing."""

_RARE_CLASS = 0.4
"""A class is rare with under this much of an even share of the rows."""

_MOST_IDS = 3
"""So many columns may differ in every row, as a row number does. With more, rows do differ."""

_FRACTION = r"^[+-]?\d*\.\d*[1-9]\d*([eE][+-]?\d+)?$"
"""Matches the text of a number that is not whole."""

_ROWS_FOR_FRACTIONS = 100
"""So many first rows show whether a column holds fractions."""

Reader: TypeAlias = Callable[[Integers | None], pa.Array]
"""Gives a column's values in some rows, whose numbers ascend. Given None, it reads all rows."""

Coder: TypeAlias = Callable[[], tuple[Dictionary, Integers]]
"""Gives a column's distinct values, and the code of each row."""


@dataclass(frozen=True)
class Rows:
    """A labelled table whose columns are read only as far as they are needed."""

    n_rows: int
    columns: Sequence[Reader]
    labels: Sequence[Reader]
    """A reader for each target."""
    keys: Collection[int]
    """The positions of the columns that are encoded."""
    coders: Mapping[int, Coder] = field(default_factory=dict)
    """By position, the columns whose codes are made anyway, so that they need no more hashing."""

    @classmethod
    def of(
        cls,
        frame: Frame,
        names: Sequence[str],
        keys: Collection[str],
        labels: Labels,
        hashed: Collection[str] = (),
    ) -> Self:
        """The columns ``names`` of a frame in memory, of which ``keys`` are encoded.

        The fit hashes the columns ``hashed`` anyway, so a small frame keeps their codes for both.
        """
        shared = hashed if frame.n_rows <= MOST_ROWS_SHARED else ()

        def column(name: str, rows: Integers | None) -> pa.Array:
            if rows is None:
                return frame.column(name)
            # The fit converts all rows of a key anyway.
            return frame.column(name).take(rows) if name in keys else frame.rows_of(name, rows)

        def label(values: np.ndarray, rows: Integers | None) -> pa.Array:
            return pa.array(values if rows is None else values[rows])

        return cls(
            frame.n_rows,
            columns=[partial(column, name) for name in names],
            labels=[partial(label, values) for values in labels.values],
            keys={place for place, name in enumerate(names) if name in keys},
            coders={
                place: partial(Dictionary.of_column, frame, name, keep=True)
                for place, name in enumerate(names)
                if name in shared
            },
        )

    def marks(self, column: int, rows: Integers | None) -> Integers | None:
        """The marks of a column in some rows.

        It is None for a column that is not compared: lists, mixed objects, or what cannot be read.
        """
        if column not in self.coders:
            return self._marks_of_values(column, rows)
        dictionary, codes = self.coders[column]()
        if not _is_compared(dictionary.values):
            return None
        return marks_of_codes(codes if rows is None else codes.take(rows), seed=column)

    def _marks_of_values(self, column: int, rows: Integers | None) -> Integers | None:
        try:
            values = self.columns[column](rows)
        except (ValueError, pa.ArrowException):  # as for complex numbers, which pass through
            return None
        if isinstance(values, pa.DictionaryArray) and len(values.dictionary) > len(values):
            values = values.dictionary_decode()
        return marks_of(values, len(self.labels) + column) if _is_compared(values) else None

    def holds_fractions(self, column: int) -> bool:
        """Whether a column's first rows hold fractions, as numbers or, in a file, as text."""
        values = decoded(self.columns[column](np.arange(min(self.n_rows, _ROWS_FOR_FRACTIONS))))
        if not (pa.types.is_floating(values.type) or kind_of(values.type) == Kind.TEXT):
            return False
        return bool(pc.match_substring_regex(values.cast(pa.string()), _FRACTION).true_count)

    def label_marks(self, rows: Integers | None) -> Integers:
        """The marks of the labels of all targets together, in some rows."""
        marks = [marks_of(canonical(read(rows)), seed) for seed, read in enumerate(self.labels)]
        return np.asarray(np.sum(marks, axis=0))

    def record_marks(self, columns: Iterable[int]) -> Integers:
        """The marks of some columns together, in every row.

        Folds are drawn by these, so they do not come from the `coders`, whose order may vary.
        """
        record = np.zeros(self.n_rows, np.int64)
        for column in columns:
            marks = self._marks_of_values(column, None)
            if marks is not None:
                record += marks
        return record


def _is_compared(values: pa.Array) -> bool:
    return kind_of(values.type) not in (Kind.LIST, Kind.MIXED)


class _Repeats(NamedTuple):
    """The twins among the tested rows of a table."""

    twins: Twins
    columns: list[int]
    """The positions of the columns that were compared."""


def copies_among(table: Rows) -> Integers | None:
    """A number for each row that it shares with its copies, or None if there seem to be none."""
    repeats = _repeats_in(table)
    return None if repeats is None else _copies_shown_by(table, repeats)


def dependent_rows(
    frame: Frame, names: Sequence[str], keys: Collection[str], labels: Labels
) -> Integers | None:
    """A number that rows share if they must be held out together: copies, or merged records.

    Where identical rows were merged into one with a count, the twins that are left always disagree.
    """
    table = Rows.of(frame, names, keys, labels)
    repeats = _repeats_in(table)
    if repeats is None:
        return None
    if labels.has_uneven_weights and labels.repeats and repeats.twins.are_merged():
        return codes_of(table.record_marks(repeats.columns))
    return _copies_shown_by(table, repeats)


def _copies_shown_by(table: Rows, repeats: _Repeats) -> Integers | None:
    """Number the copies in the whole table, if the tested rows show that it has any."""
    twins, columns = repeats
    if twins.are_multiples():
        label = table.label_marks(None)
        sets = table.record_marks(columns) + label
        return _cut_into_pieces(sets, times_repeated(sets, classes_of(pa.array(label))))
    if not twins.are_drawn_again():
        return None
    if twins.labels_seldom_tie:
        return codes_of(table.record_marks(columns) + table.label_marks(None))
    # Kept apart from its identical twins alone, a row would see only those that disagree with it.
    return codes_of(table.record_marks(columns))


def _repeats_in(table: Rows) -> _Repeats | None:
    """The twins of the tested rows, or None if they are too few to matter."""
    rows = None
    if table.n_rows > _TESTED_ROWS:
        rng = np.random.default_rng(0)
        glanced = _rows_for_a_glance(table, rng)
        columns = _compared_columns(table, glanced)
        marks = list(columns.values())
        if len(marks) == 1:
            label = table.label_marks(glanced)
            if not classes_of(pa.array(label)).any():
                marks.append(label)  # One column is no evidence, but amounts can be a second.
        if not marks or not _repeat_too_often(marks):
            return None
        most_varied_first = sorted(columns, key=lambda column: _n_repeats(columns[column]))
        rows = _whole_sets(table, most_varied_first, rng)
    columns = _compared_columns(table, rows)
    if not columns:
        return None
    keys = [marks for column, marks in columns.items() if column in table.keys]
    twins = Twins(list(columns.values()), table.label_marks(rows), keys)
    return None if twins.are_few else _Repeats(twins, list(columns))


def _compared_columns(table: Rows, rows: Integers | None) -> dict[int, Integers]:
    """The marks of each column but the ids, by its position. It is empty if no rows are twins."""
    columns = {}
    ids = []
    record = np.zeros(table.n_rows if rows is None else len(rows), np.int64)
    for column in range(len(table.columns)):
        marks = table.marks(column, rows)
        if marks is None:
            continue
        if _n_repeats(marks):
            columns[column] = marks
            record += marks
        else:
            ids.append(column)
        if len(ids) > _MOST_IDS or not _n_repeats(record):
            return {}
    # A measurement that differs in every row is no id, and shows that the rows are no copies. Only
    # another measurement, which does repeat, outweighs it.
    if any(map(table.holds_fractions, ids)) and not any(map(table.holds_fractions, columns)):
        return {}
    return columns


def _n_repeats(marks: Integers) -> int:
    """The number of rows whose mark an earlier row has too."""
    ordered = np.sort(marks)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _rows_for_a_glance(table: Rows, rng: np.random.Generator) -> Integers:
    """Draw some rows of all, and some more of a rare class, as that is what gets oversampled."""

    def draw(n_rows: int) -> Integers:
        size = max(int(_GLANCE * math.sqrt(n_rows)), _FEWEST_AT_A_GLANCE)
        return random_rows(n_rows, size, rng)

    rows = draw(table.n_rows)
    labels = table.labels[0](rows)
    classes = classes_of(canonical(labels))
    sizes = np.bincount(classes)
    if sizes.min() >= _RARE_CLASS * len(rows) / len(sizes):
        return rows
    rarest = labels[int(np.argmax(classes == sizes.argmin()))]
    rare = np.flatnonzero(to_mask(pc.equal(table.labels[0](None), rarest).fill_null(False)))
    return np.union1d(rows, rare[draw(len(rare))])


def _repeat_too_often(columns: list[Integers]) -> bool:
    """Whether there are more twins than if each column had been shuffled by itself."""
    # Rolling each column by another distance parts the rows as a shuffle would.
    step = len(columns[0]) // len(columns)
    shifted = [np.roll(marks, number * step) for number, marks in enumerate(columns)]
    by_chance = _n_repeats(np.sum(shifted, axis=0))
    standard_error = math.sqrt(2 * by_chance + 1)  # of the difference of two such counts
    return _n_repeats(np.sum(columns, axis=0)) > by_chance + 3 * standard_error


def _whole_sets(table: Rows, columns: list[int], rng: np.random.Generator) -> Integers:
    """Choose rows to test, among which each row has all of its twins.

    They are the rows of some random values of the first column. If those are too many, the next
    column narrows them down in the same way.
    """
    wanted = max(_TESTED_ROWS, table.n_rows // 5)
    rows = np.arange(table.n_rows)
    for column in columns:
        values = table.columns[column](None if len(rows) == table.n_rows else rows)
        codes = Dictionary.of(values)[1]
        sizes = np.bincount(codes)
        order = rng.permutation(len(sizes))
        is_chosen = np.zeros(len(sizes), bool)
        is_chosen[order[: np.searchsorted(np.cumsum(sizes[order]), wanted) + 1]] = True
        rows = rows[is_chosen[codes]]
        if len(rows) <= 2 * wanted:
            break
    return rows


def _cut_into_pieces(sets: Integers, lengths: Integers) -> Integers:
    """Number the pieces that each set falls into. ``lengths`` gives their length, by row."""
    order = np.argsort(sets, kind="stable")
    place_in_set = np.arange(len(sets)) - np.searchsorted(sets[order], sets[order])
    pieces = np.empty(len(sets), np.intp)
    pieces[order] = np.cumsum(place_in_set % lengths[order] == 0) - 1
    return pieces
