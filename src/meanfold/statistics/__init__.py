"""Statistics: the numbers that are made of the evidence that a row may see.

`statistic` has the base class. The encoder's own statistics are in `encodings`, and this module
gives each the name by which ``stats`` asks for it. `aggregates` has those of an `Aggregator`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from meanfold.errors import ParameterError, choices
from meanfold.statistics.encodings import (
    Count,
    Difference,
    Extreme,
    LogOdds,
    Mean,
    Median,
    Quantile,
    StandardDeviation,
    Sum,
    Variance,
    WeightOfEvidence,
)
from meanfold.statistics.statistic import Context, Statistic

__all__ = ["MEAN", "Context", "KeyStats", "Statistic", "Stats", "statistic_of"]

KeyStats: TypeAlias = str | Statistic | Sequence[str | Statistic]
"""The statistics that are asked of one key."""

Stats: TypeAlias = KeyStats | Mapping[str, KeyStats]
"""The ``stats`` parameter: the statistics of all keys, or those of each key by its name."""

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

_PERCENTILE = re.compile(r"q\d\d?(\.\d+)?")
"""The name of a percentile, such as ``q5`` or ``q99.9``."""


def statistic_of(name: str | Statistic) -> Statistic:
    """Return the statistic that an entry of ``stats`` stands for."""
    if isinstance(name, Statistic):
        return name
    if isinstance(name, type) and issubclass(name, Statistic):
        raise ParameterError(
            "`stats` holds the class {name}.",
            "Give an instance with the name of its outputs, such as {name}('score').",
            parameter="stats",
            name=name.__name__,
        )
    if isinstance(name, str) and name in _NAMED:
        return _NAMED[name]
    if isinstance(name, str) and _PERCENTILE.fullmatch(name):
        share = float(name.removeprefix("q")) / 100
        if share == 0.5:
            return Median(name, share)
        if share > 0:
            return Quantile(name, share)
    raise ParameterError(
        "Unknown statistic {name!r}.",
        "{choices} A percentile is 'q1' to 'q99'.",
        parameter="stats",
        name=name,
        choices=choices(name, _NAMED),
    )
