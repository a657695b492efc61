"""Recognising two copies of one fit, whose shared rows a merge would count twice.

A state that is changed in place keeps a checksum of what it was before its first change. Nothing
random is drawn, so equal fits still give equal files.
"""

import hashlib
from dataclasses import replace

import numpy as np

from meanfold.errors import DataError
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted

_FEWEST_ROWS = 1_000
"""With fewer rows, the first chunks of two encoders can be equal by chance."""


def with_origin(changed: Fitted, before: Fitted) -> Fitted:
    """A changed state that remembers which fit it began as."""
    if changed.origins or changed.tables is before.tables:
        return changed
    if isinstance(before.plan, EncoderPlan) and before.overall.row_count[0] < _FEWEST_ROWS:
        return changed
    return replace(changed, origins=(_checksum(before),))


def merged_origins(first: Fitted, second: Fitted) -> tuple[str, ...]:
    """The origins of both, unless they share one."""
    if first.origins or second.origins:
        one, other = ({*side.origins} or {_checksum(side)} for side in (first, second))
        if one & other:
            raise DataError(
                "Both began as the same fit, so a merge would count its rows twice.",
                "Fit the new rows of one by themselves and merge that, or give them to the other "
                "with partial_fit.",
            )
    return (*first.origins, *second.origins)


def _checksum(fitted: Fitted) -> str:
    """Of the levels, their sums and the times. It is the same after saving and loading."""
    digest = hashlib.sha256()
    arrays = [fitted.timeline.end] if fitted.timeline else []
    for part in fitted.plan.parts:
        table = fitted.tables[part.path]
        arrays += [table.evidence.weight, table.evidence.total, *table.levels.codes]
        for member in table.levels.members:
            values = member.values.drop_null().to_numpy(zero_copy_only=False)
            is_plain = values.dtype != object
            digest.update(values.tobytes() if is_plain else repr(values.tolist()).encode())
    for array in arrays:
        digest.update(np.asarray(array, float).tobytes())
    return digest.hexdigest()[:16]
