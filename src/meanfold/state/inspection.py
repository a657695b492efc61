"""The fitted state as people read it: the result of ``table``, and the fitted attributes.

`LevelRows` puts a key's levels in the order in which they are shown. The table, the plot and the
scorecard all read it.
"""

from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.display import MISSING, OTHER
from meanfold.data.frames import make_frame
from meanfold.errors import ParameterError, choices, listed
from meanfold.keys import Bins, Key, KeySpec, column_name, keys_of
from meanfold.keys.choose import KeyEntry, as_spec
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT, Sigmoid, Smoothing
from meanfold.state.base import State
from meanfold.state.served import Served
from meanfold.state.small_levels import hides_levels
from meanfold.statistics import MEAN
from meanfold.statistics.encodings import information_value

T = TypeVar("T")


class LevelRows:
    """The levels of one of `Plan.parts` as rows in sort order. The pool, if any, is the last row.

    ``order`` has the code of each row's level, where the pool has the code of an unseen level.
    ``count`` has each row's weight, as a whole number if the weights are numbers of rows.
    """

    def __init__(self, served: Served, part: Key) -> None:
        self._served = served
        self._part = part
        table = served.tables[part.path]
        self.has_pool = table.pool is not None
        self.order = table.sort_order[~part.is_blank(table.levels)[table.sort_order]]
        if self.has_pool:
            self.order = np.append(self.order, len(table.levels))
        self.is_pool = self.order == len(table.levels)
        positions = pa.array(self.order, mask=self.is_pool)
        self._levels = [values.take(positions) for values in table.levels.columns()]
        self.evidence = table.with_pool.take(self.order)
        weight = self.evidence.weight
        self.count = weight.astype(np.int64) if served.totals.repeats else weight

    def members(self) -> dict[str, pa.Array]:
        """Return a column of values for each member of the key, by the member's label."""
        members = zip(self._part.members, self._levels, strict=True)
        return {member.label: member.shown(values) for member, values in members}

    def names(self) -> pa.Array:
        """Return each level as one text."""
        texts = (values.cast(pa.string()).fill_null(MISSING) for values in self.members().values())
        return pc.if_else(self.is_pool, OTHER, pc.binary_join_element_wise(*texts, ", "))

    def bounds(self) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the last member, or NaN where it has no interval."""
        return self._part.members[-1].bounds(self._levels[-1])

    def values(self, measure: Measure) -> Floats:
        """Return the encoded value of each level."""
        return self._served.lookup(self._part).values[measure].take(self.order)

    def rate(self, column: int) -> Floats:
        """Return each level's mean of a target column, without smoothing."""
        weight = np.where(self.evidence.weight > 0, self.evidence.weight, np.nan)
        return np.asarray(self.evidence.total[column] / weight + self._served.plan.offsets[column])

    def details(self) -> dict[str, Floats]:
        """Return the columns that ``table(detail=True)`` adds."""
        served, key, weight = self._served, self._part, self.evidence.weight
        columns = {}
        if len(key.members) == 1 and key.members[0].kind == Bins.kind:
            columns["low"], columns["high"] = self.bounds()
        columns["share"] = weight / served.overall.weight[0]
        for column in range(served.plan.width):
            columns[self._name_of_rate(column)] = self.rate(column)
        if is_binary(served):
            positives = self.evidence.total[0].astype(self.count.dtype)
            columns["positives"] = positives
            columns["negatives"] = self.count - positives
            columns["iv"] = information_value(weight, positives, served.totals)
        return columns

    def _name_of_rate(self, column: int) -> str:
        """Of several target columns, each rate ends in the target and class that its mean does."""
        plan, key = self._served.plan, self._part
        if plan.width == 1:
            return "rate"
        name = plan.measure_name(key, Measure(MEAN, column), spelled_out=False)
        return "rate" + name.removeprefix(key.stem)


def is_binary(state: State) -> bool:
    """Say whether the state has exactly one target, and that has two classes."""
    if not isinstance(state.plan, EncoderPlan):
        return False
    return [target.kind for target in state.plan.targets.each] == ["binary"]


def level_table(served: Served, wanted: KeyEntry | None, *, detail: bool = False) -> Any:
    """Return the frame of ``table``: a key's levels, with their weights and encoded values."""
    key = find_key(served.plan, wanted)
    if key.parts == (key,):
        return make_frame(_columns_of_levels(served, key, detail=detail), served.library)
    return make_frame(_table_of_effects(served, key, detail=detail), served.library)


def _columns_of_levels(served: Served, key: Key, *, detail: bool) -> dict[str, pa.Array | Floats]:
    plan = served.plan
    rows = LevelRows(served, key)
    added = {}
    if hides_levels(plan):
        added["pooled"] = rows.is_pool
    added["count"] = rows.count
    if detail:
        added |= rows.details()
    members = rows.members()
    columns = dict(members)
    for name, values in added.items():
        columns[f"{name}_" if name in members else name] = values
    for output in plan.outputs[key.name]:
        if output.name in plan.relative_outputs:
            continue  # It depends on a number of the row, so a level has no one value.
        # An output is often named as its key's column, and a summary of items is not per item.
        needs_other_name = output.name in columns or output.reduce is not None
        name = plan.measure_name(key, output.measure) if needs_other_name else output.name
        columns[name] = rows.values(output.measure)
    return columns


