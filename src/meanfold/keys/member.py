"""Members: what a key reads from one column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column
from meanfold.data.values import MIXED, canonical, decoded, describe, kind_of
from meanfold.errors import MeanfoldError, UnsupportedError
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys.key import Column, Columns, Key, KeySpec, Naming
from meanfold.levels import Dictionary

if TYPE_CHECKING:
    from narwhals.stable.v2 import Expr

    from meanfold.engines.lazy.members import LazyColumn
    from meanfold.export.onnx.codes import OnnxColumn
    from meanfold.export.onnx.graph import Tensor
    from meanfold.export.sql.dialects import Sql
    from meanfold.export.sql.matching import SqlColumn

_FORMS = {"lazy fit": "expression", "lazy transform": "expression", "SQL": "sql", "ONNX": "onnx"}


Value = TypeVar("Value", covariant=True)


class EngineColumn(Protocol[Value]):
    """What a column offers on a lazy engine, in SQL and in ONNX alike."""

    @property
    def value(self) -> Value: ...

    def bin(self, edges: Sequence[float], special: Mapping[float, int]) -> Value: ...

    def of_seconds(self, formula: Callable[[Any], Any]) -> Value: ...


class ValueEvidence(NamedTuple):
    """What some rows say about each distinct value of a column."""

    values: pa.Array
    """In sort order."""
    evidence: Evidence
    totals: Totals
    sizes: Floats
    """Of each value among all training rows, as ``min_count`` counts them."""
    min_count: int


@dataclass(frozen=True, repr=False)
class Member(KeySpec):
    """The base of your own keys: a function of one column, alone or as a member of a `Cross`.

    A subclass defines ``values``, and is a frozen dataclass if it has parameters. It can then be
    fitted and saved, and serves single rows. Lazy frames also need ``expression``, `to_sql` needs
    ``sql`` and `to_onnx` needs ``onnx``. All must give the same levels.

    Parameters
    ----------
    column : str or int
        The name or position of the column.

    Examples
    --------
    >>> import pandas as pd, pyarrow.compute as pc, meanfold as mf
    >>> from meanfold.extend import Member
    >>> class Length(Member):
    ...     suffix, reads = "length", "text"
    ...     def values(self, column):
    ...         return pc.utf8_length(column)
    >>> words = pd.DataFrame({"word": ["an", "at", "the"], "article": [1, 0, 1]})
    >>> mf.TargetEncoder(Length("word"), smooth=0).fit(words, "article").table()
       word_length  count  word_length_mean
    0            2      2               0.5
    1            3      1               1.0
    """

    column: Column

    suffix: ClassVar[str | None] = None
    """The key is named ``<column>_<suffix>``. By default it is the class's name in lower case."""
    reads: ClassVar[str | None] = None
    """The values that the column must hold: "text", "number" or "datetime". None is any."""
    kind: ClassVar[str] = "derived"
    """What ``summary`` calls it."""
    is_derived: ClassVar[bool] = True
    reads_labels: ClassVar[bool] = False
    """Whether a fit replaces it by one that is `chosen`."""

    @property
    def label(self) -> str:
        """The name of the key. Override it if two keys of your class may read one column."""
        return f"{self.column}_{self.suffix or type(self).__name__.lower()}"

    def fitted_to(self, table: Columns) -> Self:
        """Return a copy with what it learns from the training ``table``, without the labels."""
        return self

    def values(self, column: pa.Array) -> pa.Array:
        """Return the level of each value in the Arrow array ``column``; null for a missing one."""
        raise UnsupportedError(f"{type(self).__name__} needs a values method.")

    def expression(self, column: "LazyColumn") -> "Expr":
        """Return the levels of a lazy ``column``, whose ``value`` is a narwhals expression."""
        raise NotImplementedError

    def sql(self, column: "SqlColumn") -> "Sql":
        """Return the levels in SQL of a ``column``, whose ``value`` and ``text`` are sqlglot's."""
        raise NotImplementedError

    def onnx(self, column: "OnnxColumn") -> "Tensor":
        """Return the levels in ONNX of a ``column``, from its ``value`` tensor and ``graph``."""
        raise NotImplementedError

    def for_one_row(self) -> Callable[[Any], Any] | None:
        """Return a function from one Python value to its level. Override it to serve faster."""
        return lambda value: self.derive(as_column(value))[0].as_py()

    def shown(self, levels: pa.Array) -> pa.Array:
        """Return the Arrow array ``levels`` as tables and plots should show it."""
        if levels.type != MIXED:
            return levels
        return pc.replace_substring_regex(levels.cast(pa.large_string()), "(?s)^<(.*)>$", r"\1")

    # What follows is for meanfold's own use.

    def chosen(self, table: Columns, views: Sequence[ValueEvidence]) -> list["Member"]:
        """For each view of the labels, the member that it makes of this one."""
        raise NotImplementedError

    @property
    def has_trend(self) -> bool:
        """Whether the values of the chosen levels must keep the order of their rates."""
        return False

    def bounds(self, levels: pa.Array) -> tuple[Floats, Floats]:
        """Where each level begins and ends; NaN for one that is no interval."""
        return np.full(len(levels), np.nan), np.full(len(levels), np.nan)

    def is_unlisted(self, levels: pa.Array) -> Mask:
        """Which level holds the values that it does not know."""
        return np.zeros(len(levels), bool)

    def needs_zone(self) -> bool | None:
        """Whether the dates that it reads must have a time zone, or none. None takes either."""
        return None

    def require_addable(self) -> None:
        """Refuse what a first chunk taught it, if later rows could not be told apart by that."""

    def require_same(self, other: Self) -> None:
        """Before a merge, explain a difference in what two fits taught it."""

    def resolve(self, name_of: Naming) -> list[Key]:
        return [Key((self.named(name_of),))]

    def written(self) -> "Column | Member":
        """As a user would list it."""
        return self if self.is_derived else self.column

    def named(self, name_of: Naming) -> Self:
        return replace(self, column=name_of(self.column))

    def lacks(self, road: str) -> str | None:
        form = _FORMS.get(road)
        if form is None or getattr(type(self), form) is not getattr(Member, form):
            return None
        return f"{type(self).__name__} has no {form} method. Use transform on rows in memory"

    def read(self, frame: Frame) -> pa.Array:
        return self.derive(frame.column(str(self.column)))

    def find(self, frame: Frame, known: Dictionary) -> Integers:
        return known.find(self.read(frame), str(self.column))

    def can_read(self, kind: pa.DataType) -> bool:
        return kind_of(kind).endswith(self.reads or "")

    def derive(self, column: pa.Array) -> pa.Array:
        """`values`, for a column of any type."""
        if self.reads and not self.can_read(column.type):
            if column.null_count < len(column):
                raise MeanfoldError(
                    f"{type(self).__name__}({self.column!r}) needs {WORDS[self.reads]}, but the "
                    f"column holds {describe(column.type)}. Convert it, or use it as a plain key."
                )
            column = pa.nulls(len(column), TYPES[self.reads])
        return canonical(self.values(decoded(column)))


