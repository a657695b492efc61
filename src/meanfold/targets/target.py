"""The target: what kind it is, and the columns of numbers that stand for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from meanfold.errors import (
    DataError,
    MeanfoldError,
    OneClassWarning,
    ParameterError,
    advise,
    listed,
)

_FEW_CLASSES = 5
"""So many classes are plausible in any number of rows, as in a small example."""
_FEW_NUMBERS = 20
"""Up to so many texts such as ``3`` or ``36 months`` are the names of classes."""

_CURRENCY = r"(?:[A-Z]{0,2}[$¢£¥₹₩₽₺€])"
_CURRENCY_CODE = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|BRL|MXN"
    r"|ZAR|KRW|AED|Rs\.?|kr\.?"
)
"""Before a number, these count as a unit does after it. Other letters name things: ``ICD 10.5``."""
_NUMBER = re.compile(
    rf"(?:[(\s+\-\u2212]*(?:{_CURRENCY_CODE}))?"
    rf"[(\s+\-\u2212]*(?P<currency>{_CURRENCY}[(\s+\-\u2212]*)?"
    r"(?P<digits>(?:\d|[.,](?=\d))(?:[\d.,']|\s(?=\d))*)(?:[eE][+-]?\d+)?"
    rf"(?:\s?(?P<sign>%|{_CURRENCY})|\s?[^\W\d]{{1,8}})?[)\s]*"
)
"""A number as people write it, with a currency, a percent sign or a unit."""
_WHOLE = re.compile(r"\d+(?:\.0)?")


def require_text_of_classes(name: str, classes: Sequence[str], n_rows: int) -> None:
    """Refuse a text target whose distinct values are unlikely to be meant as classes."""
    are_many = len(classes) > _FEW_NUMBERS
    amounts = [text for text in classes if _is_amount(text, among_many=are_many)]
    if len(amounts) > len(classes) / 2:
        raise DataError(
            "The target {column!r} is text that reads as amounts, such as {examples}, so each "
            "amount would be a class.",
            "Convert it to numbers or, if these are classes, set `target_type={kind!r}`.",
            parameter="target_type",
            column=name,
            examples=listed(amounts[:3]),
            kind="multiclass" if len(classes) > 2 else "binary",
        )
    if len(classes) > max(n_rows / 2, _FEW_CLASSES):
        raise DataError(
            "The target {column!r} has {count:,} different texts in {rows:,} rows, too many to be "
            "classes.",
            "Check that it is the right column or, if these are classes, set "
            "`target_type='multiclass'`.",
            parameter="target_type",
            column=name,
            count=len(classes),
            rows=n_rows,
        )


def _is_amount(text: str, *, among_many: bool) -> bool:
    number = _NUMBER.fullmatch(text)
    if number is None:
        return False
    if number["currency"] or number["sign"] or not _WHOLE.fullmatch(number["digits"]):
        return True
    is_code = len(number["digits"]) > 1 and number["digits"].startswith("0")
    return among_many and not is_code


MAX_CLASSES = 1_000
MOST_GUESSED = 100
"""Numbers with more distinct values than this are continuous, unless stated otherwise."""
_MOST_GUESSED_CLASSES = 20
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
    """In sort order."""
    positive: int = 0
    """The position of a binary target's positive class."""
    offset: float = 0.0
    """Taken off a continuous target before it is summed, so that a large offset costs no digits."""
    labels: tuple[str, ...] = ()
    """What each class of a multi-class target adds to an output's name."""

    @property
    def width(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else 1


@dataclass(frozen=True)
class Targets:
    """The targets side by side: k columns, whatever their kinds."""

    each: tuple[Target, ...]

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """The columns of each target."""
        spans, start = [], 0
        for target in self.each:
            spans.append(slice(start, start := start + target.width))
        return tuple(spans)

    @cached_property
    def owners(self) -> tuple[int, ...]:
        """The target of each column."""
        return tuple(i for i, target in enumerate(self.each) for _ in range(target.width))

    @cached_property
    def offsets(self) -> tuple[float, ...]:
        """The offset of each column."""
        return tuple(self.each[owner].offset for owner in self.owners)

    @property
    def all_classes(self) -> bool:
        return all(target.kind != "continuous" for target in self.each)


def guess_kind(
    name: str, values: Sequence[Any], n_rows: int, *, numeric: bool, counts: Sequence[int] = ()
) -> TargetKind:
    """The kind of a target from its sorted distinct values; past `MAX_CLASSES`, any will do.

    ``numeric`` is false for text, categorical and boolean targets. ``counts`` are the rows of each
    value, by which a guess may turn out doubtful.
    """
    count = len(values)
    if not numeric:
        if isinstance(values[0], str) and count <= MAX_CLASSES:
            require_text_of_classes(name, values, n_rows)
        return "binary" if count <= 2 else "multiclass"
    if count > MOST_GUESSED or any(value != int(value) for value in values):
        return "continuous"
    if count == 2 or set(values) <= {0, 1}:
        return "binary"
    fills_range = values[0] in (0, 1) and values[-1] - values[0] == count - 1
    if count > _MOST_GUESSED_CLASSES and fills_range:
        raise DataError(
            "The target {column!r} holds every whole number from {low:g} to {high:g}, which may "
            "be class labels or amounts.",
            "Set `target_type='multiclass'` or `target_type='continuous'`.",
            parameter="target_type",
            column=name,
            low=values[0],
            high=values[-1],
        )
    few = 3 <= count <= _MOST_GUESSED_CLASSES and n_rows >= 2 * count
    if not few or not (fills_range or isinstance(values[0], int)):
        return "continuous"
    if doubt := _like_amounts(values, counts):
        advise(
            "The target {column!r} is read as {count} classes, a column for each, but its values "
            "({values}) {doubt}.",
            "Set `target_type='continuous'` for their mean, or `target_type='multiclass'` if they "
            "are classes.",
            column=name,
            count=count,
            values=listed(values, 5),
            doubt=doubt,
        )
    return "multiclass"


def _like_amounts(values: Sequence[Any], counts: Sequence[int]) -> str | None:
    """Why a few whole numbers may not be the codes of classes."""
    if values[-1] - values[0] >= len(values):
        return "have gaps, as amounts do"
    upper_third = counts[-max(len(values) // 3, 2) :]
    if len(values) > 3 and sum(upper_third) < 0.05 * sum(counts):
        return "thin out toward the top, as counts do"
    return None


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
    """A binary or multi-class target from its sorted distinct values."""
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
    if len(classes) == 1:  # the other class did not occur, but it may be known all the same
        label = type(classes[0])
        if classes[0] in (0, 1) and pos_label in (None, 0, 1):
            classes = [label(0), label(1)]
        elif pos_label is not None and isinstance(pos_label, str) == (label is str):
            classes = sorted({classes[0], pos_label})
        if len(classes) == 1 and label is str:
            classes = _with_opposite(classes[0])
    positive = classes.index(pos_label) if pos_label in classes else len(classes) - 1
    return Target(name, kind, tuple(classes), positive)


def _with_opposite(word: str) -> list[str]:
    """A word for no or yes and its opposite, written alike. Any other word stays alone."""
    for pair in _NO_AND_YES:
        for write in (str.lower, str.title, str.upper):
            if word in (written := list(map(write, pair))):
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
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_labels(classes: Sequence[Any]) -> tuple[str, ...]:
    """The classes as distinct parts of column names that LightGBM and XGBoost accept."""
    texts = list(map(class_text, classes))
    labels = [
        "_".join(filter(None, _UNSAFE.split(text.replace("<=", "le").replace("<", "lt"))))
        for text in texts
    ]
    taken: set[str] = set()
    # Classes that needed no change choose first. To LightGBM, a space is an underscore.
    for index in sorted(range(len(texts)), key=lambda index: labels[index] != texts[index]):
        stem, number = labels[index], 1
        while labels[index].replace(" ", "_") in taken:
            number += 1
            labels[index] = f"{stem}_{number}"
        taken.add(labels[index].replace(" ", "_"))
    return tuple(labels)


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
    """Refuse infinite labels, and missing ones unless the scheme allows them."""
    if infinite or (missing and not allow):
        what = "infinite" if allow else "missing (NaN) or infinite"
        raise MeanfoldError(
            f"The target {name!r} is {what} in {infinite + (0 if allow else missing):,} of "
            f"{n_rows:,} rows. Drop or correct them. Only cv=Past(...) takes missing labels, as "
            "not yet known."
        )
    if missing == n_rows:
        raise MeanfoldError(f"The target {name!r} is missing in every row; at least one is needed.")


def require_missing_together(names: Sequence[str], partly: int) -> None:
    if partly:
        raise MeanfoldError(
            f"In {partly:,} row(s) only some of the targets {listed(names)} are missing. Leave all "
            "of a row's labels missing, or use an encoder per target."
        )


def require_weights(invalid: int, total: float) -> None:
    if invalid:
        raise MeanfoldError(
            f"sample_weight is negative, missing or infinite in {invalid:,} row(s). "
            "Give those rows a weight of 0 or more, or drop them."
        )
    if total == 0:
        raise DataError(
            "`sample_weight` is zero for every labelled row.",
            "Give some rows weight.",
            parameter="sample_weight",
        )
