"""What weights are taken to mean, and that ``count`` does not give them away."""

from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import meanfold as mf
from meanfold.engines.memory import read_training
from meanfold.plan.weights_in_memory import WeightedFrame


def noise(seed, n_levels=1000, n=5000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"k": rng.integers(n_levels, size=n)}), rng.random(n) < 0.2, rng


def values(X, y, weight=None, **options):
    return mf.TargetEncoder("k", **options).fit(X, y, weight).table()["k_mean"].to_numpy()


WEIGHTS = {
    "survey": lambda y, rng: rng.integers(500, 5000, len(y)),
    "survey, fractional": lambda y, rng: rng.uniform(500, 5000, len(y)),
    "skewed": lambda y, rng: rng.lognormal(5, 1, len(y)).round(),
    "small": lambda y, rng: rng.integers(1, 6, len(y)),
    "constant": lambda y, rng: np.full(len(y), 5),
    "class": lambda y, rng: np.where(y, 20, 1),
}
# Large whole numbers could be counts, so their meaning must be stated.
STATED = {kind: "precision" if kind in ("survey", "skewed") else "auto" for kind in WEIGHTS}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_do_not_turn_noise_into_an_effect(kind):
    spreads = []
    for seed in range(20):
        X, y, rng = noise(seed)
        spreads.append(values(X, y, WEIGHTS[kind](y, rng), weight_type=STATED[kind]).std())
    assert max(spreads) < 0.04
    assert np.median(spreads) < 0.01


@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_real_effect_is_still_found(kind):
    X, _, rng = noise(0, 300, 6000)
    rate = rng.beta(2, 8, 300)
    y = rng.random(6000) < rate[X["k"]]
    found = values(X, y, WEIGHTS[kind](y, rng), weight_type=STATED[kind])
    assert np.corrcoef(found, rate)[0, 1] > 0.55
    assert found.std() > 0.04


HIDDEN_BY_X = [(40, "rare"), (40, "counts")]
"""With rare labels among so many cells, keys and labels do not show that rows were counted."""


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("target", ["rare", "even", "counts"])
@pytest.mark.parametrize(("others", "keep"), [(1, False), (3, False), (3, True), (40, True)])
def test_counted_rows_equal_their_expansion(seed, target, others, keep):
    rng = np.random.default_rng(seed)
    level = (60 * rng.random(30_000) ** 2).astype(int)
    mean = {"rare": 0.02, "even": 0.5, "counts": 2}[target] * rng.uniform(0.7, 1.3, 60)[level]
    y = rng.poisson(mean) if target == "counts" else rng.random(30_000) < mean
    rows = pd.DataFrame({"k": level, "x": rng.integers(others, size=30_000), "y": y})
    counted = rows.value_counts().reset_index().drop(columns=[] if keep else "x")
    kind = {"target_type": "continuous" if target == "counts" else "auto"}
    expected = values(rows, "y", **kind)
    assert_allclose(values(counted, "y", "count", weight_type="frequency", **kind), expected)
    if (others, target) in HIDDEN_BY_X:
        with pytest.raises(ValueError, match="Set weight_type='frequency' if"):
            values(counted, "y", "count", **kind)
    else:
        assert_allclose(values(counted, "y", "count", **kind), expected)


@pytest.mark.parametrize("road", [pd.DataFrame, duckdb.from_df])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("survey", {}),
        ("skewed", {}),
        ("survey", {"smooth": 1, "min_count": 3}),
        ("small", {"min_count": 3}),
    ],
)
def test_whole_weights_that_may_be_counts_are_asked_about(kind, options, road):
    X, y, rng = noise(0)
    rows = road(X.assign(y=y, w=WEIGHTS[kind](y, rng)))
    with pytest.raises(mf.DataError, match="Set weight_type='frequency' if"):
        mf.TargetEncoder("k", **options).fit(rows, "y", "w")


def test_where_the_rows_cannot_tell_it_asks_and_obeys():
    X, y, rng = noise(0)
    weight = rng.zipf(1.8, len(y)).clip(max=300)
    with pytest.raises(ValueError, match="Set weight_type='frequency' if"):
        values(X, y, weight)
    repeated = values(X.loc[X.index.repeat(weight)], y.repeat(weight))
    assert_allclose(values(X, y, weight, weight_type="frequency"), repeated)
    assert_allclose(values(X, y, weight, weight_type="precision"), values(X, y, weight / 7.5))
    assert len(values(X, y, weight, smooth=3)) == len(repeated)  # there it does not matter
    with pytest.raises(ValueError, match="sample_weight has fractions"):
        values(X, y, weight / 2, weight_type="frequency")


