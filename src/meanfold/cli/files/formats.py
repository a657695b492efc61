"""The format that a file's name states, and the unpacking and packing of compressed files."""

import bz2
import gzip
import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from meanfold.cli.options import STANDARD
from meanfold.cli.workspace import Workspace
from meanfold.errors import FileError

Family = Literal["delimited", "json", "parquet", "feather", "workbook"]
"""The formats of one family share a reader and a writer."""

_FAMILIES: dict[str, Family] = {
    "csv": "delimited",
    "tsv": "delimited",
    "txt": "delimited",
    "jsonl": "json",
    "ndjson": "json",
    "json": "json",
    "parquet": "parquet",
    "pq": "parquet",
    "feather": "feather",
    "arrow": "feather",
    "xlsx": "workbook",
}
_PACKINGS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zip": "zip"}

# A small file must not flood the disk or the memory. It is refused if its content exceeds both this
# many bytes and this many times its size.
_SMALL_CONTENT = 250_000_000
_PACKING_RATIO = 500

_CHUNK_BYTES = 1 << 20
_PADDING = b"\0 \t\r\n"
"""The bytes that may follow a compressed stream. No stream starts with any of them."""

_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error)
"""What the decompressors raise for a damaged file."""


class FileFormat(NamedTuple):
    """A format such as ``csv.gz``: the ending of the content, and that of any compression."""

    ending: str
    packing: str = ""

    def __str__(self) -> str:
        return f"{self.ending}.{self.packing}" if self.packing else self.ending

    @property
    def family(self) -> Family:
        return _FAMILIES[self.ending]

    @property
    def is_typed(self) -> bool:
        """Whether a column's type is declared, so that the next file will share it."""
        return self.family in ("parquet", "feather")

    @property
    def is_grid(self) -> bool:
        """Whether it is a grid of cells that people edit, which may have titles or totals."""
        return self.family in ("delimited", "workbook")


def format_named(name: str, option: str) -> FileFormat:
    """Return the format in which a name ends. A refusal suggests ``option`` to state it."""
    endings = name.lower().split(".")
    packing = ""
    if len(endings) > 1 and endings[-1] in _PACKINGS:
        packing = endings.pop()
    if endings[-1] not in _FAMILIES:
        raise FileError(
            "{name} names no format.",
            "It must end in .csv, .tsv, .jsonl, .json, .parquet, .feather or .xlsx, and may add "
            ".gz, .zip, .zst, .bz2 or .xz. Or give {option} csv or the like.",
            name=name,
            option=option,
        )
    return FileFormat(endings[-1], packing)


def input_format(path: Path, stated: str | None) -> FileFormat:
    """Return the format that an option has ``stated``, or else that of the input's name.

    A folder is Parquet, a pipe is CSV, and a zip archive has the format of the file in it.
    """
    if stated:
        return format_named(stated, "the option")
    if path.is_dir():
        return FileFormat("parquet")
    if path == STANDARD or not (path.is_file() or path.suffix):
        return FileFormat("csv")
    name = path.name
    if name.lower().endswith(".zip") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            member = Path(_only_member(archive, path))
        if member.suffix[1:].lower() in _FAMILIES:
            name = f"{member.name}.zip"
    return format_named(name, "--input-format")


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """Return the one file in an archive. Folders, and the hidden files of macOS, do not count."""
    members = []
    for member in archive.namelist():
        file_name = member.rpartition("/")[2]
        if file_name and not file_name.startswith("."):
            members.append(member)
    if len(members) != 1:
        raise FileError(
            "{path} holds {count} files.",
            "Unpack it, and name the one to read.",
            path=path,
            count=len(members),
        )
    return members[0]


# Unpacking


def unpacked(path: Path, file_format: FileFormat, work: Workspace) -> Path:
    """Return a plain file with the content of the input, which can be read more than once."""
    is_pipe = path == STANDARD or not (path.is_file() or path.is_dir())
    file = _copy_of_pipe(path, work) if is_pipe else path
    if not file_format.packing:
        return file
    plain = work.new_file()
    packed_size = file.stat().st_size
    try:
        with plain.open("wb") as copy:
            for chunk in _content(file, file_format.packing, path):
                copy.write(chunk)
                remedy = "If it is right, unpack it first."
                require_usual_packing(path, packed_size, copy.tell(), remedy)
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # This is the system's fault, not the file's.
            raise
        raise FileError(
            "{path} is not a whole {packing} file ({cause}).",
            "Copy it again or, if its name is wrong, give --input-format.",
            path=path,
            packing=_PACKINGS[file_format.packing],
            cause=str(error),
        ) from error
    return plain


