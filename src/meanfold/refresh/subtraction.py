"""The difference of two fitted states, for ``retract``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meanfold.data.arithmetic import ARRAYS, Integers, Mask
from meanfold.errors import DataError, warn
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.refresh.addition import Addition, reestimated
from meanfold.refresh.pruning import without_idle_times, without_levels
from meanfold.state.base import Table
from meanfold.state.fitted import Fitted

_ROUNDING = 1e-7
"""By this share of a sum, what is taken out may differ from what was put in."""
_NOISE = 1e-14
"""Where less than this share of a sum remains, it is only rounding."""
_LOST = 1e-10
"""Where less than this share of the squares remains, it is mostly rounding."""


def subtract(fitted: Fitted, chunk: Fitted, *, reestimate: bool = False) -> Fitted:
    """The evidence of the first less that of the second. Settled shrinkages stay."""
    if fitted.timeline and chunk.timeline and len(chunk.timeline.history.stamps):
        history = chunk.timeline.history
        fitted.timeline.require_untrimmed_from(history.times[history.stamps[0]].item())
    difference = _Difference(fitted, chunk)
    rest = without_idle_times(without_levels(difference.fitted(), difference.emptied))
    if rest.timeline and fitted.timeline and rest.timeline.end < fitted.timeline.end:
        rest.timeline.require_untrimmed_from(rest.timeline.end.item() - rest.timeline.timing.reach)
    if difference.loses_digits:
        warn(
            "The retracted values were so much larger than the rest that the remaining sums have "
            "lost most of their digits. Call fit on the remaining rows."
        )
    return reestimated(rest) if reestimate or fitted.settled_weight is None else rest


class _Difference(Addition):
    def __init__(self, first: Fitted, second: Fitted) -> None:
        self.emptied: dict[Path, Mask] = {}
        self.loses_digits, self._key = False, ""
        super().__init__(first, second, first.plan)
        if not self._totals().evidence.weight.any():
            raise DataError("retract would leave no rows.", "Fit a new estimator instead.")

    def _table(self, key: Key) -> Table:
        self._key = key.name
        table = super()._table(key)
        places = self.unite(key, *(side.tables[key.path].levels for side in self.sides)).second
        self.emptied[key.path] = np.zeros(len(table.levels), bool)
        self.emptied[key.path][places] = table.evidence.weight[places] == 0
        return table

    def _sum(self, sides: Sequence[Evidence], places: Sequence[Integers], size: int) -> Evidence:
        old, new = (side.added_up(into, size) for side, into in zip(sides, places, strict=True))
        rest = (old if new.rows is None else replace(old, rows=old.row_count)) - new
        is_empty = np.abs(rest.weight) <= 1e-12 * old.weight
        if (self._is_impossible(old, rest, is_empty) & (new.weight > 0)).any():
            where = f"the key {self._key!r}" if self._key else "all rows"
            raise DataError(
                "retract was given rows that cannot have been added: they do not fit the "
                "evidence of {where}.",
                "Give each row once, with the values, time and weight that it was added with.",
                where=where,
            )
        if rest.anchored_total[:, ~is_empty].any():
            left, before = rest.sum_of_squares.sum(axis=1), old.sum_of_squares.sum(axis=1)
            self.loses_digits |= rest.squares is not None and bool((left < _LOST * before).any())
        # Where only zeros remain, rounding must not pass for a tiny sum.
        is_noise = np.abs(rest.total) <= _NOISE * np.abs(old.total)
        rest = replace(rest, total=np.where(is_noise, 0.0, rest.total))
        return rest.map(lambda part: np.where(is_empty, 0.0, part))

    def _is_impossible(self, old: Evidence, rest: Evidence, is_empty: Mask) -> Mask:
        """Whether no rows could have the evidence that remains of a set."""
        faults = [~is_empty & ((rest.weight < 0) | (rest.row_count <= 0))]
        for column, offset in enumerate(self.plan.offsets):
            before, left = old.column(column), rest.column(column)
            if self.plan.is_rate(column):
                slack = _ROUNDING * old.weight
                faults += [left.total < -slack, left.total > left.weight + slack]
                continue
            size = np.abs(before.total) + np.sqrt(np.abs(old.weight * before.sum_of_squares))
            typical = ARRAYS.ratio(size.sum(), old.weight.sum()) + abs(offset)
            slack = _ROUNDING * (size + 1e-3 * typical * old.weight)
            most = np.sqrt(np.abs(left.weight) * left.sum_of_squares.clip(0))
            faults += [is_empty & (np.abs(left.total) > slack)]
            faults += [np.abs(left.anchored_total) > most + slack / _ROUNDING**0.5]
        return np.asarray(np.any(faults, axis=0))