@pytest.mark.parametrize("kind", WEIGHTS)
def test_engines_and_chunks_read_weights_as_memory_does(kind):
    X, _, rng = noise(0, 300, 3000)
    rows = X.assign(y=rng.random(3000) < rng.beta(2, 8, 300)[X["k"]])
    rows["w"] = WEIGHTS[kind](rows["y"], rng)
    encoder = partial(mf.TargetEncoder, "k", weight_type=STATED[kind])
    expected = encoder().fit(rows, "y", "w").smooth_
    lazy = encoder().fit(duckdb.connect().from_df(rows), "y", "w")
    chunked = encoder().fit(rows[:999], "y", "w").partial_fit(rows[999:], "y", "w")
    assert lazy.smooth_ == pytest.approx(expected)
    assert chunked.smooth_ == pytest.approx(expected)


def auc_of_a_tree(count, y):
    count, half = np.asarray(count)[:, None], len(y) // 2
    tree = DecisionTreeClassifier(min_samples_leaf=5, random_state=0).fit(count[:half], y[:half])
    return roc_auc_score(y[half:], tree.predict_proba(count[half:])[:, 1])


@pytest.mark.parametrize("seed", range(5))
def test_count_tells_neither_the_weight_nor_the_size_of_the_group(seed):
    X, y, rng = noise(seed, 10, 4000)
    encoder = mf.TargetEncoder("k", stats="count")
    weight = np.where(y, 4, 1) * rng.uniform(0.9, 1.1, len(y))
    assert auc_of_a_tree(encoder.fit_transform(X, y, weight)["k"], y) < 0.56
    group = np.repeat(np.arange(len(y)), np.where(y, 3, 1))
    count = encoder.fit_transform(X.iloc[group], y[group], groups=group)["k"]
    assert auc_of_a_tree(count, y[group]) < 0.58
    with pytest.raises(ValueError, match="'count' would leak"):
        encoder.set_params(cv=mf.LeaveOneOut()).fit_transform(X, y, weight)


def test_counted_rows_are_encoded_like_one_of_their_observations():
    rng = np.random.default_rng(0)
    level, rate = rng.integers(500, size=20_000), rng.beta(4, 4, 500)
    rows = pd.DataFrame({"k": level, "y": rng.random(20_000) < rate[level]})
    counted = rows.value_counts().reset_index()
    encoder = mf.TargetEncoder("k")
    found = encoder.fit_transform(counted, "y", "count")["k"]
    slope = np.polyfit(found, counted["y"].astype(float), 1, w=counted["count"] ** 0.5)[0]
    assert slope == pytest.approx(1, abs=0.15)
    with pytest.warns(mf.LeakageWarning, match="The rows are counts"):
        encoder.set_params(cv=mf.LeaveOneOut()).fit_transform(counted, "y", "count")


def test_a_table_of_means_and_sizes_is_not_smoothed_flat():
    X, rates, sizes = (
        pd.DataFrame({"k": range(30)}),
        np.linspace(0.05, 0.6, 30),
        np.arange(900, 930),
    )
    with pytest.raises(ValueError, match="mean of a level, give a number for smooth"):
        values(X, rates, sizes)
    assert_allclose(values(X, rates, sizes, smooth=0), rates)


def counted_rows(seed=0, others=1):
    """The rows of 40 levels with rates from 0.2 to 0.8, counted by key, ``x`` and label."""
    rng = np.random.default_rng(seed)
    level = rng.integers(40, size=20_000)
    y = rng.random(20_000) < np.linspace(0.2, 0.8, 40)[level]
    rows = pd.DataFrame({"k": level, "x": rng.integers(others, size=20_000), "y": y})
    return rows.value_counts().sort_index().reset_index()


@pytest.mark.parametrize(
    ("others", "options"),
    [(1, {"smooth": 5}), (1, {"weight_type": "frequency"}), (60, {"weight_type": "frequency"})],
)
def test_counts_are_dealt_under_any_smoothing_and_whenever_they_are_stated(others, options):
    rows = counted_rows(others=others)
    encoded = mf.TargetEncoder("k", **options).fit_transform(rows, "y", "count")["k"]
    # Within a level, whole rows would give the positives lower values than the negatives.
    sums = rows.assign(total=encoded * rows["count"]).groupby(["k", "y"])[["total", "count"]].sum()
    means = (sums["total"] / sums["count"]).unstack()
    assert abs((means[True] - means[False]).mean()) < 0.003


