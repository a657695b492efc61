"""The plan of a `TargetEncoder`, and how it is made from the parameters and a table.

`make_plan` reads only what `Columns` tells of a table, so it serves every engine.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import product
from typing import Any, Literal, cast

from meanfold.data.arithmetic import ARRAYS
from meanfold.data.spelled.retyped import TextAtFit
from meanfold.errors import ParameterError, choices
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import (
    BaseKey,
    Columns,
    Key,
    NumberKey,
    Path,
    choose_keys,
    partitions_among,
    selected_keys,
)
from meanfold.plan.abilities import refusal_by_options, refusal_under
from meanfold.plan.options import EncoderOptions
from meanfold.plan.outputs import Measure, Output, Plan
from meanfold.schemes import Past, Scheme
from meanfold.schemes.spacing import fitted_to_times
from meanfold.smoothing.blend import Smoothing
from meanfold.statistics import MEAN, KeyStats, Statistic, Stats, statistic_of
from meanfold.targets.target import Targets

_LEAST_SQUARED_ERRORS = 12
"""Weights follow the label if they move its mean by about 3.5 standard errors: the root of this."""
_ROUNDING = 1e-24
"""A squared shift of the mean that is smaller than this is only rounding."""


@dataclass(frozen=True, kw_only=True)
class EncoderPlan(Plan):
    """A `Plan` whose evidence is about the targets, is gathered by a scheme and is smoothed."""

    options: EncoderOptions
    targets: Targets
    optional: tuple[str, ...]
    """The columns that only training reads (folds and groups), which new rows may lack."""
    windows_from: Literal["centre", "prior"] = "centre"
    """Under ``"auto"``, what a mean over a window or a half-life is measured from."""
    numeric: tuple[str, ...] = ()
    """The `passed_numbers` of a search whose ``remainder`` also lets other columns through."""
    text_at_fit: TextAtFit = field(default_factory=TextAtFit)
    """The columns that a search met as text, and that may come typed in new rows."""

    estimator = "TargetEncoder"

    def __post_init__(self) -> None:
        self._require_scheme_suits()
        self._require_classes()
        super().__post_init__()

    @property
    def scheme(self) -> Scheme:
        return self.options.scheme

    @property
    def past(self) -> Past | None:
        return self.scheme if isinstance(self.scheme, Past) else None

    @property
    def offsets(self) -> tuple[float, ...]:
        return self.targets.offsets

    def is_rate(self, column: int) -> bool:
        return self.targets.each[self.targets.owners[column]].kind != "continuous"

    @cached_property
    def needed(self) -> tuple[str, ...]:
        read = {*self.sources, self.time_column}
        return tuple(name for name in self.columns if name in read)

    @cached_property
    def required(self) -> tuple[str, ...]:
        spare = self.unused.union(self.optional)
        return tuple(name for name in self.columns if name not in spare)

    @cached_property
    def passed_numbers(self) -> tuple[str, ...]:
        """The columns that pass through because they held numbers, and so must stay numbers."""
        if self.options.remainder != "numbers":
            return self.numeric
        others = {*self.encoded, *(self.sources if self.options.keep else ())}
        return tuple(name for name in self.order if name not in others)

    def is_counted(self, key: Key) -> bool:
        """Tell whether ``count`` is among a key's statistics."""
        return any(not statistic.uses_labels for statistic in self.statistics(key))

    def is_from_centre(self, measure: Measure) -> bool:
        """Tell whether ``"auto"`` measures a mean from the centre, not from the visible prior."""
        return self.windows_from == "centre" and self.scheme.forgets(measure.window)

    def means_under(self, measures: Iterable[Measure]) -> list[Measure]:
        """Return the means that some measures build on, with all classes of their targets."""
        targets = self.targets
        wanted = dict.fromkeys((targets.owners[m.column], m.window) for m in measures)
        means = []
        for target, window in wanted:
            span = targets.spans[target]
            means += [Measure(MEAN, column, window) for column in range(span.start, span.stop)]
        return means

    def given_smoothing(self, path: Path, target: int) -> Smoothing | None:
        """Return what ``smooth`` says of a part of a key, or None if it is to be estimated."""
        smooth: object = self.options.smooth
        for name in (*path, self.targets.each[target].name):
            if isinstance(smooth, dict):
                smooth = smooth.get(name, "auto")
        return None if smooth == "auto" else cast(Smoothing, smooth)

    @property
    def estimates_smoothing(self) -> bool:
        """Whether the smoothing of any key is left to the fit."""
        pairs = product(self.parts, range(len(self.targets.each)))
        return any(self.given_smoothing(part.path, target) is None for part, target in pairs)

    def require_count_hides_labels(
        self, totals: Totals, unweighted: Callable[[], Evidence]
    ) -> None:
        """Refuse ``count`` under leave-one-out if the weights follow the label.

        Leaving out one row spells out that row's weight. ``unweighted`` gives the evidence of all
        rows as if each weighed 1.
        """
        if not self.scheme.leaves_one_out or totals.squared is None:
            return
        if not any(self.is_counted(key) for key in self.keys):
            return
        plain = unweighted()
        shift = totals.means - plain.total[:, 0] / plain.weight
        squared_error = totals.unevenness * plain.scatter(ARRAYS)[:, 0] / plain.weight**2
        if (shift**2 > _LEAST_SQUARED_ERRORS * squared_error + _ROUNDING).any():
            raise ParameterError(
                "'count' would leak under `cv=LeaveOneOut()`: within a level it spells out the "
                "row's own weight, and `sample_weight` follows the label.",
                "Use `cv=5` or `Folds(...)`, whose count is then out of fold.",
                parameter="cv",
            )

    def _outputs_of_key(self, key: Key) -> Iterator[Output]:
        asked = self.stats[key.name]
        if isinstance(asked, str | Statistic):
            # A lone statistic is left out of the name, unless the key's column is kept beside it.
            statistics, spelled_out = [statistic_of(asked)], self.options.keep
        else:
            statistics, spelled_out = [statistic_of(name) for name in asked], True
        for statistic in key.statistics(statistics):
            columns = self._shown_columns if statistic.uses_labels else [0]
            for column, window in product(columns, range(len(self._window_labels))):
                measure = Measure(statistic, column, window)
                name = self.measure_name(key, measure, spelled_out=spelled_out)
                for how in key.reductions:
                    yield Output(f"{name}_{how}" if how else name, key.name, measure, how)

    @cached_property
    def _shown_columns(self) -> list[int]:
        """The columns of the targets that get outputs: all but those that ``drop_class`` drops."""
        shown = []
        for span in self.targets.spans:
            columns = list(range(span.start, span.stop))
            if len(columns) > 1 and self.options.drop_class == "first":
                del columns[0]
            elif len(columns) > 1 and self.options.drop_class == "last":
                del columns[-1]
            shown += columns
        return shown

    def _column_words(self, measure: Measure) -> list[str]:
        if not measure.statistic.uses_labels:
            return []
        owner = self.targets.owners[measure.column]
        target = self.targets.each[owner]
        words = [target.name] if len(self.targets.each) > 1 else []
        if target.kind == "multiclass":
            words.append(target.labels[measure.column - self.targets.spans[owner].start])
        return words

    def _measures_of_key(self, key: Key) -> list[Measure]:
        """Return the measures of a key's outputs, and those toward which its child is shrunk."""
        measures = super()._measures_of_key(key)
        if self.has_child(key):
            child = next(other for other in self.keys if other.parent == key.name)
            blended = [m for m in self._measures_of_key(child) if not m.statistic.is_total]
            measures += blended
            measures += self.means_under(m for m in blended if m.statistic.builds_on_mean)
        return measures

    def _require_scheme_suits(self) -> None:
        for subject in self._keys_and_statistics():
            if error := refusal_under(subject, self.scheme):
                raise error
            if error := refusal_by_options(subject, self.options):
                raise error
        if error := refusal_by_options(self.scheme, self.options):
            raise error

    def _require_classes(self) -> None:
        continuous = [target for target in self.targets.each if target.kind == "continuous"]
        of_classes = [stat for stat in self.statistics(*self.keys) if stat.needs_classes]
        if continuous and of_classes:
            raise ParameterError(
                "{statistic!r} needs classes, but the target {column!r} is continuous.",
                "Use 'mean', or give `target_type` if the labels are classes.",
                parameter="stats",
                column=continuous[0].name,
                statistic=of_classes[0].name,
            )


