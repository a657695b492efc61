"""Finding ids among the columns of whole numbers, which the default keys leave out.

A column acts as an id if its values have effects on the label that their order does not explain:
shop 17 then says nothing about shop 18. This is judged on a sample, and leads only to a warning.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import Frame
from meanfold.data.sorting import random_rows
from meanfold.data.values import Kind, canonical, has_fractions, to_floats, to_mask
from meanfold.errors import advise, listed
from meanfold.keys import Columns
from meanfold.levels import Dictionary
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes.copies import Rows, copies_among
from meanfold.targets.labels import Labels

SAMPLE_ROWS = 10_000
"""At most so many rows are looked at."""
_ROWS_FOR_FRACTIONS = 8
"""A column with a fraction in so many first rows of the sample is read no further."""
_MOST_CLASSES = 5
"""Only the commonest classes are looked at, as each costs a pass over the sample."""
_MOST_ROWS_OF_A_LEVEL = 20
"""A larger level counts no more, so that a few common values cannot hide all the others."""
_LEAST_ROUGHNESS = 0.5
"""Roughness over the variance of the effects is about 1 for ids, and near 0 for a curve."""
_LEAST_SHARE = 0.03
"""An effect that explains less of the labels' variance is not worth a warning."""
_LEAST_STANDARD_ERRORS = 3
"""Roughness within so many standard errors of 0 may be chance."""
_MOST_KEYS_LISTED = 100
"""The warning spells out a value for ``keys`` that can be copied, so it cuts that short late."""

Sampler: TypeAlias = Callable[[Sequence[str]], tuple[Sequence[pa.Array], Sequence[pa.Array]]]
"""Returns some rows of the named columns, and the labels of those rows for each target."""


def warn_of_ids(plan: EncoderPlan, table: Columns, sample: Sampler) -> None:
    """Warn of the columns of numbers that the plan does not read, but that act as ids."""
    _warn_of(_ids_among(_unread_numbers(plan, table), plan, sample), plan)


def warn_of_ids_in_memory(plan: EncoderPlan, frame: Frame, labels: Labels) -> None:
    """Do `warn_of_ids` on rows that are drawn from the whole table, which may be sorted."""
    names = _unread_numbers(plan, frame)
    if not names:
        return
    rows = sampled_rows(frame.n_rows)
    # Most columns of a wide table are measurements, which a few rows show.
    if typed := [name for name in names if frame.has_number_type(name)]:
        numbers = frame.numbers_at(typed, rows[:_ROWS_FOR_FRACTIONS])
        fractional = set(compress(typed, np.count_nonzero(np.floor(numbers) < numbers, axis=1)))
        names = [name for name in names if name not in fractional]

    def sample(rows: Integers, names: Sequence[str]) -> tuple[list[pa.Array], list[pa.Array]]:
        chosen = labels.take(rows)
        is_unlabelled = chosen.weights() == 0
        columns = [frame.rows_of(name, rows) for name in names]
        return columns, [pa.array(values, mask=is_unlabelled) for values in chosen.values]

    ids = _ids_among(names, plan, partial(sample, rows))
    if not ids:
        return
    # A copy of a row agrees with it in every number, which makes any number look like an id.
    copies = copies_among(Rows.of(frame, plan.columns, plan.sources, labels))
    if copies is not None:
        originals = np.sort(np.unique(copies, return_index=True)[1])
        ids = _ids_among(ids, plan, partial(sample, originals[sampled_rows(len(originals))]))
    _warn_of(ids, plan)


def sampled_rows(n_rows: int) -> Integers:
    """Choose the rows to look at."""
    return random_rows(n_rows, SAMPLE_ROWS, np.random.default_rng(0))


def _unread_numbers(plan: EncoderPlan, table: Columns) -> list[str]:
    used = {*plan.sources, *plan.optional, *plan.scheme.columns}
    return [name for name in plan.columns if name not in used and table.kind(name) == Kind.NUMBER]


def _ids_among(names: list[str], plan: EncoderPlan, sample: Sampler) -> list[str]:
    if not names:
        return []
    values, labels_by_target = sample(names)
    columns = dict(zip(names, values, strict=True))
    ids: list[str] = []
    for target, labels in zip(plan.targets.each, labels_by_target, strict=True):
        others = {name: column for name, column in columns.items() if name not in ids}
        ids += likely_ids(others, labels, are_classes=target.kind != "continuous")
    return ids


