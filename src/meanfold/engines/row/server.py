"""Serving ``transform_one``: a fitted state, ready to encode single rows.

A row normally runs through a `Program`. Under `Past`, that holds the values at the end of history,
so a row that sees anything else is encoded as a table of one row, which is far slower.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column, from_objects
from meanfold.data.threads import run_all, thread_count, turn_at
from meanfold.engines import memory
from meanfold.engines.row.program import Program, Row
from meanfold.errors import DataError, WrongTypeError, choices, listed
from meanfold.plan.options import Jobs
from meanfold.schemes.timeline import Timeline
from meanfold.state.fitted import Fitted


class Server:
    """Encodes single rows from any thread. The first row builds the look-ups for all later ones."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._columns = fitted.plan.needed
        self._column_set = set(self._columns)
        self._is_float32 = fitted.plan.options.dtype == "float32"
        # These are made together, and only when needed, as they may fetch tables from an engine.
        self._prepared: tuple[Program, Callable[[Row], bool] | None] | None = None

    def encode(self, row: Row, n_jobs: Jobs) -> dict[str, float]:
        """Return the outputs of one row, by name."""
        program, sees_end_of_history = self._prepared or self._prepare(n_jobs)
        if type(row) is not dict or not row.keys() >= self._column_set:
            row = self._by_name(row, self._columns)
        if sees_end_of_history is not None and not sees_end_of_history(row):
            return dict(memory.transform(self.fitted.served, RowsFrame([row], self._columns), 1))
        encoded = program.run(row)
        if self._is_float32:
            return dict(zip(encoded, array("f", encoded.values()), strict=True))
        return encoded

    def _prepare(self, n_jobs: Jobs) -> tuple[Program, Callable[[Row], bool] | None]:
        with turn_at(self):
            if self._prepared is None:  # Another thread may have had its turn first.
                fitted = self.fitted
                test = _end_of_history_test(fitted.timeline) if fitted.timeline else None
                n_levels = max((len(table.levels) for table in fitted.tables.values()), default=0)
                # Inside `run_all`, other threads help to compute the values of many levels.
                threads = thread_count(n_jobs, n_levels)
                [program] = run_all([lambda: Program(fitted.served)], threads)
                self._prepared = program, test
            return self._prepared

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
            raise DataError(
                "The row lacks {missing}; for a missing value give None.",
                "{hint}",
                column=missing[0],
                missing=listed(missing),
                hint=choices(missing[0], named),
            )
        return named


def is_one_row(row: object) -> bool:
    """Tell a dict or a series from a data frame, which has ``items`` too, and from all else."""
    return hasattr(row, "items") and not hasattr(row, "columns")


def _end_of_history_test(timeline: Timeline) -> Callable[[Row], bool]:
    """Return a test that holds only for rows that see just what is seen at the end of history."""
    timing = timeline.timing
    if timing.lags or timing.stale == "error" or (timing.stale == "literal" and timing.lengths):
        return lambda row: False  # A later row is refused, or its windows move on.
    name = timing.column
    delay = timing.delay
    end = float(timeline.end[0])

    def is_after_end(row: Row) -> bool:
        time, kind = timing.read_one(row[name])
        if kind != timeline.kind:
            return False  # The slower way refuses it.
        timeline.require_untrimmed_for(time)
        # As floats, a time too close to tell is not after, and takes the exact way.
        return float(time - delay) > end

    return is_after_end


class RowsFrame(Frame):
    """Some dicts as a table for the memory engine. Its result is a dict of the first row."""

    library = "python"

    def __init__(self, rows: Sequence[Row], names: Sequence[str]) -> None:
        super().__init__(rows, names)

    def column(self, name: str) -> pa.Array:
        values = [row[name] for row in self.native]
        return as_column(values[0]) if len(values) == 1 else from_objects(values)

    def times(self, name: str) -> pa.Array:
        values = [getattr(row[name], "start_time", row[name]) for row in self.native]
        return as_column(values[0]) if len(values) == 1 else from_objects(values)

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        return dict(zip(names, values[:, 0].tolist(), strict=True))
