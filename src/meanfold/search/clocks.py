"""Whether a model could use the outputs of `Past` to tell the time.

The mean of a large level moves so slowly that its last digits date a row. Where labels also vary
with time, trees then learn which days were bad, and that is of no use on later ones.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from meanfold.data.arithmetic import ARRAYS
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.schemes import Past, Scheme
from meanfold.search.sample import Sample

BLUR = 0.05
"""As uncertain as the mean of 400 labels, so that smaller levels lose little."""

_PERIODS = 64
_BEYOND_CHANCE = 2.0
"""The variance between periods, over what chance gives: more than five standard errors."""


def blurred(scheme: Scheme, sample: Sample) -> Past | None:
    """The scheme with a blur, if labels vary with time and there are rows for large levels."""
    if scheme.time_column is None or sample.blocks is None or sample.n_rows < 2 / BLUR**2:
        return None
    labels, ranks = sample.labels, sample.blocks
    earlier_rows = np.searchsorted(np.sort(ranks), ranks)
    periods = labels.tally(earlier_rows * _PERIODS // sample.n_rows, _PERIODS)
    whole, within = labels.overall.scatter(ARRAYS).sum(), periods.scatter(ARRAYS).sum()
    by_chance = whole * (1 + labels.totals.unevenness) * (_PERIODS - 1) / sample.n_rows
    if whole - within <= _BEYOND_CHANCE * by_chance:
        return None
    return replace(cast(Past, scheme), blur=scheme.blur or BLUR)


def without_times(plan: Plan, past: Past | None) -> tuple[list[Key], str]:
    """The dates to give as numbers, and the ``remainder``, for a table whose keys were not named.

    Where ``past`` blurs, its own date would undo that. The time of a label is never a feature.
    """
    scheme, remainder = plan.scheme, plan.options.remainder
    numbers = [key for key in plan.numbers if not past or key.replaces != scheme.time_column]
    hides = scheme.known_column is not None or len(numbers) < len(plan.numbers)
    return numbers, "numbers" if hides and remainder == "passthrough" else remainder


def counts_grow(past: Past) -> bool:
    """A count of all history is a clock too, and one that no blur hides."""
    return None in past.windows and past.half_life is None