def _warn_of(ids: list[str], plan: EncoderPlan) -> None:
    if ids:
        advise(
            "The numbers in {ids} look like ids: their values have effects that their order does "
            "not explain. But numbers are keys only if you name them.",
            "To encode them, give keys=[{keys}]; to keep them as numbers, name only the other "
            "keys.",
            parameter="keys",
            column=ids[0],
            ids=listed(ids),
            keys=listed([*ids, *plan.sources], most=_MOST_KEYS_LISTED),
        )


def likely_ids(
    columns: Mapping[str, pa.Array], labels: pa.Array, *, are_classes: bool
) -> list[str]:
    """Name the columns of whole numbers that act as ids in some rows. Labels may be missing."""
    labels = canonical(labels)
    is_labelled = to_mask(labels.is_valid())
    whole = {
        name: to_floats(column)[is_labelled]
        for name, column in columns.items()
        if not has_fractions(canonical(column))
    }
    if not whole or not is_labelled.any():
        return []
    scores = _scores(labels.drop_null(), are_classes=are_classes)
    return [name for name, numbers in whole.items() if _has_unordered_effect(numbers, scores)]


def _scores(labels: pa.Array, *, are_classes: bool) -> Floats:
    """Turn the labels into a few arrays of numbers with a mean of 0, whose variances sum to 1."""
    if are_classes:
        _, codes = Dictionary.of(labels)
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        scores = (codes == commonest[:, None]).astype(float)
    else:  # Ranks keep a few huge amounts from deciding.
        _, codes, sizes = np.unique(to_floats(labels), return_inverse=True, return_counts=True)
        middle_ranks = sizes.cumsum() - sizes / 2
        scores = middle_ranks[codes][None]
    scores -= scores.mean(axis=1, keepdims=True)
    deviation = np.sqrt(scores.var(axis=1).sum())
    return np.asarray(scores / deviation) if deviation else scores


class _Effects(NamedTuple):
    """The effects on the scores of a column's repeated values, in the order of those values."""

    sizes: Integers
    means: Floats
    """The mean of each score, for each value."""
    squared: Floats
    """An estimate of each value's squared effect, summed over the scores, without the noise."""

    @classmethod
    def of(cls, numbers: Floats, scores: Floats) -> "_Effects":
        is_known = ~np.isnan(numbers)
        levels, codes = Dictionary.of(pa.array(numbers[is_known]))
        all_sizes = np.bincount(codes)
        repeated = np.flatnonzero(all_sizes > 1)
        in_order = repeated[np.argsort(to_floats(levels.values)[repeated])]
        sizes = all_sizes[in_order]
        known_scores = scores.compress(is_known, axis=1)
        sums = np.array([np.bincount(codes, score)[in_order] for score in known_scores])
        squares = np.array([np.bincount(codes, score * score)[in_order] for score in known_scores])
        # The noise of two different rows is independent, so it drops out of their mean product.
        squared = (sums * sums - squares).sum(axis=0) / (sizes * (sizes - 1))
        return cls(sizes, sums / sizes, squared)


def _has_unordered_effect(numbers: Floats, scores: Floats) -> bool:
    """Tell whether the effects of neighbouring values differ about as much as those of any two.

    Roughness is the mean of half the squared step from one effect to the next. It equals the
    variance of the effects if the values are ids, and is far less if the effects follow a curve.
    """
    sizes, means, squared = _Effects.of(numbers, scores)
    if len(sizes) < 2:
        return False
    steps = (squared[1:] + squared[:-1]) / 2 - (means[:, 1:] * means[:, :-1]).sum(axis=0)
    noise = 1 / np.minimum(sizes - 1, _MOST_ROWS_OF_A_LEVEL)
    weights = 1 / (noise[1:] + noise[:-1])

    roughness = np.average(steps, weights=weights)
    variance = np.average(squared, weights=sizes)
    share_explained = min(roughness, variance) * sizes.sum() / len(numbers)
    # This error is measured from 0, so that it takes many steps to pass, not one large jump.
    standard_error = np.linalg.norm(weights * steps) / weights.sum()
    return bool(
        roughness > _LEAST_ROUGHNESS * variance
        and share_explained > _LEAST_SHARE
        and roughness > _LEAST_STANDARD_ERRORS * standard_error
    )
