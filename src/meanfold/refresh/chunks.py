"""Reading the arguments of ``partial_fit`` and ``retract``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from meanfold.data.frames import Frame, is_lazy, read_frame, read_vector
from meanfold.data.values import Kind, decoded, kind_of, to_floats, to_mask
from meanfold.engines import memory
from meanfold.engines.memory.apply import read_new_rows
from meanfold.errors import MeanfoldError, WrongTypeError, listed
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys.choose import KEYS_BY_DEFAULT
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.reading import read_by_row, read_labels, target_columns, with_meaning_of_weights
from meanfold.plan.weights import require_same_meaning
from meanfold.refresh.addition import add, reestimated
from meanfold.refresh.matching import require_same_names
from meanfold.refresh.subtraction import subtract
from meanfold.schemes.history import History
from meanfold.schemes.scheme import TrainingRows
from meanfold.state.fitted import Fitted
from meanfold.targets.column import TargetColumn
from meanfold.targets.guessing import MOST_GUESSED, guess_kind
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets, class_target, require_positive_class


def first_chunk(
    params: Mapping[str, Any], X: object, y: Any, sample_weight: object, classes: Any
) -> tuple[Fitted, Frame]:
    """A plain fit, except that the classes may be stated. It settles keys, edges and targets."""
    require_in_memory(X, "partial_fit")
    targets = None
    if classes is not None:
        options, columns = EncoderOptions.of(params), target_columns(read_frame(X), y)[0]
        pairs = zip(columns, _by_target(classes, len(columns)), strict=True)
        targets = Targets(tuple(_stated_target(*pair, options) for pair in pairs))
        require_positive_class(targets, options.pos_label)
    training = memory.read_training(params, X, y, sample_weight, targets=targets)
    training.plan.require("partial_fit")
    for member in (member for key in training.plan.keys for member in key.members):
        member.require_addable()
    if training.plan.options.target_type == "auto":
        _require_evident_type(training.rows.labels)
    fitted = memory.fit(training, params["n_jobs"])
    if not any(key.reads_labels for key in training.plan.keys):  # whose alphas need the rows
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
    """The state with more rows, or without some. They are read by the plan of the first."""
    require_in_memory(X, road)
    fitted.plan.require(road)
    if classes is not None:
        _require_same_classes(EncoderPlan.of(fitted).targets, classes)
    frame = _read_rows(fitted, X)
    if not frame.n_rows and (np.isscalar(y) or not len(y) or fitted.plan.label_columns):
        return reestimated(fitted) if reestimate else fitted, frame
    chunk = _fit_alone(fitted, params, frame, y, sample_weight)
    return (subtract if road == "retract" else add)(fitted, chunk, reestimate=reestimate), frame


def _fit_alone(
    fitted: Fitted, params: Mapping[str, Any], frame: Frame, y: Any, sample_weight: object
) -> Fitted:
    """The state of these rows alone."""
    plan = EncoderPlan.of(fitted)
    _require_same_keys(fitted, frame, by_default=params["keys"] is None)
    columns, named = target_columns(frame, y)
    before, now = [t.name for t in plan.targets.each], [column.name for column in columns]
    require_same_names(before, now, [*plan.label_columns, *named])
    weights = _read_weights(plan, frame, sample_weight)
    if _has_evidence(plan, columns, weights):
        pairs = zip(columns, plan.targets.each, strict=True)
        targets = Targets(tuple(_with_own_offset(*pair, plan) for pair in pairs))
        labels = read_labels(columns, weights, plan.options, targets)
        return _fit(plan, frame, _with_settled_meaning(fitted, params, frame, labels), params)
    # One fit on all rows would know these rows' levels, so they are fitted with stand-ins.
    stand_ins = Labels(plan.targets, tuple(np.zeros(frame.n_rows, np.int8) for _ in columns))
    return _only_levels(_fit(plan, frame, stand_ins, params, labelled=False))


def _with_settled_meaning(
    fitted: Fitted, params: Mapping[str, Any], frame: Frame, labels: Labels
) -> Labels:
    """A chunk's weights mean what the earlier ones did. If there were none, they are the first."""
    plan, stated = EncoderPlan.of(fitted), EncoderOptions.of(params).weight_type
    if fitted.totals.is_unweighted:
        plan = replace(plan, options=replace(plan.options, weight_type=stated))
        return with_meaning_of_weights(plan, frame, labels)
    require_same_meaning(fitted.totals.weights_are, stated, whole=labels.repeats)
    return replace(labels, weights_are=fitted.totals.weights_are)


