"""Making and reading tables of every in-memory library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

LIBRARIES = ["pandas", "polars", "pyarrow", "numpy"]


def make(library, columns):
    """A table from a dict of lists."""
    if library == "numpy":
        array = np.empty((len(next(iter(columns.values()))), len(columns)), object)
        for index, values in enumerate(columns.values()):
            array[:, index] = pd.Series(list(values), dtype=object)
        return array
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library](columns)


def read(result, names):
    """The columns of a result by name, as NumPy arrays."""
    if isinstance(result, np.ndarray):
        return {name: result[:, index] for index, name in enumerate(names)}
    return {name: np.asarray(result[name].to_numpy()) for name in names}
