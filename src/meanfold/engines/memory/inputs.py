"""Reading and checking the arguments of ``fit``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from meanfold.data.frames import Frame, read_frame
from meanfold.keys import column_name
from meanfold.plan.options import Options
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import make_plan, require_groups_allowed
from meanfold.plan.reading import (
    group_codes,
    read_by_row,
    read_labels,
    target_columns,
    with_meaning_of_weights,
)
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.target import (
    Targets,
)


@dataclass(frozen=True)
class Training:
    """Checked training rows, and the plan for encoding them."""

    plan: Plan
    rows: TrainingRows


def read_training(
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    targets: Targets | None = None,
) -> Training:
    """Check everything that can be checked before the work starts.

    ``params`` are the encoder's. ``targets`` fixes the kinds and classes instead of reading them.
    """
    options, frame = Options.of(params), read_frame(X)
    _require_rows(frame)
    name_of = partial(column_name, frame.names, role="cv")
    options = replace(options, scheme=options.scheme.resolve(name_of))
    columns, named = target_columns(frame, y)
    weight = None
    if sample_weight is not None:
        weight, name = read_by_row(frame, sample_weight, "sample_weight")
        named += name
    codes, group_name = None, list[str]()
    if groups is not None:
        require_groups_allowed(options)
        values, group_name = read_by_row(frame, groups, "groups")
        codes = group_codes(values)
    labels = read_labels(columns, weight, options, targets)
    plan = make_plan(params, options, frame, named, group_name, labels.targets)
    labels = with_meaning_of_weights(plan, frame, labels)
    return Training(plan, TrainingRows(frame, labels, codes, options.seed))


def _require_rows(frame: Frame) -> None:
    shape = (frame.n_rows, len(frame.names))
    if not all(shape):
        what = "0 feature(s)" if frame.n_rows else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={shape}) while a minimum of 1 is required.")
