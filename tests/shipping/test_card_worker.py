"""The example of several workers: what they serve, beside one backtest of all payments."""

import copy
import json
import runpy
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import meanfold as mf

SCRIPT = Path(__file__).parents[2] / "examples" / "card_worker.py"
EXAMPLE = runpy.run_path(SCRIPT)
owner = EXAMPLE["owner"]

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
GO_LIVE = START + 6 * DAY
WEEK = mf.Past("time", window="7d")
RATES = mf.TargetEncoder(
    "terminal", cv=mf.Past("time", known="known", window="4d", stale="literal")
)
CARDS = mf.Aggregator("card", "amount", stats=["count", "ratio", "since_last"], past=WEEK)
DEVICES = mf.Aggregator("device", "card", stats="nunique", past=WEEK)


def payments(n=270):
    rng = np.random.default_rng(0)
    time = START + pd.to_timedelta(np.sort(rng.integers(9 * 24, size=n)), unit="h")  # with ties
    rows = pd.DataFrame({"time": time, "known": time.floor("D") + rng.integers(1, 4, n) * DAY})
    for name, count in (("card", 12), ("terminal", 4), ("device", 20)):
        rows[name] = rng.integers(count, size=n).astype(str)
    fraud = rng.random(n) < 0.2 * rows["terminal"].astype(int)
    return rows.assign(amount=rng.integers(1, 99, n) / 4, fraud=fraud.astype(int))


ROWS = payments()
LIVE = ROWS[ROWS["time"] >= GO_LIVE]


def as_json(rows):
    return json.loads(rows.to_json(orient="records", date_format="iso"))


def requests():
    """The live payments in order, and each midnight the labels that have come."""
    for midnight, today in LIVE.groupby(LIVE["time"].dt.floor("D")):
        asked = as_json(today.drop(columns=["fraud", "known"]))
        yield from (
            {"id": id_, "payment": one} for id_, one in zip(today.index, asked, strict=True)
        )
        labels = as_json(ROWS[ROWS["known"] == midnight + DAY])
        yield {"id": str(midnight), "trim": str(midnight - 6 * DAY), "labels": labels}


def train(parts, folders):
    """Give each folder the trained features, and return their backtest."""
    before = ROWS[ROWS["time"] < GO_LIVE]
    seen = before.assign(fraud=before["fraud"].where(before["known"] <= GO_LIVE))
    features = mf.Features(parts, remainder="numbers").fit(seen, "fraud")
    for folder in folders:
        folder.mkdir()
        features.save(folder / "features.meanfold")
    later = copy.copy(features).partial_fit(ROWS[ROWS["known"] > GO_LIVE], "fraud")
    return later.transform(LIVE).reset_index(drop=True)


def ask(process, request):
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def test_workers_serve_the_backtest_through_a_crash_and_repeated_requests(tmp_path):
    folders = [tmp_path / "0", tmp_path / "1"]
    backtest, served, sent = train([RATES, CARDS], folders), [], []
    with ExitStack() as stack:

        def start(folder):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return stack.enter_context(subprocess.Popen([sys.executable, SCRIPT, folder], **pipes))

        def send(request):
            if "labels" in request:
                return [ask(worker, request) for worker in workers]
            return ask(workers[owner(request["payment"]["card"], 2)], request)

        workers = [start(folder) for folder in folders]
        for request in requests():
            answer = send(request)
            sent.append(request)
            if "payment" not in request:
                continue
            served.append(answer)
            if len(served) % 7 == 0:
                assert json.dumps(send(request)) == json.dumps(answer)
                bad = {"id": "bad", "payment": request["payment"] | {"amount": "much"}}
                assert "amount" in send(bad)["error"]
            if len(served) == len(LIVE) // 2:
                assert 0 < mf.load(folders[0] / "features.meanfold").notes_["requests"] < len(sent)
                workers[0].kill()
                workers[0].wait()
                with (folders[0] / "log.jsonl").open("a") as log:
                    log.write('{"id": "cut off", "paym')
                workers[0] = start(folders[0])
                for earlier in sent:  # from before the last save, and from after it
                    if "payment" in earlier:
                        send(earlier)
                send(next(earlier for earlier in sent if "labels" in earlier))
    assert {owner(card, 2) for card in LIVE["card"]} == {0, 1}
    assert_frame_equal(pd.DataFrame(served), backtest, rtol=1e-12)
    with pytest.raises(mf.DataError, match="trimmed"):
        mf.load(folders[0] / "features.meanfold").transform(LIVE[:1])


def served_by(key, folders):
    """What workers answer if each owns some values of a column."""
    workers, served = [EXAMPLE["Worker"](folder) for folder in folders], []
    for request in requests():
        if "payment" in request:
            served.append(workers[owner(request["payment"][key], len(workers))].answer(request))
        else:
            for worker in workers:
                worker.answer(request)
    for worker in workers:
        worker.log.close()
    return pd.DataFrame(served)


@pytest.mark.parametrize("key", ["card", "device"])
def test_only_the_key_that_workers_own_is_counted_in_full(key, tmp_path):
    folders = [tmp_path / "0", tmp_path / "1"]
    backtest = train([RATES, CARDS, DEVICES], folders)
    served = served_by(key, folders)
    counts = {"card": "card_count", "device": "device_card_nunique"}
    right = ["terminal", counts.pop(key)]
    [short] = counts.values()
    assert_frame_equal(served[right], backtest[right], rtol=1e-12)
    assert (served[short] <= backtest[short]).all()
    assert (served[short] < backtest[short]).any()


def test_a_payment_that_is_observed_twice_counts_twice_for_later_ones():
    features = mf.Features([CARDS], remainder="drop").fit(ROWS[:1])
    payment = {"time": "2024-01-02T10:00", "card": "new", "amount": 5.0}
    assert features.observe(payment).transform_one(payment)["card_count"] == 0
    later = payment | {"time": "2024-01-02T10:01"}
    assert features.observe(payment).transform_one(later)["card_count"] == 2


@pytest.mark.parametrize(("delay", "is_backtest"), [("2d", True), ("1d", False)])
def test_a_delay_must_cover_the_label_and_the_wait_for_the_night(delay, is_backtest):
    """As in the guide, a label takes a day."""
    rows = payments().drop(columns="known")
    day = rows["time"].dt.floor("D")
    week = mf.Past("time", window="7d", delay=delay, stale="literal")
    features = mf.Features([mf.TargetEncoder("terminal", stats=["mean", "count"], cv=week)])
    features.fit_transform(rows[day < GO_LIVE - DAY], "fraud")
    with_all_labels = copy.copy(features).partial_fit(rows[day >= GO_LIVE - DAY], "fraud")
    backtest = with_all_labels.transform(rows[day >= GO_LIVE])

    served = []
    for today in pd.date_range(GO_LIVE, day.max()):
        served += map(features.transform_one, rows[day == today].to_dict("records"))
        features.partial_fit(rows[day == today - DAY], "fraud")
    rates = ["terminal_mean", "terminal_count"]
    assert np.allclose(pd.DataFrame(served)[rates], backtest[rates], rtol=1e-12) == is_backtest
