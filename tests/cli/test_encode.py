"""What `encode` writes and prints, and that its options reach the library."""

import datetime
import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import (
    HEADER,
    as_csv,
    as_table,
    by_library,
    customers,
    floats,
    put,
    put_xlsx,
    read_csv,
)

ROWS = customers()
ENCODE = "encode in.csv --target churn --out out"


@pytest.fixture(autouse=True)
def _train(meanfold):
    put("in.csv", as_csv(ROWS))


def test_worked_example(meanfold):
    put("in.csv", "k,fold,y\nA,1,1\nB,1,0\nB,1,0\nA,1,1\nB,2,0\nA,2,0\nB,2,1\n")
    put("new.csv", "id,K\n7,A\n8,B\n9,C\n")
    out = meanfold("encode in.csv --target y --fold fold --smooth 0 --test new.csv --out out").out
    train, test = read_csv("out/train.csv"), read_csv("out/test.csv")
    assert list(train) == ["k", "fold", "y"]
    assert floats(train["k"]) == [0, 0.5, 0.5, 0, 0, 1, 0]
    assert train["y"] == list("1001001")
    assert floats(test["k"]) == pytest.approx([2 / 3, 1 / 4, 3 / 7])
    assert test["id"] == ["7", "8", "9"]
    assert "Target: y (binary, 42.9% are 1)" in out
    assert ["k", "k", "2", "0", "33.3%"] in [line.split() for line in out.splitlines()]


PLAIN = ["city", "zip"]
OPTIONS = {
    "": (PLAIN, {}),
    "--keys CITY,user": (["city", "user"], {}),
    "--cross city,user": ([*PLAIN, ("city", "user")], {}),
    "--keys none --bins price:4 --cross price,zip": (
        [(mf.Bins("price", 4), "zip"), mf.Bins("price", 4)],
        {},
    ),
    "--bins price:500,1500": ([*PLAIN, mf.Bins("price", [500, 1500])], {}),
    "--items city:,": (["zip", mf.Items("city", sep=",")], {}),
    "--hierarchy city,zip": ([mf.Hierarchy("city", "zip")], {}),
    "--stats woe,count --keep": (PLAIN, {"stats": ["woe", "count"], "keep": True}),
    "--cv 3 --seed 7": (PLAIN, {"cv": mf.Folds(3, by="row"), "random_state": 7}),
    "--cv loo": (PLAIN, {"cv": mf.LeaveOneOut()}),
    "--fold user": (PLAIN, {"cv": mf.Folds(column="user")}),
    "--time day --window 7d,30d --delay 2d --half-life 9d": (
        PLAIN,
        {"cv": mf.Past("day", window=["7d", "30d"], delay="2d", half_life="9d")},
    ),
    "--time user --window 3 --unseen nan --blur 0": (
        PLAIN,
        {"cv": mf.Past("user", window=3, blur=0), "unseen": np.nan},
    ),
    "--smooth 2.5 --positive no": (PLAIN, {"smooth": 2.5, "pos_label": "no"}),
    "--smooth sigmoid:5,2": (PLAIN, {"smooth": mf.Sigmoid(5, 2)}),
    "--weight price": (PLAIN, {"weight": "price"}),
    "--target city --target-type multiclass --drop-class last": (
        ["zip", "churn"],
        {"target": "city", "drop_class": "last"},
    ),
    "--target user --target-type continuous --stats std": (
        [*PLAIN, "churn"],
        {"target": "user", "target_type": "continuous", "stats": ["std"]},
    ),
}
IN_MEMORY_ONLY = {
    "--cv expanding": (PLAIN, {"cv": mf.Expanding()}),
    "--noise 0.1": (PLAIN, {"noise": 0.1}),
    "--joint city,user": ([*PLAIN, mf.Joint("city", "user")], {}),
    "--stats median": (PLAIN, {"stats": ["median"]}),
}


