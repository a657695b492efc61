"""Evidence as columns. A *part* is one of them: a weight, or a sum for one target column."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Operand
from meanfold.data.values import to_floats
from meanfold.engines.lazy.backends import SIZE, Lazy
from meanfold.evidence.sums import Evidence
from meanfold.plan import weights
from meanfold.plan.outputs import Plan
from meanfold.targets.target import Targets

Parts: TypeAlias = Mapping[str, Operand]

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
    """Whether tables have the parts of `Evidence.anchored`."""
    return not plan.targets.all_classes and any(map(plan.has_spread, plan.keys))


def part_names(plan: Plan) -> list[str]:
    """The parts that add."""
    targets = plan.targets
    sums = ["total"] if targets.all_classes else ["total", "squares"]
    sums += ["anchored"] * is_anchored(plan)
    return [WEIGHT, *(f"{name}{column}" for name in sums for column in range(len(targets.owners)))]


def own_parts(plan: Plan, weight: nw.Expr, anchors: Mapping[int, str]) -> dict[str, nw.Expr]:
    """The evidence of a training row by itself. ``anchors`` are columns, by target."""
    labels, near = [], []
    for index, target in enumerate(plan.targets.each):
        label = nw.col(label_column(index))
        own = [label]
        if target.kind == "multiclass":
            own = [(label == float(each)).cast(nw.Float64) for each in range(target.width)]
        labels += own
        near += [label - nw.col(anchors[index]).fill_null(0.0)] if index in anchors else own
    totals, anchored = ([each * weight for each in part] for part in (labels, near))
    squares = (total * label for total, label in zip(anchored, near, strict=True))
    return dict(zip(part_names(plan), [weight, *totals, *squares, *anchored], strict=False))


def tally(rows: Lazy, by: Sequence[str], parts: Mapping[str, nw.Expr]) -> Lazy:
    """The sums of parts, and the number of rows, by some columns."""
    narrow = rows.select(*by, **parts)
    size = nw.len().cast(nw.Int64).alias(SIZE)
    return narrow.group_by(*by).agg(size, *(nw.col(name).sum() for name in parts))


def pooled(table: Lazy, by: Sequence[str], names: Iterable[str]) -> Lazy:
    """A tally added up by fewer columns."""
    sums = [nw.col(SIZE).sum().cast(nw.Int64), *(nw.col(name).sum() for name in names)]
    return table.group_by(*by).agg(*sums) if by else table.select(*sums)


def columns(names: Iterable[str]) -> dict[str, nw.Expr]:
    return {name: nw.col(name) for name in names}


def prefixed(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """New names under which rows look parts up."""
    return {name: f"{prefix}_{name}" for name in names}


def found(into: Mapping[str, str]) -> dict[str, nw.Expr]:
    """The parts that were looked up; no match is no evidence."""
    return {name: nw.col(new).fill_null(0.0) for name, new in into.items()}


def less(whole: Parts, own: Parts) -> Parts:
    return {name: whole[name] - own[name] for name in whole}


def column_evidence(parts: Parts, column: int, summarised: Iterable[str] = ()) -> Evidence:
    """The evidence about one column of the target, as the formulas take it."""
    summaries = {name: parts[_summary_part(name, column)] for name in summarised}
    squares, anchored = parts.get(f"squares{column}"), parts.get(f"anchored{column}")
    return Evidence(
        parts[WEIGHT], parts[f"total{column}"], squares, parts.get(ROWS), summaries, anchored
    )


def to_parts(plan: Plan, evidence: Evidence) -> dict[str, Floats]:
    """Evidence in memory, by part."""
    parts = {WEIGHT: evidence.weight}
    parts |= {f"total{column}": each for column, each in enumerate(evidence.total)}
    if evidence.squares is not None:
        parts |= {f"squares{column}": each for column, each in enumerate(evidence.squares)}
    if is_anchored(plan):
        parts |= {f"anchored{i}": each for i, each in enumerate(evidence.anchored_total)}
    for name, values in evidence.summaries.items():
        parts |= {_summary_part(name, column): each for column, each in enumerate(values)}
    return {name: np.asarray(part, float) for name, part in parts.items()}


def constants(plan: Plan, overall: Evidence) -> dict[str, float]:
    """The parts of one set."""
    return {name: float(part[0]) for name, part in to_parts(plan, overall).items()}


def to_evidence(table: pa.Table, targets: Targets, *, anchored: bool = False) -> Evidence:
    """A fetched table's parts."""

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


def _summary_part(statistic: str, column: int) -> str:
    return f"{statistic.replace('.', 'p')}_{column}"
