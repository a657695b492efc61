"""Fitting private copies of any encoder, repeatably, and telling them what they can be told."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter

from meanfold.errors import LeakageWarning, ParameterError, UnseenWarning
from meanfold.schemes import scheme_of
from meanfold.validation.encoded_rows import EncodedRows
from meanfold.validation.encoders import Encoder, chosen_by, estimators_in, is_ours, looks_back
from meanfold.validation.labelled_rows import LabelledRows, with_frozen_history
from meanfold.validation.outer_splits import is_positional, restricted


class FittedCopy:
    """A copy of an encoder, fitted on some rows. The user's own object is never touched."""

    def __init__(
        self, encoder: Encoder, data: LabelledRows, seed: int, *, reseed: bool = False
    ) -> None:
        """``reseed`` overrides the seeds that the user set, not only those left open."""
        self.encoder, self.seed, self.given = clone(encoder, safe=False), seed, encoder
        for step in estimators_in(self.encoder):
            _prepare(step, data, seed, reseed)
        self.told: dict[str, object] = {}
        with _seeded(seed):
            result = self._fit_ours(data) if is_ours(encoder) else self._fit_foreign(data)
        self.training = EncodedRows(result, self.encoder, len(data))

    def transform(self, data: LabelledRows) -> EncodedRows:
        by_name = is_ours(self.encoder) and data.frame.library != "numpy"
        with _seeded(self.seed), _without_alarms():
            result = self.encoder.transform(data.frame.native if by_name else data.features())
        return EncodedRows(result, self.encoder, len(data))

    def refresh(self, data: LabelledRows) -> None:
        """Add the labels of rows to the history of an encoder that looks back."""
        with _without_alarms():
            _refresh(self.encoder, data.features(), data.target(), data.labels.weight)

    def in_sample(self, data: LabelledRows) -> EncodedRows:
        """What ``transform`` gives the training rows, as if they came again after the last one."""
        if data.time_column and data.moments is not None:
            last = np.full(len(data), np.argmax(data.moments))
            data = data.with_values_of(last, [data.time_column])
        return self.transform(data)

    def settled(self) -> Encoder:
        """The encoder to refit on other labels, with the keys and alphas that the real ones gave.

        A search or ``smooth="auto"`` would find nothing in shuffled labels, and so hide any leak.
        """
        return _settled(self.given, self.encoder)

    def _fit_ours(self, data: LabelledRows) -> Any:
        if data.labels.weight is not None:
            self.told["sample_weight"] = data.weight_column or data.labels.weight
        if data.groups is not None and takes(self.encoder, "groups"):
            self.told["groups"] = data.group_column or data.groups
        names = list(data.target_columns)
        y = names[0] if len(names) == 1 else names or data.target()
        return self.encoder.fit_transform(data.frame.native, y, **self.told)

    def _fit_foreign(self, data: LabelledRows) -> Any:
        encoder, X, y = self.encoder, data.features(), data.target()
        offered = {"sample_weight": data.labels.weight, "groups": data.groups}
        offered = {name: value for name, value in offered.items() if value is not None}
        if offered and (routed := _routed(encoder, list(offered))):
            self.told = {name: offered[name] for name in routed}
            with config_context(enable_metadata_routing=True):
                return encoder.fit_transform(X, y, **self.told)
        self.told = {name: value for name, value in offered.items() if takes(encoder, name)}
        if hasattr(encoder, "fit_transform"):
            return encoder.fit_transform(X, y, **self.told)
        encoder.fit(X, y, **self.told)
        return encoder.transform(X)


def takes(estimator: Any, name: str) -> bool:
    """Whether ``fit`` names this argument, and can honour it."""
    if name == "groups" and is_ours(estimator):
        return scheme_of(estimator.cv).has_splits
    return name in inspect.signature(estimator.fit).parameters


def _refresh(encoder: Encoder, X: Any, y: Any, weights: Any) -> None:
    """Add labelled rows to each history. `Past` shows a row only the labels that precede it."""
    if is_ours(encoder):
        chosen = chosen_by(encoder)
        # No row comes after these, so no window is frozen, and a gap before them does no harm.
        chosen.set_params(cv=scheme_of(chosen.cv).for_chunk(labelled=True))
        chosen.partial_fit(X, y, weights)
    elif isinstance(encoder, Pipeline):
        for place, (_, step) in enumerate(encoder.steps):
            if looks_back(step):
                _refresh(step, encoder[:place].transform(X) if place else X, y, weights)
    else:
        raise ParameterError(
            "`history='refreshed'` cannot reach an encoder inside a {holder}.",
            "Give the encoder by itself, or as a step of a Pipeline.",
            parameter="history",
            holder=type(encoder).__name__,
        )


def _settled(given: Encoder, fitted: Encoder) -> Encoder:
    if is_ours(fitted) and hasattr(fitted, "smooth_"):
        # The user's own cv again, since fixed splits were cut down to this fit's rows.
        encoder = clone(chosen_by(fitted)).set_params(cv=given.cv)
        is_estimated = isinstance(given.smooth, str | Mapping)
        return encoder.set_params(smooth=fitted.smooth_) if is_estimated else encoder
    holders = ("named_steps", "named_transformers_", "named_transformers")
    steps = next((getattr(fitted, name) for name in holders if hasattr(fitted, name)), None)
    if steps is None:
        return given
    own = given.get_params()
    settled = {name: _settled(own[name], step) for name, step in steps.items() if name in own}
    return clone(given).set_params(**settled)


def _routed(encoder: Encoder, names: list[str]) -> set[str]:
    """Have the steps of a composite ask for what they can use, and say what reaches any."""
    if not hasattr(encoder, "get_metadata_routing"):
        return set()
    with config_context(enable_metadata_routing=True):
        for step in estimators_in(encoder)[1:]:
            named = [name for name in names if name in inspect.signature(step.fit).parameters]
            if named and hasattr(step, "set_fit_request"):
                step.set_fit_request(**{name: takes(step, name) for name in named})
        router = encoder.get_metadata_routing()
        if not isinstance(router, MetadataRouter):
            return set()
        return set(router.consumes("fit_transform", names))


def _prepare(step: Any, data: LabelledRows, seed: int, reseed: bool) -> None:
    """Make one estimator fit for a part of the rows, whose held-out rest it must then encode."""
    if not hasattr(step, "get_params"):
        return
    params, changes = step.get_params(deep=False), dict[str, Any]()
    if "random_state" in params:
        state = params["random_state"]
        if state is None or (reseed and not isinstance(state, str)):
            changes["random_state"] = seed
    if is_positional(cv := params.get("cv")):
        changes["cv"] = restricted(cv, data)
    if is_ours(step):
        changes.setdefault("cv", with_frozen_history(step.cv))
        if step.unseen == "error":
            changes["unseen"] = "prior"
        # A part of the rows could be taken for another kind of target than the whole.
        if step.target_type == "auto":
            changes["target_type"] = data.guessed_kind
    if changes:
        step.set_params(**changes)


@contextmanager
def _without_alarms() -> Iterator[None]:
    """The rows are of our choosing: other groups, later times, or the training rows again."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LeakageWarning)
        warnings.simplefilter("ignore", UnseenWarning)
        yield


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Some encoders draw from NumPy's global generator and have no seed to set."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
