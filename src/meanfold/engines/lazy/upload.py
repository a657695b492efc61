"""Fitted tables brought to the engine, and to the column types, of new rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats, Integers, Mask
from meanfold.data.values import (
    MIXED,
    Kind,
    conform,
    is_list,
    kind_of,
    refuse_type,
    spelled_as,
    spellings_in,
    to_mask,
)
from meanfold.engines.lazy.backends import SIZE, SizedFrame
from meanfold.engines.lazy.evidence_columns import TIME, WEIGHT, to_sums
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.stored import StoredKey, StoredTables, StoredTimeline
from meanfold.engines.lazy.table import plain_type
from meanfold.keys import Key
from meanfold.plan.outputs import Plan
from meanfold.schemes.history import History, unstamp
from meanfold.state.served import Served


class Uploads:
    """Tables that are already on the rows' connection, with the same types, are used in place."""

    def __init__(self, served: Served, members: Members) -> None:
        self.served, self.members, self.engine = served, members, members.engine

    def levels(self, key: Key) -> SizedFrame:
        """A row for each level. It has the sums too if it is `in_place`."""
        stored = self.in_place(key)
        return stored.totals if stored else self.by_level(key, {})

    def history(self, key: Key | None) -> SizedFrame:
        timeline = self.served.timeline
        assert timeline
        if key is None:
            if isinstance(timeline, StoredTimeline) and self.engine.holds(timeline.cells.frame):
                return timeline.cells
            return self._upload(_by_time(self.served.plan, timeline.history))
        if (stored := self.in_place(key)) and stored.history:
            return stored.history
        history = self.served.tables[key.path].history
        assert history
        return self.by_level(key, _by_time(self.served.plan, history), unstamp(history.stamps)[0])

    def by_level(
        self, key: Key, numbers: Mapping[str, Floats], codes: Integers | None = None
    ) -> SizedFrame:
        """A table of numbers and their weight, one row for each level or for each of ``codes``."""
        table = self.served.tables[key.path]
        levels, numbers = table.levels, {WEIGHT: table.evidence.weight, **numbers}
        spellings, owners = levels.spellings()
        members, possible = {}, np.ones(len(owners), bool)
        described = zip(self.members.on(key), key.columns, self.members.types(key), strict=True)
        for (name, column, kind), values in zip(described, spellings, strict=True):
            members[name], impossible = self._as_type(values, plain_type(kind), column)
            possible &= ~impossible
        codes = np.arange(len(levels)) if codes is None else codes
        kept, spelled = _matches(codes, owners, np.flatnonzero(possible))
        columns = {name: values.take(spelled) for name, values in members.items()}
        return self._upload(columns | {name: values[kept] for name, values in numbers.items()})

    def _upload(self, columns: Mapping[str, Floats]) -> SizedFrame:
        size = np.minimum(columns[WEIGHT], 2.0**40).astype(np.int64)
        return self.engine.upload(pa.table({**columns, SIZE: size}))

    def in_place(self, key: Key) -> StoredKey | None:
        tables = self.served.tables
        if not isinstance(tables, StoredTables):
            return None
        stored = tables.stored[key.path]
        usable = stored.types == self.members.types(key) and self.engine.holds(stored.totals.frame)
        return stored if usable else None

    def _as_type(self, values: pa.Array, kind: pa.DataType, column: str) -> tuple[pa.Array, Mask]:
        """Levels in the type of a column, and which of them no value of that type can equal."""
        present = to_mask(values.is_valid())
        if values.type == MIXED:
            if spelled_as(kind) not in spellings_in(values) and self._has_values(column):
                refuse_type(column, MIXED, kind)
            values = _unspelled(values, kind)
        elif kind_of(values.type) != kind_of(kind):
            if present.any() and self._has_values(column):  # or else it goes with any other
                refuse_type(column, values.type, kind)
            values = pa.nulls(len(values), kind)
        if pa.types.is_decimal(kind) and not pa.types.is_decimal(values.type):
            values = _whole_decimals(values, kind)
        values, inexact = conform(values, kind)
        lost = present & to_mask(values.is_null())
        return values, lost if inexact is None else lost | inexact

    def _has_values(self, column: str) -> bool:
        source = self.members.source
        if is_list(kind := source.type(column)) and pa.types.is_null(kind.value_type):
            return False
        return bool(len(source.example(column)))


def _matches(codes: Integers, owners: Integers, usable: Integers) -> tuple[Integers, Integers]:
    """Each position in ``codes``, paired with every usable spelling of its level."""
    usable = usable[np.argsort(owners[usable], kind="stable")]
    by_level = np.bincount(owners[usable], minlength=len(owners))
    counts, ends = by_level[codes], np.cumsum(by_level)[codes]
    kept = np.repeat(np.arange(len(codes)), counts)
    return kept, usable[np.arange(len(kept)) + (ends - np.cumsum(counts))[kept]]


def _by_time(plan: Plan, history: History) -> dict[str, Floats]:
    return {TIME: history.times[unstamp(history.stamps)[1]], **to_sums(plan, history.evidence)}


def _unspelled(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Those `MIXED` values that are of the kind's family, and null for the others."""
    text = values.cast(pa.large_string())
    if kind_of(kind) == Kind.TEXT:
        return pc.if_else(pc.starts_with(text, '"'), pc.utf8_slice_codeunits(text, 1, -1), None)
    if kind_of(kind) != Kind.NUMBER:
        return pa.nulls(len(values), kind)
    if kind == pa.float64():  # longer integers could merge
        pattern = r"^-?(\d{1,15}|inf|[\d.]*[.e][-+e\d]*)$"
        return pc.if_else(pc.match_substring_regex(text, pattern), text, None).cast(kind)
    whole = pc.if_else(pc.match_substring_regex(text, r"^-?\d{1,38}$"), text, None)
    if kind == pa.bool_():
        return pc.if_else(pc.is_in(whole, pa.array(["0", "1"], whole.type)), whole, None).cast(kind)
    return whole.cast(pa.decimal128(38))


def _whole_decimals(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_floating(values.type):
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.minus(pc.abs(values), 1e37))
        values = pc.if_else(whole, values, None)
    return values.cast(kind)
