"""Every key, scheme and statistic against the row-by-row reference, and the promise itself."""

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
PATHS = {
    "a": [["a"]],
    "a_x_b": [["a", "b"]],
    "x_bin": [["bin"]],
    "x_bin_x_b": [["bin", "b"]],
    "top": [["top"]],
    "low": [["top"], ["top", "low"]],
}
MEANS = ["mean", "var", "std"]
TOTALS = ["sum", "count"]
ORDER = ["median", "q10", "q75", "min", "max"]


def rows(rng, n=N, shift=0):
    def draw(values):
        return [values[i] for i in rng.integers(len(values), size=n)]

    return {
        "a": draw(["p", "p", "q", "r", "", None, *(f"rare{i + shift}" for i in range(3))]),
        "b": draw([1, 2, 3 + shift]),
        "x": draw([-2.0, -0.5, 0.0, 0.5, 0.7, np.inf, None]),
        "top": draw(["n", "s", f"w{shift}"]),
        "low": draw(["i", "j", None, f"k{shift}"]),
        "tags": draw(["u;v", " v ;w;v", "u", "", None, ";", f"z{shift};u;w", "w;"]),
        "fold": draw([0, 1, 2]),
        "user": draw(range(-6, 6)),
        "time": draw(range(12 + 8 * shift)),
    }


def with_bins(data):
    bins = [None if x is None else sum(x > edge for edge in EDGES) for x in data["x"]]
    return data | {"bin": bins}


def fold_by_hand(identifier, n_folds, seed=0):
    prime = 2147483647
    mixed = ((identifier % prime) * 1103515245 + 12345 + seed) % prime
    mixed = (mixed * mixed + 1013904223) % prime
    return (mixed * mixed + 1664525) % prime % n_folds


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
    dealt = [fold_by_hand(user, 3) for user in data["user"]]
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
        if "median" in self.stats and weights:
            weights = "whole"  # the reference repeats rows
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

    def expected(self, data, sees):
        train, data = with_bins(self.data), with_bins(data)
        targets = {"": self.y * 1.0}
        if self.kind == "multiclass":
            targets = {f"_{label}": (self.y == label) * 1.0 for label in range(3)}
        found = {}
        for i in range(len(data["a"])):
            row = {name: values[i] for name, values in data.items()}
            paths = {k: [reference.rows_like(row, train, c) for c in p] for k, p in PATHS.items()}
            for stat in self.stats:
                for suffix, y in ({"": self.y * 1.0} if stat == "count" else targets).items():
                    rest = (sees(i), y, self.w, self.smooth, self.unseen)
                    for key, path in paths.items():
                        value = reference.value(stat, path, *rest)
                        found.setdefault(f"{key}_{stat}{suffix}", []).append(value)
                    values = reference.item_values(stat, row["tags"], train["tags"], *rest)
                    for how in ("mean", "min", "max", "std", "sum"):
                        summary = getattr(np, how)(values)
                        found.setdefault(f"tags_{stat}{suffix}_{how}", []).append(summary)
        return found


def assert_same(found, expected, rows=slice(None)):
    assert found.keys() == expected.keys()
    for name in found:
        tolerance = 1e-6 if "_std" in name else 1e-9  # the root of a rounding error
        actual, desired = found[name][rows], np.array(expected[name])[rows]
        np.testing.assert_allclose(actual, desired, 1e-9, tolerance, err_msg=name)


everywhere = pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting[0])


@everywhere
@pytest.mark.parametrize("scheme", SCHEMES)
def test_training_rows_equal_the_reference(scheme, setting):
    case = Case(scheme, setting)
    assert_same(case.fit_transform(case.y), case.expected(case.data, case.sees))


@everywhere
@pytest.mark.parametrize("scheme", [s for s in SCHEMES if "past" in s or "quantiles" in s])
def test_new_rows_equal_the_reference(scheme, setting):
    case = Case(scheme, setting)
    trained = case.fit_transform(case.y)
    new, sees = rows(case.rng, 20, shift=1), reference.everything(N)
    if isinstance(cv := case.cv, mf.Past):
        options = (cv.window, cv.delay, cv.half_life, cv.stale)
        sees = reference.past(case.data["time"], case.w > 0, new["time"], *options)
        again = case.read(case.encoder.transform(make(case.library, case.data)))
        for name, values in trained.items():
            np.testing.assert_array_equal(again[name], values)
    found = case.read(case.encoder.transform(make(case.library, new)))
    assert_same(found, case.expected(new, sees))


@everywhere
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
