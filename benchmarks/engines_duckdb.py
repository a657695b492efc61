"""Parquet to Parquet, out of fold, on DuckDB under a memory limit.

    python benchmarks/engines_duckdb.py --folder DIR

Each size runs in a process of its own, whose peak resident memory is reported.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

import meanfold as mf
from engines_data import click_log


def encode(log: Path, n_rows: int, keys: list[str], options: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory(dir=log.parent) as scratch:
        db = duckdb.connect(config={"memory_limit": options.memory, "temp_directory": scratch})
        db.execute("SET enable_progress_bar = false")
        output = str(Path(scratch, "encoded.parquet"))
        scheme = mf.Past("time", window=n_rows // 100) if options.past else mf.Folds(5, by="id")
        rows, encoder = db.read_parquet(str(log / "*.parquet")), mf.TargetEncoder(keys, cv=scheme)
        start, cpu_start = time.perf_counter(), time.process_time()
        result = encoder.fit_transform(rows, "clicked")
        fitted = time.perf_counter()
        result.write_parquet(output)
        end, cpu = time.perf_counter(), time.process_time() - cpu_start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024

        complete = " AND ".join(f"{key} BETWEEN 0 AND 1" for key in keys)
        written = db.read_parquet(output).filter(complete).aggregate("count(*), sum(id)").fetchall()
        if written != [(n_rows, n_rows * (n_rows - 1) // 2)]:
            sys.exit(f"Rows were lost or repeated: {written}")
        levels = max(each.levels.length for each in encoder.state_.tables.stored.values())
    return (
        f"| {n_rows:,} | {levels:,} | {fitted - start:.1f} s | {end - fitted:.1f} s "
        f"| {end - start:.1f} s | {cpu:.1f} s | {peak / 1e9:.2f} GB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "bench-engines"))
    parser.add_argument("--rows", type=int, nargs="+", default=[10**7, 10**8])
    parser.add_argument("--levels", type=int, nargs="+", default=[10**4, 10**5, 10**6, 10**7])
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--text", action="store_true", help="text keys instead of integers")
    parser.add_argument("--uniform", action="store_true", help="equal frequencies, not Zipf's")
    parser.add_argument("--past", action="store_true", help="Past with a window instead of folds")
    options = parser.parse_args()
    keys = [f"k{index}" for index in range(len(options.levels))]

    print("| Rows | Most levels | Fit | Join and write | Total | CPU | Peak memory |")
    print("|---|---|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for n_rows in options.rows:
            kind = {"text": options.text, "uniform": options.uniform}
            log = fresh.submit(click_log, options.folder, n_rows, options.levels, **kind).result()
            print(fresh.submit(encode, log, n_rows, keys, options).result(), flush=True)


if __name__ == "__main__":
    main()
