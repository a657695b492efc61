"""Moving fitted tables between an engine and memory.

After a lazy fit, `StoredTables` leaves the tables in the engine until something in memory asks for
one. For a lazy transform, `Uploads` uses them in place where it can, and otherwise sends them to
the engine of the new rows, converted to the types of their columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.values import (
    MIXED,
    Kind,
    canonical,
    conform,
    is_list,
    kind_of,
    refuse_type,
    spelled_as,
    spellings_in,
    to_mask,
)
from meanfold.engines.lazy.backends import SIZE, Engine, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROWS,
    TIME,
    WEIGHT,
    is_anchored,
    sum_names,
    to_evidence,
)
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.table import LONG_INTEGER, plain_type
from meanfold.evidence.sums import Evidence
from meanfold.keys import Key, Path
from meanfold.levels import Levels
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, stamp
from meanfold.schemes.timeline import Timeline
from meanfold.state.base import Table
from meanfold.state.served import Served

_LARGEST_SIZE = 2.0**40
"""A weight stands in for a number of rows, and is cut off here so that sums fit in 64 bits."""

_FLOAT_TEXT = r"^-?(\d{1,15}|inf|[\d.]*[.e][-+e\d]*)$"
"""A number that a float can stand for. Integers of more than 15 digits could merge."""

_INTEGER_TEXT = r"^-?\d{1,38}$"


@dataclass(frozen=True)
class StoredKey:
    """The tables of one key in an engine."""

    on: Sequence[str]
    """The columns that hold the level."""
    types: Sequence[pa.DataType]
    """The type of each of those columns."""
    levels: SizedFrame
    """The evidence of each level."""
    history: SizedFrame | None = None
    """The evidence of each level at each time, if the fit has a timeline."""


class StoredTables(Mapping[Path, Table]):
    """The tables of a state after a lazy fit. Each is fetched when it is first asked for."""

    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        stored: Mapping[Path, StoredKey],
        timeline: Timeline | None,
        *,
        is_weighted: bool,
    ) -> None:
        self.stored = stored
        self._plan = plan
        self._timeline = timeline
        self._is_weighted = is_weighted
        self._read_levels = {path: engine.reader(tables.levels) for path, tables in stored.items()}
        self._read_history = {
            path: engine.reader(tables.history) for path, tables in stored.items() if tables.history
        }
        self._fetched: dict[Path, Table] = {}

    def __getitem__(self, path: Path) -> Table:
        if path not in self._fetched:
            self._fetched[path] = self._fetch(self.stored[path].on, self._plan.key[path[0]])
        return self._fetched[path]

    def __iter__(self) -> Iterator[Path]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def _fetch(self, on: Sequence[str], key: Key) -> Table:
        columns = [*on, *sum_names(self._plan)]
        if self._is_weighted:
            columns.append(ROWS)
        fetched = self._read_levels[key.path](columns)
        levels, codes = key.levels_of([canonical(fetched[name]) for name in on])
        evidence = self._evidence(fetched, key).added_up(codes, len(levels))
        if self._timeline is None:
            return Table(levels, evidence)
        return Table(levels, evidence, self._fetch_history(on, key, levels, self._timeline))

    def _fetch_history(
        self, on: Sequence[str], key: Key, levels: Levels, timeline: Timeline
    ) -> History:
        cells = self._read_history[key.path]([*on, *sum_names(self._plan), TIME])
        member_codes = [
            dictionary.find(canonical(cells[name]), "")
            for dictionary, name in zip(levels.members, on, strict=True)
        ]
        times = timeline.history.times
        stamps = stamp(levels.find(member_codes), np.searchsorted(times, cells[TIME].to_numpy()))
        order = np.argsort(stamps)
        return History(stamps[order], self._evidence(cells, key).take(order), times)

    def _evidence(self, fetched: pa.Table, key: Key) -> Evidence:
        anchored = is_anchored(self._plan) and self._plan.has_spread(key)
        return to_evidence(fetched, self._plan, anchored=anchored)


class Uploads:
    """The tables of a state, as the engine of some new rows can join them."""

    def __init__(self, served: Served, members: Members) -> None:
        self.served = served
        self.members = members
        self.engine = members.engine

    def in_place(self, key: Key) -> StoredKey | None:
        """Return a key's tables if they are on the new rows' connection, with the same types."""
        tables = self.served.tables
        if not isinstance(tables, StoredTables):
            return None
        stored = tables.stored[key.path]
        if stored.types == self.members.types(key) and self.engine.holds(stored.levels.frame):
            return stored
        return None

    def levels(self, key: Key) -> SizedFrame:
        """Return a table of a key's levels. It has their sums only if it is `in_place`."""
        stored = self.in_place(key)
        return stored.levels if stored else self.by_level(key, {})

    def by_level(
        self, key: Key, numbers: Mapping[str, Floats], codes: Integers | None = None
    ) -> SizedFrame:
        """Upload columns of numbers, beside the values of the levels that they belong to.

        The numbers are for each level in turn or, given ``codes``, for the levels of those codes.
        A level gets a row for each of its spellings that the new rows' types can hold.
        """
        table = self.served.tables[key.path]
        if codes is None:
            codes = np.arange(len(table.levels))
        spellings, level_of_spelling = table.levels.spellings()
        values = {}
        is_possible = np.ones(len(level_of_spelling), bool)
        for name, column, value_type, spelled in zip(
            self.members.on(key), key.columns, self.members.types(key), spellings, strict=True
        ):
            values[name], is_impossible = self._as_type(spelled, plain_type(value_type), column)
            is_possible &= ~is_impossible
        positions, chosen = _pair_up(codes, level_of_spelling, np.flatnonzero(is_possible))
        columns = {name: spelled.take(chosen) for name, spelled in values.items()}
        for name, column_numbers in {WEIGHT: table.evidence.weight, **numbers}.items():
            columns[name] = column_numbers[positions]
        return upload_sums(self.engine, columns)

    def _as_type(
        self, values: pa.Array, value_type: pa.DataType, column: str
    ) -> tuple[pa.Array, Mask]:
        """Convert levels to the type of a column, and mark those that no such value can equal.

        A column of the wrong kind is refused, unless it or the levels are all missing.
        """
        is_present = to_mask(values.is_valid())
        if values.type == MIXED:
            if spelled_as(value_type) not in spellings_in(values) and self._has_values(column):
                refuse_type(column, MIXED, value_type)
            values = _from_mixed(values, value_type)
        elif kind_of(values.type) != kind_of(value_type):
            if is_present.any() and self._has_values(column):
                refuse_type(column, values.type, value_type)
            values = pa.nulls(len(values), value_type)
        if pa.types.is_decimal(value_type) and not pa.types.is_decimal(values.type):
            values = _whole_decimals(values, value_type)
        values, is_inexact = conform(values, value_type)
        is_impossible = is_present & to_mask(values.is_null())
        if is_inexact is not None:
            is_impossible |= is_inexact
        return values, is_impossible

    def _has_values(self, column: str) -> bool:
        source = self.members.source
        arrow_type = source.type(column)
        if is_list(arrow_type) and pa.types.is_null(arrow_type.value_type):
            return False
        return source.has_values(column)


