"""What the levels of a key are like, whatever encodes them. No label is read."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.display import MISSING
from meanfold.data.frames import Frame
from meanfold.data.values import is_text
from meanfold.keys import Coded, Key
from meanfold.levels import Dictionary, Levels
from meanfold.state.inspection import sort_order
from meanfold.state.summary import RARE
from meanfold.validation.outer_splits import Split

_EXAMPLES = 8

Spellings: TypeAlias = list[tuple[str, int]]
"""Levels that differ only in case or spaces, with their sizes."""


class KeyLevels:
    """The level of each row or, for `Items`, of each item."""

    def __init__(self, key: Key, frame: Frame) -> None:
        self.key, self.n_rows = key, frame.n_rows
        # An output of unknown source has no members, and all rows are alike to it.
        alike = Coded(*Levels.of([Dictionary.of(pa.nulls(frame.n_rows))]))
        self.levels, self.codes, self._items = key.code(frame) if key.members else alike
        self.rows: Integers = np.arange(frame.n_rows)
        if self._items is not None:
            self.codes, self.rows = (
                by_entry[self._items.is_item] for by_entry in (self.codes, self._items.rows)
            )
        self.sizes = np.bincount(self.codes, minlength=len(self.levels))

    def by_row(self) -> Integers:
        """One code a row. Rows of `Items` are alike if they hold the same items."""
        if self._items is None:
            return self.codes
        marks = np.random.default_rng(0).integers(2**31, size=len(self.levels))
        sums = np.bincount(self._items.rows, marks[self._items.codes], self.n_rows)
        return np.unique(sums, return_inverse=True)[1]

    def ranks(self) -> Integers:
        """The ordinal code of each level: its place in sort order."""
        return np.argsort(sort_order(self.levels.columns()))

    def name(self, level: int) -> str:
        words = []
        for member, values in zip(self.key.members, self.levels.columns(), strict=False):
            value = member.shown(values.slice(level, 1))[0].as_py()
            words.append(MISSING if value is None else str(value))
        return ", ".join(words)


class LevelCounts:
    """The columns of `Audit.table` that describe levels, over all rows, sampled or not."""

    def __init__(self, key: Key, frame: Frame, split: Split) -> None:
        is_fresh = np.zeros(frame.n_rows, bool)
        is_fresh[split[1]] = True
        # A score is a sum over parts, so the combination of their levels need not be known.
        parts = [KeyLevels(part, frame) for part in key.parts]
        self.levels = sum(int(np.count_nonzero(part.sizes)) for part in parts)
        self.unseen = max(_unseen_share(part.codes, is_fresh[part.rows]) for part in parts)
        self.rare = max(_share(part.sizes[part.codes] < RARE) for part in parts)
        self.lookalikes, self.examples = _lookalikes(key, parts[0], frame)


def _unseen_share(codes: Integers, is_fresh: Mask) -> float:
    return _share(np.isin(codes[is_fresh], codes[~is_fresh], invert=True))


def _share(flags: Mask) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def _lookalikes(key: Key, found: KeyLevels, frame: Frame) -> tuple[int, list[Spellings]]:
    """Of the column that a key is named after. A cross only inherits those of its columns."""
    if len(key.members) != 1:
        if not key.members or key.name != key.members[-1].label:
            return 0, []
        found = KeyLevels(Key(key.members[-1:]), frame)
    values, sizes = found.levels.columns()[0], found.sizes
    if not is_text(values.type):
        return 0, []
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_upper(values)), r"[\s\p{Z}]+", "")
    distinct, sets = Dictionary.of(plain)
    rows = np.bincount(sets, sizes) * (np.bincount(sets) > 1)
    examples = []
    for alike in np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), _EXAMPLES)]:
        levels = np.flatnonzero(sets == alike)
        levels = levels[np.argsort(-sizes[levels], kind="stable")[:_EXAMPLES]]
        examples.append([(values[level].as_py(), int(sizes[level])) for level in levels])
    return len(values) - len(distinct), examples
