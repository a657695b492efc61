"""OptimalBins beside optbinning, under the same limits, on credit data.

    python benchmarks/scorecards.py FOLDER [SET ...]

FOLDER holds heloc.parquet, german_credit.parquet and give_me_some_credit.parquet, and a
manifest.json that gives each one's target, numeric and categorical columns. Needs optbinning.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from optbinning import BinningProcess
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split

import meanfold as mf

SETS = ["heloc", "german_credit", "give_me_some_credit"]
PUBLISHED = {"ExternalRiskEstimate": 1.018368, "NumBank2NatlTradesWHighUtilization": 0.334853}
TRENDS = {"monotone": "auto_asc_desc", "one turn": "auto"}


def information(values, y):
    """By the textbook, from the bins that a column of encoded values stands for."""
    counts = pd.crosstab(np.asarray(values), np.asarray(y))
    p, q = (counts / counts.sum())[counts.min(axis=1) > 0].to_numpy().T
    return ((p - q) * np.log(p / q)).sum()


def encoders(about, trend, special):
    numeric, categorical = about["numeric"], about["categorical"]
    keys = [mf.OptimalBins(name, trend=trend, special=special) for name in numeric]
    keys += [mf.OptimalBins(name) for name in categorical]
    codes = {str(code): [code] for code in special} or None
    limits = {name: {"monotonic_trend": TRENDS[trend], "special_codes": codes} for name in numeric}
    peer = BinningProcess(
        numeric + categorical,
        categorical_variables=categorical,
        min_bin_size=0.05,
        binning_fit_params=limits,
    )
    ours = mf.TargetEncoder(keys, stats="woe", remainder="drop", n_jobs=1)
    empirical = {"metric_special": "empirical", "metric_missing": "empirical"}
    return {"optbinning": (peer, empirical), "meanfold": (ours, {})}


def measure(table, about, trend, special):
    X, y = table[about["numeric"] + about["categorical"]], table[about["target"]]
    X = X.astype(dict.fromkeys(about["categorical"], object))
    repeats = max(10_000 // len(X), 1)  # one draw of folds says little about a small set
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=repeats, random_state=0)
    for train, test in folds.split(X, y):
        rows, labels = X.iloc[train], y.iloc[train]
        for name, (encoder, options) in encoders(about, trend, special).items():
            start = time.process_time()
            encoded = encoder.fit_transform(rows, labels, **options)
            seconds = time.process_time() - start
            model = LogisticRegression(max_iter=1000).fit(encoded, labels)
            scores = model.decision_function(encoder.transform(X.iloc[test], **options))
            if name == "meanfold":  # unsmoothed, so that no two bins share a value
                encoded = encoder.set_params(smooth=0).fit(rows, labels).transform(rows)
            iv = np.mean([information(encoded[column], labels) for column in encoded])
            auc = roc_auc_score(y.iloc[test], scores)
            yield {"trend": trend, "by": name, "iv": iv, "auc": auc, "cpu_seconds": seconds}


def published(table):
    """As in optbinning's tutorial, where the three codes are one bin."""
    train, _ = train_test_split(table.replace([-8, -7], -9), test_size=0.2, random_state=42)
    for name, value in PUBLISHED.items():
        encoder = mf.TargetEncoder(mf.OptimalBins(name, special=[-9]), smooth=0).fit(train, "bad")
        found = information(encoder.transform(train)[f"{name}_bin"], train["bad"])
        print(f"{name}: {found:.6f}, published {value}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mf.LeakageWarning)  # information value is in-sample
    folder = Path(sys.argv[1])
    manifest = json.loads((folder / "manifest.json").read_text())
    for name in sys.argv[2:] or SETS:
        table = pd.read_parquet(folder / f"{name}.parquet")
        special = [-9, -8, -7] if name == "heloc" else []
        runs = [run for trend in TRENDS for run in measure(table, manifest[name], trend, special)]
        print(name, pd.DataFrame(runs).groupby(["trend", "by"]).mean().round(4), sep="\n")
        if name == "heloc":
            published(table)
