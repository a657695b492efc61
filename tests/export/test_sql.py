"""The query is run on real engines and compared with ``transform``, bit for bit."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import meanfold as mf
from export.sql_engines import on


def rows(**columns):
    return pa.table({"id": np.arange(len(next(iter(columns.values()))))} | columns)


def fit(train, keys, **options):
    """Every level gets another value."""
    options = {"smooth": 0, "target_type": "continuous"} | options
    return mf.TargetEncoder(keys, **options).fit(train, np.sqrt(np.arange(len(train)) + 2))


def test_worked_example(engine):
    encoder = mf.TargetEncoder(smooth=5).fit(pa.table({"key": list("ABBAB")}), [1, 0, 0, 0, 1])
    source = engine.load(pa.table({"key": list("ABC")}))
    result = engine.run(encoder.to_sql(source, engine.dialect))
    assert sorted(result["key"]) == pytest.approx([3 / 8, 2 / 5, 3 / 7], abs=1e-15)


@on("duckdb", "sqlite", "postgres")
def test_keys_statistics_and_options(engine, case):
    engine.check(*case)


@on("spark")
@pytest.mark.parametrize("case", ["unseen nan", "float32"], indirect=True)
def test_keys_on_spark(engine, case):
    engine.check(*case)


@pytest.mark.on_training_rows
def test_kinds_of_level(engine, levels_case):
    kind, encoder, new = levels_case
    if (kind, engine.dialect) == ("unsigned", "sqlite"):
        with pytest.raises(ValueError, match=r"'key'.*63 bits"):
            encoder.to_sql("events", "sqlite")
        return
    if (kind, engine.dialect) == ("nul", "postgres"):
        new = new.filter(pc.invert(pc.match_substring(new["key"], "\0")))
    engine.check(encoder, new)
    if engine.dialect != "spark":  # whose stored tables are slow to write: see the next test
        engine.check(encoder, new, stored=True)


def test_stored_tables(engine):
    day = pa.array([1, None, 2], pa.date32())
    train = rows(a=["x", None, "it's\n"], b=[2**60, 1, None], day=day, at=day.cast("timestamp[us]"))
    encoder = fit(train, [mf.Cross("a", "b", "day", "at")], unseen=np.nan)
    new = pa.concat_tables([train, train.set_column(1, "a", [["x"] * 3])])
    new = new.set_column(0, "id", [np.arange(6)])
    engine.check(encoder, new, stored=True)

    prefix = engine.fresh_name()
    for name, table in encoder.lookup_tables(prefix, engine.dialect).items():
        engine.load(table, name)
    query = encoder.to_sql(engine.load(new), engine.dialect, lookup_prefix=prefix)
    assert "it''s" not in query
    result = engine.run(query)
    found = np.array(result["a_x_b_x_day_x_at"], float)[np.argsort(result["id"])]
    np.testing.assert_array_equal(found, encoder.transform(new)["a_x_b_x_day_x_at"])


@pytest.mark.on_training_rows
def test_doubles_round_trip(engine):
    rng = np.random.default_rng(0)
    y = rng.normal(size=400) * 10.0 ** rng.integers(-100, 100, 400)
    train = rows(key=y)
    encoder = mf.TargetEncoder(["key", mf.Bins("key", np.sort(y))], stats="max").fit(train, -y)
    engine.check(encoder, rows(key=np.concatenate([y, np.nextafter(y, np.inf)])))


def test_bins_at_their_edges(engine):
    keys = [mf.Bins("x", [0.1, 2]), mf.Bins("x", [], name="one"), mf.Bins("n", [1.5, 2])]
    encoder = fit(rows(x=[0.0, 1.0, 3.0, None], n=[1, 2, 3, 3]), keys, stats="sum")
    x = [0.1, np.nextafter(0.1, 1), 2.0, np.inf, -np.inf, np.nan, None]
    engine.check(encoder, rows(x=x, n=[1, 2, 3, None, 2**62, -1, 0]))
    if engine.dialect != "postgres":  # whose drivers read a real as 0.1
        engine.check(encoder, rows(x=pa.array([0.1, 2], pa.float32()), n=[1.5, 1.6]))


def test_a_float_matches_one_integer_at_most(engine):
    encoder = fit(rows(key=[1, 2, 2**53, 2**53 + 1]), "key")
    source = engine.load(rows(key=[1.5, 1.0, 2.0**53]))
    assert sorted(engine.run(encoder.to_sql(source, engine.dialect))["id"]) == [0, 1, 2]
    engine.check(encoder, rows(key=[1.5, 0.6, 1.0]))


def test_nan_in_a_column_that_was_empty(engine):
    engine.check(fit(rows(key=[np.nan] * 2), "key", stats="count"), rows(key=[np.nan, None, 1.0]))


def test_mixed_levels(engine):
    levels = pd.Series([1, "1", None, 'a"b', 2.5, "", 1e30], dtype=object)
    encoder = fit(pd.DataFrame({"id": range(7), "key": levels}), "key")
    engine.check(encoder, rows(key=["1", None, 'a"b', "2.5", "", "new"]))
    engine.check(encoder, rows(key=[1.0, None, 2.5, np.nan, 0.0, 1e30]))
    engine.check(encoder, rows(key=[1, 2, None]))


def test_names_stay_names(engine):
    names = ['a"b', "a`b", "it's", "a\\", "a\nb", "😀", "a.b", "100%", "%s", "select", "x;--", "$x"]
    names += ["source", "lookup_1", "level_1", "value_1", "column1", "cell", "Mixed Case"]
    names += ["${x}"] * (engine.dialect != "spark")
    train = rows(**{name: ["u", "v"] for name in names})
    result = engine.check(
        fit(train, [*names[::2], tuple(names[:2])]), train[::-1].sort_by("id")[:1]
    )
    assert result["a`b"] == ["u"]


def test_source_names(engine):
    encoder = fit(rows(key=["a", "b"]), "key")
    mark = "`" if engine.dialect == "spark" else '"'
    schema = {"duckdb": "main.", "sqlite": "main.", "postgres": "pg_temp.", "spark": ""}
    for name, given in [
        ("order", schema[engine.dialect] + "order"),
        ("lookup_1", "lookup_1"),
        ("x; DROP TABLE y", "x; DROP TABLE y"),
        ("a.b", f"{mark}a.b{mark}"),
    ]:
        engine.load(rows(key=["b"]), name)
        assert engine.run(encoder.to_sql(given, engine.dialect))["key"] == [np.sqrt(3)]


def test_a_missing_column_is_an_error(engine):
    query = fit(rows(key=["a", "b"]), "key").to_sql(engine.load(rows(other=[1])), engine.dialect)
    with pytest.raises(engine.errors, match="key"):
        engine.run(query)


def test_names_that_differ_in_case(engine):
    encoder = fit(rows(city=["a", "b"], City=["a", "a"]), ["city", "City"])
    if engine.dialect == "postgres":
        engine.check(encoder, rows(city=["b"], City=["a"]))
    else:
        with pytest.raises(ValueError, match=r"'city' and 'City' are one name.*ignores case"):
            encoder.to_sql("events", engine.dialect)


def test_a_column_that_ignores_case_repeats_no_row(engine):
    source = engine.load(rows(key=["a", "A"]))
    if engine.dialect == "postgres":
        engine.run(
            "CREATE COLLATION pg_temp.nocase "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    collation = {"spark": "UTF8_LCASE", "postgres": "pg_temp.nocase"}.get(engine.dialect, "nocase")
    view = engine.fresh_name()
    engine.run(
        f"CREATE TEMP VIEW {view} AS SELECT id, key COLLATE {collation} AS key FROM {source}"
    )
    result = engine.run(fit(rows(key=["a", "A"]), "key").to_sql(view, engine.dialect))
    assert sorted(zip(*result.values(), strict=True)) == [(0, np.sqrt(2)), (1, np.sqrt(3))]


@pytest.mark.parametrize(
    ("levels", "stored"),
    [
        *[(["7", "007"], 7), (["7.0", "8.0"], 7), (["7", "8"], 7.5)],
        *[(["True", "False"], True), (["Yes", "No"], True), (["F", "M"], False)],
    ],
)
def test_text_levels_refuse_a_column_that_lost_their_spelling(engine, levels, stored):
    encoder = fit(rows(key=levels), "key")
    engine.check(encoder, rows(key=[*levels, None]))
    with pytest.raises(engine.errors, match="the column key held text at fit"):
        engine.run(encoder.to_sql(engine.load(rows(key=[stored])), engine.dialect))


def test_integers_meet_their_digits(engine):
    query = fit(rows(key=["7", "-8"]), "key").to_sql(engine.load(rows(key=[-8])), engine.dialect)
    assert engine.run(query)["key"] == [np.sqrt(3)]


def test_training_columns_are_not_needed(engine):
    train = rows(key=list("abab"), fold=[0, 0, 1, 1], y=[0.5, 1, 2, 4], weight=[1, 2, 1, 1])
    encoder = mf.TargetEncoder("key", cv=mf.Folds(column="fold")).fit(train, "y", "weight")
    assert list(engine.check(encoder, rows(key=["b", "c"]))) == ["id", "key"]


def test_no_rows(engine):
    engine.check(fit(rows(key=["a", "b"]), "key"), rows(key=pa.array([], pa.string())))


@pytest.mark.parametrize(
    ("key", "named"), [(mf.Hierarchy("a", "b"), "b"), (mf.Joint("a", "b"), "b")], ids=str
)
def test_unseen_error(engine, key, named):
    encoder = fit(rows(a=["x", "x", None], b=["u", "v", "u"]), key, unseen="error")
    engine.check(encoder, rows(a=[None, "x"], b=["u", "v"]))
    query = encoder.to_sql(engine.load(rows(a=["x", "x"], b=["u", "new"])), engine.dialect)
    with pytest.raises(engine.errors, match=f"the key {named} has a value not seen at fit"):
        engine.run(query)


def test_unseen_infinity(engine):
    engine.check(fit(rows(key=["a", "b"]), "key", unseen=-np.inf), rows(key=["a", "c"]))


def test_joint_as_float32(engine):
    encoder = fit(rows(a=list("xxy"), b=list("uvu")), mf.Joint("a", "b"), dtype="float32")
    if engine.dialect == "sqlite":
        with pytest.raises(ValueError, match=r"'a_b_joint'.*float32"):
            encoder.to_sql("events", "sqlite")
    else:
        engine.check(encoder, rows(a=list("yyz"), b=list("uvv")))


@pytest.mark.parametrize("unseen", ["prior", np.nan, -1])
def test_items(engine, unseen):
    reduce = ["mean", "min", "max", "std", "sum"]
    keys = [mf.Items("text", ".|", reduce), mf.Items("list", None, reduce), mf.Items("ids")]
    train = rows(
        text=["a.|b", "b.| c", "A", None],
        list=[["a", "b"], ["b "], [], ["A", None]],
        ids=[[1, 2], [2], None, [0]],
    )
    encoder = fit(train, keys, stats=["mean", "count"], unseen=unseen)
    if engine.dialect == "sqlite":
        with pytest.raises(ValueError, match=r"Items key 'text'.*SQLite"):
            encoder.to_sql("events", "sqlite")
        return
    new = rows(
        text=["a.|c.|a", "\u3000a\t.|.|A", "a.|new.|other", "", None, " .| ", "a.|c.|a", "a|b"],
        list=[
            ["a", " a", "b"],
            ["a", None],
            ["new", "A"],
            [],
            None,
            [None, ""],
            ["a", None],
            ["b"],
        ],
        ids=[[1, 1, 2], [0, None], [1, 7, 8], [], None, [None], [0, None], [2]],
    )
    engine.check(encoder, new, tolerance=1e-14)


@on("duckdb", "postgres", "spark")
def test_items_with_unseen_error(engine):
    encoder = fit(rows(apps=["a;b", "c"]), mf.Items("apps", ";"), unseen="error")
    engine.check(encoder, rows(apps=["c;a;", None, ""]), tolerance=1e-14)
    with pytest.raises(engine.errors, match="the key apps has a value not seen"):
        engine.run(encoder.to_sql(engine.load(rows(apps=["a;d"])), engine.dialect))
    with pytest.raises(engine.errors):  # a list must not be read as its spelling
        engine.run(
            fit(rows(apps=["a;b", "c"]), mf.Items("apps", ";")).to_sql(
                engine.load(rows(apps=[["a", "b"]])), engine.dialect
            )
        )


@pytest.mark.parametrize("stored", [False, True])
def test_no_join_compares_every_row_with_every_level(engine, stored):
    n = np.arange(600)
    missing = n == 0
    train = rows(
        text=n.astype(str),
        number=n,
        real=n / 2,
        holed_text=pa.array(n.astype(str), mask=missing),
        holed_number=pa.array(n + 2**60, mask=missing),
        day=pa.array(n.astype("datetime64[D]"), mask=missing),
    )
    encoder = fit(train, [*train.column_names[1:], ("holed_text", "day"), mf.Bins("real", 500)])
    prefix = engine.fresh_name() + "_" if stored else None
    for name, table in encoder.lookup_tables(prefix, engine.dialect).items() if stored else ():
        engine.load(table, name)
    query = encoder.to_sql(engine.load(train), engine.dialect, lookup_prefix=prefix)
    explain = "EXPLAIN QUERY PLAN " if engine.dialect == "sqlite" else "EXPLAIN "
    plan = str(engine.run(explain + query)).upper().replace("_", " ")
    joins = {
        "duckdb": ["HASH JOIN"],
        "sqlite": ["USING AUTOMATIC"],
        "postgres": ["HASH LEFT JOIN", "HASH RIGHT JOIN", "MERGE LEFT JOIN", "MERGE RIGHT JOIN"],
        "spark": ["HASHJOIN", "SORTMERGEJOIN"],
    }[engine.dialect]
    assert sum(map(plan.count, joins)) == 8, plan


@on("sqlite", "spark")
def test_text_among_numbers(engine):
    train, source = rows(key=[0.0, 2.0], shop=["a", "a"]), engine.load(rows(key=[""], shop=["a"]))
    deviation = mf.Aggregator("shop", "key", stats="deviation").fit(train)
    with engine.settings({"spark.sql.ansi.enabled": "false"} if engine.dialect == "spark" else {}):
        for encoder in (fit(train, "key"), fit(train, mf.Bins("key", [1])), deviation):
            with pytest.raises(engine.errors, match=r"a column of numbers holds text.* in key"):
                engine.run(encoder.to_sql(source, engine.dialect))


@pytest.mark.parametrize("amounts", [[True, False, None], [3, 0, None], [0.1, 1 / 3, np.nan]])
def test_deviation_and_ratio(engine, amounts):
    train = rows(shop=list("aaa"), amount=amounts)
    aggregator = mf.Aggregator("shop", "amount", stats=["deviation", "ratio"]).fit(train)
    engine.check(aggregator, rows(shop=list("aaab"), amount=[*amounts, amounts[0]]))


@on("postgres")
def test_a_real_deviates_by_its_digits(engine):
    train = rows(shop=["a"], amount=[100_000.1])
    aggregator = mf.Aggregator("shop", "amount", stats="deviation").fit(train)
    source = engine.load(rows(shop=["a"], amount=pa.array([100_000.1], pa.float32())))
    assert engine.run(aggregator.to_sql(source, "postgres"))["shop_amount_deviation"] == [0]


@on("spark")
@pytest.mark.on_training_rows
def test_quotes_where_spark_has_no_escapes(engine):
    levels = rows(key=["it's", "'", "\\'", "its", '"'])
    with engine.settings({"spark.sql.parser.escapedStringLiterals": "true"}):
        engine.check(fit(levels, "key"), levels)


def test_a_query_fails_on_the_tables_of_another_fit(engine, tmp_path):
    old, new = fit(rows(key=["a", "b"]), "key"), fit(rows(key=["b", "a"]), "key")
    prefix, source = engine.fresh_name() + "_", engine.load(rows(key=["a"]))
    for name, table in old.lookup_tables(prefix, engine.dialect).items():
        engine.load(table, name)
    with pytest.raises(engine.errors, match="value_1_of_fit_"):
        engine.run(new.to_sql(source, engine.dialect, lookup_prefix=prefix))
    old.save(tmp_path / "old.meanfold")
    query = mf.load(tmp_path / "old.meanfold").to_sql(source, engine.dialect, lookup_prefix=prefix)
    assert engine.run(query)["key"] == [np.sqrt(2)]


@on("postgres")
def test_backslashes_under_the_old_postgres_setting(engine):
    encoder = fit(rows(key=["\\", "\\'", "a\\n"]), "key")
    engine.run("SET standard_conforming_strings = off")
    engine.check(encoder, rows(key=["a\\n", "\\'", "a\n"]))
    engine.run("RESET standard_conforming_strings")


@on("postgres")
def test_only_levels_that_postgres_cannot_hold(engine):
    engine.check(fit(rows(key=["\0", "a\0"]), "key"), rows(key=["a", None]))


@on("duckdb", "sqlite", "postgres")
def test_a_level_of_many_lines(engine):
    engine.check(fit(rows(key=["x\n" * 1500, "x"]), "key"), rows(key=["x\n" * 1500]))


@on("sqlite")
def test_as_many_keys_as_sqlite_joins(engine):
    train = rows(**{f"k{i}": ["a", "b"] for i in range(63)})
    engine.check(fit(train, train.column_names[1:]), train[:1])


@on("sqlite")
def test_doubles_that_sqlite_misreads_from_their_shortest_digits(engine):
    encoder = fit(rows(key=["a", "b"]), "key", unseen=0.3344448802999129)
    engine.check(encoder, rows(key=["c"]))


@on("duckdb", "postgres")
def test_enum_and_uuid_columns_match_text_levels(engine):
    uuid = "6f1c2a34-0000-4000-8000-00000000000a"
    engine.run("CREATE TYPE town AS ENUM ('b', 'a')")
    engine.run(f"CREATE TABLE t AS SELECT 0 AS id, 'b'::town AS city, '{uuid}'::uuid AS who")
    encoder = fit(rows(city=["a", "b"], who=[uuid, None]), ["city", "who"])
    expected = {"id": [0], "city": [np.sqrt(3)], "who": [np.sqrt(2)]}
    assert engine.run(encoder.to_sql("t", engine.dialect)) == expected


@on("duckdb", "sqlite")
def test_an_encoder_that_was_saved_or_fitted_on_an_engine(engine, tmp_path):
    train = rows(a=["x", None, "y", "x"], b=[1, 2, None, 2], y=[0.5, 1, 2, 4])
    keys = [mf.Hierarchy("a", "b"), mf.Bins("b", 2)]
    encoder = mf.TargetEncoder(keys, cv=mf.Folds(2, by="id"), smooth=1)
    encoder.fit(duckdb.connect().from_arrow(train), "y")
    encoder.save(tmp_path / "encoder.meanfold")
    new = rows(a=["x", None, "z"], b=[None, 2, 1])
    for each in (encoder, mf.load(tmp_path / "encoder.meanfold")):
        result = engine.run(each.to_sql(engine.load(new), engine.dialect) + " ORDER BY source.id")
        assert result == encoder.transform(new).to_pydict()


@on("sqlite")
def test_sqlite_indexes_a_large_table(engine):
    encoder, source = fit(rows(key=np.arange(33_000)), "key"), engine.load(rows(key=[1]))
    for statement in encoder.lookup_sql("stored", "sqlite"):
        engine.run(statement)
    for prefix, index in [(None, "AUTOMATIC"), ("stored", "INDEX sqlite_autoindex_stored1")]:
        query = encoder.to_sql(source, "sqlite", lookup_prefix=prefix)
        assert f"USING {index}" in engine.run("EXPLAIN QUERY PLAN " + query)["detail"][-1]


def test_postgres_analyses_only_the_new_table():
    encoder = mf.TargetEncoder().fit([["a"], ["b"]], [0, 1])
    assert encoder.lookup_sql("v1_", "postgres")[-1] == 'ANALYZE "v1_1"'
