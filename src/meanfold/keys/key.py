"""A key as the engines see it, and what every kind of key has in common."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.registry import Saveable
from meanfold.data.values import Kind
from meanfold.errors import DataError, MeanfoldError
from meanfold.evidence.sums import Combines
from meanfold.levels import Dictionary, Levels
from meanfold.statistics import Statistic

if TYPE_CHECKING:
    from meanfold.keys.items import ItemEntries
    from meanfold.keys.member import Member

Column: TypeAlias = str | int
"""A column as users name it: its label, or its position where no label is that number."""

Naming: TypeAlias = Callable[[Column], str]
"""Finds a column's name, or raises if there is no such column."""

Path: TypeAlias = tuple[str, ...]
"""A key's name, after that of the key of which it is a part, if any."""


class Columns(Protocol):
    """What keys need to know of a table, in memory or on an engine."""

    names: list[str]
    native: Any
    """The table as the user gave it."""

    def kind(self, name: str) -> Kind:
        """``"categorical"``, or a family of `meanfold.data.values.kind_of`."""

    def has_fractions(self, name: str) -> bool: ...

    def holds_object_codes(self, name: str) -> bool:
        """Whether a column of numbers is a pandas object column that holds codes, not amounts.

        Codes are whole and no decimals, and most rows share theirs with another row.
        """

    def holds_float32(self, name: str) -> bool: ...

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]: ...

    def example(self, name: str) -> pa.Array:
        """Enough of a column for the checks of its values."""

    def distinct(self, name: str, limit: int) -> pa.Array:
        """Up to ``limit`` of a column's distinct values, without the missing one."""

    def zones(self, name: str) -> set[bool]:
        """What `meanfold.data.dates.zones_in` says of a column of dates."""

    def quantiles(
        self, name: str, shares: Sequence[float], without: Sequence[float]
    ) -> tuple[Floats, Floats]:
        """Of a column's other finite numbers: the quantiles, and the two largest distinct ones."""


class Coded(NamedTuple):
    """The level of each row or, where a row has several, of each of its items."""

    levels: Levels
    codes: Integers
    """``len(levels)`` for a level that is not among them."""
    items: "ItemEntries | None" = None

    @property
    def unit(self) -> str:
        """What the codes belong to, for messages."""
        return "rows" if self.items is None else "items"


class KeySpec(Saveable):
    """The base of what users list in ``keys``, besides plain columns."""

    def __repr__(self) -> str:
        """As a user would write it, without the parameters that have their default."""
        arguments: list[str] = []
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.name in ("column", "part", "members"):
                arguments += map(repr, value if field.name == "members" else [value])
            elif value != field.default:
                arguments.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def resolve(self, name_of: Naming) -> list["Key"]:
        raise NotImplementedError


