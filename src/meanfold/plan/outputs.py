"""The plan of an encoding: its keys, its outputs and their places among the columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, cast

from meanfold.errors import listed
from meanfold.keys import Key
from meanfold.plan.options import Options
from meanfold.schemes import Past
from meanfold.smoothing.blend import Smoothing
from meanfold.statistics.statistic import MEAN, Statistic, statistic_named
from meanfold.targets.target import Targets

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
    def sources(self) -> tuple[str, ...]:
        """The columns that keys read, in the order of X."""
        read = {column for key in self.keys for column in key.columns}
        return tuple(name for name in self.columns if name in read)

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
                blended = [each for each in found[key.name] if not each.statistic.is_total]
                building = [each for each in blended if each.statistic.may_build_on_mean]
                found[key.parent] = dict.fromkeys([*blended, *self.means_under(building)])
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

    def is_counted(self, key: Key) -> bool:
        """Whether ``count`` is among a key's statistics."""
        return any(not each.statistic.uses_labels for each in self.measures[key.name])

    def has_spread(self, key: Key) -> bool:
        return any(each.statistic.is_about_spread for each in self.measures[key.name])

    def means_under(self, measures: Iterable[Measure]) -> list[Measure]:
        """The means that measures build on. Those of one target's classes go together."""
        spans, owners = self.targets.spans, self.targets.owners
        wanted = dict.fromkeys((owners[each.column], each.window) for each in measures)
        return [
            Measure(MEAN, column, window)
            for owner, window in wanted
            for column in range(spans[owner].start, spans[owner].stop)
        ]

    @property
    def estimates_smoothing(self) -> bool:
        paths = ([key.name, part.name] for key in self.keys for part in key.parts)
        plain = ([key.name] for key in self.keys if not key.parts)
        pairs = product([*paths, *plain], range(len(self.targets.each)))
        return any(self.given_smoothing(*pair) is None for pair in pairs)

    def given_smoothing(self, path: Sequence[str], target: int) -> Smoothing | None:
        """What ``smooth`` says of a key or a member of one. None is for estimating it."""
        given: Any = self.options.smooth
        for name in (*path, self.targets.each[target].name):
            if isinstance(given, dict):
                given = given.get(name, "auto")
        return None if given == "auto" else cast(Smoothing, given)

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
                parts.append(target.labels[measure.column - self.targets.spans[owner].start])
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
