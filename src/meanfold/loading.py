"""`load`, which makes an estimator of whatever a file holds."""

from os import PathLike
from typing import Any

from meanfold import storage
from meanfold.aggregator import Aggregator
from meanfold.encoder import TargetEncoder
from meanfold.features import Features
from meanfold.plan.aggregates import AggregatePlan


def load(path: str | PathLike[str]) -> Any:
    """Read the `TargetEncoder`, `Aggregator` or `Features` that `save` wrote to ``path``.

    No code in the file is run. A `FileError` says whether a file is truncated, corrupt, not an
    encoder, or of a newer format.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> train = pd.DataFrame({"city": ["Oslo", "Rome"], "sold": [1, 0]})
    >>> mf.TargetEncoder(smooth=2).fit(train, "sold").save("cities.meanfold")
    >>> mf.load("cities.meanfold")
    TargetEncoder(smooth=2)
    """
    saved = storage.read(path)
    estimator: Features | TargetEncoder | Aggregator
    if isinstance(saved, storage.SavedFeatures):
        estimator = Features._of_fitted([_estimator_of(part) for part in saved.parts], saved.passed)
    else:
        estimator = _estimator_of(saved)
    estimator.notes_ = saved.notes
    return estimator


def _estimator_of(saved: storage.Saved) -> TargetEncoder | Aggregator:
    estimator_class = Aggregator if isinstance(saved.fitted.plan, AggregatePlan) else TargetEncoder
    return estimator_class(**saved.params)._set_fit(saved.fitted, saved.alarms)
