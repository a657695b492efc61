"""The labelled rows under study, kept in the user's own types so that any encoder takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals.stable.v2 import dependencies
from sklearn.model_selection import TimeSeriesSplit

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame, is_lazy, read_frame
from meanfold.data.values import Kind
from meanfold.encoder import TargetEncoder
from meanfold.engines.memory import read_training
from meanfold.errors import DataError, MeanfoldError, WrongTypeError
from meanfold.keys import column_name
from meanfold.schemes import Cv, Expanding, Past
from meanfold.schemes.copies import dependent_rows
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target
from meanfold.validation.encoders import Encoder, aggregator_pasts, our_encoders, stated_pos_label


@dataclass(frozen=True)
class LabelledRows:
    """Rows of X with all that belongs to them."""

    frame: Frame
    """X as given, with any named target and weight."""
    y: Any
    """A vector or table; None where the targets are columns of X."""
    labels: Labels
    target_columns: tuple[str, ...]
    weight_column: str | None
    groups: Integers | None
    group_column: str | None
    copies: Integers | None
    """A number that a row shares with its copies, if there are any and no groups or times."""
    moments: Integers | None
    """The rank of each row's time, where rows are split forward."""
    time_column: str | None
    guessed_kind: str
    """What an encoder that states no kind takes the whole target for; "auto" for several."""
    origin: Integers
    """The position of each row in the user's X."""
    n_given: int

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def units(self) -> Integers | None:
        """Rows with one number here are held out together."""
        return self.copies if self.groups is None else self.groups

    @property
    def first_target(self) -> Target:
        return self.labels.targets.each[0]

    @cached_property
    def feature_names(self) -> list[str]:
        named = {*self.target_columns, self.weight_column}
        return [name for name in self.frame.names if name not in named]

    def features(self) -> Any:
        """X without a named target or weight."""
        return self._select(self.feature_names)

    def target(self) -> Any:
        """The labels as a vector or table, under the index of X if they have one."""
        y = self.y
        if y is None:
            names = self.target_columns
            y = self._select(names)
            if len(names) == 1:
                label = self.frame.labels[self.frame.position[names[0]]]
                y = y[:, 0] if isinstance(y, np.ndarray) else y[label]
        if self.frame.library == "pandas" and _is_pandas(y):
            return y.set_axis(self.frame.native.index)
        return y

    def take(self, rows: Integers) -> "LabelledRows":
        return replace(
            self,
            frame=read_frame(_take(self.frame.native, rows)),
            y=None if self.y is None else _take(self.y, rows),
            labels=self.labels.take(rows),
            groups=None if self.groups is None else self.groups[rows],
            copies=None if self.copies is None else self.copies[rows],
            moments=None if self.moments is None else self.moments[rows],
            origin=self.origin[rows],
        )

    def with_labels_of(self, rows: Integers) -> "LabelledRows":
        """The same rows and weights, with the labels of other rows."""
        labels = replace(self.labels.take(rows), weight=self.labels.weight)
        if self.y is not None:
            return replace(self, y=_take(self.y, rows), labels=labels)
        return replace(self.with_values_of(rows, self.target_columns), labels=labels)

    def with_values_of(self, rows: Integers, columns: Sequence[str]) -> "LabelledRows":
        """The same rows, with the values of other rows in some columns."""
        native, positions = self.frame.native, [self.frame.position[name] for name in columns]
        if self.frame.library == "numpy":
            native = native.copy()
            native[:, positions] = native[:, positions][rows]
        elif self.frame.library == "pandas":
            native = native.copy(deep=False)
            for position in positions:
                native.isetitem(position, native.iloc[rows, position].set_axis(native.index))
        else:
            table = nw.from_native(native, eager_only=True)
            native = table.with_columns(*(table[name][rows] for name in columns)).to_native()
        return replace(self, frame=read_frame(native))

    def _select(self, names: Sequence[str]) -> Any:
        native, positions = self.frame.native, [self.frame.position[name] for name in names]
        if self.frame.library == "numpy":
            return native[:, positions]
        if self.frame.library == "pandas":
            return native.iloc[:, positions]
        return native.select(list(names))


