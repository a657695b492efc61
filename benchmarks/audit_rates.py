"""How often the audit flags honest encoders, and how often it finds leaky ones.

python benchmarks/audit_rates.py synthetic [--seeds 2] [--only default]
python benchmarks/audit_rates.py real DATA_FOLDER [--rows 5000] [--seeds 2]
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import preprocessing

import meanfold as mf


class InSample(mf.TargetEncoder):
    """The classic mistake: fit, then transform the same rows."""

    def fit_transform(self, X, y=None, **params):
        super().fit_transform(X, y, **params)
        return self.transform(X)


def encoders(kind, seed):
    common = {"target_type": kind, "random_state": seed}
    # The leaky ones have a fixed smooth: "auto" makes a key without effect constant, and harmless.
    return {
        "default": mf.TargetEncoder(**common),
        "10 folds, no smoothing": mf.TargetEncoder(cv=10, smooth=0, **common),
        "Expanding": mf.TargetEncoder(cv=mf.Expanding(), **common),
        "scikit-learn": preprocessing.TargetEncoder(target_type=kind),
        "in-sample mean": InSample(smooth=10, **common),
        "leave-one-out": mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=10, **common),
    }


def synthetic(seeds):
    """Keys from 2 levels to near-unique ids, even or Zipf, and with or without an effect."""
    shapes = itertools.product((60, 300, 3000), ("binary", "rare", "multiclass", "skewed"), (1, 8))
    for case, ((n, target, n_keys), _) in enumerate(itertools.product(shapes, range(seeds))):
        rng = np.random.default_rng(case)
        X, score = {}, rng.normal(size=n)
        for key in range(n_keys):
            size = rng.choice([2, 3, 10, n // 30 + 2, n // 10, n // 2, 20 * n])
            chances = np.arange(1.0, size + 1) ** -rng.integers(2)
            codes = rng.choice(size, n, p=chances / chances.sum())
            X[f"key{key}"] = codes.astype(str)
            score += rng.choice([0, 0.3, 1]) * rng.normal(size=size)[codes]
        cuts = np.quantile(score, np.sort(rng.uniform(0.1, 0.9, 4)))
        y, kind = {
            "binary": (score > np.median(score), "binary"),
            "rare": (score > np.quantile(score, 1 - max(0.02, 8 / n)), "binary"),
            "multiclass": (np.digitize(score, cuts), "multiclass"),
            "skewed": (np.exp(score), "continuous"),
        }[target]
        yield f"{n} rows", pd.DataFrame(X), y, kind, case


def real(folder, n_rows, seeds):
    for name, about in json.loads((folder / "manifest.json").read_text()).items():
        whole = pd.read_parquet(folder / f"{name}.parquet")
        kind = {"regression": "continuous"}.get(about["task"], about["task"])
        for seed in range(seeds):
            data = whole.sample(min(n_rows, len(whole)), random_state=seed)
            X = data[about["categorical"]].astype("str").fillna("(missing)")
            yield name, X, data[about["target"]].to_numpy(), kind, seed


def main():
    warnings.simplefilter("ignore", mf.LeakageWarning)  # some encoders leak on purpose
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["synthetic", "real"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", nargs="*", help="names of encoders")
    args = parser.parse_args()
    made_up = args.source == "synthetic"
    cases = synthetic(args.seeds) if made_up else real(args.folder, args.rows, args.seeds)
    records = []
    for name, X, y, kind, seed in cases:
        for label, encoder in encoders(kind, seed).items():
            if args.only and label not in args.only:
                continue
            start = time.process_time()
            table = mf.audit(encoder, X, y, random_state=seed).table
            flagged, seconds = table.leaks.sum(), time.process_time() - start
            records.append((label, len(X), 1, flagged > 0, len(table), flagged, seconds))
            odd = table[table.leaks != (label in ("in-sample mean", "leave-one-out"))]
            for row in odd.itertuples():
                print(
                    f"{label}: {name}, seed {seed}, {row.key}, {row.levels} levels: {row.verdict}"
                )
    columns = ["encoder", "rows", "audits", "audits flagged", "keys", "keys flagged", "CPU seconds"]
    print(
        pd.DataFrame(records, columns=columns)
        .groupby(["encoder", "rows"])
        .sum()
        .round()
        .to_string()
    )


if __name__ == "__main__":
    main()
