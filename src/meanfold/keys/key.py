"""Keys as the engines see them, once the user's specs have been resolved against a table.

A `Key` puts the rows that agree in all of its members into one level, and its outputs are
statistics of that level. Its methods are the questions that the rest of meanfold asks of a key, so
a kind that differs overrides them and the askers need not know the kinds:

- An `ItemsKey` has a level for each item of a list, and summarises the values of a row's items.
- A `ScoreKey` adds up the effects of several parts, as `Joint` and `Tokens` do.
- An `AggregatedKey` sums up another column than the target.

A `NumberKey` has no levels at all, so it shares only `BaseKey` with these.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.registry import Saveable
from meanfold.data.values import Kind
from meanfold.errors import DataError, ParameterError
from meanfold.evidence.sums import Combines
from meanfold.keys.columns import Columns, Naming
from meanfold.keys.entries import Coded
from meanfold.keys.member import Form, KeySpec, Member, Obstacle, Reads
from meanfold.levels import Dictionary, Levels
from meanfold.statistics import MEAN, Statistic

Path: TypeAlias = tuple[str, ...]
"""What identifies a table of levels: a key's name and, for a part of a score, the part's name."""

CodeMember: TypeAlias = Callable[[Member], tuple[Dictionary, Integers]]
"""A function that returns a member's distinct values, and the code of each row among them."""

FindMember: TypeAlias = Callable[[Dictionary, Member], Integers]
"""A function that returns the code of each row among the known values of a member."""

EFFECT = "effect"
"""The summary in which the table of a score's part holds what each level adds to the score."""


@dataclass(frozen=True)
class BaseKey(Saveable):
    """What an entry of ``keys`` resolves to: members to read, and a name and a place for outputs.

    Its fields are those that every key has in a saved file.
    """

    members: tuple[Member, ...]
    replaces: str | None = None
    """The column whose place the outputs take, or None if they are appended."""
    parent: str | None = None
    """In a hierarchy, the name of the key above, which has the same members but the last."""
    within: str | None = None
    """For a part of a score, the name of that score."""
    alias: str | None = None
    """A name in place of the one that is made from the members."""

    title: ClassVar[str] = "key"
    """What messages call it."""

    @cached_property
    def name(self) -> str:
        if self.alias:
            return self.alias
        if self.parent:
            return self.members[-1].label
        return "_x_".join(member.label for member in self.members)

    @property
    def columns(self) -> tuple[str, ...]:
        """The column that each member reads."""
        return tuple(str(member.column) for member in self.members)

    @property
    def reads_labels(self) -> bool:
        """Whether its levels are yet to be chosen from the labels."""
        return any(member.reads_labels for member in self.members)

    def lacks(self, form: Form) -> Obstacle | None:
        """Why it cannot be computed on a lazy engine, in SQL or in ONNX. None if it can."""
        for member in self.members:
            if obstacle := member.lacks(form):
                return obstacle
        return None

    def check(self, table: Columns) -> None:
        """Refuse the columns of the training ``table`` that it cannot read."""
        for name in self.columns:
            if table.kind(name) == Kind.LIST:
                raise DataError(
                    "Column {column!r} holds lists, which cannot be in the key {key!r}.",
                    "Encode it by itself with Items({column!r}).",
                    column=name,
                    key=self.name,
                )

    def with_members(self, change: Callable[[Member], Member]) -> Self:
        """A copy in which each member has been put through the function ``change``."""
        return replace(self, members=tuple(map(change, self.members)))

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A copy that reads the same columns under the new ``names``."""
        key = self.with_members(lambda member: member.named(lambda old: names[str(old)]))
        if key.replaces:
            key = replace(key, replaces=names[key.replaces])
        if key.parent:
            key = replace(key, parent=key.members[-2].label)
        return key


@dataclass(frozen=True)
class NumberKey(BaseKey):
    """An output that is simply the value of one member, such as `Days`. It reads no label."""

    @property
    def member(self) -> Member:
        return self.members[0]

    @property
    def column(self) -> str:
        return self.columns[0]

    @property
    def reads(self) -> Reads:
        """What its column must hold."""
        return self.member.reads or "number"


@dataclass(frozen=True)
class Key(BaseKey):
    """A key with levels and evidence. Rows that agree in all of its members are one level."""

    combines: ClassVar[Combines] = "subtracts"
    """Whether rows can be added to its evidence and taken out, or it must be fitted again."""

    @property
    def path(self) -> Path:
        return (self.name,) if self.within is None else (self.within, self.name)

    @property
    def kind(self) -> str:
        """What ``summary`` calls it, unless it is in a hierarchy."""
        return "cross" if len(self.members) > 1 else self.members[0].kind

    # What it gives.

    @property
    def stem(self) -> str:
        """How the names of its outputs begin."""
        return self.name

    @property
    def reductions(self) -> Sequence[str | None]:
        """How the values of a row's levels become outputs. None takes its one value as it is."""
        return (None,)

    def statistics(self, asked: Sequence[Statistic]) -> Sequence[Statistic]:
        """The statistics that it gives, of those that were ``asked`` for."""
        return asked

    # What it is made of.

    @property
    def parts(self) -> tuple["Key", ...]:
        """The keys whose levels are looked up for this one. Each has a table when fitted."""
        return (self,)

    @property
    def coded_parts(self) -> tuple["Key", ...]:
        """The `parts` whose levels `find` gives. For any other, the recipe reads the rows."""
        return self.parts

    @property
    def partitions(self) -> tuple["Key", ...]:
        """The `parts` that divide the rows, so that each row is in exactly one of their levels."""
        return self.parts

    # How rows find their levels.

    def check_later_rows(self, table: Columns) -> None:
        """Refuse a column that was all missing in the first rows, and turns out to hold lists."""
        for name in self.columns:
            if table.kind(name) == Kind.LIST:
                raise DataError(
                    "Column {column!r} holds lists now, but did not in the first rows.",
                    "Start again with Items({column!r}) in keys.",
                    column=name,
                )

    def code(self, frame: Frame, code_member: CodeMember | None = None) -> Coded:
        """The levels that occur in some rows. With ``code_member``, keys can share that work."""
        if code_member is None:
            by_member = [member.code(frame) for member in self.members]
        else:
            by_member = [code_member(member) for member in self.members]
        return Coded(*Levels.of(by_member))

    def find(self, frame: Frame, levels: Levels, find_member: FindMember | None = None) -> Coded:
        """Find some rows among known ``levels``. With ``find_member``, keys can share that work."""
        pairs = zip(levels.members, self.members, strict=True)
        if find_member is None:
            by_member = [member.find(frame, known) for known, member in pairs]
        else:
            by_member = [find_member(known, member) for known, member in pairs]
        return Coded(levels, levels.find(by_member))

    def levels_of(self, columns: Sequence[pa.Array]) -> tuple[Levels, Integers]:
        """The levels that an engine has listed, with a column for each member, and their codes."""
        return Levels.of([Dictionary.of(column) for column in columns])

    def cost(self, variety: Callable[[str], int]) -> float:
        """A rough rank of its work. ``variety`` counts the distinct values in a column's sample."""
        return sum(map(variety, self.columns))

    # What its levels mean.

    @property
    def pools_small_levels(self) -> bool:
        """Whether the levels under ``min_count`` may share their evidence with unseen levels.

        They may not in a child of a hierarchy, where an unseen level takes its parent's value.
        """
        return self.parent is None

    def is_blank(self, levels: Levels) -> Mask:
        """Which of the ``levels`` is only a placeholder, which is always kept and never shown."""
        return np.zeros(len(levels), bool)

    def levels_for(self, member: Member, values: pa.Array, known: Dictionary) -> pa.Array:
        """What some ``values`` of a member's column have left among its ``known`` values."""
        return member.derive(values)

    def holds_any(self, cells: pa.Array, values: pa.Array) -> Mask:
        """Which ``cells`` of its column it would split, and find one of the ``values`` inside."""
        return np.zeros(len(cells), bool)


