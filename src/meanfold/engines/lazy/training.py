"""Checking the arguments of ``fit``, and settling the plan from a few aggregates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from meanfold.data.values import Kind, canonical, describe, kind_of
from meanfold.engines.lazy.backends import SIZE, Lazy, Native, SizedFrame
from meanfold.engines.lazy.evidence_columns import (
    ROW_WEIGHT,
    ROWS,
    amount_indices,
    label_column,
    label_columns,
    row_sums,
    to_evidence,
)
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.pooling import level_table
from meanfold.engines.lazy.stored import StoredKey, StoredTables, StoredTimeline
from meanfold.engines.lazy.table import LazyTable, count_of, is_fraction
from meanfold.errors import MeanfoldError, listed
from meanfold.evidence.sums import Evidence, Meaning, Totals
from meanfold.keys import Key, Path, column_name
from meanfold.plan.ids import SAMPLE_ROWS, warn_of_ids
from meanfold.plan.options import EncoderOptions
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import EncoderPlan, make_plan
from meanfold.plan.weights import WeightedRows, read_weights
from meanfold.smoothing.blend import Shrinkage
from meanfold.state.fitted import Fitted
from meanfold.state.shrinkage import settle_shrinkage
from meanfold.targets.column import TargetColumn
from meanfold.targets.guessing import MOST_GUESSED, guess_kind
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

_SAMPLE = 1000


@dataclass(frozen=True)
class LazyTraining:
    """Checked training rows, and the plan for encoding them."""

    plan: Plan
    members: Members
    rows: Lazy
    """The user's columns, the members of the keys, the labels as numbers and the weight."""
    n_rows: int
    weighted: bool
    """Whether any row may weigh other than 1."""
    uneven_weights: bool
    """Whether the rows that count differ in weight."""
    weights_are: Meaning
    groups: str | None
    _anchors: dict[str, SizedFrame] = field(default_factory=dict)

    @property
    def source(self) -> LazyTable:
        return self.members.source

    def own(self, key: Key | None = None) -> dict[str, nw.Expr]:
        """The evidence of each row or, for an `Items` key, of each entry."""
        weight = nw.col(ROW_WEIGHT)
        if key is not None:
            weight = self.members.entry_weight(key, weight)
        return row_sums(self.plan, weight, {} if key is None else self.anchor_names(key))

    def to_tally(self, key: Key | None = None) -> dict[str, nw.Expr]:
        """Each row's evidence, plus a row count when there are weights."""
        own = self.own(key)
        weight = next(iter(own.values()))
        return own | {ROWS: (weight > 0).cast(nw.Float64)} if self.weighted else own

    def entries(self, key: Key, rows: Lazy) -> Lazy:
        """A key's entries, with all that `own` reads."""
        return self.with_anchors(key, self.members.entries(key, rows))

    def with_anchors(self, key: Key, entries: Lazy) -> Lazy:
        """Add the point of each level's range of labels that is nearest the offset."""
        names, engine, on = self.anchor_names(key), self.source.engine, self.members.on(key)
        if not names:
            return entries
        if key.name not in self._anchors:
            counted = self.members.entries(key, self.rows).filter(nw.col(ROW_WEIGHT) > 0)
            labels = {name: nw.col(label_column(index)) for index, name in names.items()}
            ranges = counted.group_by(*on).agg(
                nw.len().cast(nw.Int64).alias(SIZE),
                *(label.min().alias(name) for name, label in labels.items()),
                *(label.max().alias(f"{name}_top") for name, label in labels.items()),
            )
            nearest = (nw.col(n).clip(0.0) + nw.col(f"{n}_top").clip(None, 0.0) for n in labels)
            self._anchors[key.name] = engine.keep(ranges.select(*on, SIZE, *nearest))
        return engine.look_up(entries, self._anchors[key.name], on, {n: n for n in names.values()})

    def anchor_names(self, key: Key) -> dict[int, str]:
        if not self.plan.has_spread(key):
            return {}
        number = self.plan.keys.index(key)
        return {index: f"anchor{number}_{index}" for index in amount_indices(self.plan)}

    def totals(self, overall: Evidence) -> Totals:
        weight = nw.col(ROW_WEIGHT)
        squared = self._overall_by(weight * weight) if self.uneven_weights else None
        return Totals(overall, self.weights_are, squared)

    def fitted(
        self,
        overall: Evidence,
        stored: Mapping[Path, StoredKey],
        timeline: StoredTimeline | None = None,
    ) -> Fitted:
        """The state whose tables stay in the engine."""
        plan, engine, totals = self.plan, self.source.engine, self.totals(overall)
        shrinkages: dict[Path, tuple[Shrinkage, ...]] = {key.path: () for key in plan.keys}
        if isinstance(plan, EncoderPlan):
            for key in plan.keys:
                parent = stored[above.path].totals if (above := plan.above(key)) else None
                levels = partial(level_table, engine, plan, stored[key.path], parent)
                shrinkages[key.path] = settle_shrinkage(plan, key, totals, levels)
        tables = StoredTables(plan, engine, stored, timeline, weighted=self.weighted)
        return Fitted(plan, totals, tables, shrinkages, timeline, engine.library)

    def unweighted(self) -> Evidence:
        return self._overall_by((nw.col(ROW_WEIGHT) > 0).cast(nw.Float64))

    def _overall_by(self, weight: nw.Expr) -> Evidence:
        sums = self.rows.select(**row_sums(self.plan, weight, {})).select(nw.all().sum())
        return to_evidence(self.source.engine.fetch(sums), self.plan)


