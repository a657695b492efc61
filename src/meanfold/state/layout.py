"""What a fitted encoder reads and writes, for programs that prepare rows or place results.

`layout_of` answers the estimators' ``layout``, and `without_columns` their ``drop_columns``. A
layout helps to read new rows as the training rows were read, so it is made from the whole state,
and its inputs list the values of hidden levels too.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from meanfold.data.values import Kind
from meanfold.errors import ParameterError
from meanfold.keys import Bins, ItemsKey, Key, MergedLevels
from meanfold.keys.member import TYPES, Reads
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Scheme
from meanfold.smoothing.blend import NO_EFFECT
from meanfold.state.fitted import Fitted


@dataclass(frozen=True)
class Input:
    """A column that new rows must have, as the ``inputs`` of a `Layout` describe it.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> encoder = mf.TargetEncoder("shop").fit(pd.DataFrame({"shop": [7, 9]}), [0, 1])
    >>> encoder.layout().inputs["shop"].levels.to_pylist()
    [7, 9]
    """

    type: pa.DataType
    """The Arrow type of the column's values or items. It is null if the column was empty at fit."""
    levels: pa.Array | None = None
    """All values seen at fit, however rare, if a key takes them as its levels unchanged."""
    is_time: bool = False
    """Whether the column is the time column of `Past`."""
    has_items: bool = False
    """Whether `Items` reads the column."""
    sep: str | None = None
    """What stands between the items, where they are text and not a list."""
    merged: pa.Array | None = None
    """The values that `Bins` or `OptimalBins` has grouped, if the column has no ``levels``."""
    is_spelled: bool = False
    """Whether its keys read numbers or dates from text by themselves, as `Number` does."""


@dataclass(frozen=True)
class Layout:
    """What an encoder reads and writes, for programs around it. `TargetEncoder.layout` returns it.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "sold": ["no", "yes"]})
    >>> mf.TargetEncoder().fit(train, "sold").layout().targets
    {'sold': 'yes'}
    """

    inputs: dict[str, Input]
    """An `Input` for each column that a key or `Past` reads, by name."""
    outputs: dict[str, tuple[str, ...]]
    """The names of the encoded columns of each key, by the key's name."""
    places: dict[str, tuple[str, ...]]
    """For each column of X, what the result has in its place: itself, outputs, both or nothing."""
    appended: tuple[str, ...]
    """The outputs that come at the end of the result."""
    targets: dict[str, Any]
    """The positive class of each target, by name. It is None unless the target is binary."""
    label_columns: tuple[str, ...]
    """The targets and the weight, if they were columns of X."""
    without_effect: tuple[str, ...] = ()
    """The keys in which the fit found no effect, so that every level's mean is its prior."""
    bins: dict[str, Bins] = field(default_factory=dict)
    """The edges or groups of each `Bins` and `OptimalBins`, by its name, to be pasted into keys."""


def layout_of(fitted: Fitted) -> Layout:
    """Return the `Layout` of a fitted state."""
    plan = fitted.plan
    outputs: dict[str, tuple[str, ...]] = {key.name: (key.name,) for key in plan.number_keys}
    for key in plan.keys:
        outputs[key.name] = tuple(output.name for output in plan.outputs[key.name])
    passed_through = set(plan.order).difference(plan.encoded)
    places = {name: [name] if name in passed_through else [] for name in plan.columns}
    appended: list[str] = []
    for placed in (*plan.number_keys, *plan.keys):
        place = appended if placed.replaces is None else places[placed.replaces]
        place.extend(outputs[placed.name])
    written = [member.written() for key in plan.keys for member in key.members]
    return Layout(
        bins={member.label: member for member in written if isinstance(member, Bins)},
        inputs=_inputs(fitted),
        outputs=outputs,
        places={name: tuple(place) for name, place in places.items()},
        appended=tuple(appended),
        targets=_positive_classes(plan),
        label_columns=plan.label_columns,
        without_effect=tuple(key.name for key in plan.keys if _has_no_effect(fitted, key)),
    )


def _positive_classes(plan: Plan) -> dict[str, Any]:
    if not isinstance(plan, EncoderPlan):
        return {}
    return {
        target.name: target.classes[target.positive] if target.kind == "binary" else None
        for target in plan.targets.each
    }


def _has_no_effect(fitted: Fitted, key: Key) -> bool:
    smoothings = set()
    for part in key.parts:
        smoothings |= {shrinkage.smoothing for shrinkage in fitted.shrinkages.get(part.path, ())}
    return smoothings == {NO_EFFECT}


def _inputs(fitted: Fitted) -> dict[str, Input]:
    """Describe each column that is read. Of several keys on one column, the most telling counts."""
    inputs: dict[str, Input] = {}
    timeline = fitted.timeline
    if timeline is not None:
        kind: Reads = "number" if timeline.kind == Kind.NUMBER else "datetime"
        inputs[timeline.timing.column] = Input(TYPES[kind], is_time=True)
    for part in fitted.plan.parts:
        for index, name in enumerate(part.columns):
            inputs[name] = _input(fitted, part, index, inputs.get(name))
    for number in fitted.plan.number_keys:
        inputs.setdefault(number.column, Input(TYPES[number.reads]))
    for name in fitted.plan.text_readings:
        inputs[name] = replace(inputs[name], is_spelled=True)
    return inputs


def _input(fitted: Fitted, part: Key, index: int, earlier: Input | None) -> Input:
    """Describe the column of a part's member, given what ``earlier`` keys said of that column."""
    member = part.members[index]
    if member.reads:  # Its levels are derived, so they say nothing of the column's values.
        described = earlier or Input(TYPES[member.reads])
        if isinstance(member, MergedLevels) and described.levels is None:
            return replace(described, merged=member.listed.values)
        return described
    values = fitted.tables[part.path].levels.members[index].values
    if isinstance(part, ItemsKey):
        return earlier or Input(values.type, has_items=True, sep=part.sep)
    if not part.partitions:
        return earlier or Input(values.type)
    if earlier is not None and earlier.type != values.type:
        return earlier
    return Input(values.type, values)


def without_columns(fitted: Fitted, names: set[str], scheme: Scheme) -> Fitted:
    """Return the state as if X had lacked these columns, and the scheme had been this one."""
    plan = EncoderPlan.of(fitted)
    still_read = names.intersection([*plan.needed, *scheme.columns])
    if still_read:
        raise ParameterError(
            "Column {column!r} cannot be dropped, as a key or the scheme reads it.",
            "If it only made the folds, give the `cv` that takes their place.",
            parameter="columns",
            column=min(still_read),
        )
    if scheme.time_column != plan.time_column or (plan.past and not plan.past.is_fit_of(scheme)):
        raise ParameterError(
            "`cv` can neither replace `Past` nor become it.", "Fit again.", parameter="cv"
        )
    optional = dict.fromkeys([*plan.optional, *scheme.columns])
    not_optional = names.union(plan.needed)
    plan = replace(
        plan,
        options=replace(plan.options, scheme=plan.past or scheme),
        columns=tuple(name for name in plan.columns if name not in names),
        dropped=tuple(name for name in plan.dropped if name not in names),
        optional=tuple(name for name in optional if name not in not_optional),
    )
    return replace(fitted, plan=plan)
