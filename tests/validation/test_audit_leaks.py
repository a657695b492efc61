"""The flag rule: what must be flagged, and what must not."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline, make_union

import meanfold as mf
from validation.samples import InSampleMean, shops

KINDS = ["binary", "multiclass", "continuous"]
KEYS = ["city", "shop", "user"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_the_default_is_not_flagged(kind, seed):
    X, y = shops([80, 300, 1000, 2000][seed], kind, seed)
    assert mf.audit(mf.TargetEncoder(random_state=seed), X, y, random_state=seed).leaks == []


@pytest.mark.parametrize("kind", KINDS)
def test_leave_one_out_is_flagged_on_every_key(kind):
    table = mf.audit(mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=10), *shops(1000, kind)).table
    assert table.verdict.tolist() == ["leak: within level"] * 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrap", [lambda encoder: encoder, make_pipeline])
def test_estimated_smoothing_hides_no_leak_from_the_shuffles(kind, wrap):
    # Estimated anew on shuffled labels, it would make every key constant, as it does the user.
    X, y = shops(1000, kind)
    report = mf.audit(wrap(mf.TargetEncoder(cv=mf.LeaveOneOut())), X[KEYS], y)
    assert report.table.verdict.tolist() == ["leak: within level"] * 2 + ["no signal"]


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_an_in_sample_mean_is_flagged_on_every_key(kind):
    report = mf.audit(InSampleMean(KEYS), *shops(600, kind))
    assert report.leaks == KEYS
    user = report.table.set_index("key").loc["user"]
    assert user.verdict == "leak: own label"
    assert user.train_skill > user.fresh_skill + 10
    assert user.shuffled_skill > 5


@pytest.mark.parametrize("copies", [4, 10, 200])
def test_the_classic_example_scaled_up(copies):
    cities = (["Moscow"] * 5 + ["Tver"] * 5 + ["Klin"] * 2) * copies
    X, y = pd.DataFrame({"city": cities}), [0, 1, 1, 0, 0, 1, 1, 1, 0, 1, 0, 0] * copies
    assert mf.audit(mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0), X, y).leaks == ["city"]
    assert mf.audit(InSampleMean(["city"]), X, y).leaks == ["city"]
    assert mf.audit(mf.TargetEncoder(), X, y).leaks == []


def test_noise_protects_leave_one_out_on_large_levels():
    X, y = shops(2000)
    assert mf.audit(mf.TargetEncoder("city", cv=mf.LeaveOneOut(), noise=0.05), X, y).leaks == []


def test_unique_ids_a_constant_and_sorted_rows():
    X = pd.DataFrame({"id": np.arange(400).astype(str), "same": "a"})
    X.loc[:2, "id"] = "thrice"
    y = np.sort(np.random.default_rng(0).normal(size=400))
    assert mf.audit(mf.TargetEncoder(), X, y).leaks == []
    assert mf.audit(InSampleMean(["id", "same"]), X, y).leaks == ["id"]


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 2},
        {"cv": 10, "smooth": 0},
        {"cv": mf.Expanding()},
        {"cv": KFold(4)},
        {"cv": list(KFold(3).split(range(800)))},
        {"cv": PredefinedSplit(np.arange(800) % 3)},
        {"cv": mf.Folds(by="day")},
        {"stats": ["woe", "sum", "diff", "count", "std", "median", "max"]},
        {"unseen": np.nan, "smooth": mf.Sigmoid(), "dtype": "float32"},
        {"unseen": "error", "keep": True, "noise": 0.1, "pos_label": 0},
    ],
    ids=lambda options: "-".join(options),
)
def test_honest_options_are_not_flagged(options):
    report = mf.audit(mf.TargetEncoder(**options), *shops(800))
    assert report.table.key.tolist() == KEYS
    assert report.leaks == []


def test_every_kind_of_key():
    X, y = shops(1200)
    X["tags"] = X.city + ";" + X.shop
    keys = [mf.Hierarchy("city", "shop"), mf.Bins("size"), ("city", mf.Bins("size"))]
    keys.append(mf.Items("tags", sep=";"))
    names = ["city", "shop", "size_bin", "city_x_size_bin", "tags"]
    honest = mf.audit(mf.TargetEncoder([*keys, mf.Joint("shop", "user")]), X, y)
    assert honest.table.key.tolist() == [*names, "shop_user_joint"]
    assert honest.leaks == []
    assert mf.audit(mf.TargetEncoder(keys, cv=mf.LeaveOneOut(), smooth=1), X, y).leaks == names


@pytest.mark.parametrize(
    ("encoder", "leaks"),
    [
        (preprocessing.TargetEncoder(), []),
        (preprocessing.OrdinalEncoder(), []),
        (preprocessing.OneHotEncoder(), []),
        (ce.CatBoostEncoder(), []),
        (ce.TargetEncoder(), ["city", "shop"]),
        (ce.WOEEncoder(), ["city", "shop"]),
        (ce.LeaveOneOutEncoder(), ["city", "shop"]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_other_libraries(encoder, leaks):
    X, y = shops(500)
    report = mf.audit(encoder, X[["city", "shop"]], y)
    assert report.table.key.tolist() == ["city", "shop"]
    assert report.leaks == leaks


def test_a_leak_is_found_whatever_its_sign():
    negated = make_pipeline(InSampleMean(["city"]), preprocessing.FunctionTransformer(np.negative))
    X, y = shops(500)
    assert mf.audit(negated, X[["city"]], y).leaks == ["city"]


def test_groups_that_share_labels_leak_unless_the_encoder_keeps_them_together():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(300), 6)
    X = pd.DataFrame({"doctor": rng.integers(200, size=300).astype(str)[patient]})
    y = rng.integers(2, size=300)[patient]
    unaware = mf.audit(preprocessing.TargetEncoder(), X, y, groups=patient)
    assert unaware.table.verdict.tolist() == ["leak: gap"]
    assert "takes no groups" in str(unaware)
    for aware in (mf.TargetEncoder(), make_pipeline(mf.TargetEncoder(), "passthrough")):
        report = mf.audit(aware, X, y, groups=patient)
        assert report.leaks == []
        assert "takes no groups" not in str(report)


def test_weights():
    X, y = shops(800, "continuous")
    weight = np.random.default_rng(0).lognormal(size=800)
    assert mf.audit(mf.TargetEncoder(), X, y, sample_weight=weight).leaks == []
    for smooth, leaks in [(10, KEYS), ("auto", ["city", "shop"])]:
        leaky = mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=smooth)
        assert mf.audit(leaky, X, y, sample_weight=weight).leaks == leaks


def drifting():
    """Each shop's effect reverses in the last quarter."""
    rng = np.random.default_rng(0)
    day, shop = np.arange(2000) // 10, rng.integers(20, size=2000)
    y = np.where(day < 150, 1, -1) * rng.normal(size=20)[shop] + rng.normal(size=2000) / 2
    return pd.DataFrame({"day": day, "shop": shop.astype(str)}), y


