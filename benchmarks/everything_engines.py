"""The jobs from file to file: lazy frames and the command."""

import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial

import duckdb
import polars as pl

import meanfold as mf
import peers
from everything_jobs import FOLDER, KEYS, Race, columns, job, table
from meanfold.cli import main
from peers import ALPHA, FOLDS

OUTPUT = str(FOLDER / "encoded.parquet")
BY_ID = mf.Folds(FOLDS, by="id")


@cache
def file_of(rows, ending="parquet", *others):
    path = str(FOLDER / f"{'-'.join([str(rows), *others])}.{ending}")
    getattr(columns(rows, "id", "y", *others), f"write_{ending}")(path)
    return path


def on_duckdb(query, path):
    """A run of a function from a connection and its rows to a relation, which is written."""
    db = duckdb.connect(config={"threads": 1})
    db.execute("SET enable_progress_bar = false")
    return lambda: query(db, db.read_parquet(path)).write_parquet(OUTPUT)


def encoded(rows, cv=BY_ID):
    return mf.TargetEncoder(KEYS, cv=cv).fit_transform(rows, "y")


def polars_by_hand(rows):
    """One lazy query, after another for the prior."""
    sums, formula = peers.mean_of(rows.select("y").collect())
    rows = result = rows.with_columns(fold=pl.col("id").hash() % FOLDS)
    for key in KEYS:
        values = peers.by_fold(rows, [key], sums, formula)
        result = result.join(values, on=[key, "fold"], how="left", maintain_order="left")
        result = result.with_columns(pl.col("value0").alias(key)).drop("value0")
    return result.drop("fold")


@job("DuckDB: `fit_transform`")
@job("DuckDB: `fit_transform` of 50,000 rows", limit=3, fewest_rows=50_000, most_rows=50_000)
def duckdb_folds(rows):
    by_hand = on_duckdb(partial(peers.sql_out_of_fold, keys=KEYS), file_of(rows))
    return Race(on_duckdb(lambda _, log: encoded(log), file_of(rows)), {"SQL": by_hand})


@job("DuckDB: `Past`, a window")
def duckdb_window(rows):
    def by_hand(_, log):
        [(prior,)] = log.aggregate("avg(y)").fetchall()
        frame = "RANGE BETWEEN INTERVAL 30 DAYS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING"
        over = {key: f"OVER (PARTITION BY {key} ORDER BY time {frame})" for key in KEYS}
        means = ", ".join(
            f"(coalesce(sum(y) {over[key]}, 0) + {ALPHA * prior})"
            f" / (count(*) {over[key]} + {ALPHA}) AS {key}_mean"
            for key in KEYS
        )
        return log.project(f"{means}, id, y, time")

    path, cv = file_of(rows, "parquet", "time"), mf.Past("time", window="30d")
    return Race(on_duckdb(lambda _, log: encoded(log, cv), path), {"SQL": on_duckdb(by_hand, path)})


def fitted_both_ways(rows):
    encoder = mf.TargetEncoder(KEYS).fit(columns(rows, "id", "y"), "y")
    return encoder, *peers.polars_fit(columns(rows), table(rows)["y"].to_numpy())


@job("DuckDB: `transform`")
def duckdb_transform(rows):
    encoder, tables, prior = fitted_both_ways(rows)
    tables = {key: values.to_arrow() for key, values in tables.items()}

    def by_hand(db, log):
        for key, values in tables.items():
            db.register(f"by_{key}", values)
        means = ", ".join(f"coalesce(by_{key}.value, {prior}) AS {key}" for key in KEYS)
        joins = " ".join(f"LEFT JOIN by_{key} USING ({key})" for key in KEYS)
        return log.query("log", f"SELECT {means}, id FROM log {joins}")

    own = on_duckdb(lambda _, log: encoder.transform(log), file_of(rows))
    return Race(own, {"SQL": on_duckdb(by_hand, file_of(rows))})


def on_polars(query, path):
    return lambda: query(pl.scan_parquet(path)).sink_parquet(OUTPUT)


@job("polars lazy: `fit_transform`")
def polars_folds(rows):
    path = file_of(rows)
    return Race(on_polars(encoded, path), {"polars": on_polars(polars_by_hand, path)})


@job("polars lazy: `transform`")
def polars_transform(rows):
    (encoder, tables, prior), path = fitted_both_ways(rows), file_of(rows)

    def by_hand(log):
        for key, values in tables.items():
            log = log.join(values.lazy(), on=key, how="left", maintain_order="left")
            log = log.with_columns(pl.col("value").fill_null(prior).alias(key)).drop("value")
        return log.drop("y")

    return Race(on_polars(encoder.transform, path), {"polars": on_polars(by_hand, path)})


def arguments(path):
    return ["encode", path, "--target", "y", "--out", str(FOLDER / "out"), "--force"]


@job("the command: CSV", "csv")
@job("the command: Parquet", "parquet")
def command(ending, rows):
    path = file_of(rows, ending)

    def run():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            assert main(arguments(path)) == 0

    def by_hand():
        result = polars_by_hand(getattr(pl, f"read_{ending}")(path).lazy()).collect()
        getattr(result, f"write_{ending}")(FOLDER / f"encoded.{ending}")

    return Race(run, {"polars": by_hand})


SCRIPT = f"""
import sys, pandas, sklearn.preprocessing
rows = pandas.read_csv(sys.argv[1])
rows[{KEYS}] = sklearn.preprocessing.TargetEncoder().fit_transform(rows[{KEYS}], rows["y"])
rows.to_csv(sys.argv[2], index=False)
"""


@job("the command: CSV, with the start of Python", most_rows=50_000)
def command_as_process(rows):
    def python(*words):
        return partial(subprocess.run, [sys.executable, *words], capture_output=True, check=True)

    path = file_of(rows, "csv")
    script = python("-c", SCRIPT, path, FOLDER / "encoded.csv")
    return Race(python("-m", "meanfold", *arguments(path)), {"scikit-learn": script})
