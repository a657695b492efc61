"""`Past` on an engine: running sums by level and time, which each row reads as of its own time."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.engines.lazy.backends import SIZE, Engine, Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    TIME,
    WEIGHT,
    SumColumns,
    VisibleSums,
    prefixed,
    roll_up,
    sum_names,
    tally,
    to_constants,
    to_evidence,
)
from meanfold.engines.lazy.members import ITEM, Members
from meanfold.engines.lazy.ordered import Blocks, as_of, over, running_sums
from meanfold.engines.lazy.pieces import Pieces, in_bands, names_of, on_grids, uncut
from meanfold.engines.lazy.schemes.scheme import LazyScheme
from meanfold.engines.lazy.stored import StoredKey, StoredTimeline
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.engines.lazy.times import Clock, read_clock, with_numbers
from meanfold.engines.lazy.training import LazyTraining
from meanfold.engines.lazy.upload import Uploads
from meanfold.errors import ParameterError
from meanfold.keys import Key
from meanfold.schemes import Past
from meanfold.schemes.history import OLDEST
from meanfold.schemes.times import (
    earlier,
    require_label_times,
    require_labels_follow_rows,
    require_same_kind,
    require_times,
)
from meanfold.state.base import State
from meanfold.state.fitted import Fitted

_KNOWN, _LATEST, _ERA, _BOUND = "known", "latest", "era", "bound"
_ERA_HALF_LIVES = 256
"""Within so many half-lives, weights can be scaled to one origin without overflow."""
_ROUNDING = 1e-12
"""Where less than this share of a fading sum is left in a window, the window has none of it."""


def with_time(source: LazyTable, rows: Lazy, past: Past) -> tuple[Lazy, Clock]:
    """Check the time column in one pass, and add it as `read_times` would give it."""
    name = past.time_column
    clock = read_clock(source, source.frame, name)
    require_times(name, clock.kind, clock.n_missing)
    return with_numbers(source, rows, name, TIME), clock


def require_on_timeline(fitted: State, engine: Engine, rows: Lazy, clock: Clock) -> None:
    """Refuse new rows of another kind of time, or too early for a trimmed history."""
    assert fitted.timeline
    if not clock.n_rows:  # Text without rows cannot show whether it has a zone.
        return
    fitted.timeline.require_kind(clock.kind)
    if fitted.timeline.trimmed_before is not None:
        fitted.timeline.require_untrimmed_for(
            engine.fetch(rows.select(nw.col(TIME).min()))[0][0].as_py()
        )


def _at_label_times(source: LazyTable, rows: Lazy, clock: Clock, time: str, known: str) -> Lazy:
    """The rows, each at the time that `read_label_times` would give it."""
    labelled = nw.col(ROW_WEIGHT) > 0
    of_labels = read_clock(source, rows.filter(labelled), known)
    require_label_times(known, of_labels.n_missing)
    require_same_kind(time, known, clock.kind, of_labels.kind)
    if source.value_type(known) == pa.string():  # A row without a label may hold any text.
        text = nw.when(labelled).then(source.value(known))
        rows = rows.with_columns(text.alias(source.column(known)))
    rows = with_numbers(source, rows, known, _KNOWN)
    number = nw.Float64 if clock.is_float or of_labels.is_float else nw.Int64
    own, given = nw.col(TIME).cast(number), nw.col(_KNOWN).cast(number)
    n_early = source.engine.fetch_integer(rows.filter(labelled), count_of(given < own))
    require_labels_follow_rows(time, known, n_early)
    return rows.with_columns(nw.when(labelled).then(given).otherwise(own).alias(TIME))


def _fit_history(training: LazyTraining) -> tuple[Fitted, Lazy, Clock]:
    plan, past = training.plan, training.plan.past
    assert past
    members, engine = training.members, training.source.engine
    rows, clock = with_time(training.source, training.rows, past)
    past.require_durations_for(clock.kind)
    known = rows
    if past.known is not None:
        known = _at_label_times(training.source, rows, clock, past.time_column, str(past.known))

    def labelled(cells: SizedFrame) -> SizedFrame:
        return SizedFrame(cells.frame.filter(nw.col(WEIGHT) > 0), cells.length)

    sums = training.to_tally()
    moments = engine.keep(tally(known, [TIME], sums))
    overall = to_evidence(engine.fetch(roll_up(moments.frame, [], sums)), plan)
    stored = {}
    for key in plan.keys:
        on, entries = members.on(key), training.entries(key, known)
        cells = engine.keep(tally(entries, [*on, TIME], training.to_tally(key)))
        totals = engine.keep(roll_up(cells.frame, on, sums))
        stored[key.path] = StoredKey(on, members.types(key), totals, labelled(cells))
    timeline = StoredTimeline(past.timing, engine, labelled(moments), plan, clock.kind)
    timeline.require_no_stray_time()
    return training.fitted(overall, stored, timeline), rows, clock


def _require_few_windows(engine: Engine, n_windows: int) -> None:
    if n_windows > engine.most_windows:
        raise ParameterError(
            "Past has {count:,} windows, but {engine} takes at most {most}.",
            "Use fewer, or collect the rows: in memory there is no limit.",
            count=n_windows,
            engine=engine.name,
            most=engine.most_windows,
        )


class LazyPast(LazyScheme, scheme=Past):
    """LazyTraining rows and new rows alike see the fitted history."""

    context = (TIME,)

    def __init__(
        self,
        fitted: State,
        members: Members,
        rows: Lazy,
        clock: Clock,
        history: Callable[[Key | None], SizedFrame],
    ) -> None:
        """``history`` gives the evidence by time of a key's levels or, for None, of all rows."""
        assert fitted.timeline
        self.timing = timing = fitted.timeline.timing
        self.members, self.engine = members, members.engine
        self.rows, self.n_rows = rows, clock.n_rows
        self._keys, self._history = fitted.plan.keys, history
        whole = to_constants(fitted.plan, fitted.overall)
        self.names = sum_names(fitted.plan)
        self.half_life = timing.half_life
        _require_few_windows(self.engine, len(timing.stretches))
        self.end = fitted.timeline.end
        fractional = any(isinstance(span, float) for span in (timing.delay, *timing.edges))
        self.is_float = clock.is_float or fractional or self.end.dtype.kind == "f"
        self.end = self.end.astype(float) if self.is_float else self.end
        self.now = self._earlier(self._time(), timing.delay)
        self.is_stale = self.now > self.end.item()
        self._are_counts = fitted.totals.repeats and not fitted.plan.has_squares
        self._timeline, self._whole = history(None), whole
        self.overall = {name: nw.col(new) for name, new in prefixed("before", self.names).items()}

    @classmethod
    def fit(cls, training: LazyTraining) -> Fitted:
        return _fit_history(training)[0]

    @classmethod
    def train(cls, training: LazyTraining) -> tuple[Fitted, LazyScheme]:
        (fitted, rows, clock), members = _fit_history(training), training.members
        return fitted, cls(fitted, members, rows, clock, Uploads(fitted.served, members).history)

    def _time(self) -> nw.Expr:
        return nw.col(TIME).cast(nw.Float64 if self.is_float else nw.Int64)

    def _earlier(self, time: nw.Expr, length: float) -> nw.Expr:
        if self.is_float:
            return time - float(length)
        length = min(length, 2**63 - 1)  # stop at the smallest integer, as `earlier` does
        return time.clip(length - 2**63) - length if length else time

    def _bound(self, length: float) -> nw.Expr:
        """The time before which a label is at least ``length`` old for a row."""

        def just_after(time: np.ndarray) -> float:
            return (np.nextafter(time, np.inf) if self.is_float else time + 1).item()  # type: ignore[no-any-return]

        # Later bounds all see the same, so they are asked as one.
        bound = self._earlier(self.now, length).clip(None, just_after(self.end))
        if self.timing.stale != "freeze":
            return bound
        return nw.when(self.is_stale).then(just_after(earlier(self.end, length))).otherwise(bound)

    def begin(self, frame: Lazy) -> Lazy:
        into = prefixed("before", self.names)
        frame = self._read(frame, self.rows, self._timeline, [], 0, into, summed=True)
        has_past = nw.when(nw.col(into[WEIGHT]) > 0)
        return frame.with_columns(
            has_past.then(new).otherwise(self._whole[name]) for name, new in into.items()
        )

    @cached_property
    def _tables(self) -> dict[Key, tuple[SizedFrame, Pieces]]:
        """All are made for the first key's `join`: see `Engine.keep`."""
        return {key: self._table(key) for key in self._keys}

    def _history_of(self, key: Key) -> SizedFrame:
        return self._history(key)

    def _table(self, key: Key) -> tuple[SizedFrame, Pieces]:
        """A key's history as the rows read it, and its columns of evidence."""
        on, history = self.members.on(key), self._history_of(key)
        if self.half_life is not None:
            return self._decaying(history, on)
        return self._running(history, on) if self.timing.reach else (history, uncut(self.names))

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleSums]:
        on, (history, pieces) = self.members.on(key), self._tables[key]
        names = names_of(pieces) if self.half_life is None else [*names_of(pieces), _LATEST]
        read, summed = {}, not self.timing.lengths
        for index, length in enumerate(self.timing.edges):
            into = prefixed(f"{prefix}w{index}", names)
            frame = self._read(frame, entries, history, on, length, into, summed=summed)
            read[length] = {name: nw.col(new) for name, new in into.items()}
        between = self._between if self.half_life is None else self._decayed_between
        windows = []
        for stretch in self.timing.stretches:
            start = None if stretch.start is None else read[stretch.start]
            windows.append(between(read[stretch.end], start, pieces))
        return frame, VisibleSums(windows)

    def _read(
        self,
        frame: Lazy,
        entries: Lazy,
        history: SizedFrame,
        on: Sequence[str],
        length: float,
        into: dict[str, str],
        *,
        summed: bool,
    ) -> Lazy:
        """Put beside each row its level's history `as_of` its bound.

        Each distinct level and bound is answered once, and the rows look the answers up. On a
        cluster, where that would save few rows and add two shuffles, they are sorted themselves.
        """
        engine, by, bound = self.engine, [*on, _BOUND], self._bound(length).alias(_BOUND)
        frame, asked = frame.with_columns(bound), entries.select(*on, bound)
        renamed = {new: nw.col(old) for old, new in into.items()}
        cells = history.frame.select(*on, self._time().alias(_BOUND), **renamed)
        n_cells, blocks = history.length or 0, None
        is_fine = engine.task_rows < math.inf and 4 * n_cells > self.n_rows
        if is_fine or n_cells > engine.task_rows:
            both = SizedFrame(nw.concat([asked, cells.select(by)]), n_cells + self.n_rows)
            blocks = Blocks.of(engine, both, on, _BOUND)

        def answered(rows: Lazy) -> Lazy:
            return as_of(rows, cells, on, _BOUND, list(renamed), blocks, summed=summed)

        if is_fine and (not blocks or blocks.are_even):
            return answered(frame).drop(_BOUND)
        answers = SizedFrame(answered(tally(asked, by, {})), None if ITEM in on else self.n_rows)
        if n_cells + self.n_rows > engine.task_rows:  # they may prove few enough to broadcast
            answers = engine.keep(answers.frame)
        return engine.look_up(frame, answers, by, {new: new for new in renamed}).drop(_BOUND)

    def _cells(self, history: SizedFrame, on: Sequence[str]) -> Lazy:
        cells = history.frame.with_columns(self._time())
        # Long integers that differ can be one float.
        return roll_up(cells, [*on, TIME], self.names) if self.is_float else cells

    def _running(self, history: SizedFrame, on: Sequence[str]) -> tuple[SizedFrame, Pieces]:
        cells, pieces = self._cells(history, on), uncut(self.names)
        if not self._are_counts:
            cells, pieces = on_grids(self.engine, cells, self.names)
        names, blocks = names_of(pieces), Blocks.of(self.engine, history, on, TIME)
        sums = running_sums(cells.select(*on, TIME, *names), on, TIME, names, blocks)
        return self.engine.keep(sums), pieces

    def _between(self, stop: SumColumns, start: SumColumns | None, pieces: Pieces) -> SumColumns:
        def difference(piece: str) -> nw.Expr:
            last: nw.Expr = stop[piece].fill_null(0.0)
            return last if start is None else last - start[piece].fill_null(0.0)

        return {name: reduce(add, map(difference, pieces[name])) for name in self.names}

    def _fade(self, age: nw.Expr, oldest: float = 1100.0) -> nw.Expr:
        assert self.half_life
        return 0.5 ** (age.cast(nw.Float64) / float(self.half_life)).clip(0.0, oldest)

    def _decaying(self, history: SizedFrame, on: Sequence[str]) -> tuple[SizedFrame, Pieces]:
        """At each time of a level, the sum of its evidence so far as it has faded by then.

        Time is cut into eras. Within one, evidence is scaled to the era's start and simply added.
        The era before is carried over, and anything older has faded beyond a float's digits.
        """
        assert self.half_life
        engine, time, era = self.engine, nw.col(TIME), nw.col(_ERA)
        cells, pieces = self._cells(history, on), uncut(self.names)
        if self.timing.reach:
            cells, pieces = in_bands(engine, cells, self.names)
        names = names_of(pieces)
        span = 2.0 ** math.floor(math.log2(_ERA_HALF_LIVES * self.half_life))
        if self.is_float:
            start = (time / span).floor().cast(nw.Float64) * span
        else:
            start = time - time % int(min(max(span, 1), 2**56))
        cells = cells.select(*on, TIME, SIZE, *names, start.alias(_ERA))
        cells = cells.with_columns(nw.col(name) / self._fade(time - era) for name in names)
        eras = roll_up(cells, [*on, _ERA], names).with_columns(previous=era)
        eras = over(eras, nw.col("previous", *names).shift(1), on, _ERA)
        eras = eras.with_columns(nw.col(n) * self._fade(era - nw.col("previous")) for n in names)
        sums = running_sums(cells, [*on, _ERA], TIME, names, Blocks.of(engine, history, on, TIME))
        older = prefixed("older", names)
        sums = engine.look_up(sums, SizedFrame(eras, history.length), [*on, _ERA], older)
        faded = {
            name: (nw.col(name) + nw.col(older[name]).fill_null(0.0)) * self._fade(time - era)
            for name in names
        }
        return engine.keep(sums.select(*on, TIME, time.alias(_LATEST), SIZE, **faded)), pieces

    def _decayed_between(
        self, stop: SumColumns, start: SumColumns | None, pieces: Pieces
    ) -> SumColumns:
        def within(piece: str) -> nw.Expr:
            last: nw.Expr = stop[piece]
            if start is None:
                return last
            gone = (start[piece] * self._fade(stop[_LATEST] - start[_LATEST])).fill_null(0.0)
            is_left = (last - gone).abs() > last.abs() * _ROUNDING
            return nw.when(is_left).then(last - gone).otherwise(0.0)

        now = self.now.clip(None, self.end.item()) if self.timing.stale == "freeze" else self.now
        fade = self._fade(now - stop[_LATEST], OLDEST)
        sums = {name: reduce(add, map(within, pieces[name])) for name in self.names}
        return {name: (total * fade).fill_null(0.0) for name, total in sums.items()}
