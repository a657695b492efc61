"""Serving ``transform_one``: a fitted state, ready to encode single rows.

A row normally runs through a `Program` of look-ups. Under `Past`, that holds the values at the end
of history, and a row that sees anything else runs through a `PastProgram`. So do the rows of a
small table, where that is faster than the memory engine.
"""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column, from_objects
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.data.threads import run_all, thread_count, turn_at
from meanfold.data.values import Kind
from meanfold.engines import memory
from meanfold.engines.row.layers import Layers
from meanfold.engines.row.past import PastProgram
from meanfold.engines.row.program import Program, Row
from meanfold.errors import WrongTypeError, listed, refuse_missing_columns
from meanfold.keys.number import as_plain_numbers
from meanfold.plan.options import Jobs
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import Ticks
from meanfold.state.fitted import Fitted

_FEW_ROWS = 120
"""Under `Past`, so many rows take less time one by one than any table does in the memory engine."""
_CELLS_PER_ROW = 400
"""A pass over so many cells of a key's history takes as long as serving one row from it."""
_PASSES_FOR_LOOKUPS = 4
"""Joining a tail and computing the look-ups take as long as so many passes over the history."""


class Server:
    """Encodes single rows from any thread. The first row builds the look-ups for all later ones."""

    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.fitted = fitted = layers.base.fitted
        self._columns = fitted.plan.needed
        self._column_set = set(self._columns)
        self._numbers: Sequence[str] = ()
        self._text = TextAtFit()
        if isinstance(plan := fitted.plan, EncoderPlan):
            self._numbers = [name for name in plan.passed_numbers if name in self._column_set]
            self._text = plan.text_at_fit
        self._is_float32 = fitted.plan.options.dtype == "float32"
        self._goes_by_time = fitted.timeline is not None
        self._n_rows_from_tail = 0
        # All else is made only when needed, as it may fetch tables from an engine.
        self._program: Program | None = None

    def encode(self, row: Row, n_jobs: Jobs) -> dict[str, float]:
        """Return the outputs of one row, by name."""
        if type(row) is not dict or not row.keys() >= self._column_set:
            row = self._by_name(row, self._columns)
        for name in self._numbers:
            if isinstance(row[name], str):  # It is read as in a table, so a marker is missing.
                row = {**row, name: as_plain_numbers(as_column(row[name]), name)[0].as_py()}
        for name in self._text.columns:
            if not isinstance(row[name], str | None):
                row = {**row, name: self._text.restore(name, as_column(row[name]))[0].as_py()}
        if not self._goes_by_time or self._is_looked_up(time := self._checked_time(row)):
            encoded = (self._program or self._prepare(n_jobs)).run(row)
        elif self._past_program:
            encoded = self._past_program.run(row, time)
        else:
            served = self.layers.whole().served
            return dict(memory.transform(served, RowsFrame([row], self._columns), 1))
        if self._is_float32:
            return dict(zip(encoded, array("f", encoded.values()), strict=True))
        return encoded

    def program_for(self, frame: Frame) -> PastProgram | None:
        """Return the program for the rows of a table, if they are best encoded one by one."""
        if not self._goes_by_time or not frame.n_rows:
            return None
        spares_join = self.layers.tail is not None and frame.n_rows <= self._rows_worth_a_pass
        if (frame.n_rows <= _FEW_ROWS or spares_join) and self._has_plain_columns(frame):
            return self._past_program
        return None

    def _has_plain_columns(self, frame: Frame) -> bool:
        """Say whether a table's values act as Python's do, which narrow floats as times do not."""
        time = str(self.fitted.plan.time_column)
        kinds = [frame.kind(name) for name in self._columns if name != time]
        return Kind.MIXED not in kinds and frame.times(time).type != pa.float32()

    @cached_property
    def _rows_worth_a_pass(self) -> int:
        """So many rows take as long one by one as a pass over the whole history."""
        return self.fitted.size // (_CELLS_PER_ROW * max(len(self.fitted.tables), 1))

    def _lookups(self) -> Fitted:
        """Return the state whose look-ups serve rows."""
        return self.layers.whole()

    def _prepare(self, n_jobs: Jobs) -> Program:
        with turn_at(self):
            if self._program is None:  # Another thread may have had its turn first.
                fitted = self._lookups()
                n_levels = max((len(table.levels) for table in fitted.tables.values()), default=0)
                # Inside `run_all`, other threads help to compute the values of many levels.
                threads = thread_count(n_jobs, n_levels)
                [self._program] = run_all([lambda: Program(fitted.served)], threads)
            return self._program

    @cached_property
    def _past_program(self) -> PastProgram | None:
        """It is None if a user's own statistic needs arrays, and not only operators and ``ops``."""
        try:
            return PastProgram(self.layers)
        except Exception:  # If it fails on arrays too, the memory engine raises that error.
            statistics = self.fitted.plan.statistics(*self.fitted.plan.keys)
            if all(type(each).__module__.startswith("meanfold.") for each in statistics):
                raise
            return None

    @cached_property
    def _timeline(self) -> Timeline:
        assert self.layers.timeline
        return self.layers.timeline

    def _time_of(self, row: Row) -> Ticks:
        timeline = self._timeline
        time, kind = timeline.timing.read_one(row[timeline.timing.column])
        timeline.require_kind(kind)
        return time

    def _checked_time(self, row: Row) -> Ticks:
        """Return the time of an encoder's row, unless ``transform`` would refuse it."""
        time = self._time_of(row)
        self._timeline.require_untrimmed_for(time)
        if time - self._timeline.timing.delay > self._last_safe_cutoff:
            self._timeline.require_labels_for(np.array([time]))
        return time

    @cached_property
    def _last_safe_cutoff(self) -> Ticks:
        """Up to this cut-off, `Timeline.require_labels_for` need not be asked."""
        timeline, timing = self._timeline, self._timeline.timing
        limits = [math.inf]
        if timing.refuses_late_lags:
            limits.append(timeline.end.item() + min(timing.lags) - timing.delay)
        if timing.stale == "error":
            limits.append(timeline.last_cutoff.item())
        return min(limits)

    @cached_property
    def _end_of_history(self) -> Ticks:
        """A row whose cut-off lies after this sees just what is seen at the end of history."""
        timing = self._timeline.timing
        if timing.lags or (timing.stale != "freeze" and timing.lengths):
            return math.inf  # The windows of a later row move on.
        end: Ticks = self._timeline.end.item()
        return end

    def _is_looked_up(self, time: Ticks) -> bool:
        """Say whether the `Program` serves a row of this time."""
        if time - self._timeline.timing.delay <= self._end_of_history:
            return False
        if self.layers.tail is None or self._program:
            return True
        # The look-ups need the tail joined, which pays only once many rows have come.
        self._n_rows_from_tail += 1
        return self._n_rows_from_tail > self._rows_worth_a_pass * _PASSES_FOR_LOOKUPS

    def _by_name(self, row: Any, columns: Sequence[str]) -> Row:
        """Return a row that has these columns, with its labels as the plan names them.

        A label becomes text or, if the fit had no names, the name of that position.
        """
        if not is_one_row(row):
            raise WrongTypeError(
                "transform_one takes a dict with a value for each of {columns}, not {type}.",
                "For a table, use transform.",
                columns=listed(columns),
                type=type(row).__name__,
            )
        by_position = {} if self.fitted.named else dict(enumerate(self.fitted.plan.columns))
        named = {by_position.get(label, str(label)): value for label, value in row.items()}
        missing = [name for name in columns if name not in named]
        if missing:
            refuse_missing_columns(
                "The row lacks {missing}; for a missing value give None.", missing, named
            )
        return named


def is_one_row(row: object) -> bool:
    """Tell a dict or a series from a data frame, which has ``items`` too, and from all else."""
    return hasattr(row, "items") and not hasattr(row, "columns")


class RowsFrame(Frame):
    """Some dicts as a table for the memory engine. Its result is a dict of the first row."""

    library = "python"

    def __init__(self, rows: Sequence[Row], names: Sequence[str]) -> None:
        super().__init__(rows, names)

    def column(self, name: str) -> pa.Array:
        return _column_of([row[name] for row in self.native])

    def times(self, name: str) -> pa.Array:
        return _column_of([getattr(row[name], "start_time", row[name]) for row in self.native])

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        return dict(zip(names, values[:, 0].tolist(), strict=True))


def _column_of(values: list[Any]) -> pa.Array:
    return as_column(values[0]) if len(values) == 1 else from_objects(values)
