"""`compare`: cross-validation of encoders, each fitted inside the outer folds.

In every fold, one model is trained on the output of each encoder, and on ordinal codes as the
baseline. It is then scored on the held-out rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import make_frame
from meanfold.errors import DataError, ParameterError, WrongTypeError
from meanfold.keys import column_name
from meanfold.plan.options import Seed, one_of, seed_of
from meanfold.schemes import Cv, scheme_of
from meanfold.targets.target import Target
from meanfold.validation.encoded_rows import EncodedRows, as_features
from meanfold.validation.encoders import (
    Encoder,
    estimators_in,
    has_lags,
    looks_back,
    our_encoders,
    require_encoder,
)
from meanfold.validation.fitted_copy import FittedCopy, fit_takes
from meanfold.validation.labelled_rows import LabelledRows, read_labelled_rows
from meanfold.validation.outer_splits import outer_folds

BASELINE = "ordinal"
"""The name of the result's first row, in which no encoder is used."""

Scoring: TypeAlias = str | Callable[..., float] | None


class _FoldResult(NamedTuple):
    """How the model did with one encoder in one outer fold."""

    held_out_score: float
    training_score: float
    n_features: int


def compare(
    encoders: Mapping[str, Encoder],
    X: Any,
    y: Any,
    model: BaseEstimator | None = None,
    cv: Cv | None = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    scoring: Scoring = None,
    history: Literal["frozen", "refreshed"] = "frozen",
    target_type: str = "auto",
    random_state: Seed = 0,
) -> Any:
    """Find out which encoder gives the best model, fitting each inside every validation fold.

    All get the same folds and the same model. Text that an encoder passes through gets ordinal
    codes, dates are standardised, and missing values get the training median unless the model
    takes them. The encoders and the model are left as they are.

    Parameters
    ----------
    encoders : dict
        The encoders by name: meanfold's, or anything with ``fit`` and ``transform``.
    X : table
        The rows, in memory: a pandas, polars or PyArrow table, or a NumPy array.
    y : vector or column name
        The target.
    model : estimator, optional
        A classifier or regressor. The default is scikit-learn's histogram gradient boosting.
    cv : int, splitter or list of (train, test), optional
        The validation folds; by default 5, stratified for classes. If any encoder uses `Past`,
        every fold trains on earlier rows and tests on the next period.
    groups : vector or column name, optional
        The group of each row. A group stays in one fold. An encoder that takes groups is given
        them.
    sample_weight : vector or column name, optional
        The weight of each row, for the model, the score, and each encoder that takes weights.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is *skill*: the percentage of the best constant's loss
        that the model removes, with log loss for classes and squared error for amounts.
    history : {"frozen", "refreshed"}, default="frozen"
        Under `Past`, whether held-out rows see only the training labels, or also each other's as
        they become known. The model, and encoders without `Past`, stay as they were fitted.
        Lags never freeze, so an encoder that has them is always refreshed.
    target_type : {"auto", "binary", "multiclass", "continuous"}, default="auto"
        How the target is read, also by meanfold's encoders that state none. By default they guess,
        as in a pipeline, and the score follows the model, or else an encoder, or else that guess.
    random_state : int, NumPy generator or None, default=0
        The seed of the folds, and of a model that has none.

    Returns
    -------
    frame
        A row for the baseline, ``"ordinal"`` codes, then one for each encoder. ``mean`` and ``std``
        are of the held-out score over the folds; ``gain`` and ``gain_std`` of its difference from
        the baseline, fold by fold. ``train`` is the mean score on the training rows, and
        ``features`` the most columns that the model got.

    Examples
    --------
    >>> import pandas as pd, meanfold as mf
    >>> from sklearn.linear_model import Ridge
    >>> train = pd.DataFrame({"city": ["Lima", "Oslo", "Rome"] * 40, "rent": [1.5, 9.5, 4.5] * 40})
    >>> scores = mf.compare({"means": mf.TargetEncoder()}, train, "rent", Ridge())
    >>> scores[["encoder", "mean"]].round()
       encoder   mean
    0  ordinal    9.0
    1    means  100.0
    """
    _require_encoders(encoders)
    every_encoder = list(encoders.values())
    _require_history(history, every_encoder)
    _require_model(model)
    data = read_labelled_rows(
        every_encoder,
        X,
        y,
        sample_weight=sample_weight,
        groups=groups,
        target_type=target_type,
        model=model,
    )
    _require_one_target(data)
    seed = seed_of(random_state)
    hidden = _label_time_columns(data, *every_encoder)
    scorer = _ModelScorer(model, scoring, data, hidden, seed)
    # An encoder with the same seed draws its folds from another stream than this.
    splits = outer_folds(data, cv, np.random.default_rng([seed, 1]))

    baseline: list[_FoldResult] = []
    by_encoder: dict[str, list[_FoldResult]] = {name: [] for name in encoders}
    for fold, (train_rows, test_rows) in enumerate(splits, start=1):
        train = data.take(train_rows)
        test = data.take(test_rows)
        baseline.append(scorer.run(train, test, _unencoded(train), _unencoded(test)))
        for name, encoder in encoders.items():
            try:
                # Only the encoder that names a column of label times may read it.
                unread = hidden - _label_time_columns(data, encoder)
                earlier, later = train, test
                if unread:
                    blanked = _blanked(data, unread)
                    earlier, later = blanked.take(train_rows), blanked.take(test_rows)
                fitted = FittedCopy(encoder, earlier, seed)
                if has_lags(encoder) or (history == "refreshed" and looks_back(encoder)):
                    fitted.refresh(later)
                encoded_test = fitted.transform(later)
            except Exception as error:
                error.add_note(f"Raised by the encoder {name!r} in outer fold {fold}.")
                raise
            by_encoder[name].append(scorer.run(train, test, fitted.training, encoded_test))
    return make_frame(_result_columns(baseline, by_encoder), data.frame.library)


