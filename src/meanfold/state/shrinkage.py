"""Settling how each key is smoothed: as ``smooth`` says, or by an estimate from its levels.

Every engine calls `settle_shrinkage` with a function that gives it the key's `LevelTable`. This
module decides which of the estimates in `meanfold.smoothing` the plan needs. Its last part makes
the `LevelTable` of a table in memory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from meanfold.data.arithmetic import Integers
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key, Path
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.weights import FEWEST_ROWS
from meanfold.schemes.history import History, position
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT, Shrinkage, Smoothing, Spread
from meanfold.smoothing.estimates import (
    LEAD,
    MOST_LEVELS,
    LevelTable,
    SizeGroups,
    Wander,
    checked_against_rows,
    estimate_alpha,
    fewest_rows,
    groups_by_rows,
    groups_by_weight,
    largest_wander,
    pair_terms,
    share_of_noise,
    with_wander,
)
from meanfold.smoothing.spread import estimate_spread
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.statistics.encodings import Quantile


def with_estimates(fitted: Fitted) -> Fitted:
    """Return the state with the shrinkages that its tables give. An `Aggregator` has none."""
    plan = fitted.plan
    if not isinstance(plan, EncoderPlan):
        return fitted
    shrinkages = {}
    for key in plan.keys:
        levels = partial(levels_with_weight, plan, fitted.served.tables, key)
        shrinkages[key.path] = settle_shrinkage(plan, key, fitted.totals, levels)
    return replace(fitted, shrinkages=shrinkages)


def settle_shrinkage(
    plan: EncoderPlan, key: Key, totals: Totals, levels: Callable[[], LevelTable]
) -> tuple[Shrinkage, ...]:
    """Return a key's shrinkage for each target column.

    ``levels`` is called only if something must be estimated, as it can be a query.
    """
    estimates = _Estimates(plan, totals, levels)
    smoothings = estimates.smoothings(key.path)
    shrinkages = []
    for column, target in enumerate(plan.targets.owners):
        smoothing = smoothings[target]
        is_estimated = plan.given_smoothing(key.path, target) is None
        # An alpha that was copied from `smooth_` and means "no effect" acts as the estimate did.
        if is_estimated or smoothing == NO_EFFECT:
            shrinkage = Shrinkage(
                smoothing,
                centres=_centres(plan, key, column, totals),
                spread=typical_spread(plan, key, column, totals, estimates.levels),
                within=estimates.noise_within(column) if is_estimated else None,
            )
        else:
            shrinkage = Shrinkage(smoothing)
        shrinkages.append(shrinkage)
    return tuple(shrinkages)


def settle_smoothing(
    plan: EncoderPlan, path: Path, totals: Totals, levels: Callable[[], LevelTable]
) -> tuple[Smoothing, ...]:
    """Return only the smoothing, for each target, of the key or `Joint` member at ``path``."""
    return _Estimates(plan, totals, levels).smoothings(path)


def typical_spread(
    plan: EncoderPlan, key: Key, column: int, totals: Totals, levels: Callable[[], LevelTable]
) -> Spread | None:
    """Return what is typical within a key's levels, or None if no statistic of the key asks."""
    if not plan.has_spread(key):
        return None
    quantiles = {
        statistic.name: statistic.share
        for statistic in plan.statistics(key)
        if isinstance(statistic, Quantile)
    }
    return estimate_spread(levels(), totals, column, quantiles, plan.offsets[column])


def _centres(plan: EncoderPlan, key: Key, column: int, totals: Totals) -> dict[str, float]:
    centres = {"mean": float(totals.means[column] + plan.offsets[column])}
    for statistic in plan.statistics(key):
        if statistic.has_centre:
            centres[statistic.name] = float(totals.evidence.summaries[statistic.name][column, 0])
    return centres


