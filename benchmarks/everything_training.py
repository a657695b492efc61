"""The jobs of ``fit_transform`` in memory: tables, statistics, schemes, keys and the search."""

import uuid
from functools import partial
from importlib.util import find_spec

import category_encoders as ce
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import meanfold as mf
import peers
from everything_jobs import KEYS, KINDS, Race, columns, job, table
from peers import ALPHA, Y, smoothed
from workload import as_text, workload, zipf

EACH_KEY = [[key] for key in KEYS]
AMOUNT = pl.col("amount")


def encoding(X, y, keys, others, *, alike=None, fit=None, **params):
    """Race ``fit_transform``. With the parameters ``alike``, it does what the code by hand does."""

    def run(**changes):
        encoder = mf.TargetEncoder(keys, **({"remainder": "drop"} | params | changes))
        return encoder.fit_transform(X, y, **(fit or {}))

    def expected():
        same_folds = PredefinedSplit(peers.random_folds(len(X)))
        return run(**({"smooth": ALPHA} | ({"cv": same_folds} if alike is None else alike)))

    return Race(run, others, expected)


def in_polars(run):
    """Both ways to write a job out of fold, given a function of the way."""
    return {"polars": partial(run, peers.joined), "polars `over`": partial(run, peers.windows)}


def from_sums(frame, sums, formula, keys=EACH_KEY):
    return in_polars(lambda way: way(frame, keys, sums, formula))


def means(frame, keys=EACH_KEY, target="y"):
    return from_sums(frame, *peers.mean_of(frame, target), keys)


def unchecked(race):
    return Race(race.own, race.others)


# Kinds of table


def kind_of_table(make, rows):
    X, y = make(rows), table(rows)["y"].to_numpy()
    others = in_polars(partial(peers.polars_out_of_fold, X, y))
    if isinstance(X, pd.DataFrame):
        others["pandas"] = partial(peers.pandas_out_of_fold, X, y)
    if not isinstance(X, pa.Table):
        others["scikit-learn"] = lambda: TargetEncoder().fit_transform(X, y)
    return encoding(X, y, "all", others)


for _kind, _make in KINDS.items():
    job(f"mean: {_kind}", _make)(kind_of_table)


@job("mean: pandas, `date` objects", lambda code: pd.Timestamp(code % 3000, unit="D").date())
@job("mean: pandas, `UUID` objects", lambda code: uuid.UUID(int=code * 2**70 + code))
def objects(make, rows):
    codes, levels = pd.factorize(table(rows, text=False)["key1"].to_numpy())
    X = pd.DataFrame({"key": np.array([make(int(level)) for level in levels])[codes]})
    y = table(rows)["y"].to_numpy()
    others = {
        "pandas": partial(peers.pandas_out_of_fold, X, y),
        "scikit-learn": lambda: TargetEncoder().fit_transform(X, y),
    }
    return encoding(X, y, "all", others)


@job("mean: 50 keys", most_rows=200_000)
def many_keys(rows):
    X, y = workload(rows, levels=(10, 100, 1000, 10_000, 30) * 10)
    X = pl.from_pandas(X)
    return encoding(X, y, "all", in_polars(partial(peers.polars_out_of_fold, X, y)))


@job("`fit` alone")
def fit_alone(rows):
    X, y = columns(rows), table(rows)["y"].to_numpy()
    return Race(lambda: mf.TargetEncoder().fit(X, y), {"polars": partial(peers.polars_fit, X, y)})


def beside_floats(rows, count):
    floats = np.random.default_rng(0).random((count, rows), np.float32)
    floats = pd.DataFrame(floats.T, copy=False).add_prefix("x")
    return pd.concat([columns(rows).to_pandas(), floats], axis=1), table(rows)["y"].to_numpy()


@job("default keys beside 200 float columns", limit=1.3)
def default_keys(rows):
    X, y = beside_floats(rows, 200)
    named = {"named keys": lambda: mf.TargetEncoder(KEYS).fit_transform(X, y)}
    return Race(lambda: mf.TargetEncoder().fit_transform(X, y), named)


