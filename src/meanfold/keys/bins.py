"""Members that put many values into one level: intervals of numbers, and groups of categories.

The level is the number of the bin, and `Member.shown` gives the name that people read.
"""

import numbers
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.display import OTHER
from meanfold.data.frames import Frame, read_frame
from meanfold.data.sorting import count_below
from meanfold.data.values import Kind, float32_twins, is_missing, to_floats, to_mask
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys.columns import (
    Columns,
    EngineColumn,
    LazyColumn,
    Naming,
    OnnxColumn,
    SqlColumn,
    Tensor,
    Value,
)
from meanfold.keys.member import TYPES, Member, OfNumber, Reads
from meanfold.levels import Dictionary

if TYPE_CHECKING:
    from narwhals.stable.v2 import Expr
    from sqlglot import exp

MAX_BINS = 100_000
"""The most bins that a column may be cut into."""

Groups: TypeAlias = tuple[tuple[str | float, ...], ...]
"""The values in each bin of categories."""


@dataclass(frozen=True)
class Bins(OfNumber):
    """Numbers cut into bins, or levels put into groups, as a key or a member. The column stays.

    A bin is ``(low, high]``. The outer bins are open, so they take infinities and values beyond
    the training range; missing values are a level of their own.

    Parameters
    ----------
    column : str, int or Number
        The name or position of the column, or a `Number` that reads it.
    bins : int, list of float or list of lists, default=10
        The number of quantile bins (ties can make them fewer), or the edges between the bins.
        Or groups of levels, such as ``[["car", "home"], ["study"]]``: each is a bin, and the
        levels in no group share one more.
    special : list of float, optional
        Values such as -9 for "no record". Each is a bin of its own, and moves no quantile.
    name : str, optional
        The name of the output, in place of ``<column>_bin``. It lets you bin a column in two ways.
    number : Number, optional
        Where a `Number` that was given as ``column`` is kept. There is no need to set it.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"age": [20, 30, 40, 50], "sold": [1, 0, 0, 0]})
    >>> mf.TargetEncoder(mf.Bins("age", [30]), smooth=0).fit(train, "sold").table()
          age_bin  count  age_bin_mean
    0  (-inf, 30]      2           0.5
    1   (30, inf]      2           0.0
    """

    bins: int | Sequence[float] | Sequence[Sequence[str | float]] = 10
    special: Sequence[float] = field(default=(), kw_only=True)
    name: str | None = field(default=None, kw_only=True)

    reads = "number"
    holds_values = False
    kind = "bins"

    def __post_init__(self) -> None:
        super().__post_init__()
        if _are_groups(self.bins):
            object.__setattr__(self, "bins", self._checked_groups())
            object.__setattr__(self, "special", ())
            return
        bins = _count_or_edges(self.bins)
        if bins is None:
            raise ParameterError(
                "Bins({column!r}) got bins={bins!r}.",
                "Give a number of bins from 2 to {limit:,}, edges that increase, or groups.",
                parameter="keys",
                column=self.column,
                bins=self.bins,
                limit=MAX_BINS,
            )
        object.__setattr__(self, "bins", bins)
        object.__setattr__(self, "special", special_values(self, self.special))

    def _checked_groups(self) -> Groups:
        given: Any = self.bins
        groups = tuple(tuple(map(_as_python, group)) for group in given)
        values = list(chain.from_iterable(groups))
        refusal = partial(ParameterError, parameter="keys", column=self.column)
        if self.number or np.size(self.special):
            raise refusal(
                "Bins({column!r}) has groups of levels, so it takes no special and no `Number`.",
                "Give each special value a group of its own.",
            )
        types = set(map(type, values))
        is_of_one_kind = types <= {int, float} or types in ({str}, {bool})
        if not is_of_one_kind or any(map(is_missing, values)):
            raise refusal(
                "Bins({column!r}) needs levels that are all text, all numbers or all booleans.",
                "Leave out any others. Missing values are always a bin of their own.",
            )
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise refusal(
                "Bins({column!r}) lists {values} twice.",
                "Put each level into one group.",
                values=listed(repeated),
            )
        return groups

    def named(self, name_of: Naming) -> Member:  # type: ignore[override]
        """With groups, it stands for `MergedLevels`."""
        if not _are_groups(self.bins):
            return super().named(name_of)
        groups = cast(Groups, self.bins)
        has_numbers = any(not isinstance(value, str) for value in chain.from_iterable(groups))
        reads: Reads = "number" if has_numbers else "text"
        return MergedLevels(name_of(self.column), groups, name=self.name, reads=reads, by_hand=True)

    def __repr__(self) -> str:
        bins: Any = self.bins if isinstance(self.bins, int) else list(self.bins)
        if _are_groups(bins):
            bins = [list(group) for group in bins]
        arguments = [repr(self.number or self.column), repr(bins)]
        if self.special:
            arguments.append(f"special={list(self.special)!r}")
        if self.name:
            arguments.append(f"name={self.name!r}")
        return f"Bins({', '.join(arguments)})"

    @property
    def label(self) -> str:
        return self.name or f"{self.column}_bin"

    @property
    def edges(self) -> tuple[float, ...]:
        """The edges between the bins. The bins of a fitted key always have them."""
        assert not isinstance(self.bins, int)
        return cast(tuple[float, ...], self.bins)

    @cached_property
    def special_bins(self) -> dict[float, int]:
        """The bin of each special value. These bins are numbered after the intervals.

        A value is listed both as it was given and as a column of float32 would hold it.
        """
        values = np.array(self.special, float)
        bins = {}
        for form in (float32_twins(values), values):
            for number, value in enumerate(form.tolist(), len(self.edges) + 1):
                bins[value] = number
        return bins

    def fitted_to(self, table: Columns) -> Self:
        name = str(self.column)
        if self.number and table.kind(name) != Kind.NUMBER:
            return self._fitted_through(self.number.fitted_to(table), table)
        if table.kind(name) != Kind.NUMBER:
            # Reading such a column refuses it, unless it is all missing.
            replace(self, bins=()).derive(table.example(name))
        edges = self._quantile_edges(table, self.bins) if isinstance(self.bins, int) else self.bins
        return self.cut_at(np.array(edges, float), is_float32=table.holds_float32(name))

    def _fitted_through(self, number: Member, table: Columns) -> Self:
        """The fit on a column that holds numbers only once it has been read."""
        if isinstance(table, Frame):
            numbers = read_frame(pa.table({str(self.column): number.read(table)}))
            return replace(replace(self, number=None).fitted_to(numbers), number=number)
        if isinstance(self.bins, int):
            raise DataError(
                "{key!r} cannot find quantiles on a lazy frame, where {column!r} is not numbers.",
                "State the edges, or fit in memory.",
                column=self.column,
                key=self,
            )
        return replace(self, number=number)

    def cut_at(self, edges: Floats, *, is_float32: bool) -> Self:
        """A copy with other edges, for a column that may hold 32-bit floats."""
        if is_float32:  # A bin must hold both forms of the number at its upper edge.
            edges = np.maximum(edges, float32_twins(edges))
        return replace(self, bins=np.unique(edges).tolist())

    def _quantile_edges(self, table: Columns, n_bins: int) -> list[float]:
        shares = [step / n_bins for step in range(1, n_bins)]
        special = list(replace(self, bins=()).special_bins)
        quantiles, two_largest = table.quantiles(str(self.column), shares, special)
        if not len(two_largest):
            return []
        largest = two_largest[-1]
        edges = list(quantiles[quantiles < largest])
        if quantiles[-1] >= largest:
            # An edge at the largest value would leave the top bin empty, so it moves to the next
            # value down. That way a column that is mostly its maximum still splits.
            edges.extend(two_largest[:-1])
        return edges

    def require_addable(self) -> None:
        if not self.edges:
            raise DataError(
                "The first chunk has too few distinct numbers in {column!r} to cut it into bins, "
                "and it settles their edges.",
                "State them: Bins({column!r}, [...]).",
                column=self.column,
            )

    def require_same(self, other: Self) -> None:
        super().require_same(other)
        if self.edges != other.edges:
            raise DataError(
                "The encoders cannot be merged: they differ in the bin edges of {key!r}, "
                "[{edges}] against [{other_edges}].",
                "Quantile edges follow the rows, so state them: Bins({column!r}, [...]).",
                column=self.column,
                key=self.label,
                edges=listed(self.edges, 20),
                other_edges=listed(other.edges, 20),
            )

    def values(self, column: pa.Array) -> pa.Array:
        """The bin of each value, counted from 0."""
        values = to_floats(column)
        missing = np.isnan(values) if column.null_count else None
        bins = count_below(self.edges, values)
        for value, number in self.special_bins.items():
            bins[values == value] = number
        return pa.array(bins, pa.int64(), mask=missing)

    def expression(self, column: EngineColumn[Value]) -> Value:
        return self.source(column).bin(self.edges, self.special_bins)

    sql = onnx = expression

    def for_one_row(self) -> Callable[[Any], Any]:
        edges = self.edges
        special = self.special_bins

        def bin_of(value: Any) -> Any:
            number = value.item() if isinstance(value, np.integer | np.floating) else value
            if type(number) is float or (type(number) is int and abs(number) < 2**63):
                if number in special:
                    return special[number]
                if number != number:  # NaN is missing.
                    return None
                return bisect_left(edges, float(number))
            return None if value is None else self.level_of(value)

        number_of = self.number and self.number.for_one_row()
        return (lambda value: bin_of(number_of(value))) if number_of else bin_of

    def shown(self, levels: pa.Array) -> pa.Array:
        # An edge that was moved for a column of float32 is shown as 0.1, not as 0.100000001490116.
        forms = zip(self.edges, float32_twins(np.array(self.edges, float)), strict=True)
        edges = [min(f"{edge:.15g}", f"{twin:.15g}", key=len) for edge, twin in forms]
        intervals = [f"({low}, {high}]" for low, high in pairwise(["-inf", *edges, "inf"])]
        special = [f"{value:.15g}" for value in self.special]
        return pa.array(intervals + special).take(levels.cast(pa.int64()))

    def bounds(self, levels: pa.Array) -> tuple[Floats, Floats]:
        bins = levels.cast(pa.int64())
        intervals = pc.if_else(pc.less_equal(bins, len(self.edges)), bins, None)
        lows = pa.array([-np.inf, *self.edges])
        highs = pa.array([*self.edges, np.inf])
        return to_floats(lows.take(intervals)), to_floats(highs.take(intervals))


