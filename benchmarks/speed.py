"""Default ``fit_transform`` beside scikit-learn, category_encoders and hand-written polars."""

import argparse
import json

import category_encoders as ce
import numpy as np
from sklearn.preprocessing import TargetEncoder

import meanfold as mf
from memory import extra_peak
from peers import polars_out_of_fold
from workload import best_time, print_row, seconds, workload

FLOOR = "filling a float64 array of the output's size"


def category_encoders(X, y):
    return ce.TargetEncoder(cols=list(X)).fit_transform(X, y)


def scikit_learn(X, y):
    return TargetEncoder().fit_transform(X, y)


def meanfold(X, y):
    return mf.TargetEncoder("all", n_jobs=2).fit_transform(X, y)


def meanfold_on_one_thread(X, y):
    return mf.TargetEncoder("all", n_jobs=1).fit_transform(X, y)


def floor(X, y):
    return np.array([y] * X.shape[1], float)


CONTENDERS = {
    "meanfold, 2 threads": meanfold,
    "meanfold, 1 thread": meanfold_on_one_thread,
    "polars, by hand": polars_out_of_fold,
    "scikit-learn": scikit_learn,
    "category_encoders (no folds)": category_encoders,
    FLOOR: floor,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--json", type=argparse.FileType("w"), help="also write the times here")
    args = parser.parse_args()
    found = {}
    against = "Against 2 threads", "Against 1 thread"
    print_row("Keys", "Encoder", "Time", *against, "Extra peak memory", header=True)
    for kind in ("integer", "text"):
        X, y = workload(args.rows, text=kind == "text")
        times = found[kind] = {}
        for name, run in CONTENDERS.items():
            times[name] = best_time(lambda run=run, X=X, y=y: run(X, y), repeats=9, budget=25)
        for name, run in CONTENDERS.items():
            ratios = [f"{times[name] / times[own]:.3g}x" for own in list(CONTENDERS)[:2]]
            peak = f"{extra_peak(run, X, y):,.0f} MB"
            print_row(kind, name, seconds(times[name]), *ratios, peak)
    if args.json:
        json.dump(found, args.json)


if __name__ == "__main__":
    main()
