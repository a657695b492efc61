"""Encoding a file of new rows with a fitted encoder, whether the command or Python fitted it."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from meanfold.cli.files.reading import read
from meanfold.cli.files.source import Column, Source
from meanfold.cli.jobs.assembly import write_encoded
from meanfold.cli.jobs.kinds import as_items
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.process.workspace import Workspace, quoted
from meanfold.cli.values.cells import Cells, ReadSettings
from meanfold.cli.values.spaces import new_key
from meanfold.cli.values.spelling import fits
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import describe, kind_of
from meanfold.encoder import TargetEncoder
from meanfold.errors import LeakageWarning
from meanfold.keys import Key
from meanfold.keys.member import TYPES
from meanfold.state.fitted import Fitted

BATCH_VALUES = 20_000_000
"""Rows times columns in memory at once. A row's encoding depends on no other new row."""

_PURPOSE = "which the encoder reads"


def read_new(path: Path, columns: list[str], reading: Reading, work: Workspace) -> Source:
    """Read a file that must have these columns."""
    source = read(path, reading, columns, work)
    for name in columns:
        source.column(name, _PURPOSE)
    return source


def encode_new(
    encoder: TargetEncoder, source: Source, settings: ReadSettings, to: Path
) -> dict[str, float]:
    """Write the encoded file. Returns, by key, the share of rows or items that are unseen."""
    fitted, work, cells = encoder.state_, source.work, Cells(source, settings)
    plan = fitted.plan
    if settings.digest == source.digest() and not fitted.timeline:
        note(
            f"{source.path} holds the training rows, so each encoding contains the row's own "
            "label. To train a model, use the train file that `meanfold encode` writes.",
            "warning",
        )
        warnings.simplefilter("ignore", LeakageWarning)  # which would say the same
    with work.step(f"Encoding {source.path}"):
        values = _values(cells, fitted)
        select = ", ".join(f"{values.get(n, 'NULL::BOOLEAN')} AS {quoted(n)}" for n in plan.columns)
        table = work.floats_table(len(plan.encoded))
        unseen, entries = Counter[str](), Counter[str]()
        step = max(BATCH_VALUES // (len(values) + len(plan.encoded)), 1)
        for start in range(0, source.rows, step):
            rows = work.db.sql(
                f"SELECT {select} FROM {source.table} AS data "
                f"WHERE data.rowid >= {start} AND data.rowid < {start + step}"
            ).to_arrow_table()
            work.append(table, encoder.transform(rows).select(list(plan.encoded)))
            frame = read_frame(rows)
            for key in plan.keys:
                is_new = _is_unseen(fitted, key, frame)
                unseen[key.name] += int(is_new.sum())
                entries[key.name] += len(is_new)
    with work.step(f"Writing {to.name}"):
        write_encoded(cells, plan, table, to)
    return {name: unseen[name] / count for name, count in entries.items() if count}


def _is_unseen(fitted: Fitted, key: Key, frame: Frame) -> np.ndarray:
    found = [part.find(frame, fitted.tables[part.path].levels) for part in key.parts]
    unseen = np.any([coded.codes == len(coded.levels) for coded in found], axis=0)
    return np.asarray(unseen if found[0].items is None else unseen[found[0].items.is_item])


def _values(cells: Cells, fitted: Fitted) -> dict[str, str]:
    """SQL for each column that the encoder reads, in the type that it had at fit."""
    source, values = cells.source, {}
    if fitted.timeline:
        name = fitted.timeline.past.time_column
        values[name] = cells.time(source.column(name, _PURPOSE), fitted.timeline.family != "number")
    for part in fitted.plan.parts:
        known = fitted.tables[part.path].levels.members
        for name, member, dictionary in zip(part.columns, part.members, known, strict=True):
            if name in values:
                continue
            column = source.column(name, _PURPOSE)
            if member.reads == "number":
                values[name] = cells.number(column)
            else:
                like = pa.nulls(0, TYPES[member.reads]) if member.reads else dictionary.values
                values[name] = _like(cells, column, part, like)
    return values


def _like(cells: Cells, column: Column, key: Key, levels: pa.Array) -> str:
    """A key column, read so that it can match these levels."""
    family = kind_of(levels.type)
    items = as_items(key)
    textual = family in ("text", "missing") or bool(items and items.sep)
    if items and (column.is_list or not items.sep):
        if column.is_list and cells.source.format.family == "parquet" and not textual:
            return column.value
        number = "DOUBLE" if pa.types.is_floating(levels.type) else "BIGINT"
        return cells.lists(column, "VARCHAR" if textual else number)
    if textual:
        is_level = family == "text" and not items
        return new_key(cells, column, levels) if is_level else cells.text(column, tidied=False)
    if family.endswith("datetime"):
        return cells.moments(column)
    if not column.is_text:
        return column.value
    text = cells.known(column)
    if pa.types.is_boolean(levels.type):
        flags = f"TRY_CAST({text} AS BOOLEAN)"
        misfit = f"{text} IS NOT NULL AND {flags} IS NULL"
        cells.source.forbid(column, misfit, "but held true and false in training. Correct it.")
        return flags
    if family != "number":
        raise Refusal(
            f"{column.name!r} held {describe(levels.type)} in training, which text cannot spell "
            "without doubt. Use Parquet, or train on the column as text."
        )
    # Long ids would merge if they went through a float, as "123.0" or a 20-digit one else does.
    unsigned = pa.types.is_unsigned_integer(levels.type)
    ids = f"TRY_CAST({text} AS {'UBIGINT' if unsigned else 'BIGINT'})"
    whole = fits(text, r"[+-]?\d+(\.00?)?")
    if not cells.source.has(f"{text} IS NOT NULL AND (NOT {whole} OR {ids} IS NULL)"):
        return ids
    return cells.number(column, "It held numbers in training; correct it.")
