"""`Items`: a column in which a row holds several levels, as a list or as text with a separator.

The key gathers evidence for each item as if the row stood there once for each of its items. To
encode a row, it looks up the value of each item and summarises those values. How the items of rows
are held and summarised in memory is in `meanfold.keys.entries`.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.objects import as_lists
from meanfold.data.threads import shared_map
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
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys.columns import Column, Columns, Naming
from meanfold.keys.entries import Coded, ItemEntries
from meanfold.keys.key import CodeMember, FindMember, Key, KeyMaker
from meanfold.keys.member import Form, Obstacle, Plain
from meanfold.levels import Dictionary, Levels, blocks

REDUCTIONS = ("mean", "min", "max", "std", "sum")
"""The summaries that ``reduce`` may name."""

MOST_ITEMS = 1_000_000
"""The most items that one row may hold."""

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What is stripped from items, for the engines that must be told. The last space is U+3000."""

_ROWS_AT_A_TIME = 1 << 18
"""A longer column is split into items in chunks of this size, which threads can share."""

_LOOKS_LIKE_A_PATTERN = re.compile(r"\\[sW|.]|\[[^\w\]]{2,}\]")
"""What gives a regular expression away: an escape, or a set of punctuation."""


@dataclass(frozen=True)
class Items(KeyMaker):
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
        reductions = (self.reduce,) if isinstance(self.reduce, str) else tuple(self.reduce)
        if not reductions or not set(reductions) <= set(REDUCTIONS):
            raise ParameterError(
                "Items({column!r}) got reduce={reduce!r}.",
                "Choose from {allowed}.",
                parameter="keys",
                column=self.column,
                reduce=self.reduce,
                allowed=listed(REDUCTIONS),
            )
        if self.sep is not None and (not isinstance(self.sep, str) or not self.sep):
            raise ParameterError(
                "Items({column!r}) got sep={sep!r}.",
                "Give text such as ';'.",
                parameter="keys",
                column=self.column,
                sep=self.sep,
            )
        object.__setattr__(self, "reduce", reductions)

    def resolve(self, name_of: Naming) -> list[Key]:
        if self.sep and _LOOKS_LIKE_A_PATTERN.search(self.sep):
            raise ParameterError(
                "Items({column!r}) got sep={sep!r}, but sep is plain text, not a pattern.",
                "Items are stripped, so sep=' ' splits at any run of spaces and sep=',' at ', ' "
                "too. For a pattern, split the column into lists first.",
                parameter="keys",
                column=self.column,
                sep=self.sep,
            )
        name = name_of(self.column)
        return [ItemsKey((Plain(name),), replaces=name, sep=self.sep, reduce=tuple(self.reduce))]

    def explode(self, column: pa.Array) -> ItemEntries:
        """The distinct items of every row of a column."""
        if len(column) <= _ROWS_AT_A_TIME:
            return self._explode_chunk(column)
        chunks = [column[rows] for rows in blocks(len(column), _ROWS_AT_A_TIME)]
        return ItemEntries.joined(list(shared_map(self._explode_chunk, chunks)))

    def _explode_chunk(self, column: pa.Array) -> ItemEntries:
        lists = self._as_lists(decoded(column))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        self.require_few(int(lengths.max(initial=0)))
        flat = lists.flatten()
        # The items are numbered before they are stripped, so that each distinct one is stripped
        # once. Stripping can make two of them equal, so they are then numbered again.
        as_written, codes = Dictionary.of(flat if flat.type == MIXED else canonical(flat))
        items = self._stripped(as_written.values)
        dictionary, new_codes = _with_blank(items)
        return ItemEntries.of(dictionary, new_codes.take(codes), lengths)

    def _as_lists(self, column: pa.Array) -> pa.Array:
        """A column of any type as a column of lists."""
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
        # What is left are lone values, each of which is a list of one item.
        return pa.LargeListArray.from_arrays(np.arange(len(column) + 1), column)

    def _stripped(self, items: pa.Array) -> pa.Array:
        """Items without the spaces around them. Text that is only spaces becomes missing."""
        if kind_of(items.type) == Kind.LIST:
            raise DataError(
                "Column {column!r} holds lists of lists.", "Flatten them first.", column=self.column
            )
        if not is_text(items.type):
            return items
        stripped = pc.utf8_trim_whitespace(items)
        return pc.if_else(pc.equal(stripped, ""), None, stripped)

    def require_few(self, n_items: int) -> None:
        """Refuse a row that has too many items."""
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
        if kind == Kind.LIST or column.null_count == len(column):
            return
        if kind == Kind.TEXT and self.sep:
            return
        if kind == Kind.MIXED and _has_tuples(decoded(column)):
            return
        raise DataError(
            "Items({column!r}) needs lists of one type of item, or text and its separator as in "
            "sep=';', but sep={sep!r} and the column holds {held}.",
            "Give it one of those, or use it as a plain key.",
            column=self.column,
            sep=self.sep,
            held=describe(column.type),
        )


