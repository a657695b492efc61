"""What the search finds in data whose structure is known, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import meanfold as mf


def text_columns(rng, n_rows, sizes):
    codes = {f"c{i}": rng.integers(size, size=n_rows) for i, size in enumerate(sizes)}
    return pd.DataFrame(codes).astype(str), pd.DataFrame(codes)


def flipped(rng, y, share=0.1):
    return np.asarray(y).astype(int) ^ (rng.random(len(y)) < share)


def added(auto, kind=None):
    rows = auto.report_[auto.report_["decision"] == "added"]
    return (rows if kind is None else rows[rows["kind"] == kind])["key"].tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["binary", "rare", "classes", "normal", "heavy tails"])
def test_pure_noise_adds_nothing(target, seed):
    rng = np.random.default_rng(seed)
    X, _ = text_columns(rng, 2000, [2, 3, 10, 50, 1000])
    X["amount"], X["few"] = rng.normal(size=2000), rng.integers(4, size=2000)
    y = {
        "binary": rng.random(2000) < 0.5,
        "rare": rng.random(2000) < 0.02,
        "classes": rng.choice(list("abcd"), 2000),
        "normal": rng.normal(size=2000),
        "heavy tails": rng.lognormal(0, 2, 2000),
    }[target]
    auto = mf.AutoTargetEncoder()
    result = auto.fit_transform(X, y)
    assert auto.n_candidates_ > 30
    pd.testing.assert_frame_equal(result, mf.TargetEncoder().fit_transform(X, y))


@pytest.mark.parametrize("depth", [2, 3, 4, 5])
def test_parity_is_found_among_noise_though_no_part_of_it_helps(depth):
    rng = np.random.default_rng(depth)
    X, codes = text_columns(rng, 3000, [2] * 12 + [5, 30, 500])
    members = [f"c{i}" for i in sorted(rng.choice(12, depth, replace=False))]
    y = flipped(rng, codes[members].sum(axis=1) % 2)
    auto = mf.AutoTargetEncoder(max_candidates=1500).fit(X, y)
    assert auto.encoder_.keys == [*X, mf.Cross(*members)]


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_is_found_among_more_pairs_than_the_budget_and_keeps_no_bystander(seed):
    X, codes = text_columns(np.random.default_rng(seed), 1500, [2] * 60)
    auto = mf.AutoTargetEncoder(max_candidates=1000).fit(X, codes.c17 ^ codes.c42)
    assert added(auto) == ["c17_x_c42"]


def test_a_triple_of_larger_keys_is_found():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 4000, [6] * 10)
    y = (codes.c1 + codes.c4 + codes.c8) % 6 + rng.normal(size=4000)
    assert added(mf.AutoTargetEncoder().fit(X, y), "cross") == ["c1_x_c4_x_c8"]


def test_an_exact_fit_leaves_nothing_to_add():
    X, codes = text_columns(np.random.default_rng(0), 1000, [2] * 6)
    assert added(mf.AutoTargetEncoder().fit(X, codes.c0 ^ codes.c5)) == ["c0_x_c5"]


def test_two_interactions_are_both_found_beside_a_strong_main_effect():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [2, 2, 3, 3, 40, 8])
    y = (codes.c0 ^ codes.c1) + (codes.c2 == codes.c3) + 2 * rng.normal(size=40)[codes.c4]
    auto = mf.AutoTargetEncoder().fit(X, y + rng.normal(size=3000))
    assert sorted(added(auto, "cross")) == ["c0_x_c1", "c2_x_c3"]


def test_additive_effects_and_copies_of_a_key_give_no_cross():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [4, 6, 10])
    X["copy"] = X.c0
    y = codes.sum(axis=1) + rng.normal(size=3000)
    assert added(mf.AutoTargetEncoder().fit(X, y), "cross") == []


def test_a_curve_gets_bins_and_a_line_does_not():
    rng = np.random.default_rng(0)
    X, _ = text_columns(rng, 3000, [5])
    X["curve"], X["line"] = rng.uniform(-1, 1, (2, 3000))
    y = 3 * X.curve**2 + 3 * X.line + rng.normal(size=3000)
    auto = mf.AutoTargetEncoder()
    result = auto.fit_transform(X, y)
    assert mf.Bins("curve", 8) in auto.encoder_.keys
    assert not any("line" in name for name in added(auto))
    assert result["curve"].equals(X["curve"])
    assert mf.AutoTargetEncoder(bins=()).fit(X, y).encoder_.keys == ["c0"]


def test_numeric_columns_are_crossed_as_bins_or_as_their_few_values():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [2, 7])
    X["size"], X["flag"] = rng.normal(size=3000), rng.integers(2, size=3000)
    y = flipped(rng, codes.c0 ^ (X["size"] > X["size"].median()) ^ X.flag)
    auto = mf.AutoTargetEncoder().fit(X, y)
    assert auto.encoder_.keys == ["c0", "c1", mf.Cross("c0", mf.Bins("size", 8), "flag")]


def popularity(rng):
    share = rng.dirichlet(np.full(1500, 0.7))
    item = rng.choice(1500, 4000, p=share)
    y = np.log(share[item]) + rng.normal(0, 2, 4000)
    return pd.DataFrame({"item": item.astype(str)}), y


def test_a_count_is_added_where_popularity_matters():
    X, y = popularity(np.random.default_rng(0))
    auto = mf.AutoTargetEncoder().fit(X, y)
    assert auto.encoder_.stats == {"item": ["mean", "count"]}


@pytest.mark.parametrize("how", ["groups", "expanding", "name taken"])
def test_a_count_is_left_out_where_it_cannot_be_had(how):
    X, y = popularity(np.random.default_rng(0))
    auto = mf.AutoTargetEncoder(cv=mf.Expanding() if how == "expanding" else 5)
    X = X.assign(item_count=1.0) if how == "name taken" else X
    auto.fit(X, y, groups=np.arange(len(X)) // 2 if how == "groups" else None)
    assert auto.encoder_.stats == "mean"


@pytest.mark.parametrize("spread", [0, 0.1])
def test_weights_that_follow_the_label_do_not_leak_through_a_count(spread):
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 2000, [2, 5])
    y = flipped(rng, codes.c0, 0.3)
    weight = (1 + 4 * y) * rng.lognormal(0, spread, 2000)
    result = mf.AutoTargetEncoder().fit_transform(X, y, sample_weight=weight)
    assert list(result) == ["c0", "c1"]


def test_a_joint_score_is_added_where_keys_confound_each_other_and_it_helps_on_new_rows():
    rng = np.random.default_rng(0)
    user = rng.integers(400, size=6000)
    film = (user + rng.integers(12, size=6000)) % 400
    y = rng.normal(size=400)[user] + rng.normal(size=400)[film] + rng.normal(0, 0.3, 6000)
    X = pd.DataFrame({"user": user, "film": film}).astype(str)
    plain, auto = (
        make_pipeline(encoder, LinearRegression()).fit(X[:4000], y[:4000])
        for encoder in (mf.TargetEncoder(), mf.AutoTargetEncoder())
    )
    [joint] = [key for key in auto[0].encoder_.keys if isinstance(key, mf.Joint)]
    assert joint.members[:2] == ("user", "film")
    assert auto.score(X[4000:], y[4000:]) > plain.score(X[4000:], y[4000:]) + 0.03


def test_repeats_that_always_disagree_are_found():
    """With exact duplicates removed, two rows with the same keys must differ in their label."""
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 9000, [15, 15, 15])
    X["y"] = rng.random(9000) < np.where(codes.c0 < 4, 0.02, np.where(codes.c0 < 8, 0.98, 0.5))
    X = X.drop_duplicates()
    auto = mf.AutoTargetEncoder(smooth=5).fit(X, "y")
    assert auto.report_.set_index(["kind", "key"])["z"]["cross", "c0_x_c1_x_c2"] < -6
    assert "c0_x_c1_x_c2" in added(auto, "cross")


def test_a_cross_whose_mean_is_smoothed_flat_is_given_as_a_difference():
    X, _ = text_columns(np.random.default_rng(0), 4000, [20, 20, 20])
    X = X.assign(y=np.random.default_rng(1).integers(2, size=4000)).drop_duplicates()
    auto = mf.AutoTargetEncoder()
    result = auto.fit_transform(X, "y")
    assert auto.encoder_.stats == {"c0_x_c1_x_c2": ["diff"]}
    has_twin = result["c0_x_c1_x_c2_diff"] != 0
    assert has_twin.mean() > 0.1
    assert ((result["c0_x_c1_x_c2_diff"] < 0) == X.y)[has_twin].all()


def test_classes_and_several_targets():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 2000, [3, 3, 2, 2, 9])
    classes = np.array(list("xyz"))[(codes.c0 + codes.c1) % 3]
    auto = mf.AutoTargetEncoder(drop_class="last")
    assert list(auto.fit_transform(X, classes))[-2:] == ["c0_x_c1_x", "c0_x_c1_y"]
    small = 1e-6 * ((codes.c2 ^ codes.c3) + rng.normal(0, 0.3, 2000))
    auto.fit(X, pd.DataFrame({"kind": classes, "small": small}))
    assert {"c0_x_c1", "c2_x_c3"} <= set(added(auto, "cross"))


@pytest.mark.parametrize("ignored", [0, 1e-4])
def test_weights_decide_which_rows_matter(ignored):
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [2] * 5)
    first = np.arange(3000) < 1500
    y = flipped(rng, np.where(first, codes.c0 ^ codes.c1, codes.c2 ^ codes.c3))
    for counted, cross in [(first, "c0_x_c1"), (~first, "c2_x_c3")]:
        weight = np.where(counted, 1, ignored)
        assert added(mf.AutoTargetEncoder().fit(X, y, sample_weight=weight)) == [cross]


def repeated_visits(rng):
    """Eight rows a person, whose label is noise. A cross of traits comes close to naming them."""
    X, _ = text_columns(rng, 400, [12, 12, 12, 2, 2])
    person = np.repeat(np.arange(400), 8)
    return X.iloc[person].reset_index(drop=True), rng.normal(size=400)[person], person


many_folds = pytest.mark.filterwarnings("ignore:.*So many come close to leave-one-out")


@many_folds
@pytest.mark.parametrize("how", ["groups", "by", "splitter", "column"])
def test_what_only_recognises_a_group_is_no_gain(how):
    X, y, person = repeated_visits(np.random.default_rng(0))
    own = np.random.default_rng(1).normal(0, 0.1, len(y))  # or they would be known as copies
    assert added(mf.AutoTargetEncoder().fit(X, y + own), "cross")
    if how in ("by", "column"):
        cv = mf.Folds(by="who") if how == "by" else mf.Folds(column="who")
        auto = mf.AutoTargetEncoder(cv=cv).fit(X.assign(who=person), y)
    else:
        cv = 5 if how == "groups" else GroupKFold(4)
        auto = mf.AutoTargetEncoder(cv=cv, max_rows=2500).fit(X, y, groups=person)
    assert added(auto) == []


@pytest.mark.parametrize("n_groups", [3, 300])
def test_a_true_cross_is_found_under_groups(n_groups):
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [3, 3, 4, 20])
    y = flipped(rng, codes.c0 == codes.c1)
    auto = mf.AutoTargetEncoder().fit(X, y, groups=rng.integers(n_groups, size=3000))
    assert added(auto, "cross") == ["c0_x_c1"]


def test_what_only_the_same_day_could_tell_is_no_gain_under_past():
    X, y, day = repeated_visits(np.random.default_rng(0))
    auto = mf.AutoTargetEncoder(cv=mf.Past("day")).fit(X.assign(day=day), y)
    assert added(auto) == []


@pytest.mark.parametrize("window", [None, [20, 80]])
def test_under_past_a_cross_is_found_and_sees_no_later_label(window):
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 3000, [2, 2, 6, 30])
    X["day"] = rng.integers(200, size=3000)
    y = np.where(X.day > 190, np.nan, flipped(rng, codes.c0 ^ codes.c1))
    auto = mf.AutoTargetEncoder(cv=mf.Past("day", window=window, blur=0), max_rows=1500)
    result = auto.fit_transform(X, y)
    assert auto.encoder_.keys == ["c0", "c1", "c2", "c3", mf.Cross("c0", "c1")]
    row = X.iloc[int((X.day == 100).argmax())]
    seen = (X.c0 == row.c0) & (X.c1 == row.c1) & (X.day < 100) & (X.day >= (20 if window else 0))
    assert result.iloc[row.name, -1] == pytest.approx(y[seen].mean(), abs=0.01)


def test_under_past_the_sample_is_the_latest_rows():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 4000, [2] * 4)
    X["day"] = rng.permutation(4000)
    y = flipped(rng, np.where(X.day < 3000, codes.c0 ^ codes.c1, codes.c2 ^ codes.c3))
    auto = mf.AutoTargetEncoder(cv=mf.Past("day"), max_rows=1000).fit(X, y)
    assert added(auto) == ["c2_x_c3"]


@many_folds
@pytest.mark.parametrize(
    "cv",
    [
        mf.LeaveOneOut(),
        mf.Expanding(),
        mf.Folds(200),
        TimeSeriesSplit(4),
        KFold(3).split(np.arange(2000)),
    ],
    ids=["leave one out", "expanding", "many folds", "time series", "generator"],
)
def test_other_schemes(cv):
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 2000, [2, 2, 5, 8])
    y = 2 * (codes.c0 ^ codes.c1) + codes.c2 + rng.normal(size=2000)
    auto = mf.AutoTargetEncoder(cv=cv, max_rows=1500)
    assert np.isfinite(auto.fit_transform(X, y)).all(axis=None)
    assert added(auto, "cross") == ["c0_x_c1"]


def test_a_linear_model_solves_xor_on_new_rows():
    rng = np.random.default_rng(0)
    X, codes = text_columns(rng, 1200, [2, 2, 4, 100])
    y = codes.c0 ^ codes.c1
    model = make_pipeline(mf.AutoTargetEncoder(), LogisticRegression()).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) == 1


def test_a_rejected_bundle_is_not_mistaken_for_a_column_of_its_name():
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=2000)
    X = pd.DataFrame({"counts": codes, "other": rng.integers(40, size=2000)}).astype(str)
    report = mf.AutoTargetEncoder().fit(X, np.sin(codes) + rng.normal(size=2000)).report_
    bundles = report[report["kind"] == "bundle"].set_index("key")
    assert bundles.loc["counts", "decision"] == "no gain"
