"""The command and the search take a column of text for the same thing."""

import numpy as np
import pandas as pd
import pytest

import meanfold as mf

N_ROWS = 200
NUMBERS = np.random.default_rng(0).integers(2, 42, N_ROWS)


def with_strays(cells, stray, every):
    return [cell if row % every else stray for row, cell in enumerate(cells)]


LEVELS = {
    "a few years, one open": with_strays([f"{n % 8 + 2} years" for n in NUMBERS], "10+ years", 25),
    "phones": [f"+49 453 431 {n + 400}" for n in NUMBERS],
    "addresses": [f"192.168.178.{n + 100}" for n in NUMBERS],
    "product codes": with_strays([f"2392467{n + 10}" for n in NUMBERS], "SKU12", 100),
    "two units": [f"{n} {'kg' if n % 2 else 'lb'}" for n in NUMBERS],
}
AMOUNTS = {
    "many years, one open": with_strays([f"{n} years" for n in NUMBERS], "42+ years", 25),
    "a common marker": with_strays([f"{n}.5" for n in NUMBERS], "Ask for price", 4),
    "rupees": [f"Rs. {n},500" for n in NUMBERS],
}


def write(cells):
    rows = pd.DataFrame({"x": cells, "shop": ["a", "b"] * (N_ROWS // 2), "y": NUMBERS / 4})
    rows.to_csv("train.csv", index=False)
    return rows


@pytest.mark.parametrize("name", LEVELS | AMOUNTS)
def test_levels_are_encoded_and_amounts_are_not(meanfold, name):
    rows = write((LEVELS | AMOUNTS)[name])
    meanfold("encode train.csv --target y --out out")
    by_command = pd.read_csv("out/train.csv").x.dtype == float
    by_search = "x" in mf.AutoTargetEncoder().fit(rows, "y").encoder_.keys
    assert by_command == by_search == (name in LEVELS)


def test_times_of_day_that_never_repeat_reach_the_search(meanfold):
    write([f"10:{row // 60:02}:{row % 60:02}" for row in range(N_ROWS)])
    meanfold("encode train.csv --target y --out out --auto")
    assert pd.read_csv("out/train.csv").x_number.tolist() == list(range(36_000, 36_000 + N_ROWS))
