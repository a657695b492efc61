"""The plan of an encoding: its keys, its outputs and their places among the columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

from meanfold.errors import choices, listed
from meanfold.keys import Bins, Columns, Key, choose_keys
from meanfold.options import Options
from meanfold.schemes import Past
from meanfold.schemes.scheme import require_groups_apart
from meanfold.statistics import Statistic, statistic_named
from meanfold.target import Targets

MAX_OUTPUT_VALUES = 4_000_000_000
"""Rows times encoded columns in memory: 32 GB as float64."""


@dataclass(frozen=True)
class Measure:
    """One number for a level: a statistic of one target column over one window."""

    statistic: Statistic
    column: int = 0
    window: int = 0


@dataclass(frozen=True)
class Output:
    """An encoded column."""

    name: str
    key: str
    measure: Measure
    reduce: str | None = None
    """How the items of a row are summarised."""


@dataclass(frozen=True)
class Plan:
    """Everything about an encoding that is settled before any evidence is gathered."""

    options: Options
    columns: tuple[str, ...]
    """The columns of X, without a named target or weight."""
    optional: tuple[str, ...]
    """Those that only training reads (folds and groups), which new rows may lack."""
    label_columns: tuple[str, ...]
    """The named targets and weight."""
    keys: tuple[Key, ...]
    """Their bins have edges, and a parent comes before its child."""
    stats: Mapping[str, str | tuple[str, ...]]
    """By key. A lone name, unlike a tuple, may be left out of the outputs' names."""
    targets: Targets

    def __post_init__(self) -> None:
        for key in self.keys:
            self._check(key)
        if repeated := [name for name, count in Counter(self.order).items() if count > 1]:
            raise ValueError(
                f"The names of output columns clash: {listed(repeated)}. Rename the column of X, "
                "or drop the repeated key, statistic or window."
            )

    @property
    def past(self) -> Past | None:
        return self.options.scheme if isinstance(self.options.scheme, Past) else None

    @cached_property
    def key(self) -> dict[str, Key]:
        return {key.name: key for key in self.keys}

    @cached_property
    def families(self) -> list[list[Key]]:
        """The keys, with those of one hierarchy together."""
        families: list[list[Key]] = []
        for key in self.keys:
            if key.parent is None:
                families.append([])
            families[-1].append(key)
        return families

    @cached_property
    def outputs(self) -> dict[str, tuple[Output, ...]]:
        """By key."""
        return {key.name: tuple(self._outputs(key)) for key in self.keys}

    @cached_property
    def measures(self) -> dict[str, tuple[Measure, ...]]:
        """By key: those of its outputs and, in a hierarchy, those that its children build on."""
        found: dict[str, dict[Measure, None]] = defaultdict(dict)
        for key in reversed(self.keys):
            own = dict.fromkeys(output.measure for output in self.outputs[key.name])
            found[key.name] = own | found[key.name]
            if key.parent is not None:
                found[key.parent] = {m: None for m in found[key.name] if not m.statistic.is_total}
        return {key.name: tuple(found[key.name]) for key in self.keys}

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The names of the result's columns, encoded and passed through."""
        placed: dict[str | None, list[str]] = defaultdict(list)
        for key in self.keys:
            placed[key.replaces] += [output.name for output in self.outputs[key.name]]
        order = []
        for column in self.columns:
            order += [column] * (self.options.keep or column not in placed) + placed.get(column, [])
        return (*order, *placed.get(None, ()))

    @cached_property
    def encoded(self) -> dict[str, int]:
        """The number of each output, counting in the order of the result."""
        names = {output.name for outputs in self.outputs.values() for output in outputs}
        return {name: i for i, name in enumerate(each for each in self.order if each in names)}

    def outputs_of(self, key: Key, measure: Measure) -> Sequence[Output]:
        return self._by_measure.get((key.name, measure), ())

    def has_child(self, key: Key) -> bool:
        return key.name in self._parents

    def quantiles(self, key: Key) -> dict[str, float]:
        """The order statistics that a key's evidence must hold."""
        statistics = (measure.statistic for measure in self.measures[key.name])
        return {each.name: each.quantile for each in statistics if each.quantile is not None}

    def measure_name(self, key: Key, measure: Measure, *, spelled_out: bool = True) -> str:
        """``<key>[_<stat>][_<target>][_<class>][_<window>]``."""
        parts = [key.columns[0] if key.items else key.name]
        if spelled_out:
            parts.append(measure.statistic.name)
        if measure.statistic.uses_labels:
            owner = self.targets.owners[measure.column]
            target = self.targets.each[owner]
            if len(self.targets.each) > 1:
                parts.append(target.name)
            if target.kind == "multiclass":
                label = target.classes[measure.column - self.targets.spans[owner].start]
                whole = isinstance(label, float) and label.is_integer()
                parts.append(str(int(label) if whole else label))
        if self.past and (window := self.past.window_labels[measure.window]):
            parts.append(window)
        return "_".join(parts)

    def renamed(self, columns: Sequence[str]) -> "Plan":
        """The same plan for columns of other names."""
        names = dict(zip(self.columns, columns, strict=True))
        keys = tuple(key.renamed(names) for key in self.keys)
        stats = {new.name: self.stats[old.name] for old, new in zip(self.keys, keys, strict=True)}
        return replace(self, columns=tuple(columns), keys=keys, stats=stats)

    def require_size(self, n_rows: int) -> None:
        if n_rows * len(self.encoded) > MAX_OUTPUT_VALUES or n_rows >= 2**31:
            raise ValueError(
                f"The output would be {n_rows:,} rows by {len(self.encoded):,} encoded columns. "
                f"The limit in memory is {MAX_OUTPUT_VALUES:,} values and {2**31 - 1:,} rows. Use "
                "fewer keys, statistics or classes, or pass a lazy frame (DuckDB, polars, Spark)."
            )

    def _statistics(self, key: Key) -> list[Statistic]:
        names = self.stats[key.name]
        statistics = [
            statistic_named(each) for each in ([names] if isinstance(names, str) else names)
        ]
        return [each for each in statistics if each.name == "mean" or not key.joint]

    def _outputs(self, key: Key) -> Iterator[Output]:
        spelled_out = self.options.keep or not isinstance(self.stats[key.name], str)
        windows = range(len(self.past.windows) if self.past else 1)
        for statistic in self._statistics(key):
            columns = self._target_columns if statistic.uses_labels else [0]
            for column, window in product(columns, windows):
                measure = Measure(statistic, column, window)
                name = self.measure_name(key, measure, spelled_out=spelled_out)
                if key.items is None:
                    yield Output(name, key.name, measure)
                else:
                    for how in key.items.reduce:
                        yield Output(f"{name}_{how}", key.name, measure, how)

    @cached_property
    def _by_measure(self) -> dict[tuple[str, Measure], list[Output]]:
        found = defaultdict(list)
        for outputs in self.outputs.values():
            for output in outputs:
                found[output.key, output.measure].append(output)
        return found

    @cached_property
    def _parents(self) -> set[str | None]:
        return {key.parent for key in self.keys}

    @cached_property
    def _target_columns(self) -> list[int]:
        kept = {None: slice(None), "first": slice(1, None), "last": slice(-1)}
        columns: list[int] = []
        for span in self.targets.spans:
            own = range(span.start, span.stop)
            columns += own[kept[self.options.drop_class]] if len(own) > 1 else own
        return columns

    def _check(self, key: Key) -> None:
        scheme, statistics = self.options.scheme, self._statistics(key)
        if key.joint and not statistics:
            raise ValueError(f"The Joint key {key.name!r} is a mean, so stats must include 'mean'.")
        if key.joint and not scheme.has_splits:
            raise ValueError(
                f"The Joint key {key.name!r} cannot be used with cv={scheme!r}: it would have to "
                "be refitted for every row. Use cv=5, Folds(...) or a splitter."
            )
        for statistic in statistics:
            if reason := scheme.refusal(statistic):
                raise ValueError(f"{statistic.name!r} cannot be used with cv={scheme!r}: {reason}.")
            if statistic.needs_classes and not self.targets.all_classes:
                target = next(each for each in self.targets.each if each.kind == "continuous")
                raise ValueError(
                    f"{statistic.name!r} needs classes, but the target {target.name!r} is "
                    "continuous. Use 'mean', or set target_type if the labels are classes."
                )


