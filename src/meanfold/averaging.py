"""Averaging over the encoder's randomness, at the level of models."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import VotingClassifier, VotingRegressor

from meanfold.errors import MeanfoldError, ParameterError, listed
from meanfold.estimator import Transformer
from meanfold.plan.options import seed_of, whole_number
from meanfold.schemes import scheme_of


def average_models(pipeline: Any, n: int = 4) -> Any:
    """Return a voting estimator of ``n`` copies of a pipeline, each with another encoder seed.

    Averaging the encodings of many fold draws or permutations would tend to leave-one-out, and
    leak as it does. Averaging the models' predictions removes the same noise without the leak.

    Parameters
    ----------
    pipeline : estimator
        A classifier or regressor with meanfold encoders anywhere inside it.
    n : int, default=4
        The number of copies. They are not yet fitted.

    Examples
    --------
    >>> import meanfold as mf
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> model = mf.average_models(make_pipeline(mf.TargetEncoder(cv=mf.Expanding()), Ridge()), n=3)
    >>> [copy[0].random_state for _, copy in model.estimators]
    [0, 1, 2]
    """
    n = whole_number("n", n, 1)
    if not (is_classifier(pipeline) or is_regressor(pipeline)):
        raise MeanfoldError(
            "average_models needs a pipeline that ends in a classifier or regressor."
        )
    encoders = _encoders_in(pipeline)
    if not any(scheme_of(e.cv).is_random or getattr(e, "noise", 0) for e in encoders.values()):
        raise MeanfoldError(
            "The pipeline has no meanfold encoder that depends on its seed, so all copies would be "
            "the same. Use one with cv=5, Folds(by=...), Expanding() or noise."
        )
    seeds = {f"{path}__random_state": seed_of(e.random_state) for path, e in encoders.items()}
    copies = [
        (f"seed{i}", clone(pipeline).set_params(**{name: seed + i for name, seed in seeds.items()}))
        for i in range(n)
    ]
    if is_regressor(pipeline):
        return VotingRegressor(copies)
    voting = "soft" if hasattr(pipeline, "predict_proba") else "hard"
    return AveragedClassifier(copies, voting=voting)


class AveragedClassifier(VotingClassifier):  # type: ignore[misc]
    """A voting classifier whose encoders keep their positive class.

    scikit-learn numbers the classes before the copies see them, so ``pos_label`` is numbered too.
    """

    estimators: list[tuple[str, Any]]

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit each copy on the rows ``X`` and the labels ``y``."""
        given, classes = self.estimators, np.unique(y).tolist()
        self.estimators = [(name, _with_numbered_classes(copy, classes)) for name, copy in given]
        try:
            super().fit(X, y, **fit_params)
        finally:
            self.estimators = given
        return self


def _encoders_in(pipeline: Any) -> dict[str, Any]:
    """Our steps that read labels, by their path. An `Aggregator` has no folds and no seed."""
    steps = pipeline.get_params().items()
    return {path: s for path, s in steps if isinstance(s, Transformer) and hasattr(s, "cv")}


def _with_numbered_classes(pipeline: Any, classes: list[Any]) -> Any:
    pipeline = clone(pipeline)
    for encoder in _encoders_in(pipeline).values():
        if encoder.pos_label is None:
            continue
        if encoder.pos_label not in classes:
            raise ParameterError(
                "`pos_label={label!r}` is not a class of the target.",
                "Use one of {classes}.",
                parameter="pos_label",
                label=encoder.pos_label,
                classes=listed(classes),
            )
        encoder.set_params(pos_label=classes.index(encoder.pos_label))
    return pipeline
