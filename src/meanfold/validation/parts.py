"""The estimators inside an encoder, which may be a pipeline or any object with ``transform``."""

from collections.abc import Iterator
from typing import Any

from meanfold.encoder import TargetEncoder
from meanfold.search.auto import AutoTargetEncoder


def parts_of(encoder: Any) -> list[Any]:
    """The encoder and every estimator nested in it."""
    nested = encoder.get_params(deep=True).values() if hasattr(encoder, "get_params") else ()
    return [encoder, *(each for each in nested if hasattr(each, "fit"))]


def is_ours(encoder: Any) -> bool:
    return isinstance(encoder, TargetEncoder | AutoTargetEncoder)


def require_encoder(encoder: Any) -> None:
    if isinstance(encoder, type):
        raise TypeError(f"The encoder is a class. Pass an instance: {encoder.__name__}().")
    if not (hasattr(encoder, "fit") and hasattr(encoder, "transform")):
        raise TypeError(
            f"An encoder needs fit(X, y) and transform(X), and this {type(encoder).__name__} lacks "
            "one. Of a pipeline that ends in a model, pass the steps before it: pipeline[:-1]."
        )
    if any(isinstance(getattr(part, "cv", None), Iterator) for part in parts_of(encoder)):
        raise TypeError(
            "The encoder's cv is a generator, which one fit would use up, and it is fitted many "
            "times here. Give it the splitter itself, or a list of the splits."
        )


def plain(encoder: Any) -> Any:
    """The `TargetEncoder` that a fitted `AutoTargetEncoder` chose; any other encoder itself."""
    return getattr(encoder, "encoder_", encoder) if is_ours(encoder) else encoder
