"""Checking the arguments of a lazy ``fit``, and settling the plan from a few small queries.

One pass surveys the labels and the weights. Then the distinct labels tell what each target is. The
refusals are those of memory, and are fed with counts or with a few example values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Integers
from meanfold.data.values import Kind, canonical, describe, kind_of
from meanfold.engines.lazy.backends import Lazy, Native
from meanfold.engines.lazy.evidence_columns import ROW_WEIGHT, label_column, summed_columns
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.table import LazyTable, count_of, is_fraction
from meanfold.engines.lazy.training import LazyTraining
from meanfold.errors import ParameterError, listed, refuse_weights_of
from meanfold.evidence.sums import Meaning
from meanfold.keys import column_name
from meanfold.plan.ids import SAMPLE_ROWS, warn_of_ids
from meanfold.plan.options import EncoderOptions
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import make_plan
from meanfold.plan.reading import require_not_empty
from meanfold.plan.weights import WeightedRows, read_weights
from meanfold.targets.column import MOST_GUESSED, TargetColumn, guess_kind
from meanfold.targets.target import (
    MAX_CLASSES,
    Target,
    Targets,
    require_few_classes,
    require_labels,
    require_missing_together,
    require_positive_class,
    require_weights,
)

_FIRST_LABELS = 1000
"""So many labels give the offset of a continuous target, and usually show that it is one."""

_OFFSET_TOLERANCE = 1 / 8
"""An offset is used only if the mean of all labels differs from it by at most this share."""

_UNGROUPABLE = (Kind.LIST, Kind.MIXED, Kind.INTERVAL)


def read_training(
    params: Mapping[str, Any],
    options: EncoderOptions,
    X: Native,
    y: object,
    sample_weight: object,
    groups: object,
) -> LazyTraining:
    """Check the arguments of ``fit``, and return the rows with their members, labels and weight."""
    source = LazyTable(X)
    scheme = options.scheme.resolve(partial(column_name, source.names, role="cv"))
    options = replace(options, scheme=scheme)
    target_names = _target_names(source, y)
    weight_name = None
    if sample_weight is not None:
        weight_name = _column_named(source, sample_weight, "sample_weight")
    group_name = None
    if groups is not None:
        group_name = _column_named(source, groups, "groups")
        options.require_groups_allowed()

    survey = _survey(source, target_names, weight_name, allow_missing=scheme.takes_missing_labels)
    source.engine.n_training_rows = survey.n_rows
    targets = Targets(tuple(_read_target(source, labels, options) for labels in survey.labels))
    require_positive_class(targets, options.pos_label)

    not_keys = target_names if weight_name is None else [*target_names, weight_name]
    group_names = [] if group_name is None else [group_name]
    plan = make_plan(params, options, source, not_keys, group_names, targets)
    plan.require("lazy fit")
    if params["keys"] is None:
        warn_of_ids(plan, source, partial(_first_rows, source, target_names))

    weight = nw.lit(1.0) if weight_name is None else source.number(weight_name)
    if survey.has_missing_labels:
        weight = weight * (~source.value(target_names[0]).is_null()).cast(nw.Float64)
    labels = {label_column(i): _label(source, target) for i, target in enumerate(targets.each)}
    members = Members(plan, source)
    rows = members.added_to(source.frame, **{ROW_WEIGHT: weight}, **labels)

    weights_are: Meaning = "repeats"
    if weight_name is not None:
        weighted = weighted_rows(plan, source, rows)
        weights_are = read_weights(plan, weighted, whole=survey.has_whole_weights)
    return LazyTraining(
        plan,
        members,
        rows,
        survey.n_rows,
        is_weighted=weight_name is not None or survey.has_missing_labels,
        has_uneven_weights=survey.has_uneven_weights,
        weights_are=weights_are,
        groups=group_name,
    )


def weighted_rows(plan: Plan, source: LazyTable, rows: Lazy) -> WeightedRows:
    """Present the training rows to `meanfold.plan.weights`, which judges what weights mean."""
    labels = summed_columns(plan)

    def with_columns(names: Sequence[str]) -> tuple[Lazy, list[str]]:
        groupable = [name for name in names if source.kind(name) not in _UNGROUPABLE]
        values = {f"cell{index}": source.value(name) for index, name in enumerate(groupable)}
        return rows.select(ROW_WEIGHT, *labels, **values), list(values)

    return WeightedRows(with_columns, labels, source.engine.fetch)


def _first_rows(
    source: LazyTable, target_names: Sequence[str], names: Sequence[str]
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Fetch the first rows of some columns, and their labels. That takes no pass over all rows."""
    columns = source.first_rows([*names, *target_names], SAMPLE_ROWS)
    return columns[: len(names)], columns[len(names) :]


