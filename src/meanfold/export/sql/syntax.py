"""Shorthands for the sqlglot nodes that are the same in every dialect.

A node belongs to one tree. So the SQL export calls ``copy()`` wherever it uses a node a second
time, and passes ``copy=False`` to sqlglot's builders, which would otherwise copy large tables of
levels again and again.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

Sql = exp.Expr
"""Any piece of a statement."""


def call(name: str, *arguments: Sql) -> Sql:
    """A call of a function by its name in the engine, which sqlglot must not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    """A ``CASE`` with a condition and a result for each branch. Without a match it is null."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=otherwise)


def is_null(value: Sql) -> Sql:
    """``(value IS NULL)``, of a copy of the value."""
    return exp.Paren(this=exp.Is(this=value.copy(), expression=exp.Null()))


def integer(value: int) -> Sql:
    return exp.Literal(this=str(value), is_string=False)


def joined(texts: Sequence[Sql]) -> Sql:
    """Texts joined by ``||``. They are joined by halves, as engines limit an expression's depth."""
    if len(texts) == 1:
        return texts[0]
    half = len(texts) // 2
    return exp.Paren(this=exp.DPipe(this=joined(texts[:half]), expression=joined(texts[half:])))


def pasted(*pieces: pa.Array | str) -> pa.Array:
    """The pieces one after the other, for each entry of those that are arrays."""
    texts = [pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in pieces]
    return pc.binary_join_element_wise(*texts, pa.scalar("", pa.large_string()))


def listed(written: pa.Array) -> Sql:
    """One node for a long list, whose entries are SQL already, as `Dialect.literals` gives them."""
    return exp.Var(this=", ".join(written.to_numpy(zero_copy_only=False)))


def collated(text: Sql, collation: str) -> Sql:
    """``(text COLLATE "collation")``."""
    name = exp.to_identifier(collation, quoted=True)
    return exp.Paren(this=exp.Collate(this=text, expression=name))


def aliased(rows: Sql, alias: str) -> Sql:
    """A table or a query under an alias of the export's own, which needs no quotes."""
    if not isinstance(rows, exp.Table):
        rows = exp.Subquery(this=rows)
    rows.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
    return rows


def select(columns: Iterable[tuple[str, Sql]], rows: Sql) -> exp.Select:
    """A query of some ``rows``, with a name of the export's own and a value for each column."""
    named = [exp.Alias(this=value, alias=exp.to_identifier(name)) for name, value in columns]
    return exp.Select(expressions=named).from_(rows, copy=False)
