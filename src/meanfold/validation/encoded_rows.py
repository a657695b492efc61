"""Whatever an encoder returns, as named columns of numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import read_frame
from meanfold.data.values import Kind, kind_of, to_floats
from meanfold.errors import MeanfoldError
from meanfold.validation.encoders import Encoder

MAX_DENSE_VALUES = 200_000_000


class EncodedRows:
    """The result of ``transform`` or ``fit_transform``."""

    def __init__(self, result: Any, encoder: Encoder, n_rows: int) -> None:
        if sparse.issparse(result):
            if result.shape[0] * result.shape[1] > MAX_DENSE_VALUES:
                raise MeanfoldError(
                    f"The encoder gives a sparse matrix of {result.shape[0]:,} by "
                    f"{result.shape[1]:,}, and the limit is {MAX_DENSE_VALUES:,} values once "
                    "dense. Use fewer rows, or fewer columns (max_categories in OneHotEncoder)."
                )
            result = result.toarray(order="F")
        elif len(getattr(result, "shape", ())) == 1:
            result = np.asarray(result)[:, None]
        self.frame = read_frame(result)
        if self.frame.n_rows != n_rows:
            raise MeanfoldError(
                f"The encoder returned {self.frame.n_rows:,} rows for {n_rows:,}. It must return "
                "each row once, in the order given."
            )
        self.named = self.frame.library != "numpy"
        if not self.named:
            with suppress(AttributeError, ValueError):  # one step without names is enough
                names = [str(name) for name in encoder.get_feature_names_out()]
                if len(set(names)) == len(self.frame.names):
                    self.frame.rename(names)
                    self.named = True
        self.names = self.frame.names

    def is_numeric(self, name: str) -> bool:
        if self.frame.kind(name) == Kind.COMPLEX:
            return False
        return kind_of(self.frame.column(name).type) in (Kind.NUMBER, Kind.MISSING)

    def numbers(self, names: Sequence[str]) -> Floats:
        """By column and row. NaN stands for what is missing or infinite, whole columns included."""
        values = np.full((len(names), self.frame.n_rows), np.nan)
        for row, name in zip(values, names, strict=True):
            if name in self.frame.position:
                row[:] = to_floats(self.frame.column(name))
        values[np.isinf(values)] = np.nan
        return values


def centred(values: Floats) -> Floats:
    """Each column less its mean, with 0 where missing. Mere rounding error becomes 0 too."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0)
    mean = filled.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    filled -= mean
    filled *= known
    filled[np.abs(filled).max(axis=1) <= 1e-13 * np.abs(mean[:, 0])] = 0
    return filled


def leaning(values: Floats, labels: Floats) -> Floats:
    """The correlation of each output with each label column; 0 if it is rounding error."""
    products = values @ labels.T
    bound = np.outer(np.linalg.norm(values, axis=1), np.linalg.norm(labels, axis=1))
    clear = np.abs(products) > 1e-9 * bound
    return np.asarray(np.divide(products, bound, out=np.zeros_like(bound), where=clear))
