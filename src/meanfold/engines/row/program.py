"""The look-ups and recipes of a served state, as plain Python functions of one row.

A `Program` runs in two stages. Its finders turn the row's values into the codes of levels, and its
steps turn those codes into outputs. Both are closures over all that can be prepared, because a row
must take only microseconds.

Text, numbers and None are found without NumPy. Any other value is looked up as a column of one
row, so the rules for what is the same level, and what is refused, stay those of ``transform``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias, cast

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.objects import as_column
from meanfold.data.texts import tokens_of
from meanfold.data.values import Kind, is_text, kind_of
from meanfold.errors import refuse_unseen
from meanfold.keys import ItemEntries, Items, ItemsKey, Key, Member, Path, Vocabulary
from meanfold.keys.tokens import keeps_recent
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Measure, Output
from meanfold.state.served import Served, Slot, build

Row: TypeAlias = Mapping[Any, Any]
CodeFinder: TypeAlias = Callable[[Row], int]
"""Returns the code of a row's level. That of an unseen level is the number of levels."""
Findings: TypeAlias = list[Any]
"""What each of a program's finders made of a row."""
Step: TypeAlias = Callable[[Findings], float]

_TEXT_TYPES = frozenset({str, np.str_})
_NUMBER_TYPES = frozenset({int, float, bool})
_NUMPY_NUMBER_TYPES = frozenset(np.dtype(code).type for code in "?efd" + np.typecodes["AllInteger"])
"""NumPy's booleans, its floats of 16, 32 and 64 bits, and its integers."""


@dataclass(frozen=True)
class _Pick:
    """The step that takes a level's value. Most outputs are one, so `Program.run` inlines it."""

    finder: int
    by_level: Sequence[float]

    def __call__(self, findings: Findings) -> float:
        value: float = self.by_level[findings[self.finder]]
        return value


class Program:
    """Encodes single rows. It is also the `meanfold.state.served.Builder` of its own steps."""

    def __init__(self, served: Served) -> None:
        self._served = served
        self._finders: list[Callable[[Row], Any]] = []
        self._finder_of_part: dict[Path, int] = {}
        steps: dict[str, Step] = {}
        for key in served.plan.keys:
            steps |= build(served, key, self)
        for number in served.plan.number_keys:
            steps[number.name] = itemgetter(self._add_finder(number_finder(number.members[0])))
        # Filling in a copy of this dict gives the outputs their order.
        self._blank = dict.fromkeys(served.plan.encoded, 0.0)
        self._picks: list[tuple[str, int, Sequence[float]]] = []
        self._other_steps: list[tuple[str, Step]] = []
        for name, step in steps.items():
            if isinstance(step, _Pick):
                self._picks.append((name, step.finder, step.by_level))
            else:
                self._other_steps.append((name, step))

    def run(self, row: Row) -> dict[str, float]:
        """Return the outputs of a row that has every needed column, by name."""
        findings = [find(row) for find in self._finders]
        encoded = self._blank.copy()
        for name, finder, by_level in self._picks:
            encoded[name] = by_level[findings[finder]]
        for name, step in self._other_steps:
            encoded[name] = step(findings)
        return encoded

    # The methods of a Builder

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> Step:
        values = np.ascontiguousarray(self._served.lookup(parts[0]).values[slot], float)
        # A view needs no copy, gives Python floats, and is faster to index than an array.
        by_level = cast(Sequence[float], memoryview(values.data))
        at = self._finder_of(parts[0], self._code_finder)
        if len(parts) == 1:
            return _Pick(at, by_level)
        unseen = len(values) - 1
        above = self.first_seen(parts[1:], slot)
        return lambda findings: (
            above(findings) if findings[at] == unseen else by_level[findings[at]]
        )

    def over_tokens(self, part: Vocabulary, slot: Slot) -> Step:
        lookup = self._served.lookup(part)
        values = lookup.values[slot]
        at = self._finder_of(part, lambda _: _token_finder(part, lookup.levels.members[0]))

        def score(findings: Findings) -> float:
            codes = findings[at]
            return float(values[codes].sum()) / math.sqrt(len(codes)) if codes else 0.0

        return score

    def total(self, start: float, terms: Sequence[Step]) -> Step:
        def add(findings: Findings) -> float:
            total = start
            for term in terms:
                total += term(findings)
            return total

        return add

    def if_positive(self, test: Step, then: Step, otherwise: float) -> Step:
        return lambda findings: then(findings) if test(findings) > 0 else otherwise

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> list[Step]:
        measures = {output.measure for output in outputs}
        at = self._add_finder(self._summary_finder(key, measures))

        def step(output: Output) -> Step:
            return lambda findings: findings[at][output.measure][output.reduce].item()

        return [step(output) for output in outputs]

    # The finders

    def _add_finder(self, finder: Callable[[Row], Any]) -> int:
        """Add a finder, and return its position in the `Findings`."""
        self._finders.append(finder)
        return len(self._finders) - 1

    def _finder_of(self, part: Key, make: Callable[[Key], Callable[[Row], Any]]) -> int:
        """Return the position of a part's finder, which all outputs that read the part share."""
        if part.path not in self._finder_of_part:
            self._finder_of_part[part.path] = self._add_finder(make(part))
        return self._finder_of_part[part.path]

    def _code_finder(self, part: Key) -> CodeFinder:
        levels = self._served.tables[part.path].levels
        find = level_finder(part, levels)
        if not self._served.plan.options.refuse_unseen:
            return find

        def find_or_refuse(row: Row) -> int:
            code = find(row)
            if code == len(levels):
                refuse_unseen(part.name, 1, [row[name] for name in part.columns])
            return code

        return find_or_refuse

    def _summary_finder(
        self, key: ItemsKey, measures: set[Measure]
    ) -> Callable[[Row], dict[Measure, dict[str, Floats]]]:
        """Return a finder of every summary of a row's items, by measure and kind of summary."""
        lookup = self._served.lookup(key)
        [dictionary] = lookup.levels.members
        find_items = item_finder(key.spec, dictionary)
        refuses_unseen = self._served.plan.options.refuse_unseen

        def summarise(row: Row) -> dict[Measure, dict[str, Floats]]:
            codes = find_items(row)
            if refuses_unseen:
                unseen = [item for item, code in codes.items() if code == len(dictionary)]
                if unseen:
                    refuse_unseen(key.name, len(unseen), unseen[:1])
            entries = ItemEntries(dictionary, np.array([*codes.values()]), np.array([len(codes)]))
            summaries: dict[Measure, dict[str, Floats]] = {}
            for measure in measures:
                summaries[measure] = {how: np.empty(1) for how in key.reduce}
                entries.summarise(lookup.values[measure], entries.codes, summaries[measure])
            return summaries

        return summarise


