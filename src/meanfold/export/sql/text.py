"""The `meanfold.data.spelled.expressions.TextOps` of SQL."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import exp

from meanfold.errors import DataError
from meanfold.export.sql.dialects import Dialect, Spark, SQLite
from meanfold.export.sql.syntax import Sql, call, case, integer, joined


@dataclass(frozen=True)
class SqlText:
    """Operations on the text of a column. Each copies its arguments, so that they can be reused."""

    column: str
    dialect: Dialect

    def __post_init__(self) -> None:
        if isinstance(self.dialect, SQLite):
            raise DataError(
                "SQLite has no regular expressions, so it cannot read the text in {column!r} as "
                "numbers, or as dates in a format.",
                "Convert the column and fit again, or use another dialect.",
                parameter="dialect",
                column=self.column,
            )

    def fits(self, text: Sql, pattern: str) -> Sql:
        return exp.Paren(this=exp.RegexpLike(this=text.copy(), expression=self._text(pattern)))

    def replaced(self, text: Sql, pattern: str, new: str) -> Sql:
        flags = [] if isinstance(self.dialect, Spark) else ["g"]
        return call("REGEXP_REPLACE", text.copy(), *map(self._text, [pattern, new, *flags]))

    def group(self, text: Sql, pattern: str) -> Sql:
        return self.replaced(text, pattern, "$1" if isinstance(self.dialect, Spark) else r"\1")

    def joined(self, *texts: Sql | str) -> Sql:
        return joined([self._text(text) for text in texts])

    def padded(self, digits: Sql) -> Sql:
        return call("LPAD", digits.copy(), integer(2), self._text("0"))

    def looked_up(self, text: Sql, table: Mapping[str, str]) -> Sql:
        entries = case([(self._text(key), self._text(entry)) for key, entry in table.items()])
        entries.set("this", call("LOWER", text.copy()))
        return entries

    def number(self, text: Sql) -> Sql:
        return self.dialect.cast(text.copy(), pa.float64())

    def where(self, condition: Sql, then: Sql, otherwise: Sql | None = None) -> Sql:
        return case([(condition.copy(), then.copy())], otherwise and otherwise.copy())

    def _text(self, text: Sql | str) -> Sql:
        return self.dialect.text(text) if isinstance(text, str) else text.copy()
