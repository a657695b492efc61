"""What ``sample_weight`` means: repeated rows, or one observation a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
from scipy import special

from meanfold.errors import DataError, LeakageWarning, advise
from meanfold.evidence.sums import Meaning
from meanfold.plan.outputs import Plan

FEWEST_ROWS = 20
"""Fewer can contradict nothing."""
_FEW_COPIES = 5.0
"""Up to so many copies of the average observation are taken at their word."""

WEIGHT = "row_weight"


@dataclass(frozen=True)
class WeightedRows:
    """The training rows of any engine, with their weight in the column `WEIGHT`."""

    frame: Callable[[Sequence[str]], tuple[nw.LazyFrame[Any], list[str]]]
    """The rows with those of the given columns of X that can be grouped by, and their names."""
    labels: Sequence[str]
    """The column of each target."""
    fetch: Callable[[nw.LazyFrame[Any]], pa.Table]


def read_weights(plan: Plan, rows: WeightedRows, *, whole: bool) -> Meaning:
    """``whole`` says that no weight has a fraction."""
    stated = plan.options.weight_type
    if stated == "frequency" and not whole:
        raise DataError(
            "`weight_type='frequency'` counts repeated rows, but `sample_weight` has fractions.",
            "Round it, or use `weight_type='precision'`.",
            parameter="weight_type",
        )
    if stated == "precision" or not whole:
        return "precisions"
    if not plan.estimates_smoothing:
        return "repeats"  # a given alpha is in units of weight, whatever they are
    weight = nw.col(WEIGHT)
    frame = rows.frame([])[0].filter(weight > 0)
    ones = (weight == 1).cast(nw.Float64).mean()
    asked = frame.select(n=nw.len(), ones=ones, sum=weight.sum(), squares=(weight * weight).sum())
    [found] = rows.fetch(asked).to_pylist()
    if found["ones"] == 1:
        return "repeats"
    if found["n"] < FEWEST_ROWS:
        return "presumed repeats" if stated == "auto" else "repeats"
    if stated == "auto" and _are_class_weights(plan, rows, frame):
        return "precisions"
    features = [name for name in plan.columns if name not in plan.optional]
    for cell in dict.fromkeys([plan.sources, tuple(features)]):
        if _look_counted(rows, cell, found["n"]):
            apart = plan.options.scheme.columns  # they may keep the rows of a cell together
            together = bool(apart) and _look_counted(rows, [*cell, *apart], found["n"])
            return "repeats" if together else "counts"
    if stated == "frequency":
        return "repeats"
    if found["squares"] <= _FEW_COPIES * found["sum"]:
        return "presumed repeats"
    if _are_group_means(plan, rows, found["n"]):
        raise DataError(
            "Each level of {column!r} has one row, with a whole weight. If those are the levels' "
            "means and sizes, they do not show how labels vary within a level, from which "
            "smoothing is estimated.",
            "Give a row for each level and label with its count, or a number for `smooth`. If "
            "each row is one observation, set `weight_type='precision'`.",
            parameter="weight_type",
            column=plan.sources[0],
        )
    if found["ones"] < 0.2:  # counts of something that is not complete have many ones
        return "precisions"
    raise DataError(
        "`sample_weight` holds whole numbers, and the rows do not show whether they are counts. "
        "That decides how far small levels are trusted.",
        "Set `weight_type='frequency'` if a row stands for so many observations with its label, "
        "or `weight_type='precision'` if it is one observation, as with survey weights, exposures "
        "and importances.",
        parameter="weight_type",
    )


def warn_of_split_counts(plan: Plan) -> None:
    """For a scheme that can only deal whole rows."""
    advise(
        "The rows are counts with a row for each label, and under `cv={scheme!r}` a row sees "
        "those of the other labels but none of its own observations. That turns training values "
        "against the label.",
        "Use `cv=5 in memory`, which deals the observations to the folds.",
        scheme=plan.scheme,
        category=LeakageWarning,
    )


def _are_class_weights(plan: Plan, rows: WeightedRows, frame: nw.LazyFrame[Any]) -> bool:
    """Whether there is one weight for each class, and not the same for all."""
    for label, target in zip(rows.labels, plan.targets.each, strict=True):
        if target.kind != "continuous":
            ranges = frame.group_by(label).agg(low=nw.col(WEIGHT).min(), high=nw.col(WEIGHT).max())
            low, high = rows.fetch(ranges.select("low", "high")).columns
            if low == high and len(low.unique()) > 1:
                return True
    return False


def _are_group_means(plan: Plan, rows: WeightedRows, n_rows: int) -> bool:
    frame, cell = rows.frame(plan.sources)
    if len(cell) != 1 or plan.targets.all_classes:
        return False
    levels = frame.filter(nw.col(WEIGHT) > 0).select(cell).unique().select(nw.len())
    return bool(rows.fetch(levels)[0][0].as_py() == n_rows)


def _look_counted(rows: WeightedRows, columns: Sequence[str], n_rows: int) -> bool:
    """Whether rows that agree in the columns share a label far less often than chance has it.

    That is the mark of counting: equal rows have become one, and those that are left differ.
    """
    frame, cell = rows.frame(columns)
    if not cell:
        return False
    size = nw.col("size").cast(nw.Float64)
    pairs = frame.filter(nw.col(WEIGHT) > 0).group_by(*cell, *rows.labels).agg(size=nw.len())
    pairs = pairs.with_columns(size=size, square=size * size)
    cells = pairs.group_by(*cell).agg(nw.col("size", "square").sum(), labels=nw.len())
    alike = (nw.col("square") / size).sum()
    asked = cells.select(cells=nw.len(), pairs=nw.col("labels").sum(), alike=alike)
    [found] = rows.fetch(asked).to_pylist()
    by_label = pairs.group_by(*rows.labels).agg(nw.col("size").sum())
    chance = rows.fetch(by_label.select((size * size).sum()))[0][0].as_py() / n_rows**2
    if found["pairs"] == n_rows and (1 - chance) ** (n_rows - found["cells"]) < 0.01:
        return True
    freedom = found["cells"] - 1
    if not freedom or chance == 1:
        return False
    chi_square = max(found["alike"] - chance * n_rows, 0) / (1 - chance)
    return bool(chi_square < freedom / 2 and special.chdtr(freedom, chi_square) < 1e-4)
