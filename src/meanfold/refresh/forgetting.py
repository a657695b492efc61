"""Removing a column's values from every key that reads it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import read_vector
from meanfold.data.texts import Texts
from meanfold.data.values import decoded
from meanfold.errors import ParameterError, listed
from meanfold.keys import ItemsKey, Key, Member, Vocabulary, column_name
from meanfold.keys.key import Column
from meanfold.levels import Dictionary
from meanfold.refresh.pruning import without_levels
from meanfold.state.fitted import Fitted
from meanfold.storage.parameters import to_json


def forget(fitted: Fitted, column: Column, values: Any, notes: Mapping[str, Any]) -> Fitted:
    """``notes`` are saved beside the state, so they must not hold a value either."""
    plan, name = fitted.plan, column_name(list(fitted.plan.columns), column)
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        values = [values]
    given = decoded(read_vector(values if hasattr(values, "__array__") else list(values)))
    readers = {member for part in plan.parts for member in part.members if member.column == name}
    if all(map(_pools_values, readers)):
        raise ParameterError(
            "No key has the values of {column!r} as its levels, so there is nothing to forget.",
            "Name the column of a key, or take whole rows out with retract.",
            column=name,
        )
    settings = {f"the key {member.label!r}": _settings(member) for member in readers}
    _require_absent(given, settings | {"notes_": notes})
    lists = [key for key in plan.keys if isinstance(key, ItemsKey) and key.stem == name]
    gone = {}
    for part in plan.parts:
        levels = fitted.tables[part.path].levels
        gone[part.path] = np.zeros(len(levels), bool)
        for index, (member, known) in enumerate(zip(part.members, levels.members, strict=True)):
            if member not in readers or _pools_values(member):
                continue
            marked = _among(known, _levels_of(given, part, member), name)
            for key in lists if part.has_one_level_a_row and len(known) else ():
                items = key.spec.explode(known.values)  # a whole text goes with any of its items
                marked[items.rows[_among(items.dictionary, given, name)[items.codes]]] = True
            gone[part.path] |= marked[levels.codes[index]] if levels.codes else marked
    return without_levels(fitted, gone)


def _pools_values(member: Member) -> bool:
    """A bin or a weekday is no one's own value, and other rows need it."""
    return member.reads in ("number", "datetime")


def _levels_of(values: pa.Array, part: Key, member: Member) -> pa.Array:
    """A text goes with all its words and pieces of words."""
    if isinstance(part, Vocabulary):
        return Texts.of(part.as_text(values)).tokens
    return member.derive(values)


def _among(known: Dictionary, values: pa.Array, name: str) -> Mask:
    marked = np.zeros(len(known) + 1, bool)
    marked[known.find(values, name)] = True
    return marked[:-1]


def _settings(member: Member) -> list[Any]:
    """What a member was told or has learned, such as its edges."""
    fields = to_json(member).items()
    return [value for field, value in fields if field not in ("type", "column") and value]


def _require_absent(values: pa.Array, holders: Mapping[str, Any]) -> None:
    wanted = set(values.drop_null().to_pylist())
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
