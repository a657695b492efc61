"""The members of keys as columns of an engine."""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import interpolate
from meanfold.data.values import is_list, kind_of, to_floats
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.evidence_columns import tally
from meanfold.engines.lazy.ordered import running_sums, with_bin
from meanfold.engines.lazy.source import Source
from meanfold.keys import Bins, Items, Key, Member
from meanfold.keys.key import SAMPLE
from meanfold.plan.outputs import Plan

ITEM = "item"
_NO_SEPARATOR = "\uffff"
"""Unicode keeps it out of text, so that splitting by it leaves one item."""


class Members:
    """Names a column for each member, the same for every frame that a plan meets."""

    def __init__(self, plan: Plan, source: Source) -> None:
        self.source, self.engine = source, source.engine
        plain = dict.fromkeys(each for key in plan.keys if not key.items for each in key.members)
        self._names = {member: f"member{index}" for index, member in enumerate(plain)}
        self._lists = {
            key.items: f"list{index}" for index, key in enumerate(plan.keys) if key.items
        }

    def on(self, key: Key) -> list[str]:
        """The columns that hold a key's level."""
        return [ITEM] if key.items else [self._names[member] for member in key.members]

    def types(self, key: Key) -> list[pa.DataType]:
        if key.items:
            kind = self.source.value_type(key.columns[0])
            return [kind.value_type if is_list(kind) else pa.string()]
        return [self._type(member) for member in key.members]

    def list_of(self, key: Key) -> str:
        """The column that holds the items of each row, as a list or as text."""
        assert key.items
        return self._lists[key.items]

    def added_to(self, frame: Lazy) -> Lazy:
        source, values = self.source, {}
        for member, name in self._names.items():
            if isinstance(member, Bins):
                frame = with_bin(self.engine, frame, name, _numbers(source, member), member.edges)
            else:
                _require_plain(member, source.value_type(member))
                values[name] = source.value(member)
        values |= {name: self._list(items) for items, name in self._lists.items()}
        return frame.with_columns(**values) if values else frame

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        """The rows or, for `Items`, a row for each of their items."""
        if key.items is None:
            return rows
        sep = None if is_list(self.source.type(key.columns[0])) else key.items.sep or _NO_SEPARATOR
        lists = rows.with_columns(nw.col(self.list_of(key)).alias(ITEM))
        return self.engine.items(lists, ITEM, sep, self.types(key)[0])

    def _type(self, member: Member) -> pa.DataType:
        if isinstance(member, Bins):
            return pa.int64()
        is_single = self.source.type(member) == pa.float32()  # its tables do not fit a float64
        return pa.float32() if is_single else self.source.value_type(member)

    def _list(self, items: Items) -> nw.Expr:
        name = str(items.column)
        kind = self.source.value_type(name)
        if is_list(kind):
            _require_plain(name, kind.value_type)
        elif kind != pa.string():
            items.require_lists(self.source.example(name))  # refuses all but an empty column
            return self.source.value(name).cast(nw.String)
        return self.source.value(name)


def _require_plain(name: str, kind: pa.DataType) -> None:
    if kind_of(kind) in ("mixed", "list"):
        raise ValueError(
            f"Column {name!r} holds values of type {kind}, which cannot be levels on an engine. "
            "Cast it to text or numbers, or leave it out of keys."
        )


def _numbers(source: Source, bins: Bins) -> nw.Expr:
    name = str(bins.column)
    if source.family(name) != "number":
        bins.fitted_to(source.example(name))  # refuses all but an empty column
    return source.number(name)


def fit_bins(source: Source, bins: Bins) -> Bins:
    """Bins at the exact quantiles. Only the few values around each quantile are fetched."""
    bins, name = _at_quantiles(source, bins) if bins.shares else bins, str(bins.column)
    if source.type(name) != pa.float32():
        return bins
    return bins.in_precision_of(to_floats(source.first_rows([name], SAMPLE)[0]))


def _at_quantiles(source: Source, bins: Bins) -> Bins:
    engine, value, rank = source.engine, nw.col("value"), nw.col("rank")
    finite = source.frame.select(value=_numbers(source, bins)).filter(value.is_finite())
    counts = engine.keep(tally(finite, ["value"], {"count": nw.lit(1.0)}))
    if not counts.length:
        return replace(bins, bins=())
    whole = engine.fetch(counts.frame.select(nw.col("count").sum(), value.max()))
    [(n_values, largest)] = (row.values() for row in whole.to_pylist())

    ranked = counts.frame.with_columns(rank=nw.col("count"))
    ranked = running_sums(
        engine, ranked, [], "value", ["rank"], engine.block_edges(counts, "value")
    )
    step = max(n_values - 1, 1) / (len(bins.shares) + 1)
    near = ((rank + 1) / step).floor() > ((rank - nw.col("count") - 2) / step).floor()
    around = engine.fetch(ranked.filter(near).select(value, rank)).sort_by("value")
    values, ranks = (to_floats(column.combine_chunks()) for column in around.columns)

    position = np.array(bins.shares) * (n_values - 1)
    below = np.floor(position)
    wanted = (below, np.minimum(below + 1, n_values - 1))
    low, high = (values[np.searchsorted(ranks, each, side="right")] for each in wanted)
    runner_up = counts.frame.filter(value < largest).select(value.max())
    quantiles = interpolate(low, high, position - below).tolist()
    return bins.cut_at(quantiles, largest, lambda: engine.fetch(runner_up)[0][0].as_py())