def read_labelled_rows(
    encoders: Sequence[Encoder],
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    kind: str,
    target_type: str,
) -> LabelledRows:
    """Check the arguments as ``fit`` would, and keep the rows that have a label and a weight.

    The labels are read as ``kind``. ``target_type`` is what the caller asked for.
    """
    if is_lazy(X):
        raise WrongTypeError(
            "X is a lazy frame, but its rows are needed in memory. Pass it, or a sample of it, as "
            "a pandas, polars or PyArrow table."
        )
    ours = our_encoders(*encoders)
    schemes = [encoder.cv for encoder in ours]
    # Groups that the caller gives decide the split, unless an encoder needs it to go forward.
    past = _past_among([*aggregator_pasts(*encoders), *schemes] if groups is None else schemes)
    # The reader estimates nothing, so it must not ask what the weights mean. The encoders will.
    reader = TargetEncoder("all", cv=past or 5, smooth=0, pos_label=stated_pos_label(*encoders))
    group_column = groups if isinstance(groups, str) else None
    if group_column:  # by name it would be reserved, and it may be the only column
        frame = read_frame(X)
        groups = frame.column(column_name(frame.names, group_column, "groups"))
    training = read_training(vars(reader) | {"target_type": kind}, X, y, sample_weight, groups)
    plan, rows = training.plan, training.rows
    guessed = plan.targets
    guesses = any(encoder.target_type == "auto" for encoder in ours)
    if guesses and target_type == "auto" and kind != "auto":
        guessed = read_training(vars(reader), X, y, sample_weight, groups).plan.targets
    origin = np.arange(rows.frame.n_rows)
    moments = None
    if isinstance(plan.scheme, Past):
        moments = plan.scheme.moments(rows.frame)[0].rank
    elif groups is None and any(map(_follows_row_order, schemes)):
        moments = origin
    weight_column = sample_weight if isinstance(sample_weight, str) else None
    target_columns = tuple(name for name in plan.label_columns if name != weight_column)
    data = LabelledRows(
        frame=rows.frame,
        y=None if target_columns else y,
        labels=rows.labels,
        target_columns=target_columns,
        weight_column=weight_column,
        groups=rows.groups,
        group_column=group_column,
        copies=None,
        moments=moments,
        time_column=plan.time_column,
        guessed_kind=guessed.each[0].kind if len(guessed.each) == 1 else "auto",
        origin=origin,
        n_given=len(origin),
    )
    counted = rows.labels.weights() > 0
    data = data if counted.all() else data.take(np.flatnonzero(counted))
    for target, values in zip(plan.targets.each, data.labels.values, strict=True):
        if values.min() == values.max():
            raise MeanfoldError(
                f"The target {target.name!r} has a single value, so there is nothing to predict. "
                "Give rows with at least two."
            )
    if data.groups is not None or data.moments is not None:
        return data
    # The encoders may be anyone's, so every column but measurements could be a key.
    names = data.feature_names
    keys = [name for name in plan.sources if not _is_measurement(data.frame, name)]
    copies = dependent_rows(data.frame, names, keys, data.labels)
    if copies is not None and len(names) == 1 and data.labels.has_uneven_weights:
        raise DataError(
            "The rows are counts by {column!r} and label, so no row can be held out without its "
            "whole level.",
            "Give one row for each observation, as with X.loc[X.index.repeat(counts)].",
            parameter="sample_weight",
            column=names[0],
        )
    return replace(data, copies=copies)


def with_frozen_history(cv: Cv) -> Cv:
    """Held-out rows are later than all training rows, and must still see the end of history."""
    return replace(cv, stale="freeze") if isinstance(cv, Past) else cv


def _past_among(schemes: Sequence[Cv]) -> Past | None:
    pasts = {str(scheme.time): scheme for scheme in schemes if isinstance(scheme, Past)}
    if len(pasts) > 1:
        raise MeanfoldError(
            f"The encoders look back along different time columns, {list(pasts)}, but rows can be "
            "split forward in only one. Use the same column in each Past."
        )
    return next(iter(pasts.values()), None)


def _is_measurement(frame: Frame, name: str) -> bool:
    return frame.kind(name) == Kind.COMPLEX or frame.has_fractions(name)


def _follows_row_order(scheme: Cv) -> bool:
    in_order = isinstance(scheme, Expanding) and not scheme.shuffle
    return in_order or isinstance(scheme, TimeSeriesSplit)


def _is_pandas(thing: Any) -> bool:
    return dependencies.is_pandas_series(thing) or dependencies.is_pandas_dataframe(thing)


def _take(thing: Any, rows: Integers) -> Any:
    if _is_pandas(thing):
        return thing.iloc[rows]
    if isinstance(thing, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return thing.take(rows)
    return (thing if hasattr(thing, "shape") else np.asarray(thing))[rows]
