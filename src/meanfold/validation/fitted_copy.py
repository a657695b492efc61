"""Fitting private copies of any encoder on a part of the rows, with the same result on every run.

A copy gets the weights and the groups if it takes them, also where it is a step of a pipeline.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter

from meanfold.aggregator import Aggregator
from meanfold.data.arithmetic import Floats
from meanfold.errors import LeakageWarning, ParameterError, UnseenWarning
from meanfold.features import Features
from meanfold.plan.copied_target import copies_of_target_allowed
from meanfold.schemes import Past, scheme_of
from meanfold.validation.encoded_rows import EncodedRows
from meanfold.validation.encoders import (
    Encoder,
    chosen_by,
    estimators_in,
    is_ours,
    looks_back,
    our_encoders,
)
from meanfold.validation.labelled_rows import LabelledRows
from meanfold.validation.outer_splits import is_positional, restricted

_STEPS_BY_NAME = ("named_steps", "named_transformers_", "named_transformers")
"""Where a ``Pipeline``, a ``ColumnTransformer`` and a ``FeatureUnion`` keep their fitted steps."""


class FittedCopy:
    """A copy of an encoder, fitted on some rows. The user's own object is never touched.

    ``seed`` goes to the steps that have no seed. With ``reseed`` it replaces the user's seeds too.
    """

    def __init__(
        self, encoder: Encoder, data: LabelledRows, seed: int, *, reseed: bool = False
    ) -> None:
        self.original = encoder
        self.encoder = clone(encoder, safe=False)
        self.fit_arguments: dict[str, object] = {}
        """Those of ``sample_weight`` and ``groups`` that the copy was fitted with."""
        self._seed = seed
        self._labels = data.labels
        for step in estimators_in(self.encoder):
            if hasattr(step, "get_params"):
                _prepare(step, data, seed, reseed=reseed)
        with _seeded(seed), copies_of_target_allowed():
            result = self._fit_ours(data) if _takes_names(encoder) else self._fit_foreign(data)
        self.training = EncodedRows(result, self.encoder, len(data))
        """What ``fit_transform`` gave the training rows."""

    def transform(self, data: LabelledRows) -> EncodedRows:
        """Encode rows as new ones."""
        finds_columns_by_name = _takes_names(self.encoder) and data.frame.library != "numpy"
        X = data.frame.native if finds_columns_by_name else data.features()
        with _seeded(self._seed), _without_alarms():
            result = self.encoder.transform(X)
        return EncodedRows(result, self.encoder, len(data))

    def in_sample(self, data: LabelledRows) -> EncodedRows:
        """What ``transform`` gives the training rows, as if they came again after the last one."""
        if data.time_column and data.moments is not None:
            latest_row = np.full(len(data), np.argmax(data.moments))
            data = data.with_values_of(latest_row, [data.time_column])
        return self.transform(data)

    def refresh(self, data: LabelledRows) -> None:
        """Add the labels of rows to the history of an encoder that looks back.

        Rows of a class that the fit did not see are left out, as the encoder has no output for it.
        """
        is_known = np.ones(len(data), bool)
        has_weight = self._labels.weights() > 0
        for number, target in enumerate(data.labels.targets.each):
            if target.kind == "multiclass":
                seen = self._labels.values[number][has_weight]
                is_known &= np.isin(data.labels.values[number], seen)
        if not is_known.any():
            return
        data = data.take(np.flatnonzero(is_known))
        with _without_alarms():
            _refresh(self.encoder, data.features(), data.target(), data.labels.weight)

    def settled(self) -> Encoder:
        """The encoder to refit on other labels, with the keys and alphas that the real ones gave.

        A search or ``smooth="auto"`` would find nothing in shuffled labels, and so hide any leak.
        """
        return _settled(self.original, self.encoder)

    def _fit_ours(self, data: LabelledRows) -> Any:
        """Columns are passed by name where the user named them, so that they are no keys."""
        if data.labels.weight is not None:
            self.fit_arguments["sample_weight"] = data.weight_column or data.labels.weight
        if data.groups is not None and fit_takes(self.encoder, "groups"):
            self.fit_arguments["groups"] = data.group_column or data.groups
        if not data.target_columns:
            y = data.target()
        elif len(data.target_columns) == 1:
            y = data.target_columns[0]
        else:
            y = list(data.target_columns)
        X = data.frame.native
        if isinstance(self.encoder, Features) and data.events is not None:
            events = data.events.frame.native
            return self.encoder._fit_transform(X, y, events=events, **self.fit_arguments)
        return self.encoder.fit_transform(X, y, **self.fit_arguments)

    def _fit_foreign(self, data: LabelledRows) -> Any:
        encoder = self.encoder
        X = data.features()
        y = data.target()
        if isinstance(encoder, Aggregator) and encoder.past and data.events is not None:
            return encoder.fit(data.events.features(), data.events.target()).transform(X)
        at_hand: dict[str, object] = {}
        if data.labels.weight is not None:
            at_hand["sample_weight"] = data.labels.weight
        if data.groups is not None:
            at_hand["groups"] = data.groups

        if routed := _route_to_steps(encoder, list(at_hand)):
            self.fit_arguments = {name: at_hand[name] for name in routed}
            with config_context(enable_metadata_routing=True):
                return encoder.fit_transform(X, y, **self.fit_arguments)

        self.fit_arguments = {name: at_hand[name] for name in at_hand if fit_takes(encoder, name)}
        if hasattr(encoder, "fit_transform"):
            return encoder.fit_transform(X, y, **self.fit_arguments)
        encoder.fit(X, y, **self.fit_arguments)
        return encoder.transform(X)


def _takes_names(encoder: Encoder) -> bool:
    """Whether the target, the weight and the groups can be given to an encoder as columns of X."""
    return is_ours(encoder) or isinstance(encoder, Features)


def fit_takes(estimator: BaseEstimator, argument: str) -> bool:
    """Whether the estimator's ``fit`` names this argument, and can honour it."""
    if argument == "groups" and _takes_names(estimator):
        return all(scheme_of(encoder.cv).has_splits for encoder in our_encoders(estimator))
    return argument in inspect.signature(estimator.fit).parameters


