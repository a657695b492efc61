"""The record of a search: each candidate that was measured, and what became of it."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal, TypeAlias

import pyarrow as pa
from scipy import special

from meanfold.data.frames import make_frame
from meanfold.keys import Key
from meanfold.search.gain import Gain

_FALSE_SHARE = 0.02
"""The aim for the share of findings that are chance and, on noise, the chance of any."""

HINT_Z = 2.5
"""Enough for a count or a member of the joint score, which do little harm where they are idle."""

TrialKind: TypeAlias = Literal[
    "bins", "exact", "calendar", "tokens", "items", "cross", "joint", "count", "bundle"
]
Decision: TypeAlias = Literal[
    "added", "in bundle", "in joint", "over budget", "name taken", "too small", "no gain"
]


@dataclass
class Trial:
    kind: TrialKind
    key: Key
    n_levels: int | None
    gain: Gain
    """Over what had been accepted when it was last measured."""
    decision: Decision = "no gain"


def least_z(n_tried: int, n_found: int = 0) -> float:
    """The z that chance is unlikely to reach among so many (Benjamini and Hochberg, 1995).

    Out of fold, two rows of a level vouch for each other, so each pair counts twice and z has a
    variance of up to 2.
    """
    chance = _FALSE_SHARE * min((n_found + 1) / max(n_tried, 10), 0.1)
    return float(-special.ndtri(chance)) * math.sqrt(2)


def report(trials: Sequence[Trial], readings: Mapping[str, str], library: str) -> Any:
    """What is used comes first, then the largest gain, and last what each column was taken for."""
    places = {"added": 0, "in bundle": 1, "in joint": 2}
    rows = sorted(trials, key=lambda trial: (places.get(trial.decision, 3), -trial.gain.share))
    blanks, read_as = [None] * len(readings), [f"read as {kind}" for kind in readings.values()]
    columns = {
        "key": pa.array([*(trial.key.name for trial in rows), *readings], pa.string()),
        "kind": pa.array([trial.kind for trial in rows] + ["column"] * len(blanks), pa.string()),
        "levels": pa.array([trial.n_levels for trial in rows] + blanks, pa.int64()),
        "gain": pa.array([100 * trial.gain.share for trial in rows] + blanks, pa.float64()),
        "z": pa.array([trial.gain.z for trial in rows] + blanks, pa.float64()),
        "decision": pa.array([trial.decision for trial in rows] + read_as, pa.string()),
    }
    return make_frame(columns, library)


_QUIET_SECONDS = 10.0
_SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """Plain lines on standard error, which also read well in a log or among parallel fits."""

    def __init__(self, show: bool | str, budget: int) -> None:
        self._show, self._budget, self._started = show, budget, monotonic()
        self._due = self._started + (_QUIET_SECONDS if show == "auto" else 0.0)
        self._spoke = False

    def update(self, screened: int, found: int) -> None:
        if self._show and monotonic() >= self._due:
            self._say(f"{screened:,} of at most {self._budget:,} crosses tried, {found} keys found")

    def finish(self, columns: int) -> None:
        if self._spoke or (self._show and monotonic() >= self._due):
            self._say(f"search done, {columns} column(s) added")

    def _say(self, text: str) -> None:
        now = monotonic()
        print(f"AutoTargetEncoder [{now - self._started:.0f} s]: {text}", file=sys.stderr)
        self._due, self._spoke = now + _SECONDS_BETWEEN_LINES, True
