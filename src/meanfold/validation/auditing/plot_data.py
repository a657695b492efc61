"""The numbers behind a key's plots: small summaries, so that a report holds no rows."""

import numpy as np

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.keys import Key
from meanfold.validation.auditing.keys import KeyLevels
from meanfold.validation.auditing.probe import Scores
from meanfold.validation.encoded_rows import centred
from meanfold.validation.labelled_rows import LabelledRows

_BARS = 24
_POINTS = 400
_STEPS = 8


class Histograms:
    """The distribution of a feature within each of two classes."""

    def __init__(self, values: Floats, side: Mask, weight: Floats, edges: Floats) -> None:
        known, values = ~np.isnan(values), values.clip(edges[0], edges[-1])
        sides = (known & ~side, known & side)
        sums = np.array([np.histogram(values[s], edges, weights=weight[s])[0] for s in sides])
        totals = sums.sum(axis=1, keepdims=True)
        self.edges, self.shares = edges, sums / np.where(totals > 0, totals, 1)


class Curve:
    """The mean label in steps of the probe's rising prediction."""

    def __init__(self, values: Floats, label: Floats, weight: Floats) -> None:
        count = min(max(len(values) // 100, 2), _STEPS)
        # The middle of the range is an edge too, so that a few extreme predictions stand alone.
        middle = values.min() + np.ptp(values) / 2
        edges = [*np.quantile(values, np.arange(1, count) / count), middle]
        steps = np.unique(np.searchsorted(np.sort(edges), values), return_inverse=True)[1]
        self.predicted, self.label = _means(steps, values, weight), _means(steps, label, weight)


class LevelMeans:
    """Some levels of all sizes, the largest first."""

    def __init__(self, found: KeyLevels, values: Floats, label: Floats, weight: Floats) -> None:
        known = ~np.isnan(values[found.rows])
        rows = found.rows[known]
        levels, codes = np.unique(found.codes[known], return_inverse=True)
        sizes = found.sizes[levels]
        order = np.argsort(-sizes, kind="stable")
        if len(order) > _POINTS:  # sizes are skewed, so the few large levels are all kept
            order = order[np.unique(np.geomspace(1, len(order), _POINTS).astype(int) - 1)]
        self.sizes = sizes[order]
        self.raw = _means(codes, label[rows], weight[rows])[order]
        self.encoded = _means(codes, values[rows], weight[rows])[order]
        self.largest = [found.name(level) for level in levels[order[:5]]]


class PlotData:
    """One output of a key against one column of the first target."""

    def __init__(
        self,
        key: Key,
        outputs: list[str],
        train: LabelledRows,
        fresh: LabelledRows,
        in_sample: Floats,
        held_out: Floats,
        scores: tuple[Scores, Scores],
    ) -> None:
        """The arrays are the key's outputs by column and row; the scores are on both parts."""
        weight, fresh_weight = train.labels.weights(), fresh.labels.weights()
        self.label, self.sides, label, fresh_label, cut = _shown_label(train, fresh)
        deviations = centred(in_sample)
        norms = np.linalg.norm(deviations, axis=1)
        likeness = deviations @ (label - label.mean()) / np.where(norms > 0, norms, 1)
        # The first that is about as good as the best, since a plain mean usually comes first.
        best = int(np.argmax(likeness >= likeness.max() - 0.1 * abs(likeness.max())))
        found = KeyLevels(key, train.frame)
        self.shrinkage = LevelMeans(found, in_sample[best], label, weight)
        self.prior = float(np.average(label, weights=weight))
        typical = np.nan_to_num(in_sample[best], nan=self.prior).mean()
        codes, n_codes = _ordinal_codes(KeyLevels(key, fresh.frame))
        step = -(-n_codes // _BARS)  # whole, or bars would hold unequal numbers of codes
        side, edges = fresh_label > cut, np.arange(0, n_codes + step, step) - 0.5
        self.output = outputs[best]
        self.spread = float(label.std())
        self.is_mean = abs(typical - self.prior) <= 0.25 * self.spread  # on the label's scale
        self.ordinal = Histograms(codes, side, fresh_weight, edges)
        self.encoded = Histograms(held_out[best], side, fresh_weight, _edges(held_out[best]))
        self.training = Curve(scores[0].predicted, label, weight)
        self.fresh = Curve(scores[1].predicted, fresh_label, fresh_weight)


def _shown_label(
    train: LabelledRows, fresh: LabelledRows
) -> tuple[str, tuple[str, str], Floats, Floats, float]:
    """A title, the names of two sides, the label in both parts, and where the sides part."""
    target = train.first_target
    own, other = train.labels.values[0], fresh.labels.values[0]
    if target.kind == "continuous":
        cut = float(np.median(own))
        cut = cut if cut < own.max() else float(own.mean())
        return f"mean {target.name}", (f"up to {cut:.4g}", f"above {cut:.4g}"), own, other, cut
    if target.kind == "binary":
        shown, name, rest = 1, target.classes[target.positive], target.classes[1 - target.positive]
    else:
        shown = int(np.argmax(np.bincount(own)))
        name, rest = target.classes[shown], "other classes"
    title = f"share of {target.name} = {name}"
    low, high = (c if isinstance(c, str) else f"{target.name} = {c}" for c in (rest, name))
    return title, (low, high), 1.0 * (own == shown), 1.0 * (other == shown), 0.5


def _ordinal_codes(found: KeyLevels) -> tuple[Floats, int]:
    codes = np.full(found.n_rows, np.nan)
    codes[found.rows] = found.ranks()[found.codes]  # of several items, one
    return codes, len(found.levels)


def _edges(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0.0, 1.0)
    pad = 0.0 if high - low > 1e-9 * abs(high) else max(abs(high) / 10, 0.1)
    return np.linspace(low - pad, high + pad, _BARS + 1)


def _means(sets: Integers, values: Floats, weight: Floats) -> Floats:
    return np.bincount(sets, values * weight) / np.bincount(sets, weight)