def level_finder(key: Key, levels: Levels) -> CodeFinder:
    """Return the function that finds a row's level of a key, which may be a cross."""
    finders = [_value_finder(*pair) for pair in zip(key.members, levels.members, strict=True)]
    if not levels.codes:
        return finders[0]
    position = levels.for_one_combination()
    unseen = len(levels)
    members = list(zip(finders, levels.sizes, strict=True))

    def find(row: Row) -> int:
        combination = 0
        for find_member, size in members:
            combination = combination * size + find_member(row)
        return position(combination, unseen)

    return find


def _value_finder(member: Member, dictionary: Dictionary) -> CodeFinder:
    """Return the function that finds a row's value of one member among those of the fit."""
    name = str(member.column)
    derive = member.for_one_row()
    position = dictionary.for_one_value()
    unseen = len(dictionary)
    # The missing value is the last level. If the fit had none, it is unseen.
    missing: int = unseen - dictionary.values.null_count
    text_types = _TEXT_TYPES if is_text(dictionary.values.type) else frozenset()
    holds_numbers = kind_of(dictionary.values.type) == Kind.NUMBER
    twin_values, twin_codes = dictionary.twins
    twins = dict(zip(twin_values.tolist(), twin_codes.tolist(), strict=True))

    def find(row: Row) -> int:
        value = original = row[name] if derive is None else derive(row[name])
        if type(value) in text_types:
            return position(value, unseen)
        if type(value) in _NUMPY_NUMBER_TYPES:
            value = value.item()  # NumPy would compare a long integer as a float.
        if value is None or (type(value) is float and value != value):
            return missing
        if holds_numbers and type(value) in _NUMBER_TYPES:
            return twins[value] if value in twins else position(value, unseen)
        return int(dictionary.find(as_column(original), name)[0])

    return find


def item_finder(items: Items, dictionary: Dictionary) -> Callable[[Row], dict[Any, int]]:
    """Return the function that finds the code of each distinct item of a row.

    A row without items has the blank, which is the last level, under the item None.
    """
    name = str(items.column)
    position = dictionary.for_one_value()
    unseen = len(dictionary)
    plain_type: type | None = None
    if is_text(dictionary.values.type):
        plain_type = str
    elif pa.types.is_integer(dictionary.values.type):
        plain_type = int

    def find(row: Row) -> dict[Any, int]:
        value = listed = row[name]
        if type(value) is str and items.sep is not None:
            listed = value.split(items.sep)
        elif value is None:
            listed = []
        if type(listed) is list and all(type(item) is plain_type for item in listed):
            items.require_few(len(listed))
            stripped = filter(None, map(str.strip, listed)) if plain_type is str else listed
            codes = {item: position(item, unseen) for item in stripped}
            return codes if codes else {None: unseen - 1}
        entries = items.explode(as_column(value))
        values = entries.dictionary.values.take(entries.codes)
        return dict(zip(values.to_pylist(), dictionary.find(values, name).tolist(), strict=True))

    return find


def _token_finder(part: Vocabulary, dictionary: Dictionary) -> Callable[[Row], list[int]]:
    """Return the function that finds the code of each token of a row's text."""
    name = part.columns[0]
    position = dictionary.for_one_value()
    unseen = len(dictionary)
    keep_recent = keeps_recent(dictionary)

    def find(row: Row) -> list[int]:
        text = row[name]
        if type(text) is not str:
            text = part.as_text(as_column(text))[0].as_py()
        if not text:
            return []
        part.require_short(len(text.encode(errors="replace")))
        return [position(token, unseen) for token in tokens_of(text, keep_recent=keep_recent)]

    return find


def number_finder(member: Member) -> Callable[[Row], float]:
    """Return the function that gives a row's value of a number key, or NaN if it is missing."""
    name = str(member.column)
    derive = member.for_one_row() or float

    def find(row: Row) -> float:
        number: float | None = derive(row[name])
        return math.nan if number is None else number

    return find
