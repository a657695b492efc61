"""What a release saved gives the names and numbers that it gave then."""

import pickle
import re
from uuid import UUID

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import golden
import meanfold as mf

FOLDER = golden.FILES / "version-1"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
since_version_2 = pytest.mark.parametrize("version", ["version-2", "version-3"])


def assert_as_then(encoder, name):
    found = golden.outputs(encoder)
    then = pd.read_csv(FOLDER / f"{name}.csv.gz")
    assert list(found) == list(then)
    # Spread under "auto" was wrong in version 1, so those columns only keep their names.
    spread = encoder.smooth == "auto" and re.compile(r"[^_]+(_x_x)?(_bin)?_(var|std|q10)(_|$)")
    kept = [
        each for each in then if not (spread and encoder.stats != "mean" and spread.match(each))
    ]
    assert_frame_equal(found[kept], then[kept], rtol=1e-13, atol=1e-13)
    assert found.notna().all(axis=None)


@pytest.mark.parametrize("name", golden.CASES)
def test_version_1_gives_its_outputs_also_after_saving_again(name, tmp_path):
    encoder = mf.load(FOLDER / f"{name}.meanfold")
    assert_as_then(encoder, name)
    encoder.save(tmp_path / name)
    assert_as_then(mf.load(tmp_path / name), name)


def test_uuids_of_version_1_match_as_objects_and_as_text():
    """The file was fitted with smooth=0 on the UUIDs 1, 1 and 2, with the labels 1, 0 and 1."""
    encoder = mf.load(FOLDER / "uuid.meanfold")
    ids = [UUID(int=2), str(UUID(int=1)), UUID(int=3)]
    assert [encoder.transform_one({"k": each})["k"] for each in ids] == [1, 1 / 2, 2 / 3]


def assert_outputs(encoder, version, name):
    then = pd.read_csv(golden.FILES / version / f"{name}.csv.gz")
    assert_frame_equal(golden.outputs(encoder), then, rtol=1e-12, atol=1e-12)


@since_version_2
@pytest.mark.parametrize("name", golden.ESTIMATORS)
def test_a_file_gives_its_outputs_also_after_saving_again(version, name, tmp_path):
    encoder = mf.load(golden.FILES / version / f"{name}.meanfold")
    assert_outputs(encoder, version, name)
    encoder.save(tmp_path / name)
    assert_outputs(mf.load(tmp_path / name), version, name)


@since_version_2
@pytest.mark.parametrize("name", golden.REFRESHED)
def test_a_refresh_gives_what_it_gave(version, name):
    encoder = mf.load(golden.FILES / version / f"{name}.meanfold")
    assert_outputs(golden.refreshed(encoder), version, f"{name}-refreshed")


@pytest.mark.parametrize("name", ["lags", "aggregator-lags"])
def test_periods_and_lags_from_a_file(name):
    assert_outputs(mf.load(golden.FILES / "version-3" / f"{name}.meanfold"), "version-3", name)


@pytest.mark.parametrize("name", ["readers", "auto-exported"])
def test_the_reading_of_numbers_and_dates_from_a_file(name, tmp_path):
    folder = golden.FILES / "version-3"
    mf.load(folder / f"{name}.meanfold").save(tmp_path / name)
    for path in (folder / f"{name}.meanfold", tmp_path / name):
        found = golden.exported_outputs(mf.load(path))
        assert_frame_equal(found, pd.read_csv(folder / f"{name}.csv.gz"), rtol=1e-12, atol=1e-12)


def test_features_from_a_file_and_a_pickle():
    folder = golden.FILES / "version-3"
    then = pd.read_csv(folder / "features.csv.gz")
    pickled = pickle.loads((folder / "features.pickle").read_bytes())
    for features in (mf.load(folder / "features.meanfold"), pickled):
        assert_frame_equal(golden.outputs(features), then, check_dtype=False, rtol=1e-12)


@since_version_2
def test_pickled_encoders(version):
    loaded = pickle.loads((golden.FILES / version / "estimators.pickle").read_bytes())
    assert_outputs(loaded["fitted"], version, "past")
    assert_outputs(loaded["auto"].encoder_, version, "auto")
    assert (loaded["fitted"].smooth, loaded["fitted"].notes_) == (mf.Sigmoid(3, 2), {"rows": 120})
    assert loaded["unfitted"].keys == [*golden.KEYS, golden.JOINT]
    assert loaded["unfitted"].cv.timing == golden.WEEKS.timing


@since_version_2
def test_pickled_aggregators(version):
    loaded = pickle.loads((golden.FILES / version / "aggregators.pickle").read_bytes())
    assert_outputs(loaded["fitted"], version, "aggregator-observed")
    assert repr(loaded["unfitted"]).startswith("Aggregator(keys='top'")
    X = golden.rows(0, 120, later=0)[0]
    fresh = golden.aggregators_to_pickle()["unfitted"]
    assert_frame_equal(loaded["unfitted"].fit_transform(X), fresh.fit_transform(X))
