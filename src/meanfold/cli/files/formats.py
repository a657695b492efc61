"""Which format a name states, and packing and unpacking the compressed ones."""

import bz2
import gzip
import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from meanfold.cli.options import STANDARD
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace

_FAMILIES = {
    **dict.fromkeys(["csv", "tsv", "txt"], "delimited"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["feather", "arrow"], "feather"),
    "xlsx": "workbook",
}
_PACKINGS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zip": "zip"}
_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    "gz": partial(gzip.open, compresslevel=6),
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda path, mode: (pa.input_stream if mode == "rb" else pa.output_stream)(path, "zstd"),
    "": open,
}


class Format(NamedTuple):
    ending: str
    packing: str = ""

    def __str__(self) -> str:
        return f"{self.ending}.{self.packing}".rstrip(".")

    @property
    def family(self) -> str:
        return _FAMILIES[self.ending]

    @property
    def is_typed(self) -> bool:
        """Whether a column's type is declared, so that the next file will share it."""
        return self.family in ("parquet", "feather")


def format_named(name: str, option: str) -> Format:
    steps = name.lower().split(".")
    packing = steps.pop() if steps[-1] in _PACKINGS and len(steps) > 1 else ""
    if steps[-1] not in _FAMILIES:
        raise Refusal(
            f"{name} names no format. It must end in .csv, .tsv, .jsonl, .json, .parquet, .feather "
            f"or .xlsx, and may add .gz, .zip, .zst, .bz2 or .xz. Or give {option} csv or the like."
        )
    return Format(steps[-1], packing)


def input_format(path: Path, stated: str | None) -> Format:
    """A folder is Parquet, a pipe is CSV, and an archive has the format of the file in it."""
    if stated:
        return format_named(stated, "the option")
    if path.is_dir():
        return Format("parquet")
    if path == STANDARD or not (path.is_file() or path.suffix):
        return Format("csv")
    name = path.name
    if name.lower().endswith(".zip") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            member = Path(_only_member(archive, path))
        name = f"{member.name}.zip" if member.suffix[1:].lower() in _FAMILIES else name
    return format_named(name, "--input-format")


def unpacked(path: Path, format_: Format, work: Workspace) -> Path:
    """A plain file with the same content, which can be read more than once."""
    file = path
    if path == STANDARD or not (path.is_file() or path.is_dir()):
        with sys.stdin.buffer if path == STANDARD else path.open("rb") as pipe:
            file = _copy(pipe, work.new_file())
    if not format_.packing:
        return file
    try:
        with _opened(file, format_.packing, "rb", path) as packed:
            return _copy(packed, work.new_file())
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise Refusal(
            f"{path} is not a whole {_PACKINGS[format_.packing]} file ({error}). Copy it again or, "
            "if its name is wrong, give --input-format."
        ) from error


@contextmanager
def packing_into(path: Path, format_: Format, work: Workspace) -> Iterator[Path]:
    """Give a path for the plain content, and compress that afterwards if the format says so."""
    if not format_.packing and format_.family != "workbook":
        yield path
        return
    yield (plain := work.new_file())
    archive = work.new_file()  # a zip file is written with seeks, which some volumes refuse
    with plain.open("rb") as content, _opened(archive, format_.packing, "wb", path) as packed:
        shutil.copyfileobj(content, packed)
    shutil.copyfile(archive, path)


@contextmanager
def _opened(file: Path, packing: str, mode: str, named: Path) -> Iterator[IO[bytes]]:
    if packing != "zip":
        with _OPENERS[packing](file, mode) as stream:
            yield stream
        return
    with zipfile.ZipFile(file, "r" if mode == "rb" else "w", zipfile.ZIP_DEFLATED) as archive:
        member = _only_member(archive, named) if mode == "rb" else named.stem
        with archive.open(member, archive.mode, force_zip64=True) as stream:  # type: ignore[arg-type]
            yield stream


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """Folders do not count, nor the hidden files that macOS adds."""
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise Refusal(f"{path} holds {len(names)} files. Unpack it, and name the one to read.")
    return names[0]


def _copy(stream: IO[bytes], to: Path) -> Path:
    with to.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return to
