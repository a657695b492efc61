"""The counts by which `meanfold.plan.weights` judges the weights of rows in memory."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers, dot
from meanfold.data.frames import Frame
from meanfold.data.sorting import run_starts
from meanfold.data.values import Kind
from meanfold.levels import Dictionary
from meanfold.plan.weights import Cells, WeightSums
from meanfold.targets.labels import Labels


class WeightedFrame:
    """The `meanfold.plan.weights.Weighted` rows of a frame."""

    def __init__(self, frame: Frame, labels: Labels) -> None:
        has_weight = labels.weights() > 0
        self._frame = frame
        self._rows = slice(None) if has_weight.all() else np.flatnonzero(has_weight)
        self._labels = labels.take(self._rows)
        self._weight = self._labels.weights()

    def sums(self) -> WeightSums:
        weight = self._weight
        return WeightSums(len(weight), float(weight.sum()), float(dot(weight, weight)))

    def has_class_weights(self, target: int) -> bool:
        classes, n_classes = self._label_codes(target)
        weight_of_class = np.zeros(n_classes)
        weight_of_class[classes] = self._weight
        is_by_class = (weight_of_class.take(classes) == self._weight).all()
        return bool(is_by_class and self._labels.has_uneven_weights)

    def cells(self, columns: Sequence[str]) -> Cells | None:
        names = [name for name in columns if self._frame.kind(name) != Kind.LIST]
        if not names:
            return None
        labels, n_labels = self._label_codes(0)
        for target in range(1, len(self._labels.values)):
            both = _packed([(labels, n_labels), self._label_codes(target)])
            labels, n_labels = _numbered(both)
        # The label is the last digit, so the sets of a cell come to lie side by side.
        ordered = _packed([*map(self._key_codes, names), (labels, n_labels)])
        ordered.sort()
        set_starts = np.flatnonzero(run_starts(ordered))
        sizes = np.diff(set_starts, append=len(ordered))
        first_sets = np.flatnonzero(run_starts(ordered.take(set_starts) // n_labels))
        # A cell that is a single set adds its size, so only the others need dividing.
        n_sets = np.diff(first_sets, append=len(sizes))
        is_mixed = n_sets > 1
        mixed = sizes.compress(is_mixed.repeat(n_sets))
        cell_of_mixed = np.arange(np.count_nonzero(is_mixed)).repeat(n_sets.compress(is_mixed))
        by_cell = np.bincount(cell_of_mixed, mixed * mixed) / np.bincount(cell_of_mixed, mixed)
        agreement = float(len(ordered) - mixed.sum() + by_cell.sum())
        by_label = np.bincount(labels)
        return Cells(len(first_sets), len(sizes), agreement, float(dot(by_label, by_label)))

    def _key_codes(self, name: str) -> tuple[Integers, int]:
        dictionary, codes = Dictionary.of_column(self._frame, name, keep=True)
        return codes[self._rows], len(dictionary)

    def _label_codes(self, target: int) -> tuple[Integers, int]:
        values = self._labels.values[target]
        if self._labels.targets.each[target].kind == "continuous":
            return _numbered(values)
        classes = values.astype(np.intp, copy=False)
        return classes, int(classes.max()) + 1


def _numbered(values: np.ndarray) -> tuple[Integers, int]:
    """Number the distinct values. Return the number of each row, and how many there are."""
    dictionary, codes = Dictionary.of(pa.array(values))
    return codes, len(dictionary)


def _packed(columns: Iterable[tuple[Integers, int]]) -> Integers:
    """Write the codes of each row as the digits of one number. Each column has its base."""
    (first, span), *others = columns
    packed = first.astype(np.int64)
    for codes, size in others:
        if span * size >= 2**63:
            numbers, span = _numbered(packed)
            packed = numbers.astype(np.int64)
        packed *= size
        packed += codes
        span *= size
    return packed