def make_plan(
    params: Mapping[str, Any],
    options: EncoderOptions,
    table: Columns,
    label_columns: Sequence[str],
    group_columns: Sequence[str],
    targets: Targets,
) -> EncoderPlan:
    """Make the plan for a table on any engine, from the encoder's ``params``.

    ``label_columns`` are the table's columns that were named as targets or as the weight.
    ``group_columns`` holds the one that was named as ``groups``, if any.
    """
    scheme = fitted_to_times(options.scheme, table)
    options = replace(options, scheme=scheme)
    reserved = [*scheme.columns, *group_columns]
    selected = selected_keys(params["keys"], table, label_columns, reserved)
    asked = params["keys"] if selected is None else selected
    chosen = choose_keys(asked, table, label_columns, reserved)
    fitted_member = cache(lambda member: member.fitted_to(table))
    keys, number_keys = split_off_number_keys([key.with_members(fitted_member) for key in chosen])
    _require_known_names(options.smooth, keys, targets)
    _require_one_rate(keys, targets)

    features = tuple(name for name in table.names if name not in label_columns)
    needed = {scheme.time_column, *(column for key in chosen for column in key.columns)}
    dropped = {*options.dropped_columns(table, features, reserved), scheme.known_column}
    return EncoderPlan(
        options=options,
        columns=features,
        keys=keys,
        stats=stats_by_key(params["stats"], keys),
        number_keys=number_keys,
        dropped=tuple(name for name in features if name in dropped),
        selected=selected,
        targets=targets,
        optional=tuple(name for name in reserved if name not in needed),
        label_columns=tuple(label_columns),
    )


