"""Sums over stretches of a long array, in which a value outside a stretch costs it no digits."""

import numpy as np

from meanfold.data.arithmetic import Floats, Integers

_MOST_PARTS = 8
"""So many parts hold every digit of values that differ by a factor of up to about 1e50."""
_MOST_EXPIRED = 32
"""A difference of fading sums is trusted if it takes away at most so many times what it leaves."""


def running_sums(values: np.ndarray) -> list[Floats]:
    """Running sums from 0, in parts whose differences stay accurate however long the history.

    Each part but the last is rounded to a grid on which addition is exact, and the next takes the
    remainder. The last is so small that its rounding errors do not show in the smallest value.
    """
    if values.dtype.kind != "f":
        return [_from_zero(values)]
    sizes, parts = np.abs(values), []
    smallest = sizes.min(axis=-1, where=sizes > 0, initial=np.inf)
    while True:
        _, exponent = np.frexp(sizes.sum(axis=-1, keepdims=True))
        shift = np.ldexp(3.0, exponent)
        coarse = values + shift
        coarse -= shift
        parts.append(_from_zero(coarse))
        if not (values := values - coarse).any():
            return parts
        rest = _from_zero(values)
        largest = np.maximum(rest.max(axis=-1), -rest.min(axis=-1))
        if (largest <= smallest).all() or len(parts) + 1 == _MOST_PARTS:
            return [*parts, rest]
        sizes = np.abs(values)


def _from_zero(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), values.dtype)
    np.cumsum(values, axis=-1, dtype=values.dtype, out=sums[..., 1:])
    return sums


class FadingSums:
    """Sums in which each value is halved for every half-life before the last of its stretch."""

    def __init__(
        self, values: np.ndarray, times: np.ndarray, half_life: float, carry: Floats
    ) -> None:
        """``carry`` is the share of the sum before each value that reaches it."""
        self._times, self._half_life = times, half_life
        self._running = _decaying_sums(values, carry)
        self._by_depth = {0: values}

    def between(self, start: Integers, stop: Integers, expired: Floats) -> Floats:
        """``expired`` is the share of the sum before ``start`` that reaches the last value."""
        sums = self._running.take(np.maximum(stop - 1, 0), axis=-1)
        if not expired.any():
            return sums
        gone = self._running.take(np.maximum(start - 1, 0), axis=-1) * expired
        sums -= gone
        doubtful = np.abs(gone) > _MOST_EXPIRED * np.abs(sums)
        if doubtful.any():
            at = np.flatnonzero(doubtful.reshape(-1, len(start)).any(axis=0))
            sums[..., at] = self._added_up(start[at], stop[at])
        return sums

    def _added_up(self, start: Integers, stop: Integers) -> Floats:
        """Without a subtraction: from blocks of 1, 2, 4, ... values that lie within the stretch."""
        latest, depth = self._times[stop - 1], 0
        sums = np.zeros((*self._running.shape[:-1], len(start)))
        while (is_open := start < stop).any():
            blocks = self._blocks(depth)
            for edge, block in ((start, start), (stop, stop - 1)):
                at = np.flatnonzero(is_open & (edge % 2 == 1))
                last = ((block[at] + 1) << depth) - 1
                sums[..., at] += blocks[..., block[at]] * self._fade(latest[at] - self._times[last])
            start, stop, depth = (start + 1) // 2, stop // 2, depth + 1
        return sums

    def _blocks(self, depth: int) -> np.ndarray:
        """The sums of ``2 ** depth`` values at a time, as of the last of them."""
        if depth not in self._by_depth:
            halves, size = self._blocks(depth - 1), 1 << (depth - 1)
            ends = self._times[size - 1 :: size]
            fade = self._fade(ends[1::2] - ends[:-1:2])
            self._by_depth[depth] = halves[..., :-1:2] * fade + halves[..., 1::2]
        return self._by_depth[depth]

    def _fade(self, age: np.ndarray) -> Floats:
        return np.asarray(np.exp2(-age.clip(0) / self._half_life))


def _decaying_sums(values: np.ndarray, carry: Floats) -> Floats:
    """``sums[i] = values[i] + carry[i] * sums[i - 1]``, by solving it for pairs of steps.

    Factors only ever shrink, so no span of time overflows, and the work is linear.
    """
    sums = values.astype(float)
    if len(carry) > 1:
        pairs = values[..., 1::2] + carry[1::2] * values[..., :-1:2]
        sums[..., 1::2] = _decaying_sums(pairs, carry[1::2] * carry[:-1:2])
        sums[..., 2::2] += carry[2::2] * sums[..., 1:-1:2]
    return sums
