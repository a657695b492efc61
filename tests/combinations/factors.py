"""The factors of a configuration, and their values. A new value joins the tests by one entry here.

The first value of each factor is the plainest one, which goes with the most others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.model_selection import KFold, TimeSeriesSplit

import meanfold as mf
import reference

# The columns of every table. They have the names that an array's columns get.
ID, VALUE, OTHER, FOLD, USER, TIME, KNOWN, AMOUNT = (f"x{place}" for place in range(8))


# Column types: what the column VALUE holds.


@dataclass
class Column:
    kind: str
    """What keys take it for: text, numbers, dates, lists, or ISO text, which is text and dates."""
    type: pa.DataType
    values: list
    """From common to rare. Only new rows have the last one."""
    later_type: pa.DataType | None = None
    """Its type in new rows, if that is another."""


TEXTS = ["p", "q;r", "it's", None, "r; s", "P", "007", "p;new"]
FLOATS = [0.1, 2.5, -0.7, None, 1.0, 0.0, math.inf, 0.3]
TIMES = [
    datetime(2024, 2, 29, 23, 30),
    datetime(2024, 12, 30, 0, 15, 1, 5000),
    datetime(1969, 7, 20, 20, 17),
    None,
    datetime(2021, 1, 3, 12),
    datetime(2024, 2, 29),
    datetime(2000, 3, 1, 5),
    datetime(2031, 6, 13, 9),
]
DATES = [date(2024, 2, 29), date(2024, 12, 30), date(1969, 7, 20), None, date(2021, 1, 3)]
DATES += [date(2024, 3, 7), date(2000, 3, 1), date(2031, 6, 13)]
AMOUNT_IN = {"$1,250.50": 1250.5, "($4)": -4, "$0.50": 0.5, None: None, "?": None, "$.5": 0.5}
AMOUNT_IN |= {"007": 7, "$9": 9}


def each(convert, values):
    return [None if value is None else convert(value) for value in values]


COLUMNS = {
    "text": Column("text", pa.string(), TEXTS),
    "categories": Column("text", pa.dictionary(pa.int32(), pa.string()), ["", *TEXTS[1:]]),
    "integers": Column("numbers", pa.int64(), [1, 7, -2, None, 0, 2**40, 2**40 + 1, 3]),
    "small integers": Column("numbers", pa.int8(), [1, 7, -2, 0, 127, -128, 5, 3], pa.float64()),
    "floats": Column("numbers", pa.float64(), FLOATS),
    "float32": Column("numbers", pa.float32(), FLOATS),
    "float categories": Column(
        "numbers", pa.dictionary(pa.int32(), pa.float64()), FLOATS, pa.float32()
    ),
    "decimals": Column(
        "numbers",
        pa.decimal128(6, 2),
        each(Decimal, ["0.10", "2.50", "-0.70", None, "1.00", "0.00", "1000.01", "0.30"]),
    ),
    "booleans": Column("numbers", pa.bool_(), [True, False, None]),
    "dates": Column("dates", pa.date32(), DATES),
    "datetimes": Column("dates", pa.timestamp("us"), TIMES),
    "zoned datetimes": Column(
        "dates", pa.timestamp("ms", "Asia/Tokyo"), each(lambda t: t.replace(tzinfo=UTC), TIMES)
    ),
    "ISO text": Column("ISO text", pa.string(), each(datetime.isoformat, TIMES)),
    "amounts": Column("text", pa.string(), [*AMOUNT_IN]),
    "lists": Column(
        "lists",
        pa.list_(pa.string()),
        [["p"], ["q", "r"], [], None, ["r", " s", "r"], ["P"], ["it's"], ["p", "new"]],
    ),
}


# Keys.

TEXT = ("text", "ISO text")
DATE = ("dates", "ISO text")
SCALARS = ("text", "numbers", "dates", "ISO text")


@dataclass
class Key:
    keys: list | None
    manual: str
    """Its row in the manual's table of what works with what."""
    reads: tuple
    """The kinds of column that it takes."""
    levels: dict = field(default_factory=dict)
    """By the name of each output, a function from a row to its level, after those of the levels
    above it. Without them, the other roads are compared with memory."""
    options: str | None = None
    """The same keys in the command, if it has them."""
    aggregates: bool = False
    """Whether an `Aggregator` takes it."""
    learns_edges: bool = False
    """Whether its levels depend on the rows of the first fit."""
    holds_values: bool = True
    """Whether `forget` takes a value of the column VALUE."""
    groups: list | None = None
    """The levels that it lists by hand."""
    needs_patterns: bool = False
    """Whether SQL reads its text by regular expressions, which SQLite lacks."""


