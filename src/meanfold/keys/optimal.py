"""Bins that are chosen from the target."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.data.values import Kind, describe, kind_of, to_floats, to_mask
from meanfold.errors import ParameterError, listed
from meanfold.evidence.sums import Totals
from meanfold.keys.bins import Bins, special_values
from meanfold.keys.key import Columns
from meanfold.keys.member import Member, ValueEvidence
from meanfold.keys.merged import MergedLevels
from meanfold.keys.partition import TRENDS, best_cuts
from meanfold.statistics.moments import information_value

_FINE_BINS = 100
_COST_OF_A_BIN = 1e-12
"""So that rounding alone never parts bins of one rate."""
_AT_A_TIME = 8
_FAR = 1e30
"""An edge that parts an infinity from ordinary numbers, and that float32 can hold."""


@dataclass(frozen=True, repr=False)
class OptimalBins(Member):
    """The bins of a column that say most about the target, under a scorecard's limits.

    They have the greatest information value or, for amounts, explain the most variance, among all
    ways to join 100 fine quantile bins. On a text or categorical column, levels of similar rate
    are merged. The bins are found again in every fold, so ``cv`` must be folds or a splitter.

    Parameters
    ----------
    column : str or int
        The name or position of the column.
    trend : {"monotone", "ascending", "descending", "one turn", None}, default="monotone"
        How the target's mean may move from bin to bin. ``"monotone"`` takes the better direction,
        ``"one turn"`` also allows a peak or a valley, and None allows anything.
    min_share : float, default=0.05
        The least share of all rows, by weight, in a bin.
    max_bins : int, optional
        The most bins. By default only the other limits apply.
    special : list, optional
        Values such as -9 for "no record". Each, like missing, is a bin of its own, to which the
        limits do not apply.
    name : str, optional
        The name of the output, in place of ``<column>_bin``.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> loans = pd.DataFrame({"age": [*range(20, 60), -9], "bad": [1] * 12 + [0] * 29})
    >>> encoder = mf.TargetEncoder(mf.OptimalBins("age", special=[-9])).fit(loans, "bad")
    >>> encoder.table()["age_bin"].tolist()
    ['(-inf, 31]', '(31, inf]', '-9']
    """

    _: KW_ONLY
    trend: Literal["monotone", "ascending", "descending", "one turn"] | None = "monotone"
    min_share: float = 0.05
    max_bins: int | None = None
    special: Sequence[float | str] = ()
    name: str | None = None

    suffix = "bin"
    reads_labels = True

    def __post_init__(self) -> None:
        share, most = self.min_share, self.max_bins
        if self.trend not in list(TRENDS):
            raise self._refused(f"has no such trend. Use one of {listed(TRENDS)}.")
        if not (isinstance(share, numbers.Real) and 0 <= float(share) <= 0.5):
            raise self._refused("cannot make two bins of that share. Use 0 to 0.5 for min_share.")
        if most is not None and not (isinstance(most, numbers.Integral) and int(most) >= 2):
            raise self._refused("cannot make two bins. Use None, or 2 or more, for max_bins.")
        object.__setattr__(self, "special", special_values(self, self.special, text=True))

    @property
    def label(self) -> str:
        return self.name or super().label

    @property
    def has_trend(self) -> bool:
        return self.trend is not None

    def fitted_to(self, table: Columns) -> Self:
        name = str(self.column)
        kind = table.example(name).type
        if kind_of(kind) not in (Kind.NUMBER, Kind.TEXT, Kind.MISSING):
            raise self._refused(
                f"needs numbers or text, but the column holds {describe(kind)}. Convert it."
            )
        if _is_categorical(table, name) and self.trend not in ("monotone", None):
            raise self._refused(
                "has categories, which have no order to follow. Leave trend out, or give numbers."
            )
        wrong = {Kind.TEXT: int | float, Kind.NUMBER: str}.get(kind_of(kind), ())
        if any(isinstance(value, wrong) for value in self.special):
            raise self._refused(
                f"reads {describe(kind)}, which special would never match. Give it in that type."
            )
        return self

    def values(self, column: pa.Array) -> pa.Array:
        """Until bins are chosen, every value is a level."""
        return column

    def chosen(self, table: Columns, views: Sequence[ValueEvidence]) -> list[Member]:
        if len(views) > _AT_A_TIME:
            return self.chosen(table, views[:_AT_A_TIME]) + self.chosen(table, views[_AT_A_TIME:])
        has_text = any(isinstance(value, str) for value in self.special)
        if has_text or _is_categorical(table, str(self.column)):
            return self._merged(views)
        whole = Bins(self.column, [], special=self.special, name=self.name)  # type: ignore[arg-type]
        values = to_floats(views[0].values)
        is_ordinary = to_mask(pc.equal(whole.derive(views[0].values), 0).fill_null(False))
        lines = [np.flatnonzero(is_ordinary & (view.evidence.weight > 0)) for view in views]
        pairs = zip(lines, self._cuts(views, lines, self.trend), strict=True)
        is_single = table.holds_float32(str(self.column))
        edges = (_round_between(values[line[cuts - 1]], values[line[cuts]]) for line, cuts in pairs)
        return [whole.cut_at(own, is_single=is_single) for own in edges]

    def _merged(self, views: Sequence[ValueEvidence]) -> list[Member]:
        """Categories are cut like numbers, in the order of their rates."""
        values = views[0].values
        is_ordinary: Mask = to_mask(values.is_valid())
        if self.special and is_ordinary.any():
            is_ordinary = is_ordinary & ~np.isin(values.to_numpy(False), np.array(self.special))
        reads = "number" if kind_of(values.type) == Kind.NUMBER else "text"
        lines, members = [], list[Member]()
        for view in views:
            is_listed = (view.sizes >= view.min_count) & (view.evidence.weight > 0)
            line = np.flatnonzero(is_ordinary & is_listed)
            rates = view.evidence.total[0, line] / view.evidence.weight[line]
            lines.append(line[np.argsort(rates, kind="stable")])
        for line, cuts in zip(lines, self._cuts(views, lines, "ascending"), strict=True):
            parts = [np.sort(part) for part in np.split(line, cuts) if len(part)]
            groups = [tuple(values.take(part).to_pylist()) for part in parts]
            groups += [(value,) for value in self.special]
            members.append(MergedLevels(self.column, tuple(groups), name=self.name, reads=reads))
        return members

    def _cuts(
        self, views: Sequence[ValueEvidence], lines: Sequence[Integers], trend: str | None
    ) -> list[Integers]:
        """For each line of values, how many of them lie before each cut."""
        fine = [self._fine_bins(view, line) for view, line in zip(views, lines, strict=True)]
        size = max(len(points) for points, _ in fine)
        gain, rate = np.empty((2, size, len(views), size))
        for index, (view, (_, running)) in enumerate(zip(views, fine, strict=True)):
            running = running.take(np.arange(size), axis=1, mode="clip")
            weight, total, rows = running[:, None, :] - running[:, :, None]
            rate[:, index] = total / np.where(weight != 0, weight, 1.0)
            allowed = (weight > self._least(view)) & (rows >= view.min_count)
            gain[:, index] = -np.inf
            gains = _gain(weight[allowed], total[allowed], view.totals)
            gain[:, index][allowed] = gains - _COST_OF_A_BIN
        binds = self.max_bins is not None and self.max_bins < min(
            size, 1 / (self.min_share or 1e-9)
        )
        found = best_cuts(gain, rate, trend, self.max_bins if binds else None)
        return [points[cuts] for (points, _), cuts in zip(fine, found, strict=True)]

    def _least(self, view: ValueEvidence) -> float:
        """Just under the least weight of a bin."""
        return max(self.min_share - 1e-12, 0) * float(view.totals.evidence.weight[0])

    def _fine_bins(self, view: ValueEvidence, line: Integers) -> tuple[Integers, Floats]:
        """Where a line of values may be cut, and the weight, total and size before each point."""
        weight, running = view.evidence.weight.take(line), np.zeros((3, len(line) + 1))
        np.cumsum(weight, out=running[0, 1:])
        np.cumsum(view.evidence.total[0].take(line), out=running[1, 1:])
        np.cumsum(view.sizes.take(line), out=running[2, 1:])
        points, before, least = np.arange(len(line) + 1), running[0], self._least(view)
        if len(line) > _FINE_BINS:
            step = before[-1] / _FINE_BINS
            quantiles = np.searchsorted(before, (np.arange(_FINE_BINS) - 1e-9) * step)
            before_ties = np.flatnonzero(weight >= step)
            # The best outer bins are often the smallest that are allowed.
            outer = np.searchsorted(before, [least, before[-1] - least]) - [0, 1]
            points = np.unique([*quantiles, *before_ties, *outer.clip(0, len(line)), len(line)])
        return points, running[:, points]

    def _refused(self, problem: str) -> ParameterError:
        cause, _, remedy = problem.rpartition(". ")
        fields = {"key": self, "column": str(self.column), "cause": cause, "advice": remedy}
        return ParameterError("{key!r} {cause}.", "{advice}", parameter="keys", **fields)


def _is_categorical(table: Columns, name: str) -> bool:
    return table.kind(name) in (Kind.TEXT, Kind.CATEGORICAL)


def _round_between(low: Floats, high: Floats) -> Floats:
    """An edge of few decimals in the lower half of each gap between two values."""
    scale = 10.0 ** np.arange(12)[:, None]
    with np.errstate(all="ignore"):  # Gaps beside an infinity are dealt with below.
        rounded = np.floor((low + high) / 2 * scale) / scale
        fits = (low <= rounded) & (rounded < high) & (rounded.astype(np.float32) < high)
    edges = np.where(fits.any(axis=0), rounded[fits.argmax(axis=0), np.arange(len(low))], low)
    # Edges are finite. A new number beyond the known ones belongs with those, not with infinity.
    edges = np.where(high == np.inf, np.maximum(low, _FAR), edges)
    below_all = np.minimum(np.nextafter(high, -np.inf), -_FAR)
    return np.where(low == -np.inf, below_all, edges)


def _gain(weight: Floats, total: Floats, totals: Totals) -> Floats:
    """Information value for classes, and for amounts the share of variance that is explained."""
    if totals.evidence.squares is None:
        return information_value(weight, total, totals)
    explained = (total - weight * totals.means[0]) ** 2 / weight
    return np.asarray(ARRAYS.ratio(explained, totals.evidence.scatter(ARRAYS)[0]))
