"""The plan of an `Aggregator`, and how it is made from the parameters and a table.

For each key that the user gave, the plan has one `AggregatedKey` for counting rows, one for each
column that is summed up, and one for each column whose distinct values are counted. The evidence
of such a key is about its own column.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, Literal, NamedTuple, Self, TypeAlias, cast, get_args

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import Kind, kind_of, to_floats
from meanfold.data.vectors import read_vector
from meanfold.errors import DataError, ParameterError, choices
from meanfold.keys import (
    AggregatedKey,
    BaseKey,
    Columns,
    Key,
    choose_keys,
    column_name,
    selected_keys,
)
from meanfold.keys.member import Exact, Member, Plain
from meanfold.plan.abilities import Road
from meanfold.plan.options import Options, Remainder, one_of
from meanfold.plan.outputs import Measure, Output, Plan, RelativeOutput
from meanfold.plan.reading import have_same_values
from meanfold.schemes import Past
from meanfold.schemes.spacing import fitted_to_times
from meanfold.statistics.aggregates import AGGREGATES, SINCE_LAST, Aggregate

NewRows: TypeAlias = Literal["events", "queries"]

LARGEST_AMOUNT = 1e100
"""Sums of the squares of larger numbers could overflow."""
_FEWEST_ROWS_TO_COMPARE = 10
"""Fewer labels than this can equal a column by chance."""


@dataclass(frozen=True)
class AggregateOptions(Options):
    """All parameters of an `Aggregator` but ``keys``, ``of`` and ``stats``."""

    past: Past | None = None
    """The parameter ``past``, with its column given by name and its windows made literal."""
    new_rows: NewRows = "events"

    @classmethod
    def of(cls, params: Mapping[str, Any], past: Past | None) -> Self:
        """Check the aggregator's parameters. ``past`` is what a fit has made of that one."""
        return cls(
            past,
            remainder=one_of("remainder", params["remainder"], get_args(Remainder)),
            new_rows=one_of("new_rows", params["new_rows"], get_args(NewRows)),
        )


@dataclass(frozen=True, kw_only=True)
class AggregatePlan(Plan):
    """A `Plan` whose keys each sum up a column of X, or only count rows."""

    options: AggregateOptions
    keys: tuple[AggregatedKey, ...]

    estimator = "Aggregator"

    def __post_init__(self) -> None:
        for statistic in self.aggregates(*self.keys):
            _require_suits_past(statistic, self.past)
        super().__post_init__()

    @property
    def past(self) -> Past | None:
        return self.options.past

    @property
    def offsets(self) -> tuple[float, ...]:
        """The evidence of a key is about one column, which is summed as it is."""
        return (0.0,)

    def is_rate(self, column: int) -> bool:
        return False

    @property
    def new_rows(self) -> NewRows:
        return self.options.new_rows

    def with_new_rows(self, new_rows: object) -> Self:
        checked = one_of("new_rows", new_rows, get_args(NewRows))
        if checked == self.new_rows:
            return self
        return replace(self, options=replace(self.options, new_rows=checked))

    @cached_property
    def of_an_event(self) -> tuple[str, ...]:
        """The columns that a row needs to count as an event."""
        read = {*self.sources, self.time_column, *(key.of for key in self.keys)}
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def of_a_query(self) -> tuple[str, ...]:
        """The columns that a row needs to get its own values."""
        read = {self.time_column, *(output.column for output in self.relative_outputs.values())}
        for key in self.keys:
            read.update(key.group.columns)
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        return self.of_a_query if self.new_rows == "queries" else self.of_an_event

    @cached_property
    def required(self) -> tuple[str, ...]:
        spare = {*self.of_an_event, *self.dropped} - set(self.needed)
        return tuple(name for name in self.columns if name not in spare)

    @cached_property
    def relative_outputs(self) -> dict[str, RelativeOutput]:
        relative = {}
        for key in self.keys:
            for output in self.outputs[key.name]:
                operation = type(cast(Aggregate, output.measure.statistic)).relates
                if operation is not None:
                    relative[output.name] = RelativeOutput(str(key.of), operation)
        return relative

    def aggregates(self, *keys: Key) -> list[Aggregate]:
        """Return `statistics`, under their exact type."""
        return cast(list[Aggregate], self.statistics(*keys))

    def keys_with_all_cells(self, group: Key) -> list[AggregatedKey]:
        """List the keys whose histories together show each level and time of a key of the user's.

        A key that counts rows shows them all. The others lack those whose values were missing.
        """
        keys = [key for key in self.keys if key.group == group]
        return [key for key in keys if key.of is None] or keys

    def reads_squares(self, key: Key) -> bool:
        return any(statistic.reads_squares for statistic in self.aggregates(key))

    def require(self, road: Road) -> None:
        if self.past:
            _require_road_with_past(self.aggregates(*self.keys), road)
        super().require(road)

    def _outputs_of_key(self, key: Key) -> Iterator[Output]:
        statistics = cast(Sequence[Aggregate], self.stats[key.name])
        for statistic, window in product(statistics, range(len(self._window_labels))):
            measure = Measure(statistic, window=window)
            yield Output(self.measure_name(key, measure), key.name, measure)


