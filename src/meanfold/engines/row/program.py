"""The look-ups and recipes of a fitted state as plain functions of one row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.engines.row.finders import Row, item_finder, level_finder, number_finder, token_finder
from meanfold.errors import refuse_unseen
from meanfold.keys import ItemEntries, ItemsKey, Key, Path, Vocabulary
from meanfold.plan.outputs import Measure, Output
from meanfold.state.served import Served, Slot, build

Found: TypeAlias = list[Any]
"""What each of a program's finders made of a row."""

Step: TypeAlias = Callable[[Found], float]


@dataclass(frozen=True)
class _Pick:
    """A level's own value. Most outputs are one, and a program reads it without a call."""

    finder: int
    by_level: Sequence[float]

    def __call__(self, found: Found) -> float:
        value: float = self.by_level[found[self.finder]]
        return value


class Program:
    """The `meanfold.state.served.Builder` for one row, and what it built."""

    def __init__(self, served: Served) -> None:
        self._served, plan = served, served.plan
        self._finders: list[Callable[[Row], Any]] = []
        self._places: dict[Path, int] = {}
        steps: dict[str, Step] = {}
        for key in plan.keys:
            steps |= build(served, key, self)
        for number in plan.number_keys:
            steps[number.name] = itemgetter(len(self._finders))
            self._finders.append(number_finder(number.members[0]))
        self._blank = dict.fromkeys(plan.encoded, 0.0)
        self._picks = [
            (name, step.finder, step.by_level)
            for name, step in steps.items()
            if isinstance(step, _Pick)
        ]
        self._others = [pair for pair in steps.items() if not isinstance(pair[1], _Pick)]

    def run(self, row: Row) -> dict[str, float]:
        found, encoded = [find(row) for find in self._finders], self._blank.copy()
        for name, finder, by_level in self._picks:
            encoded[name] = by_level[found[finder]]
        for name, step in self._others:
            encoded[name] = step(found)
        return encoded

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> Step:
        values = np.ascontiguousarray(self._served.lookup(parts[0]).values[slot], float)
        # The items of a view are Python floats: no copy, and faster to index than an array.
        by_level: Any = memoryview(values.data)
        at, unseen = self._place(parts[0]), len(values) - 1
        if len(parts) == 1:
            return _Pick(at, by_level)
        above = self.first_seen(parts[1:], slot)
        return lambda found: above(found) if found[at] == unseen else by_level[found[at]]

    def over_tokens(self, part: Vocabulary, slot: Slot) -> Step:
        lookup = self._served.lookup(part)
        if part.path not in self._places:
            self._places[part.path] = len(self._finders)
            self._finders.append(token_finder(part, lookup.levels.members[0]))
        values, at = lookup.values[slot], self._places[part.path]
        return lambda found: float(values[found[at]].sum()) / math.sqrt(len(found[at]) or 1)

    def total(self, start: float, terms: Sequence[Step]) -> Step:
        def add(found: Found) -> float:
            total = start
            for term in terms:
                total += term(found)
            return total

        return add

    def if_positive(self, test: Step, then: Step, otherwise: float) -> Step:
        return lambda found: then(found) if test(found) > 0 else otherwise

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> list[Step]:
        lookup, at = self._served.lookup(key), len(self._finders)
        [dictionary], refuses = lookup.levels.members, self._served.plan.options.refuse_unseen
        find, measures = item_finder(key.spec, dictionary), {out.measure for out in outputs}

        def summarise(row: Row) -> dict[Measure, dict[str, Floats]]:
            items = find(row)
            if refuses and (new := [item for item in items if items[item] == len(dictionary)]):
                refuse_unseen(key.name, len(new), new[:1])
            entries = ItemEntries(dictionary, np.array([*items.values()]), np.array([len(items)]))
            found: dict[Measure, dict[str, Floats]] = {}
            for measure in measures:
                found[measure] = {how: np.empty(1) for how in key.reduce}
                entries.summarise(lookup.values[measure], entries.codes, found[measure])
            return found

        def step(output: Output) -> Step:
            return lambda found: found[at][output.measure][output.reduce].item()

        self._finders.append(summarise)
        return [step(output) for output in outputs]

    def _place(self, part: Key) -> int:
        """Where in `Found` the level of a part is."""
        if part.path not in self._places:
            levels = self._served.tables[part.path].levels
            find = level_finder(part, levels)

            def find_seen(row: Row) -> int:
                if (code := find(row)) == len(levels):
                    refuse_unseen(part.name, 1, [row[name] for name in part.columns])
                return code

            self._places[part.path] = len(self._finders)
            self._finders.append(find_seen if self._served.plan.options.refuse_unseen else find)
        return self._places[part.path]
