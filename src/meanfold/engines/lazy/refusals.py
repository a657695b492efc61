"""What only the engine in memory can fit, and what to write instead."""

from typing import Any

from meanfold.engines.lazy.backends import Native, engine_of
from meanfold.plan.outputs import Plan
from meanfold.schemes import Expanding, Folds, LeaveOneOut, Past, Scheme

_IN_MEMORY = "or fit in memory, on a sample if need be: that encoder transforms lazy frames too"


def require_unordered(scheme: Scheme, X: Native, groups: Any) -> None:
    """Refuse a scheme that goes by the positions of rows."""
    if isinstance(scheme, LeaveOneOut | Past) or (isinstance(scheme, Folds) and scheme.columns):
        return
    if isinstance(scheme, Expanding):
        remedy = "Use cv=mf.Past('time'), with the column that orders the rows."
    elif not isinstance(scheme, Folds):
        remedy = "Put each row's fold in a column and use cv=mf.Folds(column='fold'), or mf.Past."
    elif isinstance(groups, str):
        remedy = (
            f"To keep each group in one fold, use cv=mf.Folds({scheme.n_folds}, by={groups!r})."
        )
    else:
        remedy = (
            f"Derive the folds from a row id: cv=mf.Folds({scheme.n_folds}, by='row_id'). The id "
            "must be the same each time that X is read. If X has none, add one with "
            f"{engine_of(X).adding_row_id}."
        )
    raise ValueError(
        f"cv={scheme!r} goes by the positions of rows, which a lazy frame does not have. {remedy}"
    )


def require_additive(plan: Plan) -> None:
    """Refuse what cannot be made of sums by level."""
    for key in plan.keys:
        if key.joint:
            raise ValueError(
                f"The Joint key {key.name!r} cannot be fitted on a lazy frame, as it takes many "
                f"passes over the rows in every fold. Encode its columns one by one, {_IN_MEMORY}."
            )
        for name in plan.quantiles(key):
            raise ValueError(
                f"{name!r} cannot be fitted on a lazy frame, as it is not made of sums and would "
                f"need each level's labels in one place. Use 'mean' and 'std', {_IN_MEMORY}."
            )
