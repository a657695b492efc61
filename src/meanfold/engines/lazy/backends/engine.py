"""What an engine must do beyond what narwhals can say for all of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeAlias

import narwhals.stable.v2 as nw
import pyarrow as pa

Lazy: TypeAlias = nw.LazyFrame[Any]
Native: TypeAlias = Any
"""A frame or an expression of the engine's own."""

Reader: TypeAlias = Callable[[Sequence[str]], pa.Table]
"""Brings some columns of one table into Python."""

SIZE = "size"
"""In a table that rows look up, about how many rows will match each entry."""

WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # as Arrow strips it


@dataclass(frozen=True)
class SizedFrame:
    """A table in an engine, and at most how many rows it has, if that is known."""

    frame: Lazy
    length: int | None = None


class Engine:
    """One engine and, where it has them, one connection or session."""

    name: ClassVar[str]
    library: ClassVar[str] = "pyarrow"
    """Whose frames people are shown."""
    ignores_case: ClassVar[bool] = True
    adding_row_id: ClassVar[str]
    """For messages."""
    task_rows: float = math.inf
    """The most rows to leave to one task. One machine's cores share a sorted pass unasked."""
    most_windows: ClassVar[int] = 100
    """Each window of `Past` adds a sort and a join to the query."""

    def names(self, native: Native) -> list[str]:
        return list(native.columns)

    def renamed(self, native: Native, names: Sequence[str]) -> Native:
        """The columns under new names, by position, whatever characters either has."""
        raise NotImplementedError

    def exact_text(self, frame: Lazy) -> dict[str, Native]:
        """Text columns without their collation, which would merge levels that memory keeps apart.

        Only those for which a cast to text does not see to it.
        """
        return {}

    def holds(self, frame: Lazy) -> bool:
        """Whether a frame can be joined with those of this connection."""
        raise NotImplementedError

    def keep(self, frame: Lazy) -> SizedFrame:
        """Compute a table now. It no longer needs its sources, and goes with its last user.

        After this or `upload`, DuckDB checks every step of a frame again when it is next used. So
        make all tables before a long chain of look-ups, or the cost grows with its square.
        """
        raise NotImplementedError

    def upload(self, table: pa.Table) -> SizedFrame:
        raise NotImplementedError

    def fetch(self, frame: Lazy, columns: Sequence[str] = ()) -> pa.Table:
        """Bring a table, or some of its columns, into Python."""
        return self._to_arrow((frame.select(*columns) if columns else frame).to_native())

    def reader(self, table: SizedFrame) -> Reader:
        """`fetch` for a fitted table, which may be called at any later time and from any thread."""
        return partial(self.fetch, table.frame)

    def _to_arrow(self, native: Native) -> pa.Table:
        raise NotImplementedError

    def number(self, frame: Lazy, aggregate: nw.Expr) -> int:
        return int(self.fetch(frame.select(aggregate))[0][0].as_py())

    def any(self, frame: Lazy, condition: nw.Expr) -> bool:
        return bool(self.number(frame.filter(condition).head(1), nw.len()))

    def type_of(self, frame: Lazy, column: str) -> pa.DataType:
        return self.fetch(frame.select(column).head(0)).schema.types[0]

    def boundary(self, frame: Lazy) -> Lazy:
        """The same rows, where what follows is compiled apart from what came before."""
        return frame

    def before_grouping(self, frame: Lazy) -> Lazy:
        """The same rows, whose columns any later grouping takes as values, not as formulas."""
        return frame

    def look_up(
        self, rows: Lazy, table: SizedFrame, on: Sequence[str], into: Mapping[str, str]
    ) -> Lazy:
        """Add a table's columns under new names. Missing matches missing; no match gives null."""
        raise NotImplementedError

    def items(self, frame: Lazy, column: str, sep: str | None, kind: pa.DataType) -> Lazy:
        """A row for each distinct item in a column, or one with null if there is none."""
        raise NotImplementedError

    def block_edges(self, frame: Lazy, column: str, blocks: int) -> list[float]:
        """Rough quantiles that cut a column into equal blocks. Only `task_rows` calls for them."""
        raise NotImplementedError

    def add(self, frame: Lazy, columns: Mapping[str, Native]) -> Lazy:
        """``with_columns`` for the native expressions that the methods below return."""
        return wrap(frame.to_native().with_columns(**columns))

    def col(self, name: str) -> Native:
        raise NotImplementedError

    def computed(self, column: str, formula: Callable[[Any], Any]) -> Native:
        """A formula of a column of integers. For negatives, ``//`` and ``%`` differ by engine.

        narwhals evens that out by repeating their operands, which multiplies as formulas nest.
        """
        return formula(self.col(column))

    def hash(self, column: str) -> Native:
        """A 64-bit integer, which differs from engine to engine."""
        raise NotImplementedError

    def epoch(self, column: str, kind: pa.DataType, unit: str) -> Native:
        """A date or datetime in ``"us"`` or ``"ns"`` since 1970."""
        raise NotImplementedError

    def date_or_null(self, column: str) -> Native:
        """Text such as ``2024-03-31`` as a date, and null for a day that does not exist."""
        raise NotImplementedError

    def or_fail(self, column: str, reason: str) -> Native:
        """A column that stops the query where it is null and the column ``reason`` has text.

        The engine's error quotes that text.
        """
        raise NotImplementedError

    def pick(self, values: Sequence[float], position: str) -> Native:
        raise NotImplementedError

    def row_number(self) -> Native:
        raise NotImplementedError


def wrap(native: Native) -> Lazy:
    frame: Lazy = nw.from_native(native)
    return frame
