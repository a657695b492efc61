"""Reading the columns of one file as keys, numbers or times."""

from dataclasses import dataclass, field
from functools import cached_property

from meanfold.cli.files.header import folded
from meanfold.cli.files.source import Column, Source
from meanfold.cli.values import spelling
from meanfold.cli.values.dates import ISO, find_format, read_dates
from meanfold.cli.values.kinds import Kind, Profile, kind_of_type, profiles_of
from meanfold.cli.values.spelling import fits, is_number, number_pattern, to_number

FEW_LEVELS = 20
"""Up to this many values such as ``16 GB`` are levels rather than amounts."""

_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"


@dataclass
class ReadSettings:
    """How the training file was read. They settle a later file that fits several readings.

    They are saved with the encoder. The dicts go by the `folded` name of a column.
    """

    columns: list[str] = field(default_factory=list)
    digest: int | None = None
    spaces: str | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)


class Cells:
    """SQL for the columns of a source. A cell that does not fit its reading is refused.

    Where a column's profile shows that it needs no mending, the SQL does none.
    """

    def __init__(self, source: Source, settings: ReadSettings) -> None:
        self.source = source
        self.settings = settings
        self.spaces = source.reading.spaces or settings.spaces
        self._profiles: dict[str, Profile] = {}
        self._levels: dict[str, int] = {}

    def profile(self, column: Column) -> Profile:
        if column.name not in self._profiles:
            together = filter(self.is_guessed, self.source.columns)
            columns = list(together) if self.is_guessed(column) else [column]
            self._profiles |= profiles_of(self.source, columns)
        return self._profiles[column.name]

    def kind(self, column: Column) -> Kind:
        if not self.is_guessed(column):
            return kind_of_type(column)
        profile = self.profile(column)
        has_units = profile.kind == "amount" and profile.units > profile.numbers
        return "text" if has_units and self.levels(column) <= FEW_LEVELS else profile.kind

    def levels(self, column: Column) -> int:
        """The number of distinct values, missing aside."""
        if column.name not in self._levels:
            count = f"SELECT count(DISTINCT {column.value}) FROM {self.source.table}"
            (self._levels[column.name],) = self.source.work.first(count)
        return self._levels[column.name]

    def text(self, column: Column, tidied: bool) -> str:
        """Any column as text. Whole numbers have no fraction, as a person types them."""
        if column.is_text:
            if tidied and self.profile(column).untidy:
                return spelling.tidy(column.value)
            in_sheet = self.source.format.family == "workbook"  # a formula's "" shows as empty
            return f"nullif({column.value}, '')" if in_sheet else column.value
        text = f"CAST({column.value} AS VARCHAR)"
        if kind_of_type(column) == "number":
            return f"nullif(regexp_replace({text}, '\\.0*$', ''), 'nan')"
        return text

    def known(self, column: Column) -> str:
        """Tidy text, or null where it spells a missing value."""
        text = self.text(column, tidied=True)
        if not column.is_text or self.profile(column).known == self.profile(column).filled:
            return text
        return f"CASE WHEN NOT {spelling.is_missing_word(text)} THEN {text} END"

    def lists(self, column: Column, item: str = "VARCHAR") -> str:
        """Lists, which text may spell as ``["a", "b"]``."""
        value = column.value
        if column.is_text:
            value = f"CASE WHEN {self.known(column)} IS NOT NULL THEN {value} END"
        lists = f"TRY_CAST({value} AS {item}[])"
        self.source.forbid(
            column,
            f"{value} IS NOT NULL AND {lists} IS NULL",
            'which is not a list such as ["a", "b"]. For items with a separator between them, '
            f"encode with --items '{column.name}:;' or the like.",
        )
        return lists

    def number(self, column: Column, remedy: str = "Correct it.") -> str:
        """Integers if all cells are, else floats. Words such as ``NA`` are missing."""
        forbid = self.source.forbid
        if not column.is_text:
            if kind_of_type(column) not in ("integer", "number", "boolean"):
                forbid(column, f"{column.value} IS NOT NULL", f"which is not a number. {remedy}")
            return column.value
        profile, text = self.profile(column), self.known(column)
        if profile.integers == profile.known:
            return f"CAST({text} AS BIGINT)"
        if profile.numbers < profile.known:
            forbid(column, f"NOT {is_number(text)}", f"which is not a number. {remedy}")
        if (mark := self._mark(column)) is None:
            forbid(
                column,
                f"{to_number(text, 'point')} <> {to_number(text, 'comma')}",
                "whose mark may set apart decimals or thousands. "
                "Give --decimal point or --decimal comma.",
            )
            mark = "point"
        if (profile.points if mark == "point" else profile.commas) < profile.known:
            forbid(
                column,
                f"NOT {fits(text, number_pattern(mark))}",
                f"which is no number with a decimal {mark}. Correct it, or check --decimal.",
            )
        if profile.marked:
            self.settings.marks.setdefault(folded(column.name), mark)
        bare = mark == "point" and profile.bare >= profile.filled
        return f"CAST({text} AS DOUBLE)" if bare else to_number(text, mark)

    @cached_property
    def file_mark(self) -> str | None:
        """The decimal mark on which all columns of numbers agree."""
        numbers = (c for c in self.source.columns if c.is_text and self.kind(c) == "number")
        marks = {self.profile(column).mark for column in numbers} - {None}
        return marks.pop() if len(marks) == 1 else None

    def time(self, column: Column, dates: bool | None = None) -> str:
        """Moments, or plain numbers. ``dates`` says which, where that is already settled."""
        if dates is None:
            stated = self.source.reading.date_format or self._is_compact(column)
            dates = bool(stated) or not self._is_numeric(column)
        times = self.moments(column) if dates else self.number(column)
        self.source.forbid(column, f"{times} IS NULL", "but each row needs its time. Fill it in.")
        return times

    def moments(self, column: Column) -> str:
        """Dates or datetimes, of which some may be missing."""
        if kind_of_type(column) == "date":
            return column.value
        text, format_ = self.known(column), self.source.reading.date_format
        if not format_:
            usual = self.settings.date_formats.get(folded(column.name), ISO)
            compact = self._is_compact(column)
            format_ = "%Y%m%d" if compact else find_format(self.source, column, text, usual)
        self.settings.date_formats.setdefault(folded(column.name), format_)
        return read_dates(self.source, column, text, format_)

    def is_guessed(self, column: Column) -> bool:
        """Only in Parquet does text say for certain that it is neither numbers nor dates."""
        return column.is_text and (column.untyped or self.source.format.family != "parquet")

    def _is_numeric(self, column: Column) -> bool:
        if column.is_text:
            return self.profile(column).numbers > self.profile(column).known / 2
        return kind_of_type(column) in ("integer", "number")

    def _is_compact(self, column: Column) -> bool:
        """Whether all are dates like 20240131, on which a window of numbers would be wrong."""
        others = f"NOT {fits(self.known(column), _COMPACT_DATE)}"
        return self._is_numeric(column) and not self.source.has(others)

    def _mark(self, column: Column) -> str | None:
        """The decimal mark of a text column, or None if nothing tells."""
        source = self.source
        mark = source.reading.decimal or self.profile(column).mark or self.file_mark
        mark = mark or self.settings.marks.get(folded(column.name))
        if mark or source.separator == ";":  # semicolons are the custom where commas are decimal
            return mark
        return None if source.has(f"contains({column.value}, ',')") else "point"