@dataclass(frozen=True)
class Key(Saveable):
    """Rows that agree in all members are one level. Every `KeySpec` resolves to these."""

    members: tuple["Member", ...]
    replaces: str | None = None
    """The column whose place the outputs take; None where they are appended."""
    parent: str | None = None
    """In a hierarchy, the key above: it has the same members but the last."""
    within: str | None = None
    """The key of which this is a part."""
    alias: str | None = None
    """A name in place of the one made from the members."""

    title: ClassVar[str] = "key"
    """For messages."""
    combines: ClassVar[Combines] = "subtracts"

    @cached_property
    def name(self) -> str:
        own = self.members[-1:] if self.parent else self.members
        return self.alias or "_x_".join(member.label for member in own)

    @property
    def path(self) -> Path:
        return (self.name,) if self.within is None else (self.within, self.name)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(str(member.column) for member in self.members)

    @property
    def reads_labels(self) -> bool:
        """Whether its levels are yet to be chosen from the labels."""
        return any(member.reads_labels for member in self.members)

    @property
    def parts(self) -> tuple["Key", ...]:
        """The keys whose levels are looked up for this one. Each has a table when fitted."""
        return (self,)

    @property
    def coded_parts(self) -> tuple["Key", ...]:
        """The `parts` whose levels `find` gives. The recipe reads the rows itself for any other."""
        return self.parts

    @property
    def partitions(self) -> tuple["Key", ...]:
        """The `parts` that divide the rows, so that each row is in exactly one of their levels."""
        return self.parts

    @property
    def pools_small_levels(self) -> bool:
        """Whether the levels under ``min_count`` may share their evidence with unseen levels.

        They may not in a child of a hierarchy, where an unseen level takes its parent's value.
        """
        return self.parent is None

    @property
    def stem(self) -> str:
        """How the names of its outputs begin."""
        return self.name

    @property
    def reductions(self) -> Sequence[str | None]:
        """How a row's values become outputs. None is its one value as it is."""
        return (None,)

    def statistics(self, asked: Sequence[Statistic]) -> Sequence[Statistic]:
        """Those of the statistics that it gives."""
        return asked

    def lacks(self, road: str) -> str | None:
        """Why it cannot take a road, apart from how it `combines`."""
        return next(filter(None, (member.lacks(road) for member in self.members)), None)

    def check(self, table: Columns) -> None:
        """Refuse columns that it cannot read."""
        for name in self.columns:
            if table.kind(name) == Kind.LIST:
                raise MeanfoldError(
                    f"Column {name!r} holds lists, which cannot be in the key {self.name!r}. "
                    f"Encode it by itself with Items({name!r})."
                )

    def check_later_rows(self, table: Columns) -> None:
        """Refuse a column that was all missing in the first rows, and turns out to hold lists."""
        for name in self.columns:
            if table.kind(name) == Kind.LIST:
                raise DataError(
                    "Column {column!r} holds lists now, but did not in the first rows.",
                    "Start again with Items({column!r}) in keys.",
                    column=name,
                )

    def cost(self, variety: Callable[[str], int]) -> float:
        """A rough rank of its work, given how many distinct values a sample of a column has."""
        return sum(map(variety, self.columns))

    def levels_of(self, columns: Sequence[pa.Array]) -> tuple[Levels, Integers]:
        """The levels that an engine has listed, with a column for each member, and their codes."""
        return Levels.of([Dictionary.of(column) for column in columns])

    def is_blank(self, levels: Levels) -> Mask:
        """Which of the ``levels`` is only a placeholder, which is always kept and never shown."""
        return np.zeros(len(levels), bool)

    def levels_for(self, member: "Member", values: pa.Array, known: Dictionary) -> pa.Array:
        """What some ``values`` of a member's column have left among its ``known`` values."""
        return member.derive(values)

    def holds_any(self, cells: pa.Array, values: pa.Array) -> Mask:
        """Which ``cells`` of its column have one of the ``values`` inside them."""
        return np.zeros(len(cells), bool)

    def code(
        self,
        frame: Frame,
        coded: Callable[["Member"], tuple[Dictionary, Integers]] | None = None,
    ) -> Coded:
        """The levels of some rows. ``coded`` gives a member's values, if other keys share them."""
        coded = coded or (lambda member: Dictionary.of(member.read(frame)))
        return Coded(*Levels.of([coded(member) for member in self.members]))

    def find(
        self,
        frame: Frame,
        levels: Levels,
        found: Callable[[Dictionary, "Member"], Integers] | None = None,
    ) -> Coded:
        """The same among known levels."""
        found = found or (lambda known, member: member.find(frame, known))
        pairs = zip(levels.members, self.members, strict=True)
        return Coded(levels, levels.find([found(*pair) for pair in pairs]))

    def with_members(self, change: Callable[["Member"], "Member"]) -> Self:
        return replace(self, members=tuple(map(change, self.members)))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same key over columns of other names."""
        key = self.with_members(lambda member: member.named(lambda old: names[str(old)]))
        return replace(
            key,
            replaces=key.replaces and names[key.replaces],
            parent=key.parent and key.members[-2].label,
        )


def partitions_among(keys: Iterable[Key]) -> list[Key]:
    """The keys that put each row in exactly one level: columns, bins, crosses and hierarchies."""
    return [key for key in keys if key in key.partitions]
