"""The figure of ``plot``: the sizes, rates and encoded values of one key's levels.

This module imports matplotlib, which is optional, so it is itself imported only on use.
"""

import io

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from meanfold.data.arithmetic import Floats, Mask
from meanfold.data.display import BLUE, GREY, ORANGE, STYLE, shown
from meanfold.errors import ParameterError
from meanfold.keys import Key, summed_by
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.state.inspection import LevelRows
from meanfold.state.served import Served
from meanfold.state.summary import information_of

_MOST_LEVELS = 30
"""More levels than this do not fit on a screen, so only the largest are drawn."""


class _Figure(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def plot(served: Served, key: Key) -> Figure:
    """Return three panels with a line for each level: its share, its rate and its first output."""
    _require_drawable(served, key)
    plan = served.plan
    measure = plan.outputs[key.name][0].measure
    rows = LevelRows(served, key)
    weight = rows.evidence.weight
    drawn = np.sort(np.argsort(-weight, kind="stable")[:_MOST_LEVELS])
    is_interval = ~np.isnan(rows.bounds()[0][drawn])
    with style.context(["default", STYLE]):
        figure = _Figure(figsize=(9, 1.2 + 0.3 * max(len(drawn), 3)), layout="constrained")
        sizes, rates, values = figure.subplots(1, 3, sharey=True)

        names = rows.names().take(drawn).to_pylist()
        _draw_shares(sizes, names, weight[drawn] / served.overall.weight[0])

        rates.axvline(served.means[measure.column], color=GREY, linewidth=0.8, linestyle="--")
        _draw_dots(rates, rows.rate(measure.column)[drawn], is_interval, ORANGE)
        rates.set_xlabel(f"mean of {shown(_averaged_name(plan, key, measure.column), 24)}")

        _draw_dots(values, rows.values(measure)[drawn], is_interval, BLUE)
        values.set_xlabel(f"encoded {shown(plan.measure_name(key, measure), 32)}")

        for axes in figure.axes:
            axes.locator_params(axis="x", nbins=4)
        figure.suptitle(_title(served, key, len(drawn), len(weight)))
    return figure


def _require_drawable(served: Served, key: Key) -> None:
    if key.parts != (key,):
        raise ParameterError(
            "The {title} {name!r} has no levels of its own.",
            "Use `table`.",
            parameter="key",
            title=key.title,
            name=key.name,
        )
    if served.plan.past and not isinstance(served.plan, EncoderPlan):
        raise ParameterError(
            "With `past`, a level's values depend on the time.",
            "Plot those of `transform`.",
            parameter="past",
        )


def _title(served: Served, key: Key, n_drawn: int, n_levels: int) -> str:
    title = shown(key.name, 60)
    information = information_of(served, key)
    if information is not None:
        title += f", information value {information:.3f}"
    if n_drawn < n_levels:
        title += f" ({n_drawn} largest of {n_levels:,} levels)"
    return title


def _averaged_name(plan: Plan, key: Key, column: int) -> str:
    """Return the name of the target or, for an `Aggregator`, of the column that is summed up."""
    if isinstance(plan, EncoderPlan):
        return plan.targets.each[plan.targets.owners[column]].name
    return summed_by(key) or "value"


def _draw_shares(axes: Axes, names: list[str], shares: Floats) -> None:
    places = np.arange(len(names))
    axes.barh(places, shares, color=GREY)
    axes.set_yticks(places, [shown(name, 36) for name in names])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("share of rows")


def _draw_dots(axes: Axes, numbers: Floats, is_interval: Mask, colour: str) -> None:
    """Draw a dot for each level, and join the intervals, as their order has a meaning."""
    places = np.arange(len(numbers))
    axes.plot(numbers, places, "o", color=colour)
    axes.plot(numbers[is_interval], places[is_interval], color=colour, linewidth=1.2)
    axes.grid(axis="y", color="#eef0f3")