def _prepare(step: BaseEstimator, data: LabelledRows, seed: int, *, reseed: bool) -> None:
    """Set an estimator up to be fitted on a part of the rows, and then to encode the rest."""
    params = step.get_params(deep=False)
    changes: dict[str, object] = {}
    if "random_state" in params:
        state = params["random_state"]
        # A text is no seed, but a library's mark for a parameter that is deprecated.
        if state is None or (reseed and not isinstance(state, str)):
            changes["random_state"] = seed
    if is_positional(params.get("cv")):
        changes["cv"] = restricted(params["cv"], data)
    if is_ours(step):
        # Held-out rows are later than all training rows, and must still see the end of history.
        if isinstance(step.cv, Past):
            changes["cv"] = replace(step.cv, stale="freeze")
        # Held-out rows are bound to have new levels.
        if step.unseen == "error":
            changes["unseen"] = "prior"
        # A part of the rows could be taken for another kind of target than the whole.
        if step.target_type == "auto":
            changes["target_type"] = data.guessed_kind
    if changes:
        step.set_params(**changes)


def _route_to_steps(encoder: Encoder, arguments: list[str]) -> set[str]:
    """Have the steps of a pipeline ask for the arguments that they can use.

    Returns the arguments that reach some step by scikit-learn's metadata routing.
    """
    if not arguments or not hasattr(encoder, "get_metadata_routing"):
        return set()
    with config_context(enable_metadata_routing=True):
        for step in estimators_in(encoder)[1:]:
            named = [name for name in arguments if name in inspect.signature(step.fit).parameters]
            if named and hasattr(step, "set_fit_request"):
                step.set_fit_request(**{name: fit_takes(step, name) for name in named})
        router = encoder.get_metadata_routing()
        if not isinstance(router, MetadataRouter):
            return set()
        return set(router.consumes("fit_transform", arguments))


def _refresh(encoder: Encoder, X: Any, y: Any, weights: Floats | None) -> None:
    """Add labelled rows to each history. `Past` shows a row only the labels that precede it."""
    if is_ours(encoder):
        chosen = chosen_by(encoder)
        # No row comes after these, so no window is frozen, and a gap before them does no harm.
        chosen.set_params(cv=scheme_of(chosen.cv).for_chunk(labelled=True))
        chosen.partial_fit(X, y, weights)
    elif isinstance(encoder, Features):
        for part in filter(looks_back, encoder.parts_):
            _refresh(part, X, y, weights)
    elif isinstance(encoder, Pipeline):
        for place, (_, step) in enumerate(encoder.steps):
            if looks_back(step):
                step_input = encoder[:place].transform(X) if place else X
                _refresh(step, step_input, y, weights)
    else:
        raise ParameterError(
            "`history='refreshed'`, which lags imply, cannot reach an encoder inside a {holder}.",
            "Give the encoder by itself, as a part of `Features`, or as a step of a Pipeline.",
            parameter="history",
            holder=type(encoder).__name__,
        )


def _settled(original: Encoder, fitted: Encoder) -> Encoder:
    """An unfitted encoder like ``original``, with the keys and alphas that ``fitted`` chose."""
    if is_ours(fitted) and hasattr(fitted, "smooth_"):
        # The user's cv is put back, since fixed splits were cut down to this fit's rows.
        encoder = clone(chosen_by(fitted)).set_params(cv=original.cv)
        if isinstance(original.smooth, str | Mapping):  # Some alphas may have been estimated.
            encoder.set_params(smooth=fitted.smooth_)
        return encoder
    if isinstance(fitted, Features):
        return clone(original).set_params(parts=list(map(_settled, original.parts, fitted.parts_)))
    for attribute in _STEPS_BY_NAME:
        if hasattr(fitted, attribute):
            params = original.get_params()
            steps = getattr(fitted, attribute)
            settled = {
                name: _settled(params[name], steps[name]) for name in steps if name in params
            }
            return clone(original).set_params(**settled)
    return original


@contextmanager
def _without_alarms() -> Iterator[None]:
    """Silence the warnings of ``transform``, which are about rows that the user did not choose.

    Those are rows of other groups or later times, or the training rows again.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LeakageWarning)
        warnings.simplefilter("ignore", UnseenWarning)
        yield


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator for a while, as some encoders have no seed of their own."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
