"""The interface of a backend: what an engine must do beyond what narwhals can say for all.

The methods come in four groups: reading a frame's schema, moving tables, steps of a query, and
native expressions, which `Engine.with_native` adds to a frame.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.data.arithmetic import Operand

Lazy: TypeAlias = nw.LazyFrame[Any]
"""A lazy frame of any engine, wrapped by narwhals."""

Native: TypeAlias = Any
"""A frame or an expression of polars, DuckDB or Spark itself."""

TableReader: TypeAlias = Callable[[Sequence[str]], pa.Table]
"""A function that brings the named columns of one table into Python."""

EpochUnit: TypeAlias = Literal["us", "ns"]

SIZE = "size"
"""A column of every table that rows look up, which says about how many rows match each entry."""


@dataclass(frozen=True)
class SizedFrame:
    """A frame in an engine, with a bound on its length from which joins are planned."""

    frame: Lazy
    length: int | None = None
    """The most rows that the frame can have, or None if that is not known."""


class Engine(ABC):
    """One engine and, where it has them, one connection or session.

    An instance serves one call of ``fit`` or ``transform``.
    """

    name: ClassVar[str]
    library: ClassVar[str] = "pyarrow"
    """The library whose frames ``table`` returns after a fit on this engine."""
    ignores_case: ClassVar[bool] = True
    """Whether column names that differ only in letter case clash."""
    first_group: ClassVar[str] = "$1"
    """What stands for the first group of a regular expression in the text that replaces it."""
    adding_row_id: ClassVar[str]
    """The code with which a user adds a row id, as messages suggest it."""
    task_rows: float = math.inf
    """The most rows to leave to one task of a sort.

    It is infinite on a single machine, where the engine spreads a sort over the cores by itself.
    """
    most_windows: ClassVar[int] = 100
    """The most windows that `Past` may have, as each adds a sort and a join to the query."""
    n_training_rows: float = math.inf
    """A fit sets this once it has counted its rows. The tables that it keeps are about as long at
    most, unless a key has items."""

    # The schema

    def names(self, native: Native) -> list[str]:
        """Return the names of the columns of a user's frame."""
        return list(native.columns)

    @abstractmethod
    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        """Rename all columns by position. Old and new names may hold any character."""

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        """Return the Arrow type of a column, without reading any row."""
        return self.fetch(frame.select(column).head(0)).schema.types[0]

    def exact_text(self, frame: Lazy) -> dict[str, Native]:
        """Return, for each text column that may have a collation, an expression without it.

        A collation would merge levels that memory keeps apart. On most engines a cast to text
        removes it, and there is nothing to return.
        """
        return {}

    # Moving tables

    @abstractmethod
    def holds(self, frame: Lazy) -> bool:
        """Return whether a frame can be joined with those of this connection."""

    @abstractmethod
    def keep(self, frame: Lazy, length: int | None = None) -> SizedFrame:
        """Compute a frame and keep its rows in the engine, for as long as anything refers to them.

        A ``length`` that is known already saves the query that counts them.

        After `keep` or `upload`, DuckDB checks every step of a frame again when it is next used.
        So make all tables before a long chain of look-ups, or the cost grows with its square.
        """

    @abstractmethod
    def upload(self, table: pa.Table) -> SizedFrame:
        """Bring a table from Python into the engine."""

    def fetch(self, frame: Lazy, columns: Sequence[str] = ()) -> pa.Table:
        """Bring a frame into Python: the named columns, or else all."""
        if columns:
            frame = frame.select(*columns)
        return self._to_arrow(frame.to_native())

    def fetch_row(self, frame: Lazy) -> dict[str, Any]:
        """Bring a frame of exactly one row into Python."""
        [row] = self.fetch(frame).to_pylist()
        return dict(row)

    def fetch_integer(self, frame: Lazy, aggregate: nw.Expr) -> int:
        """Compute one whole number, such as a count, over all rows."""
        return int(self.fetch(frame.select(aggregate))[0][0].as_py())

    def has_row_where(self, frame: Lazy, condition: nw.Expr) -> bool:
        """Return whether any row meets a condition. The engine may stop at the first."""
        return self.fetch_integer(frame.filter(condition).head(1), nw.len()) > 0

    def reader(self, table: SizedFrame) -> TableReader:
        """Return a function that fetches a kept table at any later time, and from any thread."""
        return partial(self.fetch, table.frame)

    @abstractmethod
    def _to_arrow(self, native: Native) -> pa.Table:
        """Run a query, and return its rows."""

    # Steps of a query

    @abstractmethod
    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        """Left-join a table to the rows. ``into`` maps the columns to take to their new names.

        A missing value matches a missing value, and a row without a match gets nulls.
        """

    @abstractmethod
    def items(self, frame: Lazy, column: str, sep: str | None, item_type: pa.DataType) -> Lazy:
        """Give each distinct item in a column a row. A row without items stays, with null.

        The column holds text that ``sep`` separates or, if ``sep`` is None, lists.
        """

    def boundary(self, frame: Lazy) -> Lazy:
        """Make the engine compile the steps that follow apart from those that came before."""
        return frame

    def before_grouping(self, frame: Lazy) -> Lazy:
        """Make any later grouping take the columns as values, and not as formulas to rewrite."""
        return frame

    def block_edges(self, frame: Lazy, column: str, n_blocks: int) -> list[float]:
        """Return rough quantiles that cut a column into blocks of equal length.

        Only an engine with a finite `task_rows` is asked for them.
        """
        raise NotImplementedError

    def with_native(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        """Add or replace columns, given as the native expressions of the methods below."""
        return wrap(frame.to_native().with_columns(**columns))

    # Native expressions

    @abstractmethod
    def col(self, name: str) -> Native:
        """Refer to a column."""

    def computed(self, column: str, formula: Callable[[Operand], Operand]) -> Native:
        """Apply a formula to a column of integers.

        For negative numbers, ``//`` and ``%`` differ by engine. narwhals evens that out by
        repeating their operands, which would multiply the size of nested formulas.
        """
        return formula(self.col(column))

    @abstractmethod
    def as_byte(self, number: Native) -> Native:
        """Cast a native expression to integers of 8 bits."""

    @abstractmethod
    def hash(self, column: str) -> Native:
        """Hash a column to 64-bit integers, which differ from engine to engine."""

    @abstractmethod
    def epoch(self, column: str, arrow_type: pa.DataType, unit: EpochUnit) -> Native:
        """Count the microseconds or nanoseconds from 1970 to a date or a datetime."""

    @abstractmethod
    def date_or_null(self, column: str) -> Native:
        """Read text such as ``2024-03-31`` as a date. A day that does not exist gives null."""

    @abstractmethod
    def or_fail(self, column: str, reason: str) -> Native:
        """Pass a column on, but stop the query where it is null and the column ``reason`` is not.

        The engine's error quotes the text in ``reason``.
        """

    @abstractmethod
    def pick(self, values: Sequence[float], position: str) -> Native:
        """Take, for each row, the value whose index is in the column ``position``."""

    @abstractmethod
    def row_number(self) -> Native:
        """Give the rows distinct numbers that rise from 0. Spark leaves gaps between them."""


def wrap(native: Native) -> Lazy:
    """Wrap an engine's frame in narwhals."""
    frame: Lazy = nw.from_native(native)
    return frame
