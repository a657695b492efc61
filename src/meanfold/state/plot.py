"""A picture of one key: the sizes, rates and encoded values of its levels."""

import io

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from meanfold.data.display import BLUE, GREY, ORANGE, STYLE, shown
from meanfold.errors import MeanfoldError
from meanfold.keys import Key
from meanfold.keys.aggregated import summed_by
from meanfold.plan.planning import EncoderPlan
from meanfold.state.inspection import LevelRows
from meanfold.state.served import Served
from meanfold.state.summary import information_of

_MOST_LEVELS = 30


class _Figure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def plot(served: Served, key: Key) -> Figure:
    """Of the first output. Of many levels, the largest are shown."""
    if key.parts != (key,):
        raise MeanfoldError(f"The {key.title} {key.name!r} has no levels of its own. Use table.")
    if served.timeline and not isinstance(served.plan, EncoderPlan):
        raise MeanfoldError(
            "With past, a level's values depend on the time. Plot those of transform."
        )
    rows, output = LevelRows(served, key), served.plan.outputs[key.name][0]
    measure, weight = output.measure, rows.evidence.weight
    drawn = np.sort(np.argsort(-weight, kind="stable")[:_MOST_LEVELS])
    places, title = np.arange(len(drawn)), shown(key.name, 60)
    if (iv := information_of(served, key)) is not None:
        title += f", information value {iv:.3f}"
    if len(drawn) < len(weight):
        title += f" ({len(drawn)} largest of {len(weight):,} levels)"
    if isinstance(served.plan, EncoderPlan):
        targets = served.plan.targets
        averaged = targets.each[targets.owners[measure.column]].name
    else:
        averaged = summed_by(key) or "value"
    with style.context(["default", STYLE]):
        figure = _Figure(figsize=(9, 1.2 + 0.3 * max(len(drawn), 3)), layout="constrained")
        sizes, rates, values = figure.subplots(1, 3, sharey=True)
        sizes.barh(places, weight[drawn] / served.overall.weight[0], color=GREY)
        sizes.set_yticks(places, [shown(name, 36) for name in rows.names().take(drawn).to_pylist()])
        sizes.invert_yaxis()
        sizes.xaxis.set_major_formatter(PercentFormatter(1))
        sizes.set_xlabel("share of rows")
        rates.axvline(served.means[measure.column], color=GREY, linewidth=0.8, linestyle="--")
        rates.set_xlabel(f"mean of {shown(averaged, 24)}")
        values.set_xlabel(f"encoded {shown(served.plan.measure_name(key, measure), 32)}")
        is_interval = ~np.isnan(rows.bounds()[0][drawn])
        for axes, numbers, colour in (
            (rates, rows.rate(measure.column)[drawn], ORANGE),
            (values, rows.values(measure)[drawn], BLUE),
        ):
            axes.plot(numbers, places, "o", color=colour)
            axes.plot(numbers[is_interval], places[is_interval], color=colour, linewidth=1.2)
            axes.grid(axis="y", color="#eef0f3")
        for axes in figure.axes:
            axes.locator_params(axis="x", nbins=4)
        figure.suptitle(title)
    return figure