def _are_groups(bins: object) -> bool:
    """Whether the ``bins`` parameter is lists of levels."""
    if not isinstance(bins, list | tuple) or not bins:
        return False
    return all(isinstance(group, list | tuple | np.ndarray) for group in bins)


def _as_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _count_or_edges(bins: object) -> int | tuple[float, ...] | None:
    """The ``bins`` parameter as a plain number or as finite edges. None if it is neither."""
    if isinstance(bins, numbers.Integral):
        return int(bins) if 2 <= int(bins) <= MAX_BINS else None
    try:
        edges = np.asarray(bins)
    except ValueError:  # Numbers stand beside lists.
        return None
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or len(edges) >= MAX_BINS:
        return None
    if np.isnan(edges).any() or (edges[1:] <= edges[:-1]).any():
        return None
    # The outer bins are open anyway, so an infinite edge adds nothing.
    return tuple(edges[np.isfinite(edges)].astype(float).tolist())


def special_values(member: Member, special: object, *, text: bool = False) -> tuple[Any, ...]:
    """The ``special`` parameter as distinct Python numbers or, if ``text`` allows it, strings."""
    distinct = dict.fromkeys(np.array(special, object, ndmin=1).ravel().tolist())
    values = list(map(_as_python, distinct))
    for value in values:
        if isinstance(value, int | float) and np.isfinite(value):
            continue
        if text and isinstance(value, str):
            continue
        raise ParameterError(
            "{name}({column!r}) got {value!r} in special.",
            "List finite numbers, such as [-9, -8]. Missing values are always a bin of their own.",
            parameter="keys",
            name=type(member).__name__,
            column=member.column,
            value=value,
        )
    return tuple(values)


