"""Numeric columns as keys."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, interpolate
from meanfold.data.values import describe, float32_twins, kind_of, to_floats
from meanfold.keys.key import SAMPLE, Column, Key, KeySpec, Naming, named_member

MAX_BINS = 100_000


@dataclass(frozen=True)
class Bins(KeySpec):
    """A numeric column cut into bins, as a key or as a member of one.

    A bin is ``(low, high]``. The outer bins are open, so they take infinities and values beyond
    the training range; missing values are a level of their own.

    Parameters
    ----------
    column : str or int
    bins : int or list of float, default=10
        The number of quantile bins (ties can make them fewer), or the edges between the bins.
    name : str, optional
        In place of ``<column>_bin``, to bin one column in two ways.

    Examples
    --------
    >>> import meanfold as mf
    >>> encoder = mf.TargetEncoder(mf.Bins(0, [30]), smooth=0)
    >>> encoder.fit([[20], [30], [40], [50]], [1, 0, 0, 0]).transform([[25], [99]])
    array([[25. ,  0.5],
           [99. ,  0. ]])
    """

    column: Column
    bins: int | Sequence[float] = 10
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        bins: Any = self.bins
        if isinstance(bins, numbers.Integral):
            bins = int(bins)
            valid = 2 <= bins <= MAX_BINS
        else:
            edges = np.asarray(bins)
            valid = edges.ndim == 1 and edges.dtype.kind in "iuf" and len(edges) < MAX_BINS
            valid = valid and not np.isnan(edges).any() and bool((edges[1:] > edges[:-1]).all())
            bins = tuple(edges[np.isfinite(edges)].astype(float).tolist()) if valid else bins
        if not valid:
            raise ValueError(
                f"Bins({self.column!r}) got bins={self.bins!r}. Give a number of bins from 2 to "
                f"{MAX_BINS:,}, or a list of edges that increase."
            )
        object.__setattr__(self, "bins", bins)

    def __repr__(self) -> str:
        bins = self.bins if isinstance(self.bins, int) else list(self.bins)
        return f"Bins({self.column!r}, {bins}{f', name={self.name!r}' if self.name else ''})"

    def resolve(self, name_of: Naming) -> list[Key]:
        return [Key((named_member(self, name_of),))]

    @property
    def edges(self) -> tuple[float, ...]:
        """The edges between bins. The bins of a fitted key always have them."""
        assert not isinstance(self.bins, int)
        return tuple(self.bins)

    @property
    def shares(self) -> list[float]:
        """The quantiles at which to cut; none if the edges are given."""
        count = self.bins if isinstance(self.bins, int) else 0
        return [step / count for step in range(1, count)]

    def cut_at(
        self, quantiles: Sequence[float], largest: float, runner_up: Callable[[], float | None]
    ) -> "Bins":
        """The same bins with edges, from the quantiles of the column's finite values.

        An edge at the largest value would leave the top bin empty, so it moves to the next value
        down: a column that is mostly its maximum still splits.
        """
        edges = {float(edge) for edge in quantiles if edge < largest}
        if quantiles[-1] >= largest and (below := runner_up()) is not None:
            edges.add(float(below))
        return replace(self, bins=sorted(edges))

    def fitted_to(self, column: pa.Array) -> "Bins":
        values = self._numbers(column)
        bins = self._at_quantiles(values) if self.shares else self
        return bins.in_precision_of(values[:SAMPLE])

    def in_precision_of(self, sample: Floats) -> "Bins":
        """For a float32 column, bins that hold both forms of the number at their upper edge."""
        known = sample[np.abs(sample) < 2**24]
        if (known.astype(np.float32) != known).any() or (float32_twins(known) == known).all():
            return self
        edges = np.array(self.edges, float)
        return replace(self, bins=np.unique(np.maximum(edges, float32_twins(edges))).tolist())

    def _at_quantiles(self, values: Floats) -> "Bins":
        ordered = np.sort(values[np.isfinite(values)])
        if not len(ordered):
            return replace(self, bins=())
        position = np.array(self.shares) * (len(ordered) - 1)
        below = position.astype(np.intp)
        low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
        top = int(np.searchsorted(ordered, ordered[-1]))
        quantiles = interpolate(low, high, position - below).tolist()
        return self.cut_at(quantiles, ordered[-1], lambda: ordered[top - 1] if top else None)

    def index(self, column: pa.Array) -> pa.Array:
        """The bin of each value, from 0; null where it is missing."""
        values = self._numbers(column)
        missing = np.isnan(values) if column.null_count else None
        return pa.array(np.searchsorted(self.edges, values), pa.int64(), mask=missing)

    def intervals(self) -> list[str]:
        """Each bin in words."""
        forms = zip(self.edges, float32_twins(np.array(self.edges, float)), strict=True)
        edges = (min(f"{edge:.15g}", f"{twin:.15g}", key=len) for edge, twin in forms)
        bounds = ["-inf", *edges, "inf"]
        return [f"({low}, {high}]" for low, high in pairwise(bounds)]

    def _numbers(self, column: pa.Array) -> Floats:
        if kind_of(column.type) != "number" and column.null_count < len(column):
            raise ValueError(
                f"Bins({self.column!r}) needs numbers, but the column holds "
                f"{describe(column.type)}. Convert it, or use it as a plain key."
            )
        return to_floats(column)
