"""The engine for tables in memory, on NumPy and Arrow.

`train` fits an encoder, with `chosen` and `scores` for the keys that are fitted again in every
fold. `aggregate` fits an aggregator, and `stretches` gives its rows their past. `apply` encodes new
rows for both. All of them write into a `Result`.
"""

from meanfold.engines.memory.apply import transform
from meanfold.engines.memory.train import (
    Training,
    fit,
    fit_transform,
    fit_transform_sample,
    read_training,
)

__all__ = ["Training", "fit", "fit_transform", "fit_transform_sample", "read_training", "transform"]
