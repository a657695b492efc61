"""Whatever an encoder returns, as named columns of numbers.

An audit reads the numeric outputs, by `EncodedRows.numbers`. A comparison must hand a model every
column, with the text and dates that passed through, and does so by `as_features`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import read_frame
from meanfold.data.values import Kind, canonical, conform, decoded, is_list, kind_of, to_floats
from meanfold.errors import DataError, ParameterError
from meanfold.levels import Dictionary
from meanfold.schemes.times import parsed_times
from meanfold.validation.encoders import Encoder

MAX_DENSE_VALUES = 200_000_000
"""The most rows times columns of a sparse result, which takes 1.6 GB once it is dense."""

_TEMPORAL = (Kind.DATETIME, Kind.ZONED_DATETIME, Kind.DURATION, Kind.TIME_OF_DAY)


class EncodedRows:
    """The result of an encoder's ``transform`` or ``fit_transform`` on ``n_rows`` rows."""

    def __init__(self, result: Any, encoder: Encoder, n_rows: int) -> None:
        self.frame = read_frame(_as_dense_table(result))
        if self.frame.n_rows != n_rows:
            raise ParameterError(
                "The encoder returned {returned:,} rows for {count:,}.",
                "It must return each row once, in the order given.",
                parameter="encoder",
                returned=self.frame.n_rows,
                count=n_rows,
            )
        self.is_named = self.frame.library != "numpy"
        """Whether the names of the columns are the encoder's, and not mere positions."""
        if not self.is_named:
            names = _output_names(encoder)
            if names is not None and len(set(names)) == len(self.frame.names):
                self.frame.rename(names)
                self.is_named = True
        self.names = self.frame.names

    def is_numeric(self, name: str) -> bool:
        if self.frame.kind(name) == Kind.COMPLEX:
            return False
        return kind_of(self.frame.column(name).type) in (Kind.NUMBER, Kind.MISSING)

    def numbers(self, names: Sequence[str]) -> Floats:
        """The named outputs, by column and row.

        NaN stands for a missing or infinite value, and fills a column that this result lacks.
        """
        values = np.full((len(names), self.frame.n_rows), np.nan)
        for index, name in enumerate(names):
            if name in self.frame.position:
                values[index] = to_floats(self.frame.column(name))
        values[np.isinf(values)] = np.nan
        return values


def _as_dense_table(result: Any) -> Any:
    if sparse.issparse(result):
        n_rows, n_columns = result.shape
        if n_rows * n_columns > MAX_DENSE_VALUES:
            raise DataError(
                "The encoder gives a sparse matrix of {rows:,} by {columns:,}, and the limit is "
                "{limit:,} values once dense.",
                "Use fewer rows, or fewer columns (max_categories in OneHotEncoder).",
                rows=n_rows,
                columns=n_columns,
                limit=MAX_DENSE_VALUES,
            )
        return result.toarray(order="F")
    if len(getattr(result, "shape", ())) == 1:
        return np.asarray(result)[:, None]
    return result


def _output_names(encoder: Encoder) -> list[str] | None:
    try:
        return [str(name) for name in encoder.get_feature_names_out()]
    except (AttributeError, ValueError):
        # These are other libraries' errors. A pipeline raises one if any step has no names.
        return None


def as_features(
    train: EncodedRows,
    test: EncodedRows,
    *,
    hidden: set[str],
    time_column: str | None,
    allow_missing: bool,
) -> tuple[Floats, Floats]:
    """Both tables as numbers that any model takes, by row and column, without ``hidden`` columns.

    Codes, scales and the values that fill gaps all come from the training rows.
    """
    if train.names != test.names:
        raise ParameterError(
            "The encoder gave {trained} columns for the training rows and {tested}, or other "
            "ones, for new rows.",
            "It must give the same for both.",
            parameter="encoders",
            trained=len(train.names),
            tested=len(test.names),
        )
    names = [name for name in train.names if hidden.isdisjoint(_possible_sources(name))]
    train_features = np.empty((train.frame.n_rows, len(names)), order="F")
    test_features = np.empty((test.frame.n_rows, len(names)), order="F")
    for index, name in enumerate(names):
        train_column = train.frame.column(name)
        test_column = test.frame.column(name)
        if time_column in _possible_sources(name):
            # Times may be text or periods. As codes, all the later ones would be unseen.
            train_column = parsed_times(train.frame.times(name), name)
            test_column = parsed_times(test.frame.times(name), name)
        train_values, test_values = _as_numbers(train_column, test_column, name)
        filler = _filler(train_values, allow_missing=allow_missing)
        train_features[:, index] = np.where(np.isfinite(train_values), train_values, filler)
        test_features[:, index] = np.where(np.isfinite(test_values), test_values, filler)
    return train_features, test_features


def _possible_sources(output: str) -> tuple[str, str]:
    """The columns of X that an output may be. A ``ColumnTransformer`` prefixes ``step__``."""
    return output, output.partition("__")[2]


def _filler(train_values: Floats, *, allow_missing: bool) -> float:
    """What stands for a value that is missing or infinite."""
    present = train_values[np.isfinite(train_values)]
    if not len(present):
        return 0.0
    return np.nan if allow_missing else float(np.median(present))


def _as_numbers(train: pa.Array, test: pa.Array, name: str) -> tuple[Floats, Floats]:
    """Numbers stay as they are, times are standardised, and all else gets ordinal codes."""
    kinds = {kind_of(train.type), kind_of(test.type)} - {Kind.MISSING}
    if kinds <= {Kind.NUMBER}:
        return to_floats(train), to_floats(test)
    if len(kinds) == 1 and kind_of(train.type) in _TEMPORAL:
        train = decoded(train)
        test, _ = conform(decoded(test), train.type)
        return _standardised(_ticks(train), _ticks(test))
    levels, codes = Dictionary.of(_lists_as_text(train))
    places = np.argsort(pc.sort_indices(levels.values).to_numpy())
    ranks = np.append(places, -1).astype(float)  # The last entry is for an unseen level.
    return ranks[codes], ranks[levels.find(_lists_as_text(test), name)]


def _ticks(times: pa.Array) -> Floats:
    return to_floats(times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()))


def _standardised(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Rescale ticks, which run to 1e18 and would swamp every other feature of a linear model."""
    present = train[np.isfinite(train)]
    if not len(present):
        return train, test
    centre = present.mean()
    spread = present.std() or 1.0
    return (train - centre) / spread, (test - centre) / spread


def _lists_as_text(column: pa.Array) -> pa.Array:
    """Join each list into one text, so that it has an ordinal code like any other value."""
    if not is_list(column.type):
        return column
    return canonical(pc.binary_join(column.cast(pa.list_(pa.string())), "\x1f"))
