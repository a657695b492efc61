"""The rows of an encoder's ``partial_fit`` and ``retract``, fitted as a state of their own.

The first chunk settles the keys, the edges of bins and the targets. Every later chunk is read by
that plan, and refused where one fit on all rows would have settled something else.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame, is_lazy, read_frame
from meanfold.data.values import Kind, decoded, kind_of, to_floats, to_mask
from meanfold.data.vectors import read_vector
from meanfold.engines import memory
from meanfold.engines.memory.apply import read_new_rows
from meanfold.errors import DataError, ParameterError, WrongTypeError, listed
from meanfold.evidence.sums import Totals
from meanfold.keys.choose import KEYS_BY_DEFAULT
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.reading import read_by_row, read_labels, target_columns, with_meaning_of_weights
from meanfold.plan.weights import require_same_meaning
from meanfold.refresh import histories
from meanfold.refresh.combining import add, reestimated, subtract
from meanfold.refresh.kept import with_kept_outputs, without_scores
from meanfold.refresh.matching import require_same_names
from meanfold.schemes.scheme import TrainingRows
from meanfold.state.fitted import Fitted
from meanfold.targets.column import MOST_GUESSED, TargetColumn, guess_kind
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets, class_target, require_positive_class


def first_chunk(
    params: Mapping[str, Any], X: object, y: Any, sample_weight: object, classes: Any
) -> tuple[Fitted, Frame]:
    """Make a plain fit, except that the classes may be stated. Return it, and the rows read."""
    require_in_memory(X, "partial_fit")
    targets = None
    if classes is not None:
        targets = _stated_targets(read_frame(X), y, classes, EncoderOptions.of(params))
    training = memory.read_training(params, X, y, sample_weight, targets=targets)
    training.plan.require("partial_fit")
    for key in training.plan.keys:
        for member in key.members:
            member.require_addable()
    if training.plan.options.target_type == "auto":
        _require_evident_type(training.rows.labels)
    fitted = memory.fit(training, params["n_jobs"])
    # The shrinkage of a key that reads labels needs the rows, so it cannot be estimated again.
    if not any(key.reads_labels for key in training.plan.keys):
        fitted = replace(fitted, settled_weight=None)
    return fitted, training.rows.frame


def next_chunk(
    fitted: Fitted,
    params: Mapping[str, Any],
    X: object,
    y: Any,
    sample_weight: object,
    classes: Any = None,
    *,
    reestimate: bool,
    road: Literal["partial_fit", "retract"] = "partial_fit",
) -> tuple[Fitted, Frame]:
    """Return the state with more rows or, for ``retract``, without them, and the rows read."""
    require_in_memory(X, road)
    keeps_outputs = road == "partial_fit" and fitted.plan.needs_refit and not reestimate
    if not keeps_outputs or fitted.settled_weight is None:
        fitted.plan.require(road)
    frame, is_empty = _read_chunk(fitted, X, y, classes)
    if is_empty:
        if reestimate:
            fitted = reestimated(fitted)
        return fitted, frame
    if keeps_outputs:
        sums = without_scores(fitted)
        chunk = _fit_alone(sums, params, frame, y, sample_weight)
        return with_kept_outputs(add(sums, chunk, reestimate=False), fitted), frame
    chunk = _fit_alone(fitted, params, frame, y, sample_weight)
    if road == "retract":
        return subtract(fitted, chunk, reestimate=reestimate), frame
    return add(fitted, chunk, reestimate=reestimate), frame


def chunk_alone(
    fitted: Fitted,
    params: Mapping[str, Any],
    X: object,
    y: Any,
    sample_weight: object,
    classes: Any,
) -> tuple[Fitted | None, Frame]:
    """Return the state that `next_chunk` would add, or None without rows, and the rows read."""
    require_in_memory(X, "partial_fit")
    fitted.plan.require("partial_fit")
    frame, is_empty = _read_chunk(fitted, X, y, classes)
    return None if is_empty else _fit_alone(fitted, params, frame, y, sample_weight), frame


def _read_chunk(fitted: Fitted, X: object, y: Any, classes: Any) -> tuple[Frame, bool]:
    """Return the rows of a later chunk, and whether there is nothing in it."""
    if classes is not None:
        remedy = "State the classes in the first `partial_fit`, and keep to them."
        require_same_classes(EncoderPlan.of(fitted).targets, classes, remedy)
    frame = _read_rows(fitted, X)
    # Labels without any rows go on, to be refused for their length.
    is_empty = not frame.n_rows and (np.isscalar(y) or not len(y) or fitted.plan.label_columns)
    return frame, bool(is_empty)


def _fit_alone(
    fitted: Fitted, params: Mapping[str, Any], frame: Frame, y: Any, sample_weight: object
) -> Fitted:
    """Return the state of these rows alone, under the plan of an earlier fit."""
    plan = EncoderPlan.of(fitted)
    _require_same_keys(fitted, frame, by_default=params["keys"] is None)
    columns, named = target_columns(frame, y)
    require_same_names(
        [target.name for target in plan.targets.each],
        [column.name for column in columns],
        [*plan.label_columns, *named],
    )
    weights = _read_weights(plan, frame, sample_weight)
    if _has_evidence(plan, columns, weights):
        pairs = zip(columns, plan.targets.each, strict=True)
        targets = Targets(
            tuple(_with_chunk_offset(column, target, plan) for column, target in pairs)
        )
        labels = read_labels(columns, weights, plan.options, targets)
        labels = _with_settled_meaning(fitted, params, frame, labels)
        return _fit(plan, frame, labels, params, labelled=True)
    # One fit on all rows would know these rows' levels, so they are fitted with stand-ins.
    stand_ins = Labels(plan.targets, tuple(np.zeros(frame.n_rows, np.int8) for _ in columns))
    return _only_levels(_fit(plan, frame, stand_ins, params, labelled=False))


def _with_settled_meaning(
    fitted: Fitted, params: Mapping[str, Any], frame: Frame, labels: Labels
) -> Labels:
    """A chunk's weights mean what the earlier ones did. If there were none, they are the first."""
    plan = EncoderPlan.of(fitted)
    stated = EncoderOptions.of(params).weight_type
    if fitted.totals.is_unweighted:
        plan = replace(plan, options=replace(plan.options, weight_type=stated))
        return with_meaning_of_weights(plan, frame, labels)
    require_same_meaning(fitted.totals.weights_are, stated, whole=labels.repeats)
    return replace(labels, weights_are=fitted.totals.weights_are)


