"""What an audit found, as plain data, and the words for it."""

from dataclasses import dataclass

import numpy as np

from meanfold.errors import listed
from meanfold.validation.auditing.level_counts import LevelCounts
from meanfold.validation.auditing.plot_data import PlotData
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows

FALSE_ALARMS = 0.001
"""The chance, over all keys and tests of an audit, that the tests allow of flagging in error."""
_NOTABLE_DRIFT = 5.0
_NOTABLE_GAP = 2.0

LEAKS = {
    "own label": (
        "A training row's encoding contains its own label, as an in-sample mean does. Encode the "
        "training rows out of fold, with fit_transform and cv=5."
    ),
    "within level": (
        "Among the rows of a level, the encoding gives away each row's label, as leave-one-out "
        "does. Use a few folds instead (cv=5)."
    ),
    "copies": (
        "Rows are copies of each other, as after oversampling or a bootstrap, and they fall in "
        "different folds, so a row sees its own label in its copy. Encode first and resample "
        "afterwards, or pass groups= with one value for a row and its copies."
    ),
    "gap": (
        "The probe does better on training rows than on fresh ones, beyond chance. Look for rows "
        "that share labels, such as duplicates or groups the encoder does not keep together, and "
        "for a row order that follows the label."
    ),
}
"""By test, the more specific first."""

_NOTES = {
    "too good": (
        "one key alone all but gives the label, on fresh rows too. It may be the label under "
        "another name, or something that is recorded after it. No encoder can mend that: if it is "
        "not known when you predict, leave it out."
    ),
    "reversed": (
        "the encoding runs against the label on training rows and with it on fresh ones, so a "
        "model learns the wrong sign. With few groups, each fold's prior moves against the labels "
        "that it leaves out. Use TargetEncoder with smooth='auto', or more groups."
    ),
    "shifted": (
        "an output that holds no label differs between training and fresh rows, as a count does, "
        "which leaves out the row itself. That is no leak, but a tree that tells levels apart by "
        "their exact counts fails on new rows. Consider leaving it out."
    ),
}


@dataclass(frozen=True)
class Finding:
    """One key. A skill is the percentage of the label's squared error that its probe removes."""

    key: str
    train_skill: float
    fresh_skill: float
    shuffled_skill: float
    margins: tuple[float, float, float]
    """Two standard errors of each of the three."""
    has_signal: bool
    too_good: bool
    """Whether the key alone all but gives a label of fresh rows."""
    shifted: bool
    """Whether there is a gap once the outputs that cannot leak, such as a count, are included."""
    reversed: bool
    """Whether an output follows the label one way on training rows and the other on fresh ones."""
    p_values: dict[str, float]
    """By test, each corrected for all the tests of the audit."""
    counts: LevelCounts
    plot_data: PlotData

    @property
    def leak(self) -> str | None:
        """The test that flags the key."""
        return next((name for name in LEAKS if self.p_values.get(name, 1) <= FALSE_ALARMS), None)

    @property
    def has_unproven_gap(self) -> bool:
        """Whether training rows look clearly better than fresh ones, though no test says so."""
        is_passed = self.verdict in ("useful", "no signal") and "gap" in self.p_values
        return is_passed and self.train_skill - self.fresh_skill > _NOTABLE_GAP

    @property
    def verdict(self) -> str:
        if self.leak:
            return f"leak: {self.leak}"
        if self.too_good:
            return "too good"
        if self.reversed:
            return "reversed"
        if self.shifted:
            return "shifted"
        if "gap" not in self.p_values and self.train_skill - self.fresh_skill > _NOTABLE_DRIFT:
            return "weaker later"
        return "useful" if self.has_signal else "no signal"


class Setting:
    """How the audit was run, in sentences."""

    def __init__(
        self,
        fitted: FittedCopy,
        data: LabelledRows,
        fresh: LabelledRows,
        n_shuffles: int,
        findings: list[Finding],
    ) -> None:
        self.n_shuffles, n_train = n_shuffles, fitted.training.frame.n_rows
        how = "drawn at random"
        if data.moments is not None:
            how = f"the latest by {data.time_column!r}" if data.time_column else "the last"
        elif fresh.groups is not None:
            how = f"from {len(np.unique(fresh.groups)):,} other group(s)"
        self.rows = f"{n_train:,} training rows and {len(fresh):,} fresh ones, {how}"
        self.notes = notes = list[str]()
        if n_train + len(fresh) < len(data):
            notes.append(
                f"Skills come from a sample of the {len(data):,} rows, which understates keys with "
                "many small levels. Levels are counted on all rows."
            )
        if data.copies is not None:
            notes.append("Some rows are copies of others, so each was held out with its copies.")
        if data.moments is not None:
            notes.append("Later rows can be harder because of drift, so a gap alone is no leak.")
        if data.groups is not None and "groups" not in fitted.told:
            notes.append("The encoder takes no groups, so they only decided which rows are fresh.")
        weighted = np.ptp(data.labels.weights()) > 0
        if weighted and "sample_weight" not in fitted.told:
            notes.append("The encoder takes no weights, so they only weigh the scores.")
        self.target = ", ".join(
            f"{target.name!r} ({target.kind})" for target in data.labels.targets.each
        )
        encoder = fitted.given
        named = hasattr(encoder, "get_params")  # another object's repr may hold its address
        self.encoder = " ".join(repr(encoder).split()) if named else type(encoder).__name__
        for verdict, note in _NOTES.items():
            if keys := [finding.key for finding in findings if finding.verdict == verdict]:
                notes.append(f"In {listed(keys)}, {note}")
        if keys := [finding.key for finding in findings if finding.has_unproven_gap]:
            notes.append(
                f"In {listed(keys)}, the skill is higher on training rows than on fresh ones, but "
                "with so few rows or groups chance can do that: see the margins. It takes a gap of "
                "about twice the margins to count as a leak. More rows would narrow them."
            )
