"""What ``Past`` gains over plain folds when the held-out rows are later than the training rows.

The data folder, the learners and the score are those of quality.py.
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
CUTS = ((0.6, 0.8), (0.8, 1.0))
# One rule for every set, fixed beforehand: labels take a day to arrive.
PAST = {"delay": "1d", "window": ["7d", "30d", None]}


def variants(time):
    past = mf.Past(time, **PAST)
    return {
        "frozen": {"cv": past},
        "refreshed": {"cv": past, "refresh": True},
        "with `blur=0.05`": {"cv": mf.Past(time, blur=0.05, **PAST), "refresh": True},
        "the search": {
            "cv": past,
            "refresh": True,
            "kind": partial(mf.AutoTargetEncoder, progress=False),
        },
    }


def splits(folder):
    for name in SETS:
        about, data = read_manifest(folder)[name], pd.read_parquet(folder / f"{name}.parquet")
        time = data[about["time"]]
        data = data[[*about["categorical"], *about["numeric"], about["time"], about["target"]]]
        for cut in CUTS:
            start, stop = time.quantile(cut)
            split = split_of(about, data[time <= start], data[(time > start) & (time <= stop)])
            for part in (split.train, split.test):
                del part[about["target"]]
            yield f"{name}, {cut[0]:.0%} to {cut[1]:.0%}", about, split


def shown(pair):
    return ", ".join(f"{each:+.1f}" for each in pair)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of Parquet files and manifest.json")
    print_row("Held out", "folds (skill itself)", *variants("time"), header=True)
    gains = []
    for name, about, split in splits(parser.parse_args().data):
        folds = skills(split, about, 0)
        gains.append(
            [skills(split, about, 0, **v) - folds for v in variants(about["time"]).values()]
        )
        print_row(name, shown(folds).replace("+", ""), *map(shown, gains[-1]))
    for name, summary in (("mean", np.mean), ("worst", np.min)):
        print_row(name, "", *map(shown, summary(gains, axis=0)))


if __name__ == "__main__":
    main()