def _require_suits_past(statistic: Aggregate, past: Past | None) -> None:
    refused = partial(ParameterError, parameter="stats", name=statistic.name)
    if statistic == SINCE_LAST:
        if past is None:
            raise refused("{name!r} needs a time.", "Give past=Past(...).")
    elif past and past.half_life is not None and not statistic.is_of_sums:
        raise refused("{name!r} cannot fade by a half_life.", "Use a window.")


def _require_road_with_past(statistics: Sequence[Aggregate], road: Road) -> None:
    is_lazy = road in ("lazy fit", "lazy transform")
    for statistic in statistics:
        if is_lazy and not statistic.is_of_sums:
            raise ParameterError(
                "With past, {name!r} cannot run on a lazy frame: it is not made of sums.",
                "Leave it out, or collect the rows.",
                parameter="stats",
                name=statistic.name,
            )


# From the parameters to the plan


class _Subject(NamedTuple):
    """What some statistics are about, as `AggregatedKey.of` and `AggregatedKey.distinct` say it."""

    of: str | None
    distinct: bool


def plan_aggregates(params: Mapping[str, Any], table: Columns) -> AggregatePlan:
    """Make the plan for a table on any engine, from the aggregator's ``params``."""
    options = AggregateOptions.of(params, _checked_past(params["past"], table))
    reserved = options.past.columns if options.past else ()
    asked = _statistics_by_subject(params["of"], params["stats"], table.names)
    selected = selected_keys(params["keys"], table, (), reserved)
    groups = choose_keys(params["keys"] if selected is None else selected, table, (), reserved)
    if not groups and selected is None:  # A selector may find nothing in some tables.
        raise ParameterError(
            "The Aggregator has no key, so it would add no column.",
            "Name a column in keys. For statistics over all rows, name a constant one.",
            parameter="keys",
        )
    keys = []
    stats: dict[str, tuple[Aggregate, ...]] = {}
    for group in groups:
        _require_plain_key(group)
        members = tuple(member.fitted_to(table) for member in group.members)
        for subject, statistics in asked.items():
            key = _key_about(subject, members)
            if key.name in stats:
                problem = "The names of keys clash: {name!r}."
                raise ParameterError(problem, "Rename a column.", parameter="keys", name=key.name)
            key.check(table)
            keys.append(key)
            stats[key.name] = tuple(statistics)
    return AggregatePlan(
        options=options,
        columns=tuple(table.names),
        keys=tuple(keys),
        stats=stats,
        dropped=options.dropped_columns(table, table.names, reserved),
        selected=selected,
    )


def _checked_past(past: object, table: Columns) -> Past | None:
    if past is None:
        return None
    if (
        not isinstance(past, Past)
        or past.known is not None
        or past.blur not in ("auto", 0)
        or past.stale == "error"
    ):
        raise ParameterError(
            "past must be None, or a Past without known, stale and blur, not {past!r}.",
            "An Aggregator waits for no label, and its windows are always literal.",
            parameter="past",
            past=past,
        )
    literal = replace(past, stale="literal").resolve(partial(column_name, table.names, role="time"))
    return fitted_to_times(literal, table)


def _require_plain_key(group: BaseKey) -> None:
    if group.reads_labels:
        problem = "An Aggregator has no labels from which to choose the bins of {name!r}."
        raise ParameterError(problem, "Use Bins.", parameter="keys", name=group.name)
    if type(group) is not Key or group.parent:
        raise ParameterError(
            "An Aggregator cannot use the {kind} {name!r}.",
            "Its keys are columns, Exact, Bins, Calendar parts, Spans and crosses of those.",
            parameter="keys",
            kind="Hierarchy key" if group.parent else group.title,
            name=group.name,
        )


def _key_about(subject: _Subject, members: tuple[Member, ...]) -> AggregatedKey:
    if not subject.distinct:
        return AggregatedKey(members, of=subject.of)
    counted: Member = Plain(str(subject.of))
    if counted in members:  # No member may repeat, so the column comes again under another type.
        counted = Exact(str(subject.of))
    return AggregatedKey((*members, counted), of=subject.of, distinct=True)


def _statistics_by_subject(
    of: object, stats: object, columns: Sequence[str]
) -> dict[_Subject, list[Aggregate]]:
    by_subject: dict[_Subject, list[Aggregate]] = {}
    for column, names in _stats_by_column(of, stats, columns).items():
        for name in _as_list(names) or [names]:  # An empty list is refused as an unknown name.
            statistic = _aggregate_named(name, column)
            if statistic.reads == "rows":
                subject = _Subject(None, distinct=False)
            else:
                subject = _Subject(column, distinct=statistic.reads == "values")
            if statistic not in by_subject.setdefault(subject, []):
                by_subject[subject].append(statistic)
    return by_subject


