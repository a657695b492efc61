"""Fitting the parts of a `Features`, so that no column which gives the label away is a feature.

Those columns are the targets and the weight, where they are named, and each ``known`` of a `Past`.
Only the encoders that need one to learn from may read it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from meanfold.aggregator import Aggregator
from meanfold.data.frames import Frame
from meanfold.data.values import SAMPLE
from meanfold.errors import ParameterError, WrongTypeError
from meanfold.features.parts import Part, Parts, plan_of, unfitted
from meanfold.features.remainder import Passed
from meanfold.features.tables import blanked
from meanfold.keys import column_name
from meanfold.levels import Dictionary
from meanfold.plan.aggregates import AggregatePlan
from meanfold.plan.copied_target import require_no_copy_among
from meanfold.plan.options import Remainder, one_of
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.reading import read_by_row, target_columns
from meanfold.schemes import Past


class Arguments(NamedTuple):
    """What a fit was given beside X. Each may name a column."""

    y: Any
    sample_weight: Any
    groups: Any


def checked_parts(parts: object) -> Sequence[Part]:
    """Return the parameter ``parts``, if it is a list of meanfold's estimators."""
    if isinstance(parts, list | tuple) and parts and all(isinstance(p, Part) for p in parts):
        return parts
    raise WrongTypeError(
        "`parts` must be a list of `TargetEncoder`, `AutoTargetEncoder` and `Aggregator` objects, "
        "not {parts!r}.",
        "List them without names, and put any other step after `Features` in a pipeline.",
        parameter="parts",
        parts=parts,
    )


def fit_parts(
    given: object,
    remainder: object,
    frame: Frame,
    arguments: Arguments,
    fit: Callable[[Any, Any], Any],
) -> tuple[Parts, list[Any]]:
    """Fit copies of the ``given`` parts, and return them with what each ``fit(part, X)`` gave."""
    parts = [unfitted(part, remainder="drop") for part in checked_parts(given)]
    checked: Remainder = one_of("remainder", remainder, get_args(Remainder))
    known = [_known_column(part, frame) for part in parts]
    results = list(map(fit, parts, _tables(parts, known, frame)))

    label_columns = _label_columns(parts, frame, arguments)
    hidden = {*label_columns, *filter(None, known)}
    for part in parts:
        _require_unread(part, hidden)
        if isinstance(part, Aggregator):
            _stop_expecting(part, label_columns)
    groups = [arguments.groups] if isinstance(arguments.groups, str) else []
    passed = Passed.of(checked, [plan_of(part) for part in parts], frame, hidden, groups)
    _require_no_copy_of_target(passed, frame, arguments.y)
    return Parts(parts, passed), results


def tables_for(parts: Sequence[Part], frame: Frame) -> list[Any]:
    """Return the rows for each fitted part as its fit saw them, so that it knows training rows."""
    pasts = [plan_of(part).past for part in parts]
    return _tables(parts, [past.known_column if past else None for past in pasts], frame)


def _tables(parts: Sequence[Part], known: Sequence[str | None], frame: Frame) -> list[Any]:
    """An encoder may choose its own keys, so it must not see when another's labels became known."""
    all_known = set(filter(None, known))
    return [
        frame.native if isinstance(part, Aggregator) else blanked(frame, all_known - {own})
        for part, own in zip(parts, known, strict=True)
    ]


def _known_column(part: Part, frame: Frame) -> str | None:
    if isinstance(part, Aggregator) or not isinstance(part.cv, Past) or part.cv.known is None:
        return None
    return column_name(frame.names, part.cv.known, role="known")


def _label_columns(parts: Sequence[Part], frame: Frame, arguments: Arguments) -> tuple[str, ...]:
    """Return the columns that were named as targets or as the weight."""
    for plan in map(plan_of, parts):
        if isinstance(plan, EncoderPlan):
            return plan.label_columns
    y, weight, _ = arguments
    targets = [] if y is None else target_columns(frame, y)[1]
    weights = [] if weight is None else read_by_row(frame, weight, "sample_weight")[1]
    return (*targets, *weights)


def _require_unread(part: Part, hidden: set[str]) -> None:
    plan = plan_of(part)
    read = plan.of_an_event if isinstance(plan, AggregatePlan) else plan.needed
    for name in hidden.intersection(read):
        raise ParameterError(
            "{part!r} makes a feature of column {column!r}, which gives the label away: it is the "
            "target, the weight or the `known` time of a part.",
            "Name other columns in that part. If a weight is known when you predict, pass it as a "
            "vector.",
            parameter="parts",
            part=part,
            column=name,
        )


def _require_no_copy_of_target(passed: Passed, frame: Frame, y: Any) -> None:
    """Refuse to pass on a column that equals a vector ``y``. No part looks at those columns."""
    if y is None or not passed.columns:
        return
    targets, named = target_columns(frame, y)
    for target in [] if named else targets:
        _, codes = Dictionary.of(target.values[:SAMPLE])
        require_no_copy_among(passed.columns, frame, target, codes)


def _stop_expecting(aggregator: Aggregator, label_columns: tuple[str, ...]) -> None:
    """Make an aggregator expect the columns that an encoder does, as rows without names need."""
    record = aggregator._require_record()
    fitted = record.whole()
    columns = tuple(name for name in fitted.plan.columns if name not in label_columns)
    plan = replace(fitted.plan, columns=columns, dropped=columns, label_columns=label_columns)
    aggregator._record = record.refreshed(replace(fitted, plan=plan))
