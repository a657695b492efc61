"""``min_count`` on an engine: a first pass finds the large levels, and a second pools the rest."""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.schemes import LazyLeaveOneOut
from meanfold.engines.lazy.training import LazyTraining
from meanfold.engines.lazy.upload import Uploads
from meanfold.keys import ItemsKey, Key, partitions_among
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted
from meanfold.state.served import Served
from meanfold.state.shrinkage import with_estimates


def fit_all_levels(training: LazyTraining) -> Fitted:
    """The tables are fetched, and the alphas estimated in memory."""
    fitted = LazyLeaveOneOut(_without_estimates(training)).fitted()
    return with_estimates(replace(fitted, plan=training.plan))


def with_small_levels_pooled(training: LazyTraining, fitted: Fitted) -> LazyTraining:
    """The same rows, where the small levels of a key are one."""
    members, rows = _PooledMembers(fitted.served, training.members), training.rows
    for key in partitions_among(fitted.plan.keys):
        rows = members.numbered(key, rows)
    return replace(_without_estimates(training), members=members, rows=rows, _anchors={})


def _without_estimates(training: LazyTraining) -> LazyTraining:
    plan = EncoderPlan.of(training)
    return replace(training, plan=replace(plan, options=replace(plan.options, smooth=0.0)))


class _PooledMembers(Members):
    """Each large level has a number, and all small ones have null."""

    is_level_enough = False

    def __init__(self, served: Served, members: Members) -> None:
        super().__init__(served.plan, members.source)
        self._tables, uploads = served.tables, Uploads(served, members)
        self._numbers = {key: f"large{index}" for index, key in enumerate(served.plan.keys)}
        self._large = {
            key: uploads.by_level(key, {name: np.arange(len(self._tables[key.path].levels)) * 1.0})
            for key, name in self._numbers.items()
        }

    def numbered(self, key: Key, entries: Lazy) -> Lazy:
        name = self._numbers[key]
        return self.engine.look_up(entries, self._large[key], super().on(key), {name: name})

    def on(self, key: Key) -> list[str]:
        is_pooled = self._tables[key.path].pool
        return [self._numbers[key]] if is_pooled else super().on(key)

    def items(self, key: ItemsKey, rows: Lazy) -> Lazy:
        return self.numbered(key, super().items(key, rows))

    def has_evidence(self, key: Key) -> nw.Expr | None:
        return None if self._tables[key.path].pool else ~nw.col(self._numbers[key]).is_null()
