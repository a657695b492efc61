"""Which columns a query gives, and summaries that must be exact."""

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from export.sql_engines import on


@on("duckdb", "sqlite", "postgres")
@pytest.mark.parametrize("grouped", [False, True])
def test_ids_and_groups_pass_through(engine, grouped):
    train = pa.table({"id": np.arange(8), "key": list("abababab"), "y": np.sqrt(np.arange(8))})
    encoder = mf.TargetEncoder("key", cv=2 if grouped else mf.Folds(2, by="id"), smooth=1)
    encoder.fit_transform(train, "y", groups="id" if grouped else None)
    new = pa.table({"id": [8, 9], "key": ["b", "c"]})
    assert list(engine.check(encoder, new)) == ["id", "key"]


@on("duckdb", "postgres", "spark")
@pytest.mark.parametrize("unseen", ["prior", np.nan])
def test_equal_items_give_their_value_and_no_spread(engine, unseen):
    tags = list("abcdefghijklm")
    key = mf.Items("tags", ";", ["mean", "std"])
    encoder = mf.TargetEncoder(key, stats="max", unseen=unseen, target_type="continuous")
    encoder.fit(pa.table({"tags": tags}), np.full(len(tags), 0.1))
    source = engine.load(pa.table({"tags": [";".join(tags[: n + 1]) for n in range(len(tags))]}))
    means, spreads = engine.run(encoder.to_sql(source, engine.dialect)).values()
    assert set(means) == {0.1}
    assert set(spreads) == {0}
