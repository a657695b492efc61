"""``retract``, ``forget`` and ``trim``."""

import io
import pickle
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf

pytestmark = [
    pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning"),
    pytest.mark.filterwarnings("ignore::meanfold.UnseenWarning"),
]
SECRET = "ann@example.org"
KEYS = ["user", ("user", "shop"), mf.Hierarchy("state", "town"), mf.Items("tags", sep=";")]


def orders(n, seed=0, users=12):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "day": rng.integers(30, size=n),
            "user": [f"u{user}" for user in rng.integers(users, size=n)],
            "shop": rng.integers(4, size=n),
            "state": rng.choice(["n", "s", f"state{seed}"], n),
            "town": rng.choice(["a", "b", None], n),
            "tags": rng.choice(["", "x", "x;y", f"y;tag{seed}"], n),
            "sold": rng.integers(2, size=n),
            "size": rng.choice(["S", "M", "L"], n),
            "price": rng.normal(1e6, 3, n),
            "weight": rng.uniform(0.1, 3, n),
        }
    )


def assert_same(one, other, rows):
    pd.testing.assert_frame_equal(one.transform(rows), other.transform(rows), rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("cv", [5, mf.Past("day", window=[7, None])], ids=["folds", "past"])
@pytest.mark.parametrize("y", ["sold", "size", "price"])
@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize(("seed", "n"), [(1, 1), (2, 15), (3, 200)])
def test_retracting_a_chunk_equals_never_having_added_it(cv, y, weight, seed, n):
    kept, gone = orders(120), orders(n, seed, users=20)
    params = {"stats": ["mean", "count", "std"], "cv": cv, "weight_type": "precision"}
    both = pd.concat([gone, kept], ignore_index=True)
    never = mf.TargetEncoder(KEYS, **params).fit(kept, y, weight)
    encoder = mf.TargetEncoder(KEYS, **params).fit(both, y, weight)
    encoder = pickle.loads(pickle.dumps(encoder.retract(gone, y, weight, reestimate=True)))
    assert_same(encoder, never, both)
    for key in ["user", "user_x_shop", "state", "town", "tags"]:
        pd.testing.assert_frame_equal(encoder.table(key), never.table(key), atol=1e-6)


def test_retract_undoes_partial_fit_and_keeps_settled_alphas():
    rows, chunk = orders(300), orders(60, 1)
    rows["sold"] |= rows["user"] < "u3"
    encoder, untouched = mf.TargetEncoder("user"), mf.TargetEncoder("user")
    for own in (encoder, untouched):
        own.fit_transform(rows, "sold")
    assert_same(encoder.partial_fit(chunk, "sold").retract(chunk, "sold"), untouched, chunk)
    assert encoder.retract(rows[:100], "sold").smooth_ == untouched.smooth_
    rest = mf.TargetEncoder("user").fit(rows[200:], "sold")
    encoder.retract(rows[100:200], "sold", reestimate=True)
    assert encoder.smooth_ == pytest.approx(rest.smooth_)


@pytest.mark.parametrize(
    ("cv", "labels", "wrong"),
    [
        (5, [0, 0, 1, 1], [(1, "new", 0)]),
        (5, [0, 0, 1, 1], [(1, "a", 1)]),
        (5, [0, 0, 1, 1], [(3, "b", 0)]),
        (5, [0, 0, 0, 1], [(1, "a", 0)] * 3),
        (5, [1.5, 2.5, 3.5, 4.5], [(1, "a", 1.5), (2, "a", 2.6)]),
        (5, [1.5, 2.5, 3.5, 4.5], [(1, "a", 4.5)]),
        (mf.Past("day"), [0, 0, 1, 1], [(3, "a", 0)]),
        (mf.Past("day"), [0, 0, 1, 1], [(9, "b", 1)]),
    ],
)
def test_rows_that_cannot_have_been_added_change_nothing(cv, labels, wrong):
    rows = pd.DataFrame({"day": [1, 2, 3, 4], "user": list("aabb"), "y": labels})
    encoder = mf.TargetEncoder("user", cv=cv).fit(rows, "y")
    before = pickle.dumps(encoder)
    with pytest.raises(mf.DataError, match="cannot have been added"):
        encoder.retract(pd.DataFrame(wrong, columns=rows.columns), "y")
    with pytest.raises(mf.DataError, match="no rows"):
        encoder.retract(rows, "y")
    assert pickle.dumps(encoder) == before


@pytest.mark.parametrize(
    ("params", "name"), [({"stats": "max"}, "'max'"), ({"keys": mf.Joint("user", "shop")}, "Joint")]
)
def test_what_does_not_subtract_is_refused(params, name):
    rows = orders(50)
    with pytest.raises(mf.ParameterError, match=name):
        mf.TargetEncoder(**params).fit(rows, "price").retract(rows[:5], "price")


def test_retracting_a_huge_value_warns_of_lost_digits():
    rows = pd.DataFrame({"user": "a", "y": [1.5, 2.5, 4.0, 1e12]})
    with pytest.warns(UserWarning, match="lost most of their digits"):
        mf.TargetEncoder().fit(rows, "y").retract(rows[3:], "y")


def test_a_late_label_is_retracted_at_the_time_when_it_was_known():
    rows = orders(100).assign(known=lambda rows: rows["day"] + rows["shop"])
    params = {"cv": mf.Past("day", window=5, known="known"), "smooth": 2}
    encoder = mf.TargetEncoder("user", **params).fit(rows, "sold").retract(rows[:40], "sold")
    assert_same(encoder, mf.TargetEncoder("user", **params).fit(rows[40:], "sold"), rows)


def every_byte(estimator, path):
    """Of the pickle, and of the file as it is and with its tables uncompressed."""
    estimator.save(path)
    found = [pickle.dumps(estimator), path.read_bytes()]
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".arrow")):
            table, plain = pa.ipc.open_file(archive.read(name)).read_all(), io.BytesIO()
            with pa.ipc.new_file(plain, table.schema) as writer:
                writer.write_table(table)
            found.append(plain.getvalue())
    return b"".join(found)