@pytest.mark.parametrize("road", [pd.DataFrame, duckdb.from_df])
def test_a_chunk_of_one_label_leaves_counts_as_counts(road, tmp_path):
    rows = counted_rows()
    positives = rows[rows["y"]].assign(count=np.arange(2, 42))
    mf.TargetEncoder("k", min_count=10).fit(road(rows), "y", "count").save(tmp_path / "saved")
    encoder = mf.load(tmp_path / "saved")
    before = encoder.table()["k_mean"]
    both = pd.concat([rows, positives])
    expanded = both.iloc[np.repeat(np.arange(len(both)), both["count"])]
    after = encoder.partial_fit(positives, "y", "count").table()["k_mean"]
    assert_allclose(after, values(expanded, "y", min_count=10))
    assert_allclose(encoder.retract(positives, "y", "count").table()["k_mean"], before)


def test_chunks_of_counted_rows_equal_one_fit():
    rows = counted_rows()
    rest = rows[26:]
    encoder = mf.TargetEncoder("k")
    for chunk in (rows[:26], rest[rest["y"]], rest[~rest["y"]]):
        encoder.partial_fit(chunk, "y", "count")
    assert encoder.smooth_ == pytest.approx(mf.TargetEncoder("k").fit(rows, "y", "count").smooth_)


def test_rows_without_weights_leave_the_meaning_open():
    X, _, rng = noise(0, 50, 2000)
    y = rng.random(2000) < rng.beta(2, 2, 50)[X["k"]]
    weight = np.r_[np.ones(1000), rng.uniform(0.1, 9, 1000)]
    expected = pytest.approx(mf.TargetEncoder("k").fit(X, y, weight).smooth_)
    plain = mf.TargetEncoder("k").fit(X[:1000], y[:1000])
    weighted = mf.TargetEncoder("k").fit(X[1000:], y[1000:], weight[1000:])
    assert plain.merge(weighted).smooth_ == expected
    assert weighted.merge(plain).smooth_ == expected
    assert plain.partial_fit(X[1000:], y[1000:], weight[1000:]).smooth_ == expected


def test_another_meaning_is_refused_once_one_is_settled():
    rows = counted_rows()
    encoder = mf.TargetEncoder("k").fit(rows, "y", "count")
    before, thirds = encoder.table(), rows.assign(count=rows["count"] / 3)
    for change in (encoder.partial_fit, encoder.retract):
        with pytest.raises(mf.DataError, match="has fractions, but the whole weights"):
            change(thirds, "y", "count")
    with pytest.raises(mf.DataError, match="as 'frequency' and 'precision'"):
        encoder.merge(mf.TargetEncoder("k").fit(thirds, "y", "count"))
    with pytest.raises(mf.DataError, match="settled it as 'frequency'"):
        encoder.set_params(weight_type="precision").partial_fit(rows, "y", "count")
    assert encoder.table().equals(before)


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_thirds_of_counted_rows_equal_one_fit(seed):
    rows = counted_rows().sample(frac=1, random_state=seed)
    encoder = mf.TargetEncoder("k", min_count=10)
    for chunk in (rows[:27], rows[27:54], rows[54:]):
        encoder.partial_fit(chunk, "y", "count")
    assert_allclose(encoder.table()["k_mean"], values(rows, "y", "count", min_count=10))


@pytest.mark.parametrize("seed", range(6))
def test_memory_counts_cells_as_a_group_by_does(seed):
    rng = np.random.default_rng(seed)
    # Thirty keys of six values do not fit into one number.
    keys = [f"k{number}" for number in range([1, 3, 30][seed % 3])]
    X = pd.DataFrame(rng.integers(6, size=(80, len(keys))), columns=keys).sample(
        300, replace=True, random_state=seed, ignore_index=True
    )
    y = pd.DataFrame({"a": rng.integers(3, size=300), "b": rng.integers(3, size=300) / 4})
    y = y[["a", "b"][: 1 + seed % 2]]
    weight = rng.integers(3, size=300)
    params = mf.TargetEncoder(keys, weight_type="frequency").get_params()
    rows = read_training(params, X, y, weight).rows

    counted = X.join(y)[weight > 0]
    sets = counted.value_counts()
    cells = sets.groupby(keys).transform("sum")
    labels = counted[list(y)].value_counts()
    expected = len(counted.groupby(keys)), len(sets), (sets**2 / cells).sum(), (labels**2).sum()
    assert WeightedFrame(rows.frame, rows.labels).cells(keys) == pytest.approx(expected)
