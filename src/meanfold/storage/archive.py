"""The container: a ZIP archive, written atomically and checked as it is read."""

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from meanfold.errors import FileError, UnknownClassError

VERSION = 3
DESCRIPTION = "meanfold.json"

_ZIP_MAGIC = b"PK\x03\x04"
_FIRST_NAME_AT = 30
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,  # how Arrow and seek() report a wrong offset
    RuntimeError,
    TypeError,
    ValueError,
)
"""What parsers raise on bytes or fields that are not what they should be."""


def write_archive(
    file: IO[bytes], description: dict[str, Any], tables: Iterable[tuple[str, pa.Table]]
) -> None:
    text = json.dumps({"version": VERSION, **description}, indent=1, allow_nan=False)
    whole = io.BytesIO()  # ZipFile seeks back to each header, which some mounted stores forbid
    with zipfile.ZipFile(whole, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same encoder always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)
        for name, table in tables:
            archive.writestr(zipfile.ZipInfo(name), memoryview(arrow_file(table)))
    file.write(whole.getbuffer())


def arrow_file(table: pa.Table) -> pa.Buffer:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` once it is wholly on disk."""
    target = path.resolve()  # a link keeps pointing at the encoder
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {str(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot save to {str(path)!r}, which is a folder or device. Name a file.")
    draft = target.with_name(f".meanfold-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    # The rename is durable only once the folder is, but not every file system can sync a folder.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@dataclass
class Archive:
    """An open file of a version that this release reads."""

    members: zipfile.ZipFile
    description: dict[str, Any]

    def table(self, name: str) -> pa.Table:
        table = pa.ipc.open_file(self.members.read(name)).read_all()  # read() checks the CRC
        table.validate(full=True)
        return table


@contextmanager
def open_archive(file: IO[bytes], shown: str) -> Iterator[Archive]:
    """Whatever cannot be parsed inside the block is reported as corruption of ``shown``."""
    _require_whole(file, shown)
    with _as_corruption(shown):
        members = zipfile.ZipFile(file)
        description = json.loads(members.read(DESCRIPTION))
        newer = description["version"] > VERSION
    if newer:
        raise FileError(
            f"{shown} has format version {description['version']}, which is newer than this "
            f"meanfold reads ({VERSION}). Upgrade meanfold to load it."
        )
    with _as_corruption(shown):
        yield Archive(members, description)


def _require_whole(file: IO[bytes], shown: str) -> None:
    """The first member's name marks a file as ours even when the archive's index is cut off."""
    name = DESCRIPTION.encode()
    head = file.read(_FIRST_NAME_AT + len(name))
    if not (_ZIP_MAGIC.startswith(head[:4]) and name.startswith(head[_FIRST_NAME_AT:])):
        raise FileError(
            f"{shown} is not a meanfold encoder file. load reads only what TargetEncoder.save "
            "wrote, and never a pickle."
        )
    with _as_corruption(shown):
        whole = zipfile.is_zipfile(file)
    if not whole:
        raise FileError(
            f"{shown} is truncated: it ends after {file.seek(0, os.SEEK_END):,} bytes, without "
            "its index. Copy or save it again."
        )


@contextmanager
def _as_corruption(shown: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, UnknownClassError):
        raise
    except _DAMAGE as error:
        raise FileError(
            f"{shown} is corrupt ({type(error).__name__}: {error}). Copy or save it again."
        ) from error
