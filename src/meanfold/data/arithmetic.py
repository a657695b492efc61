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
    """What a formula needs beyond Python's operators.

    Both branches of ``where`` may be evaluated, so neither may divide by zero.
    """

    where: Callable[[Operand, Operand, Operand], Operand]
    clip: Callable[[Operand, float, float], Operand]
    log: Callable[[Operand], Operand]
    exp: Callable[[Operand], Operand]
    named: Callable[[Operand], Operand] = lambda operand: operand
    """Marks a result that is used several times, so that an engine computes it once."""

    def ratio(self, amount: Operand, weight: Operand) -> Operand:
        """``amount / weight``, where no weight means that the amount is 0 too."""
        return amount / self.where(weight > 0, weight, 1.0)


ARRAYS = Arithmetic(where=np.where, clip=np.clip, log=np.log, exp=np.exp)
NUMBERS = replace(ARRAYS, where=lambda test, then, otherwise: then if test else otherwise)


def interpolate(low: Operand, high: Operand, fraction: Operand) -> Operand:
    """A quantile between two neighbouring values; exactly their value where they are equal."""
    return low + (high - low) * fraction


def quantiles_of(shares: Sequence[float], count: int, at: Callable[[Integers], Floats]) -> Floats:
    """The quantiles of so many values, where ``at`` gives those at positions in sort order."""
    position = np.array(shares) * (count - 1)
    below = position.astype(np.intp)
    return np.asarray(
        interpolate(at(below), at(np.minimum(below + 1, count - 1)), position - below)
    )
