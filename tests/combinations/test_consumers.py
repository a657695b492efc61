"""Every pair of values, through everything that reads an encoder: it is right, or it is refused."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import meanfold as mf
from combinations.cases import AggregatorCase, EncoderCase, cases_for, weight_of
from combinations.checks import columns_of, encoded_only, every, records_of
from combinations.factors import TIME
from combinations.law import refused_for
from lazy_frames import lazy


def level_sizes(case, level, rows, size):
    sizes = Counter()
    for row in rows:
        for item in case.levels_of(level, row):
            sizes[item] += size(row)
    return sizes


def listed_levels(case, level):
    """The weight of each level that is not hidden by ``min_count``."""
    sizes = level_sizes(case, level, case.rows, case.size)
    weights = level_sizes(case, level, case.rows, weight_of)
    least = case.min_count if case.min_count > 1 else 0
    return {item: weights[item] for item in sizes if sizes[item] >= least}


@every(cases_for("table"))
def test_table(case):
    encoder = case.fitted()
    with refused_for(case.refusals("table")):
        tables = {
            key["key"]: records_of(encoder.table(key["key"], detail=True))
            for key in records_of(encoder.summary())
        }
        assert all(tables.values())
        if isinstance(case, EncoderCase):
            for key, levels in case.key.levels.items():
                lines = [line for line in tables[key] if not line.get("pooled")]
                counts = sorted(line["count"] for line in lines)
                assert counts == pytest.approx(sorted(listed_levels(case, levels[-1]).values()))
        if case.key.manual not in ("Items", "Joint", "Tokens"):  # whose rows combine several lines
            check_that_tables_list_what_rows_get(case, encoder, tables)


def check_that_tables_list_what_rows_get(case, encoder, tables):
    if case.min_count > 1 or case.lags or (case.scheme.past or {}).get("stale") == "literal":
        return
    later = [row for row in case.rows if weight_of(row)]
    if case.scheme.past is not None:
        later = [row | {TIME: 30} for row in later]
    values = encoded_only(encoder.transform(case.arrow(later)).to_pydict(), encoder)
    for table in tables.values():
        for name in values.keys() & table[0].keys():
            listed = np.array([line[name] for line in table], float)
            for value in np.array(values[name], float):
                assert np.isclose(value, listed, 1e-6, 1e-6, equal_nan=True).any(), name


@every(cases_for("fit"))
def test_summary_and_drift(case):
    encoder = case.fitted()
    summary = {line["key"]: line for line in records_of(encoder.summary())}
    drift = {line["key"]: line for line in records_of(encoder.drift(case.frame(case.new_rows)))}
    assert summary.keys() == drift.keys()
    for key, levels in case.key.levels.items() if isinstance(case, EncoderCase) else ():
        listed = listed_levels(case, levels[-1])
        assert summary[key]["levels"] == np.count_nonzero([*listed.values()])
        new = level_sizes(case, levels[-1], case.new_rows, lambda row: 1)
        if case.key.manual != "Items":
            unseen = sum(size for level, size in new.items() if level not in listed)
            assert drift[key]["unseen"] == pytest.approx(unseen / new.total())
    if all(weight_of(row) == 1 for row in case.rows):
        for line in records_of(encoder.drift(case.frame(case.rows))):
            assert (line["psi"] or 0, line["shift"] or 0) == pytest.approx((0, 0), abs=1e-6)
    if not case.refusals("lazy transform"):
        on_engine = records_of(encoder.drift(lazy("polars", case.arrow(case.new_rows))))
        assert on_engine == [pytest.approx(line) for line in drift.values()]


@every(cases_for("compare"), one_in=2)
def test_compare(case):
    """The model gets what the encoder gives the training rows of each fold."""
    scored = []

    def score(model, X, y, sample_weight=None):
        scored.append(X)
        return 0.0

    with refused_for(case.refusals("compare")):
        model = DummyClassifier() if case.target.has_classes else DummyRegressor()
        mf.compare({"ours": case.make()}, model=model, cv=3, scoring=score, **case.labelled())
        held_out, training = sorted(scored[-2:], key=len)  # of the last fold
        rows = [case.rows[i] for i in training[:, 0].astype(int)]
        later = [case.rows[i] for i in held_out[:, 0].astype(int)]
        if case.scheme.past is not None:
            assert max(row[TIME] for row in rows) < min(row[TIME] for row in later)
        encoder = case.make()
        expected = columns_of(encoder.fit_transform(**case.training(rows)), encoder)
        for name, values in encoded_only(expected, encoder).items():
            values = values.astype(float)
            is_number = np.isfinite(values)
            matches = np.isclose(training[is_number], values[is_number, None], 1e-6, 1e-6)
            assert matches.all(axis=0).any(), name


@every(cases_for("fit"), one_in=6)
def test_audit(case):
    """Each key is judged, and only leave-one-out can be found to leak."""
    report = mf.audit(case.make(), **case.labelled())
    judged = [line["key"] for line in records_of(report.table)]
    for key in case.key.levels:
        assert any(name.startswith(key) for name in judged)
        assert key in str(report)
    assert case.scheme.manual == "LeaveOneOut" or not report.leaks


@every(cases_for("scorecard", [EncoderCase]))
def test_scorecard(case):
    """A row's score by the model is the sum of the points of one bin of each key."""
    encoder = case.fitted(remainder="drop")
    rows = [row for row in case.rows if weight_of(row)]
    outputs = encoded_only(encoder.transform(case.arrow(rows + case.new_rows)).to_pydict(), encoder)
    features = np.array([*outputs.values()], float).T
    model = LogisticRegression(C=1e-3, max_iter=1000)
    labels = [row["y"] if case.target.is_binary else i % 2 for i, row in enumerate(rows)]
    model.fit(np.nan_to_num(features[: len(rows)]), labels)
    with refused_for(case.refusals("scorecard")):
        card = records_of(mf.scorecard(make_pipeline(encoder, model), points=600, odds=50, pdo=20))
        by_key = itertools.groupby(card, lambda line: line["key"])
        points = [np.array([line["points"] for line in lines], float) for _, lines in by_key]
        sums = np.array([*map(sum, itertools.product(*points))])
        for row in features[np.isfinite(features).all(axis=1)]:
            log_odds = model.decision_function([row])[0]  # of the later class
            if model.classes_[0] != case.target.pos_label:
                log_odds = -log_odds
            score = 600 + 20 * (log_odds / math.log(2) - math.log2(50))
            assert np.isclose(score, sums, 0, 1e-3).any()


