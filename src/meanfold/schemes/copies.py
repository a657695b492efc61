"""Finding the copies among a table's rows, at a cost that is small beside a fit.

A large table first gets a glance at a few random rows. Only if those repeat too often is it tested,
on a part that holds whole sets of twins. `meanfold.schemes.twins` has the test and its words.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, canonical, decoded, kind_of, to_mask
from meanfold.levels import Dictionary
from meanfold.schemes.twins import Twins, classes_of, codes_of, marks_of, times_repeated
from meanfold.targets.labels import Labels

_TESTED_ROWS = 10_000
"""A table of up to so many rows is tested whole, and of a larger one a fifth or so many."""

_GLANCE = 12
"""So many times the root of the number of rows hold 72 pairs of copies, if every row has one."""

_FEWEST_AT_A_GLANCE = 4000
_RARE_CLASS = 0.4
"""A class is rare with under this much of an even share of the rows."""

_MOST_IDS = 3
"""So many columns may differ in every row, as a row number does. With more, rows do differ."""

_FRACTION = r"^[+-]?\d*\.\d*[1-9]\d*([eE][+-]?\d+)?$"

Reader: TypeAlias = Callable[[Integers | None], pa.Array]
"""Gives a column's values in some rows, which are in order, or for None in all."""


@dataclass(frozen=True)
class Rows:
    """A labelled table whose columns are read only as far as they are needed."""

    n_rows: int
    columns: Sequence[Reader]
    labels: Sequence[Reader]
    keys: Collection[int]
    """The positions of the columns that are encoded."""

    @classmethod
    def of(cls, frame: Frame, names: Sequence[str], keys: Collection[str], labels: Labels) -> Self:
        def column(name: str, rows: Integers | None) -> pa.Array:
            return frame.column(name) if rows is None else frame.rows_of(name, rows)

        def label(values: np.ndarray, rows: Integers | None) -> pa.Array:
            return pa.array(values if rows is None else values[rows])

        return cls(
            frame.n_rows,
            columns=[partial(column, name) for name in names],
            labels=[partial(label, values) for values in labels.values],
            keys={place for place, name in enumerate(names) if name in keys},
        )

    def marks(self, column: int, rows: Integers | None) -> Integers | None:
        """None for a column that is not compared: lists, mixed objects, or what cannot be read."""
        try:
            values = self.columns[column](rows)
        except (ValueError, pa.ArrowException):  # such as complex numbers, which only pass through
            return None
        if isinstance(values, pa.DictionaryArray) and len(values.dictionary) > len(values):
            values = values.dictionary_decode()
        if kind_of(values.type) in (Kind.LIST, Kind.MIXED):
            return None
        return marks_of(values, seed=len(self.labels) + column)

    def holds_fractions(self, column: int) -> bool:
        """By its first rows, which may be numbers or, in a file, their text."""
        values = decoded(self.columns[column](np.arange(min(self.n_rows, 100))))
        if not (pa.types.is_floating(values.type) or kind_of(values.type) == Kind.TEXT):
            return False
        return bool(pc.match_substring_regex(values.cast(pa.string()), _FRACTION).true_count)

    def label_marks(self, rows: Integers | None) -> Integers:
        marks = [marks_of(canonical(read(rows)), seed) for seed, read in enumerate(self.labels)]
        return np.asarray(np.sum(marks, axis=0))

    def record_marks(self, columns: Iterable[int]) -> Integers:
        """The combination of some columns, in every row."""
        record = np.zeros(self.n_rows, np.int64)
        for column in columns:
            if (marks := self.marks(column, None)) is not None:
                record += marks
        return record


def copies_among(table: Rows) -> Integers | None:
    """A number for each row that it shares with its copies, or None if there seem to be none."""
    return _copies_shown_by(table, *_twins_in(table))


def _copies_shown_by(table: Rows, twins: Twins | None, columns: list[int]) -> Integers | None:
    if twins is None:
        return None
    if twins.are_multiples():
        label = table.label_marks(None)
        sets = table.record_marks(columns) + label
        return _cut(sets, times_repeated(sets, classes_of(label)))
    if not twins.are_drawn_again():
        return None
    if twins.labels_seldom_tie:
        return codes_of(table.record_marks(columns) + table.label_marks(None))
    # Kept apart from its identical twins alone, a row would see only those that disagree with it.
    return codes_of(table.record_marks(columns))


