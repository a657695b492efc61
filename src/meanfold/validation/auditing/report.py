"""What an audit found, as plain data, and how that is told: as verdicts, a table and text."""

import textwrap
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from meanfold.data.display import aligned, shown
from meanfold.errors import listed
from meanfold.state.summary import RARE
from meanfold.validation.auditing.keys import LevelCounts
from meanfold.validation.auditing.plot_data import PlotData
from meanfold.validation.fitted_copy import FittedCopy
from meanfold.validation.labelled_rows import LabelledRows

FALSE_ALARMS = 0.001
"""The chance that an audit flags an honest key, over all its keys and tests together."""

_NOTABLE_DECLINE = 5.0
"""A key is "weaker later" if it loses more points of skill than this on later rows."""

_NOTABLE_GAP = 2.0
"""A reader may wonder at a gap of more points of skill than this, so it gets a note."""

_TEXT_WIDTH = 88
_HEADER = ("key", "verdict", "train", "fresh", "shuffled", "levels", "unseen", "rare")

_LEGEND = (
    "train, fresh, shuffled: the % of the label's squared error that a small tree removes with "
    "this key alone, on training rows, fresh rows, and training rows with shuffled labels, "
    "± two standard errors. A key is useful if both kinds of rows together show a gain beyond "
    "chance, so a small skill that is sure can be useful where a larger one is not. "
    f"unseen: fresh rows with a new level. rare: rows in levels of fewer than {RARE}."
)


class Leak(StrEnum):
    """The tests that can flag a key. The more specific ones come first, and name the verdict."""

    OWN_LABEL = "own label"
    WITHIN_LEVEL = "within level"
    COPIES = "copies"
    GAP = "gap"


_ADVICE = {
    Leak.OWN_LABEL: (
        "A training row's encoding contains its own label, as an in-sample mean does. Encode the "
        "training rows out of fold, with fit_transform and cv=5."
    ),
    Leak.WITHIN_LEVEL: (
        "Among the rows of a level, the encoding gives away each row's label, as leave-one-out "
        "does. Use a few folds instead (cv=5)."
    ),
    Leak.COPIES: (
        "Rows are copies of each other, as after oversampling or a bootstrap, and they fall in "
        "different folds, so a row sees its own label in its copy. Encode first and resample "
        "afterwards, or pass groups= with one value for a row and its copies."
    ),
    Leak.GAP: (
        "The probe does better on training rows than on fresh ones, beyond chance. Look for rows "
        "that share labels, such as duplicates or groups the encoder does not keep together, and "
        "for a row order that follows the label."
    ),
}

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
"""The explanation of each verdict that is no leak but needs attention."""


@dataclass(frozen=True)
class Finding:
    """The results for one key.

    A skill is the percentage of the label's squared error that the probe removes, and a margin is
    two standard errors of a skill.
    """

    key: str
    train_skill: float
    fresh_skill: float
    shuffled_skill: float
    train_margin: float
    fresh_margin: float
    shuffled_margin: float
    has_signal: bool
    """Whether the probe gains more than chance would give it."""
    too_good: bool
    """Whether the key alone all but gives a label of fresh rows."""
    shifted: bool
    """Whether there is a gap once the outputs that cannot leak, such as a count, are included."""
    reversed: bool
    """Whether an output follows the label one way on training rows and the other on fresh ones."""
    p_values: dict[Leak, float]
    """The p-value of each test that applies, corrected for all the tests of the audit."""
    counts: LevelCounts
    plot_data: PlotData

    @property
    def leak(self) -> Leak | None:
        """The first test that flags the key, if any does."""
        for test in Leak:
            if test in self.p_values and self.p_values[test] <= FALSE_ALARMS:
                return test
        return None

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
        if self._is_split_forward and self.train_skill - self.fresh_skill > _NOTABLE_DECLINE:
            return "weaker later"
        return "useful" if self.has_signal else "no signal"

    @property
    def has_unproven_gap(self) -> bool:
        """Whether training rows look clearly better than fresh ones, though no test says so."""
        if self._is_split_forward or self.verdict not in ("useful", "no signal"):
            return False
        return self.train_skill - self.fresh_skill > _NOTABLE_GAP

    @property
    def _is_split_forward(self) -> bool:
        """Whether the fresh rows are the later ones, which is when gaps are not tested."""
        return Leak.GAP not in self.p_values


class Setting:
    """How an audit was run, in the words that its text and its page share."""

    def __init__(
        self,
        fitted: FittedCopy,
        data: LabelledRows,
        fresh: LabelledRows,
        n_shuffles: int,
        findings: list[Finding],
    ) -> None:
        n_train = fitted.training.frame.n_rows
        targets = data.labels.targets.each
        self.encoder = _encoder_text(fitted.original)
        self.target = ", ".join(f"{target.name!r} ({target.kind})" for target in targets)
        self.rows = f"{n_train:,} training rows and {len(fresh):,} fresh ones, {_origin_of(fresh)}"
        self.n_shuffles = n_shuffles
        self.notes = [
            *_notes_on_rows(fitted, data, n_used=n_train + len(fresh)),
            *_notes_on_keys(findings),
        ]


