"""The colours, words and layout that tables, pages and plots share."""

from collections.abc import Sequence
from typing import Any

BLUE = "#2563b8"
ORANGE = "#d9731a"
GREY = "#9aa3af"
INK = "#4b5563"

STYLE: dict[str, Any] = {
    # Users' text must not be read as mathematics, and the browser has fonts for every script.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "meanfold",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#cbd0d8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 4),
    "xtick.color": "#cbd0d8",
    "ytick.color": "#cbd0d8",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
"""The settings of matplotlib for every plot."""

MISSING = "(missing)"
"""What is shown for the level of missing values."""
OTHER = "(other)"
"""What is shown for several levels taken together."""


def shown(text: str, most: int = 200) -> str:
    """Put users' text on one line, and spell out any character that a screen would obey."""
    text = text if len(text) <= most else text[: most - 3] + "..."
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def aligned(rows: Sequence[Sequence[str]], *, text_columns: int) -> str:
    """Lay out a table for a terminal, without cutting or wrapping a cell.

    The first ``text_columns`` columns are set to the left, and the figures after them to the right.
    """
    from rich.cells import cell_len  # A fit imports this module, and has no use for Rich.

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for at, (cell, width) in enumerate(zip(row, widths, strict=True)):
            gap = " " * (width - cell_len(cell))
            cells.append(cell + gap if at < text_columns else gap + cell)
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
