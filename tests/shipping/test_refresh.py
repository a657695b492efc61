"""Chunks in any order, added or merged, equal one fit on all their rows."""

from datetime import UTC, date, datetime
from functools import partial, reduce
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import meanfold as mf
from libraries import make, read


def assert_same(encoder, expected, new):
    assert_frame_equal(encoder.transform(new), expected.transform(new), rtol=1e-12, atol=1e-12)


def chunks(case, seed, count):
    """The first is large enough to show every kind of column and class."""
    rng = np.random.default_rng(seed)
    cuts = 30 + np.sort(rng.choice(len(case.X) - 31, count - 1, replace=False))
    return np.split(rng.permutation(len(case.X)), cuts)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.on_training_rows
def test_chunks_equal_one_fit(adding_case, seed, tmp_path):
    case, encoder = adding_case, adding_case.encoder()
    for number, rows in enumerate(chunks(case, seed, 6)):
        encoder.partial_fit(*case.rows(rows))
        if number == 2:
            encoder.save(tmp_path / "nightly")
            encoder = mf.load(tmp_path / "nightly")
    whole = case.fitted()
    assert_same(encoder, whole, case.new)
    assert_same(encoder, whole, case.X[1:])
    for name in ("text", "top"):
        assert_frame_equal(encoder.table(name), whole.table(name), rtol=1e-12, atol=1e-12)
        if whole.smooth == "auto":
            assert encoder.smooth_[name] == pytest.approx(whole.smooth_[name], rel=1e-9)


def test_merging_in_any_order_equals_one_fit_and_changes_no_part(adding_case, tmp_path):
    case = adding_case
    parts = [case.encoder().fit(*case.rows(slice(at, None, 3))) for at in range(3)]
    merge = partial(mf.TargetEncoder.merge, reestimate=True)
    parts[0].save(tmp_path / "before")
    for order in (parts, parts[::-1]):
        assert_same(reduce(merge, order), case.fitted(), case.new)
    parts[0].save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_every_library(library):
    encoder = mf.TargetEncoder(smooth=0)
    encoder.partial_fit(make(library, {"x0": ["a", None]}), [1.5, 2.5])
    encoder.partial_fit(make(library, {"x0": ["b", "a", None]}), [8.0, 2.5, 5.5])
    result = encoder.transform(make(library, {"x0": ["a", "b", None, "c"]}))
    assert read(result, ["x0"])["x0"].tolist() == [2, 8, 4, 4]


def test_named_targets_and_weights_in_reordered_columns():
    first = pd.DataFrame({"c": ["a", "b"], "id": [1, 2], "sold": [1, 0], "w": [3, 1]})
    encoder = mf.TargetEncoder(smooth=0, cv=mf.Folds(2, by="id")).fit(first, "sold", "w")
    encoder.partial_fit(
        pd.DataFrame({"w": [1], "sold": [0], "other": ["x"], "c": ["a"]}), "sold", "w"
    )
    assert encoder.transform_one({"c": "a"}) == {"c": 0.75}


def test_an_array_that_holds_its_target():
    encoder = mf.TargetEncoder(smooth=0).partial_fit([[1.5, "a"], [2.5, "b"]], 0)
    assert encoder.partial_fit([[4.5, "a"]], 0).transform([["a"]]).tolist() == [[3]]


