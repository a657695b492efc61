"""What must hold for two lots of evidence to add up to one fit.

They must have been made with the same parameters, and must not count the same rows twice. To
recognise two copies of one fit, a state that is changed in place keeps its *origin*: a checksum of
what it was before its first change. Nothing random is drawn, so equal fits still give equal files.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from meanfold.data.values import is_text
from meanfold.errors import DataError, ParameterError, listed
from meanfold.keys import BaseKey
from meanfold.levels.hashing import text_buffers
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.refresh.histories import last_times
from meanfold.schemes import scheme_of
from meanfold.state.fitted import Fitted
from meanfold.storage.parameters import to_json

_ONLY_FOR_TRAINING = {"noise", "random_state", "n_jobs", "weight_type"}
"""The parameters that may change between chunks. So may ``cv``, unless it goes by time."""

_FEWEST_ROWS = 1_000
"""With fewer rows, the first chunks of two encoders can be equal by chance."""


def require_unchanged(at_fit: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Refuse parameters that were set after the fit, which more evidence would not honour."""
    free = set(_ONLY_FOR_TRAINING)
    if "cv" in at_fit and not any(scheme_of(params["cv"]).timing for params in (at_fit, current)):
        free.add("cv")
    for name, old in at_fit.items():
        if name in free or old is current[name]:
            continue
        if to_json(old) != to_json(current[name]):
            raise ParameterError(
                "{parameter} was {old} at fit but is {new} now, and evidence is only added under "
                "the parameters of the fit.",
                "Set it back, or call `fit` on all rows.",
                parameter=name,
                old=repr(old),
                new=repr(current[name]),
            )


def require_same_plan(one: Plan, other: Plan) -> None:
    """Refuse to merge fits that differ in more than what only shapes their training output."""
    _require_equal("keys", _key_names(one), _key_names(other), "Give both the same `keys`.")
    for key in one.keys:
        _require_same_key(key, other.key[key.name])
        stats = one.stats[key.name], other.stats[key.name]
        _require_equal("stats", *stats, shown_as=f"stats of {key.name!r}")
    other_numbers = {key.name: key for key in other.number_keys}
    for number in one.number_keys:
        other_number = other_numbers.get(number.name, number)
        if number.member.text_reading() != other_number.member.text_reading():
            _require_same_key(number, other_number)
    _require_equal("remainder", one.options.remainder, other.options.remainder)
    columns = sorted(one.required), sorted(other.required)
    _require_equal(None, *columns, "Fit both on the same columns.", shown_as="columns")
    if isinstance(one, AggregatePlan) and isinstance(other, AggregatePlan):
        _require_same_aggregating(one, other)
    if isinstance(one, EncoderPlan) and isinstance(other, EncoderPlan):
        _require_same_encoding(one, other)


def _key_names(plan: Plan) -> list[str]:
    return sorted(key.name for key in (*plan.keys, *plan.number_keys))


def _require_same_key(one: BaseKey, other: BaseKey) -> None:
    for member, other_member in zip(one.members, other.members, strict=False):
        if type(member) is type(other_member):  # A member can say better how it differs.
            member.require_same(other_member)
    if one != other:
        raise ParameterError(
            "The encoders cannot be merged: their keys named {key!r} are not made in the same way.",
            "Give both the same `keys`.",
            parameter="keys",
            key=one.name,
        )


def _require_same_aggregating(one: AggregatePlan, other: AggregatePlan) -> None:
    _require_equal("new_rows", one.new_rows, other.new_rows)
    # Two spellings of one duration, such as "1d" and "24h", have the same timing.
    if not (one.past and other.past and one.past.timing == other.past.timing):
        _require_equal("past", one.past, other.past)


def _require_same_encoding(one: EncoderPlan, other: EncoderPlan) -> None:
    _require_same_targets(one, other)
    if one.scheme.timing != other.scheme.timing:
        _require_equal("cv", one.scheme, other.scheme)
    for name in ("smooth", "min_count", "drop_class", "keep", "dtype"):
        _require_equal(name, getattr(one.options, name), getattr(other.options, name))
    _require_equal("unseen", _unseen(one), _unseen(other))


