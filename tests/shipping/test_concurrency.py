"""Threads, forks and Ctrl-C. A call is stopped at a chosen line, so nothing depends on timing."""

import copy
import itertools
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.estimator import transformer

PACKAGE = str(Path(mf.__file__).parent)
PATIENCE = 60
"""Seconds after which a test that hangs fails. No test waits for it otherwise."""
BEFORE_THE_SWAP = "_new_server"
"""A function that every change runs between reading the old record and setting the new."""
ROW = {"time": 9, "card": "a", "shop": "s"}


def rows(n):
    return pa.table({"time": [1] * n, "card": ["a"] * n, "shop": ["s"] * n})


def labels(n):
    return [number + 0.5 for number in range(n)]


def fitted(kind):
    keys, past = ["card", "shop"], mf.Past("time")
    estimator = {
        "aggregator": mf.Aggregator(keys, past=past),
        "encoder": mf.TargetEncoder(keys, stats="count", cv=past),
        "search": mf.AutoTargetEncoder(keys, stats="count", cv=past, max_new_columns=0),
    }[kind]
    return estimator.fit(rows(4), labels(4))


def add(estimator, n):
    getattr(estimator, "encoder_", estimator).partial_fit(rows(n), labels(n))


def count(estimator):
    """The rows that it holds, on which both keys and every way of reading must agree."""
    counts = set()
    for reader in (estimator, copy.copy(estimator), pickle.loads(pickle.dumps(estimator))):
        one, table = reader.transform_one(ROW), reader.transform(pa.Table.from_pylist([ROW]))
        counts |= {*one.values(), *(table[name][0].as_py() for name in one)}
    [agreed] = counts
    return agreed


def traced(call, at_line):
    """Run a call, with ``at_line(frame)`` before each line of meanfold."""

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line":
            at_line(frame)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return call()
    finally:
        sys.settrace(before)


@contextmanager
def stopped_in(function, call):
    """While the block runs, another thread's call stands at the first line of a function."""
    arrived, resume = threading.Event(), threading.Event()

    def at_line(frame):
        if frame.f_code.co_name == function:
            arrived.set()
            assert resume.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(traced, call, at_line)
        try:
            assert arrived.wait(PATIENCE)
            yield
        finally:
            resume.set()
        running.result()


def race(monkeypatch, first, second):
    """Start the second change when the first has read the old state but not yet set the new one.

    The first goes on once the second has either ended or found that it must wait.
    """
    settled, turn_at = threading.Event(), transformer.turn_at

    def watched(shared):
        if (lock := turn_at(shared)).acquire(blocking=False):
            lock.release()
        else:
            settled.set()
        return lock

    monkeypatch.setattr(transformer, "turn_at", watched)
    with ThreadPoolExecutor(1) as pool:
        with stopped_in(BEFORE_THE_SWAP, first):
            running = pool.submit(second)
            running.add_done_callback(lambda _: settled.set())
            assert settled.wait(PATIENCE)
        running.result()


CHANGES = {
    "partial_fit": (lambda estimator: add(estimator, 2), 6),
    "fit": (lambda estimator: estimator.fit(rows(7), labels(7)), 7),
    "trim": (lambda estimator: estimator.trim(1), 4),
    "forget": (lambda estimator: estimator.forget("card", ["b"]), 4),
}
KINDS = ["aggregator", "encoder", "search"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["partial_fit", "trim", "forget"])
def test_a_chunk_that_comes_during_another_change_is_kept(monkeypatch, kind, name):
    estimator, (change, after) = fitted(kind), CHANGES[name]
    race(monkeypatch, lambda: change(estimator), lambda: add(estimator, 10))
    assert count(estimator) == after + 10


@pytest.mark.parametrize("name", CHANGES)
def test_an_event_that_comes_during_a_change_is_kept(monkeypatch, name):
    aggregator, (change, after) = fitted("aggregator"), CHANGES[name]
    race(monkeypatch, lambda: change(aggregator), lambda: aggregator.observe(ROW | {"time": 2}))
    assert count(aggregator) == after + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CHANGES)
def test_readers_see_the_old_state_during_a_change_and_do_not_wait(kind, name):
    estimator, (change, after) = fitted(kind), CHANGES[name]
    with stopped_in(BEFORE_THE_SWAP, lambda: change(estimator)):
        assert count(estimator) == 4
    assert count(estimator) == after


def test_a_reader_that_is_adding_events_does_not_undo_a_chunk():
    aggregator = fitted("aggregator").observe(ROW | {"time": 2})
    with stopped_in("add", lambda: aggregator.transform(rows(1))):
        add(aggregator, 10)
    assert count(aggregator) == 15


def test_a_file_holds_the_parameters_and_the_levels_of_one_fit(tmp_path):
    encoder = fitted("encoder")
    with stopped_in("saved", lambda: encoder.save(tmp_path / "file")):
        encoder.set_params(keys=["shop"]).fit(rows(7), labels(7))
    loaded = mf.load(tmp_path / "file")
    assert (loaded.keys, count(loaded)) == (["card", "shop"], 4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_changes_by_itself(kind):
    estimator = fitted(kind)
    for other in (copy.copy(estimator), copy.deepcopy(estimator)):
        add(other.trim(1), 1)
        assert (count(estimator), count(other)) == (4, 5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("kind", "function", "call"),
    [
        ("aggregator", "_evidence", lambda estimator: estimator.transform_one(ROW)),
        ("aggregator", "running_sums", lambda estimator: estimator.transform_one(ROW)),
        ("aggregator", BEFORE_THE_SWAP, lambda estimator: add(estimator, 2)),
        ("encoder", "first_seen", lambda estimator: estimator.transform_one(ROW)),
        ("encoder", BEFORE_THE_SWAP, lambda estimator: add(estimator, 2)),
        ("search", BEFORE_THE_SWAP, lambda estimator: estimator.trim(1)),
    ],
)
def test_a_child_works_although_a_thread_was_in_a_call_at_the_fork(kind, function, call):
    estimator = fitted(kind)
    with stopped_in(function, lambda: call(estimator)):
        if not (child := os.fork()):
            status = 1
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(PATIENCE)
                before = count(estimator)
                add(estimator, 10)
                status = 0 if (before, count(estimator)) == (4, 14) else 2
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


def interrupted(call, line, within):
    """Whether Ctrl-C reached a call, at that one of the lines that it runs in some files."""
    lines = itertools.count()

    def at_line(frame):
        if Path(frame.f_code.co_filename).stem in within and next(lines) == line:
            raise KeyboardInterrupt

    try:
        traced(call, at_line)
    except KeyboardInterrupt:
        return True
    return False


def test_an_interrupted_event_is_whole_or_absent():
    aggregator, event, gains = fitted("aggregator"), ROW | {"time": 2}, []
    held = count(aggregator.observe(event))
    while interrupted(lambda: aggregator.observe(event), len(gains), {"events"}):
        gains.append(count(aggregator) - held)
        held += gains[-1]
    assert set(gains) == {0, 1}


@pytest.mark.parametrize("kind", ["aggregator", "encoder"])
def test_an_interrupted_chunk_is_whole_or_absent(kind):
    estimator, held, gains = fitted(kind), 4, []
    while interrupted(
        lambda: add(estimator, 2), len(gains), {"aggregator", "encoder", "record", "transformer"}
    ):
        gains.append(count(estimator) - held)
        held += gains[-1]
    assert set(gains) == {0, 2}