def _result_columns(
    baseline: list[_FoldResult], by_encoder: Mapping[str, list[_FoldResult]]
) -> dict[str, Any]:
    # Each of the three is an array by encoder and fold, with the baseline first.
    held_out, training, n_features = np.array([baseline, *by_encoder.values()]).transpose(2, 0, 1)
    gains = held_out - held_out[0]
    return {
        "encoder": [BASELINE, *map(str, by_encoder)],
        "mean": held_out.mean(axis=1),
        "std": _std_over_folds(held_out),
        "gain": gains.mean(axis=1),
        "gain_std": _std_over_folds(gains),
        "train": training.mean(axis=1),
        "features": n_features.max(axis=1).astype(np.int64),
    }


def _std_over_folds(scores: Floats) -> Floats:
    n_encoders, n_folds = scores.shape
    return scores.std(axis=1, ddof=1) if n_folds > 1 else np.full(n_encoders, np.nan)


def _unencoded(data: LabelledRows) -> EncodedRows:
    """The baseline's columns. `as_features` gives the text among them ordinal codes."""
    return EncodedRows(data.features(), None, len(data))


def _label_time_columns(data: LabelledRows, *encoders: Encoder) -> set[str]:
    """The columns that say when labels became known. No model would have them in time."""
    name_of = partial(column_name, data.frame.names, role="cv")
    columns = set()
    for encoder in our_encoders(*encoders):
        scheme = scheme_of(encoder.cv)
        if scheme.known_column is not None:
            columns.add(str(scheme.resolve(name_of).known_column))
    return columns


def _blanked(data: LabelledRows, columns: set[str]) -> LabelledRows:
    """Give all rows one value in some columns, which then keep their places but tell nothing."""
    events = None if data.events is None else _blanked(data.events, columns)
    return replace(data.with_values_of(np.zeros(len(data), np.intp), list(columns)), events=events)


def _require_encoders(encoders: object) -> None:
    if not isinstance(encoders, Mapping) or not encoders:
        raise WrongTypeError(
            "`encoders` must be a dict such as {{'default': TargetEncoder()}}.",
            "Give each encoder a name.",
            parameter="encoders",
        )
    if BASELINE in encoders:
        raise ParameterError(
            "{name!r} names the baseline that is always added.",
            "Use another name.",
            parameter="encoders",
            name=BASELINE,
        )
    for encoder in encoders.values():
        require_encoder(encoder)


def _require_history(history: str, encoders: list[Encoder]) -> None:
    one_of("history", history, ("frozen", "refreshed"))
    if history == "refreshed" and not any(map(looks_back, encoders)):
        raise ParameterError(
            "`history='refreshed'` needs a history, but no encoder keeps one.",
            "Give one of them `cv=Past(...)`.",
            parameter="history",
        )


def _require_model(model: object) -> None:
    if model is None:
        return
    is_estimator = hasattr(model, "__sklearn_tags__")
    if not is_estimator or not (is_classifier(model) or is_regressor(model)):
        raise WrongTypeError(
            "`model` must be a scikit-learn classifier or regressor, not {model!r}.",
            "Give one, or leave it out.",
            parameter="model",
            model=model,
        )


def _require_one_target(data: LabelledRows) -> None:
    n_targets = len(data.labels.values)
    if n_targets > 1:
        raise DataError(
            "`y` has {count} targets, but `compare` scores one.",
            "Choose one.",
            parameter="y",
            count=n_targets,
        )


