"""Sums over stretches of a long array, in which a value outside a stretch costs it no digits.

The sum of a stretch is the difference of two running sums. Done plainly, that loses the digits of
small values once the running sum is large. `running_sums` avoids the loss for plain sums, and
`FadingSums` for sums under a half-life. `meanfold.schemes.history` reads its windows from both.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from meanfold.data.arithmetic import Floats, Integers

_MOST_PARTS = 8
"""So many parts hold every digit of values that differ by a factor of up to about 1e50."""

_MOST_EXPIRED = 32
"""A difference of fading sums is trusted if it takes away at most so many times what it leaves."""


def running_sums(values: np.ndarray) -> list[Floats]:
    """Return the running sums from 0, split into parts that add up to them.

    Subtract within each part and then add the parts: the result is accurate however long the array
    is. Each part but the last is rounded to a grid on which addition is exact, and the next part
    takes the remainder. The last is so small that its errors do not show in the smallest value.
    """
    if values.dtype.kind != "f":
        return [_running_from_zero(values)]
    sizes = np.abs(values)
    smallest = sizes.min(axis=-1, where=sizes > 0, initial=np.inf)
    parts = []
    while True:
        coarse = _rounded_to_exact_grid(values, sizes)
        parts.append(_running_from_zero(coarse))
        values = values - coarse
        if not values.any():
            return parts
        remainder = _running_from_zero(values)
        largest = np.maximum(remainder.max(axis=-1), -remainder.min(axis=-1))
        if (largest <= smallest).all() or len(parts) + 1 == _MOST_PARTS:
            return [*parts, remainder]
        sizes = np.abs(values)


def _rounded_to_exact_grid(values: Floats, sizes: Floats) -> Floats:
    """Round the values, whose absolute ``sizes`` are given, so that any sum of them is exact."""
    _, exponent = np.frexp(sizes.sum(axis=-1, keepdims=True))
    # Adding a number that exceeds the whole sum drops the digits that the sum cannot hold.
    large = np.ldexp(3.0, exponent)
    coarse: Floats = values + large
    coarse -= large
    return coarse


def _running_from_zero(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), values.dtype)
    np.cumsum(values, axis=-1, dtype=values.dtype, out=sums[..., 1:])
    return sums


def fade(age: float, half_life: float, oldest: float = math.inf) -> float:
    """Return what is left of one value at an age, which counts up to ``oldest`` half-lives."""
    # Python's own power can differ from NumPy's in the last digit.
    return float(np.exp2(-min(float(age) / half_life, oldest)))


class FadingSums:
    """Sums in which each value is halved for every half-life before the last of its stretch.

    ``times`` holds the time of each value. ``carry`` holds, for each value, the share of the sum
    before it that reaches it.
    """

    def __init__(
        self, values: np.ndarray, times: np.ndarray, half_life: float, carry: Floats
    ) -> None:
        self._times = times
        self._half_life = half_life
        self._running = _fading_running_sums(values, carry)
        self._blocks_by_depth = {0: values}

    def between(self, start: Integers, stop: Integers, expired: Floats) -> Floats:
        """Return the sum of each stretch from ``start`` up to, but without, ``stop``.

        ``expired`` is the share of the sum before ``start`` that reaches the stretch's last value.
        """
        sums = self._running.take(np.maximum(stop - 1, 0), axis=-1)
        if not expired.any():
            return sums
        taken_away = self._running.take(np.maximum(start - 1, 0), axis=-1) * expired
        sums -= taken_away
        is_doubtful = np.abs(taken_away) > _MOST_EXPIRED * np.abs(sums)
        if is_doubtful.any():
            doubtful = np.flatnonzero(is_doubtful.reshape(-1, len(start)).any(axis=0))
            sums[..., doubtful] = self._sums_of_blocks(start[doubtful], stop[doubtful])
        return sums

    @cached_property
    def for_one_stretch(self) -> Callable[[int, int, float], list[float]]:
        """`between` for one stretch, as a function of Python numbers that gives each column."""
        columns: list[Any] = [
            np.ascontiguousarray(row).data for row in np.atleast_2d(self._running)
        ]
        nothing = [0.0] * max(len(columns), 1)

        def between(start: int, stop: int, expired: float) -> list[float]:
            if start == stop or not columns:
                return nothing
            sums = []
            for running in columns:
                taken_away = running[start - 1] * expired
                sums.append(running[stop - 1] - taken_away)
                if abs(taken_away) > _MOST_EXPIRED * abs(sums[-1]):
                    return self._sums_of_blocks_of_one(start, stop)
            return sums

        return between

    def _sums_of_blocks_of_one(self, start: int, stop: int) -> list[float]:
        """`_sums_of_blocks` for one stretch."""
        sums = [0.0] * len(np.atleast_2d(self._running))
        latest, depth = self._times.item(stop - 1), 0
        while start < stop:
            for edge, block in ((start, start), (stop, stop - 1)):
                if edge % 2:
                    age = latest - self._times.item(((block + 1) << depth) - 1)
                    left = fade(age, self._half_life)
                    values = self._blocks(depth)[..., block].reshape(-1).tolist()
                    sums = [total + value * left for total, value in zip(sums, values, strict=True)]
            start, stop, depth = (start + 1) // 2, stop // 2, depth + 1
        return sums

    def _sums_of_blocks(self, start: Integers, stop: Integers) -> Floats:
        """Sum stretches without a subtraction, from the blocks of 1, 2, 4, ... values in them.

        This is the walk of a segment tree. At each depth, ``start`` and ``stop`` count blocks of
        that depth, and an odd edge marks a block that no larger block of the stretch holds.
        """
        latest = self._times[stop - 1]
        sums = np.zeros((*self._running.shape[:-1], len(start)))
        depth = 0
        while (start < stop).any():
            is_open = start < stop
            blocks = self._blocks(depth)
            for edge, block_at_edge in ((start, start), (stop, stop - 1)):
                stretches = np.flatnonzero(is_open & (edge % 2 == 1))
                block = block_at_edge[stretches]
                last_value = ((block + 1) << depth) - 1
                age = latest[stretches] - self._times[last_value]
                sums[..., stretches] += blocks[..., block] * self._fade(age)
            start = (start + 1) // 2
            stop = stop // 2
            depth += 1
        return sums

    def _blocks(self, depth: int) -> np.ndarray:
        """Return the sums of ``2 ** depth`` values at a time, each as of its last value."""
        if depth not in self._blocks_by_depth:
            halves = self._blocks(depth - 1)
            half_size = 1 << (depth - 1)
            ends = self._times[half_size - 1 :: half_size]
            fade = self._fade(ends[1::2] - ends[:-1:2])
            self._blocks_by_depth[depth] = halves[..., :-1:2] * fade + halves[..., 1::2]
        return self._blocks_by_depth[depth]

    def _fade(self, age: np.ndarray) -> Floats:
        return np.asarray(np.exp2(-age.clip(0) / self._half_life))


def _fading_running_sums(values: np.ndarray, carry: Floats) -> Floats:
    """Solve ``sums[i] = values[i] + carry[i] * sums[i - 1]`` without a loop over the values.

    The odd places obey the same rule for pairs of values, and the even places follow from them.
    Factors only ever shrink, so no span of time overflows, and the work is linear.
    """
    sums = values.astype(float)
    if len(carry) > 1:
        pairs = values[..., 1::2] + carry[1::2] * values[..., :-1:2]
        sums[..., 1::2] = _fading_running_sums(pairs, carry[1::2] * carry[:-1:2])
        sums[..., 2::2] += carry[2::2] * sums[..., 1:-1:2]
    return sums
