"""Many-to-many columns as keys."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.objects import as_lists
from meanfold.data.sorting import run_starts
from meanfold.data.threads import for_each, shared_map
from meanfold.data.values import (
    MIXED,
    Kind,
    canonical,
    decoded,
    describe,
    is_list,
    is_text,
    kind_of,
    to_mask,
    unspell_all,
)
from meanfold.errors import DataError, MeanfoldError, listed
from meanfold.keys.key import Coded, Column, Columns, Key, KeySpec, Naming
from meanfold.keys.member import Member, Plain
from meanfold.levels import Dictionary, Levels, blocks

MOST_ITEMS = 1_000_000
"""The limit for one row."""

_ROWS_AT_A_TIME = 1 << 18
_PATTERN = re.compile(r"\\[sW|.]|\[[^\w\]]{2,}\]")
"""What gives a regular expression away: an escape, or a set of punctuation."""

REDUCTIONS = ("mean", "min", "max", "std", "sum")


@dataclass(frozen=True)
class Items(KeySpec):
    """A column that holds several items in a row, such as a user's apps or a film's genres.

    Each item is encoded like a level, and the values of a row's items are then summarised. Items
    are stripped and counted once per row. An empty or missing list counts as one unseen item.

    Parameters
    ----------
    column : str or int
        A column of lists or tuples, or of text if ``sep`` is given.
    sep : str, optional
        What stands between the items of a text column: plain text, not a pattern.
    reduce : str or list of str, default=("mean", "min", "max", "std")
        The summaries, with one output for each. ``"sum"`` is allowed too. ``"std"`` divides by n.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> users = pd.DataFrame({"apps": ["maps;mail", "mail;chess"], "paid": [0, 1]})
    >>> encoder = mf.TargetEncoder(mf.Items("apps", sep=";", reduce=["mean", "max"]), smooth=0)
    >>> encoder.fit(users, "paid").transform_one({"apps": "chess; mail"})
    {'apps_mean': 0.75, 'apps_max': 1.0}
    """

    column: Column
    sep: str | None = None
    reduce: str | Sequence[str] = ("mean", "min", "max", "std")

    def __post_init__(self) -> None:
        reduce = (self.reduce,) if isinstance(self.reduce, str) else tuple(self.reduce)
        if not reduce or not set(reduce) <= set(REDUCTIONS):
            raise MeanfoldError(
                f"Items({self.column!r}) got reduce={self.reduce!r}. "
                f"Choose from {listed(REDUCTIONS)}."
            )
        if self.sep is not None and not (isinstance(self.sep, str) and self.sep):
            raise MeanfoldError(
                f"Items({self.column!r}) got sep={self.sep!r}. Give text such as ';'."
            )
        object.__setattr__(self, "reduce", reduce)

    def resolve(self, name_of: Naming) -> list[Key]:
        if self.sep and _PATTERN.search(self.sep):
            raise MeanfoldError(
                f"Items({self.column!r}) got sep={self.sep!r}, but sep is plain text, not a "
                "pattern. Items are stripped, so sep=' ' splits at any run of spaces and "
                "sep=',' at ', ' too. For a pattern, split the column into lists first."
            )
        name = name_of(self.column)
        return [ItemsKey((Plain(name),), replaces=name, sep=self.sep, reduce=tuple(self.reduce))]

    def explode(self, column: pa.Array) -> "ItemEntries":
        """The distinct items of every row."""
        if len(column) <= _ROWS_AT_A_TIME:
            return self._explode(column)
        chunks = [column[rows] for rows in blocks(len(column), _ROWS_AT_A_TIME)]
        return _joined(list(shared_map(self._explode, chunks)))

    def _explode(self, column: pa.Array) -> "ItemEntries":
        lists = self._lists(decoded(column))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        self.require_few(int(lengths.max(initial=0)))
        flat = lists.flatten()
        dictionary, codes = Dictionary.of(flat if flat.type == MIXED else canonical(flat))
        values = dictionary.values
        if kind_of(values.type) == Kind.LIST:
            raise MeanfoldError(f"Column {self.column!r} holds lists of lists. Flatten them first.")
        if is_text(values.type):  # strip each distinct item, not each occurrence
            values = pc.utf8_trim_whitespace(values)
            values = pc.if_else(pc.equal(values, ""), None, values)
        dictionary, renumbered = Dictionary.of(pa.concat_arrays([values, pa.nulls(1, values.type)]))
        return _distinct_in_rows(dictionary, renumbered, codes, lengths)

    def _lists(self, column: pa.Array) -> pa.Array:
        if is_list(column.type):
            return column
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.list_(pa.null()))
        if is_text(column.type) and self.sep is not None:
            return pc.split_pattern(column, self.sep)
        if column.type == MIXED and (self.sep is None or _has_tuples(column)):
            distinct = column.dictionary_encode(null_encoding="encode")
            return as_lists(unspell_all(distinct.dictionary)).take(distinct.indices)
        if self.sep is not None:
            self.require_lists(column)
        return pa.LargeListArray.from_arrays(np.arange(len(column) + 1), column)

    def require_few(self, n_items: int) -> None:
        if n_items > MOST_ITEMS:
            raise DataError(
                "The column {column!r} has a row of {count:,} items, and the limit is {limit:,}.",
                "Shorten it, or leave the row out.",
                column=self.column,
                count=n_items,
                limit=MOST_ITEMS,
            )

    def require_lists(self, column: pa.Array) -> None:
        """Refuse a column in which no row could have several items."""
        kind = kind_of(column.type)
        if kind == "list" or (kind == "text" and self.sep) or column.null_count == len(column):
            return
        if kind == "mixed" and _has_tuples(decoded(column)):
            return
        raise MeanfoldError(
            f"Items({self.column!r}) needs lists of one type of item, or text and its separator as "
            f"in sep=';', but sep={self.sep!r} and the column holds {describe(column.type)}."
        )


@dataclass(frozen=True)
class ItemsKey(Key):
    """Its one member is a list column, each of whose items is a level."""

    sep: str | None = None
    reduce: tuple[str, ...] = ()

    title = "Items key"
    partitions = ()
    pools_small_levels = False

    @cached_property
    def spec(self) -> Items:
        return Items(self.stem, self.sep, self.reduce)

    @property
    def stem(self) -> str:
        return self.columns[0]

    @property
    def reductions(self) -> Sequence[str]:
        return self.reduce

    def lacks(self, road: str) -> str | None:
        if road == "ONNX":
            return "tensors cannot hold a list in each row. Use transform_one or to_sql"
        return None

    def check(self, table: Columns) -> None:
        if table.kind(self.stem) != Kind.LIST:
            self.spec.require_lists(table.example(self.stem))

    def check_later_rows(self, table: Columns) -> None:
        """Lists are what it expects."""

    def cost(self, variety: Callable[[str], int]) -> float:
        return math.inf

    def levels_of(self, columns: Sequence[pa.Array]) -> tuple[Levels, Integers]:
        [items] = columns  # The blank is a level whether or not a row was empty.
        dictionary, codes = Dictionary.of(pa.concat_arrays([items, pa.nulls(1, items.type)]))
        return Levels([dictionary]), codes[:-1]

    def is_blank(self, levels: Levels) -> Mask:
        return to_mask(levels.members[0].values.is_null())

    def holds_any(self, cells: pa.Array, values: pa.Array) -> Mask:
        holds = np.zeros(len(cells), bool)
        if len(cells):
            items = self.spec.explode(cells)
            is_wanted = np.isin(items.codes, items.dictionary.find(values, self.stem))
            holds[items.rows[is_wanted]] = True
        return holds

    def code(
        self,
        frame: Frame,
        coded: Callable[[Member], tuple[Dictionary, Integers]] | None = None,
    ) -> Coded:
        items = self.spec.explode(frame.column(self.stem))
        return Coded(Levels([items.dictionary]), items.codes, items)

    def find(
        self,
        frame: Frame,
        levels: Levels,
        found: Callable[[Dictionary, Member], Integers] | None = None,
    ) -> Coded:
        items = self.spec.explode(frame.column(self.stem))
        known = levels.members[0].find(items.dictionary.values, self.stem)
        return Coded(levels, known.take(items.codes), items)


@dataclass(frozen=True)
class ItemEntries:
    """One entry for each distinct item of each row, in row order. An empty row has a blank one."""

    dictionary: Dictionary
    """The items; the last value is null and stands for the blank."""
    codes: Integers
    lengths: Integers
    """The number of entries of each row."""

    @cached_property
    def rows(self) -> Integers:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def is_item(self) -> Mask:
        return np.asarray(self.codes != len(self.dictionary) - 1)

    def summarise(self, values: Floats, cells: Integers | None, into: dict[str, Floats]) -> None:
        """Write summaries of each row, where entry ``i`` has the value ``values[cells[i]]``."""
        ends = np.cumsum(self.lengths)

        def write(block: slice) -> None:
            lengths = self.lengths[block]
            first = ends[block.start] - lengths[0]
            entries = slice(first, ends[block.stop - 1])
            own = values[entries] if cells is None else values.take(cells[entries], mode="wrap")
            starts = ends[block] - lengths - first
            rows = np.repeat(np.arange(len(lengths)), lengths)
            # From each row's first item, so that items which agree give exactly their value.
            base = np.nan_to_num(own.take(starts), posinf=0, neginf=0)
            mean = base + np.bincount(rows, own - base.take(rows)) / lengths
            for name, out in into.items():
                if name in ("min", "max"):
                    extreme = own.take(starts)
                    with np.errstate(invalid="ignore"):  # NaN, from `unseen`, is meant to spread
                        (np.minimum if name == "min" else np.maximum).at(extreme, rows, own)
                    out[block] = extreme
                elif name == "std":
                    out[block] = np.sqrt(np.bincount(rows, (own - mean.take(rows)) ** 2) / lengths)
                else:
                    out[block] = mean if name == "mean" else np.bincount(rows, own)

        for_each(write, blocks(len(self.lengths), 1 << 15))


def _has_tuples(spelled: pa.Array) -> bool:
    return bool(pc.match_like(spelled, "<(%)>").true_count)


def _joined(parts: Sequence[ItemEntries]) -> ItemEntries:
    values = [part.dictionary.values for part in parts]
    kind = next((items.type for items in values if items.null_count < len(items)), pa.null())
    dictionary, renumbered = Dictionary.of(pa.concat_arrays([items.cast(kind) for items in values]))
    starts = np.cumsum([0, *map(len, values)])
    codes = [renumbered[at:].take(part.codes) for at, part in zip(starts, parts, strict=False)]
    return ItemEntries(
        dictionary, np.concatenate(codes), np.concatenate([p.lengths for p in parts])
    )


def _distinct_in_rows(
    dictionary: Dictionary, renumbered: Integers, codes: Integers, lengths: Integers
) -> ItemEntries:
    blank = len(dictionary) - 1
    ends = np.cumsum(lengths)
    kept, counts = [np.empty(0, np.int32)], np.empty(len(lengths), np.intp)
    for block in blocks(len(lengths), 1 << 15):
        own = lengths[block]
        rows = np.arange(len(own)) << 32
        pairs = np.repeat(rows, own)
        pairs |= renumbered.take(codes[ends[block.start] - own[0] : ends[block.stop - 1]])
        # The blank sorts last in its row, so it is kept only where it comes first as well.
        pairs = np.concatenate([pairs, rows[own == 0] | blank])
        pairs.sort()
        items, rows = pairs.astype(np.int32), pairs >> 32
        keep = (run_starts(pairs) & (items != blank)) | run_starts(rows)
        kept.append(items[keep])
        counts[block] = np.bincount(rows[keep])
    return ItemEntries(dictionary, np.concatenate(kept), counts)
