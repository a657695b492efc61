"""Statistics: what is made of the evidence that a row may see."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from meanfold.errors import MeanfoldError, choices
from meanfold.statistics.moments import (
    Count,
    Difference,
    LogOdds,
    Mean,
    StandardDeviation,
    Sum,
    Variance,
    WeightOfEvidence,
)
from meanfold.statistics.quantiles import Extreme, Median, Quantile
from meanfold.statistics.statistic import Context, Statistic

__all__ = ["MEAN", "Context", "KeyStats", "Statistic", "Stats", "statistic_of"]

KeyStats: TypeAlias = str | Statistic | Sequence[str | Statistic]
Stats: TypeAlias = KeyStats | Mapping[str, KeyStats]
"""The ``stats`` parameter."""

MEAN = Mean("mean")

_NAMED = {
    statistic.name: statistic
    for statistic in (
        MEAN,
        WeightOfEvidence("woe"),
        LogOdds("woe100"),
        Sum("sum"),
        Difference("diff"),
        Count("count"),
        Variance("var"),
        StandardDeviation("std"),
        Median("median", 0.5),
        Extreme("min", 0.0),
        Extreme("max", 1.0),
    )
}


def statistic_of(name: str | Statistic) -> Statistic:
    """The statistic that an entry of ``stats`` stands for."""
    if isinstance(name, Statistic):
        return name
    if isinstance(name, str):
        if name in _NAMED:
            return _NAMED[name]
        if re.fullmatch(r"q\d\d?(\.\d+)?", name) and (share := float(name[1:]) / 100) > 0:
            return (Median if share == 0.5 else Quantile)(name, share)
    raise MeanfoldError(
        f"Unknown statistic {name!r}. {choices(name, _NAMED)} A percentile is 'q1' to 'q99'."
    )