BERLIN = ZoneInfo("Europe/Berlin")
NOON = datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([1, 2], [1.0, None]),
        ([1, 2], [1.0, 2.5]),
        ([1, 2**53 + 1], [1.0, float(2**53)]),
        ([1, 2**53 + 1], [1.0, 0.5]),
        ([1, -1], pa.array([1, 2**64 - 1], pa.uint64())),
        ([True, False], [1, 2]),
        ([None, "a"], pa.array([None, "b"], pa.large_string())),
        (["a", "b"], pa.array(["a", "c"]).dictionary_encode()),
        (["a" * 99, "b"], ["a" * 99, "a" * 98]),
        ([1, 2], pd.Series([1, "1"], dtype=object)),
        ([date(2024, 1, 1), None], [datetime(2024, 1, 1), NOON]),
        ([NOON, None], pa.array([NOON, NOON.replace(day=2)], pa.timestamp("ns"))),
        (
            [NOON.replace(tzinfo=UTC), NOON.replace(hour=13, tzinfo=UTC)],
            [NOON.replace(hour=13, tzinfo=BERLIN), None],
        ),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_levels_of_other_types_are_matched_by_value(one, other, step):
    """The first value of both is the same level, and the second ones are two more."""
    frames = [
        pd.DataFrame({"k": each}) if isinstance(each, pd.Series) else pa.table({"k": each})
        for each in (one, other)
    ]
    encoder = mf.TargetEncoder("k", smooth=0)
    for frame, y in list(zip(frames, ([1.5, 10.5], [2.5, 20.5]), strict=True))[::step]:
        encoder.partial_fit(frame, y)
    assert [np.asarray(encoder.transform(f)["k"]).tolist() for f in frames] == [
        [2, 10.5],
        [2, 20.5],
    ]


@pytest.mark.parametrize("missing", [[None], [np.nan], pa.array([None], pa.int64())])
@pytest.mark.parametrize("step", [1, -1])
def test_a_chunk_whose_columns_are_all_missing(missing, step):
    blank = pa.table({"k": missing, "x": missing, "tags": missing}), [1.5]
    rest = pa.table({"k": ["a", None], "x": [1, None], "tags": ["u;v", None]}), [8.0, 2.5]
    keys = ["k", ("k", mf.Bins("x", [0])), mf.Items("tags", ";", "mean")]
    encoder = mf.TargetEncoder(keys, smooth=0)
    for chunk in [blank, rest][::step]:
        encoder.partial_fit(*chunk)
    result = encoder.transform(rest[0]).drop_columns("x").to_pydict()
    assert result == {"k": [8, 2], "tags_mean": [8, 4], "k_x_x_bin": [8, 2]}


RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=200)


@pytest.mark.parametrize(
    "y",
    [1e9 + NOISE, np.sort(np.exp(4 * NOISE))[::-1], np.r_[1e6 + 0.5, NOISE[1:]], 100 + NOISE],
    ids=["offset", "falling", "outlier first", "near"],
)
def test_chunks_with_other_centres_keep_their_digits(y):
    X = pd.DataFrame({"k": np.sqrt(np.arange(200)).astype(int)})
    encoder = mf.TargetEncoder(stats=["mean", "std", "sum"], smooth=0)
    for rows in np.split(np.arange(200), [1, 2, 3, 7, 30, 31, 110]):
        encoder.partial_fit(X.iloc[rows], y[rows])
    table = encoder.table()
    levels = [y[X["k"] == level] for level in table["k"]]
    np.testing.assert_allclose(table["k_mean"], [each.mean() for each in levels], rtol=1e-12)
    np.testing.assert_allclose(table["k_sum"], [each.sum() for each in levels], rtol=1e-12)
    np.testing.assert_allclose(table["k_std"], [each.std() for each in levels], rtol=1e-9)


@pytest.mark.parametrize(
    ("order", "weight_type"), [((0, 1, 2, 3), "precision"), ((0, 2, 3, 1), "auto")]
)
def test_chunks_with_no_whole_fractional_and_zero_weights(order, weight_type):
    X = pd.DataFrame({"k": RNG.integers(12, size=200)})
    X.loc[150:, "k"] += 6
    y, weight = NOISE + X["k"] % 3, np.repeat([1, 3, 0.25, 0], 50)
    encoder = mf.TargetEncoder(stats=["mean", "min"], unseen="error", weight_type=weight_type)
    for part in order:
        rows = slice(50 * part, 50 * part + 50)
        encoder.partial_fit(X[rows], y[rows], weight[rows] if part else None)
    assert_same(encoder, mf.TargetEncoder(stats=["mean", "min"]).fit(X, y, weight), X[1:])


