"""What ``Past`` gains over plain folds when the held-out rows are later than the training rows.

The data folder, the learners and the score are those of quality.py. The folder also needs
aus_retail.parquet, which is not in its manifest.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import meanfold as mf
from gains import skills, split_of
from quality_protocol import read_manifest
from workload import print_row

SETS = ("kick", "flights", "avocado", "hotel_bookings")
CUTS = ((0.4, 0.6), (0.6, 0.8), (0.8, 1.0))
MAX_ROWS = 50_000
# One rule for every set, fixed beforehand: labels take a day to arrive.
PAST = {"delay": "1d", "window": ["7d", "30d", None]}

RETAIL = {
    "task": "regression",
    "target": "turnover",
    "categorical": ["state", "industry"],
    "numeric": [],
    "time": "month",
}
MONTHLY_PAST = {"window": [3, 12, None]}


def variants(time, rule):
    past = mf.Past(time, **rule)
    return {
        "frozen": {"cv": past},
        "refreshed": {"cv": past, "refresh": True},
        "with `blur=0`": {"cv": mf.Past(time, blur=0, **rule), "refresh": True},
        "the search": {
            "cv": past,
            "refresh": True,
            "kind": partial(mf.AutoTargetEncoder, progress=False),
        },
    }


def read_retail(folder):
    """With the logarithm of the turnover, and months as a count."""
    data = pd.read_parquet(folder / "aus_retail.parquet")
    month = pd.to_datetime(data["month"]).dt
    return data.assign(turnover=np.log(data["turnover"]), month=month.year * 12 + month.month)


def tables(folder):
    for name in SETS:
        data = pd.read_parquet(folder / f"{name}.parquet")
        yield name, read_manifest(folder)[name], data, CUTS, PAST
    yield "aus_retail", RETAIL, read_retail(folder), CUTS[-1:], MONTHLY_PAST


def splits(folder):
    for name, about, data, cuts, rule in tables(folder):
        data = data[[*about["categorical"], *about["numeric"], about["time"], about["target"]]]
        if len(data) > MAX_ROWS:
            data = data.sample(MAX_ROWS, random_state=0)
        time = data[about["time"]]
        for cut in cuts:
            start, stop = time.quantile(cut)
            split = split_of(about, data[time <= start], data[(time > start) & (time <= stop)])
            yield f"{name}, {cut[0]:.0%} to {cut[1]:.0%}", about, split, rule


def shown(pair):
    return ", ".join(f"{each:+.1f}" for each in pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of Parquet files and manifest.json")
    print_row("Held out", "folds (skill itself)", *variants("time", PAST), header=True)
    gains = []
    for name, about, split, rule in splits(parser.parse_args().data):
        folds = skills(split, about, 0)
        settings = variants(about["time"], rule).values()
        gains.append([skills(split, about, 0, **params) - folds for params in settings])
        print_row(name, shown(folds).replace("+", ""), *map(shown, gains[-1]))
    for name, summary in (("mean", np.mean), ("worst", np.min)):
        print_row(name, "", *map(shown, summary(gains, axis=0)))


if __name__ == "__main__":
    main()
