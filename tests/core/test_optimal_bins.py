"""Bins from the target: the optimum, the folds, and every road."""

from itertools import combinations, product

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, TimeSeriesSplit

import meanfold as mf
from lazy_frames import ENGINES, assert_same, lazy
from roads import by_every_road

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")


def loans(n=600, seed=0):
    rng = np.random.default_rng(seed)
    age, job = rng.uniform(20, 70, n).round(1), rng.integers(8, size=n)
    bad = rng.random(n) < 1 / (1 + np.exp((age - 40) / 12 - (job % 3 - 1)))
    age[rng.random(n) < 0.05], age[rng.random(n) < 0.05] = -9, np.nan
    jobs = pa.array([f"job '{code}" for code in job], mask=rng.random(n) < 0.05)
    columns = {"id": range(n), "age": pa.array(age, from_pandas=True), "job": jobs}
    return pa.table(columns | {"shop": rng.choice(["a", "b"], n), "bad": bad.astype(int)})


def worth(bins, y, weight, binary):
    """Of a grouping: its textbook information value or explained variance, rates and shares."""
    size, total = np.bincount(bins, weight), np.bincount(bins, weight * y)
    p, q = total / total.sum(), (size - total) / (size - total).sum()
    gain = ((p - q) * np.log(p / q)).sum() if binary else (total**2 / size).sum()
    return gain, total / size, size / size.sum()


def follows(rates, trend):
    signs = np.sign(np.diff(rates))
    signs = signs[signs != 0]
    turns = np.count_nonzero(np.diff(signs))
    allowed = {"ascending": (signs > 0).all(), "descending": (signs < 0).all(), None: True}
    return (allowed | {"monotone": turns == 0, "one turn": turns <= 1})[trend]


def bins_of(key, X, y, weight=None):
    """The bin of each row, numbered in the order in which they first occur."""
    encoder = mf.TargetEncoder(key, smooth=0).fit(X, y, weight)
    return pd.factorize(encoder.transform(X)[key.label])[0]


@pytest.mark.parametrize("trend", ["monotone", "ascending", "descending", "one turn", None])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("min_share", "max_bins"), [(0, None), (0.2, None), (0.05, 3)])
def test_the_bins_are_the_best_of_all(trend, binary, min_share, max_bins):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, weight = np.sort(rng.integers(8, size=400)), rng.uniform(0.5, 2, 400)
        mean = rng.uniform(0.25, 0.75, 8)[x]
        y = 1 * (rng.random(400) < mean) if binary else rng.normal(mean)
        every = (cuts for n in range(max_bins or 8) for cuts in combinations(range(7), n))
        tried = (worth(np.searchsorted(cuts, x), y, weight, binary) for cuts in every)
        best = max(g for g, rates, s in tried if follows(rates, trend) and s.min() >= min_share)
        key = mf.OptimalBins("x", trend=trend, min_share=min_share, max_bins=max_bins)
        gain, rates, shares = worth(
            bins_of(key, pd.DataFrame({"x": x}), y, weight), y, weight, binary
        )
        assert gain == pytest.approx(best)
        assert follows(rates, trend)
        assert shares.min() >= min_share


def test_merged_categories_are_the_best_of_all_groupings():
    rng = np.random.default_rng(1)
    x, weight = rng.integers(6, size=600), np.ones(600)
    y = 1 * (rng.random(600) < rng.uniform(0.2, 0.8, 6)[x])
    groupings = (np.array(g) for g in product(range(3), repeat=6) if len(set(g)) == 3)
    best = max(worth(grouping[x], y, weight, True)[0] for grouping in groupings)
    for column in (x.astype(str), pd.Categorical(x)):
        bins = bins_of(mf.OptimalBins("x", max_bins=3), pd.DataFrame({"x": column}), y)
        assert worth(bins, y, weight, True)[0] == pytest.approx(best)


def test_whole_weights_are_repeated_rows():
    table, times = loans(), np.random.default_rng(0).integers(4, size=600)
    encoder = mf.TargetEncoder(mf.OptimalBins("age"), smooth=1, weight_type="frequency")
    repeated = clone(encoder).fit(table.take(np.repeat(np.arange(600), times)), "bad")
    assert encoder.fit(table, "bad", times).table() == repeated.table()


