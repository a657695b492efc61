"""The parts of a `Features` are changed, read and saved as one."""

import copy
import itertools
import json
import pickle
import zipfile
from contextlib import suppress

import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import meanfold as mf
import roads
from meanfold.cli.app import app
from shipping.test_concurrency import race, stopped_in, traced

EVENT = {"time": 2, "card": "a", "shop": "s", "amount": 1.0}
ROW = EVENT | {"time": 9}
PAST = mf.Past("time")


def rows(n):
    return pd.DataFrame([EVENT] * n).assign(y=[number + 0.5 for number in range(n)])


def fitted():
    """Each of its four outputs counts rows."""
    parts = [
        mf.TargetEncoder("card", stats="count", cv=PAST),
        mf.Aggregator("card", past=PAST),
        mf.AutoTargetEncoder("shop", stats="count", cv=PAST, max_new_columns=0),
        mf.Aggregator("shop", "amount", stats="sum", past=PAST),
    ]
    return mf.Features(parts, remainder="drop").fit(rows(4), "y")


def counts(features):
    """The labels and the events that it holds, on which all parts and readers must agree."""
    seen = set()
    for reader in (features, copy.copy(features)):
        seen.add(tuple(reader.transform_one(ROW).values()))
        seen.add(tuple(reader.transform(pd.DataFrame([ROW])).iloc[0]))
    [(labels, events, *others)] = seen
    assert others == [labels, events]
    return labels, events


CHANGES = {
    "partial_fit": (lambda features: features.partial_fit(rows(2), "y"), (6, 4)),
    "observe a table": (lambda features: features.observe(rows(2)), (4, 6)),
    "fit": (lambda features: features.fit(rows(7), "y"), (7, 7)),
    "trim": (lambda features: features.trim(2), (4, 4)),
    "forget": (lambda features: features.forget("card", ["b"]), (4, 4)),
}


@pytest.mark.parametrize(
    "change",
    [
        lambda features: features.observe(EVENT | {"amount": "much"}),
        lambda features: features.observe(rows(2).assign(amount="much")),
        lambda features: features.partial_fit(rows(2).drop(columns="shop"), "y"),
        lambda features: features.set_params(
            **{"aggregator-1__new_rows": "queries", "aggregator-2__new_rows": "neither"}
        ),
    ],
)
def test_what_a_later_part_refuses_changes_no_earlier_one(change):
    features = fitted().observe(EVENT)
    with pytest.raises(mf.MeanfoldError):
        change(features)
    assert counts(features) == (4, 5)
    assert features.parts_[1].new_rows == "events"


def test_a_misspelt_parameter_changes_no_fitted_part():
    features = fitted()
    with pytest.raises(ValueError, match="remaindr"):
        features.set_params(**{"aggregator-1__new_rows": "queries", "remaindr": "drop"})
    assert features.parts_[1].new_rows == "events"


def test_a_trim_that_one_part_refuses_trims_none():
    X = rows(4).assign(date=pd.Timestamp("2024-01-01 10:00"))
    parts = [mf.Aggregator("card", past=PAST), mf.Aggregator("shop", past=mf.Past("date"))]
    features = mf.Features(parts, remainder="drop").fit(X)
    with pytest.raises(mf.MeanfoldError):
        features.trim(2)
    assert features.transform(X.assign(time=1))["card_count"].tolist() == [0] * 4


def test_trim_goes_to_the_parts_with_a_history():
    features = mf.Features([mf.Aggregator("shop"), mf.Aggregator("card", past=PAST)]).fit(rows(4))
    with pytest.raises(mf.DataError, match="trim"):
        features.trim(2).transform_one(ROW | {"time": 1})
    with pytest.raises(mf.ParameterError, match="no history"):
        mf.Features([mf.Aggregator("shop")]).fit(rows(4)).trim(2)


def test_forget_reaches_every_part_that_holds_a_value_and_no_pickle_keeps_it():
    X = rows(4).assign(card=["secret", "a", "a", "secret"])
    already_fitted = mf.TargetEncoder("card", stats="count").fit(X, "y")
    parts = [already_fitted, mf.Aggregator("shop", "card", stats="nunique"), mf.Aggregator("shop")]
    features = mf.Features(parts, remainder="drop").fit(X, "y").observe(EVENT | {"card": "secret"})
    features.notes_ = {"asked by": "secret"}
    with pytest.raises(mf.ParameterError, match="notes_"):
        features.forget("card", "secret")
    features.notes_ = {}
    again = pickle.loads(pickle.dumps(features.forget("card", iter(["secret"]))))
    should = {"card": 0, "shop_card_nunique": 1, "shop_count": 5}
    assert again.transform_one(ROW | {"card": "secret"}) == should
    assert not hasattr(again.parts[0], "smooth_")
    with pytest.raises(mf.ParameterError, match="nothing to forget"):
        features.forget("amount", [1.0])


