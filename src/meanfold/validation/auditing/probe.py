"""The probe: a small tree that predicts the label from the outputs of one key.

Its skill on fresh rows is the key's usefulness. If it does clearly better on the training rows,
their values hold something that new rows will lack, which is the "gap" test of an audit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from meanfold.data.arithmetic import Floats, Integers
from meanfold.validation.labelled_rows import LabelledRows

_GAP_ALLOWED = 1.0
"""Training values are never quite like new ones, so their skill may lead by this many points."""

_NOTABLE_SKILL = 0.1
"""A key with less skill than this on fresh rows is of no use, however sure that skill is."""

_REVERSED_Z = 2.5
"""The standard errors by which both correlations of a reversed output must differ from 0."""

_MOST_CLASSES = 10
"""The probe predicts only this many of the most frequent classes, which keeps it quick."""

_KEPT_QUANTILES = (0.005, 0.995)
"""Amounts are clipped to these quantiles, or a few outliers would decide every score."""

_LARGEST_FEATURE = 1e30
"""Features are clipped to this size, since trees refuse what overflows float32."""

_ROUNDING_OF_VALUES = 1e-13
"""Deviations below this share of their mean are rounding error."""

_ROUNDING_OF_CORRELATIONS = 1e-9
"""A correlation below this is rounding error, whose sign must not count."""


@dataclass(frozen=True)
class Scores:
    """How the probe did on some rows, compared with predicting the training mean.

    The sums are by independent unit: a group, a set of copies, or else a single row.
    """

    gain: Floats
    """The weighted squared error that the probe removes in each unit."""
    loss: Floats
    """The weighted squared error of the training mean in each unit."""
    weight: Floats
    """The weight of each unit."""
    predicted: Floats
    """Each row's prediction of the first label column, on the scale of that label."""
    best_skill: float
    """The skill for the target that is predicted best. With one target it is `skill`."""

    @property
    def skill(self) -> float:
        """The percentage of the squared error that the probe removes."""
        if not self.loss.any():
            return 0.0
        return float(100 * self.gain.sum() / self.loss.sum())

    @property
    def margin(self) -> float:
        """Two standard errors of the skill, which is a ratio of two sums over a sample of units."""
        if not self.loss.any():
            return 0.0
        spread = np.linalg.norm(100 * self.gain - self.skill * self.loss)
        return float(2 * spread / self.loss.sum())


class Probe:
    """Two trees, each fitted on one half of the training rows and scored on the other.

    No row is scored by a tree that saw it, so the probe's own overfitting never looks like a leak.
    ``outputs`` are the key's values in the training rows, and ``halves`` is 0 or 1 for each row.
    """

    def __init__(self, outputs: Floats, train: LabelledRows, halves: Integers) -> None:
        self._scaler = _LabelScaler(train)
        # Trees work in float32, and would lose small differences on a large offset.
        is_empty = np.isnan(outputs).all(axis=1, keepdims=True)
        self._offset = np.nanmedian(np.where(is_empty, 0, outputs), axis=1)
        spread = deviations(outputs).std(axis=1)
        self._scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)

        features = self._features(outputs)
        labels = self._scaler.scaled(train)
        weight = train.labels.weights()
        self._trees = []
        predicted = np.zeros_like(labels)
        for is_held in (halves == 0, halves != 0):
            seen = ~is_held
            tree = _small_tree(labels[seen]).fit(features[seen], labels[seen], weight[seen])
            predicted[is_held] = tree.predict(features[is_held]).reshape(-1, labels.shape[1])
            self._trees.append(tree)
        self._trust = _trust(predicted, labels, weight)
        self.training_scores = self._scores(self._trust * predicted, train)

    def score(self, outputs: Floats, fresh: LabelledRows) -> Scores:
        """Score the mean of the two trees on fresh rows, whose values are ``outputs``."""
        features = self._features(outputs)
        predicted = np.mean([tree.predict(features) for tree in self._trees], axis=0)
        return self._scores(self._trust * predicted.reshape(len(fresh), -1), fresh)

    def _features(self, outputs: Floats) -> Floats:
        standardised = (outputs.T - self._offset) * self._scale
        return np.asarray(np.clip(standardised, -_LARGEST_FEATURE, _LARGEST_FEATURE))

    def _scores(self, predicted: Floats, data: LabelledRows) -> Scores:
        labels = self._scaler.scaled(data)
        weight = data.labels.weights()
        # The labels are centred, so the training mean predicts 0.
        errors_of_mean = labels**2
        errors_of_probe = (labels - predicted) ** 2
        loss = errors_of_mean.sum(axis=1)
        gain = loss - errors_of_probe.sum(axis=1)

        units = np.arange(len(data))
        if data.units is not None:
            units = np.unique(data.units, return_inverse=True)[1]

        loss_by_target = np.bincount(self._scaler.owners, weight @ errors_of_mean)
        left_by_target = np.bincount(self._scaler.owners, weight @ errors_of_probe)
        varies = loss_by_target > 0
        best_share = np.max(1 - left_by_target[varies] / loss_by_target[varies], initial=0)
        return Scores(
            gain=np.asarray(np.bincount(units, weight * gain), float),
            loss=np.asarray(np.bincount(units, weight * loss), float),
            weight=np.asarray(np.bincount(units, weight), float),
            predicted=self._scaler.first_unscaled(predicted),
            best_skill=float(100 * best_share),
        )


