"""Every pair of values, by every road: it equals the reference or memory, or it is refused."""

from contextlib import chdir
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import meanfold as mf
import roads
from combinations import expected
from combinations.cases import EncoderCase, cases_for, refused_cases
from combinations.checks import THOROUGH, assert_close, columns_of, encoded_only, every, some_of
from combinations.factors import TIME
from combinations.law import refused_for
from lazy_frames import collect, lazy
from meanfold.cli.app import app
from meanfold.engines.row import server
from spark_session import on_spark

# Each engine takes one case in so many.
ENGINES = {"polars": 1, "duckdb": 4} | ({"spark": 1} if THOROUGH else {})
DATABASES = {"duckdb": 1, "sqlite": 1} | ({"postgres": 1, "spark": 1} if THOROUGH else {})


def on_each(engines, cases):
    params = [
        pytest.param(case, engine, marks=on_spark if engine == "spark" else ())
        for engine, one_in in engines.items()
        for case in some_of(cases, one_in)
    ]
    return pytest.mark.parametrize(("case", "engine"), params, ids=str)


def check_road(case, use, road, alone=False):
    """New rows get the reference's numbers or, where it has none, those of memory."""
    encoder, rows = case.fitted(), case.arrow(case.new_rows)
    with refused_for(case.refusals(use)):
        found = road(encoder, rows)
        assert_close(found, new_rows_should_get(case, encoder, alone), case)


def check_export(case, use, road):
    """Under `Past`, an export is of one moment, and so all new rows are given its time."""
    if case.scheme.past is None:
        check_road(case, use, road)
        return
    encoder, day = case.fitted(), case.random("moment").choice(case.new_rows)[TIME]
    rows = case.arrow([row | {TIME: day} for row in case.new_rows])
    with refused_for(case.refusals(use)):
        found = road(encoder, rows, at=case.clock.moment(day))
        assert_close(found, encoded_only(encoder.transform(rows).to_pydict(), encoder), case)


def new_rows_should_get(case, encoder, alone=False):
    rows = case.arrow(case.new_rows)
    if alone:
        result = pa.concat_tables([encoder.transform(rows[i : i + 1]) for i in range(len(rows))])
    else:
        result = encoder.transform(rows)
    return encoded_only(result.to_pydict(), encoder)


@every(refused_cases())
def test_a_refused_pair(case):
    assert case.refusals("fit")
    with refused_for(case.refusals("fit")):
        case.make().fit_transform(**case.training(case.rows))


@every(cases_for("fit"))
def test_memory(case):
    encoder, arguments = case.make(), case.training(case.rows)
    result = encoder.fit_transform(**arguments)
    assert type(result) is type(arguments["X"])
    assert_close(columns_of(result, encoder), expected.of_training_rows(case, encoder), case)

    found = columns_of(encoder.transform(case.frame(case.new_rows)), encoder)
    assert_close(found, expected.of_new_rows(case, encoder, case.rows, case.new_rows), case)
    assert_close(found, new_rows_should_get(case, case.fitted()), case)


@every([case for case in cases_for("fit", [EncoderCase]) if case.scheme.past is not None], one_in=2)
def test_a_large_table_under_past(case, monkeypatch):
    """A small one is served row by row, so here none counts as small."""
    encoder, rows = case.fitted(), case.arrow(case.new_rows)
    one_by_one = encoder.transform(rows).to_pydict()
    monkeypatch.setattr(server, "_FEW_ROWS", 0)
    at_once = encoded_only(encoder.transform(rows).to_pydict(), encoder)
    np.testing.assert_equal(at_once, encoded_only(one_by_one, encoder))


@every([case for case in cases_for("fit") if case.unseen == "error" and case.key.levels])
def test_a_new_level_is_refused_on_every_road(case):
    """An export fails inside its engine, with a message that names the key."""
    encoder = case.fitted()
    novel = case.novel_rows()[:2]
    if not any(
        set(case.levels_of(level, row)) - case.members(level, case.rows).keys()
        for *_, level in case.key.levels.values()
        for row in novel
    ):
        return
    for road in ("memory", "one row", "polars", "duckdb"):
        with refused_for(["unseen"]):
            roads.ROADS[road](encoder, case.arrow(novel))
    at = None if case.scheme.past is None else case.clock.moment(novel[0][TIME])
    for road, use in (("sql", "SQL"), ("onnx", "ONNX")):
        if not case.refusals(use):
            with pytest.raises(Exception, match=r"key '*x\d"):
                roads.ROADS[road](encoder, case.arrow(novel), at=at)


@every(cases_for("fit"))
def test_one_row(case):
    def in_order(encoder, rows):
        found = roads.row_by_row(encoder, rows)
        assert list(found) == list(encoded_only(found, encoder))
        return found

    check_road(case, "one row", in_order, alone=True)


@every(cases_for("fit"))
def test_a_file_and_a_pickle(case):
    check_road(case, "file", roads.from_a_file)
    check_road(case, "pickle", roads.from_a_pickle)


