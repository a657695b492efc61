"""The checked training rows, and how they are grouped into tables of evidence.

`inputs` makes a `LazyTraining`. Every kind of fit then starts from its methods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import narwhals.stable.v2 as nw

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    ROWS,
    WEIGHT,
    amount_indices,
    as_columns,
    label_column,
    roll_up,
    row_sums,
    summed_columns,
    tally,
    to_evidence,
)
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.table import LazyTable
from meanfold.evidence.sums import Evidence, Meaning, Totals
from meanfold.keys import Key, Path, partitions_among, summed_by
from meanfold.plan.outputs import Plan

_KEYS_AT_A_TIME = 12
"""Planning a query takes as long as its rows are wide, so more keys are grouped in batches."""

_MOST_ROWS_COPIED = 2_000_000
"""Up to so many rows, each batch of keys reads a narrow copy of them."""


@dataclass(frozen=True)
class LazyTraining:
    """Checked training rows on an engine, and the plan for encoding them."""

    plan: Plan
    members: Members
    rows: Lazy
    """The user's columns, the members of the keys, the labels as numbers and the weight."""
    n_rows: int
    is_weighted: bool = False
    """Whether any row may weigh other than 1."""
    has_uneven_weights: bool = False
    """Whether the rows that have weight differ in it."""
    weights_are: Meaning = "repeats"
    groups: str | None = None
    """The user's column that was given as ``groups``."""

    @property
    def source(self) -> LazyTable:
        return self.members.source

    @property
    def engine(self) -> Engine:
        return self.members.engine

    @property
    def weight_and_labels(self) -> list[str]:
        """The columns of `rows` from which the evidence of a row is made."""
        return [ROW_WEIGHT, *summed_columns(self.plan)]

    # The evidence of one row

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        """Return a key's entries, with all the columns that `entry_sums` reads."""
        return self.with_anchors(key, self.members.entries(key, rows))

    def entry_sums(self, key: Key) -> dict[str, nw.Expr]:
        """Express the evidence of each of a key's `entries` by itself."""
        return self.weighted_sums(key, self.members.entry_weight(key, nw.col(ROW_WEIGHT)))

    def weighted_sums(self, key: Key | None, weight: nw.Expr) -> dict[str, nw.Expr]:
        """Express the evidence of each entry of a key, or of each row, if it has this weight."""
        anchors = {} if key is None else self._anchor_columns(key)
        return row_sums(self.plan, weight, anchors)

    def summands(self, key: Key | None = None) -> dict[str, nw.Expr]:
        """Express what a table adds up over a key's entries or, without a key, over the rows.

        That is their evidence and, where there are weights, a count of those that have weight.
        """
        sums = self.weighted_sums(None, nw.col(ROW_WEIGHT)) if key is None else self.entry_sums(key)
        if self.is_weighted:
            sums[ROWS] = (sums[WEIGHT] > 0).cast(nw.Float64)
        return sums

    # The evidence of many rows

    def tally_keys(self, rows: Lazy, *, also_by: Sequence[str] = ()) -> dict[Path, SizedFrame]:
        """Compute a table for each key, with the evidence by level and by the columns ``also_by``.

        ``rows`` are the training rows, with those columns added.
        """
        keys = self.plan.keys
        wants_copies = len(keys) > _KEYS_AT_A_TIME and self.n_rows <= _MOST_ROWS_COPIED
        tables = {}
        for start in range(0, len(keys), _KEYS_AT_A_TIME):
            batch = keys[start : start + _KEYS_AT_A_TIME]
            batch_rows = self._narrow_copy(rows, batch, also_by) if wants_copies else rows
            for key in batch:
                by = [*self.members.on(key), *also_by]
                tallied = tally(self.entries(key, batch_rows), by, self.summands(key))
                tables[key.path] = self.engine.keep(tallied)
        return tables

    def roll_up_keys(self, cells: Mapping[Path, SizedFrame]) -> dict[Path, SizedFrame]:
        """Compute each key's evidence by level, from tables that are grouped by further columns."""
        return {
            key.path: self.engine.keep(
                roll_up(cells[key.path].frame, self.members.on(key), self.summands(key))
            )
            for key in self.plan.keys
        }

    def tally_all(
        self, rows: Lazy, by: str, cells: Mapping[Path, SizedFrame], keys: Sequence[Key]
    ) -> Lazy:
        """Group the evidence of all rows by a column, by which ``cells`` are grouped too.

        The cells of one of ``keys`` save a pass, if they hold each row once and as it is.
        """
        for key in partitions_among(keys):
            if summed_by(key) is None and not self._anchor_columns(key):
                return roll_up(cells[key.path].frame, [by], self.summands())
        return tally(rows, [by], self.summands())

    def _narrow_copy(self, rows: Lazy, keys: Sequence[Key], also: Sequence[str]) -> Lazy:
        columns = dict.fromkeys(name for key in keys for name in self.members.read_by(key))
        return self.engine.keep(rows.select(*columns, *self.weight_and_labels, *also)).frame

    def overall(self) -> Evidence:
        """Compute the evidence of all rows as one set."""
        return self._added_up(self.rows, self.summands())

    def overall_in(self, tallied: SizedFrame) -> Evidence:
        """Compute `overall` from any tally of the rows' `summands`, which saves a pass."""
        return self._added_up(tallied.frame, as_columns(self.summands()))

    def unweighted(self) -> Evidence:
        """Compute the evidence of all rows as if each that has weight weighed 1."""
        return self._overall_with((nw.col(ROW_WEIGHT) > 0).cast(nw.Float64))

    def totals(self, overall: Evidence) -> Totals:
        """Complete the evidence of all rows with what smoothing needs to know of their weights."""
        squared = None
        if self.has_uneven_weights:
            squared = self._overall_with(nw.col(ROW_WEIGHT) * nw.col(ROW_WEIGHT))
        return Totals(overall, self.weights_are, squared)

    def _overall_with(self, weight: nw.Expr) -> Evidence:
        return self._added_up(self.rows, self.weighted_sums(None, weight))

    def _added_up(self, frame: Lazy, summands: Mapping[str, nw.Expr]) -> Evidence:
        sums = frame.select(**{name: summand.sum() for name, summand in summands.items()})
        return to_evidence(self.engine.fetch(sums), self.plan)

    # Anchors

    def with_anchors(self, key: Key, entries: Lazy) -> Lazy:
        """Add the anchors of each entry's level, if the key measures a spread.

        Squares are measured from a point near the level's labels, so that they keep their digits.
        """
        columns = self._anchor_columns(key).values()
        if not columns:
            return entries
        into = {name: name for name in columns}
        return self.engine.look_up(entries, self._anchors[key.path], self.members.on(key), into)

    def _anchor_columns(self, key: Key) -> dict[int, str]:
        """Name the column that holds a key's anchors, for each target that needs them."""
        if not self.plan.has_spread(key):
            return {}
        prefix = self.members.prefix(key)
        return {index: f"{prefix}_anchor{index}" for index in amount_indices(self.plan)}

    @cached_property
    def _anchors(self) -> dict[Path, SizedFrame]:
        """The table of anchors of each key that needs them."""
        tables = {}
        for key in self.plan.keys:
            columns = self._anchor_columns(key)
            if columns:
                entries = self.members.entries(key, self.rows).filter(nw.col(ROW_WEIGHT) > 0)
                labels = {name: label_column(index) for index, name in columns.items()}
                tables[key.path] = anchor_table(self.engine, entries, self.members.on(key), labels)
        return tables


def anchor_table(
    engine: Engine, entries: Lazy, on: Sequence[str], columns: Mapping[str, str]
) -> SizedFrame:
    """Find, for each level, the point within the range of a column that is nearest to 0.

    ``columns`` maps the name of each anchor to the column that it is taken from.
    """
    ranges = [nw.len().cast(nw.Int64).alias(SIZE)]
    anchors = {}
    for name, column in columns.items():
        low, high = f"{name}_low", f"{name}_high"
        ranges += [nw.col(column).min().alias(low), nw.col(column).max().alias(high)]
        anchors[name] = nw.col(low).clip(0.0) + nw.col(high).clip(None, 0.0)
    return engine.keep(entries.group_by(*on).agg(*ranges).select(*on, SIZE, **anchors))
