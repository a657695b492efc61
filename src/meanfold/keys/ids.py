"""Telling ids from amounts among whole numbers, as far as a name and a few rows can."""

import re

import numpy as np
import pyarrow as pa

from meanfold.data.values import to_floats

_ID_WORDS = {"id", "zip", "zipcode", "postcode", "postal", "code", "sku", "fips", "mcc"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_AMOUNT_WORDS = {"n", "num", "count", "per", "total", "lines"}
_DATES = ((1900_01, 2100_12), (1900_01_01, 2100_12_31), (10**9, 22 * 10**8))
"""Months, days and seconds since 1970, written as numbers."""


def looks_like_ids(name: str, sample: pa.Array) -> bool:
    """Whether numbers seem to name things. Ids that never repeat are of no use as a key."""
    numbers = to_floats(sample.drop_null())
    distinct = np.unique(numbers)
    if not 2 < len(distinct) < len(numbers) or (distinct != np.floor(distinct)).any():
        return False
    words = [word.lower() for word in _WORDS.findall(name)]
    if _AMOUNT_WORDS.intersection(words):
        return False
    if _ID_WORDS.intersection(words[-1:]) or words[:1] == ["id"]:
        return True
    # Long numbers seldom repeat by chance, unless they are round amounts or dates.
    low, high = distinct[0], distinct[-1]
    return bool(
        low >= 1000
        and 10_000 <= high < np.inf
        and len(distinct) <= len(numbers) / 2
        and np.isin(distinct % 10, (0, 5, 9)).mean() < 0.7
        and not any(first <= low and high <= last for first, last in _DATES)
    )