# Statistics, targets and weights


@job("statistic: mean of amounts")
def amounts(rows):
    frame = columns(rows, "amount")
    return encoding(frame, "amount", KEYS, means(frame, target="amount"))


@job("statistic: `woe`")
def weight_of_evidence(rows):
    frame = columns(rows, "y")
    prior, X = frame["y"].mean(), frame[KEYS].to_pandas()

    def formula(total, count):
        rate = smoothed(total, count, prior)
        return [(rate / (1 - rate)).log() - np.log(prior / (1 - prior))]

    others = from_sums(frame, [Y.sum(), pl.len()], formula)
    others["category_encoders"] = lambda: ce.WOEEncoder().fit_transform(X, frame["y"].to_numpy())
    return encoding(frame, "y", KEYS, others, stats="woe")


@job("statistic: `count` and `sum`")
def counts(rows):
    frame, scale = columns(rows, "amount"), peers.FOLDS / (peers.FOLDS - 1)
    others = from_sums(frame, [pl.len(), AMOUNT.sum()], lambda *sums: [scale * s for s in sums])
    return encoding(frame, "amount", KEYS, others, stats=["count", "sum"])


@job("statistic: `std`")
def deviations(rows):
    frame = columns(rows, "amount")
    prior = frame["amount"].var()

    def formula(count, total, squares):
        spread = squares - total**2 / count.clip(1)
        return [smoothed(spread, count, prior).sqrt()]

    others = from_sums(frame, [pl.len(), AMOUNT.sum(), (AMOUNT**2).sum()], formula)
    return encoding(frame, "amount", KEYS, others, stats="std")


@job("statistic: `median`", ["median"], lambda y: [y.median()], [AMOUNT.median()])
@job(
    "statistic: `q10` and `q90`",
    ["q10", "q90"],
    lambda y: [y.quantile(0.1), y.quantile(0.9)],
    [AMOUNT.quantile(0.1, "linear"), AMOUNT.quantile(0.9, "linear")],
)
@job(
    "statistic: `min` and `max`",
    ["min", "max"],
    lambda y: [y.min(), y.max()],
    [AMOUNT.min(), AMOUNT.max()],
)
def order_statistics(stats, in_pandas, expressions, rows):
    frame = columns(rows, "amount")
    others = {
        "pandas": partial(peers.pandas_fold_loop, frame.to_pandas(), KEYS, "amount", in_pandas),
        "polars": partial(peers.polars_fold_loop, frame, KEYS, expressions),
    }
    alike = {"smooth": 0, "cv": PredefinedSplit(peers.random_folds(rows))}
    return encoding(frame, "amount", KEYS, others, alike=alike, stats=stats)


def several_means(frame, targets):
    priors = frame.select(each.mean().alias(str(at)) for at, each in enumerate(targets)).row(0)

    def formula(count, *totals):
        return [smoothed(total, count, prior) for total, prior in zip(totals, priors, strict=True)]

    return from_sums(frame, [pl.len(), *(each.sum() for each in targets)], formula)


