"""Making the encoder's keys of the options, and settling how each of their columns is read.

Options such as --cross and --bins name their keys. Plain keys are named by --keys, or else are
chosen from the kinds of the remaining columns.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanfold import Bins, Cross, Days, Hierarchy, Items, Joint, Number, OptimalBins
from meanfold.cli.files.input_file import FileColumn, InputFile, folded
from meanfold.cli.jobs.columns import (
    column_kind,
    count_levels,
    guessed_key,
    known_text,
    read_lists,
    read_moments,
    read_numbers,
    reads_back_as_numbers,
)
from meanfold.cli.jobs.levels import read_training_levels, without_na_words
from meanfold.cli.jobs.parameters import comma_separated
from meanfold.cli.messages import note
from meanfold.cli.options import FitOptions
from meanfold.cli.values.spelling import as_level_text
from meanfold.cli.workspace import in_threads
from meanfold.data.spelled.cells import misfits
from meanfold.data.spelled.dates import parse_dates
from meanfold.data.spelled.kinds import NUMERIC_KINDS, CellKind, declared_kind
from meanfold.data.spelled.numbers import NUMBER
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys import guess_key

_FEWEST_ROWS_FOR_ID = 20
"""In fewer rows, a column without a repeated value is not yet a sign of a row id."""

_DISTINCT_SHARE_OF_ID = 0.95
"""The distinct values of a row id, as a share of the rows. A few may be blank or repeated."""

_ROWS_OF_FIRST_LOOK = 10_000
"""Most columns repeat within so many rows, and then their levels need not be counted."""

_DEFAULT_BINS = 10

_TRENDS: dict[str, Any] = {
    "monotone": "monotone",
    "ascending": "ascending",
    "descending": "descending",
    "one-turn": "one turn",
    "none": None,
}
"""The ``trend`` of `OptimalBins` for each word of --optimal-bins."""

_ONLY_NUMBERS_HAVE_BINS = "Correct it. If the column holds dates, give --auto in place of its bins."


class ChosenKeys:
    """The keys of one training file. ``reserved`` are its columns that have a role, as the target.

    Attributes
    ----------
    specs : list
        The encoder's parameter ``keys``.
    columns : dict
        The columns that the keys or the search read, by name, each with its conversions.
    added : list of str
        The columns of --add-keys, which leave the choice of the other keys as it is.
    readers : list
        The `Days` and `Number` by which the search reads what the file or an option has settled.
    is_left_to_search : bool
        Whether --auto is to choose all keys but the added ones.
    """

    def __init__(
        self, file: InputFile, options: FitOptions, reserved: Sequence[FileColumn]
    ) -> None:
        self._file = file
        self._options = options
        self._special = _special_values(options)
        self.columns: dict[str, FileColumn] = {}
        self.readers: list[Days | Number] = []
        self._bins = self._all_bins()
        named, replaced = self._named_keys()
        added = self._columns_named(options.add_keys or [], "--add-keys")
        self.added = list(dict.fromkeys(column.name for column in added))
        self.is_left_to_search = options.auto and not options.keys and not named

        taken = {*replaced, *self._bins}
        free = [
            column for column in file.columns if column not in reserved and column.name not in taken
        ]
        if self.is_left_to_search:
            _require_no_dates(added)
            chosen = self._for_search([column for column in free if column not in added])
        elif options.keys:
            chosen = self._stated(options.keys, free)
        else:
            chosen = self._by_default(free, has_other_keys=bool(named))
        plain = [
            self._as_key(column) for column in (*chosen, *added) if column.name not in replaced
        ]
        self.specs: list[Any] = [*dict.fromkeys(plain), *named]
        if not self.specs and not self.is_left_to_search:
            raise ParameterError(
                "There is nothing to encode.",
                "Name columns with --keys or --bins.",
                parameter="keys",
            )

    # Keys that an option names

    def _all_bins(self) -> dict[str, Bins | OptimalBins]:
        """Return the keys of --bins and --optimal-bins, by the name of their column."""
        keys: list[Bins | OptimalBins] = []
        keys += [self._fixed_bins(text) for text in self._options.bins or []]
        keys += [self._optimal_bins(text) for text in self._options.optimal_bins or []]
        return {str(key.column): key for key in keys}

    def _named_keys(self) -> tuple[list[object], set[object]]:
        """Return all keys but the plain ones, and what they take the place of as a plain key."""
        options = self._options
        items = [self._items(text) for text in options.items or []]
        hierarchies = [
            Hierarchy(*self._members(text, "--hierarchy")) for text in options.hierarchy or []
        ]
        crosses = [Cross(*self._members(text, "--cross")) for text in options.cross or []]
        joints = [Joint(*self._members(text, "--joint")) for text in options.joint or []]
        replaced: set[object] = {key.column for key in items}
        for hierarchy in hierarchies:
            replaced.update(hierarchy.members)
        bins = [key for key in self._bins.values() if key not in replaced]
        return [*items, *hierarchies, *crosses, *joints, *bins], replaced

    def _members(self, text: str, option: str) -> list[Any]:
        """Return the members that ``A,B`` names. A column that has bins enters by its bins."""
        columns = self._columns_named([text], option)
        if len(columns) < 2 or len(set(columns)) < len(columns):
            raise ParameterError(
                "{option} takes two or more different columns, as A,B, not {value!r}.",
                "Correct it.",
                parameter="keys",
                option=option,
                value=text,
            )
        return [
            self._bins[column.name] if column.name in self._bins else self._as_key(column)
            for column in columns
        ]

    def _items(self, text: str) -> Items:
        column, separator = self._column_and_argument(text, "--items")
        if separator or declared_kind(column.type) == "list":
            return Items(self._as_key(column, is_split=True), sep=separator or None)
        self.columns[column.name] = read_lists(column)
        return Items(column.name)

    def _fixed_bins(self, text: str) -> Bins:
        column, cuts = self._column_to_bin(text, "--bins")
        self.columns[column.name] = read_numbers(column, _ONLY_NUMBERS_HAVE_BINS)
        try:
            if not cuts:
                return Bins(column.name, _DEFAULT_BINS, special=self._special)
            if cuts.isdecimal():
                return Bins(column.name, int(cuts), special=self._special)
            edges = [float(edge) for edge in cuts.rstrip(",").split(",")]
            return Bins(column.name, edges, special=self._special)
        except ValueError as error:  # Either float or Bins may refuse.
            raise ParameterError(
                "--bins {value}:",
                "give a number of bins from 2 up, as {column}:10, or edges that increase, as "
                "{column}:18,65.",
                parameter="bins",
                column=column.name,
                value=text,
            ) from error

    def _optimal_bins(self, text: str) -> OptimalBins:
        column, trend = self._column_to_bin(text, "--optimal-bins")
        if trend and trend not in _TRENDS:
            raise ParameterError(
                "--optimal-bins {value}:",
                "give one of the trends {trends}.",
                parameter="optimal_bins",
                column=column.name,
                value=text,
                trends=listed(_TRENDS),
            )
        is_text = column_kind(column) == "text"
        if is_text:
            self._as_key(column)
        else:
            self.columns[column.name] = read_numbers(column, _ONLY_NUMBERS_HAVE_BINS)
        min_share = self._options.min_share
        return OptimalBins(
            column.name,
            trend=_TRENDS[trend or "monotone"],
            min_share=OptimalBins.min_share if min_share is None else min_share,
            max_bins=self._options.max_bins,
            special=() if is_text else self._special,
        )

    def _column_to_bin(self, text: str, option: str) -> tuple[FileColumn, str]:
        column, argument = self._column_and_argument(text, option)
        if column.name in self.columns:  # Bins are read first, so only other bins can have it.
            raise ParameterError(
                "{option} names {column!r} twice.",
                "Give one set of bins for it.",
                parameter="bins",
                option=option,
                column=column.name,
            )
        return column, argument

    def _column_and_argument(self, text: str, option: str) -> tuple[FileColumn, str]:
        """Split ``COLUMN[:ARGUMENT]``, where either part may hold a colon."""
        colons = [at for at, character in enumerate(text) if character == ":"]
        for at in (len(text), *colons):
            if column := self._file.find(text[:at]):
                return column, text[at + 1 :]
        return self._file.column(text.partition(":")[0], f"named in {option}"), ""

    def _columns_named(self, texts: Sequence[str], option: str) -> list[FileColumn]:
        """Return the columns in texts such as ``A,B``. A column's own name may hold a comma."""
        columns = []
        for text in texts:
            names = [text] if self._file.find(text) else text.split(",")
            columns += [self._file.column(name, f"named in {option}") for name in names]
        return columns

    # Plain keys

    def _stated(self, texts: list[str], free: list[FileColumn]) -> list[FileColumn]:
        """Return the columns of --keys, where ``all`` and ``none`` may also be names of columns."""
        if texts == ["all"] and not self._file.find("all"):
            return free
        if texts == ["none"] and not self._file.find("none"):
            return []
        return self._columns_named(texts, "--keys")

    def _by_default(self, free: list[FileColumn], *, has_other_keys: bool) -> list[FileColumn]:
        """Choose the columns of text and lists. In a table of only whole numbers, choose those."""
        kinds = _kinds_of(free)
        for column in free:
            if kinds[column] == "amount" and column.name not in self.added:
                _note_amounts(column)
        textual = self._without_row_ids(_of_kind(kinds, "text", "list"))
        if textual or has_other_keys:
            return textual
        measurements = _of_kind(kinds, "number", "amount")
        if not measurements:
            return self._without_row_ids(_of_kind(kinds, "integer", "boolean"))
        if self.added:
            return []
        raise DataError(
            "{file} has no text column to encode, and there are measurements in {columns}.",
            "Name the columns to encode with --keys, or give --bins.",
            parameter="keys",
            file=str(self._file),
            columns=listed(column.name for column in measurements),
        )

    def _for_search(self, free: list[FileColumn]) -> list[FileColumn]:
        """Choose the columns that the search gets as levels.

        It gets dates and amounts as they are written, so that its keys learn to read them.
        """
        kinds = _kinds_of(free)
        for column, kind in kinds.items():
            if kind == "date":
                self._leave_dates_to_search(column)
            elif kind == "amount":
                self.columns[column.name] = known_text(column)
            elif kind in NUMERIC_KINDS and column.is_untyped and not reads_back_as_numbers(column):
                self._leave_numbers_to_search(column)
            elif kind == "empty" or pa.types.is_temporal(column.type):
                self.columns[column.name] = column
        chosen = set(_of_kind(kinds, "boolean"))
        for column in _of_kind(kinds, "text"):
            # Even if no cell repeats, the search can read a duration and score the words of a text.
            has_words = column.map(pc.match_substring, " ").first_hit()
            if has_words or (column.is_text and guessed_key(column)):
                chosen.add(column)
        others = [
            column for column in free if column not in chosen and column.name not in self.columns
        ]
        chosen.update(self._by_default(others, has_other_keys=True))
        return [column for column in free if column in chosen]

    def _leave_dates_to_search(self, column: FileColumn) -> None:
        if not column.is_text:
            self.columns[column.name] = column
            return
        text = self.columns[column.name] = known_text(column)
        refusal: DataError | None = None
        try:
            read_moments(column)  # Later files are then read as well, whatever their format.
        except DataError as error:
            # The search takes markers among dates, but no dates that read both ways.
            refusal = error
        date_format = self._file.reading.date_format
        if date_format and text.map(parse_dates, date_format).map(pc.is_valid).first_hit():
            first_year = self._file.settings.first_years.get(folded(column.name), Days.first_year)
            self.readers.append(
                Days(column.name, format=date_format, first_year=first_year, errors="coerce")
            )
        elif refusal and _reads_both_ways(text):
            raise refusal

    def _leave_numbers_to_search(self, column: FileColumn) -> None:
        read_numbers(column)  # This settles the decimal mark, by the whole file.
        mark = self._file.settings.marks.get(folded(column.name), "point")
        self.readers.append(Number(column.name, decimal=mark, unit=""))
        self.columns[column.name] = known_text(column)

    def _without_row_ids(self, columns: list[FileColumn]) -> list[FileColumn]:
        """Leave out row ids, whose encoding would be nearly constant and would replace the id."""
        keys = []
        for column in columns:
            n_levels = _levels_if_row_id(column)
            if n_levels is None:
                keys.append(column)
            elif column.name not in self.added:
                where = "every row" if n_levels == self._file.n_rows else "nearly every row"
                note(
                    f"{column.name!r} differs in {where}, so it passes through. --add-keys "
                    "encodes it."
                )
        return keys

    def _as_key(self, column: FileColumn, *, is_split: bool = False) -> str:
        """Settle how a key's column is read, and return its name.

        Keys are text unless their format has types, which the next file will share. A cell that
        ``is_split`` into items is not a level, so its spelling is left alone.
        """
        if column.name in self.columns:
            return column.name
        kind = declared_kind(column.type)
        if kind == "other" and column.type.num_fields:
            raise DataError(
                "{column!r} holds records or nested lists, which cannot be a key.",
                "Give each of their fields a column of its own, or leave it out.",
                parameter="keys",
                column=column.name,
            )
        keeps_type = kind == "list" or (self._file.format.is_typed and kind != "text")
        if keeps_type:
            self.columns[column.name] = column
        elif is_split:
            self.columns[column.name] = without_na_words(column.map(as_level_text))
        else:
            self.columns[column.name] = read_training_levels(column)
        return column.name


