"""What a fitted encoder reads and writes, for programs that prepare rows or place results."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from meanfold.data.values import Kind
from meanfold.errors import MeanfoldError
from meanfold.keys import ItemsKey, Key
from meanfold.keys.member import TYPES
from meanfold.keys.merged import MergedLevels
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
    """The Arrow type of its values or items. It is null if the column was empty at fit."""
    levels: pa.Array | None = None
    """The values seen at fit, where they are levels as they stand."""
    is_time: bool = False
    """Whether it is the time column of `Past`."""
    has_items: bool = False
    """Whether `Items` reads it."""
    sep: str | None = None
    """What stands between the items, where they are text and not a list."""
    merged: pa.Array | None = None
    """Where it has no ``levels``, the values that `OptimalBins` has merged into bins."""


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
    """The encoded columns, by key."""
    places: dict[str, tuple[str, ...]]
    """For each column of X, what the result has in its place: itself, outputs, both or nothing."""
    appended: tuple[str, ...]
    """The outputs that come at the end of the result."""
    targets: dict[str, Any]
    """The positive class of each target; None unless it is binary."""
    label_columns: tuple[str, ...]
    """The targets and the weight, if they were columns of X."""
    without_effect: tuple[str, ...] = ()
    """The keys in which the fit found no effect, so that every level's mean is its prior."""


def layout_of(fitted: Fitted) -> Layout:
    plan = fitted.plan
    outputs = {name: tuple(output.name for output in own) for name, own in plan.outputs.items()}
    outputs = {number.name: (number.name,) for number in plan.number_keys} | outputs

    def placed_at(column: str | None) -> tuple[str, ...]:
        keys = (*plan.number_keys, *plan.keys)
        return tuple(n for key in keys if key.replaces == column for n in outputs[key.name])

    targets = plan.targets.each if isinstance(plan, EncoderPlan) else ()
    passed = set(plan.order).difference(plan.encoded)
    return Layout(
        inputs=_inputs(fitted),
        outputs=outputs,
        places={name: (name,) * (name in passed) + placed_at(name) for name in plan.columns},
        appended=placed_at(None),
        targets={
            target.name: target.classes[target.positive] if target.kind == "binary" else None
            for target in targets
        },
        label_columns=plan.label_columns,
        without_effect=tuple(key.name for key in plan.keys if _has_no_effect(fitted, key)),
    )


def _has_no_effect(fitted: Fitted, key: Key) -> bool:
    shrinkages = [s for part in key.parts for s in fitted.shrinkages.get(part.path, ())]
    return {shrinkage.smoothing for shrinkage in shrinkages} == {NO_EFFECT}


def _inputs(fitted: Fitted) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    if timeline := fitted.timeline:
        family = "number" if timeline.family == Kind.NUMBER else "datetime"
        inputs[timeline.past.time_column] = Input(TYPES[family], is_time=True)
    for key in (*fitted.plan.keys, *fitted.plan.number_keys):
        for part in key.parts or (key,):
            for at, (name, member) in enumerate(zip(part.columns, part.members, strict=True)):
                if member.reads:
                    read = inputs.setdefault(name, Input(TYPES[member.reads]))
                    if isinstance(member, MergedLevels) and read.levels is None:
                        inputs[name] = replace(read, merged=member.listed.values)
                    continue
                levels = fitted.tables[part.path].levels.members[at].values
                own = Input(levels.type, levels if part.partitions else None)
                if isinstance(part, ItemsKey):
                    own = Input(levels.type, has_items=True, sep=part.sep)
                if name not in inputs or (own.levels is not None and inputs[name].type == own.type):
                    inputs[name] = own
    return inputs


def without_columns(fitted: Fitted, names: set[str], scheme: Scheme) -> Fitted:
    """The state as if X had lacked these columns, and the scheme had been this one."""
    plan = EncoderPlan.of(fitted)
    if read := names.intersection([*plan.needed, *scheme.columns]):
        raise MeanfoldError(
            f"Column {min(read)!r} cannot be dropped, as a key or the scheme reads it. If it only "
            "made the folds, give the cv that takes their place."
        )
    if scheme.time_column != plan.time_column or (fitted.timeline and scheme != plan.scheme):
        raise MeanfoldError("cv can neither replace Past nor become it. Fit again.")
    optional = dict.fromkeys([*plan.optional, *scheme.columns])
    plan = replace(
        plan,
        options=replace(plan.options, scheme=scheme),
        columns=tuple(name for name in plan.columns if name not in names),
        dropped=tuple(name for name in plan.dropped if name not in names),
        optional=tuple(name for name in optional if name not in {*names, *plan.needed}),
    )
    return replace(fitted, plan=plan)
