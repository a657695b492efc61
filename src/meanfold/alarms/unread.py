"""The alarm for text that is read as numbers or dates, of which far more fails than at fit.

What cannot be read becomes NaN. That is right for a few markers, but a batch in another format or
unit would lose the whole column.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from meanfold.alarms.unseen import is_far_above, share_at_most
from meanfold.data.frames import Frame
from meanfold.data.spelled.cells import TEXT, trimmed, without_missing
from meanfold.data.values import Kind, bare, decoded, kind_of
from meanfold.errors import UnseenWarning, advise, listed
from meanfold.keys import Member
from meanfold.keys.calendar import OfDate
from meanfold.plan.outputs import Plan

_LEAST_EXCESS = 0.05
"""The share of unread cells must be this far above that of the fit."""
_BY_CHANCE = 1e-3
"""This is not stricter, so that a batch of a few rows can set off the alarm."""
_LONGEST_SHOWN = 80


class Unread(NamedTuple):
    """The cells of a column that hold something. Blanks and words such as ``NA`` do not count."""

    n_unread: int
    n_filled: int


def count_unread(plan: Plan, frame: Frame) -> dict[str, Unread]:
    """Count the cells of each column whose text a key may fail to read."""
    counts = {}
    for name, reader in _readers(plan).items():
        values = reader.read(frame)
        n_unread = len(_unread_cells(frame.column(name), values))
        counts[name] = Unread(n_unread, n_unread + len(values) - values.null_count)
    return counts


def added(first: Mapping[str, Unread], second: Mapping[str, Unread]) -> dict[str, Unread]:
    """Return the counts for the rows of both."""
    counts = dict(first)
    for name, (n_unread, n_filled) in second.items():
        before = counts.get(name, Unread(0, 0))
        counts[name] = Unread(before.n_unread + n_unread, before.n_filled + n_filled)
    return counts


def warn_of_unread(plan: Plan, frame: Frame, at_fit: Mapping[str, Unread]) -> None:
    """Give one warning, which describes the first column that has lost far more than at fit."""
    findings = []
    for name, cells, values, how in _readings(plan, frame):
        unread = _unread_cells(cells, values)
        n_filled = len(unread) + len(values) - values.null_count
        if len(unread) and _is_far_more(Unread(len(unread), n_filled), at_fit.get(name)):
            findings.append((name, unread, n_filled, how))
    if not findings:
        return
    (name, unread, n_filled, how), *rest = findings
    advise(
        "Column {column!r} is read {how}, but {percent}% of its filled cells are not written that "
        "way, such as {example!r}. They become NaN.{others}",
        "Write them as at fit, convert the column to numbers or dates, or refit on such rows.",
        category=UnseenWarning,
        column=name,
        how=how,
        percent=math.floor(100 * len(unread) / n_filled),
        example=unread[0].as_py()[:_LONGEST_SHOWN],
        others=f" The same holds for {listed(other[0] for other in rest)}." if rest else "",
    )


def _is_far_more(now: Unread, at_fit: Unread | None) -> bool:
    """Without counts, the column was numbers at fit, or its rows were never in memory."""
    expected = share_at_most(*at_fit) if at_fit and at_fit.n_filled else _BY_CHANCE
    return is_far_above(*now, expected, least_excess=_LEAST_EXCESS, by_chance=_BY_CHANCE)


def _readers(plan: Plan) -> dict[str, Member]:
    """For each column, a member that makes NaN of the text that it cannot read."""
    readers: dict[str, Member] = {}
    for key in (*plan.number_keys, *plan.keys):
        for member in key.members:
            coerces = isinstance(member, OfDate) and member.errors == "coerce"
            if reader := member if coerces else member.reader_of_numbers:
                readers.setdefault(str(member.column), reader)
    return readers


def _readings(plan: Plan, frame: Frame) -> Iterator[tuple[str, pa.Array, pa.Array, str]]:
    """For each column that is read from text: its name, its cells, their values, and how."""
    for name, reader in _readers(plan).items():
        if kind_of(frame.column(name).type) in (Kind.TEXT, Kind.MIXED):
            yield name, frame.column(name), reader.read(frame), f"as in {reader.written()!r}"
    for name, cells in frame.as_written.items():
        yield name, cells, frame.column(name), "as plain numbers"


def _unread_cells(cells: pa.Array, values: pa.Array) -> pa.Array:
    kind = kind_of(cells.type)
    if values.null_count == cells.null_count or kind not in (Kind.TEXT, Kind.MIXED):
        return pa.nulls(0, TEXT)
    unread = decoded(cells.filter(values.is_null()))
    texts = bare(unread) if kind == Kind.MIXED else unread.cast(TEXT)
    return without_missing(trimmed(texts)).drop_null()
