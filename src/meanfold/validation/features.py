"""From an encoder's outputs, with whatever passed through, to numbers that any model takes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanfold.data.arithmetic import Floats
from meanfold.data.values import Kind, canonical, conform, decoded, is_list, kind_of, to_floats
from meanfold.errors import MeanfoldError
from meanfold.levels import Dictionary
from meanfold.schemes.times import parsed_times
from meanfold.validation.encoded_rows import EncodedRows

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
