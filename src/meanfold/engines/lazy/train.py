"""``fit`` and ``fit_transform`` of an encoder on an engine.

Under ``min_count`` the training rows take two passes. The first finds the levels that are large
enough. In the second, the scheme runs on rows whose small levels have been merged into one.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from meanfold.engines.lazy.backends import Lazy, Native, engine_of
from meanfold.engines.lazy.encode import encode_training_rows, require_result_names
from meanfold.engines.lazy.folds import fit_folds
from meanfold.engines.lazy.inputs import read_training, weighted_rows
from meanfold.engines.lazy.members import Members
from meanfold.engines.lazy.past import fit_past
from meanfold.engines.lazy.scheme import LazyScheme, fit_leave_one_out
from meanfold.engines.lazy.settle import fit_levels
from meanfold.engines.lazy.stored import Uploads
from meanfold.engines.lazy.timeline import fit_history
from meanfold.engines.lazy.training import LazyTraining
from meanfold.errors import ParameterError, UnsupportedError
from meanfold.keys import ItemsKey, Key, partitions_among
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.weights import warn_of_split_counts
from meanfold.schemes import Folds, LeaveOneOut, Past, Scheme
from meanfold.state.fitted import Fitted
from meanfold.state.served import Served
from meanfold.state.shrinkage import with_estimates
from meanfold.state.small_levels import hides_levels

_SchemeFit: TypeAlias = Callable[[LazyTraining], tuple[Fitted, LazyScheme]]

_SCHEMES: dict[type[Scheme], _SchemeFit] = {
    Folds: fit_folds,
    LeaveOneOut: fit_leave_one_out,
    Past: fit_past,
}
"""For each scheme that runs on an engine, the function that fits and binds it to the rows."""


def fit(
    params: Mapping[str, Any], X: Native, y: object, sample_weight: object, groups: object
) -> Fitted:
    """Fit an encoder with the given parameters on a lazy frame."""
    training = read_training(params, EncoderOptions.of(params), X, y, sample_weight, groups)
    if hides_levels(training.plan):
        return _fit_with_small_levels(training)
    if training.plan.past is None:  # New rows see all training rows, whatever the scheme.
        return fit_levels(training)
    fitted, _ = fit_history(training)
    return fitted.settle()


def fit_transform(
    params: Mapping[str, Any], X: Native, y: object, sample_weight: object, groups: object
) -> tuple[Fitted, Native]:
    """Fit, and return with the state a query that encodes the training rows by the scheme."""
    options = EncoderOptions.of(params)
    _require_no_positions(options.scheme, X, groups)
    training = read_training(params, options, X, y, sample_weight, groups)
    plan = EncoderPlan.of(training)
    require_result_names(plan, training.source)
    fit_scheme = _fit_of(plan.scheme)
    if hides_levels(plan):
        fitted = _fit_with_small_levels(training)
        training = _with_small_levels_merged(training, fitted.served)
        _, scheme = fit_scheme(training)
    else:
        fitted, scheme = fit_scheme(training)
    plan.require_count_hides_labels(fitted.totals, training.unweighted)
    if training.weights_are == "counts" and not training.groups:
        warn_of_split_counts(plan, weighted_rows(plan, training.source, training.rows))
    return fitted.settle(), encode_training_rows(fitted, training.members, scheme)


def _require_no_positions(scheme: Scheme, X: Native, groups: object) -> None:
    """Refuse a scheme that goes by the positions of rows, and say what to use on this engine."""
    group_name = groups if isinstance(groups, str) else None
    instead = scheme.instead_on_engine(group_name, engine_of(X).adding_row_id)
    if instead is None:
        return
    raise ParameterError(
        "`cv={scheme!r}` goes by the positions of rows, which a lazy frame does not have.",
        "{instead}",
        parameter="cv",
        scheme=scheme,
        instead=instead,
    )


def _fit_of(scheme: Scheme) -> _SchemeFit:
    if type(scheme) not in _SCHEMES:
        raise UnsupportedError(
            "`cv={scheme!r}` has no form for lazy frames.",
            "Fit it in memory.",
            parameter="cv",
            scheme=scheme,
        )
    return _SCHEMES[type(scheme)]


# Small levels


def _fit_with_small_levels(training: LazyTraining) -> Fitted:
    """Fit all levels, and estimate the smoothing in memory, where the small ones can be pooled."""
    fitted = fit_levels(_without_estimates(training))
    return with_estimates(replace(fitted, plan=training.plan))


def _with_small_levels_merged(training: LazyTraining, served: Served) -> LazyTraining:
    """Return the same training rows, in which all small levels of a key are one level."""
    members = _MergedMembers(served, training.members)
    rows = training.rows
    for key in partitions_among(served.plan.keys):
        rows = members.with_number(key, rows)
    return replace(_without_estimates(training), members=members, rows=rows)


def _without_estimates(training: LazyTraining) -> LazyTraining:
    """Fix the smoothing, so that a fit whose estimates would be thrown away does not make any."""
    plan = EncoderPlan.of(training)
    return replace(training, plan=replace(plan, options=replace(plan.options, smooth=0.0)))


class _MergedMembers(Members):
    """Members with one more column for each key: a number for a large level, or else null.

    Where a key's table has a pool, that column is the level, so the small levels share their
    evidence. Where it has none, they stay apart and see no evidence at all.
    """

    is_level_enough = False  # What a row sees also depends on whether its level is large.

    def __init__(self, served: Served, members: Members) -> None:
        super().__init__(served.plan, members.source)
        keys = served.plan.keys
        self._pooled_keys = {key for key in keys if served.tables[key.path].pool is not None}
        uploads = Uploads(served, members)
        self._large_levels = {}
        for key in keys:
            numbers = np.arange(len(served.tables[key.path].levels), dtype=float)
            self._large_levels[key] = uploads.by_level(key, {self._number_column(key): numbers})

    def _number_column(self, key: Key) -> str:
        return f"{self.prefix(key)}_large"

    def with_number(self, key: Key, entries: Lazy) -> Lazy:
        """Add the number of each entry's level."""
        name = self._number_column(key)
        return self.engine.look_up(entries, self._large_levels[key], super().on(key), {name: name})

    def on(self, key: Key) -> list[str]:
        return [self._number_column(key)] if key in self._pooled_keys else super().on(key)

    def items(self, key: ItemsKey, rows: Lazy) -> Lazy:
        return self.with_number(key, super().items(key, rows))

    def has_evidence(self, key: Key) -> nw.Expr | None:
        if key in self._pooled_keys:
            return None
        return ~nw.col(self._number_column(key)).is_null()
