"""AutoTargetEncoder as an estimator: budgets, frames, errors and scikit-learn's conventions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import meanfold as mf
from libraries import make, read
from meanfold.search import trials


@pytest.fixture(scope="module")
def rich():
    """Three interactions of falling strength, a curve and a main effect."""
    rng = np.random.default_rng(0)
    a, b, c, d, e, f = rng.integers(2, size=(6, 2000))
    shop, age = rng.integers(60, size=2000), rng.uniform(-1, 1, 2000)
    y = 4 * (a ^ b) + 2 * (c ^ d) + (e ^ f) + 2 * age**2 + rng.normal(size=60)[shop]
    X = pd.DataFrame(dict(zip([*"abcdef", "shop"], [a, b, c, d, e, f, shop], strict=True)))
    return X.astype(str).assign(age=age), y + rng.normal(0, 0.5, 2000)


def quick(*args, **options):
    return mf.AutoTargetEncoder(*args, **{"max_candidates": 120} | options)


@pytest.mark.on_training_rows
def test_the_result_is_a_plain_encoder_that_can_be_read_refitted_and_saved(rich, tmp_path):
    X, y = rich
    auto = quick()
    result = auto.fit_transform(X, y)
    assert {"a_x_b", "c_x_d", "e_x_f", "age_bin", "joint"} <= set(result)
    assert type(auto.encoder_) is mf.TargetEncoder
    names = {name: getattr(mf, name) for name in ["Bins", "Cross", "Joint"]}
    retyped = mf.TargetEncoder(eval(repr(auto.encoder_.keys), names), stats=auto.encoder_.stats)
    pd.testing.assert_frame_equal(retyped.fit_transform(X, y), result)
    auto.encoder_.save(tmp_path / "auto.meanfold")
    loaded = mf.load(tmp_path / "auto.meanfold")
    pd.testing.assert_frame_equal(loaded.transform(X[:50]), auto.transform(X[:50]))
    assert auto.get_feature_names_out().tolist() == list(result)


def test_the_report_agrees_with_the_encoder_and_with_the_true_gains(rich):
    X, y = rich
    auto = quick().fit(X, y)
    report = auto.report_
    assert list(report) == ["key", "kind", "levels", "gain", "z", "decision"]
    keys = report[(report["decision"] == "added") & (report["kind"] != "count")].set_index("key")
    assert set(keys.index) == set(auto.smooth_) - set(X)
    assert keys["gain"]["a_x_b"] == pytest.approx(100 * 4 / y.var(), rel=0.1)
    assert keys["levels"]["a_x_b"] == 4
    assert (report["decision"] == "no gain").sum() > 10


@pytest.mark.parametrize("budget", [0, 1, 2, 3])
def test_the_budget_on_columns_keeps_the_largest_gains(rich, budget):
    X, y = rich
    auto = quick(max_new_columns=budget)
    new = list(auto.fit_transform(X, y))[X.shape[1] :]
    assert new == [[], ["a_x_b"], ["a_x_b", "joint"], ["a_x_b", "c_x_d", "joint"]][budget]
    left_out = auto.report_.set_index("key")["decision"]["e_x_f"]
    assert left_out == ("in joint" if "joint" in new else "over budget")


def test_the_budget_on_columns_counts_every_class(rich):
    X, y = rich
    classes = pd.qcut(y, 3, labels=list("lmh")).astype(str)
    plain = mf.TargetEncoder().fit_transform(X, classes).shape[1]
    assert 3 <= quick(max_new_columns=5).fit_transform(X, classes).shape[1] - plain <= 5


def test_a_higher_column_cost_adds_fewer_columns(rich):
    widths = [quick(column_cost=cost).fit_transform(*rich).shape[1] for cost in (0, 1000, 1e9)]
    assert widths[0] > widths[1] > widths[2]


@pytest.mark.parametrize("budget", [0, 1, 10, 60])
def test_the_budget_on_effort(rich, budget):
    auto = quick(max_candidates=budget).fit(*rich)
    assert budget / 2 <= auto.n_candidates_ <= budget
    assert (auto.report_["kind"] == "cross").sum() <= auto.n_candidates_


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_limit_on_depth(rich, depth):
    names = quick(max_depth=depth).fit(*rich).report_["key"]
    assert names.str.count("_x_").max() == depth - 1


def test_the_search_samples_rows_but_the_encoder_learns_from_all(rich):
    auto = quick(max_rows=500).fit(*rich)
    assert auto.n_rows_searched_ == 500
    assert auto.encoder_.table("a_x_b")["count"].sum() == 2000


@pytest.mark.on_training_rows
def test_it_is_repeatable(rich):
    X, y = rich
    first, second = quick(max_rows=900), quick(max_rows=900, n_jobs=2)
    pd.testing.assert_frame_equal(first.fit_transform(X, y), second.fit_transform(X, y))
    pd.testing.assert_frame_equal(first.report_, second.report_)
    assert not first.report_.equals(quick(max_rows=900, random_state=1).fit(X, y).report_)
    copy = pickle.loads(pickle.dumps(first))
    pd.testing.assert_frame_equal(copy.transform(X[:9]), first.transform(X[:9]))


def test_an_unseeded_search_gives_an_encoder_that_repeats_it(rich):
    auto = quick(random_state=None)
    result = auto.fit_transform(*rich)
    pd.testing.assert_frame_equal(clone(auto.encoder_).fit_transform(*rich), result)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (-1e9, 0)])
def test_the_units_of_the_target_do_not_matter(rich, scale, shift):
    X, y = rich
    assert quick().fit(X, y * scale + shift).encoder_.keys == quick().fit(X, y).encoder_.keys


@pytest.mark.parametrize(
    ("show", "seconds_a_step", "speaks"),
    [("auto", 0, False), ("auto", 0.5, True), (True, 0, True), (False, 0.5, False)],
)
def test_progress_shows_on_long_runs(rich, monkeypatch, capsys, show, seconds_a_step, speaks):
    monkeypatch.setattr(trials, "monotonic", itertools.count(0, seconds_a_step).__next__)
    quick(progress=show).fit(*rich)
    out, err = capsys.readouterr()
    assert not out
    assert ("of at most 120 crosses" in err and "search done" in err) if speaks else not err


def test_every_library_gives_the_same(rich, library):
    X, y = rich
    expected = quick().fit_transform(X, y)
    table = make(library, X.to_dict("list"))
    auto = quick()
    result = auto.fit_transform(table, y)
    assert type(result) is type(table)
    assert len(auto.report_) > 10
    assert auto.get_feature_names_out(list(X)).tolist()[:9] == list(expected)[:9]
    for name, values in read(result, list(expected)).items():
        np.testing.assert_allclose(values.astype(float), expected[name])


@pytest.mark.on_training_rows
def test_named_target_weight_and_groups_are_never_searched(rich):
    X, y = rich
    data = X.assign(y=y, w=1 + (y > 2), team=np.arange(2000) % 50)
    auto = quick().fit(data, "y", sample_weight="w", groups="team")
    assert {column for key in auto.encoder_.state_.plan.keys for column in key.columns} == set(X)
    assert "a_x_b" in auto.transform(X[:5])


def test_given_keys_of_every_kind_stay_and_are_not_found_again(rich):
    X, y = rich
    X = X.assign(tags=X.a + ";" + X.shop, unlisted=X.e)
    keys = [mf.Hierarchy("b", "a"), "c", "d", mf.Items("tags", sep=";"), mf.Bins("age", 4)]
    auto = quick(keys, stats={"c": ["mean", "std"]}, keep=True, dtype="float32")
    result = auto.fit_transform(X, y)
    assert auto.encoder_.keys[:6] == [*keys, mf.Cross("c", "d")]
    assert "b_x_a" not in set(auto.report_["key"])
    assert result["c_std"].dtype == np.float32
    assert result["unlisted"].equals(X["unlisted"])


def test_columns_with_the_names_of_new_outputs_are_left_as_they_are(rich):
    X, y = rich
    X = X.assign(a_x_b=0.0, joint=1.0, age_bin=2.0)
    auto = quick()
    result = auto.fit_transform(X, y)
    assert result[["a_x_b", "joint", "age_bin"]].equals(X[["a_x_b", "joint", "age_bin"]])
    assert Ridge().fit(result, y).score(result, y) > 0.9


@pytest.mark.parametrize("n_rows", [1, 2, 7, 200])
@pytest.mark.parametrize("target", ["constant", "varied"])
def test_awkward_data(n_rows, target):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"r{row}" for row in range(n_rows)],
            "same": "a",
            "mixed": np.resize(np.array(["a", 1, None], object), n_rows),
            "empty": np.nan,
            "wild": rng.choice([np.inf, -np.inf, np.nan, 1e308, -1e308, 0.5], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "when": pd.Timestamp("2020-01-01"),
        }
    )
    y = np.full(n_rows, 0.1) if target == "constant" else rng.normal(size=n_rows)
    result = mf.AutoTargetEncoder().fit_transform(X, y)
    plain = mf.TargetEncoder(["id", "same", "mixed", mf.Days("when")], remainder="numbers")
    pd.testing.assert_frame_equal(result, plain.fit_transform(X, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_new_columns": -1}, "max_new_columns must be a whole number of 0 or more"),
        ({"max_candidates": 0.5}, "max_candidates must be"),
        ({"max_depth": 0}, "max_depth must be"),
        ({"max_rows": 5}, "max_rows must be a whole number of 100 or more"),
        ({"bins": [8, 1]}, "Each entry of bins"),
        ({"column_cost": np.nan}, "column_cost must be"),
        ({"progress": "yes"}, "progress must be"),
        ({"unseen": "error"}, "combine known values"),
        ({"keys": ["shoop"]}, "Did you mean 'shop'"),
    ],
)
@pytest.mark.on_training_rows
def test_a_refused_fit_says_why_and_leaves_the_state_whole(rich, options, message):
    X, y = rich
    auto = quick(max_candidates=5).fit(X, y)
    before = auto.transform(X[:5])
    with pytest.raises(ValueError, match=message):
        auto.set_params(**options).fit(X, y)
    pd.testing.assert_frame_equal(auto.transform(X[:5]), before)


def test_misuse(rich):
    X, y = rich
    with pytest.raises(NotFittedError):
        quick().transform(X)
    with pytest.raises(TypeError, match="collected sample"):
        quick().fit(pl.from_pandas(X.assign(y=y)).lazy(), "y")
    with pytest.warns(mf.LeakageWarning):
        quick().fit(X, y).transform(X)


@pytest.mark.on_training_rows
@estimator_checks.parametrize_with_checks([mf.AutoTargetEncoder("all", max_candidates=10)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.on_training_rows
def test_inside_scikit_learn(rich):
    X, y = rich
    columns = make_column_transformer((quick(), list("abcd"))).set_output(transform="pandas")
    assert "autotargetencoder__a_x_b" in columns.fit_transform(X, y)
    grid = {"autotargetencoder__max_depth": [1, 2]}
    search = GridSearchCV(make_pipeline(quick(), Ridge()), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"autotargetencoder__max_depth": 2}
    assert (
        mf.average_models(make_pipeline(quick(), Ridge()), 2).fit(X, y).score(X[:99], y[:99]) > 0.9
    )


def test_groups_are_routed(rich):
    groups = np.arange(2000) % 40
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(quick().set_fit_request(groups=True), Ridge())
        found = cross_validate(
            model, *rich, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert found["test_score"].min() > 0.85
    assert "count" not in set(found["estimator"][0][0].report_["kind"])  # tried only without groups
