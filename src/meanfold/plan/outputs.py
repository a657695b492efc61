"""The plan of an encoding: its keys, its outputs and their places among the columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, product
from typing import Any, ClassVar, Literal, NamedTuple, cast

import numpy as np

from meanfold.errors import MeanfoldError, ParameterError, listed
from meanfold.keys import Key, Path
from meanfold.plan.abilities import Road, refusal, refusal_by_options
from meanfold.plan.options import Options
from meanfold.schemes import Scheme
from meanfold.smoothing.blend import Smoothing
from meanfold.statistics import MEAN, KeyStats, Statistic, statistic_of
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


class RelativeOutput(NamedTuple):
    """An output is ``operation(the row's number in the column, its level's value)``."""

    column: str
    operation: Callable[[Any, Any], Any]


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
    stats: Mapping[str, KeyStats]
    """By key. A lone name, unlike a tuple, may be left out of the outputs' names."""
    targets: Targets
    number_keys: tuple[Key, ...] = ()
    """Each is an output as it is, such as the days of a date. They are not among the ``keys``."""
    dropped: tuple[str, ...] = ()
    """The columns that ``remainder`` does not let through."""
    windows_from: Literal["centre", "prior"] = "centre"
    """Under ``"auto"``, what a mean over a window or a half-life is measured from."""
    selected: list[Any] | None = field(default=None, compare=False)
    """What ``keys`` stood for, if it held a selector. A file has that as its parameter."""

    estimator: ClassVar[str] = "TargetEncoder"
    options_of = staticmethod(Options.of)

    def __post_init__(self) -> None:
        self.require(self.scheme)
        self._require_classes()
        if repeated := [name for name, count in Counter(self.order).items() if count > 1]:
            raise MeanfoldError(
                f"The names of output columns clash: {listed(repeated)}. Rename the column, "
                "or drop the repeated key, statistic or window."
            )

    @property
    def scheme(self) -> Scheme:
        return self.options.scheme

    @cached_property
    def parts(self) -> tuple[Key, ...]:
        """The keys that have a table of levels."""
        return tuple(part for key in self.keys for part in key.parts)

    @cached_property
    def key(self) -> dict[str, Key]:
        return {key.name: key for key in self.keys}

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The columns that keys read, in the order of X."""
        read = {column for key in (*self.keys, *self.number_keys) for column in key.columns}
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that the values of a new row depend on."""
        read = {*self.sources, self.scheme.time_column}
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def unused(self) -> frozenset[str]:
        """The columns that ``transform`` neither reads nor returns."""
        return frozenset(self.dropped) - set(self.needed)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns that new rows must have."""
        spare = self.unused.union(self.optional)
        return tuple(name for name in self.columns if name not in spare)

    @cached_property
    def hierarchies(self) -> list[list[Key]]:
        """The keys, with those of one hierarchy together."""
        hierarchies: list[list[Key]] = []
        for key in self.keys:
            if key.parent is None:
                hierarchies.append([])
            hierarchies[-1].append(key)
        return hierarchies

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
            found[key.name] = own = own | found[key.name]
            if key.parent is not None:
                blended = [measure for measure in own if not measure.statistic.is_total]
                building = [measure for measure in blended if measure.statistic.builds_on_mean]
                found[key.parent] = dict.fromkeys([*blended, *self.means_under(building)])
        return {key.name: tuple(found[key.name]) for key in self.keys}

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The names of the result's columns, encoded and passed through."""
        placed: dict[str | None, list[str]] = defaultdict(list)
        for number in self.number_keys:
            placed[number.replaces].append(number.name)
        for key in self.keys:
            placed[key.replaces] += [output.name for output in self.outputs[key.name]]
        kept = self.sources if self.options.keep else ()
        gone, order = {*placed, *self.dropped}.difference(kept), []
        for column in self.columns:
            order += [column] * (column not in gone) + placed.get(column, [])
        return (*order, *placed.get(None, ()))

    @cached_property
    def encoded(self) -> dict[str, int]:
        """The number of each output, counting in the order of the result."""
        names = {output.name for outputs in self.outputs.values() for output in outputs}
        names |= {number.name for number in self.number_keys}
        return {name: i for i, name in enumerate(name for name in self.order if name in names)}

    @cached_property
    def relative_outputs(self) -> dict[str, RelativeOutput]:
        """The outputs that depend on a number of the row itself, by name."""
        return {}

    def outputs_of(self, key: Key, measure: Measure) -> Sequence[Output]:
        return self._by_measure.get((key.name, measure), ())

    def above(self, key: Key) -> Key | None:
        """The key toward which a key is shrunk."""
        return None if key.parent is None else self.key[key.parent]

    def statistics(self, *keys: Key) -> list[Statistic]:
        """Those of the keys' measures. A part of a key has none of its own."""
        own = chain.from_iterable(self._statistics[k.name] for k in keys if k.within is None)
        return list(dict.fromkeys(own))

    def require(self, road: Road | Scheme) -> None:
        """Refuse a road that a key, a statistic or the scheme cannot take."""
        subjects: list[Key | Statistic | Scheme] = [
            *self.keys,
            *self.statistics(*self.keys),
            self.scheme,
        ]
        for subject in subjects:
            if error := refusal(subject, road):
                raise error
            if error := refusal_by_options(subject, self.options):
                raise error

    def has_child(self, key: Key) -> bool:
        return key.name in self._parents

    def is_counted(self, key: Key) -> bool:
        """Whether ``count`` is among a key's statistics."""
        return any(not statistic.uses_labels for statistic in self.statistics(key))

    def is_from_centre(self, measure: Measure) -> bool:
        """Whether ``"auto"`` measures a mean from the centre, and not from the visible prior."""
        return self.windows_from == "centre" and self.scheme.forgets(measure.window)

    def has_spread(self, key: Key) -> bool:
        return any(statistic.is_about_spread for statistic in self.statistics(key))

    def means_under(self, measures: Iterable[Measure]) -> list[Measure]:
        """The means that measures build on. Those of one target's classes go together."""
        spans, owners = self.targets.spans, self.targets.owners
        wanted = dict.fromkeys((owners[measure.column], measure.window) for measure in measures)
        return [
            Measure(MEAN, column, window)
            for owner, window in wanted
            for column in range(spans[owner].start, spans[owner].stop)
        ]

    @property
    def estimates_smoothing(self) -> bool:
        pairs = product([part.path for part in self.parts], range(len(self.targets.each)))
        return any(self.given_smoothing(*pair) is None for pair in pairs)

    def given_smoothing(self, path: Path, target: int) -> Smoothing | None:
        """What ``smooth`` says of a key or a member of one. None is for estimating it."""
        given: Any = self.options.smooth
        for name in (*path, self.targets.each[target].name):
            if isinstance(given, dict):
                given = given.get(name, "auto")
        return None if given == "auto" else cast(Smoothing, given)

    def summarised(self, *keys: Key) -> list[Statistic]:
        """The statistics whose summaries the evidence of some keys must hold."""
        return [stat for stat in self.statistics(*keys) if stat.combines != "subtracts"]

    @cached_property
    def summary_joins(self) -> dict[str, np.ufunc]:
        """The function that joins two summaries, for each statistic that has one, by its name."""
        statistics = self.summarised(*self.keys)
        return {stat.name: stat.combine() for stat in statistics if stat.combines == "adds"}

    def measure_name(self, key: Key, measure: Measure, *, spelled_out: bool = True) -> str:
        """``<key>[_<stat>][_<target>][_<class>][_<window>]``."""
        parts = [key.stem]
        if spelled_out:
            parts.append(measure.statistic.name)
        if measure.statistic.uses_labels:
            owner = self.targets.owners[measure.column]
            target = self.targets.each[owner]
            if len(self.targets.each) > 1:
                parts.append(target.name)
            if target.kind == "multiclass":
                parts.append(target.labels[measure.column - self.targets.spans[owner].start])
        if window := self._window_labels[measure.window]:
            parts.append(window)
        return "_".join(parts)

    def renamed(self, columns: Sequence[str]) -> "Plan":
        """The same plan for columns of other names."""
        names = dict(zip(self.columns, columns, strict=True))
        keys = tuple(key.renamed(names) for key in self.keys)
        stats = {new.name: self.stats[old.name] for old, new in zip(self.keys, keys, strict=True)}
        dropped = tuple(names[name] for name in self.dropped)
        numbers = tuple(number.renamed(names) for number in self.number_keys)
        return replace(
            self,
            columns=tuple(columns),
            keys=keys,
            number_keys=numbers,
            stats=stats,
            dropped=dropped,
        )

    def require_size(self, n_rows: int) -> None:
        if n_rows * len(self.encoded) > MAX_OUTPUT_VALUES or n_rows >= 2**31:
            raise MeanfoldError(
                f"The output would be {n_rows:,} rows by {len(self.encoded):,} encoded columns. "
                f"The limit in memory is {MAX_OUTPUT_VALUES:,} values and {2**31 - 1:,} rows. Use "
                "fewer keys, statistics or classes, or pass a lazy frame (DuckDB, polars, Spark)."
            )

    def _outputs(self, key: Key) -> Iterator[Output]:
        asked = self.stats[key.name]
        is_lone = isinstance(asked, str | Statistic)
        names = [asked] if isinstance(asked, str | Statistic) else asked
        for statistic in key.statistics([statistic_of(name) for name in names]):
            columns = self._target_columns if statistic.uses_labels else [0]
            for column, window in product(columns, range(len(self._window_labels))):
                measure = Measure(statistic, column, window)
                name = self.measure_name(key, measure, spelled_out=self.options.keep or not is_lone)
                for how in key.reductions:
                    yield Output(f"{name}_{how}" if how else name, key.name, measure, how)

    @cached_property
    def _statistics(self) -> dict[str, list[Statistic]]:
        pairs = self.measures.items()
        return {name: list(dict.fromkeys(m.statistic for m in own)) for name, own in pairs}

    @cached_property
    def _by_measure(self) -> dict[tuple[str, Measure], list[Output]]:
        found = defaultdict(list)
        for outputs in self.outputs.values():
            for output in outputs:
                found[output.key, output.measure].append(output)
        return found

    @cached_property
    def _window_labels(self) -> tuple[str | None, ...]:
        return self.scheme.window_labels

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

    def _require_classes(self) -> None:
        for target in (target for target in self.targets.each if target.kind == "continuous"):
            for statistic in self.statistics(*self.keys):
                if statistic.needs_classes:
                    raise ParameterError(
                        "{statistic!r} needs classes, but the target {column!r} is continuous.",
                        "Use 'mean', or give `target_type` if the labels are classes.",
                        parameter="stats",
                        column=target.name,
                        statistic=statistic.name,
                    )
