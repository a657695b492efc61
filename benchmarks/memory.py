"""Peak memory of one call, in a process of its own so that no earlier call hides it. Linux only."""

import multiprocessing
import re
import warnings
from pathlib import Path


def extra_peak(run, X, y):
    """By how many MB resident memory peaks above its level with the data loaded."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (run, X, y))


def _measure(run, X, y):
    warnings.simplefilter("ignore")
    run(X[:1000], y[:1000])  # imports and thread pools are not the job's memory
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _megabytes("VmRSS")
    run(X, y)
    return _megabytes("VmHWM") - before


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6
