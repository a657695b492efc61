"""A key that is the label under another name."""

import numpy as np
import pytest

import meanfold as mf
from validation.samples import InSampleMean, shops

ADVICE = "'status' is too good: check that it is known when you predict"


def verdicts(report):
    return report.table.set_index("key")["verdict"].to_dict()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
@pytest.mark.parametrize("cv", [5, mf.Past("day")], ids=repr)
def test_the_label_as_a_key_is_in_the_headline(kind, cv):
    X, y = shops(2000, kind)
    X["status"] = (y.round(1) if kind == "continuous" else y).astype(str)
    report = mf.audit(mf.TargetEncoder(["city", "status"], cv=cv), X, y)
    assert verdicts(report) == {"city": "useful", "status": "too good"}
    assert str(report).startswith(ADVICE)
    assert report.leaks == []


def test_one_of_several_targets_is_enough():
    X, y = shops(1000)
    X = X.assign(status=y.astype(str), y=y, other=np.random.default_rng(1).normal(size=1000))
    report = mf.audit(mf.TargetEncoder("status"), X, ["other", "y"])
    assert verdicts(report) == {"status": "too good"}


def test_a_leak_does_not_hide_it():
    X, y = shops(1000)
    report = mf.audit(InSampleMean(["status", "user"]), X.assign(status=y.astype(str)), y)
    assert "user" in report.leaks
    assert ADVICE in str(report).splitlines()[0]


def test_the_page_raises_the_alarm():
    X, y = shops(300)
    page = mf.audit(mf.TargetEncoder("status"), X.assign(status=y.astype(str)), y).to_html()
    assert '<h1 class="bad">&#39;status&#39; is too good' in page
