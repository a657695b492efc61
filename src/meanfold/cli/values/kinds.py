"""What kind of column a text spells: numbers, dates, booleans or just text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from meanfold.cli.files.source import Column, Source
from meanfold.cli.values.dates import DATE_SHAPE
from meanfold.cli.values.spelling import fits, is_missing_word, is_number, number_pattern, tidy

Kind = Literal["text", "list", "integer", "number", "amount", "date", "boolean", "empty", "other"]
"""An ``amount`` is nearly a number: it has units, or a few stray words."""

_NEARLY_ALL = 0.95
_STAND_INS = ((r"-?[1-9]\d{0,17}", "1"), (r"-?(0|[1-9]\d*)\.(\d\d?|\d{4,})", "1.5"))
_WITH_UNIT = r"[+-]?[$€£¥] ?-?\d[\d., ]*|[+-]?\d[\d., ]*([%$€£¥]| \pL{1,4})|\(\d[\d., ]*\)"


@dataclass(frozen=True)
class Profile:
    """How many cells of a text column are spelled in each way."""

    filled: int
    untidy: int
    known: int
    """Neither empty nor a word such as ``NA``."""
    integers: int
    points: int
    """Numbers if the decimal mark is a point; integers included."""
    commas: int
    numbers: int
    bare: int
    """Nothing but a sign, digits and a point."""
    marked: int
    """Numbers with a point or a comma in them."""
    codes: int
    """Digits that a number would not keep: leading zeros, too many, or a phone number's plus."""
    units: int
    dates: int
    booleans: int

    @property
    def kind(self) -> Kind:
        if not self.known:
            return "text" if self.filled else "empty"
        if self.booleans == self.known:
            return "boolean"
        if not self.codes and self.known in (self.points, self.commas):
            return "integer" if self.integers == self.known else "number"
        if self.dates >= _NEARLY_ALL * self.known:
            return "date"
        amounts = self.numbers + self.units
        return "amount" if not self.codes and amounts >= _NEARLY_ALL * self.known else "text"

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the column shows which it is."""
        if self.points == self.commas:
            return None
        return "point" if self.points > self.commas else "comma"


def profiles_of(source: Source, columns: Sequence[Column]) -> dict[str, Profile]:
    """The profiles of text columns by name, from one pass over the rows."""
    tests = [
        "cell IS NOT NULL",
        "cell IS DISTINCT FROM written AND written IS NOT NULL",
        f"NOT {is_missing_word('cell')}",
        fits("cell", r"[+-]?\d{1,18}"),
        fits("cell", number_pattern("point")),
        fits("cell", number_pattern("comma")),
        is_number("cell"),
        fits("cell", r"[+-]?\d*\.?\d*"),
        f"{is_number('cell')} AND regexp_matches(cell, '[.,]')",
        fits("cell", r"[+-]?(0\d+([.,]\d+)?|\d{19,})|\+\d{7,}"),
        fits("cell", _WITH_UNIT),
        fits("cell", DATE_SHAPE),
        fits("cell", "(?i)true|false"),
    ]
    counts = ", ".join(f"coalesce(sum(n) FILTER ({test}), 0)" for test in tests)
    # Each distinct cell is tested once, and one number stands in for all that are spelled like it.
    stand_ins = " ".join(f"WHEN {fits('text', like)} THEN '{one}'" for like, one in _STAND_INS)
    values = ", ".join(f"{column.value} AS {column.stored}" for column in columns)
    found = source.work.db.execute(
        f"SELECT stored, {counts} FROM (SELECT *, {tidy('written')} AS cell FROM ("
        f"SELECT stored, CASE {stand_ins} ELSE text END AS written, count(*) AS n "
        f"FROM (SELECT {values} FROM {source.table}) UNPIVOT (text FOR stored IN (COLUMNS(*))) "
        "GROUP BY ALL)) GROUP BY stored"
    ).fetchall()
    by_stored = {stored: own for stored, *own in found}
    return {c.name: Profile(*by_stored.get(c.stored, [0] * len(tests))) for c in columns}


def kind_of_type(column: Column) -> Kind:
    """The kind that the file itself states."""
    if column.is_list:
        return "other" if column.is_nested else "list"
    if column.is_text or column.type == "UUID" or column.type.startswith("ENUM"):
        return "text"
    if column.type.endswith(("INT", "INTEGER")):
        return "integer"
    if column.type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return "number"
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return "date"
    return "boolean" if column.type == "BOOLEAN" else "other"
