"""A key as the engines see it, and what every kind of key has in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from meanfold.keys.bins import Bins
    from meanfold.keys.items import Items

SAMPLE = 1000
"""The first rows, by which a column is judged where its type does not tell."""

Column: TypeAlias = str | int
"""A column as users name it: its label, or its position where no label is that number."""

Member: TypeAlias = "str | Bins"
"""One part of a key: a column's own values, or their bins."""

Naming: TypeAlias = Callable[[Column], str]
"""Finds a column's name, or raises if there is no such column."""


@dataclass(frozen=True)
class Key:
    """Rows that agree in all members are one level. Every kind of key resolves to these."""

    members: tuple[Member, ...]
    replaces: str | None = None
    """The column whose place the outputs take; None where they are appended."""
    parent: str | None = None
    """In a hierarchy, the key above: it has the same members but the last."""
    items: "Items | None" = None
    """Where set, the one member is a list column and each item is a level."""
    parts: tuple["Key", ...] = ()
    """Of a `Joint` key, the keys whose effects are added. Its members are all of theirs."""
    alias: str | None = None
    """A name in place of the one made from the members."""

    @property
    def joint(self) -> bool:
        return bool(self.parts)

    @cached_property
    def name(self) -> str:
        if self.alias:
            return self.alias
        if self.parts:
            return "_".join([*(part.name for part in self.parts), "joint"])
        return "_x_".join(map(member_name, self.members[-1:] if self.parent else self.members))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column_of(member) for member in self.members)

    def with_members(self, change: Callable[[Member], Member]) -> "Key":
        parts = tuple(part.with_members(change) for part in self.parts)
        return replace(self, members=tuple(map(change, self.members)), parts=parts)

    def renamed(self, names: Mapping[str, str]) -> "Key":
        """The same key over columns of other names."""
        key = self.with_members(lambda member: named_member(member, lambda old: names[str(old)]))
        return replace(
            key,
            replaces=key.replaces and names[key.replaces],
            parent=key.parent and member_name(key.members[-2]),
            items=key.items and replace(key.items, column=key.columns[0]),
        )


class KeySpec:
    """The base of what users list in ``keys``, besides plain columns."""

    def resolve(self, name_of: Naming) -> list[Key]:
        raise NotImplementedError


def column_of(member: Member) -> str:
    return member if isinstance(member, str) else str(member.column)


def member_name(member: Member) -> str:
    return member if isinstance(member, str) else member.name or f"{member.column}_bin"


def named_member(member: "Column | Bins", name_of: Naming) -> Member:
    if isinstance(member, KeySpec):
        return replace(member, column=name_of(member.column))
    return name_of(member)
