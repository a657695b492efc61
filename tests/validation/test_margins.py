"""The uncertainty of an audit's skills."""

import numpy as np
import pandas as pd
import pytest

import meanfold as mf
from meanfold.validation.auditing.probe import Scores


def test_a_margin_is_twice_the_spread_of_the_skill_over_samples():
    labels, noise = np.random.default_rng(0).normal(size=(2, 1000, 300))
    predicted = (labels + noise) / 2
    scores = [
        Scores(y**2 - (y - own) ** 2, y**2, np.ones(300), own, best_skill=0)
        for y, own in zip(labels, predicted, strict=True)
    ]
    spread = np.std([one.skill for one in scores])
    assert np.mean([one.margin for one in scores]) == pytest.approx(2 * spread, rel=0.1)


def test_a_gap_within_chance_is_shown_with_its_margins_and_explained():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(160, 6))
    X = pd.DataFrame(codes.astype(str)).add_prefix("x")
    report = mf.audit(mf.TargetEncoder(), X, codes.sum(axis=1) + rng.normal(size=160))
    table = report.table
    widest = table.loc[(table["train_skill"] - table["fresh_skill"]).idxmax()]
    assert report.leaks == []
    assert widest["train_skill"] - widest["fresh_skill"] > 2
    assert f"{widest['fresh_skill']:.1f} ±{widest['fresh_margin']:.1f}" in str(report)
    assert f"±{widest['train_margin']:.1f}" in report.to_html()
    assert "chance can do that" in " ".join(str(report).split())