def dependent_rows(
    frame: Frame, names: Sequence[str], keys: Collection[str], labels: Labels
) -> Integers | None:
    """A number that rows share if they must be held out together: copies, or merged records.

    Where identical rows were merged into one with a count, the twins that are left always disagree.
    """
    table = Rows.of(frame, names, keys, labels)
    twins, columns = _twins_in(table)
    if twins and labels.has_uneven_weights and labels.repeats and twins.are_merged():
        return codes_of(table.record_marks(columns))
    return _copies_shown_by(table, twins, columns)


def _twins_in(table: Rows) -> tuple[Twins | None, list[int]]:
    """The twins of the tested rows, unless they are few, and the columns that were compared."""
    rows = None
    if table.n_rows > _TESTED_ROWS:
        rng = np.random.default_rng(0)
        glanced = _random_rows(table, rng)
        columns = _compared_columns(table, glanced)
        if not columns or not _repeat_too_often(list(columns.values()), table.label_marks(glanced)):
            return None, []
        most_varied = sorted(columns, key=lambda column: _n_repeats(columns[column]))
        rows = _whole_sets(table, most_varied, rng)
    if not (columns := _compared_columns(table, rows)):
        return None, []
    keys = [marks for column, marks in columns.items() if column in table.keys]
    twins = Twins(list(columns.values()), table.label_marks(rows), keys)
    return None if twins.are_few else twins, list(columns)


def _compared_columns(table: Rows, rows: Integers | None) -> dict[int, Integers]:
    """The marks of each column but the ids. It is empty if no two rows are twins."""
    columns, ids = {}, []
    record = np.zeros(table.n_rows if rows is None else len(rows), np.int64)
    for column in range(len(table.columns)):
        if (marks := table.marks(column, rows)) is None:
            continue
        if _n_repeats(marks):
            columns[column] = marks
            record += marks
        else:
            ids.append(column)
        if len(ids) > _MOST_IDS or not _n_repeats(record):
            return {}
    # A measurement that differs in every row is no id. Only another, which repeats, outweighs it.
    if any(map(table.holds_fractions, ids)) and not any(map(table.holds_fractions, columns)):
        return {}
    return columns


def _n_repeats(marks: Integers) -> int:
    """The number of rows whose mark an earlier row has too."""
    ordered = np.sort(marks)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _random_rows(table: Rows, rng: np.random.Generator) -> Integers:
    """Some rows of all, and some of a rare class, as that is what gets oversampled."""

    def draw(n_rows: int) -> Integers:
        size = max(int(_GLANCE * math.sqrt(n_rows)), _FEWEST_AT_A_GLANCE)
        return np.sort(rng.choice(n_rows, min(size, n_rows), replace=False, shuffle=False))

    rows = draw(table.n_rows)
    labels = table.labels[0](rows)
    classes = classes_of(marks_of(canonical(labels), seed=0))
    sizes = np.bincount(classes)
    if sizes.min() >= _RARE_CLASS * len(rows) / len(sizes):
        return rows
    rarest = labels[int(np.argmax(classes == sizes.argmin()))]
    rare = np.flatnonzero(to_mask(pc.equal(table.labels[0](None), rarest).fill_null(False)))
    return np.union1d(rows, rare[draw(len(rare))])


def _repeat_too_often(columns: list[Integers], label: Integers) -> bool:
    """Whether there are more twins than if each column had been shuffled by itself."""
    if len(columns) == 1 and not classes_of(label).any():
        columns = [*columns, label]
    step = len(label) // len(columns)
    shifted = [np.roll(marks, number * step) for number, marks in enumerate(columns)]
    by_chance = _n_repeats(np.sum(shifted, axis=0))
    return _n_repeats(np.sum(columns, axis=0)) > by_chance + 3 * math.sqrt(2 * by_chance + 1)


def _whole_sets(table: Rows, columns: list[int], rng: np.random.Generator) -> Integers:
    """The rows of some random values of a column, among which each row has all of its twins."""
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


def _cut(sets: Integers, lengths: Integers) -> Integers:
    """Number the pieces that each set falls into. ``lengths`` gives their length, by row."""
    order = np.argsort(sets, kind="stable")
    place = np.arange(len(sets)) - np.searchsorted(sets[order], sets[order])
    pieces = np.empty(len(sets), np.intp)
    pieces[order] = np.cumsum(place % lengths[order] == 0) - 1
    return pieces
