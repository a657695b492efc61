"""Years of two digits are in order or refused, and the training file settles their century."""

import datetime

import pytest

import meanfold as mf
from cli.samples import as_csv, floats, put, read_csv

ENCODE = "encode in.csv --target y --out out"
YEAR_TO_COME = (datetime.date.today().year + 2) % 100


def put_years(name, years):
    rows = [[f"16-Mar-{year:02}", "a", at + 0.5] for at, year in enumerate(years)]
    put(name, as_csv(rows, ["day", "k", "y"]))


def applied_years(meanfold, years):
    put_years("new.csv", years)
    meanfold("apply out new.csv --out scored.csv --force")
    days = floats(read_csv("scored.csv")["day_days"])
    return [(datetime.date(1970, 1, 1) + datetime.timedelta(day)).year for day in days]


@pytest.mark.parametrize("years", [[39, 45, 75, 99], [YEAR_TO_COME, 99], [24, 56]])
def test_a_doubtful_century_is_refused(refused, years):
    put_years("in.csv", years)
    assert "four digits" in refused(f"{ENCODE} --time day")


@pytest.mark.parametrize("years", [[98, 99, 0, 24], [70, 85, 10, 24], [20, 24, 39, 45]])
def test_ordinary_years_are_in_order(meanfold, years):
    put_years("in.csv", years)
    meanfold(f"{ENCODE} --time day --smooth 0 --blur 0")
    assert floats(read_csv("out/train.csv")["k"])[1:] == pytest.approx([0.5, 1, 1.5])


@pytest.mark.parametrize(
    ("trained", "expected"),
    [(range(70, 100), [1939, 1968, 1999, 2005]), (range(10, 25), [2039, 1968, 1999, 2005])],
)
def test_new_years_are_those_nearest_to_the_training_years(meanfold, trained, expected):
    put_years("in.csv", trained)
    meanfold(f"{ENCODE} --auto")
    assert applied_years(meanfold, [39, 68, 99, 5]) == expected
    assert applied_years(meanfold, [39]) == expected[:1]


def test_notes_without_a_century_keep_the_usual_one(meanfold):
    put_years("in.csv", range(70, 100))
    meanfold(f"{ENCODE} --auto")
    encoder = mf.load("out/encoder.meanfold")
    del encoder.notes_["command_line"]["first_years"]  # as version 0.2 saved them
    encoder.save("out/encoder.meanfold")
    assert applied_years(meanfold, [39, 56, 68, 69]) == [2039, 2056, 2068, 1969]
