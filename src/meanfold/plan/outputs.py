"""What the plan of every estimator holds: the columns, the keys, the outputs and their order.

A plan is settled before any evidence is gathered. `Plan` is all that applying, saving and exporting
need. `meanfold.plan.planning` adds what only a `TargetEncoder` has (targets, a scheme, smoothing),
and `meanfold.plan.aggregates` what only an `Aggregator` has.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from meanfold.data.arithmetic import Operand
from meanfold.errors import DataError, ParameterError, listed, refuse_missing_columns
from meanfold.keys import Key, NumberKey
from meanfold.plan.abilities import Road, refusal
from meanfold.plan.options import Options
from meanfold.schemes import Past
from meanfold.statistics import KeyStats, Statistic

MAX_OUTPUT_VALUES = 4_000_000_000
"""The limit on rows times encoded columns in memory, which is 32 GB as float64."""
_MAX_ROWS = 2**31 - 1
"""Rows in memory are numbered in 32 bits."""


@dataclass(frozen=True)
class Measure:
    """One number for a level: a statistic of one column of the evidence over one window."""

    statistic: Statistic
    column: int = 0
    window: int = 0


@dataclass(frozen=True)
class Output:
    """An encoded column."""

    name: str
    key: str
    measure: Measure
    reduce: str | None = None
    """How the values of a row's items become one, if the key has items."""


class RelativeOutput(NamedTuple):
    """An output that is ``operation(the row's number in the column, its level's value)``."""

    column: str
    operation: Callable[[Operand, Operand], Operand]


class _HasPlan(Protocol):
    @property
    def plan(self) -> "Plan": ...


