"""The sum of two fitted states."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from meanfold.arithmetic import Floats, Integers
from meanfold.evidence import Evidence
from meanfold.fitted import Fitted, Table, estimate_alphas
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.refresh.centers import joint_targets, recentered
from meanfold.refresh.matching import require_addable, require_same_plan
from meanfold.refresh.unions import LevelUniter, Union
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.past import Timeline
from meanfold.sorting import run_starts

_EXTREMES = {"min": np.fmin, "max": np.fmax}
_ONE_SET = (np.zeros(1, np.intp),) * 2


def merge(first: Fitted, second: Fitted) -> Fitted:
    """The state of one fit on the rows of both."""
    require_addable(first.plan, "merge")
    require_same_plan(first.plan, second.plan)
    return add(first, second)


def add(first: Fitted, second: Fitted) -> Fitted:
    """The same for states that are known to match. The second may have no evidence at all."""
    return _Sum(first, second).fitted()


class _Sum:
    def __init__(self, first: Fitted, second: Fitted) -> None:
        self.sides = first, second
        self.plan = replace(first.plan, targets=joint_targets(first, second))
        self.unite, self.levels = LevelUniter(), dict[str, Union[Levels]]()
        self.timeline: Timeline | None = None
        if self.plan.past and first.timeline and second.timeline:
            self.plan.past.require_family(first.timeline.family, second.timeline.family)
            histories = first.timeline.history, second.timeline.history
            self.times, self.moments = _sorted_union([each.times for each in histories])
            self.timeline = Timeline(self._history(histories, _ONE_SET), first.timeline.family)

    def fitted(self) -> Fitted:
        first, second = self.sides
        overall = self._evidence([first.overall, second.overall], _ONE_SET, 1)
        whole = first.whole_weights and second.whole_weights
        tables: dict[str, Table] = {}
        alphas = {}
        for key in self.plan.keys:
            table = tables[key.name] = self._table(key)
            parent = None if key.parent is None else tables[key.parent]
            alphas[key.name] = estimate_alphas(self.plan, overall, whole, table, parent)
        return replace(
            first,
            plan=self.plan,
            overall=overall,
            whole_weights=whole,
            tables=tables,
            alphas=alphas,
            timeline=self.timeline,
        )

    def _table(self, key: Key) -> Table:
        old, new = (side.tables[key.name] for side in self.sides)
        union = self.levels[key.name] = self.unite(key, old.levels, new.levels)
        places, size = (union.first, union.second), len(union.whole)
        parents = history = None
        if key.parent is not None and old.parents is not None and new.parents is not None:
            above, parents = self.levels[key.parent], np.empty(size, np.int32)
            parents[union.first] = above.first.take(old.parents)
            parents[union.second] = above.second.take(new.parents)
        if old.history and new.history:
            history = self._history([old.history, new.history], places)
        evidence = self._evidence([old.evidence, new.evidence], places, size)
        return Table(union.whole, evidence, parents, history)

    def _history(self, histories: Sequence[History], places: Sequence[Integers]) -> History:
        renumbered = []
        for history, levels, moments in zip(histories, places, self.moments, strict=True):
            level, moment = unstamp(history.stamps)
            renumbered.append(stamp(levels.take(level), moments.take(moment)))
        stamps, cells = _sorted_union(renumbered)
        evidence = self._evidence([each.evidence for each in histories], cells, len(stamps))
        return History(stamps, evidence, self.times)

    def _evidence(
        self, sides: Sequence[Evidence], places: Sequence[Integers], size: int
    ) -> Evidence:
        """Set ``i`` of a side goes into set ``places[side][i]`` of ``size``."""
        old, new = (
            recentered(evidence, side.plan.targets, self.plan.targets)
            for evidence, side in zip(sides, self.sides, strict=True)
        )
        if new.rows is not None:
            old = replace(old, rows=old.row_count)
        both = old.map(lambda *parts: np.concatenate(parts, axis=-1), new)
        into = np.concatenate(places)
        extreme = partial(_extreme, both, into, size)
        sums = replace(both, order={}).pooled(into, size)
        return replace(sums, order={name: extreme(name) for name in both.order})


def _extreme(evidence: Evidence, into: Integers, size: int, name: str) -> Floats:
    values = np.where(evidence.weight > 0, evidence.order[name], np.nan)
    extremes = np.full((len(values), size), np.nan)
    for column, own in zip(extremes, values, strict=True):
        _EXTREMES[name].at(column, into, own)
    return np.where(np.isnan(extremes), 0.0, extremes)


def _sorted_union(sides: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Integers]]:
    """The distinct values in order, and the place of each side's values among them."""
    values = np.concatenate(sides)
    order = np.argsort(values, kind="stable")  # linear on the long run that is already sorted
    ordered = values.take(order)
    new = run_starts(ordered)
    places = np.empty(len(values), np.intp)
    places[order] = np.cumsum(new) - 1
    return ordered[new], np.split(places, [len(sides[0])])