def _stats_by_column(of: object, stats: object, columns: Sequence[str]) -> dict[str | None, object]:
    """Return what ``stats`` asks of each column. Without any column, it is filed under None."""
    names = _names_of(of, columns)
    if not isinstance(stats, Mapping):
        return dict.fromkeys(names, stats) if names else {None: stats}
    by_column: dict[str | None, object] = {
        column_name(list(columns), column, role="of"): asked for column, asked in stats.items()
    }
    if names and set(names) != set(by_column):
        raise ParameterError(
            "stats names the columns {given}, but of names {names}.",
            "Name the same in both, or leave of out.",
            parameter="of",
            given=list(by_column),
            names=names,
        )
    return by_column or {None: ()}


def _aggregate_named(name: object, column: str | None) -> Aggregate:
    refused = partial(ParameterError, parameter="stats", name=name)
    if not isinstance(name, str) or name not in AGGREGATES:
        hint = choices(name, AGGREGATES)
        raise refused("An Aggregator has no statistic {name!r}.", "{hint}", hint=hint)
    if AGGREGATES[name].reads != "rows" and column is None:
        raise refused("{name!r} is a statistic of a column.", "Name it in of=.")
    return AGGREGATES[name]


def _names_of(of: object, columns: Sequence[str]) -> list[str]:
    """Return the names of the columns that the parameter ``of`` lists."""
    if of is None:
        return []
    return [column_name(list(columns), column, role="of") for column in _as_list(of)]


def _as_list(value: Any) -> list[Any]:
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


# The columns that are summed up


def read_amounts(column: pa.Array, name: str) -> Floats:
    """Return the numbers of a column that is summed up, with NaN where one is missing."""
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    require_amounts(name, kind_of(column.type))
    amounts = to_floats(column)
    require_amounts(name, Kind.NUMBER, too_large=int((np.abs(amounts) > LARGEST_AMOUNT).sum()))
    return amounts


def require_amounts(name: str, kind: Kind, too_large: int = 0) -> None:
    """Refuse a column that is not of numbers, or in which some rows are too large to be summed."""
    if kind not in (Kind.NUMBER, Kind.MISSING):
        raise DataError(
            "Column {column!r} holds {kind} values, of which only 'nunique' can be taken.",
            "Convert it to numbers, or choose by column, as in stats={{'amount': 'sum'}}.",
            column=name,
            kind=kind,
        )
    if too_large:
        raise DataError(
            "Column {column!r} is infinite or beyond 1e100 in {count:,} row(s), which cannot be "
            "summed.",
            "Correct those, or make them missing.",
            column=name,
            count=too_large,
        )


def require_no_target(plan: AggregatePlan, of: object, y: Any, frame: Frame | None) -> None:
    """Refuse to read the target, which would show each row its own label.

    ``of`` and ``y`` are as the user gave them. ``frame`` is None for rows that are not in memory,
    whose target can only be told by its name.
    """
    read = [*plan.sources, *(key.of for key in plan.keys if key.of), *_names_of(of, plan.columns)]
    targets = [name for name in _columns_named_by(y, plan.columns) if name in read]
    # scikit-learn's checks of an estimator take the labels from a column of their array.
    if frame is not None and frame.library != "numpy":
        targets += _columns_equal_to(y, frame, list(dict.fromkeys(read)))
    if targets:
        raise ParameterError(
            "Column {column!r} is the target, and an Aggregator has no folds to keep a row from "
            "its own label.",
            "Use TargetEncoder for statistics of the target, with cv=Past(...) for earlier rows.",
            column=targets[0],
        )


def _columns_named_by(y: Any, columns: Sequence[str]) -> list[str]:
    names = list(y) if isinstance(y, list | tuple) else [y]
    are_columns = all(isinstance(name, str) and name in columns for name in names)
    return names if are_columns else []


def _columns_equal_to(y: Any, frame: Frame, names: Sequence[str]) -> Iterator[str]:
    """Yield those of the named columns that hold the same values as a vector of labels."""
    for label_name, labels in _vectors_in(y, frame.n_rows):
        if kind_of(labels.type) not in (Kind.NUMBER, Kind.TEXT):
            continue
        for name in names:
            if frame.n_rows < _FEWEST_ROWS_TO_COMPARE and name != label_name:
                continue
            if have_same_values(frame.column(name), labels) and len(labels.unique()) > 1:
                yield name


def _vectors_in(y: Any, n_rows: int) -> Iterator[tuple[str | None, pa.Array]]:
    """Yield the name and the values of each vector of labels that has a value for every row."""
    if isinstance(y, str) or not hasattr(y, "__len__") or len(y) != n_rows:
        return
    if len(getattr(y, "shape", ())) == 2:
        table = read_frame(y)
        for name in table.names:
            yield name, table.column(name)
    else:
        yield getattr(y, "name", None), read_vector(list(y) if isinstance(y, tuple) else y)