def headline(findings: list[Finding]) -> str:
    """The result of a whole audit in a line, without a full stop at its end."""
    keys = "1 key" if len(findings) == 1 else f"{len(findings):,} keys"
    n_leaking = sum(finding.leak is not None for finding in findings)
    too_good = [finding.key for finding in findings if finding.too_good]
    sentences = []
    if n_leaking == 1:
        sentences.append(f"1 of {keys} leaks")
    elif n_leaking:
        sentences.append(f"{n_leaking:,} of {keys} leak")
    if len(too_good) == 1:
        sentences.append(f"{listed(too_good)} is too good: check that it is known when you predict")
    elif too_good:
        sentences.append(
            f"{listed(too_good, 3)} are too good: check that they are known when you predict"
        )
    if not sentences:
        return f"No leak found in {keys}"
    return ". ".join(sentences)


def table_cells(finding: Finding) -> list[str]:
    """A key's line in the table of the text and of the page."""
    return [
        shown(finding.key),
        finding.verdict,
        f"{finding.train_skill:z.1f} ±{finding.train_margin:.1f}",
        f"{finding.fresh_skill:z.1f} ±{finding.fresh_margin:.1f}",
        f"{finding.shuffled_skill:z.1f} ±{finding.shuffled_margin:.1f}",
        f"{finding.counts.levels:,}",
        f"{finding.counts.unseen:.1%}",
        f"{finding.counts.rare:.1%}",
    ]


def leaks_by_test(findings: list[Finding]) -> list[tuple[Leak, str, str]]:
    """Each test that flagged some keys, with those keys in words, and the advice."""
    leaks = []
    for test in Leak:
        if keys := [finding.key for finding in findings if finding.leak == test]:
            leaks.append((test, listed(keys), _ADVICE[test]))
    return leaks


def _encoder_text(encoder: object) -> str:
    if not hasattr(encoder, "get_params"):
        return type(encoder).__name__  # The repr of such an object may hold its address.
    return " ".join(repr(encoder).split())


def _origin_of(fresh: LabelledRows) -> str:
    """How the fresh rows were chosen, as the end of a sentence."""
    if fresh.time_column:
        return f"the latest by {fresh.time_column!r}"
    if fresh.moments is not None:
        return "the last"
    if fresh.groups is not None:
        return f"from {len(np.unique(fresh.groups)):,} other group(s)"
    return "drawn at random"


def _notes_on_rows(fitted: FittedCopy, data: LabelledRows, n_used: int) -> list[str]:
    notes = []
    if n_used < len(data):
        notes.append(
            f"Skills come from a sample of the {len(data):,} rows, which understates keys with "
            "many small levels. Levels are counted on all rows."
        )
    if data.copies is not None:
        notes.append("Some rows are copies of others, so each was held out with its copies.")
    if data.moments is not None:
        notes.append("Later rows can be harder because of drift, so a gap alone is no leak.")
    if data.groups is not None and "groups" not in fitted.fit_arguments:
        notes.append("The encoder takes no groups, so they only decided which rows are fresh.")
    if data.labels.has_uneven_weights and "sample_weight" not in fitted.fit_arguments:
        notes.append("The encoder takes no weights, so they only weigh the scores.")
    return notes


def _notes_on_keys(findings: list[Finding]) -> list[str]:
    notes = []
    for verdict, note in _NOTES.items():
        if keys := [finding.key for finding in findings if finding.verdict == verdict]:
            notes.append(f"In {listed(keys)}, {note}")
    if keys := [finding.key for finding in findings if finding.has_unproven_gap]:
        notes.append(
            f"In {listed(keys)}, the skill is higher on training rows than on fresh ones, but "
            "with so few rows or groups chance can do that: see the margins. It takes a gap of "
            "about twice the margins to count as a leak. More rows would narrow them."
        )
    return notes


def as_text(findings: list[Finding], setting: Setting) -> str:
    """A whole audit, as it is printed."""
    paragraphs = [
        f"{headline(findings)}.",
        f"Encoder: {shown(setting.encoder)}\n"
        f"Target:  {setting.target}\n"
        f"Rows:    {setting.rows}; {setting.n_shuffles} shuffles",
        aligned([list(_HEADER), *map(table_cells, findings)], text_columns=2),
        textwrap.fill(_LEGEND, _TEXT_WIDTH),
    ]
    for test, keys, advice in leaks_by_test(findings):
        indented = textwrap.fill(advice, _TEXT_WIDTH, initial_indent="  ", subsequent_indent="  ")
        paragraphs.append(f"Leak ({test}) in {keys}:\n{indented}")
    paragraphs += [_lookalikes_text(finding) for finding in findings if finding.counts.lookalikes]
    paragraphs += [textwrap.fill(note, _TEXT_WIDTH) for note in setting.notes]
    return "\n\n".join(paragraphs)


def _lookalikes_text(finding: Finding) -> str:
    lines = [
        f"In {finding.key!r}, {finding.counts.lookalikes:,} level(s) differ from another only in "
        "case or spaces:"
    ]
    for spellings in finding.counts.examples[:3]:
        lines.append("  " + ", ".join(shown(repr(name), 60) for name, _ in spellings))
    return "\n".join(lines)
