"""Reading and checking ``y``, ``sample_weight`` and ``groups`` for rows in memory.

Each of them is a vector, or the name of a column of X. A fit reads them through `read_rows`, and a
refresh through the single steps.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.stable.v2 import dependencies

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, read_frame
from meanfold.data.values import (
    Kind,
    as_mixed,
    decoded,
    describe,
    is_list,
    kind_of,
    to_floats,
    to_mask,
)
from meanfold.data.vectors import is_categorical, read_vector
from meanfold.errors import DataError, ParameterError, refuse_weights_of
from meanfold.keys import column_name
from meanfold.levels import Dictionary
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.weights import read_weights
from meanfold.plan.weights_in_memory import WeightedFrame
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.column import TargetColumn
from meanfold.targets.labels import Labels
from meanfold.targets.target import (
    Targets,
    require_missing_together,
    require_positive_class,
    require_weights,
)


class ReadRows(NamedTuple):
    """The checked training rows, and the columns of X that the arguments named."""

    rows: TrainingRows
    label_columns: list[str]
    """The columns that were named as targets or as the weight."""
    group_columns: list[str]
    """The column that was named as ``groups``, if any."""
    vectors: list[TargetColumn]
    """The targets, if they were given as values and not by name."""


def read_rows(
    frame: Frame,
    y: Any,
    sample_weight: Any,
    groups: Any,
    options: EncoderOptions,
    targets: Targets | None,
) -> ReadRows:
    """Read the arguments of a fit. ``targets``, if given, fixes the kinds and the classes."""
    columns, label_columns = target_columns(require_rows(frame), y)
    vectors = [] if label_columns else columns
    weights = None
    if sample_weight is not None:
        weights, weight_columns = read_by_row(frame, sample_weight, "sample_weight")
        label_columns += weight_columns
    group_codes = None
    group_columns: list[str] = []
    if groups is not None:
        options.require_groups_allowed()
        group_values, group_columns = read_by_row(frame, groups, "groups")
        group_codes = _group_codes(group_values)
    labels = read_labels(columns, weights, options, targets)
    rows = TrainingRows(frame, labels, group_codes, options.seed)
    return ReadRows(rows, label_columns, group_columns, vectors)


def require_rows(frame: Frame) -> Frame:
    """Return a frame that has rows and columns."""
    require_not_empty(frame.n_rows, len(frame.names))
    return frame


def require_not_empty(n_rows: int, n_columns: int) -> None:
    """Refuse a table without rows or columns, in the words that scikit-learn expects."""
    if not n_rows or not n_columns:
        raise DataError(
            "X has {what} (shape={shape}) while a minimum of 1 is required.",
            "Give a table with rows and columns.",
            what="0 feature(s)" if n_rows else "no rows: 0 sample(s)",
            shape=(n_rows, n_columns),
        )


# The targets


def target_columns(frame: Frame, y: Any) -> tuple[list[TargetColumn], list[str]]:
    """Return the values of each target, and the names of those that are columns of X."""
    if y is None:
        raise ParameterError(
            "TargetEncoder requires y to be passed, but the target y is None.",
            "Give the labels, or the name of their column.",
            parameter="y",
        )
    if np.isscalar(y):
        return _named_targets(frame, [y])
    if _is_list_of_names(frame, y):
        return _named_targets(frame, y)
    _require_aligned(frame, y, "y")
    columns = _targets_of_values(_as_sized(y, "y"))
    _require_length(frame, len(columns[0].values) if columns else 0, "y")
    _require_absent(frame, columns)
    return columns, []


def _is_list_of_names(frame: Frame, y: object) -> bool:
    """Tell a list of the names of columns from a list of labels that are text."""
    if not isinstance(y, list | tuple) or not 0 < len(y) < len(frame.names):
        return False
    if not all(isinstance(name, str) for name in y):
        return False
    are_columns = [name in frame.position for name in y]
    # A list that cannot be labels is taken for names even if one is misspelt, to say which.
    return all(are_columns) or (len(y) != frame.n_rows and any(are_columns))


def _named_targets(frame: Frame, y: Sequence[Any]) -> tuple[list[TargetColumn], list[str]]:
    names = [column_name(frame.names, column, "target") for column in y]
    return [_target_from(frame, name, name=name) for name in names], names


def _targets_of_values(y: Any) -> list[TargetColumn]:
    """Read a vector as one target, and a table as one target for each of its columns."""
    is_nested = isinstance(y, list | tuple) and len(y) > 0 and np.ndim(y[0]) > 0
    if _has_one_axis(y) and not is_nested:
        name = str(getattr(y, "name", None) or "y")
        values = read_vector(list(y) if isinstance(y, tuple) else y)
        return [TargetColumn(name, values, is_categorical(y))]
    table = read_frame(y)
    names = [f"y{label}" for label in table.labels] if table.library == "numpy" else table.names
    pairs = zip(table.names, names, strict=True)
    return [_target_from(table, column, name=name) for column, name in pairs]


def _target_from(frame: Frame, column: str, *, name: str) -> TargetColumn:
    return TargetColumn(name, frame.column(column), frame.kind(column) == Kind.CATEGORICAL)


def _require_absent(frame: Frame, targets: list[TargetColumn]) -> None:
    """Refuse a target that is still in X: it would be encoded, or reach the model, as a feature."""
    for target in targets:
        name = target.name
        if name in frame.position and have_same_values(frame.column(name), target.values):
            refuse_target_among_columns(name)


def refuse_target_among_columns(column: str) -> NoReturn:
    raise DataError(
        "The target {column!r} is also a column of X, which would leak it.",
        "Drop it from X, or pass its name: y={column!r}.",
        parameter="y",
        column=column,
    )


def have_same_values(one: pa.Array, other: pa.Array) -> bool:
    """Compare two columns, whichever of Arrow's types of numbers or of text they have."""
    kinds = {kind_of(one.type), kind_of(other.type)}
    if kinds == {Kind.NUMBER}:
        return bool(np.array_equal(to_floats(one), to_floats(other), equal_nan=True))
    if kinds == {Kind.TEXT}:
        one, other = (decoded(column).cast(pa.large_string()) for column in (one, other))
    return bool(one.equals(other))


