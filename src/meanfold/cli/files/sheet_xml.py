"""What fastexcel does not tell about a sheet: how far its cells reach, and which are durations.

fastexcel holds every cell of the rectangle around a sheet's values, and aborts the process if that
is too large. So the reach must be known before a sheet is loaded.
"""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

from meanfold.cli.files.limits import is_nearly_empty, require_usual_packing
from meanfold.cli.files.source import Source
from meanfold.cli.process.terminal import Refusal

_CHUNK = 4 << 20
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*+(?<!/)>(?!</)')
"""The address of a cell that has content. A cell with only a style costs nothing."""

_ELAPSED = re.compile(r"(?i)\[(h+|m+|s+)\]")
_BUILT_IN_FORMATS = {"46": "[h]:mm:ss"}


class SheetXml:
    """The sheets of a workbook, as the XML in its archive."""

    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source, self._archive = source, archive
        self._paths = {path.lower(): path for path in archive.namelist()}
        content = sum(member.file_size for member in archive.infolist())
        size = source.plain.stat().st_size
        require_usual_packing(source.path, size, content, "Save the table as CSV.")
        links = self._elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        targets = {link["Id"]: posixpath.join("/xl", link["Target"])[1:] for link in links}
        self._sheets = {
            sheet["name"]: targets[link]
            for sheet in self._elements("xl/workbook.xml", "{*}sheets/{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id")
        }
        properties = self._elements("xl/workbook.xml", "{*}workbookPr")
        self.counts_from_1904 = any(p.get("date1904") in ("1", "true") for p in properties)

    def require_compact(self, sheet: str) -> None:
        """Refuse a sheet in which a stray cell lies far from the table."""
        values, columns, last_row = 0, set[bytes](), 0
        for chunk in self._chunks(sheet):
            if addresses := _FILLED_CELL.findall(chunk):
                letters, rows = zip(*addresses, strict=True)
                values += len(addresses)
                columns.update(letters)
                last_row = max(last_row, *map(int, set(rows)))
        if not values:
            return
        first, last = min(columns, key=_column_index), max(columns, key=_column_index)
        if is_nearly_empty(last_row * (_column_index(last) - _column_index(first) + 1), values):
            raise Refusal(
                f"{self._source}: the sheet {sheet!r} has only {values:,} filled cells, but they "
                f"reach to column {last.decode()} and row {last_row:,}. Delete the stray cells "
                "there or, if the table is on another sheet, give --sheet."
            )

    def durations(self, sheet: str) -> dict[int, list[int]]:
        """For each column, the rows that have a format such as ``[h]:mm``. Both count from 0."""
        formats = self._elements("xl/styles.xml", "{*}numFmts/{*}numFmt")
        codes = _BUILT_IN_FORMATS | {form["numFmtId"]: form["formatCode"] for form in formats}
        styles = [
            str(number)
            for number, style in enumerate(self._elements("xl/styles.xml", "{*}cellXfs/{*}xf"))
            if _ELAPSED.search(codes.get(style.get("numFmtId", ""), ""))
        ]
        pattern = rf'<(?:\w+:)?c(?=[^>]* s="(?:{"|".join(styles)})")[^>]* r="([A-Z]+)(\d+)"'
        rows = defaultdict(list)
        for chunk in self._chunks(sheet) if styles else ():
            for letters, row in re.findall(pattern.encode(), chunk):
                rows[_column_index(letters)].append(int(row) - 1)
        return rows

    def _elements(self, path: str, query: str) -> list[dict[str, str]]:
        """The attributes of each element that the query finds, if the workbook has that part."""
        if path not in self._paths:
            return []
        root = ElementTree.fromstring(self._archive.read(self._paths[path]))
        return [element.attrib for element in root.iterfind(query)]

    def _chunks(self, sheet: str) -> Iterator[bytes]:
        """A sheet's XML in pieces that cut no tag in two."""
        rest = b""
        with self._archive.open(self._paths[self._sheets[sheet].lower()]) as xml:
            while data := xml.read(_CHUNK):
                chunk, end, rest = (rest + data).rpartition(b">")
                yield chunk + end


def _column_index(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
