"""From the options to the encoder's keys, and to how each of their columns is read."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from meanfold import Bins, Cross, Hierarchy, Items, Joint, OptimalBins
from meanfold.cli.files.source import Column, Source
from meanfold.cli.jobs.parameters import listed_values
from meanfold.cli.options import Recipe
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.process.workspace import in_threads
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import count_levels, kind_of, kind_of_type
from meanfold.cli.values.na_words import training_text
from meanfold.cli.values.spaces import training_key
from meanfold.cli.values.spelling import NUMBER, as_level, misfits
from meanfold.errors import listed

_UNIQUE_ROWS = 20
"""In fewer rows, a column without a repeated value is not yet a sign of a row id."""

_UNIQUE_SHARE = 0.95
"""The distinct values of a row id, as a share of the rows. A few may be blank or repeated."""

_TRENDS: dict[str, Any] = {name: name for name in ("monotone", "ascending", "descending")}
_TRENDS |= {"one-turn": "one turn", "none": None}


class Keys:
    """The ``keys`` parameter in `specs`, and the columns that they read in `values`."""

    def __init__(self, source: Source, recipe: Recipe, reserved: Sequence[Column]) -> None:
        self._source, self._special = source, _special(recipe)
        self.values: dict[str, Column] = {}
        binned: list[Bins | OptimalBins] = [self._binned(text) for text in recipe.bins or []]
        binned += [self._optimal(text, recipe) for text in recipe.optimal_bins or []]
        self._bins = {bins.column: bins for bins in binned}
        items = [self._items(text) for text in recipe.items or []]
        hierarchies = [self._combined(Hierarchy, text) for text in recipe.hierarchy or []]
        appended: list[Any] = [self._combined(Cross, text) for text in recipe.cross or []]
        appended += [self._combined(Joint, text) for text in recipe.joint or []]
        nested = [member for hierarchy in hierarchies for member in hierarchy.members]
        appended += [bins for bins in self._bins.values() if bins not in nested]

        taken = {*nested, *(key.column for key in items)}
        others = [*items, *hierarchies, *appended]
        free = [c for c in self._source.columns if c not in reserved and c.name not in self._bins]
        added = [c for text in recipe.add_keys or [] for c in self._columns(text, "--add-keys")]
        self.added = list(dict.fromkeys(column.name for column in added))
        """The columns of --add-keys, which leave the choice of the other keys as it is."""
        self.is_raw = recipe.auto and not (recipe.keys or others)
        """Whether the search is to choose all keys but the `added` ones."""
        free = [column for column in free if column.name not in taken]
        if self.is_raw:
            if dates := [column.name for column in added if kind_of(column) == "date"]:
                raise Refusal(
                    f"--auto reads {dates[0]!r} as dates and tries their parts, so --add-keys "
                    "cannot make it a key. Leave it out there, or name all keys with --keys."
                )
            chosen = self._for_search([column for column in free if column not in added])
        else:
            chosen = self._plain(recipe.keys, free, others=bool(others))
        plain = [self._key(column) for column in (*chosen, *added) if column.name not in taken]
        self.specs: list[Any] = [*dict.fromkeys(plain), *others]
        if not self.specs and not self.is_raw:
            raise Refusal("There is nothing to encode. Name columns with --keys or --bins.")

    def _plain(self, given: list[str] | None, free: list[Column], others: bool) -> list[Column]:
        if given in (["all"], ["none"]) and not self._source.find(given[0]):
            return free if given == ["all"] else []
        if given:
            return [column for text in given for column in self._columns(text, "--keys")]
        kinds = dict(zip(free, in_threads(kind_of, free), strict=True))
        for column in (c for c in free if kinds[c] == "amount" and c.name not in self.added):
            if found := cells.known(column).map(misfits, NUMBER).first():
                note(
                    f"{found.text}. The column looks like amounts, so it passes through. If these "
                    "are levels, name it in --add-keys."
                )
        textual = [c for c in free if kinds[c] in ("text", "list") and not self._is_row_id(c)]
        if textual or others:
            return textual
        if fractional := [c.name for c in free if kinds[c] in ("number", "amount")]:
            if self.added:
                return []
            raise Refusal(
                f"{self._source} has no text column to encode, and there are measurements in "
                f"{listed(fractional)}. Name the columns to encode with --keys, or give --bins."
            )
        whole = (c for c in free if kinds[c] in ("integer", "boolean"))
        return [column for column in whole if not self._is_row_id(column)]

    def _for_search(self, free: list[Column]) -> list[Column]:
        """Dates are read as such, and text of several words is kept even if it never repeats."""
        kinds = dict(zip(free, in_threads(kind_of, free), strict=True))
        for column in (column for column in free if kinds[column] == "date"):
            try:
                self.values[column.name] = cells.moments(column)
            except Refusal as refusal:
                note(f"{refusal} The column passes through.")
        worded = (c for c in free if kinds[c] == "text" and c.map(pc.match_substring, " ").first())
        chosen = {*worded, *(column for column in free if kinds[column] == "boolean")}
        chosen.update(self._plain(None, [c for c in free if c not in chosen], others=True))
        return [column for column in free if column in chosen]

    def _is_row_id(self, column: Column) -> bool:
        """Its encoding would be nearly constant, and the user would lose the id."""
        rows = self._source.rows
        if kind_of(column) == "list" or rows < _UNIQUE_ROWS:
            return False
        first = column.map(as_level).head(10_000)
        if len(first.unique()) < _UNIQUE_SHARE * len(first):
            return False
        if (levels := count_levels(column)) < _UNIQUE_SHARE * rows:
            return False
        if (name := column.name) not in self.added:
            where = "every row" if levels == rows else "nearly every row"
            note(f"{name!r} differs in {where}, so it passes through. --add-keys encodes it.")
        return True

    def _key(self, column: Column, whole: bool = True) -> str:
        """Keys are text unless their format has types, which the next file will share."""
        kind, as_text = kind_of_type(column.type), not self._source.format.is_typed
        if column.name in self.values:
            return column.name
        if kind == "other" and column.type.num_fields:
            raise Refusal(f"{column.name!r} holds records or nested lists, which cannot be a key.")
        if kind != "list" and (as_text or kind == "text"):
            column = training_text(training_key(column) if whole else column.map(as_level))
        self.values[column.name] = column
        return column.name

    def _columns(self, text: str, option: str) -> Iterator[Column]:
        for name in [text] if self._source.find(text) else text.split(","):
            yield self._source.column(name, f"named in {option}")

    def _split(self, text: str, option: str) -> tuple[Column, str]:
        """``COLUMN[:ARGUMENT]``, where either part may hold a colon."""
        cuts = [at for at, character in enumerate(text) if character == ":"]
        for at in (len(text), *cuts):
            if column := self._source.find(text[:at]):
                return column, text[at + 1 :]
        return self._source.column(text.partition(":")[0], f"named in {option}"), ""

    def _combined(self, kind: type[Cross | Hierarchy | Joint], text: str) -> Any:
        """A column that has --bins enters by its bins."""
        option = f"--{kind.__name__.lower()}"
        columns = list(self._columns(text, option))
        if len(columns) < 2 or len(set(columns)) < len(columns):
            raise Refusal(f"{option} takes two or more different columns, as A,B, not {text!r}.")
        return kind(*(self._bins.get(column.name) or self._key(column) for column in columns))

    def _items(self, text: str) -> Items:
        column, separator = self._split(text, "--items")
        if separator or kind_of_type(column.type) == "list":
            return Items(self._key(column, whole=False), sep=separator or None)
        self.values[column.name] = cells.lists(column)
        return Items(column.name)

    def _to_bin(self, text: str, option: str) -> tuple[Column, str]:
        column, argument = self._split(text, option)
        if column.name in self.values:
            raise Refusal(f"{option} names {column.name!r} twice. Give one set of bins for it.")
        return column, argument

    def _optimal(self, text: str, recipe: Recipe) -> OptimalBins:
        column, trend = self._to_bin(text, "--optimal-bins")
        if trend and trend not in _TRENDS:
            raise Refusal(f"--optimal-bins {text}: give one of the trends {listed(_TRENDS)}.")
        if is_text := kind_of(column) == "text":
            self._key(column)
        else:
            self.values[column.name] = cells.number(column)
        return OptimalBins(
            column.name,
            trend=_TRENDS[trend or "monotone"],
            min_share=OptimalBins.min_share if recipe.min_share is None else recipe.min_share,
            max_bins=recipe.max_bins,
            special=() if is_text else self._special,
        )

    def _binned(self, text: str) -> Bins:
        column, cuts = self._to_bin(text, "--bins")
        self.values[column.name] = cells.number(column)
        try:
            if cuts.isdecimal() or not cuts:
                return Bins(column.name, int(cuts or 10), special=self._special)
            edges = [float(edge) for edge in cuts.rstrip(",").split(",")]
            return Bins(column.name, edges, special=self._special)
        except ValueError as error:
            raise Refusal(
                f"--bins {text}: give a number of bins from 2 up, as {column.name}:10, or edges "
                f"that increase, as {column.name}:18,65."
            ) from error


def _special(recipe: Recipe) -> Sequence[float]:
    try:
        return Bins("", special=[float(text) for text in listed_values(recipe.special)]).special
    except ValueError as error:
        raise Refusal("--special takes numbers, as in --special=-9,-8.") from error
