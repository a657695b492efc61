"""The two warnings of ``transform``: for training rows, and for far too many unseen levels.

A fit makes an `Alarms`, which is kept and saved beside the fitted state. `training_rows` and
`unseen` hold the two tests, and `unread` gives the second warning for text that is spelled in a new
way. The alarms only look: no encoded value depends on them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from meanfold.alarms.training_rows import KnownRows, other_columns
from meanfold.alarms.unread import Unread, added, count_unread, warn_of_unread
from meanfold.alarms.unseen import UnseenWatch, shares_in_new_groups
from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.engines.memory.apply import Watch
from meanfold.errors import LeakageWarning, advise
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted

_FEWEST_KNOWN_ROWS = 10
"""A smaller table or chunk is not remembered, since all its rows can come again by chance."""


@dataclass(frozen=True, eq=False)
class Alarms:
    """What the two alarms need to know besides the fitted state."""

    known_rows: KnownRows = field(default_factory=KnownRows)
    """The fingerprints of a sample of the training rows."""
    group_shares: Mapping[str, float] | None = None
    """After a fit with groups, the share of a new group's rows that may be unseen, by the name of
    the key. A key that is left out may be all new. After a fit without groups, this is None."""
    unread: Mapping[str, Unread] = field(default_factory=dict)
    """For each column that is read as numbers or dates, how many training cells were not."""
    _expected_shares: dict[str, float] = field(default_factory=dict, init=False, repr=False)
    """The cache in which `UnseenWatch` keeps each key's expected share of unseen rows."""

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        frame: Frame,
        groups: Integers | None = None,
        *,
        fewest: int = _FEWEST_KNOWN_ROWS,
    ) -> "Alarms":
        """Make the alarms for training rows in memory. Under ``fewest`` rows are not remembered."""
        plan = EncoderPlan.of(fitted)
        known_rows = KnownRows.of(plan, frame) if frame.n_rows >= fewest else KnownRows()
        return cls(known_rows, shares_in_new_groups(plan, frame, groups), count_unread(plan, frame))

    @classmethod
    def of_lazy_fit(cls, *, has_groups: bool) -> "Alarms":
        """Make the alarms for a fit on a lazy engine, whose rows never come into memory."""
        return cls(group_shares={} if has_groups else None)

    def __add__(self, other: "Alarms") -> "Alarms":
        """Return the alarms for the rows of both."""
        shares = _smaller_shares(self.group_shares, other.group_shares)
        return Alarms(self.known_rows + other.known_rows, shares, added(self.unread, other.unread))

    def without(self, fitted: Fitted, frame: Frame) -> "Alarms":
        """Return the alarms after the training rows in ``frame`` were taken out."""
        return replace(self, known_rows=self.known_rows.without(EncoderPlan.of(fitted), frame))

    def for_columns(self, before: Fitted, after: Fitted) -> "Alarms":
        """Return the alarms after columns were dropped, which turned one state into the other."""
        if other_columns(EncoderPlan.of(before)) == other_columns(EncoderPlan.of(after)):
            return self
        # No column can be taken out of a fingerprint, so only those of the keys remain of use.
        return replace(self, known_rows=KnownRows(by_keys=self.known_rows.by_keys))

    def transform(self, fitted: Fitted, frame: Frame, encode: Callable[[Watch], Any]) -> Any:
        """Have the new rows in ``frame`` encoded, and warn of what is wrong with them."""
        unseen = UnseenWatch(fitted, frame, self.group_shares, self._expected_shares)
        result = encode(unseen.see)
        if self.known_rows.is_among(EncoderPlan.of(fitted), frame):
            advise(
                "`transform` was given rows that the encoder was fitted on, so their encodings "
                "contain their own labels, and a model trained or scored on them looks better "
                "than it is.",
                "Use what `fit_transform` returns for training rows, and `transform` only for new "
                "ones.",
                category=LeakageWarning,
            )
        warn_of_unread(fitted.plan, frame, self.unread)
        unseen.warn()
        return result

    def with_chunk(self, fitted: Fitted, frame: Frame) -> "Alarms":
        """Return the alarms after more training rows, and warn if those are spelled otherwise."""
        warn_of_unread(fitted.plan, frame, self.unread)
        return self + Alarms.of(fitted, frame)


def _smaller_shares(
    first: Mapping[str, float] | None, second: Mapping[str, float] | None
) -> Mapping[str, float] | None:
    """Combine the ``group_shares`` of two fits. More groups can only make fewer levels new."""
    if first is None:
        return second
    if second is None:
        return first
    return {name: min(first.get(name, 1), second.get(name, 1)) for name in {**first, **second}}
