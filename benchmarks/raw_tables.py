"""Skill of AutoTargetEncoder on tables as read_csv gives them, beside other automatic encoders.

    python benchmarks/raw_tables.py DATA --cache RESULTS

DATA is that of quality.py. Each set keeps all its columns, and goes through a CSV file. Results
are kept in RESULTS, and the report shows all that are there for the sets. So the peers can run in
an environment of their own (`pip install skrub catboost lightgbm autogluon.features`) with
`--encoders skrub catboost tabprep`. Pass `--redo` after changing the search.

`--sets files` takes the untidy files in DATA/raw, which raw_files.py lists. `--sets forward` splits
the dated tables in time: each of the last three fifths of the rows is scored from all before it.
"""

import argparse
import io
import json
import sys
from dataclasses import replace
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
from raw_files import FILES, read_file

SETS = (
    *("amazon_access", "kick", "hotel_bookings", "credit_fraud", "netflix_audience", "flights"),
    *("employee_salaries", "movielens", "avocado", "board_games", "open_payments", "airbnb_nyc"),
)
DATED = (
    *("kick", "hotel_bookings", "netflix_audience", "flights", "movielens", "avocado"),
    *("kick_file", "seoul_bikes_file"),
)
FORWARD = "-forward"
GROUPS = {"tables": SETS, "files": FILES, "forward": [name + FORWARD for name in DATED]}
BY_HAND = ("cleaned", "plain", "exact_date")
"""The encoders that get the table cleaned by hand."""


def read_table(folder, name, rows):
    """The task, the table as `read_csv` gives it, the same cleaned by hand, and the target."""
    if name in FILES:
        return FILES[name].task, *read_file(folder, name)
    about = read_manifest(folder)[name]
    data = pd.read_parquet(Path(folder) / f"{name}.parquet")
    text = data.sample(min(len(data), rows), random_state=0).to_csv(index=False)
    raw = pd.read_csv(io.StringIO(text), low_memory=False)
    y = raw.pop(about["target"]).to_numpy()
    clean = raw.copy()
    if about["time"]:
        clean[about["time"]] = pd.to_datetime(raw[about["time"]])
    return about["task"], raw, clean, y


@lru_cache(maxsize=2)
def read_splits(folder, name, rows=MAX_ROWS, by_hand=False):
    task, raw, clean, y = read_table(folder, name.removesuffix(FORWARD), rows)
    y = y.astype(float) if task == "regression" else np.unique(y, return_inverse=True)[1]
    if name.endswith(FORWARD):
        folds = forward_folds(clean[dates_in(clean)[0]].dt.normalize())
    else:
        folds = KFold(OUTER_FOLDS, shuffle=True, random_state=0).split(raw)
    X = clean if by_hand else raw
    texts = list(X.select_dtypes(exclude=["number", "bool", "datetime"]))
    return [
        Split(task, texts, X.iloc[train], X.iloc[test], y[train], y[test], None)
        for train, test in folds
    ]


def dates_in(X):
    return list(X.select_dtypes("datetime"))


def forward_folds(days):
    share_before = (days.rank(method="min") - 1) / len(days)
    fifths = (5 * share_before).to_numpy(int)
    return [(np.flatnonzero(fifths < k), np.flatnonzero(fifths == k)) for k in (2, 3, 4)]


def search(split, seed, **params):
    """The fitted search, and its training rows."""
    import meanfold as mf

    encoder = mf.AutoTargetEncoder(
        target_type=TARGET_TYPES[split.task], random_state=seed, progress=False, **params
    )
    return encoder, encoder.fit_transform(split.train, split.y_train).to_numpy(float)


def auto(split, seed):
    encoder, train = search(split, seed)
    return train, encoder.transform(split.test).to_numpy(float)


def cleaned(split, seed):
    """The search, on the table cleaned by hand."""
    return auto(split, seed)


