"""Reading and checking the arguments of ``fit``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from meanfold.data.frames import read_frame
from meanfold.keys import column_name
from meanfold.plan.ids import sampled_rows, warn_of_ids
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan, make_plan
from meanfold.plan.reading import read_rows, with_meaning_of_weights
from meanfold.schemes.scheme import TrainingRows
from meanfold.targets.target import Targets


@dataclass(frozen=True)
class Training:
    """Checked training rows, and the plan for encoding them."""

    plan: EncoderPlan
    rows: TrainingRows
    looks_for_copies: bool = True
    """The search looks for them once, in all columns, and then fits on samples of a few."""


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
    options, frame = EncoderOptions.of(params), read_frame(X)
    name_of = partial(column_name, frame.names, role="cv")
    options = replace(options, scheme=options.scheme.resolve(name_of))
    rows, named, group_name = read_rows(frame, y, sample_weight, groups, options, targets)
    plan = make_plan(params, options, frame, named, group_name, rows.labels.targets)
    if params["keys"] is None:
        warn_of_ids(plan, frame, partial(_sample, rows))
    return Training(plan, replace(rows, labels=with_meaning_of_weights(plan, frame, rows.labels)))


def _sample(rows: TrainingRows, names: Sequence[str]) -> tuple[list[pa.Array], list[pa.Array]]:
    """Some rows of the named columns, and their labels. A row without weight has none."""
    chosen = sampled_rows(rows.frame.n_rows)
    labels, indices = rows.labels.take(chosen), pa.array(chosen)
    columns = [rows.frame.column(name).take(indices) for name in names]
    return columns, [pa.array(values, mask=labels.weights() == 0) for values in labels.values]
