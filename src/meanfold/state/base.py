"""What a fit leaves behind: a table of evidence for each key, and what all keys share.

A state comes in two forms, and neither can stand in for the other. `Fitted` holds every level, and
is saved and refreshed. `Served` holds the levels that may be shown, and is applied and exported.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import MIXED
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Path
from meanfold.levels import Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, stamp
from meanfold.schemes.timeline import Timeline
from meanfold.smoothing.blend import Shrinkage

SumsUpTo = Literal["weight", "total", "squares"]
"""Names the last of the three sums that is wanted. The sums before it are wanted too."""

_LOWER_BOUND = r"^<[(\[](?P<low>-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?)), "
"""Finds the lower bound of an interval, as a column of mixed objects spells it."""


@dataclass(frozen=True)
class Table:
    """What the training rows say about each level of a key."""

    levels: Levels
    evidence: Evidence
    """The evidence of each level. A level may have none, if its rows have no weight or no label."""
    history: History | None = None
    """The evidence of each level at each moment, if the state has a timeline."""
    pool: Evidence | None = None
    """The evidence of the small levels that a served table hides. Unseen levels get it."""
    _sums: dict[SumsUpTo, History] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def with_pool(self) -> Evidence:
        """The evidence of each level and, last, that of the pool if there is one."""
        if self.pool is None:
            return self.evidence
        return Evidence.joined([self.evidence, self.pool])

    @property
    def of_unseen(self) -> Evidence:
        """The evidence that an unseen level gets: that of the pool, or else an empty set."""
        if self.pool is not None:
            return self.pool
        return self.evidence.map(lambda part: np.zeros((*part.shape[:-1], 1)))

    @cached_property
    def sort_order(self) -> Integers:
        """The codes of the levels, as people would sort them. It is kept, as sorting is slow."""
        return sort_order(self.levels.columns())

    def as_history(self) -> History:
        """Return the history or, without a timeline, one in which all rows are at the time 0."""
        if self.history is not None:
            return self.history
        stamps = stamp(np.arange(len(self.levels)), np.zeros(1, np.intp))
        return History(stamps, self.evidence, np.zeros(1, np.int64))

    def history_of_sums(self, up_to: SumsUpTo) -> History:
        """Return the history of only some sums of the first target column.

        The result is kept, because a history builds running sums when it is first read.
        """
        if up_to not in self._sums:
            history = self.as_history()
            sums = replace(history.evidence.column(0), summaries={})
            if up_to == "weight":
                sums = Evidence(sums.weight, history.evidence.total[:0])
            elif up_to == "total":
                sums = Evidence(sums.weight, sums.total)
            self._sums[up_to] = History(history.stamps, sums, history.times)
        return self._sums[up_to]


def sort_order(members: list[pa.Array]) -> Integers:
    """Return the order of levels by their first member, then by their second, and so on."""
    columns = []
    for values in members:
        if values.type == MIXED:  # Intervals go by their lower bound, not by their text.
            bounds = pc.extract_regex(values.cast(pa.large_string()), _LOWER_BOUND)
            columns.append(pc.struct_field(bounds, "low").cast(pa.float64()))
        columns.append(values)
    table = pa.table(columns, names=[str(number) for number in range(len(columns))])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.asarray(order.to_numpy(), np.intp)


@dataclass(frozen=True)
class State:
    """The fields that `Fitted` and `Served` share. Take this type only if you read no levels."""

    plan: Plan
    totals: Totals
    tables: Mapping[Path, Table]
    """A table for each of `Plan.parts`. After a fit on an engine, each is fetched on first use."""
    shrinkages: Mapping[Path, tuple[Shrinkage, ...]]
    """How each of `Plan.parts` is smoothed, for each target column."""
    timeline: Timeline | None = None
    """What a fit under `Past` knows about time. Any other fit has none."""
    library: str = "pyarrow"
    """The library whose frames ``table`` and ``summary`` return."""
    named: bool = True
    """Whether the columns had labels. If not, they are matched by position."""

    @property
    def overall(self) -> Evidence:
        """The evidence of all training rows as one set."""
        return self.totals.evidence

    @property
    def means(self) -> Floats:
        """The training mean of each target column."""
        return np.asarray(self.totals.means + self.plan.offsets)
