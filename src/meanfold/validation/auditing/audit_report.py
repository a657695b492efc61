"""The result of an audit, as names, a table, text and a page."""

import os
from pathlib import Path
from typing import Any

from meanfold.data.display import has_modules, require_extra
from meanfold.data.frames import make_frame
from meanfold.validation.auditing.findings import Finding, Setting
from meanfold.validation.auditing.summary import summary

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
