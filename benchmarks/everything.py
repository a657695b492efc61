"""Every feature of meanfold beside what a user would pick instead, worst first.

    python benchmarks/everything.py [WORD ...] [--rows 1000 50000 1000000] [--list]

Every side runs on one thread, and is measured in CPU time. The jobs are in the modules
``everything_*.py``, and the code by hand is in ``peers.py``.
"""

import os

# The libraries read these as they are imported.
os.environ.update(
    OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", POLARS_MAX_THREADS="1"
)

import argparse
import gc
import resource
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import everything_engines  # noqa: F401
import everything_fitted  # noqa: F401
import everything_training  # noqa: F401
from everything_jobs import JOBS, LIBRARIES, MOST_RUNS, RELEASE
from workload import print_row, seconds

SIZES = (1_000, 50_000, 1_000_000)
CHECKED_ROWS = 20_000
FAR_BEHIND = 2.5
"""From 50,000 rows on, an alternative that takes so many times the fastest one is not run again."""


@dataclass(frozen=True)
class Result:
    own: float
    others: dict[str, float]
    goal: float | None
    """The largest share of the fastest alternative's time that meanfold should take."""

    @property
    def ratio(self):
        return self.own / min(self.others.values())

    @property
    def shortfall(self):
        return self.ratio / self.goal if self.others and self.goal else 0

    def __str__(self):
        if not self.others:
            return seconds(self.own)
        ratio = f"{self.ratio:,.0f}x" if self.ratio >= 10 else f"{self.ratio:#.2g}x"
        ratio = f"**{ratio}**" if self.shortfall > 1 else ratio
        return f"{seconds(self.own)}, {ratio} {min(self.others, key=self.others.get)}"


def cpu_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_times(runs, budget, rows):
    """The best CPU time of each run. They take turns, each until it has used up the budget.

    On fewer than a million rows the budget is smaller, and leaves out the first run, which may
    import a library.
    """
    times = {name: [] for name in runs}
    budget, first_counted = budget * (rows / 1e6) ** 0.4, int(rows < 1_000_000)
    gc.collect()
    for _ in range(MOST_RUNS):
        for name, run in runs.items():
            if sum(times[name][first_counted:]) < budget:
                start = cpu_time()
                run()
                times[name].append(cpu_time() - start)
    return {name: min(own) for name, own in times.items()}


def check(job):
    """Stop unless the code by hand gives meanfold's numbers, column for column."""
    race = job.prepare(CHECKED_ROWS)
    by_hand = {name: run for name, run in race.others.items() if name not in LIBRARIES}
    if race.expected is None or not by_hand:
        return
    expected = np.asarray(race.expected(), float)
    for name, run in by_hand.items():
        found = np.asarray(run(), float)
        # Code by hand takes one prior for all folds, which moves each value a little.
        if found.shape != expected.shape or not (
            np.array_equal(np.isnan(found), np.isnan(expected))
            and np.all(np.nanmean(abs(found - expected), 0) <= 0.05 * np.nanstd(expected, 0))
        ):
            sys.exit(f"{job.name}: {name} does not give the same numbers")


def time_in_release(job, rows, release):
    """The time of meanfold's side in another copy of the package."""
    command = [sys.executable, __file__, job.name, "--rows", str(rows), "--own-time"]
    environment = os.environ | {"PYTHONPATH": release}
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def measure(job, sizes, options):
    """The job's result at each size that it takes."""
    results, dropped = {}, set()
    for rows in sizes:
        if not job.fewest_rows <= rows <= job.most_rows:
            continue
        race = job.prepare(rows)
        others = {name: run for name, run in race.others.items() if name not in dropped}
        times = best_times({"meanfold": race.own, **others}, options.budget, rows)
        times = {name: each / race.calls for name, each in times.items()}
        own = times.pop("meanfold")
        if job.against_release and options.release:
            times[RELEASE] = time_in_release(job, rows, options.release)
        if rows >= 50_000:
            dropped |= {name for name in times if times[name] > FAR_BEHIND * min(times.values())}
        results[rows] = Result(own, times, job.goal(rows))
        listed = "".join(f", {name} {seconds(each)}" for name, each in times.items())
        print(f"{job.name}, {rows:,} rows: {seconds(own)}{listed}", file=sys.stderr, flush=True)
    return results


def print_table(title, found, sizes):
    """Print the jobs that are furthest from their goal first."""
    if not found:
        return
    print(f"\n{title}\n")
    print_row("Job", *(f"{rows:,} rows" for rows in sizes), header=True)
    for name in sorted(found, key=lambda name: -max(r.shortfall for r in found[name].values())):
        print_row(name, *(found[name].get(rows, "") for rows in sizes))


def report(found, sizes):
    alternatives, limits, alone = {}, {}, {}
    for job, results in found.items():
        if results and not any(result.others for result in results.values()):
            alone[job.name] = results
        elif results and job.limit:
            limits[f"{job.name} (limit {job.limit:g}x)"] = results
        elif results:
            alternatives[job.name] = results
    print("meanfold's time, and its ratio to the other side's. Bold misses the goal.")
    print_table("Beside the fastest alternative:", alternatives, sizes)
    print_table("Beside a baseline, with a limit:", limits, sizes)
    print_table("With nothing to compare:", alone, sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="run the jobs whose names contain one of these")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--list", action="store_true", help="only name the jobs")
    parser.add_argument("--budget", type=float, default=0.6, help="seconds a side, at 1M rows")
    parser.add_argument("--release", metavar="SRC", help=f"the src folder of {RELEASE}")
    parser.add_argument("--own-time", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    if options.own_time:
        race = JOBS[options.words[0]].prepare(options.rows[0])
        print(best_times({"own": race.own}, options.budget, options.rows[0])["own"] / race.calls)
        return
    words = [word.lower() for word in options.words] or [""]
    jobs = [job for job in JOBS.values() if any(word in job.name.lower() for word in words)]
    if options.list:
        print(*(job.name for job in jobs), sep="\n")
        return
    gc.freeze()  # so that no collection walks through the libraries
    sizes, found = sorted(options.rows), {}
    for job in jobs:
        if job.fewest_rows <= CHECKED_ROWS:
            check(job)
        found[job] = measure(job, sizes, options)
    report(found, sizes)


if __name__ == "__main__":
    main()
