"""The sum of two fitted states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.errors import listed, warn
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.plan.weights import meaning_of_both
from meanfold.refresh.matching import require_same_plan
from meanfold.refresh.offsets import common_anchors, joint_plan, reanchored, rebased
from meanfold.refresh.origins import merged_origins
from meanfold.refresh.unions import LevelUniter
from meanfold.schemes.history import History, stamp, unstamp
from meanfold.schemes.timeline import Timeline
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import with_estimates

_MOST_GROWTH = 1.25
_ONE_SET = (np.zeros(1, np.intp),) * 2


def merge(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """The evidence of both. The first one's shrinkages stay if they are settled."""
    first.plan.require("merge")
    require_same_plan(first.plan, second.plan)
    origins = merged_origins(first, second)
    return replace(add(first, second, reestimate=reestimate), origins=origins)


def add(first: Fitted, second: Fitted, *, reestimate: bool) -> Fitted:
    """The same for states that are known to match. The second may have no evidence at all."""
    fitted = Addition(first, second, joint_plan(first, second)).fitted()
    if fitted.timeline:
        fitted.timeline.require_no_stray_time(grown_from=first.timeline)
    if reestimate or first.settled_weight is None:
        return reestimated(fitted)
    _warn_of_grown_totals(fitted, first.settled_weight)
    return fitted


def reestimated(fitted: Fitted) -> Fitted:
    fitted = with_estimates(fitted)
    return fitted if fitted.settled_weight is None else fitted.settle()


def _warn_of_grown_totals(fitted: Fitted, settled_weight: float) -> None:
    """A count is the number of rows, so no choice of ours can keep its scale."""
    outputs = (output for own in fitted.plan.outputs.values() for output in own)
    totals = [output.name for output in outputs if output.measure.statistic.is_total]
    growth = float(fitted.overall.weight[0]) / settled_weight
    if totals and growth > _MOST_GROWTH and not fitted.timeline:
        warn(
            f"The encoder has {growth:.1f} times the rows that it was trained on, and "
            f"{listed(totals)} grew with them. Retrain the model with fit_transform on all rows."
        )


class Addition:
    """Two states on the same levels, times and offsets, so that they add set by set."""

    def __init__(self, first: Fitted, second: Fitted, plan: Plan) -> None:
        self.sides = first, second
        self.plan = plan
        self.unite = LevelUniter()
        self.timeline: Timeline | None = None
        if first.timeline and second.timeline:
            first.timeline.require_kind(second.timeline.kind)
            histories = first.timeline.history, second.timeline.history
            self.times, self.moments = _sorted_union([history.times for history in histories])
            history, _ = self._history(histories, _ONE_SET, 1)
            self.timeline = first.timeline.changed(
                history=history, trimmed_before=second.timeline.trimmed_before
            )

    def fitted(self) -> Fitted:
        tables = {key.path: self._table(key) for key in self.plan.keys}
        return replace(
            self.sides[0],
            plan=self.plan,
            totals=self._totals(),
            tables=tables,
            timeline=self.timeline,
        )

    def _totals(self) -> Totals:
        sides = [side.totals for side in self.sides]
        overall = self._sum(self._rebased([side.evidence for side in sides]), _ONE_SET, 1)
        squared = self._rebased([side.squared_evidence for side in sides])
        return Totals(overall, meaning_of_both(*sides), self._sum(squared, _ONE_SET, 1))

    def _table(self, key: Key) -> Table:
        old, new = (side.tables[key.path] for side in self.sides)
        union = self.unite(key, old.levels, new.levels)
        places, size = (union.first, union.second), len(union.whole)
        sides, history = self._rebased([old.evidence, new.evidence]), None
        if old.history and new.history:
            history, anchors = self._history([old.history, new.history], places, size)
        else:
            anchors = common_anchors(sides, places, size)
        sides = [reanchored(side, anchors, at) for side, at in zip(sides, places, strict=True)]
        return Table(union.whole, self._sum(sides, places, size), history)

    def _history(
        self, histories: Sequence[History], places: Sequence[Integers], size: int
    ) -> tuple[History, Floats | None]:
        """The history of ``size`` levels, and the anchors that it gives them."""
        sides, levels, renumbered = self._rebased([side.evidence for side in histories]), [], []
        for side, history in enumerate(histories):
            level, moment = unstamp(history.stamps)
            levels.append(places[side].take(level))
            renumbered.append(stamp(levels[side], self.moments[side].take(moment)))
        anchors = common_anchors(sides, levels, size)
        sides = [reanchored(side, anchors, at) for side, at in zip(sides, levels, strict=True)]
        stamps, cells = _sorted_union(renumbered)
        return History(stamps, self._sum(sides, cells, len(stamps)), self.times), anchors

    def _rebased(self, sides: Sequence[Evidence]) -> list[Evidence]:
        pairs = zip(sides, self.sides, strict=True)
        return [rebased(own, side.plan, self.plan) for own, side in pairs]

    def _sum(self, sides: Sequence[Evidence], places: Sequence[Integers], size: int) -> Evidence:
        """Set ``i`` of a side goes into set ``places[side][i]`` of ``size``."""
        old, new = sides
        if new.rows is not None:
            old = replace(old, rows=old.row_count)
        return Evidence.joined([old, new]).united(
            np.concatenate(places), size, self.plan.summary_joins
        )


def _sorted_union(sides: Sequence[np.ndarray]) -> tuple[np.ndarray, list[Integers]]:
    """The distinct values in order, and the place of each side's values among them."""
    # Asking for the index makes the sort stable, and so linear on a run that is already sorted.
    values, _, places = np.unique(np.concatenate(sides), return_index=True, return_inverse=True)
    return values, np.split(places, [len(sides[0])])
