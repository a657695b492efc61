"""What works with what, from what keys, statistics and schemes declare about themselves.

Each function returns the error that says why something cannot be done, or None if it can. A plan
raises the first one, and the search uses them to leave out what would be refused.
"""

from collections.abc import Iterable
from functools import partial
from typing import Literal, TypeAlias

from meanfold.errors import NeedsFoldsError, ParameterError
from meanfold.keys import BaseKey, Key, Member
from meanfold.keys.member import Form
from meanfold.plan.options import Options
from meanfold.schemes import Scheme
from meanfold.statistics import Statistic

Road: TypeAlias = Literal[
    "lazy fit",
    "lazy transform",
    "partial_fit",
    "merge",
    "retract",
    "SQL",
    "ONNX",
]
"""A use of an estimator other than fitting and transforming in memory."""

EXPORTS: tuple[Road, ...] = ("SQL", "ONNX")

_FORMS: dict[Road, Form] = {
    "lazy fit": "expression",
    "lazy transform": "expression",
    "SQL": "sql",
    "ONNX": "onnx",
}
"""The method that each member of a key needs for a road."""

_FIT_IN_MEMORY = "fit in memory, on a sample if need be: that encoder transforms lazy frames too"
_USE_FOLDS = "Use cv=5, Folds(...) or a splitter such as TimeSeriesSplit"
_IS_CHOSEN = "{member!r} is chosen from the labels, again in every fold, so it cannot"


def refusal(subject: BaseKey | Statistic, road: Road) -> ParameterError | None:
    """Say why a key or a statistic cannot take a road."""
    if not isinstance(subject, Key | Statistic):  # It has no evidence, so only its form counts.
        return _refusal_of_form(subject, road)
    name = _name_in_message(subject)
    refused = partial(ParameterError, parameter=_parameter_of(subject), name=name)
    if road == "lazy fit" and (member := _chosen_member(subject)):
        problem = _IS_CHOSEN + " be fitted on a lazy frame."
        return refused(problem, f"Use `Bins`, or {_FIT_IN_MEMORY}.", member=member)
    if road in ("partial_fit", "merge") and subject.combines == "refits":
        remedy = "Call fit on all rows, or leave it out."
        if road == "partial_fit":
            remedy += " After `fit_transform`, and without `reestimate`, it is kept as it is."
        return refused(
            "{road} cannot add to {name}: it is fitted from all rows at once.",
            remedy,
            road=road,
            name=name[0].lower() + name[1:],
        )
    if isinstance(subject, Key) and (error := _refusal_of_form(subject, road)):
        return error
    if road == "retract" and subject.combines != "subtracts":
        problem = "{name} does not subtract, so retract cannot take rows out of it."
        return refused(problem, "Call fit on the remaining rows, or leave it out.")
    if road == "lazy fit" and subject.combines != "subtracts":
        problem = "{name} cannot be fitted on a lazy frame, as it is not made of sums."
        return refused(problem, f"Leave it out, or {_FIT_IN_MEMORY}.")
    return None


def _refusal_of_form(key: BaseKey, road: Road) -> ParameterError | None:
    obstacle = key.lacks(_FORMS[road]) if road in _FORMS else None
    if obstacle is None:
        return None
    return ParameterError(
        "{name} cannot be {where}: {cause}.",
        obstacle.remedy,
        parameter="keys",
        name=_name_in_message(key),
        where=f"exported to {road}" if road in EXPORTS else "used on a lazy frame",
        cause=obstacle.cause,
    )


def takes(key: BaseKey, roads: Iterable[Road]) -> bool:
    """Tell whether a key can take all of some roads."""
    return not any(refusal(key, road) for road in roads)


def refusal_under(subject: Key | Statistic, scheme: Scheme) -> ParameterError | None:
    """Say why a key or a statistic cannot be fitted under a scheme."""
    member = _chosen_member(subject)
    if isinstance(subject, Key) and member:
        fields = {"parameter": "keys", "member": member, "name": subject.name, "scheme": scheme}
        if subject.parent is not None or subject.parts != (subject,):
            problem = _IS_CHOSEN + " be in a `Hierarchy` or a `Joint` key, as in {name!r}."
            remedy = "Use it alone or in a `Cross`, or use `Bins` there."
            return ParameterError(problem, remedy, **fields)
        if not scheme.has_splits:
            problem = _IS_CHOSEN + " be used with `cv={scheme!r}`."
            return NeedsFoldsError(problem, f"{_USE_FOLDS}, or Bins.", **fields)
    fields = {
        "parameter": _parameter_of(subject),
        "name": _name_in_message(subject),
        "scheme": scheme,
    }
    if subject.combines != "subtracts" and not scheme.has_splits:
        return NeedsFoldsError(
            "{name} cannot be used with `cv={scheme!r}`: it does not subtract, so it would have "
            "to be refitted for every row.",
            f"{_USE_FOLDS}.",
            **fields,
        )
    if isinstance(subject, Statistic) and subject.is_total and not scheme.gives_totals:
        return ParameterError(
            "{name} cannot be used with `cv={scheme!r}`: it would grow with the row's position.",
            "Use `cv=5`, or `Past` for a real time.",
            **fields,
        )
    return None


def refusal_by_options(
    subject: Key | Statistic | Scheme, options: Options
) -> ParameterError | None:
    """Say why a key or a scheme does not go with ``min_count``."""
    if options.min_count == 1:
        return None
    remedy = "Leave out one of the two."
    if isinstance(subject, Scheme) and subject.time_column is not None:
        problem = (
            "`min_count` cannot be used with `cv={scheme!r}`: whether a level stays small depends "
            "on later rows, which an earlier row must not know of."
        )
        return ParameterError(problem, remedy, parameter="min_count", scheme=subject)
    if isinstance(subject, Key) and subject.combines == "refits":
        problem = "`min_count` cannot be used with {name!r}: its effects are fitted all together."
        return ParameterError(problem, remedy, parameter="min_count", name=subject.name)
    return None


def _chosen_member(subject: Key | Statistic) -> Member | None:
    """Return the first member of a key whose levels are yet to be chosen from the labels."""
    members = subject.members if isinstance(subject, Key) else ()
    return next((member for member in members if member.reads_labels), None)


def _name_in_message(subject: BaseKey | Statistic) -> str:
    if isinstance(subject, BaseKey):
        return f"The {subject.title} {subject.name!r}"
    return repr(subject.name)


def _parameter_of(subject: Key | Statistic) -> str:
    return "keys" if isinstance(subject, Key) else "stats"
