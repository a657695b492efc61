"""``--period`` and ``--lags``: sales by month, and days that begin in a time zone."""

from pathlib import Path

import pandas as pd
import pytest

ENCODE = "encode sales.csv --target sold --time date --keys shop --stats sum --out out"
DATES = ["2023-11-30", "2023-12-01", "2023-12-31", "2024-01-15", "2024-03-01"]
NIGHT = pd.to_datetime(["2024-06-01 12:00", "2024-06-01 23:30", "2024-06-02 00:30"])
ENGINES = ["memory", "duckdb"]


def sales(dates):
    return pd.DataFrame({"date": dates, "shop": "a", "sold": [1.5, 2, 4, 8, 16][: len(dates)]})


@pytest.mark.parametrize("engine", ENGINES)
def test_lags_and_a_window_by_month(meanfold, refused, engine):
    sales(DATES).to_csv("sales.csv", index=False)
    Path("new.csv").write_text("date,shop\n2024-04-30,a\n")
    meanfold(f"{ENCODE} --period month --lags 1,2 --window 3 --test new.csv --engine {engine}")
    train = pd.read_csv("out/train.csv")
    assert train["date"].tolist() == DATES
    assert train["shop_sum_lag1"].tolist() == [0, 1.5, 1.5, 6, 0]
    assert train["shop_sum_lag2"].tolist() == [0, 0, 0, 1.5, 8]
    assert train["shop_sum_3"].tolist() == [0, 1.5, 1.5, 7.5, 14]
    assert pd.read_csv("out/test.csv").iloc[0, 1:].tolist() == [16, 0, 24]
    Path("new.csv").write_text("date,shop\n2024-06-01,a\n")
    message = refused("apply out/encoder.meanfold new.csv --out june.csv")
    assert "fit with --lags of 3 or more and --delay 2" in message


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_days_begin_in_the_zone_of_the_file(meanfold, ending, engine):
    rows = sales(NIGHT.tz_localize("Asia/Tokyo"))
    getattr(rows, f"to_{ending}")(f"sales.{ending}", index=False)
    read = getattr(pd, f"read_{ending}")
    line = f"{ENCODE.replace('csv', ending)} --period day --lags 1 --engine {engine}"
    meanfold(line)
    assert read(f"out/train.{ending}")["shop_sum_lag1"].tolist() == [0, 0, 3.5]
    meanfold(f"{line.replace('--out out', '--out utc')} --zone UTC")
    assert read(f"utc/train.{ending}")["shop_sum_lag1"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (DATES, "--lags 1", "--lags need a --period"),
        (DATES, "--period months", "--period must be"),
        (DATES, "--period month --lags one", "--lags must be a whole number"),
        (DATES, "--period month --lags 1 --delay 1", "Give --lags of 2 or more"),
        (DATES, "--period month --window 90d", "whole numbers of periods"),
        (["2024-01-01", "2024-02-01", "2024-03-01"], "--window 30d", "give --period month"),
        ([202311, 202312, 202401], "--lags 1", "--date-format '%Y%m', and --period"),
        (
            ["2024-01-01 10:00+01:00", "2024-07-01 10:00+02:00"],
            "--period day",
            "--zone Europe/Oslo",
        ),
    ],
)
def test_refusals_name_the_options(refused, dates, options, message):
    sales(dates).to_csv("sales.csv", index=False)
    assert message in refused(f"{ENCODE} {options}")