def partitions_among(keys: Iterable[Key]) -> list[Key]:
    """The keys that put each row in exactly one level: columns, bins, crosses and hierarchies."""
    return [key for key in keys if key in key.partitions]


class ScoreKey(Key):
    """The training mean plus an effect for each level of its `parts`, all fitted together."""

    combines = "refits"

    def statistics(self, asked: Sequence[Statistic]) -> Sequence[Statistic]:
        if MEAN not in asked:
            raise ParameterError(
                "The {title} {key!r} is a mean, so `stats` must include 'mean'.",
                "Add it.",
                parameter="stats",
                title=self.title,
                key=self.name,
            )
        return [MEAN]

    def cost(self, variety: Callable[[str], int]) -> float:
        return math.inf


@dataclass(frozen=True)
class AggregatedKey(Key):
    """A key of an `Aggregator`, which has one for each of its keys and each column it sums up."""

    of: str | None = None
    """The column whose numbers take the place of labels. Without it, the rows are only counted."""
    distinct: bool = False
    """Whether that column is the last member instead, so that its values can be counted."""

    @cached_property
    def group(self) -> Key:
        """The key as the user gave it."""
        return Key(self.members[:-1] if self.distinct else self.members)

    @cached_property
    def name(self) -> str:
        if self.alias:
            return self.alias
        return f"{self.stem}_nunique" if self.distinct else self.stem

    @property
    def stem(self) -> str:
        return self.group.name if self.of is None else f"{self.group.name}_{self.of}"

    def renamed(self, names: Mapping[str, str]) -> Self:
        key = super().renamed(names)
        return replace(key, of=names[self.of]) if self.of else key


def summed_by(key: Key) -> str | None:
    """The column in which a row needs a value to count for the key, if there is one."""
    return key.of if isinstance(key, AggregatedKey) else None


class KeyMaker(KeySpec):
    """A spec that says itself which keys it stands for, such as `Cross` or `Items`."""

    def resolve(self, name_of: Naming) -> Sequence[BaseKey]:
        """The keys that it stands for, with their columns given by name."""
        raise NotImplementedError


def keys_of(spec: KeySpec, name_of: Naming) -> Sequence[BaseKey]:
    """The keys that any spec stands for, with their columns given by name."""
    if isinstance(spec, KeyMaker):
        return spec.resolve(name_of)
    assert isinstance(spec, Member)
    return [Key((spec.named(name_of),))]
