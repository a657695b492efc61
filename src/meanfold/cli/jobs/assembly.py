"""An output file: the encoded columns, beside the other columns as they were written."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from meanfold.cli.files.formats import Format, format_of
from meanfold.cli.files.header import folded
from meanfold.cli.files.source import Column
from meanfold.cli.files.writing import write
from meanfold.cli.process.terminal import Refusal
from meanfold.cli.process.workspace import quoted
from meanfold.cli.values.cells import Cells
from meanfold.errors import listed
from meanfold.plan.outputs import Plan


def write_encoded(cells: Cells, plan: Plan, table: str, path: Path) -> None:
    """Write a source with the encoded columns of ``table``, which has its rows in their order."""
    source, to = cells.source, format_of(path)
    separator = _separator(cells, to)
    with_commas = (
        to.family == "delimited" == source.format.family
        and separator != ","
        and (source.reading.decimal or cells.file_mark) == "comma"
    )
    parts, mixed = [], []
    for name, column in _arranged(cells, plan):
        if column is None:
            value = f"nullif(e{plan.encoded[name]}, 'nan'::DOUBLE)"
            value = f"replace(CAST({value} AS VARCHAR), '.', ',')" if with_commas else value
        else:
            value = _passed(cells, column, to)
            if to.family == "workbook" and _has_numbers_among_words(cells, column):
                mixed.append(name)
        parts.append(f"{value} AS {quoted(name)}")
    query = f"SELECT {', '.join(parts)} FROM {source.table} POSITIONAL JOIN {table}"
    write(query, path, source.work, separator, mixed)


def _arranged(cells: Cells, plan: Plan) -> list[tuple[str, Column | None]]:
    """Each output's name and, unless it is encoded, its source column.

    Names and order are the training file's; columns that it did not have come last.
    """
    source = cells.source
    others = {folded(column.name): column for column in source.columns}
    found = {
        name: others.pop(folded(name))
        for name in cells.settings.columns or plan.columns
        if folded(name) in others
    }
    order = replace(plan, columns=tuple(found)).order
    arranged = [(name, None if name in plan.encoded else found[name]) for name in order]
    arranged += [(column.name, column) for column in others.values()]
    names = Counter(folded(name) for name, _ in arranged)
    if clashing := [name for name, _ in arranged if names[folded(name)] > 1]:
        raise Refusal(
            f"The result for {source.path} would have several columns of one name, as case does "
            f"not count: {listed(clashing)}. Rename a column; or is the file encoded already?"
        )
    return arranged


def _separator(cells: Cells, to: Format) -> str:
    """A CSV file keeps its separator; a new one gets what its name says."""
    source = cells.source
    tabs_wanted, tabs_named = (".tsv" in f.suffix for f in (to, source.format))
    if source.separator and tabs_wanted == tabs_named:
        return source.separator
    return "\t" if tabs_wanted else ","


def _passed(cells: Cells, column: Column, to: Format) -> str:
    family = to.family
    if family == "json" == cells.source.format.family:
        return column.stored
    if family in ("delimited", "workbook") and (column.is_list or column.is_nested):
        return f"CAST(to_json({column.value}) AS VARCHAR)"
    if family == "workbook" and column.type.startswith("DECIMAL"):
        return f"CAST({column.value} AS DOUBLE)"
    is_mixed = family == "parquet" and _has_numbers_among_words(cells, column)
    needs_type = is_mixed or (family != "delimited" and column.untyped)
    return _typed(cells, column) if needs_type else column.value


def _typed(cells: Cells, column: Column) -> str:
    """Text that is all numbers or booleans gets that type, and the training file's if it fits."""
    kind = cells.kind(column)
    usual = cells.settings.kinds.get(folded(column.name), kind)
    wider = (kind, usual) == ("integer", "number") or usual in ("text", "amount")
    if wider or not cells.profile(column).known:
        kind = usual
    if kind == "boolean":
        return f"CAST({cells.known(column)} AS BOOLEAN)"
    if kind in ("integer", "number"):
        with suppress(Refusal):  # an unclear decimal mark: the text loses nothing
            return f"CAST({cells.number(column)} AS {'BIGINT' if kind == 'integer' else 'DOUBLE'})"
    return column.value


def _has_numbers_among_words(cells: Cells, column: Column) -> bool:
    """A sheet's column of numbers is read as text if some cells say ``n/a``."""
    if cells.source.format.family != "workbook" or not column.is_text:
        return False
    words = f"TRY_CAST({column.value} AS DOUBLE) IS NULL AND {column.value} IS NOT NULL"
    numeric = cells.kind(column) in ("integer", "number", "amount")
    return numeric and cells.source.has(words)
