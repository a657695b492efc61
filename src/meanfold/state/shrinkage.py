"""Settling how a key is smoothed: as ``smooth`` says, or estimated from its levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Operand
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Key, Path
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.weights import FEWEST_ROWS
from meanfold.schemes.history import History
from meanfold.schemes.times import position
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT, Shrinkage, Smoothing, Spread
from meanfold.smoothing.estimates import LevelTable, SizePools, estimate_alpha, estimate_spread
from meanfold.smoothing.wander import (
    LEAD,
    MOST_LEVELS,
    Drift,
    fewest_rows,
    largest_drift,
    pair_terms,
    share_of_noise,
    with_drift,
)
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.statistics.quantiles import Quantile

_TRUST_THAT_MATTERS = 0.2


def with_estimates(fitted: Fitted) -> Fitted:
    """The state with the shrinkages that its own tables give."""
    plan = fitted.plan
    if not isinstance(plan, EncoderPlan):
        return fitted
    tables, shrinkages = fitted.served.tables, {}
    for key in plan.keys:
        levels = partial(levels_with_weight, plan, tables, key)
        shrinkages[key.path] = settle_shrinkage(plan, key, fitted.totals, levels)
    return replace(fitted, shrinkages=shrinkages)


def settle_shrinkage(
    plan: EncoderPlan, key: Key, totals: Totals, levels: Callable[[], LevelTable]
) -> tuple[Shrinkage, ...]:
    """By target column. ``levels`` is called only if something is to be estimated."""
    pooled, shrinkages = _Pooled(levels, totals), []
    smoothings = _smoothings(plan, key.path, pooled)
    for column, owner in enumerate(plan.targets.owners):
        smoothing, within = smoothings[owner], None
        if plan.given_smoothing(key.path, owner) is None:
            within = _noise_within(plan, pooled, column)
        elif smoothing != NO_EFFECT:
            shrinkages.append(Shrinkage(smoothing))
            continue
        centres = {"mean": float(totals.means[column] + plan.offsets[column])}
        for name in (statistic.name for statistic in plan.statistics(key) if statistic.has_centre):
            centres[name] = float(totals.evidence.summaries[name][column, 0])
        spread = typical_spread(plan, key, column, totals, pooled.levels)
        shrinkages.append(Shrinkage(smoothing, centres, spread, within))
    return tuple(shrinkages)


def settle_smoothing(
    plan: EncoderPlan, path: Path, totals: Totals, levels: Callable[[], LevelTable]
) -> tuple[Smoothing, ...]:
    """By target, for the key or the member of a `Joint` key that ``path`` names."""
    return _smoothings(plan, path, _Pooled(levels, totals))


class _Pooled:
    """A key's levels and their pools. Each is computed at most once, as it can be a query."""

    def __init__(self, levels: Callable[[], LevelTable], totals: Totals) -> None:
        self.levels, self.totals = cache(levels), totals

    @cached_property
    def by_weight(self) -> SizePools:
        return _pools(self.levels(), self.totals, by_rows=False)

    @cached_property
    def by_rows(self) -> SizePools:
        return _pools(self.levels(), replace(self.totals, weights_are="precisions"), by_rows=True)


def _smoothings(plan: EncoderPlan, path: Path, pooled: _Pooled) -> tuple[Smoothing, ...]:
    totals = pooled.totals
    is_doubted = not totals.repeats and totals.squared is not None
    if totals.weights_are == "presumed repeats":
        is_doubted = totals.evidence.row_count[0] >= FEWEST_ROWS
    found: list[Smoothing] = []
    for owner, span in enumerate(plan.targets.spans):
        smoothing = plan.given_smoothing(path, owner)
        if smoothing is None:
            smoothing = estimate_alpha(pooled.by_weight, span)
            if is_doubted and smoothing != NO_EFFECT:
                smoothing = _checked(smoothing, pooled.by_rows, span, totals)
            if drift := _drift(plan, pooled, owner):
                within = pooled.by_weight.variance_within(span)
                smoothing = with_drift(smoothing, drift, within, totals, span)
        elif isinstance(plan.options.smooth, dict) and isinstance(smoothing, float):
            smoothing = NO_EFFECT if smoothing >= LARGEST_ALPHA * totals.unit else smoothing
        found.append(smoothing)
    return tuple(found)


