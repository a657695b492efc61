"""Evidence as columns of sums: the weight, and those of each column of the target."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Operand
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.evidence.sums import Evidence
from meanfold.plan import weights
from meanfold.plan.outputs import Plan
from meanfold.targets.target import Targets

SumColumns: TypeAlias = Mapping[str, Operand]

WEIGHT = "weight"
TIME = "moment"
ROWS = "counted"
"""`Evidence.rows`, which only tables of all rows have."""

ROW_WEIGHT = weights.WEIGHT
"""In training rows. It is 0 where the label is not known."""


def label_column(target: int) -> str:
    """In training rows: the label less its offset, the class's number, or 1 if it is positive."""
    return f"label{target}"


def is_anchored(plan: Plan) -> bool:
    """Whether tables have the sums of `Evidence.anchored`."""
    return not plan.targets.all_classes and any(map(plan.has_spread, plan.keys))


def sum_names(plan: Plan) -> list[str]:
    """The columns of evidence that every table has."""
    targets = plan.targets
    sums = ["total"] if targets.all_classes else ["total", "squares"]
    sums += ["anchored"] * is_anchored(plan)
    return [WEIGHT, *(f"{name}{column}" for name in sums for column in range(len(targets.owners)))]


def own_sums(plan: Plan, weight: nw.Expr, anchors: Mapping[int, str]) -> dict[str, nw.Expr]:
    """The evidence of a training row by itself. ``anchors`` are columns, by target."""
    labels, near = [], []
    for index, target in enumerate(plan.targets.each):
        label = nw.col(label_column(index))
        own = [label]
        if target.kind == "multiclass":
            own = [(label == float(code)).cast(nw.Float64) for code in range(target.width)]
        labels += own
        near += [label - nw.col(anchors[index]).fill_null(0.0)] if index in anchors else own
    totals, anchored = ([value * weight for value in values] for values in (labels, near))
    squares = (total * label for total, label in zip(anchored, near, strict=True))
    return dict(zip(sum_names(plan), [weight, *totals, *squares, *anchored], strict=False))


def tally(rows: Lazy, by: Sequence[str], sums: Mapping[str, nw.Expr]) -> Lazy:
    """The sums of expressions, and the number of rows, by some columns."""
    narrow = rows.select(*by, **sums)
    size = nw.len().cast(nw.Int64).alias(SIZE)
    return narrow.group_by(*by).agg(size, *(nw.col(name).sum() for name in sums))


def pooled(table: Lazy, by: Sequence[str], names: Iterable[str]) -> Lazy:
    """A tally added up by fewer columns."""
    sums = [nw.col(SIZE).sum().cast(nw.Int64), *(nw.col(name).sum() for name in names)]
    return table.group_by(*by).agg(*sums) if by else table.select(*sums)


def columns(names: Iterable[str]) -> dict[str, nw.Expr]:
    return {name: nw.col(name) for name in names}


def prefixed(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """New names under which rows look sums up."""
    return {name: f"{prefix}_{name}" for name in names}


def look_up(
    engine: Engine,
    frame: Lazy,
    table: SizedFrame,
    on: Sequence[str],
    names: Sequence[str],
    prefix: str,
) -> tuple[Lazy, dict[str, nw.Expr]]:
    """Put a table's sums beside the rows. No match is no evidence."""
    into = prefixed(prefix, names)
    sums = {name: nw.col(new).fill_null(0.0) for name, new in into.items()}
    return engine.look_up(frame, table, on, into), sums


def less(whole: SumColumns, own: SumColumns) -> SumColumns:
    return {name: whole[name] - own[name] for name in whole}


def column_evidence(sums: SumColumns, column: int) -> Evidence:
    """The evidence about one column of the target, as the formulas take it."""
    squares, anchored = sums.get(f"squares{column}"), sums.get(f"anchored{column}")
    total, rows = sums[f"total{column}"], sums.get(ROWS)
    return Evidence(sums[WEIGHT], total, squares, rows, anchored=anchored)


def to_sums(plan: Plan, evidence: Evidence) -> dict[str, Floats]:
    """Evidence in memory, as columns."""
    squares = () if evidence.squares is None else evidence.squares
    sums = [evidence.weight, *evidence.total, *squares, *evidence.anchored_total]
    pairs = zip(sum_names(plan), sums, strict=False)  # the last ones only if `is_anchored`
    return {name: np.asarray(values, float) for name, values in pairs}


def constants(plan: Plan, overall: Evidence) -> dict[str, float]:
    """The sums of one set."""
    return {name: float(values[0]) for name, values in to_sums(plan, overall).items()}


def to_evidence(table: pa.Table, targets: Targets, *, anchored: bool = False) -> Evidence:
    """A fetched table's sums."""

    def read(name: str) -> Floats:
        return to_floats(table[name].combine_chunks())

    def by_column(name: str) -> Floats:
        return np.stack([read(f"{name}{column}") for column in range(len(targets.owners))])

    return Evidence(
        read(WEIGHT),
        by_column("total"),
        None if targets.all_classes else by_column("squares"),
        read(ROWS) if ROWS in table.column_names else None,
        anchored=by_column("anchored") if anchored else None,
    )
