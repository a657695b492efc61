"""What lists, hierarchies, bins and quantiles each gain in held-out skill.

The data folder, the learners and the score are those of quality.py. Each line is the mean over
splits and seeds of the gain over the default encoding of the set's categorical columns.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import meanfold as mf
from quality_protocol import MAX_ROWS, TARGET_TYPES, Split, make_learner, read_manifest, skill
from workload import print_row

LEARNERS = ("linear", "lightgbm")
SEEDS = range(3)


def list_variants(about):
    whole, items = list(about["lists"]), [mf.Items(*each) for each in about["lists"].items()]
    return {
        "each list as one level": {"keys": about["categorical"] + whole},
        "`Items`": {"keys": about["categorical"] + items},
    }


def hierarchy_variants(about):
    nested = {column for path in about["hierarchy"] for column in path}
    plain = [column for column in about["categorical"] if column not in nested]
    return {"`Hierarchy`": {"keys": plain + [mf.Hierarchy(*path) for path in about["hierarchy"]]}}


def other_variants(about):
    return {
        "`Bins` of the numeric columns": {
            "keys": about["categorical"] + [mf.Bins(column) for column in about["numeric"]]
        },
        "`q10`, `median`, `q90` too": {"stats": ["mean", "q10", "median", "q90"]},
    }


STUDIES = {
    "movielens": [list_variants],
    "board_games": [list_variants],
    "credit_fraud": [list_variants],
    "employee_salaries": [hierarchy_variants, other_variants],
    "airbnb_nyc": [hierarchy_variants, other_variants],
}


def splits(data, about):
    """3 folds of a sample."""
    data = data.sample(min(len(data), MAX_ROWS), random_state=0)
    for rows in KFold(3, shuffle=True, random_state=0).split(data):
        yield split_of(about, *(data.iloc[part] for part in rows))


def split_of(about, train, test):
    labels = (part[about["target"]].to_numpy() for part in (train, test))
    tables = (part.drop(columns=about["target"]) for part in (train, test))
    return Split(about["task"], about["categorical"], *tables, *labels, None)


def skills(split, about, seed, kind=mf.TargetEncoder, refresh=False, **params):
    params = {"keys": about["categorical"], "target_type": TARGET_TYPES[split.task]} | params
    encoder = kind(random_state=seed, **params)
    train = encoder.fit_transform(split.train, split.y_train)
    encoder = getattr(encoder, "encoder_", encoder)
    if refresh:  # Past shows a held-out row only labels from before its own time less the delay
        encoder.partial_fit(split.test, split.y_test)
    features = [*encoder.state_.plan.encoded, *about["numeric"]]
    train, test = (x[features].to_numpy(float) for x in (train, encoder.transform(split.test)))
    models = (make_learner(name, split.task).fit(train, split.y_train) for name in LEARNERS)
    return np.array([skill(model, test, split) for model in models])


def mean_skills(parts, about, **params):
    return np.mean([skills(each, about, seed, **params) for each in parts for seed in SEEDS], 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of Parquet files and manifest.json")
    folder = parser.parse_args().data
    print_row("Set", "Encoding", "linear", "LightGBM", header=True)
    for name, studies in STUDIES.items():
        about, data = read_manifest(folder)[name], pd.read_parquet(folder / f"{name}.parquet")
        parts = list(splits(data, about))
        default = mean_skills(parts, about)
        print_row(name, "default (skill itself)", *(f"{each:.2f}" for each in default))
        for study in studies:
            for label, params in study(about).items():
                gains = mean_skills(parts, about, **params) - default
                print_row("", label, *(f"{each:+.2f}" for each in gains))


if __name__ == "__main__":
    main()
