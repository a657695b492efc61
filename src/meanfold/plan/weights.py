"""Settling what ``sample_weight`` means: repeated rows, or the precision of one observation a row.

Fractions can only be precisions. Whole numbers can be either, so unless ``weight_type`` says which,
the first fit looks at the rows. An engine only counts (`Weighted`), so one rule serves them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import narwhals.stable.v2 as nw
import pyarrow as pa
from scipy import special

from meanfold.errors import DataError, SplitCountsWarning, advise
from meanfold.evidence.sums import Meaning, Totals
from meanfold.plan.options import WeightType
from meanfold.plan.planning import EncoderPlan

WEIGHT = "row_weight"
"""The column of `WeightedRows` that holds the weights."""

FEWEST_ROWS = 20
"""Fewer rows show nothing about their weights."""
_SMALL_WEIGHT = 5.0
"""Weights are small if the average observation lies in a row of at most this weight."""
_CHANCE = 0.01
"""Rows look counted if no two agree in keys and label, and uncounted rows would manage that with
less than this probability."""
_SHORT_TABLE = 100
"""Fewer rows than this, with large weights, are far more often counts than a survey."""
_CHANCE_IN_A_SHORT_TABLE = 0.3
"""The laxer limit that takes the place of `_CHANCE` in a short table with large weights."""
_MOST_AGREEMENT = 0.5
"""Where some rows do agree in keys and label, they look counted only if the labels within cells
agree less than this share of what chance gives."""
_CHANCE_OF_SO_LITTLE_AGREEMENT = 1e-4
"""Uncounted rows must also agree that little with less than this probability."""


class WeightSums(NamedTuple):
    """The number of rows that have weight, the sum of their weights, and that of the squares."""

    n_rows: int
    total: float
    squares: float

    @property
    def are_all_one(self) -> bool:
        return self.total == self.n_rows

    @property
    def are_small(self) -> bool:
        return self.squares <= _SMALL_WEIGHT * self.total


class Cells(NamedTuple):
    """How rows agree. Those with the same keys are a cell, and with the same label too, a set."""

    cells: int
    sets: int
    agreement: float
    """The sum, over all sets, of a set's squared size over the size of its cell."""
    label_squares: float
    """The sum, over all labels, of the squared number of rows that have the label."""


class Weighted(Protocol):
    """What is asked of the training rows. Those that weigh nothing never count."""

    def sums(self) -> WeightSums: ...

    def has_class_weights(self, target: int) -> bool:
        """Tell whether there is one weight for each class, and not the same for all classes."""

    def cells(self, columns: Sequence[str]) -> Cells | None:
        """Group by those of the ``columns`` that can be grouped by. It is None if none can."""


@dataclass(frozen=True)
class WeightedRows:
    """The `Weighted` rows of a lazy engine, with their weight in the column `WEIGHT`."""

    frame: Callable[[Sequence[str]], tuple[nw.LazyFrame[Any], list[str]]]
    """Given some columns of X, returns the rows with those that can be grouped by, and the names
    that these columns have there."""
    labels: Sequence[str]
    """The column of each target."""
    fetch: Callable[[nw.LazyFrame[Any]], pa.Table]
    """Runs a query."""

    def sums(self) -> WeightSums:
        frame, _ = self._with_weight()
        weight = nw.col(WEIGHT)
        query = frame.select(n_rows=nw.len(), total=weight.sum(), squares=(weight * weight).sum())
        return WeightSums(**self.fetch(query).to_pylist()[0])

    def has_class_weights(self, target: int) -> bool:
        frame, _ = self._with_weight()
        weight = nw.col(WEIGHT)
        ranges = frame.group_by(self.labels[target]).agg(low=weight.min(), high=weight.max())
        low, high = self.fetch(ranges.select("low", "high")).columns
        return bool(low == high and len(low.unique()) > 1)

    def cells(self, columns: Sequence[str]) -> Cells | None:
        frame, cell = self._with_weight(columns)
        if not cell:
            return None
        size = nw.col("size").cast(nw.Float64)
        sets = frame.group_by(*cell, *self.labels).agg(size=nw.len())
        sets = sets.with_columns(size=size, square=size * size)
        cells = sets.group_by(*cell).agg(nw.col("size", "square").sum(), sets=nw.len())
        query = cells.select(
            cells=nw.len(), sets=nw.col("sets").sum(), agreement=(nw.col("square") / size).sum()
        )
        [counts] = self.fetch(query).to_pylist()
        by_label = sets.group_by(*self.labels).agg(nw.col("size").sum())
        label_squares = self.fetch(by_label.select((size * size).sum()))[0][0].as_py()
        return Cells(**counts, label_squares=label_squares)

    def _with_weight(self, columns: Sequence[str] = ()) -> tuple[nw.LazyFrame[Any], list[str]]:
        """Return what ``frame`` does, without the rows that weigh nothing."""
        frame, names = self.frame(columns)
        return frame.filter(nw.col(WEIGHT) > 0), names


