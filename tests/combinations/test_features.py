"""Every pair of values as a part of `Features`, beside an aggregator that counts users' rows."""

import pickle

import meanfold as mf
import roads
from combinations import expected
from combinations.cases import AggregatorCase, cases_for
from combinations.checks import assert_close, columns_of, every
from combinations.factors import AMOUNT, ID, KNOWN, USER
from combinations.law import refused_for


def features_of(case):
    earlier = mf.Aggregator(USER, past=mf.Past(ID), new_rows="queries")
    return mf.Features([case.make(), earlier])


def earlier_rows(history, rows):
    counts = [sum(old[USER] == row[USER] and old[ID] < row[ID] for old in history) for row in rows]
    return {f"{USER}_count": counts}


def fitted(case):
    return features_of(case).fit(**case.training(case.rows))


def takes_part(case):
    """Whether a case names its keys. Any other may replace the columns that the tests look at."""
    return not case.is_search and case.key.keys is not None


CASES = [case for case in cases_for("fit") if takes_part(case)]


@every(CASES, one_in=2)
def test_training_and_new_rows(case):
    features, arguments = features_of(case), case.training(case.rows)
    result = features.fit_transform(**arguments)
    assert type(result) is type(arguments["X"])
    part, found = features.parts_[0], columns_of(result, features)
    assert_close(found, expected.of_training_rows(case, part), case)
    assert_close(found, earlier_rows(case.rows, case.rows), case)
    assert found[ID].tolist() == [row[ID] for row in case.rows]
    assert not {"y", "w"} & found.keys()
    assert (KNOWN in found) == ("known" not in (case.scheme.past or {}))

    found = columns_of(features.transform(case.frame(case.new_rows)), features)
    assert_close(found, expected.of_new_rows(case, part, case.rows, case.new_rows), case)
    assert_close(found, earlier_rows(case.rows, case.new_rows), case)


@every(CASES, one_in=3)
def test_one_row_from_a_file_and_a_pickle(case):
    features = fitted(case)
    should = expected.of_new_rows(case, features.parts_[0], case.rows, case.new_rows, alone=True)
    should |= earlier_rows(case.rows, case.new_rows)
    rows = case.arrow(case.new_rows).to_pylist()
    for again in (roads.saved_and_loaded(features), pickle.loads(pickle.dumps(features))):
        served = [again.transform_one(row) for row in rows]
        assert list(served[0]) == features.get_feature_names_out().tolist()
        assert_close({name: [row[name] for row in served] for name in served[0]}, should, case)
        assert [row[AMOUNT] for row in served] == [row[AMOUNT] for row in rows]


@every([case for case in cases_for("partial_fit") if takes_part(case)], one_in=3)
def test_labels_go_to_the_encoders_and_events_to_the_aggregators(case):
    features = fitted(case)
    more = case.draw(case.random("more"), range(100, 120))
    features.observe(case.frame(more[:-1])).observe(case.arrow(more[-1:]).to_pylist()[0])
    with refused_for(case.refusals("partial_fit")):
        if not isinstance(case, AggregatorCase):
            features.partial_fit(**case.training(more, groups=False))
        history, rows = case.rows + more, case.new_rows
        found = columns_of(features.transform(case.frame(rows)), features)
        assert_close(found, expected.of_new_rows(case, features.parts_[0], history, rows), case)
        assert_close(found, earlier_rows(history, rows), case)


@every([case for case in cases_for("fit") if not takes_part(case)], one_in=3)
def test_a_part_that_chooses_its_keys_gives_what_it_gives_alone(case):
    arguments, alone = case.training(case.rows), case.make().set_params(remainder="drop")
    features = mf.Features([case.make()], remainder="drop")
    should = columns_of(alone.fit_transform(**arguments), alone)
    found = columns_of(features.fit_transform(**arguments), features)
    assert found.keys() == should.keys()
    assert_close(found, {name: should[name] for name in alone.state_.plan.encoded}, case)
