"""Reading the table on one sheet of an xlsx workbook.

fastexcel gives a whole column one type, but each cell of a sheet has its own. So the sheet is
loaded once for each type, and a cell's type shows in which of those readings it has a value. What
fastexcel does not tell at all is read from the workbook's XML, by `_SheetXml`.
"""

import datetime
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import product
from typing import NamedTuple
from xml.etree import ElementTree

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.cli.files.formats import require_usual_packing
from meanfold.cli.files.header import (
    HEAD_ROWS,
    count_filled,
    count_wanted,
    find_header,
    header_names,
)
from meanfold.cli.files.input_file import (
    FileContent,
    InputFile,
    folded,
    is_nearly_empty,
    original_name,
    stored_name,
)
from meanfold.cli.messages import note
from meanfold.cli.values.spelling import as_csv_text, as_level_text
from meanfold.data.spelled.cells import TEXT, null_where
from meanfold.errors import DataError, FileError, ParameterError, choices, listed

_FORMULA_ERRORS = {
    "Div0": "#DIV/0!",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
"""How a sheet shows each error of a formula that fastexcel names."""

# A sheet holds a time of day as a moment of its day zero, which depends on the date system.
_DAY_ZERO = datetime.date(1899, 12, 31)
_DAY_ZERO_1904 = datetime.date(1904, 1, 1)

_DAMAGE = (fastexcel.FastExcelError, zipfile.error, zlib.error, ElementTree.ParseError, KeyError)
"""What the parsers raise for a file that is not a whole workbook."""

_XML_CHUNK_BYTES = 4 << 20
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*+(?<!/)>(?!</)')
"""The address of a cell that has content. A cell with only a style costs nothing."""

_DURATION_FORMAT = re.compile(r"(?i)\[(h+|m+|s+)\]")
_BUILT_IN_FORMATS = {"46": "[h]:mm:ss"}


class _SheetHead(NamedTuple):
    """The first rows of a sheet, among which its header was found."""

    sheet: str
    rows: list[list[str]]
    header_at: int

    @property
    def header(self) -> list[str]:
        return self.rows[self.header_at]


class _Readings(NamedTuple):
    """One column of a sheet as fastexcel reads it in each type, with null where a cell is unfit."""

    text: pa.Array
    number: pa.Array
    boolean: pa.Array
    moment: pa.Array
    duration: pa.Array


class _Cells(NamedTuple):
    """One column of a sheet, in which each filled cell has its text and at most one other value."""

    text: pa.Array
    number: pa.Array
    boolean: pa.Array
    moment: pa.Array
    time_of_day: pa.Array
    duration: pa.Array


def read_workbook(file: InputFile) -> FileContent:
    """Find the sheet that holds the table, and read all its rows."""
    try:
        with zipfile.ZipFile(file.plain) as archive:
            xml = _SheetXml(file, archive)
            book = fastexcel.read_excel(file.plain)
            head = _find_table(file, book, xml)
            duration_rows = xml.duration_rows(head.sheet)
        rows_above = (file.reading.skip or 0) + head.header_at
        names = header_names(file, head.rows, head.header_at, f"row {rows_above + 1}")
        if file.reading.has_header:
            rows_above += 1
        readings = _load_columns(book, head.sheet, rows_above, duration_rows)
    except _DAMAGE as error:
        raise FileError(
            "{file} cannot be read as an xlsx workbook ({cause}).",
            "Save it again as xlsx or, if its name is wrong, give --input-format.",
            file=str(file),
            cause=str(error).splitlines()[0].rpartition("error: ")[2],
        ) from error

    def place_of(row: int) -> str:
        return f"row {rows_above + 1 + row}"

    day_zero = _DAY_ZERO_1904 if xml.counts_from_1904 else _DAY_ZERO
    columns = {}
    for at, (name, reading) in enumerate(zip(names, readings, strict=True)):
        cells = _sort_by_type(reading, day_zero)
        first_early = pc.index(pc.less(cells.moment, _DAY_ZERO), True).as_py()
        if first_early >= 0:
            raise DataError(
                "{file}, {place}: {column!r} is a date before 1900, which spreadsheets count "
                "differently.",
                "Type it as text.",
                file=str(file),
                place=place_of(first_early),
                column=name,
            )
        columns[stored_name(at)] = _in_shared_type(cells)
        columns[original_name(stored_name(at))] = _as_union(cells)
    return FileContent(names, [pa.table(columns)], place_of)


def is_number_cell(original: pa.UnionArray) -> pa.Array:
    """Tell for each cell of a sheet's column, as it came, whether it is a number."""
    return original.field(_Cells._fields.index("number")).is_valid()


# Finding the table


def _find_table(file: InputFile, book: fastexcel.ExcelReader, xml: "_SheetXml") -> _SheetHead:
    """Return the head of the one sheet that names the most of the wanted columns."""
    heads = []
    too_sparse: dict[str, FileError] = {}
    for sheet in _sheets_to_search(file, book):
        if refusal := xml.refusal_if_sparse(sheet):
            too_sparse[sheet] = refusal
        elif head := _head_of(file, book, sheet):
            heads.append(head)

    # Without a header, any sheet may be the table.
    candidates = _naming_most_columns(file, heads) if file.reading.has_header else heads
    if too_sparse and not (candidates and file.reading.has_header):
        raise next(iter(too_sparse.values()))  # The table may be on a sheet that was not opened.
    if not heads:
        raise file.empty_error()
    if len(candidates) > 1:
        raise FileError(
            "{file} has such a table on the sheets {sheets}.",
            "Choose with --sheet.",
            parameter="sheet",
            file=str(file),
            sheets=listed(head.sheet for head in candidates),
        )
    # If no sheet has a wanted column, a name is mistyped, and its refusal should suggest the
    # nearest.
    best = candidates[0] if candidates else max(heads, key=partial(_likeness, file))
    if too_sparse:
        note(
            f"{file}: read the sheet {best.sheet!r} only, and did not look into "
            f"{listed(too_sparse)}, where stray cells lie far out."
        )
    elif len(heads) > 1:
        note(f"{file}: read the sheet {best.sheet!r} only.")
    return best


def _sheets_to_search(file: InputFile, book: fastexcel.ExcelReader) -> list[str]:
    stated = file.reading.sheet
    if stated is None:
        return book.sheet_names
    if stated not in book.sheet_names:
        raise ParameterError(
            "{file} has no sheet {sheet!r}.",
            "{choices}",
            parameter="sheet",
            file=str(file),
            sheet=stated,
            choices=choices(stated, book.sheet_names),
        )
    return [stated]


def _head_of(file: InputFile, book: fastexcel.ExcelReader, sheet: str) -> _SheetHead | None:
    """Return the first rows of a sheet below --skip, or None if they are all empty."""
    skip = file.reading.skip or 0
    cells = book.load_sheet(
        sheet, header_row=None, skip_rows=0, n_rows=skip + HEAD_ROWS, dtypes="string"
    )
    rows = [[cell or "" for cell in row.values()] for row in cells.to_arrow().to_pylist()[skip:]]
    if not any(map(count_filled, rows)):
        return None
    return _SheetHead(sheet, rows, find_header(file, rows))


def _naming_most_columns(file: InputFile, heads: list[_SheetHead]) -> list[_SheetHead]:
    """Return the sheets whose header names the most of the wanted columns, and at least one."""
    counts = [count_wanted(file, head.header) for head in heads]
    most = max([1, *counts])
    return [head for head, count in zip(heads, counts, strict=True) if count == most]


def _likeness(file: InputFile, head: _SheetHead) -> float:
    """Tell how near, from 0 to 1, a sheet's header comes to naming a wanted column."""
    pairs = product(map(folded, head.header), map(folded, file.wanted))
    return max((SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0)


# The types of cells


def _load_columns(
    book: fastexcel.ExcelReader, sheet: str, rows_above: int, duration_rows: dict[int, list[int]]
) -> list[_Readings]:
    """Load the rows below the first ``rows_above``, once for each type."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=rows_above)
    numbers = load(dtypes="float").to_arrow().columns
    booleans = load(dtypes="boolean").to_arrow().columns
    moments = load(dtypes="datetime").to_arrow().columns
    texts = _texts_with_errors(load(dtypes="string"))
    if duration_rows:
        durations = _true_durations(load(dtypes="duration"), duration_rows, rows_above)
    else:
        durations = [pa.nulls(len(text), pa.duration("ms")) for text in texts]
    columns = zip(texts, numbers, booleans, moments, durations, strict=True)
    return [_Readings(*column) for column in columns]


def _texts_with_errors(sheet: fastexcel.ExcelSheet) -> list[pa.Array]:
    """Return every column as text, in which a formula's error stands as the sheet shows it."""
    batch, errors = sheet.to_arrow_with_errors()
    texts = [column.cast(TEXT) for column in batch.columns]
    if errors is None:
        return texts
    mended: dict[int, list[str | None]] = {}
    for error in errors.errors:
        row, at = error.offset_position
        if at not in mended:
            mended[at] = texts[at].to_pylist()
        # fastexcel names the error only within its description, as in "... Error(Div0)".
        error_name = error.detail.rpartition("(")[2].partition(")")[0]
        mended[at][row] = _FORMULA_ERRORS.get(error_name, "#N/A")
    for at, cells in mended.items():
        texts[at] = pa.array(cells, TEXT)
    return texts


def _true_durations(
    sheet: fastexcel.ExcelSheet, duration_rows: dict[int, list[int]], rows_above: int
) -> list[pa.Array]:
    """Keep only the cells that are formatted as durations. fastexcel reads dates as such too."""
    rows = rows_above + np.arange(sheet.height)
    return [
        pc.if_else(np.isin(rows, duration_rows.get(column.absolute_index, [])), cells, None)
        for column, cells in zip(sheet.selected_columns, sheet.to_arrow().columns, strict=True)
    ]


def _sort_by_type(readings: _Readings, day_zero: datetime.date) -> _Cells:
    """Keep each cell in its own type alone, although several readings may have taken it."""
    # The reading as booleans takes numbers too, and nothing else. So does that as moments.
    is_boolean_word = pc.is_in(readings.text, pa.array(["true", "false"]))
    is_number = pc.and_not(readings.boolean.is_valid(), is_boolean_word)
    moment = null_where(readings.moment, pc.or_(is_number, readings.duration.is_valid()))

    days = moment.cast(pa.date32(), safe=False)
    time_of_day = pc.if_else(pc.equal(days, day_zero), moment.cast(pa.time64("us")), None)
    moment = null_where(moment, time_of_day.is_valid())
    days = null_where(days, time_of_day.is_valid())
    is_all_midnight = moment.equals(days.cast(moment.type))
    return _Cells(
        text=readings.text,
        number=pc.if_else(is_number, readings.number, None),
        boolean=null_where(readings.boolean, is_number),
        moment=days if is_all_midnight else moment,
        time_of_day=time_of_day,
        duration=readings.duration,
    )


def _as_union(cells: _Cells) -> pa.UnionArray:
    """Return a column in which each cell has its own type, to be written back so."""
    type_codes = np.zeros(len(cells.text), np.int8)
    for code, values in enumerate(cells):
        type_codes[values.is_valid().to_numpy(zero_copy_only=False)] = code
    return pa.UnionArray.from_sparse(pa.array(type_codes), list(cells))


def _in_shared_type(cells: _Cells) -> pa.Array:
    """Return a column in the type that all its filled cells have, or else as text."""
    text = cells.text
    number = _as_integers_if_whole(cells.number)
    for values in (number, cells.boolean, cells.moment, cells.time_of_day, cells.duration):
        if values.null_count == text.null_count < len(text):
            return values
    # The text of fastexcel rounds numbers, and gives a date to times of day and to durations.
    text = pc.coalesce(as_level_text(cells.number), text)
    for times in (cells.time_of_day, cells.duration):
        if times.null_count < len(times):
            text = pc.coalesce(as_csv_text(times), text)
    return null_where(text, pc.equal(text, ""))


def _as_integers_if_whole(numbers: pa.Array) -> pa.Array:
    values = numbers.drop_null().to_numpy()
    if ((values == values.round()) & (abs(values) < 2**63)).all():
        return numbers.cast(pa.int64(), safe=False)
    return numbers


# The XML of a workbook


class _SheetXml:
    """What fastexcel does not tell about a sheet: how far its cells reach, and which are durations.

    fastexcel holds every cell of the rectangle around a sheet's values, and aborts the process if
    that is too large. So the reach must be known before a sheet is loaded.
    """

    def __init__(self, file: InputFile, archive: zipfile.ZipFile) -> None:
        self._file = file
        self._archive = archive
        self._members = {member.lower(): member for member in archive.namelist()}
        content_size = sum(member.file_size for member in archive.infolist())
        packed_size = file.plain.stat().st_size
        require_usual_packing(file.path, packed_size, content_size, "Save the table as CSV.")
        self._member_of_sheet = self._find_sheets()
        properties = self._elements("xl/workbook.xml", "{*}workbookPr")
        self.counts_from_1904 = any(entry.get("date1904") in ("1", "true") for entry in properties)

    def refusal_if_sparse(self, sheet: str) -> FileError | None:
        """Return the refusal of a sheet in which a stray cell lies far from the table."""
        n_values = 0
        last_row = 0
        columns: set[bytes] = set()
        for chunk in self._chunks(sheet):
            if addresses := _FILLED_CELL.findall(chunk):
                letters, rows = zip(*addresses, strict=True)
                n_values += len(addresses)
                columns.update(letters)
                last_row = max(last_row, *map(int, set(rows)))
        if not n_values:
            return None
        last_column = max(columns, key=_column_index)
        width = _column_index(last_column) - min(map(_column_index, columns)) + 1
        if not is_nearly_empty(last_row * width, n_values):
            return None
        return FileError(
            "{file}: the sheet {sheet!r} has only {count:,} filled cells, but they reach to column "
            "{letters} and row {row:,}.",
            "Delete the stray cells there or, if the table is on another sheet, give --sheet.",
            file=str(self._file),
            sheet=sheet,
            count=n_values,
            letters=last_column.decode(),
            row=last_row,
        )

    def duration_rows(self, sheet: str) -> dict[int, list[int]]:
        """Return for each column the rows with a format such as ``[h]:mm``. Both count from 0."""
        styles = "|".join(self._duration_styles())
        if not styles:
            return {}
        cell_in_style = rf'<(?:\w+:)?c(?=[^>]* s="(?:{styles})")[^>]* r="([A-Z]+)(\d+)"'
        rows = defaultdict(list)
        for chunk in self._chunks(sheet):
            for letters, row in re.findall(cell_in_style.encode(), chunk):
                rows[_column_index(letters)].append(int(row) - 1)
        return rows

    def _duration_styles(self) -> list[str]:
        """Return the numbers of the cell styles that show a duration."""
        formats = self._elements("xl/styles.xml", "{*}numFmts/{*}numFmt")
        codes = _BUILT_IN_FORMATS | {entry["numFmtId"]: entry["formatCode"] for entry in formats}
        return [
            str(number)
            for number, style in enumerate(self._elements("xl/styles.xml", "{*}cellXfs/{*}xf"))
            if _DURATION_FORMAT.search(codes.get(style.get("numFmtId", ""), ""))
        ]

    def _find_sheets(self) -> dict[str, str]:
        """Return for each sheet the member of the archive that holds it."""
        links = self._elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        targets = {link["Id"]: posixpath.join("/xl", link["Target"])[1:] for link in links}
        members = {}
        for sheet in self._elements("xl/workbook.xml", "{*}sheets/{*}sheet"):
            for attribute, link_id in sheet.items():
                if attribute.endswith("}id"):  # The namespace differs between versions of xlsx.
                    members[sheet["name"]] = targets[link_id]
        return members

    def _elements(self, member: str, query: str) -> list[dict[str, str]]:
        """Return the attributes of each element that the query finds, if there is such a member."""
        if member not in self._members:
            return []
        root = ElementTree.fromstring(self._archive.read(self._members[member]))
        return [element.attrib for element in root.iterfind(query)]

    def _chunks(self, sheet: str) -> Iterator[bytes]:
        """Yield a sheet's XML in pieces that cut no tag in two."""
        rest = b""
        with self._archive.open(self._members[self._member_of_sheet[sheet].lower()]) as xml:
            while data := xml.read(_XML_CHUNK_BYTES):
                chunk, end, rest = (rest + data).rpartition(b">")
                yield chunk + end


def _column_index(letters: bytes) -> int:
    """Convert the letters of a column to its index, which is 0 for A and 26 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
