"""What the estimators have in common.

A `Transformer` is any step of a pipeline that meanfold offers. An `Estimator` is a transformer that
holds a fit of its own, as one `Record`.
"""

from meanfold.estimator.base import Estimator
from meanfold.estimator.record import Record, Selection
from meanfold.estimator.transformer import NotFittedError, Transformer, fitted_attribute, in_turn

__all__ = [
    "Estimator",
    "NotFittedError",
    "Record",
    "Selection",
    "Transformer",
    "fitted_attribute",
    "in_turn",
]
