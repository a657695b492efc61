"""Each output as look-ups and a recipe: the first level seen, a sum, or a summary of items.

Whatever applies a fitted encoder implements `Builder`, and needs to know no kind of key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias, TypeVar, cast

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.evidence.sums import Evidence
from meanfold.keys import ItemsKey, Key, Path, ScoreKey, Vocabulary
from meanfold.keys.joint import EFFECT
from meanfold.keys.tokens import keeps_recent
from meanfold.levels import Levels
from meanfold.plan.outputs import Measure, Output
from meanfold.schemes.history import stamp
from meanfold.schemes.past import Horizon
from meanfold.schemes.scheme import VisibleCells, VisibleEvidence
from meanfold.state.base import State, Table
from meanfold.state.evaluation import evaluate_cells

T = TypeVar("T")

Slot: TypeAlias = Measure | str
"""Names one of a look-up's values."""

_HAS_EVIDENCE = "has evidence"


@dataclass(frozen=True)
class Lookup:
    """The numbers of one of `Plan.parts`. With a timeline, those at the end of history."""

    key: Key
    levels: Levels
    values: Mapping[Slot, Floats]
    """Each by level and, last, for an unseen one."""
    estimates: Mapping[Measure, Floats]
    """The same for what its children are shrunk toward."""

    @cached_property
    def keeps_recent(self) -> bool:
        """For a `Vocabulary`. It is kept because it takes a pass over all tokens."""
        return keeps_recent(self.levels.members[0])


@dataclass(frozen=True)
class Served(State):
    """The state that is applied, shown and exported. `Fitted.served` makes it.

    Its tables lack the levels that are too small to be shown, so no reader can reveal one.
    """

    _lookups: dict[Path, Lookup] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def lookup(self, part: Key) -> Lookup:
        """Return the values of each level of one of `Plan.parts`, computed on first use."""
        if part.path not in self._lookups:
            compute = _evaluated if part.within is None else _effects
            self._lookups[part.path] = compute(self, part, self.tables[part.path])
        return self._lookups[part.path]


class Builder(Protocol[T]):
    """The steps of all recipes, on whatever stands for a number of each row."""

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> T:
        """The value of the first part that knows the row's level; else the last one's unseen."""

    def total(self, start: float, terms: Sequence[T]) -> T:
        """Added from the left."""

    def if_positive(self, test: T, then: T, otherwise: float) -> T: ...

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> Sequence[T]:
        """For each output, its reduction of the values of a row's items."""


class TextBuilder(Builder[T], Protocol[T]):
    """A builder that has the text at hand. The others refuse `Tokens` before they start."""

    def over_tokens(self, part: Vocabulary, slot: Slot) -> T:
        """The sum of the values of a row's tokens, over the root of their number."""


def build(served: Served, key: Key, builder: Builder[T]) -> dict[str, T]:
    """A key's outputs by name."""
    outputs = served.plan.outputs[key.name]
    if isinstance(key, ItemsKey):
        built = builder.summaries(key, outputs)
    elif isinstance(key, ScoreKey):
        built = [_score(served, key, output.measure, builder) for output in outputs]
    else:
        built = [
            builder.first_seen(with_fallbacks(served, key, o.measure), o.measure) for o in outputs
        ]
    return {output.name: value for output, value in zip(outputs, built, strict=True)}


def with_fallbacks(served: Served, key: Key, measure: Measure) -> list[Key]:
    """The key, and then those above it whose value an unseen level takes."""
    options, line = served.plan.options, [key]
    inherits = not (measure.statistic.is_total or options.refuse_unseen) and options.unseen is None
    while inherits and (above := served.plan.above(line[-1])):
        line.append(above)
    return line


def _score(served: Served, key: Key, measure: Measure, builder: Builder[T]) -> T:
    def term(part: Key, slot: Slot) -> T:
        if isinstance(part, Vocabulary):
            return cast(TextBuilder[T], builder).over_tokens(part, slot)
        return builder.first_seen([part], slot)

    def total(start: float, slot: Slot) -> T:
        return builder.total(start, [term(part, slot) for part in key.parts])

    score, unseen = total(float(served.means[measure.column]), measure), served.plan.options.unseen
    return score if unseen is None else builder.if_positive(total(0, _HAS_EVIDENCE), score, unseen)


def _effects(served: Served, part: Key, table: Table) -> Lookup:
    effects, measures = table.evidence.summaries[EFFECT], served.plan.measures[part.path[0]]
    values: dict[Slot, Floats] = {m: np.append(effects[m.column], 0.0) for m in measures}
    if served.plan.options.unseen is not None:
        values[_HAS_EVIDENCE] = np.append(table.evidence.weight > 0, 0.0)
    return Lookup(part, table.levels, values, {})


def _evaluated(served: Served, key: Key, table: Table) -> Lookup:
    plan, parents = served.plan, {}
    if above := plan.above(key):
        parent = served.lookup(above)
        rows = np.concatenate([parent.levels.above(table.levels), [-1]])
        parents = {measure: by_level[rows] for measure, by_level in parent.estimates.items()}
    estimates: dict[Measure, Floats] = {}
    values: dict[Measure, Floats] = {}
    for window, visible in enumerate(_seen_by_new_rows(served, table)):
        measures = [measure for measure in plan.measures[key.name] if measure.window == window]
        shrinkages, keep = served.shrinkages[key.path], plan.has_child(key)
        kept, own = evaluate_cells(
            plan, shrinkages, visible, measures, parents, keep_estimates=keep
        )
        estimates, values = estimates | kept, values | own
    return Lookup(key, table.levels, dict(values.items()), estimates)


def _seen_by_new_rows(served: Served, table: Table) -> list[VisibleCells]:
    """By window, what a new row sees of each level and of an unseen one."""
    size = len(table.levels) + 1
    if served.timeline and table.history:
        stamps = stamp(np.arange(size), np.zeros(1, np.intp))
        return Horizon(served.timeline, None).windows(table.history, stamps, None)
    unseen = table.pool or table.evidence.map(lambda part: np.zeros((*part.shape[:-1], 1)))

    def see(block: slice) -> VisibleEvidence:
        own = table.evidence.block(block)
        padded = Evidence.joined([own, unseen]) if block.stop == size else own
        return VisibleEvidence(padded, served.overall)

    return [VisibleCells((size,), None, see)]
