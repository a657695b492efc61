"""The generated tests leave nothing out, and their law can fail."""

import inspect

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from combinations import factors, law, pairs
from combinations.cases import AggregatorCase, EncoderCase, cases_for, refused_cases
from meanfold.keys import KeySpec
from meanfold.schemes import Scheme, scheme_of
from meanfold.statistics import _NAMED
from meanfold.statistics.aggregates import AGGREGATES


def public_subclasses(base):
    public = [getattr(mf, name) for name in mf.__all__]
    return {each for each in public if inspect.isclass(each) and issubclass(each, base)}


def test_every_key_has_an_entry():
    entered = {type(key) for entry in factors.KEYS.values() for key in entry.keys or ()}
    assert public_subclasses(KeySpec) <= entered


def test_every_scheme_has_an_entry():
    entered = {type(scheme_of(entry.cv)) for entry in factors.SCHEMES.values()}
    assert public_subclasses(Scheme) <= entered


def test_every_statistic_has_an_entry():
    assert _NAMED.keys() <= set().union(*factors.STATISTICS.values())
    assert AGGREGATES.keys() <= set().union(*factors.AGGREGATES.values())


def test_the_entries_are_the_rows_of_the_manual():
    entries = [*factors.KEYS.values(), *factors.SCHEMES.values()]
    rows = {entry.manual for entry in entries}.union(*factors.STATISTICS.values())
    assert rows == law.TABLE.keys()


@pytest.mark.parametrize("kind", [EncoderCase, AggregatorCase])
def test_every_pair_is_fitted_or_refused(kind):
    cases = [case for case in cases_for("fit") + refused_cases() if isinstance(case, kind)]
    covered = set().union(*(pairs.pairs_in(case.configuration) for case in cases))
    assert covered == pairs.all_pairs(kind.names_of_values())


def refused_by_us():
    mf.TargetEncoder(noise=-1).fit([["a"], ["b"]], [0, 1])


def test_the_law_takes_our_refusal_only_where_it_is_due_and_names_the_cause():
    with law.refused_for(["noise"]):
        refused_by_us()
    with pytest.raises(ValueError, match="noise"), law.refused_for([]):
        refused_by_us()
    with pytest.raises(AssertionError, match="Names none"), law.refused_for(["smooth"]):
        refused_by_us()
    with pytest.raises(AssertionError, match="is refused"), law.refused_for(["noise"]):
        pass


def test_the_law_takes_no_error_of_a_dependency():
    with pytest.raises(pa.ArrowInvalid), law.refused_for(["one"]):
        pa.array(["one"]).cast(pa.int64())
    with pytest.raises(TypeError), law.refused_for([""]):
        mf.errors.listed(np.float64(1))  # The error arises in our code, but by no `raise`.
