"""The values and codes of keys' members, each read and hashed once however many keys share it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Generic, TypeVar

import pyarrow as pa

from meanfold.data.frames import Frame
from meanfold.data.threads import Once
from meanfold.data.values import decoded
from meanfold.keys import Key, Member

T = TypeVar("T")


def member_values(frame: Frame, member: Member) -> pa.Array:
    if isinstance(member, str):
        return frame.column(member)
    return member.index(frame.column(str(member.column)))


def hardest_first(families: list[list[Key]], frame: Frame, threads: int) -> list[list[Key]]:
    """Order work so that threads finish together: many levels cost more than few."""

    @cache
    def variety(column: str) -> int:
        return len(decoded(frame.column(column)[:4096]).unique())

    def cost(family: list[Key]) -> float:
        if family[0].items or family[0].joint:
            return math.inf
        return sum(variety(column) for key in family for column in key.columns)

    if not 1 < threads < len(families) < 8 * threads:  # many tasks even out by themselves
        return families
    return sorted(families, key=cost, reverse=True)


class Shared(Generic[T]):
    """A function of a member. Results are kept only for members that several keys have."""

    def __init__(self, keys: Iterable[Key], compute: Callable[[Member], T]) -> None:
        parts = (part for key in keys if key.items is None for part in key.parts or [key])
        uses = Counter(member for part in parts for member in part.members)
        self._compute = compute
        self._kept = {each: Once(partial(compute, each)) for each, n in uses.items() if n > 1}

    def __call__(self, member: Member) -> T:
        return self._kept[member]() if member in self._kept else self._compute(member)
