"""Which outputs belong to which key: read from our encoders, found by experiment in others."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.aggregator import Aggregator
from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.display import MISSING
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, is_text
from meanfold.errors import MeanfoldError
from meanfold.keys import Coded, Items, Key, Plain
from meanfold.levels import Dictionary, Levels
from meanfold.plan.aggregates import AggregatePlan
from meanfold.state.inspection import sort_order
from meanfold.state.summary import RARE
from meanfold.validation.encoded_rows import EncodedRows, centred
from meanfold.validation.encoders import is_ours
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows
from meanfold.validation.outer_splits import Split

MAX_OUTPUTS = 32
"""Of a wider key (many classes, one-hot), the outputs that vary most are examined."""
_TRACED_ROWS = 2_000


def trace_keys(
    fitted: FittedCopy, shuffled: FittedCopy, data: LabelledRows
) -> dict[Key, list[str]]:
    """The outputs by key of an encoder that was fitted on ``data``, and on shuffled labels."""
    if isinstance(fitted.encoder, Aggregator):
        plan = AggregatePlan.of(fitted.encoder.state_)
        # The levels are those of the user's key, without a column whose values are counted.
        found = {
            Key(key.group.members, alias=key.name): [out.name for out in plan.outputs[key.name]]
            for key in plan.keys
        }
    elif is_ours(fitted.encoder):
        keys, outputs = fitted.encoder.state_.plan.keys, fitted.encoder.layout().outputs
        found = {key: list(outputs[key.name]) for key in keys}
    else:
        found = _by_experiment(fitted, shuffled.training, data)
    if not found:
        raise MeanfoldError(
            f"{type(fitted.encoder).__name__} returned no numeric column, so there is nothing to "
            "audit. Check that it is set to encode a column of X."
        )
    return {key: _widest(fitted.training, names) for key, names in found.items()}


def _by_experiment(
    fitted: FittedCopy, shuffled: EncodedRows, data: LabelledRows
) -> dict[Key, list[str]]:
    """Names say little after a pipeline, so move one column at a time and see what follows."""
    training = fitted.training
    names = [name for name in training.names if training.is_numeric(name)]
    rng = np.random.default_rng(0)
    some = data.take(np.sort(rng.permutation(len(data))[:_TRACED_ROWS]))
    before = fitted.transform(some).numbers(names)
    steady = ~differ(before, fitted.transform(some).numbers(names))
    sources: dict[str, list[str]] = {name: [] for name in names}
    columns = [name for name in data.feature_names if name != data.time_column]
    for column in columns:
        moved = fitted.transform(some.with_values_of(rng.permutation(len(some)), [column]))
        for index in np.flatnonzero(differ(before, moved.numbers(names)) & steady):
            sources[names[index]].append(column)
    learned: dict[Key, list[str]] = defaultdict(list)
    others: dict[Key, list[str]] = defaultdict(list)
    for name in names:
        members = sources[name] or _by_name(name if training.named else None, columns)
        textual = any(
            data.frame.kind(member) in (Kind.TEXT, Kind.CATEGORICAL) for member in members
        )
        encodes = textual or differ(training.numbers([name]), shuffled.numbers([name]))[0]
        (learned if encodes else others)[_key(members, name, data)].append(name)
    return learned or others


def differ(one: Floats, other: Floats) -> Mask:
    """For each output, whether any row differs by more than rounding."""
    return np.asarray(~np.isclose(one, other, rtol=1e-13, atol=0, equal_nan=True).all(axis=1))


def _by_name(name: str | None, columns: list[str]) -> list[str]:
    """The source of an output that is constant or random, so that no experiment shows it."""
    if name is None:
        return columns if len(columns) == 1 else []
    matches = [column for column in columns if f"_{column}_" in f"_{name}_"]
    return [max(matches, key=len)] if matches else []


def _key(members: list[str], output: str, data: LabelledRows) -> Key:
    lists = [name for name in members if data.frame.kind(name) == Kind.LIST]
    if lists and len(members) == 1:
        return Items(lists[0]).resolve(str)[0]
    if not members or lists:
        return Key(tuple(Plain(name) for name in members if name not in lists), alias=output)
    return Key(tuple(map(Plain, members)))


def _widest(training: EncodedRows, names: list[str]) -> list[str]:
    if len(names) <= MAX_OUTPUTS:
        return names
    spread = np.array([centred(training.numbers([name])).std() for name in names])
    return [names[index] for index in np.sort(np.argsort(-spread, kind="stable")[:MAX_OUTPUTS])]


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