def require_in_memory(X: object, road: Literal["partial_fit", "retract"]) -> None:
    """Refuse a lazy frame as a chunk."""
    if not is_lazy(X):
        return
    remedy = "Collect it."
    if road == "partial_fit":
        remedy = "Collect it, or fit a second encoder on it and call `merge`."
    raise WrongTypeError("`{road}` takes rows in memory, but X is a lazy frame.", remedy, road=road)


def _require_evident_type(labels: Labels) -> None:
    """Refuse a first chunk whose few whole numbers were taken for amounts, but may be classes.

    Such codes would be averaged, and no later chunk would say so.
    """
    for target, values in zip(labels.targets.each, labels.values, strict=True):
        if target.kind != "continuous":
            continue
        counted = values if labels.weight is None else values[labels.weight > 0]
        if (counted != np.floor(counted)).any():
            continue
        distinct = np.unique(counted)
        if len(distinct) > MOST_GUESSED:
            continue
        # A single row shows little, but -1 and 2 are usual names for one of two classes.
        is_one_class = len(distinct) == 1 and (len(labels) > 1 or distinct[0] in (-1, 2))
        with_more_rows = guess_kind(target.name, distinct.tolist(), 2 * len(distinct), numeric=True)
        if is_one_class or with_more_rows == "multiclass":
            raise DataError(
                "The first chunk of the target {column!r} holds only {values}, too little to tell "
                "classes from amounts.",
                "Give classes=[...] to `partial_fit`, or set `target_type='continuous'`.",
                parameter="classes",
                column=target.name,
                values=listed(map(int, distinct)),
            )


def _classes_by_target(classes: Any, n_targets: int) -> list[list[Any] | None]:
    """The argument ``classes`` as a sorted list for each target, or None where it states none."""
    lists = [classes] if n_targets == 1 else classes
    if np.isscalar(lists) or len(lists) != n_targets or any(map(np.isscalar, lists)):
        raise ParameterError(
            "`classes` must be a list of every class or, for several targets, one such list for "
            "each (None to read it from the rows), not {classes!r}.",
            "Correct it.",
            parameter="classes",
            classes=classes,
        )
    return [None if of_target is None else _sorted_classes(of_target) for of_target in lists]


def _sorted_classes(classes: Any) -> list[Any]:
    values = decoded(read_vector(classes if isinstance(classes, pa.Array) else list(classes)))
    if values.null_count or kind_of(values.type) not in (Kind.NUMBER, Kind.TEXT):
        raise ParameterError(
            "`classes` must be numbers only or text only, not [{classes}].",
            "Correct it.",
            parameter="classes",
            classes=listed(classes),
        )
    return sorted(set(values.to_pylist()))


def _stated_targets(frame: Frame, y: Any, classes: Any, options: EncoderOptions) -> Targets:
    """The targets of a first chunk that comes with the argument ``classes``."""
    columns, _ = target_columns(frame, y)
    pairs = zip(columns, _classes_by_target(classes, len(columns)), strict=True)
    targets = Targets(tuple(_stated_target(column, stated, options) for column, stated in pairs))
    require_positive_class(targets, options.pos_label)
    return targets


def _stated_target(
    column: TargetColumn, classes: list[Any] | None, options: EncoderOptions
) -> Target:
    kind = options.target_type
    if classes is None:
        allow_missing = options.scheme.takes_missing_labels
        target, _ = column.read(kind, options.pos_label, allow_missing=allow_missing)
        return target
    if kind == "continuous":
        raise ParameterError(
            "`classes` was given, but `target_type='continuous'`.",
            "Leave one of them out.",
            parameter="classes",
        )
    if kind == "auto":
        kind = "binary" if len(classes) <= 2 else "multiclass"
    return class_target(column.name, kind, classes, options.pos_label)


