"""Parts of dates and their days on every SQL engine, whose sessions are not in UTC."""

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from core.test_calendar import COLUMNS, KEYS, TEXTS
from export.sql_engines import on

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")


def fitted(kind):
    rows = pa.table({"id": range(len(TEXTS)), "at": COLUMNS[kind]})
    if kind == "naive":
        rows = rows.set_column(1, "at", rows["at"].cast(pa.timestamp("us")))
    return mf.TargetEncoder(KEYS, smooth=0).fit(rows, np.arange(len(TEXTS)) ** 1.5), rows


@on("postgres", "spark")
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_query_reads_dates_as_memory_does(engine, kind):
    engine.check(*fitted(kind), tolerance=1e-13)


@on("spark")
@pytest.mark.parametrize("kind", ["text", "zoned"])
def test_a_spark_frame_reads_them_so_too(engine, kind):
    encoder, rows = fitted(kind)
    found = encoder.transform(engine.connection.table(engine.load(rows))).toArrow().sort_by("id")
    np.testing.assert_allclose(found.to_pandas(), encoder.transform(rows).to_pandas(), rtol=1e-13)