AGE = mf.OptimalBins("age", special=[-9])
KEYS = [AGE, mf.OptimalBins("job"), mf.Cross("shop", AGE)]


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(2), KFold(10)])
@pytest.mark.parametrize("stats", ["woe", ["mean", "std", "median"]])
def test_each_fold_gets_the_bins_of_the_rows_that_it_sees(cv, stats):
    table = loans()
    encoder = mf.TargetEncoder(KEYS, stats=stats, cv=cv, smooth=2, remainder="drop")
    found = np.column_stack(encoder.fit_transform(table, "bad"))
    for train, test in cv.split(range(600)):
        alone = clone(encoder).fit(table.take(train), "bad").transform(table.take(test))
        np.testing.assert_allclose(found[test], np.column_stack(alone), atol=1e-12)


def test_fit_equals_fit_transform_and_is_ordinary_bins():
    table, encoder = loans(), mf.TargetEncoder(KEYS)
    other = clone(encoder)
    other.fit_transform(table, "bad")
    assert encoder.fit(table, "bad").transform(table) == other.transform(table)
    before = encoder.table(AGE)
    after = encoder.partial_fit(loans(seed=1), "bad").merge(other).table(AGE)
    assert after["age_bin"] == before["age_bin"]
    assert sum(after["count"].to_pylist()) == 1800


@pytest.mark.parametrize("key", [*KEYS, mf.Bins("age", 4, special=[-9, 20.1])], ids=repr)
def test_every_road_gives_the_same(key):
    encoder, new = mf.TargetEncoder(key, smooth=1).fit(loans(), "bad"), loans(200, 1)
    new = new.set_column(2, "job", [["pilot", *new["job"].to_pylist()[1:]]])
    found = by_every_road(encoder, new.drop("bad"))
    for road, values in found.items():
        np.testing.assert_allclose(values, found["memory"], err_msg=road)


@pytest.mark.parametrize(
    "frame", [pa.table, lambda c: pl.LazyFrame(c), lambda c: duckdb.from_arrow(pa.table(c))]
)
def test_special_values_are_bins_of_their_own_and_move_no_quantile(frame):
    x = np.array([-9] * 6 + [-0.1, 1, 2, 3, 4, 5], np.float32)
    encoder = mf.TargetEncoder(mf.Bins("x", 2, special=[-9, -0.1]))
    table = pl.DataFrame(encoder.fit(frame({"x": x, "y": [0, 1] * 6}), "y").table())
    assert table["x_bin"].to_list() == ["(-inf, 3]", "(3, inf]", "-9", "-0.1"]
    assert table["count"].to_list() == [3, 2, 6, 1]


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([7.0] * 40, ["(-inf, inf]"]),
        ([None] * 40, [None]),
        ([0] * 39 + [1], ["(-inf, inf]"]),
        ([0] * 30 + [*range(1, 11)], ["(-inf, 0]", "(0, inf]"]),
        ([*range(40)], ["(-inf, 29]", "(29, inf]"]),
        ([-np.inf, *range(38), np.inf], ["(-inf, 28]", "(28, inf]"]),
        ([np.e] * 30 + [2.7319] * 10, ["(-inf, 2.72]", "(2.72, inf]"]),
        (["a"] * 30 + ["b"] * 5 + ["c"] * 5, ["a", "b, c"]),
    ],
)
def test_constants_ties_and_bins_of_one_class(x, expected):
    encoder = mf.TargetEncoder(mf.OptimalBins("x"), stats="woe")
    encoded = encoder.fit_transform(pa.table({"x": x}), [0] * 30 + [1] * 10)
    assert np.isfinite(encoded["x_bin"]).all()
    assert encoder.table()["x_bin"].to_pylist() == expected


def test_noise_neither_leaks_nor_is_trusted():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(1000, 12))).add_prefix("x"), rng.integers(2, size=1000)
    keys = [mf.OptimalBins(name, trend=None) for name in X]
    raw, auto = (mf.TargetEncoder(keys, smooth=s, remainder="drop") for s in (0, "auto"))
    assert raw.fit_transform(X, y).corrwith(pd.Series(y)).mean() < 0.03
    assert raw.transform(X).corrwith(pd.Series(y)).mean() > 0.15
    assert auto.fit(X, y).transform(X).std().mean() < 0.15 * raw.transform(X).std().mean()
    few = [keys[0], mf.Cross(keys[1], keys[2])]
    assert mf.audit(mf.TargetEncoder(few, smooth=1), X, y).leaks == []


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_applies_the_chosen_bins(engine):
    encoder, new = mf.TargetEncoder(KEYS).fit(loans(), "bad"), loans(200, 1).drop("bad")
    assert_same(encoder.transform(lazy(engine, new)), encoder.transform(new))


