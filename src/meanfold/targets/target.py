"""A settled target, and the refusals of labels and weights that all engines share.

Every target is handled as columns of numbers: one for a binary or continuous target, and one 0/1
column for each class of a multi-class one. So no formula needs a branch for the target's kind.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from meanfold.errors import (
    DataError,
    OneClassWarning,
    ParameterError,
    advise,
    listed,
)

MAX_CLASSES = 1_000
"""The most classes that a target may have, as each adds a column to every key."""
_UNSAFE = re.compile(r'[ ",:\[\]{}\0\n\r]*[",:\[\]{}\0\n\r] *')
"""What LightGBM or XGBoost refuses in a column's name, besides ``<``, with the spaces around it."""
_NO_AND_YES = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("f", "t"),
    ("0", "1"),
    ("negative", "positive"),
)

TargetKind: TypeAlias = Literal["binary", "multiclass", "continuous"]
TargetType: TypeAlias = Literal["auto"] | TargetKind


@dataclass(frozen=True)
class Target:
    """One target. It is one column wide, or one 0/1 column per class if it is multi-class."""

    name: str
    kind: TargetKind
    classes: tuple[Any, ...] = ()
    """The classes in sort order. A continuous target has none."""
    positive: int = 0
    """The position of a binary target's positive class."""
    offset: float = 0.0
    """What is taken off a continuous target before it is summed, so that sums keep their digits."""
    labels: tuple[str, ...] = ()
    """What each class of a multi-class target adds to an output's name."""

    @property
    def width(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else 1


@dataclass(frozen=True)
class Targets:
    """All targets of a fit, with their columns of numbers side by side."""

    each: tuple[Target, ...]

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """The columns of each target."""
        spans = []
        start = 0
        for target in self.each:
            spans.append(slice(start, start + target.width))
            start += target.width
        return tuple(spans)

    @cached_property
    def owners(self) -> tuple[int, ...]:
        """For each column, the position of its target."""
        return tuple(i for i, target in enumerate(self.each) for _ in range(target.width))

    @cached_property
    def offsets(self) -> tuple[float, ...]:
        """The offset of each column."""
        return tuple(self.each[owner].offset for owner in self.owners)

    @property
    def all_classes(self) -> bool:
        """Whether no target is continuous."""
        return all(target.kind != "continuous" for target in self.each)


def require_few_classes(name: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise DataError(
            "The target {column!r} has {count:,} classes, and the limit is {limit:,}, as each "
            "class adds a column to every key.",
            "Group the rare classes or, if these are amounts, convert them to numbers and set "
            "`target_type='continuous'`.",
            column=name,
            count=count,
            limit=MAX_CLASSES,
        )


def class_target(name: str, kind: TargetKind, values: Sequence[Any], pos_label: Any) -> Target:
    """Settle a binary or multi-class target from its sorted distinct values."""
    require_few_classes(name, len(values))
    classes = list(values)
    if kind == "multiclass":
        return Target(name, kind, tuple(classes), labels=class_labels(classes))
    if len(classes) > 2:
        raise DataError(
            "`target_type='binary'` needs two classes, but the target {column!r} has {count:,}: "
            "{classes}.",
            "Use `target_type='multiclass'` or `target_type='continuous'`.",
            parameter="target_type",
            column=name,
            count=len(classes),
            classes=listed(classes),
        )
    if len(classes) == 1:
        classes = _with_other_class(classes[0], pos_label)
    positive = classes.index(pos_label) if pos_label in classes else len(classes) - 1
    return Target(name, kind, tuple(classes), positive)


def _with_other_class(only: Any, pos_label: Any) -> list[Any]:
    """Return the only class that occurred, with the other one if it can be known all the same."""
    if only in (0, 1) and pos_label in (None, 0, 1):
        return [type(only)(0), type(only)(1)]
    is_text = isinstance(only, str)
    if pos_label is not None and pos_label != only and isinstance(pos_label, str) == is_text:
        return sorted([only, pos_label])
    return _with_opposite(only) if is_text else [only]


def _with_opposite(word: str) -> list[str]:
    """Return a word for no or yes with its opposite, written alike. Any other word stays alone."""
    for pair in _NO_AND_YES:
        for write in (str.lower, str.title, str.upper):
            written = [write(answer) for answer in pair]
            if word in written:
                return written
    return [word]


def warn_of_one_class(target: Target, label: object) -> None:
    counts_as = int(target.kind == "multiclass" or target.classes[target.positive] == label)
    advise(
        "The target {column!r} has one class, {label!r}, which counts as {counts_as}, so no level "
        "can differ from another.",
        "Check the labels. If more rows will follow, give classes=[...] to partial_fit. "
        "`pos_label` says which of two classes counts as 1.",
        category=OneClassWarning,
        column=target.name,
        label=label,
        counts_as=counts_as,
    )


def class_text(value: object) -> str:
    """Write a class as text, so that 1 and 1.0 are alike."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_labels(classes: Sequence[Any]) -> tuple[str, ...]:
    """Write the classes as distinct parts of column names that LightGBM and XGBoost accept."""
    texts = [class_text(value) for value in classes]
    labels = [_safe_label(text) for text in texts]
    # Where two labels are alike, a class whose text needed no change keeps it.
    unchanged_first = sorted(range(len(texts)), key=lambda index: labels[index] != texts[index])
    taken: set[str] = set()
    for index in unchanged_first:
        stem = labels[index]
        number = 1
        while labels[index].replace(" ", "_") in taken:  # To LightGBM, a space is an underscore.
            number += 1
            labels[index] = f"{stem}_{number}"
        taken.add(labels[index].replace(" ", "_"))
    return tuple(labels)


def _safe_label(text: str) -> str:
    pieces = _UNSAFE.split(text.replace("<=", "le").replace("<", "lt"))
    return "_".join(piece for piece in pieces if piece)


def require_positive_class(targets: Targets, pos_label: object) -> None:
    """Refuse a ``pos_label`` that no binary target has."""
    binary = [target for target in targets.each if target.kind == "binary"]
    if pos_label is None or any(pos_label in target.classes for target in binary):
        return
    if binary:
        raise ParameterError(
            "`pos_label={label!r}` is not a class of the target {column!r}.",
            "Use one of {classes}.",
            parameter="pos_label",
            column=binary[0].name,
            label=pos_label,
            classes=listed(binary[0].classes),
        )
    first = targets.each[0]
    raise ParameterError(
        "`pos_label={label!r}` needs a binary target, but {column!r} is {kind}.",
        "Leave it out, or make the target binary.",
        parameter="pos_label",
        column=first.name,
        label=pos_label,
        kind=first.kind,
    )


def require_labels(name: str, missing: int, infinite: int, n_rows: int, *, allow: bool) -> None:
    """Refuse a target with infinite labels or, unless told to ``allow`` them, missing ones."""
    n_refused = infinite if allow else infinite + missing
    if n_refused:
        raise DataError(
            "The target {column!r} is {what} in {count:,} of {rows:,} rows.",
            "Drop or correct them. Only cv=Past(...) takes missing labels, as not yet known.",
            column=name,
            what="infinite" if allow else "missing (NaN) or infinite",
            count=n_refused,
            rows=n_rows,
        )
    if missing == n_rows:
        raise DataError(
            "The target {column!r} is missing in every row.",
            "Give at least one label.",
            column=name,
        )


def require_missing_together(names: Sequence[str], partly: int) -> None:
    """Refuse several targets if, in ``partly`` rows, some of them are missing and others not."""
    if partly:
        raise DataError(
            "In {count:,} row(s) only some of the targets {names} are missing.",
            "Leave all of a row's labels missing, or use an encoder per target.",
            count=partly,
            names=listed(names),
        )


def require_weights(invalid: int, total: float) -> None:
    """Refuse weights of which some are ``invalid``, or whose ``total`` is zero."""
    if invalid:
        raise DataError(
            "`sample_weight` is negative, missing or infinite in {count:,} row(s).",
            "Give those rows a weight of 0 or more, or drop them.",
            parameter="sample_weight",
            count=invalid,
        )
    if total == 0:
        raise DataError(
            "`sample_weight` is zero for every labelled row.",
            "Give some rows weight.",
            parameter="sample_weight",
        )