def _small_tree(labels: Floats) -> DecisionTreeRegressor:
    """An unfitted tree for labels by row and column, which makes few splits on noise."""
    n_rows, n_columns = labels.shape
    # The best of many splits gains about this much by chance.
    gain_by_chance = labels.var(axis=0).mean() * np.log(n_rows) / n_rows / np.sqrt(n_columns)
    return DecisionTreeRegressor(
        max_leaf_nodes=64,
        min_samples_leaf=max(int(np.sqrt(n_rows) / 4), 2),
        min_impurity_decrease=gain_by_chance,
        random_state=0,
    )


def _trust(predicted: Floats, labels: Floats, weight: Floats) -> float:
    """The factor from 0 to 1 on the predictions that fits the training labels best.

    It shrinks the trees as far as those labels fail to bear them out, as tuning a model would.
    """
    weighted = predicted * weight[:, None]
    squares = (weighted * predicted).sum()
    if not squares:
        return 0.0
    return float(np.clip((weighted * labels).sum() / squares, 0, 1))


def gap_p_value(training: Scores, fresh: Scores) -> float:
    """A one-sided t-test of "training rows gain at most `_GAP_ALLOWED` more than fresh ones"."""
    freedom = min(len(training.gain), len(fresh.gain)) - 1
    if freedom < 1 or training.skill - fresh.skill <= _GAP_ALLOWED:
        return 1.0
    total_weight = training.weight.sum() + fresh.weight.sum()
    total_loss = training.loss.sum() + fresh.loss.sum()
    allowed = _GAP_ALLOWED / 100 * total_loss / total_weight
    excess = _mean_gain(training) - _mean_gain(fresh) - allowed

    # Gains are skewed, so a side that happens to lack the large ones understates its own variance.
    # Each side therefore gets the larger of its own and its share of the pooled variance.
    pooled_scatter = _scatter(training) + _scatter(fresh)
    variance = 0.0
    for side in (training, fresh):
        weight = side.weight.sum()
        variance += max(_scatter(side), pooled_scatter * weight / total_weight) / weight**2
    if variance == 0:
        return 0.0 if excess > 0 else 1.0
    return float(stats.t.sf(excess / np.sqrt(variance), freedom))


def _mean_gain(scores: Scores) -> float:
    return float(scores.gain.sum() / scores.weight.sum())


def _scatter(scores: Scores) -> float:
    """The sum of squares of what each unit gains beyond the mean gain for its weight."""
    return float(((scores.gain - _mean_gain(scores) * scores.weight) ** 2).sum())


def has_signal(training: Scores, fresh: Scores) -> bool:
    """Whether fresh rows gain, and all rows together gain two standard errors or more."""
    gain = np.concatenate([training.gain, fresh.gain])
    is_beyond_chance = bool(gain.sum() > 2 * gain.std() * np.sqrt(len(gain)))
    return fresh.skill >= _NOTABLE_SKILL and is_beyond_chance


