"""The columns of X that come out of `Features` beside the new ones of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from meanfold.data.frames import Frame
from meanfold.data.objects import as_column
from meanfold.data.values import Kind, kind_of, to_floats
from meanfold.engines.row.program import Row
from meanfold.errors import DataError, refuse_missing_columns
from meanfold.plan.options import Options, Remainder
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan

_PLAIN_NUMBERS = (float, int, bool)
_NUMERIC = (Kind.NUMBER, Kind.MISSING)


@dataclass(frozen=True)
class Passed:
    """The columns that pass through, as a fit has settled them."""

    remainder: Remainder
    """The parameter, as it was at the fit."""
    columns: tuple[str, ...]
    """Their names, in the order of X."""
    numbers: tuple[str, ...]
    """Those that pass because they are numbers, and so must be numbers in the result."""
    optional: tuple[str, ...]
    """Those that only training reads (folds and groups), which new rows may lack."""

    @classmethod
    def of(
        cls,
        remainder: Remainder,
        plans: Sequence[Plan],
        frame: Frame,
        hidden: set[str],
        groups: Sequence[str],
    ) -> Self:
        """Choose the columns beside parts with these ``plans``. No ``hidden`` one is among them.

        ``groups`` holds the column that was named as ``groups``, if any.
        """
        optional = {*groups, *(name for plan in plans for name in _only_for_training(plan))}
        times = {plan.time_column for plan in plans if plan.time_column}
        replaced = {key.replaces for plan in plans for key in (*plan.keys, *plan.number_keys)}
        kept = {name for plan in plans for name in plan.order if name not in plan.encoded}

        others = [name for name in frame.names if name not in hidden | replaced | kept]
        dropped = Options(remainder=remainder).dropped_columns(frame, others, [*optional, *times])
        rest = tuple(name for name in others if name not in dropped)
        return cls(
            remainder,
            columns=tuple(name for name in frame.names if name in kept or name in rest),
            numbers=rest if remainder == "numbers" else (),
            optional=tuple(name for name in rest if name in optional),
        )

    def among(self, names: Sequence[str]) -> list[str]:
        """Return the columns that pass from rows with these names, which must lack none."""
        present = set(names)
        missing = [n for n in self.columns if n not in present and n not in self.optional]
        if missing:
            refuse_missing_columns(
                "The rows lack the column(s) {missing}, which passed through at fit.",
                missing,
                names,
            )
        return [name for name in self.columns if name in present]

    def of_table(self, frame: Frame, names: Sequence[str]) -> Any:
        """Return the named columns as a table of the user's library."""
        for name in self.numbers:
            if not frame.has_number_type(name) and frame.kind(name) in (Kind.TEXT, Kind.MIXED):
                raise DataError(
                    "Column {column!r} held numbers at fit, but holds text now.",
                    "Convert it to numbers, with NaN for a marker such as '?'.",
                    column=name,
                )
        # pandas holds decimals, and booleans with gaps, as objects. Models refuse such a column.
        as_objects = [
            name
            for name in self.numbers
            if frame.holds_objects(name) and frame.kind(name) in _NUMERIC
        ]
        floats = np.array([to_floats(frame.column(name)) for name in as_objects])
        if frame.library == "numpy" and frame.native.dtype == np.float32:
            floats = floats.astype(np.float32)  # The empty block gives the array its type.
        return frame.with_columns(names, as_objects, floats.reshape(len(as_objects), frame.n_rows))

    def of_row(self, row: Row) -> dict[str, Any]:
        """Return the values that pass from one row. A missing number becomes NaN."""
        try:
            values = {name: row[name] for name in self.columns}
        except KeyError:
            values = {name: row[name] for name in self.among(list(row))}
        for name in self.numbers:
            if type(values[name]) not in _PLAIN_NUMBERS:
                values[name] = _as_number(values[name], name)
        return values


def _only_for_training(plan: Plan) -> tuple[str, ...]:
    return plan.optional if isinstance(plan, EncoderPlan) else ()


def _as_number(value: object, name: str) -> float:
    column = as_column(value)
    if column.null_count:
        return np.nan
    if kind_of(column.type) != Kind.NUMBER:
        raise DataError(
            "Column {column!r} held numbers at fit, but this row has {value!r}.",
            "Give a number, or None if it is missing.",
            column=name,
            value=value,
        )
    return float(to_floats(column)[0])
