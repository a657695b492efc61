"""``Past(known=...)``: each label counts from the time at which it became known."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import meanfold as mf
import reference
from lazy_frames import ENGINES, LOCAL, assert_same, collect, comparable_on, lazy

START = pd.Timestamp("2024-03-25")
STATS = ["mean", "count", "sum", "var"]

RULES = [
    {"window": window, "half_life": half_life, "stale": stale}
    for window in (None, 1, 2, 2.5)
    for half_life in (None, 2)
    for stale in ("freeze", "literal")
]


def events(rng):
    """Rows with few distinct times, so that ties and the edges of windows are the rule."""
    n = rng.integers(2, 26)
    time = rng.integers(9, size=n)
    wait = np.r_[0, rng.choice([np.nan, 0, 1, 2, 5], n - 1)]
    y = np.where(np.isnan(wait), np.nan, rng.normal(size=n))
    return pd.DataFrame({"k": rng.choice(list("abc"), n), "t": time, "known": time + wait, "y": y})


def payments(n=200):
    rng = np.random.default_rng(0)
    time = START + pd.to_timedelta(rng.integers(20 * 4, size=n) * 6, "h")
    wait = pd.to_timedelta(rng.integers(1, 6, size=n), "D")
    rows = pd.DataFrame({"id": range(n), "k": rng.choice(list("abcd"), n), "t": time})
    rows["known"] = (rows["t"].dt.floor("D") + wait).mask(rng.random(n) < 0.2)
    y = rng.random(n) < rows["k"].map({"a": 0.1, "b": 0.4, "c": 0.6, "d": 0.9})
    return rows.assign(y=y.astype(float).where(rows["known"].notna()))


def encoder_of(smooth=1, stats=STATS, keys="k", **rule):
    return mf.TargetEncoder(
        keys, stats=stats, smooth=smooth, cv=mf.Past("t", known="known", **rule)
    )


def test_a_label_counts_after_it_is_known_and_until_its_window_ends():
    rows = pd.DataFrame({"k": "a", "t": [1, 2], "known": [5, 3], "y": [10.5, 1.5]})
    encoder = encoder_of(stats="sum", window=2, stale="literal").fit(rows, "y")
    found = encoder.transform(pd.DataFrame({"k": "a", "t": range(2, 9)}))
    assert found["k"].tolist() == [0, 0, 1.5, 1.5, 10.5, 10.5, 0]


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES * 3)))
def test_rows_get_what_the_reference_gives(seed, rule):
    rows, encoder = events(np.random.default_rng(seed)), encoder_of(**rule)
    training = encoder.fit_transform(rows, "y")
    new = pd.DataFrame({"k": list("abcz") * 4, "t": range(16)})
    served = pd.DataFrame(map(encoder.transform_one, new.to_dict("records")))
    labelled, y = rows["y"].notna().to_numpy(), rows["y"].fillna(0).to_numpy()
    for asked, found in [(rows, training), (new, encoder.transform(new)), (new, served)]:
        sees = reference.past(rows["known"], labelled, asked["t"], **rule)
        levels = [set(np.flatnonzero(rows["k"] == key)) for key in asked["k"]]
        for stat in STATS:
            expected = [
                reference.value(stat, [level], sees(i), y, labelled * 1.0, 1)
                for i, level in enumerate(levels)
            ]
            assert_allclose(found[f"k_{stat}"], expected, atol=1e-9)


@pytest.mark.parametrize(("seed", "rule"), list(enumerate(RULES * 3)))
def test_the_order_in_which_labels_are_added_does_not_matter(seed, rule):
    rows = events(rng := np.random.default_rng(seed))
    first, *others = rng.permutation(rows.dropna().index)
    encoder = encoder_of(**rule).fit(rows.loc[[first]], "y")
    encoder.partial_fit(rows.assign(known=None, y=np.nan), "y")  # the rows, before their labels
    for chunk in np.array_split(others, 3):
        encoder.partial_fit(rows.loc[chunk], "y")
    expected = encoder_of(**rule).fit_transform(rows, "y")
    pd.testing.assert_frame_equal(encoder.transform(rows), expected, atol=1e-9)


@pytest.mark.parametrize("rule", [{}, {"window": ["2d", None]}, {"half_life": "3d"}])
def test_a_backfill_equals_what_was_served(rule, tmp_path):
    rows, nights = payments(), START + pd.to_timedelta(range(8, 20), "D")
    encoder = encoder_of("auto", ["mean", "count"], stale="literal", **rule)
    encoder.fit(rows[rows["known"] < nights[0]], "y")
    served = {}
    for night in nights:
        encoder.partial_fit(rows[rows["known"] == night], "y").save(tmp_path / "nightly")
        encoder = mf.load(tmp_path / "nightly")
        today = rows.loc[rows["t"].dt.floor("D") == night, ["k", "t"]]
        served |= {i: encoder.transform_one(row) for i, row in today.to_dict("index").items()}
    served = pd.DataFrame.from_dict(served, "index")
    encoder.partial_fit(rows[rows["known"] > nights[-1]], "y")
    assert served.iloc[:, 0].nunique() > 10
    assert_allclose(served, encoder.transform(rows).loc[served.index, served.columns], atol=1e-12)


def test_a_constant_wait_is_a_delay():
    rows = payments().assign(tags=lambda rows: rows["k"] + ";x", half=lambda rows: rows["id"] % 2)
    rows["known"] = rows["t"] + pd.Timedelta("1D")
    keys, rule = [mf.Items("tags", sep=";"), mf.Hierarchy("half", "k")], {"window": "3d"}
    delayed = mf.TargetEncoder(keys, smooth=1, cv=mf.Past("t", delay="1d", **rule))
    found = encoder_of(1, "mean", keys, **rule).fit_transform(rows, "y")
    pd.testing.assert_frame_equal(found, delayed.fit_transform(rows.drop(columns="known"), "y"))


def test_the_column_is_no_key_by_default():
    rows = pd.DataFrame({"k": [7, 7, 7], "t": [1, 2, 3], "known": [2, 2, 3]})
    found = encoder_of(stats="count", keys=None).fit_transform(rows, [0, 1, 1])
    assert_array_equal(found, rows[["k", "t"]].assign(k=[0, 0, 2]))


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
def test_training_rows_and_new_rows_come_out_alike_without_the_column(engine, keep):
    rows = pa.table({"k": ["a"] * 3, "t": [1, 2, 3], "known": [2, 9, 4], "y": [1, 0, 1]})
    encoder = encoder_of(stats="count", keys="k").set_params(keep=keep)
    results = [
        encoder.fit_transform(lazy(engine, rows), "y"),
        encoder.transform(lazy(engine, rows.drop_columns("y"))),
        encoder.transform(lazy(engine, rows.select(["k", "t"]))),
    ]
    names = encoder.get_feature_names_out().tolist()
    assert "known" not in names
    assert [collect(own).column_names for own in results] == [[*names, "y"], names, names]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("numbers", [False, True])
def test_engines_equal_memory(engine, numbers):
    rows, rule = payments(), {"window": ["2d", None]}
    if numbers:  # whole times, beside floats that can be missing
        hours = {name: (rows[name] - START) / pd.Timedelta("1h") for name in ("t", "known")}
        rows, rule = rows.assign(**hours).astype({"t": int}), {"window": 48, "half_life": 30}
    rows = pa.Table.from_pandas(rows)
    encoder = comparable_on(engine, encoder_of("auto", ["mean", "count"], **rule))
    in_memory = clone(encoder)
    assert_same(encoder.fit_transform(lazy(engine, rows), "y"), in_memory.fit_transform(rows, "y"))
    new = rows.select(["id", "k", "t"])
    assert_same(encoder.transform(new), in_memory.transform(new))
    assert_same(in_memory.transform(lazy(engine, new)), in_memory.transform(new))


@pytest.mark.parametrize("engine", ["memory", *LOCAL])
@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([1, None, None], "'known' is missing or infinite in 1 row"),
        ([1, np.inf, np.nan], "'known' is missing or infinite in 1 row"),
        ([None, None, None], "'known' is missing or infinite in 2 row"),
        ([1, 1, 0], "In 1 row.*'known' is before 't'"),
        ([START] * 3, "'known' holds datetime values, but 't' holds number"),
        (["1", "2", "3"], "'known' holds text"),
    ],
)
def test_bad_times_of_labels(engine, known, message):
    rows = pa.table({"k": ["a"] * 3, "t": [1, 2, 3], "known": known, "y": [0, 1, None]})
    with pytest.raises(mf.DataError, match=message):
        encoder_of().fit(rows if engine == "memory" else lazy(engine, rows), "y")


def test_labels_cannot_be_added_without_their_times():
    rows = payments()
    encoder = encoder_of().fit(rows, "y")
    with pytest.raises(mf.DataError, match="lacks the column 'known'"):
        encoder.partial_fit(rows.drop(columns="known"), "y")
    with pytest.raises(ValueError, match="cannot be merged"):
        encoder.merge(mf.TargetEncoder("k", stats=STATS, smooth=1, cv=mf.Past("t")).fit(rows, "y"))


def test_known_excludes_delay():
    with pytest.raises(mf.ParameterError, match="Leave out delay"):
        mf.Past("t", known="known", delay=1)