def read_weights(plan: EncoderPlan, rows: Weighted, *, whole: bool) -> Meaning:
    """Return what the weights of a first fit mean. ``whole`` says that none has a fraction."""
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
    return _meaning_of_whole_weights(plan, rows)


def _meaning_of_whole_weights(plan: EncoderPlan, rows: Weighted) -> Meaning:
    sums = rows.sums()
    if sums.are_all_one:
        return "repeats"
    # A given alpha is in units of weight, whatever those are.
    matters = plan.estimates_smoothing or plan.options.min_count > 1
    if sums.n_rows >= FEWEST_ROWS:
        if matters and _are_class_weights(plan, rows):
            return "precisions"
        is_short = sums.n_rows < _SHORT_TABLE and not sums.are_small
        chance = _CHANCE_IN_A_SHORT_TABLE if is_short else _CHANCE
        if _look_counted(rows, plan.sources, sums.n_rows, chance=chance):
            return "counts"
    if not matters:
        return "repeats"
    # The estimate of alpha can check a presumption, but min_count cannot.
    if plan.options.min_count == 1 and (sums.n_rows < FEWEST_ROWS or sums.are_small):
        return "presumed repeats"
    raise DataError(
        "`sample_weight` holds whole numbers, and the rows do not show whether they are counts. "
        "That decides how far small levels are trusted.",
        "Set `weight_type='frequency'` if a row stands for so many observations with its label, "
        "or `weight_type='precision'` if it is one observation, as with survey weights, exposures "
        "and copies. If each row is the mean of a level, give a number for `smooth`.",
        parameter="weight_type",
    )


def _are_class_weights(plan: EncoderPlan, rows: Weighted) -> bool:
    kinds = [target.kind for target in plan.targets.each]
    return any(rows.has_class_weights(at) for at, kind in enumerate(kinds) if kind != "continuous")


def _look_counted(
    rows: Weighted, columns: Sequence[str], n_rows: int, *, chance: float = _CHANCE
) -> bool:
    """Tell whether rows that agree in some columns share a label far less often than by chance.

    That is the mark of counting: equal rows have become one, and those that are left differ.
    """
    counts = rows.cells(columns)
    if counts is None:
        return False
    # This is the probability that any two rows have the same label.
    same_label = counts.label_squares / n_rows**2

    all_differ = counts.sets == n_rows
    if all_differ and (1 - same_label) ** (n_rows - counts.cells) < chance:
        return True
    # Labels that ignore the cells make this statistic about chi-square, with a mean of `freedom`.
    freedom = counts.cells - 1
    if not freedom or same_label == 1:
        return False
    chi_square = max(counts.agreement - same_label * n_rows, 0) / (1 - same_label)
    return bool(
        chi_square < _MOST_AGREEMENT * freedom
        and special.chdtr(freedom, chi_square) < _CHANCE_OF_SO_LITTLE_AGREEMENT
    )


def warn_of_split_counts(plan: EncoderPlan, rows: Weighted) -> None:
    """Warn if a scheme that can only deal whole rows parts the labels of counted rows."""
    sums = rows.sums()
    if sums.n_rows < FEWEST_ROWS or sums.are_all_one:
        return
    if not _look_counted(rows, plan.sources, sums.n_rows):
        return
    scheme_columns = plan.scheme.columns
    if scheme_columns and _look_counted(rows, [*plan.sources, *scheme_columns], sums.n_rows):
        return  # The rows were counted by these columns too, so their labels stay together.
    advise(
        "The rows are counts with a row for each label, and under `cv={scheme!r}` a row sees "
        "those of the other labels but none of its own observations. That turns training values "
        "against the label.",
        "Use cv=5 in memory, which deals the observations to the folds.",
        scheme=plan.scheme,
        category=SplitCountsWarning,
    )


# Later rows must agree with what the first rows settled.


def require_same_meaning(settled: Meaning, stated: str, *, whole: bool) -> None:
    """Refuse more rows whose weights cannot mean what those of the first rows did.

    ``stated`` is the parameter ``weight_type``. ``whole`` says that no new weight has a fraction.
    """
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
    """Return what the weights of two fits mean together. The first to have weights settles it."""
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


def _weight_type(meaning: Meaning) -> WeightType:
    return "precision" if meaning == "precisions" else "frequency"
