"""`OptimalBins`: the only key that is chosen from the target.

A fit hands it a *view* of the labels for all rows, and one for each fold. For each view it lays the
column's values out in a *line*: numbers in their order, and categories in the order of their rates.
It marks about a hundred points at which the line may be cut, and `best_cuts` finds the
best of those. The result is an ordinary `Bins` or `MergedLevels`, which takes its place.
"""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import ARRAYS, Floats, Integers, Mask
from meanfold.data.values import Kind, describe, kind_of, to_floats, to_mask
from meanfold.errors import ParameterError, listed
from meanfold.evidence.sums import Totals
from meanfold.keys.bins import Bins, MergedLevels, special_values
from meanfold.keys.columns import Columns
from meanfold.keys.member import Member, Reads, ValueEvidence
from meanfold.statistics.encodings import information_value

Trend: TypeAlias = Literal["monotone", "ascending", "descending", "one turn"] | None

_FINE_BINS = 100
"""A line with more values than this may only be cut at so many of its quantiles."""

_COST_OF_A_BIN = 1e-12
"""What each bin takes off the gain, so that rounding alone never parts bins of one rate."""

_SHARE_TOLERANCE = 1e-12
"""How far below ``min_share`` a bin may be, so that rounding never refuses one of that share."""

_VIEWS_AT_A_TIME = 8
"""Views are solved side by side, which is faster, but takes memory for each."""

_MOST_DECIMALS = 11
"""An edge is rounded if a number with at most so many decimals parts the same values."""

_FAR = 1e30
"""An edge that parts an infinity from ordinary numbers, and that float32 can hold."""


