"""What a job of ``everything.py`` is, and the rows that the jobs share."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from workload import workload

KEYS = ["key0", "key1", "key2"]
LEVELS = (50, 20_000, 200_000)
MOST_RUNS = 30
RELEASE = "0.2.0"
LIBRARIES = {"scikit-learn", "category_encoders", "optbinning"}
"""These draw their own folds or have their own formulas, so their numbers are not checked."""

_scratch = tempfile.TemporaryDirectory()
FOLDER = Path(_scratch.name)


@dataclass(frozen=True)
class Race:
    """The calls to time, with their data at hand."""

    own: Callable
    others: dict[str, Callable] = field(default_factory=dict)
    expected: Callable | None = None
    """What code by hand must give: meanfold's result with the same folds and smoothing."""
    calls: int = 1
    """How often each side does the job in one run."""


@dataclass(frozen=True)
class Job:
    name: str
    prepare: Callable[[int], Race]
    """Takes the number of rows."""
    limit: float | None = None
    """Where the other side is a baseline and no alternative: how many times its time is allowed."""
    against_release: bool = False
    """Whether the baseline is the same call in the last release."""
    fewest_rows: int = 0
    most_rows: float = np.inf

    def goal(self, rows):
        if self.limit:
            return self.limit if rows >= min(50_000, self.most_rows) else None
        return 0.5 if rows >= 1_000_000 else 1 if rows >= 50_000 else None


JOBS: dict[str, Job] = {}


def job(name, *arguments, **details):
    """Register a function of the number of rows, after ``arguments``, that returns a `Race`."""

    def register(prepare):
        JOBS[name] = Job(name, partial(prepare, *arguments), **details)
        return prepare

    return register


@cache
def table(rows, text=True):
    """A polars frame of three keys, a binary ``y``, and the other columns that jobs need."""
    keys, y = workload(rows, text=text, levels=LEVELS)
    rng = np.random.default_rng(1)
    time = np.datetime64("2024-01-01", "us") + rng.integers(365 * 86_400, size=rows) * 10**6
    return pl.from_pandas(keys).with_columns(
        y=y,
        amount=rng.lognormal(3 + y, 1),
        weight=rng.uniform(0.5, 2, rows),
        time=time,
        id=np.arange(rows),
        user=rng.integers(rows // 10, size=rows),
    )


def columns(rows, *others):
    """The keys, and some other columns."""
    return table(rows).select(*KEYS, *others)


KINDS = {
    "pandas, text": lambda rows: columns(rows).to_pandas(),
    "pandas, objects": lambda rows: columns(rows).to_pandas().astype(object),
    "pandas, categoricals": lambda rows: columns(rows).to_pandas().astype("category"),
    "pandas, integers": lambda rows: table(rows, text=False)[KEYS].to_pandas(),
    "polars, text": columns,
    "polars, categoricals": lambda rows: columns(rows).cast(pl.Categorical),
    "polars, integers": lambda rows: table(rows, text=False)[KEYS],
    "Arrow, text": lambda rows: columns(rows).to_arrow(),
    "NumPy, integers": lambda rows: table(rows, text=False)[KEYS].to_numpy(),
    "NumPy, objects": lambda rows: columns(rows).to_numpy(),
}
"""The keys alone, in each kind of table."""
