"""A text file in its encoding, as lines or as blocks of UTF-8."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from meanfold.cli.files.limits import LINE_LIMIT
from meanfold.cli.files.source import Source
from meanfold.cli.process.terminal import Refusal

_SIGNATURES = {
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text (Excel's Unicode Text). Give --encoding utf-16",
    (b"\x1f\x8b",): "compressed with gzip. Give --input-format {}.gz",
    (b"BZh",): "compressed with bzip2. Give --input-format {}.bz2",
    (b"\xfd7zXZ",): "compressed with xz. Give --input-format {}.xz",
    (b"\x28\xb5\x2f\xfd",): "compressed with zstd. Give --input-format {}.zst",
    (b"PK\x03\x04",): "a zip archive or a workbook. Give --input-format {}.zip or xlsx",
    (b"PAR1",): "Parquet. Give --input-format parquet",
    (b"ARROW1",): "Feather. Give --input-format feather",
}
"""How files begin that are often taken for UTF-8 text. They only word the refusal."""

_BAD_BYTE = "[\udc80-\udcff]"
_ENCODINGS = {"utf-8": "the default", "cp1252": "Excel on Windows", "cp850": "DOS"}


@contextmanager
def opened(source: Source) -> Iterator[TextIO]:
    """Without a byte-order mark. Bad bytes are kept until `checked` names their line."""
    try:
        with source.plain.open(
            encoding=source.reading.encoding, errors="surrogateescape", newline=""
        ) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except LookupError as error:
        raise Refusal(
            f"--encoding {source.reading.encoding} is not known. Usual ones are utf-8, cp1252 and "
            "utf-16."
        ) from error
    except UnicodeError as error:
        raise _undecodable(source, str(source)) from error


def checked(source: Source, text: str) -> bytes:
    """Some of the file's text as UTF-8."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = 1
        with opened(source) as again:
            # A line is read in pieces, as a file that is no text may have no line ends.
            while (piece := again.readline(LINE_LIMIT)) and not re.search(_BAD_BYTE, piece):
                line += piece.endswith(("\r", "\n"))
        raise _undecodable(source, f"{source}, line {line}") from error


def lines_of(source: Source, text: TextIO, limit: int = LINE_LIMIT) -> Iterator[str]:
    """The further lines of an `opened` file. One of over ``limit`` characters is refused."""
    while line := text.readline(limit + 1):
        if len(line) > limit:
            with opened(source) as again:
                starts = iter(partial(again.readline, limit + 1), "")
                number = next(n for n, start in enumerate(starts, 1) if len(start) > limit)
            raise Refusal(
                f"{source}, line {number}: the line has more than {limit:,} characters, which is "
                "the limit. Check the format and the line ends, or use Parquet."
            )
        yield line


def blocks(source: Source, skip: int = 0) -> Iterator[bytes]:
    """Whole lines below the first ``skip``, without the line ends at the end of the file."""
    with opened(source) as text:
        lines, size = lines_of(source, text), source.work.block_bytes
        for _ in range(skip):
            next(lines, "")
        while block := text.read(size):
            block += next(lines, "")
            yield checked(source, block if len(block) > size else block.rstrip("\r\n"))


def _undecodable(source: Source, where: str) -> Refusal:
    with source.plain.open("rb") as content:
        start = content.read(8)
    causes = (cause for signatures, cause in _SIGNATURES.items() if start.startswith(signatures))
    tried = codecs.lookup(source.reading.encoding).name
    others = [f"--encoding {name} ({use})" for name, use in _ENCODINGS.items() if name != tried]
    usual = f"in another encoding. Name it, such as {' or '.join(others[:2])}"
    cause = next(causes, usual).format(source.format.ending)
    return Refusal(f"{where}: the text is not {source.reading.encoding}. The file is {cause}.")
