"""Every key, scheme and statistic gives on each engine what it gives in memory."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import meanfold as mf
from lazy_frames import ENGINES, as_if_large, as_if_on_a_cluster, assert_same, comparable_on, lazy

BINNED, NESTED = (mf.Bins("x", 4), "b"), mf.Hierarchy("top", "low")
TAGS = mf.Items("tags", sep="|", reduce="mean")
KEYS = ["a", BINNED, NESTED, mf.Items("tags", sep="|", reduce=["mean", "min", "max", "std", "sum"])]
AMOUNTS = ["mean", "var", "std", "sum", "count"]
CLASSES = ["mean", "woe", "woe100", "diff", "count"]


def rows(seed, n=300, shift=0):
    rng = np.random.default_rng(seed)

    def draw(values):
        return [values[i] for i in rng.integers(len(values), size=n)]

    b = np.array(draw([1, 2, 3 + shift]))
    amount = rng.normal(1e3, 2, n) + b
    return pa.table(
        {
            "id": np.arange(n) - 20,
            "a": draw(["p"] * 30 + ["P", "", None] * 8 + [f"rare{i + shift}" for i in range(25)]),
            "b": b,
            "x": draw([*rng.normal(size=30), np.inf, np.nan, None]),
            "top": draw(["n", "s", None, f"w{shift}"]),
            "low": draw(["i", "j", None, f"k{shift}"]),
            "tags": draw(["u|v", " v\u00a0|w|v", "u", "", None, "|", f"z{shift}|u|w", "w|"]),
            "fold": draw(["one", "two", None]),
            "user": draw([None, *range(-20, 20)]),
            "time": draw(range(-3 * shift, 40 + 20 * shift)),
            "whole": rng.integers(0, 4, n),
            "fractional": rng.uniform(0.1, 2, n) * (rng.random(n) > 0.1),
            "binary": rng.random(n) < b / 5,
            "classes": draw(["cat", "dog", "o'x"]),
            "amount": amount,
            "late": pa.array(amount, mask=rng.random(n) < 0.15),
        }
    )


def case(some_keys, y, weight=None, groups=None, **params):
    """polars gets all keys in every case. The others plan slowly, so they get some in each."""
    return some_keys, params, (y, weight, groups)


CASES = {
    "folds by row": case(["a", BINNED], "binary", cv=mf.Folds(5, by="id"), stats=CLASSES),
    "folds by group": case(
        [NESTED, TAGS],
        "amount",
        "fractional",
        cv=mf.Folds(3, by="user"),
        stats=AMOUNTS,
        random_state=7,
    ),
    "many folds": case(
        ["a"], "classes", "whole", "user", cv=mf.Folds(30, by="user"), stats=["mean", "count"]
    ),
    "fold column": case(
        [NESTED],
        "classes",
        cv=mf.Folds(column="fold"),
        stats=["woe", "count"],
        smooth=mf.Sigmoid(3, 2),
        unseen=-7,
        drop_class="last",
    ),
    "leave one out": case(
        KEYS[::3],
        ["amount", "binary"],
        "fractional",
        cv=mf.LeaveOneOut(),
        stats=["mean", "count"],
        smooth=0,
        unseen=np.nan,
    ),
    "past": case([NESTED, TAGS], "binary", cv=mf.Past("time", delay=1), keep=True),
    "past, windows": case(
        ["a"],
        "late",
        "fractional",
        cv=mf.Past("time", window=[3, None], delay=2),
        stats=AMOUNTS,
        smooth=2.5,
    ),
    "past, decay": case(
        ["a"],
        "late",
        cv=mf.Past("time", window=4.5, half_life=2, stale="literal"),
        stats=["mean", "sum"],
        smooth=0,
    ),
    "past, fast decay": case(
        [BINNED], "amount", cv=mf.Past("time", half_life=0.02), stats=["mean", "count"], smooth=0
    ),
}


def check_training(name, engine):
    some_keys, params, arguments = CASES[name]
    encoder = mf.TargetEncoder(KEYS if engine == "polars" else some_keys, **params)
    encoder = comparable_on(engine, encoder)
    reference, tolerance = clone(encoder), 1e-6 if encoder.smooth == "auto" else 1e-9
    train = rows(0)
    frame = lazy(engine, train)
    result = encoder.fit_transform(frame, *arguments)
    assert type(result) is type(frame)
    assert_same(result, reference.fit_transform(train, *arguments), tolerance)
    assert encoder.state_.plan.keys == reference.state_.plan.keys  # with the edges of the bins
    return encoder, reference, tolerance


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_training_rows_and_new_rows(name, engine):
    (encoder, reference, tolerance), new = check_training(name, engine), rows(1, 80, shift=1)
    expected = reference.transform(new)
    assert_same(encoder.transform(lazy(engine, new)), expected, tolerance)
    assert_same(pickle.loads(pickle.dumps(encoder)).transform(new), expected, tolerance)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["folds by row", "past, windows", "past, fast decay"])
def test_the_plans_for_large_tables(name, engine, monkeypatch):
    """With blocks in sorted passes and, on Spark, hot levels apart and the rest shuffled."""
    if engine == "spark":
        as_if_large(monkeypatch, hot=12)
    as_if_on_a_cluster(monkeypatch, task_rows=12)
    check_training(name, engine)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize(
    ("weight", "params"),
    [
        (None, {"cv": mf.Folds(3, by="id"), "stats": ["mean", "count"]}),
        ("fractional", {"cv": mf.Folds(column="fold"), "stats": ["mean", "std"]}),
        (None, {"cv": mf.Folds(3, by="user"), "min_count": 3, "smooth": 2}),
        ("whole", {"cv": mf.LeaveOneOut(), "smooth": 2}),
    ],
    ids=["folds", "spread", "pooled", "others"],
)
def test_more_keys_than_are_gathered_at_a_time(engine, weight, params, monkeypatch):
    monkeypatch.setattr("meanfold.engines.lazy.training._KEYS_AT_A_TIME", 2)
    train, encoder = rows(0), mf.TargetEncoder(["a", ("a", "b"), TAGS, NESTED], **params)
    expected = clone(encoder).fit_transform(train, "amount", sample_weight=weight)
    found = encoder.fit_transform(lazy(engine, train), "amount", sample_weight=weight)
    assert_same(found, expected, 1e-7)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("folds", [128, 129])
@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
def test_more_folds_than_a_byte_holds(engine, folds):
    train, encoder = rows(0, 1000), mf.TargetEncoder("b", cv=mf.Folds(folds, by="id"))
    expected = clone(encoder).fit_transform(train, "binary")
    assert_same(encoder.fit_transform(lazy(engine, train), "binary"), expected)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_counts_where_rows_weigh_one_or_nothing(engine):
    train = rows(0).append_column("used", pa.array(np.arange(300) % 4 // 3 ^ 1))
    encoder = mf.TargetEncoder(["a", TAGS], cv=mf.Folds(3, by="id"), stats=["mean", "count"])
    expected = clone(encoder).fit_transform(train, "binary", sample_weight="used")
    found = encoder.fit_transform(lazy(engine, train), "binary", sample_weight="used")
    assert_same(found, expected)
