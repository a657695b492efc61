"""`apply`, `inspect` and `export`, and `audit`."""

import datetime
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import (
    HEADER,
    as_csv,
    as_table,
    customers,
    floats,
    put,
    put_jsonl,
    put_xlsx,
    read_csv,
)
from meanfold.cli.jobs import assembly
from meanfold.cli.jobs.training import TrainingFile
from meanfold.export import sql

NEW = customers(25, seed=1)


@pytest.fixture
def expected(meanfold):
    """Encode the customers into ``out``; returns what Python gives for the new rows."""
    put("in.csv", as_csv(customers()))
    meanfold("encode in.csv --target churn --keys city,zip,user --out out")
    encoder = mf.TargetEncoder(["city", "zip", "user"]).fit(as_table(customers()), "churn")
    return encoder.transform(as_table(NEW)).to_pydict()


@pytest.mark.parametrize("name", ["new.csv", "new.jsonl", "new.xlsx", "new.parquet"])
def test_new_rows_of_any_format_meet_their_levels(meanfold, expected, name, monkeypatch):
    monkeypatch.setattr(assembly, "BATCH_VALUES", 60)
    put("new.csv", as_csv([row[::-1] for row in NEW], [name.title() for name in HEADER[::-1]]))
    put_jsonl("new.jsonl", NEW)
    put_xlsx("new.xlsx", Data=[HEADER, *NEW])
    table = as_table(NEW)
    pq.write_table(table.set_column(3, "user", table["user"].cast("float64")), "new.parquet")
    assert "Unseen levels: none" in meanfold(f"apply out {name} --out scored.csv").out
    found = read_csv("scored.csv")
    assert list(found) == HEADER
    for key in ("city", "zip", "user"):
        assert floats(found[key]) == pytest.approx(expected[key])


def test_only_the_keys_are_needed(meanfold, refused, expected):
    put("new.csv", "note,user,zip,city\nhello,1,0123,Köln\n")
    assert "zip 100.0%" in meanfold("apply out new.csv --out scored.csv").out
    assert list(read_csv("scored.csv")) == ["note", "city", "zip", "user"]
    put("new.csv", "user,zip,city\n")
    meanfold("apply out new.csv --out none.csv")
    assert Path("none.csv").read_text() == "city,zip,user\n"
    put("new.csv", "user,zip,town\n1,123,Köln\n")
    assert "no column 'city'" in refused("apply out new.csv --out other.csv")


def test_a_blank_line_in_a_lone_column_is_a_row(meanfold):
    put("in.csv", "k,y\na,1.5\n,4.5\n")
    put("new.csv", 'k\na\n\na\n""\n\n')
    meanfold("encode in.csv --target y --smooth 0 --test new.csv --out out")
    assert floats(read_csv("out/test.csv")["k"]) == [1.5, 4.5, 1.5, 4.5]


def test_the_training_file_settles_dates_and_decimals(meanfold):
    put("in.csv", "t;x;y\n20/01/2024;0,5;1,5\n25/01/2024;1.500,5;4,5\n")
    meanfold("encode in.csv --target y --time t --bins x:1000, --smooth 0 --unseen 0 --out out")
    put("new.csv", "t;x\n01/02/2024;1.234\n")  # on 2 January there would be no history yet
    meanfold("apply out new.csv --out scored.parquet")
    assert pq.read_table("scored.parquet")["x_bin"].to_pylist() == [4.5]


def test_warnings_of_a_leak_and_of_another_spelling(meanfold, expected):
    assert "training rows" in meanfold("apply out in.csv --out again.csv").err
    put("new.csv", as_csv([[*row[:3], f"0{row[3]}", *row[4:]] for row in NEW]))
    assert "'user' was not seen at fit" in meanfold("apply out new.csv --out scored.csv").err


@pytest.mark.parametrize(
    ("levels", "texts"),
    [
        ([2**60, 2**60 + 1, None], [f"{2**60}.0", f"{2**60 + 1}", "NA"]),
        (pa.array([2**64 - 1, 2**64 - 2, 7], pa.uint64()), [2**64 - 1, 2**64 - 2, "007"]),
        ([0.5, 2.0, None], [".50", "2", ""]),
        ([True, False, None], ["TRUE", "false", ""]),
        ([" a", "a", "NA"], [" a", "a", "NA"]),
        (["a", "b", "007"], [" a", "b ", "007"]),
        (
            [datetime.date(2024, 1, day) for day in (1, 2, 13)],
            ["1.1.2024", "2.1.2024", "13.1.2024"],
        ),
        ([[1], [2], [3]], ["[1]", "[2, 2]", "[3]"]),
    ],
)
def test_an_encoder_from_python_reads_text_in_its_own_types(meanfold, levels, texts):
    key = mf.Items("k", reduce="max") if str(texts[0]).startswith("[") else "k"
    encoder = mf.TargetEncoder([key], smooth=0)
    encoder.fit_transform(pa.table({"k": levels}), [1.5, 2.5, 9.5])
    encoder.save("k.meanfold")
    put("new.csv", as_csv([[text, n] for n, text in enumerate(texts)], ["k", "n"]))
    meanfold("apply k.meanfold new.csv --out scored.csv")
    assert floats(next(iter(read_csv("scored.csv").values()))) == [1.5, 2.5, 9.5]


def test_a_word_among_integer_keys_is_refused(refused):
    mf.TargetEncoder().fit(pa.table({"k": [1, 2]}), [0, 1]).save("k.meanfold")
    put("new.csv", "k\n1\ntwo\n")
    assert "line 3: 'k' is 'two'" in refused("apply k.meanfold new.csv --out scored.csv")


