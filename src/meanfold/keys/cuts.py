"""The best way to cut a line of values into bins whose rates follow a trend, for `OptimalBins`.

It is found by dynamic programming. A *point* is a place where a bin may begin or end. A bin's gain
does not depend on the other bins, and a trend only compares neighbours. So the best bins that end
with the bin (i, j) are that bin, after the best bins that end with some (h, i) whose rate allows
it. With all bins at point i in the order of their rates, that is a running maximum.

A trend is a small automaton. It is in a *phase*, such as "before the peak", and each step from one
bin to the next rises or falls, and may lead into another phase.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from meanfold.data.arithmetic import Floats, Integers

Trend: TypeAlias = Literal["monotone", "ascending", "descending", "one turn"] | None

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
