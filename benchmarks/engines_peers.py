"""Parquet to Parquet, out of fold: DuckDB beside SQL by hand, and polars lazy beside memory.

    python benchmarks/engines_peers.py [--rows 10000000] [--repeats 3] [--only duckdb polars keys]

The routes run in one process and take turns. ``keys`` is DuckDB on 200 rows with ever more keys.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import meanfold as mf
from engines_data import click_log
from workload import LEVELS, best_time, print_row, seconds

KEYS = [f"k{index}" for index in range(len(LEVELS))]


def encoder(keys=KEYS):
    return mf.TargetEncoder(keys, cv=mf.Folds(5, by="id"))


def on_duckdb(files, output):
    with duckdb.connect() as db:
        encoder().fit_transform(db.read_parquet(files), "clicked").write_parquet(output)


def sql_by_hand(files, output):
    """A table for each key, by level and fold, and one join each. The smoothing is fixed."""
    with duckdb.connect() as db:
        db.read_parquet(files).project("*, hash(id) % 5 AS fold").create_view("log")
        [(prior,)] = db.sql("SELECT avg(clicked) FROM log").fetchall()
        for key in KEYS:
            db.execute(f"""
                CREATE TEMPORARY TABLE by_{key} AS
                SELECT {key}, fold,
                    (sum(total) OVER level - total + 10 * {prior})
                    / (sum(size) OVER level - size + 10) AS mean
                FROM (SELECT {key}, fold, sum(clicked) total, count(*) size FROM log GROUP BY ALL)
                WINDOW level AS (PARTITION BY {key})
            """)
        means = ", ".join(f"by_{key}.mean AS {key}" for key in KEYS)
        joins = " ".join(f"LEFT JOIN by_{key} USING ({key}, fold)" for key in KEYS)
        db.sql(f"SELECT id, time, {means}, clicked FROM log {joins}").write_parquet(output)


def polars_lazy(files, output):
    encoder().fit_transform(pl.scan_parquet(files), "clicked").sink_parquet(output)


def in_memory(files, output):
    rows = pl.read_parquet(files)
    encoder().fit_transform(rows, "clicked").with_columns(rows["clicked"]).write_parquet(output)


def compare(routes, log, repeats):
    files = str(log / "*.parquet")
    with tempfile.TemporaryDirectory(dir=log.parent) as scratch:
        runs = [partial(route, files, f"{scratch}/{route.__name__}.parquet") for route in routes]
        turns = [[best_time(run, repeats=1) for run in runs] for _ in range(repeats)]
    ours, theirs = np.min(turns, axis=0)
    names = [route.__name__.replace("_", " ") for route in routes]
    print_row(names[0], seconds(ours), names[1], seconds(theirs), f"{ours / theirs:.2f}")


def many_keys(count):
    rng = np.random.default_rng(0)
    clicked = rng.integers(2, size=200)
    keys = {f"k{index}": rng.integers(10, size=200) + 3 * clicked for index in range(count)}
    rows = pl.DataFrame({"id": np.arange(200), "clicked": clicked, **keys}).to_arrow()
    with duckdb.connect() as db:
        encoder(list(keys)).fit_transform(db.from_arrow(rows), "clicked").to_arrow_table()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "bench-engines"))
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--text", action="store_true", help="text keys instead of integers")
    parser.add_argument("--only", nargs="+", default=["duckdb", "polars", "keys"])
    options = parser.parse_args()
    log = click_log(options.folder, options.rows, list(LEVELS), text=options.text)
    many_keys(1)  # imports
    print_row("meanfold", "Time", "Beside", "Time", "Ratio", header=True)
    if "duckdb" in options.only:
        compare([on_duckdb, sql_by_hand], log, options.repeats)
    if "polars" in options.only:
        compare([polars_lazy, in_memory], log, options.repeats)
    for count in (10, 30, 100) if "keys" in options.only else ():
        best = best_time(partial(many_keys, count), options.repeats, budget=np.inf)
        print_row(f"{count} keys", seconds(best), "", "", "")
