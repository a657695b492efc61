"""An audit in plain text, and the wording that the page shares with it."""

import textwrap

from rich.cells import cell_len

from meanfold.data.display import shown
from meanfold.errors import listed
from meanfold.state.summary import RARE
from meanfold.validation.auditing.findings import LEAKS, Finding, Setting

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
        _aligned([list(HEADER), *map(cells, findings)]),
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


def _aligned(rows: list[list[str]]) -> str:
    """Two columns of text to the left, then figures to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        pairs = enumerate(zip(row, gaps, strict=True))
        lines.append("  ".join(cell + gap if at < 2 else gap + cell for at, (cell, gap) in pairs))
    return "\n".join(lines)
