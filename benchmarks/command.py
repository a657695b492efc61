"""The command beside three lines of Python, from file to file.

python benchmarks/command.py [--rows 10000000] [--repeats 3]

Both routes run in this process, in turns, so neither pays for starting Python.
"""

import argparse
import io
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import polars as pl

import meanfold as mf
from meanfold.cli import main
from workload import print_row, workload

KEYS = [f"key{number}" for number in range(4)]


def in_python(path):
    is_csv = path.suffix == ".csv"
    as_text = dict.fromkeys(KEYS, pl.String)
    rows = pl.read_csv(path, schema_overrides=as_text) if is_csv else pl.read_parquet(path)
    encoded = mf.TargetEncoder(KEYS, cv=mf.Folds(5, by="id")).fit_transform(rows, "y")
    (encoded.write_csv if is_csv else encoded.write_parquet)(path.with_stem("python"))


def by_command(path):
    options = ["--target", "y", "--keys", ",".join(KEYS), "--out", f"{path}.out"]
    with redirect_stdout(io.StringIO()):
        assert main(["encode", str(path), *options, "--force"]) == 0


def timed(run):
    """Seconds on the clock, and of the processors."""
    clock, cpu = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - clock, time.process_time() - cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    keys, y = workload(arguments.rows)
    table = pl.from_pandas(keys.assign(y=y)).with_row_index("id")
    print_row("Format", "Time", "Python, s", "command, s", "ratio", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("csv", "parquet"):
            small, path = (Path(folder, f"{name}.{ending}") for name in ("small", "rows"))
            for rows, file in ((table.head(1000), small), (table, path)):
                getattr(rows, f"write_{ending}")(file)
            routes = (in_python, by_command)
            for route in routes:
                route(small)  # imports
            runs = [[timed(partial(r, path)) for r in routes] for _ in range(arguments.repeats)]
            for at, name in enumerate(("clock", "CPU")):
                python, command = (min(run[route][at] for run in runs) for route in (0, 1))
                ratio = f"{command / python:.2f}"
                print_row(ending, name, f"{python:.2f}", f"{command:.2f}", ratio)
