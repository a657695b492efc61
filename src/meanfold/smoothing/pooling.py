"""A key's levels added up by size, which is all that ``smooth="auto"`` needs to know of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Arithmetic, Floats, Operand
from meanfold.data.threads import shared_map
from meanfold.evidence.sums import Evidence
from meanfold.smoothing.drift import Pairs

_POOLS_PER_LOG = 64

Sums: TypeAlias = Mapping[str, Operand]


@dataclass(frozen=True)
class LevelTable:
    """The levels that have weight, as arrays or as the columns of a table in an engine."""

    ops: Arithmetic
    columns: Sequence[Evidence]
    """By target column."""
    parents: Sequence[Evidence] | None
    """In a hierarchy, the same for the level above each."""
    add_up: Callable[[Operand, Sums], dict[str, Floats]]
    """Sums by the floor of a number, in its order, with the number of levels under ``levels``."""
    pairs: Pairs | None = None
    """Where the levels have a history."""

    @classmethod
    def of(cls, evidence: Evidence, parents: Evidence | None = None) -> "LevelTable":
        """For a table in memory."""
        if not (usable := evidence.weight > 0).all():
            chosen = np.flatnonzero(usable)
            evidence, parents = evidence.take(chosen), parents and parents.take(chosen)
        columns = range(len(evidence.total))
        above = parents and [parents.column(column) for column in columns]
        return cls(ARRAYS, [evidence.column(column) for column in columns], above or None, _add_up)

    def pooled(self, size: Operand, sums: Sums) -> dict[str, Floats]:
        """Sums over the levels of each size. Sizes in one pool differ by under 1.6%."""
        return self.add_up(self.ops.log(size) * _POOLS_PER_LOG + 0.5, sums)


def _add_up(number: Floats, sums: Sums) -> dict[str, Floats]:
    pools = np.floor(number).astype(np.intp)
    pools -= pools.min(initial=0)
    levels = np.bincount(pools)
    used = levels.nonzero()[0]
    found = shared_map(
        lambda terms: np.bincount(pools, terms)[used].astype(float), [*sums.values()]
    )
    return {"levels": levels[used].astype(float), **dict(zip(sums, found, strict=True))}
