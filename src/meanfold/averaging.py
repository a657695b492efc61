"""Averaging over the encoder's randomness, at the level of models."""

from typing import Any

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import VotingClassifier, VotingRegressor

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
        raise ValueError("average_models needs a pipeline that ends in a classifier or regressor.")
    encoders = {
        path: step
        for path, step in pipeline.get_params().items()
        if type(step).__module__.startswith("meanfold.") and hasattr(step, "fit_transform")
    }
    if not any(scheme_of(e.cv).is_random or getattr(e, "noise", 0) for e in encoders.values()):
        raise ValueError(
            "The pipeline has no meanfold encoder that depends on its seed, so all copies would be "
            "the same. Use one with cv=5, Folds(by=...), Expanding() or noise."
        )
    seeds = {f"{path}__random_state": seed_of(e.random_state) for path, e in encoders.items()}
    # A voting classifier renumbers the classes, so their names no longer reach the encoder.
    unnamed = {f"{path}__pos_label": None for path in encoders}
    copies = [
        (f"seed{i}", clone(pipeline).set_params(**unnamed, **{k: v + i for k, v in seeds.items()}))
        for i in range(n)
    ]
    if is_regressor(pipeline):
        return VotingRegressor(copies)
    return VotingClassifier(copies, voting="soft" if hasattr(pipeline, "predict_proba") else "hard")