def _drift(plan: EncoderPlan, pooled: _Pooled, target: int) -> Drift | None:
    pairs = pooled.levels().pairs
    return largest_drift(pairs, plan.scheme.lengths, target) if pairs else None


def _noise_within(plan: EncoderPlan, pooled: _Pooled, column: int) -> float | None:
    """The variance of a target column within levels, less what a moving effect explains."""
    within = pooled.by_weight.variance_within(slice(column, column + 1))
    if within is None:
        return None
    target = plan.targets.owners[column]
    of_target = pooled.by_weight.variance_within(plan.targets.spans[target])
    return within * share_of_noise(_drift(plan, pooled, target), of_target, pooled.totals)


def plain_alpha(evidence: Evidence, totals: Totals) -> float:
    """What ``"auto"`` estimates for one target's levels, without parents or a history."""
    return estimate_alpha(_pools(LevelTable.of(evidence), totals, by_rows=False), slice(None))


def typical_spread(
    plan: EncoderPlan, key: Key, column: int, totals: Totals, levels: Callable[[], LevelTable]
) -> Spread | None:
    """None for a key without a statistic about spread."""
    if not plan.has_spread(key):
        return None
    quantiles = {s.name: s.share for s in plan.statistics(key) if isinstance(s, Quantile)}
    offset = plan.offsets[column]
    for table in (levels(), LevelTable.of(totals.evidence)):  # the second is for unique ids
        if spread := estimate_spread(
            table, column, quantiles, offset=offset, unit=totals.unit, repeats=totals.repeats
        ):
            overall = float(totals.evidence.scatter(ARRAYS)[column, 0] / totals.evidence.weight[0])
            return replace(spread, share=min(spread.variance / (overall or 1), 1.0))
    return Spread(totals.unit, 0.0, totals.unit, dict.fromkeys(quantiles, 0.0))


def _pools(table: LevelTable, totals: Totals, *, by_rows: bool) -> SizePools:
    """``by_rows`` takes each row's weighted residual for a label, and all rows to weigh 1."""
    ops, first, unit = table.ops, table.columns[0], totals.unit
    observations = first.weight if totals.repeats else first.row_count
    size = observations if by_rows else first.weight / unit
    sums: dict[str, Operand] = {"size": size, "observations": observations}
    share: Operand = 0.0  # of its parent's weight
    if table.parents is not None:
        share = first.weight / table.parents[0].weight
        sums["levels_with_siblings"] = has_siblings = ops.where(share < 1 - 1e-9, 1.0, 0.0)
    middle = _means(table) if by_rows else []
    for column, level in enumerate(table.columns):
        deviation = level.total / level.weight
        within = level.sum_of_squares - level.anchored_total**2 / level.weight
        if table.parents is not None:
            # The parent's mean contains the level's own rows, which the divisor makes up for.
            gap = deviation - table.parents[column].total / table.parents[column].weight
            deviation = gap / (1 - share * has_siblings) ** 0.5
        elif by_rows:
            deviation = deviation - middle[column]
        if by_rows:
            all_squares = (within + level.weight * deviation**2) / unit
            deviation = deviation * level.weight / (unit * size)
            within = all_squares * _inflation(totals, column) - size * deviation**2
        sums[f"deviation{column}"], sums[f"squared{column}"] = deviation, deviation * deviation
        sums[f"within{column}"] = within
    if table.parents is not None:
        sums = {name: term * has_siblings for name, term in sums.items()}
    found = table.pooled(size, sums)
    levels = found.get("levels_with_siblings", found["levels"])
    used = levels > 0

    def by_column(name: str) -> Floats:
        return np.array([found[f"{name}{i}"] for i in range(len(table.columns))])[:, used]

    unit = 1.0 if by_rows else unit
    return SizePools(
        levels=levels[used],
        weight=found["size"][used] * unit,
        deviation=by_column("deviation"),
        squared=by_column("squared"),
        within=by_column("within").sum(axis=1),
        freedom=float(found["observations"].sum() - levels.sum()),
        unit=unit,
    )