class _ModelScorer:
    """Fits the model on the training rows of a fold, and scores it on both parts of the fold.

    The model never sees the ``hidden`` columns.
    """

    def __init__(
        self,
        model: BaseEstimator | None,
        scoring: Scoring,
        data: LabelledRows,
        hidden: set[str],
        seed: int,
    ) -> None:
        if model is None:
            model = _default_model(data)
        self._model = _seeded_copy(model, seed)
        self._scorer = None if scoring is None else get_scorer(scoring)
        self._hidden = hidden
        _require_suited_model(model, data.first_target, scoring)

        last_step = self._model
        self._weight_argument = "sample_weight"
        if isinstance(last_step, Pipeline):  # It hands weights to the step that is named with them.
            step_name, last_step = last_step.steps[-1]
            self._weight_argument = f"{step_name}__sample_weight"
        if _is_weighted(data) and not fit_takes(last_step, "sample_weight"):
            raise ParameterError(
                "{model} takes no `sample_weight`.",
                "Use another model, or leave the weights out.",
                parameter="sample_weight",
                model=type(last_step).__name__,
            )

    def run(
        self,
        train: LabelledRows,
        test: LabelledRows,
        encoded_train: EncodedRows,
        encoded_test: EncodedRows,
    ) -> _FoldResult:
        train_features, test_features = as_features(
            encoded_train,
            encoded_test,
            hidden=self._hidden,
            time_column=train.time_column,
            allow_missing=get_tags(self._model).input_tags.allow_nan,
        )
        weights = {self._weight_argument: train.labels.weight} if _is_weighted(train) else {}
        model = clone(self._model).fit(train_features, train.labels.values[0], **weights)
        return _FoldResult(
            held_out_score=self._score(model, test_features, test),
            training_score=self._score(model, train_features, train),
            n_features=train_features.shape[1],
        )

    def _score(self, model: BaseEstimator, features: Floats, data: LabelledRows) -> float:
        y = data.labels.values[0]
        if self._scorer is not None:
            weights = {"sample_weight": data.labels.weight} if _is_weighted(data) else {}
            return float(self._scorer(model, features, y, **weights))
        if y.min() == y.max():
            raise DataError(
                "A fold of {count:,} row(s) has a single value of the target, so a constant is "
                "perfect there and skill is not defined.",
                "Use fewer folds, or another `scoring`.",
                parameter="cv",
                count=len(y),
            )
        if data.first_target.kind == "continuous":
            return _skill_on_amounts(model, features, data)
        return _skill_on_classes(model, features, data)


def _skill_on_amounts(model: BaseEstimator, features: Floats, data: LabelledRows) -> float:
    """The percentage of the mean's squared error that the model removes."""
    y = data.labels.values[0]
    weight = data.labels.weights()
    model_loss = (y - model.predict(features)) ** 2 @ weight
    constant_loss = (y - np.average(y, weights=weight)) ** 2 @ weight
    return float(100 * (1 - model_loss / constant_loss))


def _skill_on_classes(model: BaseEstimator, features: Floats, data: LabelledRows) -> float:
    """The percentage that the model removes of the log loss of the classes' plain shares."""
    y = data.labels.values[0]
    weight = data.labels.weights()
    n_classes = max(y.max(), model.classes_.max()) + 1
    # A class that the training rows lack is given the chance of half a row.
    chances = np.full((len(y), n_classes), 0.5 / data.n_given)
    chances[:, model.classes_] = model.predict_proba(features)
    chance_of_label = chances[np.arange(len(y)), y].clip(np.finfo(float).eps)
    share_of_label = (np.bincount(y, weight) / weight.sum())[y]
    model_loss = np.log(chance_of_label) @ weight
    constant_loss = np.log(share_of_label) @ weight
    return float(100 * (1 - model_loss / constant_loss))


def _is_weighted(data: LabelledRows) -> bool:
    """Whether some weight is not 1. Labels hold weights of 1 once unlabelled rows are dropped."""
    return bool((data.labels.weights() != 1).any())


def _require_suited_model(model: BaseEstimator, target: Target, scoring: Scoring) -> None:
    has_classes = target.kind != "continuous"
    has_fractions = any(
        isinstance(label, float) and not label.is_integer() for label in target.classes
    )
    if is_classifier(model) and (has_fractions or not has_classes):
        raise ParameterError(
            "The model is a classifier, but the target {column!r} holds amounts.",
            "Use a regressor.",
            parameter="model",
            column=target.name,
        )
    if is_regressor(model) and has_classes:
        raise ParameterError(
            "The model is a regressor, but `target_type` is {kind!r}.",
            "Use a classifier.",
            parameter="model",
            kind=target.kind,
        )
    if has_classes and scoring is None and not hasattr(model, "predict_proba"):
        raise ParameterError(
            "Skill on classes needs probabilities, which {model} does not give.",
            "Use another model, or a scorer such as `scoring='accuracy'`.",
            parameter="model",
            model=type(model).__name__,
        )


def _seeded_copy(model: BaseEstimator, seed: int) -> BaseEstimator:
    """A copy of the model in which every step that left its seed open has this one."""
    model = clone(model)
    for step in estimators_in(model):
        params = step.get_params(deep=False)
        if "random_state" in params and params["random_state"] is None:
            step.set_params(random_state=seed % 2**32)
    return model


def _default_model(data: LabelledRows) -> BaseEstimator:
    """Boosting with small trees, whose leaves may be smaller in a small table."""
    if data.first_target.kind == "continuous":
        boosting = HistGradientBoostingRegressor
    else:
        boosting = HistGradientBoostingClassifier
    return boosting(
        max_iter=150,
        learning_rate=0.06,
        max_leaf_nodes=15,
        min_samples_leaf=min(max(len(data) // 25, 2), 40),
        l2_regularization=5.0,
        early_stopping=False,
    )
