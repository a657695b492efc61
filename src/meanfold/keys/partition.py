"""The best way to cut a line into bins whose rates follow a trend, by dynamic programming.

A *point* is a place where a bin may begin or end. A bin's gain does not depend on the other bins,
and a trend only compares neighbours. So the best bins that end in the bin (i, j) are that bin after
the best of those that end in some (h, i) whose rate allows it. With all bins at point i in the
order of their rates, that is a running maximum.
"""

import numpy as np

from meanfold.data.arithmetic import Floats, Integers

_RISE, _FALL = 1, -1

TRENDS = {
    "monotone": [(0, _RISE, 0), (1, _FALL, 1)],
    "ascending": [(0, _RISE, 0)],
    "descending": [(0, _FALL, 0)],
    "one turn": [
        *[(0, _RISE, 0), (0, _FALL, 1), (1, _FALL, 1)],
        *[(2, _FALL, 2), (2, _RISE, 3), (3, _RISE, 3)],
    ],
    None: [(0, _RISE, 0), (0, _FALL, 0)],
}
"""The steps that each allows from one bin to the next: from a phase, which way, into a phase."""


def best_cuts(
    gain: Floats, rate: Floats, trend: str | None, max_bins: int | None
) -> list[Integers]:
    """The inner points of the best bins, for several problems that are solved side by side.

    ``gain[i, problem, j]`` and ``rate[i, problem, j]`` are those of the bin between two points.
    ``rate`` is symmetric, and ``gain`` is minus infinity unless ``i < j`` and the bin is allowed.
    """
    steps, (n_points, n_problems, _) = TRENDS[trend], gain.shape
    counted = int(max_bins is not None)  # without a limit, all numbers of bins share one layer
    layers = max_bins or 1
    best = np.full((steps[-1][2] + 1, layers, *gain.shape), -np.inf)
    best[:, 0, 0] = gain[0]
    order, problems = np.argsort(rate, axis=2), np.arange(n_problems)[:, None]
    inner = np.isfinite(gain).any(axis=(1, 2)) & np.isfinite(gain).any(axis=(0, 1))
    for point in np.flatnonzero(inner):
        for before, way, after in steps:
            ranked = order[point, :, ::way]
            ending = best[before, : layers - counted, :, :, point][:, ranked, problems]
            extended = np.empty_like(ending)
            extended[:, problems, ranked] = np.maximum.accumulate(ending, axis=2)
            starting = best[after, counted:, point]
            np.maximum(starting, extended + gain[point], out=starting)

    def traced(problem: int) -> Integers:
        own, end, cuts = best[:, :, :, problem], n_points - 1, []
        phase, layer, point = np.unravel_index(own[..., end].argmax(), own.shape[:3])
        while point:
            cuts.append(point)
            layer -= counted
            rank = np.argsort(order[point, problem])
            reached = np.full((len(own), n_points), -np.inf)
            for before, way, _ in (step for step in steps if step[2] == phase):
                allowed = way * rank < way * rank[end]
                reached[before, allowed] = own[before, layer, allowed, point]
            end, (phase, point) = int(point), np.unravel_index(reached.argmax(), reached.shape)
        return np.array(cuts[::-1], np.intp)

    return [traced(problem) for problem in range(n_problems)]
