"""One local Spark session for each test process.

Import the ``spark`` fixture, or call `session`, and mark the test with `on_spark` so that parallel
runs start Spark in one worker only. ``MEANFOLD_TEST_SPARK`` can ask for a ``cluster`` of separate
processes, or for a session through Spark ``connect``.
"""

import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

on_spark = pytest.mark.xdist_group("spark")


@functools.cache
def session():
    """The session, or a visible skip where Spark cannot run."""
    sql = pytest.importorskip("pyspark.sql", reason="Spark tests need the 'spark' extra")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark tests need Java")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        # Tiny tables: compiling and replanning for them takes longer than reading them.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder, kind = sql.SparkSession.builder, os.environ.get("MEANFOLD_TEST_SPARK", "local")
    if kind == "connect":
        settings["spark.connect.grpc.binding.address"] = "127.0.0.1"
        return builder.remote("local[2]").config(map=settings).getOrCreate()
    if kind == "cluster":  # whose workers start their executors by a script in Spark's folder
        os.environ["SPARK_HOME"] = str(Path(sql.__file__).parents[1])
        os.environ["SPARK_SCALA_VERSION"] = "2.13"
        settings["spark.executor.extraJavaOptions"] = settings["spark.driver.extraJavaOptions"]
    master = {"local": "local[2]", "cluster": "local-cluster[2,1,1024]"}[kind]
    return builder.master(master).config(map=settings).getOrCreate()


@pytest.fixture(scope="session")
def spark():
    return session()
