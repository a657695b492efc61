"""An audit as a page of HTML that needs no other file, no script and no network.

The layout is the template ``page.html``, and each plot is an SVG image inside the page. This module
needs the ``report`` extra, so it is imported only when a page is asked for.
"""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from importlib import resources

import jinja2
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from meanfold.data.display import BLUE, GREY, ORANGE, STYLE, shown
from meanfold.state.summary import RARE
from meanfold.validation.auditing.plot_data import Histograms, PlotData
from meanfold.validation.auditing.report import (
    FALSE_ALARMS,
    Finding,
    Setting,
    headline,
    leaks_by_test,
    table_cells,
)

MOST_PLOTTED = 24
"""Only this many keys get plots, since each takes time to draw and adds to the size of the page."""

_TEAL = "#16897b"
_PURPLE = "#7c4db8"
_PALE_GREY = "#e2e5ea"

_LEAST_REACH = 0.3
"""An axis of labels reaches at least this far from the prior, in the label's deviations.

Without that, the noise of a useless key would fill the plot like a signal.
"""


def render_page(findings: list[Finding], setting: Setting, *, whole: bool) -> str:
    """The HTML of a ``whole`` page, or else of the part of one that a notebook shows."""
    ranked = sorted(findings, key=_alarming_then_useful)
    best_skill = max(max(finding.train_skill, finding.fresh_skill) for finding in findings)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["shown"] = shown
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        whole=whole,
        setting=setting,
        headline=headline(findings),
        is_alarming=any(finding.leak or finding.too_good for finding in findings),
        leaks=leaks_by_test(findings),
        rows=[(finding, table_cells(finding)) for finding in ranked],
        plotted=[(finding, _images(finding.plot_data)) for finding in ranked[:MOST_PLOTTED]],
        longest=max(1, best_skill),
        rare=RARE,
        false_alarms=FALSE_ALARMS,
    )


def _alarming_then_useful(finding: Finding) -> tuple[bool, bool, float]:
    return not finding.leak, not finding.too_good, -finding.fresh_skill


def _images(plot_data: PlotData) -> dict[str, str]:
    """A key's three plots, under the names that the template uses."""
    return {
        "classes": _image(_draw_classes, plot_data),
        "shrinkage": _image(_draw_shrinkage, plot_data),
        "held_out": _image(_draw_held_out, plot_data),
    }


def _image(draw: Callable[[Figure, PlotData], None], plot_data: PlotData) -> str:
    """Draw one plot, and return it as a ``data:`` address."""
    svg = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # matplotlib warns of letters that its font lacks, and has no class for those warnings.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(3.7, 3.0))
        figure.subplots_adjust(left=0.18, right=0.97, bottom=0.15, top=0.88)
        draw(figure, plot_data)
        # Without a date in it, the page is the same on every run.
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _draw_classes(figure: Figure, plot_data: PlotData) -> None:
    """Draw how two classes of fresh rows lie under ordinal codes, and under the encoding."""
    figure.subplots_adjust(left=0.05, right=0.95, hspace=0.7)
    above, below = figure.subplots(2)
    _draw_histograms(above, plot_data.ordinal, "ordinal code")
    above.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    bars = _draw_histograms(below, plot_data.encoded, _output_title(plot_data))
    _add_legend(figure, bars, [shown(side, 20) for side in plot_data.sides])


def _draw_histograms(axes: Axes, histograms: Histograms, title: str) -> Sequence[Artist]:
    bars = []
    for shares, colour in zip(histograms.shares, (_TEAL, _PURPLE), strict=True):
        translucent = f"{colour}45"
        bars.append(
            axes.stairs(
                shares,
                histograms.edges,
                fill=True,
                facecolor=translucent,
                edgecolor=colour,
                linewidth=1.1,
            )
        )
    axes.set(yticks=[], xlabel=title)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return bars


def _draw_shrinkage(figure: Figure, plot_data: PlotData) -> None:
    """Draw the value of each level against its size, and its mean label if that is comparable."""
    axes = figure.subplots()
    levels = plot_data.shrinkage
    dot_size = 26 if len(levels.sizes) < 30 else 11
    if plot_data.is_mean:
        axes.axhline(plot_data.prior, color=GREY, linewidth=0.8, linestyle="--")
        axes.vlines(levels.sizes, levels.raw, levels.encoded, color=_PALE_GREY, linewidth=0.7)
        raw = axes.scatter(levels.sizes, levels.raw, dot_size, GREY, linewidths=0, zorder=2)
        encoded = axes.scatter(levels.sizes, levels.encoded, dot_size, BLUE, linewidths=0, zorder=3)
        axes.set_ylim(_widened(axes.get_ylim(), plot_data))
        axes.set_ylabel(shown(plot_data.label, 34))
        _add_legend(figure, [raw, encoded], ["level's own mean", "encoded"])
    else:
        encoded = axes.scatter(levels.sizes, levels.encoded, dot_size, BLUE, linewidths=0, zorder=3)
        axes.set_ylabel(_output_title(plot_data))
        _add_legend(figure, [encoded], ["encoded"])

    smallest, largest = levels.sizes[[-1, 0]] if len(levels.sizes) else (1, 1)
    axes.set(xscale="log", xlim=(smallest / 1.6, largest * 1.6), xlabel="training rows in level")
    is_wide = largest > 60 * smallest  # Ticks at 2 and 5 would then be crowded.
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _draw_held_out(figure: Figure, plot_data: PlotData) -> None:
    """Draw the mean label against the probe's prediction, for training rows and fresh ones."""
    axes = figure.subplots()
    curves = [(plot_data.training, ORANGE, "s-"), (plot_data.fresh, BLUE, "o-")]
    for curve, colour, marker in curves:
        axes.plot(curve.predicted, curve.label, marker, color=colour, markersize=4, linewidth=1.3)
    _add_legend(figure, axes.get_lines(), ["training rows", "fresh rows"])
    limits = _widened((*axes.get_xlim(), *axes.get_ylim()), plot_data)
    axes.plot(limits, limits, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    axes.set(xlim=limits, ylim=limits)
    axes.set(xlabel="predicted from this key", ylabel=shown(plot_data.label, 34))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _widened(limits: tuple[float, ...], plot_data: PlotData) -> tuple[float, float]:
    """The range of an axis of labels that holds all the limits, and a stretch around the prior."""
    reach = _LEAST_REACH * plot_data.spread
    return min(*limits, plot_data.prior - reach), max(*limits, plot_data.prior + reach)


def _output_title(plot_data: PlotData) -> str:
    return f"encoded {shown(plot_data.output, 28)}"


def _add_legend(figure: Figure, marks: Sequence[Artist], names: list[str]) -> None:
    # The names are set afterwards, because matplotlib may leave out one that starts with "_".
    legend = figure.legend(marks, ["-"] * len(marks), loc="upper center", ncols=2, handlelength=1.4)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