def _means(table: LevelTable) -> list[float]:
    sums = {f"total{column}": level.total for column, level in enumerate(table.columns)}
    found = table.pooled(table.columns[0].weight, {"weight": table.columns[0].weight, **sums})
    return [float(found[name].sum() / found["weight"].sum()) for name in sums]


def _inflation(totals: Totals, column: int) -> float:
    """How many times noisier a weighted mean is than it would be if weights were precisions."""
    squared, mean = totals.squared_evidence.column(column), totals.means[column]
    about_mean = squared.sum_of_squares - 2 * mean * squared.total + mean * mean * squared.weight
    scatter = totals.evidence.column(column).scatter(ARRAYS)
    return float(ARRAYS.ratio(about_mean, scatter)[0]) / totals.row_weight


def _checked(alpha: float, by_rows: SizePools, span: slice, totals: Totals) -> float:
    """The alpha, unless it mistakes the unevenness of weights for an effect.

    It takes heavy rows to be less noisy, which holds for exposures but not for survey or class
    weights. The estimate by rows needs no such belief but is less precise, and is too large by the
    weights' relative variance. So it counts only where it is larger beyond doubt and, against
    presumed repeats, where that changes much.
    """
    unit, uneven = totals.row_weight, totals.unevenness
    doubt = 1 + 2 * np.sqrt(2 * (1 + uneven) / by_rows.levels.sum())
    at_least = estimate_alpha(replace(by_rows, within=by_rows.within / doubt), span)
    size, at_least = unit * by_rows.weight.sum() / by_rows.levels.sum(), (at_least - uneven) * unit
    lost_trust = size / (size + alpha) - size / (size + max(at_least, 0))
    if lost_trust <= (_TRUST_THAT_MATTERS if totals.repeats else 0):
        return alpha
    return (estimate_alpha(by_rows, span) - uneven) * unit


def with_pairs(
    table: LevelTable, plan: EncoderPlan, evidence: Evidence, history: History | None
) -> LevelTable:
    """Where old labels fade. ``evidence`` is that of each level of the history."""
    if history is None or not plan.scheme.lengths:
        return table
    return replace(table, pairs=cache(partial(_sum_pairs, evidence, history, plan.targets.spans)))


def _sum_pairs(
    levels: Evidence, history: History, spans: Sequence[slice], length: float
) -> dict[str, float]:
    if not len(history.stamps):
        return {}
    ranks, rows = history.stamps.astype(np.int32), levels.row_count
    first, last = history.times[[ranks.min(), ranks.max()]].tolist()
    least = max(np.sort(rows)[-MOST_LEVELS:][0], fewest_rows(first, last, length))
    if not len(chosen := np.flatnonzero(rows >= least)):
        return {}
    n_stretches = int((last - first) / length + LEAD) + 1
    edges = (np.arange(1, n_stretches) - LEAD) * length
    if history.times.dtype.kind == "i":  # nanoseconds since 1970 have too many digits for a float
        edges = np.ceil(edges).astype(np.int64)
    edges = np.r_[0, position(history.times, first + edges), len(history.times)]
    at = history.position(np.repeat(chosen, len(edges)), np.tile(edges, len(chosen)))
    at = at.reshape(len(chosen), -1)
    start, middle, stop = at[:, :-2:2], at[:, 1:-1:2], at[:, 2::2]
    filled = (start < middle) & (middle < stop)
    if not filled.any():
        return {}
    early = history.between(start[filled], middle[filled])
    late = history.between(middle[filled], stop[filled])
    level = levels.take(chosen[filled.nonzero()[0]])
    terms = pair_terms([early.column, late.column, level.column], spans)
    return {name: float(term.sum()) for name, term in terms.items()}


def levels_with_weight(plan: EncoderPlan, tables: Mapping[Path, Table], key: Key) -> LevelTable:
    table, above = tables[key.path], plan.above(key)
    parents = None
    if above is not None:
        parent = tables[above.path]
        parents = parent.evidence.take(parent.levels.above(table.levels))
    return with_pairs(LevelTable.of(table.with_pool, parents), plan, table.evidence, table.history)
