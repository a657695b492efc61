"""Outputs that are whole or absent, and the command as a process."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest

from cli.samples import as_csv, customers, put
from meanfold.cli import commands, main

ENCODE = "encode in.csv --target churn --out out"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def _train(meanfold):
    put("in.csv", as_csv(customers()))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_an_output_is_replaced_only_with_force(meanfold, refused):
    meanfold(ENCODE)
    first = Path("out/train.csv").read_text()
    assert "--force" in refused(f"{ENCODE} --seed 1")
    meanfold(f"{ENCODE} --seed 1 --force")
    assert Path("out/train.csv").read_text() != first
    assert sorted(path.name for path in Path("out").iterdir()) == ["encoder.meanfold", "train.csv"]


def test_a_test_file_of_an_earlier_run_is_pointed_out(meanfold):
    put("new.csv", as_csv(customers(seed=1)))
    meanfold(f"{ENCODE} --test new.csv")
    assert meanfold(f"{ENCODE} --test new.csv --force").err == ""
    assert "test.csv is not from this run" in meanfold(f"{ENCODE} --smooth 9 --force").err


def test_an_input_is_never_replaced(meanfold, refused):
    meanfold(ENCODE)
    Path("link.csv").symlink_to("in.csv")
    for line in (
        "encode out/train.csv --target churn --out out/../out",
        "encode in.csv --test out/train.csv --target churn --out out",
        "apply out link.csv --out in.csv",
        "audit in.csv --target churn --html in.csv",
        "export out --onnx --out out/encoder.meanfold",
    ):
        assert "is an input" in refused(f"{line} --force")
    assert "part of the input" in refused("encode out --target churn --out out/deeper")
    assert "Cannot write into" in refused("encode in.csv --target churn --out in.csv")


def test_a_late_failure_leaves_the_old_outputs(meanfold, refused):
    meanfold(ENCODE)
    put("new.csv", "city,zip\nOslo,123\n")
    assert "'Oslo'" in refused(f"{ENCODE} --test new.csv --unseen error --seed 1 --force")


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_inside_a_query_leaves_nothing(meanfold, monkeypatch, name):
    stop, write_encoded = getattr(signal, name), commands.write_encoded

    def write_then_hang(source, *rest):
        write_encoded(source, *rest)
        timer = threading.Timer(0.1, os.kill, (os.getpid(), stop))
        timer.start()
        # DuckDB must look for signals even while its only thread is busy.
        source.work.db.execute("SET threads = 1")
        try:
            source.work.db.execute(
                "SELECT error(CAST(sum(hash(range)) AS VARCHAR)) FROM range(2_000_000_000)"
            ).fetchall()
        except duckdb.InvalidInputException:
            pytest.fail("the query ran to its end")

    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("scratch").absolute()))
    monkeypatch.setattr(commands, "write_encoded", write_then_hang)
    previous = signal.signal(stop, signal.default_int_handler)  # a background job ignores Ctrl-C
    before = contents()
    try:
        assert (
            meanfold(ENCODE, status=128 + stop).err == "stopped: no file was left half written.\n"
        )
    finally:
        signal.signal(stop, previous)
    assert contents() == before


def test_help_groups_the_options_of_encode(capsys):
    assert main(["encode", "--help"]) == 0
    sections = re.split(r"^(\w.*):$", capsys.readouterr().out, flags=re.MULTILINE)
    under = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert "--out DIR" in under["Input and output"]
    assert "--cross A,B" in under["What to encode"]
    assert "--lags 1,12" in under["Over time"]
    assert "--sep CHAR" in under["Reading files"]


def test_help_has_examples_and_loads_nothing_heavy():
    script = (
        "import sys; from meanfold.cli import main\n"
        "for name in ([], ['encode'], ['apply'], ['inspect'], ['audit'], ['export']):\n"
        "    assert main([*name, '--help']) == 0\n"
        "assert not {'numpy', 'pyarrow', 'duckdb', 'sklearn'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Example") == 6


@posix_only
def test_progress_on_a_terminal_without_pandas_or_polars(meanfold):
    assert meanfold(f"{ENCODE} --out piped").err == ""
    for library in ("pandas", "polars"):  # found first, as the folder leads the path
        put(f"{library}.py", "raise ModuleNotFoundError(name=__name__)")
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "meanfold", *ENCODE.split()],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
    assert process.returncode == 0, shown
    assert b"Reading in.csv" in shown
    assert Path("out/train.csv").read_text() == Path("piped/train.csv").read_text()
