"""The plan of an `Aggregator`: that of an encoder without a target, folds or smoothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats
from meanfold.data.values import Kind, kind_of, to_floats
from meanfold.errors import DataError, MeanfoldError, ParameterError, choices
from meanfold.keys import Columns, Key, choose_keys, column_name
from meanfold.keys.aggregated import AggregatedKey
from meanfold.keys.member import Exact, Plain
from meanfold.keys.selectors import selected_keys
from meanfold.plan.abilities import Road
from meanfold.plan.options import REMAINDERS, Options, one_of
from meanfold.plan.outputs import Plan, RelativeOutput
from meanfold.plan.planning import dropped_columns
from meanfold.schemes import Past, Scheme, scheme_of
from meanfold.schemes.spacing import require_suitable_times
from meanfold.statistics.aggregates import AGGREGATES, SINCE_LAST, Aggregate
from meanfold.targets.target import Target, Targets

_NEW_ROWS = ("events", "queries")
LARGEST_AMOUNT = 1e100
"""Sums of the squares of larger numbers could overflow."""


@dataclass(frozen=True)
class AggregateOptions(Options):
    new_rows: str = "events"


@dataclass(frozen=True)
class AggregatePlan(Plan):
    options: AggregateOptions
    keys: tuple[AggregatedKey, ...]

    estimator = "Aggregator"

    @staticmethod
    def options_of(params: Mapping[str, Any]) -> AggregateOptions:
        return AggregateOptions(
            scheme_of(params.get("cv", 5)),
            remainder=one_of("remainder", params["remainder"], REMAINDERS),
            new_rows=one_of("new_rows", params["new_rows"], _NEW_ROWS),
        )

    @property
    def new_rows(self) -> str:
        return self.options.new_rows

    def with_new_rows(self, new_rows: str) -> Self:
        options = replace(self.options, new_rows=one_of("new_rows", new_rows, _NEW_ROWS))
        return self if new_rows == self.new_rows else replace(self, options=options)

    @property
    def past(self) -> Past | None:
        return self.scheme if isinstance(self.scheme, Past) else None

    @cached_property
    def of_an_event(self) -> tuple[str, ...]:
        """The columns that a row needs to count as an event."""
        read = {*self.sources, self.scheme.time_column, *(key.of for key in self.keys)}
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def of_a_query(self) -> tuple[str, ...]:
        """The columns that a row needs to get its own values."""
        read = {name for key in self.keys for name in key.group.columns}
        read |= {
            *self.scheme.columns,
            *(relation.column for relation in self.relative_outputs.values()),
        }
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        return self.of_a_query if self.new_rows == "queries" else self.of_an_event

    @cached_property
    def required(self) -> tuple[str, ...]:
        spare = set(self.of_an_event).union(self.dropped).difference(self.needed)
        return tuple(name for name in self.columns if name not in spare)

    @cached_property
    def relative_outputs(self) -> dict[str, RelativeOutput]:
        return {
            output.name: RelativeOutput(str(key.of), operation)
            for key in self.keys
            for output in self.outputs[key.name]
            if (operation := type(cast(Aggregate, output.measure.statistic)).relates)
        }

    def aggregates(self, *keys: Key) -> list[Aggregate]:
        return cast(list[Aggregate], self.statistics(*keys))

    def reads_squares(self, key: Key) -> bool:
        return any(statistic.reads_squares for statistic in self.aggregates(key))

    def require(self, road: Road | Scheme) -> None:
        for statistic in self.aggregates(*self.keys):
            refused = partial(ParameterError, parameter="stats", name=statistic.name)
            if self.past is None and statistic == SINCE_LAST:
                raise refused("{name!r} needs a time.", "Give past=Past(...).")
            if self.past is None or statistic.is_of_sums:
                continue
            if self.past.half_life is not None and statistic != SINCE_LAST:
                raise refused("{name!r} cannot fade by a half_life.", "Use a window.")
            if str(road).startswith("lazy"):
                problem = "With past, {name!r} cannot run on a lazy frame: it is not made of sums."
                raise refused(problem, "Leave it out, or collect the rows.")
        if self.past and road in ("SQL", "ONNX"):
            raise ParameterError(
                "With past, an Aggregator cannot be exported to {road}: a row's value depends on "
                "its time as well as its level.",
                "Use transform, which also runs inside DuckDB and Spark, or transform_one.",
                parameter="past",
                road=road,
            )
        if not isinstance(road, Scheme):
            super().require(road)


def plan_aggregates(params: Mapping[str, Any], columns: Columns) -> AggregatePlan:
    """The plan for a table on any engine. ``params`` are the aggregator's."""
    options = AggregatePlan.options_of(params)
    if params["past"] is not None:
        past = _literal(params["past"]).resolve(partial(column_name, columns.names, role="time"))
        require_suitable_times(past, columns)
        options = replace(options, scheme=past)
    reserved, asked = options.scheme.columns, _asked(params["of"], params["stats"], columns)
    selected = selected_keys(params["keys"], columns, (), reserved)
    stats: dict[str, tuple[Aggregate, ...]] = {}
    keys = []
    given = params["keys"] if selected is None else selected
    for group in choose_keys(given, columns, (), reserved):
        if group.reads_labels:
            problem = "An Aggregator has no labels from which to choose the bins of {name!r}."
            raise ParameterError(problem, "Use Bins.", parameter="keys", name=group.name)
        if type(group) is not Key or group.parent or group.combines != "subtracts":
            raise ParameterError(
                "An Aggregator cannot use the {kind} {name!r}.",
                "Its keys are columns, Bins, Calendar parts and crosses of those.",
                parameter="keys",
                kind="Hierarchy key" if group.parent else group.title,
                name=group.name,
            )
        members = tuple(member.fitted_to(columns) for member in group.members)
        for (of, distinct), own in asked.items():
            counted = Exact if Plain(str(of)) in members else Plain  # no member may repeat
            key = AggregatedKey(members + (counted(str(of)),) * distinct, of=of, distinct=distinct)
            if key.name in stats:
                raise MeanfoldError(f"The names of keys clash: {key.name!r}. Rename a column.")
            key.check(columns)
            keys.append(key)
            stats[key.name] = tuple(own)
    if not keys and selected is None:  # A selector may find nothing in some tables.
        raise ParameterError(
            "The Aggregator has no key, so it would add no column.",
            "Name a column in keys. For statistics over all rows, name a constant one.",
            parameter="keys",
        )
    return AggregatePlan(
        options,
        columns=tuple(columns.names),
        optional=(),
        label_columns=(),
        keys=tuple(keys),
        stats=stats,
        targets=Targets((Target("value", "continuous"),)),
        dropped=dropped_columns(options.remainder, columns, columns.names, reserved),
        selected=selected,
    )


