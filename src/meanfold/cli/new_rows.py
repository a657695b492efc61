"""Encoding a file of new rows with a fitted encoder, whether the command or Python fitted it."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from meanfold.cli.assembly import write_encoded
from meanfold.cli.files.reading import read
from meanfold.cli.files.source import Column, Source
from meanfold.cli.files.writing import Destination
from meanfold.cli.options import Reading
from meanfold.cli.terminal import Refusal, note
from meanfold.cli.values.cells import Cells, Habits
from meanfold.cli.values.spaces import new_key
from meanfold.cli.values.spelling import fits
from meanfold.cli.workspace import Workspace, quoted
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import describe, kind_of
from meanfold.encoder import TargetEncoder
from meanfold.engines.memory.members import member_values
from meanfold.errors import LeakageWarning
from meanfold.keys import Key, column_of
from meanfold.levels import Levels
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


def needed_columns(fitted: Fitted) -> list[str]:
    plan = fitted.plan
    names = [column for key in plan.keys for column in key.columns]
    return list(dict.fromkeys([*names, *(plan.past.columns if plan.past else ())]))


def encode_new(
    encoder: TargetEncoder, source: Source, habits: Habits, to: Destination
) -> dict[str, float]:
    """Write the encoded file. Returns, by key, the share of rows or items that are unseen."""
    fitted, work, cells = encoder.state_, source.work, Cells(source, habits)
    plan = fitted.plan
    if habits.digest == source.digest() and not plan.past:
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
    with work.step(f"Writing {to.path.name}"):
        write_encoded(cells, plan, table, to)
    return {name: unseen[name] / count for name, count in entries.items() if count}


def _levels(fitted: Fitted, key: Key) -> list[tuple[Key, Levels]]:
    if key.joint:
        return list(zip(key.parts, (part.levels for part in fitted.joints[key.name]), strict=True))
    return [(key, fitted.tables[key.name].levels)]


def _is_unseen(fitted: Fitted, key: Key, frame: Frame) -> np.ndarray:
    if key.items:
        items, levels = key.items.explode(frame.column(key.columns[0])), _levels(fitted, key)[0][1]
        found = levels.members[0].find(items.dictionary.values, key.columns[0])
        return np.asarray(found[items.codes[items.is_item]] == len(levels))
    unseen = np.zeros(frame.n_rows, bool)
    for part, levels in _levels(fitted, key):
        pairs = zip(levels.members, part.members, strict=True)
        codes = [own.find(member_values(frame, each), column_of(each)) for own, each in pairs]
        unseen |= levels.find(codes) == len(levels)
    return unseen


def _values(cells: Cells, fitted: Fitted) -> dict[str, str]:
    """SQL for each column that the encoder reads, in the type that it had at fit."""
    source, values = cells.source, {}
    if fitted.plan.past and fitted.timeline:
        (name,) = fitted.plan.past.columns
        values[name] = cells.time(source.column(name, _PURPOSE), fitted.timeline.family != "number")
    for key in fitted.plan.keys:
        for part, levels in _levels(fitted, key):
            for member, dictionary in zip(part.members, levels.members, strict=True):
                if (name := column_of(member)) not in values:
                    column = source.column(name, _PURPOSE)
                    plain = isinstance(member, str)
                    value = _like(cells, column, key, dictionary.values) if plain else None
                    values[name] = value or cells.number(column)
    return values


def _like(cells: Cells, column: Column, key: Key, levels: pa.Array) -> str:
    """A key column, read so that it can match these levels."""
    family = kind_of(levels.type)
    textual = family in ("text", "missing") or bool(key.items and key.items.sep)
    if key.items and (column.is_list or not key.items.sep):
        if column.is_list and cells.source.format.family == "parquet" and not textual:
            return column.value
        number = "DOUBLE" if pa.types.is_floating(levels.type) else "BIGINT"
        return cells.lists(column, "VARCHAR" if textual else number)
    if textual:
        is_level = family == "text" and not key.items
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
