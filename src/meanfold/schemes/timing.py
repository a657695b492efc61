"""Which stretch of time a row sees, in plain numbers.

`Past` takes durations as users write them, and its `Timing` holds them as ticks. Every engine, for
encoders and aggregators alike, reads the `Timing` and never the durations themselves.

All lengths are counted back from a row's *cut-off*, which is its time less the delay::

    cut-off - start          cut-off - end    cut-off     time
           [------ stretch ------)               |- delay -|

Under periods, ticks count whole periods, and a lag is a stretch that is one tick long. A column
becomes ticks by `Timing.read`, and a single value by `Timing.read_one`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Mask
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, decoded, kind_of, to_mask
from meanfold.errors import DataError, StaleRowsError
from meanfold.schemes.periods import Periods
from meanfold.schemes.times import (
    Ticks,
    Times,
    frequency_of,
    parsed_times,
    read_time,
    read_times,
    require_label_times,
    require_labels_follow_rows,
    require_same_kind,
)

Stale: TypeAlias = Literal["freeze", "literal", "error"]
"""What a row gets whose cut-off lies after the last label. `Past` describes the choices."""


@dataclass(frozen=True)
class Stretch:
    """The labels that a row sees for one window of outputs."""

    label: str | None = field(default=None, compare=False)
    """What the window adds to the names of its outputs, if anything."""
    start: Ticks | None = None
    """How long before the cut-off the stretch starts. None stands for all of history."""
    end: Ticks = 0
    """How long before the cut-off the stretch ends. A label of exactly that age is not seen."""
    lag: int | None = None
    """Which lag the stretch is, if it is no window. A lag neither freezes nor fades."""

    @property
    def edges(self) -> tuple[Ticks, ...]:
        """The `end` and, if there is one, the `start`."""
        return (self.end,) if self.start is None else (self.end, self.start)


@dataclass(frozen=True)
class Timing:
    """All that decides which labels a row sees, given its time. Evidence adds where it agrees."""

    column: str
    """The column that says when a row happened."""
    label_column: str
    """The column from whose times labels count. Unless ``known`` is given, it is `column`."""
    stretches: tuple[Stretch, ...] = (Stretch(),)
    """One stretch for each window of outputs."""
    delay: Ticks = 0
    half_life: Ticks | None = None
    """The age at which a label counts half in a window. Ages are counted from the cut-off."""
    stale: Stale = "literal"
    periods: Periods | None = None
    """How times are cut down to whole periods, if they are."""

    def read(self, frame: Frame) -> Times:
        """When some rows happened, in the ticks of the history."""
        return self._cut(self.read_exact(frame))

    def read_exact(self, frame: Frame) -> Times:
        """When some rows happened, before their times are cut down to periods."""
        return read_times(self._times_in(frame, self.column), self.column)

    def _times_in(self, frame: Frame, name: str) -> pa.Array:
        if self.periods is not None:
            self.periods.require_fine_enough(frame.frequency(name), name)
        return frame.times(name)

    def read_one(self, value: Any) -> tuple[Ticks, Kind]:
        """What `read` gives a single value of the time column, but far faster."""
        if self.periods is None:
            return read_time(value, self.column)
        self.periods.require_fine_enough(frequency_of(value), self.column)
        time, kind = read_time(value, self.column)
        return self.periods.of_value(time), kind

    def read_label_times(self, frame: Frame, labelled: Mask) -> np.ndarray:
        """When each row's label became known, by `label_column`.

        A row without a label gets its own time, whatever that column holds there.
        """
        known = self.label_column
        if known not in frame.position:
            raise DataError(
                "X lacks the column {column!r}, which says when each label became known.",
                "Give it with all labelled rows.",
                column=known,
            )
        row_times = self.read(frame)
        column = parsed_times(decoded(self._times_in(frame, known)).filter(labelled), known)
        if kind_of(column.type) == Kind.NUMBER:
            is_valid = np.isfinite(column.to_numpy(zero_copy_only=False).astype(float))
        else:
            is_valid = to_mask(column.is_valid())
        require_label_times(known, int((~is_valid).sum()))
        require_same_kind(self.column, known, row_times.kind, kind_of(column.type))
        label_times = self._cut(read_times(column, known)).ticks
        n_early = int((label_times < row_times.ticks[labelled]).sum())
        require_labels_follow_rows(self.column, known, n_early)
        times = row_times.ticks.astype(np.result_type(row_times.ticks, label_times))
        times[labelled] = label_times
        return times

    def _cut(self, times: Times) -> Times:
        if self.periods is None:
            return times
        return times._replace(ticks=self.periods.of_column(times.ticks))

    @property
    def lags(self) -> list[int]:
        """The lags among the stretches."""
        return [stretch.lag for stretch in self.stretches if stretch.lag is not None]

    @property
    def refuses_late_lags(self) -> bool:
        """Whether a row is refused if one of its lags lies after the last label."""
        return bool(self.lags) and self.stale != "literal"

    def last_cutoff(self, end: np.ndarray) -> np.ndarray:
        """The latest cut-off that is not stale, given the last labelled time.

        That is the ``end`` itself or, under periods, the period after it, which misses no label.
        """
        return end if self.periods is None else end + 1

    def half_life_in(self, window: int) -> Ticks | None:
        """The half-life of the labels in the stretch with that number."""
        return self.half_life if self.stretches[window].lag is None else None

    @property
    def reach(self) -> Ticks:
        """How long before the cut-off the earliest stretch starts, or 0 if none has a start."""
        return max((stretch.start or 0 for stretch in self.stretches), default=0)

    @property
    def lengths(self) -> list[Ticks]:
        """The lengths of the stretches and the half-life. Without any, no label is forgotten."""
        return [1] * len(self.lags) + self.window_lengths

    @property
    def window_lengths(self) -> list[Ticks]:
        """The `lengths` but for those of lags."""
        windows = [stretch for stretch in self.stretches if stretch.lag is None]
        lengths = [window.start - window.end for window in windows if window.start is not None]
        if self.half_life is not None:
            lengths.append(self.half_life)
        return lengths

    @property
    def edges(self) -> list[Ticks]:
        """The distinct distances from the cut-off at which a stretch ends or starts."""
        return list(dict.fromkeys(edge for stretch in self.stretches for edge in stretch.edges))

    def forgets(self, window: int) -> bool:
        """Whether old labels fade or drop out of the window with that number."""
        return self.half_life is not None or self.stretches[window].start is not None

    def require_fresh(self, n_stale: int) -> None:
        """Under ``stale="error"``, refuse rows whose cut-off lies after the last label."""
        if n_stale and self.stale == "error":
            raise StaleRowsError(
                "In {count:,} row(s), {column!r} less the delay is after the last labelled time, "
                "and stale='error'.",
                "Add newer history with partial_fit, or use stale='freeze' or 'literal'.",
                parameter="cv",
                column=self.column,
                count=n_stale,
            )
