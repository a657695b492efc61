"""Which format a path has."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from meanfold.cli.process.terminal import Refusal

Family = Literal["delimited", "json", "parquet", "workbook"]

_FAMILIES: dict[str, Family] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "workbook",
}


@dataclass(frozen=True)
class Format:
    family: Family
    suffix: str

    @property
    def gzipped(self) -> bool:
        return self.suffix.endswith(".gz")


def format_of(path: Path) -> Format:
    """The format that a file's name states. A folder is Parquet."""
    if path.is_dir():
        return Format("parquet", ".parquet")
    for suffix, family in _FAMILIES.items():
        for ending in (suffix, f"{suffix}.gz") if family in ("delimited", "json") else (suffix,):
            if path.name.lower().endswith(ending):
                return Format(family, ending)
    raise Refusal(
        f"The name {path} does not tell its format. It must end in .csv, .tsv or .jsonl "
        "(each also with .gz), .parquet or .xlsx."
    )
