"""An audit as HTML that needs no other file, no script and no network."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

import jinja2
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from meanfold.data.display import BLUE, GREY, ORANGE, STYLE, shown
from meanfold.state.summary import RARE
from meanfold.validation.auditing import report as summary
from meanfold.validation.auditing.plot_data import Histograms, PlotData
from meanfold.validation.auditing.report import FALSE_ALARMS, Finding, Setting

_TEAL, _PURPLE = "#16897b", "#7c4db8"


def images(plot_data: PlotData) -> dict[str, str]:
    """A key's three plots, as ``data:`` addresses."""
    drawings = {"classes": _classes, "shrinkage": _shrinkage, "held_out": _held_out}
    return {name: _image(draw, plot_data) for name, draw in drawings.items()}


def _image(draw: Callable[[Figure, PlotData], None], plot_data: PlotData) -> str:
    svg = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(3.7, 3.0))
        figure.subplots_adjust(left=0.18, right=0.97, bottom=0.15, top=0.88)
        draw(figure, plot_data)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _classes(figure: Figure, plot_data: PlotData) -> None:
    figure.subplots_adjust(left=0.05, right=0.95, hspace=0.7)
    above, below = figure.subplots(2)
    _histograms(above, plot_data.ordinal, "ordinal code")
    above.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    bars = _histograms(below, plot_data.encoded, _encoded(plot_data))
    _legend(figure, bars, [shown(side, 20) for side in plot_data.sides])


def _histograms(axes: Axes, histograms: Histograms, title: str) -> Sequence[Artist]:
    bars = []
    for shares, colour in zip(histograms.shares, (_TEAL, _PURPLE), strict=True):
        fill: dict[str, Any] = {"facecolor": f"{colour}45", "edgecolor": colour, "linewidth": 1.1}
        bars.append(axes.stairs(shares, histograms.edges, fill=True, **fill))
    axes.set(yticks=[], xlabel=title)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return bars


def _shrinkage(figure: Figure, plot_data: PlotData) -> None:
    axes, levels = figure.subplots(), plot_data.shrinkage
    size = 26 if len(levels.sizes) < 30 else 11
    marks, names = [], []
    if plot_data.is_mean:
        axes.axhline(plot_data.prior, color=GREY, linewidth=0.8, linestyle="--")
        axes.vlines(levels.sizes, levels.raw, levels.encoded, color="#e2e5ea", linewidth=0.7)
        marks.append(axes.scatter(levels.sizes, levels.raw, size, GREY, linewidths=0, zorder=2))
        names.append("level's own mean")
    marks.append(axes.scatter(levels.sizes, levels.encoded, size, BLUE, linewidths=0, zorder=3))
    if plot_data.is_mean:
        axes.set_ylim(_widened(axes.get_ylim(), plot_data))
    _legend(figure, marks, [*names, "encoded"])
    smallest, largest = levels.sizes[[-1, 0]] if len(levels.sizes) else (1, 1)
    axes.set(xscale="log", xlim=(smallest / 1.6, largest * 1.6), xlabel="training rows in level")
    axes.set_ylabel(shown(plot_data.label, 34) if plot_data.is_mean else _encoded(plot_data))
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if largest > 60 * smallest else (1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _held_out(figure: Figure, plot_data: PlotData) -> None:
    axes = figure.subplots()
    curves = [(plot_data.training, ORANGE, "s-"), (plot_data.fresh, BLUE, "o-")]
    for curve, colour, marker in curves:
        axes.plot(curve.predicted, curve.label, marker, color=colour, markersize=4, linewidth=1.3)
    _legend(figure, axes.get_lines(), ["training rows", "fresh rows"])
    limits = _widened((*axes.get_xlim(), *axes.get_ylim()), plot_data)
    axes.plot(limits, limits, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    axes.set(xlim=limits, ylim=limits)
    axes.set(xlabel="predicted from this key", ylabel=shown(plot_data.label, 34))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _widened(limits: tuple[float, ...], plot_data: PlotData) -> tuple[float, float]:
    """A least range, or the noise of a useless key would fill the plot like a signal."""
    reach = 0.3 * plot_data.spread
    return min(*limits, plot_data.prior - reach), max(*limits, plot_data.prior + reach)


def _encoded(plot_data: PlotData) -> str:
    return f"encoded {shown(plot_data.output, 28)}"


def _legend(figure: Figure, marks: Sequence[Artist], names: list[str]) -> None:
    legend = figure.legend(marks, ["-"] * len(marks), loc="upper center", ncols=2, handlelength=1.4)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # given directly, a name that starts with "_" could be left out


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
