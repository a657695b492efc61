"""The operations that let one formula serve NumPy arrays and engine expressions alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

Operand: TypeAlias = Any
"""A number, an array or a lazy expression: whatever has ``+ - * / **`` and comparisons."""


@dataclass(frozen=True)
class Arithmetic:
    """What a formula needs beyond Python's operators, for one sort of `Operand`.

    A formula takes one of these as ``ops``. Both branches of ``where`` may be evaluated, so
    neither may divide by zero.
    """

    where: Callable[[Operand, Operand, Operand], Operand]
    clip: Callable[[Operand, float, float], Operand]
    log: Callable[[Operand], Operand]
    exp: Callable[[Operand], Operand]
    named: Callable[[Operand], Operand] = lambda operand: operand
    """Call it on a result that is used several times, so that an engine computes that once."""

    def ratio(self, amount: Operand, weight: Operand) -> Operand:
        """Return ``amount / weight``, or 0 where there is no weight, and so no amount either."""
        return amount / self.where(weight > 0, weight, 1.0)


ARRAYS = Arithmetic(where=np.where, clip=np.clip, log=np.log, exp=np.exp)
"""The arithmetic of NumPy arrays."""
NUMBERS = replace(ARRAYS, where=lambda test, then, otherwise: then if test else otherwise)
"""The arithmetic of single numbers, for which ``np.where`` would be slow."""


def dot(one: Floats | Integers, other: Floats | Integers) -> np.float64:
    """Return ``one @ other`` for two vectors, on this thread alone.

    For a long vector ``@`` wakes the threads of BLAS, whatever ``n_jobs`` says. Waiting for them
    takes far longer than the sum where other work runs, and they then spin for a while.
    """
    return np.float64(np.einsum("i,i", one, other))


def interpolate(low: Operand, high: Operand, fraction: Operand) -> Operand:
    """Return a point between two values, which is exactly their value where they are equal."""
    return low + (high - low) * fraction


def quantiles_of(shares: Sequence[float], count: int, at: Callable[[Integers], Floats]) -> Floats:
    """Return quantiles of ``count`` values. ``at`` gives the values at places in sort order."""
    position = np.array(shares) * (count - 1)
    below = position.astype(np.intp)
    above = np.minimum(below + 1, count - 1)
    return np.asarray(interpolate(at(below), at(above), position - below))
