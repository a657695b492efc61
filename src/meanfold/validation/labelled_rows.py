"""The labelled rows that an audit or a comparison studies.

The rows stay in the user's own types, so that any encoder takes them. Beside them are the labels as
numbers, and whatever decides which rows are held out together: groups, copies or times.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals.stable.v2 import dependencies
from sklearn.base import BaseEstimator
from sklearn.model_selection import TimeSeriesSplit

from meanfold.data.arithmetic import Integers
from meanfold.data.frames import Frame, is_lazy, read_frame
from meanfold.data.values import Kind
from meanfold.errors import DataError, ParameterError, WrongTypeError
from meanfold.keys import column_name
from meanfold.plan.options import EncoderOptions
from meanfold.plan.reading import read_rows
from meanfold.schemes import Cv, Expanding, Folds, Past, Scheme
from meanfold.schemes.copies import dependent_rows
from meanfold.schemes.spacing import fitted_to_times
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets, TargetType
from meanfold.validation.encoders import (
    Encoder,
    aggregator_pasts,
    kind_to_score,
    our_encoders,
    stated_pos_label,
)


@dataclass(frozen=True)
class LabelledRows:
    """Some rows of the user's X, with all that belongs to them."""

    frame: Frame
    """The rows as the user gave them, with any target and weight columns."""
    y: Any
    """The user's vector or table of labels, or None where the targets are columns of X."""
    labels: Labels
    """The labels and weights as numbers."""
    target_columns: tuple[str, ...]
    weight_column: str | None
    groups: Integers | None
    """The number of each row's group, if the user gave groups."""
    group_column: str | None
    copies: Integers | None
    """A number that a row shares with its copies, if there are copies and no groups or times."""
    moments: Integers | None
    """The rank of each row in time, if rows are split forward."""
    time_column: str | None
    guessed_kind: TargetType
    """What an encoder that states no kind takes the whole target for; "auto" for several."""
    origin: Integers
    """The position of each row in the user's X."""
    n_given: int
    """The number of rows in the user's X."""
    events: "LabelledRows | None" = None
    """All of the user's rows, if some were left out for want of a label or a weight. They still
    happened, so they count for an `Aggregator` that has a past."""

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def units(self) -> Integers | None:
        """A number that rows share if they are held out together, as a group or as copies."""
        return self.copies if self.groups is None else self.groups

    @property
    def first_target(self) -> Target:
        return self.labels.targets.each[0]

    @cached_property
    def feature_names(self) -> list[str]:
        """The columns of X that are neither a target nor the weight."""
        named = {*self.target_columns, self.weight_column}
        return [name for name in self.frame.names if name not in named]

    def features(self) -> Any:
        """The table that another library's encoder takes as ``X``."""
        return self._select(self.feature_names)

    def target(self) -> Any:
        """The labels as a vector or table, under the index of X if they have one."""
        y = self._target_in_x() if self.y is None else self.y
        if self.frame.library == "pandas" and _is_pandas(y):
            return y.set_axis(self.frame.native.index)
        return y

    def take(self, rows: Integers) -> "LabelledRows":
        """The rows at these positions."""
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
        """A copy in which row ``i`` has the label of row ``rows[i]``, but keeps its weight."""
        labels = replace(self.labels.take(rows), weight=self.labels.weight)
        if self.y is not None:
            return replace(self, y=_take(self.y, rows), labels=labels)
        return replace(self.with_values_of(rows, self.target_columns), labels=labels)

    def with_values_of(self, rows: Integers, columns: Sequence[str]) -> "LabelledRows":
        """A copy in which row ``i`` has the values of row ``rows[i]`` in the named columns."""
        native = self.frame.native
        positions = [self.frame.position[name] for name in columns]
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

    def _target_in_x(self) -> Any:
        """The target columns of X: a vector for one, and a table for several."""
        table = self._select(self.target_columns)
        if len(self.target_columns) > 1:
            return table
        if self.frame.library == "numpy":
            return table[:, 0]
        position = self.frame.position[self.target_columns[0]]
        return table[self.frame.labels[position]]

    def _select(self, names: Sequence[str]) -> Any:
        native = self.frame.native
        positions = [self.frame.position[name] for name in names]
        if self.frame.library == "numpy":
            return native[:, positions]
        if self.frame.library == "pandas":
            return native.iloc[:, positions]
        return native.select(list(names))


