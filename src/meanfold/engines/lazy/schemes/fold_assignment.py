"""The fold of each row, as a column."""

import narwhals.stable.v2 as nw
import pyarrow as pa

from meanfold.data.values import Kind, kind_of
from meanfold.engines.lazy.backends import Lazy
from meanfold.engines.lazy.source import Source, is_fraction
from meanfold.schemes import Folds
from meanfold.schemes.fold_assignment import PRIME, fold_of_id

FOLD = "fold"


def with_fold(source: Source, rows: Lazy, folds: Folds, seed: int) -> Lazy:
    """Numbers and times fall as `deal_by_value` deals them; other values, by the engine's hash."""
    name, engine = folds.columns[0], source.engine
    rows, value = rows.with_columns(source.value(name).alias(FOLD)), nw.col(FOLD)
    if folds.by is None:
        return rows
    kind = source.value_type(name)
    if kind_of(kind).is_datetime:
        rows = engine.add(rows, {"id": engine.epoch(FOLD, kind, "us")})
    elif kind in (pa.int64(), pa.bool_()):
        rows = rows.with_columns(id=value)
    elif kind_of(kind) == Kind.NUMBER and kind != pa.float64():  # too long for 64 bits
        rows = engine.add(rows, {"id": engine.col(FOLD) % PRIME})
    else:
        rows = engine.add(rows, {"id": engine.hash(FOLD)})
    identifier: nw.Expr = nw.when(~value.is_null()).then(nw.col("id").cast(nw.Int64))
    if kind == pa.float64():
        whole = nw.when(~is_fraction(value) & (value.abs() < 2.0**63)).then(value)
        identifier = nw.coalesce(whole.cast(nw.Int64), identifier)
    rows = rows.with_columns(id=identifier.fill_null(0))
    # Natively, as narwhals would take each remainder twice to mend a sign that is already right.
    rows = engine.add(rows, {FOLD: fold_of_id(engine.col("id"), folds.n_folds, seed)})
    return rows.with_columns(nw.col(FOLD).cast(nw.Int8)) if folds.n_folds <= 128 else rows
