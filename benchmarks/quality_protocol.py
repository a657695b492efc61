"""The protocol of the quality benchmark: data, outer folds, encoders, learners and the score."""

import json
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import model_selection, preprocessing
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline

MAX_ROWS = 30_000
OUTER_FOLDS = 3
LEARNERS = ("linear", "lightgbm", "catboost")
# "raw" hands the categorical columns to CatBoost as they are.
ENCODERS = ("sklearn", "raw", "default", "auto")
TARGET_TYPES = {"binary": "binary", "multiclass": "multiclass", "regression": "continuous"}


@dataclass(frozen=True)
class Split:
    """One outer fold of one data set."""

    task: str
    categorical: list[str]
    train: pd.DataFrame
    test: pd.DataFrame
    y_train: np.ndarray
    y_test: np.ndarray
    groups: np.ndarray | None


def read_manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())


@lru_cache(maxsize=1)
def read_splits(folder, name):
    """The outer folds of a seeded sample of one set."""
    about = read_manifest(folder)[name]
    data = pd.read_parquet(Path(folder) / f"{name}.parquet")
    data = data.sample(min(len(data), MAX_ROWS), random_state=0).reset_index(drop=True)
    # Missing is a level of its own for every encoder; CatBoost accepts it only as text.
    levels = data[about["categorical"]].astype("str").fillna("(missing)")
    X = pd.concat([levels, data[about["numeric"]].astype("float64")], axis=1)
    y = data[about["target"]].to_numpy()
    y = y.astype(float) if about["task"] == "regression" else np.unique(y, return_inverse=True)[1]
    # A group that is also a feature is there to be encoded, so the folds must not part it.
    grouped = about["group"] is not None and about["group"] not in X
    groups = pd.factorize(data[about["group"]])[0] if grouped else None
    kind = model_selection.GroupKFold if grouped else model_selection.KFold
    return [
        Split(
            about["task"],
            about["categorical"],
            X.iloc[train],
            X.iloc[test],
            y[train],
            y[test],
            groups[train] if grouped else None,
        )
        for train, test in kind(OUTER_FOLDS, shuffle=True, random_state=0).split(X, y, groups)
    ]


def encode(encoder, split, seed):
    """Training and test features. Every encoder is told the target type and the groups."""
    if encoder == "raw":
        return split.train, split.test
    if encoder == "sklearn":
        return _encode_with_sklearn(split, seed)
    import meanfold as mf

    kind = {"default": "TargetEncoder", "auto": "AutoTargetEncoder"}[encoder]
    fitted = getattr(mf, kind)(target_type=TARGET_TYPES[split.task], random_state=seed)
    train = fitted.fit_transform(split.train, split.y_train, groups=split.groups)
    return train.to_numpy(float), fitted.transform(split.test).to_numpy(float)


def _encode_with_sklearn(split, seed):
    if split.groups is not None:
        kind = model_selection.GroupKFold
    elif split.task == "regression":
        kind = model_selection.KFold
    else:
        kind = model_selection.StratifiedKFold
    splitter = kind(5, shuffle=True, random_state=seed)
    folds = list(splitter.split(split.train, split.y_train, split.groups))
    fitted = preprocessing.TargetEncoder(target_type=TARGET_TYPES[split.task], cv=folds)
    train = fitted.fit_transform(split.train[split.categorical], split.y_train)
    test = fitted.transform(split.test[split.categorical])
    return [
        np.hstack([encoded, frame.drop(columns=split.categorical).to_numpy(float)])
        for encoded, frame in ((train, split.train), (test, split.test))
    ]


def make_learner(learner, task, categorical=None):
    regression = task == "regression"
    if learner == "linear":
        model = Ridge() if regression else LogisticRegression(max_iter=1000)
        return make_pipeline(
            SimpleImputer(strategy="median"), preprocessing.StandardScaler(), model
        )
    if learner == "lightgbm":
        import lightgbm

        return (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(
            n_estimators=150,
            learning_rate=0.06,
            num_leaves=15,
            min_child_samples=40,
            reg_lambda=5,
            colsample_bytree=0.8,
            random_state=0,
            n_jobs=1,
            verbose=-1,
        )
    import catboost

    return (catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier)(
        iterations=300,
        learning_rate=0.08,
        depth=6,
        border_count=64,
        cat_features=categorical,
        random_seed=0,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )


def skill(model, test, split):
    """100 x (1 - loss / loss of the best constant), on the test rows."""
    y = split.y_test
    if split.task == "regression":
        return 100 * (1 - mean_squared_error(y, model.predict(test)) / y.var())
    shares = np.unique(y, return_counts=True)[1] / len(y)
    loss = log_loss(y, model.predict_proba(test), labels=np.unique(split.y_train))
    return 100 * (1 + loss / (shares @ np.log(shares)))


def timed(function, *args):
    """The function's result, then the seconds it took on the clock and on the CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = function(*args)
    return result, time.perf_counter() - clock, time.process_time() - cpu