def require_same_classes(targets: Targets, classes: Any, remedy: str) -> None:
    """Refuse an argument ``classes`` that states other classes than the targets have."""
    by_target = _classes_by_target(classes, len(targets.each))
    for target, stated in zip(targets.each, by_target, strict=True):
        if stated is not None and stated != list(target.classes):
            raise ParameterError(
                "`classes` is {stated}, but the {kind} target {column!r} has {settled}.",
                remedy,
                parameter="classes",
                column=target.name,
                stated=listed(stated),
                kind=target.kind,
                settled=f"the classes {listed(target.classes)}" if target.classes else "none",
            )


def _read_rows(fitted: Fitted, X: object) -> Frame:
    frame = read_frame(X)
    plan = EncoderPlan.of(fitted)
    if not fitted.named and plan.label_columns and len(frame.names) > len(plan.columns):
        plan.require_columns(frame.names)  # This array holds its target, as it did at fit.
        return frame
    return read_new_rows(fitted, X)


def _read_weights(plan: EncoderPlan, frame: Frame, sample_weight: object) -> pa.Array | None:
    if sample_weight is not None:
        return read_by_row(frame, sample_weight, "sample_weight")[0]
    for name in set(plan.label_columns) - {target.name for target in plan.targets.each}:
        if name in frame.position:
            raise ParameterError(
                "The earlier rows were weighted by the column {column!r}, which these have too.",
                "Pass `sample_weight={column!r}`, or drop the column to give each row a weight "
                "of 1.",
                parameter="sample_weight",
                column=name,
            )
    return None


def _require_same_keys(fitted: Fitted, frame: Frame, *, by_default: bool) -> None:
    """Refuse a column that was all missing at first, and turns out to need another key."""
    for key in fitted.plan.keys:
        key.check_later_rows(frame)
    if not by_default:
        return
    names = _new_categories(fitted, frame)
    if names:
        raise DataError(
            "{names} holds categories now, but did not in the first rows, which settled the keys.",
            "Start again with the columns to encode in keys=[...], or convert it to numbers.",
            parameter="keys",
            column=names[0],
            names=listed(names),
        )


def _new_categories(fitted: Fitted, frame: Frame) -> list[str]:
    """The columns because of which one fit on all rows would choose other keys by default."""
    plan = EncoderPlan.of(fitted)
    reserved = {*plan.optional, *plan.scheme.columns}
    known = {key.columns[0]: fitted.tables[key.path].levels.members[0].values for key in plan.keys}

    def holds(name: str, *, categories: bool) -> bool:
        is_category = frame.kind(name) in KEYS_BY_DEFAULT
        return is_category == categories and frame.column(name).null_count < frame.n_rows

    features = [name for name in plan.required if name not in reserved]
    categorical = [name for name in features if holds(name, categories=True)]
    were_empty = {name for name, values in known.items() if values.null_count == len(values)}
    filled = [name for name in categorical if name in were_empty]
    # Numbers are keys only for want of categories, so these would have been keys in their place.
    if filled and any(holds(name, categories=False) for name in known):
        return filled
    return [name for name in categorical if name not in known]


def _has_evidence(plan: EncoderPlan, columns: list[TargetColumn], weights: pa.Array | None) -> bool:
    """Whether any row has a label and a weight.

    Rows that are not valid count as evidence too, so that the usual checks refuse them.
    """
    is_known = np.array([to_mask(column.values.is_valid()) for column in columns])
    if not is_known.all() and not plan.scheme.takes_missing_labels:
        return True
    is_partly_known = is_known.any(axis=0) & ~is_known.all(axis=0)
    if is_partly_known.any():
        return True
    if weights is None or kind_of(weights.type) != Kind.NUMBER:
        return bool(is_known.any())
    return bool(to_floats(weights)[is_known[0]].any())


def _with_chunk_offset(column: TargetColumn, target: Target, plan: EncoderPlan) -> Target:
    """The target with the offset that suits the labels of this chunk."""
    if target.kind != "continuous":
        return target
    alone, _ = column.read("continuous", None, allow_missing=plan.scheme.takes_missing_labels)
    return replace(target, offset=alone.offset)


def _fit(
    plan: EncoderPlan, frame: Frame, labels: Labels, params: Mapping[str, Any], *, labelled: bool
) -> Fitted:
    """Tally a chunk. Only its evidence is used, so no smoothing is estimated."""
    options = replace(plan.options, smooth=0.0, scheme=plan.scheme.for_chunk(labelled=labelled))
    plan = replace(plan, options=options, targets=labels.targets)
    rows = TrainingRows(frame, labels, groups=None, seed=options.seed)
    return memory.fit(memory.Training(plan, rows), params["n_jobs"])


def _only_levels(chunk: Fitted) -> Fitted:
    """The state with its levels and times, but without any evidence."""
    tables = {
        path: replace(table, evidence=table.evidence.map(np.zeros_like))
        for path, table in chunk.tables.items()
    }
    totals = Totals(chunk.overall.map(np.zeros_like), "repeats")
    return histories.emptied(replace(chunk, totals=totals, tables=tables))