def _reads_both_ways(dates: FileColumn) -> bool:
    try:
        guess_key(dates.distinct()[0], dates.name)
    except DataError:
        return True
    return False


def _kinds_of(columns: list[FileColumn]) -> dict[FileColumn, CellKind]:
    return dict(zip(columns, in_threads(column_kind, columns), strict=True))


def _of_kind(kinds: dict[FileColumn, CellKind], *wanted: CellKind) -> list[FileColumn]:
    return [column for column, kind in kinds.items() if kind in wanted]


def _levels_if_row_id(column: FileColumn) -> int | None:
    """Return the number of levels of a column that differs in nearly every row, or else None."""
    n_rows = column.file.n_rows
    if column_kind(column) == "list" or n_rows < _FEWEST_ROWS_FOR_ID:
        return None
    first_cells = column.map(as_level_text).head(_ROWS_OF_FIRST_LOOK)
    if len(first_cells.unique()) < _DISTINCT_SHARE_OF_ID * len(first_cells):
        return None
    n_levels = count_levels(column)
    return n_levels if n_levels >= _DISTINCT_SHARE_OF_ID * n_rows else None


def _note_amounts(column: FileColumn) -> None:
    if hit := known_text(column).map(misfits, NUMBER).first_hit():
        note(
            f"{hit.description}. The column looks like amounts, so it passes through. If these "
            "are levels, name it in --add-keys."
        )


def _require_no_dates(added: list[FileColumn]) -> None:
    for column in added:
        if column_kind(column) == "date":
            raise ParameterError(
                "--auto reads {column!r} as dates and tries their parts, so --add-keys cannot make "
                "it a key.",
                "Leave it out there, or name all keys with --keys.",
                parameter="add_keys",
                column=column.name,
            )


def _special_values(options: FitOptions) -> Sequence[float]:
    """Return the numbers of --special, as `Bins` checks and orders them."""
    try:
        numbers = [float(text) for text in comma_separated(options.special)]
        return Bins("", special=numbers).special
    except ValueError as error:  # Either float or Bins may refuse.
        raise ParameterError(
            "--special takes numbers, as in --special=-9,-8.", "Correct it.", parameter="special"
        ) from error
