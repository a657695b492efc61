"""Whether what a cross knows of one span of dates still holds in the spans after it.

Later dates get a level's value in the last span, for as long as the model is in use. A model trusts
that value as far as the rows of one span agree with each other. If most of that has passed by the
time of later rows, the model does better without the key.
"""

import math

import numpy as np

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import to_floats
from meanfold.keys import Key, Spans
from meanfold.search.days import N_STRETCHES
from meanfold.search.gain import sums_by
from meanfold.search.sample import Sample

_LEAST_SHARE_THAT_LASTS = 0.2
"""Residuals are measured from a level's mean over all time, which hides part of what lasts: a
random walk, all of which lasts, shows only 0.4 to 0.65. The bar is half of the lower figure. A
higher one would also drop keys that pay well in the first weeks after the training rows."""


def lasts(sample: Sample, cross: Key, spans: Spans, residual: Floats) -> bool:
    """Whether the effects of a cross with ``spans`` hold for a stretch of days after their span.

    ``residual`` is what a model without any such cross leaves of each row.
    """
    levels, _ = sample.levels([member for member in cross.members if member != spans])
    dictionary, codes = sample.coded(spans)
    span = to_floats(dictionary.values).take(codes)
    is_dated = ~np.isnan(span)
    residual = residual.compress(is_dated, axis=1)
    n_ahead = math.ceil(spans.count / N_STRETCHES)

    # A cell is a level in a span. The gap between levels keeps each from looking into the next.
    starts = levels[is_dated].astype(np.int64) * (spans.count + n_ahead)
    places = starts + span[is_dated].astype(np.int64)
    places, cells, sizes = np.unique(places, return_inverse=True, return_counts=True)
    sums = sums_by(residual, cells, len(places))
    own_pairs = sums**2 - sums_by(residual**2, cells, len(places))

    ends = np.searchsorted(places, places + n_ahead, side="right") - 1
    running_sums, running_sizes = sums.cumsum(axis=1), sizes.cumsum()
    later_pairs = sums * (running_sums[:, ends] - running_sums)

    own = _agreement(own_pairs, sizes, sizes - 1)
    later = _agreement(later_pairs, sizes, running_sizes[ends] - running_sizes)
    return later >= _LEAST_SHARE_THAT_LASTS * own


def _agreement(products: Floats, sizes: Integers, n_partners: Integers) -> float:
    """The mean product of a row's residual with that of a partner, over the rows that have one.

    ``products`` holds, for each cell, the sum over its rows and their ``n_partners`` each.
    """
    has_partner = n_partners > 0
    if not has_partner.any():
        return 0.0
    by_cell = products.sum(axis=0)[has_partner] / n_partners[has_partner]
    return float(by_cell.sum() / sizes[has_partner].sum())
