"""What an engine refuses, it refuses at once, with the cause and the remedy."""

import warnings
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import KFold

import meanfold as mf
from lazy_frames import ENGINES, LOCAL, collect, hold_on_duckdb, lazy
from meanfold.schemes.folds import fold_of_id

ROWS = pa.table(
    {
        "id": range(6),
        "city": ["a", "a", "b", "b", None, None],
        "user": [1, 1, 2, 2, 3, 3],
        "one": [7] * 6,
        "x": [0.5, 1, 2, 3, 4, 5],
        "y": [0, 1, 0, 1, 1, 1],
        "gaps": [1, None, np.nan, np.inf, 0, 1],
        "minus": [1, -1, 1, 1, None, 1],
        "zero": [0] * 6,
        "day": [date(2024, 1, 1)] * 5 + [date(9999, 1, 1)],
        "record": [{"a": 1}] * 6,
    }
)
SAME_FOLD = [i for i in range(20) if fold_of_id(i, 2, 0) == 0][:2]
BY_ID = mf.Folds(2, by="id")
everywhere = pytest.mark.parametrize("engine", ENGINES)


def fit_transform(engine, rows=ROWS, y="y", sample_weight=None, groups=None, **params):
    encoder = mf.TargetEncoder(**{"keys": "city", "cv": BY_ID} | params)
    return encoder.fit_transform(lazy(engine, rows), y, sample_weight, groups)


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cv": 3, "groups": "user"}, r"mf.Folds\(3, by='user'\)"),
        ({"cv": mf.Expanding()}, "mf.Past"),
        ({"cv": KFold()}, r"Folds\(column="),
        ({"stats": "median"}, "'median' cannot be fitted on a lazy frame.*fit in memory"),
        ({"keys": mf.Joint("city", "user")}, "Joint key.*fit in memory"),
        ({"y": np.zeros(6)}, "y must be the name of one of its columns"),
        ({"y": None}, "y must be the name"),
        ({"y": "Y"}, "Did you mean 'y'"),
        ({"sample_weight": [1] * 6}, "sample_weight must be the name"),
        ({"keys": "record"}, "'record'.*Cast it"),
        ({"keys": ["city", "id"], "y": "city_mean", "stats": ["mean"]}, "clash.*'city_mean'"),
    ],
)
def test_what_only_memory_can_do(engine, given, message):
    with pytest.raises(ValueError, match=message):
        fit_transform(engine, ROWS.append_column("city_mean", ROWS["y"]), **given)


@everywhere
@pytest.mark.parametrize(
    "given",
    [
        {"y": "gaps"},
        {"y": "gaps", "cv": mf.Past("id")},
        {"y": ["minus", "y"], "cv": mf.Past("id")},
        {"y": "day"},
        {"y": "y", "pos_label": 5},
        {"y": "user", "target_type": "binary"},
        {"sample_weight": "minus"},
        {"sample_weight": "gaps"},
        {"sample_weight": "zero"},
        {"sample_weight": "city", "keys": "user"},
        {"keys": "town"},
        {"keys": mf.Bins("city")},
        {"keys": mf.Items("city")},
        {"keys": None, "rows": ROWS.select(["id", "x", "y"])},
        {"cv": mf.Folds(by="one")},
        {"cv": mf.Folds(column="one")},
        {"cv": mf.Folds(column="id"), "groups": "user"},
        {"cv": mf.LeaveOneOut(), "groups": "user"},
        {"cv": mf.Past("gaps")},
        {"cv": mf.Past("day", window="1m"), "rows": ROWS[:5]},
        {"cv": mf.Folds(2, by="user"), "rows": ROWS.set_column(2, "user", [SAME_FOLD * 3])},
        {
            "stats": "count",
            "cv": mf.LeaveOneOut(),
            "sample_weight": "user",
            "y": "user",
            "rows": ROWS.take([0, 2] * 10),
        },
        {"cv": mf.Past("day")},
        {"cv": mf.Past("id", window="1d")},
        {"cv": mf.Past("city"), "keys": "user"},
    ],
    ids=lambda given: " ".join(str(each) for name, each in given.items() if name != "rows"),
)
def test_bad_input_gets_the_message_that_it_gets_in_memory(engine, given):
    given = {"rows": ROWS, "y": "y", "keys": "city", "cv": BY_ID} | given
    rows, *arguments = (given.pop(name, None) for name in ("rows", "y", "sample_weight", "groups"))
    with pytest.raises(ValueError, match=r"\.$") as in_memory:
        mf.TargetEncoder(**given).fit_transform(rows, *arguments)
    with pytest.raises(ValueError, match=r"\.$") as on_engine:
        mf.TargetEncoder(**given).fit_transform(lazy(engine, rows), *arguments)
    assert str(on_engine.value) == str(in_memory.value)


@everywhere
def test_the_advice_for_a_number_of_folds_works(engine):
    X = lazy(engine, ROWS.select(["city", "y"]))
    with pytest.raises(ValueError, match=r"cv=mf.Folds\(5, by='row_id'\)") as caught:
        mf.TargetEncoder().fit_transform(X, "y")
    names = {"X": X, "F": pytest.importorskip("pyspark.sql.functions") if engine == "spark" else 0}
    numbered = eval(
        str(caught.value).split("add one with ")[1].split(", right")[0].strip("."), names
    )
    result = collect(mf.TargetEncoder(cv=mf.Folds(5, by="row_id")).fit_transform(numbered, "y"))
    assert len(set(result["row_id"].to_pylist())) == 6