def read_training(
    params: Mapping[str, Any],
    options: EncoderOptions,
    X: Native,
    y: Any,
    sample_weight: Any,
    groups: Any,
) -> LazyTraining:
    source = LazyTable(X)
    name_of = partial(column_name, source.names, role="cv")
    options = replace(options, scheme=options.scheme.resolve(name_of))
    names = [_name(source, name, "y") for name in (y if _is_names(source, y) else [y])]
    weights = [] if sample_weight is None else [_name(source, sample_weight, "sample_weight")]
    grouped = [] if groups is None else [_name(source, groups, "groups")]
    if grouped:
        options.require_groups_allowed()
    survey = _Survey(source, names, weights, allow_missing=options.scheme.takes_missing_labels)
    targets = Targets(tuple(survey.target(index, options) for index in range(len(names))))
    require_positive_class(targets, options.pos_label)
    plan = make_plan(params, options, source, [*names, *weights], grouped, targets)
    plan.require("lazy fit")
    if params["keys"] is None:
        warn_of_ids(plan, source, partial(_first_rows, source, names))
    members = Members(plan, source)
    labels = {label_column(i): _label(source, target) for i, target in enumerate(targets.each)}
    rows = members.added_to(source.frame).with_columns(survey.weight.alias(ROW_WEIGHT), **labels)
    meaning: Meaning = "repeats"
    if weights:
        meaning = read_weights(plan, weighted_rows(plan, source, rows), whole=survey.repeats)
    return LazyTraining(
        plan,
        members,
        rows,
        survey.n_rows,
        survey.weighted,
        survey.found.get("least") != survey.found.get("most"),
        meaning,
        next(iter(grouped), None),
    )


def weighted_rows(plan: Plan, source: LazyTable, rows: Lazy) -> WeightedRows:
    labels = label_columns(plan)

    def with_columns(columns: Sequence[str]) -> tuple[Lazy, list[str]]:
        plain = [n for n in columns if source.kind(n) not in (Kind.LIST, Kind.MIXED, Kind.INTERVAL)]
        cell = {f"cell{i}": source.value(name) for i, name in enumerate(plain)}
        return rows.select(ROW_WEIGHT, *labels, **cell), list(cell)

    return WeightedRows(with_columns, labels, source.engine.fetch)


