"""What is loaded is what was saved."""

import json
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

import meanfold as mf
from libraries import make, read

X = pd.DataFrame({"city": list("aabbccab"), "size": range(8)})
Y = [1, 0, 0, 0, 1, 1, 1, 0]


@pytest.fixture
def reload(tmp_path):
    def through_file(encoder):
        encoder.save(tmp_path / "encoder")
        return mf.load(tmp_path / "encoder")

    return through_file


def test_a_loaded_encoder_is_the_same_in_every_way(case, reload):
    saved = case.fitted()
    loaded = reload(saved)
    assert_frame_equal(loaded.transform(case.new), saved.transform(case.new), check_exact=True)
    for name in saved.smooth_:
        assert_frame_equal(loaded.table(name), saved.table(name), check_exact=True)
    for name in ("smooth_", "classes_", "target_mean_", "target_type_", "feature_names_in_"):
        np.testing.assert_equal(getattr(loaded, name), getattr(saved, name))
    refitted = [clone(each).fit_transform(case.X, case.y) for each in (loaded, saved)]
    assert_frame_equal(*refitted, check_exact=True)


def test_saving_a_loaded_encoder_gives_the_same_bytes(case, tmp_path):
    case.fitted().save(tmp_path / "first")
    mf.load(tmp_path / "first").save(str(tmp_path / "second"))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_every_library_and_its_tables(library, reload):
    saved = mf.TargetEncoder(smooth=0).fit(make(library, {"x0": ["a", "b", None]}), [1.5, 2.5, 5])
    loaded = reload(saved)
    result = loaded.transform(make(library, {"x0": [None, "b", "c", "a"]}))
    assert read(result, ["x0"])["x0"].tolist() == [5, 2.5, 3, 1.5]
    assert type(loaded.table()) is type(saved.table())
    assert hasattr(loaded, "feature_names_in_") == (library != "numpy")


def test_parameters_come_back_as_given(reload):
    keys = ["city", ("city", mf.Bins("size", 2)), mf.Joint("city", mf.Bins(1, [3], name="big"))]
    saved = mf.TargetEncoder(
        keys, stats={"city": ("mean", "q10")}, cv=3, unseen=np.inf, random_state=None, n_jobs=2
    )
    assert reload(saved.fit(X, Y)).get_params() == saved.get_params()


def test_numpy_parameters_and_odd_labels_become_plain(reload):
    frame = X.set_axis([date(2024, 1, 1), 7.5], axis=1)
    saved = mf.TargetEncoder(
        frame.columns,
        cv=np.int64(2),
        smooth=np.float32(2),
        dtype=np.float32,
        pos_label=np.int8(0),
        random_state=np.random.default_rng(1),
    )
    training = saved.fit_transform(frame, Y)
    loaded = reload(saved)
    assert (loaded.keys, loaded.cv, loaded.dtype) == (["2024-01-01", 7.5], 2, "float32")
    assert_frame_equal(loaded.fit_transform(frame, Y), training)


def test_the_parameters_saved_are_those_of_the_fit(reload):
    saved = mf.TargetEncoder(["city"], smooth=1).fit(X, Y)
    saved.set_params(smooth=99, cv="nonsense").keys.append("size")
    loaded = reload(saved)
    assert (loaded.keys, loaded.smooth, loaded.cv) == (["city"], 1, 5)
    assert_frame_equal(loaded.transform(X[:3]), saved.transform(X[:3]))


@pytest.mark.parametrize(
    "cv", [KFold(2), StratifiedKFold(3, shuffle=True, random_state=4), GroupKFold(2)], ids=repr
)
def test_common_splitters_come_back(cv, reload):
    loaded = reload(mf.TargetEncoder(cv=cv).fit(X, Y))
    assert (type(loaded.cv), vars(loaded.cv)) == (type(cv), vars(cv))


class OwnFolds(KFold):
    pass


