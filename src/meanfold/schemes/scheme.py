"""What every scheme has in common.

A `Scheme` is the user's choice. With the training rows it is a `BoundScheme`, which gathers for the
`Entries` of any key the evidence that each of them may see.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Operand
from meanfold.data.frames import Frame
from meanfold.data.registry import Saveable
from meanfold.errors import MeanfoldError
from meanfold.evidence.sums import Evidence
from meanfold.keys import Naming
from meanfold.schemes.history import History
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.timing import Timing
from meanfold.statistics.statistic import Statistic
from meanfold.targets.labels import Labels


@dataclass(frozen=True)
class TrainingRows:
    frame: Frame
    labels: Labels
    groups: Integers | None
    """A code for the group of each row."""
    seed: int


@dataclass(frozen=True)
class Entries:
    """The occurrences of a key's levels: one a row or, for `Items`, one for each item of a row."""

    codes: Integers
    n_levels: int
    labels: Labels
    """By entry."""
    rows: Integers | None = None
    """The row of each entry; None where entry and row are the same."""
    summarised: Sequence[Statistic] = ()
    """The statistics whose summaries the evidence must hold."""
    counted: bool = False
    """Whether ``count`` is asked for."""

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Values by row as values by entry."""
        return by_row if self.rows is None else by_row[self.rows]


class VisibleEvidence(NamedTuple):
    """What some cells see."""

    level: Evidence
    overall: Evidence
    """Of all visible rows, whatever their level; never empty. It broadcasts against ``level``."""
    scale: Operand = 1.0
    """All weight over visible weight, where sums must be put on the scale of ``transform``."""


@dataclass(frozen=True)
class VisibleCells:
    """Entries that see the same share a cell, so that a statistic is computed once for them."""

    shape: tuple[int, ...]
    cells: Integers | None
    """The flat index of each entry's cell; None where every entry is its own cell."""
    see: Callable[[slice], VisibleEvidence]
    """What the cells in a block of the last axis see."""


@dataclass(frozen=True)
class KeyEvidence:
    """A bound scheme's answer for one key."""

    total: Evidence
    """By level, over all rows."""
    windows: list[VisibleCells]
    """One for each window."""
    count: VisibleCells | None = None
    """Where ``count`` sees more than the statistics of labels do."""
    history: History | None = None
    """What `Past` keeps for ``transform``."""


class BoundScheme:
    """A scheme bound to the training rows."""

    labels: Labels
    timeline: Timeline | None = None
    """What new rows need of a scheme by which their time matters too."""
    groups: Integers | None = None
    """The groups that the scheme keeps together."""

    def gather(self, entries: Entries) -> KeyEvidence:
        raise NotImplementedError

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        """The (train, test) rows of a scheme that `Scheme.has_splits`."""
        raise NotImplementedError

    def shares(self) -> Iterator[tuple[Floats | Integers, Integers]]:
        """The same as how many times each row's weight counts, and the test rows."""
        for train, test in self.splits():
            yield np.bincount(train, minlength=len(self.labels)), test


class Scheme(Saveable):
    """The base of what users pass as ``cv``."""

    has_splits: ClassVar[bool] = False
    """Whether it is a few (train, test) splits, so that anything can be refitted in each."""
    gives_totals: ClassVar[bool] = True
    """Whether sums and counts of training rows are on the scale of those of new rows."""
    leaves_one_out: ClassVar[bool] = False
    """Whether two rows of a level differ only by what they are themselves."""
    takes_missing_labels: ClassVar[bool] = False
    blur: float | Literal["auto"] = 0.0
    """The noise on the means of training rows, as `Past` describes it."""

    @property
    def time_column(self) -> str | None:
        """Set where a new row's time decides what it sees, as it does for a training row."""
        return None

    @property
    def group_column(self) -> str | None:
        """The column whose equal values the scheme keeps together."""
        return None

    @property
    def fold_column(self) -> str | None:
        """A column that new rows do not have."""
        return None

    @property
    def known_column(self) -> str | None:
        """When labels became known. It gives them away, so it is never passed through."""
        return None

    @property
    def timing(self) -> Timing | None:
        """Which labels a new row sees, given its time. None where it sees all training rows."""
        return None

    @property
    def window_labels(self) -> tuple[str | None, ...]:
        """What each window adds to the names of its outputs."""
        timing = self.timing
        return tuple(stretch.label for stretch in timing.stretches) if timing else (None,)

    @property
    def lengths(self) -> list[float]:
        """The lengths of the windows and the half-life, in the unit of the times."""
        timing = self.timing
        return timing.lengths if timing else []

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the scheme reads."""
        names = (self.time_column, self.group_column, self.fold_column)
        return tuple(name for name in names if name is not None)

    @property
    def is_random(self) -> bool:
        """Whether ``random_state`` changes what a row sees."""
        return False

    @property
    def is_dealt(self) -> bool:
        """Whether it draws the folds itself, and so can keep groups together or part counts."""
        return False

    def forgets(self, window: int) -> bool:
        """Whether old labels fade or drop out of the window with that number."""
        timing = self.timing
        return timing is not None and timing.forgets(window)

    def resolve(self, name_of: Naming) -> Self:
        """The same scheme with its columns given by name."""
        return self

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> str | None:
        """For a scheme that goes by the positions of rows, what to use on a lazy frame."""
        return "Put each row's fold in a column and use cv=mf.Folds(column='fold'), or mf.Past."

    def can_become(self, other: object) -> bool:
        """Whether a fitted encoder can change to another ``cv`` without a refit."""
        return False

    def for_chunk(self, *, labelled: bool) -> Self:
        """The scheme for rows that are added to a fit, which are judged only with it."""
        return self

    def bind(self, rows: TrainingRows) -> BoundScheme:
        raise NotImplementedError


def require_groups_apart(straddles: np.ndarray | bool, scheme: object) -> None:
    if np.any(straddles):
        raise MeanfoldError(
            f"cv={scheme!r} lets rows of one group see each other, so it cannot honour groups=. "
            "Use cv=5 or GroupKFold, or leave groups out."
        )


def is_nested(inner: Integers, n_inner: int, outer: Integers) -> np.ndarray:
    """For each row, whether it has the same outer code as one chosen row of its inner code."""
    chosen = np.zeros(n_inner, outer.dtype)
    chosen[inner] = outer
    return np.asarray(chosen.take(inner) == outer)
