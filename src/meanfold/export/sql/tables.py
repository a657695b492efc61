"""Look-up tables: inline in the query, or kept in the database."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from sqlglot import exp

from meanfold.errors import MeanfoldError, ParameterError
from meanfold.export.sql import names
from meanfold.export.sql.dialects import Dialect, Postgres, Spark, Sql, SQLite
from meanfold.export.sql.matching import matches
from meanfold.keys import ItemsKey, Key, Path
from meanfold.state.served import Lookup, Served, Slot

_CELLS_PER_INSERT = 20_000


class LookupTable:
    """A lookup as a table: ``level_1``, ... to join on, then ``value_1``, ..."""

    def __init__(self, number: int, lookup: Lookup, dialect: Dialect, prefix: str | None) -> None:
        """Without a ``prefix``, the table stands in the query."""
        self.name, self._is_stored = f"{prefix}{number}", prefix is not None
        self.number, self.alias = number, f"lookup_{number}"
        self.lookup, self.dialect = lookup, dialect
        spellings, owners = lookup.levels.spellings()
        pairs = zip(lookup.key.members, spellings, strict=True)
        found = [match for member, levels in pairs for match in matches(member, levels, dialect)]
        self.matches = {f"level_{i}": match for i, match in enumerate(found, 1)}
        columns = [match.levels for match in self.matches.values()]
        columns += [values[owners] for values in lookup.values.values()]
        what = f"The look-up table of {lookup.key.name!r}"
        dialect.require_width(what, len(columns), dialect.most_table_columns)
        # With these names, a query finds no such column in a stored table of another fit.
        mark = f"_of_fit_{_checksum(columns)}" if self._is_stored else ""
        self._value_names = {slot: f"value_{i}{mark}" for i, slot in enumerate(lookup.values, 1)}
        self.rows = pa.table(columns, [*self.matches, *self._value_names.values()])
        if isinstance(dialect, Postgres):
            self.rows = _without_nul(self.rows)

    def value(self, slot: Slot) -> Sql:
        """Null where the level is unseen."""
        return exp.column(self._value_names[slot], self.alias)

    def unseen(self, slot: Slot) -> Sql:
        return self.dialect.number(self.lookup.values[slot][-1])

    def condition(self, values: Sequence[Sql]) -> Sql:
        """The join's condition, given what each of `matches` reads from a row."""
        terms = []
        for name, value in zip(self.matches, values, strict=True):
            level, levels = exp.column(name, self.alias), self.rows[name]
            if levels.null_count:
                terms.append(self.dialect.same(value, level, levels.type))
            else:
                terms.append(exp.EQ(this=value, expression=level))
        return exp.and_(*terms, copy=False)

    def relation(self) -> Sql:
        """What a query joins."""
        rows = names.table(self.name, self.dialect) if self._is_stored else self._inline()
        return names.aliased(rows, self.alias)

    def _inline(self) -> Sql:
        rows, dialect = self.rows, self.dialect
        if not len(rows):
            blanks = [(f.name, dialect.cast(exp.Null(), f.type)) for f in rows.schema]
            return exp.select(*(value.as_(name) for name, value in blanks)).where(exp.false())
        own = [f"column{i}" for i in range(1, rows.num_columns + 1)]  # SQLite allows no others
        values, columns = self._values(rows), [exp.column(name) for name in own]
        if isinstance(dialect, SQLite):  # which could not index a cast
            relation = names.aliased(values, "levels")
            query = names.select(zip(rows.column_names, columns, strict=True), relation)
            # Levels are distinct, so this merges nothing. Without it, SQLite's estimate of the
            # size overflows above 32,767 rows, and it scans them all for each row of the source.
            return query.group_by(*own[: len(self.matches)], copy=False)
        exp.alias_(values, "levels", table=own, copy=False)
        pairs = zip(rows.schema, columns, strict=True)
        return names.select(((f.name, dialect.cast(value, f.type)) for f, value in pairs), values)

    def statements(self) -> Iterator[Sql]:
        """What creates the table and fills it."""
        dialect, target = self.dialect, names.table(self.name, self.dialect)
        columns: list[Sql] = [
            exp.ColumnDef(this=exp.to_identifier(field.name), kind=dialect.data_type(field.type))
            for field in self.rows.schema
        ]
        if isinstance(dialect, SQLite):  # which would otherwise build an index for every query
            levels = exp.Schema(expressions=[exp.to_identifier(level) for level in self.matches])
            columns.append(exp.UniqueColumnConstraint(this=levels))
        yield exp.Create(this=exp.Schema(this=target.copy(), expressions=columns), kind="TABLE")
        step = max(_CELLS_PER_INSERT // self.rows.num_columns, 1)
        for start in range(0, len(self.rows), step):
            yield exp.Insert(this=target.copy(), expression=self._values(self.rows[start:][:step]))
        if isinstance(dialect, Postgres):  # or the planner guesses its size until autovacuum comes
            yield exp.Analyze(tables=[target.copy()])

    def _values(self, rows: pa.Table) -> exp.Values:
        columns = []
        for column in rows.columns:
            literals = self.dialect.literals(column)
            if isinstance(self.dialect, Spark) and pa.types.is_temporal(column.type):
                literals = [self.dialect.cast(text, column.type) for text in literals]
            columns.append(literals)
        tuples = [exp.Tuple(expressions=list(row)) for row in zip(*columns, strict=True)]
        return exp.Values(expressions=tuples)


def _checksum(columns: Sequence[pa.Array]) -> str:
    """Taken of the values as text, as equal arrays can differ in their bytes."""
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, [""] * len(columns)), text)
    return hashlib.sha256(text.getvalue()).hexdigest()[:12]