def test_past_takes_new_rows_late_rows_and_late_labels():
    def rows(*each):
        return pd.DataFrame(each, columns=["day", "user", "paid"])

    def total(day, user="a"):
        return encoder.transform_one({"day": day, "user": user})["user"]

    past = mf.Past("day", window=2, stale="literal")
    encoder = mf.TargetEncoder(stats="sum", cv=past, unseen="error")
    encoder.partial_fit(rows((2, "a", 2.5), (3, "a", None)), "paid")
    encoder.partial_fit(rows((4, "a", None), (4, "b", None)), "paid")
    assert [total(day) for day in range(2, 7)] == [0, 2.5, 2.5, 0, 0]
    assert total(5, "b") == 0
    encoder.partial_fit(rows((3, "a", 4.0), (1.5, "a", 1.0), (2, "a", 10.0)), "paid")
    assert [total(day) for day in range(2, 7)] == [1, 13.5, 16.5, 4, 0]


def test_an_empty_chunk_changes_nothing():
    X = pd.DataFrame({"k": ["a", "b"], "y": [1, 0]})
    encoder = mf.TargetEncoder(smooth=0).fit(X, "y").partial_fit(X[:0], "y")
    assert encoder.table()["count"].tolist() == [1, 1]


def test_stated_classes_need_not_be_in_the_first_chunk():
    encoder = mf.TargetEncoder(smooth=0).partial_fit([["a"]], [2], classes={3, 1, 2})
    encoder.partial_fit([["a"]] * 3, [1.0, 1.0, 2.0], classes=np.array([1, 2, 3]))
    assert encoder.transform_one({0: "a"}) == {"x0_1": 0.5, "x0_2": 0.5, "x0_3": 0}


def test_stated_classes_of_several_targets_and_pos_label():
    y = pd.DataFrame({"kind": ["legit", "fraud"], "cost": [1.5, 2.5]})
    encoder = mf.TargetEncoder(smooth=0, pos_label="fraud")
    encoder.partial_fit([["a"]], y[:1], classes=[["legit", "fraud"], None])
    assert encoder.transform_one({0: "a"}) == {"x0_kind": 0, "x0_cost": 1.5}
    assert encoder.partial_fit([["a"]], y[1:]).transform_one({0: "a"})["x0_kind"] == 0.5


@pytest.mark.parametrize("first", [0, 1])
def test_a_first_chunk_of_only_zeros_or_ones_is_binary(first):
    encoder = mf.TargetEncoder(smooth=0).partial_fit([["a"]], [first])
    assert encoder.partial_fit([["b"]], [1 - first]).transform_one({0: "a"}) == {"x0": first}


def test_the_first_chunk_fixes_quantile_edges():
    encoder = mf.TargetEncoder(mf.Bins(0, 2), smooth=0).partial_fit([[1], [3]], [0, 1])
    encoder.partial_fit([[10], [20], [30]], [1, 1, 0])
    assert encoder.table()["x0_bin"].tolist() == ["(-inf, 2]", "(2, inf]"]
    assert encoder.table()["count"].tolist() == [1, 4]


def test_transform_knows_every_chunk_and_fit_starts_afresh():
    X = pd.DataFrame({"k": np.arange(40) % 7})
    y = np.arange(40) % 2
    encoder = mf.TargetEncoder().partial_fit(X[:10], y[:10]).partial_fit(X[10:20], y[10:20])
    merged = encoder.merge(mf.TargetEncoder().fit(X[20:], y[20:]))
    for rows in (X[:10], X[10:20], X[20:]):
        with pytest.warns(mf.LeakageWarning):
            merged.transform(rows)
    assert merged.fit(X[:4], y[:4]).table()["count"].sum() == 4
