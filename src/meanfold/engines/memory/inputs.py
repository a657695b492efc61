"""Reading and checking the arguments of ``fit``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from meanfold.data.frames import read_frame
from meanfold.keys import column_name
from meanfold.plan.options import Options
from meanfold.plan.outputs import Plan
from meanfold.plan.planning import make_plan
from meanfold.plan.reading import read_rows, with_meaning_of_weights
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.target import Targets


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
    name_of = partial(column_name, frame.names, role="cv")
    options = replace(options, scheme=options.scheme.resolve(name_of))
    rows, named, group_name = read_rows(frame, y, sample_weight, groups, options, targets)
    plan = make_plan(params, options, frame, named, group_name, rows.labels.targets)
    return Training(plan, replace(rows, labels=with_meaning_of_weights(plan, frame, rows.labels)))
