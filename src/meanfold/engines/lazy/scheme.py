"""What a scheme is on an engine, and the simplest one: leave one out.

A scheme joins to each row the evidence that it may see, and `encode` computes the outputs from
that. A new scheme needs a `LazyScheme`, a function that fits it, and an entry in the table of
`meanfold.engines.lazy.train`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from meanfold.data.arithmetic import Operand
from meanfold.engines.lazy.backends import Lazy, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    SumColumns,
    VisibleSums,
    look_up_sums,
    minus,
    sum_names,
    to_constants,
)
from meanfold.engines.lazy.settle import fitted_from
from meanfold.engines.lazy.training import LazyTraining
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.state.fitted import Fitted


class LazyScheme(ABC):
    """A scheme that is bound to some rows and to the tables that they read."""

    rows: Lazy
    """The rows to encode, with any columns that the scheme adds, such as the fold."""
    context: Sequence[str]
    """The columns of `rows` that decide, together with the level, what a row sees."""
    overall: SumColumns
    """The evidence of all rows that a row sees, whatever their level. It is never empty."""
    scale: Operand = 1.0
    """The weight of all rows over that of the rows which a row sees."""

    def with_overall(self, frame: Lazy) -> Lazy:
        """Add the columns that `overall` and `scale` read, if they are not constants."""
        return frame

    @abstractmethod
    def with_visible(self, frame: Lazy, key: Key, *, entries: Lazy) -> tuple[Lazy, VisibleSums]:
        """Join to a frame the evidence that each of its rows sees of its level.

        Return the frame, and the sums as expressions over it. ``entries`` has the rows of the frame
        before any join, for a scheme that must read them a second time.
        """


def fit_leave_one_out(training: LazyTraining) -> tuple[Fitted, LazyScheme]:
    """Fit, and bind `LeaveOneOut` to the training rows."""
    overall = training.overall()
    levels = training.tally_keys(training.rows)
    return fitted_from(training, overall, levels), LazyLeaveOneOut(training, overall, levels)


class LazyLeaveOneOut(LazyScheme):
    """A row sees its level's evidence less its own."""

    def __init__(
        self, training: LazyTraining, overall: Evidence, levels: Mapping[Path, SizedFrame]
    ) -> None:
        self.rows = training.rows
        self.context = training.weight_and_labels
        self.overall = to_constants(training.plan, overall)
        self._training = training
        self._levels = levels

    def with_visible(self, frame: Lazy, key: Key, *, entries: Lazy) -> tuple[Lazy, VisibleSums]:
        training = self._training
        frame, level_sums = look_up_sums(
            training.engine,
            frame,
            self._levels[key.path],
            training.members.on(key),
            sum_names(training.plan),
            training.members.prefix(key),
        )
        frame = training.with_anchors(key, frame)
        return frame, VisibleSums([minus(level_sums, training.entry_sums(key))])