def with_secret():
    rows = orders(200)
    rows.loc[::7, "user"] = SECRET
    return rows.assign(user=rows["user"].astype("category"))


@pytest.mark.parametrize(
    "estimator",
    [
        mf.TargetEncoder(["user", ("shop", "user"), "state"], stats=["mean", "median"]),
        mf.TargetEncoder(mf.Hierarchy("user", "shop")),
        mf.TargetEncoder(mf.Hierarchy("shop", "user")),
        mf.TargetEncoder(mf.Joint("user", "shop")),
        mf.TargetEncoder(["user", mf.OptimalBins("user"), (mf.OptimalBins("user"), "shop")]),
        mf.TargetEncoder(["user", ("user", "shop")], cv=mf.Past("day", window=7)),
        mf.Aggregator(["user", "shop"], "user", stats=["count", "nunique"]),
        mf.Aggregator([("user", "shop")], "price", stats="max", past=mf.Past("day")),
    ],
    ids=repr,
)
def test_a_forgotten_value_is_in_no_byte_and_is_unseen(estimator, tmp_path):
    rows = with_secret()
    estimator.fit(rows, "sold")
    is_timed = "Past" in repr(estimator)
    others, own = rows[rows["user"] != SECRET], rows[rows["user"] == SECRET]
    before, unseen = estimator.transform(others), estimator.transform(own.assign(user="nobody"))
    assert SECRET.encode() in every_byte(estimator, tmp_path / "file")
    assert estimator.forget("user", [SECRET, "never seen"]) is estimator
    assert SECRET.encode() not in every_byte(estimator, tmp_path / "file")
    if not is_timed:
        assert SECRET not in estimator.to_sql("rows") + str(estimator.lookup_sql("v1_"))
        assert SECRET.encode() not in estimator.to_onnx().SerializeToString()
    if "shop_user_nunique" in before:
        before["shop_user_nunique"] -= 1
        unseen["shop_user_nunique"] -= 1
    loaded, outputs = mf.load(tmp_path / "file"), before.select_dtypes(float).columns
    pd.testing.assert_frame_equal(loaded.transform(others), before)
    pd.testing.assert_frame_equal(loaded.transform(own)[outputs], unseen[outputs])


def test_a_forgotten_item_takes_the_texts_that_hold_it(tmp_path):
    rows = pd.DataFrame({"to": [f"bo; {SECRET}", "bo", SECRET, ""], "y": [1, 0, 1, 0]})
    encoder = mf.TargetEncoder(["to", mf.Items("to", sep=";")], stats=["mean"]).fit(rows, "y")
    assert SECRET.encode() not in every_byte(encoder.forget("to", SECRET), tmp_path / "file")
    assert encoder.table("to")["to"].tolist() == ["", "bo"]
    assert encoder.table("to_items")["count"].tolist() == [2]


def test_a_forgotten_text_takes_its_tokens(tmp_path):
    rows = pd.DataFrame({"note": ["call Zbigniew", "call back", "paid"] * 9, "y": [1, 1, 0] * 9})
    encoder = mf.TargetEncoder(mf.Tokens("note"), smooth=1).fit(rows, "y")
    assert b"igni" in every_byte(encoder, tmp_path / "file")
    assert b"igni" not in every_byte(encoder.forget("note", "Zbigniew"), tmp_path / "file")
    assert encoder.transform_one({"note": "Zbigniew"}) == {"note_tokens": pytest.approx(2 / 3)}
    assert encoder.transform_one({"note": "paid"})["note_tokens"] < 0.5


def test_a_search_forgets_too(tmp_path):
    rows = with_secret()[["user", "shop", "sold"]]
    auto = mf.AutoTargetEncoder().fit(rows, "sold")
    assert SECRET.encode() in every_byte(auto, tmp_path / "file")
    assert SECRET.encode() not in every_byte(auto.forget("user", SECRET), tmp_path / "file")
    assert SECRET not in auto.encoder_.table("user")["user"].tolist()


