"""The noise that ``Past(blur=...)`` adds to the means of training rows."""

import math
from collections.abc import Mapping, Sequence

from meanfold.data.arithmetic import ARRAYS
from meanfold.evidence.sums import Totals
from meanfold.keys import Key, Path
from meanfold.plan.outputs import Measure, Plan
from meanfold.smoothing.blend import NO_EFFECT, Shrinkage
from meanfold.statistics import MEAN


def blur_of(
    plan: Plan,
    totals: Totals,
    shrinkages: Mapping[Path, Sequence[Shrinkage]],
    key: Key,
    measure: Measure,
) -> float:
    """Its deviation. A constant tells no time, and stays as it is."""
    if not plan.scheme.blur or measure.statistic != MEAN:
        return 0.0
    if key.parent is None and shrinkages[key.path][measure.column].smoothing == NO_EFFECT:
        return 0.0
    overall = totals.evidence.column(measure.column)
    return plan.scheme.blur * math.sqrt(overall.scatter(ARRAYS)[0] / overall.weight[0])
