"""Reading the target, the weights and the groups of rows in memory."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.stable.v2 import dependencies

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame, is_categorical, read_frame, read_vector
from meanfold.data.values import Kind, as_mixed, describe, is_list, kind_of, to_floats, to_mask
from meanfold.errors import MeanfoldError
from meanfold.keys import column_name
from meanfold.levels import Dictionary
from meanfold.plan.options import Options
from meanfold.plan.outputs import Plan
from meanfold.plan.weights import WEIGHT, WeightedRows, read_weights
from meanfold.schemes.scheme import TrainingRows, require_groups_apart
from meanfold.targets.column import TargetColumn
from meanfold.targets.labels import Labels
from meanfold.targets.target import (
    Targets,
    require_missing_together,
    require_positive_class,
    require_weights,
)


def read_rows(
    frame: Frame, y: Any, sample_weight: Any, groups: Any, options: Options, targets: Targets | None
) -> tuple[TrainingRows, list[str], list[str]]:
    """The checked rows, the columns of X that are targets or weight, and that of the groups."""
    columns, named = target_columns(require_rows(frame), y)
    weight, codes, group_name = None, None, list[str]()
    if sample_weight is not None:
        weight, weight_name = read_by_row(frame, sample_weight, "sample_weight")
        named += weight_name
    if groups is not None:
        require_groups_apart(not options.scheme.has_splits, options.scheme)
        values, group_name = read_by_row(frame, groups, "groups")
        codes = _group_codes(values)
    labels = read_labels(columns, weight, options, targets)
    return TrainingRows(frame, labels, codes, options.seed), named, group_name


def require_rows(frame: Frame) -> Frame:
    if not all(shape := (frame.n_rows, len(frame.names))):
        what = "0 feature(s)" if frame.n_rows else "no rows: 0 sample(s)"
        raise MeanfoldError(f"X has {what} (shape={shape}) while a minimum of 1 is required.")
    return frame


def with_meaning_of_weights(plan: Plan, frame: Frame, labels: Labels) -> Labels:
    if labels.weight is None:
        return labels
    meaning = read_weights(plan, weighted_rows(frame, labels), whole=labels.repeats)
    return replace(labels, weights_are=meaning)


def weighted_rows(frame: Frame, labels: Labels) -> WeightedRows:
    targets = {f"label{number}": values for number, values in enumerate(labels.values)}

    def with_columns(names: Sequence[str]) -> tuple[nw.LazyFrame[Any], list[str]]:
        plain = [name for name in names if frame.kind(name) != Kind.LIST]
        cell = {f"cell{i}": Dictionary.of(frame.column(name))[1] for i, name in enumerate(plain)}
        return nw.from_native(pa.table({WEIGHT: labels.weight, **targets, **cell})).lazy(), [*cell]

    return WeightedRows(with_columns, list(targets), lambda query: query.collect().to_native())


def target_columns(frame: Frame, y: Any) -> tuple[list[TargetColumn], list[str]]:
    """Each target, and the names of those that are columns of X."""
    if y is None:
        raise MeanfoldError(
            "TargetEncoder requires y to be passed, but the target y is None. Give the labels, or "
            "the name of their column."
        )
    if np.isscalar(y) or _is_list_of_names(frame, y):
        given = [y] if np.isscalar(y) else y
        names = [column_name(frame.names, name, "target") for name in given]
        return [_column_of(frame, name, name) for name in names], names
    _require_aligned(frame, y, "y")
    y = _sized(y, "y")
    nested = isinstance(y, list | tuple) and len(y) and np.ndim(y[0])
    if not nested and len(getattr(y, "shape", "1")) == 1:
        name = getattr(y, "name", None)
        values = read_vector(list(y) if isinstance(y, tuple) else y)
        columns = [TargetColumn(str(name or "y"), values, is_categorical(y))]
    else:
        table = read_frame(y)
        names = table.names if table.library != "numpy" else [f"y{i}" for i in table.labels]
        columns = [_column_of(table, *pair) for pair in zip(table.names, names, strict=True)]
    _require_length(frame, len(columns[0].values) if columns else 0, "y")
    _require_absent(frame, columns)
    return columns, []


def _column_of(frame: Frame, column: str, name: str) -> TargetColumn:
    return TargetColumn(name, frame.column(column), frame.kind(column) == Kind.CATEGORICAL)


def _is_list_of_names(frame: Frame, y: object) -> bool:
    if not isinstance(y, list | tuple) or not 0 < len(y) < len(frame.names):
        return False
    found = [name in frame.position for name in y if isinstance(name, str)]
    return len(found) == len(y) and (all(found) or (len(y) != frame.n_rows and any(found)))


def _require_absent(frame: Frame, columns: list[TargetColumn]) -> None:
    """A target that is still in X would be encoded, or handed to the model, as a feature."""
    for column in columns:
        if column.name in frame.position and _same(frame.column(column.name), column.values):
            raise MeanfoldError(
                f"The target {column.name!r} is also a column of X, which would leak it. Drop it "
                f"from X, or pass its name: y={column.name!r}."
            )


def _same(one: pa.Array, other: pa.Array) -> bool:
    if kind_of(one.type) == kind_of(other.type) == Kind.NUMBER:
        return bool(np.array_equal(to_floats(one), to_floats(other), equal_nan=True))
    return bool(one.equals(other))


def read_by_row(frame: Frame, given: Any, role: str) -> tuple[pa.Array, list[str]]:
    """A vector or the column that it names, and that name."""
    if isinstance(given, str):
        return frame.column(column_name(frame.names, given, role)), [given]
    _require_aligned(frame, given, role)
    given = _sized(given, role)
    if len(getattr(given, "shape", "1")) != 1:
        raise MeanfoldError(
            f"{role} must be a vector or a column's name, but has shape {given.shape}."
        )
    _require_length(frame, len(given), role)
    return read_vector(given), []


def _sized(given: Any, role: str) -> Any:
    if isinstance(given, Mapping | Set) or not hasattr(given, "__len__"):
        if not hasattr(given, "__array__"):
            raise MeanfoldError(
                f"{role} must be a list, an array, a series or a column's name, not a "
                f"{type(given).__name__}."
            )
        return np.asarray(given)
    return given


def _require_length(frame: Frame, length: int, role: str) -> None:
    if length != frame.n_rows:
        raise MeanfoldError(
            f"X has {frame.n_rows:,} rows but {role} has {length:,}. Give one value for each row."
        )


def _require_aligned(frame: Frame, given: Any, role: str) -> None:
    indexed = dependencies.is_pandas_series(given) or dependencies.is_pandas_dataframe(given)
    if frame.library != "pandas" or not indexed or len(given) != frame.n_rows:
        return
    own, other = frame.native.index, given.index
    if not own.equals(other) and other.isin(own).all() and own.isin(other).all():
        raise MeanfoldError(
            f"{role} has the same index labels as X in another order, and rows are matched by "
            f"position. Pass {role}.loc[X.index] to match by label, or {role}.to_numpy()."
        )


def _group_codes(values: pa.Array) -> Integers:
    """Codes in the groups' sort order, so that folds do not depend on the column's type."""
    dictionary, codes = Dictionary.of(as_mixed(values) if is_list(values.type) else values)
    rank = np.empty(len(dictionary), np.int32)
    rank[pc.sort_indices(dictionary.values).to_numpy()] = np.arange(len(dictionary))
    return rank.take(codes)


def read_labels(
    columns: list[TargetColumn], weights: pa.Array | None, options: Options, targets: Targets | None
) -> Labels:
    allow = options.scheme.takes_missing_labels
    if targets is None:
        kind, positive = options.target_type, options.pos_label
        read = [column.read(kind, positive, allow_missing=allow) for column in columns]
        targets = Targets(tuple(target for target, _ in read))
        values = [numbers for _, numbers in read]
        require_positive_class(targets, positive)
    else:
        pairs = zip(columns, targets.each, strict=True)
        values = [column.read_as(target, allow_missing=allow) for column, target in pairs]
    weight = None if weights is None else _weights(weights)
    whole = weight is None or bool((weight == np.floor(weight)).all())
    labels = Labels(targets, tuple(values), weight, "repeats" if whole else "precisions")
    if any(column.values.null_count for column in columns):
        known = np.array([to_mask(column.values.is_valid()) for column in columns])
        partly = int((known.any(axis=0) != known.all(axis=0)).sum())
        require_missing_together([column.name for column in columns], partly)
        labels = labels.only(known[0])
    if labels.weight is not None:
        require_weights(0, float(labels.weight.sum()))
    return labels


def _weights(values: pa.Array) -> Floats:
    if kind_of(values.type) not in (Kind.NUMBER, Kind.MISSING):
        raise MeanfoldError(f"sample_weight must be numbers, but holds {describe(values.type)}.")
    weight = to_floats(values)
    require_weights(int(np.count_nonzero(~(np.isfinite(weight) & (weight >= 0)))), 1)
    return weight