@pytest.mark.parametrize(
    ("options", "engine"),
    [(each, engine) for each in OPTIONS for engine in ("memory", "duckdb")]
    + [(each, "auto") for each in IN_MEMORY_ONLY],
)
def test_options_give_the_numbers_of_the_library(meanfold, options, engine):
    keys, params = (OPTIONS | IN_MEMORY_ONLY)[options]
    meanfold(f"{ENCODE} {options} --engine {engine}")
    found, given = read_csv("out/train.csv"), read_csv("in.csv")
    expected = by_library(ROWS, keys, **params)
    labels = [params.get("target", "churn"), *filter(None, [params.get("weight")])]
    assert [name for name in found if name not in labels] == list(expected)
    for name in found:
        if name in labels or not isinstance(expected[name][0], float):
            assert found[name] == given[name]
        else:
            assert floats(found[name]) == pytest.approx(expected[name], abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("option", [*IN_MEMORY_ONLY, "--auto"])
def test_what_duckdb_lacks_is_refused_by_name(refused, option):
    assert option.split()[0] in refused(f"{ENCODE} {option} --engine duckdb")


def test_large_input_moves_to_duckdb_and_keeps_its_numbers(meanfold, refused):
    rng = np.random.default_rng(0)
    size = 600_000
    table = {"k": rng.integers(0, 500, size), "id": np.arange(size), "y": rng.random(size)}
    pq.write_table(pa.table(table), "in.parquet")
    line = "encode in.parquet --target y --keys k --smooth 5 --out"
    assert "in memory" in meanfold(f"{line} small").out
    assert "on DuckDB" in meanfold(f"{line} large --memory-limit 160MB").out
    small, large = (pq.read_table(f"{name}/train.parquet") for name in ("small", "large"))
    np.testing.assert_array_equal(large["id"], table["id"])
    np.testing.assert_allclose(large["k"], small["k"], atol=1e-9)
    assert "too large" in refused(f"{line} other --memory-limit 160MB --cv expanding")


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_two_groups_never_share_a_fold(meanfold, engine):
    put("in.csv", "g,k,y\nu,a,1\nv,a,0\nu,a,1\nv,a,0\n")
    for seed in range(6):
        options = f"--group g --cv 2 --smooth 0 --seed {seed} --engine {engine} --force"
        meanfold(f"encode in.csv --target y --out out {options}")
        assert read_csv("out/train.csv") == {
            "g": list("uvuv"),
            "k": ["0.0", "1.0", "0.0", "1.0"],
            "y": list("1010"),
        }


def test_groups_get_the_same_folds_on_both_engines(meanfold):
    for engine in ("memory", "duckdb"):
        meanfold(f"{ENCODE} --group user --smooth 3 --engine {engine} --out {engine}")
    found = [floats(read_csv(f"{name}/train.csv")["city"]) for name in ("memory", "duckdb")]
    assert found[0] == pytest.approx(found[1], abs=1e-9)


@pytest.mark.parametrize("options", ["", "--group user", "--engine duckdb", "--auto --group user"])
def test_python_needs_no_column_that_the_file_lacks(meanfold, options):
    put("new.csv", as_csv(customers(seed=1)))
    meanfold(f"{ENCODE} --test new.csv {options}")
    encoder = mf.load("out/encoder.meanfold")
    assert encoder.feature_names_in_.tolist() == HEADER[:-1]
    new = as_table(customers(seed=1)).drop_columns(["churn", *["user"] * ("user" in options)])
    expected = floats(read_csv("out/test.csv")["city"])
    assert encoder.transform(new)["city"].to_pylist() == pytest.approx(expected)
    encoder.fit(as_table(ROWS), "churn")


def test_auto_finds_an_interaction(meanfold):
    p, q, other = np.random.default_rng(0).choice(["a", "b"], (3, 500))
    put("in.csv", as_csv(zip(p, q, other, p != q, strict=True), ["p", "q", "other", "y"]))
    meanfold("encode in.csv --target y --auto --out out")
    assert floats(read_csv("out/train.csv")["p_x_q"]) == pytest.approx(1.0 * (p != q), abs=0.05)


def test_which_columns_are_keys(meanfold):
    header = ["ref", "code", "shop_id", "age", "size", "cost", "flag", "born", "blank", "y"]
    rows = [
        [
            f"r{n}",
            f"0{n % 3}",
            n % 4,
            20 + n % 9,
            f"{n % 2 + 8} GB",
            n + 0.5,
            n > 9,
            "1/2/99",
            "",
            n % 2,
        ]
        for n in range(40)
    ]
    rows[5][5] = "ask"
    put("in.csv", as_csv(rows, header))
    result = meanfold("encode in.csv --target y --out out")
    assert "Passed through: ref, shop_id, age, cost, flag, born, blank\n" in result.out
    assert "line 7: 'cost' is 'ask'" in result.err
    assert "'ref' differs in every row" in result.err


def test_without_text_the_integers_are_keys(meanfold):
    put("in.csv", as_csv([[n, n % 3, n % 2] for n in range(30)], ["id", "role", "y"]))
    assert "Passed through: id\n" in meanfold("encode in.csv --target y --out out").out
    assert mf.load("out/encoder.meanfold").keys == ["role"]


def test_cells_pass_through_as_written(meanfold):
    cells = ["1.50", "007", " 2 ", "1e3", "NA", "", 'say "hi",\r\nthen go', "9" * 25]
    put("in.csv", as_csv([["a", cell, n % 2] for n, cell in enumerate(cells)], ["k", "x", "y"]))
    meanfold("encode in.csv --target y --keys k --out out")
    assert read_csv("out/train.csv")["x"] == cells


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_any_name_is_a_column_name(meanfold, engine):
    header = ["rowid", 'a "b"', "c0", "e0", "x, y", "it's", "data", "level", "y"]
    put("in.csv", as_csv([[*"ab"[n % 2] * 8, n % 2] for n in range(10)], header))
    put("new.csv", as_csv([["b"] * 8], header[:-1]))
    options = f"--smooth 0 --test new.csv --group c0 --engine {engine} --keys"
    meanfold(f"encode in.csv --target y --out out {options} rowid,e0,data --keys", "x, y")
    assert list(read_csv("out/train.csv")) == header
    found = [cells[0] for cells in read_csv("out/test.csv").values()]
    assert found == ["1.0", "b", "b", "1.0", "1.0", "b", "1.0", "b"]


def test_semicolons_and_decimal_commas_are_kept(meanfold):
    put("in.csv", "k;f;y\na;1;1,5\na;2;2,25\n")
    meanfold("encode in.csv --target y --fold f --smooth 0 --out out")
    assert Path("out/train.csv").read_text() == "k;f;y\n2,25;1;1,5\n1,5;2;2,25\n"


def test_gzip_in_gives_gzip_out(meanfold):
    Path("in.tsv.gz").write_bytes(gzip.compress(b"k\tf\ty\na\t1\t0\na\t2\t1\n"))
    meanfold("encode in.tsv.gz --target y --fold f --smooth 0 --out out")
    written = gzip.decompress(Path("out/train.tsv.gz").read_bytes())
    assert written == b"k\tf\ty\n1.0\t1\t0\n0.0\t2\t1\n"


def test_text_gets_types_in_parquet_that_train_and_test_share(meanfold):
    put("in.csv", "k,n,x,code,ok,y\na,1,1.5,007,true,0\nb,NA,2,8,False,1\n")
    put("new.csv", "k,n,x,code,ok\na,,3,9,\n")
    meanfold("encode in.csv --target y --keys k --test new.csv --format parquet --out out")
    train, test = pq.read_table("out/train.parquet"), pq.read_table("out/test.parquet")
    assert train.drop_columns("k").to_pydict() == {
        "n": [1, None],
        "x": [1.5, 2.0],
        "code": ["007", "8"],
        "ok": [True, False],
        "y": [0, 1],
    }
    assert test.schema == train.drop_columns("y").schema


def test_signed_codes_stay_text_in_parquet(meanfold):
    put("in.csv", "k,phone,code,change,y\na,+4930123456,-007,+5,0\nb,+4420123456,1,-3,1\n")
    meanfold("encode in.csv --target y --keys k --format parquet --out out")
    assert pq.read_table("out/train.parquet").drop_columns(["k", "y"]).to_pydict() == {
        "phone": ["+4930123456", "+4420123456"],
        "code": ["-007", "1"],
        "change": [5, -3],
    }


def test_parquet_keeps_its_types_and_lists_are_items(meanfold):
    table = pa.table(
        {
            "k": pa.array([2**62, 2**62 + 1], pa.int64()),
            "tags": [["a", "b"], None],
            "x": pa.array([1.5, None], pa.float32()),
            "at": pa.array([1, 2], pa.timestamp("ns")),
            "more": [{"a": 1}, None],
            "y": [True, False],
        }
    )
    pq.write_table(table, "in.parquet")
    meanfold("encode in.parquet --target y --keys k,tags --positive false --out out")
    passed, encoder = ["x", "at", "more", "y"], mf.load("out/encoder.meanfold")
    assert pq.read_table("out/train.parquet").select(passed).equals(table.select(passed))
    assert encoder.table("k")["k"].to_pylist() == [2**62, 2**62 + 1]
    assert encoder.table("tags")["tags"].to_pylist() == ["a", "b"]


def test_json_values_pass_through_with_their_types(meanfold):
    others = [1, "1", 2.5, None, True, {"a": [1]}, 10**25]
    rows = [{"tags": ["a", n % 2], "x/~": each, "y": n % 2} for n, each in enumerate(others)]
    put("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    meanfold("encode in.jsonl --target y --out out")
    found = [json.loads(line) for line in Path("out/train.jsonl").read_text().splitlines()]
    assert [repr(row["x/~"]) for row in found] == list(map(repr, others))
    assert mf.load("out/encoder.meanfold").table("tags")["tags"].to_pylist() == ["0", "1", "a"]


def test_workbook_cells_keep_their_types_and_text_stays_text(meanfold):
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5)
    rows = [
        ["k", "=1+1", "digits", "tiny", "gaps", "when", "clock", "flag", "y"],
        ["a", "=SUM(A1)", "123", 1.25e-12, 1.25e-12, moment, moment.time(), True, 0],
        ["b", "<r>x</r>", "456", 2, "n/a", None, None, False, 1],
    ]
    put_xlsx("in.xlsx", Data=rows)
    book = openpyxl.load_workbook("in.xlsx")
    book.active["B1"].data_type = book.active["B2"].data_type = "s"
    book.save("in.xlsx")
    meanfold("encode in.xlsx --target y --keys k --out out")
    sheet = openpyxl.load_workbook("out/train.xlsx").active
    assert [list(row[1:]) for row in sheet.values] == [row[1:] for row in rows]
    assert [cell.data_type for cell in sheet["B"]] == ["s"] * 3
    assert sheet["A2"].data_type == "n"


def test_names_and_values_cannot_steer_the_terminal(meanfold):
    put("in.csv", "\x1b[2Jk,[bold]x,y\n\x1b[31ma,1,\x1b[1mno\nb,2,yes\n")
    out = meanfold("encode in.csv --target y --out out").out
    out += meanfold("inspect out --key", "\x1b[2Jk").out
    assert "\x1b" not in out
    assert r"\x1b[31ma" in out
    assert "[bold]x" in out


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--keys cty", "Did you mean 'city'"),
        ("--keys churn", "is the target"),
        ("--keys none", "nothing to encode"),
        ("--cross city", "--cross takes two or more"),
        ("--bins price:1", "--bins price:1"),
        ("--stats meen", "Did you mean 'mean'"),
        ("--cv many", "--cv takes"),
        ("--cv 1", "from 2"),
        ("--cv loo --group user", "--cv loo and --group"),
        ("--time day --cv 3", "--time day and --cv"),
        ("--window 7d", "--window needs --time"),
        ("--time day --window soon", "not a duration"),
        ("--smooth lots", "--smooth takes"),
        ("--smooth -1", "--smooth"),
        ("--unseen maybe", "--unseen"),
        ("--weight churn", "both --target and --weight"),
        ("--positive maybe", "--positive 'maybe'"),
        ("--target-type continuous", "line 2"),
        ("--target zip --target-type binary", "--target-type multiclass"),
        ("--encoding latin-99", "--encoding latin-99"),
        ("--sep ab", "--sep takes"),
        ("--memory-limit much", "--memory-limit takes"),
    ],
)
def test_mistaken_options(refused, options, part):
    assert part in refused(f"{ENCODE} {options}")