def make_plan(
    params: Mapping[str, Any],
    options: Options,
    columns: Columns,
    named: Sequence[str],
    group_name: Sequence[str],
    targets: Targets,
    fit_bins: Callable[[Bins], Bins],
) -> Plan:
    """The plan for a table on any engine. ``named`` are its target and weight columns."""
    reserved = [*options.scheme.columns, *group_name]
    with_edges = cache(lambda member: fit_bins(member) if isinstance(member, Bins) else member)
    chosen = choose_keys(params["keys"], columns, named, reserved)
    keys = tuple(key.with_members(with_edges) for key in chosen)
    needed = {column for key in keys for column in key.columns}
    if isinstance(options.scheme, Past):
        needed.update(options.scheme.columns)
    return Plan(
        options,
        columns=tuple(name for name in columns.names if name not in named),
        optional=tuple(name for name in reserved if name not in needed),
        label_columns=tuple(named),
        keys=keys,
        stats=stats_by_key(params["stats"], keys),
        targets=targets,
    )


def stats_by_key(stats: Any, keys: Sequence[Key]) -> dict[str, str | tuple[str, ...]]:
    """The ``stats`` parameter for each key."""
    names = [key.name for key in keys]
    if not isinstance(stats, Mapping):
        return dict.fromkeys(names, _stat_names(stats))
    if unknown := [name for name in stats if str(name) not in names]:
        raise ValueError(
            f"stats names {unknown[0]!r}, which is no key. {choices(unknown[0], names)}"
        )
    return dict.fromkeys(names, "mean") | {str(k): _stat_names(v) for k, v in stats.items()}


