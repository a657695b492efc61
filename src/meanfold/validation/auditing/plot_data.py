"""The numbers behind the three plots of a key, which `page` draws.

They are small summaries, so that a report holds no rows, and they need no plotting library.
"""

import math
from dataclasses import dataclass

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.keys import Key
from meanfold.validation.auditing.keys import KeyLevels
from meanfold.validation.auditing.probe import Scores, deviations
from meanfold.validation.labelled_rows import LabelledRows

_MOST_BARS = 24
_MOST_LEVELS = 400
_NAMED_LEVELS = 5

_MOST_STEPS = 8
_ROWS_PER_STEP = 100
"""A point of a curve is the mean of about this many rows or more, so that it is not mere noise."""

_NEARLY_AS_GOOD = 0.1
"""An output is about as good as the best if its correlation falls short by at most this share."""

_NEAR_THE_PRIOR = 0.25
"""An output is taken for a mean if it lies this close to the prior, in the label's deviations."""


class PlotData:
    """What the plots of a key show: one of its outputs against one column of the first target.

    ``in_sample`` and ``held_out`` are the values that ``transform`` gives the key's ``outputs`` in
    the training rows and in the fresh rows.
    """

    def __init__(
        self,
        key: Key,
        outputs: list[str],
        train: LabelledRows,
        fresh: LabelledRows,
        *,
        in_sample: Floats,
        held_out: Floats,
        train_scores: Scores,
        fresh_scores: Scores,
    ) -> None:
        train_weight = train.labels.weights()
        fresh_weight = fresh.labels.weights()
        label = _plotted_label(train, fresh)
        self.label = label.title
        self.sides = label.sides
        self.prior = float(np.average(label.train, weights=train_weight))
        self.spread = float(label.train.std())

        plotted = _output_to_plot(in_sample, label.train)
        self.output = outputs[plotted]
        typical_value = np.nan_to_num(in_sample[plotted], nan=self.prior).mean()
        self.is_mean = abs(typical_value - self.prior) <= _NEAR_THE_PRIOR * self.spread
        """Whether the output is on the label's scale, so that both can share an axis."""

        is_high = label.fresh > label.cut
        codes, code_edges = _ordinal_codes(KeyLevels(key, fresh.frame))
        values = held_out[plotted]
        self.ordinal = Histograms(codes, is_high, fresh_weight, code_edges)
        self.encoded = Histograms(values, is_high, fresh_weight, _even_edges(values))

        train_levels = KeyLevels(key, train.frame)
        self.shrinkage = LevelMeans(train_levels, in_sample[plotted], label.train, train_weight)

        self.training = Curve(train_scores.predicted, label.train, train_weight)
        self.fresh = Curve(fresh_scores.predicted, label.fresh, fresh_weight)


class Histograms:
    """The distribution of a feature among the rows with a low label, and among the others."""

    def __init__(self, values: Floats, is_high: Mask, weight: Floats, edges: Floats) -> None:
        is_known = ~np.isnan(values)
        values = values.clip(edges[0], edges[-1])
        sides = (is_known & ~is_high, is_known & is_high)
        sums = np.array(
            [np.histogram(values[side], edges, weights=weight[side])[0] for side in sides]
        )
        totals = sums.sum(axis=1, keepdims=True)
        self.edges = edges
        self.shares = sums / np.where(totals > 0, totals, 1)


class LevelMeans:
    """The size, mean label and encoded value of some levels of all sizes, the largest first."""

    def __init__(self, key: KeyLevels, values: Floats, label: Floats, weight: Floats) -> None:
        is_known = ~np.isnan(values[key.rows])
        rows = key.rows[is_known]
        levels, codes = np.unique(key.codes[is_known], return_inverse=True)
        sizes = key.sizes[levels]
        order = np.argsort(-sizes, kind="stable")
        if len(order) > _MOST_LEVELS:  # Sizes are skewed, so the few large levels are all kept.
            places = np.geomspace(1, len(order), _MOST_LEVELS).astype(int) - 1
            order = order[np.unique(places)]
        self.sizes = sizes[order]
        self.raw = _means(codes, label[rows], weight[rows])[order]
        self.encoded = _means(codes, values[rows], weight[rows])[order]
        self.largest = [key.name(level) for level in levels[order[:_NAMED_LEVELS]]]


