"""Summaries of items, once for each distinct list, as rows have no id to be put together by."""

from collections.abc import Mapping, Sequence

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.keys import Key
from meanfold.plan.outputs import Measure, Plan


def with_summaries(
    engine: Engine,
    plan: Plan,
    key: Key,
    rows: Lazy,
    *,
    items: Lazy,
    values: Mapping[Measure, nw.Expr],
    on: Sequence[str],
) -> tuple[Lazy, dict[str, nw.Expr]]:
    """The rows and their outputs, from the values of the items of each distinct ``on``."""
    names = {measure: f"value{index}" for index, measure in enumerate(values)}
    by_item = items.select(*on, SIZE, **{names[m]: value for m, value in values.items()})
    into, summaries = {}, {SIZE: nw.col(SIZE).max()}
    for output in plan.outputs[key.name]:
        name = into[output.name] = f"summary{plan.encoded[output.name]}"
        value = nw.col(names[output.measure])
        summaries[name] = _summary(value, str(output.reduce), plan.options.unseen)
    table = SizedFrame(by_item.group_by(*on).agg(**summaries))
    rows = engine.look_up(rows, table, on, {name: name for name in into.values()})
    return rows, {output: nw.col(name) for output, name in into.items()}


def _summary(value: nw.Expr, how: str, unseen: float | None) -> nw.Expr:
    def summary(value: nw.Expr) -> nw.Expr:
        if how not in ("mean", "std"):
            return getattr(value, how)()  # type: ignore[no-any-return]
        # Exact where all items agree, so that a key without effect stays constant.
        varies = (value.max() > value.min()).cast(nw.Float64)
        if how == "std":
            return value.std(ddof=0) * varies
        return value.min() + (value.mean() - value.min()) * varies

    if unseen is None or np.isfinite(unseen) or how == "sum":
        return summary(value)
    if how == "mean":
        return value.mean()
    if how != "std" and not np.isnan(unseen):
        return summary(value)
    # Engines skip NaN, rank it highest or refuse it, but it is meant to spread.
    return summary(nw.when(value.is_finite()).then(value).otherwise(0.0)) + value.sum() * 0.0
