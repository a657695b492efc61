"""The sum of two fitted states."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.sorting import run_starts
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.levels import Levels
from meanfold.refresh.matching import require_addable, require_same_plan
from meanfold.refresh.offsets import common_anchors, joint_targets, reanchored, rebased
from meanfold.refresh.unions import LevelUniter, Union
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.past import Timeline
from meanfold.state.fitted import Fitted, Table
from meanfold.state.shrinkage import settle_shrinkage

_EXTREMES = {"min": np.fmin, "max": np.fmax}
_ONE_SET = (np.zeros(1, np.intp),) * 2


def merge(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """The evidence of both. The first one's shrinkages stay if they are settled."""
    require_addable(first.plan, "merge")
    require_same_plan(first.plan, second.plan)
    return add(first, second, reestimate=reestimate)


def add(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """The same for states that are known to match. The second may have no evidence at all."""
    fitted = _Sum(first, second).fitted()
    return reestimated(fitted) if reestimate or not first.settled else fitted


def reestimated(fitted: Fitted) -> Fitted:
    plan, tables, shrinkages = fitted.plan, fitted.tables, {}
    for key in plan.keys:
        levels = partial(tables[key.name].with_weight, tables.get(key.parent or ""))
        shrinkages[key.name] = settle_shrinkage(plan, key, fitted.totals, levels)
    return replace(fitted, shrinkages=shrinkages)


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
            self.timeline.require_no_stray_time(self.plan.past)

    def fitted(self) -> Fitted:
        tables = {key.name: self._table(key) for key in self.plan.keys}
        return replace(
            self.sides[0],
            plan=self.plan,
            totals=self._totals(),
            tables=tables,
            timeline=self.timeline,
        )

    def _totals(self) -> Totals:
        sides = [side.totals for side in self.sides]
        overall = self._sum(self._rebased([each.evidence for each in sides]), _ONE_SET, 1)
        squared = self._rebased([each.squared_evidence for each in sides])
        repeats = all(each.repeats for each in sides)
        return Totals(overall, repeats, self._sum(squared, _ONE_SET, 1))

    def _table(self, key: Key) -> Table:
        old, new = (side.tables[key.name] for side in self.sides)
        union = self.levels[key.name] = self.unite(key, old.levels, new.levels)
        places, size = (union.first, union.second), len(union.whole)
        parents = history = None
        if key.parent is not None and old.parents is not None and new.parents is not None:
            above, parents = self.levels[key.parent], np.empty(size, np.int32)
            parents[union.first] = above.first.take(old.parents)
            parents[union.second] = above.second.take(new.parents)
        sides = self._rebased([old.evidence, new.evidence])
        shifts = common_anchors(sides, places, size)
        if old.history and new.history:
            history = self._history([old.history, new.history], places, shifts)
        evidence = self._sum(list(map(reanchored, sides, shifts)), places, size)
        return Table(union.whole, evidence, parents, history)

    def _history(
        self,
        histories: Sequence[History],
        places: Sequence[Integers],
        shifts: Sequence[Floats | None] = (None, None),
    ) -> History:
        sides, renumbered = self._rebased([each.evidence for each in histories]), []
        for side, (history, shift) in enumerate(zip(histories, shifts, strict=True)):
            level, moment = unstamp(history.stamps)
            renumbered.append(stamp(places[side].take(level), self.moments[side].take(moment)))
            sides[side] = reanchored(sides[side], None if shift is None else shift[:, level])
        stamps, cells = _sorted_union(renumbered)
        return History(stamps, self._sum(sides, cells, len(stamps)), self.times)

    def _rebased(self, sides: Sequence[Evidence]) -> list[Evidence]:
        pairs = zip(sides, self.sides, strict=True)
        return [rebased(each, side.plan.targets, self.plan.targets) for each, side in pairs]

    def _sum(self, sides: Sequence[Evidence], places: Sequence[Integers], size: int) -> Evidence:
        """Set ``i`` of a side goes into set ``places[side][i]`` of ``size``."""
        old, new = sides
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