def require_in_memory(X: object, road: str) -> None:
    if is_lazy(X):
        other = ", or fit a second encoder on it and call merge" if road == "partial_fit" else ""
        raise WrongTypeError(
            f"{road} takes rows in memory, but X is a lazy frame. Collect it{other}."
        )


def _require_evident_type(labels: Labels) -> None:
    """Class codes that were taken for amounts would be averaged, and no later chunk would say."""
    for target, values in zip(labels.targets.each, labels.values, strict=True):
        if target.kind != "continuous":
            continue
        known = values if labels.weight is None else values[labels.weight > 0]
        if (known != np.floor(known)).any() or len(known := np.unique(known)) > MOST_GUESSED:
            continue
        one_class = len(known) == 1 and (len(labels) > 1 or known[0] in (-1, 2))
        with_more_rows = guess_kind(target.name, known.tolist(), 2 * len(known), numeric=True)
        if one_class or with_more_rows == "multiclass":
            raise MeanfoldError(
                f"The first chunk of the target {target.name!r} holds only "
                f"{listed(map(int, known))}, too little to tell classes from amounts. Give "
                "classes=[...] to partial_fit, or set target_type='continuous'."
            )


def _by_target(classes: Any, n_targets: int) -> list[list[Any] | None]:
    """The ``classes`` argument as sorted lists."""
    given = [classes] if n_targets == 1 else classes
    if np.isscalar(given) or len(given) != n_targets or any(map(np.isscalar, given)):
        raise MeanfoldError(
            "classes must be a list of every class or, for several targets, one such list for "
            f"each (None to read it from the rows), not {classes!r}."
        )
    return [None if own is None else _sorted_classes(own) for own in given]


def _sorted_classes(classes: Any) -> list[Any]:
    values = decoded(read_vector(classes if isinstance(classes, pa.Array) else list(classes)))
    if values.null_count or kind_of(values.type) not in (Kind.NUMBER, Kind.TEXT):
        raise MeanfoldError(f"classes must be numbers only or text only, not [{listed(classes)}].")
    return sorted(set(values.to_pylist()))


def _stated_target(
    column: TargetColumn, classes: list[Any] | None, options: EncoderOptions
) -> Target:
    kind: Any = options.target_type
    if classes is None:
        allow = options.scheme.takes_missing_labels
        return column.read(kind, options.pos_label, allow_missing=allow)[0]
    if kind == "continuous":
        raise MeanfoldError(
            "classes was given, but target_type='continuous'. Leave one of them out."
        )
    if kind == "auto":
        kind = "binary" if len(classes) <= 2 else "multiclass"
    return class_target(column.name, kind, classes, options.pos_label)


def _require_same_classes(targets: Targets, classes: Any) -> None:
    for target, given in zip(targets.each, _by_target(classes, len(targets.each)), strict=True):
        if given is not None and given != list(target.classes):
            fixed = f"has the classes {listed(target.classes)}" if target.classes else "has none"
            raise MeanfoldError(
                f"classes is {listed(given)}, but the {target.kind} target {target.name!r} "
                f"{fixed}. State the classes in the first partial_fit, and keep to them."
            )


def _read_rows(fitted: Fitted, X: object) -> Frame:
    frame, plan = read_frame(X), EncoderPlan.of(fitted)
    if not fitted.named and plan.label_columns and len(frame.names) > len(plan.columns):
        plan.require_columns(frame.names)  # an array that holds its target, as it did at fit
        return frame
    return read_new_rows(fitted, X)


