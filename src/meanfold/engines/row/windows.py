"""What one row sees of a history, as the terms of a recorded function.

This is the form for a single row of `meanfold.schemes.timeline.Horizon`. Bisection finds the run
of a level's cells in each layer, and the running sums that a table of rows reads give its evidence,
so a row gets the same digits alone as in a table.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from meanfold.data.arithmetic import Operand
from meanfold.engines.row.blocks import as_python_numbers
from meanfold.engines.row.formula import Recorder
from meanfold.engines.row.layers import Layer, Runs
from meanfold.evidence.running import FadingSums, fade
from meanfold.evidence.sums import Evidence, anchor_of, anchored_at
from meanfold.schemes.history import OLDEST
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import Ticks, earlier
from meanfold.schemes.timing import Stretch

NEVER = -math.inf
"""The last time of an empty run, and the start of a window over all of history."""


class Seen(NamedTuple):
    """What a row sees of its level in one layer, or among some events."""

    sums: Evidence
    """Under a half-life, they are faded to ``latest``."""
    latest: Operand
    addends: Operand = None
    """Without a half-life, a list of numbers whose exact sum is the ``total``."""


class Run(NamedTuple):
    """The cells ``start:stop`` of a layer, in a level whose cells begin at ``first``."""

    layer: Layer
    cells: Runs
    first: Operand
    start: Operand
    stop: Operand


class Windows:
    """Records what a row sees. The function's first argument is the row's time."""

    def __init__(self, timeline: Timeline | None) -> None:
        """``timeline`` is that of the layer which ends last."""
        self.recorder = Recorder()
        self.time = self.recorder.argument()
        self._timeline = timeline
        self.stretches = timeline.timing.stretches if timeline else (Stretch(),)
        self._cutoff = self.time - (timeline.timing.delay if timeline else 0)
        self._views: dict[object, Sequence[float]] = {}
        """One view of each row of running sums, so that the recorder knows it again."""
        self._is_frozen = None
        self._faded_to = self._cutoff
        if timeline and timeline.timing.stale == "freeze":
            last = timeline.last_cutoff.item()
            self._is_frozen = self._cutoff > last
            self._faded_to = self.recorder.ops.where(self._is_frozen, last, self._cutoff)

    def half_life(self, window: int) -> Ticks | None:
        return self._timeline.timing.half_life_in(window) if self._timeline else None

    def bounds(self, stretch: Stretch) -> tuple[Operand, Operand]:
        """Return the first time that is seen in a stretch, and the first after it that is not."""
        freezes = stretch.lag is None
        since = NEVER if stretch.start is None else self._bound(stretch.start, freezes=freezes)
        return since, self._bound(stretch.end, freezes=freezes)

    def _bound(self, edge: Ticks, *, freezes: bool) -> Operand:
        literal = self._cutoff - edge
        if self._is_frozen is None or not freezes:
            return literal
        # A frozen row looks back from just after the last label, and so sees it.
        assert self._timeline
        last = earlier(self._timeline.end, edge).item()
        just_after = last + 1 if isinstance(last, int) else math.nextafter(last, math.inf)
        return self.recorder.ops.where(self._is_frozen, just_after, literal)

    def run(self, layer: Layer, cells: Runs, code: Operand, stretch: Stretch) -> Run:
        """Return the cells of a level that lie in a stretch."""
        call, item = self.recorder.call, self.recorder.item
        first, end = item(cells.first_of_level, code), item(cells.first_of_level, code + 1)

        def first_from(time: Operand) -> Operand:
            stamp = code * (1 << 32) + call(bisect_left, layer.times, time)
            return call(bisect_left, cells.stamps, stamp, first, end)

        since, until = self.bounds(stretch)
        start = first if since is NEVER else first_from(since)
        return Run(layer, cells, first, start, first_from(until))

    def latest(self, run: Run) -> Operand:
        """Return the time of a run's last cell."""
        times, stamps = run.layer.times, run.cells.stamps
        return self.recorder.call(_last_time, times, stamps, run.start, run.stop)

    def seen(self, run: Run, column: int, half_life: Ticks | None) -> Seen:
        """Return the sums of a run, for one column of the target."""
        history, latest = run.cells.history, self.latest(run)
        if half_life is None or not len(history.stamps):
            addends = history.running.map(lambda pieces: self._differences(pieces, run, column))
            return Seen(addends.map(lambda terms: sum(terms, 0.0)), latest, addends.total)
        before_start = self.latest(run._replace(start=run.first, stop=run.start))
        expired = self.recorder.call(_faded, before_start, latest, half_life)

        def faded(sums: FadingSums) -> Operand:
            return self.recorder.call(sums.for_one_stretch, run.start, run.stop, expired)

        by_column = history.fading(half_life).map(faded)
        item = self.recorder.item
        of_column = by_column.map(lambda part: item(part, column))
        rows = None if by_column.rows is None else item(by_column.rows, 0)
        return Seen(replace(of_column, weight=item(by_column.weight, 0), rows=rows), latest)

    def _differences(self, pieces: list[np.ndarray], run: Run, column: int) -> list[Operand]:
        differences = []
        for piece in filter(len, pieces):  # A key that only counts has no column for its total.
            place = (id(piece), column if piece.ndim > 1 else ...)
            if place not in self._views:
                self._views[place] = as_python_numbers(piece[place[1]])
            before = partial(self.recorder.item, self._views[place])
            differences.append(before(run.stop) - before(run.start))
        return differences

    def last_of(self, parts: Sequence[Seen]) -> Operand:
        """Return the time of the last row that is seen."""
        where = self.recorder.ops.where
        return reduce(lambda a, b: where(a > b, a, b), (part.latest for part in parts))

    def added(self, parts: Sequence[Seen], half_life: Ticks | None) -> Evidence:
        """Return the evidence of several layers and lists of events as one."""
        call = self.recorder.call
        if half_life is None:
            evidence = reduce(self._sum, (part.sums for part in parts))
            if len(parts) == 1:
                return evidence
            return replace(evidence, total=call(_exact_sum, *(part.addends for part in parts)))
        latest = self.last_of(parts)
        sides = [part.sums for part in parts]
        if len(parts) > 1:
            sides = [_times(p.sums, call(_faded, p.latest, latest, half_life)) for p in parts]
        factor = call(_faded, latest, self._faded_to, half_life, OLDEST)
        return _times(reduce(self._sum, sides), factor)

    def _sum(self, first: Evidence, second: Evidence) -> Evidence:
        """Add two sets, whose squares may be measured from different anchors."""
        ops = self.recorder.ops
        if first.anchored is not None or second.anchored is not None:
            anchor = ops.where(first.weight > 0, anchor_of(first, ops), anchor_of(second, ops))
            second = anchored_at(second, anchor, ops)
        return replace(first, rows=first.row_count) + second

    def overall(self, layers: Sequence[Layer], column: int) -> Evidence:
        """Return the evidence of all rows before the cut-off or, if there are none, of all rows."""
        runs = [self.run(layer, layer.overall, 0, Stretch()) for layer in layers]
        is_any = reduce(operator.or_, (run.stop > 0 for run in runs))
        parts = []
        for run in runs:
            stop = self.recorder.ops.where(is_any, run.stop, len(run.cells.stamps))
            parts.append(self.seen(run._replace(stop=stop), column, None))
        return self.added(parts, None)


def _times(evidence: Evidence, factor: Operand) -> Evidence:
    return evidence.map(lambda part: part * factor)


def _last_time(times: Sequence[Ticks], stamps: Sequence[int], start: int, stop: int) -> Ticks:
    """Return the time of the last of the cells ``start:stop``. For its rank, see `unstamp`."""
    return times[stamps[stop - 1] & 0xFFFFFFFF] if stop > start else NEVER


def _faded(time: Ticks, later: Ticks, half_life: Ticks, oldest: float = math.inf) -> float:
    """Return what is left of a label of one time at a later one."""
    if time == NEVER or later == NEVER:
        return 0.0
    return fade(later - time, half_life, oldest)


def _exact_sum(*addends: Iterable[Any]) -> float:
    return math.fsum(chain(*addends))
