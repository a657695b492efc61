"""The look-up tables of a SQL export, which stand inline in the query or are kept in the database.

There is one for each part of each key. It has a row for each level, with the columns ``level_1``,
``level_2``, ... to join on, and then the numbers ``value_1``, ``value_2``, ...
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from sqlglot import exp

from meanfold.errors import DataError
from meanfold.export.sql.dialects import Dialect, Postgres, Spark, SQLite
from meanfold.export.sql.matching import Match, matches
from meanfold.export.sql.syntax import Sql, aliased, listed, pasted, select
from meanfold.keys import Path
from meanfold.state.served import Lookup, Served, Slot

_CELLS_PER_INSERT = 20_000
"""A stored table is filled by statements of about this size, which any engine parses quickly."""


class LookupTable:
    """One `Lookup` as a table. With a ``prefix`` it is stored, and without one it is inline."""

    def __init__(self, number: int, lookup: Lookup, dialect: Dialect, prefix: str | None) -> None:
        self.number = number
        self.name = f"{prefix}{number}"
        """What a stored table is called in the database."""
        self.lookup = lookup
        self._dialect = dialect
        self._alias = f"lookup_{number}"
        self._is_stored = prefix is not None

        # A level can take two rows, since a 32-bit column spells a float in a second way.
        spellings, level_of_row = lookup.levels.spellings()
        self.matches: list[Match] = []
        """The comparison for each of the columns to join on."""
        for member, levels in zip(lookup.key.members, spellings, strict=True):
            self.matches += matches(member, levels, dialect)
        columns = [match.levels for match in self.matches]
        columns += [values[level_of_row] for values in lookup.values.values()]
        what = f"The look-up table of {lookup.key.name!r}"
        dialect.require_width(what, len(columns), dialect.most_table_columns)

        # With a checksum in the names, a query fails on a stored table that is of another fit.
        mark = f"_of_fit_{_checksum(columns)}" if self._is_stored else ""
        self._level_names = [f"level_{i}" for i, _ in enumerate(self.matches, 1)]
        self._value_names = {slot: f"value_{i}{mark}" for i, slot in enumerate(lookup.values, 1)}
        rows = pa.table(columns, [*self._level_names, *self._value_names.values()])
        self.rows = _without_nul(rows) if isinstance(dialect, Postgres) else rows

    def value(self, slot: Slot) -> Sql:
        """The joined column of one of the look-up's values. It is null for an unseen level."""
        return exp.column(self._value_names[slot], self._alias)

    def unseen_value(self, slot: Slot) -> float:
        """The value that an unseen level gets."""
        return float(self.lookup.values[slot][-1])

    def condition(self, values: Sequence[Sql]) -> Sql:
        """The condition of the join, given what each of the `matches` reads from a row."""
        terms = []
        for name, value in zip(self._level_names, values, strict=True):
            level = exp.column(name, self._alias)
            if self.rows[name].null_count:
                terms.append(self._dialect.same(value, level, self.rows[name].type))
            else:
                terms.append(exp.EQ(this=value, expression=level))
        return exp.and_(*terms, copy=False)

    def joined(self) -> Sql:
        """What a query joins: the stored table or the inline rows, under the table's alias."""
        rows = self._dialect.table(self.name) if self._is_stored else self._inline()
        return aliased(rows, self._alias)

    def _inline(self) -> Sql:
        dialect = self._dialect
        schema = self.rows.schema
        if not len(self.rows):  # VALUES cannot be empty.
            nulls = [dialect.cast(exp.Null(), field.type).as_(field.name) for field in schema]
            return exp.select(*nulls).where(exp.false())
        values = self._values(self.rows)
        # These are the names that SQLite gives the columns of VALUES, and it allows no others.
        inner_names = [f"column{i}" for i, _ in enumerate(schema, 1)]
        columns: list[Sql] = [exp.column(name) for name in inner_names]
        if isinstance(dialect, SQLite):  # It could not index the columns if they were cast.
            query = select(zip(schema.names, columns, strict=True), aliased(values, "levels"))
            # Levels are distinct, so grouping merges nothing. Without it, SQLite's estimate of the
            # size overflows above 32,767 rows, and it scans them all for each row of the source.
            return query.group_by(*inner_names[: len(self.matches)], copy=False)
        exp.alias_(values, "levels", table=inner_names, copy=False)
        typed = map(dialect.cast, columns, schema.types)
        return select(zip(schema.names, typed, strict=True), values)

    def statements(self) -> Iterator[Sql]:
        """The statements that create the stored table and fill it."""
        dialect = self._dialect
        table = dialect.table(self.name)
        definitions: list[Sql] = [
            exp.ColumnDef(this=exp.to_identifier(field.name), kind=dialect.data_type(field.type))
            for field in self.rows.schema
        ]
        if isinstance(dialect, SQLite):  # It would otherwise build an index for every query.
            levels = exp.Schema(expressions=[exp.to_identifier(name) for name in self._level_names])
            definitions.append(exp.UniqueColumnConstraint(this=levels))
        yield exp.Create(this=exp.Schema(this=table.copy(), expressions=definitions), kind="TABLE")
        step = max(_CELLS_PER_INSERT // self.rows.num_columns, 1)
        for start in range(0, len(self.rows), step):
            values = self._values(self.rows.slice(start, step))
            yield exp.Insert(this=table.copy(), expression=values)
        if isinstance(dialect, Postgres):  # Its planner would guess the size until autovacuum runs.
            yield exp.Analyze(tables=[table.copy()])

    def _values(self, rows: pa.Table) -> exp.Values:
        dialect = self._dialect
        pieces: list[pa.Array | str] = []
        for column in rows.columns:
            literals = dialect.literals(column.combine_chunks())
            if isinstance(dialect, Spark) and pa.types.is_temporal(column.type):
                type_name = dialect.write(dialect.data_type(column.type))
                literals = pasted("CAST(", literals, f" AS {type_name})")
            pieces += [", ", literals]
        return exp.Values(expressions=[listed(pasted("(", *pieces[1:], ")"))])


def tables_of(served: Served, dialect: Dialect, prefix: str | None) -> dict[Path, LookupTable]:
    """The look-up table of each part of each key, numbered from 1."""
    tables: dict[Path, LookupTable] = {}
    for key in served.plan.keys:
        # Values that are summed or summarised later stay doubles, and only the result is rounded.
        is_rounded = served.plan.options.dtype == "float32" and key in key.partitions
        for part in key.parts:
            lookup = served.lookup(part)
            if is_rounded:
                lookup = _rounded_to_float32(lookup)
            tables[part.path] = LookupTable(len(tables) + 1, lookup, dialect, prefix)
    if prefix is not None:
        dialect.require_distinct(dialect.table_parts(table.name)[-1] for table in tables.values())
    if len(tables) > dialect.most_joins:
        raise DataError(
            "The encoder needs {count} look-up tables, but {title} joins at most {most}.",
            "Use fewer keys, or another dialect.",
            parameter="dialect",
            count=len(tables),
            title=dialect.title,
            most=dialect.most_joins,
        )
    return tables


def _rounded_to_float32(lookup: Lookup) -> Lookup:
    """The values stay doubles, so that they are right on SQLite too, which has no other float."""
    rounded = {
        slot: values.astype(np.float32).astype(float) for slot, values in lookup.values.items()
    }
    return replace(lookup, values=rounded)


def _checksum(columns: Sequence[pa.Array]) -> str:
    """A short hash of the values as text, since equal arrays can differ in their bytes."""
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, [""] * len(columns)), text)
    return hashlib.sha256(text.getvalue()).hexdigest()[:12]


def _without_nul(rows: pa.Table) -> pa.Table:
    """Drop the levels that hold NUL. PostgreSQL's text cannot, so no row there has such a level."""
    for name in rows.column_names:
        if rows[name].type == pa.large_string():
            holds_nul = pc.match_substring(rows[name], "\0").fill_null(False)
            rows = rows.filter(pc.invert(holds_nul))
    return rows
