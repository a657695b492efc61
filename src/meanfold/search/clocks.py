"""Keeping clocks from a model, where labels vary with time.

Trees use whatever dates a row to learn which days were bad, and that is of no use on later ones.
"""

import numpy as np

from meanfold.data.arithmetic import ARRAYS
from meanfold.keys import Key
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Scheme
from meanfold.search.sample import Sample

_FEWEST_ROWS = 800
"""With fewer, no level is large enough for its mean to date a row."""

_PERIODS = 64
_BEYOND_CHANCE = 2.0
"""The variance between periods, over what chance gives: more than five standard errors."""


def labels_vary_with_time(scheme: Scheme, sample: Sample) -> bool:
    """Whether periods differ in their mean label by far more than chance. It needs a `Past`."""
    if scheme.time_column is None or sample.blocks is None or sample.n_rows < _FEWEST_ROWS:
        return False
    labels, ranks = sample.labels, sample.blocks
    earlier_rows = np.searchsorted(np.sort(ranks), ranks)
    periods = labels.tally(earlier_rows * _PERIODS // sample.n_rows, _PERIODS)
    whole, within = labels.overall.scatter(ARRAYS).sum(), periods.scatter(ARRAYS).sum()
    by_chance = whole * (1 + labels.totals.unevenness) * (_PERIODS - 1) / sample.n_rows
    return bool(whole - within > _BEYOND_CHANCE * by_chance)


def without_times(plan: EncoderPlan, *, hides_time: bool) -> tuple[list[Key], str]:
    """The dates to give as numbers, and the ``remainder``, for a table whose keys were not named.

    ``hides_time`` leaves out the time column of `Past`. The time of a label is never a feature.
    """
    scheme, remainder = plan.scheme, plan.options.remainder
    numbers = [
        key for key in plan.number_keys if not hides_time or key.replaces != scheme.time_column
    ]
    hides = scheme.known_column is not None or len(numbers) < len(plan.number_keys)
    return numbers, "numbers" if hides and remainder == "passthrough" else remainder


def counts_grow(scheme: Scheme) -> bool:
    """A count of all history is a clock too, and one that no blur hides."""
    return not all(map(scheme.forgets, range(len(scheme.window_labels))))
