"""`average_models`, which removes the noise of an encoder's folds by averaging several models."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.ensemble import VotingClassifier, VotingRegressor

from meanfold.errors import ParameterError, listed
from meanfold.estimator import Transformer
from meanfold.plan.options import seed_of, whole_number
from meanfold.schemes import scheme_of


def average_models(pipeline: BaseEstimator, n: int = 4) -> VotingClassifier | VotingRegressor:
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
        raise ParameterError(
            "`average_models` needs a pipeline that ends in a classifier or regressor.",
            "Add the model as its last step.",
            parameter="pipeline",
        )
    encoders = _encoders_in(pipeline)
    if not any(_depends_on_seed(encoder) for encoder in encoders.values()):
        raise ParameterError(
            "The pipeline has no meanfold encoder that depends on its seed, so all copies would be "
            "the same.",
            "Use one with `cv=5`, `Folds(by=...)`, `Expanding()` or `noise`.",
            parameter="pipeline",
        )
    first_seeds = {path: seed_of(encoder.random_state) for path, encoder in encoders.items()}
    copies = []
    for number in range(n):
        seeds = {f"{path}__random_state": seed + number for path, seed in first_seeds.items()}
        copies.append((f"seed{number}", clone(pipeline).set_params(**seeds)))
    if is_regressor(pipeline):
        return VotingRegressor(copies)
    voting = "soft" if hasattr(pipeline, "predict_proba") else "hard"
    return AveragedClassifier(copies, voting=voting)


class AveragedClassifier(VotingClassifier):  # type: ignore[misc]
    """A voting classifier whose encoders keep their positive class.

    scikit-learn numbers the classes before the copies see them, so ``pos_label`` is numbered too.
    """

    estimators: list[tuple[str, BaseEstimator]]

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit each copy on the rows ``X`` and the labels ``y``."""
        classes = np.unique(y).tolist()
        originals = self.estimators
        # A fit must leave the parameters as they were, so the numbered copies stand in only here.
        self.estimators = [
            (name, _with_numbered_pos_label(pipeline, classes)) for name, pipeline in originals
        ]
        try:
            super().fit(X, y, **fit_params)
        finally:
            self.estimators = originals
        return self


def _encoders_in(pipeline: BaseEstimator) -> dict[str, Transformer]:
    """Return meanfold's encoders at any depth, by their path in the pipeline's parameters.

    An `Aggregator` is left out. It has no ``cv``, and nothing in it is random.
    """
    return {
        path: step
        for path, step in pipeline.get_params().items()
        if isinstance(step, Transformer) and hasattr(step, "cv")
    }


def _depends_on_seed(encoder: Transformer) -> bool:
    return scheme_of(encoder.cv).is_random or bool(encoder.noise)


def _with_numbered_pos_label(pipeline: BaseEstimator, classes: list[object]) -> BaseEstimator:
    """Return a clone in which each encoder's ``pos_label`` is its position in ``classes``."""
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