@pytest.mark.parametrize(
    "line", ["inspect in.csv", "export in.csv --onnx", "apply in.csv in.csv --out x.csv"]
)
def test_a_file_that_is_no_encoder(refused, line):
    put("in.csv", "k\na\n")
    assert "not a meanfold" in refused(line)


def test_inspect(meanfold, refused):
    put("in.csv", "city,n,y\nTver,1,1\nKlin,2,0\nTver,3,0\n,4,1\n,5,1\n,6,1\n")
    meanfold("encode in.csv --target y --smooth 0 --out out")
    assert "Passed through: n" in meanfold("inspect out/encoder.meanfold").out
    lines = meanfold("inspect out --key CITY --top 2").out.splitlines()
    assert [line.split() for line in lines[1:3]] == [["(missing)", "3", "1"], ["Tver", "2", "0.5"]]
    assert "1 more level" in lines[3]
    assert "Did you mean 'city'" in refused("inspect out --key cty")


def test_exported_sql_gives_the_same_numbers(meanfold, expected):
    query = meanfold("export out --sql sqlite --table events").out
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE events (day, city TEXT, zip TEXT, user TEXT, price, amount)")
        db.executemany("INSERT INTO events VALUES (1, ?, ?, ?, ?, ?)", [row[1:6] for row in NEW])
        found = {row[4]: row[1] for row in db.execute(query)}
    assert found == pytest.approx(dict(zip(expected["price"], expected["city"], strict=True)))
    meanfold("export out --sql sqlite --table events --out encode.sql")
    assert Path("encode.sql").read_text(encoding="utf-8") == query


def test_levels_past_the_inline_limit_go_into_tables(meanfold, refused, expected, monkeypatch):
    monkeypatch.setattr(sql, "MAX_INLINE_CELLS", 5)
    assert "Give --lookup-prefix" in refused("export out --sql sqlite")
    assert "needs --sql and --lookup-prefix" in refused("export out --sql sqlite --create-tables")
    assert "goes with --sql" in refused("export out --onnx --lookup-prefix v1_")
    line = "export out --sql sqlite --lookup-prefix v1_"
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(meanfold(f"{line} --create-tables").out)
        db.execute("CREATE TABLE data (day, city TEXT, zip TEXT, user TEXT, price, amount)")
        db.executemany("INSERT INTO data VALUES (1, ?, ?, ?, ?, ?)", [row[1:6] for row in NEW])
        found = {row[4]: row[1] for row in db.execute(meanfold(line).out)}
    assert found == pytest.approx(dict(zip(expected["price"], expected["city"], strict=True)))


def test_export_onnx(meanfold, refused):
    put("in.csv", "k,y\na,0\nb,1\n")
    meanfold("encode in.csv --target y --out out")
    meanfold("export out --onnx")
    onnx.checker.check_model("out/encoder.onnx")
    assert "--force" in refused("export out --onnx")
    assert "either" in refused("export out")


@pytest.mark.parametrize("scheme", ["", "--group g", "--time t"])
def test_audit_samples_a_file_too_large_for_memory(meanfold, monkeypatch, scheme):
    rows = [[t, "ab"[t % 2], t % 7, t % 3 % 2] for t in range(400)]
    put("in.csv", as_csv(rows[::-1], ["t", "k", "g", "y"]))
    monkeypatch.setattr(TrainingFile, "rows_in_memory", lambda _: 100)
    given, audit = [], mf.audit
    monkeypatch.setattr(
        mf, "audit", lambda e, X, y, **more: given.append(X) or audit(e, X, y, **more)
    )
    result = meanfold(f"audit in.csv --target y --keys k,t {scheme}")
    assert "100 " in result.err
    assert "rows of its 400" in result.err
    times = [int(t) for t in given[0]["t"].to_pylist()]
    assert len(times) == 100
    assert times == sorted(set(times), reverse=True)
    assert given[0]["y"].to_pylist() == [t % 3 % 2 for t in times]
    assert min(times) == 300 if "time" in scheme else min(times) < 50 and max(times) > 350


def test_audit_passes_folds_and_flags_leave_one_out(meanfold):
    put("in.csv", as_csv(customers(600)))
    assert "city" in meanfold("audit in.csv --target churn --group user --html report.html").out
    assert "<html" in Path("report.html").read_text(encoding="utf-8")
    assert "city" in meanfold("audit in.csv --target churn --cv loo --smooth 0", status=3).out


@pytest.mark.parametrize(
    ("times", "at"),
    [
        ([1, 2, 3], "3"),
        ([0.5, 1, 3], "1.5"),
        (["2024-03-01", "2024-03-02", "2024-03-03"], "2024-03-03"),
    ],
)
def test_the_values_at_a_time(meanfold, refused, times, at):
    pd.DataFrame({"t": times, "k": "a", "y": [2.5, 4.5, 9.5]}).to_csv("in.csv", index=False)
    meanfold("encode in.csv --target y --keys k --time t --stats sum --out out")
    meanfold(f"export out --sql duckdb --table new --at {at} --out query.sql")
    db = duckdb.connect()
    db.register("new", pd.read_csv("in.csv"))
    assert db.sql(Path("query.sql").read_text()).df()["k_sum"].tolist() == [7, 7, 7]
    assert "7" in meanfold(f"inspect out --key k --at {at}").out
    assert "Give --at" in refused("export out --onnx")
    assert "--at must be one" in refused("export out --onnx --at noon")
    assert "--at goes with --key" in refused(f"inspect out --at {at}")