FORGOTTEN = object()
"""The level of a row whose value `forget` has removed."""


def is_forgotten(row, column, value):
    return (column, value) in row.get("forgotten", ())


def value(row):
    return FORGOTTEN if is_forgotten(row, VALUE, row[VALUE]) else row[VALUE]


def other(row):
    return FORGOTTEN if is_forgotten(row, OTHER, row[OTHER]) else row[OTHER]


def bin_number(row):
    return None if row[VALUE] is None else sum(row[VALUE] > edge for edge in (0, 1))


def number(row):
    if isinstance(row[VALUE], str):
        return AMOUNT_IN.get(row[VALUE])
    return None if row[VALUE] is None else float(row[VALUE])


def bin_of_number(row):
    return bin_number({VALUE: number(row)})


def group(row):
    return None if row[VALUE] is None else {"p": 0, "it's": 0, "007": 1}.get(row[VALUE], 2)


def in_utc(moment):
    if isinstance(moment, str):
        return datetime.fromisoformat(moment)
    return moment.astimezone(UTC) if getattr(moment, "tzinfo", None) else moment


def weekday(row):
    return row[VALUE] and in_utc(row[VALUE]).isoweekday()


def week(row):
    return row[VALUE] and in_utc(row[VALUE]).isocalendar().week