def test_forget_reaches_observed_events_and_fits_on_an_engine(tmp_path):
    rows = orders(50)
    observed = mf.Aggregator("user").fit(rows).observe({"user": SECRET})
    on_engine = mf.TargetEncoder("user").fit(duckdb.from_df(with_secret()), "sold")
    for estimator in (observed, on_engine):
        assert SECRET.encode() not in every_byte(estimator.forget("user", SECRET), tmp_path / "f")
    assert observed.transform_one({"user": SECRET}) == {"user_count": 0}


@pytest.mark.parametrize("cv", [5, mf.Past("day", window=3)], ids=["folds", "past"])
def test_every_value_can_be_forgotten(cv):
    rows = orders(50)
    encoder = mf.TargetEncoder(["user", ("user", "shop")], stats="count", cv=cv).fit(rows, "sold")
    encoder = pickle.loads(pickle.dumps(encoder.forget("user", rows["user"])))
    assert not encoder.transform(rows)[["user", "user_x_shop"]].to_numpy().any()
    assert encoder.partial_fit(rows, "sold").table("user")["count"].sum() == 50


def test_forget_drops_the_fingerprints_of_rows(tmp_path):
    mf.TargetEncoder("user").fit(with_secret(), "sold").forget("user", SECRET).save(tmp_path / "f")
    with zipfile.ZipFile(tmp_path / "f") as archive:
        assert not len(pa.ipc.open_file(archive.read("training_sample.arrow")).read_all())


def test_what_cannot_be_forgotten_changes_nothing():
    keys = ["user", "shop", mf.Bins("shop", [2]), mf.Bins("price")]
    encoder = mf.TargetEncoder(keys).fit(with_secret(), "sold")
    encoder.notes_ = {"by": [SECRET]}
    before = pickle.dumps(encoder)
    for column, value, words in [
        ("user", SECRET, "notes_ would still hold"),
        ("shop", 2, "its bins would still hold"),
        ("shop", "3", "held integers"),
        ("price", 1.0, "nothing to forget"),
        ("town", "a", "nothing to forget"),
    ]:
        with pytest.raises(ValueError, match=words):
            encoder.forget(column, value)
    assert pickle.dumps(encoder) == before


@pytest.mark.parametrize("half_life", [None, 4])
@pytest.mark.parametrize("stale", ["freeze", "literal"])
@pytest.mark.parametrize("before", [0, 12, 27, 40])
def test_a_trim_keeps_the_numbers_of_later_rows(half_life, stale, before):
    past = mf.Past("day", window=[2, 5, None], delay=1, half_life=half_life, stale=stale)
    rows = orders(300)
    whole, trimmed = (
        mf.TargetEncoder(KEYS, stats=["mean", "count", "std"], cv=past, smooth=2).fit(rows, "price")
        for _ in range(2)
    )
    trimmed = pickle.loads(pickle.dumps(trimmed.trim(before - 3).trim(before)))
    later = rows.assign(day=rows["day"] + before + 6)
    assert_same(trimmed, whole, later)
    late = orders(20, 1)
    assert_same(trimmed.partial_fit(late, "price"), whole.partial_fit(late, "price"), later)
    early = rows.assign(day=before + 5)
    for call, given_rows in [
        (trimmed.transform, early),
        (trimmed.transform, pl.from_pandas(early).lazy()),
        (trimmed.transform_one, early.to_dict("records")[0]),
        (whole.merge(trimmed).transform, early),
    ]:
        with pytest.raises(mf.DataError, match="trimmed before"):
            call(given_rows)


def test_with_a_nightly_trim_the_file_stops_growing(tmp_path):
    past, sizes = mf.Past("time", window="3d"), []
    both = mf.TargetEncoder("user", cv=past), mf.Aggregator("user", "price", stats="max", past=past)
    for night in range(30):
        rows, start = orders(200, night), pd.Timestamp("2024-01-01") + pd.Timedelta(days=night)
        rows["time"] = start + pd.to_timedelta(np.arange(200) * 400, "s")
        for estimator in both:
            estimator.partial_fit(rows, "sold").trim(str(start - pd.Timedelta(days=2)))
            estimator.save(tmp_path / "file")
            sizes.append((tmp_path / "file").stat().st_size)
    assert max(sizes[-2:]) < 1.05 * max(sizes[12:14])
    assert min(sizes[-2:]) < 1.05 * min(sizes[12:14])


def test_trim_and_retract_refuse_what_they_cannot_do():
    rows = orders(100)
    with pytest.raises(mf.ParameterError, match="no history"):
        mf.TargetEncoder("user").fit(rows, "sold").trim(3)
    encoder = mf.TargetEncoder("user", cv=mf.Past("day")).fit(rows, "sold")
    for wrong in ("2024-01-01", None, float("nan")):
        with pytest.raises(mf.ParameterError, match="before must be one number"):
            encoder.trim(wrong)
    with pytest.raises(mf.DataError, match="trimmed before"):
        encoder.trim(10).retract(rows[rows["day"] < 10], "sold")