@everywhere
def test_no_rows_and_too_many_classes(engine):
    with pytest.raises(ValueError, match="no rows"):
        fit_transform(engine, ROWS[:0])
    many = {"id": range(1500), "city": ["a"] * 1500, "y": [f"c{i}" for i in range(1500)]}
    with pytest.raises(ValueError, match="1,500 classes"):
        fit_transform(engine, many)


@everywhere
def test_new_rows_that_cannot_be_encoded(engine):
    train = ROWS.select(["id", "city", "y"])
    encoder = mf.TargetEncoder(cv=mf.Past("id", stale="error"), unseen="error")
    encoder.fit(lazy(engine, train), "y")
    for new, message in [
        ({"id": [1]}, "lacks the column.*'city'"),
        ({"id": [1], "city": [1]}, "held text values at fit but holds integers"),
        ({"id": [1, 1, 2], "city": ["z", "z", None]}, "2 value.*such as 'z'"),
        ({"id": [5, 6], "city": ["a", "a"]}, "In 1 row.*stale='error'"),
        ({"id": [1, None], "city": ["a", "a"]}, "missing or infinite in 1 row"),
        ({"id": [date(2024, 1, 1)], "city": ["a"]}, "held number values at fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(lazy(engine, new))
    assert len(collect(encoder.transform(lazy(engine, train)))) == 6


def test_names_that_differ_only_in_case():
    rows = ROWS.select(["id", "city", "y"]).append_column("CITY_MEAN", ROWS["x"])
    assert collect(fit_transform("polars", rows, stats=["mean"])).num_columns == 4
    with pytest.raises(ValueError, match=r"DuckDB ignores case.*'city_mean', 'CITY_MEAN'"):
        fit_transform("duckdb", rows, stats=["mean"])


@everywhere
@pytest.mark.parametrize("n_folds", [2, 50])
def test_a_key_nested_in_the_groups_gets_a_warning(engine, n_folds):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit_transform(engine, keys=["city", "one"], cv=mf.Folds(n_folds, by="user"), smooth=1)
    [message] = (str(each.message) for each in caught if "level" in str(each.message))
    assert "Every level of 'city' lies within one group" in message


@pytest.mark.parametrize("keys", ["city", "tags", ["city", "tags"], ["city", "town"]], ids=str)
@pytest.mark.parametrize("amount", [False, True])
@pytest.mark.parametrize(
    "scheme", [mf.Folds(5, by="id"), mf.Folds(50, by="id"), mf.Folds(column="id")], ids=repr
)
def test_ids_that_change_between_reads(scheme, amount, keys):
    """As row numbers do after a grouping: each fold keeps its size, but has other rows."""
    rng, n = np.random.default_rng(0), 2000
    y = rng.normal(size=n) if amount else rng.integers(2, size=n)
    rows = pl.LazyFrame({"id": np.arange(n) % 20, "city": rng.integers(9, size=n), "y": y})
    rows = rows.with_columns(tags=pl.concat_list("city"), town=pl.col("city") % 4)
    encoder = mf.TargetEncoder(keys, cv=scheme)
    assert len(encoder.fit_transform(rows, "y").collect()) == n
    shuffled = pl.col("id").map_batches(lambda ids: ids.gather(rng.permutation(len(ids))), pl.Int64)
    with pytest.raises(ValueError, match="values of 'id', changed between two reads"):
        encoder.fit_transform(rows.with_columns(shuffled), "y")


def write_rows(path, ids, cities, folds):
    rows = {"id": ids, "city": cities, "fold": folds, "y": np.sqrt(np.add(ids, 0.5))}
    pl.DataFrame(rows).write_csv(path)


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize(
    ("city", "fold", "options"),
    [
        ("new", 0, {}),
        ("b", 1, {}),
        ("a", 7, {}),
        ("a", 7, {"min_count": 2}),
        ("b", 1, {"noise": 1}),
    ],
)
def test_a_row_added_after_fit_transform(engine, city, fold, options, tmp_path):
    ids, cities, folds = list(range(6)), list("aaaabb"), [0, 0, 1, 1, 0, 0]
    path = str(tmp_path / "rows.csv")
    write_rows(path, ids, cities, folds)
    source = pl.scan_csv(path) if engine == "polars" else duckdb.connect().read_csv(path)
    encoder = mf.TargetEncoder("city", cv=mf.Folds(column="fold"), smooth=1, **options)
    result = encoder.fit_transform(source, "y")
    write_rows(path, [*ids, 6], [*cities, city], [*folds, fold])
    with pytest.raises((duckdb.Error, pl.exceptions.PolarsError), match="a row that it lacked"):
        collect(result)


@pytest.mark.parametrize("setting", ["enable_external_access", "python_enable_replacements"])
def test_a_duckdb_connection_that_is_closed_to_python(setting, monkeypatch):
    hold_on_duckdb(monkeypatch, 0)
    db = duckdb.connect()
    db.execute(f"SET {setting} = false")
    with pytest.raises(ValueError, match=setting):
        mf.TargetEncoder("k").fit(db.sql("SELECT i % 3 k, i % 2 y FROM range(9) t(i)"), "y")
