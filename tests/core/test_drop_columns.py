"""An encoder that stops expecting a column is otherwise the same encoder."""

import pickle

import numpy as np
import pandas as pd
import pytest

import meanfold as mf


def visits(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    columns = {"shop": rng.integers(200, size=n_rows), "item": rng.integers(300, size=n_rows)}
    return pd.DataFrame(columns).assign(row=np.arange(n_rows), age=rng.random(n_rows))


TRAIN, NEW, Y = visits(0), visits(1), np.arange(3000) % 2


def fit(**options):
    return mf.TargetEncoder(["shop", "item"], smooth=5, **options).fit(TRAIN, Y)


@pytest.mark.parametrize("remainder", ["passthrough", "numbers", "drop"])
@pytest.mark.parametrize("names", ["row", ["row"], 2, pd.Index(["row"])], ids=repr)
def test_it_equals_a_fit_without_the_column(remainder, names):
    encoder = pickle.loads(pickle.dumps(fit(remainder=remainder).drop_columns(names)))
    expected = mf.TargetEncoder(["shop", "item"], smooth=5, remainder=remainder)
    expected.fit(TRAIN.drop(columns="row"), Y)
    new = NEW.drop(columns="row")
    pd.testing.assert_frame_equal(encoder.transform(new), expected.transform(new))
    assert encoder.get_feature_names_out(new.columns).tolist() == list(expected.transform(new))


def test_a_misspelt_name_is_refused_and_nothing_is_dropped():
    encoder = fit()
    with pytest.raises(ValueError, match=r"'rows'.*Did you mean 'row'"):
        encoder.drop_columns(["age", "rows"])
    assert encoder.feature_names_in_.tolist() == list(TRAIN)


@pytest.mark.parametrize("dropped", [["row"], ["row", "age"]])
def test_training_rows_are_still_recognised(dropped):
    encoder = pickle.loads(pickle.dumps(fit())).drop_columns(dropped)
    train, new, later = (rows.drop(columns=dropped) for rows in (TRAIN, NEW, visits(2)))
    for rows in (train, train.sample(1000, random_state=0)):
        with pytest.warns(mf.LeakageWarning):
            encoder.transform(rows)
    encoder.partial_fit(later, Y)
    for rows in (train, later):
        with pytest.warns(mf.LeakageWarning):
            encoder.transform(rows)
    encoder.transform(new)


def test_a_whole_table_of_few_levels_is_still_recognised():
    encoder = mf.TargetEncoder("shop").fit(TRAIN, Y).drop_columns("row")
    with pytest.warns(mf.LeakageWarning):
        encoder.transform(TRAIN.drop(columns="row"))


def test_training_rows_are_recognised_without_the_columns_that_remainder_drops():
    encoder = fit(remainder="drop")
    with pytest.warns(mf.LeakageWarning):
        encoder.transform(TRAIN[["shop", "item"]])
    encoder.transform(NEW[["shop", "item"]])