def require_usual_packing(path: Path, packed_size: int, content_size: int, remedy: str) -> None:
    """Refuse a file whose content would flood the disk or the memory."""
    if content_size > _SMALL_CONTENT and content_size > _PACKING_RATIO * packed_size:
        raise FileError(
            "{path} unpacks to over {megabytes} MB and over {ratio} times its size, which is the "
            "limit.",
            remedy,
            path=path,
            megabytes=_SMALL_CONTENT // 10**6,
            ratio=_PACKING_RATIO,
        )


def _copy_of_pipe(path: Path, work: Workspace) -> Path:
    file = work.new_file()
    pipe = sys.stdin.buffer if path == STANDARD else path.open("rb")
    with pipe, file.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return file


def _content(file: Path, packing: str, shown_as: Path) -> Iterator[bytes]:
    """Yield the content of a compressed file in chunks."""
    if packing == "xz":
        yield from _content_of_streams(file, lzma.LZMADecompressor)
        return
    if packing == "bz2":
        yield from _content_of_streams(file, bz2.BZ2Decompressor)
        return
    with ExitStack() as stack:
        stream: Any
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            stream = stack.enter_context(archive.open(_only_member(archive, shown_as)))
        elif packing == "gz":
            stream = stack.enter_context(gzip.open(file))
        else:
            stream = stack.enter_context(pa.input_stream(file, "zstd"))
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")


def _content_of_streams(
    file: Path, new_decompressor: Callable[[], lzma.LZMADecompressor | bz2.BZ2Decompressor]
) -> Iterator[bytes]:
    """Yield the content of all streams in an xz or bzip2 file.

    `lzma.open` and `bz2.open` stop in silence at padding between streams, or at a damaged one.
    """
    decompressor = new_decompressor()
    with file.open("rb") as packed:
        for data in iter(partial(packed.read, _CHUNK_BYTES), b""):
            while data:
                if decompressor.eof:
                    data = data.lstrip(_PADDING)
                    if not data:
                        break
                    decompressor = new_decompressor()
                yield decompressor.decompress(data, _CHUNK_BYTES)
                while not (decompressor.eof or decompressor.needs_input):
                    yield decompressor.decompress(b"", _CHUNK_BYTES)
                data = decompressor.unused_data
    if not decompressor.eof:
        raise EOFError("it ends inside a stream")


# Packing


@contextmanager
def packing_into(path: Path, file_format: FileFormat, work: Workspace) -> Iterator[Path]:
    """Give a path for the plain content, and compress that into ``path`` if the format says so."""
    if not file_format.packing and file_format.family != "workbook":
        yield path
        return
    # A zip file, which a workbook is too, is written with seeks. Some volumes refuse those, so it
    # is made in the scratch folder and then copied.
    plain = work.new_file()
    yield plain
    finished = plain
    if file_format.packing:
        finished = work.new_file()
        _pack(plain, finished, file_format.packing, content_name=path.stem)
    shutil.copyfile(finished, path)


def _pack(plain: Path, packed: Path, packing: str, *, content_name: str) -> None:
    """Compress a file. Only zip and gzip keep the ``content_name``."""
    with plain.open("rb") as content, packed.open("wb") as file, ExitStack() as stack:
        stream: Any
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(content_name, "w", force_zip64=True)
        elif packing == "gz":
            stream = gzip.GzipFile(content_name, "wb", compresslevel=6, fileobj=file)
        elif packing == "zst":
            stream = pa.output_stream(file, "zstd")
        elif packing == "xz":
            stream = stack.enter_context(lzma.LZMAFile(file, "wb"))
        else:
            stream = stack.enter_context(bz2.BZ2File(file, "wb"))
        with stream:
            shutil.copyfileobj(content, stream)
