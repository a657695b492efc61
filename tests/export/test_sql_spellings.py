"""Amounts and dates in a format, on the engines that have regular expressions."""

import pytest

import meanfold as mf
from export.sql_engines import on
from spelled_samples import AMOUNTS, DATES, fitted, table

pytestmark = [
    on("duckdb", "postgres", "spark"),
    pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning"),
]


@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts(engine, name):
    training, strays = AMOUNTS[name]
    number = mf.Number("x")
    encoder = fitted([number, mf.Bins(number, [0]), mf.Exact(number)], [*training])
    engine.check(encoder, table([*training, *strays]))
    engine.check(encoder, table([8.9, None, -40.0]))


@pytest.mark.parametrize("date_format", DATES)
def test_dates(engine, date_format):
    days = mf.Days("x", format=date_format, errors="coerce")
    cells = [*DATES[date_format], "2024-03-31", "unknown", None]
    engine.check(fitted([days, days.part_of("weekday")], cells), table(cells))