def read_labelled_rows(
    encoders: Sequence[Encoder],
    X: Any,
    y: Any,
    *,
    sample_weight: Any,
    groups: Any,
    target_type: str,
    model: BaseEstimator | None = None,
) -> LabelledRows:
    """Check the arguments as ``fit`` would, and keep the rows that have a label and a weight."""
    if is_lazy(X):
        raise WrongTypeError(
            "`X` is a lazy frame, but its rows are needed in memory.",
            "Pass it, or a sample of it, as a pandas, polars or PyArrow table.",
            parameter="X",
        )
    frame = read_frame(X)
    ours = our_encoders(*encoders)
    scheme = _outer_scheme(encoders, frame, has_groups=groups is not None)
    options = EncoderOptions(scheme=scheme, pos_label=stated_pos_label(*encoders))
    read = partial(read_rows, frame, y, sample_weight, groups, targets=None)

    kind = kind_to_score(encoders, target_type, model)
    rows, label_columns, *_ = read(replace(options, target_type=kind))
    was_left_open = target_type == "auto"
    if was_left_open and model is not None and _has_two_classes(rows.labels.targets):
        rows, *_ = read(replace(options, target_type="binary"))

    # An encoder that guesses must do so as in a pipeline, whatever the scores take the target for.
    guessed = rows.labels.targets
    if was_left_open and kind != "auto" and any(step.target_type == "auto" for step in ours):
        guessed = read(options)[0].labels.targets

    origin = np.arange(frame.n_rows)
    moments = None
    if isinstance(scheme, Past):
        moments = scheme.moments(frame)[0].rank
    elif groups is None and any(_follows_row_order(step.cv) for step in ours):
        moments = origin

    weight_column = sample_weight if isinstance(sample_weight, str) else None
    target_columns = tuple(name for name in label_columns if name != weight_column)
    data = LabelledRows(
        frame=frame,
        y=None if target_columns else y,
        labels=rows.labels,
        target_columns=target_columns,
        weight_column=weight_column,
        groups=rows.groups,
        group_column=groups if isinstance(groups, str) else None,
        copies=None,
        moments=moments,
        time_column=scheme.time_column,
        guessed_kind=guessed.each[0].kind if len(guessed.each) == 1 else "auto",
        origin=origin,
        n_given=frame.n_rows,
    )
    has_weight = rows.labels.weights() > 0  # A row without a label has no weight either.
    if not has_weight.all():
        data = replace(data.take(np.flatnonzero(has_weight)), events=data)
    _require_something_to_study(data)
    if data.groups is None and data.moments is None:
        return replace(data, copies=_copies_in(data))
    return data


def _outer_scheme(encoders: Sequence[Encoder], frame: Frame, *, has_groups: bool) -> Scheme:
    """The `Past` along which rows are held out, or plain folds if no encoder looks back."""
    schemes = [encoder.cv for encoder in our_encoders(*encoders)]
    if not has_groups:  # The caller's groups outrank the time of an Aggregator, which has no label.
        schemes = [*aggregator_pasts(*encoders), *schemes]
    pasts = {str(scheme.time): scheme for scheme in schemes if isinstance(scheme, Past)}
    if not pasts:
        return Folds()
    if len(pasts) > 1:
        raise ParameterError(
            "The encoders look back along different time columns, {columns}, but rows can be "
            "split forward in only one.",
            "Use the same column in each `Past`.",
            parameter="cv",
            columns=list(pasts),
        )
    [past] = pasts.values()
    return fitted_to_times(past.resolve(partial(column_name, frame.names, role="cv")), frame)


def _has_two_classes(targets: Targets) -> bool:
    """Whether a single target was read as multi-class, but has only two classes."""
    target, *others = targets.each
    return not others and target.kind == "multiclass" and len(target.classes) == 2


def _follows_row_order(cv: Cv) -> bool:
    """Whether a scheme takes the order of the rows for an order in time."""
    if isinstance(cv, Expanding):
        return not cv.shuffle
    return isinstance(cv, TimeSeriesSplit)


def _require_something_to_study(data: LabelledRows) -> None:
    if not data.feature_names:
        raise DataError("There is nothing to encode.", "Give `X` a key column.", parameter="X")
    for target, values in zip(data.labels.targets.each, data.labels.values, strict=True):
        if values.min() == values.max():
            raise DataError(
                "The target {column!r} has a single value, so there is nothing to predict.",
                "Give rows with at least two.",
                column=target.name,
            )


def _copies_in(data: LabelledRows) -> Integers | None:
    """A number that each row shares with its copies, or None if there seem to be none."""
    names = data.feature_names
    # The encoders may be anyone's, so every column but measurements could be a key.
    keys = [name for name in names if not _is_measurement(data.frame, name)]
    copies = dependent_rows(data.frame, names, keys, data.labels)
    if copies is not None and len(names) == 1 and data.labels.has_uneven_weights:
        raise DataError(
            "The rows are counts by {column!r} and label, so no row can be held out without its "
            "whole level.",
            "Give one row for each observation, as with X.loc[X.index.repeat(counts)].",
            parameter="sample_weight",
            column=names[0],
        )
    return copies


def _is_measurement(frame: Frame, name: str) -> bool:
    return frame.kind(name) == Kind.COMPLEX or frame.has_fractions(name)


def _is_pandas(values: Any) -> bool:
    return dependencies.is_pandas_series(values) or dependencies.is_pandas_dataframe(values)


def _take(values: Any, rows: Integers) -> Any:
    """Some rows of a table or a vector of any library. A list becomes an array."""
    if _is_pandas(values):
        return values.iloc[rows]
    if isinstance(values, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return values.take(rows)
    if not hasattr(values, "shape"):
        values = np.asarray(values)
    return values[rows]
