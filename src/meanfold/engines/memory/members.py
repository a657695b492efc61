"""The values and codes of keys' members, each read and hashed once however many keys share it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from typing import Generic, TypeVar

from meanfold.data.frames import Frame
from meanfold.data.threads import Once
from meanfold.data.values import decoded
from meanfold.keys import Key

T = TypeVar("T")


def hardest_first(families: list[list[Key]], frame: Frame, threads: int) -> list[list[Key]]:
    """Order work so that threads finish together: many levels cost more than few."""

    @cache
    def variety(column: str) -> int:
        return len(decoded(frame.column(column)[:4096]).unique())

    def cost(family: list[Key]) -> float:
        return sum(key.cost(variety) for key in family)

    if not 1 < threads < len(families) < 8 * threads:  # many tasks even out by themselves
        return families
    return sorted(families, key=cost, reverse=True)


class Shared(Generic[T]):
    """A function whose results are kept only for the arguments that will be asked for again."""

    def __init__(self, compute: Callable[..., T], calls: Iterable[tuple[Hashable, ...]]) -> None:
        self._compute = compute
        repeated = (call for call, count in Counter(calls).items() if count > 1)
        self._kept = {call: Once(partial(compute, *call)) for call in repeated}

    def __call__(self, *call: Hashable) -> T:
        return self._kept[call]() if call in self._kept else self._compute(*call)
