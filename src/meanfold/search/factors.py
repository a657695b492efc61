"""What candidate keys are made of: the given keys' columns, numbers, and parts of dates."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TypeAlias

import numpy as np

from meanfold.data.values import to_floats
from meanfold.keys import Bins, Calendar, Exact, Key, Member, Plain, partitions_among
from meanfold.search.columns import Reading
from meanfold.search.sample import Sample

_DATE_PARTS = ("year", "month", "weekday", "hour", "day", "week", "dayofyear")
"""Coarse ones first, so that finer ones have to add to them."""
_MOST_DISTINCT = 0.9
"""With more levels than this share of the rows, a level says next to nothing of another row."""
_LONGEST_NAME = 48


@dataclass(frozen=True)
class Factor:
    """A possible member of a cross."""

    member: Member
    n_levels: int
    alone: Member | None = None
    """Unless it is given, the key that encodes it by itself and leaves its column in the output."""
    is_crossed: bool = True

    @property
    def column(self) -> str:
        """A cross reads it once, so that parts of a date never spell out the date."""
        is_hour = isinstance(self.member, Calendar) and self.member.part == "hour"
        return self.member.label if is_hour else str(self.member.column)


def find_factors(
    sample: Sample, readings: Mapping[str, Reading], bins: Sequence[int], taken: Collection[str]
) -> list[Factor]:
    """The factors with more than one level. No new name is among those ``taken``."""
    given = [m for part in partitions_among(sample.plan.parts) for m in part.members]
    found: dict[Member, Member | None] = {m: None for m in given if not m.reads_labels}
    for column in sample.numeric:
        if column not in (member.column for member in given):
            found |= _binnings(sample, column, sorted(set(bins)), taken)
            if readings[column] == "whole numbers" and bins:
                found.setdefault(Plain(column), Exact(column))
    for column in (name for name, reading in readings.items() if reading == "date"):
        parts = (Calendar(column, part) for part in _DATE_PARTS)
        found |= {part: part for part in parts if part not in found}
    factors = []
    for member, alone in found.items():
        n_levels = len(sample.coded(member)[0])
        is_free = alone is None or alone.label not in taken
        if is_free and 1 < n_levels <= _MOST_DISTINCT * sample.n_rows:
            factors.append(Factor(member, n_levels, alone, readings[str(member.column)] != "id"))
    return factors


def with_short_name(key: Key, taken: Collection[str]) -> Key:
    """A wide cross is named after its first members, as in ``a_x_b_x_5_more``."""
    if len(key.name) <= _LONGEST_NAME or len(key.members) < 3:
        return key
    first = Key(key.members[: 2 if len(Key(key.members[:2]).name) < _LONGEST_NAME - 9 else 1])
    name = f"{first.name}_x_{len(key.members) - len(first.members)}_more"
    return replace(key, alias=unused_name(name, taken))


def unused_name(name: str, taken: Collection[str]) -> str:
    """A name for a key, such that none of its outputs can have one that is ``taken``."""
    free = (f"{name}{'' if number == 1 else f'_{number}'}" for number in count(1))
    return next(
        candidate for candidate in free if not any(_stems(other, candidate) for other in taken)
    )


def _stems(name: str, stem: str) -> bool:
    return name == stem or name.startswith(f"{stem}_")


def _binnings(
    sample: Sample, column: str, counts: list[int], taken: Collection[str]
) -> dict[Member, Bins]:
    def named(bins: int | list[float], suffix: int | str = "") -> Bins:
        name = unused_name(f"{column}_bin{suffix}", taken)
        return Bins(column, bins, name=None if name == f"{column}_bin" else name)

    if not counts:
        return {}
    values = to_floats(sample.frame.column(column))
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= 2 * counts[0]:
        # Quantiles would merge rare values. Whole numbers as few as these are levels as they are.
        each_value = named(distinct[:-1].tolist())
        return {each_value if sample.frame.has_fractions(column) else Plain(column): each_value}
    ways = [named(counts[0]), *(named(n_bins, n_bins) for n_bins in counts[1:])]
    return {way: way for way in ways}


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
