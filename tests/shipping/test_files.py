"""Files that are damaged, foreign or newer, and writes that fail."""

import errno
import json
import os
import pickle
import stat
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf

TRAIN = pa.table({"city": ["a", "a", "b", None], "size": [1, 2, 1, 1]})
NEW = pa.table({"city": ["a", "b", None, "c"], "size": [2, 1, 1, 1]})


@pytest.fixture
def encoder():
    return mf.TargetEncoder([("city", "size")]).fit(TRAIN, [1, 0, 0, 1])


@pytest.fixture
def path(encoder, tmp_path):
    encoder.save(tmp_path / "encoder.meanfold")
    return tmp_path / "encoder.meanfold"


def rewrite(path, change):
    """Edit the description and keep the archive valid."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["meanfold.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"meanfold.json": json.dumps(description)}).items():
            archive.writestr(name, content)


def test_a_file_cut_anywhere_is_truncated(path):
    whole = path.read_bytes()
    for size in [*range(60), *range(60, len(whole), 41), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"encoder\.meanfold' is truncated"):
            mf.load(path)


def test_a_changed_byte_never_changes_a_result(path, encoder):
    whole, expected, refused = path.read_bytes(), encoder.transform(NEW), []
    places = [*range(50), *range(50, len(whole), 23), *range(len(whole) - 150, len(whole))]
    for at in places:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert mf.load(path).transform(NEW) == expected  # ZIP has dates and such to spare
        except ValueError as error:
            refused.append(str(error))
    assert all("encoder.meanfold' is " in message for message in refused)
    assert sum("is corrupt" in message for message in refused) > len(places) / 2


def test_foreign_files(path, encoder):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    for content in (path.read_bytes(), pickle.dumps(encoder), b"city,sold\na,1\n", b"{}"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a meanfold encoder file"):
            mf.load(path)


def test_a_newer_file(path):
    rewrite(path, lambda description: description.update(version=4, plan="another layout"))
    with pytest.raises(ValueError, match=r"version 4, which is newer.*Upgrade"):
        mf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.pop("version"),
        lambda d: d["parameters"].update(cv={"type": "collections.Counter"}),
        lambda d: d["parameters"].update(smooth="much"),
        lambda d: d["plan"]["targets"][0].update(kind="multiclass"),
        lambda d: d["state"].update(overall="absent.arrow"),
        lambda d: d["state"].update(overall=d["state"]["tables"][0]["levels"]),
        lambda d: d["state"]["tables"][0]["values"].reverse(),
        lambda d: d["state"]["tables"][0]["values"].pop(),
        lambda d: d["state"]["tables"][0]["shrinkages"].clear(),
    ],
)
def test_a_description_that_does_not_fit_its_tables(path, change):
    rewrite(path, change)
    with pytest.raises(ValueError, match="is corrupt"):
        mf.load(path)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", [(zipfile.ZipFile, "writestr"), (os, "fsync"), (Path, "replace")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch, step, failure):
    def fail(*_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(*step, fail)
    with pytest.raises(type(failure)):
        mf.TargetEncoder().fit(NEW, [0, 0, 1, 1]).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_the_link_and_the_permissions(path):
    path.chmod(0o600)
    link = path.with_name("current")
    link.symlink_to(path)
    mf.TargetEncoder(smooth=7).fit(NEW, [0, 0, 1, 1]).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert mf.load(path).smooth == 7


def test_paths_that_are_not_files(encoder, tmp_path):
    with pytest.raises(ValueError, match="folder"):
        encoder.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="its folder does not exist") as refusal:
        encoder.save(tmp_path / "absent" / "encoder")
    assert isinstance(pickle.loads(pickle.dumps(refusal.value)), mf.FileError)
    with pytest.raises(FileNotFoundError):
        mf.load(tmp_path / "absent")


# Every later release must open these two files, so they are never written again. Both were fitted
# with smooth=2 on these rows:
#   city  Tver Tver Klin None    shop  1 2 1 1    age  20 40 40 None    apps  "u;v" "u" None "v"
#   day   1 2 3 4                sold  yes no no yes                    paid  2.5 4.5 None 8.0
FILES = Path(__file__).parent / "files"
ROW = {"city": "Tver", "shop": 1, "age": 35, "apps": "u;new", "day": 3}


def test_a_version_1_file_with_every_key():
    encoder = mf.load(FILES / "version-1-keys.meanfold")
    expected = {
        "city": 2 / 4,
        "shop": 2 / 3,
        "apps_mean": 2 / 4,
        "apps_max": 2 / 4,
        "age_bin_median": 0.5 * 0 + 0.5 * 0.5,
        "age_bin_count": 2,
        "age_bin_x_shop": 1 / 3,
    }
    encoded = encoder.transform_one(ROW)
    # The ridge solution; backfitting stops a little short of it.
    design = np.array([[1, 0, 0, 1, 0], [1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 1, 1, 0]])
    effects = np.linalg.solve(design.T @ design + 2 * np.eye(5), design.T @ [0.5, -0.5, -0.5, 0.5])
    assert encoded.pop("both") == pytest.approx(0.5 + design[0] @ effects, abs=1e-4)
    assert encoded == pytest.approx(expected, abs=1e-12)
    assert encoder.classes_.tolist() == ["no", "yes"]
    assert (encoder.cv, encoder.notes_) == (mf.Folds(2, by="day"), {"decimal": ","})


def test_a_version_1_file_with_history():
    encoder = mf.load(FILES / "version-1-past.meanfold")
    expected = {"city_mean_1": (4.5 + 2 * 3.5) / 3, "city_mean_all": 3.5}
    assert encoder.transform_one(ROW) == pytest.approx(expected, abs=1e-12)
    encoder.partial_fit(pa.table({"city": ["Tver"], "day": [2], "paid": [5.0]}), "paid")
    assert encoder.transform_one(ROW)["city_mean_1"] == pytest.approx((9.5 + 2 * 4) / 4)
