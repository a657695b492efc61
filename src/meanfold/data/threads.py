"""Running keys side by side. NumPy and Arrow release the GIL, so threads do."""

import numbers
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import Any, Generic, TypeAlias, TypeVar

import joblib

T = TypeVar("T")
Runner: TypeAlias = Callable[[Sequence[Callable[[], Any]]], list[Any]]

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
    raise ValueError(f"n_jobs must be 'auto', None, -1 or a number of threads, not {n_jobs!r}.")


def in_turn(tasks: Sequence[Callable[[], T]]) -> list[T]:
    return [task() for task in tasks]


def spare_threads(threads: int, n_tasks: int) -> Runner:
    """How one of a few tasks may run its own parts, so that no thread stands idle."""
    return partial(run_all, threads=max(threads // max(n_tasks, 1), 1))


def run_all(tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    if threads == 1 or len(tasks) <= 1:
        return in_turn(tasks)
    pool = ThreadPoolExecutor(threads, "meanfold")
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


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
