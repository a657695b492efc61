"""What must hold for two lots of evidence to add up to one fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from meanfold.errors import MeanfoldError, listed
from meanfold.keys import Key
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import scheme_of
from meanfold.storage.parameters import to_json

_ONLY_FOR_TRAINING = {"cv", "noise", "random_state", "n_jobs", "weight_type"}


def require_unchanged(at_fit: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse parameters that were set after the fit, which more evidence would not honour."""
    timed = any(scheme_of(own["cv"]).timing for own in (at_fit, now) if "cv" in own)
    for name in at_fit:
        if name in _ONLY_FOR_TRAINING and not (timed and name == "cv"):
            continue
        if at_fit[name] is not now[name] and to_json(at_fit[name]) != to_json(now[name]):
            raise MeanfoldError(
                f"{name} was {at_fit[name]!r} at fit but is {now[name]!r} now, and evidence is "
                "only added under the parameters of the fit. Set it back, or call fit on all rows."
            )


def require_same_plan(one: Plan, other: Plan) -> None:
    """Settings that only shape training output (folds, noise, the seed) may differ."""
    names = [sorted(key.name for key in (*plan.keys, *plan.number_keys)) for plan in (one, other)]
    _same("keys", names[0], names[1], "Give both the same keys.")
    for key in one.keys:
        _require_same_key(key, other.key[key.name])
        _same(f"stats of {key.name!r}", one.stats[key.name], other.stats[key.name])
    _same("remainder", one.options.remainder, other.options.remainder)
    _same("columns", sorted(one.required), sorted(other.required), "Fit both on the same columns.")
    if isinstance(one, AggregatePlan) and isinstance(other, AggregatePlan):
        _require_same_aggregating(one, other)
    if isinstance(one, EncoderPlan) and isinstance(other, EncoderPlan):
        _require_same_encoding(one, other)


def _require_same_aggregating(one: AggregatePlan, other: AggregatePlan) -> None:
    _same("new_rows", one.new_rows, other.new_rows)
    if not (one.past and other.past and one.past.timing == other.past.timing):
        _same("past", one.past, other.past)


def _require_same_encoding(one: EncoderPlan, other: EncoderPlan) -> None:
    _require_same_targets(one, other)
    if one.scheme.timing != other.scheme.timing:
        _same("cv", one.scheme, other.scheme)
    for name in ("smooth", "min_count", "drop_class", "keep", "dtype"):
        _same(name, getattr(one.options, name), getattr(other.options, name))
    _same("unseen", _unseen(one), _unseen(other))


def require_same_names(before: Sequence[str], now: Sequence[str], columns: Sequence[str]) -> None:
    """Targets are matched by position, so names that say otherwise are refused.

    A vector without a name is called ``y``, and matches any. One of the ``columns`` does not.
    """
    if len(before) != len(now):
        raise MeanfoldError(f"There are {len(now)} target(s) now, but there were {len(before)}.")
    for position, pair in enumerate(zip(before, now, strict=True)):
        nameless = {"y", f"y{position}"} - set(columns)
        if pair[0] != pair[1] and not nameless & set(pair):
            raise MeanfoldError(
                f"The target(s) were {listed(before)} but are {listed(now)} now. Give the same "
                "targets, by the same names and in the same order."
            )


def _require_same_key(one: Key, other: Key) -> None:
    for own, theirs in zip(one.members, other.members, strict=False):
        if type(own) is type(theirs):
            own.require_same(theirs)
    if one != other:
        raise MeanfoldError(
            f"The encoders cannot be merged: their keys named {one.name!r} are not made in the "
            "same way. Give both the same keys."
        )


def _require_same_targets(one: EncoderPlan, other: EncoderPlan) -> None:
    before, now = ([target.name for target in plan.targets.each] for plan in (one, other))
    require_same_names(before, now, [*one.label_columns, *other.label_columns])
    for own, theirs in zip(one.targets.each, other.targets.each, strict=True):
        _same("target type", own.kind, theirs.kind, "Give both the same target_type.")
        remedy = "State all classes for both, with partial_fit(..., classes=...)."
        _same("classes", list(own.classes), list(theirs.classes), remedy)
        if own.kind == "binary":
            _same("pos_label", own.classes[own.positive], theirs.classes[theirs.positive])


def _unseen(plan: Plan) -> str:
    """As text, so that NaN equals NaN."""
    if plan.options.unseen is None:
        return "error" if plan.options.refuse_unseen else "prior"
    return str(plan.options.unseen)


def _same(what: str, one: object, other: object, remedy: str | None = None) -> None:
    if one != other:
        shown = [f"[{listed(v, 20)}]" if isinstance(v, list) else repr(v) for v in (one, other)]
        raise MeanfoldError(
            f"The encoders cannot be merged: they differ in {what}, {' against '.join(shown)}. "
            f"{remedy or 'Fit both with the same parameters.'}"
        )
