"""Skill of AutoTargetEncoder on tables as read_csv gives them, beside other automatic encoders.

    python benchmarks/raw_tables.py DATA --cache RESULTS

DATA is that of quality.py. Each set keeps all its columns, and goes through a CSV file. Results
are kept in RESULTS, and the report shows all that are there. So the peers can run in an
environment of their own (`pip install skrub catboost lightgbm autogluon.features`) with
`--encoders skrub catboost tabprep`. Pass `--redo` after changing the search.
"""

import argparse
import io
import json
import sys
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from quality import markdown
from quality_protocol import (
    MAX_ROWS,
    OUTER_FOLDS,
    TARGET_TYPES,
    Split,
    make_learner,
    read_manifest,
    skill,
    timed,
)

SETS = (
    *("amazon_access", "kick", "hotel_bookings", "credit_fraud", "netflix_audience", "flights"),
    *("employee_salaries", "movielens", "avocado", "board_games", "open_payments", "airbnb_nyc"),
)


@lru_cache(maxsize=1)
def read_splits(folder, name, rows=MAX_ROWS):
    about = read_manifest(folder)[name]
    data = pd.read_parquet(Path(folder) / f"{name}.parquet")
    text = data.sample(min(len(data), rows), random_state=0).to_csv(index=False)
    X = pd.read_csv(io.StringIO(text), low_memory=False)
    y = X.pop(about["target"]).to_numpy()
    y = y.astype(float) if about["task"] == "regression" else np.unique(y, return_inverse=True)[1]
    texts = list(X.select_dtypes(exclude=["number", "bool"]))
    return [
        Split(about["task"], texts, X.iloc[train], X.iloc[test], y[train], y[test], None)
        for train, test in KFold(OUTER_FOLDS, shuffle=True, random_state=0).split(X)
    ]


def auto(split, seed):
    import meanfold as mf

    encoder = mf.AutoTargetEncoder(
        target_type=TARGET_TYPES[split.task], random_state=seed, progress=False
    )
    train = encoder.fit_transform(split.train, split.y_train)
    return train.to_numpy(float), encoder.transform(split.test).to_numpy(float)


def skrub(split, seed):
    from skrub import TableVectorizer

    np.random.seed(seed)  # noqa: NPY002 (its default encoder of text draws from this)
    encoder = TableVectorizer()
    train = encoder.fit_transform(split.train, split.y_train)
    return train.to_numpy(float), encoder.transform(split.test).to_numpy(float)


def catboost(split, seed):
    """No encoder: CatBoost takes the text columns as categories."""
    missing = dict.fromkeys(split.categorical, "(missing)")
    return split.train.fillna(missing), split.test.fillna(missing)


def tabprep(split, seed):
    """AutoGluon's own reading of a table, then the generators of its portfolio's best LightGBM."""
    from autogluon.features import generators as ag

    task = {"target_type": split.task, "random_state": seed, "verbosity": 0}
    crosses = ag.CategoricalInteractionFeatureGenerator(passthrough=True, **task)
    means = ag.OOFTargetEncodingFeatureGenerator(**task)
    added = [
        ag.GroupByFeatureGenerator(max_features=100, **task),
        ag.RandomSubsetFeatureCompressionGenerator(**task),
        ag.ArithmeticFeatureGenerator(max_new_feats=200, **task),
        ag.BulkFeatureGenerator([[crosses], [means]], verbosity=0),
    ]
    numbers = {"invalid_raw_types": ["category", "object"]}
    steps = [
        ag.AutoMLPipelineFeatureGenerator(verbosity=0),
        ag.BulkFeatureGenerator([added], passthrough=True, passthrough_types=numbers, verbosity=0),
    ]
    train, test = split.train.reset_index(drop=True), split.test.reset_index(drop=True)
    for step in steps:
        train, test = step.fit_transform(train, y=pd.Series(split.y_train)), step.transform(test)
    return train.to_numpy(float), test.to_numpy(float)


ENCODERS = {encode.__name__: encode for encode in (auto, skrub, catboost, tabprep)}


def measure(encoder, split, seed):
    (train, test), _, encoder_cpu = timed(ENCODERS[encoder], split, seed)
    if encoder == "catboost":
        model = make_learner("catboost", split.task, split.categorical)
    else:
        model = make_learner("lightgbm", split.task)
    _, _, learner_cpu = timed(model.fit, train, split.y_train)
    cpu = learner_cpu if encoder == "catboost" else encoder_cpu
    return {"skill": skill(model, test, split), "columns": train.shape[1], "cpu": cpu}


def report(cache):
    """Markdown tables. A gain is measured on the folds that both encoders have run."""
    results = pd.DataFrame(
        dict(zip(["set", "fold", "seed", "encoder"], path.stem.split("."), strict=True))
        | json.loads(path.read_text())
        for path in sorted(cache.glob("*.json"))
    )
    skills = results.pivot_table("skill", ["set", "fold"], "encoder")
    if "auto" in skills:
        peers = skills.drop(columns="auto")
        skills = skills[["auto"]].join(peers.rsub(skills["auto"], axis=0).add_prefix("over "))
    skills = skills.groupby("set").mean()
    skills.loc["mean"] = skills.mean()
    seconds = results.pivot_table("cpu", "set", "encoder")
    heading = "CPU seconds to encode, and for CatBoost to fit:\n"
    return "\n".join(["Skill:\n", markdown(skills, "+.2f"), heading, markdown(seconds, ".1f")])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="folder of Parquet files and manifest.json")
    parser.add_argument("--cache", type=Path, required=True, help="folder for the results")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=["auto"])
    parser.add_argument("--redo", action="store_true", help="ignore the cache")
    parser.add_argument("--rows", type=int, default=MAX_ROWS, help="needs a cache of its own")
    parser.add_argument("--folds", type=int, choices=range(1, OUTER_FOLDS + 1), default=OUTER_FOLDS)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for name, fold, seed, encoder in product(
        options.sets, range(options.folds), range(options.seeds), options.encoders
    ):
        path = options.cache / f"{name}.{fold}.{seed}.{encoder}.json"
        if options.redo or not path.exists():
            with threadpool_limits(1):
                measures = measure(
                    encoder, read_splits(options.data, name, options.rows)[fold], seed
                )
            path.write_text(json.dumps(measures))
            print(f"{path.stem}: {measures['skill']:.2f}", file=sys.stderr)
    print(report(options.cache))


if __name__ == "__main__":
    main()