class Curve:
    """The mean prediction and the mean label, in steps of the probe's rising prediction."""

    def __init__(self, predicted: Floats, label: Floats, weight: Floats) -> None:
        n_steps = min(max(len(predicted) // _ROWS_PER_STEP, 2), _MOST_STEPS)
        # The middle of the range is an edge too, so that a few extreme predictions stand alone.
        middle = predicted.min() + np.ptp(predicted) / 2
        edges = np.sort([*np.quantile(predicted, np.arange(1, n_steps) / n_steps), middle])
        steps = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
        self.predicted = _means(steps, predicted, weight)
        self.label = _means(steps, label, weight)


@dataclass(frozen=True)
class _PlottedLabel:
    """The first target as one number a row: the amount, or whether the row is of one class."""

    title: str
    train: Floats
    fresh: Floats
    cut: float
    """The histograms part the rows into those up to this label and those above it."""
    sides: tuple[str, str]
    """The names of the lower and the upper part."""


def _plotted_label(train: LabelledRows, fresh: LabelledRows) -> _PlottedLabel:
    target = train.first_target
    train_labels = train.labels.values[0]
    fresh_labels = fresh.labels.values[0]
    if target.kind == "continuous":
        cut = float(np.median(train_labels))
        if cut >= train_labels.max():  # No row would lie above the median.
            cut = float(train_labels.mean())
        sides = (f"up to {cut:.4g}", f"above {cut:.4g}")
        return _PlottedLabel(f"mean {target.name}", train_labels, fresh_labels, cut, sides)

    if target.kind == "binary":
        code = 1
        plotted_class = target.classes[target.positive]
        other_classes = target.classes[1 - target.positive]
    else:
        code = int(np.argmax(np.bincount(train_labels)))
        plotted_class = target.classes[code]
        other_classes = "other classes"

    def side_name(label: object) -> str:
        return label if isinstance(label, str) else f"{target.name} = {label}"

    return _PlottedLabel(
        title=f"share of {target.name} = {plotted_class}",
        train=(train_labels == code).astype(float),
        fresh=(fresh_labels == code).astype(float),
        cut=0.5,
        sides=(side_name(other_classes), side_name(plotted_class)),
    )


def _output_to_plot(in_sample: Floats, label: Floats) -> int:
    """The first output that follows the label about as well as any: a plain mean, as a rule."""
    centred = deviations(in_sample)
    norms = np.linalg.norm(centred, axis=1)
    likeness = centred @ (label - label.mean()) / np.where(norms > 0, norms, 1)
    best = likeness.max()
    return int(np.argmax(likeness >= best - _NEARLY_AS_GOOD * abs(best)))


def _ordinal_codes(key: KeyLevels) -> tuple[Floats, Floats]:
    """The ordinal code of each row, or of one of its items, and the edges of bars for those."""
    codes = np.full(key.n_rows, np.nan)
    codes[key.rows] = key.ranks()[key.codes]
    n_codes = len(key.levels)
    codes_per_bar = math.ceil(n_codes / _MOST_BARS)  # It is whole, so that all bars hold as many.
    return codes, np.arange(0, n_codes + codes_per_bar, codes_per_bar) - 0.5


def _even_edges(values: Floats) -> Floats:
    """Edges of bars that span all but the outermost values. A constant gets some width too."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0.0, 1.0)
    is_constant = high - low <= 1e-9 * abs(high)
    padding = max(abs(high) / 10, 0.1) if is_constant else 0.0
    return np.linspace(low - padding, high + padding, _MOST_BARS + 1)


def _means(codes: Integers, values: Floats, weight: Floats) -> Floats:
    return np.bincount(codes, values * weight) / np.bincount(codes, weight)
