"""Information value: how differently two classes are spread over the levels of a key."""

import numpy as np

from meanfold.data.arithmetic import Floats
from meanfold.evidence.sums import Totals

_ROUNDING = 1e-12


def information_value(weight: Floats, positives: Floats, totals: Totals) -> Floats:
    """What each level adds: ``(p - q) * log(p / q)``, for its shares of the two classes.

    A level that lacks a class would add infinity, so it is given half an observation of it.
    """
    overall = totals.evidence
    classes = float(overall.total[0, 0]), float(overall.weight[0] - overall.total[0, 0])
    if min(classes) <= _ROUNDING * max(classes):
        return np.zeros(weight.shape)
    own = positives / classes[0], (weight - positives) / classes[1]
    p, q = (
        np.where(share > _ROUNDING, share, np.clip(other, _ROUNDING, totals.unit / 2 / whole))
        for share, other, whole in zip(own, own[::-1], classes, strict=True)
    )
    return np.asarray((p - q) * np.log(p / q))
