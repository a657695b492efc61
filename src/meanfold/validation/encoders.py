"""What can be learned of an encoder before it is fitted, from the estimators inside it.

An encoder here is meanfold's, another library's, or a pipeline that holds some of each.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeGuard, get_args

from sklearn.base import BaseEstimator, is_regressor

from meanfold.aggregator import Aggregator
from meanfold.encoder import TargetEncoder
from meanfold.errors import WrongTypeError
from meanfold.plan.options import one_of
from meanfold.schemes import Past, scheme_of
from meanfold.search.auto import AutoTargetEncoder
from meanfold.targets.target import TargetKind, TargetType

Encoder: TypeAlias = Any
"""Anything with ``fit(X, y)`` and ``transform(X)``. All other methods are optional."""

OurEncoder: TypeAlias = TargetEncoder | AutoTargetEncoder


def require_encoder(encoder: Encoder) -> None:
    """Refuse an object that cannot be copied and fitted many times."""
    if isinstance(encoder, type):
        raise WrongTypeError(
            "The encoder is a class.",
            "Pass an instance: {name}().",
            parameter="encoder",
            name=encoder.__name__,
        )
    if not (hasattr(encoder, "fit") and hasattr(encoder, "transform")):
        raise WrongTypeError(
            "An encoder needs fit(X, y) and transform(X), and this {name} lacks one.",
            "Of a pipeline that ends in a model, pass the steps before it: pipeline[:-1].",
            parameter="encoder",
            name=type(encoder).__name__,
        )
    if any(isinstance(getattr(step, "cv", None), Iterator) for step in estimators_in(encoder)):
        raise WrongTypeError(
            "The encoder's `cv` is a generator, which one fit would use up, and it is fitted many "
            "times here.",
            "Give it the splitter itself, or a list of the splits.",
            parameter="cv",
        )


def estimators_in(*encoders: Encoder) -> list[Any]:
    """Each encoder, followed by every estimator that is nested in it."""
    estimators = []
    for encoder in encoders:
        estimators.append(encoder)
        if hasattr(encoder, "get_params"):
            values = encoder.get_params(deep=True).values()
            estimators += [value for value in values if hasattr(value, "fit")]
    return estimators


def is_ours(encoder: Encoder) -> TypeGuard[OurEncoder]:
    """Whether this is one of meanfold's target encoders, which an `Aggregator` is not."""
    return isinstance(encoder, OurEncoder)


def our_encoders(*encoders: Encoder) -> list[OurEncoder]:
    """The target encoders of meanfold among the encoders, or nested in them."""
    return [step for step in estimators_in(*encoders) if is_ours(step)]


def chosen_by(encoder: OurEncoder) -> TargetEncoder:
    """The choice of a fitted `AutoTargetEncoder`, or the `TargetEncoder` itself."""
    return encoder.encoder_ if isinstance(encoder, AutoTargetEncoder) else encoder


def looks_back(encoder: Encoder) -> bool:
    """Whether the encoder, or a step of it, keeps a history of labels, as under `Past`."""
    return any(scheme_of(step.cv).time_column is not None for step in our_encoders(encoder))


def has_lags(encoder: Encoder) -> bool:
    """Whether the encoder, or a step of it, has lags of labels. Those need a fresh history."""
    timings = (scheme_of(step.cv).timing for step in our_encoders(encoder))
    return any(timing.lags for timing in timings if timing)


def aggregator_pasts(*encoders: Encoder) -> list[Past]:
    """A bare `Past` on the time column of each `Aggregator` that looks back.

    The aggregator's windows are left out, because they do not concern the labels.
    """
    pasts = []
    for step in estimators_in(*encoders):
        if isinstance(step, Aggregator) and isinstance(step.past, Past):
            pasts.append(Past(step.past.time, period=step.past.period, zone=step.past.zone))
    return pasts


def stated_pos_label(*encoders: Encoder) -> str | float | None:
    """The first positive class that one of meanfold's encoders states."""
    for encoder in our_encoders(*encoders):
        if encoder.pos_label is not None:
            return encoder.pos_label
    return None


def kind_to_score(
    encoders: Sequence[Encoder], target_type: str, model: BaseEstimator | None
) -> TargetType:
    """The kind of target that the scores are about, or ``"auto"`` if the labels must tell.

    The caller's ``target_type`` decides first, then the model, and then the first encoder that
    states a kind. A classifier gives ``"multiclass"`` however many classes there turn out to be.
    """
    kinds = get_args(TargetKind)
    asked: TargetType = one_of("target_type", target_type, ("auto", *kinds))
    if asked != "auto":
        return asked
    if model is not None:
        if is_regressor(model):
            return "continuous"
        return "multiclass" if stated_pos_label(*encoders) is None else "binary"
    for step in estimators_in(*encoders):
        stated: TargetType = getattr(step, "target_type", "auto")
        if stated in kinds:
            return stated
    return "auto"