def _table_of_effects(served: Served, key: Key, *, detail: bool) -> pa.Table:
    """Return the levels of all parts of a score below each other, with the effect of each."""
    tables = []
    for part in key.parts:
        rows = LevelRows(served, part)
        texts = [values.cast(pa.string()) for values in rows.members().values()]
        columns = {
            "member": pa.repeat(part.name, len(rows.order)),
            "level": pc.binary_join_element_wise(*texts, ", ", null_handling="replace"),
            "count": rows.count,
        }
        if detail:
            columns |= rows.details()
        for output in served.plan.outputs[key.name]:
            columns[output.name] = rows.values(output.measure)
        tables.append(pa.table(columns))
    return pa.concat_tables(tables, promote_options="default")


def find_key(plan: Plan, wanted: KeyEntry | None) -> Key:
    """Return the key that is meant by a name, a position or a key. None means the only one."""
    if not plan.keys:
        raise ParameterError(
            "The encoder has no keys, so it has no table.",
            "Name a column in `keys`.",
            parameter="keys",
        )
    if wanted is None:
        if len(plan.keys) > 1:
            raise ParameterError(
                "The encoder has several keys, so name one, as in table({first!r}).",
                "Available: {available}.",
                parameter="key",
                first=plan.keys[0].name,
                available=listed(plan.key, 20),
            )
        return plan.keys[0]
    name = _name_of(wanted, list(plan.columns))
    if name not in plan.key:
        raise ParameterError(
            "There is no key named {wanted!r}.",
            "{choices}",
            parameter="key",
            wanted=wanted,
            choices=choices(wanted, plan.key),
        )
    return plan.key[name]


def _name_of(wanted: KeyEntry, columns: list[str]) -> str:
    spec = as_spec(wanted, columns)
    if isinstance(spec, KeySpec):  # A hierarchy stands for its last key.
        return keys_of(spec, lambda column: column_name(columns, column))[-1].name
    if isinstance(wanted, int):
        return column_name(columns, wanted)
    return str(wanted)


def public_attributes(state: State) -> dict[str, Any]:
    """Return the attributes that scikit-learn users expect of a fitted estimator, by name."""
    plan = state.plan
    attributes: dict[str, Any] = {"n_features_in_": len(plan.columns)}
    if state.named:
        attributes["feature_names_in_"] = np.array(plan.columns, object)
    if not isinstance(plan, EncoderPlan):  # The rest is about a target.
        return attributes
    targets = plan.targets.each
    centres = _centres(state)
    classes = [np.array(target.classes) if target.classes else None for target in targets]
    means = [
        centres[columns] if target.kind == "multiclass" else float(centres[columns.start])
        for target, columns in zip(targets, plan.targets.spans, strict=True)
    ]
    attributes["target_type_"] = _alone_or_listed([target.kind for target in targets])
    attributes["classes_"] = _alone_or_listed(classes)
    attributes["target_mean_"] = _alone_or_listed(means)
    attributes["smooth_"] = {key.name: shown_smoothing(state, key) for key in plan.keys}
    return attributes


def _alone_or_listed(by_target: list[T]) -> T | list[T]:
    return by_target[0] if len(by_target) == 1 else by_target


def _centres(state: State) -> Floats:
    """Return the mean that each target column is smoothed toward.

    That is the training mean, but a refresh that keeps the shrinkages keeps the older mean too.
    """
    means = state.means
    for shrinkages in state.shrinkages.values():
        by_column = zip(shrinkages, means, strict=True)
        means = np.array([shrinkage.centres.get("mean", mean) for shrinkage, mean in by_column])
    return means


def shown_smoothing(state: State, key: Key) -> Smoothing | dict[str, Any]:
    """Return a key's entry of ``smooth_``: a dict by part if it has several, and then by target."""
    if key.parts == (key,):
        return _smoothing_of_part(state, key)
    return {part.name: _smoothing_of_part(state, part) for part in key.parts}


def _smoothing_of_part(state: State, part: Key) -> Smoothing | dict[str, Smoothing]:
    plan = EncoderPlan.of(state)
    if isinstance(plan.options.smooth, float | Sigmoid):
        return plan.options.smooth
    by_target: dict[str, Smoothing] = {}
    for target, columns in zip(plan.targets.each, plan.targets.spans, strict=True):
        smoothing = state.shrinkages[part.path][columns.start].smoothing
        if smoothing == NO_EFFECT:  # Infinity could not be given back as `smooth`.
            smoothing = LARGEST_ALPHA * state.totals.unit
        by_target[target.name] = smoothing
    if len(by_target) == 1:
        return by_target[plan.targets.each[0].name]
    return by_target
