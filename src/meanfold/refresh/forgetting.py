"""Removing a column's values from every key that reads it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import read_vector
from meanfold.data.values import decoded
from meanfold.errors import ParameterError, listed
from meanfold.keys import Column, Keys, Member, MergedLevels, column_name
from meanfold.levels import Dictionary
from meanfold.refresh.pruning import without_levels
from meanfold.state.fitted import Fitted
from meanfold.storage.parameters import to_json


def forget(
    fitted: Fitted, column: Column, values: Any, keys: Keys, notes: Mapping[str, Any]
) -> Fitted:
    """The parameter ``keys`` and the ``notes`` are saved too, so they must not hold a value."""
    plan, name = fitted.plan, column_name(list(fitted.plan.columns), column)
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [values]
    given = decoded(read_vector(values if hasattr(values, "__array__") else list(values)))
    readers = {member for part in plan.parts for member in part.members if member.column == name}
    if all(_pools_values(own) and not isinstance(own, MergedLevels) for own in readers):
        raise ParameterError(
            "No key has the values of {column!r} as its levels, so there is nothing to forget.",
            "Name the column of a key, or take whole rows out with retract.",
            column=name,
        )
    wanted = set(given.drop_null().to_pylist())

    def unlisted(member: Member) -> Member:
        if member not in readers or not isinstance(member, MergedLevels):
            return member
        member.derive(given)  # refuses values of another type
        groups = (tuple(own for own in group if own not in wanted) for group in member.groups)
        return replace(member, groups=tuple(groups))

    remaining = tuple(key.with_members(unlisted) for key in plan.keys)
    settings = list(_lists_about(name, plan.columns, to_json([remaining, keys])))
    _require_absent(wanted, {"the edges or special values of its bins": settings, "notes_": notes})
    of_column = [key for key in plan.keys if key.columns == (name,)]
    gone = {}
    for part in plan.parts:
        levels = fitted.tables[part.path].levels
        gone[part.path] = np.zeros(len(levels), bool)
        for index, (member, known) in enumerate(zip(part.members, levels.members, strict=True)):
            if member not in readers or _pools_values(member):
                continue
            marked = _among(known, part.levels_for(member, given, known), name)
            if part.partitions:  # A whole text goes with any value that another key finds in it.
                for key in of_column:
                    marked |= key.holds_any(known.values, given)
            gone[part.path] |= marked[levels.codes[index]] if levels.codes else marked
    return replace(without_levels(fitted, gone), plan=replace(plan, keys=remaining))


def _pools_values(member: Member) -> bool:
    """A bin or a weekday is no one's own value, and other rows need it."""
    return member.reads in ("number", "datetime") or isinstance(member, MergedLevels)


def _among(known: Dictionary, values: pa.Array, name: str) -> Mask:
    marked = np.zeros(len(known) + 1, bool)
    marked[known.find(values, name)] = True
    return marked[:-1]


def _lists_about(name: str, columns: Sequence[str], saved: Any) -> Iterator[Any]:
    """In saved keys, the fields with which the members of a column list values of it."""
    if isinstance(saved, dict) and "column" in saved:
        if column_name(list(columns), saved["column"]) == name:
            yield from (field for field in saved.values() if isinstance(field, list | dict))
    elif isinstance(saved, dict | list):
        for part in saved.values() if isinstance(saved, dict) else saved:
            yield from _lists_about(name, columns, part)


def _require_absent(wanted: set[Any], holders: Mapping[str, Any]) -> None:
    for holder, content in holders.items():
        if held := wanted.intersection(_leaves(content)):
            raise ParameterError(
                "{values} cannot be forgotten, as {holder} would still hold it.",
                "Take it out there first; for a key, fit again without it.",
                values=listed(held),
                holder=holder,
            )


def _leaves(content: Any) -> Iterator[Any]:
    if isinstance(content, dict | list | tuple):
        for item in content.items() if isinstance(content, dict) else content:
            yield from _leaves(item)
    else:
        yield content
