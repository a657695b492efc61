"""What an export cannot express is refused by name."""

import subprocess
import sys
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.export import sql
from meanfold.export.onnx import model as onnx_model

ROADS = {"sql": lambda encoder: encoder.to_sql("events"), "onnx": lambda encoder: encoder.to_onnx()}


def fit(columns, keys="all", **options):
    table = columns if isinstance(columns, pd.DataFrame) else pa.table(columns)
    return mf.TargetEncoder(keys, **options).fit(table, np.arange(len(table)) + 0.5)


@pytest.mark.parametrize("road", ROADS)
def test_past(road):
    encoder = fit({"user": ["a", "b"], "day": [1, 2]}, "user", cv=mf.Past("day"))
    with pytest.raises(ValueError, match=r"Under Past, an export to .* needs at"):
        ROADS[road](encoder)


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ([time(1), time(2)], "time of day"),
        ([timedelta(1), timedelta(2)], "duration"),
        ([b"\xff", b"\xfe"], "neither text nor numbers|mixed"),
        (pa.array([1, 2], pa.timestamp("ns")), "finer than"),
    ],
)
def test_levels_of_other_types(road, levels, cause):
    with pytest.raises(ValueError, match=f"Column 'odd'.*({cause})"):
        ROADS[road](fit({"odd": levels}))


def test_mixed_levels():
    with pytest.raises(ValueError, match=r"'key'.*mixed"):
        fit(pd.DataFrame({"key": [1, "1"]})).to_onnx()
    with pytest.raises(ValueError, match=r"'key'.*too long for a double"):
        fit(pd.DataFrame({"key": [2**53 + 1, "1"]})).to_sql("events")


def test_items():
    with pytest.raises(ValueError, match="Items key 'apps' cannot be exported to ONNX"):
        fit({"apps": [["a"], ["b"]]}).to_onnx()
    with pytest.raises(ValueError, match=r"Items key 'apps'.*unseen=inf"):
        fit({"apps": [["a"], ["b"]]}, unseen=np.inf).to_sql("events")


@pytest.mark.parametrize("levels", [["a", "__missing__"], [1, -(2**63)]])
def test_a_level_that_stands_for_missing_in_onnx(levels):
    with pytest.raises(ValueError, match=r"'key'.*stands for a missing value"):
        fit({"key": levels}).to_onnx()


@pytest.mark.parametrize(
    ("name", "dialect"), [("", "duckdb"), ("a\0b", "sqlite"), ("${env:HOME}", "spark")]
)
def test_names(name, dialect):
    with pytest.raises(ValueError, match="cannot be written in"):
        fit(pd.DataFrame({name: ["a", "b"]})).to_sql("events", dialect)


def test_empty_name_in_onnx():
    with pytest.raises(ValueError, match="empty name"):
        fit({"": ["a", "b"]}).to_onnx()


def test_names_that_postgres_cuts_to_one():
    encoder = fit({"я" * 32: ["a", "b"]}, stats=["mean", "count"])
    with pytest.raises(ValueError, match="cuts names at 63 bytes"):
        encoder.to_sql("events", "postgres")
    with pytest.raises(ValueError, match="cuts names at 63 bytes"):
        fit({"a": [1, 2], "b": [1, 2]}).lookup_sql("p" * 63, "postgres")


@pytest.mark.parametrize("source", ["", "a..b", "a.b.c.d", '"a', "a\nb"])
def test_source(source):
    with pytest.raises(ValueError, match="not the name of a table"):
        fit({"key": ["a", "b"]}).to_sql(source)


def test_dialect():
    with pytest.raises(ValueError, match="Did you mean 'postgres'"):
        fit({"key": ["a", "b"]}).to_sql("events", "postgresql")


def test_too_many_joins_for_sqlite():
    with pytest.raises(ValueError, match="64 look-up tables, but SQLite joins at most 63"):
        fit({f"k{i}": ["a", "b"] for i in range(64)}, smooth=1).to_sql("events", "sqlite")


def test_too_many_levels_to_spell_out():
    n = sql.MAX_INLINE_CELLS // 2 + 1
    encoder = fit({"user": np.arange(n), "shop": np.arange(n) % 2}, smooth=1)
    with pytest.raises(ValueError, match=r"key 'user'.*1,000,000.*lookup_prefix"):
        encoder.to_sql("events")
    assert len(encoder.to_sql("events", lookup_prefix="v1_")) < 1000
    assert [len(each) for each in encoder.lookup_tables("v1_").values()] == [n, 2]


def test_too_large_for_onnx(monkeypatch):
    monkeypatch.setattr(onnx_model, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="the format's limit"):
        fit({"key": np.arange(100)}).to_onnx()


def test_onnx_is_needed_only_for_its_export():
    script = """
import sys
sys.modules["onnx"] = sys.modules["skl2onnx"] = None
import meanfold as mf
encoder = mf.TargetEncoder().fit([["a"], ["b"]], [0, 1])
print(encoder.to_sql("events"))
encoder.to_onnx()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.startswith("SELECT")
    assert result.stderr.endswith("pip install onnx\n")