def _target_names(source: LazyTable, y: object) -> list[str]:
    """Read ``y`` as one name or, if it is a list that starts with a column's name, as several."""
    if isinstance(y, list | tuple) and y and isinstance(y[0], str) and y[0] in source.names:
        return [_column_named(source, name, "y") for name in y]
    return [_column_named(source, y, "y")]


def _column_named(source: LazyTable, argument: object, parameter: str) -> str:
    if not np.isscalar(argument):
        raise ParameterError(
            "A lazy frame has no row order to match a vector by, so `{parameter}` must be the name "
            "of one of its columns, not {argument}.",
            "X has {names}.",
            parameter=parameter,
            argument="None" if argument is None else f"a {type(argument).__name__}",
            names=listed(source.names),
        )
    return column_name(source.names, argument, "target" if parameter == "y" else parameter)


class _Labels(NamedTuple):
    """What the survey found in the column of one target."""

    name: str
    n_known: int
    n_infinite: int
    has_fractions: bool
    mean: float
    """The mean of a column of numbers. It is NaN for any other column."""
    extremes: set[float | None]
    """The smallest and the largest number. It holds None for any other column."""


@dataclass(frozen=True)
class _Survey:
    """What one pass over the labels and the weights found."""

    n_rows: int
    labels: list[_Labels]
    has_missing_labels: bool
    has_whole_weights: bool
    has_uneven_weights: bool


def _survey(
    source: LazyTable, target_names: Sequence[str], weight_name: str | None, *, allow_missing: bool
) -> _Survey:
    """Read all labels and weights once, and refuse those that cannot be fitted."""
    has_label = [~source.value(name).is_null() for name in target_names]
    has_all_labels = nw.all_horizontal(has_label, ignore_nulls=False)
    aggregates = {"rows": nw.len(), "labelled": count_of(has_all_labels)}
    for index, name in enumerate(target_names):
        aggregates |= _label_aggregates(source, name, index)
    if weight_name is not None:
        aggregates |= _weight_aggregates(source, weight_name, has_label[0])
    answer = source.engine.fetch_row(source.frame.select(**aggregates))

    n_rows = answer["rows"]
    require_not_empty(n_rows, len(source.names))
    labels = [_labels_in(answer, name, index) for index, name in enumerate(target_names)]
    for column in labels:
        n_missing = n_rows - column.n_known
        require_labels(column.name, n_missing, column.n_infinite, n_rows, allow=allow_missing)
    most_known = max(column.n_known for column in labels)
    require_missing_together(target_names, most_known - answer["labelled"])
    if weight_name is not None:
        require_weights(n_rows - answer["valid_weights"], answer["positive_weights"])
    return _Survey(
        n_rows,
        labels,
        has_missing_labels=answer["labelled"] < n_rows,
        has_whole_weights=not answer.get("fractional_weights"),
        has_uneven_weights=answer.get("least_weight") != answer.get("most_weight"),
    )


def _label_aggregates(source: LazyTable, name: str, index: int) -> dict[str, nw.Expr]:
    if kind_of(source.value_type(name)) not in (Kind.NUMBER, Kind.TEXT):
        _read_in_memory(source, name, source.example(name), "auto")  # This refuses the type.
    label = source.value(name)
    aggregates = {f"known{index}": label.count()}
    if source.value_type(name) == pa.float64():
        aggregates[f"infinite{index}"] = count_of(~label.is_finite())
        aggregates[f"fractions{index}"] = count_of(is_fraction(label))
    if source.kind(name) == Kind.NUMBER:
        number = source.number(name)
        aggregates[f"mean{index}"] = number.mean()
        aggregates[f"least{index}"] = number.min()
        aggregates[f"most{index}"] = number.max()
    return aggregates


def _labels_in(answer: Mapping[str, Any], name: str, index: int) -> _Labels:
    """Read the answer to `_label_aggregates`."""
    return _Labels(
        name,
        n_known=answer[f"known{index}"],
        n_infinite=answer.get(f"infinite{index}", 0),
        has_fractions=bool(answer.get(f"fractions{index}")),
        mean=answer.get(f"mean{index}", np.nan),
        extremes={answer.get(f"least{index}"), answer.get(f"most{index}")},
    )


