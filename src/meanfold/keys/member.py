"""Members: what a key reads from one column, such as the value itself, its bin or its weekday.

A member is also what users subclass for a key of their own. `meanfold.keys.columns` says what its
methods receive, and `meanfold.keys.key` puts members together into keys.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.frames import Frame
from meanfold.data.objects import as_column
from meanfold.data.registry import Saveable
from meanfold.data.values import MIXED, canonical, decoded, describe, kind_of
from meanfold.errors import DataError, ParameterError, UnsupportedError, WrongTypeError
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys.columns import (
    Column,
    Columns,
    EngineColumn,
    LazyColumn,
    Naming,
    OnnxColumn,
    SqlColumn,
    Tensor,
    Value,
)
from meanfold.levels import Dictionary

if TYPE_CHECKING:
    from narwhals.stable.v2 import Expr
    from sqlglot import exp

Reads: TypeAlias = Literal["text", "number", "datetime"]
"""The values that a member may demand of its column."""

TYPES: dict[Reads, pa.DataType] = {
    "text": pa.large_string(),
    "number": pa.float64(),
    "datetime": pa.timestamp("us"),
}
"""The Arrow type that stands for each of `Reads`, where a column has no type of its own."""

WORDS: dict[Reads, str] = {"text": "text", "number": "numbers", "datetime": "dates or datetimes"}
"""What messages call each of `Reads`."""

Form: TypeAlias = Literal["expression", "sql", "onnx"]
"""The method of a member that computes its levels on a lazy engine, in SQL or in ONNX."""


class Obstacle(NamedTuple):
    """Why a key has no `Form` for an engine or an export, as two parts of a refusal."""

    cause: str
    """The end of a sentence that begins "The key cannot be exported to SQL:", without its stop."""
    remedy: str
    """A template for the refusal's remedy."""


class ValueEvidence(NamedTuple):
    """What some training rows say about each distinct value of a column."""

    values: pa.Array
    """The distinct values, in sort order."""
    evidence: Evidence
    """The evidence of those rows for each value."""
    totals: Totals
    """The evidence of those rows over all values."""
    sizes: Floats
    """The size of each value among all training rows, as ``min_count`` counts it."""
    min_count: int