@dataclass(frozen=True)
class ItemsKey(Key):
    """What `Items` resolves to. Its one member is the column, each of whose items is a level.

    Its last level is the blank, a null, which is the one entry of a row without items.
    """

    sep: str | None = None
    """What stands between the items of a text."""
    reduce: tuple[str, ...] = ()
    """The summaries of a row's values, each of which is an output."""

    title = "Items key"
    partitions = ()
    pools_small_levels = False  # A small item is like an unseen one, which has no evidence.

    @cached_property
    def spec(self) -> Items:
        """The key as a user would write it, which also knows how to split the column."""
        return Items(self.stem, self.sep, self.reduce)

    @property
    def kind(self) -> str:
        return "items"

    @property
    def stem(self) -> str:
        return self.columns[0]

    @property
    def reductions(self) -> Sequence[str]:
        return self.reduce

    def lacks(self, form: Form) -> Obstacle | None:
        if form != "onnx":
            return None
        return Obstacle("tensors cannot hold a list in each row", "Use transform_one or to_sql.")

    def check(self, table: Columns) -> None:
        if table.kind(self.stem) != Kind.LIST:
            self.spec.require_lists(table.example(self.stem))

    def check_later_rows(self, table: Columns) -> None:
        """Refuse nothing, since lists are what this key expects."""

    def code(self, frame: Frame, code_member: CodeMember | None = None) -> Coded:
        items = self.spec.explode(frame.column(self.stem))
        return Coded(Levels([items.dictionary]), items.codes, items)

    def find(self, frame: Frame, levels: Levels, find_member: FindMember | None = None) -> Coded:
        items = self.spec.explode(frame.column(self.stem))
        level_of_item = levels.members[0].find(items.dictionary.values, self.stem)
        return Coded(levels, level_of_item.take(items.codes), items)

    def levels_of(self, columns: Sequence[pa.Array]) -> tuple[Levels, Integers]:
        dictionary, codes = _with_blank(columns[0])
        return Levels([dictionary]), codes

    def cost(self, variety: Callable[[str], int]) -> float:
        return math.inf

    def is_blank(self, levels: Levels) -> Mask:
        return to_mask(levels.members[0].values.is_null())

    def holds_any(self, cells: pa.Array, values: pa.Array) -> Mask:
        holds = np.zeros(len(cells), bool)
        if len(cells):
            items = self.spec.explode(cells)
            is_wanted = np.isin(items.codes, items.dictionary.find(values, self.stem))
            holds[items.rows[is_wanted]] = True
        return holds


def _with_blank(items: pa.Array) -> tuple[Dictionary, Integers]:
    """Number some items, in a dictionary that ends in the blank whether or not one is missing."""
    dictionary, codes = Dictionary.of(pa.concat_arrays([items, pa.nulls(1, items.type)]))
    return dictionary, codes[:-1]


def _has_tuples(spelled: pa.Array) -> bool:
    """Whether some of the `MIXED` values are tuples, which are spelled as ``<(...)>``."""
    return bool(pc.match_like(spelled, "<(%)>").true_count)
