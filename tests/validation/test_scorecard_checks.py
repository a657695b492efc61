"""What a scorecard refuses, and what it says of its coefficients."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import meanfold as mf

rng = np.random.default_rng(0)
LOANS = pd.DataFrame({"debt": rng.integers(4, size=3000), "noise": "same"})
# Cards go with debt, and so with risk. At any one debt, though, more cards are safer.
LOANS["cards"] = LOANS["debt"] + rng.integers(2, size=3000)
LOANS["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=3000), "D")
BAD = rng.logistic(size=3000) < 2 * LOANS["debt"] - LOANS["cards"] - 2


def fit(keys, y=BAD, **options):
    encoder = mf.TargetEncoder(keys, stats="woe", remainder="drop").set_params(**options)
    return make_pipeline(encoder, LogisticRegression()).fit(LOANS, y)


@pytest.mark.parametrize(("bad", "good"), [("bad", "good"), ("Late", "Current")])
def test_text_labels_need_the_bad_one_named(bad, good):
    y = np.where(BAD, bad, good)
    with pytest.raises(mf.ParameterError, match=f"'{bad}'.*pos_label"):
        mf.scorecard(fit("debt", y))
    card = mf.scorecard(fit("debt", y, pos_label=bad))
    assert card["points"][:4].is_monotonic_decreasing
    assert card["coefficient"][0] == pytest.approx(1, abs=0.05)


def test_a_term_that_has_no_bins_is_refused():
    with pytest.raises(ValueError, match="also reads 'opened_days'"):
        mf.scorecard(fit(["debt", mf.Days("opened")]))


def test_a_model_of_other_columns_is_refused():
    model = fit(["debt"])
    model[0].set_params(keys=["cards"]).fit(LOANS, BAD)
    with pytest.raises(ValueError, match="not fitted on the encoder's columns"):
        mf.scorecard(model)


@pytest.mark.parametrize(("pos_label", "sign"), [(True, 1), (False, -1)])
def test_a_wrong_sign_is_shown_and_named(pos_label, sign):
    model = fit(["debt", "noise", "cards"], pos_label=pos_label)
    with pytest.warns(UserWarning, match="coefficients of 'cards' have the wrong sign"):
        card = mf.scorecard(model)
    coefficients = card.groupby("key")["coefficient"].first()[model[0].get_feature_names_out()]
    np.testing.assert_allclose(coefficients, sign * model[1].coef_[0])
    assert coefficients["cards"] < 0 < coefficients["debt"]


def test_a_key_of_several_statistics_has_no_one_coefficient():
    with pytest.warns(UserWarning, match="coefficients of 'cards' have"):
        card = mf.scorecard(fit(["debt", "cards"], stats=["woe", "mean"]))
    assert card["coefficient"].isna().all()
