"""What an `Aggregator` gives, row by row in plain Python."""

import math
import statistics

OF_ROWS = ["count", "since_last"]
OF_NUMBERS = ["sum", "mean", "std", "min", "max", "deviation", "ratio"]


def visible(row, history, key, window=None, delay=0, timed=True):
    alike = [other for other in history if all(other[name] == row[name] for name in key)]
    if not timed:
        return alike
    now = row["time"] - delay
    return [o for o in alike if o["time"] < now and (window is None or o["time"] >= now - window)]


def with_new_events(history, new, key):
    """A new row counts as an event unless the history already holds its level and time."""
    held = {tuple(row[name] for name in (*key, "time")) for row in history}
    return history + [row for row in new if tuple(row[n] for n in (*key, "time")) not in held]


def statistic(name, row, seen, of=None):
    if name == "count":
        return len(seen)
    if name == "since_last":
        return row["time"] - max(other["time"] for other in seen) if seen else math.nan
    values = [other[of] for other in seen if other[of] is not None]
    if name in ("nunique", "sum"):
        return len(set(values)) if name == "nunique" else math.fsum(values)
    if not values or (name in ("deviation", "ratio") and row[of] is None):
        return math.nan
    mean = statistics.fmean(values)
    if name == "deviation":
        return row[of] - mean
    if name == "ratio":
        return row[of] / mean if mean else math.nan
    return {"mean": statistics.fmean, "std": statistics.pstdev, "min": min, "max": max}[name](
        values
    )


def outputs(row, history, keys, stats, windows=None, delay=0, new=()):
    """By name. ``keys`` are tuples, ``stats`` is by column, and no windows is no past.

    ``new`` are the rows that are transformed together with this one.
    """
    found = {}
    for key in keys:
        events = with_new_events(history, new, key) if windows else history
        for window in windows or [None]:
            seen = visible(row, events, key, window, delay, timed=windows is not None)
            for of, names in stats.items():
                for name in names:
                    parts = ["_x_".join(key), *([] if name in OF_ROWS else [of]), name]
                    parts += [str(window or "all")] if windows else []
                    found["_".join(parts)] = statistic(name, row, seen, of)
    return found
