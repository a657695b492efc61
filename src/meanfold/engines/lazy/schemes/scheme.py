"""What a scheme is on an engine: a way to put beside each row the evidence that it may see."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from meanfold.data.arithmetic import Operand
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.evidence_columns import SumColumns, VisibleSums
from meanfold.errors import UnsupportedError
from meanfold.keys import Key
from meanfold.schemes import Scheme
from meanfold.state.fitted import Fitted

if TYPE_CHECKING:
    from meanfold.engines.lazy.training import LazyTraining


class LazyScheme:
    """The lazy form of a scheme. ``class Form(LazyScheme, scheme=Folds)`` registers one."""

    _forms: ClassVar[dict[type[Scheme], type["LazyScheme"]]] = {}

    rows: Lazy
    """The rows to encode, with the columns that the scheme adds."""
    overall: SumColumns
    """Of all visible rows, whatever their level; never empty."""
    scale: Operand = 1.0
    context: Sequence[str] = ()
    """The columns that decide, with its level, what a row sees."""
    has_cells = False
    """Whether statistics can be computed on the tables of `cells_of` instead of on the rows."""

    def __init_subclass__(cls, *, scheme: type[Scheme] | None = None) -> None:
        if scheme is not None:
            cls._forms[scheme] = cls

    @classmethod
    def form_of(cls, scheme: Scheme) -> type["LazyScheme"]:
        if type(scheme) not in cls._forms:
            raise UnsupportedError(f"cv={scheme!r} has no form for lazy frames. Fit it in memory.")
        return cls._forms[type(scheme)]

    @classmethod
    def fit(cls, training: "LazyTraining") -> Fitted:
        """Only for a scheme with a time column, as no other changes the fitted state."""
        raise NotImplementedError

    @classmethod
    def train(cls, training: "LazyTraining") -> tuple[Fitted, "LazyScheme"]:
        """The fitted state, and the scheme bound to the training rows."""
        raise NotImplementedError

    def cells_of(self, key: Key) -> Lazy:
        """A row for each level and `context` that occurs, if the scheme `has_cells`."""
        raise NotImplementedError

    def begin(self, frame: Lazy) -> Lazy:
        """Add the columns that `overall` and `scale` read."""
        return frame

    def join(self, frame: Lazy, entries: Lazy, key: Key, prefix: str) -> tuple[Lazy, VisibleSums]:
        """Add the columns that the visible reads, under names with the prefix.

        ``entries`` are the same rows before any join, for a scheme that must read them twice.
        """
        raise NotImplementedError
