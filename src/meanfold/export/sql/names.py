"""Users' names of columns and tables as quoted identifiers."""

import csv
from collections.abc import Iterable

from sqlglot import exp

from meanfold.errors import MeanfoldError
from meanfold.export.sql.dialects import Dialect, Spark, Sql


def identifier(name: str, dialect: Dialect) -> exp.Identifier:
    if not name or "\0" in name or (isinstance(dialect, Spark) and "${" in name):
        raise MeanfoldError(
            f"The name {name!r} cannot be written in {dialect.title}: a name must not be empty or "
            "hold NUL or, in Spark, the '${' that starts a variable. Rename it."
        )
    return exp.Identifier(this=name, quoted=True)


def table_parts(name: str, dialect: Dialect) -> list[str]:
    """The parts of ``catalog.schema.table``. A part with a dot in it is quoted as in SQL."""
    try:
        parts = next(csv.reader([name], delimiter=".", quotechar=dialect.quote, strict=True))
    except csv.Error:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise MeanfoldError(
            f"{name!r} is not the name of a table or view, such as 'events' or 'sales.events'. "
            f"Put a part that holds a dot between {dialect.quote} marks."
        )
    return parts


def table(name: str, dialect: Dialect) -> exp.Table:
    parts = [identifier(part, dialect) for part in reversed(table_parts(name, dialect))]
    return exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))


def require_distinct(names: Iterable[str], dialect: Dialect) -> None:
    """Refuse names that the engine would take for one."""
    first: dict[bytes, str] = {}
    for name in names:
        if (other := first.setdefault(dialect.fold(name), name)) != name:
            cause = "ignores case" if other.lower() == name.lower() else "cuts names at 63 bytes"
            raise MeanfoldError(
                f"{other!r} and {name!r} are one name in {dialect.title}, which {cause}. Rename "
                "one of them, or the column or class that it is named after."
            )


def aliased(relation: Sql, alias: str) -> Sql:
    """A table or query under one of the export's own names."""
    if not isinstance(relation, exp.Table):
        relation = exp.Subquery(this=relation)
    relation.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
    return relation


def select(columns: Iterable[tuple[str, Sql]], relation: Sql) -> exp.Select:
    """A query whose columns have the export's own names."""
    named = [exp.Alias(this=value, alias=exp.to_identifier(name)) for name, value in columns]
    return exp.Select(expressions=named).from_(relation, copy=False)
