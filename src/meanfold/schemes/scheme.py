"""What every scheme has in common.

A `Scheme` is the user's choice of ``cv``. Bound to the `TrainingRows`, it is a `BoundScheme`. That
takes the `Entries` of any key and gathers a `KeyEvidence`: the totals of each level, and what each
entry may see. Statistics and smoothing are computed from that, and know nothing of schemes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Operand
from meanfold.data.frames import Frame
from meanfold.data.registry import Saveable
from meanfold.errors import ParameterError
from meanfold.evidence.sums import Evidence
from meanfold.keys import Naming
from meanfold.schemes.history import History
from meanfold.schemes.timeline import Timeline
from meanfold.schemes.timing import Timing
from meanfold.statistics.statistic import Statistic
from meanfold.targets.labels import Labels

MOST_ROWS_SHARED = 99_999
"""A frame of up to so many rows keeps the codes of its columns for the checks around a fit. Of more
rows, those read so few that hashing them again costs less."""


@dataclass(frozen=True)
class TrainingRows:
    """All that a scheme may read of the training data."""

    frame: Frame
    labels: Labels
    groups: Integers | None
    """A code for the group of each row, or None if the rows are independent."""
    seed: int


@dataclass(frozen=True)
class Entries:
    """The occurrences of a key's levels: one a row or, for `Items`, one for each item of a row."""

    codes: Integers
    """The level of each entry."""
    n_levels: int
    labels: Labels
    """The label and weight of each entry."""
    rows: Integers | None = None
    """The row of each entry; None where entry and row are the same."""
    summarised: Sequence[Statistic] = ()
    """The statistics whose summaries the evidence must hold."""
    counted: bool = False
    """Whether ``count`` is asked for."""
    ranked: Labels | None = None
    """Labels with the same values, whose `Labels.rankings` other keys share."""

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Turn a value for each row into a value for each entry."""
        return by_row if self.rows is None else by_row[self.rows]


class VisibleEvidence(NamedTuple):
    """The evidence from which the statistics of some `VisibleCells` are computed."""

    level: Evidence
    """The visible rows of each cell's level."""
    overall: Evidence
    """All visible rows, whatever their level. It is never empty, and broadcasts against `level`."""
    scale: Operand = 1.0
    """All weight over visible weight, where sums must be put on the scale of ``transform``."""


@dataclass(frozen=True)
class VisibleCells:
    """What the entries of a key see.

    Entries that see the same rows share a cell, so that a statistic is computed once for them.
    """

    shape: tuple[int, ...]
    """The shape of the array of cells, such as (folds, levels)."""
    cells: Integers | None
    """The flat index of each entry's cell; None where every entry is its own cell."""
    see: Callable[[slice], VisibleEvidence]
    """Computes what the cells in a block of the last axis see."""


@dataclass(frozen=True)
class KeyEvidence:
    """A bound scheme's answer for one key."""

    total: Evidence
    """The evidence of each level, over all rows."""
    windows: list[VisibleCells]
    """What the entries see in each window. Only `Past` can have more than one."""
    count: VisibleCells | None = None
    """What ``count`` sees, if that is more than the statistics of labels may."""
    history: History | None = None
    """The evidence of each level at each moment, which `Past` keeps for ``transform``."""


class BoundScheme:
    """A scheme bound to the training rows."""

    labels: Labels
    """The labels of the rows. Only a scheme that has splits sets them."""
    timeline: Timeline | None = None
    """The history of all rows, if the scheme goes by time or by the order of the rows."""
    groups: Integers | None = None
    """The group of each row, if the scheme keeps groups together."""

    def require_encodable(self) -> None:
        """Refuse training rows that may be fitted, but cannot be given outputs."""

    def gather(self, entries: Entries) -> KeyEvidence:
        """Gather the totals of a key, and what each of its entries may see."""
        raise NotImplementedError

    def splits(self) -> Iterator[tuple[Integers, Integers]]:
        """The (train, test) rows of a scheme that `Scheme.has_splits`."""
        raise NotImplementedError

    def shares(self) -> Iterator[tuple[Floats | Integers, Integers]]:
        """For each split, how many times each row counts in its train part, and its test rows."""
        for train, test in self.splits():
            yield np.bincount(train, minlength=len(self.labels)), test


class Scheme(Saveable):
    """The base of what users pass as ``cv``. The defaults suit a scheme that reads no column."""

    has_splits: ClassVar[bool] = False
    """Whether it is a few (train, test) splits, so that anything can be refitted in each."""
    gives_totals: ClassVar[bool] = True
    """Whether sums and counts of training rows are on the scale of those of new rows."""
    leaves_one_out: ClassVar[bool] = False
    """Whether two rows of a level differ only by what they are themselves."""
    takes_missing_labels: ClassVar[bool] = False
    """Whether a missing label means "not known yet", where other schemes refuse it."""
    blur: float | Literal["auto"] = 0.0
    """The noise on the means of training rows, as `Past` describes it."""

    @property
    def time_column(self) -> str | None:
        """The column whose time decides what a row sees, in training and in ``transform`` alike."""
        return None

    @property
    def group_column(self) -> str | None:
        """The column whose equal values the scheme keeps together."""
        return None

    @property
    def fold_column(self) -> str | None:
        """The column that holds the folds of the training rows. New rows need not have it."""
        return None

    @property
    def known_column(self) -> str | None:
        """The column that says when labels became known. It gives them away, so it is dropped."""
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
        """Return the scheme with its columns given by name, not by position."""
        return self

    def instead_on_engine(self, groups: str | None, adding_row_id: str) -> str | None:
        """What to use instead on a lazy frame, whose rows have no positions. None if this works.

        ``groups`` names the column of groups, and ``adding_row_id`` says how to number the rows.
        """
        return "Put each row's fold in a column and use cv=mf.Folds(column='fold'), or mf.Past."

    def can_become(self, other: object) -> bool:
        """Whether a fitted encoder can change to another ``cv`` without a refit."""
        return False

    def for_chunk(self, *, labelled: bool) -> Self:
        """The scheme for rows that are added to a fit, which are judged only with it."""
        return self

    def bind(self, rows: TrainingRows) -> BoundScheme:
        """Do the work that all keys share, such as drawing the folds."""
        raise NotImplementedError


def require_groups_apart(straddles: np.ndarray | bool, scheme: Scheme) -> None:
    """Refuse a scheme under which any row, as ``straddles`` marks, would see its own group."""
    if np.any(straddles):
        raise ParameterError(
            "`cv={scheme!r}` lets rows of one group see each other, so it cannot honour groups=.",
            "Use cv=5 or GroupKFold, or leave groups out.",
            parameter="cv",
            scheme=scheme,
        )


def is_nested(inner: Integers, n_inner: int, outer: Integers) -> np.ndarray:
    """A mask that is all true exactly if each inner code occurs with a single outer code.

    It marks the rows that have the same outer code as one chosen row of their inner code.
    """
    chosen = np.zeros(n_inner, outer.dtype)
    chosen[inner] = outer
    return np.asarray(chosen.take(inner) == outer)
