"""What a scheme is on an engine: a way to put beside each row the evidence that it may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from meanfold.data.arithmetic import Operand
from meanfold.engines.lazy.backends import Engine, Lazy, Relation
from meanfold.engines.lazy.evidence_columns import Parts, found, prefixed
from meanfold.keys import Key
from meanfold.schemes import Scheme
from meanfold.state.fitted import Fitted

if TYPE_CHECKING:
    from meanfold.engines.lazy.inputs import Training


@dataclass(frozen=True)
class VisibleCells:
    """What a row sees of its level, as expressions."""

    windows: Sequence[Parts]
    count: Parts | None = None
    """Where ``count`` sees more than the statistics of labels do."""


class BoundScheme:
    """The base of the schemes, and of the look-up by which new rows see all training rows."""

    scheme: ClassVar[type[Scheme]]
    """The scheme whose lazy form this is."""
    rows: Lazy
    """The rows to encode, with the columns that the scheme adds."""
    overall: Parts
    """Of all visible rows, whatever their level; never empty."""
    scale: Operand = 1.0
    context: Sequence[str] = ()
    """The columns that decide, with its level, what a row sees."""

    @classmethod
    def fit(cls, training: "Training") -> Fitted:
        """Only for a scheme with a time column, as no other changes the fitted state."""
        raise NotImplementedError

    @classmethod
    def train(cls, training: "Training") -> tuple[Fitted, "BoundScheme"]:
        """The fitted state, and the scheme bound to the training rows."""
        raise NotImplementedError

    def begin(self, frame: Lazy) -> Lazy:
        """Add the columns that `overall` and `scale` read."""
        return frame

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleCells]:
        """Add the columns that the visible reads, under names with the prefix.

        ``entries`` are the same rows before any join, for a scheme that must read them twice.
        """
        raise NotImplementedError


def look_up(
    engine: Engine,
    frame: Lazy,
    table: Relation,
    on: Sequence[str],
    names: Sequence[str],
    prefix: str,
) -> tuple[Lazy, Parts]:
    """Put a table's parts beside the rows."""
    into = prefixed(prefix, names)
    return engine.look_up(frame, table, on, into), found(into)
