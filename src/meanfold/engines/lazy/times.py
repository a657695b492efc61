"""The time columns of `Past` on an engine, checked and read as they are in memory."""

from dataclasses import dataclass

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.data.dates import ISO, ZONED
from meanfold.data.values import Kind, canonical, kind_of
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.dates import with_seconds
from meanfold.engines.lazy.table import LazyTable, count_of
from meanfold.schemes.times import parsed_times, read_times


@dataclass(frozen=True)
class Clock:
    """What one pass over a time column tells."""

    kind: Kind
    is_float: bool
    n_rows: int
    n_missing: int


def read_clock(source: LazyTable, rows: Lazy, name: str) -> Clock:
    """Refuse times that cannot be read, and count the missing ones."""
    time, kind = source.value(name), source.value_type(name)
    if kind == pa.string():
        return _clock_of_text(source, rows, name)
    valid = time.is_finite().fill_null(False) if kind == pa.float64() else ~time.is_null()
    asked = {"rows": nw.len(), "missing": count_of(~valid)}
    if kind_of(kind) in (Kind.NUMBER, Kind.DATETIME, Kind.ZONED_DATETIME):
        asked |= {"first": time.min(), "last": time.max()}
    found = source.engine.fetch(rows.select(**asked))
    n_rows, n_missing = found["rows"][0].as_py(), found["missing"][0].as_py()
    for extreme in () if n_missing else found.columns[2:]:
        read_times(canonical(extreme.drop_null()), name)  # refuses what would overflow
    return Clock(kind_of(kind), kind == pa.float64(), n_rows, n_missing or 0)


def _clock_of_text(source: LazyTable, rows: Lazy, name: str) -> Clock:
    """One text for each day, with a zone and without, shows every fault that the column has."""
    value = source.value(name)
    text = nw.when(value != "").then(value)
    iso = nw.when(text.str.contains(ISO.pattern)).then(text)
    kinds = rows.select(
        text=text, day=iso.str.slice(0, 10), zoned=iso.str.contains(ZONED.pattern)
    ).group_by("day", "zoned")
    found = source.engine.fetch(
        kinds.agg(example=nw.col("text").min(), n_rows=nw.len(), n_texts=nw.col("text").count())
    )
    examples = parsed_times(canonical(found["example"].cast(pa.large_string())), name)
    n_rows, n_texts = (int(found[count].to_numpy().sum()) for count in ("n_rows", "n_texts"))
    return Clock(kind_of(examples.type), is_float=False, n_rows=n_rows, n_missing=n_rows - n_texts)


def with_numbers(source: LazyTable, rows: Lazy, name: str, into: str) -> Lazy:
    """Add a checked time column as `read_times` would give it."""
    engine, kind = source.engine, source.value_type(name)
    if kind == pa.string():
        rows = with_seconds(source, rows, name, into)
        fraction = source.value(name).str.replace_all("^[^.]*[.]?|[Z+-].*", "")
        nanoseconds = nw.concat_str(fraction, nw.lit("0" * 9)).str.slice(0, 9).cast(nw.Int64)
        return rows.with_columns((nw.col(into) * 10**9 + nanoseconds).alias(into))
    if kind_of(kind) != Kind.NUMBER:
        return engine.with_native(rows, {into: engine.epoch(source.private[name], kind, "ns")})
    number = nw.Float64 if kind == pa.float64() else nw.Int64
    return rows.with_columns(source.value(name).cast(number).alias(into))
