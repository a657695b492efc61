"""Which stretch of time a row sees, in plain numbers.

`Past` takes durations as users write them, and its `Timing` holds them as ticks. Every engine, for
encoders and aggregators alike, reads the `Timing` and never the durations themselves.

All lengths are counted back from a row's *cut-off*, which is its time less the delay::

    cut-off - start          cut-off - end    cut-off     time
           [------ stretch ------)               |- delay -|
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from meanfold.errors import StaleRowsError
from meanfold.schemes.times import Ticks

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
    """The age at which a label counts half. Ages are counted from the cut-off."""
    stale: Stale = "literal"

    @property
    def reach(self) -> Ticks:
        """How long before the cut-off the earliest stretch starts, or 0 if none has a start."""
        return max((stretch.start or 0 for stretch in self.stretches), default=0)

    @property
    def lengths(self) -> list[Ticks]:
        """The lengths of the windows and the half-life. Without any, no label is ever forgotten."""
        lengths = [
            stretch.start - stretch.end for stretch in self.stretches if stretch.start is not None
        ]
        if self.half_life is not None:
            lengths.append(self.half_life)
        return lengths

    @property
    def edges(self) -> list[Ticks]:
        """The distinct distances from the cut-off at which a stretch ends or starts."""
        ends = [stretch.end for stretch in self.stretches]
        starts = [stretch.start for stretch in self.stretches if stretch.start is not None]
        return list(dict.fromkeys([*ends, *starts]))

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
