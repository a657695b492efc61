"""The result of an audit, as names, a table, text and a page."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from meanfold.data.display import require_extra
from meanfold.data.frames import make_frame
from meanfold.validation.auditing.findings import Finding, Setting
from meanfold.validation.auditing.summary import summary

_MARGINS = ("train_margin", "fresh_margin", "shuffled_margin")


class Audit:
    """What `audit` found. Print it for a summary; a notebook shows it with plots.

    Examples
    --------
    >>> import pyarrow as pa, meanfold as mf
    >>> train = pa.table({"city": ["Tver", "Klin"] * 50, "sold": [1, 0] * 50})
    >>> report = mf.audit(mf.TargetEncoder(), train, "sold")
    >>> report.table.select(["key", "verdict", "levels"]).to_pylist()
    [{'key': 'city', 'verdict': 'useful', 'levels': 2}]
    """

    def __init__(self, findings: list[Finding], setting: Setting, library: str) -> None:
        self._findings, self._setting, self._library = findings, setting, library

    @property
    def leaks(self) -> list[str]:
        """The names of the keys that leak."""
        return [finding.key for finding in self._findings if finding.leak]

    @property
    def table(self) -> Any:
        """A row per key, as a frame of the library that X came from."""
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
        """Write one self-contained page with plots or, without ``path``, return it as text.

        This needs the ``report`` extra.
        """
        require_extra("The page", "matplotlib", "jinja2")
        page = self._render(whole=True)
        if path is None:
            return page
        Path(path).write_text(page, encoding="utf-8")
        return None

    def __repr__(self) -> str:
        return summary(self._findings, self._setting)

    def _repr_html_(self) -> str | None:
        return self._render(whole=False) if _can_draw() else None  # None shows the text

    def _render(self, *, whole: bool) -> str:
        from meanfold.validation.auditing.page import render

        return render(self._findings, self._setting, whole=whole)


def _can_draw() -> bool:
    return all(importlib.util.find_spec(name) for name in ("matplotlib", "jinja2"))
