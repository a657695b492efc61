"""``Features`` beside its parts called by hand, on the features of examples/card_payments.py.

It reports CPU time, as the best of several runs in which the two take turns.
"""

import argparse
import json
import runpy
import time
from pathlib import Path

import pandas as pd
from sklearn.base import clone

from workload import print_row

EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples" / "card_payments.py")


class ByHand:
    def __init__(self, parts):
        self.parts = [clone(part).set_params(remainder="drop") for part in parts]

    def fit_transform(self, X, y):
        return pd.concat([*(part.fit_transform(X, y) for part in self.parts), X["amount"]], axis=1)

    def transform(self, X):
        return pd.concat([*(part.transform(X) for part in self.parts), X["amount"]], axis=1)

    def transform_one(self, payment):
        row = {}
        for part in self.parts:
            row |= part.transform_one(payment)
        return row | {"amount": payment["amount"]}

    def observe(self, payment):
        for part in self.parts[1:]:
            part.observe(payment)


def each(method, events):
    for event in events:
        method(event)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    payments = EXAMPLE["simulate"](given.rows)
    train, new = payments[: -given.rows // 10], payments[-given.rows // 10 :]
    events = json.loads(new[:1000].to_json(orient="records", date_format="iso"))
    features = EXAMPLE["make_features"]()
    by_hand = ByHand(features.parts)
    jobs = {
        f"fit_transform, {len(train):,} rows": (lambda it: it.fit_transform(train, "fraud"), 1),
        f"transform, {len(new):,} rows": (lambda it: it.transform(new), 1),
        "transform, 100 rows": (lambda it: it.transform(new[:100]), 1),
        "transform_one": (lambda it: each(it.transform_one, events), len(events)),
        "observe": (lambda it: each(it.observe, events), len(events)),
    }
    print_row("Call", "Features", "By hand", "Ratio", header=True)
    for name, (job, n_calls) in jobs.items():
        times = {features: [], by_hand: []}
        for _ in range(given.runs):
            for estimator, taken in times.items():
                start = time.process_time()
                job(estimator)
                taken.append((time.process_time() - start) / n_calls)
        ours, theirs = map(min, times.values())
        print_row(name, f"{1e3 * ours:.3f} ms", f"{1e3 * theirs:.3f} ms", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
