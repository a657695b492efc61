"""Sharing the work on keys among threads, so that no member is read or hashed twice."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from typing import Generic, TypeVar

from meanfold.data.frames import Frame
from meanfold.data.threads import Once
from meanfold.data.values import decoded
from meanfold.keys import Key

T = TypeVar("T")

_ROWS_GLANCED_AT = 4096
"""The first so many rows tell well enough which columns have many levels."""
_TASKS_THAT_EVEN_OUT = 8
"""With so many tasks a thread, the threads finish together in any order."""


def hardest_first(hierarchies: list[list[Key]], frame: Frame, threads: int) -> list[list[Key]]:
    """Order the work so that threads finish together: many levels cost more than few."""
    if not 1 < threads < len(hierarchies) < _TASKS_THAT_EVEN_OUT * threads:
        return hierarchies

    @cache
    def variety(column: str) -> int:
        return len(decoded(frame.column(column)[:_ROWS_GLANCED_AT]).unique())

    def cost(hierarchy: list[Key]) -> float:
        return sum(key.cost(variety) for key in hierarchy)

    return sorted(hierarchies, key=cost, reverse=True)


class Shared(Generic[T]):
    """A function that keeps only those results that will be asked for again.

    A result is as large as a column, so keeping them all would cost much memory. ``calls`` lists
    the arguments of every call that is to come. Any thread may make them.
    """

    def __init__(self, compute: Callable[..., T], calls: Iterable[tuple[Hashable, ...]]) -> None:
        self._compute = compute
        repeated = [call for call, count in Counter(calls).items() if count > 1]
        self._kept = {call: Once(partial(compute, *call)) for call in repeated}

    def __call__(self, *call: Hashable) -> T:
        if call in self._kept:
            return self._kept[call]()
        return self._compute(*call)
