"""One sheet of an xlsx workbook."""

import datetime
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import product
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.header import HEAD_ROWS, column_names, filled, find_header, matches
from meanfold.cli.files.sheet_xml import SheetXml
from meanfold.cli.files.source import Source, folded
from meanfold.cli.process.terminal import Refusal, note
from meanfold.cli.values.spelling import TEXT, as_level, as_text, without
from meanfold.errors import choices, listed

_ERRORS = {"Div0": "#DIV/0!", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"}
_ERRORS |= {"Ref": "#REF!", "Value": "#VALUE!"}
_DAY_ZERO, _DAY_ZERO_1904 = datetime.date(1899, 12, 31), datetime.date(1904, 1, 1)
"""The day on which a sheet holds a time of day, by the workbook's date system."""

_DAMAGE = (fastexcel.FastExcelError, zipfile.error, zlib.error, ParseError, KeyError)


def read_workbook(source: Source) -> tuple[Sequence[str], Iterable[pa.Table]]:
    try:
        with zipfile.ZipFile(source.plain) as archive:
            xml = SheetXml(source, archive)
            book = fastexcel.read_excel(source.plain)
            sheet, head, at = _find_table(book, xml, source)
            duration_rows = xml.durations(sheet)
        above = (source.reading.skip or 0) + at
        names = column_names(source, head, at, f"row {above + 1}")
        above += source.reading.has_header
        # fastexcel gives a column one type, so each cell's own shows in which readings take it.
        read = partial(book.load_sheet, sheet, header_row=None, skip_rows=above)
        readings = [read(dtypes=kind).to_arrow() for kind in ("float", "boolean", "datetime")]
        texts = _texts(read(dtypes="string"))
        durations = [pa.nulls(len(text), pa.duration("ms")) for text in texts]
        if duration_rows:
            durations = _durations(read(dtypes="duration"), duration_rows, above)
    except _DAMAGE as error:
        cause = str(error).splitlines()[0].rpartition("error: ")[2]
        raise Refusal(f"{source} cannot be read as an xlsx workbook ({cause}).") from error
    cells, day_zero = {}, _DAY_ZERO_1904 if xml.counts_from_1904 else _DAY_ZERO
    for n, (name, text) in enumerate(zip(names, texts, strict=True)):
        number, flag, moment = (reading.column(n) for reading in readings)
        value, original = _typed(text.cast(TEXT), number, flag, moment, durations[n], day_zero)
        if (early := pc.index(pc.less(original.field(3), _DAY_ZERO), True).as_py()) >= 0:
            raise Refusal(
                f"{source}, row {above + 1 + early}: {name!r} is a date before 1900, which "
                "spreadsheets count differently. Type it as text."
            )
        cells[f"c{n}"], cells[f"original_c{n}"] = value, original
    source.place = lambda record: f"row {above + 1 + record}"
    return names, [pa.table(cells)]


def _find_table(
    book: fastexcel.ExcelReader, xml: SheetXml, source: Source
) -> tuple[str, list[list[str]], int]:
    """The sheet that names the wanted columns, its first rows, and the index of its header."""
    given, skip = source.reading.sheet, source.reading.skip or 0
    if given is not None and given not in book.sheet_names:
        raise Refusal(f"{source} has no sheet {given!r}. {choices(given, book.sheet_names)}")
    found, too_sparse = {}, {}
    for sheet in book.sheet_names if given is None else [given]:
        try:
            xml.require_compact(sheet)
        except Refusal as refusal:
            too_sparse[sheet] = refusal
            continue
        depth = HEAD_ROWS + skip
        cells = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=depth, dtypes="string")
        head = [
            [cell or "" for cell in row.values()] for row in cells.to_arrow().to_pylist()[skip:]
        ]
        if any(map(filled, head)):
            at = find_header(source, head)
            found[sheet] = (matches(source, head[at]) if source.reading.has_header else 1, head, at)
    most = max((named for named, _, _ in found.values()), default=0)
    if too_sparse and not (most and source.reading.has_header):  # then it may hold the table
        raise next(iter(too_sparse.values()))
    if not found:
        raise Refusal(f"{source} is empty{' below --skip' if skip else ''}.")
    best = [sheet for sheet in found if found[sheet][0] == most]
    if most and len(best) > 1:
        raise Refusal(
            f"{source} has such a table on the sheets {listed(best)}. Choose with --sheet."
        )
    if not most:  # a name is mistyped, and the refusal should suggest the nearest one
        best.sort(
            key=lambda sheet: _likeness(source, found[sheet][1][found[sheet][2]]), reverse=True
        )
    if too_sparse:
        note(
            f"{source}: read the sheet {best[0]!r} only, and did not look into "
            f"{listed(too_sparse)}, where stray cells lie far out."
        )
    elif len(found) > 1:
        note(f"{source}: read the sheet {best[0]!r} only.")
    return best[0], *found[best[0]][1:]


