"""The record of a search: each candidate that was measured, the bar it had to pass, and its fate.

`report_of` turns that record into ``report_``. While the search runs, `Progress` tells of it.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, ClassVar, Literal, TypeAlias

import pyarrow as pa
from scipy import special

from meanfold.data.frames import make_frame
from meanfold.keys import Key
from meanfold.search.gain import Gain

HINT_Z = 2.5
"""This z is enough for a count or a term of the joint score, which do little harm if idle."""

_FALSE_SHARE = 0.02
"""The aim for the share of findings that are chance and, on pure noise, the chance of any."""

_FEWEST_TRIED = 10
"""However few candidates there are, the bar is at least that for one finding among this many."""

_QUIET_SECONDS = 10.0
"""Under ``progress="auto"``, a search says nothing until it has taken this long."""

_SECONDS_BETWEEN_LINES = 5.0

TrialKind: TypeAlias = Literal[
    "bins", "exact", "calendar", "tokens", "items", "cross", "joint", "count"
]
Decision: TypeAlias = Literal[
    "added",
    "in bundle",
    "in joint",
    "over budget",
    "name taken",
    "too small",
    "no gain",
    "replaced",
]

_IN_USE: tuple[Decision, ...] = ("added", "in bundle", "in joint")
"""The decisions that put a candidate to use, in the order in which the report lists them."""

_REPORT_COLUMNS = pa.schema(
    {
        "key": pa.string(),
        "kind": pa.string(),
        "levels": pa.int64(),
        "gain": pa.float64(),
        "z": pa.float64(),
        "decision": pa.string(),
    }
)


@dataclass
class Trial:
    """A key, or the count of a key, that was measured."""

    kind: TrialKind
    key: Key
    n_levels: int | None
    """The key's levels in the sample, or None if a row does not have exactly one."""
    gain: Gain
    """The gain over all that had been accepted when the key was last measured."""
    decision: Decision = "no gain"

    @property
    def name(self) -> str:
        return self.key.name


@dataclass
class BundleTrial:
    """A bundle of outputs that was put to the boosted model."""

    name: str
    gain: Gain
    decision: Decision = "no gain"

    kind: ClassVar[str] = "bundle"
    n_levels: ClassVar[None] = None


def least_z(n_tried: int, n_accepted: int = 0) -> float:
    """The z that chance is unlikely to reach among so many (Benjamini and Hochberg, 1995).

    The more were accepted before, the lower the bar. Out of fold, two rows of a level vouch for
    each other, so each pair counts twice and z has a variance of up to 2.
    """
    share_accepted = (n_accepted + 1) / max(n_tried, _FEWEST_TRIED)
    chance = _FALSE_SHARE * min(share_accepted, 1 / _FEWEST_TRIED)
    return float(-special.ndtri(chance)) * math.sqrt(2)


def report_of(
    trials: Sequence[Trial | BundleTrial],
    readings: Mapping[str, str],
    n_unread: Mapping[str, int],
    library: str,
) -> Any:
    """A frame of the trials, those in use first and then by gain, and of each column's reading."""
    rows = [
        {
            "key": trial.name,
            "kind": trial.kind,
            "levels": trial.n_levels,
            "gain": 100 * trial.gain.share,
            "z": trial.gain.z,
            "decision": trial.decision,
        }
        for trial in sorted(trials, key=_place_in_report)
    ]
    for column, reading in readings.items():
        decision = f"read as {reading}"
        if count := n_unread.get(column):
            decision += "; 1 cell was not" if count == 1 else f"; {count} cells were not"
        rows.append({"key": column, "kind": "column", "decision": decision})
    return make_frame(pa.Table.from_pylist(rows, _REPORT_COLUMNS), library)


def _place_in_report(trial: Trial | BundleTrial) -> tuple[int, float]:
    section = _IN_USE.index(trial.decision) if trial.decision in _IN_USE else len(_IN_USE)
    return section, -trial.gain.share


class Progress:
    """Tells how far a search has come, which may screen up to ``budget`` crosses.

    It writes plain lines to standard error, which also read well in a log or among parallel fits.
    """

    def __init__(self, show: bool | Literal["auto"], budget: int) -> None:
        self._show = show
        self._budget = budget
        self._started = monotonic()
        self._next_line_at = self._started + (_QUIET_SECONDS if show == "auto" else 0.0)
        self._has_spoken = False

    def update(self, n_screened: int, n_accepted: int) -> None:
        if self._is_line_due():
            self._say(
                f"{n_screened:,} of at most {self._budget:,} crosses tried, {n_accepted} keys found"
            )

    def finish(self, n_columns: int) -> None:
        if self._has_spoken or self._is_line_due():
            self._say(f"search done, {n_columns} column(s) added")

    def _is_line_due(self) -> bool:
        return bool(self._show) and monotonic() >= self._next_line_at

    def _say(self, text: str) -> None:
        now = monotonic()
        print(f"AutoTargetEncoder [{now - self._started:.0f} s]: {text}", file=sys.stderr)
        self._next_line_at = now + _SECONDS_BETWEEN_LINES
        self._has_spoken = True
