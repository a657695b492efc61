"""Parquet and Feather: one file, or a folder of parts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from meanfold.cli.files.source import Source
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.values.spelling import MOST_DIGITS, TEXT, usual_type

_ENDINGS = {"parquet": (".parquet", ".pq", ".parq", ""), "feather": (".feather", ".arrow")}
_UUIDS = {"arrow_extensions_enabled": True} if int(pa.__version__.split(".")[0]) >= 21 else {}


def read_columnar(source: Source) -> tuple[Sequence[str], Iterable[pa.Table]]:
    root = source.plain.absolute()
    paths = list(map(str, _parts(source, root) if root.is_dir() else [root]))
    # Spark's timestamps would overflow as nanoseconds after the year 2262.
    parquet = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us", pre_buffer=False, **_UUIDS)
    format_ = parquet if source.format.family == "parquet" else "feather"
    readable = usual_type if format_ is parquet else _without_views
    with _as_refusal(source):
        fragments = ds.dataset(paths, format=format_).get_fragments()
        as_stored = [fragment.physical_schema for fragment in fragments]
        for field in chain.from_iterable(as_stored):
            _require_readable(source, field)
        schemas = [
            pa.schema((field.name, readable(field.type)) for field in stored)
            for stored in as_stored
        ]
        folders = Path(paths[0]).relative_to(root).parent.parts
        names = [folder.partition("=")[0] for folder in folders if "=" in folder]
        partitions = pa.schema((name, TEXT) for name in names if name not in schemas[0].names)
        schema = pa.unify_schemas([*schemas, partitions], promote_options="permissive")
        hive = ds.partitioning(partitions, flavor="hive") if partitions else None
        dataset = ds.dataset(
            paths, schema, format_, partitioning=hive, partition_base_dir=str(root)
        )

    def tables() -> Iterator[pa.Table]:
        yield schema.empty_table()
        with _as_refusal(source):
            for batch in dataset.to_batches(batch_readahead=2, fragment_readahead=1):
                for name, cells in zip(schema.names, batch.columns, strict=True):
                    _require_near_times(source, name, cells)
                yield pa.table(batch)

    source.place, source.untyped = lambda record: f"row {record + 1}", partitions.names
    stored = [f"c{at}" for at in range(len(schema))]
    return schema.names, (table.rename_columns(stored) for table in tables())


def _require_readable(source: Source, column: pa.Field) -> None:
    if getattr(column.type, "precision", 0) > MOST_DIGITS:
        raise Refusal(
            f"{source}: {column.name!r} holds decimals of more than {MOST_DIGITS} digits. Save the "
            "column as text, or with fewer digits."
        )
    for field in _with_inner_fields(column):
        if field is not column and pa.types.is_decimal256(field.type):
            raise Refusal(
                f"{source}: {column.name!r} holds 256-bit decimals in lists or records. Save them "
                "as text, or as 128-bit decimals."
            )
        # Unless pandas has registered the extension, its name is only in the metadata.
        unregistered = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
        if getattr(field.type, "extension_name", unregistered) == "pandas.period":
            raise Refusal(
                f"{source}: {column.name!r} holds pandas periods, which are stored as mere counts. "
                "Save the column after .astype(str) or .dt.to_timestamp()."
            )


def _require_near_times(source: Source, name: str, cells: pa.Array) -> None:
    """DuckDB counts in microseconds, and fails for good on a time that does not fit them."""
    type_ = cells.type
    if pa.types.is_dictionary(type_):
        _require_near_times(source, name, cells.dictionary)
    elif pa.types.is_struct(type_):
        for field in cells.flatten():
            _require_near_times(source, name, field)
    elif isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        _require_near_times(source, name, cells.values)
    elif pa.types.is_timestamp(type_) and type_.unit in ("s", "ms"):
        try:
            cells.cast(pa.timestamp("us", type_.tz))
        except pa.ArrowInvalid as error:
            raise Refusal(
                f"{source}: {name!r} holds a time that is over 290,000 years away. Check its "
                f"unit, which is {type_.unit!r}, or make the value missing."
            ) from error


def _with_inner_fields(field: pa.Field) -> Iterator[pa.Field]:
    yield field
    for at in range(field.type.num_fields):
        yield from _with_inner_fields(field.type.field(at))


def _without_views(type_: pa.DataType) -> pa.DataType:
    """Polars writes text as views, from which Arrow cannot take rows."""
    if pa.types.is_dictionary(type_):
        return pa.dictionary(type_.index_type, _without_views(type_.value_type))
    if pa.types.is_struct(type_):
        return pa.struct(field.with_type(_without_views(field.type)) for field in type_)
    if pa.types.is_large_list(type_):
        return pa.large_list(_without_views(type_.value_type))
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(_without_views(type_.value_type), type_.list_size)
    if type_ == pa.binary_view():
        return pa.large_binary()
    return TEXT if type_ == pa.string_view() else type_


@contextmanager
def _as_refusal(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OSError) as error:
        cause = str(error).splitlines()[0].rpartition("': ")[2]
        raise Refusal(
            f"{source} cannot be read as {source.format.family.title()}. {cause}"
        ) from error


def _parts(source: Source, folder: Path) -> list[Path]:
    """The data files of a folder, with part-2 before part-10."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise Refusal(
            f"{source} is a Delta or Iceberg table, whose files also hold deleted rows. "
            "Export it as plain Parquet."
        )
    endings = _ENDINGS[source.format.family]
    parts = [path for path in _files(source, folder, set()) if path.suffix.lower() in endings]
    if not parts:
        raise Refusal(f"The folder {source} has no Parquet files. For other formats, name a file.")
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _files(source: Source, folder: Path, entered: set[Path]) -> Iterator[Path]:
    """The files in a folder and below it, also through links, without the hidden ones."""
    if folder.resolve() in entered:
        raise Refusal(
            f"A link leads to {folder.resolve()} a second time, so {source} would have its rows "
            "twice. Remove the link."
        )
    entered.add(folder.resolve())
    for path in folder.iterdir():
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir():
            yield from _files(source, path, entered)
        elif path.is_file():
            yield path
        elif not path.exists():
            raise Refusal(
                f"{path} is a link to nothing, so rows may be lacking. Mend or remove it."
            )