class _FineBins(NamedTuple):
    """The points at which a line of values may be cut."""

    points: Integers
    """The number of values before each point. The first is 0, and the last is all of them."""
    running: Floats
    """The weight, the total of the labels and the size before each point, as three rows."""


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
    trend: Trend = "monotone"
    min_share: float = 0.05
    max_bins: int | None = None
    special: Sequence[float | str] = ()
    name: str | None = None

    suffix = "bin"
    reads_labels = True

    def __post_init__(self) -> None:
        if self.trend not in list(TRENDS):  # In a list, as the user's value may not be hashable.
            raise self._refusal("has no such trend", f"Use one of {listed(TRENDS)}.")
        if not (isinstance(self.min_share, numbers.Real) and 0 <= float(self.min_share) <= 0.5):
            raise self._refusal("cannot make two bins of that share", "Use 0 to 0.5 for min_share.")
        allows_two = isinstance(self.max_bins, numbers.Integral) and int(self.max_bins) >= 2
        if self.max_bins is not None and not allows_two:
            raise self._refusal("cannot make two bins", "Use None, or 2 or more, for max_bins.")
        object.__setattr__(self, "special", special_values(self, self.special, text=True))

    @property
    def label(self) -> str:
        return self.name or super().label

    @property
    def has_trend(self) -> bool:
        return self.trend is not None

    def fitted_to(self, table: Columns) -> Self:
        column_type = table.example(str(self.column)).type
        kind = kind_of(column_type)
        held = describe(column_type)
        if kind not in (Kind.NUMBER, Kind.TEXT, Kind.MISSING):
            raise self._refusal(
                f"needs numbers or text, but the column holds {held}", "Convert it."
            )
        if self._holds_categories(table) and self.trend not in ("monotone", None):
            raise self._refusal(
                "has categories, which have no order to follow", "Leave trend out, or give numbers."
            )
        for value in self.special:
            special_kind = Kind.TEXT if isinstance(value, str) else Kind.NUMBER
            if kind not in (special_kind, Kind.MISSING):
                raise self._refusal(
                    f"reads {held}, which special would never match", "Give it in that type."
                )
        return self

    def values(self, column: pa.Array) -> pa.Array:
        """Until bins are chosen, every value is a level."""
        return column

    def chosen(self, table: Columns, views: Sequence[ValueEvidence]) -> list[Member]:
        has_special_text = any(isinstance(value, str) for value in self.special)
        merges = has_special_text or self._holds_categories(table)
        members: list[Member] = []
        for start in range(0, len(views), _VIEWS_AT_A_TIME):
            batch = views[start : start + _VIEWS_AT_A_TIME]
            members += self._groups(batch) if merges else self._intervals(table, batch)
        return members

    def _holds_categories(self, table: Columns) -> bool:
        return table.kind(str(self.column)) in (Kind.TEXT, Kind.CATEGORICAL)

    def _intervals(self, table: Columns, views: Sequence[ValueEvidence]) -> list[Bins]:
        """The best intervals of a column of numbers, for each view."""
        uncut = Bins(self.column, [], special=self.special, name=self.name)  # type: ignore[arg-type]
        values = to_floats(views[0].values)
        # Without edges, bin 0 holds all values that are neither special nor missing.
        is_ordinary = to_mask(pc.equal(uncut.derive(views[0].values), 0).fill_null(False))
        lines = [np.flatnonzero(is_ordinary & (view.evidence.weight > 0)) for view in views]
        is_float32 = table.holds_float32(str(self.column))
        members = []
        for line, cuts in zip(lines, self._cuts(views, lines, self.trend), strict=True):
            edges = _round_between(values[line[cuts - 1]], values[line[cuts]])
            members.append(uncut.cut_at(edges, is_float32=is_float32))
        return members

    def _groups(self, views: Sequence[ValueEvidence]) -> list[MergedLevels]:
        """The best groups of categories for each view, cut in the order of their rates."""
        values = views[0].values
        is_ordinary = to_mask(values.is_valid())
        if self.special and is_ordinary.any():
            is_special = np.isin(values.to_numpy(zero_copy_only=False), np.array(self.special))
            is_ordinary = is_ordinary & ~is_special
        reads: Reads = "number" if kind_of(values.type) == Kind.NUMBER else "text"
        lines = [_in_order_of_rates(view, is_ordinary) for view in views]
        members = []
        for line, cuts in zip(lines, self._cuts(views, lines, "ascending"), strict=True):
            pieces = [np.sort(piece) for piece in np.split(line, cuts) if len(piece)]
            groups = [tuple(values.take(piece).to_pylist()) for piece in pieces]
            groups += [(value,) for value in self.special]
            members.append(MergedLevels(self.column, tuple(groups), name=self.name, reads=reads))
        return members

    def _cuts(
        self, views: Sequence[ValueEvidence], lines: Sequence[Integers], trend: Trend
    ) -> list[Integers]:
        """For the line of each view, the number of its values that lie before each best cut."""
        fine_bins = [self._fine_bins(view, line) for view, line in zip(views, lines, strict=True)]
        n_points = max(len(fine.points) for fine in fine_bins)
        gain = np.full((n_points, len(views), n_points), -np.inf)
        rate = np.empty_like(gain)
        for index, (view, fine) in enumerate(zip(views, fine_bins, strict=True)):
            # A line with fewer points is padded with its last one, which adds only empty bins.
            running = fine.running.take(np.arange(n_points), axis=1, mode="clip")
            weight, total, size = running[:, None, :] - running[:, :, None]
            rate[:, index] = total / np.where(weight != 0, weight, 1.0)
            is_allowed = (weight > self._too_light(view)) & (size >= view.min_count)
            gains = _gain(weight[is_allowed], total[is_allowed], view.totals)
            gain[:, index][is_allowed] = gains - _COST_OF_A_BIN
        best = best_cuts(gain, rate, trend, self._binding_max_bins(n_points))
        return [fine.points[cuts] for fine, cuts in zip(fine_bins, best, strict=True)]

    def _binding_max_bins(self, n_points: int) -> int | None:
        """``max_bins``, or None if the other limits imply it. The search is faster without it."""
        if self.max_bins is None or self.max_bins >= n_points:
            return None
        if self.min_share and self.max_bins >= 1 / self.min_share:
            return None
        return self.max_bins

    def _too_light(self, view: ValueEvidence) -> float:
        """The weight that a bin must exceed, which is just under ``min_share`` of all weight."""
        share = max(self.min_share - _SHARE_TOLERANCE, 0)
        return share * float(view.totals.evidence.weight[0])

    def _fine_bins(self, view: ValueEvidence, line: Integers) -> _FineBins:
        weights = view.evidence.weight.take(line)
        running = np.zeros((3, len(line) + 1))
        np.cumsum(weights, out=running[0, 1:])
        np.cumsum(view.evidence.total[0].take(line), out=running[1, 1:])
        np.cumsum(view.sizes.take(line), out=running[2, 1:])
        if len(line) <= _FINE_BINS:
            return _FineBins(np.arange(len(line) + 1), running)
        weight_before = running[0]
        step = weight_before[-1] / _FINE_BINS
        # The steps are a hair short, so that rounding never moves a quantile past its value.
        quantiles = np.searchsorted(weight_before, (np.arange(_FINE_BINS) - 1e-9) * step)
        before_heavy_values = np.flatnonzero(weights >= step)
        # The best outer bins are often the smallest that are allowed.
        too_light = self._too_light(view)
        after_first = np.searchsorted(weight_before, too_light)
        before_last = np.searchsorted(weight_before, weight_before[-1] - too_light) - 1
        outer = np.clip([after_first, before_last], 0, len(line))
        points = np.unique([*quantiles, *before_heavy_values, *outer, len(line)])
        return _FineBins(points, running[:, points])

    def _refusal(self, cause: str, advice: str) -> ParameterError:
        return ParameterError(
            "{key!r} {cause}.",
            "{advice}",
            parameter="keys",
            column=str(self.column),
            key=self,
            cause=cause,
            advice=advice,
        )


