"""The gain of an encoding: how much it adds to a least-squares fit of those accepted before it.

`GainModel` measures that exactly. `screen` is a rough score, several times cheaper, which decides
which of thousands of crosses get measured.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from meanfold.data.arithmetic import ARRAYS, Floats, Integers
from meanfold.levels import number_combinations
from meanfold.smoothing.blend import blend
from meanfold.targets.labels import Labels

LOSS_FLOOR = 0.01
"""This share of the whole loss is added to what is left, so that rounding makes no gain."""

_SMALLEST_NOVELTY = 1e-3
"""An encoding is nothing new if the fit leaves less than this share of its spread."""

_SMALLEST_SHARE = 1e-12
"""A smaller gain is rounding error."""

_FIRST_CAPACITY = 16
"""The model starts with room for this many encodings, and doubles it when it is full."""

_SCREEN_ALPHA = 4.0
"""The screen smooths all keys alike, since it only has to rank them."""


@dataclass(frozen=True)
class Gain:
    """What something adds to a model, in three measures."""

    share: float = 0.0
    """The share of the target's variance that it newly explains."""
    worth: float = 0.0
    """The rows times the fall in the log of the loss, which is held against ``column_cost``.

    For one column, it is the statistic of a likelihood ratio test.
    """
    z: float = 0.0
    """Its coefficient over the standard error, which is negative if it runs against the labels."""


class GainModel:
    """A weighted least-squares fit of each target column on the encodings that were added.

    The fit is held as an orthonormal basis of those encodings, and the residual that they leave.
    To measure a new encoding, take out its part along the basis, and scale the rest to length 1.
    The product of that *novel* vector with the residual is its coefficient, and the square of the
    coefficient is its gain. Nothing is ever refitted.

    Rows are scaled by the root of their weight, and the targets so that their variances are equal
    and add up to 1. Encodings are of all rows, but only the ``judged`` rows count.
    """

    def __init__(self, labels: Labels, judged: Integers | slice = slice(None)) -> None:
        self._judged = judged
        self._n_rows = len(labels)
        labels = labels.take(judged)
        self._weight_share = labels.weights() / labels.weights().sum()
        self._root_share = np.sqrt(self._weight_share)

        columns = labels.columns()
        centred = self._centred(columns)
        n_targets = len(labels.values)
        scale = np.zeros((len(columns), 1))
        for span in labels.targets.spans:
            if np.ptp(columns[span], axis=1).any():  # A constant target keeps the scale 0.
                scale[span] = ((centred[span] ** 2).sum() * n_targets) ** -0.5
        self._residual = (centred * scale).astype(np.float32)
        self._basis = np.empty((len(columns), _FIRST_CAPACITY, len(labels)), np.float32)
        self._n_added = 0

    @property
    def weighted_residual(self) -> Floats:
        """What the fit leaves of each row, times its share of the weight; 0 if it is not judged."""
        residual = np.zeros((len(self._residual), self._n_rows))
        residual[:, self._judged] = self._residual * self._root_share
        return residual

    def copy(self) -> "GainModel":
        """A model to which encodings can be added without changing this one."""
        other = copy.copy(self)
        other._basis = self._basis.copy()  # It is the only array that is changed in place.
        return other

    def gain(self, encoding: Floats, clusters: Integers | None = None) -> Gain:
        """What an encoding would add. Rows with one number in ``clusters`` may err together."""
        novel = self._novel(self._unit(encoding))
        products = novel * self._residual
        coefficients = products.sum(axis=1, dtype=float)
        share = float(coefficients @ coefficients)
        if share < _SMALLEST_SHARE:
            return Gain()
        loss = float(np.square(self._residual).sum(dtype=float)) + LOSS_FLOOR

        # Each row has a part in the coefficient, and the standard error is that of their sum.
        # Noise is far from even where a class is rare. Its average misses a few wild rows, and the
        # rows' own errors miss the rare cases that happened not to occur, so the larger counts.
        by_row = products.sum(axis=0, dtype=float)
        n_judged = len(by_row)
        z = by_row.sum() / math.sqrt(max(by_row @ by_row, loss / n_judged))
        if clusters is not None:
            errors = by_row - coefficients @ (novel * novel)  # The encoding would leave these.
            z_by_cluster = clustered_z(by_row.sum(), errors, clusters[self._judged])
            z = math.copysign(min(abs(z), z_by_cluster), z)
        return Gain(share, worth=-n_judged * math.log1p(-share / loss), z=float(z))

    def add(self, encoding: Floats) -> None:
        """Take an encoding into the fit, so that later ones have to add to it."""
        # The basis is taken out twice, since one pass in single precision leaves a trace of it.
        novel = self._novel(self._novel(self._unit(encoding)))
        if self._n_added == self._basis.shape[1]:
            self._basis = np.concatenate([self._basis, np.empty_like(self._basis)], axis=1)
        self._basis[:, self._n_added] = novel
        self._n_added += 1
        coefficients = (novel * self._residual).sum(axis=1, keepdims=True)
        self._residual = self._residual - novel * coefficients

    def add_all(self, encodings: Sequence[Floats]) -> Gain:
        """Add encodings one by one, and return their gain together, with the z of the clearest."""
        gains = []
        for encoding in encodings:
            gains.append(self.gain(encoding))
            self.add(encoding)
        return Gain(
            share=sum(gain.share for gain in gains),
            worth=sum(gain.worth for gain in gains),
            z=max(gain.z for gain in gains),
        )

    def _centred(self, values: Floats) -> Floats:
        """Values of the judged rows, less their weighted mean and times the root of the weight."""
        values = values - values[:, :1]  # This makes a constant exactly 0.
        values -= (values @ self._weight_share)[:, None]
        return np.asarray(values * self._root_share)

    def _unit(self, encoding: Floats) -> Floats:
        """An encoding as a centred vector of length 1 for each target column."""
        centred = self._centred(encoding[:, self._judged])
        unit = _normalised(centred, shortest=0.0).astype(np.float32)
        return np.broadcast_to(unit, self._residual.shape)

    def _novel(self, unit: Floats) -> Floats:
        """The part of a unit vector that the basis does not explain, at length 1 again."""
        basis = self._basis[:, : self._n_added]
        coordinates = basis @ unit[:, :, None]
        explained = (coordinates.swapaxes(1, 2) @ basis)[:, 0]
        return _normalised(unit - explained, shortest=_SMALLEST_NOVELTY)


