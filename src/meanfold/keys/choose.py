"""From the ``keys`` parameter and a table's columns to resolved keys.

`selected_keys` first replaces any callable, such as scikit-learn's ``make_column_selector``, by
the columns that it selects. `choose_keys` then resolves each entry, or picks the default keys.
"""

import numbers
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from meanfold.data.dates import holds_dates
from meanfold.data.values import Kind
from meanfold.errors import DataError, ParameterError, advise, choices, listed
from meanfold.keys.bins import Bins, MergedLevels
from meanfold.keys.columns import Column, Columns
from meanfold.keys.combined import Cross, Joint, JointKey
from meanfold.keys.items import Items, ItemsKey
from meanfold.keys.key import BaseKey, Key, keys_of
from meanfold.keys.member import KeySpec, Member, Plain
from meanfold.keys.optimal import OptimalBins
from meanfold.keys.tokens import Tokens, TokensKey

KEYS_BY_DEFAULT = (Kind.TEXT, Kind.CATEGORICAL, Kind.LIST, Kind.MIXED)
"""The kinds of columns that are keys when ``keys`` is not given."""

KeyEntry: TypeAlias = Column | KeySpec | tuple[Column | Member, ...]
"""One entry of ``keys``. A tuple is a cross."""

Selector: TypeAlias = Callable[[Any], Any]
"""A function from the user's table to columns, specs, or a boolean for each column."""

Keys: TypeAlias = KeyEntry | Selector | Iterable[KeyEntry | Selector] | None
"""The ``keys`` parameter."""


def column_name(names: list[str], column: object, role: str = "key") -> str:
    """The name of a column given by label, or by position where no label is that number.

    ``role`` says in the refusal what the column was wanted for.
    """
    if str(column) in names:
        return str(column)
    if isinstance(column, numbers.Integral) and not isinstance(column, bool):
        position = int(column)
        if 0 <= position < len(names):
            return names[position]
    raise ParameterError(
        "The {role} column {column!r} is not in X.",
        "{choices}",
        role=role,
        column=column,
        choices=choices(column, names),
    )


def choose_keys(
    keys: Keys, columns: Columns, labels: Collection[str], reserved: Collection[str]
) -> tuple[BaseKey, ...]:
    """Resolve the ``keys`` parameter, which holds no selector, against the training table.

    The columns in ``labels`` can never be keys. Those in ``reserved``, such as the column of the
    folds, are keys only if ``keys`` names them.
    """
    free = [name for name in columns.names if name not in labels and name not in reserved]
    entries = _default_keys(columns, free) if keys is None else _entries(keys, free)
    resolved: list[BaseKey] = []
    for entry in entries:
        resolved += _resolve_entry(entry, columns)
    if not resolved and (keys is None or isinstance(keys, str)):
        raise DataError(
            "There is nothing to encode.",
            "Give X a key column, or name one in keys.",
            parameter="keys",
        )
    for key in resolved:
        _require_no_labels(key, labels)
        key.check(columns)
    resolved = _with_items_named_apart(resolved)
    _require_distinct_names(resolved)
    return tuple(resolved)


def as_spec(entry: object, names: Collection[str]) -> object:
    """Return a tuple as a `Cross`, unless it is a column's label, as under a pandas MultiIndex."""
    if isinstance(entry, tuple) and str(entry) not in names:
        return Cross(*entry)
    return entry


def as_written(key: BaseKey) -> Any:
    """The entry of ``keys`` that resolves to a key, which must not be in a hierarchy."""
    if isinstance(key, ItemsKey):
        return key.spec
    if isinstance(key, TokensKey):
        return Tokens(key.columns[0], name=key.alias)
    if isinstance(key, JointKey):
        return Joint(*map(as_written, key.parts), name=key.alias)
    members = [member.written() for member in key.members]
    return Cross(*members, name=key.alias) if len(members) > 1 else members[0]


def _entries(keys: object, free: list[str]) -> list[Any]:
    """The ``keys`` parameter as a list."""
    if isinstance(keys, tuple):
        if str(keys) in free:
            return [keys]
        raise ParameterError(
            "keys={keys!r} is ambiguous.",
            "Write {separate!r} for separate keys, or {crossed!r} for their cross.",
            parameter="keys",
            keys=keys,
            separate=list(keys),
            crossed=[keys],
        )
    if isinstance(keys, str):
        return list(free) if keys == "all" else [keys]
    return list(keys) if isinstance(keys, Iterable) else [keys]


def _default_keys(columns: Columns, free: list[str]) -> list[str]:
    """The columns that hold categories or, if there is none, all columns."""
    kinds = {name: columns.kind(name) for name in free}
    if any(kind in KEYS_BY_DEFAULT for kind in kinds.values()):
        return [name for name in free if _holds_categories(columns, name, kinds[name])]
    if fractional := [name for name in free if columns.has_fractions(name)]:
        raise DataError(
            "X has no text or categorical column to encode, so every column would be a key, but "
            "{columns} has fractional values.",
            "Name the columns to encode in keys=[...], and use Bins({column!r}) for a measurement.",
            parameter="keys",
            column=fractional[0],
            columns=listed(fractional),
        )
    return free