def _likeness(source: Source, header: Sequence[str]) -> float:
    """How near, from 0 to 1, a header comes to naming a wanted column."""
    pairs = product(map(folded, header), map(folded, source.wanted))
    return max((SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0)


def _durations(
    sheet: fastexcel.ExcelSheet, rows: dict[int, list[int]], above: int
) -> list[pa.Array]:
    """The cells in ``rows`` of each column. The reading as durations takes dates as well."""
    numbers = above + np.arange(sheet.height)
    return [
        pc.if_else(np.isin(numbers, rows.get(column.absolute_index, [])), cells, None)
        for column, cells in zip(sheet.selected_columns, sheet.to_arrow().columns, strict=True)
    ]


def _typed(
    text: pa.Array,
    number: pa.Array,
    flag: pa.Array,
    moment: pa.Array,
    duration: pa.Array,
    day_zero: datetime.date,
) -> tuple[pa.Array, pa.UnionArray]:
    """A column in the type that all its cells have, or else as text; and each cell as it is."""
    is_number = pc.and_not(flag.is_valid(), pc.is_in(text, pa.array(["true", "false"])))
    moment, flag = without(moment, is_number), without(flag, is_number)
    moment = without(moment, duration.is_valid())
    number = pc.if_else(is_number, number, None)
    days = moment.cast(pa.date32(), safe=False)
    clock = pc.if_else(pc.equal(days, day_zero), moment.cast(pa.time64("us")), None)
    moment = without(moment, clock.is_valid())
    if moment.equals(without(days, clock.is_valid()).cast(moment.type)):
        moment = moment.cast(pa.date32())
    own = [text, number, flag, moment, clock, duration]
    kinds = np.zeros(len(text), np.int8)
    for kind, cells in enumerate(own):
        kinds[cells.is_valid().to_numpy(zero_copy_only=False)] = kind
    original = pa.UnionArray.from_sparse(pa.array(kinds), own)
    values = number.drop_null().to_numpy()
    if ((values == values.round()) & (abs(values) < 2**63)).all():
        own[1] = number.cast(pa.int64(), safe=False)
    for cells in own[1:]:
        if cells.null_count == text.null_count < len(text):
            return cells, original
    text = pc.if_else(is_number, as_level(number), text)  # fastexcel rounds what it turns to text
    for times in (clock, duration):  # as text, fastexcel gives them a date
        if times.null_count < len(times):
            text = pc.coalesce(as_text(times), text)
    return without(text, pc.equal(text, "")), original


def _texts(sheet: fastexcel.ExcelSheet) -> list[pa.Array]:
    """Every cell as text, and a formula's error as the sheet shows it."""
    batch, errors = sheet.to_arrow_with_errors()
    texts = list(batch.columns)
    mended: dict[int, list[str | None]] = {}
    for error in errors.errors if errors else []:
        row, at = error.offset_position
        if at not in mended:
            mended[at] = texts[at].to_pylist()
        mended[at][row] = _ERRORS.get(error.detail.rpartition("(")[2].partition(")")[0], "#N/A")
    return [pa.array(mended[at]) if at in mended else text for at, text in enumerate(texts)]
