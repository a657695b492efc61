"""From a path to a `Source`: what every format needs after its own reader."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.columnar import read_columnar
from meanfold.cli.files.delimited import read_delimited
from meanfold.cli.files.formats import input_format
from meanfold.cli.files.json_records import read_json
from meanfold.cli.files.packing import unpacked
from meanfold.cli.files.source import PLACE, Column, ReadSettings, Source, folded, tidy_name
from meanfold.cli.files.workbook import read_workbook
from meanfold.cli.options import Reading
from meanfold.cli.process.terminal import Refusal, counted, note, step
from meanfold.cli.process.workspace import Workspace
from meanfold.cli.values.spelling import as_text, fits, is_blank, usual_type

_READERS = {"delimited": read_delimited, "workbook": read_workbook, "json": read_json}
_TOTAL = r"(?i)\s*(grand total|totals?|totale|sum|summe|gesamt|somme|итого|合计|合計):?\s*"


def read(
    path: Path,
    reading: Reading,
    work: Workspace,
    wanted: Sequence[str],
    settings: ReadSettings,
    labels: Sequence[str] = (),
) -> Source:
    """Read a file whole, in one pass. The arguments are fields of `Source`."""
    format_ = input_format(path, reading.input_format)
    with step(f"Reading {path}"):
        plain = unpacked(path, format_, work)
        source = Source(path, plain, format_, reading, work, wanted, settings, labels)
        names, blocks = _READERS.get(format_.family, read_columnar)(source)
        by_hand = format_.family in ("delimited", "workbook") and len(names) > 1
        _keep(source, _data_rows(source, names, _usual(blocks)) if by_hand else _usual(blocks))
        _name_columns(source, names)
        if by_hand and source.rows and reading.totals != "keep":
            _drop_totals(source)
    return source


def _usual(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """With the `usual_type` of each column, and numbered from 0 unless they know their lines."""
    start = 0
    for block in blocks:
        if PLACE not in block.column_names:
            block = block.append_column(PLACE, pa.array(np.arange(start, start + len(block))))
        start += len(block)
        for at, field in enumerate(block.schema):
            if pa.types.is_dictionary(field.type):  # a cast cannot decode records, as of pd.cut
                block = block.set_column(
                    at, field.name, block[at].combine_chunks().dictionary_decode()
                )
        yield block.cast(pa.schema((field.name, usual_type(field.type)) for field in block.schema))


def _keep(source: Source, blocks: Iterable[pa.Table]) -> None:
    """Gather blocks into parts. As soon as one part does not hold them all, parts go to disk."""
    work, gathered, size = source.work, list[pa.Table](), 0

    def close_part(on_disk: bool) -> None:
        table = pa.concat_tables(gathered).combine_chunks()
        gathered.clear()
        source.rows += len(table)
        empty = pa.record_batch([pa.nulls(0, field.type) for field in table.schema], table.schema)
        for part in table.to_batches() or [empty]:
            source.kept.append(work.new_file() if on_disk else part)
            if on_disk:
                with pa.ipc.new_file(str(source.kept[-1]), part.schema) as writer:
                    writer.write_batch(part)

    for block in blocks:
        if size > work.part_bytes:
            close_part(on_disk=True)
            size = 0
        gathered.append(block)
        size += block.nbytes
    close_part(on_disk=bool(source.kept))


def _data_rows(source: Source, names: Sequence[str], blocks: Iterable[pa.Table]) -> Iterator[Any]:
    """Leave out empty rows. A second header would pass for a row, so it is refused."""
    named = [at for at, name in enumerate(names) if name.strip() and source.reading.has_header]
    empty_rows, first = 0, 0
    for block in blocks:
        again = _in_all(_is_name(block[f"c{at}"], names[at]) for at in reversed(named))
        if len(named) > 1 and again is not None:
            raise Refusal(
                f"{source}, {source.place(block[PLACE].filter(again)[0].as_py())}: the header is "
                "repeated, as where files were joined. Remove it."
            )
        empty = _in_all(is_blank(block[f"c{at}"]) for at in range(len(names)))
        if empty is not None:
            places = block[PLACE].filter(empty)
            first = first if empty_rows else places[0].as_py()
            empty_rows += len(places)
            block = block.filter(pc.invert(empty))
        yield block
    if empty_rows:
        note(
            f"{source}: left out {counted(empty_rows, 'empty row')}, from {source.place(first)} on."
        )


def _is_name(cells: pa.ChunkedArray, name: str) -> pa.Array:
    return pc.equal(pc.utf8_trim(as_text(cells.combine_chunks()), " \xa0\ufeff"), name.strip())


def _in_all(masks: Iterable[pa.Array]) -> pa.Array | None:
    """The rows that are true in every mask, or None if there are none.

    The first mask usually settles that, and the others are then not computed.
    """
    rows = None
    for mask in masks:
        rows = mask if rows is None else pc.and_(rows, mask)
        if not pc.any(rows).as_py():
            return None
    return rows


def _name_columns(source: Source, names: Sequence[str]) -> None:
    """Tidy the names. A column with neither a name nor values is only a stray separator."""
    columns: dict[str, Column] = {}
    _, part = next(source.parts())
    for at, written in enumerate(names):
        name, stored = tidy_name(written) or f"column{at + 1}", f"c{at}"
        column = Column(source, name, stored, part[stored].type, written in source.untyped)
        is_kept = tidy_name(written) or column.map(is_blank).map(pc.invert).first()
        if is_kept and (earlier := columns.setdefault(folded(name), column)) is not column:
            raise Refusal(
                f"{source} has two columns of one name, {earlier.name!r} and {written!r} "
                f"(column {at + 1}); case and spaces do not count. Rename one."
            )
    if not columns:
        raise Refusal(f"{source} is empty.")
    source.columns = list(columns.values())


def _drop_totals(source: Source) -> None:
    """A last row of sums would pass for one more row, with a huge target."""
    *_, last = (part[-1:] for _, part in source.parts() if len(part))
    column = next(c for c in source.columns if not is_blank(c.of(last)).true_count)
    if not column.is_text or not fits(column.of(last), _TOTAL).true_count:
        return
    if (found := column.map(fits, _TOTAL).first()) and found.rows == 1:
        where = f"{source}, {source.place(last[PLACE][0].as_py())}"
        if source.reading.totals is None:
            raise Refusal(
                f"{where}: the last row starts with {found.cell!r} and looks like a row of totals. "
                "Give --totals drop, or --totals keep if it is data."
            )
        note(f"{where}: left out the row of totals.")
        source.rows -= 1