@on_each(ENGINES, cases_for("lazy transform"))
def test_new_rows_on_an_engine(case, engine):
    check_road(case, "lazy transform", lambda *given: roads.on_engine(engine, *given))


@on_each(ENGINES, cases_for("lazy fit_transform"))
def test_training_on_an_engine(case, engine):
    encoder, in_memory = case.make(), case.make()
    with refused_for(case.refusals("lazy fit_transform")):
        result = encoder.fit_transform(**case.training(case.rows, lambda rows: lazy(engine, rows)))
        found = roads.in_order(collect(result), case.arrow(case.rows))
        training = in_memory.fit_transform(
            **case.training(case.rows, roads.without_categories)
        ).to_pydict()
        assert_close(found, encoded_only(training, in_memory), case)
        assert_close(new_rows_should_get(case, encoder), new_rows_should_get(case, in_memory), case)


@on_each(DATABASES, cases_for("SQL"))
def test_sql(case, engine):
    if engine == "postgres" and case.column.type == pa.bool_() and "Bins" in case.key.manual:
        pytest.skip("PostgreSQL cannot cast a boolean to a number for bins, as the manual says.")
    if engine == "postgres" and case.column.later_type == pa.float32() and case.key.learns_edges:
        pytest.skip("PostgreSQL reads a real on a bin's edge by its digits, as the manual says.")
    stored = case.random("tables").random() < 0.5
    use = "SQLite" if engine == "sqlite" else "SQL"
    check_export(case, use, partial(roads.in_sql, engine, stored=stored))


@every(cases_for("ONNX"))
def test_onnx(case):
    check_export(case, "ONNX", roads.in_onnx)


FILES = {"parquet": (pq.write_table, pq.read_table), "csv": (csv.write_csv, csv.read_csv)}


def command(line):
    app(line.split(), standalone_mode=False)


def options_of(case):
    options = [case.key.options, case.scheme.options, "--stats", ",".join(case.stats)]
    for name, given in (case.scheme.past or {}).items():
        for each in given if isinstance(given, list) else [given]:
            each = each if name == "known" else case.duration(each)
            options += [f"--{name.replace('_', '-')} {each}"]
    if case.period:
        options += [f"--period {case.period}"]
        # A CSV file has only the offsets of a zone.
        if zone := getattr(case.arrow(case.rows)[TIME].type, "tz", None):
            options += [f"--zone {zone}"]
    smooth = case.smooth
    if isinstance(smooth, mf.Sigmoid):
        smooth = f"sigmoid:{smooth.midpoint},{smooth.width}"
    options += [f"--smooth {smooth} --min-count {case.min_count} --unseen={case.unseen}"]
    if case.weights.values:
        options += [f"--weight w --weight-type {case.weights.weight_type}"]
    if case.target.pos_label:
        options += [f"--positive {case.target.pos_label}"]
    return " ".join([*options, "--keep" if "keep" in case.output else ""])


@every(
    [case for case in cases_for("command", [EncoderCase]) if not case.refusals("command")], one_in=2
)
def test_the_command_encodes_files(case, tmp_path):
    """Its result is Python's, from either kind of file and by either of its engines."""
    rng, encoder = case.random("command"), case.make()
    if case.scheme.past is not None:
        encoder.set_params(cv=case.past())
    if case.stats == ["mean"]:  # which the command leaves out of the names
        encoder.set_params(stats="mean")
    # CSV has no lists or booleans, and its empty text is missing.
    is_typed = any(isinstance(value, list | bool) or value == "" for value in case.column.values)
    ending = "parquet" if is_typed else rng.choice(["parquet", "csv"])
    engine = "memory" if case.refusals("lazy fit_transform") else rng.choice(["memory", "duckdb"])
    write, read = FILES[ending]
    with chdir(tmp_path):
        write(case.arrow(case.rows, labelled=True), f"train.{ending}")
        write(case.arrow(case.new_rows), f"test.{ending}")
        files = f"train.{ending} --test test.{ending} --out encoded --engine {engine}"
        command(f"encode {files} --target y {options_of(case)}")
        train, test = (read(f"encoded/{name}.{ending}").to_pydict() for name in ("train", "test"))
    training = encoder.fit_transform(
        **case.training(case.rows, roads.without_categories)
    ).to_pydict()
    assert_close(train, encoded_only(training, encoder), case)
    assert_close(test, new_rows_should_get(case, encoder), case)


@every(cases_for("fit", [EncoderCase]), one_in=2)
def test_the_command_applies_a_saved_encoder(case, tmp_path):
    def applied(encoder, rows):
        encoder.save("saved.meanfold")
        pq.write_table(rows, "new.parquet")
        command("apply saved.meanfold new.parquet --out encoded.parquet")
        return pq.read_table("encoded.parquet").to_pydict()

    with chdir(tmp_path):
        check_road(case, "apply", applied)