@pytest.mark.parametrize("stray", ["", "r7"])
def test_a_row_id_may_have_a_gap_or_a_repeat(meanfold, stray):
    ids = [*(f"r{n}" for n in range(199)), stray]
    put("in.csv", as_csv([[id_, "ab"[n % 2], n % 3 > 0] for n, id_ in enumerate(ids)], "iky"))
    assert "'i' differs in nearly every row" in meanfold("encode in.csv --target y --out out").err
    assert read_csv("out/train.csv")["i"] == ids


@pytest.mark.parametrize(
    ("options", "keys"),
    [("--add-keys user", ["city", "zip", "user"]), ("--keys zip --add-keys user", ["zip", "user"])],
)
def test_an_integer_id_joins_the_other_keys(meanfold, options, keys):
    put("in.csv", as_csv(customers()))
    meanfold(f"encode in.csv --target churn --out out {options}")
    assert mf.load("out/encoder.meanfold").keys == keys


@pytest.mark.parametrize(
    ("columns", "added", "keys"),
    [
        ("a b", "b", ["a", "b"]),
        ("a b id", "id", ["a", "b", "id"]),
        ("a b text", "text", ["text"]),
        ("a b fraction", "b", ["b"]),
    ],
)
def test_added_keys_leave_the_default_ones_as_they_are(meanfold, columns, added, keys):
    n = np.arange(40)
    rows = pd.DataFrame({"a": n % 3, "b": n % 5, "id": n, "text": "t", "fraction": n / 8})
    rows[columns.split()].assign(y=n % 2).to_csv("in.csv", index=False)
    said = meanfold(f"encode in.csv --target y --add-keys {added} --out out")
    assert mf.load("out/encoder.meanfold").keys == keys
    assert "passes through" not in said.err