def upload_sums(engine: Engine, columns: Mapping[str, Floats | pa.Array]) -> SizedFrame:
    """Upload a table that has a weight, which also tells about how many rows match each entry."""
    size = np.minimum(columns[WEIGHT], _LARGEST_SIZE).astype(np.int64)
    return engine.upload(pa.table({**columns, SIZE: size}))


def _pair_up(
    codes: Integers, level_of_spelling: Integers, usable: Integers
) -> tuple[Integers, Integers]:
    """Pair each position in ``codes`` with every one of its level's ``usable`` spellings.

    Return the position and the spelling of each pair.
    """
    by_level = usable[np.argsort(level_of_spelling[usable], kind="stable")]
    n_spellings = np.bincount(level_of_spelling[usable], minlength=len(level_of_spelling))
    n_pairs = n_spellings[codes]
    positions = np.repeat(np.arange(len(codes)), n_pairs)
    # A position's pairs and its level's spellings are runs of one length, so one shift aligns them.
    shift = np.cumsum(n_spellings)[codes] - np.cumsum(n_pairs)
    return positions, by_level[np.arange(len(positions)) + shift[positions]]


def _from_mixed(values: pa.Array, value_type: pa.DataType) -> pa.Array:
    """Read those `MIXED` values that are of the kind of a type. The others become null."""
    text = values.cast(pa.large_string())
    if kind_of(value_type) == Kind.TEXT:
        return pc.if_else(pc.starts_with(text, '"'), pc.utf8_slice_codeunits(text, 1, -1), None)
    if kind_of(value_type) != Kind.NUMBER:
        return pa.nulls(len(values), value_type)
    if value_type == pa.float64():
        return _matching(text, _FLOAT_TEXT).cast(value_type)
    if value_type == pa.bool_():
        return _matching(text, "^[01]$").cast(value_type)
    return _matching(text, _INTEGER_TEXT).cast(LONG_INTEGER)


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def _whole_decimals(values: pa.Array, value_type: pa.DataType) -> pa.Array:
    """Cast numbers to whole decimals. A float with a fraction or too many digits becomes null."""
    if pa.types.is_floating(values.type):
        fits = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 1e37))
        values = pc.if_else(fits, values, None)
    return values.cast(value_type)
