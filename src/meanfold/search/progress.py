"""Telling how far a search has come."""

import sys
from time import monotonic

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
