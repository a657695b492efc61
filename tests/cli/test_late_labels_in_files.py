"""``--known``: the time at which each label arrived, from a file."""

from pathlib import Path

import pandas as pd
import pytest

ENCODE = "encode log.csv --target fraud --time paid --known seen --stats sum --out out"
NUMBERS = [(1, 5, 1), (2, 3, 1), (3, "", ""), (4, 9, 0), (6, "", "")]
DATES = [(f"2024-03-0{t} 10:00", k and f"2024-03-0{k} 10:00", y) for t, k, y in NUMBERS]


def write(rows):
    lines = [f"a,{paid},{seen},{fraud}\n" for paid, seen, fraud in rows]
    Path("log.csv").write_text("card,paid,seen,fraud\n" + "".join(lines))


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
@pytest.mark.parametrize("rows", [NUMBERS, DATES])
def test_labels_count_from_when_they_were_seen(meanfold, rows, engine):
    write(rows)
    Path("new.csv").write_text(f"card,paid\na,{rows[3][0]}\na,{rows[4][0]}\n")
    meanfold(f"{ENCODE} --test new.csv --engine {engine}")
    assert pd.read_csv("out/train.csv")["card_sum"].tolist() == [0, 0, 0, 1, 2]
    assert pd.read_csv("out/test.csv")["card_sum"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("row", "more", "message"),
    [
        ((7, "", 1), "", "'seen' is missing or infinite in 1 row"),
        ((7, 6, 1), "", "'seen' is before 'paid'"),
        ((7, "soon", 1), "", "not a number"),
        ((7, 8, 1), "--delay 1", "--known and --delay both say"),
    ],
)
def test_bad_times_of_labels(refused, row, more, message):
    write([*NUMBERS, row])
    assert message in refused(f"{ENCODE} {more}")


def test_known_needs_time(refused):
    write(NUMBERS)
    assert "--known needs --time" in refused(ENCODE.replace("--time paid ", ""))
