"""The result of an audit, as names, a table, text and a page."""

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from meanfold.data.display import aligned, has_modules, require_extra, shown
from meanfold.data.frames import make_frame
from meanfold.errors import listed
from meanfold.state.summary import RARE
from meanfold.validation.auditing.keys import LevelCounts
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


HEADER = ("key", "verdict", "train", "fresh", "shuffled", "levels", "unseen", "rare")
LEGEND = (
    "train, fresh, shuffled: the % of the label's squared error that a small tree removes with "
    "this key alone, on training rows, fresh rows, and training rows with shuffled labels, "
    "± two standard errors. A key is useful if both kinds of rows together show a gain beyond "
    "chance, so a small skill that is sure can be useful where a larger one is not. "
    f"unseen: fresh rows with a new level. rare: rows in levels of fewer than {RARE}."
)
_WIDTH = 88


def headline(findings: list[Finding]) -> str:
    leaking, total = sum(finding.leak is not None for finding in findings), len(findings)
    keys = f"{total:,} key{'s' * (total != 1)}"
    sentences = []
    if leaking:
        sentences.append(f"{leaking:,} of {keys} leak{'s' * (leaking == 1)}")
    if suspects := [finding.key for finding in findings if finding.too_good]:
        verb, subject = ("is", "it is") if len(suspects) == 1 else ("are", "they are")
        sentences.append(
            f"{listed(suspects, 3)} {verb} too good: check that {subject} known when you predict"
        )
    return ". ".join(sentences) or f"No leak found in {keys}"


def cells(finding: Finding) -> list[str]:
    """A key's line of the table."""
    skills = (finding.train_skill, finding.fresh_skill, finding.shuffled_skill)
    counts = finding.counts
    return [
        shown(finding.key),
        finding.verdict,
        *(
            f"{skill:z.1f} ±{margin:.1f}"
            for skill, margin in zip(skills, finding.margins, strict=True)
        ),
        f"{counts.levels:,}",
        *(f"{share:.1%}" for share in (counts.unseen, counts.rare)),
    ]


def leaks_by_kind(findings: list[Finding]) -> list[tuple[str, str, str]]:
    """For each kind of leak that was found: its name, its keys and the advice."""
    keys = {kind: [finding.key for finding in findings if finding.leak == kind] for kind in LEAKS}
    return [(kind, listed(names), LEAKS[kind]) for kind, names in keys.items() if names]


def summary(findings: list[Finding], setting: Setting) -> str:
    paragraphs = [
        f"{headline(findings)}.",
        f"Encoder: {shown(setting.encoder)}\nTarget:  {setting.target}\n"
        f"Rows:    {setting.rows}; {setting.n_shuffles} shuffles",
        aligned([list(HEADER), *map(cells, findings)], text_columns=2),
        textwrap.fill(LEGEND, _WIDTH),
    ]
    for kind, keys, advice in leaks_by_kind(findings):
        paragraphs.append(f"Leak ({kind}) in {keys}:\n{_indented(advice)}")
    for finding in findings:
        if finding.counts.lookalikes:
            lines = [
                f"In {finding.key!r}, {finding.counts.lookalikes:,} level(s) differ from another "
                "only in case or spaces:"
            ]
            for levels in finding.counts.examples[:3]:
                lines.append("  " + ", ".join(shown(repr(name), 60) for name, _ in levels))
            paragraphs.append("\n".join(lines))
    paragraphs += [textwrap.fill(note, _WIDTH) for note in setting.notes]
    return "\n\n".join(paragraphs)


def _indented(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="  ", subsequent_indent="  ")


_EXTRA = ("matplotlib", "jinja2")
_MARGINS = ("train_margin", "fresh_margin", "shuffled_margin")


class Audit:
    """The report that `audit` returns. Print it for a summary; a notebook shows it with plots.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"] * 50, "sold": [1, 0] * 45 + [0, 1] * 5})
    >>> mf.audit(mf.TargetEncoder(), train, "sold").table[["key", "leaks", "verdict", "levels"]]
        key  leaks verdict  levels
    0  city  False  useful       2
    """

    def __init__(self, findings: list[Finding], setting: Setting, library: str) -> None:
        self._findings, self._setting, self._library = findings, setting, library

    @property
    def leaks(self) -> list[str]:
        """The names of the keys that leak."""
        return [finding.key for finding in self._findings if finding.leak]

    @property
    def table(self) -> Any:
        """A frame with a row for each ``key``: whether it ``leaks``, and the ``verdict``.

        ``train_skill``, ``fresh_skill`` and ``shuffled_skill`` are the percentages of the label's
        squared error that a small tree removes. Each has a margin of two standard errors, such as
        ``fresh_margin``. ``p_value`` is that of the key's strongest test. Of its ``levels``, the
        ``lookalikes`` differ from another only in case or spaces. ``unseen`` is the share of fresh
        rows with a new level, and ``rare`` that of rows in levels of under 5 rows.
        """
        rows = [
            {
                "key": finding.key,
                "leaks": finding.leak is not None,
                "verdict": finding.verdict,
                "train_skill": finding.train_skill,
                "fresh_skill": finding.fresh_skill,
                "shuffled_skill": finding.shuffled_skill,
                **dict(zip(_MARGINS, finding.margins, strict=True)),
                "p_value": min(finding.p_values.values()),
                "levels": finding.counts.levels,
                "unseen": finding.counts.unseen,
                "rare": finding.counts.rare,
                "lookalikes": finding.counts.lookalikes,
            }
            for finding in self._findings
        ]
        return make_frame({name: [row[name] for row in rows] for name in rows[0]}, self._library)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one self-contained page with plots to ``path`` or, without it, return it as text.

        This needs the ``report`` extra.
        """
        require_extra("The page", *_EXTRA)
        page = self._render(whole=True)
        if path is None:
            return page
        Path(path).write_text(page, encoding="utf-8")
        return None

    def __repr__(self) -> str:
        return summary(self._findings, self._setting)

    def _repr_html_(self) -> str | None:
        return self._render(whole=False) if has_modules(*_EXTRA) else None  # None shows the text

    def _render(self, *, whole: bool) -> str:
        from meanfold.validation.auditing.page import render

        return render(self._findings, self._setting, whole=whole)
