"""meanfold, out of fold, beside Spark's StringIndexer and TargetEncoder, which has no folds.

    python benchmarks/engines_spark.py --folder DIR

Both read text keys from Parquet, fit, encode and write Parquet, in turns in one local session.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import psutil
from pyspark.ml import Pipeline
from pyspark.ml.feature import StringIndexer, TargetEncoder
from pyspark.sql import DataFrame, SparkSession

import meanfold as mf
from engines_data import click_log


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "bench-engines"))
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--levels", type=int, nargs="+", default=[100, 1000, 10**4, 10**5])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    keys = [f"k{index}" for index in range(len(options.levels))]
    log = click_log(options.folder, options.rows, options.levels, text=True)
    spark = local_session()

    contenders = {"meanfold": with_meanfold, "StringIndexer, TargetEncoder": with_spark_ml}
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
            times = (fitted - start, end - fitted, end - start, cpu)
            print(f"| {name} | {run} |", *(f"{each:.1f} s |" for each in times), flush=True)


if __name__ == "__main__":
    main()
