"""From the ``keys`` parameter and a table's columns to resolved keys."""

import numbers
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from meanfold.data.values import Kind
from meanfold.errors import MeanfoldError, choices, listed
from meanfold.keys.bins import Bins
from meanfold.keys.cross import Cross
from meanfold.keys.items import Items, ItemsKey
from meanfold.keys.joint import Joint, JointKey
from meanfold.keys.key import Column, Columns, Key, KeySpec
from meanfold.keys.member import Member, Plain
from meanfold.keys.optimal import OptimalBins
from meanfold.keys.tokens import Tokens, TokensKey

KEYS_BY_DEFAULT = (Kind.TEXT, Kind.CATEGORICAL, Kind.LIST, Kind.MIXED)

KeyEntry: TypeAlias = Column | KeySpec | tuple[Column | Member, ...]
Selector: TypeAlias = Callable[[Any], Any]
Keys: TypeAlias = KeyEntry | Selector | Iterable[KeyEntry | Selector] | None
"""The ``keys`` parameter."""


def column_name(names: list[str], column: Any, role: str = "key") -> str:
    """The name of a column given by label, or by position where no label is that number."""
    if str(column) in names:
        return str(column)
    is_number = isinstance(column, numbers.Integral) and not isinstance(column, bool)
    if is_number and 0 <= int(column) < len(names):
        return names[int(column)]
    raise MeanfoldError(f"The {role} column {column!r} is not in X. {choices(column, names)}")


def choose_keys(
    keys: Keys, columns: Columns, labels: Collection[str], reserved: Collection[str]
) -> tuple[Key, ...]:
    """Resolve ``keys``. ``labels`` can never be keys, and ``reserved`` columns only by name."""
    free = [name for name in columns.names if name not in labels and name not in reserved]
    name_of = partial(column_name, columns.names)
    resolved: list[Key] = []
    for entry in _default_keys(columns, free) if keys is None else _entries(keys, free):
        spec = as_spec(entry, columns.names)
        if isinstance(spec, list):
            raise MeanfoldError(f"keys holds the list {spec!r}. For a cross write {tuple(spec)!r}.")
        if isinstance(spec, KeySpec):
            resolved += spec.resolve(name_of)
        elif columns.kind(name := name_of(spec)) == Kind.LIST:
            resolved += Items(name).resolve(name_of)
        else:
            resolved.append(Key((Plain(name),), replaces=name))
    if not resolved and (keys is None or isinstance(keys, str)):
        raise MeanfoldError("There is nothing to encode: give X a key column, or name one in keys.")
    for key in resolved:
        _check_columns(key, columns, labels)
    return _with_distinct_names(resolved)


def as_spec(entry: Any, names: Collection[str]) -> Any:
    """A tuple is a cross, unless it is a column's label, as under a pandas MultiIndex."""
    return Cross(*entry) if isinstance(entry, tuple) and str(entry) not in names else entry


def as_written(key: Key) -> Any:
    """Any key but those of a hierarchy, as a user would list it."""
    if isinstance(key, ItemsKey):
        return key.spec
    if isinstance(key, TokensKey):
        return Tokens(key.columns[0], name=key.alias)
    if isinstance(key, JointKey):
        return Joint(*map(as_written, key.parts), name=key.alias)
    members = [member.written() for member in key.members]
    return Cross(*members, name=key.alias) if len(members) > 1 else members[0]


def _entries(keys: Any, free: list[str]) -> list[Any]:
    if isinstance(keys, tuple) and str(keys) in free:
        return [keys]
    if isinstance(keys, tuple):
        raise MeanfoldError(
            f"keys={keys!r} is ambiguous. Write {list(keys)!r} for separate keys, or "
            f"{[keys]!r} for their cross."
        )
    if isinstance(keys, str):
        return list(free) if keys == "all" else [keys]
    return list(keys) if isinstance(keys, Iterable) else [keys]


def _default_keys(columns: Columns, free: list[str]) -> list[str]:
    families = {name: columns.kind(name) for name in free}
    if any(family in KEYS_BY_DEFAULT for family in families.values()):
        return [name for name in free if _is_category(columns, name, families[name])]
    if fractional := [name for name in free if columns.has_fractions(name)]:
        raise MeanfoldError(
            "X has no text or categorical column to encode, so every column would be a key, but "
            f"{listed(fractional)} has fractional values. Name the columns to encode in "
            f"keys=[...], and use Bins({fractional[0]!r}) for a measurement."
        )
    return free


def _is_category(columns: Columns, name: str, family: str) -> bool:
    if family in (Kind.NUMBER, Kind.MISSING):
        return columns.holds_object_codes(name)
    return family in KEYS_BY_DEFAULT


def _check_columns(key: Key, columns: Columns, labels: Collection[str]) -> None:
    for name in key.columns:
        if name in labels:
            raise MeanfoldError(
                f"Column {name!r} is the target or the weight, so it cannot be in the key "
                f"{key.name!r}. Take it out of keys."
            )
    key.check(columns)


def _with_distinct_names(keys: list[Key]) -> tuple[Key, ...]:
    # A text column may be a key both whole and by its items: their outputs do not clash.
    whole = {key.name for key in keys if not isinstance(key, ItemsKey)}
    keys = [
        replace(key, alias=f"{key.name}_items")
        if isinstance(key, ItemsKey) and key.name in whole
        else key
        for key in keys
    ]
    if repeated := [name for name, n in Counter(key.name for key in keys).items() if n > 1]:
        remedy = _remedy([key for key in keys if key.name == repeated[0]])
        raise MeanfoldError(
            f"The names of keys clash: several are called {listed(repeated)}. {remedy}"
        )
    return tuple(keys)


def _remedy(namesakes: list[Key]) -> str:
    for member in namesakes[-1].members:
        if isinstance(member, Bins | OptimalBins) and member not in namesakes[0].members:
            named = replace(member, name=f"{member.column}_2")
            return f"To bin a column in two ways, give one a name of its own: {named!r}."
    return (
        "List each key once (a Hierarchy already encodes each of its columns), or rename a column."
    )