@every(cases_for("average_models"))
def test_average_models(case):
    """It predicts the mean of what the pipeline predicts with each seed."""
    X, new = case.frame(case.rows), case.frame(case.new_rows)
    y, has_classes = [row["y"] for row in case.rows], case.target.has_classes

    def pipeline(seed):
        tree = (DecisionTreeClassifier if has_classes else DecisionTreeRegressor)(random_state=0)
        if isinstance(case, AggregatorCase):
            encoder = mf.TargetEncoder(mf.Bins(0, 3), random_state=seed)
            return make_pipeline(case.make().set_params(remainder="drop"), encoder, tree)
        encoder = case.make().set_params(remainder="drop", keep=False, random_state=seed)
        # A tree cannot look for NaN in the read-only array that pandas gives of float32.
        # Nor does it take the infinity that a `Number` passes on.
        finite = FunctionTransformer(lambda X: np.array(X).clip(-1e30, 1e30))
        return make_pipeline(encoder, finite, tree)

    def predictions(model):
        model.fit(X, y)
        return model.predict_proba(new) if has_classes else model.predict(new)

    with refused_for(case.refusals("average_models")):
        found = predictions(mf.average_models(pipeline(0), n=2))
        expected = np.mean([predictions(pipeline(seed)) for seed in (0, 1)], axis=0)
        np.testing.assert_allclose(found, expected)