def read_labels(
    columns: list[TargetColumn],
    weights: pa.Array | None,
    options: EncoderOptions,
    targets: Targets | None,
) -> Labels:
    """Turn the targets' values into numbers. Without ``targets``, their kinds are read too."""
    allow_missing = options.scheme.takes_missing_labels
    if targets is None:
        read = [
            column.read(options.target_type, options.pos_label, allow_missing=allow_missing)
            for column in columns
        ]
        targets = Targets(tuple(target for target, _ in read))
        values = [numbers for _, numbers in read]
        require_positive_class(targets, options.pos_label)
    else:
        pairs = zip(columns, targets.each, strict=True)
        values = [column.read_as(target, allow_missing=allow_missing) for column, target in pairs]
    weight = None if weights is None else _checked_weights(weights)
    are_whole = weight is None or bool((weight == np.floor(weight)).all())
    labels = Labels(targets, tuple(values), weight, "repeats" if are_whole else "precisions")
    labels = _without_unlabelled(labels, columns)
    if labels.weight is not None:
        require_weights(0, float(labels.weight.sum()))
    return labels


def _without_unlabelled(labels: Labels, columns: list[TargetColumn]) -> Labels:
    """Give no weight to the rows that have no label. A row must have all labels or none."""
    if not any(column.values.null_count for column in columns):
        return labels
    is_known = np.array([to_mask(column.values.is_valid()) for column in columns])
    n_partly_known = int((is_known.any(axis=0) != is_known.all(axis=0)).sum())
    require_missing_together([column.name for column in columns], n_partly_known)
    return labels.only(is_known[0])


# The weights and the groups


def read_by_row(frame: Frame, argument: Any, parameter: str) -> tuple[pa.Array, list[str]]:
    """Return the values of a vector or of a named column, and a list of that name, if any."""
    if isinstance(argument, str):
        return frame.column(column_name(frame.names, argument, parameter)), [argument]
    _require_aligned(frame, argument, parameter)
    vector = _as_sized(argument, parameter)
    if not _has_one_axis(vector):
        raise DataError(
            "{parameter} must be a vector or a column's name, but has shape {shape}.",
            "Give one value for each row.",
            parameter=parameter,
            shape=vector.shape,
        )
    _require_length(frame, len(vector), parameter)
    return read_vector(vector), []


def _checked_weights(values: pa.Array) -> Floats:
    if kind_of(values.type) not in (Kind.NUMBER, Kind.MISSING):
        refuse_weights_of(describe(values.type))
    weight = to_floats(values)
    is_valid = np.isfinite(weight) & (weight >= 0)
    require_weights(int(np.count_nonzero(~is_valid)), 1)
    return weight


def with_meaning_of_weights(plan: EncoderPlan, frame: Frame, labels: Labels) -> Labels:
    """Return the labels with what their weights mean, as `meanfold.plan.weights` settles it."""
    if labels.weight is None:
        return labels
    meaning = read_weights(plan, WeightedFrame(frame, labels), whole=labels.repeats)
    return replace(labels, weights_are=meaning)


def _group_codes(values: pa.Array) -> Integers:
    """Number the groups in their sort order, so that folds do not depend on the column's type."""
    dictionary, codes = Dictionary.of(as_mixed(values) if is_list(values.type) else values)
    rank = np.empty(len(dictionary), np.int32)
    rank[pc.sort_indices(dictionary.values).to_numpy()] = np.arange(len(dictionary))
    return rank.take(codes)


# Checks of any vector


def _has_one_axis(values: object) -> bool:
    """A list has no shape, and counts as a vector."""
    return not hasattr(values, "shape") or len(values.shape) == 1


def _as_sized(argument: Any, parameter: str) -> Any:
    """Return the argument as something that has a length and an order."""
    if hasattr(argument, "__len__") and not isinstance(argument, Mapping | Set):
        return argument
    if hasattr(argument, "__array__"):
        return np.asarray(argument)
    raise ParameterError(
        "{parameter} must be a list, an array, a series or a column's name, not {type}.",
        "Give one value for each row.",
        parameter=parameter,
        type=type(argument).__name__,
    )


def _require_length(frame: Frame, length: int, parameter: str) -> None:
    if length != frame.n_rows:
        raise DataError(
            "X has {rows:,} rows but {parameter} has {length:,}.",
            "Give one value for each row.",
            parameter=parameter,
            rows=frame.n_rows,
            length=length,
        )


def _require_aligned(frame: Frame, argument: Any, parameter: str) -> None:
    """Refuse a pandas object whose index is that of X in another order."""
    is_pandas = dependencies.is_pandas_series(argument) or dependencies.is_pandas_dataframe(
        argument
    )
    if frame.library != "pandas" or not is_pandas or len(argument) != frame.n_rows:
        return
    index, other = frame.native.index, argument.index
    if not index.equals(other) and other.isin(index).all() and index.isin(other).all():
        raise DataError(
            "{parameter} has the same index labels as X in another order, and rows are matched by "
            "position.",
            "Pass {parameter}.loc[X.index] to match by label, or {parameter}.to_numpy().",
            parameter=parameter,
        )
