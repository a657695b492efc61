"""The search on tables as read_csv gives them, where the truth is planted."""

import io
import pickle
from copy import copy

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import meanfold as mf


def shop(n, seed=0):
    """A table of every kind of column, and what each of them adds to the target."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    store, tags = rng.integers(150, size=n), rng.integers(40, size=(n, 3))
    words = rng.integers(60, size=(n, 5))
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    table = pd.DataFrame(
        {
            "row": rng.permutation(n) + seed * n,
            "store": store * 37 + 1000,
            "note": [" ".join(f"word{word}x" for word in row) for row in words],
            "tags": ["|".join(f"t{tag}" for tag in row) for row in tags],
            "day": day,
            "price": rng.normal(size=n),
            "size": rng.choice(["S", "M", "L"], n),
        }
    )
    effects = fixed.normal(size=150)[store] + 2.0 * (day.day_of_week >= 5)
    effects += fixed.normal(size=60)[words].sum(axis=1) / 2 + 2.0 * (tags < 5).any(axis=1)
    return pd.read_csv(io.StringIO(table.to_csv(index=False))), effects + rng.normal(size=n) / 2


@pytest.fixture(scope="module")
def auto():
    return mf.AutoTargetEncoder().fit(*shop(2000))


def test_one_line_learns_every_kind_of_column():
    pipeline = make_pipeline(mf.AutoTargetEncoder(), LinearRegression()).fit(*shop(2000))
    X, y = shop(1000, seed=1)
    assert r2_score(y, pipeline.predict(X)) > 0.85
    names = set(pipeline[0].get_feature_names_out())
    assert {
        "store",
        "note_tokens",
        "tags_mean_max",
        "day_days",
        "day_weekday",
    } <= names
    assert mf.Exact("store") in pipeline[0].encoder_.keys  # Its outputs may be a mean and a count.
    assert "day" not in pipeline[0].encoder_.keys


def test_the_report_says_what_each_column_was_taken_for(auto):
    columns = auto.report_[auto.report_.kind == "column"]
    assert dict(zip(columns.key, columns.decision.str.removeprefix("read as "), strict=True)) == {
        "row": "id",
        "store": "whole numbers",
        "note": "text",
        "tags": "list",
        "day": "date",
        "price": "measurement",
        "size": "category",
    }
    assert not auto.report_[auto.report_.kind == "cross"].key.str.contains("row|note").any()


def test_it_saves_and_serves_by_itself(auto, tmp_path):
    X, _ = shop(20, seed=1)
    auto.save(tmp_path / "shop.meanfold")
    expected = auto.transform(X)
    for other in (auto, mf.load(tmp_path / "shop.meanfold"), pickle.loads(pickle.dumps(auto))):
        pd.testing.assert_frame_equal(other.transform(X), expected)
        served = pd.DataFrame(map(other.transform_one, X.to_dict("records")))
        pd.testing.assert_frame_equal(served, expected[list(served)], rtol=1e-9)
    assert len(auto.table("day_weekday")) == 7
    with pytest.raises(mf.ParameterError, match="tokens=False"):
        auto.to_sql("rows")


def test_without_tokens_it_goes_to_sql():
    auto, (X, _) = mf.AutoTargetEncoder(tokens=False).fit(*shop(900)), shop(50, seed=1)
    connection = duckdb.connect()
    connection.register("sales", X)
    found = connection.sql(auto.to_sql("sales")).df().sort_values("row")
    np.testing.assert_allclose(found, auto.transform(X).sort_values("row"), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_noise_adds_nothing(seed):
    X, _ = shop(1500, seed)
    auto = mf.AutoTargetEncoder().fit(X, np.random.default_rng(seed + 50).normal(size=1500))
    assert auto.encoder_.keys == ["note", "tags", "size", mf.Days("day")]


def test_measurements_alone_get_bins_and_their_cross():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    found = mf.AutoTargetEncoder().fit_transform(X, (X.a > 0) ^ (X.b > 0))
    assert {"a", "b", "c", "a_bin_x_b_bin"} <= set(found)
    unchanged = mf.AutoTargetEncoder().fit_transform(X, rng.normal(size=2000))
    pd.testing.assert_frame_equal(unchanged, X)


def test_a_few_huge_amounts_hide_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("xy"), (4000, 4)), columns=list("abcd"))
    y = np.exp((X.a != X.b) + rng.normal(size=4000) / 2).to_numpy(copy=True)
    y[:4] = 1e5
    auto = mf.AutoTargetEncoder()
    found = auto.fit_transform(X, y)
    assert roc_auc_score(X.a != X.b, found.a_x_b_median) > 0.99
    assert found.a_x_b_mean.nunique() > 1


def test_under_past_the_latest_rows_judge():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("xy"), (4000, 4)), columns=list("abcd")).assign(t=range(4000))
    y = np.where(X.t < 2000, X.a != X.b, X.c != X.d) + rng.normal(size=4000) / 2
    keys = mf.AutoTargetEncoder(cv=mf.Past("t"), max_depth=2).fit(X, y).encoder_.keys
    assert mf.Cross("c", "d") in keys
    assert mf.Cross("a", "b") not in keys


@pytest.mark.parametrize("renumbered", [False, True])
def test_tokens_and_whole_numbers_do_not_memorise_copies(renumbered):
    X, _ = shop(900)
    rng = np.random.default_rng(7)
    y, drawn = rng.integers(2, size=900), rng.integers(900, size=1500)
    X = X.iloc[drawn].reset_index(drop=True)
    X["row"] = range(1500) if renumbered else X.row
    auto = mf.AutoTargetEncoder(["size"] if renumbered else None).fit(X, y[drawn])
    assert not (auto.report_.decision == "added").any()


def test_counts_of_pairs_are_kept_where_they_pay_together():
    def requests(seed, n=3000):
        """Refused requests come from pairs of ids that seldom go together."""
        rng = np.random.default_rng(seed)
        refused, team = rng.random(n) < 0.3, rng.integers(60, size=(n, 1))
        odd = refused[:, None] & (np.arange(5) == rng.integers(5, size=(n, 1)))
        ids = np.where(odd, rng.integers(60, size=(n, 5)), team)
        return pd.DataFrame(ids, columns=list("abcde")).astype(str).assign(x=rng.random(n)), refused

    auto = mf.AutoTargetEncoder(column_cost=400, max_depth=2)
    pipeline = make_pipeline(auto, HistGradientBoostingClassifier(max_iter=20)).fit(*requests(0))
    X, y = requests(1)
    assert "added" in set(auto.report_[auto.report_.kind == "bundle"].decision)
    assert roc_auc_score(y, pipeline.predict_proba(X)[:, 1]) > 0.95


@pytest.mark.parametrize(
    "cv", [mf.Expanding(), mf.LeaveOneOut(), mf.Past("row"), mf.Folds(by="row")]
)
def test_bundles_are_tried_under_every_scheme(cv):
    X, y = shop(1100)
    X["aisle"] = X.store % 41
    auto = mf.AutoTargetEncoder(cv=cv, max_candidates=20, tokens=False).fit(X, y)
    assert "bundle" in set(auto.report_.kind)


def test_a_wide_cross_has_a_short_name():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(3000, 4))
    X = pd.DataFrame(bits, columns=[f"long_column_{letter}" for letter in "abcd"]).astype(str)
    auto = mf.AutoTargetEncoder().fit(X, bits.sum(axis=1) % 2)
    assert mf.Cross(*X, name="long_column_a_x_long_column_b_x_2_more") in auto.encoder_.keys


# Shipping the result


def test_what_it_finds_for_some_roads_takes_them():
    onnxruntime = pytest.importorskip("onnxruntime")
    auto, (X, _) = mf.AutoTargetEncoder(serve=["sql", "onnx", "lazy"]), shop(50, seed=1)
    expected = auto.fit(*shop(900)).transform(X).sort_values("row")
    assert "store_exact" in expected
    connection = duckdb.connect()
    connection.register("sales", X)
    for rows in (connection.sql(auto.to_sql("sales")), auto.transform(connection.table("sales"))):
        np.testing.assert_allclose(rows.df().sort_values("row"), expected, atol=1e-9)
    assert onnxruntime.InferenceSession(auto.to_onnx().SerializeToString()).get_outputs()


def test_each_road_rules_out_only_what_it_cannot_take():
    kinds = set(mf.AutoTargetEncoder(serve="sql").fit(*shop(600)).report_.kind)
    assert "items" in kinds
    assert "tokens" not in kinds


@pytest.mark.parametrize(
    ("cells", "road"),
    [
        ([["a"], ["a", "b"]] * 20, "onnx"),
        ([(1, 2), frozenset("a")] * 20, "sql"),
        (pd.to_timedelta(range(40), "min"), "lazy"),
    ],
)
def test_a_column_that_a_road_cannot_read_is_refused_before_the_search(cells, road, capsys):
    X = pd.DataFrame({"odd": cells, "shop": list("abcd") * 10})
    with pytest.raises(mf.MeanfoldError, match="odd"):
        mf.AutoTargetEncoder(serve=[road], progress=True).fit(X, np.arange(40) / 3)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("serve", ["spark", ["sql", 1], True])
def test_an_unknown_road_is_refused(serve):
    with pytest.raises(mf.ParameterError, match="serve"):
        mf.AutoTargetEncoder(serve=serve).fit(*shop(20))


@pytest.mark.filterwarnings("ignore::meanfold.MeanfoldWarning")
def test_a_refresh_keeps_the_scores_and_adds_to_the_rest(auto):
    refreshed = copy(auto).partial_fit(*shop(400, seed=2))
    X, _ = shop(30, seed=1)
    before, after = auto.transform(X), refreshed.transform(X)
    pd.testing.assert_series_equal(after.note_tokens, before.note_tokens)
    assert (after.store_bin64 != before.store_bin64).all()
    assert refreshed.table("size")["count"].sum() == 2400
    for refused in (refreshed.encoder_.retract, lambda *_: auto.encoder_.merge(auto.encoder_)):
        with pytest.raises(mf.ParameterError, match="note_tokens"):
            refused(*shop(400, seed=2))


def test_the_first_rows_must_hold_every_class():
    X = pd.DataFrame({"shop": list("ab") * 10})
    auto = mf.AutoTargetEncoder()
    with pytest.raises(mf.ParameterError, match="every class"):
        auto.partial_fit(X, list("xy") * 10, classes=list("xyz"))
    assert not hasattr(auto, "encoder_")


def test_items_are_taken_out_in_one_step(auto):
    keys = [key for key in auto.encoder_.keys if not isinstance(key, mf.Items)]
    edited = clone(auto.encoder_).set_params(keys=keys).fit(*shop(100))
    assert "tags_mean_max" in set(auto.get_feature_names_out()) - {*edited.get_feature_names_out()}
    with pytest.raises(mf.ParameterError, match="tag_items"):
        edited.set_params(stats={"tag_items": "count"}).fit(*shop(100))
