"""Made-up data, and the encoder that people write by hand."""

import numpy as np
import pandas as pd


def shops(n, kind="binary", seed=0):
    """The city and the shop matter; the user, the size and the day do not."""
    rng = np.random.default_rng(seed)
    city, shop = rng.integers(3, size=n), rng.integers(20, size=n)
    X = pd.DataFrame(
        {
            "city": np.array(["Klin", "Moscow", "Tver"])[city],
            "shop": [f"s{each}" for each in shop],
            "user": [f"u{each}" for each in rng.integers(n // 5, size=n)],
            "size": rng.normal(size=n),
            "day": rng.integers(100, size=n),
        }
    )
    score = np.array([0.5, -1, 0.5])[city] + rng.normal(size=20)[shop] / 2 + rng.normal(size=n)
    classes = np.array(["low", "mid", "top"])[np.digitize(score, [-0.5, 0.5])]
    y = {"binary": 1 * (score > 0), "multiclass": classes, "continuous": score}[kind]
    return X, pd.Series(y, name="y")


class InSampleMean:
    """No base class, no fit_transform and no names for its outputs."""

    def __init__(self, columns):
        self.columns = columns

    def fit(self, X, y):
        y = pd.Series(y, index=X.index)
        self.prior = y.mean()
        self.means = {name: y.groupby(X[name]).mean() for name in self.columns}
        return self

    def transform(self, X):
        return X.assign(**{c: X[c].map(self.means[c]).fillna(self.prior) for c in self.columns})
