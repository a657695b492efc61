"""The command where it chooses the keys itself, under every scheme and for every kind of target."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import meanfold as mf
from combinations.cases import SEED
from meanfold.cli import main

CHOICES = ["", "--add-keys store", "--auto", "--auto --add-keys store"]
SCHEMES = [
    "",
    "--group user",
    "--fold fold",
    "--cv loo",
    "--cv expanding",
    "--time day",
    "--time day --window 7d,30d --delay 1d",
]
TARGETS = {
    "binary": lambda signal: (signal > 0).astype(int),
    "classes": lambda signal: np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1])],
    "amount": lambda signal: signal.round(3),
}
N_ROWS = 1000
"""Enough for the search to see that the labels vary by day."""


def orders(target, n_rows, first_day):
    """A city may be spelled NULL, which pandas takes for a missing value."""
    rng = np.random.default_rng([SEED, first_day])
    city, store, day = (rng.integers(size, size=n_rows) for size in (4, 30, 60))
    signal = city - 1.5 + store % 3 - 1 + np.sin(day) + rng.normal(size=n_rows)
    columns = {
        "city": np.array(["Oslo", "Rome", "Lima", "NULL"])[city],
        "store": store,
        "user": rng.integers(100, size=n_rows),
        "fold": rng.integers(3, size=n_rows),
        "day": np.datetime64("2024-01-01") + first_day + day,
        "price": rng.random(n_rows).round(2),
    }
    return pd.DataFrame(columns | {"y": TARGETS[target](signal)})


def every_pair():
    """Each choice of keys meets each scheme, and each of those meets every target."""
    targets = list(TARGETS)
    return [
        (choice, scheme, targets[(row + column + SEED) % len(targets)])
        for row, choice in enumerate(CHOICES)
        for column, scheme in enumerate(SCHEMES)
    ]


@pytest.mark.parametrize(("choice", "scheme", "target"), every_pair())
def test_a_file_gets_the_numbers_that_its_encoder_gives_in_python(choice, scheme, target, tmp_path):
    with chdir(tmp_path):
        orders(target, N_ROWS, first_day=0).to_csv("train.csv", index=False)
        orders(target, 40, first_day=50).drop(columns="y").to_csv("test.csv", index=False)
        line = f"encode train.csv --test test.csv --target y --out out {choice} {scheme}"
        assert main(line.split()) == 0
        encoder, written = mf.load("out/encoder.meanfold"), pd.read_csv("out/test.csv")
        types = {"store": str} if "--add-keys" in choice else {}  # A named key is read as text.
        expected = encoder.transform(pd.read_csv("test.csv", dtype=types))
    outputs = encoder.layout().outputs
    assert "city" in outputs
    assert "--add-keys" not in choice or "store" in outputs
    names = [name for of_key in outputs.values() for name in of_key]
    assert_frame_equal(written[names], expected[names], check_dtype=False)