@job("target: 10 classes")
def classes(rows):
    frame = columns(rows, "amount").with_columns(y=(AMOUNT.rank("ordinal") - 1) * 10 // rows)
    others = several_means(frame, [Y.eq(label) for label in range(10)])
    return encoding(frame.drop("amount"), "y", KEYS, others)


@job("target: two at once")
def two_targets(rows):
    frame = columns(rows, "y", "amount")
    return encoding(frame, ["y", "amount"], KEYS, several_means(frame, [Y, AMOUNT]))


@job("weights: fractions")
def weights(rows):
    frame, weight = columns(rows, "y", "weight"), pl.col("weight")
    frame, prior = frame.with_columns(weight / weight.mean()), frame["y"].mean()
    sums = [(Y * weight).sum(), weight.sum()]
    others = from_sums(frame, sums, lambda total, count: [smoothed(total, count, prior)])
    return encoding(frame, "y", KEYS, others, fit={"sample_weight": "weight"})


@job("weights: whole numbers, beside 20 float columns", limit=1.5)
def whole_weights(rows):
    X, y = beside_floats(rows, 20)
    weights = np.random.default_rng(0).geometric(0.5, rows)

    def run(**params):
        return mf.TargetEncoder(KEYS, **params).fit_transform(X, y, sample_weight=weights)

    return Race(run, {"stated precisions": partial(run, weight_type="precision")})


@job("`min_count`")
def small_levels(rows):
    frame = columns(rows, "y")
    pooled = [pl.when(pl.len().over(key) >= 10).then(key).fill_null("rare") for key in KEYS]
    others = in_polars(lambda way: way(frame.with_columns(pooled), EACH_KEY, *peers.mean_of(frame)))
    return encoding(frame, "y", KEYS, others, min_count=10)


# Schemes


@job("scheme: `groups`", {"fit": {"groups": "user"}}, "user")
@job("scheme: `Folds(by=)`", {"cv": mf.Folds(5, by="id")}, "id")
def folds_by_column(params, column, rows):
    frame, fold = columns(rows, "y", column), pl.col(column).hash() % peers.FOLDS
    others = in_polars(
        lambda way: way(frame.with_columns(fold=fold), EACH_KEY, *peers.mean_of(frame))
    )
    return unchecked(encoding(frame, "y", KEYS, others, **params))


@job("scheme: `KFold`", KFold(5))
@job("scheme: `StratifiedKFold`, shuffled", StratifiedKFold(5, shuffle=True, random_state=0))
def splitter(cv, rows):
    frame = columns(rows, "y")

    def by_hand(way):
        folds = np.empty(rows, np.int8)
        for fold, (_, tested) in enumerate(cv.split(folds, frame["y"].to_numpy())):
            folds[tested] = fold
        return way(frame.with_columns(fold=folds), EACH_KEY, *peers.mean_of(frame))

    return encoding(frame, "y", KEYS, in_polars(by_hand), alike={}, cv=cv)


@job("scheme: `KFold(5)` beside `cv=5`", limit=1.5)
def splitter_beside_folds(rows):
    def run(cv):
        return mf.TargetEncoder(KEYS, cv=cv).fit_transform(columns(rows, "y"), "y")

    return Race(partial(run, KFold(5)), {"`cv=5`": partial(run, 5)})


@job("scheme: `LeaveOneOut`")
def leave_one_out(rows):
    frame = columns(rows, "y")
    X, y = frame[KEYS].to_pandas(), frame["y"].to_numpy()
    others = {
        "polars": partial(peers.polars_leave_one_out, frame, KEYS),
        "category_encoders": lambda: ce.LeaveOneOutEncoder().fit_transform(X, y),
    }
    return encoding(frame, "y", KEYS, others, alike={}, cv=mf.LeaveOneOut())


@job("scheme: `Expanding`")
def expanding(rows):
    frame = columns(rows, "y")
    X, y = frame[KEYS].to_pandas(), frame["y"].to_numpy()
    others = {
        "polars": partial(peers.polars_expanding, frame, KEYS, pl.col("index").shuffle(0)),
        "category_encoders": lambda: ce.CatBoostEncoder().fit_transform(X, y),
    }
    return unchecked(encoding(frame, "y", KEYS, others, cv=mf.Expanding()))


@job("scheme: `Past`, all history")
def all_history(rows):
    frame = columns(rows, "y", "time")
    others = {"polars": partial(peers.polars_expanding, frame, KEYS, "time")}
    return encoding(frame, "y", KEYS, others, alike={}, cv=mf.Past("time"))


@job("scheme: `Past`, a window")
def window(rows):
    frame = columns(rows, "y", "time")
    others = {"polars": partial(peers.polars_window, frame, KEYS, "30d")}
    return encoding(frame, "y", KEYS, others, alike={}, cv=mf.Past("time", window="30d"))


@job("scheme: `Past`, a half-life")
def half_life(rows):
    frame = columns(rows, "y", "time")
    growth = 2 ** ((pl.col("time") - pl.col("time").min()).dt.total_seconds() / (30 * 86_400))

    def decayed(term):
        return (term.cum_sum() - term) / pl.col("growth")

    def by_hand():
        total, count = decayed(Y * pl.col("growth")), decayed(pl.col("growth"))
        values = [smoothed(total, count, peers.PRIOR).over(key) for key in KEYS]
        return peers.in_order(frame.with_columns(growth=growth), "time", values)

    cv = mf.Past("time", half_life="30d")
    return encoding(frame, "y", KEYS, {"polars": by_hand}, alike={}, cv=cv)


@job("scheme: `Past`, months with three lags")
def lags(rows):
    frame, steps = columns(rows, "y", "time"), [1, 2, 3]

    def by_hand():
        month = (pl.col("time").dt.year() * 12 + pl.col("time").dt.month()).alias("month")
        log = frame.with_columns(month).lazy()
        by_month = log.group_by("month").agg(total=Y.sum(), count=pl.len()).sort("month")
        prior = (pl.col("total").cum_sum() / pl.col("count").cum_sum()).alias("prior")
        priors = by_month.select("month", prior.shift(fill_value=frame["y"].mean()))
        log = log.join(priors.collect().lazy(), on="month", maintain_order="left").collect().lazy()
        queries = []
        for key in KEYS:
            sums = log.group_by(key, "month").agg(total=Y.sum(), count=pl.len()).collect().lazy()
            value = smoothed(
                pl.col("total").fill_null(0), pl.col("count").fill_null(0), peers.PRIOR
            )
            for step in steps:
                moved = sums.with_columns(pl.col("month") + step)
                found = log.join(moved, on=[key, "month"], how="left", maintain_order="left")
                queries.append(found.select(value.alias(f"{key}_{step}")))
        return pl.concat(pl.collect_all(queries), how="horizontal")

    cv = mf.Past("time", period="month", lags=steps)
    return encoding(frame, "y", KEYS, {"polars": by_hand}, alike={}, cv=cv)


# Keys


def derived(frame, keys, expressions):
    """Race keys beside means by the columns that the expressions make."""
    names = [[f"value{at}"] for at in range(len(expressions))]

    def by_hand(way):
        made = peers.numbered(frame, expressions).rename(lambda name: f"key_{name}")
        keys = [[f"key_{name}"] for [name] in names]
        return way(made.with_columns(frame["y"]), keys, *peers.mean_of(frame))

    return encoding(frame, "y", keys, in_polars(by_hand))


@job("key: `Cross`")
def crosses(rows):
    frame, pairs = columns(rows, "y"), [("key0", "key1"), ("key0", "key2"), ("key1", "key2")]
    return encoding(frame, "y", pairs, means(frame, pairs))


@job("key: `Exact`")
def exact(rows):
    frame = table(rows, text=False).select(*KEYS, "y")
    return encoding(frame, "y", [mf.Exact(key) for key in KEYS], means(frame))


@job("key: `Bins`")
def bins(rows):
    frame = table(rows).select("amount", "y")

    def number_of_bin(column):
        edges = np.quantile(column.to_numpy(), np.arange(1, 10) / 10)
        return pl.Series(np.searchsorted(edges, column.to_numpy()))

    return derived(frame, mf.Bins("amount"), [AMOUNT.map_batches(number_of_bin, pl.Int64)])


@job("key: `Bins` of levels, by hand")
def grouped_levels(rows):
    frame = table(rows).select("key0", "y")
    groups = [frame["key0"].unique().sort()[start::5].to_list() for start in range(5)]
    numbers = {level: number for number, group in enumerate(groups) for level in group}
    return derived(frame, mf.Bins("key0", groups), [pl.col("key0").replace_strict(numbers)])


@job("key: `OptimalBins`")
def optimal_bins(rows):
    frame, others = table(rows).select("amount", "y"), {}
    if find_spec("optbinning"):
        from optbinning import OptimalBinning

        peer = OptimalBinning(monotonic_trend="auto_asc_desc", min_bin_size=0.05)
        others["optbinning"] = partial(peer.fit_transform, *frame.to_numpy().T)
    return encoding(frame, "y", mf.OptimalBins("amount"), others, stats="woe")


@job("key: `Hierarchy`")
def hierarchy(rows):
    frame = table(rows).select("key0", "key1", "y")
    sums, prior = [Y.sum(), pl.len()], frame["y"].mean()

    def by_hand(way):
        found = way(frame, [["key0"], ["key0", "key1"]], sums, lambda *both: both)
        parent = smoothed(pl.nth(0), pl.nth(1), prior)
        return peers.numbered(found, [parent, smoothed(pl.nth(2), pl.nth(3), parent)])

    return encoding(frame, "y", mf.Hierarchy("key0", "key1"), in_polars(by_hand))


@job("key: `Items`")
def items(rows):
    rng = np.random.default_rng(1)
    offsets = np.r_[0, np.cumsum(rng.integers(1, 10, rows))]
    drawn = as_text(np.arange(100_000)).take(zipf(rng, offsets[-1], 100_000))
    texts = pc.binary_join(pa.ListArray.from_arrays(offsets, drawn), ";")
    frame = pl.DataFrame({"items": texts, "y": table(rows)["y"]})
    others = {"polars": partial(peers.polars_items, frame, ";")}
    return encoding(frame, "y", mf.Items("items", sep=";"), others)


def ridge(vectorizer, X, y):
    return cross_val_predict(Ridge(ALPHA), vectorizer.fit_transform(X), y, cv=peers.FOLDS)


@job("key: `Joint`")
def joint(rows):
    X, y = table(rows, text=False)[KEYS[:2]], table(rows)["amount"].to_numpy()
    others = {"scikit-learn": partial(ridge, OneHotEncoder(), X, y)}
    return encoding(X, y, mf.Joint(*X.columns), others)


@job("key: `Tokens`", most_rows=50_000)
def tokens(rows):
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (50_000, 7), np.uint8)
    words, effects = pa.array(letters.view("S7").ravel().astype(str)), rng.normal(size=50_000)
    drawn = zipf(rng, 6 * rows, len(words)).reshape(6, rows)
    texts = pc.binary_join_element_wise(*map(words.take, drawn), " ")
    y = effects[drawn].sum(axis=0) + rng.normal(size=rows)
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
    others = {"scikit-learn": partial(ridge, vectorizer, texts.to_pylist(), y)}
    return encoding(pa.table({"text": texts}), y, mf.Tokens("text"), others)