def _without_nul(rows: pa.Table) -> pa.Table:
    """PostgreSQL's text cannot hold NUL, so no row there has such a level."""
    for name in rows.column_names:
        if rows[name].type == pa.large_string():
            rows = rows.filter(pc.invert(pc.match_substring(rows[name], "\0").fill_null(False)))
    return rows


def tables_of(served: Served, dialect: Dialect, prefix: str | None) -> dict[Path, LookupTable]:
    plan, tables = served.plan, dict[Path, LookupTable]()
    plan.require("SQL")
    if plan.number_keys and plan.options.dtype == "float32" and not dialect.has_float32:
        raise MeanfoldError(
            f"The column {plan.number_keys[0].name!r} cannot be exported to {dialect.title} with "
            "dtype='float32', as it cannot round a number to that type. Use dtype='float64'."
        )
    for key in plan.keys:
        _require_expressible(served, key, dialect)
        for part in key.parts:
            lookup = served.lookup(part)
            if plan.options.dtype == "float32" and key in key.partitions:
                lookup = _rounded(lookup)
            tables[part.path] = LookupTable(len(tables) + 1, lookup, dialect, prefix)
    if prefix is not None:
        stored = (names.table_parts(table.name, dialect)[-1] for table in tables.values())
        names.require_distinct(stored, dialect)
    if (count := len(tables)) > dialect.most_joins:
        raise MeanfoldError(
            f"The encoder needs {count} look-up tables, but {dialect.title} joins at most "
            f"{dialect.most_joins}. Use fewer keys, or another dialect."
        )
    return tables


def _rounded(lookup: Lookup) -> Lookup:
    """Doubles that are float32 values, so that they are right on SQLite too."""
    values = {slot: own.astype(np.float32).astype(float) for slot, own in lookup.values.items()}
    return replace(lookup, values=values)


def _require_expressible(served: Served, key: Key, dialect: Dialect) -> None:
    options, has_items = served.plan.options, isinstance(key, ItemsKey)
    if has_items and not dialect.has_lists:
        raise MeanfoldError(
            f"The {key.title} {key.name!r} cannot be exported to {dialect.title}, which has no "
            "lists. Use another dialect, or transform."
        )
    if has_items and options.unseen in (np.inf, -np.inf):
        raise ParameterError(
            "The {title} {key!r} cannot be exported to SQL with `unseen={value}`: engines differ "
            "in how they summarise infinities.",
            "Use a finite number or NaN.",
            parameter="unseen",
            title=key.title,
            key=key.name,
            value=options.unseen,
        )
    if len(key.parts) > 1 and options.dtype == "float32" and not dialect.has_float32:
        raise MeanfoldError(
            f"The {key.title} {key.name!r} cannot be exported to {dialect.title} with "
            "dtype='float32', as it cannot round a sum to that type. Use dtype='float64'."
        )
