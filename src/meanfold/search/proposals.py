"""Which crosses to look at. A cross is the sorted numbers of its factors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from meanfold.search.factors import Factor

Combination: TypeAlias = tuple[int, ...]

_ROWS_PER_PROBED_LEVEL = 4
_PATIENCE = 100
"""After this many repeats in a row, few probes are left to draw."""


class Proposals:
    """Lazy streams of crosses, the likeliest first, so that a budget can cut them anywhere."""

    def __init__(self, factors: Sequence[Factor], strength: Sequence[float], depth: int) -> None:
        self._factors, self._depth = factors, depth
        self._crossed = [index for index, factor in enumerate(factors) if factor.is_crossed]
        self._ranked = sorted(self._crossed, key=lambda index: -strength[index])

    def pairs(self) -> Iterator[Combination]:
        ranked = self._ranked
        return self._valid((a, b) for place, b in enumerate(ranked) for a in ranked[:place])

    def whole_rows(self) -> Iterator[Combination]:
        """All given keys at once, then with all numbers too. These find repeated records."""
        given = [i for i in self._crossed if self._factors[i].alone is None]
        finest = {self._factors[i].column: i for i in self._crossed if i not in given}
        return self._valid([given, [*given, *finest.values()]])

    def probes(self, n_rows: int, rng: np.random.Generator) -> Iterator[Combination]:
        """Random crosses of as many factors as the rows can fill.

        An interaction shows in every cross that contains it, even if no part of it shows alone.
        A cross of nine factors tries 84 triples and 126 quadruples at once.
        """
        seen: set[Combination] = set()
        repeats = 0
        while repeats < _PATIENCE:
            room, chosen = n_rows / _ROWS_PER_PROBED_LEVEL, dict[str, int]()
            for index in rng.permutation(self._crossed).tolist():
                factor = self._factors[index]
                if factor.n_levels <= room and factor.column not in chosen:
                    room, chosen[factor.column] = room / factor.n_levels, index
                if room < 2 or len(chosen) == self._depth:
                    break
            probe = tuple(sorted(chosen.values()))
            if len(probe) < 3 or probe in seen:
                repeats += 1
            else:
                seen.add(probe)
                repeats = 0
                yield probe

    def smaller(self, cross: Combination) -> Iterator[Combination]:
        return self._valid(cross[:place] + cross[place + 1 :] for place in range(len(cross)))

    def larger(self, crosses: Sequence[Combination]) -> Iterator[Combination]:
        return self._valid((*cross, index) for index in self._ranked for cross in crosses)

    def _valid(self, crosses: Iterable[Sequence[int]]) -> Iterator[Combination]:
        for cross in crosses:
            if 2 <= len({self._factors[i].column for i in cross}) == len(cross) <= self._depth:
                yield tuple(sorted(cross))
