"""Running keys, and blocks of their rows, side by side. NumPy and Arrow release the GIL.

How work is cut into blocks never depends on the number of threads, so neither does any result.
"""

import numbers
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar
from dataclasses import dataclass
from functools import cached_property
from threading import Lock, RLock
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import joblib

from meanfold.errors import MeanfoldError

T = TypeVar("T")
R = TypeVar("R")

_WORTH_THREADS = 100_000
"""Rows below which threads mostly wait for each other."""


def thread_count(n_jobs: Any, n_rows: int) -> int:
    if isinstance(n_jobs, str) and n_jobs == "auto":
        if n_rows < _WORTH_THREADS:
            return 1
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]  # joblib sets it in workers
        cores = int(joblib.cpu_count())
        return max(min(cores, int(limit)), 1) if limit.isdigit() else cores
    if n_jobs is None or (isinstance(n_jobs, numbers.Integral) and n_jobs != 0):
        return int(joblib.effective_n_jobs(n_jobs))
    raise MeanfoldError(f"n_jobs must be 'auto', None, -1 or a number of threads, not {n_jobs!r}.")


@dataclass(frozen=True)
class _Team:
    """The threads of one `run_all`. Those that find no task left help with the others' blocks."""

    pool: ThreadPoolExecutor
    threads: int
    unfinished: set[int]
    """The numbers of the tasks. No thread counts as idle while a task is queued for one."""

    def map(self, function: Callable[[T], R], waiting: deque[T]) -> Iterator[R]:
        """Yield results in order. The caller works on a block itself rather than wait for one."""
        started: deque[Future[R]] = deque()
        while waiting or started:
            idle = max(self.threads - len(self.unfinished), 0)
            may_start = len(waiting) > 0 and len(started) <= 4 * idle  # results take memory
            # A helper holds two blocks, to have its next at hand, or its fair share of the last.
            helpers_share = idle * min(2, len(waiting) / (idle + 1))
            if may_start and sum(not each.done() for each in started) < helpers_share:
                started.append(self.pool.submit(function, waiting.popleft()))
            elif may_start and not (started and started[0].done()):
                started.append(Future())
                # Outside the team, or parts of this block would queue behind the helpers' blocks.
                started[-1].set_result(Context().run(function, waiting.popleft()))
            else:
                yield started.popleft().result()


_team: ContextVar[_Team | None] = ContextVar("team", default=None)


def run_all(tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    if threads == 1:
        return [task() for task in tasks]
    # A single task runs on the caller's thread, where warnings name the user's line.
    is_alone = len(tasks) == 1
    team = _Team(ThreadPoolExecutor(threads - is_alone, "meanfold"), threads, {*range(len(tasks))})

    def run(number: int) -> T:
        token = _team.set(team)
        try:
            return tasks[number]()
        finally:
            _team.reset(token)
            team.unfinished.remove(number)

    try:
        return [run(0)] if is_alone else list(team.pool.map(run, range(len(tasks))))
    finally:
        team.pool.shutdown(cancel_futures=True)


def shared_map(function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
    """``map``. Within a task of `run_all`, idle threads work a few blocks ahead of the caller."""
    team = _team.get()
    return team.map(function, deque(blocks)) if team and len(blocks) > 1 else map(function, blocks)


def for_each(function: Callable[[T], object], blocks: Sequence[T]) -> None:
    """`shared_map` for a function that writes its result.

    A thread takes many blocks in a row, or two would wait for the same fresh page of memory.
    """
    team = _team.get()
    step = len(blocks) // (4 * team.threads if team else 1) + 1
    runs = [blocks[start : start + step] for start in range(0, len(blocks), step)]
    list(shared_map(lambda run: list(map(function, run)), runs))


class Once(Generic[T]):
    """A value that the first thread to need it computes, while any others wait."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self._lock = compute, Lock()
        self._value: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self._value:
                self._value.append(self._compute())
        return self._value[0]


_locks: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()


def turn_at(shared: object) -> RLock:
    """The lock of an object. It is kept here, so that no copy or pickle takes it along."""
    return _locks.get(shared) or _locks.setdefault(shared, RLock())


def _renew_locks() -> None:
    _locks.clear()
    if sys.version_info >= (3, 12):
        return
    # Python 3.11 gives each cached property a lock, which all instances of the class share.
    for name, module in list(sys.modules.items()):
        if name.startswith("meanfold."):
            for kind in (value for value in vars(module).values() if isinstance(value, type)):
                for attribute in vars(kind).values():
                    if isinstance(attribute, cached_property):
                        vars(attribute)["lock"] = RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)
