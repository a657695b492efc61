"""Encoders as a release saves them, with the outputs that it gave.

``make golden`` writes those of the current format. Once it is released, later releases must read
those files, so they are never written again.
"""

import pickle
import warnings
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

import meanfold as mf
from meanfold.storage.archive import VERSION

FILES = Path(__file__).parent / "shipping" / "files"


def rows(seed, n, later):
    """With ``later``, there are also new levels and later times."""
    random = Random(seed).random  # the one generator whose stream Python promises to keep

    def draw(*values, dtype=None):
        return pd.Series([values[int(random() * len(values))] for _ in range(n)], dtype=dtype)

    day = draw(*range(10 + 6 * later))
    X = pd.DataFrame(
        {
            "text": draw("a", "it's", "🙂", "", None, f"rare{later}"),
            "number": draw(1, -7, 2**53 + 1, 2 + later, None, dtype="Int64"),
            "ratio": draw(0.1, 1.0, np.nan, 3.0 + later, dtype="float32"),
            "flag": draw(True, False),
            "mixed": draw(1, "1", 2.5, None, f"m{later}", dtype=object),
            "date": draw(date(2024, 1, 1), date(2024, 1, 2 + later), None),
            "zoned": draw(*(datetime(2024, 1, 1, h + later, tzinfo=UTC) for h in (1, 2))),
            "cut": pd.cut(draw(1, 15, 25), [0, 10, 20, 30]),
            "lists": draw([1, 2], [2, 3], [], None, [4 + later]),
            "x": draw(-2.0, -0.5, 0.0, 0.7, np.inf, None),
            "top": draw("n", "s", f"w{later}"),
            "low": draw("i", "j", None, f"k{later}"),
            "tags": draw("u;v", " v ;w", "", None, f"z{later};u"),
            "id": range(n),
            "day": day,
            "when": [datetime(2024, 1, 1) + timedelta(days=days) for days in day],
        }
    )
    amount = draw(*np.linspace(0, 2, 41)) + 2 * (X["top"] == "n") + (X["low"] == "i") + day / 9
    labels = {
        "binary": (amount > 2.5).astype(int),
        "classes": pd.cut(amount, [-1, 2, 3, 9], labels=["<30", "low, slow", "a: b"]).astype(str),
        "one class": pd.Series(["no"] * n),
        "amount": amount + 1000,
        "gaps": amount.mask(draw(True, False, False, False)),
        "several": pd.DataFrame({"z": amount, "b": amount > 2.5}),
    }
    weights = {None: None, "whole": draw(0, 1, 700, 3000), "fractional": draw(0.2, 0.5, 1.7)}
    return X, labels, weights


VALUES = ["text", "number", "ratio", "flag", "mixed", "date", "zoned", "cut", "lists"]
KEYS = [
    "text",
    ("flag", mf.Bins("x", [0])),
    mf.Bins("x", 3),
    mf.Hierarchy("top", "low"),
    mf.Items("tags", ";", ["mean", "min", "max", "std", "sum"]),
]
JOINT = mf.Joint("text", mf.Bins("x", 2), mf.Cross("top", "low"))
ODDS = ["mean", "woe", "woe100", "diff", "sum", "count"]
SPREAD = ["mean", "var", "std", "median", "q10", "min", "max"]
WEEKS = mf.Past("when", window=[timedelta(days=2), None], delay="1d")