def read_amounts(column: pa.Array, name: str) -> Floats:
    """NaN where missing."""
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    require_amounts(name, kind_of(column.type))
    amounts = to_floats(column)
    require_amounts(name, "number", int((np.abs(amounts) > LARGEST_AMOUNT).sum()))
    return amounts


def require_amounts(name: str, family: str, too_large: int = 0) -> None:
    """Refuse a column that cannot be summed. ``family`` is that of its values."""
    if family not in (Kind.NUMBER, Kind.MISSING):
        problem = "Column {column!r} holds {family} values, of which only 'nunique' can be taken."
        remedy = "Convert it to numbers, or choose by column, as in stats={{'amount': 'sum'}}."
        raise DataError(problem, remedy, column=name, family=family)
    if too_large:
        raise DataError(
            "Column {column!r} is infinite or beyond 1e100 in {count:,} row(s), which cannot be "
            "summed.",
            "Correct those, or make them missing.",
            column=name,
            count=too_large,
        )


def _literal(past: object) -> Past:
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
    return replace(past, stale="literal")


def names_of(of: Any, columns: Sequence[str]) -> list[str]:
    """The names of the columns that the parameter ``of`` lists."""
    listed = [] if of is None else _as_list(of)
    return [column_name(list(columns), column, role="of") for column in listed]


def _asked(of: Any, stats: Any, columns: Columns) -> dict[tuple[str | None, bool], list[Aggregate]]:
    """The statistics by `AggregatedKey.of` and `AggregatedKey.distinct`."""
    name_of = partial(column_name, columns.names, role="of")
    names = names_of(of, columns.names)
    by_column: dict[str | None, Any] = dict.fromkeys(names, stats) or {None: stats}
    if isinstance(stats, Mapping):
        by_column = {name_of(column): own for column, own in stats.items()}
        if names and set(names) != set(by_column):
            problem = "stats names the columns {given}, but of names {names}."
            remedy = "Name the same in both, or leave of out."
            raise ParameterError(problem, remedy, parameter="of", given=[*by_column], names=names)
    asked: dict[tuple[str | None, bool], list[Aggregate]] = {}
    for column, own in (by_column or {None: ()}).items():
        for statistic in _aggregates(own, has_column=column is not None):
            about = None if statistic.reads == "rows" else column, statistic.reads == "values"
            if statistic not in asked.setdefault(about, []):
                asked[about].append(statistic)
    return asked


def _aggregates(names: object, *, has_column: bool) -> Iterator[Aggregate]:
    refused = partial(ParameterError, parameter="stats")
    for name in _as_list(names) or [names]:
        if not isinstance(name, str) or name not in AGGREGATES:
            problem, hint = "An Aggregator has no statistic {name!r}.", choices(name, AGGREGATES)
            raise refused(problem, "{hint}", name=name, hint=hint)
        if AGGREGATES[name].reads != "rows" and not has_column:
            raise refused("{name!r} is a statistic of a column.", "Name it in of=.", name=name)
        yield AGGREGATES[name]


def _as_list(given: Any) -> list[Any]:
    return list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else [given]
