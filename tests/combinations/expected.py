"""What the row-by-row references say that a case gives, as lists of numbers by output name.

An output that they cannot work out is left out. The tests then compare it with memory alone.
"""

import math
from functools import cache

import numpy as np
import pyarrow as pa
from sklearn.base import clone

import aggregates_reference
import meanfold as mf
import reference
from combinations.cases import AggregatorCase, weight_of
from combinations.factors import AMOUNT, ID, TIME

NO_EFFECT = 1e5
"""An alpha above this, on so few rows, is the one that stands for no effect."""


def of_training_rows(case, estimator):
    if isinstance(case, AggregatorCase) or case.scheme.past is not None:
        return of_new_rows(case, estimator, case.rows, case.rows)
    if case.scheme.sees:
        sees = case.scheme.sees(case.rows)
    elif case.weights.are_counts and not case.scheme.groups:
        return {}  # The observations of one row are dealt to several folds.
    else:
        sees = _drawn_folds(case)
    if case.key.manual in ("Joint", "Tokens", "OptimalBins"):
        return _by_refitting(case, estimator, sees)
    return _encoded(case, estimator, case.rows, case.rows, {"": sees})


def of_new_rows(case, estimator, history, rows, *, alone=False):
    """What ``transform`` gives the rows or, if each comes ``alone``, ``transform_one``."""
    if isinstance(case, AggregatorCase):
        return _aggregated(case, history, rows, alone=alone)
    if case.scheme.past is None:
        return _encoded(case, estimator, history, rows, {"": reference.everything(len(history))})
    rule = dict(case.scheme.past)
    counts_from = rule.pop("known", TIME)
    times, at = [row[counts_from] for row in history], [row[TIME] for row in rows]
    labelled = [weight_of(row) > 0 for row in history]
    past = reference.past_periods if rule.pop("lags", None) else reference.past
    schemes = {
        suffix: past(times, labelled, at, **rule | window)
        for suffix, window in case.windows().items()
    }
    return _encoded(case, estimator, history, rows, schemes)


def _drawn_folds(case):
    """Find the folds by their priors, which random weights make distinct."""
    probe = mf.TargetEncoder([mf.Exact(ID)], cv=case.scheme.cv, smooth=0, remainder="drop")
    probe.set_params(pos_label=case.target.pos_label)
    jitter = np.random.default_rng(0).uniform(1, 2, len(case.rows))
    weights = {"sample_weight": jitter * [weight_of(row) for row in case.rows]}
    priors = probe.fit_transform(**case.training(case.rows, pa.table) | weights)
    folds = priors.column(0).to_numpy().round(10)
    groups = [row[case.scheme.groups or ID] for row in case.rows]
    assert len(set(folds)) == case.scheme.cv
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    return reference.folds(folds, groups)


def _by_refitting(case, encoder, sees):
    """A key that is fitted again in every fold gives what a fit on the visible rows gives."""
    if case.smooth == "auto" or case.min_count > 1 or case.unseen == "error" or case.is_search:
        return {}  # These go by all training rows.

    @cache
    def fitted_on(visible):
        rows = [case.rows[j] for j in visible]
        return clone(encoder).set_params(cv=2).fit(**case.training(rows, groups=False))

    expected = {}
    for i, record in enumerate(case.arrow(case.rows).to_pylist()):
        visible = tuple(sees(i).prior)
        if len(visible) < len(case.rows) / 2:  # So few rows may lack a class.
            return {}
        for name, value in fitted_on(visible).transform_one(record).items():
            if not {"sum", "diff", "count"} & set(name.split("_")):  # Totals are scaled up.
                expected.setdefault(name, []).append(value)
    return expected


def _encoded(case, encoder, history, rows, schemes):
    """``schemes`` has the reference's scheme for each window."""
    expected = {}
    for key, levels in case.key.levels.items():
        paths = _paths(case, levels, history, rows)
        for window, sees in schemes.items():
            seen = [sees(i) for i in range(len(rows))]
            for measure, formula in _formulas(case, encoder, history, key, window).items():
                values = [[formula(path, seen[i]) for path in paths[i]] for i in range(len(rows))]
                name = f"{key}_{measure}{window}"
                if case.key.manual == "Items":
                    for summary in ("mean", "min", "max", "std"):
                        expected[f"{name}_{summary}"] = [*map(getattr(np, summary), values)]
                else:
                    expected[name] = [value for [value] in values]
    return expected