def _normalised(vectors: Floats, *, shortest: float) -> Floats:
    """Each vector at length 1, or 0 if it is no longer than ``shortest``."""
    length = np.sqrt(vectors[:, None] @ vectors[:, :, None])[:, 0]
    factor = np.divide(1, length, out=np.zeros_like(length), where=length > shortest)
    return np.asarray(vectors * factor)


def clustered_z(total: float, errors: Floats, clusters: Integers) -> float:
    """How far a sum over rows lies from 0, if only whole clusters of rows are independent.

    ``errors`` are the rows' deviations. This is the cluster-robust t statistic (Liang and Zeger,
    1986) without its sign, as the normal score that is just as unlikely.
    """
    sums = np.bincount(clusters, errors)[np.bincount(clusters) > 0]
    n_clusters = len(sums)
    if n_clusters < 2:
        return 0.0
    variance = sums @ sums * n_clusters / (n_clusters - 1)
    t = abs(total) / math.sqrt(variance + 1e-300)  # The variance may be 0.
    return float(-special.ndtri(special.stdtr(n_clusters - 1, -t)))


def screen(residual: Floats, codes: Integers, n_levels: int, blocks: Integers | None) -> float:
    """How well a row's residual is foretold by the rest of its level, outside its own block.

    The score is the product of the residual with that forecast, scaled to length 1.
    """
    codes = codes.astype(np.intp, copy=False)
    level_sizes = np.bincount(codes, minlength=n_levels)
    level_sums = sums_by(residual, codes, n_levels)
    cell_sizes: Integers | int = 1
    if blocks is not None:
        # The rows of a level within one block get one forecast, so they are taken as one cell.
        n_blocks = int(blocks.max()) + 1
        cells, (codes, _) = number_combinations([codes, blocks], [n_levels, n_blocks])
        cell_sizes = np.bincount(cells)
        residual = sums_by(residual, cells, len(codes))
    sum_of_others = level_sums.take(codes, axis=1) - residual
    n_others = level_sizes.take(codes) - cell_sizes
    forecast = blend(sum_of_others, n_others, 0.0, _SCREEN_ALPHA, ARRAYS)
    squares = np.vdot(forecast, forecast if blocks is None else forecast * cell_sizes)
    return float(np.vdot(forecast, residual) / np.sqrt(squares)) if squares > 0 else 0.0


def sums_by(columns: Floats, codes: Integers, n_codes: int) -> Floats:
    """The sum of each column over the rows of each code."""
    return np.array([np.bincount(codes, column, n_codes) for column in columns])