def is_reversed(
    train_outputs: Floats, fresh_outputs: Floats, train: LabelledRows, fresh: LabelledRows
) -> bool:
    """Whether the output that best follows the label on fresh rows runs against it in training."""

    def z_scores(outputs: Floats, data: LabelledRows) -> Floats:
        """Each output's correlation with each label column, in standard errors."""
        labels = deviations(np.concatenate(label_columns(data, train)))
        return np.ravel(correlations(deviations(outputs), labels) * np.sqrt(len(data)))

    fresh_scores = z_scores(fresh_outputs, fresh)
    best = np.argmax(np.abs(fresh_scores))
    fresh_z = fresh_scores[best]
    train_z = z_scores(train_outputs, train)[best]
    return bool(train_z * fresh_z < 0 and min(abs(train_z), abs(fresh_z)) > _REVERSED_Z)


def label_columns(
    data: LabelledRows, train: LabelledRows, most_classes: int = _MOST_CLASSES
) -> list[Floats]:
    """The labels of ``data``, as an array for each target.

    A multi-class target has a 0/1 column for each of the classes most frequent in ``train``.
    """
    columns = []
    for index, target in enumerate(data.labels.targets.each):
        values = data.labels.values[index]
        if target.kind == "multiclass":
            class_sizes = np.bincount(train.labels.values[index])
            frequent = np.argsort(-class_sizes, kind="stable")[:most_classes]
            columns.append((values == frequent[:, None]).astype(float))
        else:
            columns.append(values[None].astype(float))
    return columns


def deviations(values: Floats) -> Floats:
    """Each column less its mean, with 0 where a value is missing.

    A column that varies only by rounding error becomes 0 too.
    """
    is_known = ~np.isnan(values)
    result = np.where(is_known, values, 0)
    mean = result.sum(axis=1, keepdims=True) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    result -= mean
    result *= is_known
    result[np.abs(result).max(axis=1) <= _ROUNDING_OF_VALUES * np.abs(mean[:, 0])] = 0
    return result


def correlations(outputs: Floats, labels: Floats) -> Floats:
    """The correlation of each output with each label column. Both must be `deviations`."""
    products = outputs @ labels.T
    bound = np.outer(np.linalg.norm(outputs, axis=1), np.linalg.norm(labels, axis=1))
    is_clear = np.abs(products) > _ROUNDING_OF_CORRELATIONS * bound
    return np.asarray(np.divide(products, bound, out=np.zeros_like(bound), where=is_clear))


@dataclass(frozen=True)
class _Scale:
    """How the columns of one target are clipped, centred and divided."""

    low: float
    high: float
    means: Floats
    spread: float

    @classmethod
    def of(cls, columns: Floats, weight: Floats, *, clip: bool) -> "_Scale":
        low, high = -np.inf, np.inf
        if clip:
            lower, upper = np.quantile(columns, _KEPT_QUANTILES)
            if lower < upper:
                low, high = lower, upper
        columns = columns.clip(low, high)
        means = np.average(columns, axis=1, weights=weight)[:, None]
        spread = np.sqrt(np.average((columns - means) ** 2, axis=1, weights=weight).sum())
        return cls(low, high, means, spread or 1.0)

    def apply(self, columns: Floats) -> Floats:
        return np.asarray((columns.clip(self.low, self.high) - self.means) / self.spread)


class _LabelScaler:
    """Standardises each target on the training rows, so that all targets count alike."""

    def __init__(self, train: LabelledRows) -> None:
        self._train = train
        weight = train.labels.weights()
        by_target = zip(train.labels.targets.each, label_columns(train, train), strict=True)
        self._scales = [
            _Scale.of(columns, weight, clip=target.kind == "continuous")
            for target, columns in by_target
        ]
        widths = [len(scale.means) for scale in self._scales]
        self.owners = np.repeat(np.arange(len(widths)), widths)
        """The number of the target that each label column belongs to."""

    def scaled(self, data: LabelledRows) -> Floats:
        """The scaled labels by row and column, as a tree takes them."""
        by_target = zip(self._scales, label_columns(data, self._train), strict=True)
        scaled = [scale.apply(columns) for scale, columns in by_target]
        return np.ascontiguousarray(np.concatenate(scaled).T)

    def first_unscaled(self, labels: Floats) -> Floats:
        """The first column of scaled labels, back on the scale of its target."""
        scale = self._scales[0]
        return np.asarray(labels[:, 0] * scale.spread + scale.means[0])