@pytest.mark.parametrize(
    "cv",
    [
        mf.Past("day"),
        mf.Past("day", window=[1, 30], delay=2, stale="error"),
        mf.Past("day", half_life=5),
        mf.Expanding(shuffle=False),
        TimeSeriesSplit(),
    ],
    ids=repr,
)
def test_drift_is_not_a_leak(cv):
    X, y = drifting()
    if isinstance(cv, mf.Past):  # the time decides, not the order of rows
        order = np.random.default_rng(0).permutation(len(y))
        X, y = X.iloc[order], y[order]
    (row,) = mf.audit(mf.TargetEncoder(cv=cv), X, y).table.itertuples()
    assert row.train_skill > 30
    assert row.fresh_skill < 0
    assert (row.leaks, row.verdict) == (False, "weaker later")


def test_a_leak_beside_past_is_still_found():
    X, y = drifting()
    X["city"] = np.random.default_rng(1).choice(list("abcde"), len(y))
    steps = make_pipeline(InSampleMean(["city"]), mf.TargetEncoder("shop", cv=mf.Past("day")))
    report = mf.audit(steps, X, y)
    assert report.table.key.tolist() == ["shop", "city"]
    assert report.leaks == ["city"]
    assert "the latest by 'day'" in str(report)


@pytest.mark.parametrize("n_rows", [24, 41, 300])
def test_stratified_folds_of_several_classes_are_no_leak(n_rows):
    # Unique ids get the prior of their fold. Stratification rounds each class's share of a fold
    # the same way in every shuffle, so one class's prior steadily leans toward another class.
    X = pd.DataFrame({"id": np.arange(n_rows).astype(str)})
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.choice(list("abcde"), n_rows, p=rng.dirichlet([2] * 5))
        assert mf.audit(mf.TargetEncoder(), X, y).leaks == []


@pytest.mark.parametrize("stats", ["count", ["mean", "count"]])
@pytest.mark.parametrize("wrap", [lambda encoder: encoder, make_pipeline])
def test_a_count_that_is_one_lower_in_training_is_a_shift_and_no_leak(stats, wrap):
    X, y = pd.DataFrame({"k": ["b", "a"] * 1500})[:2999], np.arange(2999) % 2
    report = mf.audit(wrap(mf.TargetEncoder(stats=stats)), X, y)
    assert report.leaks == []
    assert report.table.verdict.tolist() == ["shifted"]
    assert "holds no label" in " ".join(str(report).split())


class CountOutsideGroup:
    """Of one level: all rows for a new row, and those of other groups for a training row."""

    def fit(self, X, y, groups=None):
        self.count = len(X)
        return self

    def fit_transform(self, X, y, groups=None):
        return self.fit(X, y).transform(X) - np.bincount(groups)[groups]

    def transform(self, X):
        return np.full(len(X), self.count)


def test_a_count_that_reveals_the_size_of_a_group_and_so_its_label_is_a_leak():
    sizes = np.random.default_rng(0).integers(1, 3, 1000)
    groups = np.repeat(np.arange(1000), sizes)
    X, y = pd.DataFrame({"k": ["a"] * len(groups)}), sizes[groups] == 2
    assert mf.audit(CountOutsideGroup(), X, y, groups=groups).table.verdict[0] == "leak: gap"
    assert mf.audit(mf.TargetEncoder(stats="count"), X, y, groups=groups).leaks == []


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        make_union,
        lambda auto: make_pipeline(
            make_column_transformer((auto, ["p", "q"]), remainder="passthrough"),
            preprocessing.StandardScaler(),
        ),
    ],
)
def test_the_keys_found_by_a_nested_search_are_tested_on_the_shuffles(wrap):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["no", "yes"], (600, 2)), columns=["p", "q"])
    y = (X.p != X.q) ^ (rng.random(600) < 0.2)
    table = mf.audit(wrap(mf.AutoTargetEncoder(cv=mf.LeaveOneOut())), X, y).table
    assert table.set_index("key").verdict["p_x_q"] == "leak: within level"


def test_a_generator_of_splits_is_refused():
    X, y = shops(100)
    with pytest.raises(TypeError, match="cv is a generator"):
        mf.audit(mf.TargetEncoder(cv=KFold(3).split(X)), X, y)
