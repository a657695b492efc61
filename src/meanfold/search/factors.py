"""What candidate keys are made of: the columns of the given keys, and bins of the numeric ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from meanfold.data.values import to_floats
from meanfold.keys import Bins, Member, Plain
from meanfold.search.sample import Sample


@dataclass(frozen=True)
class Factor:
    """A possible member of a cross."""

    member: Member
    n_levels: int
    alone: Bins | None = None
    """For a numeric column, the key that encodes it by itself and leaves it in the output."""

    @property
    def column(self) -> str:
        return str(self.member.column)


def find_factors(sample: Sample, bins: Sequence[int], taken: Collection[str]) -> list[Factor]:
    """The factors with more than one level. No new name is among those ``taken``."""
    given = [m for part in sample.plan.parts if part.has_one_level_a_row for m in part.members]
    found: dict[Member, Bins | None] = {m: None for m in given if not m.reads_labels}
    for column in sample.numeric:
        if column not in (member.column for member in given):
            found |= _binnings(sample, column, sorted(set(bins)), taken)
    factors = [
        Factor(member, len(sample.coded(member)[0]), alone) for member, alone in found.items()
    ]
    return [factor for factor in factors if factor.n_levels > 1]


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
