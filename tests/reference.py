"""A slow encoder that follows the written definitions row by row and shares no code with meanfold.

A scheme is a function from a row to the labels that it may see, as ``{row: factor}``.
"""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np


@dataclass
class Sees:
    level: dict
    """The rows whose labels count for the row's level, and by how much."""
    prior: list
    """The rows of which the prior is made."""
    scaled: bool = False
    counts: list | None = None
    """The rows that ``count`` counts, where they are not those of ``level``."""


def everything(n):
    return lambda i: Sees(dict.fromkeys(range(n), 1), list(range(n)))


def fold_of(number, n_folds):
    """The fold that ``Folds(n_folds, by=...)`` gives an integer, with the seed 0."""
    prime = 2147483647
    mixed = ((number % prime) * 1103515245 + 12345) % prime
    mixed = (mixed * mixed + 1013904223) % prime
    return (mixed * mixed + 1664525) % prime % n_folds


def folds(fold, group=None):
    alone = group is None or len(set(group)) == len(group)

    def sees(i):
        rows = [j for j in range(len(fold)) if fold[j] != fold[i]]
        others = [j for j in range(len(fold)) if j != i] if alone else None
        return Sees(dict.fromkeys(rows, 1), rows, scaled=True, counts=others)

    return sees


def splits(pairs):
    def sees(i):
        rows = next((list(train) for train, test in pairs if i in test), [])
        return Sees(dict.fromkeys(rows, 1), rows, scaled=True)

    return sees


def leave_one_out(n):
    return lambda i: Sees({j: 1 for j in range(n) if j != i}, list(range(n)))


def expanding(place):
    def sees(i):
        rows = [j for j in range(len(place)) if place[j] < place[i]]
        return Sees(dict.fromkeys(rows, 1), rows)

    return sees


def past(times, known, at, window=None, delay=0, half_life=None, stale="freeze"):
    labelled = [j for j in range(len(times)) if known[j]]
    end = max(times[j] for j in labelled)
    window = math.inf if window is None else window

    def sees(i):
        now = at[i] - delay
        if now > end and stale == "freeze":
            now, before = end, labelled
            inside = [j for j in before if times[j] > end - window]
        else:
            before = [j for j in labelled if times[j] < now]
            inside = [j for j in before if times[j] >= now - window]
        fade = {j: 0.5 ** ((now - times[j]) / half_life) if half_life else 1 for j in inside}
        return Sees(fade, before)

    return sees


def period_of(moment, period):
    """A number for the period of a datetime, in its own zone, that grows by 1 with each period."""
    if period == "hour":  # The hours that have passed, however the clocks were set.
        start = moment.replace(minute=0, second=0, microsecond=0)
        since = start.replace(tzinfo=None) - (start.utcoffset() or timedelta()) - datetime.min
        return since // timedelta(hours=1)
    months = moment.year * 12 + moment.month - 1
    weeks = (moment.toordinal() - moment.weekday()) // 7
    numbers = {"day": moment.toordinal(), "week": weeks, "month": months}
    return (numbers | {"quarter": months // 3, "year": moment.year})[period]


def past_periods(times, known, at, window=None, lag=None, delay=0, half_life=None, stale="freeze"):
    """Like `past`, for a window or a lag over numbers of periods."""
    labelled = [j for j in range(len(times)) if known[j]]
    following = max(times[j] for j in labelled) + 1

    def sees(i):
        now = min(at[i] - delay, following) if stale == "freeze" else at[i] - delay
        before = [j for j in labelled if times[j] < now]
        if lag is not None:
            return Sees({j: 1 for j in labelled if times[j] == at[i] - lag}, before)
        inside = [j for j in before if window is None or times[j] >= now - window]
        fade = {j: 0.5 ** ((now - times[j]) / half_life) if half_life else 1 for j in inside}
        return Sees(fade, before)

    return sees


def _plain(stat, y, w):
    """A statistic of some labels, without smoothing."""
    mean = np.average(y, weights=w)
    if stat in ("var", "std"):
        return np.average((y - mean) ** 2, weights=w)
    if stat in ("mean", "woe", "woe100"):
        return mean
    share = {"median": 0.5, "min": 0, "max": 1}.get(stat)
    return np.quantile(np.repeat(y, w.astype(int)), int(stat[1:]) / 100 if share is None else share)


def _logit(rate):
    rate = min(max(rate, 2.0**-40), 1 - 2.0**-40)
    return math.log(rate / (1 - rate))


def _trust(n, smooth):
    if n == 0:
        return 0
    if isinstance(smooth, tuple):
        return 1 / (1 + math.exp(-(n - smooth[0]) / smooth[1]))
    return n / (n + smooth)


def value(stat, path, sees, y, w, smooth, unseen=None):
    """One row's encoding. ``path`` has the set of rows of its level and of each level above it."""
    everyone = [j for j in range(len(y)) if w[j] > 0]
    visible = [j for j in sees.prior if w[j] > 0]
    scale = w.sum() / w[visible].sum() if sees.scaled and visible else 1
    if stat == "count" and sees.counts is not None and len(set(w[everyone])) == 1:
        return sum(w[j] for j in sees.counts if j in path[-1])
    totals = stat in ("count", "sum", "diff")
    prior = estimate = (
        None if totals else _plain(stat, y[visible or everyone], w[visible or everyone])
    )
    for level in path:
        rows = [j for j in sees.level if j in level and w[j] > 0]
        weights = np.array([w[j] * sees.level[j] for j in rows])
        n, s = weights.sum(), weights @ y[rows]
        if totals:
            estimate = {"count": n, "sum": s, "diff": s - (n - s)}[stat] * scale
        elif rows:
            trust = 1 if stat in ("min", "max") else _trust(n, smooth)
            above, own = estimate, _plain(stat, y[rows], weights)
            estimate = trust * own + (1 - trust) * above
            if stat.startswith("woe") and min(estimate, 1 - estimate) < 1e-13:
                estimate = (s + above) / (n + 1)
    if unseen is not None and not rows and stat != "count":
        return unseen
    if stat == "woe":
        return _logit(estimate) - _logit(prior)
    if stat == "woe100":
        return 100 * _logit(estimate)
    return math.sqrt(estimate) if stat == "std" else estimate


def rows_like(row, train, columns):
    """The training rows that agree with a row, a dict, in the given columns."""
    size = len(train[columns[0]])
    return {j for j in range(size) if all(train[name][j] == row[name] for name in columns)}


def items_of(text):
    return {item.strip() for item in (text or "").split(";")} - {""}


def item_values(stat, text, train_texts, *rest):
    """The encoding of each item of a row."""
    levels = [
        {j for j, other in enumerate(train_texts) if item in items_of(other)}
        for item in items_of(text)
    ]
    return [value(stat, [level], *rest) for level in levels or [set()]]