def _weight_aggregates(source: LazyTable, name: str, has_label: nw.Expr) -> dict[str, nw.Expr]:
    if source.kind(name) != Kind.NUMBER and source.has_values(name):
        refuse_weights_of(describe(source.type(name)), name)
    weight = source.number(name)
    counts = (weight > 0) & has_label
    return {
        "valid_weights": count_of(weight.is_finite() & (weight >= 0)),
        "positive_weights": count_of(counts),
        "least_weight": nw.when(counts).then(weight).min(),
        "most_weight": nw.when(counts).then(weight).max(),
        "fractional_weights": count_of(is_fraction(weight)),
    }


def _read_target(source: LazyTable, labels: _Labels, options: EncoderOptions) -> Target:
    """Settle what a target is. The distinct labels of an amount are never all gathered."""
    name = labels.name
    kind: str = options.target_type
    if kind == "auto" and labels.has_fractions:
        kind = "continuous"
    if kind in ("auto", "binary") and labels.extremes == {0, 1} and not labels.has_fractions:
        # The survey has shown the classes, which saves a pass.
        both = pa.array([0.0, 1.0]).cast(source.value_type(name))
        return _read_in_memory(source, name, both, "binary", options.pos_label)

    known = source.frame.select(label=source.value(name)).drop_nulls()
    is_numeric = source.kind(name) == Kind.NUMBER and source.type(name) != pa.bool_()
    first_labels = None
    if kind == "continuous" or (kind == "auto" and is_numeric):
        first_labels = _histogram(source, known.head(_FIRST_LABELS))
        if kind == "continuous" or len(first_labels.values) > MOST_GUESSED:
            return _continuous_target(source, labels, first_labels)

    classes = _histogram(source, known)
    if kind == "auto":
        counts = dict(sorted(zip(classes.values.to_pylist(), classes.counts.tolist(), strict=True)))
        kind = guess_kind(
            name, list(counts), labels.n_known, numeric=is_numeric, counts=list(counts.values())
        )
    if kind == "continuous":
        assert first_labels is not None  # Only numbers are guessed to be continuous.
        return _continuous_target(source, labels, first_labels)
    if len(classes.values) > MAX_CLASSES:
        require_few_classes(name, source.engine.fetch_integer(known, nw.col("label").n_unique()))
    return _read_in_memory(source, name, classes.values, kind, options.pos_label)


class _Histogram(NamedTuple):
    """Distinct labels, up to one more than `MAX_CLASSES`, and the number of rows of each."""

    values: pa.Array
    counts: Integers


def _histogram(source: LazyTable, labels: Lazy) -> _Histogram:
    grouped = labels.group_by("label").agg(nw.len()).head(MAX_CLASSES + 1)
    values, counts = source.engine.fetch(grouped).columns
    return _Histogram(canonical(values), counts.to_numpy().astype(np.intp))


def _continuous_target(source: LazyTable, labels: _Labels, first_labels: _Histogram) -> Target:
    values, counts = first_labels
    sample = values.take(np.repeat(np.arange(len(values)), counts))
    target = _read_in_memory(source, labels.name, sample, "continuous")
    # The first labels need not be like the rest, and then their offset would cost digits.
    if abs(labels.mean - target.offset) <= abs(target.offset) * _OFFSET_TOLERANCE:
        return target
    return replace(target, offset=0.0)


def _read_in_memory(
    source: LazyTable, name: str, values: pa.Array, kind: str, pos_label: object = None
) -> Target:
    """Settle a target from a few fetched labels, with the rules and the refusals of memory."""
    column = TargetColumn(name, values, categorical=source.kind(name) == Kind.CATEGORICAL)
    target, _ = column.read(kind, pos_label, allow_missing=False)
    return target


def _label(source: LazyTable, target: Target) -> nw.Expr:
    """Express a target as the number that `label_column` holds. A missing label gives 0."""
    if target.kind == "continuous":
        return (source.number(target.name) - target.offset).fill_null(0.0)
    label = source.value(target.name)
    if target.kind == "binary":
        is_positive: nw.Expr = label == target.classes[target.positive]
        return is_positive.cast(nw.Float64).fill_null(0.0)
    numbers = [float(number) for number in range(target.width)]
    return label.replace_strict(list(target.classes), numbers, default=0.0, return_dtype=nw.Float64)
