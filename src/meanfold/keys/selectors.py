"""Callables in ``keys``, such as scikit-learn's ``make_column_selector``."""

from collections.abc import Collection, Iterable
from itertools import compress
from typing import Any

import numpy as np

from meanfold.data.dates import holds_dates
from meanfold.errors import ParameterError, listed, warn
from meanfold.keys.choose import KEYS_BY_DEFAULT, Keys, as_spec, choose_keys, column_name
from meanfold.keys.key import Columns, KeySpec


def selected_keys(
    keys: Keys, columns: Columns, labels: Collection[str], reserved: Collection[str]
) -> list[Any] | None:
    """``keys`` with each selector replaced by what it selects. None if there is no selector.

    A selector skips ``labels``, ``reserved`` columns, and what is a key already.
    """
    entries: list[Any] = keys if isinstance(keys, list) else [keys]
    if not any(map(callable, entries)):
        return None
    named = choose_keys([entry for entry in entries if not callable(entry)], columns, labels, ())
    taken = {*labels, *reserved, *(key.name for key in named)}
    found, any_empty = [], False
    for entry in entries:
        if not callable(entry):
            found.append(entry)
            continue
        selection = _as_list(entry(columns.native), columns.names)
        any_empty |= not selection
        for chosen in selection:
            if isinstance(as_spec(chosen, columns.names), KeySpec):
                found.append(chosen)
            elif (name := column_name(columns.names, chosen)) not in taken:
                found.append(name)
                taken.add(name)
    if any_empty:
        _warn_of_categories(columns, [name for name in columns.names if name not in taken])
    return found


def _warn_of_categories(columns: Columns, left: list[str]) -> None:
    texts = [name for name in left if columns.kind(name) in KEYS_BY_DEFAULT]
    if missed := [name for name in texts if not holds_dates(columns.example(name))]:
        warn(
            f"A selector in keys selected no column, and these are no keys: {listed(missed)}. "
            "pandas has several types for text: try dtype_include=['object', 'string', 'category']."
        )


def _as_list(selection: Any, names: list[str]) -> list[Any]:
    if isinstance(selection, str) or not isinstance(selection, Iterable):
        return [selection]
    chosen = list(selection)
    if not chosen or not all(isinstance(one, bool | np.bool_) for one in chosen):
        return chosen
    if len(chosen) != len(names):
        raise ParameterError(
            f"The selector in `keys` gave {len(chosen)} booleans for {len(names)} columns.",
            "Return one for each column of X, or the columns' names.",
            parameter="keys",
        )
    return list(compress(names, chosen))