def test_later_chunks_keep_the_alpha_that_was_checked_on_folds():
    encoder = mf.TargetEncoder(AGE).partial_fit(loans(), "bad")
    before = encoder.smooth_
    assert encoder.partial_fit(loans(10, 1), "bad").smooth_ == before


def test_smoothing_keeps_the_trend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 20))).add_prefix("x")
    y = rng.random(1500) < 1 / (1 + np.exp(-0.3 * X.sum(axis=1)))
    encoder = mf.TargetEncoder([mf.OptimalBins(name) for name in X], stats="woe").fit(X, y)
    values = [encoder.table(f"{name}_bin").iloc[:, -1] for name in X]
    assert all(follows(own, "monotone") for own in values)
    assert sum(own.std() > 0.05 for own in values) > 15


def test_the_search_takes_it_as_a_given_key():
    auto = mf.AutoTargetEncoder([AGE, "job", "shop"])
    assert "age_bin" in auto.fit_transform(loans(), "bad").column_names


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"trend": "up"}, "no such trend"),
        ({"min_share": 0.6}, "0 to 0.5"),
        ({"max_bins": 1}, "2 or more"),
        ({"special": [np.nan]}, "finite"),
    ],
)
def test_limits_that_cannot_be_met(options, words):
    with pytest.raises(ValueError, match=f"'age'.*{words}"):
        mf.OptimalBins("age", **options)


@pytest.mark.parametrize(
    ("key", "options", "words"),
    [
        (AGE, {"cv": mf.LeaveOneOut()}, "LeaveOneOut"),
        (("shop", AGE), {"cv": mf.Expanding()}, "Expanding"),
        (AGE, {"cv": mf.Past("id")}, "Past"),
        (mf.Joint("shop", AGE), {}, "Joint"),
        (mf.Hierarchy(AGE, "shop"), {}, "Hierarchy"),
        (mf.OptimalBins("job", trend="ascending"), {}, "no order"),
        (mf.OptimalBins("job", special=[-9]), {}, "never match"),
    ],
)
def test_what_would_leak_or_mislead_is_refused(key, options, words):
    with pytest.raises(mf.ParameterError, match=f"OptimalBins.*{words}"):
        mf.TargetEncoder([key], **options).fit(loans(), "bad")


def test_lazy_frames_and_many_classes_are_refused():
    with pytest.raises(mf.ParameterError, match=r"OptimalBins.*lazy frame"):
        mf.TargetEncoder(AGE).fit(pl.from_arrow(loans()).lazy(), "bad")
    with pytest.raises(mf.ParameterError, match=r"OptimalBins.*3 classes"):
        mf.TargetEncoder(AGE).fit(loans(), ["a", "b", "c"] * 200)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_infinity_can_be_a_bin_of_its_own(sign, dtype, tmp_path):
    X = pd.DataFrame({"x": sign * np.repeat([np.inf, 1, 2], 20)}, dtype=dtype)
    encoder = mf.TargetEncoder(mf.OptimalBins("x"), smooth=0)
    y, expected = np.repeat([1, 0, 0], 20), [1, 0, 0, 0]
    assert encoder.fit_transform(X, y)["x_bin"].tolist() == y.tolist()
    encoder.save(tmp_path / "saved")
    new = pd.DataFrame({"x": sign * np.array([np.inf, 1, 2, 1e9])}, dtype=dtype)
    assert mf.load(tmp_path / "saved").transform(new)["x_bin"].tolist() == expected
    assert [encoder.transform_one({"x": x})["x_bin"] for x in new["x"]] == expected
    rows = duckdb.from_df(new.assign(row=range(4)))
    assert rows.query("new_rows", encoder.to_sql("new_rows")).df()["x_bin"].tolist() == expected
    assert encoder.transform(rows).df().set_index("x")["x_bin"][new["x"]].tolist() == expected
