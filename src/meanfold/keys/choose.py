"""From the ``keys`` parameter and a table's columns to resolved keys."""

import numbers
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from meanfold.errors import choices, listed, warn
from meanfold.keys.bins import Bins
from meanfold.keys.cross import Cross
from meanfold.keys.ids import looks_like_ids
from meanfold.keys.items import Items
from meanfold.keys.key import SAMPLE, Key, KeySpec

KEYS_BY_DEFAULT = ("text", "categorical", "list", "mixed")


class Columns(Protocol):
    """What choosing keys needs to know of a table, in memory or on an engine."""

    names: list[str]

    def family(self, name: str) -> str:
        """``"categorical"``, or a family of `meanfold.data.values.kind_of`."""

    def has_fractions(self, name: str) -> bool: ...

    def holds_objects(self, name: str) -> bool:
        """Whether it is a pandas column of Python objects, which models refuse."""

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]: ...

    def example(self, name: str) -> pa.Array: ...


def column_name(names: list[str], column: Any, role: str = "key") -> str:
    """The name of a column given by label, or by position where no label is that number."""
    if str(column) in names:
        return str(column)
    is_number = isinstance(column, numbers.Integral) and not isinstance(column, bool)
    if is_number and 0 <= int(column) < len(names):
        return names[int(column)]
    raise ValueError(f"The {role} column {column!r} is not in X. {choices(column, names)}")


def choose_keys(
    keys: Any, columns: Columns, labels: Collection[str], reserved: Collection[str]
) -> tuple[Key, ...]:
    """Resolve ``keys``. ``labels`` can never be keys, and ``reserved`` columns only by name."""
    free = [name for name in columns.names if name not in labels and name not in reserved]
    name_of = partial(column_name, columns.names)
    resolved: list[Key] = []
    for entry in _default_keys(columns, free) if keys is None else _entries(keys, free):
        spec = as_spec(entry, columns.names)
        if isinstance(spec, list):
            raise ValueError(f"keys holds the list {spec!r}. For a cross write {tuple(spec)!r}.")
        if isinstance(spec, KeySpec):
            resolved += spec.resolve(name_of)
        elif columns.family(name := name_of(spec)) == "list":
            resolved += Items(name).resolve(name_of)
        else:
            resolved.append(Key((name,), replaces=name))
    if not resolved and (keys is None or isinstance(keys, str)):
        raise ValueError("There is nothing to encode: give X a key column, or name one in keys.")
    for key in resolved:
        _check_columns(key, columns, labels)
    return _with_distinct_names(resolved)


def as_spec(entry: Any, names: Collection[str]) -> Any:
    """A tuple is a cross, unless it is a column's label, as under a pandas MultiIndex."""
    return Cross(*entry) if isinstance(entry, tuple) and str(entry) not in names else entry


def _entries(keys: Any, free: list[str]) -> list[Any]:
    if isinstance(keys, tuple) and str(keys) in free:
        return [keys]
    if isinstance(keys, tuple):
        raise ValueError(
            f"keys={keys!r} is ambiguous. Write {list(keys)!r} for separate keys, or "
            f"{[keys]!r} for their cross."
        )
    if isinstance(keys, str):
        return list(free) if keys == "all" else [keys]
    return list(keys) if isinstance(keys, Iterable) else [keys]


def _default_keys(columns: Columns, free: list[str]) -> list[str]:
    families = {name: columns.family(name) for name in free}
    if any(family in KEYS_BY_DEFAULT for family in families.values()):
        chosen = {name: None for name in free if _is_category(columns, name, families[name])}
        numeric = [name for name in free if families[name] == "number" and name not in chosen]
        _warn_of_ids(columns, numeric, list(chosen))
        return list(chosen)
    if fractional := [name for name in free if columns.has_fractions(name)]:
        raise ValueError(
            "X has no text or categorical column to encode, so every column would be a key, but "
            f"{listed(fractional)} has fractional values. Name the columns to encode in "
            f"keys=[...], and use Bins({fractional[0]!r}) for a measurement."
        )
    return free


def _is_category(columns: Columns, name: str, family: str) -> bool:
    if family in ("number", "missing"):
        return columns.holds_objects(name) and not columns.has_fractions(name)
    return family in KEYS_BY_DEFAULT


def _warn_of_ids(columns: Columns, numeric: list[str], chosen: list[str]) -> None:
    samples = zip(numeric, columns.first_rows(numeric, SAMPLE) if numeric else (), strict=True)
    if ids := [name for name, sample in samples if looks_like_ids(name, sample)]:
        warn(
            f"The numbers in {listed(ids)} look like ids, but pass through as they are: numbers "
            f"are keys only if you name them. To encode them, give keys=[{listed(ids + chosen)}]; "
            "to keep them as numbers, name only the other keys."
        )


def _check_columns(key: Key, columns: Columns, labels: Collection[str]) -> None:
    for name in key.columns:
        if name in labels:
            raise ValueError(
                f"Column {name!r} is the target or the weight, so it cannot be in the key "
                f"{key.name!r}. Take it out of keys."
            )
        if key.items is None and columns.family(name) == "list":
            raise ValueError(
                f"Column {name!r} holds lists, which cannot be in the key {key.name!r}. "
                f"Encode it by itself with Items({name!r})."
            )
        if key.items and columns.family(name) != "list":
            key.items.require_lists(columns.example(name))


def _with_distinct_names(keys: list[Key]) -> tuple[Key, ...]:
    # A text column may be a key both whole and by its items: their outputs do not clash.
    whole = {key.name for key in keys if key.items is None}
    keys = [replace(k, alias=f"{k.name}_items") if k.items and k.name in whole else k for k in keys]
    if repeated := [name for name, n in Counter(key.name for key in keys).items() if n > 1]:
        remedy = _remedy([key for key in keys if key.name == repeated[0]])
        raise ValueError(
            f"The names of keys clash: several are called {listed(repeated)}. {remedy}"
        )
    return tuple(keys)


def _remedy(namesakes: list[Key]) -> str:
    for member in namesakes[-1].members:
        if isinstance(member, Bins) and member not in namesakes[0].members:
            named = replace(member, name=f"{member.column}_2")
            return f"To bin a column in two ways, give one a name of its own: {named!r}."
    return (
        "List each key once (a Hierarchy already encodes each of its columns), or rename a column."
    )
