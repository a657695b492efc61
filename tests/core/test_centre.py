"""Under ``smooth="auto"``, values are measured from one centre, and a refresh keeps the scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import meanfold as mf


def grouped(seed, n=4000):
    rng = np.random.default_rng(seed)
    level, group = rng.integers(20, size=n), rng.integers(5, size=n)
    y = rng.normal(0, 0.3, 20)[level] + rng.normal(size=5)[group] + rng.normal(size=n)
    return pd.DataFrame({"k": level, "half": level % 2, "other": rng.integers(4, size=n)}), y, group


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("k", {"keys": "k"}),
        ("k", {"keys": "k", "cv": GroupKFold(5)}),
        ("k", {"keys": "k", "stats": "median"}),
        ("k", {"keys": "k", "stats": "q25"}),
        ("k", {"keys": mf.Hierarchy("half", "k")}),
        ("k_other_joint", {"keys": mf.Joint("k", "other")}),
    ],
)
def test_a_few_groups_do_not_turn_the_sign(column, options):
    slopes = []
    for seed in range(12):
        X, y, group = grouped(seed)
        slopes.append(
            slope(mf.TargetEncoder(**options).fit_transform(X, y, groups=group)[column], y)
        )
    assert min(slopes) > 0.4
    assert np.mean(slopes) == pytest.approx(1, abs=0.35 if "q25" in options.values() else 0.15)


def test_the_formula_by_hand_in_folds_and_in_time():
    X, y, group = grouped(0, 400)
    y += X["k"].to_numpy()
    k, rows = X["k"].to_numpy(), X.assign(g=group)
    for cv, sees in [(mf.Folds(column="g"), np.not_equal), (mf.Past("g", blur=0), np.less)]:
        encoder = mf.TargetEncoder("k", cv=cv)
        found, alpha = encoder.fit_transform(rows, y)["k"], encoder.smooth_["k"]
        for i in range(0, 400, 7):
            visible = sees(group, group[i])
            own = y[visible & (k == k[i])]
            effect = (own - y[visible].mean()).sum() / (len(own) + alpha) if len(own) else 0
            assert found[i] == pytest.approx(y.mean() + effect)


@pytest.mark.parametrize(
    ("timing", "weight_of"),
    [({"window": 2}, lambda age: age <= 2), ({"half_life": 3}, lambda age: 0.5 ** (age / 3))],
    ids=["window", "half-life"],
)
def test_recent_labels_are_measured_from_the_centre(timing, weight_of):
    X, y, time = grouped(0, 400)
    k = X["k"].to_numpy()
    y += k + time
    encoder = mf.TargetEncoder("k", cv=mf.Past("t", blur=0, **timing))
    means, alpha = encoder.fit_transform(X.assign(t=time), y)["k"], encoder.smooth_["k"]
    for i in range(0, 400, 7):
        weight = weight_of(time[i] - time) * (time < time[i]) * (k == k[i])
        assert means[i] == pytest.approx((weight @ y + alpha * y.mean()) / (weight.sum() + alpha))


@pytest.mark.parametrize("timing", [{"window": 1}, {"half_life": 1}], ids=str)
def test_a_steady_level_stays_steady_while_another_falls(timing):
    days = np.arange(24)
    steady = pd.DataFrame({"day": days, "k": "steady", "y": 10.0})
    falling = pd.DataFrame({"day": days, "k": "falling", "y": np.linspace(1000, 100, 24)})
    encoder = mf.TargetEncoder("k", cv=mf.Past("day", **timing))
    means = encoder.fit_transform(pd.concat([steady, falling]), "y")["k"]
    assert_allclose(means[1:24], 10, atol=10)


@pytest.mark.parametrize(
    "cv", [mf.Folds(column="g"), mf.Past("g", blur=0), mf.Expanding()], ids=repr
)
def test_rates_stay_rates_and_woe_follows_from_them(cv):
    X, y, group = grouped(1, 1500)
    classes = np.digitize(y + X["k"] / 2, [2, 6])
    keys, X = mf.Hierarchy("half", "k"), X.assign(g=group)
    found = mf.TargetEncoder(keys, stats=["mean", "woe"], cv=cv).fit_transform(X, classes)
    means, woe = (found.filter(like=f"k_{stat}").to_numpy() for stat in ("mean", "woe"))
    assert means.min() == 0  # or the limit was never reached
    assert_allclose(means.sum(axis=1), 1)
    inside, centre = (means > 0.05).all(axis=1), np.bincount(classes) / len(classes)
    odds = means[inside] / (1 - means[inside]) / (centre / (1 - centre))
    assert_allclose(woe[inside], np.log(odds), atol=1e-9)
    assert np.isfinite(woe).all()
    fewer = mf.TargetEncoder(keys, cv=cv, drop_class="first").fit_transform(X, classes)
    assert_allclose(fewer[["k_1", "k_2"]], means[:, 1:])


@pytest.mark.parametrize("cv", [5, mf.LeaveOneOut(), mf.Expanding(), mf.Past("t")], ids=repr)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_key_without_effect_is_exactly_constant(cv, classes):
    rng = np.random.default_rng(0)
    labels = rng.permutation(70) % classes if classes else rng.normal(7.3, 1, 70)
    X = pd.DataFrame({"k": np.repeat(list("abcde"), 70), "t": rng.permutation(350)})
    X["tags"] = X["k"].map({"a": "p", "b": "p;q;r", "c": "q;s", "d": "r;s;t;u;v;w;x", "e": ""})
    keys, stats = ["k", mf.Items("tags", ";")], ["mean", "woe"] if classes else "mean"
    encoder = mf.TargetEncoder(keys, stats=stats, cv=cv)
    train = encoder.fit_transform(X, np.tile(labels, 5))
    both = pd.concat([train, encoder.transform(X[:3].assign(k=list("abz")))]).drop(columns="t")
    assert (both.nunique() == 1).all()
    assert encoder.smooth_["k"] == 1e6


def weak(rng, effects, n):
    level = rng.integers(30, size=n)
    y = rng.random(n) < 1 / (1 + np.exp(0.9 - effects[level]))
    return pd.DataFrame({"k": level.astype(str)}), y


def test_a_refresh_does_not_break_the_deployed_model(tmp_path):
    changes = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        effects = rng.normal(0, 0.12, 30)
        model = make_pipeline(mf.TargetEncoder(), StandardScaler(), LogisticRegression())
        model.fit(*weak(rng, effects, 2000))
        new, y = weak(rng, effects, 20_000)
        before = log_loss(y, model.predict_proba(new))
        model[0].partial_fit(*weak(rng, effects, 6000))
        changes.append(log_loss(y, model.predict_proba(new)) - before)
    assert max(changes) < 0.01
    assert np.mean(changes) < 0.001


@pytest.mark.parametrize("cv", [5, mf.Past("t")], ids=repr)
def test_what_is_settled_survives_saving_and_merging_until_it_is_estimated_again(cv, tmp_path):
    X, y, _ = grouped(0)
    X, y = X[["k"]].assign(t=range(4000)), y + (np.arange(4000) >= 1000)
    new = pd.DataFrame({"k": [*range(20), 99], "t": 5000})

    def encoder():
        return mf.TargetEncoder("k", cv=cv)

    first = encoder()
    first.fit(X[:1000], y[:1000]) if cv != 5 else first.fit_transform(X[:1000], y[:1000])
    first.save(tmp_path / "encoder")
    rest, alpha = encoder().fit(X[1000:], y[1000:]), first.smooth_["k"]
    sums = pd.Series(y - y.mean()).groupby(X["k"]).agg(["sum", "size"])
    expected = y[:1000].mean() + np.append(sums["sum"] / (sums["size"] + alpha), 0)
    for kept in (mf.load(tmp_path / "encoder").partial_fit(X[1000:], y[1000:]), first.merge(rest)):
        assert kept.smooth_ == first.smooth_
        assert kept.target_mean_ == first.target_mean_
        assert_allclose(kept.transform(new)["k"], expected)
    at_once = encoder().fit(X, y).transform(new)
    assert_frame_equal(first.merge(rest, reestimate=True).transform(new), at_once)
    assert_frame_equal(
        first.partial_fit(X[1000:], y[1000:], reestimate=True).transform(new), at_once
    )


def test_alphas_by_key():
    X, y, _ = grouped(0)
    keys, both = ["k", "half", "other", mf.Joint("k", "half")], pd.DataFrame({"y": y, "z": y > 0})
    auto, fixed = (mf.TargetEncoder(keys, smooth=each) for each in ("auto", 7))
    mixed = mf.TargetEncoder(keys, smooth={"k": 7, "half": {"z": 7}})
    found, estimated, given = (each.fit_transform(X, both) for each in (mixed, auto, fixed))
    assert_frame_equal(found[["k_y", "k_z", "half_z"]], given[["k_y", "k_z", "half_z"]])
    assert_frame_equal(found[["half_y", "other_y"]], estimated[["half_y", "other_y"]])
    again = mf.TargetEncoder(keys, smooth=auto.smooth_).fit(X, both)
    assert again.smooth_ == auto.smooth_
    assert_frame_equal(again.table("other"), auto.table("other"), rtol=1e-12)
    with pytest.raises(ValueError, match=r"smooth names 'halve', which is no key. Did you mean"):
        mf.TargetEncoder(keys, smooth={"halve": 1}).fit(X, y)


def days(times):
    return pd.DataFrame({"k": "a", "day": times}), np.arange(len(times)) % 2


def test_a_stray_time_is_refused_by_name():
    encoder = mf.TargetEncoder(stats="count", cv=mf.Past("day", window=7)).fit(*days(range(1, 11)))
    with pytest.raises(ValueError, match="'day' has a few labelled rows from 9999 on"):
        encoder.partial_fit(*days([9999]))
    assert encoder.transform_one({"k": "a", "day": 12}) == {"k": 7}
    assert encoder.partial_fit(*days([40])).transform_one({"k": "a", "day": 41}) == {"k": 1}
    times = pd.to_datetime([*["2024-03-01", "2024-04-01"] * 5, "2204-03-05"])
    with pytest.raises(ValueError, match="from 2204-03-05T00:00:00 on"):
        mf.TargetEncoder("k", cv=mf.Past("day", half_life="7d")).fit(*days(times))


def test_stale_is_switched_without_a_refit(tmp_path):
    encoder = mf.TargetEncoder(stats="count", cv=mf.Past("day", window=7)).fit(*days(range(1, 11)))
    encoder.set_params(cv=mf.Past("day", window=7, stale="literal")).partial_fit(*days([11]))
    encoder.save(tmp_path / "encoder")
    for each in (encoder, mf.load(tmp_path / "encoder")):
        assert each.transform(days([17])[0])["k"].item() == 2


def test_a_new_mix_of_levels_does_not_blow_up_woe_and_grown_counts_are_named():
    rows = pd.DataFrame({"k": np.repeat(list("abc"), 100), "y": 0})
    rows.loc[[0, 1, *range(100, 110), *range(200, 230)], "y"] = 1
    encoder = mf.TargetEncoder(stats=["woe", "count"])
    encoder.fit_transform(rows, "y")
    before = encoder.table()["k_woe"]
    with pytest.warns(UserWarning, match=r"1\.7 times the rows.*'k_count' grew"):
        encoder.partial_fit(pd.concat([rows[200:]] * 2), "y")
    assert (encoder.table()["k_woe"] - before).abs().max() < 2


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_classes_of_a_hierarchy_sum_to_one_beside_a_level_without_evidence():
    rng = np.random.default_rng(0)
    city = np.append(rng.integers(6, size=300), 6)
    X = pd.DataFrame({"state": city % 2, "city": city})
    y = np.where(rng.random(301) < 0.7, city % 3, rng.integers(3, size=301))
    result = mf.TargetEncoder(mf.Hierarchy("state", "city"), min_count=3).fit_transform(X, y)
    np.testing.assert_allclose(result.filter(like="city").sum(axis=1), 1)
