"""An audit as HTML that needs no other file, no script and no network."""

from importlib import resources

import jinja2

from meanfold.data.display import shown
from meanfold.state.summary import RARE
from meanfold.validation.auditing import summary
from meanfold.validation.auditing.findings import FALSE_ALARMS, Finding, Setting
from meanfold.validation.auditing.plots import images

MOST_PLOTTED = 24


def render(findings: list[Finding], setting: Setting, *, whole: bool) -> str:
    """A whole page, or the part of one that a notebook shows."""
    ranked = sorted(
        findings, key=lambda finding: (not finding.leak, not finding.too_good, -finding.fresh_skill)
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = shown
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        whole=whole,
        setting=setting,
        headline=summary.headline(findings),
        is_alarming=any(finding.leak or finding.too_good for finding in findings),
        leaks=summary.leaks_by_kind(findings),
        rows=[(finding, summary.cells(finding)) for finding in ranked],
        plotted=[(finding, images(finding.plot_data)) for finding in ranked[:MOST_PLOTTED]],
        longest=max(1, *(max(finding.train_skill, finding.fresh_skill) for finding in findings)),
        rare=RARE,
        false_alarms=FALSE_ALARMS,
    )
