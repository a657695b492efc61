"""A line about each key of a fitted state: the result of ``summary``, and its view in a notebook.

It reads the whole state, because the share of rare rows counts hidden levels too. It names no
level.
"""

from collections.abc import Iterable
from html import escape

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import ARRAYS
from meanfold.data.display import shown
from meanfold.errors import listed
from meanfold.keys import Key, MergedLevels
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.blend import Smoothing, blend
from meanfold.smoothing.estimates import plain_alpha
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import is_binary, shown_smoothing
from meanfold.state.served import Served
from meanfold.state.small_levels import is_small
from meanfold.statistics.encodings import information_value

RARE = 5
"""A level with fewer rows than this is rare."""

FEW_LEVELS = 20
"""Up to so many levels, the information value is the textbook's. A scorecard's bins, which hold at
least 5% of the rows, are never more."""

_NUMBER_FORMATS = {"levels": ",", "alpha": ",.4g", "iv": ".3f", "rare": ".1%"}

_MOST_PASSED_NAMES = 30
"""The notebook's view names so many of the columns that pass through, and counts the rest."""


def summary(fitted: Fitted) -> dict[str, pa.Array]:
    """Return the columns of ``summary``, which have an entry for each key."""
    keys, served = fitted.plan.keys, fitted.served
    columns = {
        "key": pa.array([key.name for key in keys], pa.string()),
        "kind": pa.array([_kind(fitted.plan, key) for key in keys], pa.string()),
        "levels": pa.array([_count_levels(served, key) for key in keys], pa.int64()),
        "alpha": pa.array([_single_alpha(served, key) for key in keys], pa.float64()),
    }
    if is_binary(served):
        columns["iv"] = pa.array([information_of(served, key) for key in keys], pa.float64())
    columns["rare"] = pa.array([_rare_share(fitted, key) for key in keys], pa.float64())
    return columns


def _kind(plan: Plan, key: Key) -> str:
    if key.parent or plan.has_child(key):
        return "hierarchy"
    return key.kind


def _count_levels(served: Served, key: Key) -> int:
    return sum(int(np.count_nonzero(served.tables[p.path].evidence.weight)) for p in key.parts)


def _single_alpha(served: Served, key: Key) -> float | None:
    """Return the key's alpha, or None if it has none, several, or a `Sigmoid`."""
    if not isinstance(served.plan, EncoderPlan):
        return None
    smoothing = shown_smoothing(served, key)
    return smoothing if isinstance(smoothing, float) else None


def information_of(served: Served, key: Key) -> float | None:
    """Return a key's information value, if the target is binary and each row has one level.

    Every level adds some by chance. So for many levels it is that of their smoothed rates, which
    are the rates to expect of new rows.
    """
    if not is_binary(served) or key not in key.partitions:
        return None
    evidence, totals = served.tables[key.path].with_pool, served.totals
    alpha: Smoothing | None = None
    if _merges_many_values(key):
        # The values were merged by their rates, so only an alpha that the folds chose can tell.
        if EncoderPlan.of(served).given_smoothing(key.path, 0) is not None:
            return None
        alpha = served.shrinkages[key.path][0].smoothing
    elif np.count_nonzero(evidence.weight) > FEW_LEVELS:
        alpha = plain_alpha(evidence, totals)
    weight, positives = evidence.weight, evidence.total[0]
    if alpha is not None:
        positives = weight * blend(positives, weight, totals.means[0], alpha, ARRAYS)
    return float(information_value(weight, positives, totals).sum())


def _merges_many_values(key: Key) -> bool:
    merged = [member for member in key.members if isinstance(member, MergedLevels)]
    return any(len(member.listed) > FEW_LEVELS for member in merged)


def _rare_share(fitted: Fitted, key: Key) -> float:
    """Return the share of the rows that are in rare or hidden levels, for the key's worst part."""
    shares = []
    for part in key.parts:
        table = fitted.tables[part.path]
        sizes = fitted.totals.sizes(table.evidence)
        is_rare = (sizes < RARE) | is_small(fitted.plan, part, fitted.totals, table)
        shares.append(float(sizes[is_rare].sum() / (sizes.sum() or 1)))
    return max(shares)


def summary_html(fitted: Fitted, title: str) -> str:
    """Return what a notebook shows of a fitted estimator whose class is named ``title``."""
    plan = fitted.plan
    heading = f", fitted on {fitted.overall.row_count[0]:,.0f} rows"
    if isinstance(plan, EncoderPlan):
        targets = ", ".join(f"{target.name!r} ({target.kind})" for target in plan.targets.each)
        heading += f" for {targets}"
    table = pa.table(summary(fitted))
    body = _html_row("th", [(name, name) for name in table.column_names])
    for line in table.to_pylist():
        body += _html_row("td", [(name, _formatted(name, value)) for name, value in line.items()])
    passed_through = [name for name in plan.order if name not in plan.encoded]
    passed = listed(passed_through, _MOST_PASSED_NAMES) or "nothing"
    # The classes keep Jupyter from reading text between dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b>{escape(heading)}</p>'
        f"<table>{body}</table><p>Passed through: {escape(passed)}</p></div>"
    )


def _formatted(column: str, value: object) -> str:
    return "" if value is None else format(value, _NUMBER_FORMATS.get(column, ""))


def _html_row(tag: str, texts: Iterable[tuple[str, str]]) -> str:
    """Return a row of cells, given the name of the column and the text of each."""
    cells = []
    for column, text in texts:
        side = "right" if column in _NUMBER_FORMATS else "left"
        style = f"text-align: {side}; padding: 2px 10px"
        cells.append(f'<{tag} style="{style}">{escape(shown(text))}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"
