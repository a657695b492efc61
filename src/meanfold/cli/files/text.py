"""The lines of a text file, which may be gzipped."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from meanfold.cli.files.formats import format_of
from meanfold.cli.process.terminal import Refusal

_UNDECODED = re.compile("[\udc80-\udcff]")


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError as error:
        raise Refusal(
            f"--encoding {encoding} is not known. Usual ones are utf-8, cp1252 and utf-16."
        ) from error


def compression(path: Path) -> str:
    """The option that tells DuckDB how the file is packed."""
    return f"compression = '{'gzip' if format_of(path).gzipped else 'none'}'"


def lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line with its line end, and without a byte-order mark."""
    opener = gzip.open if format_of(path).gzipped else open
    codec = "utf-8-sig" if is_utf8(encoding) else encoding
    wrong = (
        f"the text is not {encoding}. Give its encoding, such as --encoding cp1252 "
        "(Excel on Windows) or --encoding utf-16."
    )
    try:
        # Bad bytes are kept until their line is reached, so that the message can name it.
        with opener(path, "rt", encoding=codec, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                if not line.isascii() and _UNDECODED.search(line):
                    raise Refusal(f"{path}, line {number}: {wrong}")
                yield line
    except (UnicodeError, LookupError) as error:
        raise Refusal(f"{path}: {wrong}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(f"{path} is not a whole gzip file: {error}.") from error