def _read_weights(plan: EncoderPlan, frame: Frame, sample_weight: object) -> pa.Array | None:
    if sample_weight is not None:
        return read_by_row(frame, sample_weight, "sample_weight")[0]
    for name in set(plan.label_columns) - {target.name for target in plan.targets.each}:
        if name in frame.position:
            raise MeanfoldError(
                f"The earlier rows were weighted by the column {name!r}, which these have too. "
                f"Pass sample_weight={name!r}, or drop the column to give each row a weight of 1."
            )
    return None


def _require_same_keys(fitted: Fitted, frame: Frame, *, by_default: bool) -> None:
    """A column that was all missing at first may turn out to be something else."""
    for key in fitted.plan.keys:
        key.check_later_rows(frame)
    if by_default and (found := _new_categories(fitted, frame)):
        raise MeanfoldError(
            f"{listed(found)} holds categories now, but did not in the first rows, which settled "
            "the keys. Start again with the columns to encode in keys=[...], or convert it to "
            "numbers."
        )


def _new_categories(fitted: Fitted, frame: Frame) -> list[str]:
    """The columns because of which one fit on all rows would choose other keys by default."""
    plan = EncoderPlan.of(fitted)
    reserved = {*plan.optional, *plan.scheme.columns}
    keys = {key.columns[0]: fitted.tables[key.path].levels.members[0].values for key in plan.keys}

    def holds(name: str, *, categories: bool) -> bool:
        is_category = frame.kind(name) in KEYS_BY_DEFAULT
        return is_category == categories and frame.column(name).null_count < frame.n_rows

    found = [n for n in plan.required if n not in reserved and holds(n, categories=True)]
    empty = {name for name, values in keys.items() if values.null_count == len(values)}
    # Numbers are keys only for want of categories.
    if empty.intersection(found) and any(holds(name, categories=False) for name in keys):
        return [name for name in found if name in empty]
    return [name for name in found if name not in keys]


def _has_evidence(plan: EncoderPlan, columns: list[TargetColumn], weights: pa.Array | None) -> bool:
    """Also true of rows that are not valid, so that the usual checks refuse them."""
    known = np.array([to_mask(column.values.is_valid()) for column in columns])
    if (not plan.scheme.takes_missing_labels and not known.all()) or (
        known.any(axis=0) != known.all(axis=0)
    ).any():
        return True
    if weights is None or kind_of(weights.type) != Kind.NUMBER:
        return bool(known.any())
    return bool(to_floats(weights)[known[0]].any())


def _with_own_offset(column: TargetColumn, target: Target, plan: EncoderPlan) -> Target:
    if target.kind != "continuous":
        return target
    own = column.read("continuous", None, allow_missing=plan.scheme.takes_missing_labels)[0]
    return replace(target, offset=own.offset)


def _fit(
    plan: EncoderPlan,
    frame: Frame,
    labels: Labels,
    params: Mapping[str, Any],
    *,
    labelled: bool = True,
) -> Fitted:
    # A chunk alone settles nothing.
    options = replace(plan.options, smooth=0.0, scheme=plan.scheme.for_chunk(labelled=labelled))
    plan = replace(plan, options=options, targets=labels.targets)
    rows = TrainingRows(frame, labels, None, options.seed)
    return memory.fit(memory.Training(plan, rows), params["n_jobs"])


def _only_levels(chunk: Fitted) -> Fitted:
    def emptied(evidence: Evidence) -> Evidence:
        return evidence.map(np.zeros_like)

    def forgotten(history: History) -> History:
        return History(history.stamps, emptied(history.evidence), history.times)

    tables = {
        name: replace(t, evidence=emptied(t.evidence), history=t.history and forgotten(t.history))
        for name, t in chunk.tables.items()
    }
    if timeline := chunk.timeline:
        timeline = timeline.changed(history=forgotten(timeline.history))
    return replace(
        chunk, totals=Totals(emptied(chunk.overall), "repeats"), tables=tables, timeline=timeline
    )
