"""Changing the levels of a state: uniting them with another fit's, and removing some.

In a union the first fit's levels keep their order, and are looked up in a table of the second's.
So adding a small chunk never builds a hash table of everything that came before.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.values import (
    MIXED,
    Kind,
    as_mixed,
    conform,
    decoded,
    is_text,
    kind_of,
    require_comparable,
)
from meanfold.data.vectors import read_vector
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys import Column, Key, Keys, Member, MergedLevels, Path, column_name
from meanfold.levels import Dictionary, Levels
from meanfold.plan.outputs import Plan
from meanfold.refresh import histories
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted
from meanfold.storage.parameters import to_json

_Entries = TypeVar("_Entries", Levels, Dictionary)


@dataclass(frozen=True)
class Union(Generic[_Entries]):
    """The levels, or the values of one column, that either of two fits has."""

    whole: _Entries
    first: Integers
    """Where each of the first fit's entries is in the whole."""
    second: Integers
    """Where each of the second fit's entries is in the whole."""


class LevelUniter:
    """Unites the levels of keys. Keys that shared a column's dictionary share the united one."""

    def __init__(self) -> None:
        self._unite_values = cache(_unite_values)

    def __call__(self, key: Key, first: Levels, second: Levels) -> Union[Levels]:
        unions = [
            self._unite_values(one, other, str(member.column))
            for member, one, other in zip(key.members, first.members, second.members, strict=True)
        ]
        dictionaries = [union.whole for union in unions]
        if not first.codes:  # The levels of a single member are its values.
            return Union(Levels(dictionaries), unions[0].first, unions[0].second)
        old = [union.first.take(codes) for union, codes in zip(unions, first.codes, strict=True)]
        new = [union.second.take(codes) for union, codes in zip(unions, second.codes, strict=True)]
        places, appended = _place_second(Levels(dictionaries, new).find(old), len(second))
        codes = [
            np.concatenate([one, other[appended]]) for one, other in zip(old, new, strict=True)
        ]
        return Union(Levels(dictionaries, codes), np.arange(len(first), dtype=np.int32), places)


def _place_second(in_second: Integers, n_second: int) -> tuple[Integers, Integers]:
    """The place in the union of each entry of the second fit, and the entries that are appended.

    ``in_second`` is where each entry of the first fit is in the second, or ``n_second`` if nowhere.
    """
    n_first = len(in_second)
    places = np.full(n_second + 1, -1, np.int32)
    places[in_second] = np.arange(n_first)
    appended = np.flatnonzero(places[:n_second] < 0)
    places[appended] = np.arange(n_first, n_first + len(appended))
    return places[:n_second], appended


def _unite_values(first: Dictionary, second: Dictionary, column: str) -> Union[Dictionary]:
    """Unite the values of one column. As in any dictionary, the missing value comes last."""
    old, new = _in_one_type(first.values.drop_null(), second.values.drop_null(), column)
    places, appended = _place_second(Dictionary(new).find(old, column), len(new))
    missing = pa.nulls(max(first.values.null_count, second.values.null_count), old.type)
    values = pa.concat_arrays([old, new.take(appended), missing])

    def with_missing(codes: Integers, side: Dictionary) -> Integers:
        if side.values.null_count:
            codes = np.concatenate([codes, [len(values) - 1]])
        return codes.astype(np.int32)

    return Union(
        Dictionary(values), with_missing(np.arange(len(old)), first), with_missing(places, second)
    )


def _in_one_type(old: pa.Array, new: pa.Array, column: str) -> tuple[pa.Array, pa.Array]:
    """Both arrays in a type that holds every value exactly, which is the older one's if it can."""
    if old.type == new.type:
        return old, new
    if not len(new):
        return old, pa.nulls(0, old.type)
    if not len(old):
        return pa.nulls(0, new.type), new
    require_comparable(column, old.type, new.type)
    if MIXED in (old.type, new.type):
        return as_mixed(old), as_mixed(new)
    if is_text(old.type):
        return old.cast(pa.large_string()), new.cast(pa.large_string())
    for candidate in (old.type, new.type):
        exact_old, exact_new = _exactly(old, candidate), _exactly(new, candidate)
        if exact_old is not None and exact_new is not None:
            return exact_old, exact_new
    if kind_of(old.type) == Kind.NUMBER:
        return as_mixed(old), as_mixed(new)
    raise DataError(
        "Column {column!r} held {old} before and holds {new} now, and neither type can hold all "
        "its values.",
        "Convert it to the type that it had.",
        column=column,
        old=str(old.type),
        new=str(new.type),
    )


def _exactly(values: pa.Array, arrow_type: pa.DataType) -> pa.Array | None:
    """The values in another type, or None if that would change any of them."""
    converted, is_inexact = conform(values, arrow_type)
    if is_inexact is not None and is_inexact.any():
        return None
    return converted


def without_levels(fitted: Fitted, gone: Mapping[Path, Mask]) -> Fitted:
    """The state without some levels, and without the values that only those levels used.

    ``gone`` marks levels of some of `Plan.parts`. Their children in a hierarchy go too.
    """

    @cache  # Keys that shared a dictionary, and keep the same values, still share it.
    def narrowed(dictionary: Dictionary, is_used: bytes) -> Dictionary:
        return Dictionary(dictionary.values.filter(np.frombuffer(is_used, bool)))

    tables = {}
    kept: dict[Path, Mask] = {}
    for part in fitted.plan.parts:
        table = fitted.tables[part.path]
        keep = ~gone.get(part.path, np.zeros(len(table.levels), bool))
        parent = fitted.plan.above(part)
        if parent is not None:
            keep &= kept[parent.path][fitted.tables[parent.path].levels.above(table.levels)]
        keep |= part.is_blank(table.levels)
        kept[part.path] = keep
        tables[part.path] = Table(
            _kept_levels(table.levels, keep, narrowed),
            table.evidence.take(np.flatnonzero(keep)),
            histories.of_levels(table.history, keep),
        )
    return replace(fitted, tables=tables)


