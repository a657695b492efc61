"""Keys that differ only in spelling: stray spaces, the Unicode form of accents, ``1.0`` for ``1``.

The saved encoder, its SQL and its ONNX model take a level as written, so levels are never trimmed.
A stray spelling is read as the training file's usual one, which gives the clean file's encoder.
"""

from collections.abc import Callable

import pyarrow as pa

from meanfold.cli.files.source import Column
from meanfold.cli.process.terminal import Refusal, counted, note
from meanfold.cli.values.cells import Cells
from meanfold.cli.values.spelling import plain, tidy

_FEW_ROWS, _FEW_SHARE = 10, 0.05
"""More strays than both are no slips: the rows that Python or SQL meet will have them too."""


def training_key(cells: Cells, column: Column) -> str:
    """SQL for a key's text, in which each level has its commonest spelling."""
    text = cells.text(column, tidied=False)
    if not _is_mended(cells, column) or not cells.profile(column).untidy:
        return text
    usual = (
        f"(SELECT first(cell ORDER BY n DESC, length(cell), cell) AS level FROM (SELECT "
        f"coalesce({text}, '') AS cell, count(*) AS n FROM {cells.source.table} GROUP BY 1) "
        f"GROUP BY {tidy('cell')})"
    )
    few = max(_FEW_ROWS, _FEW_SHARE * cells.source.rows)
    return _respelled(cells, column, usual, tidy, cells.source.rows if cells.spaces else few)


def new_key(cells: Cells, column: Column, levels: pa.Array) -> str:
    """SQL for a key's text, in which no level is unseen for its spelling alone."""
    is_typed = not column.is_text and cells.spaces != "keep"  # a number has no spelling of its own
    if not is_typed and not _is_mended(cells, column):
        return cells.text(column, tidied=False)
    with cells.source.work.visiting(pa.table({"level": levels})) as view:
        known = f"(SELECT coalesce(level, '') AS level FROM {view})"
        return _respelled(cells, column, known, plain, cells.source.rows)


def _is_mended(cells: Cells, column: Column) -> bool:
    if cells.spaces is None:
        return cells.is_guessed(column)
    return cells.spaces == "ignore" and column.is_text


def _respelled(
    cells: Cells, column: Column, levels: str, form: Callable[[str], str], most: float
) -> str:
    """Read up to ``most`` cells as the ``levels`` that have the same ``form``."""
    source, work, text = cells.source, cells.source.work, cells.text(column, tidied=False)
    strays = work.store(
        f"SELECT cell, n, record, first(level ORDER BY {tidy('level')} <> {tidy('cell')}, level) "
        f"AS level FROM (SELECT coalesce({text}, '') AS cell, count(*) AS n, "
        f"min(rowid) AS record FROM {source.table} GROUP BY 1) "
        f"ANTI JOIN {levels} AS exact ON cell = exact.level JOIN {levels} AS known "
        f"ON {form('cell')} IS NOT DISTINCT FROM {form('level')} GROUP BY cell, n, record"
    )
    found = work.first(f"SELECT record, cell, level, sum(n) OVER () FROM {strays} ORDER BY 1")
    if not found:
        return text
    record, cell, level, count = found
    where = f"{source.path}, {source.place(record)}: {column.name!r} is {cell!r}"
    rows = f"{counted(count, 'row')} in all"
    likeness = f"{level!r}, which differs only in spelling ({rows})"
    if count > most:
        raise Refusal(
            f"{where}, beside {likeness}. Give --spaces keep if these are different levels, or "
            "--spaces ignore, and tidy the column wherever Python, SQL or ONNX use the encoder."
        )
    note(f"{where}, and is read as {likeness}. Python, SQL and ONNX would find it unseen.")
    # A column of its own leaves the cells as written, and needs no join that could reorder rows.
    mended = work.new_name()
    work.db.execute(
        f"ALTER TABLE {source.table} ADD COLUMN {mended} VARCHAR; UPDATE {source.table} "
        f"SET {mended} = level FROM {strays} WHERE cell = coalesce({text}, '')"
    )
    return f"CASE WHEN {mended} IS NULL THEN {text} ELSE nullif({mended}, '') END"