@pytest.mark.parametrize(
    "cv",
    [
        OwnFolds(2),
        PredefinedSplit([0, 1] * 4),
        KFold(2, shuffle=True, random_state=np.random.RandomState(0)),
        [([0, 1, 2, 3], [4, 5, 6, 7])],
        KFold(2).split(X),
    ],
)
def test_other_splitters_are_never_replaced_in_silence(cv, reload):
    saved = mf.TargetEncoder(cv=cv, stats=["mean", "median"])
    saved.fit_transform(X, Y)
    loaded = reload(reload(saved))
    assert_frame_equal(loaded.transform(X[:3]), saved.transform(X[:3]))
    with pytest.raises(ValueError, match=r"cannot hold.*set_params\(cv="):
        clone(loaded).fit_transform(X, Y)
    assert loaded.set_params(cv=2).fit_transform(X, Y).shape == (8, 3)


def test_notes(reload, tmp_path):
    encoder = mf.TargetEncoder().fit(X, Y)
    assert reload(encoder).notes_ == {}
    encoder.notes_ = {"type": "tuple", "formats": {"day": ["%d.%m", None, 1.5]}}
    assert reload(encoder).notes_ == encoder.notes_
    for notes in ({"day": date.today()}, {"score": np.nan}, ["list"]):
        encoder.notes_ = notes
        with pytest.raises(ValueError, match="notes_ must be a dict of plain JSON"):
            encoder.save(tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_a_loaded_encoder_still_knows_its_training_rows(reload):
    with pytest.warns(mf.LeakageWarning) as caught:
        reload(mf.TargetEncoder().fit(X, Y)).transform(X)
    assert caught[0].filename == __file__


def test_an_unfitted_encoder_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        mf.TargetEncoder().save(tmp_path / "encoder")


def test_the_description_is_strict_json(case, tmp_path):
    case.fitted().save(tmp_path / "encoder")
    with zipfile.ZipFile(tmp_path / "encoder") as archive:
        description = json.loads(archive.read("meanfold.json"), parse_constant=pytest.fail)
        assert all(name.endswith(".arrow") for name in archive.namelist()[1:])
    assert description["version"] == 3


def test_the_page_names_every_field_and_type(case, tmp_path):
    def names(value):
        if isinstance(value, list):
            return {name for each in value for name in names(each)}
        if isinstance(value, dict):
            value = {k: None if k in ("centres", "scores") else v for k, v in value.items()}
            return {*value, value.get("type", "type"), *names(list(value.values()))}
        return set()

    case.fitted().save(tmp_path / "encoder")
    with zipfile.ZipFile(tmp_path / "encoder") as archive:
        description = json.loads(archive.read("meanfold.json"))
    description["alarms"] = list(description["alarms"])
    page = (Path(__file__).parents[2] / "docs/reference/file-format.md").read_text(encoding="utf-8")
    assert [name for name in names(description) if f"`{name}`" not in page] == []


def test_columns_have_the_types_that_the_page_gives(case, tmp_path):
    case.fitted().save(tmp_path / "encoder")
    with zipfile.ZipFile(tmp_path / "encoder") as archive:
        schemas = [pa.ipc.open_file(archive.read(name)).schema for name in archive.namelist()[1:]]
    for field in (field for schema in schemas for field in schema):
        if field.name.split(".")[0] in ("code", "parent", "level", "moment"):
            assert field.type == pa.int32()
        elif field.name == "fingerprint":
            assert field.type == pa.uint32()
        elif field.name not in ("value", "time"):
            assert field.type == pa.float64()


def test_the_bytes_depend_on_no_accident_of_the_process(tmp_path):
    encoders = []
    for number, text in enumerate([pa.string(), pa.large_string()]):
        cv = KFold(2, shuffle=True, random_state=np.random.RandomState(0))  # prints its address
        encoders.append(mf.TargetEncoder(cv=cv).fit(pa.table({"k": pa.array(X["city"], text)}), Y))
        encoders[-1].save(tmp_path / str(number))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
