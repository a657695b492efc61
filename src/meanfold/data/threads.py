"""Sharing one job among threads, and taking turns at an object that threads share.

`run_all` runs tasks, such as one for each key, side by side; NumPy and Arrow release the GIL.
In a task, `shared_map` and `for_each` hand blocks of rows to the threads that have no task left.
How work is cut into blocks never depends on the number of threads, so neither does any result.

`turn_at` gives the lock under which an estimator is changed.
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
from types import ModuleType
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import joblib

from meanfold.errors import ParameterError

T = TypeVar("T")
R = TypeVar("R")

_WORTH_THREADS = 100_000
"""With fewer rows than this, threads mostly wait for each other."""
_RESULTS_AHEAD = 4
"""How many blocks each idle thread may work ahead of the caller, as results take memory."""


def thread_count(n_jobs: object, n_rows: int) -> int:
    """Return how many threads the parameter ``n_jobs`` stands for, on so many rows."""
    if isinstance(n_jobs, str) and n_jobs == "auto":
        if n_rows < _WORTH_THREADS:
            return 1
        # joblib sets this variable in its workers, so that they do not all take every core.
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
        cores = int(joblib.cpu_count())
        return max(min(cores, int(limit)), 1) if limit.isdigit() else cores
    if n_jobs is None or (isinstance(n_jobs, numbers.Integral) and n_jobs != 0):
        return int(joblib.effective_n_jobs(n_jobs))
    raise ParameterError(
        "`n_jobs` must be 'auto', None, -1 or a number of threads, not {value!r}.",
        "Correct it.",
        parameter="n_jobs",
        value=n_jobs,
    )


@dataclass(frozen=True)
class _Team:
    """The threads of one `run_all`. Those that find no task left help with the others' blocks."""

    pool: ThreadPoolExecutor
    threads: int
    unfinished: set[int]
    """The numbers of the tasks that are running or queued. Each keeps one thread from helping."""

    def map(self, function: Callable[[T], R], waiting: deque[T]) -> Iterator[R]:
        """Yield results in order. The caller works on a block itself rather than wait for one."""
        started: deque[Future[R]] = deque()
        while waiting or started:
            idle = max(self.threads - len(self.unfinished), 0)
            may_start = len(waiting) > 0 and len(started) <= _RESULTS_AHEAD * idle
            # A helper holds two blocks, to have its next at hand, or its fair share of the last.
            helpers_share = idle * min(2, len(waiting) / (idle + 1))
            n_with_helpers = sum(not future.done() for future in started)
            next_is_ready = len(started) > 0 and started[0].done()
            if may_start and n_with_helpers < helpers_share:
                started.append(self.pool.submit(function, waiting.popleft()))
            elif may_start and not next_is_ready:
                # The caller takes a block itself. It runs in an empty context, outside the team,
                # or else parts of this block would queue behind the helpers' blocks.
                started.append(Future())
                started[-1].set_result(Context().run(function, waiting.popleft()))
            else:
                yield started.popleft().result()


_team: ContextVar[_Team | None] = ContextVar("team", default=None)


def run_all(tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Run tasks on so many threads, and return their results in order."""
    if threads == 1:
        return [task() for task in tasks]
    # A single task runs on the caller's thread, where warnings name the user's line.
    is_alone = len(tasks) == 1
    pool = ThreadPoolExecutor(threads - 1 if is_alone else threads, "meanfold")
    team = _Team(pool, threads, unfinished=set(range(len(tasks))))

    def run(number: int) -> T:
        token = _team.set(team)
        try:
            return tasks[number]()
        finally:
            _team.reset(token)
            team.unfinished.remove(number)

    try:
        return [run(0)] if is_alone else list(pool.map(run, range(len(tasks))))
    finally:
        pool.shutdown(cancel_futures=True)


def shared_map(function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
    """Map a function over blocks. In a task of `run_all`, idle threads work a few blocks ahead."""
    team = _team.get()
    if team is None or len(blocks) <= 1:
        return map(function, blocks)
    return team.map(function, deque(blocks))


def for_each(function: Callable[[T], object], blocks: Sequence[T]) -> None:
    """Call a function that writes its own result on every block, sharing as `shared_map` does.

    A thread takes many blocks in a row, or two would wait for the same fresh page of memory.
    """
    team = _team.get()
    if team is None:
        for block in blocks:
            function(block)
        return
    step = len(blocks) // (4 * team.threads) + 1
    runs = [blocks[start : start + step] for start in range(0, len(blocks), step)]
    list(shared_map(lambda run: list(map(function, run)), runs))


class Once(Generic[T]):
    """A value that the first thread to need it computes, while any others wait."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute
        self._lock = Lock()
        self._value: list[T] = []  # It is empty until the value is known, which may be None.

    def __call__(self) -> T:
        with self._lock:
            if not self._value:
                self._value.append(self._compute())
        return self._value[0]


_locks: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()


def turn_at(shared: object) -> RLock:
    """Return the lock of an object. It is kept here, so that no copy or pickle takes it along."""
    return _locks.get(shared) or _locks.setdefault(shared, RLock())


def _renew_locks() -> None:
    """Give a forked child new locks, as a fork copies locks but not the threads that hold them.

    That is sound because whatever a turn changes becomes visible in a single assignment. For the
    same reason, Ctrl-C leaves no change half made.
    """
    _locks.clear()
    if sys.version_info < (3, 12):
        # Python 3.11 gives each cached property a lock, which all instances of the class share.
        for name, module in list(sys.modules.items()):
            if name.startswith("meanfold."):
                _renew_locks_of_cached_properties(module)


def _renew_locks_of_cached_properties(module: ModuleType) -> None:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    for class_ in classes:
        for attribute in vars(class_).values():
            if isinstance(attribute, cached_property):
                vars(attribute)["lock"] = RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)
