"""The members of keys as columns of a lazy frame.

`Members` adds a column for each member, and says which columns hold the level of a key. It also
hides the difference between two kinds of key. The *entries* of most keys are the rows themselves,
and those of a list key (`Items`) are the items of each row.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Operand
from meanfold.data.dates import ISO_READER, DateReader
from meanfold.data.spelled.expressions import amounts
from meanfold.data.spelled.numbers import DecimalMark
from meanfold.data.values import Kind, describe, is_list, kind_of
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.dates import with_seconds
from meanfold.engines.lazy.ordered import with_bin
from meanfold.engines.lazy.table import LazyTable, plain_type
from meanfold.engines.lazy.text import LazyText
from meanfold.errors import DataError
from meanfold.keys import ItemsKey, Key, Member
from meanfold.plan.outputs import Plan

ITEM = "item"
"""The column that holds the level in the entries of a list key."""

_NO_SEPARATOR = "\uffff"
"""Unicode keeps this character out of text, so splitting by it leaves a single item."""


class Members:
    """The columns that hold the members of a plan's keys.

    Their names depend on the plan alone, so new rows can be joined to the tables of a fit.
    """

    is_level_enough = True
    """Whether the columns of `on` are all that decides which level's evidence a row may see."""

    def __init__(self, plan: Plan, source: LazyTable) -> None:
        self.source = source
        self.engine = source.engine
        self._prefixes = {key.path: f"key{index}" for index, key in enumerate(plan.keys)}
        self._lists: dict[Key, str] = {
            key: f"list{index}" for index, key in enumerate(plan.keys) if isinstance(key, ItemsKey)
        }
        other_keys = [key for key in (*plan.keys, *plan.number_keys) if key not in self._lists]
        distinct = dict.fromkeys(member for key in other_keys for member in key.members)
        self._columns = {member: f"member{index}" for index, member in enumerate(distinct)}

    def added_to(self, frame: Lazy, **others: nw.Expr) -> Lazy:
        """Add the column of each member and of each list to the user's rows, and any others."""
        values = {name: self._list_value(key) for key, name in self._lists.items()}
        for member, name in self._columns.items():
            column = FrameColumn(self.source, str(member.column), frame, into=name)
            if not member.can_read(column.type):
                # This refuses the column in the member's own words, unless the column is empty.
                member.derive(self.source.example(str(member.column)))
            values[name] = member.expression(column)
            frame = column.frame
        values |= others
        return frame.with_columns(**values) if values else frame

    def of_member(self, member: Member) -> str:
        """Name the column that holds a member's value."""
        return self._columns[member]

    def on(self, key: Key) -> list[str]:
        """Name the columns of a key's `entries` that hold its level."""
        if key in self._lists:
            return [ITEM]
        return [self._columns[member] for member in key.members]

    def types(self, key: Key) -> list[pa.DataType]:
        """Return the type of the levels in each of the columns `on`."""
        if key not in self._lists:
            return [self._member_type(member) for member in key.members]
        value_type = self.source.value_type(key.stem)
        return [value_type.value_type if is_list(value_type) else pa.string()]

    def _member_type(self, member: Member) -> pa.DataType:
        name = str(member.column)
        if member.is_derived:
            return plain_type(member.derive(pa.nulls(0, self.source.value_type(name))).type)
        if self.source.type(name) == pa.float32():
            return pa.float32()  # It is read as float64, but its levels match no float64 column.
        return self.source.value_type(name)

    def prefix(self, key: Key) -> str:
        """Return a prefix for the names of any further columns that belong to a key."""
        return self._prefixes[key.path]

    def read_by(self, key: Key) -> list[str]:
        """Name the columns of the rows from which a key's `entries` are made."""
        return [self._lists[key]] if key in self._lists else self.on(key)

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        """Return the rows or, for a list key, their `items`."""
        return self.items(key, rows) if isinstance(key, ItemsKey) else rows

    def has_evidence(self, key: Key) -> nw.Expr | None:
        """Express which entries may see their level's evidence, or return None if all may."""
        return None

    # List keys

    @property
    def list_keys(self) -> list[Key]:
        """The keys whose `entries` are items and not rows."""
        return list(self._lists)

    def list_of(self, key: Key) -> str:
        """Name the column that holds all items of a row, as a list or as text."""
        return self._lists[key]

    def items(self, key: ItemsKey, rows: Lazy) -> Lazy:
        """Give each distinct item of each row a row. A row without items gets a blank: a null."""
        sep = None
        if not is_list(self.source.type(key.stem)):
            sep = key.sep or _NO_SEPARATOR
        [item_type] = self.types(key)
        lists = rows.with_columns(nw.col(self._lists[key]).alias(ITEM))
        return self.engine.items(lists, ITEM, sep, item_type)

    def without_blanks(self, key: Key, entries: Lazy) -> Lazy:
        """Drop the entries that only stand for a row without items."""
        return entries.drop_nulls(self.on(key)) if key in self._lists else entries

    def entry_weight(self, key: Key, row_weight: nw.Expr) -> nw.Expr:
        """Express the weight of each of a key's `entries`: that of its row, and 0 for a blank."""
        if key not in self._lists:
            return row_weight
        return row_weight * (~nw.col(*self.on(key)).is_null()).cast(nw.Float64)

    def _list_value(self, key: Key) -> nw.Expr:
        value_type = self.source.value_type(key.stem)
        if is_list(value_type):
            _require_plain(key.stem, value_type.value_type)
        elif value_type != pa.string():
            key.check(self.source)  # This refuses the column, unless it is empty.
            return self.source.value(key.stem).cast(nw.String)
        return self.source.value(key.stem)


