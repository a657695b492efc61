"""What works with what, from what keys, statistics and schemes declare about themselves."""

from typing import Literal, TypeAlias

from meanfold.keys import Key
from meanfold.schemes import Scheme
from meanfold.statistics import Statistic

Road: TypeAlias = Literal[
    "lazy fit", "lazy fit_transform", "lazy transform", "partial_fit", "merge", "SQL", "ONNX"
]

_IN_MEMORY = "fit in memory, on a sample if need be: that encoder transforms lazy frames too"


def refusal(subject: Key | Statistic | Scheme, road: Road | Scheme) -> str | None:
    """Why something cannot take a road, or be used under a scheme. None if it can."""
    if isinstance(subject, Scheme):
        return _of_scheme(subject, road)
    is_key = isinstance(subject, Key)
    name = f"{subject.title} {subject.name!r}" if isinstance(subject, Key) else repr(subject.name)
    start = f"The {name}" if is_key else name
    if isinstance(road, Scheme):
        reason = _under_scheme(subject, road)
        return reason and f"{start} cannot be used with cv={road!r}: {reason}."
    if road in ("partial_fit", "merge") and subject.combines == "refits":
        return (
            f"{road} cannot add to {f'the {name}' if is_key else name}: it is fitted from all rows "
            "at once. Call fit on all rows, or leave it out."
        )
    if road == "lazy fit" and subject.combines != "subtracts":
        cause = f"{start} cannot be fitted on a lazy frame, as it is not made of sums"
        return f"{cause}. Leave it out, or {_IN_MEMORY}."
    if isinstance(subject, Key) and (reason := subject.lacks(road)):
        where = f"exported to {road}" if road in ("SQL", "ONNX") else "used on a lazy frame"
        return f"{start} cannot be {where}: {reason}."
    return None


def _under_scheme(subject: Key | Statistic, scheme: Scheme) -> str | None:
    if subject.combines != "subtracts" and not scheme.has_splits:
        return (
            "it does not subtract, so it would have to be refitted for every row. "
            "Use cv=5, Folds(...) or a splitter such as TimeSeriesSplit"
        )
    if isinstance(subject, Statistic) and subject.is_total and not scheme.gives_totals:
        return "it would grow with the row's position. Use cv=5, or Past for a real time"
    return None


def _of_scheme(scheme: Scheme, road: Road | Scheme) -> str | None:
    if road in ("SQL", "ONNX") and scheme.time_column is not None:
        return (
            f"cv={scheme!r} cannot be exported to {road}: a row's value depends on its time as "
            "well as its level. Use transform, which also runs inside DuckDB and Spark, or "
            "transform_one."
        )
    if road == "lazy fit_transform" and scheme.instead_on_engine(None, ""):
        return f"cv={scheme!r} goes by the positions of rows, which a lazy frame does not have."
    return None
