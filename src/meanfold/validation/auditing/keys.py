"""The keys of an audited encoder: which outputs each one has, and what its levels are like.

meanfold's estimators say which outputs belong to which key. For any other encoder, that is found
by experiment. The levels are then read from X alone, whatever the encoder does with them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.aggregator import Aggregator
from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.display import MISSING
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, is_text
from meanfold.errors import ParameterError
from meanfold.features import Features
from meanfold.keys import AggregatedKey, Coded, Key, Plain
from meanfold.keys.choose import key_of_column
from meanfold.levels import Dictionary, Levels
from meanfold.state.base import sort_order
from meanfold.state.summary import RARE
from meanfold.validation.auditing.probe import deviations
from meanfold.validation.encoded_rows import EncodedRows
from meanfold.validation.encoders import Encoder, is_ours
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows
from meanfold.validation.outer_splits import OuterSplit

_MOST_OUTPUTS = 32
"""A key with more outputs, as for many classes or one-hot, is judged by those that vary most."""

_TRACED_ROWS = 2_000
"""The experiment runs ``transform`` once for each column of X, so it takes only this many rows."""

_MOST_EXAMPLES = 8
"""The report keeps this many sets of lookalike levels, and this many spellings of each."""

Spellings: TypeAlias = list[tuple[str, int]]
"""Levels that differ only in case or spaces, with their sizes."""


def outputs_by_key(
    fitted: FittedCopy, shuffled: FittedCopy, train: LabelledRows
) -> dict[Key, list[str]]:
    """The names of each key's outputs.

    ``fitted`` was fitted on ``train``, and ``shuffled`` on the same rows with shuffled labels.
    """
    encoder = fitted.encoder
    if isinstance(encoder, Features):
        outputs = _outputs_of_parts(encoder.parts_)
    elif isinstance(encoder, Aggregator) or is_ours(encoder):
        outputs = _outputs_of_parts([encoder])
    else:
        outputs = _outputs_by_experiment(fitted, shuffled.training, train)
    if not outputs:
        raise ParameterError(
            "{encoder} returned no numeric column, so there is nothing to audit.",
            "Check that it is set to encode a column of X.",
            parameter="encoder",
            encoder=type(encoder).__name__,
        )
    return {key: _most_varied(fitted.training, names) for key, names in outputs.items()}


def outputs_differ(one: Floats, other: Floats) -> Mask:
    """For each output, whether any row differs between two arrays by more than rounding."""
    return np.asarray(~np.isclose(one, other, rtol=1e-13, atol=0, equal_nan=True).all(axis=1))


def _outputs_of_parts(parts: Sequence[Encoder]) -> dict[Key, list[str]]:
    """Read the outputs off the plans. Parts whose keys have one name share a line of the report."""
    keys: dict[str, Key] = {}
    outputs: dict[Key, list[str]] = defaultdict(list)
    for part in parts:
        plan = part.state_.plan
        for key in plan.keys:
            # An aggregator's levels are those of the user's key, without a column that it counts.
            is_aggregated = isinstance(key, AggregatedKey)
            users_key = Key(key.group.members, alias=key.name) if is_aggregated else key
            names = [output.name for output in plan.outputs[key.name]]
            outputs[keys.setdefault(key.name, users_key)] += names
    return outputs


def _outputs_by_experiment(
    fitted: FittedCopy, shuffled: EncodedRows, train: LabelledRows
) -> dict[Key, list[str]]:
    """Group another library's numeric outputs by the columns of X that they are made from.

    Numbers that are only passed through or scaled are left out, unless there is nothing else.
    """
    training = fitted.training
    outputs = [name for name in training.names if training.is_numeric(name)]
    columns = [name for name in train.feature_names if name != train.time_column]
    encodings: dict[Key, list[str]] = defaultdict(list)
    passed_through: dict[Key, list[str]] = defaultdict(list)
    for output, sources in _sources_by_experiment(fitted, train, outputs, columns).items():
        if not sources:
            sources = _sources_by_name(output, columns, is_named=training.is_named)
        reads_text = any(
            train.frame.kind(name) in (Kind.TEXT, Kind.CATEGORICAL) for name in sources
        )
        reads_labels = outputs_differ(training.numbers([output]), shuffled.numbers([output]))[0]
        key = _key_of(sources, output, train.frame)
        if reads_text or reads_labels:
            encodings[key].append(output)
        else:
            passed_through[key].append(output)
    return encodings or passed_through


def _sources_by_experiment(
    fitted: FittedCopy, train: LabelledRows, outputs: list[str], columns: list[str]
) -> dict[str, list[str]]:
    """Shuffle one column at a time and see which outputs move. Names say little in a pipeline."""
    rng = np.random.default_rng(0)
    rows = train.take(np.sort(rng.permutation(len(train))[:_TRACED_ROWS]))
    before = fitted.transform(rows).numbers(outputs)
    is_random = outputs_differ(before, fitted.transform(rows).numbers(outputs))
    sources: dict[str, list[str]] = {output: [] for output in outputs}
    for column in columns:
        mixed = rows.with_values_of(rng.permutation(len(rows)), [column])
        has_moved = outputs_differ(before, fitted.transform(mixed).numbers(outputs))
        for index in np.flatnonzero(has_moved & ~is_random):
            sources[outputs[index]].append(column)
    return sources


def _sources_by_name(output: str, columns: list[str], *, is_named: bool) -> list[str]:
    """Guess the source of an output that is constant or random, which no experiment shows."""
    if not is_named:
        return columns if len(columns) == 1 else []
    matches = [column for column in columns if f"_{column}_" in f"_{output}_"]
    return [max(matches, key=len)] if matches else []


def _key_of(sources: list[str], output: str, frame: Frame) -> Key:
    """The key that stands for the source columns of an output."""
    lists = [name for name in sources if frame.kind(name) == Kind.LIST]
    if lists and len(sources) == 1:
        return key_of_column(lists[0], frame)
    members = tuple(Plain(name) for name in sources if name not in lists)
    if lists or not sources:  # The members do not describe the output, so it lends its own name.
        return Key(members, alias=output)
    return Key(members)


def _most_varied(training: EncodedRows, outputs: list[str]) -> list[str]:
    if len(outputs) <= _MOST_OUTPUTS:
        return outputs
    spreads = np.array([deviations(training.numbers([name])).std() for name in outputs])
    kept = np.argsort(-spreads, kind="stable")[:_MOST_OUTPUTS]
    return [outputs[index] for index in np.sort(kept)]


class KeyLevels:
    """The levels of a key in a table.

    There is an entry for each row or, where a key has lists, for each item. ``codes`` holds the
    level of each entry, ``rows`` the row of each entry, and ``sizes`` the entries of each level.
    """

    def __init__(self, key: Key, frame: Frame) -> None:
        self.key = key
        self.n_rows = frame.n_rows
        if key.members:
            coded = key.code(frame)
        else:  # The source of the output is unknown, so all rows are one level.
            coded = Coded(*Levels.of([Dictionary.of(pa.nulls(frame.n_rows))]))
        self._coded = coded
        self.levels = coded.levels
        is_counted = coded.is_counted
        self.codes = coded.codes[is_counted]
        self.rows: Integers = coded.spread(np.arange(frame.n_rows))[is_counted]
        self.sizes = np.bincount(self.codes, minlength=len(self.levels))

    def by_row(self) -> Integers:
        """One code for each row. Rows share a code if they have the same levels."""
        return self._coded.by_row()

    def ranks(self) -> Integers:
        """The ordinal code of each level, which is its place in sort order."""
        return np.argsort(sort_order(self.levels.columns()))

    def name(self, level: int) -> str:
        """A level as the report writes it."""
        words = []
        for member, values in zip(self.key.members, self.levels.columns(), strict=False):
            value = member.shown(values.slice(level, 1))[0].as_py()
            words.append(MISSING if value is None else str(value))
        return ", ".join(words)


class LevelCounts:
    """The columns of `Audit.table` that describe a key's levels, over all rows, sampled or not."""

    def __init__(self, key: Key, frame: Frame, split: OuterSplit) -> None:
        _, fresh_rows = split
        is_fresh = np.zeros(frame.n_rows, bool)
        is_fresh[fresh_rows] = True
        # A joint score is a sum over its parts, so the combination of their levels may be new.
        parts = [KeyLevels(part, frame) for part in key.parts]
        self.levels = sum(int(np.count_nonzero(part.sizes)) for part in parts)
        self.unseen = max(_unseen_share(part.codes, is_fresh[part.rows]) for part in parts)
        self.rare = max(_share(part.sizes[part.codes] < RARE) for part in parts)

        self.lookalikes = 0
        self.examples: list[Spellings] = []
        # Lookalikes are told of the key that is named after a column. A cross only inherits them.
        if len(key.members) == 1:
            self.lookalikes, self.examples = _lookalikes(parts[0])
        elif key.members and key.name == key.members[-1].label:
            self.lookalikes, self.examples = _lookalikes(KeyLevels(Key(key.members[-1:]), frame))


def _unseen_share(codes: Integers, is_fresh: Mask) -> float:
    return _share(np.isin(codes[is_fresh], codes[~is_fresh], invert=True))


def _share(flags: Mask) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def _lookalikes(column: KeyLevels) -> tuple[int, list[Spellings]]:
    """How many levels would go if case and spaces were ignored, and the largest examples."""
    values = column.levels.columns()[0]
    if not is_text(values.type):
        return 0, []
    caseless = pc.utf8_lower(pc.utf8_upper(values))
    cleaned, words = Dictionary.of(pc.replace_substring_regex(caseless, r"[\s\p{Z}]+", ""))
    has_several_spellings = np.bincount(words) > 1
    rows_by_word = np.where(has_several_spellings, np.bincount(words, column.sizes), 0)
    n_examples = min(np.count_nonzero(rows_by_word), _MOST_EXAMPLES)
    examples = []
    for word in np.argsort(-rows_by_word, kind="stable")[:n_examples]:
        levels = np.flatnonzero(words == word)
        largest = levels[np.argsort(-column.sizes[levels], kind="stable")[:_MOST_EXAMPLES]]
        examples.append([(values[level].as_py(), int(column.sizes[level])) for level in largest])
    return len(values) - len(cleaned), examples