PARTS = ["month", "weekday", "hour"]
CALENDAR = [mf.Calendar("time", part) for part in PARTS]


@job("key: `Calendar`")
def calendar(rows):
    parts = [getattr(pl.col("time").dt, part)() for part in PARTS]
    return derived(table(rows).select("time", "y"), CALENDAR, parts)


@job("key: `Calendar` on ISO text", limit=1)
def calendar_on_text(rows):
    X = table(rows).select(pl.col("time").dt.to_string("%F %T"), "y").to_pandas()

    def run(X):
        return mf.TargetEncoder(CALENDAR).fit_transform(X, "y")

    parsed = {"parsing first": lambda: run(X.assign(time=pd.to_datetime(X["time"])))}
    return Race(partial(run, X), parsed)


@job("key: `Calendar` with `format=`")
def calendar_with_format(rows):
    pattern = "%d/%m/%Y"
    frame = table(rows).select(pl.col("time").dt.to_string(pattern), "y")
    month = pl.col("time").str.to_date(pattern).dt.month()
    return derived(frame, mf.Calendar("time", "month", format=pattern), [month])


@job("key: `Number`")
def number(rows):
    frame = table(rows).select(pl.format("${}", AMOUNT.round(2)).alias("price"), "y")
    price = pl.col("price").str.strip_prefix("$").str.replace_all(",", "", literal=True)
    others = {"polars": lambda: frame.select(price.cast(pl.Float64, strict=False))}
    return encoding(frame, "y", mf.Number("price"), others)


