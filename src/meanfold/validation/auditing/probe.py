"""A small tree that predicts the label from one key's outputs, on training rows and fresh ones."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from meanfold.data.arithmetic import Floats, Integers
from meanfold.validation.encoded_rows import centred, leaning
from meanfold.validation.labelled_rows import LabelledRows

GAP_ALLOWED = 1.0
"""Points of skill. Training and fresh rows never have quite the same distribution of values."""
_MOST_CLASSES = 10
_NOTABLE_SKILL = 0.1
_REVERSED_Z = 2.5
TOO_GOOD_SKILL = 90
"""A key that is known before the label seldom says so much of it alone."""


@dataclass(frozen=True)
class Scores:
    """What the probe gained over the training mean on some rows, summed by independent unit."""

    gain: Floats
    loss: Floats
    """Of the training mean."""
    weight: Floats
    predicted: Floats
    """By row: the first label column, on its own scale."""
    best_skill: float
    """The skill for the target that is predicted best. With one target it is `skill`."""

    @property
    def skill(self) -> float:
        """The percentage of the squared error that the probe removes."""
        return float(100 * self.gain.sum() / self.loss.sum()) if self.loss.any() else 0.0

    @property
    def margin(self) -> float:
        """Two standard errors of the skill, as these rows or groups are a sample."""
        spread = np.linalg.norm(100 * self.gain - self.skill * self.loss)
        return float(2 * spread / self.loss.sum()) if self.loss.any() else 0.0


class Probe:
    """Trees fitted on halves of the training rows, so that no row is scored by its own tree."""

    def __init__(self, values: Floats, train: LabelledRows, halves: Integers) -> None:
        self._scaler = _LabelScaler(train)
        known = np.where(np.isnan(values).all(axis=1, keepdims=True), 0, values)
        spread = centred(values).std(axis=1)
        # Trees work in float32, and would lose small differences on a large offset.
        self._offset = np.nanmedian(known, axis=1)
        self._scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        features, labels = self._features(values), self._scaler(train)
        weight = train.labels.weights()
        self._trees, predicted = [], np.zeros_like(labels)
        for held in (halves == 0, halves != 0):
            tree = _tree(labels[~held]).fit(features[~held], labels[~held], weight[~held])
            predicted[held] = tree.predict(features[held]).reshape(-1, labels.shape[1])
            self._trees.append(tree)
        # Trust the trees as far as the training rows bear them out, as tuning a model would.
        weighted = predicted * weight[:, None]
        energy = (weighted * predicted).sum()
        self._trust = np.clip((weighted * labels).sum() / energy, 0, 1) if energy else 0.0
        self.training = self._scores(self._trust * predicted, train)

    def score(self, values: Floats, fresh: LabelledRows) -> Scores:
        features = self._features(values)
        predicted = np.mean([tree.predict(features) for tree in self._trees], axis=0)
        return self._scores(self._trust * predicted.reshape(len(fresh), -1), fresh)

    def _scores(self, predicted: Floats, data: LabelledRows) -> Scores:
        labels, weight = self._scaler(data), data.labels.weights()
        units = np.arange(len(data)) if data.units is None else data.units
        units = np.unique(units, return_inverse=True)[1]
        before, after = labels**2, (labels - predicted) ** 2
        loss = before.sum(axis=1)
        gain = loss - after.sum(axis=1)
        gains, losses, weights = (
            np.asarray(np.bincount(units, weight * term), float) for term in (gain, loss, 1.0)
        )
        whole, left = (np.bincount(self._scaler.owners, weight @ e) for e in (before, after))
        best_skill = 100 * np.max(1 - left[whole > 0] / whole[whole > 0], initial=0)
        return Scores(gains, losses, weights, self._scaler.restore(predicted), float(best_skill))

    def _features(self, values: Floats) -> Floats:
        return np.asarray(np.clip((values.T - self._offset) * self._scale, -1e30, 1e30))


def gap_p_value(training: Scores, fresh: Scores) -> float:
    """A one-sided t-test of "training rows gain at most `GAP_ALLOWED` more than fresh ones"."""
    both = (training, fresh)
    freedom = min(len(side.gain) for side in both) - 1
    if freedom < 1 or training.skill - fresh.skill <= GAP_ALLOWED:
        return 1.0
    weight = sum(side.weight.sum() for side in both)
    means = [side.gain.sum() / side.weight.sum() for side in both]
    squares = [((e.gain - m * e.weight) ** 2).sum() for e, m in zip(both, means, strict=True)]
    # Gains are skewed, so a side that happens to lack the large ones understates its own variance.
    # Each side therefore gets the larger of its own and the pooled variance.
    variance = sum(
        max(own, sum(squares) * side.weight.sum() / weight) / side.weight.sum() ** 2
        for own, side in zip(squares, both, strict=True)
    )
    excess = means[0] - means[1] - GAP_ALLOWED / 100 * sum(e.loss.sum() for e in both) / weight
    if variance == 0:
        return float(excess <= 0)
    return float(stats.t.sf(excess / np.sqrt(variance), freedom))


def has_signal(training: Scores, fresh: Scores) -> bool:
    """Whether fresh rows gain, and all rows together gain two standard errors or more."""
    gain = np.concatenate([training.gain, fresh.gain])
    return fresh.skill >= _NOTABLE_SKILL and bool(gain.sum() > 2 * gain.std() * np.sqrt(len(gain)))


def is_reversed(
    training: Floats, fresh: Floats, train_rows: LabelledRows, fresh_rows: LabelledRows
) -> bool:
    """Whether the output that best follows the label on fresh rows runs against it in training."""
    scores = []
    for values, rows in ((training, train_rows), (fresh, fresh_rows)):
        labels = centred(np.concatenate(label_columns(rows, train_rows)))
        scores.append((leaning(centred(values), labels) * np.sqrt(len(rows))).ravel())
    best = np.argmax(np.abs(scores[1]))
    before, after = (side[best] for side in scores)
    return bool(before * after < 0 and min(abs(before), abs(after)) > _REVERSED_Z)


def label_columns(
    data: LabelledRows, like: LabelledRows, most_classes: int = _MOST_CLASSES
) -> list[Floats]:
    """For each target, by column and row: the label, or the classes most frequent in ``like``."""
    columns = []
    every = zip(data.labels.targets.each, data.labels.values, like.labels.values, strict=True)
    for target, values, model in every:
        if target.kind == "multiclass":
            frequent = np.argsort(-np.bincount(model), kind="stable")[:most_classes]
            columns.append((values == frequent[:, None]).astype(float))
        else:
            columns.append(values[None].astype(float))
    return columns


class _LabelScaler:
    """Labels by row and column, centred, with each target at variance 1 on the training rows."""

    def __init__(self, train: LabelledRows) -> None:
        self._train, self._forms = train, []
        weight = train.labels.weights()
        for target, columns in zip(
            train.labels.targets.each, label_columns(train, train), strict=True
        ):
            low, high = -np.inf, np.inf
            if target.kind == "continuous":  # or a few outliers would decide every score
                tails = np.quantile(columns, [0.005, 0.995])
                low, high = tails if tails[0] < tails[1] else (low, high)
            columns = columns.clip(low, high)
            mean = np.average(columns, axis=1, weights=weight)[:, None]
            spread = np.sqrt(np.average((columns - mean) ** 2, axis=1, weights=weight).sum())
            self._forms.append((low, high, mean, spread or 1.0))
        widths = [len(mean) for _, _, mean, _ in self._forms]
        self.owners = np.repeat(np.arange(len(widths)), widths)
        """The target of each label column."""

    def __call__(self, data: LabelledRows) -> Floats:
        targets = zip(label_columns(data, self._train), self._forms, strict=True)
        scaled = [(values.clip(low, high) - mean) / sd for values, (low, high, mean, sd) in targets]
        return np.ascontiguousarray(np.concatenate(scaled).T)

    def restore(self, labels: Floats) -> Floats:
        """The first column on its own scale."""
        _, _, mean, spread = self._forms[0]
        return np.asarray(labels[:, 0] * spread + mean[0])


def _tree(labels: Floats) -> DecisionTreeRegressor:
    n_rows, width = labels.shape
    return DecisionTreeRegressor(
        max_leaf_nodes=64,
        min_samples_leaf=max(int(np.sqrt(n_rows) / 4), 2),
        # About what the best of many splits gains by chance.
        min_impurity_decrease=labels.var(axis=0).mean() * np.log(n_rows) / n_rows / np.sqrt(width),
        random_state=0,
    )
