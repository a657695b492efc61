"""The command words the library's errors from their fields, and leaves users' names alone."""

import pickle
from importlib import import_module

import duckdb
import pyarrow as pa
import pytest

import meanfold as mf
from cli.samples import as_csv, put
from meanfold.cli.app import app

ROWS = [[f"k{i % 5}", "ab"[i % 2], i % 3 + 0.5, i, 1, 0] for i in range(40)]
HEADER = ["k", "y", "w", "t", "one", "zero"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--noise -1", "--noise must be a number of 0 or more, not -1.0"),
        ("--smooth -1", "--smooth takes auto, a number of 0 or more, or sigmoid:"),
        ("--unseen what", "--unseen must be"),
        ("--cv 1", "use --cv loo"),
        ("--positive c", "--positive 'c' is not a class of the target 'y'"),
        ("--weight w --weight-type frequency", "--weight-type frequency counts repeated rows"),
        ("--weight zero", "--weight is zero"),
        ("--stats median --cv loo", "'median' cannot be used with --cv loo"),
        ("--stats median --time t", "Use --cv 5 or --fold."),
        ("--stats sum --cv expanding", "Use --cv 5, or --time for a real time"),
        ("--fold one", "--fold: column 'one' has a single value"),
        ("--time t --window 0", "--window and --half-life must be above 0"),
    ],
)
def test_options_stand_for_parameters(refused, options, said):
    put("in.csv", as_csv(ROWS, HEADER))
    assert said in refused(f"encode in.csv --target y --out out {options}")


@pytest.mark.parametrize("name", ["sample_weight", "cv=5", "`X` {count}"])
def test_a_key_keeps_its_name(refused, name):
    put("in.csv", as_csv(ROWS, [name, *HEADER[1:]]))
    put("new.csv", as_csv([["pos_label=1"]], [name]))
    said = refused("encode in.csv --target y --test new.csv --unseen error --out out")
    assert f"The key {name!r} has 1 value(s)" in said
    assert "such as 'pos_label=1', and --unseen error." in said


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_names_options(meanfold):
    put("in.csv", as_csv([["k", 10 ** (i % 3)] for i in range(40)], ["k", "sample_weight"]))
    said = meanfold("encode in.csv --target sample_weight --out out").err
    assert "The target 'sample_weight' is read as 3 classes" in said
    assert "Set --target-type continuous for their mean" in said


def test_fields_survive_a_pickle():
    rows = pa.table({"k": ["a", "b"], "{y}": ["no", "yes"]})
    with pytest.raises(ValueError, match="pos_label='maybe' is not a class") as caught:
        mf.TargetEncoder(pos_label="maybe").fit(rows, "{y}")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.args) == (mf.ParameterError, caught.value.args)
    assert (error.parameter, error.column) == ("pos_label", "{y}")
    assert error.remedy == "Use one of 'no', 'yes'."


def raise_value_error(_):
    raise ValueError("This looks like a refusal.")


@pytest.mark.parametrize(
    ("bug", "error"),
    [
        (len, TypeError),
        (raise_value_error, ValueError),
        (lambda _: pa.array(["a"]).cast(pa.int8()), pa.ArrowInvalid),
        (lambda _: duckdb.sql("SELECT CAST('a' AS INTEGER)").fetchall(), duckdb.DataError),
        (lambda _: import_module("meanfold.mistyped"), ImportError),
    ],
)
def test_a_bug_is_not_shown_as_a_mistake_of_the_user(meanfold, monkeypatch, bug, error):
    put("in.csv", as_csv(ROWS, HEADER))
    monkeypatch.setattr("meanfold.cli.commands.asdict", bug)
    with pytest.raises(error, match="This is a bug in meanfold"):
        meanfold("encode in.csv --target y --out out")


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (MemoryError(), "Out of memory"),
        (duckdb.OutOfMemoryException("no room"), "Out of memory"),
        (duckdb.IOException("Cannot spill.\nDetails"), "Cannot spill.\n"),
        (PermissionError(13, "Permission denied", "in.csv"), "in.csv: Permission denied."),
    ],
)
def test_a_failure_of_the_system_is_no_bug(refused, monkeypatch, failure, said):
    def fail(_):
        raise failure

    put("in.csv", as_csv(ROWS, HEADER))
    monkeypatch.setattr("meanfold.cli.commands.asdict", fail)
    assert refused("encode in.csv --target y --out out").startswith(said)


@pytest.mark.parametrize(
    ("options", "kind", "column"),
    [
        ("--cv many", mf.ParameterError, None),
        ("--keys t --weight k", mf.DataError, "k"),
        ("--keys {q}", mf.DataError, "{q}"),
        ("--input-format parquet", mf.FileError, None),
    ],
)
def test_a_refusal_of_the_command_is_like_those_of_the_library(meanfold, options, kind, column):
    put("in.csv", as_csv(ROWS, HEADER))
    with pytest.raises(kind) as caught:
        app(f"encode in.csv --target y --out out {options}".split(), standalone_mode=False)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.remedy
    assert error.column == column


def test_a_remedy_that_only_works_in_python_is_replaced(meanfold, refused):
    put("in.csv", as_csv(ROWS, HEADER))
    meanfold("encode in.csv --target y --keys k --time t --window 9 --out out")
    assert refused("export out --sql duckdb").endswith("or use `meanfold apply`.\n")
    said = refused("encode in.csv --target y --optimal-bins w --cv loo --out other")
    assert said.endswith("Use --cv 5 or --fold, or --bins.\n")


def test_months_that_are_written_as_numbers_are_given_their_format(refused):
    months = [[f"k{i % 5}", i % 2, 202401 + i % 12] for i in range(48)]
    put("in.csv", as_csv(months, ["k", "y", "t"]))
    said = refused("encode in.csv --target y --time t --window 3 --out out")
    assert "Give --date-format '%Y%m'" in said


def test_the_encoding_that_failed_is_not_advised(refused):
    put("in.csv", "k,y\n\x81,1\n", "latin-1")
    said = refused("encode in.csv --target y --out out --encoding windows-1252")
    assert "line 2" in said
    assert "--encoding cp850" in said
    assert "cp1252" not in said