def _stat_names(stats: Any) -> str | tuple[str, ...]:
    if isinstance(stats, str):
        return stats
    if not isinstance(stats, list | tuple) or not stats:
        raise ValueError(
            f"stats must be a name such as 'mean', a list of names, or a dict of those by key, "
            f"not {stats!r}."
        )
    return tuple(stats)


def require_groups_allowed(options: Options) -> None:
    require_groups_apart(not options.scheme.has_splits, options.scheme)


def require_count_hides_labels(
    plan: Plan, n_rows: int, weights_tell_classes: Callable[[], bool]
) -> None:
    """``count`` is a level's weight less the row's own, which under class weights is its label."""
    scheme = plan.options.scheme
    counted = any(not m.statistic.uses_labels for each in plan.measures.values() for m in each)
    # In a handful of rows, any weights may line up with the classes by chance.
    if counted and n_rows >= 20 and scheme.counts_all_others and weights_tell_classes():
        raise ValueError(
            f"'count' would leak under cv={scheme!r}: it leaves out the row's own weight, and "
            "sample_weight is one number for each class. Give class weights to the model only, or "
            "use a splitter such as StratifiedKFold, whose count is out of fold."
        )


def require_columns(plan: Plan, names: Sequence[str]) -> None:
    """Refuse new rows that lack a column of the fit."""
    present = {*names, *plan.optional}
    if missing := [name for name in plan.columns if name not in present]:
        raise ValueError(
            f"X lacks the column(s) {listed(missing)} that it had at fit. "
            f"{choices(missing[0], names)}"
        )