def _require_same_targets(one: EncoderPlan, other: EncoderPlan) -> None:
    require_same_names(
        [target.name for target in one.targets.each],
        [target.name for target in other.targets.each],
        [*one.label_columns, *other.label_columns],
    )
    for old, new in zip(one.targets.each, other.targets.each, strict=True):
        remedy = "Give both the same `target_type`."
        _require_equal("target_type", old.kind, new.kind, remedy, shown_as="target type")
        remedy = "State all classes for both, with partial_fit(..., classes=...)."
        _require_equal("classes", list(old.classes), list(new.classes), remedy)
        if old.kind == "binary":
            _require_equal("pos_label", old.classes[old.positive], new.classes[new.positive])


def require_same_names(old: Sequence[str], new: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse targets whose names say that they are others, as targets are matched by position.

    A vector without a name is called ``y``, and matches any name, unless ``y`` is one of the
    ``columns`` that targets were taken from.
    """
    if len(old) != len(new):
        raise DataError(
            "There are {n_new} target(s) now, but there were {n_old}.",
            "Give the same targets.",
            n_new=len(new),
            n_old=len(old),
        )
    for position, (old_name, new_name) in enumerate(zip(old, new, strict=True)):
        nameless = {"y", f"y{position}"} - set(columns)
        if old_name != new_name and nameless.isdisjoint([old_name, new_name]):
            raise DataError(
                "The target(s) were {old} but are {new} now.",
                "Give the same targets, by the same names and in the same order.",
                column=new_name,
                old=listed(old),
                new=listed(new),
            )


def _unseen(plan: Plan) -> str:
    """The parameter ``unseen`` as text, so that NaN equals NaN."""
    if plan.options.unseen is None:
        return "error" if plan.options.refuse_unseen else "prior"
    return str(plan.options.unseen)


def _require_equal(
    parameter: str | None,
    one: object,
    other: object,
    remedy: str = "Fit both with the same parameters.",
    *,
    shown_as: str | None = None,
) -> None:
    """Refuse a merge over one difference. The message names ``shown_as``, or else the parameter."""
    if one != other:
        raise ParameterError(
            "The encoders cannot be merged: they differ in {what}, {one} against {other}.",
            remedy,
            parameter=parameter,
            what=shown_as or parameter,
            one=_shown(one),
            other=_shown(other),
        )


def _shown(value: object) -> str:
    return f"[{listed(value, 20)}]" if isinstance(value, list) else repr(value)


def with_origin(changed: Fitted, before: Fitted) -> Fitted:
    """The changed state, with a note of the fit that it began as if it has none yet."""
    if changed.origins or changed.tables is before.tables:
        return changed
    if isinstance(before.plan, EncoderPlan) and before.overall.row_count[0] < _FEWEST_ROWS:
        return changed
    return replace(changed, origins=(_checksum(before),))


def merged_origins(first: Fitted, second: Fitted) -> tuple[str, ...]:
    """The origins of two states that are merged. States that share one are refused."""
    if first.origins or second.origins:
        # A state that was never changed is its own origin.
        one, other = (side.origins or [_checksum(side)] for side in (first, second))
        if not set(one).isdisjoint(other):
            raise DataError(
                "Both began as the same fit, so a merge would count its rows twice.",
                "Fit the new rows of one by themselves and merge that, or give them to the other "
                "with `partial_fit`.",
            )
    return (*first.origins, *second.origins)


def _checksum(fitted: Fitted) -> str:
    """A checksum of the levels, their sums and the last time, which saving does not change."""
    digest = hashlib.sha256()
    arrays = [last_times(fitted)]
    for part in fitted.plan.parts:
        table = fitted.tables[part.path]
        arrays += [table.evidence.weight, table.evidence.total, *table.levels.codes]
        for member in table.levels.members:
            digest.update(_as_bytes(member.values.drop_null()))
    for array in arrays:
        digest.update(np.asarray(array, float).ravel().data)
    return digest.hexdigest()[:16]


def _as_bytes(values: pa.Array) -> bytes:
    """Some values as bytes, which are the same for each of Arrow's types of text."""
    if is_text(values.type) and len(values):
        starts, data = text_buffers(values.cast(pa.large_string()))
        return np.diff(starts).astype(np.int32).tobytes() + data[starts[0] : starts[-1]].tobytes()
    array = values.to_numpy(zero_copy_only=False)
    return repr(array.tolist()).encode() if array.dtype == object else bytes(array.tobytes())
