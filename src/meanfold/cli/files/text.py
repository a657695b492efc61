"""Decoding a CSV or JSON file from its encoding, as lines or as blocks of UTF-8."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from meanfold.cli.files.input_file import InputFile
from meanfold.errors import FileError, ParameterError

LINE_LIMIT = 2_000_000
"""The most characters in a row of a CSV file. It also keeps a stray quote from taking the rest."""

_SIGNATURES = {
    (b"\xff\xfe", b"\xfe\xff"): ("UTF-16 text (Excel's Unicode Text)", "--encoding utf-16"),
    (b"\x1f\x8b",): ("compressed with gzip", "--input-format {ending}.gz"),
    (b"BZh",): ("compressed with bzip2", "--input-format {ending}.bz2"),
    (b"\xfd7zXZ",): ("compressed with xz", "--input-format {ending}.xz"),
    (b"\x28\xb5\x2f\xfd",): ("compressed with zstd", "--input-format {ending}.zst"),
    (b"PK\x03\x04",): ("a zip archive or a workbook", "--input-format {ending}.zip or xlsx"),
    (b"PAR1",): ("Parquet", "--input-format parquet"),
    (b"ARROW1",): ("Feather", "--input-format feather"),
}
"""The first bytes of files that are often taken for UTF-8, what they are, and the option to give.

They only word a refusal. No format is ever guessed from them.
"""

_BAD_BYTE = "[\udc80-\udcff]"
"""The pattern of the stand-ins that ``surrogateescape`` puts for bytes that do not decode."""

_USUAL_ENCODINGS = {"utf-8": "the default", "cp1252": "Excel on Windows", "cp850": "DOS"}


@contextmanager
def open_text(file: InputFile) -> Iterator[TextIO]:
    """Open the file past any byte-order mark. Bad bytes are kept until `as_utf8` refuses them."""
    encoding = file.reading.encoding
    try:
        with file.plain.open(encoding=encoding, errors="surrogateescape", newline="") as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except LookupError as error:
        raise ParameterError(
            "--encoding {encoding} is not known.",
            "Usual ones are utf-8, cp1252 and utf-16.",
            parameter="encoding",
            encoding=encoding,
        ) from error
    except UnicodeError as error:
        raise _undecodable(file, str(file)) from error


def as_utf8(file: InputFile, text: str) -> bytes:
    """Encode some of the file's text. If it holds a bad byte, the refusal names the line."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise _undecodable(file, f"{file}, line {_line_of_bad_byte(file)}") from error


def read_lines(file: InputFile, text: TextIO, limit: int = LINE_LIMIT) -> Iterator[str]:
    """Yield the further lines of the open ``text``, and refuse one of over ``limit`` characters."""
    for line in _line_pieces(text, limit + 1):
        if len(line) > limit:
            raise FileError(
                "{file}, line {line}: the line has more than {limit:,} characters, which is the "
                "limit.",
                "Check the format and the line ends, or use Parquet.",
                file=str(file),
                line=_first_line_longer_than(file, limit),
                limit=limit,
            )
        yield line


def read_blocks(file: InputFile, skip: int = 0) -> Iterator[bytes]:
    """Yield blocks of whole lines below the first ``skip``, without the file's last line ends."""
    size = file.work.block_bytes
    with open_text(file) as text:
        lines = read_lines(file, text)
        for _ in range(skip):
            next(lines, "")
        while block := text.read(size):
            block += next(lines, "")
            is_last = len(block) <= size
            yield as_utf8(file, block.rstrip("\r\n") if is_last else block)


def _line_pieces(text: TextIO, size: int) -> Iterator[str]:
    """Yield lines in pieces of up to ``size``, as a binary file may have no line ends."""
    return iter(partial(text.readline, size), "")


def _first_line_longer_than(file: InputFile, limit: int) -> int:
    with open_text(file) as text:
        pieces = enumerate(_line_pieces(text, limit + 1), 1)
        return next(line for line, piece in pieces if len(piece) > limit)


def _line_of_bad_byte(file: InputFile) -> int:
    line = 1
    with open_text(file) as text:
        for piece in _line_pieces(text, LINE_LIMIT):
            if re.search(_BAD_BYTE, piece):
                break
            if piece.endswith(("\r", "\n")):
                line += 1
    return line


def _undecodable(file: InputFile, where: str) -> FileError:
    actual, remedy = _what_it_is_instead(file)
    return FileError(
        "{where}: the text is not {encoding}. The file is {actual}.",
        remedy,
        parameter="encoding",
        where=where,
        encoding=file.reading.encoding,
        actual=actual,
        ending=file.format.ending,
    )


def _what_it_is_instead(file: InputFile) -> tuple[str, str]:
    """Return what a file that does not decode seems to be, and the template of a remedy."""
    with file.plain.open("rb") as content:
        start = content.read(8)
    for signatures, (actual, option) in _SIGNATURES.items():
        if start.startswith(signatures):
            return actual, f"Give {option}."
    tried = codecs.lookup(file.reading.encoding).name
    others = [
        f"--encoding {name} ({use})" for name, use in _USUAL_ENCODINGS.items() if name != tried
    ]
    return "in another encoding", f"Name it, such as {others[0]} or {others[1]}."
