"""The untidy files of raw_tables.py: how to read each, and how one would clean it by hand."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class RawFile:
    """A CSV file as its source exported it."""

    file: str
    target: str
    task: str
    numbers: tuple[str, ...] = ()
    """The columns whose numbers are spelled as text."""
    dates: dict[str, str] = field(default_factory=dict)
    """The format of each column of dates."""
    reads_both_ways: tuple[str, ...] = ()
    """The dates that the search refuses, so that every encoder gets them converted."""
    leaks: tuple[str, ...] = ()
    separator: str = ","
    log_target: bool = False


FILES = {
    "amazon_file": RawFile("amazon_train_first12000.csv", "ACTION", "binary"),
    "car_insurance_file": RawFile(
        "car_insurance_first5000.csv",
        "CLAIM_FLAG",
        "binary",
        numbers=("INCOME", "HOME_VAL", "BLUEBOOK", "OLDCLAIM"),
        dates={"BIRTH": "%d-%b-%y"},
        leaks=("CLM_AMT",),
    ),
    "employee_salaries_file": RawFile(
        "employee_salaries_first7000.csv",
        "current_annual_salary",
        "regression",
        dates={"date_first_hired": "%m/%d/%Y"},
    ),
    "financial_file": RawFile(
        "financial_sample.csv",
        " Profit ",
        "regression",
        numbers=(
            *(" Manufacturing Price ", " Sale Price ", " Gross Sales "),
            *(" Discounts ", "  Sales ", " COGS "),
        ),
        dates={"Date": "%d-%m-%y"},
        reads_both_ways=("Date",),
        separator="\t",
    ),
    "kick_file": RawFile(
        "kick_training_first4000.csv", "IsBadBuy", "binary", dates={"PurchDate": "%m/%d/%Y"}
    ),
    "lending_club_file": RawFile(
        "lending_club_loans.csv",
        "Interest.Rate",
        "regression",
        numbers=("Loan.Length", "Debt.To.Income.Ratio"),
    ),
    "seoul_bikes_file": RawFile(
        "seoul_bikes_first5000.csv", "Rented Bike Count", "regression", dates={"Date": "%d/%m/%Y"}
    ),
    "used_cars_file": RawFile(
        "used_cars.csv", "Price", "regression", numbers=("year", "kms_driven"), log_target=True
    ),
}


def read_file(folder, name):
    """The table as `read_csv` gives it, the same cleaned by hand, and the target."""
    about = FILES[name]
    raw = pd.read_csv(Path(folder) / "raw" / about.file, sep=about.separator, low_memory=False)
    y = as_numbers(raw.pop(about.target))
    raw = raw[y.notna()].drop(columns=list(about.leaks))
    y = y.dropna().to_numpy()
    clean = raw.copy()
    for column in about.numbers:
        clean[column] = as_numbers(raw[column])
    for column, pattern in about.dates.items():
        clean[column] = pd.to_datetime(raw[column], format=pattern)
    for column in about.reads_both_ways:
        raw[column] = clean[column]
    return raw, clean, np.log(y) if about.log_target else y


def as_numbers(column):
    """Amounts such as `$5,125.73`, `($40)`, `$-`, `8.9%` and `45,000 kms`. The rest is NaN."""
    text = column.astype("str").str.replace(r"[$,%)\s]|kms|months", "", regex=True)
    return pd.to_numeric(text.replace("-", "0").str.replace("(", "-"), errors="coerce")
