"""The form of a fitted state that is applied, and the recipes by which it is applied.

`Served` has a `Lookup` for each table, with the encoded values of each level. Every output follows
from look-ups by one of three recipes: the value of the first level that was seen, a sum, or a
summary of items. `build` picks the recipe. Each engine and each export implements the steps of the
recipes once, as a `Builder`, and so needs to know no kind of key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeAlias, TypeVar, cast

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.errors import TimedExportError
from meanfold.evidence.sums import Evidence
from meanfold.keys import EFFECT, ItemsKey, Key, Path, ScoreKey, Vocabulary
from meanfold.keys.tokens import keeps_recent
from meanfold.levels import Levels
from meanfold.plan.abilities import Road
from meanfold.plan.outputs import Measure, Output
from meanfold.schemes.past import visible_at_end
from meanfold.schemes.scheme import VisibleCells, VisibleEvidence
from meanfold.state.base import State
from meanfold.state.evaluation import evaluate_cells

T = TypeVar("T")

Slot: TypeAlias = Measure | str
"""Names one of the arrays of a `Lookup`."""

_HAS_EVIDENCE = "has evidence"
"""The slot in which a part of a score has 1 for each level with evidence, and otherwise 0."""


@dataclass(frozen=True)
class Lookup:
    """The encoded values of one of `Plan.parts`. With a timeline, those of its end."""

    key: Key
    levels: Levels
    values: Mapping[Slot, Floats]
    """Each array has an entry for each level and, last, one for an unseen level."""
    estimates: Mapping[Measure, Floats]
    """What the children of each level are smoothed toward, in the same order as the values."""

    @cached_property
    def keeps_recent(self) -> bool:
        """`keeps_recent` for a `Vocabulary`. It is kept, as it takes a pass over all tokens."""
        return keeps_recent(self.levels.members[0])


@dataclass(frozen=True)
class Served(State):
    """The state that is applied, shown and exported. `Fitted.served` makes it.

    Its tables lack the levels that are too small to be shown, so no reader can reveal one.
    """

    visible: Mapping[Path, Sequence[VisibleCells]] | None = None
    """What the rows of one moment see of each table. It then takes the place of the timeline."""
    _lookups: dict[Path, Lookup] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def require_export(self, road: Road) -> None:
        """Refuse an export that the look-ups could not serve."""
        self.plan.require(road)
        if self.timeline:
            raise TimedExportError(
                "Under `Past`, an export to {road} needs `at`: a row's value depends on its time "
                "as well as its level.",
                "Give at=<time> to export the values of that moment. Or use transform, which also "
                "runs inside DuckDB and Spark, or transform_one.",
                parameter="at",
                road=road,
            )

    def lookup(self, part: Key) -> Lookup:
        """Return the values of each level of one of `Plan.parts`, computed on first use."""
        if part.path not in self._lookups:
            if part.within is None:
                self._lookups[part.path] = self._statistics_of(part)
            else:
                self._lookups[part.path] = self._effects_of(part)
        return self._lookups[part.path]

    def _effects_of(self, part: Key) -> Lookup:
        """Return the look-up of a part of a score, whose table holds its fitted effects."""
        table = self.tables[part.path]
        effects = table.evidence.summaries[EFFECT]
        values: dict[Slot, Floats] = {}
        for measure in self.plan.measures[part.path[0]]:
            values[measure] = np.append(effects[measure.column], 0.0)
        if self.plan.options.unseen is not None:
            values[_HAS_EVIDENCE] = np.append(table.evidence.weight > 0, 0.0)
        return Lookup(part, table.levels, values, {})

    def _statistics_of(self, key: Key) -> Lookup:
        """Return the look-up of a key whose values are statistics of its evidence."""
        table = self.tables[key.path]
        parents = self._estimates_of_parents(key)
        estimates: dict[Measure, Floats] = {}
        values: dict[Slot, Floats] = {}
        for window, visible in enumerate(self._seen_by_new_rows(key)):
            window_estimates, window_values = evaluate_cells(
                self.plan,
                self.shrinkages[key.path],
                visible,
                [measure for measure in self.plan.measures[key.name] if measure.window == window],
                parents,
                keep_estimates=self.plan.has_child(key),
            )
            estimates.update(window_estimates)
            values.update(window_values.items())
        for column, shrinkage in enumerate(self.shrinkages[key.path]):
            for measure in self.plan.measures[key.name] if shrinkage.kept else ():
                name = measure.statistic.name
                if measure.column == column and name in shrinkage.kept:
                    as_fitted = table.evidence.summaries[name][column]
                    values[measure] = np.append(as_fitted, shrinkage.kept[name])
        return Lookup(key, table.levels, values, estimates)

    def _estimates_of_parents(self, key: Key) -> dict[Measure, Floats]:
        """Return what each level is smoothed toward in a hierarchy. Elsewhere it is empty."""
        above = self.plan.above(key)
        if above is None:
            return {}
        parent = self.lookup(above)
        # The last entry is for an unseen level, whose parent counts as unseen too.
        codes = np.concatenate([parent.levels.above(self.tables[key.path].levels), [-1]])
        return {measure: by_level[codes] for measure, by_level in parent.estimates.items()}

    def _seen_by_new_rows(self, key: Key) -> Sequence[VisibleCells]:
        """Return, for each window, what a new row sees of each level and of an unseen one."""
        if self.visible is not None:
            return self.visible[key.path]
        table = self.tables[key.path]
        n_cells = len(table.levels) + 1
        if self.timeline and table.history:
            return visible_at_end(self.timeline, table.history, n_cells)
        unseen = table.of_unseen

        def see(block: slice) -> VisibleEvidence:
            levels = table.evidence.block(block)
            if block.stop == n_cells:
                levels = Evidence.joined([levels, unseen])
            return VisibleEvidence(levels, self.overall)

        return [VisibleCells((n_cells,), None, see)]


class Builder(Protocol[T]):
    """The steps of all recipes. ``T`` stands for a number of each row: an array, SQL, and so on."""

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> T:
        """Return the value from the first part that knows the row's level.

        If no part does, it is the last part's value for an unseen level.
        """

    def total(self, start: float, terms: Sequence[T]) -> T:
        """Return ``start`` plus the ``terms``, added from the left."""

    def if_positive(self, test: T, then: T, otherwise: float) -> T:
        """Return ``then`` in the rows where ``test`` is above 0, and ``otherwise`` in the rest."""

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> Sequence[T]:
        """Return, for each output, its reduction of the values of a row's items."""


