"""The container of a saved encoder: a ZIP archive of one JSON description and Arrow tables.

This module knows nothing of what they hold. It replaces a file only once the new one is wholly on
disk, and tells a truncated, corrupt, foreign or newer file from a good one.
"""

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from meanfold.errors import FileError, UnknownClassError

VERSION = 3
"""The version of the format that this release writes. It reads all earlier ones too."""
DESCRIPTION = "meanfold.json"
"""The name of the archive's first member."""

_ZIP_MAGIC = b"PK\x03\x04"
_FIRST_NAME_AT = 30
"""The offset in a ZIP file of its first member's name."""


class MissingFolderError(FileError, FileNotFoundError):
    """A `FileError` and a ``FileNotFoundError``, for saving into a folder that does not exist."""

    # Unpickling would find ValueError's __new__ first, which refuses to make an OSError.
    __new__ = FileNotFoundError.__new__  # type: ignore[assignment]


class InconsistencyError(Exception):
    """The parts of a file disagree. `open_archive` reports that as corruption of the file."""


_SIGNS_OF_DAMAGE = (
    InconsistencyError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,  # This is how Arrow and seek() report a wrong offset.
    RuntimeError,
    TypeError,
    ValueError,
)
"""The exceptions that parsers raise on bytes or fields that are not what they should be."""


@dataclass
class Archive:
    """An open file of a version that this release reads."""

    members: zipfile.ZipFile
    description: dict[str, Any]
    """The parsed JSON, which names the tables."""
    folder: str = ""
    """What stands before the names of the tables, if the description is that of one part."""

    def table(self, name: str) -> pa.Table:
        """Read the table ``name``, and check both its checksum and its structure."""
        table = pa.ipc.open_file(self.members.read(self.folder + name)).read_all()
        table.validate(full=True)
        return table


def write_archive(
    file: IO[bytes], description: Mapping[str, Any], tables: Mapping[str, pa.Table]
) -> None:
    """Write the ``description`` and the named ``tables``. Equal contents give equal bytes."""
    text = json.dumps({"version": VERSION, **description}, indent=1, allow_nan=False)
    # ZipFile seeks back to each header, which some mounted stores forbid, so it writes to memory.
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, where a plain name would get the time of writing.
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)
        for name, table in tables.items():
            archive.writestr(zipfile.ZipInfo(name), memoryview(arrow_file(table)))
    file.write(buffer.getbuffer())


def arrow_file(table: pa.Table) -> pa.Buffer:
    """Return the bytes of ``table`` as a compressed Arrow IPC file."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of ``path`` once it is wholly on disk."""
    target = path.resolve()  # A symbolic link stays, and the file that it points at is replaced.
    if not target.parent.is_dir():
        raise MissingFolderError(
            "Cannot save to {path!r}: its folder does not exist.",
            "Create the folder first.",
            path=str(path),
        )
    if target.exists() and not target.is_file():
        raise FileError(
            "Cannot save to {path!r}, which is a folder or device.", "Name a file.", path=str(path)
        )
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


@contextmanager
def open_archive(file: IO[bytes], shown_as: str) -> Iterator[Archive]:
    """Open ``file``, and report whatever the block fails to parse as corruption.

    ``shown_as`` is what messages call the file, such as its quoted path.
    """
    _require_our_file(file, shown_as)
    _require_complete(file, shown_as)
    with _as_corruption(shown_as):
        members = zipfile.ZipFile(file)
        description = json.loads(members.read(DESCRIPTION))
        is_newer = description["version"] > VERSION
    if is_newer:
        raise FileError(
            "{file} has format version {version}, which is newer than this meanfold reads "
            "({newest}).",
            "Upgrade meanfold to load it.",
            file=shown_as,
            version=description["version"],
            newest=VERSION,
        )
    with _as_corruption(shown_as):
        yield Archive(members, description)


def _require_our_file(file: IO[bytes], shown_as: str) -> None:
    """Check the first member's name, which marks a file as ours even if its index is cut off.

    A file that ends within that name passes too, so that it is reported as truncated.
    """
    name = DESCRIPTION.encode()
    head = file.read(_FIRST_NAME_AT + len(name))
    begins_as_zip = _ZIP_MAGIC.startswith(head[: len(_ZIP_MAGIC)])
    if not (begins_as_zip and name.startswith(head[_FIRST_NAME_AT:])):
        raise FileError(
            "{file} is not a meanfold encoder file.",
            "`load` reads only what `TargetEncoder.save` wrote, and never a pickle.",
            file=shown_as,
        )


def _require_complete(file: IO[bytes], shown_as: str) -> None:
    """Check that the archive's index, which comes last, is there."""
    with _as_corruption(shown_as):
        has_index = zipfile.is_zipfile(file)
    if not has_index:
        raise FileError(
            "{file} is truncated: it ends after {size:,} bytes, without its index.",
            "Copy or save it again.",
            file=shown_as,
            size=file.seek(0, os.SEEK_END),
        )


@contextmanager
def _as_corruption(shown_as: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, UnknownClassError):  # Both can happen with a file that is sound.
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise FileError(
            "{file} is corrupt ({cause}).",
            "Copy or save it again.",
            file=shown_as,
            cause=f"{type(error).__name__}: {error}",
        ) from error
