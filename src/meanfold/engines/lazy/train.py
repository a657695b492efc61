"""Fitting on an engine and, lazily, encoding the training rows by the scheme."""

from collections.abc import Mapping
from typing import Any

from meanfold.engines.lazy.apply import require_result_names
from meanfold.engines.lazy.backends import Native, engine_of
from meanfold.engines.lazy.encode import encode
from meanfold.engines.lazy.schemes import LazyLeaveOneOut, LazyScheme
from meanfold.engines.lazy.small_levels import fit_all_levels, with_small_levels_pooled
from meanfold.engines.lazy.training import read_training, weighted_rows
from meanfold.errors import MeanfoldError
from meanfold.plan.abilities import refusal
from meanfold.plan.options import EncoderOptions
from meanfold.plan.planning import EncoderPlan
from meanfold.plan.weights import warn_of_split_counts
from meanfold.state.fitted import Fitted
from meanfold.state.small_levels import hides_levels


def fit(
    params: Mapping[str, Any], X: Native, y: object, sample_weight: object, groups: object
) -> Fitted:
    training = read_training(params, EncoderOptions.of(params), X, y, sample_weight, groups)
    scheme = EncoderPlan.of(training).scheme
    if hides_levels(training.plan):
        return fit_all_levels(training)
    if scheme.time_column is None:  # new rows see all training rows, whatever the scheme
        return LazyLeaveOneOut(training).fitted()
    return LazyScheme.form_of(scheme).fit(training).settle()


def fit_transform(
    params: Mapping[str, Any], X: Native, y: object, sample_weight: object, groups: object
) -> tuple[Fitted, Native]:
    options = EncoderOptions.of(params)
    if cause := refusal(options.scheme, "lazy fit_transform"):
        named = groups if isinstance(groups, str) else None
        remedy = options.scheme.instead_on_engine(named, engine_of(X).adding_row_id)
        raise MeanfoldError(f"{cause} {remedy}")
    training = read_training(params, options, X, y, sample_weight, groups)
    plan = EncoderPlan.of(training)
    require_result_names(plan, training.source)
    form = LazyScheme.form_of(plan.scheme)
    if hides_levels(plan):
        fitted = fit_all_levels(training)
        training = with_small_levels_pooled(training, fitted)
        _, bound = form.train(training)
    else:
        fitted, bound = form.train(training)
    plan.require_count_hides_labels(fitted.totals, training.unweighted)
    if training.weights_are == "counts" and not training.groups:
        warn_of_split_counts(plan, weighted_rows(plan, training.source, training.rows))
    return fitted.settle(), encode(fitted, training.members, bound, training=True)
