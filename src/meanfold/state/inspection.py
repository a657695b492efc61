"""The fitted state as tables and attributes for people to read."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.display import MISSING, OTHER
from meanfold.data.frames import make_frame
from meanfold.data.values import MIXED
from meanfold.errors import MeanfoldError, choices, listed
from meanfold.keys import Bins, Key, KeySpec, column_name
from meanfold.keys.choose import as_spec
from meanfold.plan.outputs import Measure, Plan
from meanfold.plan.planning import EncoderPlan
from meanfold.smoothing.blend import LARGEST_ALPHA, NO_EFFECT, Sigmoid
from meanfold.state.base import State
from meanfold.state.served import Served
from meanfold.state.small_levels import hides_levels
from meanfold.statistics import MEAN
from meanfold.statistics.moments import information_value


class LevelRows:
    """A key's levels in sort order, as people read them. The pool of small levels is last."""

    def __init__(self, fitted: Served, part: Key) -> None:
        self._fitted, self._part, table = fitted, part, fitted.tables[part.path]
        members = table.levels.columns()
        order = sort_order(members)
        order = order[~part.is_blank(table.levels)[order]]
        self.has_pool = table.pool is not None
        self.order = np.append(order, len(table.levels)) if self.has_pool else order
        self.is_pool = self.order == len(table.levels)
        self._levels = [values.take(pa.array(self.order, mask=self.is_pool)) for values in members]
        self.evidence = table.with_pool.take(self.order)
        weight = self.evidence.weight
        self.count = weight.astype(np.int64) if fitted.totals.repeats else weight

    def members(self) -> dict[str, pa.Array]:
        pairs = zip(self._part.members, self._levels, strict=True)
        return {member.label: member.shown(values) for member, values in pairs}

    def names(self) -> pa.Array:
        texts = (values.cast(pa.string()).fill_null(MISSING) for values in self.members().values())
        return pc.if_else(self.is_pool, OTHER, pc.binary_join_element_wise(*texts, ", "))

    def bounds(self) -> tuple[Floats, Floats]:
        return self._part.members[-1].bounds(self._levels[-1])

    def values(self, measure: Measure) -> Floats:
        return self._fitted.lookup(self._part).values[measure].take(self.order)

    def rate(self, column: int) -> Floats:
        """The mean of a target column, without smoothing."""
        weight = np.where(self.evidence.weight > 0, self.evidence.weight, np.nan)
        return np.asarray(self.evidence.total[column] / weight + self._fitted.plan.offsets[column])

    def details(self) -> dict[str, Floats]:
        fitted, key, weight = self._fitted, self._part, self.evidence.weight
        columns = {}
        if [member.kind for member in key.members] == [Bins.kind]:
            columns["low"], columns["high"] = self.bounds()
        columns["share"] = weight / fitted.overall.weight[0]
        for column in range(fitted.plan.width):
            name = fitted.plan.measure_name(key, Measure(MEAN, column), spelled_out=False)
            suffix = "" if fitted.plan.width == 1 else name.removeprefix(key.stem)
            columns[f"rate{suffix}"] = self.rate(column)
        if is_binary(fitted):
            positives = self.evidence.total[0].astype(self.count.dtype)
            columns |= {"positives": positives, "negatives": self.count - positives}
            columns["iv"] = information_value(weight, positives, fitted.totals)
        return columns


def is_binary(fitted: State) -> bool:
    plan = fitted.plan
    return isinstance(plan, EncoderPlan) and [t.kind for t in plan.targets.each] == ["binary"]


def level_table(fitted: Served, wanted: Any, *, detail: bool = False) -> Any:
    """A key's levels in sort order, with their weight and their encoding."""
    plan = fitted.plan
    key = find_key(plan, wanted)
    if key.parts != (key,):
        return make_frame(_effects_table(fitted, key, detail=detail), fitted.library)
    rows = LevelRows(fitted, key)
    columns = rows.members()
    added = {"pooled": rows.is_pool} if hides_levels(plan) else {}
    added |= {"count": rows.count, **(rows.details() if detail else {})}
    columns |= {f"{name}_" if name in columns else name: own for name, own in added.items()}
    for output in (out for out in plan.outputs[key.name] if out.name not in plan.relative_outputs):
        # The key's own column is in the table too, so the statistic is named where they clash.
        clashes = output.reduce is not None or output.name in columns
        name = plan.measure_name(key, output.measure) if clashes else output.name
        columns[name] = rows.values(output.measure)
    return make_frame(columns, fitted.library)