def _holds_categories(columns: Columns, name: str, kind: Kind) -> bool:
    if kind in (Kind.NUMBER, Kind.MISSING):
        return columns.holds_object_codes(name)
    return kind in KEYS_BY_DEFAULT


def _resolve_entry(entry: object, columns: Columns) -> Iterable[BaseKey]:
    name_of = partial(column_name, columns.names)
    spec = as_spec(entry, columns.names)
    if isinstance(spec, list):
        raise ParameterError(
            "keys holds the list {entry!r}.",
            "For a cross write {cross!r}.",
            parameter="keys",
            entry=spec,
            cross=tuple(spec),
        )
    if isinstance(spec, KeySpec):
        return keys_of(spec, name_of)
    return [key_of_column(name_of(spec), columns)]


def key_of_column(name: str, columns: Columns) -> Key:
    """Return the key that a column's bare name stands for: its values or, of lists, their items."""
    if columns.kind(name) == Kind.LIST:
        return Items(name).resolve(str)[0]
    return Key((Plain(name),), replaces=name)


def _require_no_labels(key: BaseKey, labels: Collection[str]) -> None:
    for name in key.columns:
        if name in labels:
            raise ParameterError(
                "Column {column!r} is the target or the weight, so it cannot be in the key "
                "{key!r}.",
                "Take it out of keys.",
                parameter="keys",
                column=name,
                key=key.name,
            )


def _with_items_named_apart(keys: list[BaseKey]) -> list[BaseKey]:
    """Rename the `Items` of a text that is also a key as a whole. Their outputs do not clash."""
    other_names = {key.name for key in keys if not isinstance(key, ItemsKey)}
    named_apart = []
    for key in keys:
        is_namesake = isinstance(key, ItemsKey) and key.name in other_names
        named_apart.append(replace(key, alias=f"{key.name}_items") if is_namesake else key)
    return named_apart


def _require_distinct_names(keys: list[BaseKey]) -> None:
    counts = Counter(key.name for key in keys)
    repeated = [name for name, count in counts.items() if count > 1]
    if not repeated:
        return
    refusal = partial(
        ParameterError,
        "The names of keys clash: several are called {names}.",
        parameter="keys",
        names=listed(repeated),
    )
    first, *_, last = (key for key in keys if key.name == repeated[0])
    for member in last.members:
        if isinstance(member, Bins | MergedLevels | OptimalBins) and member not in first.members:
            raise refusal(
                "To bin a column in two ways, give one a name of its own: {example!r}.",
                example=replace(member, name=f"{member.column}_2"),
            )
    raise refusal(
        "List each key once (a Hierarchy already encodes each of its columns), or rename a column. "
        "Two keys of your own class need different labels."
    )


def selected_keys(
    keys: Keys, columns: Columns, labels: Collection[str], reserved: Collection[str]
) -> list[Any] | None:
    """``keys`` with each selector replaced by what it selects, or None if it has no selector.

    A selector skips the ``labels``, the ``reserved`` columns, and whatever is a key already.
    """
    entries: list[Any] = keys if isinstance(keys, list) else [keys]
    if not any(map(callable, entries)):
        return None
    named = choose_keys([entry for entry in entries if not callable(entry)], columns, labels, ())
    taken = {*labels, *reserved, *(key.name for key in named)}
    selected = []
    selected_nothing = False
    for entry in entries:
        if not callable(entry):
            selected.append(entry)
            continue
        selection = _selection(entry, columns)
        if not selection:
            selected_nothing = True
        for choice in selection:
            if isinstance(as_spec(choice, columns.names), KeySpec):
                selected.append(choice)
                continue
            name = column_name(columns.names, choice)
            if name not in taken:
                selected.append(name)
                taken.add(name)
    if selected_nothing:
        _warn_of_missed_categories(columns, [name for name in columns.names if name not in taken])
    return selected


def _selection(selector: Selector, columns: Columns) -> list[Any]:
    """Call a selector, and return what it selects as a list of columns or specs."""
    result = selector(columns.native)
    if isinstance(result, str) or not isinstance(result, Iterable):
        return [result]
    selection = list(result)
    if not selection or not all(isinstance(choice, bool | np.bool_) for choice in selection):
        return selection
    if len(selection) != len(columns.names):
        raise ParameterError(
            "The selector in `keys` gave {booleans} booleans for {columns} columns.",
            "Return one for each column of X, or the columns' names.",
            parameter="keys",
            booleans=len(selection),
            columns=len(columns.names),
        )
    return list(compress(columns.names, selection))


def _warn_of_missed_categories(columns: Columns, not_selected: list[str]) -> None:
    categories = [name for name in not_selected if columns.kind(name) in KEYS_BY_DEFAULT]
    if missed := [name for name in categories if not holds_dates(columns.example(name))]:
        advise(
            "A selector in keys selected no column, and these are no keys: {columns}.",
            "pandas has several types for text: try "
            "dtype_include=['object', 'string', 'category'].",
            parameter="keys",
            columns=listed(missed),
        )
