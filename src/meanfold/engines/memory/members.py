"""The values and codes of keys' members, each read and hashed once however many keys share it."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

import pyarrow as pa

from meanfold.engines.memory.threads import Once
from meanfold.frames import Frame
from meanfold.keys import Key, Member

T = TypeVar("T")


def member_values(frame: Frame, member: Member) -> pa.Array:
    if isinstance(member, str):
        return frame.column(member)
    return member.index(frame.column(str(member.column)))


class Shared(Generic[T]):
    """A function of a member. Results are kept only for members that several keys have."""

    def __init__(self, keys: Iterable[Key], compute: Callable[[Member], T]) -> None:
        parts = (part for key in keys if key.items is None for part in key.parts or [key])
        uses = Counter(member for part in parts for member in part.members)
        self._compute = compute
        self._kept = {each: Once(partial(compute, each)) for each, n in uses.items() if n > 1}

    def __call__(self, member: Member) -> T:
        return self._kept[member]() if member in self._kept else self._compute(member)