TYPES = {"text": pa.large_string(), "number": pa.float64(), "datetime": pa.timestamp("us")}
"""A type for each of `Member.reads`."""
WORDS = {"text": "text", "number": "numbers", "datetime": "dates or datetimes"}


class Plain(Member):
    """A column's own values."""

    is_derived, kind = False, "column"

    @property
    def label(self) -> str:
        return str(self.column)

    def derive(self, column: pa.Array) -> pa.Array:
        return column

    def expression(self, column: EngineColumn[Value]) -> Value:
        return column.value

    sql = onnx = expression

    def for_one_row(self) -> None:
        return None


class Exact(Plain):
    """A column's own values as a key, named ``<column>_exact``, with the column left in place.

    Parameters
    ----------
    column : str or int
        The column, typically of whole numbers that may be both an amount and an id.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> flats = pd.DataFrame({"floor": [7, 13], "sold": [1, 0]})
    >>> encoder = mf.TargetEncoder(mf.Exact("floor"), smooth=0).fit(flats, "sold")
    >>> encoder.transform(pd.DataFrame({"floor": [7]}))
       floor  floor_exact
    0      7          1.0
    """

    @property
    def label(self) -> str:
        return f"{self.column}_exact"

    def written(self) -> Self:
        return self


def as_member(member: Column | Member) -> Member:
    return member if isinstance(member, Member) else Plain(member)
