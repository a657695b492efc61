"""The members of keys as columns of an engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import Kind, is_list, kind_of
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.dates import with_seconds
from meanfold.engines.lazy.ordered import with_bin
from meanfold.engines.lazy.table import LazyTable, plain_type
from meanfold.errors import MeanfoldError
from meanfold.keys import ItemsKey, Key, Member
from meanfold.plan.outputs import Plan

ITEM = "item"
_NO_SEPARATOR = "\uffff"
"""Unicode keeps it out of text, so that splitting by it leaves one item."""


class FrameColumn:
    """The `meanfold.keys.columns.LazyColumn` that `Member.expression` receives."""

    def __init__(self, source: LazyTable, name: str, frame: Lazy, into: str) -> None:
        self._source, self._name, self.frame, self._into = source, name, frame, into
        self.type = source.value_type(name)

    @property
    def value(self) -> nw.Expr:
        """In its widest type, and null for every kind of missing."""
        _require_plain(self._name, self.type)
        return self._source.value(self._name)

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> nw.Expr:
        """The number of edges below the value, unless it is special."""
        number = self._source.number(self._name)
        self.frame = with_bin(self._source.engine, self.frame, self._into, number, edges)
        found = nw.col(self._into)
        for value, bin in special.items():
            found = nw.when(number == value).then(nw.lit(bin, nw.Int64)).otherwise(found)
        return found

    def group(self, values: pa.Array, groups: Integers) -> nw.Expr:
        """The group of each of some values. The last entry of ``groups`` is for any other."""
        value = self.value
        if values.type != self.type and {values.type, self.type} & {pa.float64(), pa.bool_()}:
            # Not every engine compares these with numbers of another type.
            value, values = value.cast(nw.Float64), values.cast(pa.float64(), safe=False)
        number = nw.when(~value.is_null()).then(nw.lit(int(groups[-1])))
        for group in np.unique(groups[:-1]).tolist():
            is_listed = value.is_in(values.filter(groups[:-1] == group).to_pylist())
            number = nw.when(is_listed).then(nw.lit(group)).otherwise(number)  # type: ignore[assignment]
        return number.cast(nw.Int64)

    def of_seconds(self, formula: Callable[[Any], Any], *, zoned: bool | None = None) -> nw.Expr:
        """A formula of the whole seconds since 1970 of a date, typed or as ISO text."""
        engine = self._source.engine
        frame = with_seconds(self._source, self.frame, self._name, self._into, zoned=zoned)
        self.frame = engine.with_native(frame, {self._into: engine.computed(self._into, formula)})
        return nw.col(self._into)


class Members:
    """Names a column for each member, the same for every frame that a plan meets."""

    is_level_enough = True
    """Whether the columns of `on` are all that decides which level's evidence a row may see."""

    def __init__(self, plan: Plan, source: LazyTable) -> None:
        self.source, self.engine = source, source.engine
        self._lists: dict[Key, str] = {
            key: f"list{index}" for index, key in enumerate(plan.keys) if isinstance(key, ItemsKey)
        }
        keys = (key for key in (*plan.keys, *plan.number_keys) if key not in self._lists)
        plain = (member for key in keys for member in key.members)
        self._names = {member: f"member{i}" for i, member in enumerate(dict.fromkeys(plain))}

    @property
    def list_keys(self) -> list[Key]:
        """The keys whose `entries` are items and not rows."""
        return list(self._lists)

    def on(self, key: Key) -> list[str]:
        """The columns that hold a key's level."""
        return [ITEM] if key in self._lists else [self._names[member] for member in key.members]

    def of_member(self, member: Member) -> str:
        """The column that holds a member's value."""
        return self._names[member]

    def types(self, key: Key) -> list[pa.DataType]:
        if key in self._lists:
            kind = self.source.value_type(key.stem)
            return [kind.value_type if is_list(kind) else pa.string()]
        return [self._type(member) for member in key.members]

    def list_of(self, key: Key) -> str:
        """The column that holds all items of a row, as a list or as text."""
        return self._lists[key]

    def read_by(self, key: Key) -> list[str]:
        """The columns of the rows from which a key's `entries` are made."""
        return [self._lists[key]] if key in self._lists else self.on(key)

    def added_to(self, frame: Lazy) -> Lazy:
        values = {name: self._list(key) for key, name in self._lists.items()}
        for member, name in self._names.items():
            column = FrameColumn(self.source, str(member.column), frame, name)
            if not member.can_read(column.type):
                member.derive(self.source.example(str(member.column)))  # refuses it unless empty
            values[name], frame = member.expression(column), column.frame
        return frame.with_columns(**values) if values else frame

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        """The rows or, for `Items`, a row for each of their items."""
        return self.items(key, rows) if isinstance(key, ItemsKey) else rows

    def items(self, key: ItemsKey, rows: Lazy) -> Lazy:
        """A row for each distinct item of each row. A row without any has one blank, a null."""
        sep = None if is_list(self.source.type(key.stem)) else key.sep or _NO_SEPARATOR
        lists = rows.with_columns(nw.col(self._lists[key]).alias(ITEM))
        return self.engine.items(lists, ITEM, sep, self.types(key)[0])

    def without_blanks(self, key: Key, entries: Lazy) -> Lazy:
        """The `entries` of a key, but for those that only stand for a row without items."""
        return entries.drop_nulls(self.on(key)) if key in self._lists else entries

    def entry_weight(self, key: Key, row_weight: nw.Expr) -> nw.Expr:
        """The weight of each of a key's `entries`: that of its row, and 0 for a blank."""
        if key not in self._lists:
            return row_weight
        return row_weight * (~nw.col(*self.on(key)).is_null()).cast(nw.Float64)

    def has_evidence(self, key: Key) -> nw.Expr | None:
        """Which entries may see their level's evidence. None is all."""
        return None

    def _type(self, member: Member) -> pa.DataType:
        name = str(member.column)
        if member.is_derived:
            return plain_type(member.derive(pa.nulls(0, self.source.value_type(name))).type)
        is_single = self.source.type(name) == pa.float32()  # its tables do not fit a float64
        return pa.float32() if is_single else self.source.value_type(name)

    def _list(self, key: Key) -> nw.Expr:
        kind = self.source.value_type(key.stem)
        if is_list(kind):
            _require_plain(key.stem, kind.value_type)
        elif kind != pa.string():
            key.check(self.source)  # refuses all but an empty column
            return self.source.value(key.stem).cast(nw.String)
        return self.source.value(key.stem)


def _require_plain(name: str, kind: pa.DataType) -> None:
    if kind_of(kind) in (Kind.MIXED, Kind.LIST):
        raise MeanfoldError(
            f"Column {name!r} holds values of type {kind}, which cannot be levels on an engine. "
            "Cast it to text or numbers, or leave it out of keys."
        )
