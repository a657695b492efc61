"""`Items` keys. Rows have no id, so each distinct cell is summarised and then joined back."""

import math
from collections.abc import Callable, Sequence

import pyarrow as pa
from sqlglot import exp

from meanfold.data.values import MIXED, is_text
from meanfold.engines.lazy.backends.engine import WHITESPACE
from meanfold.errors import MeanfoldError
from meanfold.export.sql import names
from meanfold.export.sql.dialects import Dialect, Sql, call, case, is_null
from meanfold.export.sql.tables import LookupTable
from meanfold.keys import Items
from meanfold.plan.outputs import Measure, Output

_AGGREGATES = {"mean": "AVG", "min": "MIN", "max": "MAX", "std": "STDDEV_POP", "sum": "SUM"}


def cell(items: Items, column: Sql, dialect: Dialect) -> Sql:
    """What a row is joined on."""
    if items.sep is None:
        return column
    # Appending nothing makes a list column an error, where a bare cast would spell it out.
    return dialect.as_text(exp.DPipe(this=column, expression=dialect.text("")))


def summaries(
    items: Items,
    outputs: Sequence[Output],
    cells: Sql,
    table: LookupTable,
    value: Callable[[Measure], Sql],
) -> exp.Select:
    """A query of ``cell`` and ``summary_1``, ..., for each cell that has an item.

    ``cells`` is a query of ``cell``, and ``value`` gives an item's.
    """
    dialect, own = table.dialect, exp.column("cell")
    lists = own.copy() if items.sep is None else dialect.split(own.copy(), items.sep)
    exploded = names.select(
        [("cell", own.copy()), ("item", dialect.explode(lists))], names.aliased(cells, "cells")
    )
    item = _item(table, exp.column("item"), is_split=items.sep is not None)
    entries = names.select(
        [("cell", own.copy()), ("item", item)], names.aliased(exploded, "exploded")
    ).distinct(copy=False)
    item = exp.column("item", "entries")
    columns: list[tuple[str, Sql]] = [("cell", own.copy())]
    for number, output in enumerate(outputs, 1):
        has_nan = math.isnan(table.lookup.values[output.measure][-1])
        summary = _summary(value(output.measure), str(output.reduce), dialect, has_nan=has_nan)
        columns.append((f"summary_{number}", summary))
    on = table.condition([match.read(item.copy()) for match in table.matches.values()])
    return (
        names.select(columns, names.aliased(entries, "entries"))
        .join(table.relation(), on=on, join_type="left", copy=False)
        .where(is_null(item).not_(), copy=False)
        .group_by(own, copy=False)
    )


def of_empty_cell(table: LookupTable, output: Output) -> Sql:
    """The summary of one item with no evidence."""
    value = table.lookup.values[output.measure][-1]
    return table.dialect.number(value - value if output.reduce == "std" else value)


def _item(table: LookupTable, item: Sql, *, is_split: bool) -> Sql:
    """An item as it is compared: stripped if it is text, and null if it is none."""
    dialect, kind = table.dialect, table.lookup.levels.members[0].values.type
    if is_split or is_text(kind) or pa.types.is_null(kind):
        stripped = dialect.strip(dialect.as_text(item), WHITESPACE)
        return call("NULLIF", stripped, dialect.text(""))
    if kind == MIXED:
        raise MeanfoldError(
            f"The Items key {table.lookup.key.name!r} cannot be exported to SQL: its items are "
            "not text, numbers or times. Convert them to text, and fit again."
        )
    return next(iter(table.matches.values())).read(item)


def _summary(value: Sql, reduce: str, dialect: Dialect, *, has_nan: bool) -> Sql:
    if not has_nan:
        return _aggregate(value, reduce, dialect)
    # NaN must spread to every summary, but MIN would skip it and STDDEV_POP may fail on it.
    value = dialect.as_double(value)
    is_whole = call("COUNT", value.copy()).eq(call("COUNT", exp.Star()))
    return case([(is_whole, _aggregate(value, reduce, dialect))], dialect.number(math.nan))


def _aggregate(value: Sql, reduce: str, dialect: Dialect) -> Sql:
    """Equal items give their value and no spread, without rounding that a scaler would blow up."""
    summary = call(_AGGREGATES[reduce], value)
    if reduce not in ("mean", "std"):
        return summary
    least, most = call("MIN", value.copy()), call("MAX", value.copy())
    exact = least.copy() if reduce == "mean" else dialect.number(0.0)
    return case([(least.eq(most), exact)], summary)
