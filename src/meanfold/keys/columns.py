"""What a key is given to read: the training table, and one column on each engine.

These are protocols, so that keys need not import the engines and exports above them.

- `Member.fitted_to` receives `Columns`, which is a table in memory or on a lazy engine.
- `Member.expression` receives a `LazyColumn`, made in `meanfold.engines.lazy`.
- `Member.sql` receives a `SqlColumn`, made in `meanfold.export.sql.matching`.
- `Member.onnx` receives an `OnnxColumn`, made in `meanfold.export.onnx.codes`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.dates import DateReader
from meanfold.data.spelled.numbers import DecimalMark
from meanfold.data.values import Kind

if TYPE_CHECKING:  # These libraries are only loaded when an engine or an export is used.
    from narwhals.stable.v2 import Expr
    from sqlglot import exp

Column: TypeAlias = str | int
"""A column as users name it: its label, or its position where no label is that number."""

Naming: TypeAlias = Callable[[Column], str]
"""A function that returns the name of a `Column`, and refuses one that the table lacks."""

Value = TypeVar("Value", covariant=True)
"""What stands for a value of each row on an engine: an expression, or a `Tensor`."""


class Columns(Protocol):
    """What keys may ask of the training table, whether it is in memory or on an engine."""

    names: list[str]
    """The names of the columns, as text."""
    native: Any
    """The table as the user gave it."""

    def kind(self, name: str) -> Kind:
        """The kind of values that a column holds."""

    def has_fractions(self, name: str) -> bool:
        """Whether a column holds a number that is not whole."""

    def holds_object_codes(self, name: str) -> bool:
        """Whether a column of numbers is a pandas object column that holds codes, not amounts.

        Codes are whole numbers, not decimals, and most rows share theirs with another row.
        """

    def holds_float32(self, name: str) -> bool:
        """Whether the numbers of a column are, or once were, 32-bit floats."""

    def first_rows(self, names: Sequence[str], count: int) -> list[pa.Array]:
        """The first ``count`` values of each of the named columns."""

    def example(self, name: str) -> pa.Array:
        """Enough of a column to check its values. In memory, that is all of it."""

    def distinct(self, name: str, limit: int) -> pa.Array:
        """Up to ``limit`` of a column's distinct values, without the missing one."""

    def zones(self, name: str) -> set[bool]:
        """A set that holds True if some dates of a column have a zone, and False if some do not."""

    def quantiles(
        self, name: str, shares: Sequence[float], without: Sequence[float]
    ) -> tuple[Floats, Floats]:
        """The quantiles of a column's finite numbers, and the two largest distinct ones.

        The numbers in ``without`` are left out of both.
        """


class EngineColumn(Protocol[Value]):
    """What a column offers on a lazy engine, in SQL and in ONNX alike.

    A member that needs only these can use one method for ``expression``, ``sql`` and ``onnx``.
    """

    @property
    def value(self) -> Value:
        """The column's value in each row."""

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Value:
        """The number of ``edges`` below each value, or the bin that ``special`` gives the value."""

    def as_numbers(self, decimal: DecimalMark | None, unit: str | None) -> Self:
        """The column as the floats that a `Number` with this decimal mark and unit makes of it."""

    def of_seconds(
        self, formula: Callable[[Any], Any], *, zoned: bool | None = None, reader: DateReader = ...
    ) -> Value:
        """The result of ``formula`` for each date, which it gets as whole seconds since 1970.

        The formula may use ``+``, ``*``, ``//``, ``%`` and ``/``. ``zoned`` says whether the dates
        must have a time zone or must have none, and None allows both. ``reader`` says how text is
        read, which by default must be ISO 8601.
        """


class LazyColumn(EngineColumn["Expr"], Protocol):
    """What `Member.expression` receives. Its ``value`` is a narwhals expression.

    The value has the widest type of its kind, and is null for every sort of missing value.
    """

    @property
    def type(self) -> pa.DataType:
        """The Arrow type of the values."""

    def group(self, values: pa.Array, groups: Integers) -> "Expr":
        """``groups[i]`` where a row holds ``values[i]``, and ``groups[-1]`` for any other value."""


class SqlColumn(EngineColumn["exp.Expr"], Protocol):
    """What `Member.sql` receives. Its ``value`` is a sqlglot expression for the bare column."""

    @property
    def text(self) -> "exp.Expr":
        """The column as text that compares byte for byte, whatever its collation."""

    def group(self, values: pa.Array, groups: Integers) -> "exp.Expr":
        """``groups[i]`` where a row holds ``values[i]``, and ``groups[-1]`` for any other value."""


@dataclass(frozen=True)
class Tensor:
    """A column of shape ``[n, 1]`` in an ONNX graph. `Member.onnx` returns one.

    Examples
    --------
    >>> import pandas as pd, pyarrow.compute as pc, meanfold as mf
    >>> from meanfold.extend import Member, Tensor
    >>> class Size(Member):
    ...     reads = "number"
    ...     def values(self, column):
    ...         return pc.abs(column)
    ...     def onnx(self, column):
    ...         return Tensor(column.graph.add("Abs", column.value.name), column.value.dtype)
    >>> moves = pd.DataFrame({"step": [-1, 1, 2], "fell": [1, 1, 0]})
    >>> model = mf.TargetEncoder(Size("step")).fit(moves, "fell").to_onnx()
    >>> "Abs" in [node.op_type for node in model.graph.node]
    True
    """

    name: str
    """The name of the input, or of the node's output, that holds the column."""
    dtype: np.dtype
    """The type of the values, which is ``object`` for text."""


class OnnxGraph(Protocol):
    """An ONNX graph under construction, in which values are passed by name."""

    def add(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input that is no name is a constant."""

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> str:
        """Return the name of ``tensor`` in another type."""


class OnnxColumn(EngineColumn[Tensor], Protocol):
    """What `Member.onnx` receives. Its ``value`` is the `Tensor` of the model's input.

    A tensor has no null. A missing value is NaN, or else `meanfold.export.onnx.MISSING_TEXT` or
    `meanfold.export.onnx.MISSING_INTEGER`.
    """

    @property
    def graph(self) -> OnnxGraph:
        """The graph to which a member adds its nodes."""

    def group(self, values: pa.Array, groups: Integers) -> Tensor:
        """``groups[i]`` where a row holds ``values[i]``, and ``groups[-1]`` for any other value."""
