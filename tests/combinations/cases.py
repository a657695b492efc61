"""A configuration with its rows and its estimator, and the cases that cover every pair."""

import os
import random
from dataclasses import replace
from functools import cache, cached_property

import pyarrow as pa

import aggregates_reference
import meanfold as mf
from combinations import law, pairs
from combinations.factors import (
    AGGREGATOR_FACTORS,
    AMOUNT,
    AMOUNTS,
    ENCODER_FACTORS,
    ESTIMATORS,
    FOLD,
    FORGOTTEN,
    ID,
    KEYS,
    KNOWN,
    OTHER,
    TARGETS,
    TIME,
    USER,
    VALUE,
    as_array,
)

SEED = int(os.environ.get("MEANFOLD_TEST_SEED", "0"))
N_ROWS, N_NEW_ROWS, N_DAYS = 48, 12, 12
FIRST_NEW = 1000
"""The id of the first new row."""


class Case:
    """It has an attribute for each factor. A row is a dict, whose times are numbers of days."""

    factors: dict

    def __init__(self, configuration):
        self.configuration = configuration
        for (factor, values), name in zip(self.factors.items(), configuration, strict=True):
            setattr(self, factor, values[name])

    @classmethod
    def names_of_values(cls):
        return [list(values) for values in cls.factors.values()]

    def __str__(self):
        return ", ".join(self.configuration)

    def random(self, purpose):
        return random.Random(f"{SEED} {self} {purpose}")

    @cached_property
    def rows(self):
        return self.draw(self.random("rows"), range(N_ROWS))

    @cached_property
    def new_rows(self):
        return self.novel_rows()

    def novel_rows(self):
        """They lie within the history and after it. Two have new levels, and one has no amount."""
        rows = self.draw(
            self.random("new"), range(FIRST_NEW, FIRST_NEW + N_NEW_ROWS), is_later=True
        )
        rows[0][VALUE] = as_stored(self.column)[-1]
        rows[1][OTHER] = "west"
        rows[2] |= {VALUE: self.rows[0][VALUE], OTHER: self.rows[0][OTHER], AMOUNT: None}
        return rows

    def draw(self, rng, ids, is_later=False):
        values, amounts = as_stored(self.column), as_stored(self.amount)
        rows = []
        for number in ids:
            place = rank(rng, len(values) - (not is_later))
            other = rank(rng, 3)
            time = rng.randrange(N_DAYS) + N_DAYS // 2 * is_later
            row = {
                ID: number,
                VALUE: values[place],
                OTHER: ["north", "south", None][other],
                FOLD: rng.randrange(3),
                USER: rng.randrange(-8, 8),
                TIME: time,
                KNOWN: time + rng.randrange(4),
                AMOUNT: amounts[rank(rng, len(amounts))],
            }
            signal = (place % 3 - 1) + (other - 0.7) / 2 + rng.gauss(0, 0.8)
            rows.append(row | self.labels(rng, signal))
        return rows

    def arrow(self, rows, labelled=False):
        types = {VALUE: self.column.type, OTHER: pa.string(), AMOUNT: self.amount.type}
        if self.column.later_type and rows[0][ID] >= FIRST_NEW:
            types[VALUE] = self.column.later_type
        columns = {}
        for name in (ID, VALUE, OTHER, FOLD, USER, TIME, KNOWN, AMOUNT):
            values = [row[name] for row in rows]
            if name in (TIME, KNOWN):
                columns[name] = pa.array(map(self.clock.moment, values), self.clock.type)
            else:
                columns[name] = pa.array(values, types.get(name, pa.int64()))
        for name in self.label_columns if labelled else []:
            label_type = pa.array([row[name] for row in self.rows]).type
            columns[name] = pa.array([row[name] for row in rows], label_type)
        return pa.table(columns)

    def frame(self, rows):
        return self.library(self.arrow(rows))

    @property
    def lags(self):
        return (self.scheme.past or {}).get("lags", [])

    @property
    def period(self):
        return "day" if self.lags and not pa.types.is_integer(self.clock.type) else None

    def duration(self, days):
        return days if days is None or self.lags else self.clock.duration(days)

    def past(self, **more):
        arguments = dict(self.scheme.past)
        for name in arguments.keys() & {"window", "delay", "half_life"}:
            days = arguments[name]
            is_list = isinstance(days, list)
            arguments[name] = [*map(self.duration, days)] if is_list else self.duration(days)
        return mf.Past(TIME, period=self.period, **arguments, **more)

    def windows(self):
        """The ``window`` or the ``lag`` of the references, by the end of an output's name."""
        window = (self.scheme.past or {}).get("window")
        lags = {f"_lag{lag}": {"lag": lag} for lag in self.lags}
        if not isinstance(window, list):
            return lags or {"": {"window": window}}
        return lags | {f"_{self.duration(days) or 'all'}": {"window": days} for days in window}

    def fitted(self, rows=None, **params):
        return self.make().set_params(**params).fit(**self.training(rows or self.rows))