@pytest.mark.parametrize("weight", [1, 0.001])
def test_a_key_without_effect_is_said_to_be_constant(meanfold, weight):
    rows = [["ab"[n % 2], "cd"[n // 2 % 2], weight, 9 * (n % 2) + n // 4 / 8] for n in range(80)]
    put("in.csv", as_csv(rows, ["real", "idle", "w", "y"]))
    meanfold("encode in.csv --target y --weight w --weight-type precision --out out")
    lines = meanfold("inspect out").out.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("no effect")] == ["idle"]
    assert any("is constant" in line for line in lines)
    assert len(set(read_csv("out/train.csv")["idle"])) == 1


@pytest.mark.parametrize(
    ("cell", "is_noted"),
    [("=1+1", True), ("@SUM(A1)", True), ("-2+3", True), ("-1e5", False), ("+49 30 12", False)],
)
def test_a_cell_that_a_spreadsheet_would_run(meanfold, cell, is_noted):
    put("in.csv", as_csv([["a", cell if n == 3 else "x", n % 2] for n in range(9)], "kty"))
    said = meanfold("encode in.csv --target y --keys k --out out").err
    assert (f"line 5: 't' is {cell!r}, which a spreadsheet may run" in said) == is_noted
    assert read_csv("out/train.csv")["t"][3] == cell
    assert meanfold("encode in.csv --target y --keys k --out safe --format xlsx").err == ""


def test_a_target_of_free_text_is_refused(meanfold, refused):
    put("in.csv", as_csv([[f"k{n % 3}", f"note {n}"] for n in range(30)], ["k", "y"]))
    said = refused("encode in.csv --target y --out out")
    assert "30 different texts in 30 rows" in said
    assert "--target-type multiclass" in said


def test_a_repeated_statistic_is_named(refused):
    put("in.csv", as_csv(customers()))
    assert "'mean' twice" in refused("encode in.csv --target churn --stats mean,mean --out out")