class _Estimates:
    """The estimates for one key. Its levels are read at most once, as that can be a query."""

    def __init__(self, plan: EncoderPlan, totals: Totals, levels: Callable[[], LevelTable]) -> None:
        self._plan = plan
        self._totals = totals
        self.levels = cache(levels)

    def smoothings(self, path: Path) -> tuple[Smoothing, ...]:
        """Return the smoothing for each target, whether it is given or estimated."""
        smoothings: list[Smoothing] = []
        for target in range(len(self._plan.targets.spans)):
            smoothing = self._plan.given_smoothing(path, target)
            if smoothing is None:
                smoothing = self._alpha(target)
            elif self._stands_for_no_effect(smoothing):
                smoothing = NO_EFFECT
            smoothings.append(smoothing)
        return tuple(smoothings)

    def noise_within(self, column: int) -> float | None:
        """Return a target column's variance within levels, less what a moving effect explains."""
        within = self._by_weight.variance_within(slice(column, column + 1))
        if within is None:
            return None
        target = self._plan.targets.owners[column]
        of_target = self._by_weight.variance_within(self._plan.targets.spans[target])
        return within * share_of_noise(self._wander(target), of_target, self._totals)

    def _alpha(self, target: int) -> float:
        columns = self._plan.targets.spans[target]
        alpha = estimate_alpha(self._by_weight, columns)
        if alpha != NO_EFFECT and self._are_weights_in_doubt():
            alpha = checked_against_rows(alpha, self._by_rows, columns, self._totals)
        wander = self._wander(target)
        if wander is None:
            return alpha
        within = self._by_weight.variance_within(columns)
        return with_wander(alpha, wander, within, self._totals, columns)

    def _stands_for_no_effect(self, smoothing: Smoothing) -> bool:
        """Say whether a given alpha is the number that ``smooth_`` shows for no effect."""
        if not isinstance(self._plan.options.smooth, dict) or not isinstance(smoothing, float):
            return False
        return smoothing >= LARGEST_ALPHA * self._totals.unit

    def _are_weights_in_doubt(self) -> bool:
        """Say whether heavy rows might be just as noisy as light ones."""
        totals = self._totals
        if totals.weights_are == "presumed repeats":
            return bool(totals.evidence.row_count[0] >= FEWEST_ROWS)
        return not totals.repeats and totals.squared is not None

    def _wander(self, target: int) -> Wander | None:
        pairs = self.levels().pairs
        timing = self._plan.scheme.timing
        if pairs is None or timing is None:
            return None
        return largest_wander(pairs, timing.window_lengths, timing.lags, target)

    @cached_property
    def _by_weight(self) -> SizeGroups:
        return groups_by_weight(self.levels(), self._totals)

    @cached_property
    def _by_rows(self) -> SizeGroups:
        return groups_by_rows(self.levels(), self._totals)


def levels_with_weight(plan: EncoderPlan, tables: Mapping[Path, Table], key: Key) -> LevelTable:
    """Return the `LevelTable` of a key whose table, and whose parent's table, is in memory."""
    table = tables[key.path]
    parents = None
    above = plan.above(key)
    if above is not None:
        parent = tables[above.path]
        parents = parent.evidence.take(parent.levels.above(table.levels))
    return with_pairs(LevelTable.of(table.with_pool, parents), plan, table.evidence, table.history)


def with_pairs(
    table: LevelTable, plan: EncoderPlan, evidence: Evidence, history: History | None
) -> LevelTable:
    """Give a table access to its history, if the scheme lets old labels expire or fade.

    ``evidence`` has an entry for each level of the history.
    """
    if history is None or not plan.scheme.lengths:
        return table
    return replace(table, pairs=cache(partial(_sum_pairs, evidence, history, plan.targets.spans)))


def _sum_pairs(
    levels: Evidence, history: History, spans: Sequence[slice], length: float, apart: int
) -> dict[str, float]:
    """Cut a history into pairs of stretches of this ``length``, and sum their `pair_terms`."""
    if not len(history.stamps):
        return {}
    first, last = history.span
    n_rows = levels.row_count
    fewest = max(np.sort(n_rows)[-MOST_LEVELS:][0], fewest_rows(first, last, length))
    chosen = np.flatnonzero(n_rows >= fewest)
    if not len(chosen):
        return {}
    edges = _edges_of_stretches(history.times, first, last, length)
    # Each row of `cells` says where the stretches of one level begin in the history.
    cells = history.position(np.repeat(chosen, len(edges)), np.tile(edges, len(chosen)))
    cells = cells.reshape(len(chosen), -1)
    start, stop = cells[:, :-1], cells[:, 1:]
    stretches = np.arange(len(edges) - 1 - apart)
    early = stretches[stretches // apart % 2 == 0]
    is_filled = (start < stop)[:, early] & (start < stop)[:, early + apart]
    if not is_filled.any():
        return {}
    add_up = history.single if (stop - start).max() == 1 else history.between
    sides = [
        add_up(start[:, at][is_filled], stop[:, at][is_filled]) for at in (early, early + apart)
    ]
    whole_level = levels.take(chosen[is_filled.nonzero()[0]])
    terms = pair_terms([side.column for side in (*sides, whole_level)], spans)
    return {name: float(term.sum()) for name, term in terms.items()}


def _edges_of_stretches(times: np.ndarray, first: float, last: float, length: float) -> Integers:
    """Return the place among ``times`` at which each stretch begins and, last, their number."""
    n_stretches = int((last - first) / length + LEAD) + 1
    after_first = (np.arange(1, n_stretches) - LEAD) * length
    if times.dtype.kind == "i":  # Nanoseconds since 1970 have too many digits for a float.
        after_first = np.ceil(after_first).astype(np.int64)
    return np.asarray(np.r_[0, position(times, first + after_first), len(times)])
