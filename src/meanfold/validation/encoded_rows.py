"""Whatever an encoder returns, as named columns of numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import read_frame
from meanfold.data.values import Kind, canonical, conform, decoded, is_list, kind_of, to_floats
from meanfold.errors import MeanfoldError
from meanfold.levels import Dictionary
from meanfold.schemes.times import parsed_times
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


_TEMPORAL = (Kind.DATETIME, Kind.ZONED_DATETIME, Kind.DURATION, Kind.TIME_OF_DAY)


def as_features(
    train: EncodedRows,
    test: EncodedRows,
    hidden: set[str],
    time: str | None,
    *,
    allow_missing: bool,
) -> tuple[Floats, Floats]:
    """Both tables without ``hidden`` columns. Codes and fill values come from the training rows."""
    if train.names != test.names:
        raise MeanfoldError(
            f"The encoder gave {len(train.names)} columns for the training rows and "
            f"{len(test.names)}, or other ones, for new rows. It must give the same for both."
        )
    # A ColumnTransformer puts a prefix before the names that it passes on.
    names = [name for name in train.names if not hidden & {name, name.partition("__")[2]}]
    shapes = [(side.frame.n_rows, len(names)) for side in (train, test)]
    known, new = (np.empty(shape, order="F") for shape in shapes)
    for index, name in enumerate(names):
        earlier, later = train.frame.column(name), test.frame.column(name)
        if time in (name, name.partition("__")[2]):  # As codes, all later times would be unseen.
            earlier, later = parsed_times(earlier, name), parsed_times(later, name)
        pair = _numbers(earlier, later, name)
        present = pair[0][np.isfinite(pair[0])]
        fill = 0.0 if not len(present) else np.nan if allow_missing else np.median(present)
        known[:, index], new[:, index] = (np.where(np.isfinite(v), v, fill) for v in pair)
    return known, new


def _numbers(train: pa.Array, test: pa.Array, name: str) -> tuple[Floats, Floats]:
    families = {kind_of(train.type), kind_of(test.type)} - {Kind.MISSING}
    if families <= {Kind.NUMBER}:
        return to_floats(train), to_floats(test)
    if len(families) == 1 and kind_of(train.type) in _TEMPORAL:
        train = decoded(train)
        return _standardised(_ticks(train), _ticks(conform(decoded(test), train.type)[0]))
    levels, codes = Dictionary.of(_flat(train))
    ranks = np.append(np.argsort(pc.sort_indices(levels.values).to_numpy()), -1).astype(float)
    return ranks[codes], ranks[levels.find(_flat(test), name)]


def _ticks(times: pa.Array) -> Floats:
    return to_floats(times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()))


def _standardised(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Ticks run to 1e18, which would swamp every other feature of a linear model."""
    present = train[np.isfinite(train)]
    center, spread = (present.mean(), present.std() or 1.0) if len(present) else (0.0, 1.0)
    return (train - center) / spread, (test - center) / spread


def _flat(column: pa.Array) -> pa.Array:
    """A list as one text, so that it has an ordinal code like any other value."""
    if not is_list(column.type):
        return column
    return canonical(pc.binary_join(column.cast(pa.list_(pa.string())), "\x1f"))
