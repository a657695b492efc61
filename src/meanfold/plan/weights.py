"""What ``sample_weight`` means: repeated rows, or one observation a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
from scipy import special

from meanfold.errors import DataError, SplitCountsWarning, advise
from meanfold.evidence.sums import Meaning, Totals
from meanfold.plan.outputs import Plan

FEWEST_ROWS = 20
"""Fewer rows show nothing about their weights."""
_SMALL = 5.0
"""Weights are small if the average observation lies in a row of at most this weight."""
_SHORT_TABLE = 100
"""Fewer rows with large weights are far more often counts than a survey."""
_CHANCE, _CHANCE_IN_A_SHORT_TABLE = 0.01, 0.3
"""Rows look counted if none share keys and label, and other rows would so seldom manage that."""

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
    """What the weights of a first fit mean. ``whole`` says that none has a fraction."""
    stated = plan.options.weight_type
    if stated == "frequency" and not whole:
        raise DataError(
            "`weight_type='frequency'` counts repeated rows, but `sample_weight` has fractions.",
            "Round it, or use `weight_type='precision'`.",
            parameter="weight_type",
        )
    if stated == "frequency":
        return "counts"
    if stated == "precision" or not whole:
        return "precisions"
    n_rows, total, squares = _sums_of_weights(rows)
    if total == n_rows:
        return "repeats"
    # A given alpha is in units of weight, whatever those are.
    matters = plan.estimates_smoothing or plan.options.min_count > 1
    are_small = squares <= _SMALL * total
    if n_rows >= FEWEST_ROWS:
        if matters and _are_class_weights(plan, rows):
            return "precisions"
        limit = _CHANCE_IN_A_SHORT_TABLE if n_rows < _SHORT_TABLE and not are_small else _CHANCE
        if _look_counted(rows, plan.sources, n_rows, limit=limit):
            return "counts"
    if not matters:
        return "repeats"
    # The estimate of alpha can check a presumption, but min_count cannot.
    if plan.options.min_count == 1 and (n_rows < FEWEST_ROWS or are_small):
        return "presumed repeats"
    raise DataError(
        "`sample_weight` holds whole numbers, and the rows do not show whether they are counts. "
        "That decides how far small levels are trusted.",
        "Set `weight_type='frequency'` if a row stands for so many observations with its label, "
        "or `weight_type='precision'` if it is one observation, as with survey weights, exposures "
        "and copies. If each row is the mean of a level, give a number for `smooth`.",
        parameter="weight_type",
    )


def require_same_meaning(settled: Meaning, stated: str, *, whole: bool) -> None:
    """Refuse more rows whose weights cannot mean what those of the first rows did."""
    settled_type = _weight_type(settled)
    if stated not in ("auto", settled_type):
        raise DataError(
            "`weight_type={stated!r}`, but the first rows settled it as {settled!r}.",
            "Set it back, or fit again on all rows.",
            parameter="weight_type",
            stated=stated,
            settled=settled_type,
        )
    if settled_type == "frequency" and not whole:
        raise DataError(
            "`sample_weight` has fractions, but the whole weights of the first rows were read as "
            "numbers of rows.",
            "Round it, or start again with `weight_type='precision'`.",
            parameter="weight_type",
        )


def meaning_of_both(first: Totals, second: Totals) -> Meaning:
    """The first rows that have weights settle what weights mean."""
    if second.is_unweighted:
        return first.weights_are
    if first.is_unweighted:
        return second.weights_are
    if first.repeats != second.repeats:
        raise DataError(
            "The encoders cannot be merged: they read their weights as {first!r} and {second!r}.",
            "Fit both with the same `weight_type`.",
            parameter="weight_type",
            first=_weight_type(first.weights_are),
            second=_weight_type(second.weights_are),
        )
    return first.weights_are


def warn_of_split_counts(plan: Plan, rows: WeightedRows) -> None:
    """Warn if a scheme that can only deal whole rows parts the labels of counted rows."""
    n_rows, total, _ = _sums_of_weights(rows)
    if n_rows < FEWEST_ROWS or total == n_rows or not _look_counted(rows, plan.sources, n_rows):
        return
    scheme_columns = plan.options.scheme.columns
    if scheme_columns and _look_counted(rows, [*plan.sources, *scheme_columns], n_rows):
        return  # The rows were counted by these columns too, so their labels stay together.
    advise(
        "The rows are counts with a row for each label, and under `cv={scheme!r}` a row sees "
        "those of the other labels but none of its own observations. That turns training values "
        "against the label.",
        "Use cv=5 in memory, which deals the observations to the folds.",
        scheme=plan.scheme,
        category=SplitCountsWarning,
    )


def _weight_type(meaning: Meaning) -> str:
    return "precision" if meaning == "precisions" else "frequency"


def _sums_of_weights(rows: WeightedRows) -> tuple[int, float, float]:
    """The number of rows that have weight, the sum of the weights, and that of their squares."""
    weight = nw.col(WEIGHT)
    frame = rows.frame([])[0].filter(weight > 0)
    asked = frame.select(rows=nw.len(), total=weight.sum(), squares=(weight * weight).sum())
    [sums] = rows.fetch(asked).to_pylist()
    return sums["rows"], sums["total"], sums["squares"]


def _are_class_weights(plan: Plan, rows: WeightedRows) -> bool:
    """Whether there is one weight for each class, and not the same for all."""
    frame = rows.frame([])[0].filter(nw.col(WEIGHT) > 0)
    for label, target in zip(rows.labels, plan.targets.each, strict=True):
        if target.kind != "continuous":
            ranges = frame.group_by(label).agg(low=nw.col(WEIGHT).min(), high=nw.col(WEIGHT).max())
            low, high = rows.fetch(ranges.select("low", "high")).columns
            if low == high and len(low.unique()) > 1:
                return True
    return False


def _look_counted(
    rows: WeightedRows, columns: Sequence[str], n_rows: int, *, limit: float = _CHANCE
) -> bool:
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
    if found["pairs"] == n_rows and (1 - chance) ** (n_rows - found["cells"]) < limit:
        return True
    freedom = found["cells"] - 1
    if not freedom or chance == 1:
        return False
    chi_square = max(found["alike"] - chance * n_rows, 0) / (1 - chance)
    return bool(chi_square < freedom / 2 and special.chdtr(freedom, chi_square) < 1e-4)