def _in_order_of_rates(view: ValueEvidence, is_ordinary: Mask) -> Integers:
    """The line of a view's categories. Small ones stay out, and so share the bin of unseen ones."""
    is_listed = is_ordinary & (view.sizes >= view.min_count) & (view.evidence.weight > 0)
    line = np.flatnonzero(is_listed)
    rates = view.evidence.total[0, line] / view.evidence.weight[line]
    return line[np.argsort(rates, kind="stable")]


def _round_between(low: Floats, high: Floats) -> Floats:
    """An edge with few decimals in the lower half of each gap between two values."""
    scales = 10.0 ** np.arange(_MOST_DECIMALS + 1)[:, None]
    with np.errstate(all="ignore"):  # Gaps beside an infinity are dealt with below.
        rounded = np.floor((low + high) / 2 * scales) / scales
        fits = (low <= rounded) & (rounded < high) & (rounded.astype(np.float32) < high)
    shortest = rounded[fits.argmax(axis=0), np.arange(len(low))]
    edges = np.where(fits.any(axis=0), shortest, low)
    # Edges are finite. A new number beyond the known ones belongs with those, not with infinity.
    edges = np.where(high == np.inf, np.maximum(low, _FAR), edges)
    below_all = np.minimum(np.nextafter(high, -np.inf), -_FAR)
    return np.where(low == -np.inf, below_all, edges)


def _gain(weight: Floats, total: Floats, totals: Totals) -> Floats:
    """What bins are worth: their information value or, for amounts, their share of the variance."""
    is_of_classes = totals.evidence.squares is None
    if is_of_classes:
        return information_value(weight, total, totals)
    explained = (total - weight * totals.means[0]) ** 2 / weight
    return np.asarray(ARRAYS.ratio(explained, totals.evidence.scatter(ARRAYS)[0]))


# The best way to cut a line into bins whose rates follow a trend
#
# It is found by dynamic programming. A *point* is a place where a bin may begin or end. A bin's
# gain does not depend on the other bins, and a trend only compares neighbours. So the best bins
# that end with the bin (i, j) are that bin, after the best bins that end with some (h, i) whose
# rate allows it. With all bins at point i in the order of their rates, that is a running maximum.
#
# A trend is a small automaton. It is in a *phase*, such as "before the peak", and each step from
# one bin to the next rises or falls, and may lead into another phase.


_RISE = 1
_FALL = -1


class _Step(NamedTuple):
    """A move from one bin to the next that a trend allows."""

    before: int
    """The phase in which the move may be made."""
    direction: int
    """Whether the rate rises or falls."""
    after: int
    """The phase that it leads into."""