@dataclass(frozen=True)
class MergedLevels(Member):
    """Categories in groups, from `Bins` or `OptimalBins`. Unlisted values share one more bin."""

    groups: Groups = ()
    """The values in each bin."""
    name: str | None = field(default=None, kw_only=True)
    """The name of the output, in place of ``<column>_bin``."""
    reads: Reads = field(default="text", kw_only=True)  # type: ignore[misc]
    """Whether the categories are text or numbers."""
    by_hand: bool = field(default=False, kw_only=True)
    """Whether a user listed the groups, so that a value is not left out for being small."""

    suffix = "bin"
    holds_values = False  # Its levels are the numbers of its groups.
    kind = "merged levels"

    def __repr__(self) -> str:
        return repr(self.written())

    def written(self) -> Bins:
        return Bins(self.column, self.groups or [[]], name=self.name)

    def fitted_to(self, table: Columns) -> Self:
        column = table.example(str(self.column))
        if not self.can_read(column.type):
            self.derive(column)  # This refuses it, unless it is all missing.
        return self

    @property
    def label(self) -> str:
        return self.name or super().label

    @cached_property
    def listed(self) -> Dictionary:
        """The values of all groups, one group after another."""
        values = list(chain.from_iterable(self.groups))
        return Dictionary(pa.array(values, None if values else TYPES[self.reads]))

    @cached_property
    def bins(self) -> Integers:
        """The bin of each `listed` value, and last the bin of any other value."""
        sizes = [len(group) for group in self.groups]
        return np.repeat(np.arange(len(self.groups) + 1), [*sizes, 1])

    def values(self, column: pa.Array) -> pa.Array:
        codes = self.listed.find(column, str(self.column))
        missing = to_mask(column.is_null()) if column.null_count else None
        return pa.array(self.bins.take(codes), pa.int64(), mask=missing)

    @cached_property
    def _with_twins(self) -> tuple[pa.Array, Integers]:
        """`listed` and `bins`, with each float also in the form that a 32-bit column gives it."""
        twins, codes = self.listed.twins
        if not len(twins):
            return self.listed.values, self.bins
        values = pa.concat_arrays([self.listed.values, pa.array(twins)])
        return values, np.concatenate([self.bins[:-1], self.bins[codes], self.bins[-1:]])

    def expression(self, column: LazyColumn) -> "Expr":
        if not self.can_read(column.type):  # Such a column is only let through if it is empty.
            return column.group(pa.nulls(0, column.type), self.bins[-1:])
        return column.group(*self._with_twins)

    def sql(self, column: SqlColumn) -> "exp.Expr":
        return column.group(*self._with_twins)

    def onnx(self, column: OnnxColumn) -> Tensor:
        return column.group(self.listed.values, self.bins)  # The graph adds the twins itself.

    def for_one_row(self) -> Callable[[Any], Any]:
        bins = dict(zip(self.listed.positions, self.bins[:-1].tolist(), strict=False))

        def bin_of(value: Any) -> Any:
            if type(value) in (str, int) and value in bins:
                return bins[value]
            return self.level_of(value)

        return bin_of

    def gathers_small_values(self, levels: pa.Array) -> Mask:
        return self.is_unlisted(levels) & (not self.by_hand)

    def is_unlisted(self, levels: pa.Array) -> Mask:
        return np.isin(to_floats(levels), len(self.groups))

    def shown(self, levels: pa.Array) -> pa.Array:
        names = [", ".join(map(str, group)) for group in self.groups]
        return pa.array([*names, OTHER]).take(levels.cast(pa.int64()))
