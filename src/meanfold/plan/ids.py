"""Finding ids among whole numbers: their values have effects that their order does not explain."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.values import Kind, canonical, to_floats, to_mask
from meanfold.errors import listed, warn
from meanfold.keys import Columns
from meanfold.levels import Dictionary
from meanfold.plan.planning import EncoderPlan

SAMPLE_ROWS = 10_000
_MOST_CLASSES = 5
_MOST_ROWS_OF_A_LEVEL = 20
"""A larger level counts no more, so that a few common values cannot hide all the others."""
_LEAST_SHARE = 0.03
"""An effect that explains less of the labels' variance is not worth a warning."""
_LEAST_STANDARD_ERRORS = 3


def sampled_rows(n_rows: int) -> Integers:
    """The rows to look at. They are drawn from the whole table, which may be sorted."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def warn_of_ids(
    plan: EncoderPlan,
    table: Columns,
    sample: Callable[[Sequence[str]], tuple[Sequence[pa.Array], Sequence[pa.Array]]],
) -> None:
    """Point out ids that the default keys left out.

    ``sample`` gives some rows of the named columns, and the labels of those rows for each target.
    """
    used = {*plan.sources, *plan.optional, *plan.scheme.columns}
    names = [name for name in plan.columns if name not in used and table.kind(name) == Kind.NUMBER]
    if not names:
        return
    values, labels = sample(names)
    columns = dict(zip(names, values, strict=True))
    ids: list[str] = []
    for target, label in zip(plan.targets.each, labels, strict=True):
        others = {name: column for name, column in columns.items() if name not in ids}
        ids += likely_ids(others, label, are_classes=target.kind != "continuous")
    if ids:
        keys = listed([*ids, *plan.sources], most=100)
        warn(
            f"The numbers in {listed(ids)} look like ids: their values have effects that their "
            f"order does not explain. But numbers are keys only if you name them. To encode them, "
            f"give keys=[{keys}]; to keep them as numbers, name only the other keys."
        )


def likely_ids(
    columns: Mapping[str, pa.Array], labels: pa.Array, *, are_classes: bool
) -> list[str]:
    """The columns of whole numbers that act as ids on a sample of rows. Labels may be missing."""
    labels = canonical(labels)
    is_labelled = to_mask(labels.is_valid())
    whole = {}
    for name, column in columns.items():
        numbers = to_floats(column)
        if not (numbers > np.floor(numbers)).any():
            whole[name] = numbers[is_labelled]
    if not whole or not is_labelled.any():
        return []
    scores = _scores(labels.drop_null(), are_classes=are_classes)
    return [name for name, numbers in whole.items() if _has_unordered_effect(numbers, scores)]


def _scores(labels: pa.Array, *, are_classes: bool) -> Floats:
    """The labels as rows of numbers with a mean of 0, whose variances sum to 1."""
    if are_classes:
        codes = Dictionary.of(labels)[1]
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        scores = (codes == commonest[:, None]).astype(float)
    else:  # Ranks keep a few huge amounts from deciding.
        _, codes, sizes = np.unique(to_floats(labels), return_inverse=True, return_counts=True)
        scores = (sizes.cumsum() - sizes / 2)[codes][None]
    scores -= scores.mean(axis=1, keepdims=True)
    return np.asarray(scores / (np.sqrt(scores.var(axis=1).sum()) or 1.0))


def _has_unordered_effect(numbers: Floats, scores: Floats) -> bool:
    """Whether the effects of neighbouring values differ about as much as those of any two.

    Half the squared step from one effect to the next averages the effects' variance if the values
    are ids, and far less if the effects follow a curve.
    """
    is_known = ~np.isnan(numbers)
    levels, codes = Dictionary.of(pa.array(numbers[is_known]))
    sizes = np.bincount(codes)
    repeated = np.flatnonzero(sizes > 1)
    in_order = repeated[np.argsort(to_floats(levels.values)[repeated])]
    sizes = sizes[in_order]
    if len(sizes) < 2:
        return False
    known_scores = scores.compress(is_known, axis=1)
    sums = np.array([np.bincount(codes, score)[in_order] for score in known_scores])
    squares = np.array([np.bincount(codes, score * score)[in_order] for score in known_scores])
    means = sums / sizes
    # The product of two different rows of a level estimates its squared effect without the noise.
    squared_effects = (sums * sums - squares).sum(axis=0) / (sizes * (sizes - 1))
    steps = (squared_effects[1:] + squared_effects[:-1]) / 2
    steps -= (means[:, 1:] * means[:, :-1]).sum(axis=0)
    noise = 1 / np.minimum(sizes - 1, _MOST_ROWS_OF_A_LEVEL)
    weights = 1 / (noise[1:] + noise[:-1])

    roughness = np.average(steps, weights=weights)
    variance = np.average(squared_effects, weights=sizes)
    share_explained = min(roughness, variance) * sizes.sum() / len(numbers)
    # This error is measured from 0, so that it takes many steps to pass, not one large jump.
    standard_error = np.linalg.norm(weights * steps) / weights.sum()
    return bool(
        roughness > variance / 2
        and share_explained > _LEAST_SHARE
        and roughness > _LEAST_STANDARD_ERRORS * standard_error
    )
