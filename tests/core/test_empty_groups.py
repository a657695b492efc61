"""A column of groups without a single value has no type that Arrow can compare."""

import pytest

import meanfold as mf


def test_it_is_refused_as_one_group():
    with pytest.raises(ValueError, match="groups"):
        mf.TargetEncoder().fit_transform([["a"], ["b"]] * 5, [0, 1] * 5, groups=[None] * 10)
