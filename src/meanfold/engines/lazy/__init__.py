"""The engine for lazy frames: polars, DuckDB and Spark, through narwhals.

The rows never leave the engine. Python sees only small aggregates, and returns a query.

A fit (`train`) checks the arguments and settles the plan (`inputs`), groups the rows into a table
of evidence for each key (`training`), and estimates the smoothing from those tables (`settle`).
The tables stay in the engine until something in memory asks for them (`stored`).

``fit_transform`` then lets a scheme (`scheme`, `folds`, `past`) join to each row the evidence that
it may see, and `encode` computes the statistics from that, as expressions (`formulas`).

A transform (`apply`) computes the values once for each level, and joins them to the new rows.
Under `Past`, the values depend on a row's time, so new rows go through `past` and `encode` too.
`aggregate` does all this for an `Aggregator`, and `backends` holds all that differs by engine.
"""

from meanfold.engines.lazy.apply import transform
from meanfold.engines.lazy.train import fit, fit_transform

__all__ = ["fit", "fit_transform", "transform"]