class FrameColumn:
    """The `meanfold.keys.columns.LazyColumn` that `Member.expression` receives.

    Bins and dates take several steps, which a single expression cannot hold. Their methods add
    those steps to ``frame``, with the result in the column ``into``, and return that column.
    """

    def __init__(self, source: LazyTable, name: str, frame: Lazy, *, into: str) -> None:
        self.frame = frame
        self.type = source.value_type(name)
        self._source = source
        self._name = name
        self._into = into
        self._numbers: nw.Expr | None = None
        """The numbers that `as_numbers` has read, which then stand for the user's column."""

    @property
    def value(self) -> nw.Expr:
        """The column in its widest type, with null for every sort of missing value."""
        if self._numbers is not None:
            return self._numbers
        _require_plain(self._name, self.type)
        return self._source.value(self._name)

    def as_numbers(self, decimal: DecimalMark | None, unit: str | None) -> Self:
        """Read the column as floats from here on. Text needs its ``unit``, which may be empty."""
        ops = LazyText(self._source.engine, self.frame)
        if kind_of(self.type) == Kind.NUMBER:
            numbers = self._source.number(self._name)
        elif self.type == pa.string() and unit is not None:
            numbers = amounts(ops, self.value, decimal or "point", unit)
        elif self._source.has_values(self._name):
            raise DataError(
                "Column {column!r} holds {held}, which this `Number` reads only in memory.",
                "Convert it to numbers, or give the `Number` the unit of the text.",
                column=self._name,
                held=describe(self.type),
            )
        else:
            numbers = nw.lit(None, nw.Float64)
        self.frame = ops.frame_with(numbers, f"{self._into}_number")
        self._numbers = nw.col(f"{self._into}_number")
        return self

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> nw.Expr:
        """Count the edges below each value. A ``special`` value gets the bin that is given."""
        number = self._source.number(self._name) if self._numbers is None else self._numbers
        self.frame = with_bin(self._source.engine, self.frame, self._into, number, edges)
        bins = nw.col(self._into)
        for value, special_bin in special.items():
            bins = nw.when(number == value).then(nw.lit(special_bin, nw.Int64)).otherwise(bins)
        return bins

    def group(self, values: pa.Array, groups: Integers) -> nw.Expr:
        """Give ``groups[i]`` to a row that holds ``values[i]``, and ``groups[-1]`` to any other."""
        value = self.value
        types = {values.type, self.type}
        if len(types) > 1 and (pa.float64() in types or pa.bool_() in types):
            # Not every engine compares floats or booleans with numbers of another type.
            value = value.cast(nw.Float64)
            values = values.cast(pa.float64(), safe=False)
        listed_groups, other_group = groups[:-1], int(groups[-1])
        number: nw.Expr = nw.when(~value.is_null()).then(nw.lit(other_group))
        for group in np.unique(listed_groups).tolist():
            is_in_group = value.is_in(values.filter(listed_groups == group).to_pylist())
            number = nw.when(is_in_group).then(nw.lit(group)).otherwise(number)
        return number.cast(nw.Int64)

    def of_seconds(
        self,
        formula: Callable[[Operand], Operand],
        *,
        zoned: bool | None = None,
        reader: DateReader = ISO_READER,
    ) -> nw.Expr:
        """Apply a formula to the whole seconds since 1970 of a date, typed or as text."""
        engine = self._source.engine
        frame = with_seconds(
            self._source, self.frame, self._name, self._into, zoned=zoned, reader=reader
        )
        self.frame = engine.with_native(frame, {self._into: engine.computed(self._into, formula)})
        return nw.col(self._into)


def _require_plain(name: str, value_type: pa.DataType) -> None:
    if kind_of(value_type) in (Kind.MIXED, Kind.LIST):
        raise DataError(
            "Column {column!r} holds values of type {type}, which cannot be levels on an engine.",
            "Cast it to text or numbers, or leave it out of `keys`.",
            column=name,
            type=value_type,
        )