def split_off_number_keys(keys: Sequence[BaseKey]) -> tuple[tuple[Key, ...], tuple[NumberKey, ...]]:
    """Return `Plan.keys` and `Plan.number_keys` from a list of both."""
    with_levels = tuple(key for key in keys if isinstance(key, Key))
    return with_levels, tuple(key for key in keys if isinstance(key, NumberKey))


def stats_by_key(stats: Stats, keys: Sequence[Key]) -> dict[str, KeyStats]:
    """Return what the parameter ``stats`` asks of each key. A key that a dict omits has a mean."""
    names = [key.name for key in keys]
    if not isinstance(stats, Mapping):
        return dict.fromkeys(names, _checked_stats(stats))
    for name in stats:
        if str(name) not in names and not _names_absent_items(name, keys):
            raise _unknown_name("stats", name, "key", names)
    by_name = {str(name): _checked_stats(asked) for name, asked in stats.items()}
    return {name: by_name.get(name, "mean") for name in names}


def _names_absent_items(name: object, keys: Sequence[Key]) -> bool:
    """Whether a name is that of the `Items` of a text that is a key as a whole, and so no typo.

    Users take that key out of a search's choice, whose ``stats`` and ``smooth`` still name it.
    """
    return any(name == f"{key.replaces}_items" for key in partitions_among(keys) if key.replaces)


def _checked_stats(stats: KeyStats) -> KeyStats:
    if isinstance(stats, str | Statistic):
        return stats
    if not isinstance(stats, list | tuple) or not stats:
        raise ParameterError(
            "`stats` must be a name such as 'mean', a list of names, or a dict of those by key, "
            "not {value!r}.",
            "Correct it.",
            parameter="stats",
            value=stats,
        )
    return tuple(stats)


def _require_one_rate(keys: Sequence[Key], targets: Targets) -> None:
    """Refuse a member that is chosen from the labels, unless those are a single column."""
    chosen = [member for key in keys for member in key.members if member.reads_labels]
    if chosen and len(targets.owners) > 1:
        raise ParameterError(
            "{member!r} follows one target, of two classes or of amounts, but there are {count} "
            "classes or targets.",
            "Use `Bins`, a single target, or `target_type='continuous'` if the labels are amounts.",
            parameter="keys",
            member=chosen[0],
            count=len(targets.owners),
        )


def _require_known_names(smooth: object, keys: Sequence[Key], targets: Targets) -> None:
    """Check a dict for ``smooth``. It names keys, then the members of a `Joint`, then targets."""
    target_names = [target.name for target in targets.each]
    named = smooth if isinstance(smooth, dict) else {}
    spare = [name for name in named if _names_absent_items(name, keys)]
    by_key = _entries(smooth, "key", [*(key.name for key in keys), *spare])
    for key in keys:
        of_parts = [by_key.get(key.name)]
        if key.parts != (key,):
            part_names = [part.name for part in key.parts]
            of_parts = list(_entries(by_key.get(key.name), "member", part_names).values())
        for of_part in of_parts:
            for alpha in _entries(of_part, "target", target_names).values():
                _entries(alpha, "alpha", [])  # Nothing can be named below a target.


def _entries(smooth: object, what: str, names: Sequence[str]) -> dict[str, object]:
    """Return the entries of one level of ``smooth``, all of which must be among the names."""
    if not isinstance(smooth, dict):
        return {}
    for name in smooth:
        if name not in names:
            raise _unknown_name("smooth", name, what, names)
    return smooth


def _unknown_name(parameter: str, name: object, what: str, names: Sequence[str]) -> ParameterError:
    return ParameterError(
        "`{parameter}` names {name!r}, which is no {what}.",
        "{hint}",
        parameter=parameter,
        name=name,
        what=what,
        hint=choices(name, names),
    )
