"""A card after ``partial_fit`` has brought levels that the merged bins do not list."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import meanfold as mf


@pytest.mark.parametrize("later", [["boat"] * 20, ["boat", None] * 10])
def test_other_and_missing_values_each_have_one_line(later):
    loans, bad = pd.DataFrame({"home": ["own", "rent"] * 50}), [0, 1] * 40 + [1, 0] * 10
    encoder = mf.TargetEncoder(mf.OptimalBins("home"), remainder="drop")
    model = make_pipeline(encoder, LogisticRegression()).fit(loans, bad)
    encoder.partial_fit(pd.DataFrame({"home": later}), [1] * 18 + [0] * 2)
    points = mf.scorecard(model, 0, 1, np.log(2)).set_index("bin")["points"]
    expected = -model.decision_function(pd.DataFrame({"home": ["tent", None]}))
    assert points[["(other)", "(missing)"]].tolist() == pytest.approx(expected)
