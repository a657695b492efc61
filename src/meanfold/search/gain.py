"""The gain of an encoding: how much it adds to a least-squares fit of those accepted before it."""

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

_SMALLEST_NOVELTY = 1e-3
"""An encoding is nothing new if the fit leaves less than this share of its spread."""
_LOSS_FLOOR = 0.01
"""Added to the share of the loss that is left, so that no gain is made of rounding errors."""


@dataclass(frozen=True)
class Gain:
    share: float = 0.0
    """Of the target's variance, which the encoding newly explains."""
    worth: float = 0.0
    """The rows times the fall in the log of the loss: for one column, a likelihood ratio."""
    z: float = 0.0
    """The coefficient over its standard error; negative if it points away from the labels."""


class GainModel:
    """A fit for each target column, held as an orthonormal basis and what it leaves over.

    Rows are scaled by the root of their weight, and each target by its spread.
    """

    def __init__(self, labels: Labels, judged: Integers | slice = slice(None)) -> None:
        """Encodings are of all rows, but only the ``judged`` ones count."""
        self._judged, self._n_rows, labels = judged, len(labels), labels.take(judged)
        self._share = labels.weights() / labels.weights().sum()
        self._root = np.sqrt(self._share)
        columns = self._centred(labels.columns())
        scale = np.zeros((len(columns), 1))
        for span in labels.targets.spans:
            if np.ptp(labels.columns()[span], axis=1).any():
                scale[span] = ((columns[span] ** 2).sum() * len(labels.values)) ** -0.5
        self.residual = (columns * scale).astype(np.float32)
        self._basis = np.empty((len(columns), 16, len(labels)), np.float32)
        self._size = 0

    @property
    def weighted_residual(self) -> Floats:
        """What is left of each row, times its share of the weight."""
        residual = np.zeros((len(self.residual), self._n_rows))
        residual[:, self._judged] = self.residual * self._root
        return residual

    def copy(self) -> "GainModel":
        twin = copy.copy(self)
        twin._basis = self._basis.copy()
        return twin

    def gain(self, encoding: Floats, clusters: Integers | None = None) -> Gain:
        """``clusters`` numbers the sets of rows whose errors may go together."""
        novel = self._novel(self._unit(encoding))
        products = novel * self.residual
        coefficients = products.sum(axis=1, dtype=float)
        share = float(coefficients @ coefficients)
        if share < 1e-12:
            return Gain()
        loss = float(np.square(self.residual).sum(dtype=float)) + _LOSS_FLOOR
        by_row = products.sum(axis=0, dtype=float)
        # Noise is far from even where a class is rare. Its average misses a few wild rows, and the
        # rows' own errors miss the rare cases that happened not to occur, so the larger counts.
        z = by_row.sum() / math.sqrt(max(by_row @ by_row, loss / len(by_row)))
        if clusters is not None:
            clusters, errors = clusters[self._judged], by_row - coefficients @ (novel * novel)
            z = math.copysign(min(abs(z), clustered_z(by_row.sum(), errors, clusters)), z)
        return Gain(share, -len(by_row) * math.log1p(-share / loss), float(z))

    def add(self, encoding: Floats) -> None:
        # Twice, since one pass in single precision leaves a trace of the basis.
        novel = self._novel(self._novel(self._unit(encoding)))
        if self._size == self._basis.shape[1]:
            self._basis = np.concatenate([self._basis, np.empty_like(self._basis)], axis=1)
        self._basis[:, self._size] = novel
        self._size += 1
        self.residual = self.residual - novel * (novel * self.residual).sum(axis=1, keepdims=True)

    def add_all(self, encodings: Sequence[Floats]) -> Gain:
        """Add them one by one. Their gain together has the z of the clearest."""
        gains = []
        for encoding in encodings:
            gains.append(self.gain(encoding))
            self.add(encoding)
        share, worth = sum(gain.share for gain in gains), sum(gain.worth for gain in gains)
        return Gain(share, worth, max(gain.z for gain in gains))

    def _centred(self, values: Floats) -> Floats:
        values = values - values[:, :1]  # makes a constant exactly 0
        values -= (values @ self._share)[:, None]
        return np.asarray(values * self._root)

    def _unit(self, encoding: Floats) -> Floats:
        centred = self._centred(encoding[:, self._judged])
        unit = _normalised(centred, 0.0).astype(np.float32)
        return np.broadcast_to(unit, self.residual.shape)

    def _novel(self, unit: Floats) -> Floats:
        basis = self._basis[:, : self._size]
        known = ((basis @ unit[:, :, None]).swapaxes(1, 2) @ basis)[:, 0]
        return _normalised(unit - known, _SMALLEST_NOVELTY)


def _normalised(vectors: Floats, shortest: float) -> Floats:
    length = np.sqrt(vectors[:, None] @ vectors[:, :, None])[:, 0]
    factor = np.divide(1, length, out=np.zeros_like(length), where=length > shortest)
    return np.asarray(vectors * factor)


def clustered_z(coefficient: float, errors: Floats, clusters: Integers) -> float:
    """The normal score as unlikely as the cluster-robust t statistic (Liang and Zeger, 1986)."""
    sums = np.bincount(clusters, errors)[np.bincount(clusters) > 0]
    if len(sums) < 2:
        return 0.0
    t = abs(coefficient) / math.sqrt(sums @ sums * len(sums) / (len(sums) - 1) + 1e-300)
    return float(-special.ndtri(special.stdtr(len(sums) - 1, -t)))


_ALPHA = 4.0
"""One smoothing for all keys. It only has to rank them."""


def screen(residual: Floats, codes: Integers, n_levels: int, blocks: Integers | None) -> float:
    """How well a row's residual is foretold by the rest of its level, outside its own block."""
    codes = codes.astype(np.intp, copy=False)
    sizes = np.bincount(codes, minlength=n_levels)
    sums = _sums(residual, codes, n_levels)
    own_size: Integers | int = 1
    if blocks is not None:
        cells, (codes, _) = number_combinations([codes, blocks], [n_levels, int(blocks.max()) + 1])
        own_size, residual = np.bincount(cells), _sums(residual, cells, len(codes))
    others = sums.take(codes, axis=1) - residual
    foretold = blend(others, sizes.take(codes) - own_size, 0.0, _ALPHA, ARRAYS)
    spread = np.vdot(foretold, foretold if blocks is None else foretold * own_size)
    return float(np.vdot(foretold, residual) / np.sqrt(spread)) if spread > 0 else 0.0


def _sums(values: Floats, sets: Integers, size: int) -> Floats:
    return np.array([np.bincount(sets, by_row, size) for by_row in values])
