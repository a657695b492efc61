"""The library and the command where DuckDB is not installed."""

import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa

import meanfold as mf
from meanfold.__main__ import main as command


def main():
    rng = np.random.default_rng(0)
    city = rng.integers(2, size=400)
    churn = rng.random(400) < city / 2
    train = pa.table({"city": np.array(["Klin", "Tver"])[city], "churn": churn})
    rate = churn[city == 1].mean()

    mf.TargetEncoder(smooth=0).fit(train, "churn").save("city.meanfold")
    encoder = mf.load("city.meanfold")
    assert np.isclose(encoder.transform_one({"city": "Tver"})["city"], rate)
    assert np.isclose(encoder.transform(pa.table({"city": ["Tver"]}))["city"][0].as_py(), rate)
    assert "Tver" in encoder.to_sql("customers", "duckdb")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE customers AS SELECT 'Tver' AS city")
        assert np.isclose(database.execute(encoder.to_sql("customers", "sqlite")).fetchone(), rate)

    searched = mf.AutoTargetEncoder().fit_transform(train, "churn")
    assert np.corrcoef(searched["city"], city)[0, 1] > 0.9
    assert "city" in str(mf.audit(encoder, train, "churn"))

    try:
        ending = command()
    except SystemExit as end:
        ending = end.code
    assert "needs DuckDB" in str(ending)


if __name__ == "__main__":
    main()