@pytest.mark.parametrize("name", CHANGES)
def test_readers_see_the_old_parts_during_a_change_and_do_not_wait(name):
    features, (change, after) = fitted(), CHANGES[name]
    with stopped_in("_new_server", lambda: change(features)):
        assert counts(features) == (4, 4)
    assert counts(features) == after


@pytest.mark.parametrize("name", CHANGES)
def test_an_event_that_comes_during_a_change_is_kept(monkeypatch, name):
    features, (change, (labels, events)) = fitted(), CHANGES[name]
    race(monkeypatch, lambda: change(features), lambda: features.observe(EVENT))
    assert counts(features) == (labels, events + 1)


def test_a_table_is_encoded_as_of_one_moment_while_events_go_on():
    features, results = fitted().observe(EVENT), []
    with stopped_in("after", lambda: results.append(features.transform(pd.DataFrame([ROW])))):
        features.observe(EVENT).partial_fit(rows(2), "y")
        assert counts(features) == (6, 6)
    assert results[0].iloc[0].tolist() == [4, 5, 4, 5]
    assert counts(features) == (6, 6)


@pytest.mark.parametrize(
    "change", [lambda features: features.observe(EVENT), CHANGES["partial_fit"][0]]
)
def test_an_interrupted_change_reaches_all_parts_or_none(change):
    features, lines = fitted(), []

    def is_watched(frame):
        return frame.f_code.co_filename.endswith("parts.py")

    traced(lambda: change(features), lambda frame: lines.append(is_watched(frame)))
    outcomes = set()
    for last in range(sum(lines)):
        numbers = itertools.count()

        def interrupt(frame, last=last, numbers=numbers):
            if is_watched(frame) and next(numbers) == last:
                raise KeyboardInterrupt

        before = sum(features.transform_one(ROW).values())
        with suppress(KeyboardInterrupt):
            traced(lambda: change(features), interrupt)
        labels, events, *others = features.transform_one(ROW).values()
        assert others == [labels, events]
        outcomes.add(2 * (labels + events) > before)
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, roads.saved_and_loaded, lambda it: pickle.loads(pickle.dumps(it))],
)
def test_a_duplicate_has_the_events_so_far_and_goes_its_own_way(duplicate):
    features = fitted().observe(EVENT)
    features.notes_ = {"log": 5}
    other = duplicate(features)
    features.observe(EVENT)
    other.partial_fit(rows(2), "y").observe(rows(3)).trim(2)
    assert (counts(features), counts(other), other.notes_) == ((4, 6), (6, 8), {"log": 5})
    assert counts(other.fit(rows(3), "y")) == (3, 3)


def test_a_pickle_names_only_estimators_and_holds_no_selector():
    features = mf.Features([mf.TargetEncoder(lambda _: ["card"])]).fit(rows(4), "y")
    pickled = pickle.dumps(features)
    assert pickle.loads(pickled).parts[0].keys == ["card"]
    assert b"Parts" not in pickled
    assert b"Passed" not in pickled


def test_a_file_holds_the_fit_and_not_what_was_set_later(tmp_path):
    fitted().set_params(remainder="numbers", parts=[mf.Aggregator("shop")]).save(tmp_path / "f")
    loaded = mf.load(tmp_path / "f")
    assert (loaded.remainder, len(loaded.parts), counts(loaded)) == ("drop", 4, (4, 4))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "f").read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda description: description["parts"].clear(),
        lambda description: description["parts"][1].update(folder="elsewhere/"),
        lambda description: description["passed"].update(columns=["unknown"]),
        lambda description: description.pop("passed"),
    ],
)
def test_a_damaged_file_is_told_as_such(damage, tmp_path):
    fitted().save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        description = json.loads(good.read("meanfold.json"))
        damage(description)
        bad.writestr("meanfold.json", json.dumps(description))
        for name in good.namelist()[1:]:
            bad.writestr(name, good.read(name))
    with pytest.raises(mf.FileError, match="corrupt"):
        mf.load(tmp_path / "bad")


@pytest.mark.parametrize(
    "command",
    [
        ["apply", "f", "rows.csv", "--out", "out.csv"],
        ["inspect", "f"],
        ["export", "f", "--sql", "duckdb"],
    ],
)
def test_the_command_refuses_the_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted().save("f")
    rows(2).to_csv("rows.csv", index=False)
    with pytest.raises(mf.FileError, match="holds Features"):
        app(command, standalone_mode=False)


def test_skl2onnx_is_refused():
    skl2onnx = pytest.importorskip("skl2onnx")
    X = rows(20)[["amount"]]
    model = make_pipeline(mf.Features([mf.Aggregator(mf.Bins("amount", [0]))]), Ridge())
    with pytest.raises(mf.UnsupportedError, match="parts_"):
        skl2onnx.to_onnx(model.fit(X, range(20)), X[:1])
