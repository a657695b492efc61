"""What every scheme has in common.

A `Scheme` is the user's choice. Bound to the training rows it is a `BoundScheme`, which turns the
`Entries` of any key into a `VisibleCells`: the evidence that each entry may see.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Operand
from meanfold.data.frames import Frame
from meanfold.evidence.sums import Evidence
from meanfold.keys.key import Naming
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
    quantiles: Mapping[str, float] = field(default_factory=dict)
    """The order statistics that the evidence must hold."""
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
    history: Any = None
    """What `Past` keeps for ``transform``."""


class BoundScheme:
    """A scheme bound to the training rows."""

    labels: Labels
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


class Scheme:
    """The base of what users pass as ``cv``."""

    has_splits: ClassVar[bool] = False
    """Whether it is a few (train, test) splits, so that anything can be refitted in each."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the scheme reads."""
        return ()

    @property
    def is_random(self) -> bool:
        """Whether ``random_state`` changes what a row sees."""
        return False

    @property
    def deals_counts(self) -> bool:
        """Whether it parts the observations of a counted row."""
        return False

    def resolve(self, name_of: Naming) -> Self:
        """The same scheme with its columns given by name."""
        return self

    def refusal(self, statistic: Statistic) -> str | None:
        """Why the scheme cannot give a statistic, if it cannot."""
        if statistic.quantile is None or self.has_splits:
            return None
        return (
            "it does not subtract, so it would have to be computed afresh for every row. "
            "Use cv=5, Folds(...) or a splitter such as TimeSeriesSplit"
        )

    def bind(self, rows: TrainingRows) -> BoundScheme:
        raise NotImplementedError


def require_groups_apart(straddles: np.ndarray | bool, scheme: object) -> None:
    if np.any(straddles):
        raise ValueError(
            f"cv={scheme!r} lets rows of one group see each other, so it cannot honour groups=. "
            "Use cv=5 or GroupKFold, or leave groups out."
        )


def is_nested(inner: Integers, n_inner: int, outer: Integers) -> np.ndarray:
    """For each row, whether it has the same outer code as one chosen row of its inner code."""
    chosen = np.zeros(n_inner, outer.dtype)
    chosen[inner] = outer
    return np.asarray(chosen.take(inner) == outer)
