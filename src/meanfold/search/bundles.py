"""Outputs that are too weak to pay one by one, in bundles that may pay as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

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
from meanfold.search.columns import FEW_VALUES
from meanfold.search.factors import Factor, Proposals
from meanfold.search.gain import Gain, clustered_z
from meanfold.search.offers import Offer, stats_of
from meanfold.search.sample import Sample, fit_quietly
from meanfold.search.trials import HINT_Z, Trial

_MOST_PAIRS = 24


@dataclass(frozen=True)
class Bundle:
    name: str
    offers: list[Offer]
    least_z: float
    """Lower for what holds no label, or is known to say something."""
    needs: Sequence[Key] = ()
    """It is tried only if these are in the plan by then."""
    silenced: Sequence[Key] = ()
    """Keys whose own means give way to it."""


def weak_pairs(factors: Sequence[Factor], proposals: Proposals, most: int) -> list[Key]:
    """Of the strongest columns with many values. Chosen by gain, noise would look good."""
    many = [isinstance(f.member, Plain) and f.n_levels > FEW_VALUES for f in factors]
    pairs = ((a, b) for a, b in proposals.pairs() if many[a] and many[b])
    chosen = islice(pairs, min(most, _MOST_PAIRS))
    return [Key((factors[a].member, factors[b].member)) for a, b in chosen]


def bundles_of(
    sample: Sample, trials: Sequence[Trial], pairs: list[Key], joint: Key | None, *, counted: bool
) -> list[Bundle]:
    """``joint`` is a score that may stand in for the means of the given keys."""
    ranked = sorted(trials, key=lambda trial: -trial.gain.share)
    texts = [t.key for t in ranked if t.kind in ("tokens", "items") and t.gain.z >= HINT_Z]
    given = [key for key in partitions_among(sample.plan.keys) if key.replaces]
    given = [key for key in given if len(sample.levels(key.members)[0]) > FEW_VALUES]
    singles = [*given, *(trial.key for trial in ranked if trial.kind in ("exact", "items"))]
    bundles = [Bundle("weak texts", [(key, "mean") for key in texts], 1.0)]
    if not counted:
        return [*bundles, Bundle("weak pairs", [(key, "mean") for key in pairs], 2.0)]
    counts = [(key, "count") for key in singles]
    if joint and given:
        bundles.append(Bundle("counts for means", [(joint, "mean"), *counts], 2.0, silenced=given))
    return [
        *bundles,
        Bundle("counts", [*counts, *((key, "count") for key in pairs)], 1.0),
        Bundle("weak pairs", [(key, "mean") for key in pairs], 2.0, needs=pairs[:1]),
    ]


_MOST_LABEL_VALUES = 24_000
"""Rows times target columns."""
_SETTINGS = {
    "max_iter": 30,
    "learning_rate": 0.2,
    "max_leaf_nodes": 15,
    "min_samples_leaf": 30,
    "l2_regularization": 5.0,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}


class Booster:
    """Compares plans whose outputs are all among those of ``widest``.

    Each half of the rows is encoded from the other, as new rows would be. Out-of-fold values would
    not do: trees can read a fold's labels from them, which is one of the harms to be found.
    """

    def __init__(self, sample: Sample, widest: EncoderPlan, rng: np.random.Generator) -> None:
        self._sample, self._targets = sample, widest.targets
        self._halves = _halves(sample, _MOST_LABEL_VALUES // len(widest.targets.owners), rng)
        self._tested = np.concatenate([test for _, test in self._halves])
        # Trees need only the order, and ranks are finite.
        self._numbers = [np.unique(own, return_inverse=True)[1] for own in sample.numbers()]
        # What holds no label, or only earlier ones, can be made from all rows.
        whole = sample.plan_of(widest.keys, widest.stats)
        if sample.plan.time_column is None:
            apart = [
                k for k in whole.keys if stats_of(whole, k) != ("count",) or whole.has_child(k)
            ]
            plan = replace(
                whole, keys=tuple(apart), options=replace(whole.options, scheme=Folds(3))
            )
            self._apart = [_encode_apart(sample, plan, *half) for half in self._halves]
            counted = (k for k in whole.keys if whole.is_counted(k) or whole.has_child(k))
            whole = replace(whole, keys=tuple(counted))
        self._whole = {
            output: values
            for output, values in _columns(whole, fit_quietly(whole, sample.rows)[1]).items()
            if sample.plan.time_column or not output.measure.statistic.uses_labels
        }

    def losses(self, plan: EncoderPlan) -> Floats:
        """By tested row, weighted. Each target's are relative to those of its mean."""
        outputs = [_unnamed(output) for own in plan.outputs.values() for output in own]
        shared = [*self._numbers, *(self._whole[out] for out in outputs if out in self._whole)]
        apart, found = [output for output in outputs if output not in self._whole], []
        for half, rows in enumerate(self._halves):
            train, test = (
                np.column_stack(
                    [own[part] for own in shared] + [self._apart[half][side][out] for out in apart]
                )
                for side, part in enumerate(rows)
            )
            with threadpool_limits(1, "openmp"):
                found.append(np.sum(list(self._by_target(train, test, *rows)), axis=0))
        return np.asarray(np.concatenate(found) * self._sample.labels.weights()[self._tested])

    def gain(self, before: Floats, after: Floats) -> Gain:
        """From the `losses` of two plans."""
        fall, blocks = before - after, self._sample.blocks
        clusters = np.arange(len(fall)) if blocks is None else blocks[self._tested]
        z = np.copysign(clustered_z(fall.sum(), fall - fall.mean(), clusters), fall.sum())
        whole = self._sample.labels.weights()[self._tested].sum() * len(self._targets.each)
        worth = self._sample.n_rows * fall.sum() / (before.sum() + 0.01 * whole)
        return Gain(float(fall.sum() / whole), float(worth), float(z))

    def _by_target(
        self, train: Floats, test: Floats, seen: Integers, tested: Integers
    ) -> Iterator[Floats]:
        labels = self._sample.labels
        weight = labels.weights()[seen] / labels.weights().mean()
        weight = weight if labels.has_uneven_weights else None
        for target, values in zip(labels.targets.each, labels.values, strict=True):
            if not np.ptp(values[seen].astype(float)):
                yield np.zeros(len(tested))
            elif target.kind == "continuous":
                values = (values - values.mean()) / values.std()
                model = HistGradientBoostingRegressor(**_SETTINGS).fit(train, values[seen], weight)
                yield (model.predict(test) - values[tested]) ** 2
            else:
                model = HistGradientBoostingClassifier(**_SETTINGS).fit(train, values[seen], weight)
                chances = model.predict_proba(test) * (values[tested, None] == model.classes_)
                shares = np.unique(values, return_counts=True)[1] / len(values)
                yield np.log(np.maximum(chances.sum(axis=1), 1e-6)) / (shares @ np.log(shares))


