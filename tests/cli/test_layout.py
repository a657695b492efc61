"""The order of a result's columns, and the width of the report."""

import csv
from pathlib import Path

import pytest

TRAIN = "y,city,size\n1.5,a,1\n2.5,b,2\n3.5,a,3\n4.5,b,4\n5.5,a,5\n"
CELLS = {"id": "17", "city": "a", "size": "8", "note": "new"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("id,city,size", "id,city,size,size_bin"),
        ("city,id,size,note", "city,id,size,note,size_bin"),
        ("id,size,note,city", "id,city,note,size,size_bin"),
    ],
)
def test_new_columns_stay_in_place_and_the_rest_are_in_training_order(meanfold, given, expected):
    Path("train.csv").write_text(TRAIN)
    Path("new.csv").write_text(f"{given}\n{','.join(map(CELLS.get, given.split(',')))}\n")
    meanfold("encode train.csv --target y --bins size:2, --smooth 0 --test new.csv --out out")
    meanfold("apply out new.csv --out scored.csv")
    values = CELLS | {"city": "3.5", "size_bin": "4.5"}
    for path in ("out/test.csv", "scored.csv"):
        names, row = csv.reader(Path(path).read_text().splitlines())
        assert names == expected.split(",")
        assert row == [values[name] for name in names]


def test_a_joint_score_of_many_members_does_not_widen_the_report(meanfold):
    rows = [",".join([*(f"v{i % n}" for n in range(2, 10)), f"{i % 11}.5"]) for i in range(200)]
    Path("train.csv").write_text("\n".join(["a,b,c,d,e,f,g,h,y", *rows]))
    said = meanfold("encode train.csv --target y --joint a,b,c,d,e,f,g,h --out out").out
    assert max(map(len, said.splitlines())) <= 80