class EncoderCase(Case):
    factors = ENCODER_FACTORS
    amount = AMOUNTS["floats"]
    refusals = law.encoder_refusals

    def __init__(self, configuration):
        super().__init__(configuration)
        if self.key is KEYS["raw table"]:
            self.estimator = ESTIMATORS["AutoTargetEncoder"]
        # A column of lists is read as items by itself, and has no separator.
        if self.column.kind == "lists" and self.key.keys in (None, [VALUE], KEYS["Items"].keys):
            keys = self.key.keys and [VALUE]
            self.key = replace(KEYS["Items"], keys=keys, options=keys and KEYS["column"].options)
        self.kinds_of_key = {self.key.manual}

    def fitted(self, rows=None, **params):
        """What a search has added decides, too, which roads the encoder can take."""
        encoder = super().fitted(rows, **params)
        if self.is_search:
            self.kinds_of_key |= {type(key).__name__ for key in encoder.encoder_.keys}
        return encoder

    @property
    def has_several_targets(self):
        return len(self.target.labels(0)) > 1

    @property
    def label_columns(self):
        return [*self.target.labels(0), *(["w"] if self.weights.values else [])]

    @cached_property
    def new_rows(self):
        rows = self.novel_rows()
        return self.with_known_levels(rows, self.rows) if self.unseen == "error" else rows

    def with_known_levels(self, rows, history):
        known = [row for row in history if weight_of(row) and "forgotten" not in row]
        read = [VALUE, OTHER]
        if self.key.keys is None:  # Times that are text are among the default keys.
            read += [TIME, KNOWN] if self.scheme.past is None else [KNOWN]
        return [
            row | {name: like[name] for name in read}
            for row, like in zip(rows, known, strict=False)
        ]

    def labelled(self):
        """The arguments of `audit` and `compare`."""
        return self.training(self.rows)

    @property
    def is_search(self):
        return self.estimator is not mf.TargetEncoder

    def labels(self, rng, signal):
        labels = self.target.labels(signal)
        if self.scheme.past is not None and rng.random() < 0.1:
            labels = dict.fromkeys(labels)
        return labels | {"w": rng.choice(self.weights.values or [1])}

    def make(self):
        return self.estimator(
            self.key.keys,
            stats=self.stats,
            cv=self.scheme.cv if self.scheme.past is None else self.past(blur=0),
            smooth=self.smooth,
            weight_type=self.weights.weight_type,
            min_count=self.min_count,
            unseen=self.unseen,
            pos_label=self.target.pos_label,
            **self.output,
        )

    def training(self, rows, library=None, groups=True):
        """The arguments of a fit. Labels and weights go by name, except beside an array."""
        library, table = library or self.library, self.arrow(rows, labelled=True)
        targets = list(self.target.labels(0))
        arguments = {"X": table, "y": targets if self.has_several_targets else "y"}
        if self.weights.values:
            arguments["sample_weight"] = "w"
        if self.scheme.groups and groups:
            arguments["groups"] = self.scheme.groups
        if library is as_array:
            arguments = {
                name: table.select(given) if isinstance(given, list) else table[given].to_pylist()
                for name, given in arguments.items()
                if name != "X"
            }
            table = table.drop_columns(self.label_columns)
        return arguments | {"X": library(table)}

    def size(self, row):
        """How many rows it counts as."""
        return weight_of(row) if self.weights.are_repeats else weight_of(row) > 0

    def members(self, level, history):
        """The places of each level's rows."""
        members = {}
        for j, row in enumerate(history):
            for item in self.levels_of(level, row):
                members.setdefault(item, set()).add(j)
        members.pop(FORGOTTEN, None)
        return members

    def levels_of(self, level, row):
        return level(row) if self.key.manual == "Items" else [level(row)]


