"""A rough score of a key, several times cheaper than its gain, to decide which get measured."""

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.levels import number_combinations
from meanfold.smoothing.blend import blend

_ALPHA = 4.0
"""One smoothing for all keys. It only has to rank them."""


def screen(residual: Floats, codes: Integers, n_levels: int, blocks: Integers | None) -> float:
    """How well a row's residual is foretold by the rest of its level, outside its own block."""
    codes = codes.astype(np.intp, copy=False)
    sizes = np.bincount(codes, minlength=n_levels)
    sums = _sums(residual, codes, n_levels)
    own_size: Integers | int = 1
    if blocks is not None:
        cells, (codes, _) = number_combinations([codes, blocks], [n_levels, int(blocks.max()) + 1])
        own_size, residual = np.bincount(cells), _sums(residual, cells, len(codes))
    others = sums.take(codes, axis=1) - residual
    foretold = blend(others, sizes.take(codes) - own_size, 0.0, _ALPHA, ARRAYS)
    spread = np.vdot(foretold, foretold if blocks is None else foretold * own_size)
    return float(np.vdot(foretold, residual) / np.sqrt(spread)) if spread > 0 else 0.0


def _sums(values: Floats, sets: Integers, size: int) -> Floats:
    return np.array([np.bincount(sets, by_row, size) for by_row in values])