TRENDS: dict[Trend, list[_Step]] = {
    "monotone": [_Step(0, _RISE, 0), _Step(1, _FALL, 1)],
    "ascending": [_Step(0, _RISE, 0)],
    "descending": [_Step(0, _FALL, 0)],
    "one turn": [
        # A peak:
        _Step(0, _RISE, 0),
        _Step(0, _FALL, 1),
        _Step(1, _FALL, 1),
        # A valley:
        _Step(2, _FALL, 2),
        _Step(2, _RISE, 3),
        _Step(3, _RISE, 3),
    ],
    None: [_Step(0, _RISE, 0), _Step(0, _FALL, 0)],
}
"""The steps that each trend allows. The first bin may be in any phase."""


def best_cuts(gain: Floats, rate: Floats, trend: Trend, max_bins: int | None) -> list[Integers]:
    """The inner points of the best bins, for several problems that are solved side by side.

    ``gain[i, problem, j]`` and ``rate[i, problem, j]`` are those of the bin between two points.
    ``rate`` is symmetric, and ``gain`` is minus infinity unless ``i < j`` and the bin is allowed.
    """
    search = _Search(gain, rate, TRENDS[trend], max_bins)
    is_allowed = np.isfinite(gain)
    begins_a_bin = is_allowed.any(axis=(1, 2))
    ends_a_bin = is_allowed.any(axis=(0, 1))
    for point in np.flatnonzero(begins_a_bin & ends_a_bin).tolist():
        search.extend_from(point)
    return [search.cuts(problem) for problem in range(gain.shape[1])]


class _Search:
    """The table of the dynamic programme.

    ``best[phase, layer, i, problem, j]`` is the greatest total gain of bins that cover the line up
    to point j, and whose last is (i, j). Under ``max_bins``, layer n holds those that have n cuts.
    Without that limit the number does not matter, so there is one layer.
    """

    def __init__(
        self, gain: Floats, rate: Floats, steps: list[_Step], max_bins: int | None
    ) -> None:
        self._gain = gain
        self._steps = steps
        self._n_layers = 1 if max_bins is None else max_bins
        self._layers_per_cut = 0 if max_bins is None else 1
        self._by_rate = np.argsort(rate, axis=2)
        n_phases = max(step.after for step in steps) + 1
        self._best = np.full((n_phases, self._n_layers, *gain.shape), -np.inf)
        self._best[:, 0, 0] = gain[0]

    def extend_from(self, point: int) -> None:
        """Fill in the bins that begin at a point. Those that end there must be known."""
        problems = np.arange(self._gain.shape[1])[:, None]
        layers_before = slice(self._n_layers - self._layers_per_cut)
        layers_after = slice(self._layers_per_cut, None)
        for step in self._steps:
            ranked = self._by_rate[point, :, :: step.direction]
            ending = self._best[step.before, layers_before, :, :, point][:, ranked, problems]
            best_before = np.empty_like(ending)
            best_before[:, problems, ranked] = np.maximum.accumulate(ending, axis=2)
            beginning = self._best[step.after, layers_after, point]
            np.maximum(beginning, best_before + self._gain[point], out=beginning)

    def cuts(self, problem: int) -> Integers:
        """Trace the best bins of one problem back from the end of the line."""
        best = self._best[:, :, :, problem]
        n_phases, _, n_points, _ = best.shape
        end = n_points - 1
        phase, layer, point = np.unravel_index(best[..., end].argmax(), best.shape[:3])
        cuts = []
        while point > 0:
            cuts.append(point)
            layer -= self._layers_per_cut
            rank = np.argsort(self._by_rate[point, problem])
            # These are the totals of the bins that may come before the bin (point, end).
            before = np.full((n_phases, n_points), -np.inf)
            for step in self._steps:
                if step.after == phase:
                    is_allowed = step.direction * rank < step.direction * rank[end]
                    before[step.before, is_allowed] = best[step.before, layer, is_allowed, point]
            end = int(point)
            phase, point = np.unravel_index(before.argmax(), before.shape)
        return np.array(cuts[::-1], np.intp)
