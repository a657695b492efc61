"""meanfold on Spark, beside what one would use in its place.

    python benchmarks/engines_spark.py --folder DIR
    python benchmarks/engines_spark.py --folder DIR --past --rows 2000000 --levels 100000

The first sets folds beside Spark's StringIndexer and TargetEncoder, which has no folds. The second
sets `Past` beside folds, and beside window functions that must give the same numbers. All read text
keys from Parquet, fit, encode and write Parquet, in turns in one local session. The first run also
warms up the JVM.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from pyspark.ml import Pipeline
from pyspark.ml.feature import StringIndexer, TargetEncoder
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

import meanfold as mf
from engines_data import click_log

SMOOTH, DELAY, WINDOW = 10.0, 5, 1000


def local_session(**settings: str) -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings |= {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def with_meanfold(rows: DataFrame, keys: list[str]) -> DataFrame:
    return mf.TargetEncoder(keys, cv=mf.Folds(5, by="id")).fit_transform(rows, "clicked")


def with_past(rows: DataFrame, keys: list[str], window: int | None) -> DataFrame:
    past = mf.Past("time", delay=DELAY, window=window)
    return mf.TargetEncoder(keys, cv=past, smooth=SMOOTH).fit_transform(rows, "clicked")


def with_windows(rows: DataFrame, keys: list[str], window: int | None) -> DataFrame:
    """A window is a difference of two running sums, as Spark adds a sliding one up anew."""

    def before(value, length: int, *by: str):
        frame = Window.partitionBy(*by).orderBy("time")
        frame = frame.rangeBetween(Window.unboundedPreceding, -DELAY - length - 1)
        return F.coalesce(F.sum(value).over(frame), F.lit(0))

    def seen(value, key: str):
        return before(value, 0, key) - (before(value, window, key) if window else 0)

    moments = rows.groupBy("time").agg(F.sum("clicked").alias("clicks"), F.count("*").alias("n"))
    overall = rows.agg(F.mean("clicked")).first()[0]
    prior = F.coalesce(F.try_divide(before("clicks", 0), before("n", 0)), F.lit(overall))
    rows = rows.join(F.broadcast(moments.select("time", prior.alias("prior"))), "time")
    means = {
        key: (seen("clicked", key) + SMOOTH * F.col("prior")) / (seen(F.lit(1), key) + SMOOTH)
        for key in keys
    }
    return rows.withColumns(means).drop("prior")


def with_spark_ml(rows: DataFrame, keys: list[str]) -> DataFrame:
    codes, means = ([f"{key}_{suffix}" for key in keys] for suffix in ("code", "mean"))
    indexer = StringIndexer(inputCols=keys, outputCols=codes, handleInvalid="keep")
    encoder = TargetEncoder(
        inputCols=codes, outputCols=means, labelCol="clicked", handleInvalid="keep", smoothing=10.0
    )
    return Pipeline(stages=[indexer, encoder]).fit(rows).transform(rows).drop(*keys, *codes)


def cpu_time() -> float:
    """Of this process and its JVM."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in [own, *own.children(recursive=True)])


def read_result(folder: str, keys: list[str]) -> np.ndarray:
    table = pq.read_table(folder, columns=["id", *keys]).sort_by("id")
    return np.column_stack(table.columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--past", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "bench-engines"))
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--levels", type=int, nargs="+", default=[100, 1000, 10**4, 10**5])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    keys = [f"k{index}" for index in range(len(options.levels))]
    log = click_log(options.folder, options.rows, options.levels, text=True)
    spark = local_session()

    contenders = {"meanfold": with_meanfold, "StringIndexer, TargetEncoder": with_spark_ml}
    must_agree = {}
    if options.past:
        contenders = {"`Folds`": with_meanfold}
        for label, window in {"all history": None, "one window": WINDOW}.items():
            ours, theirs = f"`Past`, {label}", f"by hand, {label}"
            contenders[ours] = partial(with_past, window=window)
            contenders[theirs] = partial(with_windows, window=window)
            must_agree[theirs] = ours
    results = {}
    print("| Encoder | Run | Fit | Encode and write | Total | CPU |\n|---|---|---|---|---|---|")
    for run in range(1, options.repeats + 1):
        for name, encode in contenders.items():
            with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
                start, cpu_start = time.perf_counter(), cpu_time()
                result = encode(spark.read.parquet(str(log)), keys)
                fitted = time.perf_counter()
                result.write.mode("overwrite").parquet(scratch)
                end, cpu = time.perf_counter(), cpu_time() - cpu_start
                if spark.read.parquet(scratch).count() != options.rows:
                    raise SystemExit(f"{name} lost or repeated rows.")
                if options.past:
                    results[name] = read_result(scratch, keys)
                if name in must_agree:
                    np.testing.assert_allclose(results[name], results[must_agree[name]], 1e-9)
            times = (fitted - start, end - fitted, end - start, cpu)
            print(f"| {name} | {run} |", *(f"{each:.1f} s |" for each in times), flush=True)


if __name__ == "__main__":
    main()