def span(row):
    if row[VALUE] is None:
        return None
    days = in_utc(row[VALUE]).toordinal() - date(2024, 2, 22).toordinal()
    return min(max(days // 7, 0), 2)


def items(row):
    """A row of several levels has them as a set."""
    text = ";".join(row[VALUE]) if isinstance(row[VALUE], list) else row[VALUE]
    return {item for item in reference.items_of(text) if not is_forgotten(row, VALUE, item)}


def crossed(*levels):
    def level_of(row):
        parts = tuple(level(row) for level in levels)
        return FORGOTTEN if FORGOTTEN in parts else parts

    return level_of


GROUPS = [["p", "it's"], ["007"]]
DOLLARS = mf.Number(VALUE, unit="$")

KEYS = {
    "column": Key([VALUE], "a column", SCALARS, {VALUE: [value]}, f"--keys {VALUE}", True),
    "Exact": Key([mf.Exact(VALUE)], "Exact", SCALARS, {f"{VALUE}_exact": [value]}, aggregates=True),
    "Cross": Key(
        [mf.Cross(VALUE, OTHER)],
        "Cross",
        SCALARS,
        {f"{VALUE}_x_{OTHER}": [crossed(value, other)]},
        f"--keys none --cross {VALUE},{OTHER}",
        aggregates=True,
    ),
    "keys that share columns": Key(
        [VALUE, OTHER, (OTHER, VALUE)],
        "a column",
        SCALARS,
        {VALUE: [value], OTHER: [other], f"{OTHER}_x_{VALUE}": [crossed(other, value)]},
        f"--keys {VALUE},{OTHER} --cross {OTHER},{VALUE}",
        aggregates=True,
    ),
    "Bins": Key(
        [mf.Bins(VALUE, [0, 1])],
        "Bins",
        ("numbers",),
        {f"{VALUE}_bin": [bin_number]},
        f"--keys none --bins {VALUE}:0,1",
        aggregates=True,
        holds_values=False,
    ),
    "crossed quantile Bins": Key(
        [(mf.Bins(VALUE, 3), OTHER)],
        "Bins",
        ("numbers",),
        aggregates=True,
        learns_edges=True,
        holds_values=False,
    ),
    "OptimalBins": Key(
        [mf.OptimalBins(VALUE)],
        "OptimalBins",
        ("numbers", *TEXT),
        options=f"--keys none --optimal-bins {VALUE}",
        learns_edges=True,
    ),
    "Hierarchy": Key(
        [mf.Hierarchy(OTHER, VALUE)],
        "Hierarchy",
        SCALARS,
        {OTHER: [other], VALUE: [other, crossed(other, value)]},
        f"--keys none --hierarchy {OTHER},{VALUE}",
    ),
    "Items": Key(
        [mf.Items(VALUE, sep=";")],
        "Items",
        (*TEXT, "lists"),
        {VALUE: [items]},
        f"--keys none --items {VALUE}:;",
    ),
    "Joint": Key(
        [mf.Joint(VALUE, OTHER)], "Joint", SCALARS, options=f"--keys none --joint {VALUE},{OTHER}"
    ),
    "Tokens": Key([mf.Tokens(VALUE)], "Tokens", TEXT),
    "Calendar": Key(
        [mf.Calendar(VALUE, "weekday"), (mf.Calendar(VALUE, "week"), OTHER)],
        "Calendar",
        DATE,
        {f"{VALUE}_weekday": [weekday], f"{VALUE}_week_x_{OTHER}": [crossed(week, other)]},
        aggregates=True,
        holds_values=False,
    ),
    "Spans": Key(
        [mf.Spans(VALUE, 7, "2024-02-22", 3)],
        "Spans",
        DATE,
        {f"{VALUE}_span7": [span]},
        aggregates=True,
        holds_values=False,
    ),
    "default keys": Key(None, "a column", (*SCALARS, "lists"), {OTHER: [other]}),
    # These are the default keys under the search, whatever the value of the factor "estimator".
    "raw table": Key(None, "a column", (*SCALARS, "lists"), {OTHER: [other]}),
    "Days": Key([mf.Days(VALUE), OTHER], "Days", DATE, {OTHER: [other]}, holds_values=False),
    "Calendar in a format": Key(
        [mf.Calendar(VALUE, "weekday", format="%Y-%m-%dT%H:%M:%S")],
        "Calendar",
        DATE,
        {f"{VALUE}_weekday": [weekday]},
        aggregates=True,
        holds_values=False,
        needs_patterns=True,
    ),
    "Number": Key(
        [DOLLARS, OTHER],
        "Number",
        ("numbers", *TEXT),
        {OTHER: [other]},
        holds_values=False,
        needs_patterns=True,
    ),
    "Bins of a Number": Key(
        [mf.Bins(DOLLARS, [0, 1])],
        "Bins",
        ("numbers", *TEXT),
        {f"{VALUE}_bin": [bin_of_number]},
        aggregates=True,
        holds_values=False,
        needs_patterns=True,
    ),
    "Bins by hand": Key(
        [mf.Bins(VALUE, GROUPS)],
        "Bins",
        TEXT,
        {f"{VALUE}_bin": [group]},
        groups=GROUPS,
        aggregates=True,
        holds_values=False,
    ),
}


# Statistics. Each value is a list for `stats`, whose names are rows of the manual's table.

STATISTICS = {
    "mean": ["mean"],
    "woe": ["woe", "woe100"],
    "sum": ["sum", "mean"],
    "diff": ["diff"],
    "count": ["count"],
    "spread": ["var", "std"],
    "extremes": ["min", "max"],
    "quantiles": ["median", "q25", "mean"],
}

AGGREGATES = {
    "count": ["count"],
    "sums": ["sum", "mean", "std"],
    "relative": ["deviation", "ratio"],
    "extremes": ["min", "max"],
    "nunique": ["nunique"],
    "since_last": ["since_last"],
}

AMOUNTS = {
    "floats": Column("numbers", pa.float64(), [19.99, 5.01, -25.0, None, 0.0, 7.5, 1e4, 0.1]),
    "integers": Column("numbers", pa.int64(), [20, 5, 0, None, -25, 7, 10_000, 3]),
    "float32": Column("numbers", pa.float32(), [19.99, 5.01, -2.5, None, 0.0, 7.5, 1e4, 0.1]),
    "booleans": Column("numbers", pa.bool_(), [True, False, None, True]),
}


# Times: what the columns TIME and KNOWN hold. The references count in days.


@dataclass
class Time:
    type: pa.DataType
    moment: Callable
    duration: Callable = "{}d".format
    seconds: int = 86_400
    """What ``since_last`` gives for a day."""


def days_after(start):
    return lambda days: start + timedelta(days)


CLOCKS = {
    "numbers": Time(pa.int64(), int, duration=int, seconds=1),
    "dates": Time(pa.date32(), days_after(date(2024, 2, 20))),
    "ISO times": Time(pa.string(), lambda days: str(datetime(2024, 2, 20, 9) + timedelta(days))),
    "zoned": Time(pa.timestamp("us", "Europe/Oslo"), days_after(datetime(2024, 3, 25, tzinfo=UTC))),
}


# Schemes.


@dataclass
class Scheme:
    cv: object
    manual: str
    """Its row in the manual's table of what works with what."""
    sees: Callable | None
    """From the training rows to the reference's scheme. None if the folds are drawn at random."""
    options: str | None = None
    uses_seed: bool = False
    groups: str | None = None
    past: dict | None = None
    """The arguments of `Past`, with durations in days. With lags, dates get days as periods."""


def folds_by(column, n_folds):
    def sees(rows):
        groups = [row[column] for row in rows]
        return reference.folds([reference.fold_of(group, n_folds) for group in groups], groups)

    return sees


def shuffled(rows):
    return reference.expanding(np.argsort(np.random.default_rng(0).permutation(len(rows))))


def splitter(cv):
    return Scheme(cv, "a splitter", lambda rows: reference.splits(list(cv.split(rows))))


def past(**arguments):
    in_the_command = "stale" not in arguments and None not in np.ravel(arguments.get("window", 1))
    options = f"--time {TIME}" if in_the_command else None
    return Scheme(mf.Past(TIME), "Past", None, options, past=arguments)


SCHEMES = {
    "fold column": Scheme(
        mf.Folds(column=FOLD),
        "Folds(column=...)",
        lambda rows: reference.folds([row[FOLD] for row in rows]),
        f"--fold {FOLD}",
    ),
    "folds by row": Scheme(
        mf.Folds(4, by=ID), "Folds(by=...)", folds_by(ID, 4), "--cv 4", uses_seed=True
    ),
    "folds by user": Scheme(
        mf.Folds(3, by=USER), "Folds(by=...)", folds_by(USER, 3), uses_seed=True
    ),
    "cv=5": Scheme(5, "cv=5", None, uses_seed=True),
    "cv=5 with groups": Scheme(5, "cv=5", None, uses_seed=True, groups=USER),
    "KFold": splitter(KFold(3, shuffle=True, random_state=1)),
    "TimeSeriesSplit": splitter(TimeSeriesSplit(3)),
    "LeaveOneOut": Scheme(
        mf.LeaveOneOut(), "LeaveOneOut", lambda rows: reference.leave_one_out(len(rows)), "--cv loo"
    ),
    "Expanding": Scheme(mf.Expanding(), "Expanding", shuffled, "--cv expanding", uses_seed=True),
    "Expanding in order": Scheme(
        mf.Expanding(shuffle=False), "Expanding", lambda rows: reference.expanding(range(len(rows)))
    ),
    "Past": past(),
    "Past with windows": past(window=[4, None], delay=1),
    "Past with a half-life": past(half_life=3, delay=2),
    "literal Past": past(window=7, stale="literal"),
    "Past with late labels": past(window=[2, 5], known=KNOWN, half_life=4),
    "Past with a lag": past(lags=[8], window=[2], half_life=3),
    "literal Past with lags": past(lags=[2, 3], delay=1, stale="literal"),
}

PASTS = {
    "no past": Scheme(None, "no past", None),
    "Past": past(),
    "Past with windows": past(window=[4, None], delay=1),
    "Past with a half-life": past(window=3, half_life=3),
    "Past with lags": past(lags=[2, 5], window=[3], delay=1),
}


# Labels and weights.


@dataclass
class Target:
    labels: Callable
    """From a number near 0, which depends on the row's levels, to its labels by column."""
    outputs: dict
    """By the end of an output's name, a function from a row to the number that is averaged."""
    has_classes: bool = True
    is_binary: bool = False
    pos_label: str | None = None


def has_label(label):
    return lambda row: float(row["y"] == label)


TARGETS = {
    "binary": Target(lambda z: {"y": int(z > 0)}, {"": has_label(1)}, is_binary=True),
    "good and bad": Target(
        lambda z: {"y": "bad" if z > 0.3 else "good"},
        {"": has_label("bad")},
        is_binary=True,
        pos_label="bad",
    ),
    "multiclass": Target(
        lambda z: {"y": "low" if z < -0.5 else "mid" if z < 0.5 else "top"},
        {f"_{label}": has_label(label) for label in ("low", "mid", "top")},
    ),
    "continuous": Target(lambda z: {"y": 1000 + z}, {"": lambda row: row["y"]}, has_classes=False),
    "several": Target(
        lambda z: {"y": z, "z": int(abs(z) > 1)},
        {"_y": lambda row: row["y"], "_z": lambda row: row["z"]},
        has_classes=False,
    ),
}


@dataclass
class Weights:
    values: list | None
    weight_type: str = "auto"
    are_repeats: bool = False
    are_presumed: bool = False
    """Whether the rows leave it open that they are repeats."""

    @property
    def are_counts(self):
        return self.weight_type == "frequency"


WEIGHTS = {
    "no weights": Weights(None, are_repeats=True),
    "repeats": Weights([1, 2, 3, 1, 2, 0], "frequency", are_repeats=True),
    "fractions": Weights([0.25, 0.7, 1.0, 1.9, 3.5, 0.0]),
    "small whole weights": Weights([1, 1, 2, 3], are_repeats=True, are_presumed=True),
    "whole precisions": Weights([1, 2, 40], "precision"),
}


# Input libraries: each makes its table of an Arrow table.


def as_array(table):
    array = np.empty(table.shape, object)
    for place, column in enumerate(table.columns):
        array[:, place] = pd.Series(column.to_pylist(), dtype=object)
    return array


LIBRARIES = {
    "pyarrow": pa.table,
    "pandas": pa.Table.to_pandas,
    "pandas on Arrow": partial(pa.Table.to_pandas, types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "numpy": as_array,
}


ESTIMATORS = {
    "TargetEncoder": mf.TargetEncoder,
    "AutoTargetEncoder": partial(mf.AutoTargetEncoder, max_candidates=10, column_cost=0),
}

ENCODER_FACTORS = {
    "estimator": ESTIMATORS,
    "key": KEYS,
    "stats": STATISTICS,
    "scheme": SCHEMES,
    "smooth": {"smooth=2.5": 2.5, "smooth=0": 0, "auto": "auto", "Sigmoid": mf.Sigmoid(3, 2)},
    "weights": WEIGHTS,
    "min_count": {"min_count=1": 1, "min_count=4": 4},
    "unseen": {"prior": "prior", "unseen=-7": -7.0, "unseen=nan": math.nan, "error": "error"},
    "target": TARGETS,
    "column": COLUMNS,
    "library": LIBRARIES,
    "clock": CLOCKS,
    "output": {"plain": {}, "keep": {"keep": True}, "dtype=float32": {"dtype": "float32"}},
}

AGGREGATOR_FACTORS = {
    "estimator": {"Aggregator": mf.Aggregator},
    "key": {name: key for name, key in KEYS.items() if key.keys},  # It has no default keys.
    "stats": AGGREGATES,
    "scheme": PASTS,
    "amount": AMOUNTS,
    "options": {"events": {}, "queries": {"new_rows": "queries"}},
    "column": COLUMNS,
    "library": LIBRARIES,
    "clock": CLOCKS,
}
