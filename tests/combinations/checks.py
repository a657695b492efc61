"""Comparing results."""

import os

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from combinations.factors import AMOUNT, FOLD, ID, KNOWN, OTHER, TIME, USER, VALUE
from libraries import read

THOROUGH = bool(os.environ.get("MEANFOLD_TEST_THOROUGH"))


def some_of(cases, one_in):
    """Unless the run is thorough, a slow test takes one case in so many."""
    return cases if THOROUGH else cases[::one_in]


def every(cases, one_in=1):
    return pytest.mark.parametrize("case", some_of(cases, one_in), ids=str)


def columns_of(result, estimator):
    """The columns of a table of any library, by name."""
    return read(result, estimator.get_feature_names_out())


def encoded_only(columns, estimator):
    """Without the columns that pass through."""
    inputs = {ID, VALUE, OTHER, FOLD, USER, TIME, KNOWN, AMOUNT}
    passed = inputs - set(estimator.state_.plan.encoded)
    return {name: columns[name] for name in estimator.get_feature_names_out() if name not in passed}


def records_of(frame):
    """The rows of a table of any library, with None for NaN."""
    return [
        {name: None if value != value else value for name, value in row.items()}
        for row in pa.table(frame).to_pylist()
    ]


def assert_close(found, expected, case):
    """Every expected column is there, with the same numbers up to rounding."""
    for name, values in expected.items():
        assert name in found, f"{name} is not among {list(found)}"
        relative = absolute = 1e-9
        if case.smooth == "auto":  # engines add in their own order, which moves alpha
            relative = absolute = 1e-6
        if "dtype" in case.output:
            relative = absolute = 1e-6
        if "_woe" in name and isinstance(case.smooth, mf.Sigmoid):  # a rate can lie very near 1
            relative = 1e-4
        if case.amount.type == pa.float32() and name.endswith(("_deviation", "_ratio")):
            relative = absolute = 1e-6  # PostgreSQL reads a real by its shortest digits
        if "_std" in name:  # the root of a rounding error
            absolute = 1e-4
        actual, desired = np.array(found[name], float), np.array(values, float)
        np.testing.assert_allclose(actual, desired, relative, absolute, err_msg=name)
