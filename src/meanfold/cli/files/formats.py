"""Which format a name states."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from meanfold.cli.options import STANDARD
from meanfold.cli.process.terminal import Refusal

_FAMILIES = {
    **dict.fromkeys(["csv", "tsv", "txt"], "delimited"),
    **dict.fromkeys(["jsonl", "ndjson", "json"], "json"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["feather", "arrow"], "feather"),
    "xlsx": "workbook",
}
PACKINGS = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "zst": "zstd", "zip": "zip"}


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
    packing = steps.pop() if steps[-1] in PACKINGS and len(steps) > 1 else ""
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
            member = Path(only_member(archive, path))
        name = f"{member.name}.zip" if member.suffix[1:].lower() in _FAMILIES else name
    return format_named(name, "--input-format")


def only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """Folders do not count, nor the hidden files that macOS adds."""
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise Refusal(f"{path} holds {len(names)} files. Unpack it, and name the one to read.")
    return names[0]
