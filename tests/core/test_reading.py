"""Tables, summaries, drift, plots and scorecards, against pandas and the model itself."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import meanfold as mf
from lazy_frames import ENGINES, lazy

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")


def loans(n, seed, jobs="abcd"):
    rng = np.random.default_rng(seed)
    age, job = rng.integers(20, 70 + 10 * seed, n), rng.choice(list(jobs), n)
    bad = rng.random(n) < 1 / (1 + np.exp((age - 35) / 15 - (job == "a")))
    tags = rng.choice(["x;y", "y", "", f"z{seed}"], n)
    columns = {"age": age, "job": job, "town": rng.choice(list("pq"), n), "tags": tags}
    return pd.DataFrame(columns), pd.Series(bad.astype(int), name="bad")


(X, Y), (NEW, _) = loans(800, 0), loans(300, 1, "aabcde")
AGE = mf.Bins("age", [30, 50], special=[20])


def test_details_and_summary():
    encoder = mf.TargetEncoder(["job", AGE, ("job", "town")], smooth=3).fit(X, Y)
    table, counts = encoder.table("job", detail=True), pd.crosstab(X["job"], Y)
    q, p = (counts / counts.sum()).to_numpy().T
    assert table[["negatives", "positives"]].to_numpy().tolist() == counts.to_numpy().tolist()
    np.testing.assert_allclose(table["share"], counts.sum(axis=1) / 800)
    np.testing.assert_allclose(table["rate"], Y.groupby(X["job"]).mean())
    np.testing.assert_allclose(table["iv"], (p - q) * np.log(p / q))
    bounds = encoder.table(AGE, detail=True)[["low", "high"]]
    np.testing.assert_equal(
        bounds.to_numpy(), [[-np.inf, 30], [30, 50], [50, np.inf], [np.nan] * 2]
    )
    assert encoder.summary().drop(columns="iv").to_numpy().tolist() == [
        ["job", "column", 4, 3, 0],
        ["age_bin", "bins", 4, 3, 0],
        ["job_x_town", "cross", 8, 3, 0],
    ]
    assert encoder.summary()["iv"][0] == pytest.approx(table["iv"].sum())


def test_other_targets_and_keys():
    keys = [
        mf.Hierarchy("town", "job"),
        mf.Items("tags", ";"),
        mf.Joint("town", AGE),
        mf.Tokens("tags"),
    ]
    encoder = mf.TargetEncoder(keys).fit(X, X["age"] + 1000.5)
    assert encoder.summary()["kind"].tolist() == ["hierarchy"] * 2 + ["items", "joint", "tokens"]
    assert "iv" not in encoder.summary()
    rates = encoder.table("town", detail=True)["rate"]
    np.testing.assert_allclose(rates, X.groupby("town")["age"].mean() + 1000.5)
    assert encoder.table(keys[2], detail=True)["share"].sum() == pytest.approx(2)
    assert encoder.drift(NEW)["psi"].isna().tolist() == [False] * 4 + [True]
    classes = mf.TargetEncoder("town").fit(X, "job").table(detail=True)
    np.testing.assert_allclose(
        classes.filter(like="rate_"), pd.crosstab(X["town"], X["job"], normalize=0)
    )


def test_a_notebook_shows_the_summary_and_text_stays_text():
    table = X.rename(columns={"job": "<script>", "age": "<img src=x>"})
    encoder = mf.TargetEncoder("<script>")
    assert "Passed through" not in encoder._repr_html_()
    assert "Passed through" in mf.AutoTargetEncoder().fit(X, Y)._repr_html_()
    page = encoder.fit(table, Y.rename("<i>"))._repr_mimebundle_()["text/html"]
    assert page == encoder._repr_html_()
    assert all(text in page for text in ("&lt;script&gt;", "&lt;img src=x&gt;", "&lt;i&gt;"))
    assert not any(tag in page for tag in ("<script", "<img", "<i>"))


@pytest.mark.parametrize("key", ["job", AGE, mf.Hierarchy("town", "job")], ids=repr)
@pytest.mark.parametrize("min_count", [1, 100])
def test_shift_is_that_of_the_mean_output(key, min_count):
    encoder = mf.TargetEncoder(key, smooth=2, remainder="drop", min_count=min_count).fit(X, Y)
    before, after = encoder.transform(X), encoder.transform(NEW)
    expected = (after.mean() - before.mean()) / before.std(ddof=0)
    found = encoder.drift(NEW).set_index("key")["shift"]
    np.testing.assert_allclose(found, expected[found.index])
    np.testing.assert_allclose(encoder.drift(X)[["psi", "shift"]], 0, atol=1e-9)


def test_unseen_and_psi():
    encoder = mf.TargetEncoder(["job", "town", mf.Items("tags", ";")]).fit(X, Y)
    found = encoder.drift(NEW)
    old, new = (rows["town"].value_counts(normalize=True) for rows in (X, NEW))
    assert found["psi"][1] == pytest.approx(((new - old) * np.log(new / old)).sum())
    items = NEW["tags"].str.split(";").explode()
    expected = [(NEW["job"] == "e").mean(), 0, (items[items != ""] == "z1").mean()]
    np.testing.assert_allclose(found["unseen"], expected)
    assert (
        mf.TargetEncoder(mf.Items("tags", ";")).fit(X, Y).drift(X.assign(tags=""))["unseen"][0] == 0
    )
    with pytest.raises(ValueError, match="no rows"):
        encoder.drift(NEW[:0])


@pytest.mark.parametrize("engine", ENGINES)
def test_drift_of_a_lazy_frame(engine):
    keys = [mf.Hierarchy("town", "job"), AGE, mf.Items("tags", ";"), mf.Joint("job", AGE)]
    encoder = mf.TargetEncoder(keys, unseen="error").fit(X, Y)
    pd.testing.assert_frame_equal(encoder.drift(lazy(engine, pa.table(NEW))), encoder.drift(NEW))


def test_the_plot_shows_the_table():
    encoder = mf.TargetEncoder("job", stats="woe").fit(X.replace({"a": "$\\frac$"}), Y)
    figure, table = encoder.plot(), encoder.table(detail=True)
    assert figure._repr_png_().startswith(b"\x89PNG")
    sizes, rates, values = figure.axes
    assert [label.get_text() for label in sizes.get_yticklabels()] == table["job"].tolist()
    np.testing.assert_allclose([bar.get_width() for bar in sizes.patches], table["share"])
    np.testing.assert_allclose(rates.lines[1].get_xdata(), table["rate"])
    np.testing.assert_allclose(values.lines[0].get_xdata(), table["job_woe"])


@pytest.mark.parametrize(
    "options", [{}, {"pos_label": 0}, {"min_count": 195}, {"stats": ["woe", "mean"]}]
)
def test_points_add_up_to_the_score(options):
    keys = ["job", mf.Bins("age", [40])]
    encoder = mf.TargetEncoder(keys, stats="woe", remainder="drop").set_params(**options)
    model = make_pipeline(encoder, LogisticRegression()).fit(X, Y)
    card = mf.scorecard(model, points=500, odds=20, pdo=40).set_index(["key", "bin"])["points"]
    points = NEW["job"].map(card["job"]).fillna(card["job", "(other)"])
    points += card["age_bin"][np.where(NEW["age"] > 40, "(40, inf]", "(-inf, 40]")].to_numpy()
    bad = model.predict_proba(NEW)[:, options.get("pos_label", 1)]
    np.testing.assert_allclose(points, 500 + 40 * np.log2((1 - bad) / bad / 20))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keys": ["job", "town", "tags"]}, "also reads 'age'"),
        ({"keys": mf.Joint("job", "town"), "remainder": "drop"}, "not that of one bin"),
    ],
)
def test_a_score_that_is_no_sum_of_points_is_refused(options, words):
    model = make_pipeline(mf.TargetEncoder(**options), LogisticRegression()).fit(X, Y)
    with pytest.raises(ValueError, match=words):
        mf.scorecard(model)
    with pytest.raises(TypeError, match="two steps"):
        mf.scorecard(model[0])


@pytest.mark.parametrize("past", [None, mf.Past("day", window=50)], ids=repr)
def test_an_aggregator_is_read_likewise(past):
    stats = {"age": ["count", "mean", "max", "deviation"], "town": ["nunique"]}
    rows, new = X.assign(day=range(800)), NEW.assign(day=900)
    aggregator = mf.Aggregator("job", of=["age", "town"], stats=stats, past=past).fit(rows)
    assert aggregator.summary()["levels"][0] == 4
    assert "Passed through" in aggregator._repr_html_()
    np.testing.assert_allclose(aggregator.drift(new)["unseen"][:2], (NEW["job"] == "e").mean())
    np.testing.assert_allclose(aggregator.drift(rows)["psi"], 0, atol=1e-9)
    with pytest.raises(mf.ParameterError, match="no labels"):
        mf.Aggregator(mf.OptimalBins("age")).fit(rows)