def _kept_levels(
    levels: Levels, keep: Mask, narrowed: Callable[[Dictionary, bytes], Dictionary]
) -> Levels:
    """``narrowed`` gives a dictionary with only the values that a mask, as bytes, marks."""
    if not levels.codes:  # The levels of a single member are its values.
        return Levels([narrowed(levels.members[0], keep.tobytes())])
    members, codes = [], []
    for dictionary, old_codes in zip(levels.members, levels.codes, strict=True):
        kept_codes = old_codes[keep]
        is_used = np.zeros(len(dictionary), bool)
        is_used[kept_codes] = True
        members.append(narrowed(dictionary, is_used.tobytes()))
        codes.append((np.cumsum(is_used, dtype=np.int32) - 1)[kept_codes])
    return Levels(members, codes)


# Removing a column's values from every key that reads it, as ``forget`` does
#
# The levels that hold a value go with their evidence. A value that the saved file would still hold
# elsewhere, such as in the edges of bins or in the notes, is refused.


def forget(
    fitted: Fitted, column: Column, values: Any, keys: Keys, notes: Mapping[str, Any]
) -> Fitted:
    """The state without some values of a column.

    The parameter ``keys`` and the ``notes`` are saved too, so they must not hold any of the values.
    """
    plan = fitted.plan
    name = column_name(list(plan.columns), column)
    forgotten = _read_values(values)
    if not holds_values_of(plan, name):
        raise ParameterError(
            "No key has the values of {column!r} as its levels, so there is nothing to forget.",
            "Name the column of a key, or take whole rows out with `retract`.",
            column=name,
        )
    unwanted = set(forgotten.drop_null().to_pylist())

    def unlisted(member: Member) -> Member:
        """A member that merges levels keeps its groups, but no longer lists the values."""
        if member.column != name or not isinstance(member, MergedLevels):
            return member
        member.derive(forgotten)  # This refuses values of another type.
        groups = []
        for group in member.groups:
            groups.append(tuple(value for value in group if value not in unwanted))
        return replace(member, groups=tuple(groups))

    new_keys = tuple(key.with_members(unlisted) for key in plan.keys)
    settings = list(_lists_about(name, plan.columns, to_json([new_keys, keys])))
    _require_absent(unwanted, settings, holder="the edges, groups or special values of its bins")
    _require_absent(unwanted, notes, holder="notes_")
    keys_of_column = [key for key in plan.keys if key.columns == (name,)]
    gone = {}
    for part in plan.parts:
        levels = fitted.tables[part.path].levels
        gone[part.path] = _levels_with(forgotten, name, part, levels, keys_of_column)
    return replace(without_levels(fitted, gone), plan=replace(plan, keys=new_keys))


def holds_values_of(plan: Plan, name: str) -> bool:
    """Whether some key keeps values of a column, so that there is something to forget."""
    readers = {member for part in plan.parts for member in part.members if member.column == name}
    return any(isinstance(reader, MergedLevels) or reader.holds_values for reader in readers)


def _read_values(values: Any) -> pa.Array:
    """Read one value, or any collection of values."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [values]
    elif not hasattr(values, "__array__"):
        values = list(values)
    return decoded(read_vector(values))


def _levels_with(
    values: pa.Array, column: str, part: Key, levels: Levels, keys_of_column: Sequence[Key]
) -> Mask:
    """Which levels of one of `Plan.parts` hold any of the values of a column."""
    holds_value = np.zeros(len(levels), bool)
    for index, (member, known) in enumerate(zip(part.members, levels.members, strict=True)):
        if member.column != column or not member.holds_values:
            continue
        marked = _among(known, part.levels_for(member, values, known), column)
        if part.partitions:  # A whole text goes with any value that another key finds in it.
            for key in keys_of_column:
                marked |= key.holds_any(known.values, values)
        holds_value |= marked[levels.codes[index]] if levels.codes else marked
    return holds_value


def _among(known: Dictionary, values: pa.Array, column: str) -> Mask:
    """Which entries of a dictionary are among the values."""
    marked = np.zeros(len(known) + 1, bool)  # The last place takes the values that are not found.
    marked[known.find(values, column)] = True
    return marked[:-1]


def _lists_about(name: str, columns: Sequence[str], saved: Any) -> Iterator[Any]:
    """Search keys, in the form of JSON, for the lists that the members of one column hold."""
    if isinstance(saved, dict) and "column" in saved:
        if column_name(list(columns), saved["column"]) == name:
            yield from (field for field in saved.values() if isinstance(field, list | dict))
    elif isinstance(saved, dict | list):
        for part in saved.values() if isinstance(saved, dict) else saved:
            yield from _lists_about(name, columns, part)


def _require_absent(unwanted: set[Any], content: object, *, holder: str) -> None:
    held = unwanted.intersection(_leaves(content))
    if held:
        raise ParameterError(
            "{values} cannot be forgotten, as {holder} would still hold it.",
            "Take it out there first; for a key, fit again without it.",
            values=listed(held),
            holder=holder,
        )


def _leaves(content: object) -> Iterator[object]:
    """Every plain value in nested lists and dicts, the keys of the dicts included."""
    if isinstance(content, dict | list | tuple):
        for item in content.items() if isinstance(content, dict) else content:
            yield from _leaves(item)
    else:
        yield content
