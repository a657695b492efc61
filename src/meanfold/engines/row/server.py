"""One fitted state, ready to encode single rows."""

import re
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.dates import ISO
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column, from_objects
from meanfold.data.threads import run_all, thread_count, turn_at
from meanfold.data.values import Kind
from meanfold.engines import memory
from meanfold.engines.row.program import Program, Row
from meanfold.errors import MeanfoldError, WrongTypeError, choices, listed
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.times import read_times, ticks
from meanfold.state.fitted import Fitted


class Server:
    """Its look-up tables are built by the first row, and only read after that."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._program: Program | None = None
        self._columns = fitted.plan.needed
        self._needed = set(self._columns)

    def encode(self, row: Row, n_jobs: Any) -> dict[str, float]:
        program = self._program or self._build(n_jobs)
        if type(row) is not dict or not row.keys() >= self._needed:
            row = self._by_name(row, self._columns)
        if self._is_after_history is not None and not self._is_after_history(row):
            return dict(memory.transform(self.fitted.served, RowsFrame([row], self._columns), 1))
        encoded = program.run(row)
        if self._rounded:
            return dict(zip(encoded, array("f", encoded.values()), strict=True))
        return encoded

    def _build(self, n_jobs: Any) -> Program:
        with turn_at(self):
            if self._program is None:
                plan, timeline = self.fitted.plan, self.fitted.timeline
                self._rounded = plan.options.dtype == "float32"
                self._is_after_history = _after_history(timeline) if timeline else None
                levels = max(
                    (len(table.levels) for table in self.fitted.tables.values()), default=0
                )
                [self._program] = run_all(
                    [lambda: Program(self.fitted.served)], thread_count(n_jobs, levels)
                )
            return self._program

    def _by_name(self, row: Any, columns: Sequence[str]) -> Row:
        """The row under the names of the plan: labels as text, and positions if it had none."""
        if not hasattr(row, "items") or hasattr(row, "columns"):  # a data frame has items too
            raise WrongTypeError(
                f"transform_one takes a dict with a value for each of {listed(columns)}, "
                f"not a {type(row).__name__}. For a table, use transform."
            )
        by_position = {} if self.fitted.named else dict(enumerate(self.fitted.plan.columns))
        named = {by_position.get(label, str(label)): value for label, value in row.items()}
        if missing := [name for name in columns if name not in named]:
            raise MeanfoldError(
                f"The row lacks {listed(missing)}; for a missing value give None. "
                f"{choices(missing[0], named)}"
            )
        return named


def _after_history(timeline: Timeline) -> Callable[[Row], bool]:
    """A test that holds only where a row sees the end of history, whose values are at hand."""
    timing = timeline.timing
    if timing.stale == "error" or (timing.stale == "literal" and timing.lengths):
        return lambda row: False
    name = timing.column
    delay = timing.delay
    end = float(timeline.end[0])

    def is_after(row: Row) -> bool:
        time, kind = read_time(row[name], name)
        if kind != timeline.kind:
            return False
        timeline.require_untrimmed_for(time)
        # As floats, a time too close to tell is not after, and takes the exact way.
        return float(time - delay) > end

    return is_after


_NANOSECONDS = re.compile(r"\.\d{7}")
# Looking up a member of an enum is slow beside the reading of one time.
_NUMBER, _NAIVE, _ZONED = Kind.NUMBER, Kind.DATETIME, Kind.ZONED_DATETIME
_EPOCHS = {_NAIVE: datetime(1970, 1, 1), _ZONED: datetime(1970, 1, 1, tzinfo=UTC)}


def read_time(value: Any, name: str) -> tuple[int | float, Kind]:
    # Python reads ISO text faster than Arrow, but only to the microsecond.
    if type(value) is str and ISO.fullmatch(value) and not _NANOSECONDS.search(value):
        with suppress(ValueError):  # A date that does not exist is refused below.
            value = datetime.fromisoformat(value)
    if type(value) in (int, float) and abs(value) < 2**63:
        return value, _NUMBER
    if type(value) is datetime and 1678 <= value.year <= 2261:
        kind = _NAIVE if value.utcoffset() is None else _ZONED
        return ticks(value - _EPOCHS[kind]), kind
    if type(value).__name__ == "Timestamp" and 1678 <= value.year <= 2261:  # of pandas
        return value.value, _NAIVE if value.tzinfo is None else _ZONED
    times = read_times(as_column(value), name)
    return times.ticks.item(), times.kind


class RowsFrame(Frame):
    """Rows as a table, whose result is a dict of its first row."""

    library = "python"

    def __init__(self, rows: Sequence[Row], names: Sequence[str]) -> None:
        super().__init__(rows, names)

    def column(self, name: str) -> pa.Array:
        values = [row[name] for row in self.native]
        return as_column(values[0]) if len(values) == 1 else from_objects(values)

    def with_columns(self, order: Sequence[str], names: Sequence[str], values: Floats) -> Any:
        return dict(zip(names, values[:, 0].tolist(), strict=True))
