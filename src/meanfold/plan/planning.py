"""From parameters and a table to a plan, and the checks of a plan that every engine shares."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from meanfold.data.arithmetic import ARRAYS
from meanfold.data.values import Kind
from meanfold.errors import MeanfoldError, ParameterError, choices, listed
from meanfold.evidence.sums import Evidence, Totals
from meanfold.keys import Columns, Key, NumberKey, choose_keys
from meanfold.keys.selectors import selected_keys
from meanfold.plan.options import Options
from meanfold.plan.outputs import Plan
from meanfold.schemes.scheme import require_groups_apart
from meanfold.schemes.spacing import require_suitable_times
from meanfold.statistics import KeyStats, Statistic, Stats
from meanfold.targets.target import Targets


def make_plan(
    params: Mapping[str, Any],
    options: Options,
    columns: Columns,
    named: Sequence[str],
    group_name: Sequence[str],
    targets: Targets,
) -> Plan:
    """The plan for a table on any engine. ``named`` are its target and weight columns."""
    require_suitable_times(options.scheme, columns)
    reserved = [*options.scheme.columns, *group_name]
    fitted = cache(lambda member: member.fitted_to(columns))
    selected = selected_keys(params["keys"], columns, named, reserved)
    chosen = choose_keys(params["keys"] if selected is None else selected, columns, named, reserved)
    keys, numbers = split_off_number_keys([key.with_members(fitted) for key in chosen])
    needed = {options.scheme.time_column, *(column for key in chosen for column in key.columns)}
    _require_known_names(options.smooth, keys, targets)
    _require_one_rate(keys, targets)
    features = tuple(name for name in columns.names if name not in named)
    dropped = dropped_columns(options.remainder, columns, features, reserved)
    return Plan(
        options,
        columns=features,
        optional=tuple(name for name in reserved if name not in needed),
        label_columns=tuple(named),
        keys=keys,
        stats=stats_by_key(params["stats"], keys),
        targets=targets,
        number_keys=numbers,
        dropped=tuple(n for n in features if n in dropped or n == options.scheme.known_column),
        selected=selected,
    )


def split_off_number_keys(keys: Sequence[Key]) -> tuple[tuple[Key, ...], tuple[Key, ...]]:
    numbers = tuple(key for key in keys if isinstance(key, NumberKey))
    return tuple(key for key in keys if key not in numbers), numbers


def dropped_columns(
    remainder: str, columns: Columns, names: Sequence[str], reserved: Sequence[str]
) -> tuple[str, ...]:
    """Those of ``names`` that ``remainder`` does not let through."""
    if remainder == "numbers":
        return tuple(n for n in names if n in reserved or columns.kind(n) != Kind.NUMBER)
    return tuple(names) if remainder == "drop" else ()


def stats_by_key(stats: Stats, keys: Sequence[Key]) -> dict[str, KeyStats]:
    """The ``stats`` parameter for each key."""
    names = [key.name for key in keys]
    if not isinstance(stats, Mapping):
        return dict.fromkeys(names, _stat_names(stats))
    if unknown := [name for name in stats if str(name) not in names]:
        raise MeanfoldError(
            f"stats names {unknown[0]!r}, which is no key. {choices(unknown[0], names)}"
        )
    given = {str(name): _stat_names(asked) for name, asked in stats.items()}
    return {name: given.get(name, "mean") for name in names}


def _stat_names(stats: KeyStats) -> KeyStats:
    if isinstance(stats, str | Statistic):
        return stats
    if not isinstance(stats, list | tuple) or not stats:
        raise MeanfoldError(
            f"stats must be a name such as 'mean', a list of names, or a dict of those by key, "
            f"not {stats!r}."
        )
    return tuple(stats)


def _require_one_rate(keys: Sequence[Key], targets: Targets) -> None:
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
    """``smooth`` names keys, then the members of a `Joint` key, then targets."""

    def checked(given: object, known: Sequence[str], what: str) -> dict[str, object]:
        named = given if isinstance(given, dict) else {}
        for name in (name for name in named if name not in known):
            raise MeanfoldError(
                f"smooth names {name!r}, which is no {what}. {choices(name, known)}"
            )
        return named

    by_key = checked(smooth, [key.name for key in keys], "key")
    for key in keys:
        given = [by_key.get(key.name)]
        if key.parts != (key,):
            given = [*checked(given[0], [part.name for part in key.parts], "member").values()]
        for by_target in given:
            for alpha in checked(by_target, [t.name for t in targets.each], "target").values():
                checked(alpha, [], "alpha")


def require_groups_allowed(options: Options) -> None:
    require_groups_apart(not options.scheme.has_splits, options.scheme)


def require_count_hides_labels(
    plan: Plan, totals: Totals, unweighted: Callable[[], Evidence]
) -> None:
    """Leaving out one row spells out its weight. ``unweighted`` gives every row a weight of 1."""
    counted = any(map(plan.is_counted, plan.keys))
    if not (counted and plan.scheme.leaves_one_out) or totals.squared is None:
        return
    plain = unweighted()
    shift = totals.means - plain.total[:, 0] / plain.weight
    by_chance = totals.unevenness * plain.scatter(ARRAYS)[:, 0] / plain.weight**2
    if (shift**2 > 12 * by_chance + 1e-24).any():  # about 3.5 standard errors
        raise ParameterError(
            "'count' would leak under `cv=LeaveOneOut()`: within a level it spells out the row's "
            "own weight, and `sample_weight` follows the label.",
            "Use `cv=5` or `Folds(...)`, whose count is then out of fold.",
            parameter="cv",
        )


def require_columns(plan: Plan, names: Sequence[str]) -> None:
    """Refuse new rows that lack a column of the fit."""
    present = set(names)
    if missing := [name for name in plan.required if name not in present]:
        raise MeanfoldError(
            f"X lacks the column(s) {listed(missing)} that it had at fit. "
            f"{choices(missing[0], names)}"
        )