class TextBuilder(Builder[T], Protocol[T]):
    """A builder that has the text at hand. The others refuse `Tokens` before they start."""

    def over_tokens(self, part: Vocabulary, slot: Slot) -> T:
        """Return the sum of the values of a row's tokens, over the root of their number."""


def build(served: Served, key: Key, builder: Builder[T]) -> dict[str, T]:
    """Return each output of a key, by its name, as the ``builder`` makes it."""
    outputs = served.plan.outputs[key.name]
    measures = [output.measure for output in outputs]
    if isinstance(key, ItemsKey):
        built = builder.summaries(key, outputs)
    elif isinstance(key, ScoreKey):
        built = [_score(served, key, measure, builder) for measure in measures]
    else:
        built = [builder.first_seen(with_fallbacks(served, key, m), m) for m in measures]
    return {output.name: value for output, value in zip(outputs, built, strict=True)}


def with_fallbacks(served: Served, key: Key, measure: Measure) -> list[Key]:
    """Return the key, and then the keys above it whose value an unseen level takes."""
    options = served.plan.options
    keys = [key]
    if measure.statistic.is_total or options.refuse_unseen or options.unseen is not None:
        return keys
    while above := served.plan.above(keys[-1]):
        keys.append(above)
    return keys


def _score(served: Served, key: Key, measure: Measure, builder: Builder[T]) -> T:
    """Return the training mean plus the effect of each part of the key."""

    def term(part: Key, slot: Slot) -> T:
        if isinstance(part, Vocabulary):
            return cast(TextBuilder[T], builder).over_tokens(part, slot)
        return builder.first_seen([part], slot)

    kept = served.shrinkages[key.parts[0].path][measure.column].kept
    mean = kept.get(measure.statistic.name, float(served.means[measure.column]))
    score = builder.total(mean, [term(part, measure) for part in key.parts])
    unseen = served.plan.options.unseen
    if unseen is None:
        return score
    parts_with_evidence = builder.total(0, [term(part, _HAS_EVIDENCE) for part in key.parts])
    return builder.if_positive(parts_with_evidence, score, unseen)
