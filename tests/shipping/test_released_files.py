"""What a release saved gives the names and numbers that it gave then."""

import re
from pathlib import Path
from uuid import UUID

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import golden
import meanfold as mf

FOLDER = Path(__file__).parent / "files" / "version-1"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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
