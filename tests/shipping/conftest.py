"""Encoders that between them have every key, scheme, statistic and kind of target."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import meanfold as mf

EDGES = [-0.5, 0.5]
START = datetime(2024, 1, 1)
KEYS = [
    *("text", "number", "ratio", "flag", "mixed", "date", "zoned", "lists"),
    ("text", "number"),
    (mf.Bins("x", EDGES), "flag"),
    mf.Bins("x", EDGES),
    mf.Bins("x", [0], name="sign"),
    mf.Hierarchy("top", "mid", "low"),
    mf.Items("tags", sep=";", reduce=["mean", "min", "max", "std", "sum"]),
]
JOINT = mf.Joint("text", mf.Bins("x", 3), mf.Cross("top", "flag"), name="score")
SUMS = ["mean", "sum", "count", "var", "std"]
ODDS = ["woe", "woe100", "diff"]


def draw_rows(seed, n=90, later=0):
    """With ``later``, there are also new levels and later times."""
    rng = np.random.default_rng(seed)

    def draw(*values, dtype=None):
        return pd.Series([values[i] for i in rng.integers(len(values), size=n)], dtype=dtype)

    day = rng.integers(10 + 6 * later, size=n)
    rare = [f"rare{i + later}" for i in range(12)]
    return pd.DataFrame(
        {
            "text": draw(*["a", "it's", 'q"\n', "🙂", "", None] * 3, *rare),
            "number": draw(1, 2, -7, 2**53 + 1, 2**53 + 2 * later, None, dtype="Int64"),
            "ratio": draw(0.5, 1.0, -0.0, 0.0, np.inf, np.nan, 3.0 + later),
            "flag": draw(True, False),
            "mixed": draw(1, "1", 2.5, None, f"m{later}", dtype=object),
            "date": draw(date(2024, 1, 1), date(2024, 1, 2 + later), None),
            "zoned": draw(*(datetime(2024, 1, 1, h + later, tzinfo=UTC) for h in (1, 2)), None),
            "lists": draw([1, 2], [2, 2, 3], [], None, [4 + later, 5 + later, None]),
            "x": draw(-2.0, -0.5, 0.0, 0.5, 0.7, np.inf, None),
            "top": draw("n", "s", f"w{later}"),
            "mid": draw("i", "j", None, f"k{later}"),
            "low": draw(1, 2, 3 + later),
            "tags": draw("u;v", " v ;w;v", "u", "", None, ";", f"z{later};y{later};u"),
            "id": np.arange(n),
            "day": day,
            "when": [START + timedelta(days=int(each)) for each in day],
        }
    )


@dataclass
class Case:
    params: dict
    target: str = "binary"
    weights: str | None = None
    adds: bool = True
    X: pd.DataFrame = field(default_factory=lambda: draw_rows(0))
    new: pd.DataFrame = field(default_factory=lambda: draw_rows(1, 40, later=1))

    def __post_init__(self):
        rng, n = np.random.default_rng(2), len(self.X)
        amount = rng.normal(size=n) + 2 * (self.X["top"] == "n") + self.X["low"]
        self.y = {
            "binary": (amount > 2.5).astype(int),
            "classes": pd.Series(np.array(["lo", "mid", "hi"])[np.digitize(amount, [2, 3.5])]),
            "amount": amount,
            "gaps": amount.mask(rng.random(n) < 0.2),
            "several": pd.DataFrame({"z": amount + 1000, "b": amount > 2.5}),
        }[self.target]
        weights = {"whole": rng.integers(4, size=n), "fractional": rng.random(n)}
        self.weight = weights.get(self.weights)

    def encoder(self):
        return mf.TargetEncoder(**{"keys": KEYS} | self.params)

    def rows(self, chosen):
        weight = None if self.weight is None else self.weight[chosen]
        return self.X.iloc[chosen], self.y.iloc[chosen], weight

    def fitted(self):
        return self.encoder().fit(self.X, self.y, self.weight)


WEEKS = mf.Past("when", window=[timedelta(days=2), "7d", None], delay=np.timedelta64(1, "D"))
CASES = {
    "defaults": lambda: Case({"keys": None}),
    "odds": lambda: Case({"stats": SUMS + ODDS, "cv": mf.Folds(3, by="id")}, weights="whole"),
    "classes": lambda: Case(
        {"stats": ["mean", "woe"], "drop_class": "last", "cv": mf.LeaveOneOut()}, "classes"
    ),
    "extremes": lambda: Case(
        {"stats": [*SUMS, "min", "max"], "cv": TimeSeriesSplit(3)}, "amount", "fractional"
    ),
    "several": lambda: Case({"stats": {"text": SUMS, "low": "std"}, "keep": True}, "several"),
    "sigmoid": lambda: Case(
        {"smooth": mf.Sigmoid(3, 2), "unseen": np.nan, "cv": mf.Expanding(), "pos_label": 0}
    ),
    "float32": lambda: Case({"dtype": "float32", "unseen": -1, "smooth": 0, "noise": 0.1}),
    "past": lambda: Case({"stats": SUMS, "cv": WEEKS}, "gaps", "whole"),
    "decay": lambda: Case(
        {"stats": ODDS, "cv": mf.Past("day", window=4, half_life=2.5, stale="literal")}
    ),
    "quantiles": lambda: Case({"stats": ["median", "q2.5", "max"]}, "amount", adds=False),
    "joint": lambda: Case({"keys": ["text", JOINT]}, "classes", adds=False),
    "joint-unseen": lambda: Case(
        {"keys": mf.Joint("text", "mid"), "unseen": 9, "smooth": 2}, "several", "whole", False
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


@pytest.fixture(params=[name for name, make in CASES.items() if make().adds])
def adding_case(request):
    """Only those whose evidence adds."""
    return CASES[request.param]()
