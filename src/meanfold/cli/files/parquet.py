"""Parquet: one file, or a folder of parts."""

import re
from pathlib import Path

import duckdb

from meanfold.cli.files.source import Column, Loaded
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import Workspace, exact_path, quoted


def read_parquet(path: Path, work: Workspace) -> Loaded:
    parts = _parts(path) if path.is_dir() else [path]
    partitions = _partitions(parts[0].relative_to(path))
    # DuckDB takes partitions from the whole path, also from above the folder that was given.
    above = _partitions(parts[0].absolute()) - partitions if partitions else set()
    files = f"[{', '.join(map(exact_path, parts))}]"
    scan = (
        f"read_parquet({files}, union_by_name = true, "
        f"hive_partitioning = {bool(partitions)}, hive_types_autocast = false)"
    )
    try:
        if wide := work.first(f"SELECT name FROM parquet_schema({files}) WHERE precision > 38"):
            raise Refusal(
                f"{path}: {wide[0]!r} holds decimals of more than 38 digits, which DuckDB would "
                "round. Save the column as text, or with fewer digits."
            )
        schema = work.db.sql(f"FROM {scan}")
        columns = [
            Column(name, f"c{at}", str(type_), untyped=name in partitions)
            for at, (name, type_) in enumerate(zip(schema.columns, schema.types, strict=True))
            if name not in above
        ]
        cells = ", ".join(f"{quoted(column.name)} AS {column.stored}" for column in columns)
        table = work.store(f"SELECT {cells} FROM {scan}")
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise Refusal(f"{path} cannot be read as Parquet. {cause}") from error
    return Loaded(table, columns, lambda record: f"row {record + 1}")


def _partitions(part: Path) -> set[str]:
    return {folder.partition("=")[0] for folder in part.parent.parts if "=" in folder}


def _parts(folder: Path) -> list[Path]:
    """The data files of a folder, with part-2 before part-10."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise Refusal(
            f"{folder} is a Delta or Iceberg table, whose files also hold deleted rows. "
            "Export it as plain Parquet."
        )
    parts = [
        file
        for file in folder.rglob("*")
        if file.is_file()
        and file.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and not any(step.startswith((".", "_")) for step in file.relative_to(folder).parts)
    ]
    if not parts:
        raise Refusal(f"The folder {folder} has no Parquet files. For other formats, name a file.")
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
