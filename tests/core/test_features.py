"""`Features`: which columns come out, in which form, and what is refused."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import meanfold as mf
from libraries import make, read

PAYMENTS = {
    "day": [1, 2, 3, 4, 5],
    "shop": ["a", "a", "b", "a", "a"],
    "card": ["x", "y", "x", "x", "x"],
    "amount": [1.5, 2.5, 4.0, 8.0, 16.0],
    "fraud": [1, 0, 0, None, None],
    "known": [2, 4, 4, None, None],
    "weight": [1.0, 3.0, 1.0, 1.0, 1.0],
}
NEW = {"day": 6, "shop": "a", "card": "x", "amount": 32.0}
LATE = mf.Past("day", known="known")


def rates(**params):
    return mf.TargetEncoder(**{"keys": "shop", "cv": LATE, "smooth": 0} | params)


def spent(**params):
    return mf.Aggregator("card", "amount", stats="sum", past=mf.Past("day"), **params)


def fitted(*parts, remainder="numbers"):
    features = mf.Features(list(parts) or [rates(), spent()], remainder=remainder)
    return features.fit(pd.DataFrame(PAYMENTS), "fraud", "weight")


def shops(n=400):
    rng = np.random.default_rng(0)
    shop = rng.integers(10, size=n)
    X = pd.DataFrame({"shop": shop.astype(str), "size": rng.normal(size=n)})
    return X.assign(user=rng.integers(40, size=n)), shop + rng.normal(size=n)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    ("remainder", "passed"),
    [("passthrough", ["day", "card", "amount"]), ("numbers", ["amount"]), ("drop", [])],
)
def test_a_worked_example(library, remainder, passed):
    features, X = mf.Features([rates(), spent()], remainder=remainder), make(library, PAYMENTS)
    result = features.fit_transform(X, "fraud", "weight")
    names = ["shop", "card_amount_sum", *passed]
    assert type(result) is type(X)
    assert list(getattr(result, "column_names", None) or result.columns) == names
    assert features.get_feature_names_out().tolist() == names
    found = read(result, names)
    assert_allclose(found["shop"], [1 / 5, 1 / 5, 1, 1, 1 / 4])
    assert_allclose(found["card_amount_sum"], [0, 0, 1.5, 5.5, 13.5])  # The fourth has no label.

    should = {"shop": 0.25, "card_amount_sum": 29.5} | {name: NEW[name] for name in passed}
    assert list(features.transform_one(NEW).items()) == list(should.items())
    new = features.transform(make(library, {name: [value] for name, value in NEW.items()}))
    assert {name: values[0] for name, values in read(new, names).items()} == should
    assert features.transform(X).shape == (5, len(names))


def test_an_array_that_holds_its_target_needs_none_in_new_rows():
    X = np.array([[1, 7, 0.5], [0, 7, 1.5], [1, 8, 2.5], [1, 7, 3.5]])
    parts = [mf.Aggregator(1, 2, stats="max"), mf.TargetEncoder(1, smooth=0)]
    features = mf.Features(parts).fit(X, 0)
    assert_allclose(features.transform([[7, 9.0]]), [[3.5, 2 / 3, 9]])
    assert features.transform_one({0: 7, 1: 9.0}) == {"x1_x2_max": 3.5, "x1": 2 / 3, "x2": 9}
    names = features.get_feature_names_out(["shop", "price"])
    assert names.tolist() == ["shop_price_max", "shop", "price"]


def test_an_array_keeps_its_precision():
    X = np.array([[7, 0.1], [8, 0.2]], np.float32)
    features = mf.Features([mf.TargetEncoder(0, dtype="float32")]).fit(X, [0, 1])
    assert features.transform(X[:1] + 2).dtype == np.float32


def test_parts_read_the_original_columns_and_a_kept_one_comes_once():
    kept = rates(stats=["sum"], keep=True, remainder="passthrough")
    features = fitted(rates(stats=["mean"]), kept, mf.Aggregator("shop"), remainder="drop")
    should = {"shop_mean": 0.25, "shop_sum": 1, "shop_count": 4, "shop": "a"}
    assert features.transform_one(NEW) == should
    assert features.transform(pd.DataFrame([NEW])).to_dict("records") == [should]


@pytest.mark.parametrize("index", [[5, 5, 3, 3, 1], pd.MultiIndex.from_arrays([[1] * 5, range(5)])])
def test_the_index_stays(index):
    X = pd.DataFrame(PAYMENTS, index=index)
    result = mf.Features([rates(), spent()]).fit_transform(X, "fraud")
    assert result.index.equals(X.index)
    assert_array_equal(result["amount"], X["amount"])


def test_labels_that_are_numbers_do_not_stand_beside_text():
    X = pd.DataFrame([["a", 1.5], ["b", 2.5]] * 5)
    encoder = mf.TargetEncoder(0)
    assert mf.Features([encoder]).fit_transform(X, [0, 1] * 5).columns.tolist() == [0, 1]
    features = mf.Features([encoder, mf.Aggregator(0)])
    assert features.fit_transform(X, [0, 1] * 5).columns.tolist() == ["0", "0_count", "1"]
    assert list(features.transform_one({0: "a", 1: 9.0})) == ["0", "0_count", "1"]


def test_numbers_come_out_as_numbers():
    X = pd.DataFrame(PAYMENTS).assign(fee=[Decimal("0.5")] * 4 + [None])
    features = mf.Features([rates()], remainder="numbers")
    assert features.fit_transform(X, "fraud", "weight")["fee"].dtype == float
    assert features.transform_one(NEW | {"fee": Decimal("0.25")})["fee"] == 0.25
    for missing in (None, pd.NA):
        assert np.isnan(features.transform_one(NEW | {"fee": missing})["fee"])
    with pytest.raises(mf.DataError, match="'fee' held numbers"):
        features.transform_one(NEW | {"fee": "0.25"})


@pytest.mark.on_training_rows
def test_new_rows_need_what_passes_through_but_not_their_group():
    X, y = shops()
    for part in (mf.TargetEncoder("shop"), mf.Aggregator("shop")):
        features = mf.Features([part]).fit(X, y, groups="user")
        assert features.transform(X[["shop", "size"]][:3]).columns[-1] == "size"
        assert list(features.transform_one({"shop": "1", "size": 1}))[-1] == "size"
        with pytest.raises(mf.DataError, match=r"lack.*'size'"):
            features.transform(X[["shop"]])
        with pytest.raises(mf.DataError, match=r"lack.*'size'"):
            features.transform_one({"shop": "1"})
        features.set_params(remainder="numbers").fit(X, y, groups="user")
        assert "user" not in features.get_feature_names_out()


def test_an_event_is_served_as_json_gives_it():
    X = pd.DataFrame(PAYMENTS)
    X[["day", "known"]] = X[["day", "known"]].apply(pd.to_datetime, unit="D", utc=True)
    features = mf.Features([rates(), spent()], remainder="numbers").fit(X, "fraud", "weight")
    event = json.loads(json.dumps(NEW | {"day": "1970-01-07T01:00:00+01:00", "more": [1]}))
    assert features.transform_one(event) == {"shop": 0.25, "card_amount_sum": 29.5, "amount": 32}
    later = event | {"day": "1970-01-07T00:00:00.001Z"}
    assert features.observe(event).transform_one(later)["card_amount_sum"] == 61.5


def test_text_in_a_column_that_passed_as_numbers_is_refused():
    X = pd.DataFrame({"shop": ["a", "b"] * 5, "price": np.arange(10.0)})
    features = mf.Features([mf.TargetEncoder("shop")], remainder="numbers").fit(X, [0, 1] * 5)
    with pytest.raises(mf.DataError, match="'price' held numbers at fit"):
        features.transform(pd.DataFrame({"shop": ["a", "b"], "price": ["1.5", "?"]}))


# What gives the label away


def test_aggregators_alone_leave_out_the_target_and_the_weight():
    X = pd.DataFrame(PAYMENTS).drop(columns="known")
    features = mf.Features([spent()]).fit(X, "fraud", "weight")
    assert list(features.transform_one(NEW)) == ["card_amount_sum", *NEW]
    assert features.feature_names_in_.tolist() == list(NEW)
    with pytest.raises(mf.DataError, match="also a column of X"):
        features.fit(X, X["fraud"])


@pytest.mark.parametrize("part", [mf.TargetEncoder("shop"), mf.Aggregator("shop")], ids=repr)
def test_a_copy_of_the_target_does_not_pass_through(part):
    X, y = shops()
    X["outcome"] = y
    with pytest.raises(mf.DataError, match="'outcome'"):
        mf.Features([part], remainder="numbers").fit(X, y)
    mf.Features([part], remainder="drop").fit(X, y)


@pytest.mark.parametrize(
    ("part", "column"),
    [
        (mf.Aggregator("card", "fraud", stats="mean"), "fraud"),
        (mf.Aggregator("card", "weight", stats="deviation"), "weight"),
        (mf.Aggregator("card", "known", stats="nunique"), "known"),
        (mf.Aggregator("known"), "known"),
        (mf.Aggregator("card", past=mf.Past("known")), "known"),
        (mf.TargetEncoder("known", cv=mf.Past("day")), "known"),
        (mf.TargetEncoder("card", cv=mf.Past("known")), "known"),
    ],
)
def test_no_part_makes_a_feature_of_it(part, column):
    X = pd.DataFrame(PAYMENTS).fillna({"known": 9})
    with pytest.raises(mf.ParameterError, match=r"label") as refusal:
        mf.Features([rates(), part]).fit(X, "fraud", "weight")
    assert refusal.value.column == column


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder])
def test_a_part_that_chooses_its_keys_does_not_see_the_known_time_of_another(kind, library):
    rng = np.random.default_rng(0)
    fraud, day = rng.integers(2, size=300), np.arange(300)
    columns = {"shop": rng.choice(["a", "b"], 300), "card": rng.choice(["x", "y"], 300)}
    times = np.datetime64("2024-01-01T10:00:00", "us") + day * np.timedelta64(1, "s")
    columns |= {"time": times, "fraud": fraud}
    columns["known"] = np.where(fraud, "2024-01-02", "2024-02-01")
    late = mf.TargetEncoder("shop", stats=["sum"], cv=mf.Past("time", known="known"))
    features = mf.Features([late, kind()], remainder="numbers")
    X = make(library, columns)
    features.fit_transform(X, "fraud")
    assert "known" not in features.parts_[1].layout().inputs
    assert not any("known" in name for name in features.get_feature_names_out())
    with pytest.warns(mf.LeakageWarning):
        features.transform(X)


# Refusals


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ([rates(), rates()], "shop"),
        ([rates(stats=["count"]), mf.Aggregator("shop")], "shop_count"),
        ([rates(), rates(keep=True)], "shop"),
        ([mf.Aggregator("card")], "card_count"),
    ],
)
def test_a_clash_of_names_is_refused(parts, name):
    features = fitted()
    with pytest.raises(mf.ParameterError, match=f"clash: '{name}'"):
        features.set_params(parts=parts).fit(pd.DataFrame(PAYMENTS).assign(card_count=1), "fraud")
    assert features.transform_one(NEW) == fitted().transform_one(NEW)


@pytest.mark.parametrize(
    "parts", [[], rates(), [("a", rates())], [Ridge()], [mf.Features([rates()])], None], ids=repr
)
def test_parts_are_a_list_of_our_estimators(parts):
    with pytest.raises(mf.WrongTypeError, match="must be a list"):
        clone(mf.Features(parts)).fit(pd.DataFrame(PAYMENTS), "fraud")


def test_lazy_frames_are_refused():
    features, lazy = fitted(), pl.LazyFrame(PAYMENTS)
    for call in (features.fit, features.fit_transform, features.partial_fit):
        with pytest.raises(mf.WrongTypeError, match="lazy frame"):
            call(lazy, "fraud")
    for call in (features.transform, features.observe):
        with pytest.raises(mf.WrongTypeError, match="lazy frame"):
            call(lazy)


def test_rows_that_no_part_would_take_are_refused():
    with pytest.raises(mf.ParameterError, match="partial_fit"):
        fitted(rates()).observe(NEW)
    with pytest.raises(mf.ParameterError, match="observe"):
        fitted(spent()).partial_fit(pd.DataFrame(PAYMENTS), "fraud")
    with pytest.raises(mf.WrongTypeError, match="list of dicts"):
        fitted().observe([NEW])
    for labelled in (NEW | {"fraud": 1}, [NEW | {"fraud": 1}]):
        with pytest.raises(mf.WrongTypeError, match="as a table, not as dicts"):
            fitted().partial_fit(labelled, "fraud")
    with pytest.raises(mf.WrongTypeError, match="transform_one takes a dict"):
        fitted().transform_one(pd.DataFrame([NEW]))


def test_only_encoders_can_start_with_a_chunk():
    X = pd.DataFrame(PAYMENTS)
    chunks = mf.Features([rates()], remainder="numbers")
    chunks.partial_fit(X[:2], "fraud", "weight").partial_fit(X[2:], "fraud", "weight")
    assert chunks.transform_one(NEW) == {"shop": 0.25, "amount": 32}
    with pytest.raises(NotFittedError, match="This Features instance"):
        mf.Features([rates(), spent()]).partial_fit(X, "fraud")


# scikit-learn


@pytest.mark.on_training_rows
@estimator_checks.parametrize_with_checks([mf.Features([mf.TargetEncoder("all")])])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_fit_leaves_the_given_parts_as_they_were():
    part = rates().set_output(transform="polars")
    assert isinstance(fitted(part).transform(pd.DataFrame([NEW])), pd.DataFrame)
    assert (part.remainder, hasattr(part, "smooth_")) == ("passthrough", False)


def test_parameters_go_by_the_names_of_make_union():
    features = mf.Features([spent(), rates(), spent()])
    names = [name for name in features.get_params() if "__" not in name]
    assert names == ["parts", "remainder", "aggregator-1", "targetencoder", "aggregator-2"]
    features.set_params(**{"aggregator-2__stats": "max", "targetencoder": rates(smooth=3)})
    first, encoder, second = clone(features).parts
    assert (first.stats, encoder.smooth, second.stats) == ("sum", 3, "max")
    with pytest.raises(ValueError, match="Invalid parameter"):
        features.set_params(aggregator__stats="max")


def test_what_acts_at_once_in_a_part_does_so_here():
    features = fitted(rates(stats="count", cv=mf.Past("day", known="known", window=3)), spent())
    assert features.transform_one(NEW | {"day": 30})["shop"] == 4
    literal = mf.Past("day", known="known", window=3, stale="literal")
    features.set_params(targetencoder__cv=literal, targetencoder__remainder="numbers")
    assert features.transform_one(NEW | {"day": 30})["shop"] == 0
    features.partial_fit(pd.DataFrame(PAYMENTS), "fraud", "weight")


@pytest.mark.on_training_rows
def test_a_grid_search_routes_groups_to_a_group_splitter():
    X, y = shops()
    features = mf.Features([mf.TargetEncoder("shop", cv=GroupKFold(3)), mf.Aggregator("user")])
    grid = {"features__targetencoder__smooth": [1, 1e9]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(features, Ridge()), grid, cv=GroupKFold(2))
        search.fit(X, y, groups=X["user"].to_numpy())
    assert search.best_params_ == {"features__targetencoder__smooth": 1}
    assert "Features" in search.best_estimator_._repr_html_()
    assert "Features" in search.best_estimator_[0]._repr_html_()


def test_weights_and_groups_reach_the_encoders():
    X, y = shops()
    arguments = {"sample_weight": X["size"].abs().to_numpy(), "groups": "user"}
    encoder = mf.TargetEncoder("shop", remainder="drop")
    result = mf.Features([encoder], remainder="drop").fit_transform(X, y, **arguments)
    assert_frame_equal(result, encoder.fit_transform(X, y, **arguments))
