"""Evidence as the columns of a frame, and the groupings and joins that move it.

A frame holds evidence in the column ``weight`` and, for each target column ``i``, in ``total{i}``.
Where a target is an amount there are also ``squares{i}`` and, for a spread, ``anchored{i}``. Each
stands for the field of `Evidence` that has its name.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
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
from meanfold.plan.planning import EncoderPlan

SumColumns: TypeAlias = Mapping[str, Operand]
"""An expression or a number for each of the `sum_names`."""

WEIGHT = "weight"

ROWS = "counted"
"""The column for `Evidence.rows`. Only the tables of a weighted fit have it."""

TIME = "moment"
"""The column for the time of a row, or of evidence in a history, as a number."""

ROW_WEIGHT = weights.WEIGHT
"""The column for the weight of a training row. It is 0 where the label is not known."""


@dataclass(frozen=True)
class VisibleSums:
    """The evidence that each row may see of its level."""

    windows: Sequence[SumColumns]
    """The sums in each window of `Past`. Every other scheme has one entry."""
    for_count: SumColumns | None = None
    """The sums for statistics that use no labels, such as ``count``, if those may see more."""


def label_column(target: int) -> str:
    """Name the column that holds a target's label in the training rows.

    It holds an amount less its offset, the number of a class, or 1 for the positive class.
    """
    return f"label{target}"


def is_anchored(plan: Plan) -> bool:
    """Return whether the tables of a plan have the sums of `Evidence.anchored`."""
    return plan.has_squares and any(map(plan.has_spread, plan.keys))


def sum_names(plan: Plan) -> list[str]:
    """Name the columns of evidence that every table of a plan has."""
    fields = ["total"]
    if plan.has_squares:
        fields.append("squares")
    if is_anchored(plan):
        fields.append("anchored")
    columns = range(plan.width)
    return [WEIGHT, *(f"{field}{column}" for field in fields for column in columns)]


def row_sums(plan: Plan, weight: nw.Expr, anchors: Mapping[int, str]) -> dict[str, nw.Expr]:
    """Express the evidence of each training row by itself.

    ``anchors`` names, for each target that has one, the column with the anchor of the row's level.
    """
    sums = {WEIGHT: weight}
    for column, (index, label) in enumerate(_summed_values(plan)):
        from_anchor = label
        if index in anchors:
            from_anchor = label - nw.col(anchors[index]).fill_null(0.0)
        sums[f"total{column}"] = label * weight
        sums[f"squares{column}"] = from_anchor * weight * from_anchor
        sums[f"anchored{column}"] = from_anchor * weight
    return {name: sums[name] for name in sum_names(plan)}


def _summed_values(plan: Plan) -> list[tuple[int, nw.Expr]]:
    """For each column of the evidence, give the number of its `label_column` and its value."""
    if not isinstance(plan, EncoderPlan):  # Each key of an aggregator sums up a single amount.
        return [(0, nw.col(label_column(0)))]
    values = []
    for index, target in enumerate(plan.targets.each):
        label = nw.col(label_column(index))
        if target.kind == "multiclass":
            for code in range(target.width):
                values.append((index, (label == float(code)).cast(nw.Float64)))
        else:
            values.append((index, label))
    return values


def summed_columns(plan: Plan) -> list[str]:
    """Name the columns of the training rows that hold what is summed."""
    return list(dict.fromkeys(label_column(index) for index, _ in _summed_values(plan)))


def amount_indices(plan: Plan) -> list[int]:
    """Number those of the `summed_columns` that hold amounts, and not classes."""
    values = enumerate(_summed_values(plan))
    return [index for column, (index, _) in values if not plan.is_rate(column)]


def tally(rows: Lazy, by: Sequence[str], sums: Mapping[str, nw.Expr] | None = None) -> Lazy:
    """Group the rows by some columns. Count them in the column `SIZE`, and add up ``sums``."""
    totals = {name: summand.sum() for name, summand in (sums or {}).items()}
    return rows.group_by(*by).agg(nw.len().cast(nw.Int64).alias(SIZE), **totals)


def roll_up(tallied: Lazy, by: Sequence[str], names: Iterable[str]) -> Lazy:
    """Add up the sizes and the named sums of a `tally` by fewer columns, or by none."""
    sums = [nw.col(SIZE).sum().cast(nw.Int64), *(nw.col(name).sum() for name in names)]
    return tallied.group_by(*by).agg(*sums) if by else tallied.select(*sums)


def as_columns(names: Iterable[str]) -> dict[str, nw.Expr]:
    """Map each name to the column of that name."""
    return {name: nw.col(name) for name in names}


def columns_under(new_names: Mapping[str, str]) -> dict[str, nw.Expr]:
    """Map each name to the column that holds it under a new name."""
    return {name: nw.col(new_name) for name, new_name in new_names.items()}


def prefixed(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """Map each name to a new one, under which rows can hold the sums of several tables at once."""
    return {name: f"{prefix}_{name}" for name in names}


def look_up_sums(
    engine: Engine,
    frame: Lazy,
    table: SizedFrame,
    on: Sequence[str],
    names: Sequence[str],
    prefix: str,
) -> tuple[Lazy, dict[str, nw.Expr]]:
    """Join a table's sums to a frame. Return the frame and the sums, which are 0 for no match."""
    into = prefixed(prefix, names)
    sums = {name: nw.col(column).fill_null(0.0) for name, column in into.items()}
    return engine.look_up(frame, table, on, into), sums


def minus(whole: SumColumns, part: SumColumns) -> SumColumns:
    """Take the evidence of some rows out of that of more rows."""
    return {name: whole[name] - part[name] for name in whole}


def column_evidence(sums: SumColumns, column: int) -> Evidence:
    """Return the evidence about one target column, in the form that the formulas take."""
    return Evidence(
        weight=sums[WEIGHT],
        total=sums[f"total{column}"],
        squares=sums.get(f"squares{column}"),
        rows=sums.get(ROWS),
        anchored=sums.get(f"anchored{column}"),
    )


def to_sums(plan: Plan, evidence: Evidence) -> dict[str, Floats]:
    """Lay out evidence in memory as the columns of a table."""
    sums = {WEIGHT: evidence.weight}
    for column in range(plan.width):
        sums[f"total{column}"] = evidence.total[column]
        sums[f"squares{column}"] = evidence.sum_of_squares[column]
        sums[f"anchored{column}"] = evidence.anchored_total[column]
    return {name: np.asarray(sums[name], float) for name in sum_names(plan)}


def to_constants(plan: Plan, overall: Evidence) -> dict[str, float]:
    """Lay out the evidence of a single set of rows as plain numbers."""
    return {name: float(values[0]) for name, values in to_sums(plan, overall).items()}


def to_evidence(table: pa.Table, plan: Plan, *, anchored: bool = False) -> Evidence:
    """Read the sums of a fetched table as evidence in memory."""

    def stacked(field: str) -> Floats:
        columns = range(plan.width)
        return np.stack([floats_in(table, f"{field}{column}") for column in columns])

    return Evidence(
        weight=floats_in(table, WEIGHT),
        total=stacked("total"),
        squares=stacked("squares") if plan.has_squares else None,
        rows=floats_in(table, ROWS) if ROWS in table.column_names else None,
        anchored=stacked("anchored") if anchored else None,
    )


def floats_in(table: pa.Table, name: str) -> Floats:
    """Read a column of a fetched table as floats, with NaN for null."""
    return to_floats(table[name].combine_chunks())
