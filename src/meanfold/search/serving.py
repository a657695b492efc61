"""The parameter ``serve``: the roads that the result of a search must be able to take."""

from collections.abc import Collection
from dataclasses import replace

from meanfold.engines import memory
from meanfold.errors import ParameterError, listed
from meanfold.plan.abilities import Road
from meanfold.search.sample import Sample, fit_quietly

_ROADS: dict[str, Road] = {"sql": "SQL", "onnx": "ONNX", "lazy": "lazy transform"}

_ROWS_OF_A_TRIAL = 1000
"""An export is tried on so few rows, which show the type of each column."""


def roads_of(serve: object) -> list[Road]:
    """The roads that ``serve`` names."""
    names = [] if serve is None else serve
    if not isinstance(names, list | tuple | set):
        names = [names]
    if not all(isinstance(name, str) and name in _ROADS for name in names):
        raise ParameterError(
            "`serve` takes any of {allowed}, not {value!r}.",
            "Correct it.",
            parameter="serve",
            allowed=listed(_ROADS),
            value=serve,
        )
    return [road for name, road in _ROADS.items() if name in names]


def require_servable(training: memory.Training, roads: Collection[Road]) -> None:
    """Refuse, before any search, a key or a column that one of the roads cannot take."""
    plan = training.plan
    for road in roads:
        plan.require(road)
    if not plan.encoded or not {"SQL", "ONNX"} & set(roads):
        return
    # Only an export knows which types of values it can match, so it is asked to make a small one.
    sample = Sample(training, _ROWS_OF_A_TRIAL)
    fitted, _ = fit_quietly(replace(sample.plan, columns=plan.sources), sample.holdout.rows)
    if "SQL" in roads:
        from meanfold.export.sql import to_sql

        to_sql(fitted.served, "new_rows", lookup_prefix="levels")
    if "ONNX" in roads:
        from meanfold.export.onnx import to_onnx

        to_onnx(fitted.served)
