"""What works with what, from what keys, statistics and schemes declare about themselves."""

from functools import partial
from typing import Literal, TypeAlias

from meanfold.errors import NeedsFoldsError, ParameterError, TimedExportError
from meanfold.keys import Key
from meanfold.plan.options import Options
from meanfold.schemes import Scheme
from meanfold.statistics import Statistic

Road: TypeAlias = Literal[
    "lazy fit",
    "lazy fit_transform",
    "lazy transform",
    "partial_fit",
    "merge",
    "retract",
    "SQL",
    "ONNX",
]

_IN_MEMORY = "fit in memory, on a sample if need be: that encoder transforms lazy frames too"


def refusal(subject: Key | Statistic | Scheme, road: Road | Scheme) -> ParameterError | None:
    """Why something cannot take a road, or be used under a scheme. None if it can."""
    if isinstance(subject, Scheme):
        return _of_scheme(subject, road)
    name, parameter = repr(subject.name), "stats"
    if isinstance(subject, Key):
        name, parameter = f"The {subject.title} {name}", "keys"
    refused = partial(ParameterError, parameter=parameter, name=name)
    if isinstance(subject, Key) and subject.reads_labels and (error := _of_chosen(subject, road)):
        return error
    if isinstance(road, Scheme):
        start = "{name} cannot be used with `cv={scheme!r}`: "
        if subject.combines != "subtracts" and not road.has_splits:
            cause = "it does not subtract, so it would have to be refitted for every row."
            remedy = "Use cv=5, Folds(...) or a splitter such as TimeSeriesSplit."
            return NeedsFoldsError(
                start + cause, remedy, parameter=parameter, name=name, scheme=road
            )
        if isinstance(subject, Statistic) and subject.is_total and not road.gives_totals:
            cause = "it would grow with the row's position."
            return refused(start + cause, "Use `cv=5`, or `Past` for a real time.", scheme=road)
    elif road in ("partial_fit", "merge") and subject.combines == "refits":
        problem = "{road} cannot add to {lower}: it is fitted from all rows at once."
        lower = name[0].lower() + name[1:]
        return refused(problem, "Call fit on all rows, or leave it out.", road=road, lower=lower)
    elif isinstance(subject, Key) and (reason := subject.lacks(road)):
        where = f"exported to {road}" if road in ("SQL", "ONNX") else "used on a lazy frame"
        cause, _, remedy = reason.partition(". ")
        return refused("{name} cannot be {where}: {cause}.", f"{remedy}.", where=where, cause=cause)
    elif road == "retract" and subject.combines != "subtracts":
        problem = "{name} does not subtract, so retract cannot take rows out of it."
        return refused(problem, "Call fit on the remaining rows, or leave it out.")
    elif road == "lazy fit" and subject.combines != "subtracts":
        problem = "{name} cannot be fitted on a lazy frame, as it is not made of sums."
        return refused(problem, f"Leave it out, or {_IN_MEMORY}.")
    return None


def refusal_by_options(
    subject: Key | Statistic | Scheme, options: Options
) -> ParameterError | None:
    """Say why a key or a scheme does not go with ``min_count``, or return None if it does."""
    if options.min_count == 1:
        return None
    refused, remedy = partial(ParameterError, parameter="min_count"), "Leave out one of the two."
    if isinstance(subject, Scheme):
        problem = (
            "`min_count` cannot be used with `cv={scheme!r}`: whether a level stays small depends "
            "on later rows, which an earlier row must not know of."
        )
        return refused(problem, remedy, scheme=subject) if subject.time_column else None
    if isinstance(subject, Key) and subject.combines == "refits":
        problem = "`min_count` cannot be used with {name!r}: its effects are fitted all together."
        return refused(problem, remedy, name=subject.name)
    return None


def _of_chosen(key: Key, road: Road | Scheme) -> ParameterError | None:
    member = next(member for member in key.members if member.reads_labels)
    refused = partial(ParameterError, parameter="keys", member=member, name=key.name, scheme=road)
    start = "{member!r} is chosen from the labels, again in every fold, so it cannot "
    if key.parent is not None or key.parts != (key,):
        remedy = "Use it alone or in a `Cross`, or use `Bins` there."
        return refused(start + "be in a `Hierarchy` or a `Joint` key, as in {name!r}.", remedy)
    if isinstance(road, Scheme) and not road.has_splits:
        return NeedsFoldsError(
            start + "be used with `cv={scheme!r}`.",
            "Use cv=5, Folds(...) or a splitter such as TimeSeriesSplit, or Bins.",
            parameter="keys",
            member=member,
            scheme=road,
        )
    if road == "lazy fit":
        return refused(start + "be fitted on a lazy frame.", f"Use `Bins`, or {_IN_MEMORY}.")
    return None


def _of_scheme(scheme: Scheme, road: Road | Scheme) -> ParameterError | None:
    refused = partial(ParameterError, parameter="cv", scheme=scheme, road=road)
    if road in ("SQL", "ONNX") and scheme.time_column is not None:
        return TimedExportError(
            "`cv={scheme!r}` cannot be exported to {road}: a row's value depends on its time as "
            "well as its level.",
            "Use transform, which also runs inside DuckDB and Spark, or transform_one.",
            parameter="cv",
            scheme=scheme,
            road=road,
        )
    if road == "lazy fit_transform" and scheme.instead_on_engine(None, ""):
        return refused(
            f"cv={scheme!r} goes by the positions of rows, which a lazy frame does not have."
        )
    return None