def exact_date(split, seed):
    """The search, asked for the exact date by keys that name it."""
    import meanfold as mf

    keys = list(split.categorical)
    for date in dates_in(split.train):
        keys += [mf.Days(date), mf.Cross(mf.Calendar(date, "year"), mf.Calendar(date, "dayofyear"))]
    encoder, train = search(split, seed, keys=keys)
    return train, encoder.transform(split.test).to_numpy(float)


def served(split, seed):
    """The search for SQL and ONNX. Both exports are made, and count in its time."""
    encoder, train = search(split, seed, serve=["sql", "onnx"])
    encoder.to_sql("new_rows", lookup_prefix="levels")
    encoder.to_onnx()
    return train, encoder.transform(split.test).to_numpy(float)


def before_refresh(split, seed, refresh=False):
    """The search on the rows that the model is trained on: see `measure`."""
    n_rows = rows_before_refresh(split)
    first = replace(split, train=split.train[:n_rows], y_train=split.y_train[:n_rows])
    encoder, train = search(first, seed)
    if refresh:
        encoder.partial_fit(split.train[n_rows:], split.y_train[n_rows:])
    return train, encoder.transform(split.test).to_numpy(float)


def after_refresh(split, seed):
    return before_refresh(split, seed, refresh=True)


def rows_before_refresh(split):
    return len(split.train) * 2 // 3


def plain(split, seed):
    """`TargetEncoder` on the text columns, with each date as a number."""
    import meanfold as mf

    keys = [*split.categorical, *map(mf.Days, dates_in(split.train))]
    encoder = mf.TargetEncoder(keys, target_type=TARGET_TYPES[split.task], random_state=seed)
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


OURS = (auto, cleaned, exact_date, served, before_refresh, after_refresh, plain)
ENCODERS = {encode.__name__: encode for encode in (*OURS, skrub, catboost, tabprep)}


def measure(encoder, split, seed):
    """An encoder may give only the first of the training rows, and the model then gets those."""
    (train, test), _, encoder_cpu = timed(ENCODERS[encoder], split, seed)
    if encoder == "catboost":
        model = make_learner("catboost", split.task, split.categorical)
    else:
        model = make_learner("lightgbm", split.task)
    _, _, learner_cpu = timed(model.fit, train, split.y_train[: len(train)])
    cpu = learner_cpu if encoder == "catboost" else encoder_cpu
    return {"skill": skill(model, test, split), "columns": train.shape[1], "cpu": cpu}


def report(cache, names):
    """Markdown tables. A gain is measured on the folds that both encoders have run."""
    results = pd.DataFrame(
        dict(zip(["set", "fold", "seed", "encoder"], path.stem.split("."), strict=True))
        | json.loads(path.read_text())
        for path in sorted(cache.glob("*.json"))
    )
    results = results[results["set"].isin(names)]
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
    parser.add_argument("--sets", nargs="+", default=["tables"], help=f"or {', '.join(GROUPS)}")
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=["auto"])
    parser.add_argument("--redo", action="store_true", help="ignore the cache")
    parser.add_argument("--rows", type=int, default=MAX_ROWS, help="needs a cache of its own")
    parser.add_argument("--folds", type=int, choices=range(1, OUTER_FOLDS + 1), default=OUTER_FOLDS)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    names = [name for asked in options.sets for name in GROUPS.get(asked, [asked])]
    for name, fold, seed, encoder in product(
        names, range(options.folds), range(options.seeds), options.encoders
    ):
        path = options.cache / f"{name}.{fold}.{seed}.{encoder}.json"
        if options.redo or not path.exists():
            split = read_splits(options.data, name, options.rows, encoder in BY_HAND)[fold]
            with threadpool_limits(1):
                measures = measure(encoder, split, seed)
            path.write_text(json.dumps(measures))
            print(f"{path.stem}: {measures['skill']:.2f}", file=sys.stderr)
    print(report(options.cache, names))


if __name__ == "__main__":
    main()