@job("key: `Days`, beside the three keys")
def days(rows):
    frame = columns(rows, "time", "y")
    number = pl.col("time").dt.epoch("us") / 86_400e6
    others = in_polars(
        lambda way: way(frame, EACH_KEY, *peers.mean_of(frame)).hstack(frame.select(number))
    )
    return encoding(frame, "y", [*KEYS, mf.Days("time")], others)


# Aggregator


def aggregating(frame, by_hand, **params):
    def run():
        return mf.Aggregator(KEYS, remainder="drop", **params).fit_transform(frame)

    return Race(run, {"polars": by_hand}, run)


@job(
    "`Aggregator`: count, mean and std",
    "amount",
    ["count", "mean", "std"],
    [pl.len(), AMOUNT.mean(), AMOUNT.std(ddof=0)],
)
@job("`Aggregator`: min and max", "amount", ["min", "max"], [AMOUNT.min(), AMOUNT.max()])
@job("`Aggregator`: nunique", "user", ["nunique"], [pl.col("user").n_unique()])
def aggregates(of, stats, values, rows):
    frame = columns(rows, of)
    by_hand = partial(peers.numbered, frame, [value.over(key) for key in KEYS for value in values])
    return aggregating(frame, by_hand, of=of, stats=stats)


@job(
    "`Aggregator`: count and sum in a window",
    {"of": "amount", "stats": ["count", "sum"], "past": mf.Past("time", window="7d")},
    [peers.recent(AMOUNT.is_not_null().cast(pl.Int32), "7d"), peers.recent(AMOUNT, "7d")],
)
@job(
    "`Aggregator`: max in a window",
    {"of": "amount", "stats": "max", "past": mf.Past("time", window="7d")},
    [AMOUNT.rolling_max_by("time", "7d", closed="left")],
)
@job(
    "`Aggregator`: since_last",
    {"stats": "since_last", "past": mf.Past("time")},
    [pl.col("time").diff().dt.total_seconds()],
)
def aggregates_over_time(params, values, rows):
    frame = columns(rows, "amount", "time")
    values = [value.over(key) for key in KEYS for value in values]
    return aggregating(frame, partial(peers.in_order, frame, "time", values), **params)


