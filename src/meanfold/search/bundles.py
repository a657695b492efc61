"""Outputs that are too weak to pay one by one, tried in bundles on a small boosted model.

Least squares misses what helps only trees, such as counts, and what harms only trees. So the last
step of a search makes a few `Bundle` objects, and asks the `Booster` whether each lowers its loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from meanfold.data.arithmetic import Floats, Integers
from meanfold.data.frames import read_frame
from meanfold.engines import memory
from meanfold.keys import Key, Plain, partitions_among
from meanfold.plan.outputs import Output
from meanfold.plan.planning import EncoderPlan
from meanfold.schemes import Folds
from meanfold.schemes.scheme import TrainingRows
from meanfold.search.candidates import Factor
from meanfold.search.columns import FEW_VALUES
from meanfold.search.discovery import Proposals
from meanfold.search.gain import LOSS_FLOOR, Gain, clustered_z
from meanfold.search.offers import Offer, stats_of
from meanfold.search.sample import Sample, fit_quietly
from meanfold.search.trials import HINT_Z, Trial

_MOST_PAIRS = 24
"""A bundle holds at most this many pairs, since each takes columns and time."""

_LENIENT_Z = 1.0
"""The bar for a bundle that holds no label, or whose keys have each shown a hint of gain."""

_NO_WORSE = 0.0
"""The bar for a bundle that takes outputs with labels away."""

_STRICT_Z = 2.0
"""The bar for any other bundle."""

_MOST_LABEL_VALUES = 24_000
"""The most rows times target columns that the model gets, which keeps its many fits quick."""

_FOLDS_IN_A_HALF = 3
"""The training half is encoded with few folds, which is quick."""

_LEAST_CHANCE = 1e-6
"""The log loss takes this as the chance of a class that the training half lacks."""

_MODEL_SETTINGS = {
    "max_iter": 30,
    "learning_rate": 0.2,
    "max_leaf_nodes": 15,
    "min_samples_leaf": 30,
    "l2_regularization": 5.0,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}


@dataclass(frozen=True)
class Bundle:
    """Outputs that are added together or not at all."""

    name: str
    offers: list[Offer]
    least_z: float
    """The standard errors by which the bundle must lower the model's loss."""
    needs: Sequence[Key] = ()
    """The bundle is tried only if these keys are in the plan by then."""
    replaces_means_of: Sequence[Key] = ()
    """The keys whose means give way to the bundle."""
    replaces_findings: bool = False
    """Whether the bundle takes the place of all that the search has added, and so costs nothing."""


def weak_pairs(factors: Sequence[Factor], proposals: Proposals, most: int) -> list[Key]:
    """Pairs of the strongest columns that have many values.

    They are not chosen by their own gain, since noise would then look good to the model too.
    """

    def has_many_values(index: int) -> bool:
        factor = factors[index]
        is_column = isinstance(factor.member, Plain) and not factor.held_out
        return is_column and factor.n_levels > FEW_VALUES

    pairs = (pair for pair in proposals.pairs() if all(map(has_many_values, pair)))
    return [
        Key((factors[first].member, factors[second].member))
        for first, second in islice(pairs, min(most, _MOST_PAIRS))
    ]


