"""Card fraud from a backtest, through nightly refreshes, to serving one payment at a time.

The payments are simulated. Thieves use a stolen card in a quick burst, often on one device, and
some terminals are tampered with for a few weeks. A fraud is known when its chargeback arrives, and
an honest payment after 30 quiet days. Needs pandas and LightGBM.
"""

import argparse
import copy
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score

import meanfold as mf

DAY = pd.Timedelta(days=1)


def simulate(n_payments, days=180, seed=0):
    rng = np.random.default_rng(seed)
    n_cards, n_terminals, n_thefts = n_payments // 40, n_payments // 300, n_payments // 400
    day = rng.uniform(0, days, n_payments)
    card, terminal = (
        rng.integers(n_cards, size=n_payments),
        rng.integers(n_terminals, size=len(day)),
    )
    tampered_from = rng.uniform(0, 5 * days, n_terminals)[terminal]
    fraud = (tampered_from < day) & (day < tampered_from + 40) & (rng.random(len(day)) < 0.25)
    device, amount = card.copy(), rng.lognormal(3.5, 0.8, n_payments)

    stolen, theft = slice(0, 5 * n_thefts), np.repeat(np.arange(n_thefts), 5)
    day[stolen] = rng.uniform(0, days - 1, n_thefts)[theft] + rng.exponential(0.05, len(theft))
    card[stolen], device[stolen] = card[theft], n_cards + theft // 3
    amount[stolen], fraud[stolen] = 1.5 * amount[stolen], True

    wait = np.where(fraud, rng.gamma(2, 4, n_payments).clip(0, 30), 30)
    time, known = (
        pd.Timestamp("2024-01-01") + (d * DAY).dt.round("s")
        for d in map(pd.Series, (day, day + wait))
    )
    ids = {"card": card, "terminal": terminal, "merchant": terminal // 4, "device": device}
    columns = {"time": time} | {name: values.astype(str) for name, values in ids.items()}
    columns |= {"amount": amount.round(2), "fraud": fraud.astype(int), "known": known}
    return pd.DataFrame(columns).sort_values("time", ignore_index=True)


def make_features():
    """Fraud rates need labels, and change each night. Activity changes with every payment."""
    labels = mf.Past("time", known="known", window=["7d", "30d"], stale="literal")
    recent, month = mf.Past("time", window=["1h", "1d", "30d"]), mf.Past("time", window="30d")
    rates = mf.TargetEncoder(["terminal", "merchant"], stats=["mean", "sum"], cv=labels)
    habits = ["count", "sum", "ratio", "since_last"]
    cards = mf.Aggregator("card", "amount", stats=habits, past=recent)
    devices = mf.Aggregator("device", "card", stats="nunique", past=month)
    return mf.Features([rates, cards, devices], remainder="numbers")


def run(payments, folder, train_days=120, live_day=150):
    """The labels of the live payments, and their scores in a backtest and when served."""
    # A label can be used from the nightly job after it came, so the backtest must wait as long.
    payments = payments.assign(known=payments["known"].dt.ceil("D"))
    first = payments["time"].min().floor("D")
    train_until, go_live = first + train_days * DAY, first + live_day * DAY
    before, live = (payments[(payments["time"] < go_live) == early] for early in (True, False))

    # Train on what is known by the first live day.
    features = make_features()
    seen = before.assign(fraud=before["fraud"].where(before["known"] <= go_live))
    rows = features.fit_transform(seen, "fraud")
    mature = (seen["time"] < train_until) & seen["fraud"].notna()
    model = LGBMClassifier(
        n_estimators=200, learning_rate=0.05, num_leaves=8, reg_lambda=10, n_jobs=1, verbose=-1
    )
    model.fit(rows[mature], seen["fraud"][mature])

    # Backtest. Each payment sees only what was known at its time, whatever else the history holds.
    later_labels = payments[payments["known"] > go_live]
    backtest = copy.copy(features).partial_fit(later_labels, "fraud").transform(live)

    # Serve. A payment comes as JSON, with its time as text.
    served, path = [], Path(folder) / "features.meanfold"
    for midnight, today in live.groupby(live["time"].dt.floor("D")):
        requests = today.drop(columns=["fraud", "known"])
        for payment in json.loads(requests.to_json(orient="records", date_format="iso")):
            served.append(features.transform_one(payment))
            features.observe(payment)

        # The nightly job adds the day's labels, folds what no window needs, and saves.
        tonight = midnight + DAY
        features.partial_fit(payments[payments["known"] == tonight], "fraud")
        features.trim(tonight - 30 * DAY).save(path)
        features = mf.load(path)

    scores = (model.predict_proba(rows)[:, 1] for rows in (backtest, pd.DataFrame(served)))
    return live["fraud"], *scores


def report(payments, **days):
    with tempfile.TemporaryDirectory() as folder:
        fraud, backtest, served = run(payments, folder, **days)
    print(f"{len(fraud):,} live payments, {fraud.mean():.1%} of them fraud")
    print(f"Average precision in the backtest: {average_precision_score(fraud, backtest):.4f}")
    print(f"Average precision when served:     {average_precision_score(fraud, served):.4f}")
    print(f"Largest difference of a score:     {np.abs(backtest - served).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=60_000)
    report(simulate(parser.parse_args().payments))
