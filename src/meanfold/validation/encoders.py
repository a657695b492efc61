"""The estimators inside an encoder, which may be a pipeline or any object with ``transform``."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard

from meanfold.aggregator import Aggregator
from meanfold.encoder import TargetEncoder
from meanfold.errors import WrongTypeError
from meanfold.schemes import Past, scheme_of
from meanfold.search.auto import AutoTargetEncoder

Encoder: TypeAlias = Any
"""Anything with ``fit(X, y)`` and ``transform(X)``. All other methods are optional."""
OurEncoder: TypeAlias = TargetEncoder | AutoTargetEncoder


def estimators_in(encoder: Encoder) -> list[Any]:
    """The encoder and every estimator nested in it."""
    nested = encoder.get_params(deep=True).values() if hasattr(encoder, "get_params") else ()
    return [encoder, *(value for value in nested if hasattr(value, "fit"))]


def is_ours(encoder: Encoder) -> TypeGuard[OurEncoder]:
    return isinstance(encoder, OurEncoder)


def our_encoders(*encoders: Encoder) -> list[OurEncoder]:
    return [step for encoder in encoders for step in estimators_in(encoder) if is_ours(step)]


def aggregator_pasts(*encoders: Encoder) -> list[Past]:
    """The time of each `Aggregator` that looks back. Its windows do not concern the labels."""
    steps = [step for encoder in encoders for step in estimators_in(encoder)]
    times = [getattr(step.past, "time", None) for step in steps if isinstance(step, Aggregator)]
    return [Past(time) for time in times if time is not None]


def looks_back(encoder: Encoder) -> bool:
    return any(scheme_of(step.cv).time_column is not None for step in our_encoders(encoder))


def stated_target_type(encoders: list[Encoder], target_type: str) -> str:
    """The caller's ``target_type`` or, failing that, the first that an encoder states."""
    steps = [step for encoder in encoders for step in estimators_in(encoder)]
    stated = [getattr(step, "target_type", None) for step in steps]
    kinds = ("binary", "multiclass", "continuous")
    return target_type if target_type != "auto" else next((k for k in stated if k in kinds), "auto")


def stated_pos_label(*encoders: Encoder) -> str | float | None:
    """The first positive class that one of our encoders states."""
    stated = (encoder.pos_label for encoder in our_encoders(*encoders))
    return next((label for label in stated if label is not None), None)


def require_encoder(encoder: Encoder) -> None:
    if isinstance(encoder, type):
        raise WrongTypeError(f"The encoder is a class. Pass an instance: {encoder.__name__}().")
    if not (hasattr(encoder, "fit") and hasattr(encoder, "transform")):
        raise WrongTypeError(
            f"An encoder needs fit(X, y) and transform(X), and this {type(encoder).__name__} lacks "
            "one. Of a pipeline that ends in a model, pass the steps before it: pipeline[:-1]."
        )
    if any(isinstance(getattr(step, "cv", None), Iterator) for step in estimators_in(encoder)):
        raise WrongTypeError(
            "The encoder's cv is a generator, which one fit would use up, and it is fitted many "
            "times here. Give it the splitter itself, or a list of the splits."
        )


def chosen_by(encoder: OurEncoder) -> TargetEncoder:
    """The choice of a fitted `AutoTargetEncoder`, or the `TargetEncoder` itself."""
    return encoder.encoder_ if isinstance(encoder, AutoTargetEncoder) else encoder