def bundles_of(
    sample: Sample,
    trials: Sequence[Trial],
    pairs: list[Key],
    joint: Key | None,
    *,
    allows_counts: bool,
    has_rare_class: bool,
) -> list[Bundle]:
    """The bundles to try, in order. ``joint`` may stand in for the means of the given keys."""
    best_first = sorted(trials, key=lambda trial: -trial.gain.share)
    text_means = [
        Offer(trial.key, "mean")
        for trial in best_first
        if trial.kind in ("tokens", "items") and trial.gain.z >= HINT_Z
    ]
    pair_means = [Offer(key, "mean") for key in pairs]
    bundles = [Bundle("weak texts", text_means, _LENIENT_Z)]
    if not allows_counts:
        return [*bundles, Bundle("weak pairs", pair_means, _STRICT_Z)]

    columns = _columns_with_many_values(sample)
    tried = [trial.key for trial in best_first if trial.kind in ("exact", "items")]
    counts = [Offer(key, "count") for key in [*columns, *tried]]
    pair_counts = [Offer(key, "count") for key in pairs]
    if joint and columns:  # Where a class is rare, trees overfit on the means of such columns.
        offers = [Offer(joint, "mean"), *counts]
        bundles.append(Bundle("counts for means", offers, _STRICT_Z, replaces_means_of=columns))
    bundles.append(Bundle("counts", [*counts, *pair_counts], _LENIENT_Z))
    # The means of the pairs are tried only if their counts helped, which put them in the plan.
    bundles.append(Bundle("weak pairs", pair_means, _STRICT_Z, needs=pairs[:1]))
    if joint and columns and has_rare_class:
        # Most levels have no row of the class, so every further column of means is mostly noise.
        offers = [Offer(joint, "mean"), *counts, *pair_counts]
        bundles.append(
            Bundle(
                "counts alone", offers, _NO_WORSE, replaces_means_of=columns, replaces_findings=True
            )
        )
    return bundles


def _columns_with_many_values(sample: Sample) -> list[Key]:
    """The given keys that take the place of a column, and have more than a few levels."""
    columns = [key for key in partitions_among(sample.plan.keys) if key.replaces]
    return [key for key in columns if sample.levels(key.members)[1] > FEW_VALUES]


_Columns: TypeAlias = dict[Output, Floats]
"""The values of outputs, each under its `_unnamed` form."""


class _Half(NamedTuple):
    """One fit of the model: its rows, and the outputs that were encoded for this fit alone."""

    train_rows: Integers
    test_rows: Integers
    train_columns: _Columns
    test_columns: _Columns


