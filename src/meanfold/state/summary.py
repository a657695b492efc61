"""A line about each key of a fitted state, as a frame and as HTML."""

from html import escape

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import ARRAYS
from meanfold.data.display import shown
from meanfold.errors import listed
from meanfold.keys import Key
from meanfold.keys.merged import MergedLevels
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.blend import blend
from meanfold.state.fitted import Fitted
from meanfold.state.inspection import is_binary, public_attributes
from meanfold.state.served import Served
from meanfold.state.shrinkage import plain_alpha
from meanfold.state.small_levels import is_small
from meanfold.statistics.moments import information_value

RARE = 5
"""A level with fewer rows than this is rare."""

FEW_LEVELS = 20
"""The most that a scorecard's bins of 5% allow. Up to here, the textbook's sum is reported."""

_FORMATS = {"levels": ",", "alpha": ",.4g", "iv": ".3f", "rare": ".1%"}


def summary(fitted: Fitted) -> dict[str, pa.Array]:
    keys, alphas = fitted.plan.keys, public_attributes(fitted).get("smooth_", {})
    tables = [[fitted.served.tables[part.path] for part in key.parts] for key in keys]
    levels = (sum(np.count_nonzero(t.evidence.weight) for t in own) for own in tables)
    single = (alphas[key.name] if isinstance(alphas.get(key.name), float) else None for key in keys)
    columns = {
        "key": pa.array([key.name for key in keys], pa.string()),
        "kind": pa.array([_kind(fitted, key) for key in keys], pa.string()),
        "levels": pa.array(levels, pa.int64()),
        "alpha": pa.array(single, pa.float64()),
    }
    if is_binary(fitted):
        columns["iv"] = pa.array([information_of(fitted.served, key) for key in keys], pa.float64())
    rare = (max(_rare_share(fitted, part) for part in key.parts) for key in keys)
    return columns | {"rare": pa.array(rare, pa.float64())}


def _kind(fitted: Fitted, key: Key) -> str:
    if key.title != Key.title:
        return key.title.split()[0].lower()
    if key.parent or fitted.plan.has_child(key):
        return "hierarchy"
    return "cross" if len(key.members) > 1 else key.members[0].kind


def information_of(fitted: Served, key: Key) -> float | None:
    """It is defined where the levels divide the rows among them.

    Every level adds some by chance. So for many levels it is that of their smoothed rates, which
    are the rates to expect of new rows.
    """
    if not (is_binary(fitted) and key in key.partitions):
        return None
    evidence, totals = fitted.tables[key.path].with_pool, fitted.totals
    weight, positives, alpha = evidence.weight, evidence.total[0], None
    merged = (len(member.listed) for member in key.members if isinstance(member, MergedLevels))
    if max(merged, default=0) > FEW_LEVELS:  # joined by their rates, so only the folds can tell
        if EncoderPlan.of(fitted).given_smoothing(key.path, 0) is not None:
            return None
        alpha = fitted.shrinkages[key.path][0].smoothing
    elif np.count_nonzero(weight) > FEW_LEVELS:
        alpha = plain_alpha(evidence, totals)
    if alpha is not None:
        positives = weight * blend(positives, weight, totals.means[0], alpha, ARRAYS)
    return float(information_value(weight, positives, totals).sum())


def _rare_share(fitted: Fitted, part: Key) -> float:
    table = fitted.tables[part.path]
    sizes = fitted.totals.sizes(table.evidence)
    is_rare = (sizes < RARE) | is_small(fitted.plan, part, fitted.totals, table)
    return float(sizes[is_rare].sum() / (sizes.sum() or 1))


def summary_html(fitted: Fitted, title: str) -> str:
    def cell(tag: str, name: str, value: object) -> str:
        text = "" if value is None else format(value, _FORMATS.get(name, "") * (tag == "td"))
        side = "right" if name in _FORMATS else "left"
        return f'<{tag} style="text-align: {side}; padding: 2px 10px">{escape(shown(text))}</{tag}>'

    plan, table = fitted.plan, pa.table(summary(fitted))
    rows = [[cell("th", name, name) for name in table.column_names]]
    rows += [[cell("td", *pair) for pair in row.items()] for row in table.to_pylist()]
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    heading = f", fitted on {fitted.overall.row_count[0]:,.0f} rows"
    if isinstance(plan, EncoderPlan):
        targets = ", ".join(f"{target.name!r} ({target.kind})" for target in plan.targets.each)
        heading += f" for {targets}"
    passed = listed((name for name in plan.order if name not in plan.encoded), 30) or "nothing"
    # The classes keep Jupyter from reading text between dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b>{escape(heading)}</p>'
        f"<table>{body}</table><p>Passed through: {escape(passed)}</p></div>"
    )
