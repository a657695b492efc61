"""The two warnings of ``transform``: quiet on honest rows, loud on each mistake, for many seeds."""

import pickle
import warnings
from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.frozen import FrozenEstimator

import meanfold as mf
from libraries import LIBRARIES, make

LEAKAGE, UNSEEN = [mf.LeakageWarning], [mf.UnseenWarning]
SEEDS = range(20)


def alarms(encoder, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        encoder.transform(X)
    return [each.category for each in caught if each.category in LEAKAGE + UNSEEN]


def fit(X, keys="all", **options):
    arguments = {name: options.pop(name, None) for name in ("sample_weight", "groups")}
    return mf.TargetEncoder(keys, smooth=5, **options).fit(X, labels(X), **arguments)


def labels(X):
    return np.arange(len(X)) % 2


def zipf(rng, n, levels):
    chance = 1 / np.arange(1, levels + 1)
    return rng.choice(levels, n, p=chance / chance.sum())


def names(codes):
    return np.char.add("Level", np.asarray(codes).astype(str))


TABLES = {
    "two levels": lambda rng, n: {"k": rng.integers(2, size=n)},
    "few levels": lambda rng, n: {"k": rng.integers(4, size=n), "j": rng.integers(3, size=n)},
    "heavy twins": lambda rng, n: {"k": rng.integers(n // 4, size=n)},
    "some twins": lambda rng, n: {"k": rng.integers(n, size=n)},
    "zipf": lambda rng, n: {"k": names(zipf(rng, n, 20_000))},
    "zipf pairs": lambda rng, n: {"k": zipf(rng, n, 100), "j": zipf(rng, n, 5_000)},
    "zipf triples": lambda rng, n: {k: zipf(rng, n, 10**i) for i, k in enumerate("kjl", 2)},
    "ids": lambda rng, n: {"k": rng.integers(20 * n, size=n)},
    "a measurement": lambda rng, n: {"k": rng.integers(5, size=n), "x": rng.normal(size=n)},
}


def split(table, seed, n):
    """An encoder, its ``n`` training rows, and as many honest ones."""
    X = pd.DataFrame(TABLES[table](np.random.default_rng(seed), 2 * n))
    return fit(X[:n], [name for name in X if name != "x"]), X[:n], X[n:]


@pytest.mark.parametrize("n", [12, 100, 2_000, 20_000])
@pytest.mark.parametrize("table", TABLES)
def test_honest_rows_are_quiet(table, n):
    for seed in SEEDS[: 5 if n > 2_000 else None]:
        encoder, _, new = split(table, seed, n)
        for size in (1, 8, n // 4, n):
            assert alarms(encoder, new[:size]) == [], (seed, size)


@pytest.mark.parametrize("n", [2_000, 30_000])
@pytest.mark.parametrize("table", ["zipf pairs", "zipf triples", "ids", "a measurement"])
def test_training_rows_are_recognised(table, n):
    for seed in SEEDS[: 5 if n > 2_000 else None]:
        encoder, train, new = split(table, seed, n)
        shuffled = train.sample(frac=1, random_state=seed)
        both = pd.concat([new[: n // 4], train])
        for number, rows in enumerate([train, shuffled, train[1:], shuffled[: n // 5], both]):
            assert alarms(encoder, rows) == LEAKAGE, (seed, number)


def test_training_rows_among_many_more_new_ones():
    _, train, new = split("a measurement", 0, 30_000)
    assert alarms(fit(train[:2_000], "k"), pd.concat([new, train[:2_000]])) == LEAKAGE


def test_a_few_training_rows_are_no_alarm():
    encoder, train, new = split("a measurement", 0, 2_000)
    assert alarms(encoder, pd.concat([new, train[:40]])) == []


def test_a_whole_table_is_recognised_though_every_row_repeats():
    X = pd.DataFrame({"k": np.random.default_rng(0).integers(30, size=900)})
    assert alarms(fit(X), X) == alarms(fit(X), X[::-1]) == LEAKAGE
    assert alarms(fit(X % 3), X % 3) == LEAKAGE


def test_twins_that_stand_together_are_allowed_for():
    for seed in SEEDS[:5]:
        _, train, new = split("some twins", seed, 30_000)
        assert alarms(fit(train.sort_values("k")), new.sort_values("k")) == []


def chunked(X, size):
    encoder = mf.TargetEncoder("k", smooth=5)
    for start in range(0, len(X), size):
        encoder.partial_fit(X[start : start + size], labels(X[start : start + size]))
    return encoder


def reloaded(X, path):
    fit(X, "k").save(path)
    return mf.load(path)


def fit_transformed(X):
    encoder = mf.TargetEncoder("k")
    encoder.fit_transform(X, labels(X))
    return encoder


WAYS = {
    "fit_transform": lambda X, _: fit_transformed(X),
    "frozen": lambda X, _: FrozenEstimator(fit_transformed(X)),
    "partial_fit": lambda X, _: chunked(X, 500),
    "merge": lambda X, _: reduce(mf.TargetEncoder.merge, [fit(X[i::3], "k") for i in range(3)]),
    "load": reloaded,
    "pickle": lambda X, _: pickle.loads(pickle.dumps(fit(X, "k"))),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_an_encoder(way, tmp_path):
    _, train, new = split("a measurement", 0, 20_000)
    encoder = WAYS[way](train, tmp_path / "encoder")
    assert alarms(encoder, train[:700]) == alarms(encoder, train[-700:]) == LEAKAGE
    assert alarms(encoder, new) == []
    assert alarms(encoder, new.assign(k=new["k"] + 5)) == UNSEEN


def test_chunks_allow_for_twins_in_other_chunks():
    for seed in SEEDS[:5]:
        _, train, new = split("some twins", seed, 10_000)
        assert alarms(chunked(train, 1_000), new) == []


@pytest.mark.parametrize("other", LIBRARIES)
@pytest.mark.parametrize(
    "value",
    [
        int,
        lambda i: i / 7,
        lambda i: "é" * (i % 9) + str(i),
        lambda i: f"{'long ' * (i // 10)}{i}",
        lambda i: datetime(2020, 1, 1) + timedelta(hours=i),
        lambda i: timedelta(seconds=i),
        lambda i: [str(i), "u"],
    ],
)
def test_rows_are_recognised_in_another_library(value, other):
    def table(library, numbers):
        values = [value(i) if i else None for i in numbers]
        return make(library, {"k": ["a"] * len(values), "x": values})

    encoder = fit(table("pandas", range(200)), "k")
    assert alarms(encoder, table(other, range(1, 60))) == LEAKAGE
    assert alarms(encoder, table(other, range(200, 400))) == []


def test_categories_are_known_by_their_values():
    X = pd.DataFrame({"k": names(range(300))})
    assert alarms(fit(X.astype("category")), pl.from_pandas(X[100:])) == LEAKAGE


def test_no_row_can_see_its_label():
    X = pd.DataFrame({"k": np.arange(500) % 9, "t": np.arange(500)})
    assert alarms(fit(X, "k"), X) == LEAKAGE
    assert alarms(fit(X, "k", stats="count"), X) == alarms(fit(X, "k", cv=mf.Past("t")), X) == []


def test_the_file_is_small_and_the_same_after_use(tmp_path):
    encoder, train, _ = split("a measurement", 0, 200_000)
    encoder.save(tmp_path / "before")
    alarms(encoder, train.assign(k=9))
    encoder.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert (tmp_path / "after").stat().st_size < 32_000


def cities(seed, n=2_000, levels=50):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"k": names(zipf(rng, 2 * n, levels)), "j": rng.integers(3, size=2 * n)})
    X["g"] = np.arange(2 * n) // 40
    return X[:n], X[n:]


@pytest.mark.parametrize("levels", [2, 50, 5_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"groups": "g"}, {"cv": mf.Folds(by="g")}, {"cv": mf.Past("g")}, {"unseen": np.nan}],
)
def test_another_letter_case(options, levels):
    for seed in SEEDS[:5]:
        train, new = cities(seed, levels=levels)
        encoder = fit(train, "k", **options)
        assert alarms(encoder, new) == []
        with pytest.warns(mf.UnseenWarning, match=r"100%.*New: 'level(\d+)'; known: 'Level\1'"):
            encoder.transform(new.assign(k=new["k"].str.lower()))


@pytest.mark.parametrize(
    "key",
    [
        mf.Cross("k", "j"),
        mf.Hierarchy("j", "k"),
        mf.Joint("k", "j"),
        mf.Items("k", sep="e"),
        ["j", "k", ("k", "j")],
    ],
)
def test_every_kind_of_key_warns_once(key):
    train, new = cities(0)
    encoder = fit(train, key)
    assert alarms(encoder, new) == []
    assert alarms(encoder, new.assign(k=new["k"].str.upper())) == UNSEEN


@pytest.mark.parametrize("groups", [None, "g"])
def test_dates_as_text_that_are_all_later(groups):
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + np.sort(rng.integers(100, size=3_000)).astype("m8[D]")
    X = pd.DataFrame({"day": days.astype(str), "g": rng.integers(50, size=3_000)})
    with pytest.warns(mf.UnseenWarning, match="New: '2024-03-..'; known: '2024-01-01'") as caught:
        fit(X[:2_000], "day", groups=groups).transform(X[2_000:])
    assert caught[0].filename == __file__
    assert alarms(fit(X[:2_000], "day", cv=mf.Past("g")), X[2_000:]) == []


def test_a_column_that_is_now_missing():
    train, new = cities(0)
    with pytest.warns(mf.UnseenWarning, match=r"New: None; known: \(-inf"):
        fit(train, mf.Bins("g", 4)).transform(new.assign(g=np.nan))


@pytest.mark.parametrize("key", ["k", mf.Joint("k", "j")])
def test_weights_neither_hide_nor_cause_the_alarm(key):
    for seed in SEEDS[:5]:
        train, new = cities(seed, levels=5_000)
        rng = np.random.default_rng(seed)
        for weight in (np.full(2_000, 50), rng.random(2_000) / 1e3, rng.integers(3, size=2_000)):
            encoder = fit(train, key, sample_weight=weight)
            assert alarms(encoder, new) == []
            assert alarms(encoder, new.assign(k=new["k"].str.lower())) == UNSEEN


@pytest.mark.parametrize("options", [{"groups": "g"}, {"cv": mf.Folds(by="g")}])
@pytest.mark.parametrize("own", [0.1, 0.5, 1])
def test_new_groups_bring_their_own_levels(options, own, tmp_path):
    for seed in SEEDS[:10]:
        rng = np.random.default_rng(seed)
        group = np.arange(4_000) // 100
        has_own = (rng.random(40) < own)[group]
        k = np.where(has_own, 10 + 3 * group, 0) + rng.integers(3, size=4_000)
        X = pd.DataFrame({"k": k, "g": group, "x": rng.normal(size=4_000)})
        fit(X[:3_000], ["k", "g"], **options).save(tmp_path / "encoder")
        encoder = mf.load(tmp_path / "encoder")
        assert alarms(encoder, X[3_000:]) == alarms(encoder, X[-100:]) == [], seed


def test_an_error_is_not_also_a_warning():
    train, new = cities(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(ValueError, match="not seen at fit"):
            fit(train, "k", unseen="error").transform(new.assign(k="other"))


@pytest.mark.parametrize("weight", [None, "w"])
def test_lazy_frames(weight):
    train, new = (pl.from_pandas(each.assign(w=3.0)) for each in cities(0, levels=5_000))
    lazy = train.with_columns(y=labels(train)).lazy()
    encoder = mf.TargetEncoder("k").fit(lazy, "y", sample_weight=weight)
    lower = new.with_columns(pl.col("k").str.to_lowercase())
    assert alarms(encoder, lower) == UNSEEN
    assert alarms(encoder, new) == alarms(encoder, train) == alarms(encoder, lower.lazy()) == []


def test_a_warning_changes_no_value():
    encoder = fit(pa.table({"k": ["a", "b"] * 50}))
    with pytest.warns(mf.UnseenWarning):
        encoded = encoder.transform(pa.table({"k": ["a"] + ["c"] * 50}))
    assert encoded["k"].to_pylist() == pytest.approx([2.5 / 55] + [0.5] * 50)


def test_new_groups_are_named_as_a_cause_until_the_fit_has_groups():
    users = np.arange(2000) // 10
    rows = pd.DataFrame({"device": np.char.add("d", (2 * users + np.arange(2000) % 2).astype(str))})
    train, test = rows[:1500], rows[1500:]
    with pytest.warns(mf.UnseenWarning, match="GroupKFold, give the fit groups="):
        fit(train).transform(test)
    assert alarms(fit(train, groups=users[:1500]), test) == []
    with pytest.warns(mf.UnseenWarning) as caught:
        fit(train).transform(train.assign(device=train["device"].str.upper()))
    assert "groups=" not in str(caught[0].message)
