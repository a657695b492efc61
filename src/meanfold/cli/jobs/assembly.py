"""An output file: the encoded columns, beside the other columns as they were written."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
from meanfold.cli.files.formats import Format
from meanfold.cli.files.source import Column, Source, folded
from meanfold.cli.files.writing import write
from meanfold.cli.process.terminal import Refusal, note, step
from meanfold.cli.values import cells
from meanfold.cli.values.kinds import kind_of, profile
from meanfold.cli.values.spelling import NUMBER, as_text, fits, misfits, once_each, without
from meanfold.errors import listed

BATCH_VALUES = 20_000_000
"""Rows times columns that are encoded and written at once."""

_READ_AS_MISSING = "#?N/A|n/a|NA|<NA>|NaN|nan|NULL|null|None"
_FORMULA = r"(?s)\s*(=.+|[-+@].*[\pL+*].*)"


def write_encoded(
    source: Source,
    layout: mf.Layout,
    encode: Callable[[int, pa.RecordBatch], pa.Table],
    path: Path,
    to: Format,
) -> None:
    """Write a source, given the outputs for a batch of its rows and the number of the first."""
    work, from_ = source.work, source.format
    is_alike = to.family == from_.family and (to.ending == "tsv") == (from_.ending == "tsv")
    usual = {"tsv": "\t", "csv": ",", "txt": ","}.get(to.ending)
    separator = source.separator if is_alike and (usual or to.ending == "json") else usual
    with_commas = (
        to.family == "delimited" == from_.family
        and separator != ","
        and (source.reading.decimal or cells.file_mark(source)) == "comma"
    )
    arranged = _arranged(source, layout)
    passed = {name: _passed(column, to) for name, column in arranged.items() if column}
    if to.family == "delimited":
        _note_formulas(list(arranged), list(passed.values()))
    size = max(min(BATCH_VALUES, work.part_bytes // 16) // len(arranged), 1)

    def spelled(values: pa.ChunkedArray) -> pa.Array:
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        values = without(values, pc.is_nan(values))
        if not with_commas:
            return values
        return once_each(values, lambda own: pc.replace_substring(as_text(own), ".", ","))

    def tables() -> Iterator[pa.Table]:
        for start, part in source.parts():
            for at in range(0, len(part) or 1, size):
                encoded = encode(start + at, rows := part.slice(at, size))
                own = [passed[n].of(rows) if n in passed else spelled(encoded[n]) for n in arranged]
                yield pa.table(own, list(arranged))

    with step(f"Writing {path.name}"):
        write(tables(), path, to, work, separator, passed if from_.family == "json" else ())


def _arranged(source: Source, layout: mf.Layout) -> dict[str, Column | None]:
    """Each output's name and, unless it is encoded, its source column.

    Names and order are the training file's. A column that it did not have stays in its place.
    """
    columns = source.by_name
    trained = {folded(name): name for name in source.settings.columns if folded(name) in columns}
    in_order = iter(trained.values())
    encoded = {name for names in layout.outputs.values() for name in names}
    arranged: list[tuple[str, Column | None]] = []
    for key, column in columns.items():
        if key not in trained:
            arranged.append((column.name, column))
            continue
        name = next(in_order)
        placed = layout.places.get(name, [name])
        arranged += [(own, None if own in encoded else columns[folded(name)]) for own in placed]
    arranged += [(name, None) for name in layout.appended]
    names = Counter(folded(name) for name, _ in arranged)
    if clashing := [name for name, _ in arranged if names[folded(name)] > 1]:
        raise Refusal(
            f"The result for {source} would have several columns of one name, as case "
            f"does not count: {listed(clashing)}. Rename a column; or is the file encoded already?"
        )
    return dict(arranged)


def _passed(column: Column, to: Format) -> Column:
    family = column.source.format.family
    original = replace(column, stored=f"original_{column.stored}")
    is_object = family == "json" and pa.types.is_struct(column.type)
    if is_object or to.family == family in ("json", "workbook"):
        return original
    if to.family == "delimited":
        if family == "delimited":
            _note_gaps(column)
        return column
    if family == "workbook" and column.is_text:
        # A sheet's column of numbers is text if a cell is. Text that is only digits is meant so.
        numbers = original.map(lambda own: own.field(1).is_valid()).parts()
        is_mixed = (
            any(own.true_count for own in numbers) or column.map(misfits, r"-?[\d.]+").first()
        )
        return _typed(column) if is_mixed else column
    return _typed(column) if column.untyped else column


def _typed(column: Column) -> Column:
    """Text that is all numbers or booleans gets that type, and the training file's if it fits."""
    kind = kind_of(column)
    usual = column.source.settings.kinds.get(folded(column.name), kind)
    wider = (kind, usual) == ("integer", "number") or usual in ("text", "amount")
    kind = usual if wider or not profile(column)["known"] else kind
    if kind == "boolean":
        return cells.known(column).map(pc.cast, pa.bool_())
    if kind in ("integer", "number"):
        with suppress(Refusal):  # an unclear decimal mark: the text loses nothing
            return cells.number(column).map(pc.cast, "int64" if kind == "integer" else "f8", False)
    return column


def _note_gaps(column: Column) -> None:
    count = profile(column)
    has_gaps = count["known"] < count["written"] and kind_of(column) in ("integer", "number")
    if has_gaps and (found := column.map(misfits, f" *({NUMBER}) *|{_READ_AS_MISSING}").first()):
        note(
            f"{found.text} among numbers. It is written as it is, so the column will not read back "
            "as numbers. In Parquet, such cells become missing."
        )


def _note_formulas(names: list[str], passed: list[Column]) -> None:
    """The cells stay as they are, since a program that reads the file must find them so."""
    risk = (
        "which a spreadsheet may run as a formula. To open the result in one, give --format xlsx."
    )
    if (at := pc.index(_is_formula(pa.array(names)), True).as_py()) >= 0:
        note(f"A column of the result is named {names[at]!r}, {risk}")
        return
    for column in passed:
        may_have_words = column.is_text and kind_of(column) not in ("integer", "number")
        if may_have_words and (found := column.map(_is_formula).first()):
            note(f"{found.text}, {risk}")
            return


def _is_formula(cells: pa.Array) -> pa.Array:
    suspects = fits(cells, _FORMULA)
    return pc.and_(suspects, misfits(cells, NUMBER)) if suspects.true_count else suspects