@dataclass(frozen=True, kw_only=True)
class Plan(ABC):
    """Which outputs an estimator makes of which columns, and where they stand in the result."""

    options: Options
    columns: tuple[str, ...]
    """The columns of X, without a named target or weight."""
    keys: tuple[Key, ...]
    """The keys, in which bins have their edges. A parent comes before its child."""
    stats: Mapping[str, KeyStats]
    """The statistics that were asked of each key, by the key's name."""
    number_keys: tuple[NumberKey, ...] = ()
    """The keys whose value is the output as it is, such as `Days`. They are not among ``keys``."""
    label_columns: tuple[str, ...] = ()
    """The columns that the training table had besides: a target or weight that was named."""
    dropped: tuple[str, ...] = ()
    """The columns that ``remainder`` does not let through."""
    selected: list[Any] | None = field(default=None, compare=False)
    """What the parameter ``keys`` stood for, if it held a selector. A file saves this instead."""

    estimator: ClassVar[str]
    """The name of the estimator's class, for messages and files."""

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.order).items() if count > 1]
        if repeated:
            raise ParameterError(
                "The names of output columns clash: {names}.",
                "Rename the column, or drop the repeated key, statistic or window.",
                names=listed(repeated),
            )

    @classmethod
    def of(cls, state: _HasPlan) -> Self:
        """Return the plan of a state, in code that only one kind of estimator reaches."""
        assert isinstance(state.plan, cls)
        return state.plan

    # What each kind of plan answers for itself

    @property
    @abstractmethod
    def past(self) -> Past | None:
        """The rule by which a row's time decides what it sees, if there is one."""

    @property
    @abstractmethod
    def offsets(self) -> tuple[float, ...]:
        """For each column of the evidence, what was taken off its values before summing."""

    @abstractmethod
    def is_rate(self, column: int) -> bool:
        """Tell whether a column of the evidence sums only 0 and 1, as that of a class does."""

    @property
    @abstractmethod
    def needed(self) -> tuple[str, ...]:
        """The columns that the values of a new row depend on."""

    @property
    @abstractmethod
    def required(self) -> tuple[str, ...]:
        """The columns that new rows must have: those that are needed or passed through."""

    @abstractmethod
    def _outputs_of_key(self, key: Key) -> Iterator[Output]: ...

    # Keys

    @cached_property
    def key(self) -> dict[str, Key]:
        """The keys by name."""
        return {key.name: key for key in self.keys}

    @cached_property
    def parts(self) -> tuple[Key, ...]:
        """The keys and the parts of keys that have a table of levels."""
        return tuple(part for key in self.keys for part in key.parts)

    @cached_property
    def hierarchies(self) -> list[list[Key]]:
        """The keys of each hierarchy, from the top down. Any other key is a list of one."""
        hierarchies: list[list[Key]] = []
        for key in self.keys:
            if key.parent is None:
                hierarchies.append([])
            hierarchies[-1].append(key)
        return hierarchies

    def above(self, key: Key) -> Key | None:
        """Return the parent of a key in a hierarchy, toward which it is shrunk."""
        return None if key.parent is None else self.key[key.parent]

    def has_child(self, key: Key) -> bool:
        return key.name in self._parent_names

    @cached_property
    def _parent_names(self) -> set[str | None]:
        return {key.parent for key in self.keys}

    # Columns

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The columns that keys read, in the order of X."""
        read = {column for key in (*self.keys, *self.number_keys) for column in key.columns}
        return tuple(name for name in self.columns if name in read)

    @property
    def time_column(self) -> str | None:
        return self.past.time_column if self.past else None

    @cached_property
    def unused(self) -> frozenset[str]:
        """The columns that ``transform`` neither reads nor returns."""
        return frozenset(self.dropped) - set(self.needed)

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuse new rows that lack a column of the fit."""
        present = set(names)
        missing = [name for name in self.required if name not in present]
        if missing:
            refuse_missing_columns(
                "X lacks the column(s) {missing} that it had at fit.", missing, names
            )

    def renamed(self, columns: Sequence[str]) -> Self:
        """Return this plan for a table whose columns have these names instead."""
        names = dict(zip(self.columns, columns, strict=True))
        keys = tuple(key.renamed(names) for key in self.keys)
        stats = {new.name: self.stats[old.name] for old, new in zip(self.keys, keys, strict=True)}
        return replace(
            self,
            columns=tuple(columns),
            keys=keys,
            stats=stats,
            number_keys=tuple(key.renamed(names) for key in self.number_keys),
            dropped=tuple(names[name] for name in self.dropped),
        )

    # Outputs

    @cached_property
    def outputs(self) -> dict[str, tuple[Output, ...]]:
        """The outputs of each key, by the key's name."""
        return {key.name: tuple(self._outputs_of_key(key)) for key in self.keys}

    def outputs_of(self, key: Key, measure: Measure) -> Sequence[Output]:
        """Return the outputs that show a measure. A key with items has one for each summary."""
        return self._outputs_by_measure.get((key.name, measure), ())

    @cached_property
    def _outputs_by_measure(self) -> dict[tuple[str, Measure], list[Output]]:
        by_measure = defaultdict(list)
        for outputs in self.outputs.values():
            for output in outputs:
                by_measure[output.key, output.measure].append(output)
        return by_measure

    @cached_property
    def relative_outputs(self) -> dict[str, RelativeOutput]:
        """The outputs that also depend on a number of the row itself, by name."""
        return {}

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The names of the result's columns, both those encoded and those passed through."""
        in_place_of: dict[str | None, list[str]] = defaultdict(list)
        for number in self.number_keys:
            in_place_of[number.replaces].append(number.name)
        for key in self.keys:
            in_place_of[key.replaces] += [output.name for output in self.outputs[key.name]]
        left_out = {*in_place_of, *self.dropped}
        if self.options.keep:
            left_out -= set(self.sources)
        order = []
        for column in self.columns:
            if column not in left_out:
                order.append(column)
            order += in_place_of[column]
        return (*order, *in_place_of[None])

    @cached_property
    def encoded(self) -> dict[str, int]:
        """The position of each encoded column among the encoded columns of the result."""
        names = {output.name for outputs in self.outputs.values() for output in outputs}
        names |= {key.name for key in self.number_keys}
        in_order = [name for name in self.order if name in names]
        return {name: position for position, name in enumerate(in_order)}

    def measure_name(self, key: Key, measure: Measure, *, spelled_out: bool = True) -> str:
        """Return ``<key>[_<stat>][_<target>][_<class>][_<window>]``.

        The statistic is only named if ``spelled_out``.
        """
        words = [key.stem]
        if spelled_out:
            words.append(measure.statistic.name)
        words += self._column_words(measure)
        window = self._window_labels[measure.window]
        if window:
            words.append(window)
        return "_".join(words)

    def _column_words(self, measure: Measure) -> list[str]:
        """Return what a name needs to tell a measure's column of the evidence from the others."""
        return []

    @cached_property
    def _window_labels(self) -> tuple[str | None, ...]:
        return self.past.window_labels if self.past else (None,)

    def require_size(self, n_rows: int) -> None:
        """Refuse a result that is too large for memory."""
        if n_rows * len(self.encoded) > MAX_OUTPUT_VALUES or n_rows > _MAX_ROWS:
            raise DataError(
                "The output would be {rows:,} rows by {columns:,} encoded columns. The limit in "
                "memory is {most_values:,} values and {most_rows:,} rows.",
                "Use fewer keys, statistics or classes, or pass a lazy frame (DuckDB, polars, "
                "Spark).",
                rows=n_rows,
                columns=len(self.encoded),
                most_values=MAX_OUTPUT_VALUES,
                most_rows=_MAX_ROWS,
            )

    # What must be computed for the outputs

    @property
    def width(self) -> int:
        """The number of columns of the evidence."""
        return len(self.offsets)

    @cached_property
    def has_squares(self) -> bool:
        """Whether the evidence holds sums of squares. Those of a rate would equal its sums."""
        return not all(self.is_rate(column) for column in range(self.width))

    @cached_property
    def measures(self) -> dict[str, tuple[Measure, ...]]:
        """The measures that must be computed for each key, by the key's name."""
        return {key.name: tuple(dict.fromkeys(self._measures_of_key(key))) for key in self.keys}

    def _measures_of_key(self, key: Key) -> list[Measure]:
        return [output.measure for output in self.outputs[key.name]]

    def statistics(self, *keys: Key) -> list[Statistic]:
        """Return the distinct statistics of some keys. A part of a key has none of its own."""
        statistics: list[Statistic] = []
        for key in keys:
            if key.within is None:
                statistics += self._statistics_by_key[key.name]
        return list(dict.fromkeys(statistics))

    @cached_property
    def _statistics_by_key(self) -> dict[str, list[Statistic]]:
        return {
            name: list(dict.fromkeys(measure.statistic for measure in measures))
            for name, measures in self.measures.items()
        }

    def summarised(self, *keys: Key) -> list[Statistic]:
        """Return the statistics of some keys that are not made of sums, and so need a summary."""
        return [stat for stat in self.statistics(*keys) if stat.combines != "subtracts"]

    def has_spread(self, key: Key) -> bool:
        """Tell whether a statistic of the key is about the spread within a level."""
        return any(statistic.is_about_spread for statistic in self.statistics(key))

    @cached_property
    def summary_joins(self) -> dict[str, np.ufunc]:
        """The function that joins two summaries, for each statistic that has one, by its name."""
        statistics = self.summarised(*self.keys)
        return {stat.name: stat.combine() for stat in statistics if stat.combines == "adds"}

    @cached_property
    def text_readings(self) -> dict[str, dict[str, Any]]:
        """The `Member.text_reading` of each column whose keys all read it in that one way."""
        by_column = defaultdict(list)
        for key in (*self.keys, *self.number_keys):
            for member in key.members:
                by_column[str(member.column)].append(member.text_reading())
        return {
            name: first
            for name, (first, *others) in by_column.items()
            if first and all(other == first for other in others)
        }

    @property
    def needs_refit(self) -> bool:
        """Whether some output is fitted from all rows at once, and so cannot take more."""
        return any(subject.combines == "refits" for subject in self._keys_and_statistics())

    def require(self, road: Road) -> None:
        """Refuse a road, such as an export or a merge, that some part of the plan cannot take."""
        for subject in (*self._keys_and_statistics(), *self.number_keys):
            if error := refusal(subject, road):
                raise error

    def _keys_and_statistics(self) -> list[Key | Statistic]:
        return [*self.keys, *self.statistics(*self.keys)]
