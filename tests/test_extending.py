"""The key and the statistic of docs/contributing.md, defined outside the package."""

import importlib.util
import pickle
import re
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.compute as pc
import pytest

import meanfold as mf
import reference
from meanfold.extend import Member, Statistic
from meanfold.storage.parameters import from_json

PAGE = Path(__file__).parent.parent / "docs" / "contributing.md"
N, SMOOTH = 60, 3
rng = np.random.default_rng(0)
CODES = ["N1 9", "N1 7", "N2 7", "E8 3", "E", "", "🙂é1", "🙂é2", "'; x", None]
TRAIN = pd.DataFrame(
    {"code": rng.choice(CODES, N), "shop": rng.choice(["p", "q"], N)}
    | {"id": range(N), "fold": np.arange(N) % 3, "y": rng.integers(2, size=N)}
)
NEW = pd.DataFrame({"code": [*CODES, "N1 new", "ZZ"], "shop": ["p", "q"] * 6, "id": range(12)})
NAMES = [
    f"{key}_{stat}" for key in ("code_prefix", "shop_x_code_prefix") for stat in ("mean", "doubt")
]


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The page's first example as a user's module."""
    path = tmp_path / "postcodes.py"
    code = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    path.write_text(code, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("postcodes", path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "postcodes", module)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def encoder(own):
    keys, stats = [own.Prefix("code"), ("shop", own.Prefix("code", 1))], own.Uncertainty("doubt")
    return mf.TargetEncoder(keys, stats=["mean", stats], cv=mf.Folds(column="fold"), smooth=SMOOTH)


def expected(rows, sees):
    def levels(row):
        if pd.isna(row.code):
            return None, (row.shop, None)
        return row.code[:2], (row.shop, row.code[:1])

    known, values = [levels(row) for row in TRAIN.itertuples()], []
    for i, row in enumerate(rows.itertuples()):
        for key, level in enumerate(levels(row)):
            alike = {j for j in range(N) if known[j][key] == level}
            mean = reference.value("mean", [alike], sees(i), TRAIN.y.to_numpy(), np.ones(N), SMOOTH)
            values += [mean, np.sqrt(mean * (1 - mean) / (len(alike & set(sees(i).level)) + 1))]
    return np.reshape(values, (len(rows), -1))


OUT_OF_FOLD = expected(TRAIN, reference.folds(TRAIN.fold))
SERVED = expected(NEW, reference.everything(N))


def check(frame, values=SERVED):
    np.testing.assert_allclose(frame.sort_values("id")[NAMES], values, rtol=1e-12)


def python(code, folder):
    program = f"import os, pickle, sys; os.chdir(sys.argv[1]); sys.path.append('.'); {code}"
    return subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cv", "sees"),
    [
        (mf.Folds(column="fold"), reference.folds(TRAIN.fold)),
        (mf.LeaveOneOut(), reference.leave_one_out(N)),
        (mf.Past("id"), reference.past(TRAIN.id, [True] * N, TRAIN.id)),
    ],
)
def test_training_rows(encoder, cv, sees):
    check(encoder.set_params(cv=cv).fit_transform(TRAIN, "y"), expected(TRAIN, sees))


def test_new_rows_and_one_row(encoder):
    check(encoder.fit(TRAIN, "y").transform(NEW))
    rows = pd.DataFrame(map(encoder.transform_one, NEW.to_dict("records")))
    check(rows.assign(id=NEW.id))


def test_chunks(encoder):
    check(encoder.partial_fit(TRAIN[:25], "y").partial_fit(TRAIN[25:], "y").transform(NEW))


@pytest.mark.parametrize(
    ("lazy", "collect"),
    [
        (duckdb.from_df, lambda frame: frame.df()),
        (lambda frame: pl.from_pandas(frame).lazy(), lambda frame: frame.collect().to_pandas()),
    ],
    ids=["duckdb", "polars"],
)
def test_lazy_engines(encoder, lazy, collect):
    check(collect(encoder.fit_transform(lazy(TRAIN), "y")), OUT_OF_FOLD)
    check(collect(encoder.transform(lazy(NEW))))
    check(encoder.transform(NEW))


def test_sql(encoder):
    encoder.fit(TRAIN, "y")
    check(duckdb.connect().register("parcels", NEW).sql(encoder.to_sql("parcels")).df())
    database = sqlite3.connect(":memory:")
    NEW.to_sql("parcels", database)
    check(pd.read_sql(encoder.to_sql("parcels", "sqlite"), database))
    database.close()


def test_files_and_pickles(encoder, tmp_path):
    encoder.fit(TRAIN, "y").save(tmp_path / "saved")
    for restored in (mf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(encoder))):
        check(restored.transform(NEW))
        check(restored.fit_transform(TRAIN, "y"), OUT_OF_FOLD)


def test_a_fresh_process_needs_the_module_which_a_pickle_imports(encoder, tmp_path):
    encoder.fit(TRAIN, "y").save(tmp_path / "saved")
    encoder.set_params(keys="shop", stats="mean")  # only the fit still holds the classes
    (tmp_path / "pickled").write_bytes(pickle.dumps((encoder, NEW)))
    result = python(
        "encoder, new = pickle.load(open('pickled', 'rb')); encoder.transform(new).to_csv('out')",
        tmp_path,
    )
    assert not result.returncode, result.stderr
    check(pd.read_csv(tmp_path / "out"))
    refused = python("import meanfold; meanfold.load('saved')", tmp_path).stderr
    assert re.search("uses the class 'Prefix'.*Import the module", refused)


def test_a_missing_form_is_refused_by_name(own):
    class Initial(Member):
        suffix, reads = "initial", "text"

        def values(self, column):
            return own.Prefix(self.column, 1).values(column)

    encoder = mf.TargetEncoder([("shop", Initial("code"))], cv=mf.Folds(column="fold"))
    encoder.fit(TRAIN, "y")
    for form, use in [
        ("sql", lambda: encoder.to_sql("parcels")),
        ("onnx", encoder.to_onnx),
        ("expression", lambda: encoder.transform(duckdb.from_df(NEW))),
        ("expression", lambda: encoder.fit_transform(duckdb.from_df(TRAIN), "y")),
    ]:
        with pytest.raises(ValueError, match=f"Initial has no {form} method"):
            use()


def test_a_class_without_its_formula_fails():
    class Valueless(Member):
        suffix = "none"

    class Formless(Statistic):
        pass

    for encoder in (mf.TargetEncoder(Valueless("code")), mf.TargetEncoder(stats=Formless("none"))):
        with pytest.raises(NotImplementedError):
            encoder.fit_transform(TRAIN, "y")


def test_a_column_of_another_type_is_refused(own):
    with pytest.raises(ValueError, match=r"Prefix\('id'\) needs text"):
        mf.TargetEncoder(own.Prefix("id")).fit(TRAIN, "y")


def test_a_field_that_would_load_as_something_else_is_not_saved(own, tmp_path):
    @dataclass(frozen=True)
    class Dated(own.Prefix):
        since: date = date(2024, 1, 1)

    with pytest.raises(TypeError, match=r"Dated.*'since'"):
        mf.TargetEncoder(Dated("code")).fit(TRAIN, "y").save(tmp_path / "saved")


def test_settings_outside_the_fields_are_refused():
    with pytest.raises(TypeError, match=r"Handwritten.*@dataclass"):

        class Handwritten(Member):
            def __init__(self, column, length=1):
                super().__init__(column)
                self.length = length


class Quantile(Statistic):
    def estimate(self, level, prior, context):
        return level.weight * 10


class Bins(Member):
    suffix, reads = "prefix", "text"

    def values(self, column):
        return pc.utf8_slice_codeunits(column, 0, 1)


def test_a_class_may_have_the_name_of_one_of_meanfolds(tmp_path):
    rows = pd.DataFrame({"code": ["a1", "a2", "b1"], "size": [1, 2, 9], "y": [1.5, 2.5, 7.5]})
    keys = [Bins("code"), mf.Bins("size", [5])]
    encoder = mf.TargetEncoder(keys, stats=[Quantile("tens"), "q25"], smooth=0).fit(rows, "y")
    encoder.save(tmp_path / "saved")
    for same in (encoder, mf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(encoder))):
        assert same.keys == keys
        assert same.transform_one({"code": "b7", "size": 0}) == {
            "code_prefix_tens": 10,
            "code_prefix_q25": 7.5,
            "size_bin_tens": 20,
            "size_bin_q25": pytest.approx(1.5, abs=0.25),
        }


def test_a_class_is_found_as_version_2_named_it(own):
    assert from_json({"type": "Prefix", "column": "code", "length": 1}) == own.Prefix("code", 1)


def test_a_name_stands_for_one_class(encoder, tmp_path):
    type("Prefix", (Member,), {"__module__": "another"})
    with pytest.raises(TypeError, match="another"):
        encoder.fit(TRAIN, "y").save(tmp_path / "saved")


class Size(Member):
    reads = "number"

    def values(self, column):
        return pc.abs(column)


class Band(Member):
    reads = "number"
    holds_values = False

    def values(self, column):
        return pc.floor(pc.divide(column, 100.0))


def test_forget_removes_a_value_from_every_key_that_could_give_it_away():
    rows = pd.DataFrame({"user": [17, 18, 250], "y": [1, 0, 1]})
    encoder = mf.TargetEncoder(["user", Size("user"), Band("user")]).fit(rows, "y")
    encoder.forget("user", [17])
    assert encoder.table("user_size")["user_size"].tolist() == [18, 250]
    assert encoder.table("user_band")["count"].tolist() == [2, 1]


@pytest.mark.parametrize("slip", [lambda column: column.to_numpy(), lambda column: column[1:]])
def test_values_must_be_an_arrow_array_with_a_level_for_each_row(slip):
    class Slipped(Member):
        def values(self, column):
            return slip(column)

    with pytest.raises(mf.WrongTypeError, match=r"Slipped\.values must return"):
        mf.TargetEncoder(Slipped("id")).fit(TRAIN, "y")


def test_a_statistic_must_be_an_instance():
    class Lift(Statistic):
        pass

    with pytest.raises(mf.ParameterError, match="Give an instance"):
        mf.TargetEncoder("shop", stats=[Lift]).fit(TRAIN, "y")
