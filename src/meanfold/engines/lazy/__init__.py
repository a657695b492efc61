"""The engine for lazy frames: polars, DuckDB and Spark, through narwhals.

A fit groups the rows into a table of evidence for each key, which stays in the engine. A result is
a lazy plan. Under a scheme, it joins what each row may see, and the statistics are expressions over
that. New rows of any scheme but `Past` look their values up by level.
"""

from meanfold.engines.lazy.apply import transform
from meanfold.engines.lazy.train import fit, fit_transform

__all__ = ["fit", "fit_transform", "transform"]
