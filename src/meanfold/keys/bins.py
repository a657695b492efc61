"""Numeric columns as keys."""

import numbers
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.objects import as_column
from meanfold.data.values import Kind, float32_twins, to_floats
from meanfold.errors import MeanfoldError, listed
from meanfold.keys.key import Columns
from meanfold.keys.member import EngineColumn, Member, Value

MAX_BINS = 100_000


@dataclass(frozen=True)
class Bins(Member):
    """A numeric column cut into bins, as a key or as a member of one. The column stays.

    A bin is ``(low, high]``. The outer bins are open, so they take infinities and values beyond
    the training range; missing values are a level of their own.

    Parameters
    ----------
    column : str or int
        The name or position of the column.
    bins : int or list of float, default=10
        The number of quantile bins (ties can make them fewer), or the edges between the bins.
    special : list of float, optional
        Values such as -9 for "no record". Each is a bin of its own, and moves no quantile.
    name : str, optional
        The name of the output, in place of ``<column>_bin``. It lets you bin a column in two ways.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"age": [20, 30, 40, 50], "sold": [1, 0, 0, 0]})
    >>> mf.TargetEncoder(mf.Bins("age", [30]), smooth=0).fit(train, "sold").table()
          age_bin  count  age_bin_mean
    0  (-inf, 30]      2           0.5
    1   (30, inf]      2           0.0
    """

    bins: int | Sequence[float] = 10
    special: Sequence[float] = field(default=(), kw_only=True)
    name: str | None = field(default=None, kw_only=True)

    reads, kind = "number", "bins"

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
            raise MeanfoldError(
                f"Bins({self.column!r}) got bins={self.bins!r}. Give a number of bins from 2 to "
                f"{MAX_BINS:,}, or a list of edges that increase."
            )
        object.__setattr__(self, "bins", bins)
        object.__setattr__(self, "special", special_values(self, self.special))

    def __repr__(self) -> str:
        bins = self.bins if isinstance(self.bins, int) else list(self.bins)
        given = {"special": list(self.special), "name": self.name}
        rest = "".join(f", {name}={value!r}" for name, value in given.items() if value)
        return f"Bins({self.column!r}, {bins}{rest})"

    @property
    def label(self) -> str:
        return self.name or f"{self.column}_bin"

    @property
    def edges(self) -> tuple[float, ...]:
        """The edges between bins. The bins of a fitted key always have them."""
        assert not isinstance(self.bins, int)
        return tuple(self.bins)

    @cached_property
    def special_bins(self) -> dict[float, int]:
        """The bin of each special value, in either of its forms. They follow the intervals."""
        values, first = np.array(self.special, float), len(self.edges) + 1
        forms = (form.tolist() for form in (float32_twins(values), values))
        return {value: bin for form in forms for bin, value in enumerate(form, first)}

    def fitted_to(self, table: Columns) -> Self:
        name = str(self.column)
        if table.kind(name) != Kind.NUMBER:
            replace(self, bins=()).derive(table.example(name))  # refuses all but an empty column
        edges = np.array(
            self._at_quantiles(table) if isinstance(self.bins, int) else self.bins, float
        )
        return self.cut_at(edges, is_single=table.holds_float32(name))

    def cut_at(self, edges: Floats, *, is_single: bool) -> Self:
        """The same with other edges, for a column that may be of float32."""
        if is_single:  # a bin holds both forms of the number at its upper edge
            edges = np.maximum(edges, float32_twins(edges))
        return replace(self, bins=np.unique(edges).tolist())

    def _at_quantiles(self, table: Columns) -> list[float]:
        """An edge at the largest value would leave the top bin empty, so it moves to the next value
        down: a column that is mostly its maximum still splits.
        """
        assert isinstance(self.bins, int)
        shares = [step / self.bins for step in range(1, self.bins)]
        special = list(replace(self, bins=()).special_bins)
        quantiles, top = table.quantiles(str(self.column), shares, special)
        if not len(top):
            return []
        return [*quantiles[quantiles < top[-1]], *(top[:-1] if quantiles[-1] >= top[-1] else ())]

    def require_addable(self) -> None:
        if not self.edges:
            raise MeanfoldError(
                f"The first chunk has too few distinct numbers in {self.column!r} to cut it into "
                f"bins, and it settles their edges. State them: Bins({self.column!r}, [...])."
            )

    def require_same(self, other: Self) -> None:
        if self.edges != other.edges:
            raise MeanfoldError(
                f"The encoders cannot be merged: they differ in the bin edges of {self.label!r}, "
                f"[{listed(self.edges, 20)}] against [{listed(other.edges, 20)}]. Quantile edges "
                f"follow the rows, so state them: Bins({self.column!r}, [...])."
            )

    def values(self, column: pa.Array) -> pa.Array:
        """The bin of each value, from 0."""
        values = to_floats(column)
        missing = np.isnan(values) if column.null_count else None
        bins = np.searchsorted(self.edges, values)
        for value, bin in self.special_bins.items():
            bins[values == value] = bin
        return pa.array(bins, pa.int64(), mask=missing)

    def expression(self, column: EngineColumn[Value]) -> Value:
        return column.bin(self.edges, self.special_bins)

    sql = onnx = expression

    def for_one_row(self) -> Callable[[Any], Any]:
        edges, special = self.edges, self.special_bins

        def bin_of(value: Any) -> Any:
            number = value.item() if isinstance(value, np.integer | np.floating) else value
            if type(number) is float or (type(number) is int and abs(number) < 2**63):
                if number in special:
                    return special[number]
                return bisect_left(edges, float(number)) if number == number else None
            return None if value is None else self.derive(as_column(value))[0].as_py()

        return bin_of

    def shown(self, levels: pa.Array) -> pa.Array:
        forms = zip(self.edges, float32_twins(np.array(self.edges, float)), strict=True)
        edges = (min(f"{edge:.15g}", f"{twin:.15g}", key=len) for edge, twin in forms)
        intervals = [f"({low}, {high}]" for low, high in pairwise(["-inf", *edges, "inf"])]
        special = [f"{value:.15g}" for value in self.special]
        return pa.array(intervals + special).take(levels.cast(pa.int64()))

    def bounds(self, levels: pa.Array) -> tuple[Floats, Floats]:
        ends = pa.array([[-np.inf, *self.edges], [*self.edges, np.inf]])
        inside = pc.if_else(pc.less_equal(levels.cast(pa.int64()), len(self.edges)), levels, None)
        low, high = (to_floats(end.values.take(inside.cast(pa.int64()))) for end in ends)
        return low, high


def special_values(key: Member, given: Any, *, text: bool = False) -> tuple[Any, ...]:
    """The ``special`` parameter as distinct plain values."""
    values = list(dict.fromkeys(np.array(given, object, ndmin=1).ravel().tolist()))
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for value in values:
        is_number = isinstance(value, int | float) and np.isfinite(value)
        if not (is_number or (text and isinstance(value, str))):
            raise MeanfoldError(
                f"{type(key).__name__}({key.column!r}) got {value!r} in special. List finite "
                "numbers, such as [-9, -8]. Missing values are always a bin of their own."
            )
    return tuple(values)