class AggregatorCase(Case):
    factors = AGGREGATOR_FACTORS
    refusals = law.aggregator_refusals

    # These are not its factors. Only the models around it have a target.
    target = TARGETS["continuous"]
    output = ENCODER_FACTORS["output"]["plain"]
    label_columns = ()
    is_search = False
    min_count = 1
    smooth = 0
    unseen = "prior"

    def labels(self, rng, signal):
        return self.target.labels(signal) | {"w": 1}

    def make(self):
        past = None if self.scheme.past is None else self.past()
        of = None if set(self.stats) <= set(aggregates_reference.OF_ROWS) else AMOUNT
        return self.estimator(self.key.keys, of, stats=self.stats, past=past, **self.options)

    def training(self, rows, library=None, groups=True):
        return {"X": (library or self.library)(self.arrow(rows))}

    def labelled(self):
        return self.training(self.rows) | {"y": [row["y"] for row in self.rows]}


def weight_of(row):
    return 0 if row["y"] is None else row["w"]


def rank(rng, n):
    """A number below n, of which the low ones are the common ones."""
    return rng.choices(range(n), [1 / (place + 1) for place in range(n)])[0]


def as_stored(column):
    """Its values as a column of its type holds them, which for float32 are not those written."""
    return pa.array(column.values, column.type).to_pylist()


@cache
def _covering(kind, use):
    """The configurations for a use, and the pairs that the manual refuses at the fit."""
    factors, rng = kind.names_of_values(), random.Random(f"{SEED} {use}")

    @cache
    def works(configuration):
        case = kind(configuration)
        return not case.refusals(use) and not case.refusals("fit")

    if use == "fit":
        return pairs.cover(pairs.all_pairs(factors), factors, works, rng)
    fitting, impossible = _covering(kind, "fit")
    hidden = pairs.all_pairs(factors) - set(impossible)
    taken = [configuration for configuration in fitting if works(configuration)]
    hidden -= set().union(*map(pairs.pairs_in, taken))
    # A value that this use always refuses has no pairs to look for.
    values = sorted({value for pair in hidden for value in pair})
    refused = {value for value in values if pairs.cover([(value, value)], factors, works, rng)[1]}
    hidden = {pair for pair in hidden if not refused.intersection(pair)}
    return fitting + pairs.cover(hidden, factors, works, rng)[0], impossible


def cases_for(use, kinds=(EncoderCase, AggregatorCase)):
    """Every pair that can be fitted, and again where a refusal of this use has hidden it."""
    return [kind(configuration) for kind in kinds for configuration in _covering(kind, use)[0]]


def refused_cases():
    """A case for every pair that the manual refuses to fit."""
    cases = {}
    for kind in (EncoderCase, AggregatorCase):
        factors = kind.names_of_values()
        for pair in _covering(kind, "fit")[1]:
            case = kind(pairs.plainest_with(pair, factors))
            cases[str(case)] = case
    return list(cases.values())
