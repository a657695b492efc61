"""Skill of meanfold's encoders against scikit-learn's TargetEncoder and CatBoost's own handling.

    python benchmarks/quality.py DATA --cache RESULTS

DATA holds one Parquet file per set and a manifest.json that gives, for each, `task` (binary,
multiclass or regression), `target`, `categorical`, `numeric` and `group`. Every result is kept as
one file in RESULTS, so a run can be resumed and peers are computed once. Pass `--redo auto` after
changing the search. Everything runs on one thread; `--jobs` runs several sets at once.
"""

import argparse
import json
import sys
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from quality_protocol import (
    ENCODERS,
    LEARNERS,
    OUTER_FOLDS,
    encode,
    make_learner,
    read_manifest,
    read_splits,
    skill,
    timed,
)

LABELS = {
    "default": "`TargetEncoder()`",
    "auto": "`AutoTargetEncoder()`",
    "raw": "CatBoost's own handling",
}


def learners_for(encoder, seed, learners):
    """CatBoost is slow, so it gets one seed; it alone reads raw categories."""
    return [each for each in learners if (seed == 0 if each == "catboost" else encoder != "raw")]


def run_set(name, options):
    """Every result for one set, computing those that are not in the cache."""
    results = []
    for fold, encoder, seed in product(
        range(options.folds), options.encoders, range(options.seeds)
    ):
        features = None
        for learner in learners_for(encoder, seed, options.learners):
            path = options.cache / f"{name}.{fold}.{seed}.{encoder}.{learner}.json"
            if encoder in options.redo or not path.exists():
                split = read_splits(options.data, name)[fold]
                with threadpool_limits(1):
                    features = features or timed(encode, encoder, split, seed)
                    measures = measure(features, learner, split, raw=encoder == "raw")
                path.write_text(json.dumps(measures))
                print(f"{path.stem}: {measures['skill']:.2f}", file=sys.stderr)
            run = {"set": name, "fold": fold, "seed": seed, "encoder": encoder, "learner": learner}
            results.append(run | json.loads(path.read_text()))
    return results


def measure(features, learner, split, raw):
    (train, test), encoder_clock, encoder_cpu = features
    model = make_learner(learner, split.task, split.categorical if raw else None)
    _, learner_clock, learner_cpu = timed(model.fit, train, split.y_train)
    return {
        "skill": skill(model, test, split),
        "columns": train.shape[1],
        "encoder_clock": encoder_clock,
        "encoder_cpu": encoder_cpu,
        "learner_clock": learner_clock,
        "learner_cpu": learner_cpu,
    }


def markdown(frame, form):
    rows = [[frame.index.name or "", *frame.columns], ["---"] * (frame.shape[1] + 1)]
    rows += [
        [name, *("" if pd.isna(cell) else format(cell, form) for cell in cells)]
        for name, cells in frame.iterrows()
    ]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows) + "\n"


def report(results):
    """Markdown tables: the summary, every set under each learner, and times."""
    skills = results.pivot_table("skill", ["learner", "set"], "encoder", sort=False)
    summary, sections = {}, []
    for learner in results["learner"].unique():
        table = skills.loc[learner].dropna(axis=1, how="all")
        gains = table.drop(columns="sklearn").sub(table["sklearn"], axis=0).rename(columns=LABELS)
        if {"auto", "raw"} <= set(table):
            gains["`AutoTargetEncoder()` over CatBoost's own"] = table["auto"] - table["raw"]
        summary[learner] = {
            name: f"{gain.mean():+.2f} ({(gain > 0).sum()}/{len(gain)}, worst {gain.min():+.2f})"
            for name, gain in gains.items()
        }
        gains.insert(0, "scikit-learn's skill", table["sklearn"])
        sections += [f"Gain by set, {learner}:\n", markdown(gains, "+.2f")]
    heading = "Mean gain in skill over scikit-learn's `TargetEncoder` (sets won, worst set):\n"
    return "\n".join([heading, markdown(pd.DataFrame(summary), "s"), *sections, *times(results)])


def times(results):
    """The search, with its `fit_transform` and `transform`, against one CatBoost fit."""
    auto, raw = (
        results[results["encoder"] == e].groupby("set", sort=False) for e in ("auto", "raw")
    )
    if not (auto.ngroups and raw.ngroups):
        return []
    table = pd.DataFrame(
        {
            "`AutoTargetEncoder()`, CPU": auto["encoder_cpu"].mean(),
            "CatBoost, CPU": raw["learner_cpu"].mean(),
            "`AutoTargetEncoder()`, clock": auto["encoder_clock"].mean(),
            "CatBoost, clock": raw["learner_clock"].mean(),
        }
    )
    table["ratio, CPU"] = table.iloc[:, 0] / table.iloc[:, 1]
    return ["Seconds for one fit, on one thread:\n", markdown(table, ".2f")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="folder of Parquet files and manifest.json")
    parser.add_argument("--cache", type=Path, required=True, help="folder for the results")
    parser.add_argument("--sets", nargs="+", help="default: every set in the manifest")
    parser.add_argument("--encoders", nargs="+", choices=ENCODERS, default=ENCODERS)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--redo", nargs="+", choices=ENCODERS, default=(), help="ignore the cache")
    parser.add_argument("--folds", type=int, choices=range(1, OUTER_FOLDS + 1), default=OUTER_FOLDS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    # Gains are measured from scikit-learn's encoder, so it always runs.
    options.encoders = list(dict.fromkeys(["sklearn", *options.encoders]))
    options.cache.mkdir(parents=True, exist_ok=True)
    names = options.sets or list(read_manifest(options.data))
    results = Parallel(options.jobs)(delayed(run_set)(name, options) for name in names)
    print(report(pd.DataFrame([result for of_set in results for result in of_set])))


if __name__ == "__main__":
    main()