# name: parameters, target, weights
CASES = {
    "values": ({"keys": VALUES}, "binary", None),
    "odds": ({"stats": ODDS, "cv": mf.Folds(3, by="id")}, "binary", "whole"),
    "classes": ({"stats": ["mean", "woe"], "cv": mf.LeaveOneOut()}, "classes", None),
    "one-class": ({"keys": "text"}, "one class", None),
    "spread": ({"stats": SPREAD, "cv": mf.Folds(column="day")}, "amount", "fractional"),
    "spread-fixed": ({"stats": SPREAD, "cv": TimeSeriesSplit(3), "smooth": 2}, "amount", "whole"),
    "several": ({"stats": {"text": ["mean", "sum"]}, "keep": True}, "several", None),
    "sigmoid": ({"smooth": mf.Sigmoid(3, 2), "cv": mf.Expanding(), "unseen": -1}, "binary", None),
    "joint": ({"keys": ["text", JOINT], "drop_class": "last"}, "classes", "fractional"),
    "past": ({"stats": ["mean", "sum", "count", "std"], "cv": WEEKS}, "gaps", None),
    "past-classes": ({"stats": ["mean", "woe"], "cv": mf.Past("day")}, "classes", None),
    "decay": (
        {"stats": ODDS, "cv": mf.Past("day", window=4, half_life=2.5, stale="literal")},
        "binary",
        "fractional",
    ),
}
DATES = [
    mf.Days("when"),
    mf.Days("zoned"),
    mf.Calendar("when", "weekday"),
    mf.Calendar("date", "day"),
    ("top", mf.Calendar("zoned", "hour")),
]
TEXTS = ["text", mf.Tokens("text"), mf.Tokens("tags", name="words")]
CHOSEN = [
    mf.OptimalBins("x", max_bins=3),
    mf.OptimalBins("text", max_bins=2),
    mf.Exact("day"),
    mf.Bins("day", [5], special=[9]),
]
LATE = mf.Past("day", known="reported", window=[3, None], blur=0.1)
SINCE_VERSION_2 = {
    "chosen-bins": ({"keys": CHOSEN, "stats": ["mean", "woe"]}, "binary", None),
    "small-levels": ({"stats": ["mean", "count"], "min_count": 25}, "amount", None),
    "late-labels": ({"stats": ["mean", "diff", "woe"], "cv": LATE}, "binary", None),
    "windows": ({"stats": ["mean", "std"], "cv": mf.Past("day", window=[2, 5])}, "amount", None),
    "half-life": ({"cv": mf.Past("when", half_life="2d")}, "amount", None),
    "window-classes": ({"cv": mf.Past("day", window=3)}, "classes", None),
    "dates": ({"keys": DATES, "stats": ["mean", "count"], "smooth": 2}, "amount", None),
    "tokens": ({"keys": TEXTS}, "amount", None),
    "tokens-classes": ({"keys": TEXTS, "smooth": 2}, "classes", "fractional"),
}
ALL_CASES = CASES | SINCE_VERSION_2
NEW = rows(1, 24, later=1)[0]


def train(name):
    params, target, weight = ALL_CASES[name]
    X, labels, weights = rows(0, 120, later=0)
    weight_type = "frequency" if weight == "whole" else "auto"
    if params.get("cv") == LATE:
        X["reported"] = X["day"] + X["id"] % 3
    encoder = mf.TargetEncoder(**{"keys": KEYS, "weight_type": weight_type} | params)
    encoder.fit_transform(X, labels[target], weights[weight])
    return encoder


def aggregator():
    numbers = ["count", "since_last", "sum", "mean", "std", "min", "max", "deviation", "ratio"]
    stats = {"ratio": numbers, "low": "nunique"}
    fitted = mf.Aggregator(["text", ("top", "flag")], stats=stats, past=WEEKS)
    return fitted.fit(rows(0, 120, later=0)[0]).trim(datetime(2023, 12, 29))


def aggregator_of_all_rows():
    stats = ["count", "sum", "mean", "std", "min", "max", "deviation", "ratio"]
    return mf.Aggregator(["text", ("top", "flag")], "ratio", stats=stats).fit(rows(0, 120, 0)[0])


def aggregator_with_observed_events():
    past = mf.Past("day", window=[3, None], half_life=2)
    fitted = mf.Aggregator("top", "ratio", stats=["count", "sum", "mean", "std"], past=past)
    fitted.fit(rows(0, 120, later=0)[0])
    for day in (10, 11):
        fitted.observe({"top": "n", "ratio": day / 4, "day": day})
    return fitted


def in_chunks():
    """An encoder that was never settled, and so estimates its smoothing again with each chunk."""
    X, labels, _ = rows(0, 120, later=0)
    encoder = mf.TargetEncoder(KEYS[:2], cv=mf.Past("day", window=[3, None]))
    for chunk in (slice(60), slice(60, None)):
        encoder.partial_fit(X[chunk], labels["amount"][chunk])
    return encoder


def refreshed(encoder):
    """Give an encoder of the target "amount" more rows, with new levels and later times."""
    X, labels, _ = rows(2, 40, later=1)
    return encoder.partial_fit(X, labels["amount"])


ESTIMATORS = {name: partial(train, name) for name in ALL_CASES} | {
    "aggregator": aggregator,
    "aggregator-all-rows": aggregator_of_all_rows,
    "aggregator-observed": aggregator_with_observed_events,
    "chunks": in_chunks,
}
REFRESHED = ["windows", "half-life", "small-levels", "chunks"]
"""The files whose outputs are also kept as they are after `refreshed`."""


def outputs(encoder):
    return encoder.transform(NEW)[list(encoder.transform_one(NEW.iloc[0].to_dict()))]


def to_pickle():
    """Estimators that hold no object of another library, whose pickles could go out of date."""
    X, labels, _ = rows(0, 120, later=0)
    auto = mf.AutoTargetEncoder(["top", mf.Bins("x", 2)]).fit(X[["top", "x"]], labels["binary"])
    del auto.report_  # a frame
    fitted = train("past").set_params(smooth=mf.Sigmoid(3, 2))
    fitted.notes_ = {"rows": 120}
    return {"fitted": fitted, "unfitted": mf.TargetEncoder([*KEYS, JOINT], cv=WEEKS), "auto": auto}


