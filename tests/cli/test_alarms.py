"""The command passes on the library's alarms, once each and in its own words."""

import numpy as np
import pytest

from cli.samples import as_csv, put

pytestmark = pytest.mark.filterwarnings("default::meanfold.LeakageWarning")

HEADER = ["shop", "town", "user", "y"]


def draw(seed):
    columns = np.random.default_rng(seed).integers(0, [300, 30, 50, 2], (1000, 4))
    return [[f"s{shop}", f"t{town}", user, y] for shop, town, user, y in columns]


@pytest.mark.parametrize("options", ["", "--group user", "--cv loo"])
def test_training_rows_in_any_order(meanfold, options):
    put("in.csv", as_csv(draw(0), HEADER))
    put("some.csv", as_csv(draw(0)[:100:-1], HEADER))
    put("fresh.csv", as_csv(draw(1), HEADER))
    meanfold(f"encode in.csv --target y --out out {options}")
    for name in ("in", "some"):
        said = meanfold(f"apply out {name}.csv --out {name}_scored.csv").err
        assert said.count("warning:") == 1
        assert "meanfold encode" in said
        assert "transform" not in said
    assert not meanfold("apply out fresh.csv --out scored.csv").err


def test_levels_in_another_case(meanfold):
    put("in.csv", as_csv(draw(0), HEADER))
    put("new.csv", as_csv([[shop.upper(), *rest] for shop, *rest in draw(1)], HEADER))
    said = meanfold("encode in.csv --target y --test new.csv --out out").err
    assert said.count("warning:") == 1
    assert "'shop' was not seen" in said
