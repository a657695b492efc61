"""Cross-validation of encoders, each fitted inside the outer folds."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from meanfold.data.arithmetic import Floats
from meanfold.data.frames import make_frame
from meanfold.errors import MeanfoldError, ParameterError, WrongTypeError
from meanfold.keys import column_name
from meanfold.plan.options import Seed, one_of, seed_of
from meanfold.schemes import Cv, scheme_of
from meanfold.validation.encoded_rows import EncodedRows, as_features
from meanfold.validation.encoders import (
    Encoder,
    estimators_in,
    looks_back,
    our_encoders,
    require_encoder,
    stated_pos_label,
    stated_target_type,
)
from meanfold.validation.fitted_copy import FittedCopy, takes
from meanfold.validation.labelled_rows import LabelledRows, read_labelled_rows
from meanfold.validation.outer_splits import outer_folds

BASELINE = "ordinal"

Scoring: TypeAlias = str | Callable[..., float] | None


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
    _require_history(history, list(encoders.values()))
    data = _read(list(encoders.values()), X, y, model, sample_weight, groups, target_type)
    seed = seed_of(random_state)
    hidden = _label_time_columns(data, *encoders.values())
    score = _ModelScorer(model, scoring, data, hidden, seed)
    splits = outer_folds(data, cv, np.random.default_rng([seed, 1]))
    names = [BASELINE, *map(str, encoders)]
    results = np.empty((3, len(names), len(splits)))
    for fold, split in enumerate(splits):
        train, test = (data.take(rows) for rows in split)
        plain = (EncodedRows(side.features(), None, len(side)) for side in (train, test))
        results[:, 0, fold] = score(train, test, *plain)
        for row, (name, encoder) in enumerate(encoders.items(), 1):
            try:
                seen = _blanked(data, hidden - _label_time_columns(data, encoder))
                earlier, later = (train, test) if seen is data else map(seen.take, split)
                fitted = FittedCopy(encoder, earlier, seed)
                if history == "refreshed" and looks_back(encoder):
                    fitted.refresh(later)
                outputs = fitted.training, fitted.transform(later)
            except Exception as error:
                error.add_note(f"Raised by the encoder {name!r} in outer fold {fold + 1}.")
                raise
            results[:, row, fold] = score(train, test, *outputs)
    scores, training, widths = results
    gains = scores - scores[0]
    columns = {
        "encoder": names,
        "mean": scores.mean(axis=1),
        "std": _spread(scores),
        "gain": gains.mean(axis=1),
        "gain_std": _spread(gains),
        "train": training.mean(axis=1),
        "features": widths.max(axis=1).astype(np.int64),
    }
    return make_frame(columns, data.frame.library)


def _require_encoders(encoders: object) -> None:
    if not isinstance(encoders, Mapping) or not encoders:
        raise WrongTypeError("encoders must be a dict such as {'default': TargetEncoder()}.")
    if BASELINE in encoders:
        raise MeanfoldError(
            f"{BASELINE!r} names the baseline that is always added. Use another name."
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


def _label_time_columns(data: LabelledRows, *encoders: Encoder) -> set[str]:
    """The columns that say when labels became known. No model would have them in time."""
    name_of = partial(column_name, data.frame.names, role="cv")
    schemes = (scheme_of(step.cv) for step in our_encoders(*encoders))
    return {str(s.resolve(name_of).known_column) for s in schemes if s.known_column is not None}


def _blanked(data: LabelledRows, columns: set[str]) -> LabelledRows:
    """With one value in all rows of some columns, which so keep their places but tell nothing."""
    return data.with_values_of(np.zeros(len(data), np.intp), list(columns)) if columns else data


def _read(
    encoders: list[Encoder],
    X: Any,
    y: Any,
    model: BaseEstimator,
    weight: Any,
    groups: Any,
    target_type: str,
) -> LabelledRows:
    is_estimator = hasattr(model, "__sklearn_tags__")
    if model is not None and not (is_estimator and (is_classifier(model) or is_regressor(model))):
        raise WrongTypeError(
            f"model must be a scikit-learn classifier or regressor, not {model!r}."
        )
    kind = target_type
    if model is None:
        kind = stated_target_type(encoders, target_type)
    elif kind == "auto" and is_classifier(model) and stated_pos_label(*encoders) is not None:
        kind = "binary"
    elif kind == "auto":
        kind = "continuous" if is_regressor(model) else "multiclass"
    data = read_labelled_rows(encoders, X, y, weight, groups, kind, target_type)
    if (n_targets := len(data.labels.values)) > 1:
        raise MeanfoldError(f"y has {n_targets} targets, but compare scores one. Choose one.")
    is_from_model = model is not None and target_type == "auto"
    if is_from_model and kind == "multiclass" and len(data.first_target.classes) == 2:
        return read_labelled_rows(encoders, X, y, weight, groups, "binary", target_type)
    return data


class _ModelScorer:
    """Fits the model on the training rows of a fold, and scores it on both parts."""

    def __init__(
        self,
        model: BaseEstimator,
        scoring: Scoring,
        data: LabelledRows,
        hidden: set[str],
        seed: int,
    ) -> None:
        target, self.hidden = data.first_target, hidden
        self.has_classes = target.kind != "continuous"
        if model is None:
            model = _default_model(self.has_classes, len(data))
        self.model = clone(model)
        for step in estimators_in(self.model):
            if step.get_params(deep=False).get("random_state", 0) is None:
                step.set_params(random_state=seed % 2**32)
        self.scorer = None if scoring is None else get_scorer(scoring)
        fractional = any(isinstance(c, float) and not c.is_integer() for c in target.classes)
        if is_classifier(model) and (fractional or not self.has_classes):
            raise MeanfoldError(
                f"The model is a classifier, but the target {target.name!r} holds amounts. Use a "
                "regressor."
            )
        if is_regressor(model) and self.has_classes:
            raise MeanfoldError(
                f"The model is a regressor, but target_type is {target.kind!r}. Use a classifier."
            )
        if self.has_classes and scoring is None and not hasattr(model, "predict_proba"):
            raise MeanfoldError(
                f"Skill on classes needs probabilities, which {type(model).__name__} does not "
                "give. Use another model, or a scorer such as scoring='accuracy'."
            )
        # A pipeline hands weights to the step that is named before them.
        final, self.weight_name = self.model, "sample_weight"
        if isinstance(final, Pipeline):
            step, final = final.steps[-1]
            self.weight_name = f"{step}__sample_weight"
        if _weights(data) is not None and not takes(final, "sample_weight"):
            raise MeanfoldError(
                f"{type(final).__name__} takes no sample_weight. Use another model, or leave the "
                "weights out."
            )

    def __call__(
        self, train: LabelledRows, test: LabelledRows, training: EncodedRows, encoded: EncodedRows
    ) -> tuple[float, float, int]:
        """The held-out score, the training score and the number of features."""
        allow_missing = get_tags(self.model).input_tags.allow_nan
        known, new = as_features(
            training, encoded, self.hidden, train.time_column, allow_missing=allow_missing
        )
        weights = {} if _weights(train) is None else {self.weight_name: _weights(train)}
        model = clone(self.model).fit(known, train.labels.values[0], **weights)
        return self._score(model, new, test), self._score(model, known, train), known.shape[1]

    def _score(self, model: BaseEstimator, features: Floats, data: LabelledRows) -> float:
        y, weight = data.labels.values[0], data.labels.weights()
        if self.scorer is not None:
            weights = {} if _weights(data) is None else {"sample_weight": weight}
            return float(self.scorer(model, features, y, **weights))
        if y.min() == y.max():
            raise MeanfoldError(
                f"A fold of {len(y):,} row(s) has a single value of the target, so a constant is "
                "perfect there and skill is not defined. Use fewer folds, or another scoring."
            )
        if not self.has_classes:
            loss, constant = (y - model.predict(features)) ** 2, y - np.average(y, weights=weight)
            return float(100 * (1 - loss @ weight / (constant**2 @ weight)))
        # A class that the training rows lack is given the chance of half a row.
        chances = np.full((len(y), max(y.max(), model.classes_.max()) + 1), 0.5 / data.n_given)
        chances[:, model.classes_] = model.predict_proba(features)
        own = chances[np.arange(len(y)), y].clip(np.finfo(float).eps)
        shares = (np.bincount(y, weight) / weight.sum())[y]
        return float(100 * (1 - np.log(own) @ weight / (np.log(shares) @ weight)))


def _weights(data: LabelledRows) -> Floats | None:
    """None where all are 1, as when rows without a label were the only ones to differ."""
    return None if (data.labels.weights() == 1).all() else data.labels.weight


def _default_model(has_classes: bool, n_rows: int) -> BaseEstimator:
    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    return kind(
        max_iter=150,
        learning_rate=0.06,
        max_leaf_nodes=15,
        min_samples_leaf=min(max(n_rows // 25, 2), 40),
        l2_regularization=5.0,
        early_stopping=False,
    )


def _spread(scores: Floats) -> Floats:
    return scores.std(axis=1, ddof=1) if scores.shape[1] > 1 else np.full(len(scores), np.nan)
