"""The ids from which folds are derived. They are the same in memory and on DuckDB."""

import duckdb
import numpy as np

from meanfold.cli.files.source import Column, Source
from meanfold.cli.process.terminal import Refusal, counted
from meanfold.cli.values.cells import Cells
from meanfold.schemes.fold_assignment import PRIME, fold_of_id


def require_several_folds(source: Source, n_folds: int, seed: int) -> None:
    """The numbers of a handful of rows may all lead to one fold."""
    if len(set(fold_of_id(np.arange(min(source.rows, 100)), n_folds, seed))) < 2:
        raise Refusal(
            f"{source.path} has only {counted(source.rows, 'row')}, too few for folds. "
            "Give more rows, or --cv expanding."
        )


def group_ids(cells: Cells, column: Column, n_folds: int, seed: int) -> str:
    """A table of each row's group as an integer ``id``, in row order, for ``Folds(by=...)``.

    Arbitrary ids could send a few groups all to one fold. A fold depends only on the id modulo
    `PRIME`, so the groups are shuffled, and then dealt around remainders that reach every fold.
    """
    source = cells.source
    rows = (
        f"(SELECT rowid AS record, {cells.text(column, tidied=True)} AS level FROM {source.table})"
    )
    shuffled = fold_of_id(duckdb.SQLExpression("min(record)"), PRIME, seed)
    turns = source.work.store(
        f"SELECT level FROM {rows} GROUP BY level ORDER BY {shuffled}, min(record)"
    )
    if source.work.first(f"SELECT count(*) FROM {turns}")[0] < 2:
        raise Refusal(
            f"--group {column.name} has a single value, so no row could see any other. "
            "Name a column with at least two."
        )
    _, remainders = np.unique(fold_of_id(np.arange(50 * n_folds), n_folds, seed), return_index=True)
    return source.work.store(
        f"SELECT {remainders.tolist()}[turns.rowid % {len(remainders)} + 1] "
        f"+ turns.rowid * {PRIME} AS id FROM {rows} AS data JOIN {turns} AS turns "
        "ON data.level IS NOT DISTINCT FROM turns.level ORDER BY record"
    )
