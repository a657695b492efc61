"""The scans and shuffles that Spark really runs, for the first key and for each further one.

    python benchmarks/engines_plans.py --folder DIR

They are read from the stages of the executed plans. The sample is planned as a large log would be:
no table of levels is small enough to broadcast, some levels are hot, and time is cut into blocks.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import meanfold as mf
from engines_data import click_log
from engines_spark import local_session
from meanfold.engines.lazy.backends import spark as on_spark

SCHEMES = {
    '`Folds(5, by="id")`': mf.Folds(5, by="id"),
    "`LeaveOneOut()`": mf.LeaveOneOut(),
    '`Past("time")`': mf.Past("time"),
}


def executed(spark, label: str, work) -> np.ndarray:
    """Scans of the Parquet files, shuffles, and the records and bytes that those wrote."""
    context = spark.sparkContext
    context.setJobGroup(label, "")
    work()
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    graph = context._jvm.org.apache.spark.ui.scope.RDDOperationGraph
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(label))
    found = np.zeros(4)
    for number in {stage for job in jobs for stage in job.stageIds}:
        stage = store.lastStageAttempt(number)
        if stage.status().toString() == "COMPLETE":
            operators = graph.makeDotFile(store.operationGraphForStage(number))
            scans = operators.count('label="Scan parquet') * (stage.inputRecords() > 0)
            records = stage.shuffleWriteRecords()
            # Totals and pools of levels are a few records, whatever the size of the data.
            found += [scans, records > 5000, records, stage.shuffleWriteBytes()]
    return found


def costs(spark, rows, keys: list[str], scheme, label: str) -> np.ndarray:
    """Of ``fit_transform`` and of ``transform``, each with its result computed."""
    encoder = mf.TargetEncoder(keys, cv=scheme)

    def compute(result) -> None:
        result.write.format("noop").mode("overwrite").save()

    return np.array(
        [
            executed(
                spark, f"fit {label}", lambda: compute(encoder.fit_transform(rows, "clicked"))
            ),
            executed(spark, f"new {label}", lambda: compute(encoder.transform(rows))),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "bench-engines"))
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    log = click_log(options.folder, options.rows, [options.rows // 10] * 2)
    on_spark._BROADCAST_VALUES = 1000  # still enough for the table of the folds
    on_spark.HOT = on_spark.TASK_ROWS = options.rows // 50
    settings = {"spark.sql.autoBroadcastJoinThreshold": "-1", "spark.ui.retainedStages": "100000"}
    spark = local_session(**settings)
    rows = spark.read.parquet(str(log))

    print("| Scheme | Call | Scans | Shuffles | Records shuffled per row | Bytes per row |")
    print("|---|---|---|---|---|---|")
    for name, scheme in SCHEMES.items():
        one, two = (costs(spark, rows, ["k0", "k1"][:n], scheme, f"{name} {n}") for n in (1, 2))
        for call, first, more in zip(("fit_transform", "transform"), one, two - one, strict=True):
            scale, digits = [1, 1, options.rows, options.rows], [0, 0, 1, 0]
            cells = zip(first / scale, more / scale, digits, strict=True)
            print(
                f"| {name} | `{call}` |",
                *(f"{a:.{n}f}, +{b:.{n}f} |" for a, b, n in cells),
                flush=True,
            )


if __name__ == "__main__":
    main()
