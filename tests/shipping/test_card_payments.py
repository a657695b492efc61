"""The example on card payments, in small."""

import runpy
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score


def test_serving_gives_the_scores_of_the_backtest(tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "card_payments.py")
    payments = example["simulate"](12_000, days=80)
    fraud, backtest, served = example["run"](payments, tmp_path, train_days=45, live_day=75)
    np.testing.assert_allclose(served, backtest, atol=1e-9)
    assert average_precision_score(fraud, served) > 4 * fraud.mean()