def _effects_table(fitted: Served, key: Key, *, detail: bool) -> pa.Table:
    parts = []
    for part in key.parts:
        rows = LevelRows(fitted, part)
        texts = [values.cast(pa.string()) for values in rows.members().values()]
        columns = {
            "member": pa.repeat(part.name, len(rows.order)),
            "level": pc.binary_join_element_wise(*texts, ", ", null_handling="replace"),
            "count": rows.count,
            **(rows.details() if detail else {}),
        }
        for output in fitted.plan.outputs[key.name]:
            columns[output.name] = rows.values(output.measure)
        parts.append(pa.table(columns))
    return pa.concat_tables(parts, promote_options="default")


def find_key(plan: Plan, wanted: Any) -> Key:
    name = str(wanted)
    if not plan.keys:
        raise MeanfoldError("The encoder has no keys, so it has no table. Name a column in keys.")
    if wanted is None:
        if len(plan.keys) > 1:
            raise MeanfoldError(
                f"The encoder has several keys, so name one, as in table({plan.keys[0].name!r}). "
                f"Available: {listed(plan.key, 20)}."
            )
        return plan.keys[0]
    if isinstance(spec := as_spec(wanted, plan.columns), KeySpec):
        name = spec.resolve(lambda column: column_name(list(plan.columns), column))[-1].name
    elif isinstance(wanted, int):
        name = column_name(list(plan.columns), wanted)
    if name not in plan.key:
        raise MeanfoldError(f"There is no key named {wanted!r}. {choices(wanted, plan.key)}")
    return plan.key[name]


def sort_order(members: list[pa.Array]) -> np.ndarray:
    by = [part for member in members for part in _sorted_by(member)]
    table = pa.table(by, names=[str(number) for number in range(len(by))])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.asarray(order.to_numpy(), np.intp)


def _sorted_by(values: pa.Array) -> list[pa.Array]:
    """Intervals go by their lower bound, not by their text."""
    if values.type != MIXED:
        return [values]
    low = r"^<[(\[](?P<low>-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?)), "
    found = pc.extract_regex(values.cast(pa.large_string()), low)
    return [pc.struct_field(found, "low").cast(pa.float64()), values]


def public_attributes(fitted: State) -> dict[str, Any]:
    """The attributes that scikit-learn users expect. Several targets make lists or dicts."""
    plan = fitted.plan
    attributes: dict[str, Any] = {"n_features_in_": len(plan.columns)}
    if fitted.named:
        attributes["feature_names_in_"] = np.array(plan.columns, object)
    if not isinstance(plan, EncoderPlan):  # The rest is about a target.
        return attributes
    targets = plan.targets
    names = [target.name for target in targets.each]

    def per_target(values: list[Any]) -> Any:
        return values[0] if len(names) == 1 else values

    def alphas(part: Key) -> Any:
        if isinstance(plan.options.smooth, float | Sigmoid):
            return plan.options.smooth
        own = [fitted.shrinkages[part.path][span.start].smoothing for span in targets.spans]
        own = [LARGEST_ALPHA * fitted.totals.unit if alpha == NO_EFFECT else alpha for alpha in own]
        return own[0] if len(names) == 1 else dict(zip(names, own, strict=True))

    smooth = {
        key.name: alphas(key) if key.parts == (key,) else {p.name: alphas(p) for p in key.parts}
        for key in plan.keys
    }
    means = fitted.means
    for by_column in fitted.shrinkages.values():  # after a refresh, the centre is the older mean
        pairs = zip(by_column, means, strict=True)
        means = np.array([shrinkage.centres.get("mean", mean) for shrinkage, mean in pairs])
    return attributes | {
        "target_type_": per_target([target.kind for target in targets.each]),
        "classes_": per_target([np.array(t.classes) if t.classes else None for t in targets.each]),
        "target_mean_": per_target(
            [
                means[span] if target.kind == "multiclass" else float(means[span.start])
                for target, span in zip(targets.each, targets.spans, strict=True)
            ]
        ),
        "smooth_": smooth,
    }
