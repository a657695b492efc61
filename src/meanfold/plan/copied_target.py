"""Refusing a column of X that holds the very values of ``y``, whatever name ``y`` has.

A few rows of each column are compared first, so that only a likely copy is converted.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame
from meanfold.data.values import Kind, decoded, kind_of, to_floats
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.reading import have_same_values, refuse_target_among_columns
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.column import TargetColumn

_FEWEST_UNCOMMON = 20
"""With fewer rows outside the commonest label, an honest column could equal the target."""
_ROWS_COMPARED = 8
"""So many rows are compared at the start, and as many where the label first changes."""

_are_copies_allowed = ContextVar("are_copies_allowed", default=False)


@contextmanager
def copies_of_target_allowed() -> Iterator[None]:
    """Let fits take a copy of the target, as those of ``audit`` must in order to report it."""
    token = _are_copies_allowed.set(True)
    try:
        yield
    finally:
        _are_copies_allowed.reset(token)


def require_no_copy_of_target(
    plan: EncoderPlan, rows: TrainingRows, targets: Sequence[TargetColumn]
) -> None:
    """Refuse a column that is encoded or passed on, and that equals one of the ``targets``."""
    names = [name for name in plan.columns if name not in plan.unused]
    for target, numbers in zip(targets, rows.labels.values, strict=False):
        require_no_copy_among(names, rows.frame, target, numbers, plan.sources)


def require_no_copy_among(
    names: Sequence[str],
    frame: Frame,
    target: TargetColumn,
    numbers: np.ndarray,
    converted: Sequence[str] = (),
) -> None:
    """Refuse any of the named columns that equals a target.

    ``numbers`` stand for its labels, or the first of them. ``converted`` columns are read anyway.
    """
    # scikit-learn's checks of an estimator take the labels from a column of their array.
    if not frame.has_text_labels or frame.n_rows <= _FEWEST_UNCOMMON or _are_copies_allowed.get():
        return
    first_change = int((numbers != numbers[0]).argmax())
    compared = np.add.outer([0, first_change], np.arange(_ROWS_COMPARED))
    compared = np.unique(compared.clip(max=frame.n_rows - 1))
    labels = target.values.take(compared)
    for name in _agreeing_columns(names, converted, frame, compared, labels):
        if have_same_values(frame.column(name), target.values) and _is_varied(target.values):
            refuse_target_among_columns(name)


def _agreeing_columns(
    names: Sequence[str], converted: Sequence[str], frame: Frame, rows: Integers, labels: pa.Array
) -> Iterator[str]:
    """Yield the columns that hold these ``labels`` in these ``rows``."""
    typed = [name for name in names if frame.has_number_type(name)]
    if typed and kind_of(labels.type) == Kind.NUMBER:
        numbers, wanted = frame.numbers_at(typed, rows), to_floats(labels)
        yield from compress(typed, ((numbers == wanted) | np.isnan(wanted)).all(axis=1))
    skipped, sources = set(typed), set(converted)
    for name in names:
        if name in skipped:
            continue
        try:
            # The columns of keys are converted anyway.
            values = frame.column(name).take(rows) if name in sources else frame.rows_of(name, rows)
        except (ValueError, OverflowError, pa.ArrowException):
            continue  # What only passes through may hold values that Arrow cannot read.
        if have_same_values(values, labels):
            yield name


def _is_varied(labels: pa.Array) -> bool:
    counts = pc.value_counts(decoded(labels).drop_null()).field("counts").to_numpy()
    return bool(counts.sum() - counts.max() >= _FEWEST_UNCOMMON)
