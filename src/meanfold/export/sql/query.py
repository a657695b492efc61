"""The ``SELECT``: one left join for each look-up table."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import pyarrow as pa
from sqlglot import exp

from meanfold.export.sql import items, names
from meanfold.export.sql.dialects import Dialect, Sql, call, case
from meanfold.export.sql.tables import LookupTable
from meanfold.keys import Items, Key
from meanfold.plan.outputs import Measure
from meanfold.schemes import Folds
from meanfold.state.fitted import Fitted
from meanfold.state.lookups import HAS_EVIDENCE

_SOURCE = "source"


class Query:
    """Users' columns are always qualified, so they cannot clash with the query's own names."""

    def __init__(
        self,
        fitted: Fitted,
        source: str,
        dialect: Dialect,
        tables: Mapping[str, list[LookupTable]],
        relation: Callable[[LookupTable], Sql],
    ) -> None:
        self.fitted, self.plan, self.dialect, self.tables = fitted, fitted.plan, dialect, tables
        self._source = names.aliased(names.table(source, dialect), _SOURCE)
        self._rows_of = relation
        self._joins: list[exp.Join] = []

    def select(self) -> exp.Select:
        plan, scheme = self.plan, self.plan.options.scheme
        # New rows have their ids and groups, but were never dealt into folds.
        absent = {scheme.column} - set(plan.sources) if isinstance(scheme, Folds) else set()
        order = [name for name in plan.order if name in plan.encoded or name not in absent]
        names.require_distinct([name for name in plan.columns if name not in absent], self.dialect)
        names.require_distinct(order, self.dialect)
        encoded: dict[str, Sql] = {}
        for key in plan.keys:
            encoded |= self._items(key, key.items) if key.items else self._outputs(key)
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

    def _relation(self, table: LookupTable) -> Sql:
        return names.aliased(self._rows_of(table), table.alias)

    def _join(self, relation: Sql, on: Sql) -> None:
        self._joins.append(exp.Join(this=relation, on=on, side="LEFT"))

    def _outputs(self, key: Key) -> dict[str, Sql]:
        for table in self.tables[key.name]:
            values = [match.read(self._column(match.column)) for match in table.matches.values()]
            self._join(self._relation(table), table.condition(values))
        value = self._score if key.joint else self._value
        return {output.name: value(key, output.measure) for output in self.plan.outputs[key.name]}

    def _value(self, key: Key, measure: Measure) -> Sql:
        """The level's value or, in a hierarchy, that of the nearest level above that was seen."""
        path = [self.tables[key.name][0]]
        while self.fitted.inherits(key, measure) and not self.plan.options.refuse_unseen:
            key = self.plan.key[str(key.parent)]
            path.append(self.tables[key.name][0])
        values = [table.value(measure) for table in path]
        return call("COALESCE", *values, self._unseen(path[-1], measure))

    def _unseen(self, table: LookupTable, what: Measure | str) -> Sql:
        if not self.plan.options.refuse_unseen:
            return table.unseen(what)
        name = table.lookup.key.name
        message = f"meanfold: the key {name} has a value not seen at fit, and unseen is error."
        return self.dialect.fail(message, table.value(what))

    def _score(self, key: Key, measure: Measure) -> Sql:
        def parts(what: Measure | str) -> list[Sql]:
            tables = self.tables[key.name]
            return [call("COALESCE", each.value(what), self._unseen(each, what)) for each in tables]

        number, unseen = self.dialect.number, self.plan.options.unseen
        score = _total([number(self.fitted.means[measure.column]), *parts(measure)])
        if unseen is None:
            return score
        return case([(_total(parts(HAS_EVIDENCE)) > 0, score)], number(unseen))

    def _items(self, key: Key, spec: Items) -> dict[str, Sql]:
        (table,), outputs = self.tables[key.name], self.plan.outputs[key.name]
        cell = items.cell(spec, self._column(key.columns[0]), self.dialect)
        cells = names.select([("cell", cell.copy())], self._source.copy()).distinct(copy=False)
        relation, value = self._relation(table), partial(self._value, key)
        summaries = items.summaries(spec, outputs, cells, table, relation, value)
        alias = f"items_{table.number}"
        self._join(names.aliased(summaries, alias), cell.eq(exp.column("cell", alias)))
        return {
            output.name: call(
                "COALESCE", exp.column(f"summary_{i}", alias), items.of_empty_cell(table, output)
            )
            for i, output in enumerate(outputs, 1)
        }


def _total(terms: list[Sql]) -> Sql:
    """Added from the left, as ``transform`` adds them."""
    return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)
