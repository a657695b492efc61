"""Unpacking a compressed input, and packing a result."""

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
from typing import Any

import pyarrow as pa

from meanfold.cli.files.formats import PACKINGS, Format, only_member
from meanfold.cli.files.limits import require_usual_packing
from meanfold.cli.options import STANDARD
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace

_CHUNK = 1 << 20
_PADDING = b"\0 \t\r\n"
"""What may follow a compressed stream. No stream starts with any of these."""


def unpacked(path: Path, format_: Format, work: Workspace) -> Path:
    """A plain file with the same content, which can be read more than once."""
    file = path
    if path == STANDARD or not (path.is_file() or path.is_dir()):
        file = work.new_file()
        with (
            sys.stdin.buffer if path == STANDARD else path.open("rb") as pipe,
            file.open("wb") as copy,
        ):
            shutil.copyfileobj(pipe, copy)
    if not format_.packing:
        return file
    plain, size = work.new_file(), file.stat().st_size
    try:
        with plain.open("wb") as copy:
            for chunk in _content(file, format_.packing, path):
                copy.write(chunk)
                require_usual_packing(path, size, copy.tell(), "If it is right, unpack it first.")
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise Refusal(
            f"{path} is not a whole {PACKINGS[format_.packing]} file ({error}). Copy it again or, "
            "if its name is wrong, give --input-format."
        ) from error
    return plain


def _content(file: Path, packing: str, named: Path) -> Iterator[bytes]:
    if packing in ("xz", "bz2"):
        yield from _streams(file, lzma.LZMADecompressor if packing == "xz" else bz2.BZ2Decompressor)
        return
    with ExitStack() as stack:
        stream: Any
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            stream = stack.enter_context(archive.open(only_member(archive, named)))
        elif packing == "gz":
            stream = stack.enter_context(gzip.open(file))
        else:
            stream = stack.enter_context(pa.input_stream(file, "zstd"))
        yield from iter(partial(stream.read, _CHUNK), b"")


def _streams(file: Path, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """The content of all streams in a file.

    `lzma.open` and `bz2.open` stop in silence at padding between streams, or at a damaged one.
    """
    decompressor = new_decompressor()
    with file.open("rb") as packed:
        while data := packed.read(_CHUNK):
            while data := data.lstrip(_PADDING) if decompressor.eof else data:
                if decompressor.eof:
                    decompressor = new_decompressor()
                yield decompressor.decompress(data, _CHUNK)
                while not (decompressor.eof or decompressor.needs_input):
                    yield decompressor.decompress(b"", _CHUNK)
                data = decompressor.unused_data
    if not decompressor.eof:
        raise EOFError("it ends inside a stream")


@contextmanager
def packing_into(path: Path, format_: Format, work: Workspace) -> Iterator[Path]:
    """Give a path for the plain content, and compress that afterwards if the format says so."""
    if not format_.packing and format_.family != "workbook":
        yield path
        return
    yield (result := work.new_file())
    if format_.packing:
        plain, result = result, work.new_file()
        _pack(plain, result, format_.packing, name=path.stem)
    shutil.copyfile(result, path)  # a zip file is written with seeks, which some volumes refuse


def _pack(plain: Path, result: Path, packing: str, name: str) -> None:
    """``name`` is what the content is called, where the format keeps that."""
    with plain.open("rb") as content, result.open("wb") as file, ExitStack() as stack:
        stream: Any
        if packing == "zip":
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(name, "w", force_zip64=True)
        elif packing == "gz":
            stream = gzip.GzipFile(name, "wb", compresslevel=6, fileobj=file)
        elif packing == "zst":
            stream = pa.output_stream(file, "zstd")
        else:
            stream = (lzma.LZMAFile if packing == "xz" else bz2.BZ2File)(file, "wb")
        with stream:
            shutil.copyfileobj(content, stream)
