"""Reading Parquet and Feather, as one file or as a folder of parts.

The parts may differ in their types, and folders named like ``year=2024`` add a column of text.
Types that DuckDB would fail on or misread later are refused here, by the name of their column.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from meanfold.cli.files.input_file import FileContent, InputFile, stored_name
from meanfold.cli.values.spelling import MOST_DIGITS, usual_type
from meanfold.data.spelled.cells import TEXT
from meanfold.errors import DataError, FileError

_ENDINGS_OF_PARTS = {"parquet": (".parquet", ".pq", ".parq", ""), "feather": (".feather", ".arrow")}


def read_columnar(file: InputFile) -> FileContent:
    """Open a Parquet or Feather input, and start to read its rows."""
    with _refusing_damage(file):
        dataset, partition_names = _open_dataset(file)
    names = dataset.schema.names
    stored_names = [stored_name(at) for at in range(len(names))]
    blocks = (table.rename_columns(stored_names) for table in _tables(file, dataset))
    return FileContent(names, blocks, lambda row: f"row {row + 1}", untyped=partition_names)


def _open_dataset(file: InputFile) -> tuple[ds.Dataset, list[str]]:
    """Return all parts under one schema, and the names of the columns that the folders add."""
    root = file.plain.absolute()
    parts = _parts_in(file, root) if root.is_dir() else [root]
    paths = [str(part) for part in parts]
    is_parquet = file.format.family == "parquet"
    arrow_format = _parquet_format() if is_parquet else "feather"
    readable_type = usual_type if is_parquet else _without_views

    schemas = []
    for fragment in ds.dataset(paths, format=arrow_format).get_fragments():
        stored = fragment.physical_schema
        for field in stored:
            _require_readable(file, field)
        schemas.append(pa.schema((field.name, readable_type(field.type)) for field in stored))

    folders = parts[0].relative_to(root).parent.parts
    in_folders = [folder.partition("=")[0] for folder in folders if "=" in folder]
    partitions = pa.schema((name, TEXT) for name in in_folders if name not in schemas[0].names)
    dataset = ds.dataset(
        paths,
        pa.unify_schemas([*schemas, partitions], promote_options="permissive"),
        arrow_format,
        partitioning=ds.partitioning(partitions, flavor="hive") if partitions else None,
        partition_base_dir=str(root),
    )
    return dataset, partitions.names


def _parquet_format() -> ds.ParquetFileFormat:
    # Spark's timestamps would overflow as nanoseconds after the year 2262.
    settings = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False}
    if int(pa.__version__.split(".")[0]) >= 21:  # From this version on, Arrow can read UUIDs.
        settings["arrow_extensions_enabled"] = True
    return ds.ParquetFileFormat(**settings)


def _tables(file: InputFile, dataset: ds.Dataset) -> Iterator[pa.Table]:
    yield dataset.schema.empty_table()  # A file without rows still has its columns.
    with _refusing_damage(file):
        for batch in dataset.to_batches(batch_readahead=2, fragment_readahead=1):
            for name, cells in zip(dataset.schema.names, batch.columns, strict=True):
                _require_near_times(file, name, cells)
            yield pa.table(batch)


@contextmanager
def _refusing_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError) as error:
        # Arrow's message begins with the path, which may be that of a scratch file.
        cause = str(error).splitlines()[0].rpartition("': ")[2]
        raise FileError(
            "{file} cannot be read as {format}. {cause}.",
            "Copy it again or, if its name is wrong, give --input-format.",
            file=str(file),
            format=file.format.family.title(),
            cause=cause.rstrip("."),
        ) from error


# Types


def _require_readable(file: InputFile, column: pa.Field) -> None:
    """Refuse decimals that DuckDB cannot hold, and periods, which would be read as numbers."""
    if getattr(column.type, "precision", 0) > MOST_DIGITS:
        raise DataError(
            "{file}: {column!r} holds decimals of more than {limit} digits.",
            "Save the column as text, or with fewer digits.",
            file=str(file),
            column=column.name,
            limit=MOST_DIGITS,
        )
    if any(pa.types.is_decimal256(field.type) for field in _inner_fields(column)):
        raise DataError(
            "{file}: {column!r} holds 256-bit decimals in lists or records.",
            "Save them as text, or as 128-bit decimals.",
            file=str(file),
            column=column.name,
        )
    if any(map(_is_pandas_period, chain([column], _inner_fields(column)))):
        raise DataError(
            "{file}: {column!r} holds pandas periods, which are stored as mere counts.",
            "Save the column after .astype(str) or .dt.to_timestamp().",
            file=str(file),
            column=column.name,
        )


def _inner_fields(field: pa.Field) -> Iterator[pa.Field]:
    """Yield the fields of a list or a record, at any depth."""
    for at in range(field.type.num_fields):
        yield field.type.field(at)
        yield from _inner_fields(field.type.field(at))


def _is_pandas_period(field: pa.Field) -> bool:
    # Unless pandas has registered the extension, its name is only in the metadata.
    in_metadata = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return bool(getattr(field.type, "extension_name", in_metadata) == "pandas.period")


def _require_near_times(file: InputFile, name: str, cells: pa.Array) -> None:
    """Refuse a time that does not fit microseconds. DuckDB counts in those, and fails for good."""
    arrow_type = cells.type
    if pa.types.is_dictionary(arrow_type):
        _require_near_times(file, name, cells.dictionary)
    elif pa.types.is_struct(arrow_type):
        for field in cells.flatten():
            _require_near_times(file, name, field)
    elif isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        _require_near_times(file, name, cells.values)
    elif pa.types.is_timestamp(arrow_type) and arrow_type.unit in ("s", "ms"):
        try:
            cells.cast(pa.timestamp("us", arrow_type.tz))
        except pa.ArrowInvalid as error:
            raise DataError(
                "{file}: {column!r} holds a time that is over 290,000 years away.",
                "Check its unit, which is {unit!r}, or make the value missing.",
                file=str(file),
                column=name,
                unit=arrow_type.unit,
            ) from error


def _without_views(arrow_type: pa.DataType) -> pa.DataType:
    """Replace the view types, in which Polars writes text, as Arrow cannot take rows from them."""
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(arrow_type.index_type, _without_views(arrow_type.value_type))
    if pa.types.is_struct(arrow_type):
        return pa.struct(field.with_type(_without_views(field.type)) for field in arrow_type)
    if pa.types.is_large_list(arrow_type):
        return pa.large_list(_without_views(arrow_type.value_type))
    if pa.types.is_fixed_size_list(arrow_type):
        return pa.list_(_without_views(arrow_type.value_type), arrow_type.list_size)
    if arrow_type == pa.binary_view():
        return pa.large_binary()
    return TEXT if arrow_type == pa.string_view() else arrow_type


# Folders


def _parts_in(file: InputFile, folder: Path) -> list[Path]:
    """Return the data files of a folder in their order, in which part-2 is before part-10."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise FileError(
            "{file} is a Delta or Iceberg table, whose files also hold deleted rows.",
            "Export it as plain Parquet.",
            file=str(file),
        )
    endings = _ENDINGS_OF_PARTS[file.format.family]
    parts = [path for path in _visible_files(file, folder, set()) if path.suffix.lower() in endings]
    if not parts:
        raise FileError(
            "The folder {file} has no Parquet files.",
            "For other formats, name a file.",
            file=str(file),
        )
    return sorted(parts, key=_with_padded_numbers)


def _with_padded_numbers(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _visible_files(file: InputFile, folder: Path, entered: set[Path]) -> Iterator[Path]:
    """Yield the files in a folder and below it, also through links, without the hidden ones."""
    if folder.resolve() in entered:
        raise FileError(
            "A link leads to {folder} a second time, so {file} would have its rows twice.",
            "Remove the link.",
            folder=folder.resolve(),
            file=str(file),
        )
    entered.add(folder.resolve())
    for path in folder.iterdir():
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir():
            yield from _visible_files(file, path, entered)
        elif path.is_file():
            yield path
        elif not path.exists():
            raise FileError(
                "{path} is a link to nothing, so rows may be lacking.",
                "Mend or remove it.",
                path=path,
            )
