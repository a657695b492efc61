"""Removing a column's values from every key that reads it, as ``forget`` does.

The levels that hold a value go with their evidence. A value that the saved file would still hold
elsewhere, such as in the edges of bins or in the notes, is refused.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import read_vector
from meanfold.data.values import decoded
from meanfold.errors import ParameterError, listed
from meanfold.keys import Column, Key, Keys, Member, MergedLevels, column_name
from meanfold.levels import Dictionary, Levels
from meanfold.refresh.levels import without_levels
from meanfold.state.fitted import Fitted
from meanfold.storage.parameters import to_json


def forget(
    fitted: Fitted, column: Column, values: Any, keys: Keys, notes: Mapping[str, Any]
) -> Fitted:
    """The state without some values of a column.

    The parameter ``keys`` and the ``notes`` are saved too, so they must not hold any of the values.
    """
    plan = fitted.plan
    name = column_name(list(plan.columns), column)
    forgotten = _read_values(values)
    readers = {member for part in plan.parts for member in part.members if member.column == name}
    if not any(isinstance(reader, MergedLevels) or _keeps_values(reader) for reader in readers):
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
    _require_absent(unwanted, settings, holder="the edges or special values of its bins")
    _require_absent(unwanted, notes, holder="notes_")
    keys_of_column = [key for key in plan.keys if key.columns == (name,)]
    gone = {}
    for part in plan.parts:
        levels = fitted.tables[part.path].levels
        gone[part.path] = _levels_with(forgotten, name, part, levels, keys_of_column)
    return replace(without_levels(fitted, gone), plan=replace(plan, keys=new_keys))


def _read_values(values: Any) -> pa.Array:
    """Read one value, or any collection of values."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [values]
    elif not hasattr(values, "__array__"):
        values = list(values)
    return decoded(read_vector(values))


def _keeps_values(member: Member) -> bool:
    """Whether a member's levels are values. A bin or a weekday is not, and other rows need it."""
    return member.reads not in ("number", "datetime") and not isinstance(member, MergedLevels)


def _levels_with(
    values: pa.Array, column: str, part: Key, levels: Levels, keys_of_column: Sequence[Key]
) -> Mask:
    """Which levels of one of `Plan.parts` hold any of the values of a column."""
    holds_value = np.zeros(len(levels), bool)
    for index, (member, known) in enumerate(zip(part.members, levels.members, strict=True)):
        if member.column != column or not _keeps_values(member):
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