def _halves(sample: Sample, most: int, rng: np.random.Generator) -> list[tuple[Integers, Integers]]:
    """Rows to train on and rows to test on, which share no block: at most ``most`` in all."""
    blocks = np.arange(sample.n_rows) if sample.blocks is None else sample.blocks
    in_time = sample.plan.time_column is not None
    order = blocks if in_time else rng.permutation(blocks.max() + 1)[blocks]
    rows = np.argsort(order, kind="stable")[-most:]
    cut = np.searchsorted(order[rows], order[rows[len(rows) // 2]]) or len(rows) // 2
    first, second = rows[:cut], rows[cut:]
    return [(first, second)] if in_time else [(first, second), (second, first)]


def _encode_apart(
    sample: Sample, plan: EncoderPlan, train: Integers, test: Integers
) -> list[dict[Output, Floats]]:
    """A plan's outputs for some rows, and for others that are new to it."""
    seen, new = (read_frame(sample.frame.native.take(rows)) for rows in (train, test))
    blocks = sample.blocks
    groups = None if blocks is None else np.unique(blocks[train], return_inverse=True)[1]
    rows = TrainingRows(seen, sample.labels.take(train), groups, sample.rows.seed)
    fitted, table = fit_quietly(plan, rows)
    return [_columns(plan, table), _columns(plan, memory.transform(fitted.served, new, 1))]


def _columns(plan: EncoderPlan, table: pa.Table) -> dict[Output, Floats]:
    outputs = (output for own in plan.outputs.values() for output in own)
    return {_unnamed(output): table[output.name].to_numpy() for output in outputs}


def _unnamed(output: Output) -> Output:
    """Its name depends on the key's other statistics."""
    return replace(output, name="")