def _formulas(case, encoder, history, key, window):
    """By statistic and class, a function of a row's levels and of the labels that it may see."""
    weights = np.array([weight_of(row) for row in history], float)
    labels = {
        ending: np.array([number(row) if weight_of(row) else 0 for row in history], float)
        for ending, number in case.target.outputs.items()
    }
    unseen = None if isinstance(case.unseen, str) else case.unseen
    smooth = case.smooth
    if isinstance(smooth, mf.Sigmoid):
        smooth = smooth.midpoint, smooth.width

    def textbook(stat, y):
        # For an extreme the reference repeats each row by its weight, which must then be whole.
        w = np.ceil(weights) if stat in ("min", "max") else weights
        return lambda path, sees: reference.value(stat, path, sees, y, w, smooth, unseen)

    def auto(ending):
        is_recent = any(case.windows()[window].values()) or "half_life" in (case.scheme.past or {})
        alphas, centres = encoder.smooth_[key], np.ravel(encoder.target_mean_)
        alphas = alphas.values() if case.has_several_targets else [alphas] * len(labels)

        def mean(path, sees):
            if unseen is not None and not any(weights[j] for j in path[0] & sees.level.keys()):
                return unseen
            means = {}
            for (name, y), alpha, centre in zip(labels.items(), alphas, centres, strict=True):
                means[name] = _auto_mean(path[0], sees, y, weights, alpha, centre, is_recent)
                if set(y) <= {0, 1}:
                    means[name] = np.clip(means[name], 0, 1)
            is_multiclass = case.target.has_classes and not case.target.is_binary
            return means[ending] / (sum(means.values()) if is_multiclass else 1)

        return mean

    formulas = {}
    for stat in case.stats:
        if stat == "count":
            formulas[stat] = textbook(stat, weights)
        elif stat in ("median", "q25") and not case.weights.are_repeats:
            continue
        elif smooth != "auto" or stat in ("sum", "diff", "min", "max"):
            formulas |= {stat + ending: textbook(stat, y) for ending, y in labels.items()}
        elif stat == "mean" and len(case.key.levels[key]) == 1:
            formulas |= {stat + ending: auto(ending) for ending in labels}
    return formulas


def _auto_mean(level, sees, y, w, alpha, centre, is_recent):
    """The mean under "auto", given the alpha and the centre that the encoder reports."""
    weights = {j: w[j] * factor for j, factor in sees.level.items() if j in level and w[j] > 0}
    if not weights or alpha > NO_EFFECT:
        return centre
    prior = centre if is_recent else np.average(y[sees.prior], weights=w[sees.prior])
    n, s = sum(weights.values()), sum(weight * y[j] for j, weight in weights.items())
    return centre + n / (n + alpha) * (s / n - prior)


def _paths(case, levels, history, rows):
    """For each row and each of its items, the rows of its level and of the levels above it."""

    def is_large(places):
        return case.min_count == 1 or sum(case.size(history[j]) for j in places) >= case.min_count

    members = [case.members(level, history) for level in levels]
    large = [{k: places for k, places in each.items() if is_large(places)} for each in members]
    if case.key.manual == "Items":
        return [[[large[0].get(item, set())] for item in levels[0](row) or [None]] for row in rows]
    pool = set().union(*(places for places in members[0].values() if not is_large(places)))
    if case.unseen != "prior" or not is_large(pool):
        pool = set()
    stand_ins = [pool] + [set()] * (len(levels) - 1)
    depths = list(zip(levels, large, stand_ins, strict=True))
    return [[[known.get(level(row), other) for level, known, other in depths]] for row in rows]


def _aggregated(case, history, rows, *, alone):
    def event(row, level):
        amount = None if row[AMOUNT] is None else float(row[AMOUNT])
        return {"level": level(row), "time": row[TIME], "amount": amount}

    expected = {}
    for key, [level] in case.key.levels.items():
        events, asked = ([event(row, level) for row in each] for each in (history, rows))
        if not set(case.stats) & set(aggregates_reference.OF_ROWS):
            events = [each for each in events if each["amount"] is not None]
        are_events = case.options.get("new_rows") != "queries"
        if case.scheme.past is not None and are_events and not alone:
            events = aggregates_reference.with_new_events(events, asked, ["level"])
        for suffix, window in case.windows().items():
            for stat in case.stats:
                of = "" if stat in aggregates_reference.OF_ROWS else f"_{AMOUNT}"
                values = [_aggregate(case, stat, row, events, window) for row in asked]
                expected[f"{key}{of}_{stat}{suffix}"] = values
    return expected


def _aggregate(case, stat, row, events, window):
    rule, timed = case.scheme.past or {}, case.scheme.past is not None
    # A lag is a window of one period, which ends so long before the row.
    length, delay = (
        (1, window["lag"] - 1) if "lag" in window else (window["window"], rule.get("delay", 0))
    )
    seen = aggregates_reference.visible(row, events, ["level"], length, delay, timed)
    if stat == "since_last":
        return aggregates_reference.statistic(stat, row, seen) * (
            1 if case.lags else case.clock.seconds
        )
    if stat != "count":
        seen = [other for other in seen if other["amount"] is not None]
    weights = [0.5 ** ((row["time"] - o["time"]) / rule.get("half_life", math.inf)) for o in seen]
    if stat == "count":
        return sum(weights)
    amounts = np.array([other["amount"] for other in seen])
    if stat == "sum":
        return np.dot(weights, amounts)
    if stat in ("nunique", "min", "max") or not seen:
        return aggregates_reference.statistic(stat, row, seen, "amount")
    mean, amount = np.average(amounts, weights=weights), np.float64(row["amount"])
    return {
        "mean": mean,
        "std": np.average((amounts - mean) ** 2, weights=weights) ** 0.5,
        "deviation": amount - mean,
        "ratio": amount / mean if abs(mean) > 1e-12 else math.nan,
    }[stat]
