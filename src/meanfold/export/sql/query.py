"""The ``SELECT``: one left join for each look-up table."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

import pyarrow as pa
from sqlglot import exp

from meanfold.export.sql import items, names
from meanfold.export.sql.dialects import Dialect, Sql, call, case
from meanfold.export.sql.matching import SqlColumn
from meanfold.export.sql.tables import LookupTable
from meanfold.keys import ItemsKey, Key, Path
from meanfold.plan.outputs import Output
from meanfold.plan.planning import EncoderPlan
from meanfold.state.served import Served, Slot, build

_SOURCE = "source"


class Query:
    """The `meanfold.state.served.Builder` for SQL.

    Users' columns are always qualified, so they cannot clash with the query's own names.
    """

    def __init__(
        self, served: Served, source: str, dialect: Dialect, tables: Mapping[Path, LookupTable]
    ) -> None:
        self.served, self.plan, self.dialect, self.tables = served, served.plan, dialect, tables
        self._source = names.aliased(names.table(source, dialect), _SOURCE)
        self._joins: list[exp.Join] = []

    def select(self) -> exp.Select:
        plan = self.plan
        # New rows have their ids and groups, but were never dealt into folds.
        fold_column = plan.scheme.fold_column if isinstance(plan, EncoderPlan) else None
        absent = {fold_column} - set(plan.sources)
        order = [name for name in plan.order if name in plan.encoded or name not in absent]
        used = [name for name in plan.columns if name not in absent and name not in plan.unused]
        names.require_distinct(used, self.dialect)
        names.require_distinct(order, self.dialect)
        self.dialect.require_width("The query's result", len(order), self.dialect.most_columns)
        encoded: dict[str, Sql] = {}
        for key in plan.keys:
            for table in (self.tables[part.path] for part in key.partitions):
                read = [match.read(self._column(match.column)) for match in table.matches.values()]
                self._join(table.relation(), table.condition(read))
            encoded |= build(self.served, key, self)
        for key in plan.number_keys:
            encoded[key.name] = key.members[0].sql(
                SqlColumn(self._column(key.columns[0]), self.dialect)
            )
        for name, (column, operation) in plan.relative_outputs.items():
            amount = self.dialect.as_amount(self._column(column))
            encoded[name] = operation(amount, encoded[name])
        columns = [
            exp.Alias(
                this=self._typed(encoded[name]) if name in encoded else self._column(name),
                alias=names.identifier(name, self.dialect),
            )
            for name in order
        ]
        return exp.Select(expressions=columns, joins=self._joins).from_(self._source, copy=False)

    def _column(self, name: str) -> Sql:
        return exp.column(names.identifier(name, self.dialect), _SOURCE)

    def _typed(self, value: Sql) -> Sql:
        is_single = self.plan.options.dtype == "float32"
        return self.dialect.cast(value, pa.float32()) if is_single else value

    def _join(self, relation: Sql, on: Sql) -> None:
        self._joins.append(exp.Join(this=relation, on=on, side="LEFT"))

    def first_seen(self, parts: Sequence[Key], slot: Slot) -> Sql:
        tables = [self.tables[part.path] for part in parts]
        unseen = tables[-1].unseen(slot)
        if self.plan.options.refuse_unseen:
            name = parts[-1].name
            message = f"meanfold: the key {name} has a value not seen at fit, and unseen is error."
            unseen = self.dialect.fail(message, tables[-1].value(slot))
        return call("COALESCE", *(table.value(slot) for table in tables), unseen)

    def total(self, start: float, terms: Sequence[Sql]) -> Sql:
        first = self.dialect.number(start)
        return reduce(lambda left, right: exp.Add(this=left, expression=right), terms, first)

    def if_positive(self, test: Sql, then: Sql, otherwise: float) -> Sql:
        return case([(test > 0, then)], self.dialect.number(otherwise))

    def summaries(self, key: ItemsKey, outputs: Sequence[Output]) -> list[Sql]:
        table = self.tables[key.path]
        cell = items.cell(key.spec, self._column(key.stem), self.dialect)
        cells = names.select([("cell", cell.copy())], self._source.copy()).distinct(copy=False)
        value = partial(self.first_seen, [key])
        summaries = items.summaries(key.spec, outputs, cells, table, value)
        alias = f"items_{table.number}"
        self._join(names.aliased(summaries, alias), cell.eq(exp.column("cell", alias)))
        return [
            call("COALESCE", exp.column(f"summary_{i}", alias), items.of_empty_cell(table, output))
            for i, output in enumerate(outputs, 1)
        ]
