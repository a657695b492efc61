"""`Number`: a column of amounts, percentages or durations as plain numbers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from datetime import timedelta
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import Frame
from meanfold.data.spelled.cells import TEXT, trimmed
from meanfold.data.spelled.durations import typed_seconds
from meanfold.data.spelled.numbers import (
    MARKS,
    SECONDS,
    DecimalMark,
    mark_of,
    read_number,
    read_numbers,
    standard_unit,
    units_of,
)
from meanfold.data.spelled.shapes import One, Shapes, repeats_much
from meanfold.data.values import EXACT_IN_FLOAT, Kind, bare, decoded, kind_of, to_floats
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys.columns import Columns, EngineColumn, Naming, Value
from meanfold.keys.key import KeyMaker, NumberKey
from meanfold.keys.member import Form, Member, Obstacle
from meanfold.levels import Dictionary

_TIMES = (Kind.DURATION, Kind.TIME_OF_DAY)
_SPELLED = (Kind.TEXT, Kind.MIXED)

_DISTINCT_ON_AN_ENGINE = 100_000
"""On a lazy frame, so many distinct texts settle the decimal mark and the unit."""


@dataclass(frozen=True, repr=False)
class Number(Member, KeyMaker):
    """A column as plain numbers, from text such as ``$5,125.73``, ``($40)`` or ``45,000 kms``.

    Listed among the keys, it takes the column's place as ``<column>_number``. It reads no label.
    `Bins` and `Exact` take it for their column. The unit is dropped, so ``8.9%`` is 8.9. Durations
    and times of day, typed or as text, are in seconds. Numbers stay as they are, and anything
    else is NaN.

    Parameters
    ----------
    column : str or int
        The name or position of the column.
    decimal : {None, "point", "comma"}
        The decimal mark. The fit takes the one under which more cells are numbers, or the point.
    unit : str, optional
        The currency or unit, such as ``"$"`` or ``"km"``. A cell with another one is NaN. The fit
        finds it, and refuses a column that mixes several.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> sales = pd.DataFrame({"profit": ["$5,125.73", "($40)", "?"], "sold": [1, 0, 0]})
    >>> encoder = mf.TargetEncoder(mf.Number("profit")).fit(sales, "sold")
    >>> encoder.transform(sales)["profit_number"].tolist()
    [5125.73, -40.0, nan]
    """

    _: KW_ONLY
    decimal: DecimalMark | None = None
    unit: str | None = None

    reads = "number"

    def __post_init__(self) -> None:
        if self.decimal not in (None, *MARKS) or not isinstance(self.unit, str | None):
            raise ParameterError(
                "{key!r} has no such decimal mark or unit.",
                "Use 'point' or 'comma' for decimal, and text such as 'km' for unit.",
                parameter="keys",
                column=self.column,
                key=self,
            )
        if self.unit:
            object.__setattr__(self, "unit", standard_unit(self.unit))

    @property
    def reader_of_numbers(self) -> Self:
        return self

    def resolve(self, name_of: Naming) -> list[NumberKey]:
        return [NumberKey((self.named(name_of),), replaces=name_of(self.column))]

    def can_read(self, column_type: pa.DataType) -> bool:
        return kind_of(column_type) in (Kind.NUMBER, *_TIMES, *_SPELLED)

    def fitted_to(self, table: Columns) -> Self:
        name = str(self.column)
        column = table.example(name)
        if kind_of(column.type) == Kind.TEXT:
            if isinstance(table, Frame):
                return self._settled_by_shapes(self._shapes_in(table))
            column = table.distinct(name, _DISTINCT_ON_AN_ENGINE)
        if not self.can_read(column.type):
            self.derive(column)  # This refuses it, unless it is all missing.
        return self.settled_by(column)

    def settled_by(self, column: pa.Array) -> Self:
        """A copy with the decimal mark and the unit that a column shows, unless they were given."""
        kind = kind_of(column.type)
        if kind in _TIMES and self.unit is None:
            return replace(self, decimal=self.decimal or "point", unit=SECONDS)
        return self._settled_by_shapes(_shapes_of(column)) if kind in _SPELLED else self

    def _settled_by_shapes(self, cells: Shapes) -> Self:
        if self.decimal and self.unit is not None:
            return self
        shapes = cells.counts()
        mark = self.decimal or mark_of(shapes)
        units = units_of(shapes, mark) if self.unit is None else [self.unit]
        if len(units) > 1:
            raise DataError(
                "Column {column!r} mixes the units {units}, so its numbers are not on one scale.",
                "Convert them to one, or read only one with {example!r}.",
                column=self.column,
                units=listed(units),
                example=replace(self, unit=units[0]),
            )
        return replace(self, decimal=mark, unit=units[0]) if units else self

    def require_same(self, other: Self) -> None:
        if self != other:
            raise DataError(
                "The encoders cannot be merged: one reads {one!r} and the other {other!r}.",
                "Give both the same decimal and unit.",
                column=self.column,
                one=self,
                other=other,
            )

    def read(self, frame: Frame) -> pa.Array:
        def of_column(column: pa.Array) -> pa.Array:
            if kind_of(column.type) != Kind.TEXT:
                return self.derive(column)
            return pa.array(self._of_text(self._shapes_in(frame)), from_pandas=True)

        # The column is read once, also if its bins or its values are keys.
        return frame.converted(str(self.column), self, of_column)

    def _shapes_in(self, frame: Frame) -> Shapes:
        """The same shapes settle the decimal mark and the unit, and are then read."""
        return frame.converted(str(self.column), Shapes, _shapes_of)

    def values(self, column: pa.Array) -> pa.Array:
        kind = kind_of(column.type)
        if kind in _TIMES:
            if self.unit not in (None, SECONDS) and column.null_count < len(column):
                self._refuse_durations()
            numbers = typed_seconds(column)
        elif kind == Kind.TEXT:
            numbers = self._of_text(_shapes_of(column))
        elif kind == Kind.MIXED:
            is_number = pc.match_substring_regex(column, '^[^"<]')
            typed = to_floats(pc.if_else(is_number, column, None).cast(pa.large_string()))
            numbers = np.fmax(typed, self._of_text(_shapes_of(column)))
        else:
            numbers = to_floats(column)
        return pa.array(numbers, from_pandas=True)

    def _of_text(self, cells: Shapes) -> Floats:
        settled = self._settled_by_shapes(cells)
        return read_numbers(cells, settled.decimal or "point", settled.unit or "")

    def _refuse_durations(self) -> NoReturn:
        raise DataError(
            "Column {column!r} holds durations or times now, but {key!r} is not in seconds.",
            "Give it as it was at fit, or as numbers on that scale.",
            column=self.column,
            key=self,
        )

    def text_reading(self) -> dict[str, Any] | None:
        return None if self.unit is None else {"decimal": self.decimal, "unit": self.unit}

    def lacks(self, form: Form) -> Obstacle | None:
        if form == "onnx" or self.unit != SECONDS:
            return None
        return Obstacle(
            f"{self!r} reads durations and times of day only in memory",
            "Convert the column to seconds and fit again, or use transform in memory.",
        )

    def source(self, column: EngineColumn[Value]) -> EngineColumn[Value]:
        return column.as_numbers(self.decimal, self.unit)

    def expression(self, column: EngineColumn[Value]) -> Value:
        return self.source(column).value

    sql = onnx = expression

    def for_one_row(self) -> Callable[[Any], Any]:
        mark, unit = self.decimal, self.unit

        def number_of(value: Any) -> Any:
            if type(value) is str and mark and unit is not None:
                return read_number(One(value), mark, unit)
            if isinstance(value, float) or (type(value) is int and abs(value) < 2**63):
                return float(value) if value == value else None  # NaN is missing.
            if type(value) is timedelta and unit == SECONDS:
                return value.total_seconds()
            return None if value is None else self.level_of(value)

        return number_of


def as_plain_numbers(cells: pa.Array, name: str) -> pa.Array:
    """Read text or objects in a column that was numbers at fit. Booleans are numbers too."""
    if kind_of(cells.type) == Kind.TEXT:
        cells = pc.replace_substring_regex(decoded(cells).cast(TEXT), "(?i)^true$", "1")
        cells = pc.replace_substring_regex(cells, "(?i)^false$", "0")
    numbers = Number(name, decimal="point", unit="").derive(cells)
    if pc.greater_equal(pc.abs(numbers), float(EXACT_IN_FLOAT)).true_count:
        # These may be long ids, which must keep all their digits to find their levels.
        digits = pc.if_else(numbers.is_valid(), trimmed(bare(decoded(cells))), None)
        with suppress(pa.ArrowInvalid):
            return digits.cast(pa.int64())
    return numbers


def _shapes_of(column: pa.Array) -> Shapes:
    """The shapes of a column of text, or of the text among mixed values."""
    if kind_of(column.type) == Kind.MIXED:
        column = _texts_among(decoded(column))
    if repeats_much(column):  # With many distinct cells, Arrow's hash table is far slower.
        distinct, codes = Dictionary.of(column)
        column = pa.DictionaryArray.from_arrays(codes, distinct.values, safe=False)
    return Shapes(column)


def _texts_among(mixed: pa.Array) -> pa.Array:
    """The text and the objects among mixed values, as text. Numbers become null."""
    return pc.if_else(pc.match_substring_regex(mixed, '^["<]'), bare(mixed), None)
