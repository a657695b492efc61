"""What the alarms keep from a fit, and ``transform`` under their watch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from meanfold.alarms.fingerprints import other_columns
from meanfold.alarms.training_rows import KnownRows
from meanfold.alarms.unseen import UnseenWatch, shares_in_new_groups
from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.engines import memory
from meanfold.errors import LeakageWarning, advise
from meanfold.levels import Dictionary
from meanfold.plan.planning import EncoderPlan
from meanfold.state.fitted import Fitted


@dataclass(frozen=True, eq=False)
class Alarms:
    """What the alarms need besides the fitted state."""

    sample: KnownRows = field(default_factory=KnownRows)
    group_shares: Mapping[str, float] | None = None
    """After a fit with groups, `shares_in_new_groups`. A key that is left out may be all new."""
    _expected: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls, plan: EncoderPlan, frame: Frame, groups: Integers | None = None, *, fewest: int = 10
    ) -> "Alarms":
        """From training rows in memory. Under ``fewest`` rows can all come again by chance."""
        if (column := plan.scheme.group_column) in frame.position and frame.n_rows:
            groups = Dictionary.of(frame.column(str(column)))[1]
        shares = None if groups is None else shares_in_new_groups(plan, frame, groups)
        return cls(KnownRows.of(plan, frame) if frame.n_rows >= fewest else KnownRows(), shares)

    @classmethod
    def without_rows(cls, *, grouped: bool) -> "Alarms":
        """After a fit on an engine, whose rows are not read."""
        return cls(group_shares={} if grouped else None)

    def __add__(self, other: "Alarms") -> "Alarms":
        """For the rows of both. More groups only make fewer levels new."""
        known = [side.group_shares for side in (self, other) if side.group_shares is not None]
        shares = {key: min(side.get(key, 1) for side in known) for own in known for key in own}
        return Alarms(self.sample + other.sample, shares if known else None)

    def without(self, plan: EncoderPlan, frame: Frame) -> "Alarms":
        """Return the alarms after the training rows in ``frame`` were taken out."""
        return replace(self, sample=self.sample.without(plan, frame))

    def for_columns(self, before: EncoderPlan, after: EncoderPlan) -> "Alarms":
        """The alarms once columns are dropped. No column can be taken out of a fingerprint."""
        if other_columns(before) == other_columns(after):
            return self
        return replace(self, sample=KnownRows(by_keys=self.sample.by_keys))

    def transform(self, fitted: Fitted, frame: Frame, n_jobs: Any) -> Any:
        """Encode new rows, and warn of what is wrong with them."""
        unseen = UnseenWatch(fitted, frame, self.group_shares, self._expected)
        result = memory.transform(fitted.served, frame, n_jobs, unseen.see)
        if self.sample.is_among(EncoderPlan.of(fitted), frame):
            advise(
                "`transform` was given rows that the encoder was fitted on, so their encodings "
                "contain their own labels, and a model trained or scored on them looks better "
                "than it is.",
                "Use what `fit_transform` returns for training rows, and `transform` only for new "
                "ones.",
                category=LeakageWarning,
            )
        unseen.warn()
        return result
