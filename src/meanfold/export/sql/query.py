"""The ``SELECT`` of a SQL export: the source, with one left join for each look-up table.

`Query` implements the recipes of `meanfold.state.served` in SQL. `_ItemSummaries` is all that the
export knows of `Items`.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
from sqlglot import exp

from meanfold.data.values import MIXED, is_text
from meanfold.errors import DataError, ParameterError
from meanfold.export.sql.dialects import Dialect
from meanfold.export.sql.matching import QueryColumn
from meanfold.export.sql.syntax import Sql, aliased, call, case, is_null, select
from meanfold.export.sql.tables import LookupTable
from meanfold.keys import ItemsKey, Key, Path
from meanfold.keys.items import WHITESPACE
from meanfold.plan.outputs import Output, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.state.served import Served, Slot, build

_SOURCE = "source"
"""The alias of the user's table. It qualifies their columns, so none can clash with the query's."""

_AGGREGATES = {"mean": "AVG", "min": "MIN", "max": "MAX", "std": "STDDEV_POP", "sum": "SUM"}
"""The SQL function for each reduction of `Items`."""


def require_expressible(plan: Plan, dialect: Dialect) -> None:
    """Refuse an encoder whose numbers no query in the dialect would give."""
    cannot_round = plan.options.dtype == "float32" and not dialect.has_float32
    if cannot_round and plan.number_keys:
        raise _cannot_round("column", plan.number_keys[0].name, "a number", dialect)
    for key in plan.keys:
        if isinstance(key, ItemsKey):
            _ItemSummaries.require_expressible(key, plan, dialect)
        if cannot_round and len(key.parts) > 1:
            raise _cannot_round(key.title, key.name, "a sum", dialect)


def _cannot_round(subject: str, name: str, result: str, dialect: Dialect) -> ParameterError:
    return ParameterError(
        "The {subject} {name!r} cannot be exported to {title} with dtype='float32', as it cannot "
        "round {result} to that type.",
        "Use dtype='float64'.",
        parameter="dtype",
        subject=subject,
        name=name,
        title=dialect.title,
        result=result,
    )


class Query:
    """The `meanfold.state.served.Builder` for SQL. Call `select` once."""

    def __init__(
        self, served: Served, source: str, dialect: Dialect, tables: Mapping[Path, LookupTable]
    ) -> None:
        self._served = served
        self._plan = served.plan
        self._dialect = dialect
        self._tables = tables
        self._source = aliased(dialect.table(source), _SOURCE)
        self._joins: list[exp.Join] = []

    def select(self) -> exp.Select:
        """The whole query, with the columns of ``transform`` in their order."""
        names = self._result_names()
        outputs = self._outputs()
        columns = []
        for name in names:
            value = self._in_dtype(outputs[name]) if name in outputs else self._column(name)
            columns.append(exp.Alias(this=value, alias=self._dialect.identifier(name)))
        return exp.Select(expressions=columns, joins=self._joins).from_(self._source, copy=False)

    def _result_names(self) -> list[str]:
        """The names of the result's columns. They and the source's must suit the engine."""
        plan = self._plan
        # New rows have their ids and groups, but were never dealt into folds.
        fold_column = plan.scheme.fold_column if isinstance(plan, EncoderPlan) else None
        absent = {fold_column} - set(plan.sources)
        read = [name for name in plan.columns if name not in absent and name not in plan.unused]
        names = [name for name in plan.order if name in plan.encoded or name not in absent]
        self._dialect.require_distinct(read)
        self._dialect.require_distinct(names)
        self._dialect.require_width("The query's result", len(names), self._dialect.most_columns)
        return names

    def _outputs(self) -> dict[str, Sql]:
        """Each encoded column as a double, by name. This also adds the joins that they read."""
        outputs: dict[str, Sql] = {}
        for key in self._plan.keys:
            for part in key.partitions:
                table = self._tables[part.path]
                values = [match.read(self._column(match.column)) for match in table.matches]
                self._join(table.joined(), table.condition(values))
            outputs |= build(self._served, key, self)
        for number in self._plan.number_keys:
            column = QueryColumn(number.column, self._column(number.column), self._dialect)
            outputs[number.name] = number.member.sql(column)
        for name, (amounts, operation) in self._plan.relative_outputs.items():
            amount = self._dialect.as_amount(self._column(amounts))
            outputs[name] = operation(amount, outputs[name])
        return outputs

    def _column(self, name: str) -> Sql:
        return exp.column(self._dialect.identifier(name), _SOURCE)

    def _in_dtype(self, double: Sql) -> Sql:
        if self._plan.options.dtype == "float32":
            return self._dialect.cast(double, pa.float32())
        return double

    def _join(self, rows: Sql, condition: Sql) -> None:
        self._joins.append(exp.Join(this=rows, on=condition, side="LEFT"))

    # The methods below are the steps of the recipes.

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> Sql:
        tables = [self._tables[part.path] for part in parts]
        if self._plan.options.refuse_unseen:
            name = parts[-1].name
            message = f"meanfold: the key {name} has a value not seen at fit, and unseen is error."
            unseen = self._dialect.fail(message, tables[-1].value(slot))
        else:
            unseen = self._dialect.number(tables[-1].unseen_value(slot))
        return call("COALESCE", *(table.value(slot) for table in tables), unseen)

    def total(self, start: float, terms: Sequence[Sql]) -> Sql:
        total = self._dialect.number(start)
        for term in terms:
            total = exp.Add(this=total, expression=term)
        return total

    def if_positive(self, test: Sql, then: Sql, otherwise: float) -> Sql:
        return case([(test > 0, then)], self._dialect.number(otherwise))

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> list[Sql]:
        items = _ItemSummaries(key, outputs, self._tables[key.path], self._dialect)
        cell = items.cell(self._column(key.stem))
        cells = select([("cell", cell.copy())], self._source.copy()).distinct(copy=False)
        by_cell = items.by_cell(cells, lambda slot: self.first_seen([key], slot))
        self._join(by_cell, items.condition(cell))
        return items.outputs()


class _ItemSummaries:
    """The outputs of an `Items` key.

    Rows have no id by which their items could be put together again. So each distinct *cell* of the
    column is split, looked up and summarised in a subquery, which is then joined back by the cell.
    """

    def __init__(
        self, key: ItemsKey, outputs: Sequence[Output], table: LookupTable, dialect: Dialect
    ) -> None:
        self._key = key
        self._table = table
        self._dialect = dialect
        self._alias = f"items_{table.number}"
        self._outputs = {f"summary_{i}": output for i, output in enumerate(outputs, 1)}

    @staticmethod
    def require_expressible(key: ItemsKey, plan: Plan, dialect: Dialect) -> None:
        if not dialect.has_lists:
            raise ParameterError(
                "The Items key {key!r} cannot be exported to {title}, which has no lists.",
                "Use another dialect, or transform.",
                parameter="dialect",
                key=key.name,
                title=dialect.title,
            )
        if plan.options.unseen in (math.inf, -math.inf):
            raise ParameterError(
                "The Items key {key!r} cannot be exported to SQL with `unseen={value}`: engines "
                "differ in how they summarise infinities.",
                "Use a finite number or NaN.",
                parameter="unseen",
                key=key.name,
                value=plan.options.unseen,
            )

    def cell(self, column: Sql) -> Sql:
        """What a row is joined on: its list, or its text."""
        if self._key.sep is None:
            return column
        # Appending nothing makes a list column an error, where a bare cast would spell it out.
        return self._dialect.as_text(exp.DPipe(this=column, expression=self._dialect.text("")))

    def by_cell(self, cells: Sql, value_of: Callable[[Slot], Sql]) -> Sql:
        """The subquery with the summaries of each of the ``cells`` that has an item.

        ``cells`` is a query of the one column ``cell``. ``value_of`` gives an item's value.
        """
        columns: list[tuple[str, Sql]] = [("cell", exp.column("cell"))]
        for name, output in self._outputs.items():
            columns.append((name, self._summary(value_of(output.measure), output)))
        item = exp.column("item", "entries")
        condition = self._table.condition([m.read(item.copy()) for m in self._table.matches])
        query = (
            select(columns, aliased(self._entries(cells), "entries"))
            .join(self._table.joined(), on=condition, join_type="left", copy=False)
            .where(is_null(item).not_(), copy=False)
            .group_by(exp.column("cell"), copy=False)
        )
        return aliased(query, self._alias)

    def condition(self, cell: Sql) -> Sql:
        """The condition on which a row, with its `cell`, joins `by_cell`."""
        return cell.eq(exp.column("cell", self._alias))

    def outputs(self) -> list[Sql]:
        """The joined summaries. A row without items finds none, and counts as one unseen item."""
        outputs = []
        for name, output in self._outputs.items():
            of_empty_row = self._table.unseen_value(output.measure)
            if output.reduce == "std":
                of_empty_row = 0.0 if math.isfinite(of_empty_row) else math.nan
            summary = exp.column(name, self._alias)
            outputs.append(call("COALESCE", summary, self._dialect.number(of_empty_row)))
        return outputs

    def _entries(self, cells: Sql) -> Sql:
        """A query of ``cell`` and ``item``, with a row for each distinct item of each cell."""
        lists: Sql = exp.column("cell")
        if self._key.sep is not None:
            lists = self._dialect.split(lists, self._key.sep)
        exploded = select(
            [("cell", exp.column("cell")), ("item", self._dialect.explode(lists))],
            aliased(cells, "cells"),
        )
        entries = select(
            [("cell", exp.column("cell")), ("item", self._cleaned(exp.column("item")))],
            aliased(exploded, "exploded"),
        )
        return entries.distinct(copy=False)

    def _cleaned(self, item: Sql) -> Sql:
        """An item as it is compared: stripped if it is text, and null if it is empty or NaN."""
        item_type = self._table.lookup.levels.members[0].values.type
        if self._key.sep is not None or is_text(item_type) or pa.types.is_null(item_type):
            stripped = self._dialect.strip(self._dialect.as_text(item), WHITESPACE)
            return call("NULLIF", stripped, self._dialect.text(""))
        if item_type == MIXED:
            raise DataError(
                "The Items key {key!r} cannot be exported to SQL: its items are not text, numbers "
                "or times.",
                "Convert them to text, and fit again.",
                column=self._key.stem,
                key=self._key.name,
            )
        return self._table.matches[0].read(item)

    def _summary(self, value: Sql, output: Output) -> Sql:
        reduction = str(output.reduce)
        if not math.isnan(self._table.unseen_value(output.measure)):
            return self._aggregate(value, reduction)
        # NaN must spread to every summary, but MIN would skip it and STDDEV_POP may fail on it.
        value = self._dialect.as_double(value)
        has_no_nan = call("COUNT", value.copy()).eq(call("COUNT", exp.Star()))
        summary = self._aggregate(value, reduction)
        return case([(has_no_nan, summary)], self._dialect.number(math.nan))

    def _aggregate(self, value: Sql, reduction: str) -> Sql:
        summary = call(_AGGREGATES[reduction], value)
        if reduction not in ("mean", "std"):
            return summary
        # Equal items must give exactly their value and no spread. A scaler would blow up rounding.
        least = call("MIN", value.copy())
        most = call("MAX", value.copy())
        exact = least.copy() if reduction == "mean" else self._dialect.number(0.0)
        return case([(least.eq(most), exact)], summary)
