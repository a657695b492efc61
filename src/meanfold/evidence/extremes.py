"""The least or the greatest value of each of many sets, which needs no sort.

``better`` is ``np.fmin`` or ``np.fmax``. Values have a first axis over the target's columns. NaN
stands for a value that does not count, and for the extreme of a set without any.
"""

import numpy as np

from meanfold.data.arithmetic import Floats, Integers

_WITHOUT_NAN: dict[np.ufunc, np.ufunc] = {np.fmin: np.minimum, np.fmax: np.maximum}
"""These do the same to values that are not NaN, and their method ``at`` is twice as fast."""


def extremes_of(better: np.ufunc, values: Floats, sets: Integers, size: int) -> Floats:
    """Return the extreme of each of ``size`` sets, where value ``i`` is in the set ``sets[i]``."""
    extremes = np.full((len(values), size), np.nan)
    sets = sets.astype(np.intp, copy=False)  # Otherwise each use would convert them.
    for of_sets, column in zip(extremes, values, strict=True):
        if better in _WITHOUT_NAN and not np.isnan(column).any():
            of_sets[sets] = column  # Each set starts from one of its values.
            _WITHOUT_NAN[better].at(of_sets, sets, column)
        else:
            better.at(of_sets, sets, column)
    return extremes


def extremes_of_others(better: np.ufunc, values: Floats, sets: Integers, size: int) -> Floats:
    """Return, for each value, the extreme of the other values of its set.

    That is the set's own extreme, except for one value that holds it, which gets the runner-up.
    """
    others = extremes_of(better, values, sets, size).take(sets, axis=1)
    for of_others, column in zip(others, values, strict=True):
        best = np.flatnonzero(column == of_others)
        holder_of_set = np.full(size, -1)
        holder_of_set[sets[best]] = best
        holders = holder_of_set[holder_of_set >= 0]
        rest = column.copy()
        rest[holders] = np.nan
        of_others[holders] = extremes_of(better, rest[None], sets, size)[0, sets[holders]]
    return others


def as_summary(extremes: Floats) -> Floats:
    """Return the extremes as `Evidence.summaries` holds them, where an empty set has 0."""
    return np.where(np.isnan(extremes), 0.0, extremes)
