"""What scikit-learn expects of a step of a pipeline: output kinds, routing, tags and copies."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

from sklearn import config_context, exceptions, get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from meanfold.data.frames import as_container, is_lazy
from meanfold.data.threads import turn_at
from meanfold.errors import MeanfoldError
from meanfold.export import Skl2onnxHooks
from meanfold.state.fitted import Fitted
from meanfold.state.summary import summary_html

Method = TypeVar("Method", bound=Callable[..., Any])


class NotFittedError(MeanfoldError, exceptions.NotFittedError):  # type: ignore[misc]
    """A `MeanfoldError` and scikit-learn's ``NotFittedError``, for an estimator used before a fit.

    It is not in `meanfold.errors`, which the command imports without waiting for scikit-learn.
    """

    @classmethod
    def of(cls, estimator: object) -> Self:
        """Make the error for ``estimator``, in the words of scikit-learn."""
        return cls(
            "This {estimator} instance is not fitted yet.",
            "Call 'fit' with appropriate arguments before using this estimator.",
            estimator=type(estimator).__name__,
        )


def in_turn(method: Method) -> Method:
    """Mark a method that changes an estimator, so that it waits for other changes to end.

    Without it, two threads could start from the same record, and one's rows would be lost. Methods
    that only read never wait.
    """

    @wraps(method)
    def waiting(self: object, *args: Any, **kwargs: Any) -> Any:
        with turn_at(self):
            return method(self, *args, **kwargs)

    return cast(Method, waiting)


def fitted_attribute(name: str) -> Any:
    """Make the read-only property of a `Transformer` for a public attribute, such as ``classes_``.

    Where there is no value it raises an ``AttributeError``, so ``hasattr`` is false, as
    scikit-learn expects. `NotFittedError` is such an error too.
    """

    def read(estimator: "Transformer") -> Any:
        attributes = estimator._fitted_attributes()
        if name not in attributes:
            raise AttributeError(f"{type(estimator).__name__!r} object has no attribute {name!r}")
        return attributes[name]

    return property(read)


class Transformer(Skl2onnxHooks, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of `TargetEncoder`, `Aggregator` and `AutoTargetEncoder`. It holds no fit."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # scikit-learn wraps these two methods of every subclass for set_output. Its wrapper knows
        # neither Arrow nor lazy frames, so it is switched off and ours takes its place.
        super().__init_subclass__(**kwargs | {"auto_wrap_output_keys": None})
        for name in ("transform", "fit_transform"):
            if name in vars(cls):
                setattr(cls, name, _with_chosen_output(vars(cls)[name]))

    @property
    def state_(self) -> Fitted:
        """The fitted levels and evidence. Before a fit, this raises `NotFittedError`."""
        raise NotImplementedError

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of table that comes out, and return the encoder.

        ``transform`` is ``"pandas"``, ``"polars"``, or ``"default"`` for the kind that went in.
        None changes nothing. A lazy frame stays lazy.

        Examples
        --------
        >>> import meanfold as mf
        >>> encoder = mf.TargetEncoder(smooth=0).set_output(transform="pandas")
        >>> encoder.fit([["Oslo"], ["Rome"]], [4.5, 7.5]).transform([["Rome"]])
            x0
        0  7.5
        """
        if transform is not None:
            # scikit-learn's clone copies the choice only under this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell scikit-learn what was requested, and that a group splitter needs ``groups``."""
        routing = super().get_metadata_routing()
        splitter = getattr(self, "cv", None)
        alias = get_routing_for_object(splitter).split.requests.get("groups")
        if alias and routing.fit.requests.get("groups") is None:
            routing.fit.add_request(param="groups", alias=alias)
        return routing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, categorical=True, string=True, allow_nan=True)
        return tags

    def _fitted_attributes(self) -> Mapping[str, Any]:
        """Return the value of each `fitted_attribute`, or raise `NotFittedError`."""
        raise NotImplementedError

    def _repr_html_inner(self) -> str:
        """Return what a notebook shows: the summary of a fit, or else scikit-learn's diagram."""
        if self.__sklearn_is_fitted__():
            return summary_html(self.state_, type(self).__name__)
        return str(super()._repr_html_inner())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):  # It is absent when scikit-learn is set to display text.
            bundle["text/html"] = self._repr_html_()
        return bundle

    # By default, copies would go through __getstate__, which writes the whole fit as a file.

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        # The dict is copied first, as another thread may set an attribute in the meantime.
        other.__dict__.update(deepcopy(vars(self).copy(), memo))
        return other


def _with_chosen_output(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make ``method`` return the kind of table that ``set_output`` or ``set_config`` chose."""

    @wraps(method)
    def converting(self: Transformer, X: Any, *args: Any, **kwargs: Any) -> Any:
        global_choice = get_config()["transform_output"]
        library = vars(self).get("_sklearn_output_config", {}).get("transform", global_choice)
        if library == "default" and global_choice == "default":
            return method(self, X, *args, **kwargs)
        # Estimators that this one uses inside must not convert their own results.
        with config_context(transform_output="default"):
            result = method(self, X, *args, **kwargs)
        if library == "default" or is_lazy(result):
            return result
        return as_container(result, library, self.get_feature_names_out().tolist())

    return converting
