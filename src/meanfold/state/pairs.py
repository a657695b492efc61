"""A history in memory, cut into the pairs of stretches that `meanfold.smoothing.wander` reads."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from meanfold.evidence.sums import Evidence
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History
from meanfold.schemes.times import position
from meanfold.smoothing.estimates import LevelTable
from meanfold.smoothing.wander import LEAD, MOST_LEVELS, fewest_rows, pair_terms


def with_pairs(
    table: LevelTable, plan: Plan, evidence: Evidence, history: History | None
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