@job("`Features`: an encoder and an aggregator in a window")
def features(rows):
    frame, past = columns(rows, "y", "amount", "time"), mf.Past("time", window="30d")

    def run(**params):
        parts = mf.TargetEncoder(KEYS, cv=past, **params), mf.Aggregator(KEYS, past=past)
        return mf.Features(list(parts), remainder="drop").fit_transform(frame, "y")

    count = peers.recent(pl.col("one"), "30d")
    rate = smoothed(peers.recent(Y, "30d"), count, peers.PRIOR)
    values = [value.over(key) for value in (rate, count) for key in KEYS]
    by_hand = partial(peers.in_order, frame.with_columns(one=1), "time", values)
    return Race(run, {"polars": by_hand}, partial(run, smooth=ALPHA))


# Jobs that no other library does


@job("the search")
def search(rows):
    frame = columns(rows, "amount", "time", "y")
    return Race(lambda: mf.AutoTargetEncoder(progress=False).fit_transform(frame, "y"))


@job("`audit`", most_rows=50_000)
def audit(rows):
    return Race(lambda: mf.audit(mf.TargetEncoder(), columns(rows, "y"), "y"))


@job("`compare`", fewest_rows=50_000, most_rows=50_000)
def compare(rows):
    encoders = {"default": mf.TargetEncoder(), "fixed": mf.TargetEncoder(smooth=ALPHA)}
    return Race(lambda: mf.compare(encoders, columns(rows, "y"), "y"))