def _first_rows(
    source: LazyTable, targets: Sequence[str], names: Sequence[str]
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Some rows of the named columns, and their labels. The first ones cost no pass over all."""
    columns = source.first_rows([*names, *targets], SAMPLE_ROWS)
    return columns[: len(names)], columns[len(names) :]


def _is_names(source: LazyTable, y: Any) -> bool:
    return (
        isinstance(y, list | tuple) and bool(y) and isinstance(y[0], str) and y[0] in source.names
    )


def _name(source: LazyTable, given: Any, role: str) -> str:
    if not np.isscalar(given):
        raise MeanfoldError(
            f"A lazy frame has no row order to match a vector by, so {role} must be the name of "
            f"one of its columns, not {'None' if given is None else 'a ' + type(given).__name__}. "
            f"X has {listed(source.names)}."
        )
    return column_name(source.names, given, "target" if role == "y" else role)


class _Survey:
    """One pass over the labels and weights, which refuses what cannot be fitted."""

    def __init__(
        self,
        source: LazyTable,
        names: Sequence[str],
        weights: Sequence[str],
        *,
        allow_missing: bool,
    ) -> None:
        self.source, self.names = source, names
        known = [~source.value(name).is_null() for name in names]
        self.weight = nw.lit(1.0)
        asked = {"rows": nw.len(), "known": count_of(nw.all_horizontal(known, ignore_nulls=False))}
        for index, name in enumerate(names):
            asked |= self._about_target(index, name)
        for name in weights:
            if source.kind(name) != Kind.NUMBER and len(source.example(name)):
                kind = describe(source.type(name))
                raise MeanfoldError(f"sample_weight must be numbers, but holds {kind}.")
            self.weight = weight = source.number(name)
            asked["valid"] = count_of(weight.is_finite() & (weight >= 0))
            asked["positive"] = count_of((weight > 0) & known[0])
            counted = nw.when((weight > 0) & known[0]).then(weight)
            asked["least"], asked["most"] = counted.min(), counted.max()
            asked["fractions"] = count_of(is_fraction(weight))
        [self.found] = source.engine.fetch(source.frame.select(**asked)).to_pylist()
        self.n_rows = self.found["rows"]
        self._check(allow_missing)
        self.repeats = not self.found.get("fractions")
        self.weighted = bool(weights) or self.found["known"] < self.n_rows
        if self.found["known"] < self.n_rows:
            self.weight = self.weight * known[0].cast(nw.Float64)

    def _about_target(self, index: int, name: str) -> dict[str, nw.Expr]:
        label = self.source.value(name)
        if kind_of(self.source.value_type(name)) not in (Kind.NUMBER, Kind.TEXT):
            self._read(name, self.source.example(name), "auto", None)  # refuses the type
        asked = {f"known{index}": label.count()}
        if self.source.value_type(name) == pa.float64():
            asked[f"infinite{index}"] = count_of(~label.is_finite())
            asked[f"fractions{index}"] = count_of(is_fraction(label))
        if self.source.kind(name) == Kind.NUMBER:
            asked[f"mean{index}"] = self.source.number(name).mean()
        return asked

    def _check(self, allow_missing: bool) -> None:
        found, n_rows = self.found, self.n_rows
        if not n_rows:
            raise MeanfoldError("X has no rows: 0 sample(s), while a minimum of 1 is required.")
        known = [found[f"known{index}"] for index in range(len(self.names))]
        for index, name in enumerate(self.names):
            infinite = found.get(f"infinite{index}", 0)
            require_labels(name, n_rows - known[index], infinite, n_rows, allow=allow_missing)
        require_missing_together(self.names, max(known) - found["known"])
        require_weights(n_rows - found.get("valid", n_rows), found.get("positive", 1))

    def target(self, index: int, options: EncoderOptions) -> Target:
        """What a target is, from its distinct labels. Those of amounts are never all gathered."""
        source, name, kind = self.source, self.names[index], options.target_type
        labels = source.frame.select(label=source.value(name)).drop_nulls()
        numeric = source.kind(name) == Kind.NUMBER and source.type(name) != pa.bool_()
        guess = partial(guess_kind, name, n_rows=self.found["known"], numeric=numeric)
        if kind == "auto" and self.found.get(f"fractions{index}"):
            kind = "continuous"
        sample = None
        if kind == "continuous" or (kind == "auto" and numeric):
            sample, counts = self._histogram(labels.head(_SAMPLE))
            kind = "continuous" if len(sample) > MOST_GUESSED else kind
        if kind != "continuous":
            classes, sizes = self._histogram(labels)
            if kind == "auto":
                rows = dict(sorted(zip(classes.to_pylist(), sizes.tolist(), strict=True)))
                kind = guess(list(rows), counts=list(rows.values()))
            if kind != "continuous":
                if len(classes) > MAX_CLASSES:
                    require_few_classes(
                        name, source.engine.fetch_integer(labels, nw.col("label").n_unique())
                    )
                return self._read(name, classes, kind, options.pos_label)
        assert sample is not None
        target = self._read(
            name, sample.take(np.repeat(np.arange(len(sample)), counts)), kind, None
        )
        # The first labels need not be like the rest, and then their offset would cost digits.
        typical = abs(self.found[f"mean{index}"] - target.offset) <= abs(target.offset) / 8
        return target if typical else replace(target, offset=0.0)

    def _histogram(self, labels: Lazy) -> tuple[pa.Array, np.ndarray]:
        counts = labels.group_by("label").agg(nw.len()).head(MAX_CLASSES + 1)
        values, lengths = self.source.engine.fetch(counts).columns
        return canonical(values), lengths.to_numpy().astype(np.intp)

    def _read(self, name: str, values: pa.Array, kind: str, pos_label: object) -> Target:
        column = TargetColumn(name, values, self.source.kind(name) == Kind.CATEGORICAL)
        return column.read(kind, pos_label, allow_missing=False)[0]


def _label(source: LazyTable, target: Target) -> nw.Expr:
    if target.kind == "continuous":
        return (source.number(target.name) - target.offset).fill_null(0.0)
    label = source.value(target.name)
    if target.kind == "binary":
        positive: nw.Expr = label == target.classes[target.positive]
        return positive.cast(nw.Float64).fill_null(0.0)
    numbers = [float(number) for number in range(target.width)]
    return label.replace_strict(list(target.classes), numbers, default=0.0, return_dtype=nw.Float64)