class KeySpec(Saveable):
    """The base of all that users list in ``keys``, besides plain columns.

    A spec is a `Member`, which stands for a key with that one member, or a `KeyMaker`.
    """

    def __repr__(self) -> str:
        """Write the spec as a user would, without the parameters that have their default."""
        arguments: list[str] = []
        in_order = sorted(fields(self), key=lambda one: bool(one.kw_only))  # type: ignore[arg-type]
        for parameter in in_order:
            value = getattr(self, parameter.name)
            if parameter.name == "members":
                arguments += map(repr, value)
            elif parameter.name in ("column", "part"):
                arguments.append(repr(value))
            elif value != parameter.default:
                arguments.append(f"{parameter.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"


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
    ...     suffix = "length"
    ...     reads = "text"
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
    """The key is named ``<column>_<suffix>``. The default is the class's name in lower case."""
    reads: ClassVar[Reads | None] = None
    """The values that the column must hold: "text", "number" or "datetime". None allows any."""
    holds_values: ClassVar[bool] = True
    """Whether a level can give a value away, so that ``forget`` must remove it. A bin cannot."""
    kind: ClassVar[str] = "derived"
    """What ``summary`` calls a key that has only this member."""
    is_derived: ClassVar[bool] = True
    """Whether its levels are computed from the column's values, and are not those values."""
    reads_labels: ClassVar[bool] = False
    """Whether a fit replaces it by a member that is `chosen` from the labels."""

    @property
    def label(self) -> str:
        """The name of the key. Override it if two keys of your class may read one column."""
        suffix = self.suffix or type(self).__name__.lower()
        return f"{self.column}_{suffix}"

    def fitted_to(self, table: Columns) -> Self:
        """Return a copy with what it learns from the training ``table``, without the labels."""
        return self

    def values(self, column: pa.Array) -> pa.Array:
        """Return the level of each value in the Arrow array ``column``; null for a missing one."""
        raise UnsupportedError(
            "{name} needs a values method.",
            "Define one that returns the level of each value.",
            name=type(self).__name__,
        )

    def expression(self, column: LazyColumn) -> "Expr":
        """Return the levels of a lazy ``column``, whose ``value`` is a narwhals expression."""
        raise NotImplementedError

    def sql(self, column: SqlColumn) -> "exp.Expr":
        """Return the levels in SQL of a ``column``, whose ``value`` and ``text`` are sqlglot's."""
        raise NotImplementedError

    def onnx(self, column: OnnxColumn) -> Tensor:
        """Return the levels in ONNX of a ``column``, from its ``value`` tensor and ``graph``."""
        raise NotImplementedError

    def for_one_row(self) -> Callable[[Any], Any] | None:
        """Return a function from one Python value to its level. Override it to serve faster.

        None means that each value is its own level.
        """
        return self.level_of

    def shown(self, levels: pa.Array) -> pa.Array:
        """Return the Arrow array ``levels`` as tables and plots should show it."""
        if levels.type != MIXED:
            return levels
        # Among mixed values, an object is spelled between angle brackets.
        return pc.replace_substring_regex(levels.cast(pa.large_string()), "(?s)^<(.*)>$", r"\1")

    # The methods below are hooks for meanfold's own members.

    def chosen(self, table: Columns, views: Sequence[ValueEvidence]) -> list["Member"]:
        """If it `reads_labels`, the member that takes its place for each view of the labels."""
        raise NotImplementedError

    @property
    def has_trend(self) -> bool:
        """Whether the values of the chosen levels must keep the order of their rates."""
        return False

    @property
    def reader_of_numbers(self) -> "Member | None":
        """The `Number` that reads its column, which may be the member itself."""
        return None

    def bounds(self, levels: pa.Array) -> tuple[Floats, Floats]:
        """Where each level begins and ends. Both are NaN for a level that is no interval."""
        return np.full(len(levels), np.nan), np.full(len(levels), np.nan)

    def is_unlisted(self, levels: pa.Array) -> Mask:
        """Which of the ``levels`` gathers the values that the member does not list."""
        return np.zeros(len(levels), bool)

    def gathers_small_values(self, levels: pa.Array) -> Mask:
        """Which of the ``levels`` holds the values that were under ``min_count`` at the fit."""
        return np.zeros(len(levels), bool)

    def text_reading(self) -> dict[str, Any] | None:
        """If it reads numbers or dates from text in a way of its own, the settings of that."""
        return None

    def source(self, column: EngineColumn[Value]) -> EngineColumn[Value]:
        """A column of an engine or an export, once its `reader_of_numbers` has read it."""
        return column

    def needs_zone(self) -> bool | None:
        """Whether the dates that it reads must have a time zone, or none. None allows both."""
        return None

    def require_addable(self) -> None:
        """Refuse what a first chunk taught the member, if that cannot tell later rows apart."""

    def require_same(self, other: Self) -> None:
        """Refuse a merge, with the reason, if two fits taught the member different things."""

    def written(self) -> "Column | Member":
        """The member as a user would list it in ``keys``."""
        return self

    # The methods below are how the rest of meanfold uses a member.

    def named(self, name_of: Naming) -> Self:
        """A copy whose column is given by its name."""
        return replace(self, column=name_of(self.column))

    def lacks(self, form: Form) -> Obstacle | None:
        """Why the member has no such form, or None if its class defines the method."""
        if getattr(type(self), form) is not getattr(Member, form):
            return None
        cause = f"{type(self).__name__} has no {form} method"
        return Obstacle(cause, "Use transform on rows in memory.")

    def read(self, frame: Frame) -> pa.Array:
        """The level of each row of a table in memory."""
        return self.derive(frame.column(str(self.column)))

    def code(self, frame: Frame) -> tuple[Dictionary, Integers]:
        """The distinct levels of a table in memory, and the code of each row."""
        return Dictionary.of(self.read(frame))

    def find(self, frame: Frame, known: Dictionary) -> Integers:
        """The code of each row among the ``known`` levels, or ``len(known)`` if it is unseen."""
        return known.find(self.read(frame), str(self.column))

    def level_of(self, value: object) -> Any:
        """The level of one Python value, found by way of a column of one row."""
        return self.derive(as_column(value))[0].as_py()

    def can_read(self, column_type: pa.DataType) -> bool:
        """Whether a column of this type holds what the member `reads`."""
        if self.reads is None:
            return True
        kind = kind_of(column_type)
        return kind.is_datetime if self.reads == "datetime" else kind == self.reads

    def derive(self, column: pa.Array) -> pa.Array:
        """Call `values` on a column of any type. One that it cannot read must be all missing."""
        if self.reads and not self.can_read(column.type):
            if column.null_count < len(column):
                raise DataError(
                    "{name}({column!r}) needs {needed}, but the column holds {held}.",
                    "Convert it, or use it as a plain key.",
                    name=type(self).__name__,
                    column=self.column,
                    needed=WORDS[self.reads],
                    held=describe(column.type),
                )
            column = pa.nulls(len(column), TYPES[self.reads])
        levels = self.values(decoded(column))
        if not isinstance(levels, pa.Array | pa.ChunkedArray) or len(levels) != len(column):
            raise WrongTypeError(
                "{name}.values must return an Arrow array with one level for each row.",
                "Wrap other arrays in pyarrow.array, and give null for a row without a level.",
                name=type(self).__name__,
                column=self.column,
            )
        return canonical(levels)


@dataclass(frozen=True, repr=False)
class OfNumber(Member):
    """The base of members that take a `Number` for their column, as in ``Bins(Number("price"))``.

    ``column`` is then the name of the `Number`'s column, and `values` receives its numbers.
    """

    number: Member | None = field(default=None, kw_only=True)
    """The `Number` that reads the column first, if there is one."""

    def __post_init__(self) -> None:
        given: object = self.column
        if not isinstance(given, KeySpec):
            return
        if not isinstance(given, Member) or given.reader_of_numbers is not given:
            raise ParameterError(
                "{name} takes a column or a `Number`, not {given!r}.",
                "Give the column's name.",
                parameter="keys",
                name=type(self).__name__,
                given=given,
            )
        object.__setattr__(self, "number", given)
        object.__setattr__(self, "column", given.column)

    @property
    def reader_of_numbers(self) -> Member | None:
        return self.number

    def named(self, name_of: Naming) -> Self:
        return replace(super().named(name_of), number=self.number and self.number.named(name_of))

    def fitted_to(self, table: Columns) -> Self:
        return replace(self, number=self.number.fitted_to(table)) if self.number else self

    def require_same(self, other: Self) -> None:
        if self.number and other.number:
            self.number.require_same(other.number)

    def lacks(self, form: Form) -> Obstacle | None:
        return (self.number and self.number.lacks(form)) or super().lacks(form)

    def text_reading(self) -> dict[str, Any] | None:
        return self.number.text_reading() if self.number else None

    def can_read(self, column_type: pa.DataType) -> bool:
        return self.number.can_read(column_type) if self.number else super().can_read(column_type)

    def source(self, column: EngineColumn[Value]) -> EngineColumn[Value]:
        return self.number.source(column) if self.number else column

    def read(self, frame: Frame) -> pa.Array:
        return self.derive(self.number.read(frame)) if self.number else super().read(frame)

    def code(self, frame: Frame) -> tuple[Dictionary, Integers]:
        return Dictionary.of(self.read(frame)) if self.number else super().code(frame)

    def derive(self, column: pa.Array) -> pa.Array:
        return super().derive(self.number.derive(column) if self.number else column)


class Plain(Member):
    """A column's own values. A bare name in ``keys`` stands for this member."""

    kind = "column"
    is_derived = False

    @property
    def label(self) -> str:
        return str(self.column)

    def derive(self, column: pa.Array) -> pa.Array:
        return column

    def code(self, frame: Frame) -> tuple[Dictionary, Integers]:
        return Dictionary.of_column(frame, str(self.column))

    def find(self, frame: Frame, known: Dictionary) -> Integers:
        kept = frame.coded.get(str(self.column))  # The fit may have been on these very rows.
        return kept[1] if kept and kept[0] is known else super().find(frame, known)

    def expression(self, column: EngineColumn[Value]) -> Value:
        return column.value

    sql = onnx = expression

    def for_one_row(self) -> None:
        return None

    def written(self) -> Column | Member:
        return self.column


@dataclass(frozen=True, repr=False)
class Exact(OfNumber, Plain):
    """A column's own values as a key, named ``<column>_exact``, with the column left in place.

    Parameters
    ----------
    column : str, int or Number
        The column, typically of whole numbers that may be both an amount and an id. With a
        `Number`, the levels are the numbers that it reads.
    number : Number, optional
        Where a `Number` that was given as ``column`` is kept. There is no need to set it.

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

    @property
    def is_derived(self) -> bool:  # type: ignore[override]
        return self.number is not None

    @property
    def reads(self) -> Reads | None:  # type: ignore[override]
        return "number" if self.number else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.number or self.column!r})"

    def expression(self, column: EngineColumn[Value]) -> Value:
        return self.source(column).value

    sql = onnx = expression

    def for_one_row(self) -> Callable[[Any], Any] | None:  # type: ignore[override]
        return self.number.for_one_row() if self.number else None

    def written(self) -> Self:
        return self


def as_member(member: Column | Member) -> Member:
    """A member as it is, and a column as its `Plain` member."""
    return member if isinstance(member, Member) else Plain(member)
