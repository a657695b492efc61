"""The engine for tables in memory, on NumPy and Arrow."""

from meanfold.engines.memory.apply import transform
from meanfold.engines.memory.inputs import Training, read_training
from meanfold.engines.memory.train import fit, fit_transform

__all__ = ["Training", "fit", "fit_transform", "read_training", "transform"]
