"""The promise of every scheme: labels that a row may not see do not change its encoding."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import meanfold as mf
import reference
from libraries import make, read

N = 36
EDGES = [-0.5, 0.5]
COLUMNS = ["a", "b", "x", "top", "low", "tags", "fold", "user", "time"]
A, B, X, TOP, LOW, TAGS, FOLD, USER, TIME = range(len(COLUMNS))
KEYS = [A, (A, B), mf.Bins(X, EDGES), (mf.Bins(X, EDGES), B), mf.Hierarchy(TOP, LOW)]
KEYS += [mf.Items(TAGS, sep=";", reduce=["mean", "min", "max", "std", "sum"])]
MEANS = ["mean", "var", "std"]
TOTALS = ["sum", "count"]
ORDER = ["median", "q10", "q75", "min", "max"]


def rows(rng):
    def draw(values):
        return [values[i] for i in rng.integers(len(values), size=N)]

    return {
        "a": draw(["p", "p", "q", "r", "", None, *(f"rare{i}" for i in range(3))]),
        "b": draw([1, 2, 3]),
        "x": draw([-2.0, -0.5, 0.0, 0.5, 0.7, np.inf, None]),
        "top": draw(["n", "s", "w"]),
        "low": draw(["i", "j", None, "k"]),
        "tags": draw(["u;v", " v ;w;v", "u", "", None, ";", "z;u;w", "w;"]),
        "fold": draw([0, 1, 2]),
        "user": draw(range(-6, 6)),
        "time": draw(range(12)),
    }


def past(**options):
    def build(data, known):
        times = data["time"]
        return mf.Past(TIME, **options), reference.past(times, known, times, **options)

    return build, MEANS + TOTALS


def splitter(splitter):
    pairs = list(splitter.split(np.zeros(N)))
    return lambda data, known: (splitter, reference.splits(pairs)), MEANS + TOTALS + ORDER


def fold_column(data, known):
    return mf.Folds(column=FOLD), reference.folds(data["fold"])


def folds_by(data, known):
    dealt = [reference.fold_of(user, 3) for user in data["user"]]
    return mf.Folds(3, by=USER), reference.folds(dealt, data["user"])


def shuffled(data, known):
    return mf.Expanding(), reference.expanding(np.argsort(np.random.default_rng(0).permutation(N)))


SCHEMES = {
    "fold column": (fold_column, MEANS + TOTALS),
    "fold column, quantiles": (fold_column, MEANS + TOTALS + ORDER),
    "folds by": (folds_by, MEANS + TOTALS),
    "k-fold": splitter(KFold(4, shuffle=True, random_state=1)),
    "time series split": splitter(TimeSeriesSplit(3)),
    "leave one out": (lambda *_: (mf.LeaveOneOut(), reference.leave_one_out(N)), MEANS + TOTALS),
    "expanding": (lambda *_: (mf.Expanding(False), reference.expanding(range(N))), MEANS),
    "expanding, shuffled": (shuffled, MEANS),
    "past": past(),
    "past, window and delay": past(window=3, delay=1),
    "past, decay": past(half_life=2.5),
    "past, everything": past(window=4.5, delay=2, half_life=2, stale="literal"),
}
SETTINGS = [
    # library, target, smooth, weights, unseen
    ("pandas", "binary", 0, None, None),
    ("polars", "continuous", 2.5, "whole", None),
    ("pyarrow", "multiclass", (3, 2), "fractional", -7.0),
    ("numpy", "continuous", 0, "fractional", np.nan),
]


class Case:
    def __init__(self, scheme, setting):
        self.library, self.kind, self.smooth, weights, self.unseen = setting
        self.rng = rng = np.random.default_rng([len(scheme), len(self.library)])
        self.data = rows(rng)
        self.y = self.draw_labels()
        build, self.stats = SCHEMES[scheme]
        if self.kind != "continuous":
            self.stats = [*self.stats, "woe", "woe100", *["diff"] * ("sum" in self.stats)]
        self.weight = {
            None: None,
            "whole": rng.integers(0, 4, N).astype(float),
            "fractional": rng.uniform(0.1, 2, N),
        }[weights]
        self.known = rng.random(N) > (0.15 if scheme.startswith("past") else -1)
        self.w = self.known * (1.0 if self.weight is None else self.weight)
        self.cv, self.sees = build(self.data, self.w > 0)
        self.encoder = mf.TargetEncoder(
            KEYS,
            stats=self.stats,
            cv=self.cv,
            smooth=mf.Sigmoid(*self.smooth) if isinstance(self.smooth, tuple) else self.smooth,
            unseen="prior" if self.unseen is None else self.unseen,
            target_type=self.kind,
        )

    def draw_labels(self):
        if self.kind == "continuous":
            return self.rng.normal(50, 2, N)
        return self.rng.permutation(N) % (2 if self.kind == "binary" else 3)

    def fit_transform(self, y):
        labels = [
            label if known else None for label, known in zip(y.tolist(), self.known, strict=True)
        ]
        return self.read(
            self.encoder.fit_transform(make(self.library, self.data), labels, self.weight)
        )

    def read(self, result):
        columns = read(result, self.encoder.get_feature_names_out(COLUMNS))
        return {name: each.astype(float) for name, each in columns.items() if name not in COLUMNS}


def assert_same(found, expected, rows):
    assert found.keys() == expected.keys()
    for name in found:
        tolerance = 1e-6 if "_std" in name else 1e-9  # the root of a rounding error
        actual, desired = found[name][rows], np.array(expected[name])[rows]
        np.testing.assert_allclose(actual, desired, 1e-9, tolerance, err_msg=name)


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting[0])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_labels_that_a_row_may_not_see_do_not_move_it(scheme, setting):
    case = Case(scheme, setting)
    if scheme == "leave one out":  # its prior is a constant of all rows, so it must not count
        case.encoder.set_params(smooth=0, unseen=-1, stats=["mean", "std", "sum", "count"])
    before = case.fit_transform(case.y)
    checked = 0
    for i in range(0, N, 3):
        visible = list(case.sees(i).level) if scheme == "leave one out" else case.sees(i).prior
        if case.w[visible].any():
            y = case.draw_labels()
            y[i] = case.y[i] + 9 if case.kind == "continuous" else case.y[i] == 0
            y[visible] = case.y[visible]
            assert_same(case.fit_transform(y), before, i)
            checked += 1
    assert checked >= 5