class Booster:
    """Compares plans by what a small boosted model loses on rows that it has not seen.

    Each half of the rows is encoded from the other, as new rows would be. Out-of-fold values would
    not do: trees can read a fold's labels from them, which is one of the harms to be found. The
    encoding is done once, for the plan ``widest``, which has the outputs of all that are compared.
    """

    def __init__(self, sample: Sample, widest: EncoderPlan, rng: np.random.Generator) -> None:
        self._sample = sample
        # Trees need only the order of a number, and ranks are finite.
        self._ranks = [np.unique(values, return_inverse=True)[1] for values in sample.numbers()]
        splits = sample.holdout.halves(_MOST_LABEL_VALUES // widest.width, rng)
        self._tested = np.concatenate([test for _, test in splits])
        plan = sample.plan_of(widest.keys, widest.stats)
        # An output that holds no label, or only earlier ones, can be made once from all rows.
        if plan.time_column is None:
            self._shared = _counts_in(sample, plan)
            self._halves = [_encode_half(sample, plan, train, test) for train, test in splits]
        else:
            self._shared = _columns_of(plan, fit_quietly(plan, sample.holdout.rows)[1])
            self._halves = [_Half(train, test, {}, {}) for train, test in splits]

    def losses(self, plan: EncoderPlan) -> Floats:
        """The weighted loss of each tested row, with the numbers and the outputs of a plan."""
        outputs = [_unnamed(output) for output in _outputs_of(plan)]
        shared = self._ranks + [
            self._shared[output] for output in outputs if output in self._shared
        ]
        by_half = [output for output in outputs if output not in self._shared]

        def features(rows: Integers, columns: _Columns) -> Floats:
            return np.column_stack(
                [values[rows] for values in shared] + [columns[output] for output in by_half]
            )

        losses = []
        for half in self._halves:
            train = features(half.train_rows, half.train_columns)
            test = features(half.test_rows, half.test_columns)
            with threadpool_limits(1, "openmp"):
                losses.append(np.sum(self._losses_by_target(half, train, test), axis=0))
        return np.asarray(np.concatenate(losses) * self._sample.labels.weights()[self._tested])

    def gain(self, before: Floats, after: Floats) -> Gain:
        """The gain of one plan over another, from the `losses` of both, by a paired test."""
        sample = self._sample
        falls = before - after
        fall = falls.sum()
        blocks = sample.holdout.blocks
        clusters = np.arange(len(falls)) if blocks is None else blocks[self._tested]
        z = np.copysign(clustered_z(fall, falls - falls.mean(), clusters), fall)
        # A constant loses 1 for each target and unit of weight.
        constant_loss = sample.labels.weights()[self._tested].sum() * len(sample.labels.values)
        worth = sample.n_rows * fall / (before.sum() + LOSS_FLOOR * constant_loss)
        return Gain(share=float(fall / constant_loss), worth=float(worth), z=float(z))

    def _losses_by_target(self, half: _Half, train: Floats, test: Floats) -> list[Floats]:
        """Fit a model for each target. Its losses are relative to the mean loss of a constant."""
        labels = self._sample.labels
        weight = None
        if labels.has_uneven_weights:
            weight = labels.weights()[half.train_rows] / labels.weights().mean()
        losses: list[Floats] = []
        for target, values in zip(labels.targets.each, labels.values, strict=True):
            if not np.ptp(values[half.train_rows].astype(float)):  # There is nothing to learn.
                losses.append(np.zeros(len(half.test_rows)))
            elif target.kind == "continuous":
                amounts = (values - values.mean()) / values.std()
                model = HistGradientBoostingRegressor(**_MODEL_SETTINGS)
                model.fit(train, amounts[half.train_rows], weight)
                losses.append((model.predict(test) - amounts[half.test_rows]) ** 2)
            else:
                model = HistGradientBoostingClassifier(**_MODEL_SETTINGS)
                model.fit(train, values[half.train_rows], weight)
                is_label = values[half.test_rows, None] == model.classes_
                chance_of_label = (model.predict_proba(test) * is_label).sum(axis=1)
                log_loss = -np.log(np.maximum(chance_of_label, _LEAST_CHANCE))
                losses.append(log_loss / _entropy(values))
        return losses


def _entropy(classes: Integers) -> float:
    """The mean log loss of always predicting the shares of the classes."""
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    return float(-(shares @ np.log(shares)))


def _counts_in(sample: Sample, plan: EncoderPlan) -> _Columns:
    """The outputs of a plan that hold no label, for all rows of the sample."""
    # A child in a hierarchy cannot be fitted without its parent.
    keys = tuple(key for key in plan.keys if plan.is_counted(key) or plan.has_child(key))
    plan = replace(plan, keys=keys)
    columns = _columns_of(plan, fit_quietly(plan, sample.holdout.rows)[1])
    return {
        output: values
        for output, values in columns.items()
        if not output.measure.statistic.uses_labels
    }


def _encode_half(sample: Sample, plan: EncoderPlan, train: Integers, test: Integers) -> _Half:
    """Fit the keys that need labels on the ``train`` rows, and encode the ``test`` rows as new."""
    keys = tuple(
        key for key in plan.keys if stats_of(plan, key) != ("count",) or plan.has_child(key)
    )
    plan = replace(plan, keys=keys, options=replace(plan.options, scheme=Folds(_FOLDS_IN_A_HALF)))
    blocks = sample.holdout.blocks
    groups = None if blocks is None else np.unique(blocks[train], return_inverse=True)[1]
    train_frame = read_frame(sample.frame.native.take(train))
    test_frame = read_frame(sample.frame.native.take(test))
    rows = TrainingRows(train_frame, sample.labels.take(train), groups, sample.holdout.rows.seed)
    fitted, train_table = fit_quietly(plan, rows)
    test_table = memory.transform(fitted.served, test_frame, 1)
    return _Half(train, test, _columns_of(plan, train_table), _columns_of(plan, test_table))


def _outputs_of(plan: EncoderPlan) -> list[Output]:
    return [output for outputs in plan.outputs.values() for output in outputs]


def _columns_of(plan: EncoderPlan, table: pa.Table) -> _Columns:
    return {_unnamed(output): table[output.name].to_numpy() for output in _outputs_of(plan)}


def _unnamed(output: Output) -> Output:
    """An output without its name, which differs between plans by the key's other statistics."""
    return replace(output, name="")