def aggregators_to_pickle():
    unfitted = mf.Aggregator("top", "ratio", stats="mean", past=WEEKS)
    return {"fitted": aggregator_with_observed_events(), "unfitted": unfitted}


def features():
    """`Features` came with version 3."""
    X, labels, _ = rows(0, 120, later=0)
    rates = mf.TargetEncoder(KEYS[:2], stats=["mean", "sum"], cv=WEEKS)
    spent = mf.Aggregator("top", "ratio", stats=["count", "mean"], past=WEEKS)
    X = X[["text", "flag", "x", "top", "ratio", "when"]]
    return mf.Features([rates, spent], remainder="numbers").fit(X, labels["gaps"])


def write_table(table, folder, name):
    undated = {"method": "gzip", "mtime": 0}
    table.to_csv(folder / f"{name}.csv.gz", index=False, compression=undated)


def write_outputs(encoder, folder, name):
    write_table(outputs(encoder), folder, name)


def write_features(folder):
    fitted = features()
    fitted.save(folder / "features.meanfold")
    (folder / "features.pickle").write_bytes(pickle.dumps(fitted, protocol=5))
    write_outputs(fitted, folder, "features")


def with_lags():
    """An encoder and an aggregator by days, in a zone that the fit settles."""
    X, labels, _ = rows(0, 120, later=0)
    past = mf.Past("zoned", period="day", lags=[1, 3], window=2, stale="literal")
    return {
        "lags": mf.TargetEncoder("top", cv=past).fit(X, labels["amount"]),
        "aggregator-lags": mf.Aggregator("top", past=past).fit(X),
    }


def write_lags(folder):
    for name, estimator in with_lags().items():
        estimator.save(folder / f"{name}.meanfold")
        write_outputs(estimator, folder, name)


def as_exported(X):
    """The rows with numbers and dates as people write them, and a marker among each."""
    is_known = X["id"] % 7 > 0
    euros = [f"{day}.{row:03},5 €" for day, row in zip(X["day"] + 1, X["id"] % 4, strict=True)]
    return X[["top", "low", "day", "when", "id"]].assign(
        item=(X["day"] + 239_246_771).astype(str).where(is_known, "SKU"),
        price=pd.Series(euros).where(is_known, "?"),
        wait=(X["day"].astype(str) + ":30").where(is_known, "n/a"),
        born=X["when"].dt.strftime("%d/%m/%y").where(is_known, "unknown"),
        month=(X["when"] + pd.to_timedelta(X["day"] * 30, "D")).dt.to_period("M"),
    )


BORN = {"format": "%d/%m/%y", "first_year": 1925, "errors": "coerce"}
READERS = [
    mf.Number("price"),
    mf.Number("wait"),
    mf.Bins(mf.Number("price"), 3),
    mf.Exact(mf.Number("wait")),
    mf.Days("born", **BORN),
    mf.Calendar("born", "weekday", **BORN),
    mf.Days("month"),
    mf.Calendar("month", "month"),
    ("top", mf.Spans("when", 3, "2024-01-02", 3)),
    mf.Bins("low", [["i", "k1"], ["j"]]),
]
NEW_EXPORTED = as_exported(NEW).assign(
    id=["?", *map(str, range(1, len(NEW)))], item=NEW["day"] + 239_246_771
)


def of_exported_rows():
    """Keys that read text, and a search that keeps ``id`` numbers and ``item`` text."""
    X, labels, _ = rows(0, 120, later=0)
    X = as_exported(X)
    auto = mf.AutoTargetEncoder().fit(X.drop(columns="born"), labels["amount"], groups="day")
    readers = mf.TargetEncoder(READERS, remainder="drop").fit(X, labels["amount"])
    return {"readers": readers, "auto-exported": auto}


def write_exported(folder):
    for name, estimator in of_exported_rows().items():
        estimator.save(folder / f"{name}.meanfold")
        write_table(exported_outputs(estimator), folder, name)


def exported_outputs(encoder):
    return encoder.transform(NEW_EXPORTED[list(encoder.feature_names_in_)])


def write(folder):
    folder.mkdir(exist_ok=True)
    for name, fit in ESTIMATORS.items():
        encoder = fit()
        encoder.save(folder / f"{name}.meanfold")
        write_outputs(encoder, folder, name)
        if name in REFRESHED:
            write_outputs(refreshed(encoder), folder, f"{name}-refreshed")
    write_features(folder)
    write_lags(folder)
    write_exported(folder)
    estimators = to_pickle()
    (folder / "estimators.pickle").write_bytes(pickle.dumps(estimators, protocol=5))
    write_outputs(estimators["auto"].encoder_, folder, "auto")
    (folder / "aggregators.pickle").write_bytes(pickle.dumps(aggregators_to_pickle(), protocol=5))


if __name__ == "__main__":
    warnings.simplefilter("ignore", mf.UnseenWarning)  # NEW has new levels on purpose
    write(FILES / f"version-{VERSION}")
