"""Awkward columns, targets and names, and encoders that move between engines."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import meanfold as mf
from lazy_frames import ENGINES, LOCAL, assert_same, collect, hold_on_duckdb, lazy

pytestmark = pytest.mark.on_training_rows

N = 24
everywhere = pytest.mark.parametrize("engine", ENGINES)
locally = pytest.mark.parametrize("engine", LOCAL)


def cycle(values, kind=None):
    return pa.array([values[i % len(values)] for i in range(N)], kind)


def table(**columns):
    labels = np.random.default_rng(0).normal(size=N)
    return pa.table({"id": np.arange(N), "y": labels} | columns)


def assert_fits_alike(engine, encoder, train, new=None):
    reference = clone(encoder)
    result = encoder.fit_transform(lazy(engine, train), "y")
    assert_same(result, reference.fit_transform(train, "y"), 1e-7)
    new = train if new is None else new
    assert_same(encoder.transform(lazy(engine, new)), reference.transform(new), 1e-7)
    assert_same(encoder.transform(new), reference.transform(new), 1e-7)
    return reference


@everywhere
def test_keys_of_every_type(engine):
    noon = datetime(2024, 3, 1, 12)
    keys = {
        "small": cycle([1, -2, None], pa.int8()),
        "long": cycle([2**53, 2**53 + 1, -(2**63)]),
        "float": cycle([0.0, -0.0, np.nan, None, 0.5], pa.float32()),
        "flag": cycle([True, False, None]),
        "day": cycle([date(2024, 1, 1), date(1960, 5, 5), None]),
        "naive": cycle([noon, noon + timedelta(microseconds=1), None]),
        "zoned": cycle([noon.replace(tzinfo=UTC), None]),
        "price": cycle([Decimal("0.10"), Decimal("2.00"), None]),
        "huge": cycle([Decimal(10**30), Decimal(10**30 + 1), Decimal(3)], pa.decimal128(38)),
        "empty": cycle([None], pa.string()),
        "numbers": cycle([[1, 1, 2], [], None, [None], [2, None, 3]]),
        "floats": cycle([[0.5, np.nan], [np.nan], [0.5, 1.0]]),
        "words": cycle([["a", " a", ""], ["b"], [" "]]),
    }
    train = table(**keys)
    encoder = mf.TargetEncoder(list(keys), cv=mf.Folds(2, by="id"), smooth=1)
    reference = assert_fits_alike(engine, encoder, train)
    assert_same(reference.transform(lazy(engine, train)), reference.transform(train))


@locally
def test_categories_and_unsigned_ids(engine):
    train = table(
        city=cycle(["b", "a", None]).dictionary_encode(),
        code=cycle([2**64 - 1, 2**63, 5, 7], pa.uint64()),
        nothing=pa.nulls(N),
    )
    encoder = mf.TargetEncoder(["city", "code", "nothing"], cv=mf.Folds(2, by="id"))
    assert_fits_alike(engine, encoder, train)
    assert_fits_alike(engine, mf.TargetEncoder(cv=mf.Folds(3, by="code")), train)


@everywhere
def test_names_are_only_text(engine):
    names = ["a.b", 'say "hi"', "`x` y", "^c.*$", "weight", "fold", "c0", "*"]
    train = table(**{name: cycle(["u", "v", "w"][: 2 + i % 2]) for i, name in enumerate(names)})
    encoder = mf.TargetEncoder(names[:-2], cv=mf.Folds(2, by="id"), keep=True, smooth=1)
    assert_fits_alike(engine, encoder, train)


@everywhere
def test_separators_are_only_text(engine):
    separators = [".", "\\E", "'", "[a]+"]
    columns = {f"k{i}": cycle([f"a{sep}b", "aaa", f"b{sep}"]) for i, sep in enumerate(separators)}
    keys = [mf.Items(f"k{i}", sep, "sum") for i, sep in enumerate(separators)]
    encoder = mf.TargetEncoder(keys, smooth=1).fit(table(**columns), "y")
    new = table(**columns).take([0, 1, 2])
    assert_same(encoder.transform(lazy(engine, new)), encoder.transform(new))


@everywhere
@pytest.mark.parametrize(
    "by",
    [
        cycle([*map(float, range(-5, 6)), None, np.nan]),
        cycle([datetime(1969, 1, 1) + timedelta(hours=7 * i) for i in range(11)]),
    ],
    ids=["whole floats", "datetimes"],
)
def test_folds_by_other_numbers_are_those_of_memory(engine, by):
    train = table(city=cycle(["a", "b"]), user=by)
    encoder = mf.TargetEncoder("city", cv=mf.Folds(3, by="user"), smooth=1)
    assert_same(encoder.fit_transform(lazy(engine, train), "y"), encoder.fit_transform(train, "y"))


@everywhere
def test_folds_by_text_keep_each_group_from_its_own_labels(engine):
    users = np.arange(N * 2) % 12
    train = {"id": np.arange(N * 2), "user": [f"u{i}" for i in users], "y": 2.0**users}
    train["city"] = ["a"] * len(users)
    encoder = mf.TargetEncoder(stats=["sum", "mean"], cv=mf.Folds(3, by="user"), smooth=0)
    means = collect(
        encoder.set_params(target_type="continuous").fit_transform(lazy(engine, train), "y")
    )
    means = means["city_mean"].to_numpy().round(9)
    assert len(set(means)) == 3
    for mean in set(means):
        assert not set(users[means == mean]) & set(users[means != mean])
        assert mean == pytest.approx(train["y"][means != mean].mean())


@everywhere
@pytest.mark.parametrize("bins", [2, 7, 100])
def test_quantile_bins_are_exact(engine, bins):
    rng = np.random.default_rng(bins)
    columns = {
        "smooth": rng.normal(size=211),
        "ties": rng.poisson(1, 211),
        "capped": np.minimum(rng.normal(size=211), -1),
        "constant": np.ones(211),
        "empty": pa.nulls(211, pa.float64()),
    }
    train = pa.table(columns | {"y": rng.normal(size=211)})
    keys = [mf.Bins(name, bins) for name in list(columns)[: 1 if engine == "spark" else None]]
    encoder, reference = (mf.TargetEncoder(keys, smooth=1) for _ in range(2))
    encoder.fit(lazy(engine, train), "y")
    reference.fit(train, "y")
    assert encoder.state_.plan.keys == reference.state_.plan.keys
    for key in keys:
        assert_same(pa.table(encoder.table(key)), reference.table(key))


@everywhere
@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")], ids=str
)
def test_past_with_dates_and_datetimes(engine, kind):
    days = pa.array(np.arange(N, dtype=np.int32) * 7 % 11 - 5).cast(pa.date32())
    train = table(city=cycle(["a", None]), time=days.cast(kind))
    encoder = mf.TargetEncoder(cv=mf.Past("time", window="3d", delay="12h"), smooth=1)
    reference = clone(encoder)
    assert_same(
        encoder.fit_transform(lazy(engine, train), "y"), reference.fit_transform(train, "y")
    )
    assert_same(encoder.transform(train), reference.transform(train))


@locally
def test_past_with_times_of_another_type_later(engine):
    train = table(city=cycle(["a", None]), time=cycle(range(9)))
    new = table(city=cycle(["a", None, "b"]), time=cycle([-1.0, 3.5, 4.0, 8.0, 8.5, 99.0, 2.25]))
    for scheme in (mf.Past("time", window=2), mf.Past("time", window=2, half_life=1.5)):
        assert_fits_alike(engine, mf.TargetEncoder(cv=scheme, smooth=1), train, new)
        assert_fits_alike(engine, mf.TargetEncoder(cv=scheme, smooth=1), new, train)


@everywhere
def test_a_window_keeps_its_digits_after_a_huge_label(engine):
    labels = np.r_[1e13, np.random.default_rng(0).normal(size=N - 1)]
    train = table(city=cycle(["a"]), time=np.arange(N), y=labels)
    encoder = mf.TargetEncoder(stats="sum", cv=mf.Past("time", window=1))
    sums = collect(encoder.fit_transform(lazy(engine, train), "y"))["city"].to_numpy()
    np.testing.assert_allclose(sums[1:], labels[:-1], rtol=1e-12)


@locally
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (cycle([1, 2, 2]), {}),
        (cycle([0.0, 1.0, 2.0]), {}),
        (cycle([10, 20, 30, 30]), {}),
        (cycle([1]), {}),
        (cycle([0, 1, 1], pa.uint64()), {"pos_label": 0}),
        (cycle([0.0, 1.0, 1.0], pa.float32()), {}),
        (cycle([False, True, True]), {"target_type": "binary"}),
        (cycle([0, 1, 1], pa.decimal128(30)), {}),
        (cycle([0, 1, 1]), {"target_type": "multiclass"}),
        (cycle([0.0, 0.5, 1.0]), {}),
        (cycle(["fraud", "legit", "legit"]), {"pos_label": "fraud"}),
        (cycle(["b", "a", "c"]).dictionary_encode(), {}),
        (pa.array(np.arange(N) * 3), {}),
        (cycle([1, 2, 3]), {"target_type": "continuous"}),
        (cycle([0.5, 1.5]), {"target_type": "binary"}),
        (cycle([Decimal("1.25"), Decimal("7.00")]), {}),
        (pa.array(1e9 + np.arange(N) / 7), {"stats": ["mean", "std"]}),
    ],
)
def test_targets_are_read_as_in_memory(engine, labels, options):
    encoder = mf.TargetEncoder(cv=mf.Folds(3, by="id"), **options)
    train = table(city=cycle(["a", "b", "b", "c", "a"]), y=labels)
    reference = assert_fits_alike(engine, encoder, train, train[:5])
    assert encoder.target_type_ == reference.target_type_
    np.testing.assert_array_equal(encoder.classes_, reference.classes_)


@locally
def test_the_first_labels_do_not_settle_the_target(engine):
    train = {"city": ["a", "b"] * 2000, "y": np.r_[np.full(2000, 10**12), np.arange(2000)]}
    train["city"][-3:] = ["c"] * 3
    encoder = mf.TargetEncoder(stats="std", smooth=0).fit(lazy(engine, train), "y")
    assert encoder.target_type_ == "continuous"
    assert encoder.table()["city_std"].to_numpy()[-1] == pytest.approx(np.std([0, 1, 2]))


@everywhere
def test_levels_match_by_value_in_another_type(engine):
    train = table(
        whole=cycle([1, 2, 2**53 + 1]),
        part=cycle([1.0, 2.5, None]),
        day=cycle([date(2024, 1, 1), date(2024, 1, 2)]),
        text=cycle(["a", None]),
        none=cycle([0.5, 1.5]),
    )
    new = table(
        whole=cycle([1.0, 2.5, 2.0**53]),
        part=cycle([1, 2, None]),
        day=cycle([datetime(2024, 1, 1), datetime(2024, 1, 2, 9)]),
        text=cycle([None], pa.int32()),
        none=cycle([0, 1]),
    )
    encoder = mf.TargetEncoder(train.column_names[2:], smooth=1).fit(lazy(engine, train), "y")
    assert_same(encoder.transform(lazy(engine, new)), encoder.transform(new))


@locally
@pytest.mark.parametrize("given", [["1", "x", None], [1, 7, 2], [1.0, 2.5, 3.0], [True, False]])
def test_levels_fitted_from_mixed_objects(engine, given):
    train = pd.DataFrame({"k": pd.Series([1, "1", 2.5, "x", None, 10**30], dtype=object)})
    encoder = mf.TargetEncoder(smooth=1).fit(train.assign(id=0), np.arange(6) + 0.5)
    new = pa.table({"k": given, "id": range(len(given))})
    assert_same(encoder.transform(lazy(engine, new)), encoder.transform(new))


@everywhere
def test_an_encoder_fitted_in_memory_needs_only_look_ups(engine):
    train = table(a=cycle(["p", "q", None]), b=cycle([1, 2, 3, 4]), x=np.linspace(0, 1, N))
    new = table(a=cycle(["p", "new", None]), b=cycle([1, 2, 9, 9, 4]), x=np.linspace(-1, 2, N))
    keys = [mf.Hierarchy("a", "b"), mf.Joint("a", mf.Cross("b", mf.Bins("x", 2)))]
    for unseen in ("prior", -1.0):
        encoder = mf.TargetEncoder(
            keys, stats=["mean", "q2.5", "max"], unseen=unseen, dtype="float32"
        )
        encoder.fit(train, "y")
        assert_same(encoder.transform(lazy(engine, new)), encoder.transform(new), 1e-6)


@everywhere
@pytest.mark.parametrize("scheme", [5, mf.Past("time", window=3)], ids=["totals", "history"])
def test_fit_on_one_engine_then_save_load_and_transform_on_another(engine, scheme, tmp_path):
    train = table(a=cycle(["p", "q", None]), time=cycle(range(7)))
    new = table(a=cycle(["p", "new", None]), time=cycle(range(11)))
    expected = mf.TargetEncoder(cv=scheme).fit(train, "y").transform(new)
    encoder = mf.TargetEncoder(cv=scheme).fit(lazy(engine, train), "y")
    encoder.save(tmp_path / "encoder")
    for each in (encoder, mf.load(tmp_path / "encoder")):
        assert_same(each.transform(new), expected, 1e-6)
        for other in LOCAL:
            assert_same(each.transform(lazy(other, new)), expected, 1e-6)
    encoder = mf.TargetEncoder(cv=scheme).fit(lazy("duckdb", train), "y")
    assert_same(encoder.transform(lazy(engine, new)), expected, 1e-6)


@everywhere
def test_columns_of_the_result(engine):
    train = table(w=np.ones(N), city=cycle(["a", "b"]), row=np.arange(N))
    encoder = mf.TargetEncoder(cv=mf.Folds(by="row"))
    result = collect(encoder.fit_transform(lazy(engine, train), "y", "w"))
    assert result.column_names == [*encoder.get_feature_names_out(), "y", "w"]
    assert result["y"] == train["y"]
    new = lazy(engine, {"extra": [0], "city": ["a"], "id": [0]})
    assert collect(encoder.transform(new)).column_names == ["id", "city"]
    assert collect(encoder.transform(new.limit(0))).shape == (0, 2)


@locally
def test_columns_fitted_without_names_go_by_position(engine):
    encoder = mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [4.5, 7.5])
    assert collect(encoder.transform(lazy(engine, {"city": ["b"]}))).to_pydict() == {"x0": [7.5]}


def test_types_that_only_one_engine_has():
    query = "SELECT md5((i % 3)::TEXT)::UUID AS u, (i % 3)::HUGEINT AS h, i % 3 + 0.5 AS y"
    relation = duckdb.connect().sql(f"{query} FROM range(9) t(i)")
    frame = pl.LazyFrame({"h": [0, 1, 2], "y": [0.5, 1.5, 2.5]}).cast({"h": pl.Int128})
    for rows in (relation, frame):
        result = collect(mf.TargetEncoder("all", smooth=0).fit(rows, "y").transform(rows))
        for name in result.column_names:
            np.testing.assert_allclose(*(result[each].cast(pa.float64()) for each in (name, "y")))


@everywhere
def test_noise_is_normal_repeatable_and_drawn_for_each_row(engine):
    n = 4000
    frame = lazy(engine, {"id": np.arange(n), "a": ["p"] * n, "b": ["q"] * n, "y": np.full(n, 2.5)})
    encoder = mf.TargetEncoder(stats=["mean", "count"], cv=mf.LeaveOneOut(), noise=0.1)
    result = encoder.fit_transform(frame, "y")
    first = collect(result)
    assert first == collect(result)
    assert set(first["a_count"].to_pylist()) == {n - 1}
    a, b = ((first[name].to_numpy() / 2.5 - 1) / 0.1 for name in ("a_mean", "b_mean"))
    np.testing.assert_allclose(np.quantile(a, [0.1587, 0.5, 0.8413]), [-1, 0, 1], atol=0.08)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.06
    assert abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.06


@pytest.mark.parametrize("whole_connection", [False, True])
@pytest.mark.parametrize("scheme", [mf.Folds(2, by="id"), mf.Folds(column="f"), mf.Past("id")])
@pytest.mark.parametrize("n_held", [0, 10**6])
def test_a_duckdb_collation_merges_no_levels(scheme, whole_connection, n_held, monkeypatch):
    hold_on_duckdb(monkeypatch, n_held)
    db = duckdb.connect()
    db.execute(f"SET default_collation = '{'nocase' if whole_connection else ''}'")
    text = "VARCHAR" if whole_connection else "VARCHAR COLLATE NOCASE"
    db.execute(f"CREATE TABLE log (id BIGINT, k {text}, tags {text}, f {text}, y {text})")
    train = table(k=cycle(["a", "A", "b"]), tags=cycle(["a;A", "A", "b;a", "a"]))
    train = train.drop_columns("y").append_column("f", cycle(["p", "p", "P", "q", "q"]))
    train = train.append_column("y", cycle(["n", "N", "N", "n", "n", "n", "N"]))
    db.from_arrow(train).insert_into("log")
    encoder = mf.TargetEncoder(["k", mf.Items("tags", sep=";")], cv=scheme, smooth=1)
    reference = clone(encoder)
    assert_same(encoder.fit_transform(db.table("log"), "y"), reference.fit_transform(train, "y"))
    for fitted in (encoder, reference):
        assert_same(fitted.transform(db.table("log")), reference.transform(train))
    assert_same(encoder.transform(train), reference.transform(train))


def test_duckdb_settings_change_no_fold_and_no_other_column():
    db = duckdb.connect(config={"default_order": "desc"})
    train = table(k=cycle(["a", "b", "c"]), note=cycle(["a", "A"]))
    rows = db.from_arrow(train).project("* REPLACE (note COLLATE NOCASE AS note)")
    encoder = mf.TargetEncoder("k", cv=mf.Folds(3, by="id"), smooth=1)
    result = encoder.fit_transform(rows, "y")
    assert_same(result, clone(encoder).fit_transform(train, "y"))
    assert len(result.filter("note = 'a'")) == N
